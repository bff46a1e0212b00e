"""The report as a Word file, from the same blocks as the page."""

import io
import re
import zipfile
from collections import Counter
from typing import assert_never

from docx.enum.text import WD_ALIGN_PARAGRAPH, WD_COLOR_INDEX
from docx.shared import Emu, Pt
from docx.text.paragraph import Paragraph as WordParagraph

from sitefold.report.blocks import (
    REFERENCES,
    Block,
    Chart,
    Code,
    Heading,
    Headline,
    NoteList,
    Paragraph,
    PrintedTable,
)
from sitefold.report.drawing import Drawing
from sitefold.report.figures import drawings
from sitefold.report.page import sections
from sitefold.report.paper.phrases import AUTHORS
from sitefold.report.paper.word_styles import (
    CODE,
    NOTE,
    REFERENCE,
    TEXT_HEIGHT,
    TEXT_WIDTH,
    add_field,
    empty_document,
)
from sitefold.report.paper.word_tables import table_element
from sitefold.report.plots.canvas import as_bytes
from sitefold.report.view import View
from sitefold.report.wording import printable
from sitefold.results.results import Results

_MOST_ROWS = 100  # of a table that a CSV file has whole
_ON_A_NEW_PAGE = "text", "checklist"
_TALLEST = 0.85  # of the page, which leaves room for the caption
_FOR_AUTHORS = re.compile(rf"({re.escape(AUTHORS)}.*?\.\])")


def report_docx(results: Results) -> bytes:
    view, pictures = View(results), list[bytes]()

    class Picture(Drawing):
        def chart(self) -> Chart:
            """In place of an SVG, which would go unused, it holds the place of its PNG among the pictures."""
            pictures.append(as_bytes(self.figure(), "png"))
            return Chart(self.title, self.caption, str(len(pictures) - 1))

    writer = WordWriter(view.spoken(view.title), view.spoken(view.subtitle), pictures)
    for part in sections(view, {name: Picture(*each) for name, each in drawings(view).items()}):
        heading = writer.paragraph(part.title, "Heading 1")
        heading.paragraph_format.page_break_before = part.name in _ON_A_NEW_PAGE or None
        for block in part.blocks:
            writer.add(block)
    return writer.content()


class WordWriter:
    """All text goes through `printable`, as XML cannot hold control characters."""

    def __init__(self, title: str, subtitle: str, pictures: list[bytes]) -> None:
        self._document, self._pictures = empty_document(printable(title)), pictures
        self._numbers = Counter[str]()
        self.paragraph(title, "Title")
        self.paragraph(subtitle, "Subtitle")

    def paragraph(self, text: str = "", style: str | None = None) -> WordParagraph:
        return self._document.add_paragraph(printable(text), style)

    def add(self, block: Block) -> None:
        match block:
            case Heading():
                self.paragraph(block.text, "Heading 2")
            case Paragraph():
                self._prose(block.text)
            case Code():
                self._document.add_paragraph("\n".join(map(printable, block.text.split("\n"))), CODE)
            case NoteList():
                if block.title:
                    self.paragraph(block.title, "Heading 2")
                for item in block.items:
                    self.paragraph(item, REFERENCE if block.title == REFERENCES else "List Bullet")
            case PrintedTable():
                self._table(block)
            case Chart():
                self._figure(block)
            case Headline():
                for answer in block.answers:
                    self.paragraph(answer.question, "Heading 2")
                    line = self.paragraph()
                    line.add_run(printable(f"{answer.verdict}. " * bool(answer.verdict))).bold = True
                    line.add_run(
                        printable(" ".join(filter(None, [answer.detail, answer.text, answer.caveat])))
                    )
            case _:
                assert_never(block)

    def _prose(self, text: str) -> None:
        paragraph = self.paragraph()
        for place, piece in enumerate(_FOR_AUTHORS.split(printable(text))):
            run = paragraph.add_run(piece)
            if place % 2:
                run.font.highlight_color = WD_COLOR_INDEX.YELLOW

    def _caption(self, kind: str, title: str) -> WordParagraph:
        """Numbered by a field, so that the numbers follow when the authors move or delete things."""
        self._numbers[kind] += 1
        caption = self.paragraph(style="Caption")
        caption.add_run(f"{kind} ").bold = True
        add_field(caption, rf"SEQ {kind} \* ARABIC", str(self._numbers[kind]))
        caption.add_run(printable(f". {title}")).bold = True
        return caption

    def _table(self, table: PrintedTable) -> None:
        rows = table.rows[:_MOST_ROWS] if table.file else table.rows
        note = table.note
        if more := len(table.rows) - len(rows) + table.left_off:
            note += f" {more:,} more lines are {f'in {table.file}' if table.file else 'not shown'}."
        caption = self._caption("Table", table.title)
        caption.paragraph_format.keep_with_next = True
        caption._p.addnext(table_element(table, rows, has_note=bool(note)))
        # Even an empty note is needed, to set the table off from what follows.
        self.paragraph(note.strip(), NOTE)

    def _figure(self, chart: Chart) -> None:
        holder = self.paragraph()
        holder.alignment, holder.paragraph_format.keep_with_next = WD_ALIGN_PARAGRAPH.CENTER, True
        picture = holder.add_run().add_picture(io.BytesIO(self._pictures[int(chart.svg)]))
        scale = min(TEXT_WIDTH / picture.width, _TALLEST * TEXT_HEIGHT / picture.height, 1)
        picture.width, picture.height = Emu(int(scale * picture.width)), Emu(int(scale * picture.height))
        picture._inline.docPr.set("descr", printable(chart.title))
        caption = self._caption("Figure", f"{chart.title}.")
        caption.add_run(printable(f" {chart.caption}"))
        caption.paragraph_format.keep_together = True
        caption.paragraph_format.space_before, caption.paragraph_format.space_after = Pt(0), Pt(12)

    def content(self) -> bytes:
        """Packed again without the time of writing, so that the same results give the same bytes."""
        dated, undated = io.BytesIO(), io.BytesIO()
        self._document.save(dated)
        with zipfile.ZipFile(dated) as source, zipfile.ZipFile(undated, "w") as target:
            for name in source.namelist():
                target.writestr(zipfile.ZipInfo(name), source.read(name), zipfile.ZIP_DEFLATED)
        return undated.getvalue()
