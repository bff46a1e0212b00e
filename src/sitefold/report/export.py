"""Figures and tables as files of their own, for a journal."""

import pandas as pd

from sitefold.errors import InputError, listed
from sitefold.files.write import Content, csv_writer
from sitefold.report.blocks import Shaded, Table
from sitefold.report.figures import drawings
from sitefold.report.page import sections
from sitefold.report.plots.canvas import FORMATS, as_bytes
from sitefold.report.view import View
from sitefold.validation.findings import Findings

# These only hold the points of figures, so they are saved when the figures are.
_DRAWN = (
    *("calibration_curve", "calibration_groups", "site_calibration_curves", "distribution"),
    *("site_decision_curves", "picture"),
)
_SMALL = ("flow", "readings", "correct_marginal", "concordance")


def journal_files(findings: Findings, formats: list[str]) -> dict[str, Content]:
    """The tables that the report refers to.

    With `formats`: every table in full, the report's numbered tables as printed, and every figure in each format.
    """
    if unknown := [each for each in formats if each not in FORMATS]:
        raise InputError(f"Figures can be saved as {listed(FORMATS)}, not as {listed(unknown)}.")
    files: dict[str, Content] = {
        f"tables/{name}.csv": csv_writer(table)
        for name, table in findings.tables.items()
        if formats or name not in (*_DRAWN, *_SMALL)
    }
    if not formats:
        return files
    view = View(findings)
    for name, drawing in drawings(view).items():
        figure = drawing.figure()
        files |= {f"figures/{name}.{each}": as_bytes(figure, each) for each in formats}
    printed = [block for part in sections(view, {}) for block in part.blocks if isinstance(block, Table)]
    return files | {
        f"tables/table_{number:02}.csv": _as_printed(table) for number, table in enumerate(printed, 1)
    }


def _as_printed(table: Table) -> Content:
    cells = [[cell.text if isinstance(cell, Shaded) else str(cell) for cell in row] for row in table.rows]
    return csv_writer(pd.DataFrame(cells, columns=list(table.header)))
