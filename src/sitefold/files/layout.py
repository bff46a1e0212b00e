"""Where the data are in a grid of text: below titles and units, above totals and notes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sitefold.errors import InputError, counted, option
from sitefold.files.missing import DASHES, MISSING_WORDS
from sitefold.files.table import name_key, plain, split_code
from sitefold.notes.data import FileNote
from sitefold.notes.note import Note

Row = Sequence[str]

# How many rows at each end are looked at, and how much of each.
SAMPLE_ROWS = 50
_SAMPLE_COLUMNS = 200
_NUMBER_OR_DATE = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d[-+\d.,/: eET%]*")
_TOTAL = re.compile(
    r"((grand|sub) ?)?(totals?|totale|totaal|sum|mean|average|median|summe|gesamt|mittelwert|moyenne"
    r"|合計|総計|小計|計|平均)( ?[:(].*)?"
)
# Such as "<0.2" and "63 kg", but not "10^9/L" or "1=yes".
_MEASUREMENT = re.compile(r"[<>≤≥]=? ?[-\d.,]+.*|\d[\d.,]* ?[^\W\d]+")
_UNIT = re.compile(
    r".*([%°µμ=^²]|\w/\w|[(\[].+[)\]]).*|y(ea)?rs?|months?|weeks?|days?|h(ou)?rs?|min|[mk]?g|[cm]?m|[md]?l|lbs?"
    r"|mm ?hg|kpa|bpm|mmol|points|score|units?|jahre|tage|ans|años|歳|日|点"
)
_REMARK = re.compile(r"[*#†‡※(\[]|.*:( |$)|(notes?|source|legend|key|end|eof)\b|注|備考|出典|以上$")


@dataclass(frozen=True)
class Grid:
    """The named columns of a text file or a sheet, and what was left out to get them."""

    names: list[str]
    columns: list[pa.ChunkedArray]
    notes: list[Note]
    decimal: str | None


def find_header(rows: Sequence[Row], expected: Sequence[str], header_row: int | None) -> int:
    """The index of the first row with the most of the expected names, or else the most distinct words."""
    if header_row is not None:
        if header_row > len(rows) or not _filled(rows[header_row - 1]):
            raise InputError(f"row {header_row}, which {option('header_row')} names, is empty")
        return header_row - 1

    def likeness(row: Row) -> tuple[int, int, int]:
        cells = _filled(row[:_SAMPLE_COLUMNS])
        words = {cell for cell in cells if not _NUMBER_OR_DATE.fullmatch(cell)}
        unnamed_index = len(cells) == len(row[:_SAMPLE_COLUMNS]) - 1 > 0 and not row[0].strip()
        seen = row if len(row) <= _SAMPLE_COLUMNS or len(words) > len(cells) / 2 else row[:_SAMPLE_COLUMNS]
        return named(seen, expected), len(words) + unnamed_index, len(cells) + unnamed_index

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
    header: Row,
    columns: list[pa.ChunkedArray],
    above: Sequence[Row],
    expected: Sequence[str],
    na: Sequence[str],
    ragged: Sequence[Row] = (),
) -> Grid:
    """The data among the text `columns` below a header. `ragged` rows, of another width, must be notes.

    A row is left out only on a sign that it is something else. In doubt it stays, and its cells are refused.
    """
    body = pa.table(columns, names=[str(i) for i in range(len(columns))])
    body, n_empty, n_apart = _without_empty_rows(body, named(header, expected) == len(_filled(header)))
    missing = MISSING_WORDS | {plain(split_code(code)[1]).lower() for code in na}
    tail = _rows(body.slice(max(0, len(body) - SAMPLE_ROWS)))
    sample = _rows(body.slice(0, min(SAMPLE_ROWS, len(body) - len(tail)))) + tail
    usual = _Usual(sample, missing)
    for i, row in enumerate(ragged):
        if not (usual.is_note(row, ragged=True) or usual.is_total(row)):
            raise RaggedRowError(i)
    n_units = int(len(sample) > 2 and _Usual(sample[1:], missing).is_units(sample[0], header))
    n_below = usual.count_below(tail[1:], n_apart)
    n_spacers = 0
    while 0 < n_below + n_spacers < len(tail) and not _filled(tail[-1 - n_below - n_spacers]):
        n_spacers += 1
    body = body.slice(n_units, max(0, len(body) - n_units - n_below - n_spacers))

    left_out = (
        (sum(bool(_filled(row)) for row in above), "above the header"),
        (n_units, "of units or labels below the header"),
        (n_below + len(ragged), "of totals or notes"),
        (n_empty, "with nothing in it" if n_empty == 1 else "with nothing in them"),
    )
    skipped = [f"{counted(number, 'row')} {what}" for number, what in left_out if number]
    columns = body.columns
    kept = [i for i, name in enumerate(header) if name.strip() or columns[i].null_count < len(body)]
    return Grid(
        names=[" ".join(header[i].split()) or f"column {i + 1}" for i in kept],
        columns=[columns[i] for i in kept],
        notes=[FileNote.NOT_DATA(rows="; ".join(skipped))] if skipped else [],
        decimal=_decimal_mark(sample),
    )


class RaggedRowError(Exception):
    """A row of data, by its index among the ragged rows, has too many or too few fields."""


class _Usual:
    """What the well-filled rows hold in each column: its words, and the shapes of its numbers and ids."""

    def __init__(self, rows: Sequence[Row], missing: frozenset[str]) -> None:
        self.missing = missing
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

    def _is_missing(self, cell: str) -> bool:
        return plain(cell).lower() in self.missing or bool(re.fullmatch(r"\.[a-zA-Z]", cell.strip()))

    def _is_value(self, cell: str) -> bool:
        return self._is_missing(cell) or bool(_MEASUREMENT.fullmatch(plain(cell)))

    def is_note(self, row: Row, *, ragged: bool = False) -> bool:
        cells = _filled(row)
        numbers = ragged and any(map(_NUMBER_OR_DATE.fullmatch, cells[:1]))
        return (
            bool(self.shapes)
            and (ragged or self._is_sparse(row))
            and not numbers
            and not all(map(self._is_value, cells))
            and not any(self._fits(row))
        )

    def _is_remark(self, row: Row) -> bool:
        """Whether it reads as a note, rather than as a category that no other row has."""
        return any(
            _REMARK.match(plain(cell).lower())
            or len(cell.split()) > max((2, *(len(shape.split()) + 1 for shape in shapes)))
            or len(cell.strip()) > max((15, *(2 * len(shape) for shape in shapes)))
            for cell, shapes in zip(row, self.shapes, strict=False)
        )

    def is_total(self, row: Row) -> bool:
        """'Total' may also be a kind of operation, but then the row has other labels too."""
        cells, fits = _filled(row), self._fits(row)
        labels = (
            fit and _shape(cell) != "0" and not self._is_missing(cell)
            for cell, fit in zip(cells, fits, strict=False)
        )
        return bool(_TOTAL.fullmatch(plain("".join(cells[:1])).lower())) and not any(labels)

    def is_units(self, row: Row, header: Row) -> bool:
        """Units or labels, where the other rows have numbers, and nothing like those rows."""
        cells = [
            (plain(cell).lower(), name_key(name), shapes)
            for cell, name, shapes in zip(row, header, self.shapes, strict=False)
            if not self._is_missing(cell)
        ]
        if any(_shape(cell) in (*shapes, "0") or self._is_value(cell) for cell, _, shapes in cells):
            return False
        over_numbers = {cell: name for cell, name, shapes in cells if shapes.count("0") > len(shapes) / 2}
        if not cells:
            return self._marks_number_columns(row)
        return len(over_numbers) > (1 if len(cells) > 3 else 2) or any(
            _UNIT.fullmatch(cell) or (len(cells) > 1 and len(name) > 2 and name[:4] in cell)
            for cell, name in over_numbers.items()
        )

    def _marks_number_columns(self, row: Row) -> bool:
        """A dash for 'no unit' over numbers, and nothing in a column of labels that every other row fills."""
        n_rows = max(map(len, self.shapes), default=0)
        lacks_label = any(
            not cell.strip() and len(shapes) == n_rows and "0" not in shapes
            for cell, shapes in zip(row, self.shapes, strict=False)
        )
        return lacks_label and len(_filled(row)) > 1 and DASHES.issuperset(_filled(row))

    def count_below(self, rows: Sequence[Row], n_apart: int) -> int:
        """How many of the last rows are notes, or a total and the other summaries that follow it.

        The last `n_apart` stand below an empty row.
        """
        count = sure = 0
        for position, row in enumerate(reversed(rows), 1):
            if self.is_total(row):
                count = sure = position
            elif count == position - 1 and self.is_note(row):
                count = position
                # A word alone may be a rare category, but not in three rows running.
                sure = position if position == n_apart or position > 2 or self._is_remark(row) else sure
            elif any(self._fits(row)[:1]) or position > count + 3:
                break
        return sure


def _shape(cell: str) -> str:
    """'0' for any number or date, 'p0' for 'P017', and a word itself."""
    cell = plain(cell)
    return "0" if _NUMBER_OR_DATE.fullmatch(cell) else re.sub(r"\d+", "0", cell.lower())


def _filled(row: Row) -> list[str]:
    return [text for cell in row if (text := cell.strip())]


def _rows(table: pa.Table) -> list[Row]:
    columns = map(table.column, range(min(table.num_columns, _SAMPLE_COLUMNS)))
    return list(zip(*(column.fill_null("").to_pylist() for column in columns), strict=True))


def _without_empty_rows(body: pa.Table, all_needed: bool) -> tuple[pa.Table, int, int]:
    """And how many stood between other rows, and how many rows follow the last of those.

    Where `all_needed`, as in a file of nothing but predictors, an empty row is a patient of whom nothing is known.
    """

    def blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.utf8_is_space(column).fill_null(True)

    empty = np.flatnonzero(blank(body[0]))
    for column in body.columns[1:]:
        if len(empty):
            empty = empty[np.asarray(blank(column.take(empty)))]
    n_last = int((empty == np.arange(len(body) - len(empty), len(body))).sum())
    between = empty[: len(empty) - n_last]
    if all_needed and n_last == 1 and body.num_columns > 1:
        return body, 0, 0
    body = body.slice(0, len(body) - n_last)
    if not len(between):
        return body, 0, 0
    n_apart = len(body) - 1 - int(between[-1])
    if all_needed or body.num_columns == 1:
        return body, 0, n_apart
    kept = np.ones(len(body), bool)
    kept[between] = False
    return body.filter(kept), len(between), n_apart


def _decimal_mark(rows: Sequence[Row]) -> str | None:
    """The mark in the numbers that can be read in one way only; '?' if both marks occur."""
    unmistakable = re.compile(r"[-+]?(?:0|\d+(?!.\d{3}$))([.,])\d+")
    marks = {found[1] for row in rows for cell in row if (found := unmistakable.fullmatch(cell.strip()))}
    return "?" if len(marks) > 1 else next(iter(marks), None)
