"""A table for Word. It is written as XML in one piece, as the library takes seconds to fill thousands of cells."""

import re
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
_LETTER, _MARGIN = 11 * CELL_POINTS, 70
_LONGEST_WORD, _KEPT_TOGETHER = 24, 25
_BREAK = '</w:t><w:br/><w:t xml:space="preserve">'
_UNBROKEN = "\N{NO-BREAK SPACE}"
_BREAKS_AT = re.compile(r" |(?<=[a-z]-)(?=[a-z])")
_RULE = 'w:val="single" w:sz="6" w:color="000000"'
_LOOK = (
    f'<w:tblBorders><w:top {_RULE}/><w:bottom {_RULE}/><w:insideH w:val="single" w:sz="2" w:color="D9D9D9"/>'
    '</w:tblBorders><w:tblLayout w:type="fixed"/>'
    f'<w:tblCellMar><w:left w:w="{_MARGIN}" w:type="dxa"/><w:right w:w="{_MARGIN}" w:type="dxa"/></w:tblCellMar>'
)


def table_element(table: PrintedTable, rows: Sequence[Sequence[Cell]], *, has_note: bool) -> BaseOxmlElement:
    """With these of its rows. A short table stays on one page, and any keeps its last row with its note."""
    lines = _lines(table, rows, " ")
    if sum(most for _, most in _needs(lines)) > TEXT_WIDTH.twips:
        lines = _lines(table, rows, "\n")
    widths = _widths(_needs(lines))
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
                f'<w:t xml:space="preserve">{escape(text).replace("\n", _BREAK)}</w:t></w:r></w:p></w:tc>'
            )
        parts.append("</w:tr>")
    grid = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
    return parse_xml(
        f'<w:tbl {nsdecls("w")}><w:tblPr><w:tblW w:w="{sum(widths)}" w:type="dxa"/>{_LOOK}</w:tblPr>'
        f"<w:tblGrid>{grid}</w:tblGrid>{''.join(parts)}</w:tbl>"
    )


def _lines(table: PrintedTable, rows: Sequence[Sequence[Cell]], before_interval: str) -> list[list[str]]:
    def text(cell: Cell, is_number: bool) -> str:
        if isinstance(cell, Estimate):
            point, space, interval = str(cell).partition(" ")
            return point + before_interval * bool(space) + interval.replace(" ", _UNBROKEN)
        words = printable(cell.text if isinstance(cell, Shaded) else cell)
        return words.replace(" to ", f"{_UNBROKEN}to{_UNBROKEN}") if is_number else words

    body = ([text(cell, j not in table.words) for j, cell in enumerate(row)] for row in rows)
    return [list(map(printable, table.header)), *body]


def _tint(cell: Cell) -> str:
    if not isinstance(cell, Shaded):
        return ""
    colour = "".join(f"{round(255 - 0.6 * cell.share * (255 - full)):02X}" for full in (230, 159, 0))
    return f'<w:shd w:val="clear" w:color="auto" w:fill="{colour}"/>'


def _needs(lines: list[list[str]]) -> list[tuple[int, int]]:
    """For each column, the room for its longest word, and for its longest cell. A header may wrap."""
    needs = []
    for header, *cells in zip(*lines, strict=False):
        pieces = {piece for cell in cells for piece in cell.split("\n")}
        word = min(
            max(cell_len(word) for piece in (header, *pieces) for word in _BREAKS_AT.split(piece)),
            _LONGEST_WORD,
        )
        whole = max(word, cell_len(header) // 2, *map(cell_len, pieces))
        needs.append(((word + 1) * _LETTER + 2 * _MARGIN, (whole + 1) * _LETTER + 2 * _MARGIN))
    return needs


def _widths(needs: list[tuple[int, int]]) -> list[int]:
    """Each column gets the least that it needs, and a share of the rest by how much more it could use."""
    least, most = zip(*needs, strict=True)
    room = TEXT_WIDTH.twips
    if sum(most) <= room:
        return [round(each * min(room / sum(most), 1.5)) for each in most]
    if sum(least) >= room:
        return [round(each * room / sum(least)) for each in least]
    share = (room - sum(least)) / (sum(most) - sum(least))
    return [round(low + share * (high - low)) for low, high in needs]
