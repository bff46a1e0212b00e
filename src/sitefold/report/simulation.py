"""The page and figures of `sitefold simulate`."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sitefold.errors import counted, listed
from sitefold.options.option import values_of
from sitefold.report.blocks import Block, NoteList, Paragraph, PrintedTable, section
from sitefold.report.drawing import Drawing
from sitefold.report.html import page
from sitefold.report.plots.canvas import as_bytes
from sitefold.report.plots.trends import lines_plot
from sitefold.report.wording import number

if TYPE_CHECKING:
    from sitefold.tools.simulation import Simulation

_METHODS = {
    "integrate": "Integrated",
    "zero": "Effect set to 0",
    "zeger": "Zeger",
    "gee": "GEE",
    "ignore": "Clusters ignored",
    "conditional": "Conditional",
    "true": "True risk",
}
_MEASURES = {"citl": ("Calibration-in-the-large", 0.0), "slope": ("Calibration slope", 1.0)}
_MOST_PANELS = 3
_NORMAL_QUANTILE = 1.96


def simulation_figures(simulation: Simulation) -> dict[str, Figure]:
    """The two figures of a `Simulation`.

    Returns
    -------
    dict
        "calibration", by ICC; and "risk", against the first predictor.

    Examples
    --------
    >>> list(sf.simulation_figures(sf.simulate(icc=0.3, runs=2)))
    ['calibration', 'risk']
    """
    return {drawing.name: drawing.figure() for drawing in _drawings(simulation)}


def simulation_files(simulation: Simulation) -> dict[str, bytes]:
    settings, drawn = simulation.settings, _drawings(simulation)
    words = (
        f"Each run draws {settings.clusters:,} clusters, and fits each method to {settings.train_rows:,} people from "
        f"{settings.train_clusters:,} of them. The design follows Pavlou and colleagues (BMC Med Res Methodol "
        "2015;15:59), but the intercept and the ICCs are chosen here, so these are not the figures of that paper."
    )
    new: list[Block] = [Paragraph(words), *(drawing.chart() for drawing in drawn)]
    new += [_table("Calibration in new clusters", simulation.table), NoteList(simulation.notes)]
    chosen = pd.DataFrame(
        [(name, listed(np.atleast_1d(value), most=50)) for name, value in values_of(settings).items()],
        columns=["Setting", "Value"],
    )
    sections = [
        *section("new", "New clusters", new),
        *section(
            "known",
            "Known clusters",
            [_table("Calibration in the training clusters' other rows", simulation.conditional)],
        ),
        *section("settings", "Settings", [PrintedTable.of("Settings of the simulation", chosen)]),
    ]
    subtitle = f"{counted(settings.runs, 'run')} at ICC {listed(settings.icc)}."
    html = page("Simulation", "Five ways to predict for a new cluster", subtitle, sections)
    figures = {
        f"{name}.png": as_bytes(figure, "png") for name, figure in simulation_figures(simulation).items()
    }
    return {"report.html": html.encode()} | figures


def _by_method(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {label: rows for name, label in _METHODS.items() if len(rows := table[table["method"] == name])}


def _drawings(simulation: Simulation) -> list[Drawing]:
    return [
        Drawing(
            "calibration",
            "Calibration in new clusters, by ICC",
            "Means over the runs, with 95% Monte Carlo intervals. The dashed line is the ideal.",
            lambda: _calibration(simulation.table),
        ),
        Drawing(
            "risk",
            "Risk in a new cluster, against the first predictor",
            "Means over the runs, with the other predictors at their means. Methods that agree lie on one another.",
            lambda: _risks(simulation.curves),
        ),
    ]


def _calibration(table: pd.DataFrame) -> Figure:
    shown = []
    for measure, (title, ideal) in _MEASURES.items():
        lines = {}
        for label, rows in _by_method(table.sort_values("icc")).items():
            icc, mean, error = rows[["icc", measure, f"{measure}_mcse"]].to_numpy(float).T
            lines[label] = np.column_stack(
                [icc, mean, mean - _NORMAL_QUANTILE * error, mean + _NORMAL_QUANTILE * error]
            )
        shown.append((title, ideal, lines))
    return lines_plot(shown, "Intraclass correlation (ICC)")


def _risks(curves: pd.DataFrame) -> Figure:
    grid = np.unique(curves["icc"])
    picked = grid[np.unique(np.linspace(0, len(grid) - 1, _MOST_PANELS).round().astype(int))]
    shown = [
        (
            f"Risk at ICC {icc:g}",
            None,
            {
                label: rows[["x1", "risk"]].to_numpy()
                for label, rows in _by_method(curves[curves["icc"] == icc]).items()
            },
        )
        for icc in picked
    ]
    return lines_plot(shown, "First predictor", curves=True)


def _table(title: str, table: pd.DataFrame) -> PrintedTable:
    rows = [
        [
            _METHODS[row["method"]],
            f"{row['icc']:g}",
            *(f"{number(row[name], 3)} ({number(row[f'{name}_mcse'], 3)})" for name in _MEASURES),
        ]
        for row in table.to_dict("records")
    ]
    header = ["Method", "ICC", *(label for label, _ in _MEASURES.values())]
    return PrintedTable(title, header, rows, "Mean over the runs (Monte Carlo standard error).")
