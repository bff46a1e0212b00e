"""The flow of rows from the file to the results, as boxes and arrows."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from sitefold.report.plots.canvas import SOFT, WIDTH, Plot

_LINE, _PAD, _ARROW = 0.135, 0.08, 0.24
_MAIN, _SIDE = (0.5, 2.9), (3.7, 3.3)  # left edge and width


class Station(NamedTuple):
    """A box, and what left the flow on the way to it."""

    lines: Sequence[str]
    lost: Sequence[str] = ()


def flow_plot(stations: Sequence[Station]) -> Figure:
    boxes, arrows, y, middle = [], [], 0.05, _MAIN[0] + _MAIN[1] / 2
    for index, station in enumerate(stations):
        top = y
        if lost := [
            part for line in station.lost for part in textwrap.wrap(line, 56, subsequent_indent="   ")
        ]:
            boxes.append((_SIDE, y + _PAD, lost, "left"))
            arrows.append(
                ((middle, y + _PAD + _height(lost) / 2), (_SIDE[0], y + _PAD + _height(lost) / 2), ">")
            )
            y += _height(lost) + 2 * _PAD
        elif index:
            y += _ARROW
        arrows += [((middle, top), (middle, y), "v")] * bool(index)
        boxes.append(
            (
                _MAIN,
                y,
                lines := [part for line in station.lines for part in textwrap.wrap(line, 50)],
                "center",
            )
        )
        y += _height(lines)
    figure = Plot(figsize=(WIDTH, y + 0.05))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(y + 0.05, 0))
    axes.set_axis_off()
    for (left, width), top, lines, side in boxes:
        axes.add_patch(
            Rectangle((left, top), width, _height(lines), fill=False, edgecolor=SOFT, linewidth=0.7)
        )
        for place, line in enumerate(lines):
            x = left + (width / 2 if side == "center" else _PAD)
            axes.text(
                x,
                top + _PAD + _LINE * (place + 0.5),
                line,
                ha=side,
                va="center_baseline",
                weight="normal" if place else "bold",
            )
    for (x0, y0), (x1, y1), head in arrows:
        tip = x1 - 0.035 * (head == ">"), y1 - 0.035 * (head == "v")
        axes.plot(
            [x0, tip[0]], [y0, tip[1]], color=SOFT, linewidth=0.7, marker=head, markevery=[1], markersize=4
        )
    return figure


def _height(lines: Sequence[str]) -> float:
    return len(lines) * _LINE + 2 * _PAD
