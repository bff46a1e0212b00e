"""Calibration curves, the distribution of predictions, and decision curves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sitefold.report.plots.canvas import (
    AMBER,
    BLUE,
    IDEAL,
    INK,
    RED,
    SOFT,
    legend,
    legend_below,
    line_style,
    padded,
    panels,
    scale,
    shortened,
)
from sitefold.report.wording import Axis

Entries = list[tuple[Any, str]]
Limits = tuple[float, float]

_SITE_COLUMNS = 4


def band(axes: Axes, x: Any, lower: Any, upper: Any, colour: str = BLUE, alpha: float = 0.2) -> Any:
    x, lower, upper = (np.asarray(values, float) for values in (x, lower, upper))
    return axes.fill_between(x, lower, upper, color=colour, alpha=alpha, linewidth=0)


def calibration_limits(curve: pd.DataFrame, groups: pd.DataFrame, axis: Axis) -> Limits:
    points = pd.concat([table[["predicted", "observed"]] for table in (curve, groups) if len(table)])
    predicted, observed = points.to_numpy().T
    # The wild end of one curve may leave the plot.
    margin = np.ptp(predicted) + 0.5 * predicted.max() * axis.percent
    low, high = padded(
        [*predicted, *np.clip(observed, predicted.min() - margin, predicted.max() + margin / 2)]
    )
    return (0.0, 1.0 if high > 0.85 else high) if axis.percent else (low, high)


def _square(axes: Axes, limits: Limits, axis: Axis, x: bool = True, y: bool = True, most: int = 5) -> Any:
    labels = f"Predicted{axis.noun}", f"Observed{axis.noun}"
    scale(axes, "x", *limits, labels[0] * x, percent=axis.percent, most=most)
    scale(axes, "y", *limits, labels[1] * y, percent=axis.percent, most=most, numbered=y)
    return axes.plot(limits, limits, **IDEAL)[0]


def draw_calibration(
    axes: Axes, curve: pd.DataFrame, groups: pd.DataFrame, axis: Axis, *, next_site: bool = True
) -> Entries:
    ideal = _square(axes, calibration_limits(curve, groups, axis), axis)
    entries: Entries = []
    if len(curve):
        x = curve["predicted"].to_numpy()
        if next_site and curve["pi_lower"].notna().any():
            band(axes, x, curve["pi_lower"], curve["lower"], AMBER, 0.18)
            entries.append(
                (band(axes, x, curve["upper"], curve["pi_upper"], AMBER, 0.18), "Range for one site")
            )
        shade = band(axes, x, curve["lower"], curve["upper"])
        entries.insert(0, ((shade, *axes.plot(x, curve["observed"].to_numpy(), color=BLUE)), "Smooth curve"))
    if len(groups):
        x, y, lower, upper = groups[["predicted", "observed", "lower", "upper"]].to_numpy(float).T
        axes.plot(
            np.repeat(x, 3), np.column_stack([lower, upper, np.nan * x]).ravel(), color=SOFT, linewidth=0.5
        )
        entries.append((axes.plot(x, y, "o", color=INK, markersize=2.8)[0], "Groups of rows"))
    return [*entries, (ideal, "Ideal")]


def calibration_plot(
    curve: pd.DataFrame, groups: pd.DataFrame, distribution: pd.DataFrame, axis: Axis
) -> Figure:
    figure, (left, right) = panels(2, 2.5, gap=0.8, left=0.6, right=0.25, bottom=0.78)
    legend_below(left, draw_calibration(left, curve, groups, axis), 2)
    left.set_title("Calibration", loc="left")
    right.set_title("Distribution of predictions", loc="left")
    edges = np.append(distribution["low"], distribution["high"].iloc[-1])
    rows, events = distribution["n"].to_numpy(float), distribution["events"].to_numpy(float)
    others = (rows - np.nan_to_num(events)) / max(np.nansum(rows) - np.nansum(events), 1)
    events = np.nan_to_num(events) / max(np.nansum(events), 1)
    filled = right.stairs(others, edges, color=BLUE, fill=True, alpha=0.35, linewidth=0)
    if distribution["events"].notna().any():
        outline = right.stairs(events, edges, color=RED, linewidth=1.1)
        legend_below(right, [(filled, "Without the event"), (outline, "With the event")], 2)
    low, high = left.get_xlim()
    scale(right, "x", min(low, edges[0]), max(high, edges[-1]), left.get_xlabel(), percent=axis.percent)
    scale(right, "y", 0, 1.05 * max(others.max(), events.max()), "Share of rows", percent=True)
    return figure


def calibration_of_models(curves: Mapping[str, pd.DataFrame], axis: Axis) -> Figure:
    figure, (axes, beside) = panels(2, 2.7, gap=0.8, left=0.6, right=0.25, top=0.12)
    beside.remove()
    entries: Entries = [
        (axes.plot(curve["predicted"].to_numpy(), curve["observed"].to_numpy(), **line_style(index))[0], name)
        for index, (name, curve) in enumerate(curves.items())
    ]
    ideal = _square(axes, calibration_limits(pd.concat(curves.values()), pd.DataFrame(), axis), axis)
    legend(axes, [*entries, (ideal, "Ideal")], loc="upper left", bbox_to_anchor=(1.08, 1))
    return figure


def _site_grid(
    curves: Mapping[str, pd.DataFrame],
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame, bool, bool]]]:
    """A panel for each site, with whether it is in the last row and in the first column."""
    rows = -(-len(curves) // _SITE_COLUMNS)
    figure, grid = panels(_SITE_COLUMNS, 1.35, rows=rows, gap=0.35, left=0.6, right=0.2, row_gap=0.62)
    for unused in grid[len(curves) :]:
        unused.remove()
    cells = []
    for index, (axes, (site, curve)) in enumerate(zip(grid, curves.items(), strict=False)):
        axes.set_title(shortened(site, 20), loc="left")
        cells.append((axes, curve, index + _SITE_COLUMNS >= len(curves), index % _SITE_COLUMNS == 0))
    return figure, cells


def site_calibration_plot(curves: Mapping[str, pd.DataFrame], axis: Axis) -> Figure:
    limits = calibration_limits(pd.concat(curves.values()), pd.DataFrame(), axis)
    figure, cells = _site_grid(curves)
    for axes, curve, last_row, first_column in cells:
        _square(axes, limits, axis, last_row, first_column, most=2)
        band(axes, curve["predicted"], curve["lower"], curve["upper"])
        axes.plot(curve["predicted"].to_numpy(), curve["observed"].to_numpy(), color=BLUE)
    return figure


def _net_benefit(
    axes: Axes, curve: pd.DataFrame, limits: Limits, x: bool = True, y: bool = True, most: int = 5
) -> Entries:
    thresholds, dots = curve["threshold"].to_numpy(), _dots(curve)
    scale(axes, "x", *_threshold_limits(thresholds), "Risk threshold" * x, percent=True, most=most)
    scale(axes, "y", *limits, "Net benefit" * y, most=most, numbered=y)
    model = _with_interval(axes, thresholds, curve["net_benefit"], curve["lower"], curve["upper"], BLUE)
    (everyone,) = axes.plot(thresholds, curve["treat_all"].to_numpy(), **line_style(1), linewidth=1, **dots)
    return [
        (model, "Model"),
        (everyone, "Treat all"),
        (axes.axhline(0, color=SOFT, linewidth=0.7), "Treat none"),
    ]


def _dots(values: Any) -> dict[str, Any]:
    """A few thresholds of the user's own are points, not a curve."""
    return {"marker": "o", "markersize": 3} if len(values) < 8 else {}


def _threshold_limits(thresholds: Any) -> Limits:
    return 0.0, min(float(thresholds.max()) * (1.15 if _dots(thresholds) else 1), 1.0)


def _with_interval(axes: Axes, x: Any, y: Any, lower: Any, upper: Any, colour: str) -> Any:
    (line,) = axes.plot(x, np.asarray(y), color=colour, zorder=3, **_dots(x))
    if _dots(x):
        axes.vlines(x, lower, upper, color=colour, linewidth=0.7)
        return line
    return band(axes, x, lower, upper, colour), line


def _benefit_limits(curve: pd.DataFrame) -> Limits:
    """Room for the model, harm included. Treating all soon falls off the plot, as is usual."""
    best = max(float(curve["net_benefit"].max()), float(curve["treat_all"].max()), 1e-3)
    top = float(np.clip(np.nan_to_num(curve["upper"].max()), best, 1.3 * best))
    return float(np.clip(1.1 * curve["net_benefit"].min(), -1.5 * top, -0.15 * top)), 1.08 * top


def decision_plot(curve: pd.DataFrame, others: Mapping[str, pd.DataFrame], name: str) -> Figure:
    """Net benefit, and beside it the share of sites that gain, or else the gain itself."""
    figure, (left, right) = panels(
        2, 2.1, gap=0.8, left=0.6, right=0.25, bottom=0.62 + 0.16 * (len(others) // 3 + bool(others))
    )
    thresholds = curve["threshold"].to_numpy()
    (model, _), *defaults = _net_benefit(left, curve, _benefit_limits(curve))
    entries: Entries = [(model, name if others else "Model")]
    for index, (other, table) in enumerate(others.items(), start=2):
        x, y = table[["threshold", "net_benefit"]].to_numpy().T
        entries.append((left.plot(x, y, **line_style(index), **_dots(x))[0], other))
    legend_below(left, [*entries, *defaults], 3)
    left.set_title("Net benefit", loc="left")
    scale(right, "x", *_threshold_limits(thresholds), "Risk threshold", percent=True)
    if curve["useful_share"].notna().any():
        columns = ["useful_share", "useful_lower", "useful_upper"]
        scale(right, "y", 0, 1.02, "Share of sites", percent=True)
        right.set_title("Sites where the model beats both defaults", loc="left")
    else:
        columns = ["gain", "gain_lower", "gain_upper"]
        scale(right, "y", *padded([0, *curve[columns].to_numpy().ravel()]), "Gain in net benefit")
        right.axhline(0, color=SOFT, linewidth=0.7)
        right.set_title("Gain over the better default", loc="left")
    value, lower, upper = curve[columns].to_numpy().T
    _with_interval(right, thresholds, value, lower, upper, BLUE)
    return figure


def site_decision_plot(curves: Mapping[str, pd.DataFrame]) -> Figure:
    limits = _benefit_limits(pd.concat(curves.values()))
    figure, cells = _site_grid(curves)
    for axes, curve, last_row, first_column in cells:
        _net_benefit(axes, curve, limits, last_row, first_column, most=3)
    return figure


def roc_plot(curves: Mapping[str, pd.DataFrame], marks: Mapping[str, tuple[float, float, float]]) -> Figure:
    """`marks` are the first model's sensitivity, specificity and PPV, by the name of each threshold."""
    figure, (roc, recall) = panels(
        2, 2.6, gap=0.9, left=0.6, right=0.4, bottom=0.5 + 0.25 * (len(curves) > 1)
    )
    for axes, title, x, y in (
        (roc, "ROC curve", "False alerts among non-events", "Sensitivity"),
        (recall, "Precision and recall", "Sensitivity", "PPV"),
    ):
        scale(axes, "x", 0, 1, x, percent=True)
        scale(axes, "y", 0, 1, y, percent=True)
        axes.set_title(title, loc="left")
    roc.plot([0, 1], [0, 1], **IDEAL)
    recall.axhline(next(iter(curves.values()))["ppv"].iloc[0], **IDEAL)
    entries: Entries = []
    for index, (name, curve) in enumerate(curves.items()):
        found, spared, right = curve[["sensitivity", "specificity", "ppv"]].to_numpy(float).T
        entries.append((roc.plot(1 - spared, found, **line_style(index))[0], name))
        recall.plot(found, right, **line_style(index))
    for name, (sensitivity, specificity, ppv) in marks.items():
        for axes, at, away in (
            (roc, (1 - specificity, sensitivity), (5, -8)),
            (recall, (sensitivity, ppv), (3, 5)),
        ):
            if np.isfinite(at).all():
                axes.plot(*at, "o", color=INK, markersize=3.5, clip_on=False)
                axes.annotate(name, at, away, textcoords="offset points")
    if len(curves) > 1:
        legend(figure, entries, loc="lower center", ncols=min(len(entries), 3))
    return figure
