"""Spreadsheets."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from sitefold.errors import InputError, choices, listed, option
from sitefold.files.layout import SAMPLE_ROWS, Grid, build_grid, find_header, looks_like_data, named
from sitefold.files.table import name_key
from sitefold.notes.data import FileNote
from sitefold.options.data import Reading


def read_workbook(path: Path, expected: Sequence[str], options: Reading) -> Grid:
    with CalamineWorkbook.from_path(path) as workbook:
        names = (
            _visible_sheets(workbook) if options.sheet is None else [_named_sheet(workbook, options.sheet)]
        )
        merges = path.suffix.lower() != ".ods"
        sheet = _data_sheet(
            [workbook.get_sheet_by_name(name, load_merged_cells=merges) for name in names], expected
        )
        rows = _text_rows(sheet)
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
            # Such as a site's name, written once beside all its rows.
            for row in rows[top + 1 : bottom + 1] if top < len(rows) and left < len(rows[top]) else ():
                row[left] = rows[top][left]
        several = len(workbook.sheet_names) > 1
    at = find_header(rows, expected, options.header_row)
    columns = [
        pa.chunked_array([[row[i] or None for row in rows[at + 1 :]]], pa.string())
        for i in range(len(rows[at]))
    ]
    grid = build_grid(rows[at], columns, rows[:at], expected, options.na)
    return replace(grid, notes=[FileNote.SHEET(sheet=sheet.name)] * several + grid.notes)


def _visible_sheets(workbook: CalamineWorkbook) -> list[str]:
    return [
        about.name
        for about in workbook.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    ]


def _named_sheet(workbook: CalamineWorkbook, wanted: str) -> str:
    names = workbook.sheet_names
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    if found := {name_key(name): name for name in names}.get(name_key(wanted), by_number.get(wanted)):
        return found
    raise InputError(f"it has no sheet {wanted!r}. {choices(wanted, names)}")


def _data_sheet(sheets: list[CalamineSheet], expected: Sequence[str]) -> CalamineSheet:
    """The one sheet that has the expected columns, or that holds data at all."""
    sheets = [sheet for sheet in sheets if sheet.start is not None]
    if not sheets:
        raise InputError("it is empty")

    def likeness(sheet: CalamineSheet) -> tuple[int, bool]:
        rows = _text_rows(sheet, SAMPLE_ROWS)
        return max((named(row, expected) for row in rows), default=0), looks_like_data(rows[1:])

    scores = [likeness(sheet) for sheet in sheets]
    best = [sheet for sheet, score in zip(sheets, scores, strict=True) if score == max(scores)]
    if len(best) > 1:
        names = listed(repr(sheet.name) for sheet in best)
        raise InputError(f"the data could be in any of the sheets {names}. Choose with {option('sheet')}")
    return best[0]


def _text_rows(sheet: CalamineSheet, most: int | None = None) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False, nrows=most)
    for i, column in enumerate(zip(*rows, strict=True)):
        if time in set(map(type, column)):
            _mend_durations(rows, i)
    return [list(map(_text, row)) for row in rows]


def _mend_durations(rows: list[list[Any]], column: int) -> None:
    """In a column of clock times, 36 hours is stored as noon on 1 January 1900."""
    dated = [row for row in rows if isinstance(row[column], date)]
    if all(row[column].year == 1900 for row in dated):
        for row in dated:
            row[column] = datetime.fromisoformat(row[column].isoformat()) - datetime(1899, 12, 31)


def _text(cell: object) -> str:
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(abs(cell.total_seconds()), 3), 60)
        sign = "-" if cell < timedelta(0) else ""
        return f"{sign}{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer():
        return str(int(cell))
    text = repr(cell)
    # A stored 1.234 must not look like a thousand and something.
    return text + "0" if text[-4:-3] == "." and abs(cell) > 1 else text
