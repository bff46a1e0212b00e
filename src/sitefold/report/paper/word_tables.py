"""A table for Word. It is written as XML in one piece, as the library takes seconds to fill thousands of cells."""

from collections.abc import Sequence
from xml.sax.saxutils import escape

from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.oxml.xmlchemy import BaseOxmlElement
from rich.cells import cell_len

from sitefold.report.blocks import Cell, PrintedTable, Shaded
from sitefold.report.paper.word_styles import CELL, CELL_POINTS, NUMBER_CELL, TEXT_WIDTH
from sitefold.report.wording import Estimate, printable

# In twentieths of a point.
_LETTER, _MARGIN = 10.6 * CELL_POINTS, 70
_LONGEST_WORD, _KEPT_TOGETHER = 24, 25
_RULE = 'w:val="single" w:sz="6" w:color="000000"'
_LOOK = (
    f'<w:tblBorders><w:top {_RULE}/><w:bottom {_RULE}/><w:insideH w:val="single" w:sz="2" w:color="D9D9D9"/>'
    '</w:tblBorders><w:tblLayout w:type="fixed"/>'
    f'<w:tblCellMar><w:left w:w="{_MARGIN}" w:type="dxa"/><w:right w:w="{_MARGIN}" w:type="dxa"/></w:tblCellMar>'
)


def table_element(table: PrintedTable, rows: Sequence[Sequence[Cell]], *, has_note: bool) -> BaseOxmlElement:
    """With these of its rows. A short table stays on one page, and any keeps its last row with its note."""
    lines = [[printable(name) for name in table.header], *([_text(cell) for cell in row] for row in rows)]
    widths = _widths(lines)
    styles = [(CELL if j in table.words else NUMBER_CELL).replace(" ", "") for j in range(len(widths))]
    parts = []
    for i, (line, cells) in enumerate(zip(lines, [table.header, *rows], strict=True)):
        stays = has_note if i == len(rows) else i == 0 or len(rows) <= _KEPT_TOGETHER
        parts.append(f"<w:tr><w:trPr><w:cantSplit/>{'<w:tblHeader/>' * (i == 0)}</w:trPr>")
        for text, cell, width, style in zip(line, cells, widths, styles, strict=False):
            look = (
                f'<w:tcBorders><w:bottom {_RULE}/></w:tcBorders><w:vAlign w:val="bottom"/>'
                if i == 0
                else _tint(cell)
            )
            parts.append(
                f'<w:tc><w:tcPr><w:tcW w:w="{width}" w:type="dxa"/>{look}</w:tcPr>'
                f'<w:p><w:pPr><w:pStyle w:val="{style}"/>{"<w:keepNext/>" * stays}</w:pPr>'
                f"<w:r>{'<w:rPr><w:b/></w:rPr>' * (i == 0)}"
                f'<w:t xml:space="preserve">{escape(text)}</w:t></w:r></w:p></w:tc>'
            )
        parts.append("</w:tr>")
    grid = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
    return parse_xml(
        f'<w:tbl {nsdecls("w")}><w:tblPr><w:tblW w:w="{sum(widths)}" w:type="dxa"/>{_LOOK}</w:tblPr>'
        f"<w:tblGrid>{grid}</w:tblGrid>{''.join(parts)}</w:tbl>"
    )


def _text(cell: Cell) -> str:
    if isinstance(cell, Estimate):  # A line may break before an interval, and not within it.
        point, space, interval = str(cell).partition(" ")
        return point + space + interval.replace(" ", "\N{NO-BREAK SPACE}")
    return printable(cell.text if isinstance(cell, Shaded) else cell)


def _tint(cell: Cell) -> str:
    if not isinstance(cell, Shaded):
        return ""
    colour = "".join(f"{round(255 - 0.6 * cell.share * (255 - full)):02X}" for full in (230, 159, 0))
    return f'<w:shd w:val="clear" w:color="auto" w:fill="{colour}"/>'


def _widths(lines: list[list[str]]) -> list[int]:
    """Each column gets room for its longest word, and a share of the rest by how much more it could use."""
    least, most = [], []
    for column in zip(*lines, strict=False):
        texts = set(column)
        word = min(max(cell_len(word) for text in texts for word in text.split(" ")), _LONGEST_WORD)
        least.append((word + 1) * _LETTER + 2 * _MARGIN)
        most.append((max(map(cell_len, texts)) + 1) * _LETTER + 2 * _MARGIN)
    room = TEXT_WIDTH.twips
    if sum(most) <= room:
        return [round(each * min(room / sum(most), 1.5)) for each in most]
    if sum(least) >= room:
        return [round(each * room / sum(least)) for each in least]
    share = (room - sum(least)) / (sum(most) - sum(least))
    return [round(low + share * (high - low)) for low, high in zip(least, most, strict=True)]
