"""Figures and tables as files of their own, for a journal."""

from sitefold.errors import InputError, listed
from sitefold.files.write import Content, csv_writer
from sitefold.report.figures import drawings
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
    """The tables that the report refers to; with `formats`, every table, and every figure in each format."""
    if unknown := [each for each in formats if each not in FORMATS]:
        raise InputError(f"Figures can be saved as {listed(FORMATS)}, not as {listed(unknown)}.")
    files: dict[str, Content] = {
        f"tables/{name}.csv": csv_writer(table)
        for name, table in findings.tables.items()
        if formats or name not in (*_DRAWN, *_SMALL)
    }
    for name, drawing in drawings(View(findings)).items() if formats else ():
        figure = drawing.figure()
        files |= {f"figures/{name}.{each}": as_bytes(figure, each) for each in formats}
    return files
