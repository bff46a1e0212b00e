"""A figure that is not drawn until it is needed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from sitefold.measures.metric import Metric
from sitefold.report.blocks import Chart
from sitefold.report.plots.canvas import inline_svg, reworded, styled
from sitefold.report.plots.intervals import Panel

INTERVAL = ["estimate", "lower", "upper"]
_WINDOWS = {"oe": (0.1, 10.0), "slope": (-1.0, 3.0), "auc": (0.0, 1.0)}
MOST_NAMED_SITES = 40
ARROWS = "Arrows mark values beyond the axis."


class Drawing(NamedTuple):
    name: str
    title: str
    caption: str
    draw: Callable[[], Figure]
    spoken: Callable[[str], str] = str

    def figure(self) -> Figure:
        with styled():
            return reworded(self.draw(), self.spoken)

    def chart(self) -> Chart:
        return Chart(self.title, self.caption, inline_svg(self.figure(), self.name))


def metric_panel(metric: Metric, rows: Any, pooled: Any = (), *, windowed: bool = True) -> Panel:
    return Panel(
        metric.label,
        np.asarray(rows, float).reshape(-1, 3),
        np.asarray(pooled, float).reshape(-1, 3),
        0.5 if metric.name == "auc" and windowed else metric.ideal,
        log=metric.name == "oe",
        window=_WINDOWS[metric.name] if metric.name in _WINDOWS and windowed else metric.range,
    )
