"""Values against a size or a setting: sites by their rows, updating by local patients, and the simulation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sitefold.arrays import Floats
from sitefold.report.plots.canvas import (
    AMBER,
    BLUE,
    IDEAL,
    INK,
    MOST_VECTORS,
    legend,
    line_style,
    padded,
    panels,
    scale,
    shortened,
)
from sitefold.report.plots.curves import Entries, draw_calibration
from sitefold.report.plots.intervals import Panel, draw_rows, limits
from sitefold.report.wording import Axis

MOST_NAMED = 10
_MOST_INTERVALS = 30
_MARKERS = "os^Dv<>"


def overview_plot(
    ranking: Panel, shift: Panel, sites: pd.DataFrame, curve: pd.DataFrame, groups: pd.DataFrame, axis: Axis
) -> Figure:
    """A panel for each part of the headline."""
    figure, (first, second, third) = panels(
        3, 1.6, gap=0.8, left=0.76 if len(sites) <= MOST_NAMED else 0.48, right=0.2, top=0.26
    )
    draw = _named_sites if len(sites) <= MOST_NAMED else _funnel
    draw(first, ranking, sites)
    draw_calibration(second, curve, groups, axis, next_site=False)
    second.set_title("Calibration over all rows", loc="left")
    draw(third, shift, sites)
    return figure


def _named_sites(axes: Axes, panel: Panel, sites: pd.DataFrame) -> None:
    """A few sites, one under another."""
    scale(axes, "x", *limits(panel), panel.label, log=panel.log, most=3)
    low, high = axes.get_xlim()
    centre, (_, lower, upper) = panel.pooled[0, 0], np.clip(panel.pooled[-1], low, high)
    if not np.isnan(lower):
        axes.axvspan(lower, upper, color=AMBER, alpha=0.18, linewidth=0)
    axes.axvline(centre, color=INK, linewidth=0.9)
    if panel.reference is not None:
        axes.axvline(panel.reference, **IDEAL)
    places = np.arange(len(sites), dtype=float)
    draw_rows(axes, panel, places, crowded=False)
    axes.set_yticks(places, [shortened(name, 11) for name in sites["site"]], fontsize=6.5)
    axes.set_ylim(len(sites) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0, pad=2)
    axes.spines["left"].set_visible(False)
    axes.set_title(panel.title, loc="left")


def _funnel(axes: Axes, panel: Panel, sites: pd.DataFrame) -> None:
    """Each site against its size, over the mean (the first pooled row) and the range for a site (the last)."""
    known = ~np.isnan(panel.rows[:, 0])
    sizes, values = sites["n"].to_numpy(float)[known], panel.rows[known]
    low, high = limits(panel)
    left, right = (sizes.min() / 1.4, sizes.max() * 1.4) if len(sizes) else (1, 10)
    scale(axes, "x", left, right, "Rows at the site", log=True, most=3)
    scale(axes, "y", low, high, panel.label, log=panel.log, most=4)
    low, high = axes.get_ylim()
    centre, (_, lower, upper) = panel.pooled[0, 0], np.clip(panel.pooled[-1], low, high)
    if not np.isnan(lower):
        axes.axhspan(lower, upper, color=AMBER, alpha=0.18, linewidth=0)
    axes.axhline(centre, color=INK, linewidth=0.9, zorder=3)
    if panel.reference is not None:
        axes.axhline(panel.reference, **IDEAL)
    shown = np.clip(values, low, high)
    if len(sizes) <= _MOST_INTERVALS:
        axes.vlines(sizes, shown[:, 1], shown[:, 2], color=BLUE, linewidth=0.6)
    size, alpha = (
        (4, 1) if len(sizes) <= _MOST_INTERVALS else (2.8, 0.6) if len(sizes) <= MOST_VECTORS else (1.2, 0.4)
    )
    for marker, rows in (
        ("o", shown[:, 0] == values[:, 0]),
        ("v", values[:, 0] < low),
        ("^", values[:, 0] > high),
    ):
        if rows.any():
            marks: dict[str, Any] = {
                "markersize": size,
                "markeredgewidth": 0,
                "rasterized": len(sizes) > MOST_VECTORS,
            }
            axes.plot(sizes[rows], shown[rows, 0], marker, color=BLUE, alpha=alpha, clip_on=False, **marks)
    axes.set_title(panel.title, loc="left")


def lines_plot(
    shown: Sequence[tuple[str, float | None, Mapping[str, Floats]]], label: str, *, curves: bool = False
) -> Figure:
    """Panels of (title, reference, lines by name). A line's columns are x and y, and perhaps lower and upper.

    `curves` are risks along a fine grid: they get no markers, and share one scale.
    """
    figure, grid = panels(len(shown), 2.1, left=0.55, gap=0.6, bottom=0.8, right=0.15)
    entries: Entries = []
    for axes, (title, reference, lines) in zip(grid, shown, strict=True):
        points = np.concatenate(list(lines.values()))
        scale(axes, "x", *padded(points[:, 0]), label)
        if curves:
            highest = max(line[:, 1].max() for *_, each in shown for line in each.values())
            scale(axes, "y", 0, 1.05 * highest, percent=True)
        else:
            scale(axes, "y", *padded([*points[:, 1:].ravel(), np.nan if reference is None else reference]))
        axes.set_title(title, loc="left")
        if reference is not None:
            axes.axhline(reference, **IDEAL)
        entries = []
        for index, (name, line) in enumerate(lines.items()):
            style: dict[str, Any] = line_style(index) | {
                "marker": _MARKERS[index % len(_MARKERS)] * (not curves),
                "markersize": 3,
            }
            x = line[:, 0]
            if line.shape[1] > 2:
                # A small step to the side keeps the intervals apart.
                x = x + 0.012 * (index - (len(lines) - 1) / 2) * np.ptp(axes.get_xlim())
            entries.append((axes.plot(x, line[:, 1], **style)[0], name))
            if line.shape[1] > 2:
                axes.vlines(x, line[:, 2], line[:, 3], color=style["color"], linewidth=0.7)
    legend(figure, entries, loc="lower center", ncols=len(entries), columnspacing=1.4)
    return figure
