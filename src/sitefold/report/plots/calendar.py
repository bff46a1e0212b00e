"""Measures by period, along the calendar."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from sitefold.arrays import Floats
from sitefold.report.plots.canvas import AMBER, BLUE, IDEAL, RED, legend, line_style, panels, scale
from sitefold.report.plots.curves import band
from sitefold.report.plots.intervals import Panel, limits

_MOST_TICKS, _MOST_BARS = 7, 30


class Track(NamedTuple):
    """`others` are further lines by name, and `change` the first and the last period of a drift."""

    panel: Panel
    others: Mapping[str, Floats]
    percent: bool = False
    change: tuple[int, int] | None = None


def calendar_plot(starts: Floats, names: Sequence[str], tracks: Sequence[Track]) -> Figure:
    """A strip for each track. Each point stands at the start of its period."""
    figure, grid = panels(1, 1.0, rows=len(tracks), left=0.55, right=0.35, row_gap=0.36, bottom=0.45)
    step = float(np.median(np.diff(starts)))
    ticks = list(range(0, len(starts), -(-len(starts) // _MOST_TICKS)))
    for axes, (panel, others, percent, change) in zip(grid, tracks, strict=True):
        lines = np.array(list(others.values())).reshape(-1, 1).repeat(3, axis=1)
        # A period that stands out is what the plot is for, so only intervals are clipped.
        low, high = limits(panel._replace(pooled=np.vstack([panel.rows[:, :1].repeat(3, axis=1), lines])))
        scale(axes, "y", low, high, log=panel.log, percent=percent, most=3)
        axes.set_xlim(starts[0] - step / 2, starts[-1] + step / 2)
        axes.set_xticks(starts[ticks], [names[tick] * (axes is grid[-1]) for tick in ticks])
        axes.set_title(panel.title, loc="left")
        if panel.reference is not None:
            axes.axhline(panel.reference, **IDEAL)
        if change:
            axes.axvspan(
                starts[change[0]] - step / 2,
                starts[change[1]] + step / 2,
                color=AMBER,
                alpha=0.15,
                linewidth=0,
            )
        low, high = axes.get_ylim()
        value, lower, upper = np.clip(panel.rows, low, high).T
        if len(starts) > _MOST_BARS:
            band(axes, starts, lower, upper, alpha=0.15)
        else:
            axes.vlines(starts, lower, upper, color=BLUE, linewidth=0.6)
        entries = [(axes.plot(starts, value, color=BLUE, linewidth=0.8)[0], panel.label)]
        beyond = np.sign(panel.rows[:, 0] - value)
        for side, marker in ((0, "o"), (-1, "v"), (1, "^")):
            if (at := beyond == side).any():
                axes.plot(
                    starts[at], value[at], marker, color=RED if side else BLUE, markersize=2.5, clip_on=False
                )
        for index, (name, line) in enumerate(others.items(), 1):
            entries.append((axes.plot(starts, line, linewidth=1, **line_style(index))[0], name))
        if others:
            legend(
                axes, entries, loc="lower right", bbox_to_anchor=(1, 1), ncols=len(entries), borderaxespad=0
            )
    grid[-1].set_xlabel("Start of the period")
    return figure
