"""Each predictor's effect in a panel of its own."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sitefold.report.plots.canvas import (
    IDEAL,
    INK,
    legend,
    line_style,
    padded,
    panels,
    scale,
    shortened,
)
from sitefold.report.plots.curves import band

MOST_PANELS, MOST_LEVELS = 12, 8
_COLUMNS = 4


def effects_plot(tables: Mapping[str, pd.DataFrame], label: str, *, ratios: bool) -> Figure:
    """On one scale, so that effects can be compared. A table has a curve if its `value` is a number."""
    count = min(len(tables), _COLUMNS)
    figure, grid = panels(
        max(count, 2), 1.3, rows=-(-len(tables) // count), gap=0.22, left=0.6, bottom=0.62, row_gap=0.85
    )
    every, none = pd.concat(tables.values()), float(ratios)
    drawn = every[["estimate", "lower", "upper"]].to_numpy(float)
    drawn = np.log(drawn.clip(1e-300)) if ratios else drawn
    low, high = padded([0, *drawn[:, 0]], 0)
    limits = padded(np.clip([0, *drawn.ravel()], low - (high - low) / 3, high + (high - low) / 3))
    bottom, top = np.exp(limits).tolist() if ratios else limits
    for unused in grid[len(tables) :]:
        unused.remove()
    for index, (axes, (name, table)) in enumerate(zip(grid, tables.items(), strict=False)):
        first = index % count == 0
        scale(axes, "y", bottom, top, label * first, log=ratios, numbered=first)
        axes.axhline(none, **IDEAL)
        axes.set_title(shortened(name, 24 if count > 2 else 48), loc="left")
        periods = list(table.groupby("after"))
        draw = _curve if table["value"].dtype.kind == "f" else _points
        lines = [
            (draw(axes, part, place, len(periods), none), f"From {after:g}")
            for place, (after, part) in enumerate(periods)
        ]
        if len(periods) > 1:
            legend(axes, lines, loc="best")
    return figure


def _curve(axes: Axes, table: pd.DataFrame, place: int, periods: int, none: float) -> object:
    x, style = table["value"].to_numpy(), line_style(place)
    scale(axes, "x", x[0], x[-1], most=3)
    band(axes, x, table["lower"], table["upper"], style["color"])
    return axes.plot(x, table["estimate"].to_numpy(), **style)[0]


def _points(axes: Axes, table: pd.DataFrame, place: int, periods: int, none: float) -> object:
    names = [shortened(name, 12) for name in (table["reference"].iloc[0], *table["value"])]
    x, colour = np.arange(1, len(names)) + 0.15 * (place - (periods - 1) / 2), line_style(place)["color"]
    slanted = len(names) * max(map(len, names)) > 22
    axes.set_xticks(
        range(len(names)),
        names,
        rotation=35 * slanted,
        ha="right" if slanted else "center",
        rotation_mode="anchor",
    )
    axes.set_xlim(-0.5, len(names) - 0.5)
    axes.plot(0, none, "o", markersize=3.5, color=INK, markerfacecolor="white", markeredgewidth=0.7)
    axes.vlines(x, table["lower"].to_numpy(), table["upper"].to_numpy(), color=colour, linewidth=1)
    return axes.plot(x, table["estimate"].to_numpy(), "s", markersize=3.5, color=colour)[0]
