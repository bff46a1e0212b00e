"""Risks and effects along follow-up."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sitefold.report.plots.canvas import (
    BLUE,
    IDEAL,
    INK,
    SOFT,
    legend,
    line_style,
    padded,
    panels,
    scale,
    shortened,
)
from sitefold.report.plots.curves import Entries

_LINE = 0.15  # inches


def risk_curves_plot(groups: Mapping[str, pd.DataFrame], risk: str, clock: str) -> Figure:
    """With the numbers at risk under the axis."""
    height = 2.6
    figure, (axes,) = panels(1, height, left=1.15, right=1.75, top=0.15, bottom=0.75 + _LINE * len(groups))
    whole = pd.concat(groups.values())
    ticks = sorted(set(whole.dropna(subset="at_risk")["time"]) | {0.0, whole["time"].max()})
    scale(axes, "x", 0, whole["time"].max() * 1.01, clock)
    axes.set_xticks(ticks, [f"{tick:,.0f}" if ticks[-1] >= 100 else f"{tick:.3g}" for tick in ticks])
    scale(axes, "y", 0, min(1.08 * whole[["observed", "predicted"]].max().max(), 1), risk, percent=True)
    under, entries = axes.get_xaxis_transform(), Entries()
    axes.text(-0.2, -0.55 / height, "At risk", transform=axes.transAxes, fontweight="bold")
    for index, (name, table) in enumerate(list(groups.items())[::-1]):
        colour, y = line_style(index)["color"], -(0.55 + _LINE * (index + 1)) / height
        for column, dashes in (("predicted", (0, (3, 2))), ("observed", "-")):
            known = table.dropna(subset=column)
            (line,) = axes.plot(known["time"], known[column], color=colour, linestyle=dashes, linewidth=1.2)
        entries.append((line, name))
        axes.text(-0.2, y, name.partition(":")[0], color=colour, transform=axes.transAxes)
        for time, count in table.dropna(subset="at_risk")[["time", "at_risk"]].to_numpy():
            axes.text(time, y, f"{count:,.0f}", color=colour, ha="center", transform=under)
    if np.count_nonzero(whole["predicted"].fillna(0)):
        kinds = {"Observed": "-", "Predicted": (0, (3, 2))}
        entries += [
            (axes.plot([], [], color=INK, linestyle=dashes)[0], name) for name, dashes in kinds.items()
        ]
    legend(axes, entries, loc="upper left", bbox_to_anchor=(1.02, 1), borderaxespad=0)
    return figure


def effects_plot(terms: Mapping[str, pd.DataFrame], clock: str) -> Figure:
    """Each term's effect in each period, against the one that the model has for all."""
    columns = min(len(terms), 3) if len(terms) != 4 else 2
    rows = math.ceil(len(terms) / columns)
    figure, grid = panels(max(columns, 2), 1.25, rows=rows, left=0.65, gap=0.7, row_gap=0.7)
    for axes, (title, table) in zip(grid, terms.items(), strict=False):
        label = "Log hazard ratio" if table["df"].iloc[0] == 1 else "Multiple of the effect"
        scale(axes, "x", 0, table["end"].max(), clock, most=3)
        scale(axes, "y", *padded([*table["lower"], *table["upper"], 0]), label, most=4)
        axes.axhline(0, color=SOFT, linewidth=0.4)
        axes.axhline(table["overall"].iloc[0], **IDEAL)
        edges = [*table["start"], table["end"].iloc[-1]]
        axes.stairs(
            table["upper"],
            edges,
            baseline=table["lower"].to_numpy(),
            fill=True,
            color=BLUE,
            alpha=0.15,
            linewidth=0,
        )
        axes.stairs(table["estimate"], edges, baseline=None, color=BLUE, linewidth=1.2)
        axes.set_title(shortened(title, 32), loc="left")
    for axes in grid[len(terms) :]:
        axes.set_visible(False)
    return figure
