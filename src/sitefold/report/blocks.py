"""What a page is made of. Blocks hold plain text, and only the templates turn it into HTML."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from sitefold.report.wording import Estimate, plain_cells

MOST_ROWS = 600
REFERENCES = "References"
"""The title of a list that is printed whole, and as it is."""


class Shaded(NamedTuple):
    """A cell tinted by a share from 0 to 1."""

    text: str
    share: float


Cell = str | Estimate | Shaded


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Code:
    text: str
    name: str = ""


@dataclass(frozen=True)
class NoteList:
    """A list, folded after the first few."""

    items: Sequence[str]
    title: str = ""


@dataclass(frozen=True)
class PrintedTable:
    """`words` are the positions of columns of text; the others hold numbers.

    `file` names the CSV that has every row, for a table that may be too long to show or print whole.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    words: Sequence[int] = (0,)
    file: str = ""
    left_off: int = 0

    @classmethod
    def of(cls, title: str, frame: pd.DataFrame, note: str = "", file: str = "") -> PrintedTable:
        """A frame as it stands."""
        shown = frame.head(MOST_ROWS)
        rows = list(zip(*(plain_cells(column) for _, column in shown.items()), strict=True))
        words = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind not in "fiu"]
        header = [str(name) for name in frame.columns]
        return cls(title, header, rows, note, words, file, len(frame) - len(shown))


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    svg: str


@dataclass(frozen=True)
class Answer:
    """One part of the headline. `tone` is "fine", "unsure" or "poor"."""

    question: str
    text: str
    measure: str = ""
    figure: str = ""
    interval: str = ""
    verdict: str = ""
    tone: str = "unsure"
    caveat: str = ""

    @property
    def detail(self) -> str:
        """The figure as a sentence."""
        return (f"{self.measure} {self.figure}" + f" ({self.interval})" * bool(self.interval) + ".") * bool(
            self.figure
        )


@dataclass(frozen=True)
class Headline:
    answers: Sequence[Answer]


Block = Heading | Paragraph | Code | NoteList | PrintedTable | Chart | Headline


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    blocks: list[Block] = field(default_factory=list)


def section(name: str, title: str, blocks: Iterable[Block]) -> Iterator[Section]:
    """The section without its empty lists and tables; nothing if no block is left."""
    kept = [
        block
        for block in blocks
        if not (isinstance(block, NoteList) and not block.items)
        and not (isinstance(block, PrintedTable) and not block.rows)
    ]
    if kept:
        yield Section(name, title, kept)
