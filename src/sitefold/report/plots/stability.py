"""Predictions of refitted models against the final model's."""

import pandas as pd
from matplotlib.figure import Figure

from sitefold.report.plots.canvas import BLUE, IDEAL, padded, panels, scale
from sitefold.report.wording import Axis


def instability_plot(table: pd.DataFrame, axis: Axis) -> Figure:
    figure, (spread, index) = panels(2, 2.0, gap=0.8)
    x, label = table["predicted"], f"Final model's predicted{axis.noun or ' value'}"
    for low, high, alpha in (("lower", "upper", 0.15), ("lower_quartile", "upper_quartile", 0.3)):
        spread.fill_between(x, table[low], table[high], color=BLUE, alpha=alpha, linewidth=0)
    spread.plot(x, x, **IDEAL)
    index.plot(x, table["mape"], color=BLUE, marker="o", markersize=2.5)
    for axes, title, limits in (
        (spread, "Refitted models' predictions", padded(table[["lower", "upper"]])),
        (index, "Mean absolute difference", (0.0, 1.1 * table["mape"].max())),
    ):
        scale(axes, "x", *padded(x), label, percent=axis.percent)
        scale(axes, "y", *limits, percent=axis.percent)
        axes.set_title(title, loc="left")
    return figure
