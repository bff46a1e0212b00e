"""Imputed beside observed values of each number."""

import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sitefold.report.plots.canvas import legend, line_style, padded, panels, scale, shortened

MOST_PANELS = 9
_ACROSS = 3


def imputed_plot(bands: pd.DataFrame) -> Figure:
    """Cumulative shares, which bands of unequal width do not distort."""
    parts = list(bands.groupby("variable", sort=False))[:MOST_PANELS]
    figure, grid = panels(
        _ACROSS, 1.25, rows=math.ceil(len(parts) / _ACROSS), top=0.32, row_gap=0.55, gap=0.55
    )
    for place, ((name, part), axes) in enumerate(zip(parts, grid, strict=False)):
        low, high = padded(part["value"])
        lines = [
            axes.step(
                [low, *part["value"], high], [0, *np.cumsum(part[side]), 1], where="post", **line_style(j)
            )[0]
            for j, side in enumerate(("observed", "imputed"))
        ]
        scale(axes, "x", low, high, shortened(name), most=4)
        scale(axes, "y", -0.02, 1.02, "Share up to this value" * (place % _ACROSS == 0), percent=True, most=3)
    for axes in grid[len(parts) :]:
        axes.remove()
    legend(figure, list(zip(lines, ("Observed", "Imputed"), strict=True)), loc="upper left", ncols=2)
    return figure
