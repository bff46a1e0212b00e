"""Where the data are in a grid of text: below titles and units, above totals and notes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sitefold.errors import InputError, counted, option
from sitefold.files.table import name_key, plain
from sitefold.notes.data import FileNote
from sitefold.notes.note import Note

Row = Sequence[str]

# How many rows at each end are looked at.
SAMPLE_ROWS = 50
_NUMBER_OR_DATE = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d[-+\d.,/: eET%]*")
_TOTAL = re.compile(
    r"((grand|sub) ?)?(totals?|totale|totaal|sum|mean|average|median|summe|gesamt|mittelwert|moyenne"
    r"|合計|総計|小計|計|平均)( ?[:(].*)?"
)


@dataclass(frozen=True)
class Grid:
    """The named columns of a text file or a sheet, and what was left out to get them."""

    names: list[str]
    columns: list[pd.Series]
    notes: list[Note]
    decimal: str | None


def find_header(rows: Sequence[Row], expected: Sequence[str], header_row: int | None) -> int:
    """The index of the first row with the most of the expected names, or else the most distinct words."""
    if header_row is not None:
        if header_row > len(rows) or not _filled(rows[header_row - 1]):
            raise InputError(f"row {header_row}, which {option('header_row')} names, is empty")
        return header_row - 1

    def likeness(row: Row) -> tuple[int, int, int]:
        cells = _filled(row)
        words = {cell for cell in cells if not _NUMBER_OR_DATE.fullmatch(cell)}
        unnamed_index = len(cells) == len(row) - 1 > 0 and not row[0].strip()
        return named(row, expected), len(words) + unnamed_index, len(cells) + unnamed_index

    scores = [likeness(row) for row in rows[:SAMPLE_ROWS]]
    if not any(map(any, scores)):
        raise InputError("it is empty")
    return scores.index(max(scores))


def named(row: Row, expected: Sequence[str]) -> int:
    """How many of the expected column names the row holds."""
    return len(set(map(name_key, set(row))) & set(map(name_key, expected)))


def looks_like_data(rows: Sequence[Row]) -> bool:
    """Whether these rows, below a header, are more than a page of notes."""
    filled = [cells for row in rows[:SAMPLE_ROWS] if (cells := _filled(row))]
    numbered = [len(cells) > 1 and any(map(_NUMBER_OR_DATE.fullmatch, cells)) for cells in filled]
    return sum(numbered) > len(filled) / 2


def build_grid(
    header: Row, columns: list[pa.ChunkedArray], above: Sequence[Row], ragged: Sequence[Row] = ()
) -> Grid:
    """The data among the text `columns` below a header. `ragged` rows, of another width, must be notes."""
    body, n_empty = _without_empty_rows(pa.table(columns, names=[str(i) for i in range(len(columns))]))
    tail = _rows(body.slice(max(0, len(body) - SAMPLE_ROWS)))
    sample = _rows(body.slice(0, min(SAMPLE_ROWS, len(body) - len(tail)))) + tail
    usual = _Usual(sample)
    for i, row in enumerate(ragged):
        if not (usual.is_note(row, ragged=True) or usual.is_total(row)):
            raise RaggedRowError(i)
    n_units = int(len(sample) > 2 and _Usual(sample[1:]).is_units(sample[0]))
    n_below = usual.count_below(tail[1:])
    body = body.slice(n_units, len(body) - n_units - n_below)

    left_out = (
        (sum(bool(_filled(row)) for row in above), "above the header"),
        (n_units, "of units or labels below the header"),
        (n_below + len(ragged), "of totals or notes"),
        (n_empty, "with nothing in it" if n_empty == 1 else "with nothing in them"),
    )
    skipped = [f"{counted(number, 'row')} {what}" for number, what in left_out if number]
    kept = [i for i, name in enumerate(header) if name.strip() or body[i].null_count < len(body)]
    return Grid(
        names=[" ".join(header[i].split()) or f"column {i + 1}" for i in kept],
        columns=[pd.Series(pd.arrays.ArrowExtensionArray(body[i]), copy=False) for i in kept],
        notes=[FileNote.NOT_DATA(rows="; ".join(skipped))] if skipped else [],
        decimal=_decimal_mark(sample),
    )


class RaggedRowError(Exception):
    """A row of data, by its index among the ragged rows, has too many or too few fields."""


class _Usual:
    """What the well-filled rows hold in each column: its words, and the shapes of its numbers and ids."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.width = max((len(_filled(row)) for row in rows), default=0)
        full = [row for row in rows if not self._is_sparse(row)]
        shape = cache(_shape)
        self.shapes = [list(map(shape, _filled(column))) for column in zip(*full, strict=True)]

    def _is_sparse(self, row: Row) -> bool:
        return len(_filled(row)) <= self.width / 2

    def _fits(self, row: Row) -> list[bool]:
        """For each filled cell, whether other rows have its like in that column."""
        own = not self._is_sparse(row) and len(row) == len(self.shapes)
        cells = zip(row, self.shapes, strict=False)
        return [shapes.count(_shape(cell)) > own for cell, shapes in cells if cell.strip()]

    def is_note(self, row: Row, *, ragged: bool = False) -> bool:
        numbers = ragged and any(map(_NUMBER_OR_DATE.fullmatch, _filled(row)[:1]))
        return (
            bool(self.shapes)
            and (ragged or self._is_sparse(row))
            and not numbers
            and not any(self._fits(row))
        )

    def is_total(self, row: Row) -> bool:
        first = "".join(_filled(row)[:1])
        return bool(_TOTAL.fullmatch(plain(first).lower())) and not any(self._fits(row)[:1])

    def is_units(self, row: Row) -> bool:
        """Words, where the other rows have numbers, and nothing like those rows."""
        cells = [(cell, shapes) for cell, shapes in zip(row, self.shapes, strict=True) if cell.strip()]
        over_numbers = [cell for cell, shapes in cells if shapes.count("0") > len(shapes) / 2]
        alike = any(_shape(cell) in shapes or _shape(cell) == "0" for cell, shapes in cells)
        return not alike and (len(set(over_numbers)) > 1 or len(over_numbers) == len(cells) > 1)

    def count_below(self, rows: Sequence[Row]) -> int:
        """How many of the last rows are notes, or a total and the other summaries that follow it."""
        count = 0
        for position, row in enumerate(reversed(rows), 1):
            if self.is_total(row) or (count == position - 1 and self.is_note(row)):
                count = position
            elif any(self._fits(row)[:1]) or position > count + 3:
                break
        return count


def _shape(cell: str) -> str:
    """'0' for any number or date, 'p0' for 'P017', and a word itself."""
    cell = plain(cell)
    return "0" if _NUMBER_OR_DATE.fullmatch(cell) else re.sub(r"\d+", "0", cell.lower())


def _filled(row: Row) -> list[str]:
    return [text for cell in row if (text := cell.strip())]


def _rows(table: pa.Table) -> list[Row]:
    return list(zip(*(column.fill_null("").to_pylist() for column in table.columns), strict=True))


def _without_empty_rows(body: pa.Table) -> tuple[pa.Table, int]:
    """And how many stood between rows of data. In a single column, those are missing values."""

    def blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.utf8_is_space(column).fill_null(True)

    empty = np.flatnonzero(blank(body[0]))
    for column in body.columns[1:]:
        if len(empty):
            empty = empty[np.asarray(blank(column.take(empty)))]
    n_last = int((empty == np.arange(len(body) - len(empty), len(body))).sum())
    between = empty[: len(empty) - n_last]
    body = body.slice(0, len(body) - n_last)
    if body.num_columns == 1 or not len(between):
        return body, 0
    kept = np.ones(len(body), bool)
    kept[between] = False
    return body.filter(kept), len(between)


def _decimal_mark(rows: Sequence[Row]) -> str | None:
    """The mark in the numbers that can be read in one way only; '?' if both marks occur."""
    unmistakable = re.compile(r"[-+]?(?:0|\d+(?!.\d{3}$))([.,])\d+")
    marks = {found[1] for row in rows for cell in row if (found := unmistakable.fullmatch(cell.strip()))}
    return "?" if len(marks) > 1 else next(iter(marks), None)
