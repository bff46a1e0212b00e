"""Figures and tables as files of their own, for a journal."""

from collections.abc import Iterable
from typing import get_args

import pandas as pd

from sitefold.errors import InputError, listed, option
from sitefold.files.write import Content, csv_writer
from sitefold.report.blocks import PrintedTable, Shaded
from sitefold.results.results import Results
from sitefold.results.tables import Backing

FORMATS = "svg", "pdf", "png"


def check_formats(formats: Iterable[str]) -> None:
    if unknown := [each for each in formats if each not in FORMATS]:
        raise InputError(f"{option('figures')} takes svg, pdf or png, not {listed(unknown)}.")


def journal_files(results: Results, shared: Results, formats: list[str]) -> dict[str, Content]:
    """The tables that the report refers to, complete.

    With `formats`: every table in full, the report's numbered tables as printed, and every figure in each format.
    The last two are for print, and so come from what is `shared`.
    """
    check_formats(formats)
    files: dict[str, Content] = {
        f"tables/{name}.csv": csv_writer(table)
        for name, table in results.tables.items()
        if formats or name not in get_args(Backing)
    }
    return files | _figures_and_printed_tables(shared, formats) if formats else files


def _figures_and_printed_tables(results: Results, formats: list[str]) -> dict[str, Content]:
    # Matplotlib takes long to import, and the formats are checked before any work.
    from sitefold.report.figures import drawings
    from sitefold.report.page import sections
    from sitefold.report.plots.canvas import as_bytes
    from sitefold.report.view import View

    view = View(results)
    files: dict[str, Content] = {}
    for name, drawing in drawings(view).items():
        figure = drawing.figure()
        files |= {f"figures/{name}.{each}": as_bytes(figure, each) for each in formats}
    printed = [
        block for part in sections(view, {}) for block in part.blocks if isinstance(block, PrintedTable)
    ]
    return files | {
        f"tables/table_{number:02}.csv": _as_printed(table) for number, table in enumerate(printed, 1)
    }


def _as_printed(table: PrintedTable) -> Content:
    cells = [[cell.text if isinstance(cell, Shaded) else str(cell) for cell in row] for row in table.rows]
    return csv_writer(pd.DataFrame(cells, columns=list(table.header)))
