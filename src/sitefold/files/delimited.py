"""CSV and its relatives. Every cell stays text, so that an id keeps its leading zeros."""

import csv
import io
import itertools
import mmap
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from pandas.io.common import get_handle, infer_compression  # type: ignore[import-not-found]

from sitefold.errors import InputError, counted, option
from sitefold.files.layout import SAMPLE_ROWS, Grid, RaggedRowError, Row, build_grid, find_header
from sitefold.notes.data import FileNote
from sitefold.notes.note import Note
from sitefold.options.data import Reading

Contents = bytes | mmap.mmap

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp932"]
_ENCODING_SAMPLE_BYTES = 1 << 24
_DIALECT_SAMPLE_CHARACTERS = 3_000
_FIRST_CELLS = re.compile(r"^((?:[^;\t|\r\n]*[;\t|]){200}|(?:[^,\r\n]*,){200})[^\r\n]{1000,}")
_MOST_RAGGED_ROWS = 1_000


def read_delimited(path: Path, expected: Sequence[str], options: Reading) -> Grid:
    data, notes = _as_utf8(_contents(path), options.encoding)
    text = io.TextIOWrapper(pa.BufferReader(data), "utf-8", newline="")
    lines = list(itertools.islice(text, 2 * SAMPLE_ROWS + (options.header_row or 0)))
    delimiter = _delimiter(lines[(options.header_row or 1) - 1 :], options.delimiter)

    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows, ends = [], []
    for row in reader:
        rows.append(row)
        ends.append(reader.line_num)
    at = find_header(rows, expected, options.header_row)
    header = _fitted_header(rows[at], rows[at + 1 :])
    start = len("".join(lines[: ends[at]]).encode())
    columns, ragged = _parse(data, start, delimiter, len(header))
    split = [next(csv.reader([line], delimiter=delimiter)) for line in ragged]
    try:
        grid = build_grid(header, columns, rows[:at], expected, options.na, split)
    except RaggedRowError as error:
        raise _ragged_row(
            data, start, ragged[error.args[0]], len(split[error.args[0]]), len(header)
        ) from None
    decimal = grid.decimal or ("?" if delimiter == ";" else None)
    return replace(grid, notes=notes + grid.notes, decimal=decimal)


def _contents(path: Path) -> Contents:
    if path.is_file() and not infer_compression(path, "infer"):
        with path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with get_handle(path, "rb", compression="infer", is_text=False) as opened:
        return bytes(opened.handle.read())


def _as_utf8(data: Contents, encoding: str | None) -> tuple[Contents, list[Note]]:
    name = (
        encoding
        or chardet.detect(
            data[: _ENCODING_SAMPLE_BYTES + 1],
            include_encodings=_ENCODINGS,
            no_match_encoding="cp932",
            max_bytes=_ENCODING_SAMPLE_BYTES,
        )["encoding"]
    )
    if name is None:
        raise InputError(
            "it is not text. If it is a workbook or a statistics package's file, give it its extension; "
            f"if it is text, name its encoding with {option('encoding')}"
        )
    try:
        utf8 = (
            data
            if not encoding and name in ("ascii", "utf-8")
            else str(data, name).removeprefix("\ufeff").encode()
        )
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"it is not text in {name} ({error}). Name its encoding with {option('encoding')}"
        ) from None
    if encoding or name.lower().startswith(("ascii", "utf")):
        return utf8, []
    return utf8, [FileNote.ENCODING(encoding=name)]


def _delimiter(lines: list[str], given: str | None) -> str:
    if given is not None:
        delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(given, given)
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
            raise InputError(f"{option('delimiter')} must be one character, 'tab' or 'space', not {given!r}")
        return delimiter
    n_lines = 5 + sum(end < _DIALECT_SAMPLE_CHARACTERS for end in itertools.accumulate(map(len, lines)))
    sample = "".join(_FIRST_CELLS.sub(r"\1", line, 1) for line in lines[:n_lines]).replace("\0", "")
    if set(sample).isdisjoint(";\t|"):
        return ","
    import clevercsv  # It takes a tenth of a short run.

    dialect = clevercsv.Detector().detect(sample, delimiters=",;\t|")
    return (dialect and dialect.delimiter) or ","


def _fitted_header(header: Row, below: Sequence[Row]) -> Row:
    """The header as wide as the rows, where only one of them ends in separators."""
    widths = Counter(len(row) for row in below if len(row) > 1).most_common(1)
    width = widths[0][0] if widths else len(header)
    if any("".join(row[min(width, len(header)) :]).strip() for row in (header, *below)):
        return header
    return [*header, *[""] * width][:width]


def _parse(data: Contents, start: int, delimiter: str, width: int) -> tuple[list[pa.ChunkedArray], list[str]]:
    """The rows of this width as columns, and the text of the others."""
    names = [str(i) for i in range(width)]
    if not re.compile(rb"\S").search(data, start):
        return [pa.chunked_array([], pa.string()) for _ in names], []
    ragged: list[str] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.replace(delimiter, "").strip(' \t\r\n\x1a"') and len(ragged) < _MOST_RAGGED_ROWS:
            ragged.append(row.text)
        return "skip"

    quoted = data.find(b'"', start) >= 0
    table = pyarrow.csv.read_csv(
        pa.py_buffer(data)[start:],
        pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 22),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=quoted,
            ignore_empty_lines=width > 1,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        ),
    )
    if len(ragged) == _MOST_RAGGED_ROWS:
        raise _ragged_row(data, start, ragged[0], len(next(csv.reader(ragged, delimiter=delimiter))), width)
    if quoted and np.count_nonzero(np.frombuffer(data, np.uint8)[start:] == ord("\n")) > len(table) + len(
        ragged
    ):
        _check_quotes(table, delimiter)
    return table.columns, ragged


def _check_quotes(table: pa.Table, delimiter: str) -> None:
    """A quote that is never closed takes the following rows into its cell."""
    mark = re.escape(delimiter)
    whole_row = rf"\n([^\n{mark}]*{mark}){{{min(table.num_columns - 1, 500)}}}[^\n{mark} ]*(\r?\n|$)"
    for column in table.columns if table.num_columns > 1 else ():
        row = pc.index(pc.match_substring_regex(column, whole_row), True).as_py()
        if row >= 0:
            raise InputError(f'a quote (") in data row {row + 1} is not closed. Close it or remove it')


def _ragged_row(data: Contents, start: int, text: str, n_fields: int, width: int) -> InputError:
    found = re.compile(rb"(?<=[\r\n])" + re.escape(text.encode()) + rb"(?![^\r\n])").search(data, start)
    line = len(data[: found.start() if found else start].splitlines()) + 1
    return InputError(
        f"line {line} has {counted(n_fields, 'field')}, but the header has {width}. Look there for a stray "
        f"separator or quote, or a file cut short; or give {option('delimiter')} or {option('header_row')}"
    )
