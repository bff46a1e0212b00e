"""Rows of estimates with their intervals: forest plots, and comparisons drawn the same way."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from sitefold.arrays import Floats
from sitefold.report.plots.canvas import (
    AMBER,
    BLUE,
    FAINT,
    IDEAL,
    INK,
    MOST_VECTORS,
    SOFT,
    inches,
    padded,
    panels,
    scale,
    shortened,
)
from sitefold.report.wording import number, span

_ROW_HEIGHT = 0.17
_SMALL = 6.3  # points
_CROWD_ROWS = 18  # the height, in rows, of a forest too long to label
_MARKS: dict[str, Any] = {"linestyle": "", "markeredgewidth": 0, "clip_on": False}


class Panel(NamedTuple):
    """`rows` and `pooled` have the columns estimate, lower and upper. A pooled row without an estimate is a range.

    Values beyond `window` are drawn as arrows at the edge. With decimal `places`, the numbers are printed beside it.
    Rows that are `alike`, such as sites, can have outliers. Others, such as predictors or models, are all shown.
    """

    title: str
    rows: Floats
    pooled: Floats
    reference: float | None = None
    log: bool = False
    window: tuple[float, float] = (-np.inf, np.inf)
    label: str = ""
    places: int | None = None
    alike: bool = True


def labelled_rows(
    names: Sequence[str],
    pooled_names: Sequence[str],
    shown: Sequence[Panel],
    beside: tuple[str, Sequence[str]] = ("", ()),
) -> Figure:
    """A line for each name. `beside` is a heading and a column of text between the names and the panels."""
    labels = [shortened(name) for name in [*names, *pooled_names]]
    heading, texts = beside
    column = inches([heading, *texts]) + 0.12 if texts else 0.0
    places = _places(len(names), len(pooled_names))
    height = _ROW_HEIGHT * (1.3 if len(labels) < 10 else 1)
    printed = [_printed(panel) for panel in shown]
    numbers = _SMALL / 7.5 * 0.92 * inches([text for some in printed for text in some])
    figure, axes = _frame(shown, places, height, inches(labels) + column + 0.2, numbers)
    first = axes[0]
    width = first.get_position().width * figure.get_figwidth()
    on_row = first.get_yaxis_transform()
    for row, (place, label) in enumerate(zip(places.tolist(), labels, strict=True)):
        weight = "bold" if row >= len(names) else "normal"
        x = -(inches(labels) + column + 0.16) / width
        first.text(x, place, label, transform=on_row, va="center_baseline", weight=weight)
    for place, text in zip(places.tolist(), texts, strict=False):
        first.text(-0.12 / width, place, text, transform=on_row, va="center_baseline", ha="right", color=SOFT)
    first.annotate(
        heading, (-0.12 / width, 1), (0, 6), "axes fraction", "offset points", ha="right", color=SOFT
    )
    for each, panel, some in zip(axes, shown, printed, strict=True):
        _draw(each, panel, places[: len(names)], places[len(names) :], crowded=False)
        right = each.get_yaxis_transform()
        for place, text in zip(places.tolist(), some, strict=False):
            each.text(
                1 + (numbers + 0.04) / width,
                place,
                text,
                transform=right,
                va="center_baseline",
                ha="right",
                size=_SMALL,
            )
    return figure


def _printed(panel: Panel) -> list[str]:
    if (places := panel.places) is None:
        return []
    texts = []
    for value, lower, upper in np.vstack([panel.rows, panel.pooled]).tolist():
        limits = span(lower, upper, places).replace(" to ", ", ")
        texts.append(
            " ".join(
                [
                    *[number(value, places)] * (not np.isnan(value) or not limits),
                    *[f"({limits})"] * bool(limits),
                ]
            )
        )
    return texts


def crowded_rows(sizes: Sequence[str], pooled_names: Sequence[str], shown: Sequence[Panel]) -> Figure:
    """Hundreds or thousands of rows in falling order of size, with sizes in place of names."""
    places = _places(_CROWD_ROWS, len(pooled_names))
    rows = np.linspace(0, _CROWD_ROWS - 1, len(sizes))
    figure, axes = _frame(shown, places, _ROW_HEIGHT, inches(pooled_names) + 0.35)
    marked = np.linspace(0, len(sizes) - 1, 5).round().astype(int).tolist()
    labels = [sizes[row] for row in marked]
    axes[0].set_yticks([*rows[marked], *places[_CROWD_ROWS:]], [*labels, *pooled_names])
    axes[0].tick_params(axis="y", length=0, pad=8)
    for label in axes[0].get_yticklabels()[len(marked) :]:
        label.set_fontweight("bold")
    for each, panel in zip(axes, shown, strict=True):
        _draw(each, panel, rows, places[_CROWD_ROWS:], crowded=True)
    return figure


def _places(rows: int, pooled: int) -> Floats:
    return np.concatenate([np.arange(rows), rows + 0.6 + np.arange(pooled)])


def _frame(
    shown: Sequence[Panel], places: Floats, row: float, left: float, numbers: float = 0.0
) -> tuple[Figure, list[Axes]]:
    bottom = 0.45 if any(panel.label for panel in shown) else 0.28
    figure, axes = panels(
        len(shown),
        row * (places[-1] + 1.4),
        left=left,
        gap=numbers + 0.16 if numbers else 0.3,
        bottom=bottom,
        right=numbers + 0.08 if numbers else 0.18,
    )
    for each, panel in zip(axes, shown, strict=True):
        each.set_ylim(places[-1] + 0.8, -0.6)
        each.set_yticks([])
        each.spines["left"].set_visible(False)
        each.set_title(panel.title, loc="left" if numbers else "center")
    return figure, axes


def limits(panel: Panel) -> tuple[float, float]:
    """Room for every estimate and limit that is not far out among its like, so that one tiny site squeezes no other."""
    values = [*panel.pooled.ravel(), *([] if panel.reference is None else [panel.reference])]
    for column in panel.rows.T:
        if len(usable := column[np.isfinite(column) & ((column > 0) | (not panel.log))]):
            drawn = np.log(usable) if panel.log else usable
            lower, upper = np.quantile(drawn, [0.25, 0.75])
            # Tukey's outer fences. A few rows have no outliers.
            fence = 3 * (upper - lower) if panel.alike and len(usable) > 5 and upper > lower else np.inf
            inside = usable[(drawn >= lower - fence) & (drawn <= upper + fence)]
            values += [inside.min(), inside.max()]
    kept = np.clip(values, *panel.window)
    if not panel.log:
        return padded(kept)
    low, high = padded(np.log(kept[kept > 0]))
    return float(np.exp(low)), float(np.exp(high))


def _draw(axes: Axes, panel: Panel, rows: Floats, pooled: Floats, *, crowded: bool) -> None:
    scale(axes, "x", *limits(panel), panel.label, log=panel.log, most=3)
    if panel.reference is not None:
        axes.axvline(panel.reference, **IDEAL, zorder=2.5)
    draw_rows(axes, panel, rows, crowded=crowded)
    _draw_pooled(axes, panel, pooled)


def draw_rows(axes: Axes, panel: Panel, rows: Floats, *, crowded: bool) -> None:
    """Each estimate and interval at its place, within the limits that the axes have."""
    low, high = axes.get_xlim()
    estimate, lower, upper = np.clip(panel.rows, low, high).T
    raster = len(rows) > MOST_VECTORS
    line = {"color": FAINT, "linewidth": min(0.7, 150 / len(rows) + 0.02)} if crowded else {"color": BLUE}
    _segments(axes, lower, upper, rows, **{"linewidth": 1.0, "rasterized": raster} | line)
    inside = estimate == panel.rows[:, 0]
    size = 4.0 if not crowded else 1.0 if raster else 2.0
    marks: dict[str, Any] = _MARKS | {"color": BLUE, "rasterized": raster}
    axes.plot(estimate[inside], rows[inside], marker="o" if crowded else "s", markersize=size, **marks)
    beyond = panel.rows[:, :1] if crowded else panel.rows
    for edge, past, arrow in ((low, beyond < low, "<"), (high, beyond > high, ">")):
        if len(at := rows[past.any(axis=1)]):
            axes.plot(np.full(len(at), edge), at, marker=arrow, markersize=size + 0.5, **marks)


def _draw_pooled(axes: Axes, panel: Panel, pooled: Floats) -> None:
    low, high = axes.get_xlim()
    centre, lower, upper = np.clip(panel.pooled, low, high).T
    ranges = np.isnan(centre)
    _segments(axes, lower[ranges], upper[ranges], pooled[ranges], color=AMBER, linewidth=4.5)
    for edge, past, arrow in ((low, panel.pooled[:, 1] < low, "<"), (high, panel.pooled[:, 2] > high, ">")):
        if len(at := pooled[past & ranges]):
            axes.plot(np.full(len(at), edge), at, marker=arrow, markersize=8, color=AMBER, **_MARKS)
    centre, lower, upper = panel.pooled.T
    lower = np.maximum(lower, low / 100) if panel.log else lower
    diamonds = [
        [(np.fmin(left, x), y), (x, y - 0.3), (np.fmax(right, x), y), (x, y + 0.3)]
        for x, left, right, y in zip(centre, lower, upper, pooled, strict=True)
        if not np.isnan(x)
    ]
    axes.add_collection(PolyCollection(diamonds, color=INK, linewidth=0.5, zorder=3), autolim=False)


def _segments(axes: Axes, lower: Floats, upper: Floats, y: Floats, **style: Any) -> None:
    """All in one line, broken by NaN."""
    x = np.column_stack([lower, upper, np.full(len(y), np.nan)]).ravel()
    axes.plot(x, np.repeat(y, 3), solid_capstyle="butt", **style)
