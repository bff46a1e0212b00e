"""The picture of the folds, and how far each lies from its training rows."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from sitefold.report.plots.canvas import (
    AMBER,
    BLUE,
    IDEAL,
    MOST_VECTORS,
    RED,
    WIDTH,
    inches,
    legend,
    panels,
    scale,
    shortened,
)

_ROLES = {
    "n_train": ("Training", "#9cc3de"),
    "n_test": ("Test", AMBER),
    "n_left_out": ("Not used", "#e4e7eb"),
}
_FEW_BINS = 30
_AXES = {"time": "Time", "site": "Sites", "patient": "Patients, in order", "row": "Rows, in order"}


def fold_picture(picture: pd.DataFrame) -> Figure:
    """A band for each fold. Each cell is stacked by the shares of its rows that train, test or do neither."""
    bins = int(picture["position"].max()) + 1
    names = [shortened(name, 26) for name in picture["fold"].iloc[::bins]]
    counts = picture[list(_ROLES)].to_numpy(float, copy=True).reshape(len(names), bins, len(_ROLES))
    kind, labels = picture["axis"].iloc[0], picture["label"].iloc[:bins].tolist()
    if bins > _FEW_BINS:
        labels = [label.partition(" to ")[0] for label in labels]
    if len(names) > _FEW_BINS and kind != "time":
        # In so thin a band, a cell that holds any test rows is drawn as if it held only those.
        counts[counts[:, :, 1] > 0] = (0, 1, 0)
    edges = np.cumsum(counts, axis=2) / np.maximum(counts.sum(axis=2, keepdims=True), 1)
    edges = np.concatenate([np.zeros((len(names), bins, 1)), edges.round(2)], axis=2)
    left = inches(names) + 0.35
    height = max(0.5, min(0.26 * len(names), 0.075 * len(names) + 1.2, 3.2))
    figure, (axes,) = panels(1, height, left=left, top=0.32)
    entries = []
    for role, (label, colour) in enumerate(_ROLES.values()):
        if counts[:, :, role].any():
            patch = PathPatch(_cells(edges[:, :, role : role + 2]), facecolor=colour, linewidth=0)
            entries.append((axes.add_artist(patch), label))
    legend(axes, entries, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0, borderpad=0.3)

    every = int(np.ceil(0.14 * len(names) / height))
    axes.set_yticks(np.arange(len(names))[::every] + 0.4, names[::every])
    labels = [shortened(label, 18) for label in labels]
    every = int(np.ceil(max(inches(labels) + 0.25, 0.5) * bins / (WIDTH - left)))
    marked = np.arange(every // 3, bins - every // 3, every)
    axes.set_xticks(marked + 0.5 * (kind != "time"), [labels[each] for each in marked])
    axes.set(xlim=(0, bins), ylim=(len(names), 0))
    axes.set_xlabel(_AXES[kind])
    axes.xaxis.set_label_coords(0.5, -0.25 / height)
    axes.set_ylabel("Fold")
    axes.yaxis.set_label_coords(-(left - 0.18) / (WIDTH - left), 0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    return figure


def _cells(edges: np.ndarray) -> Path:
    """One rectangle for each run of cells that are alike."""
    rectangles = []
    for band, cells in enumerate(edges):
        starts = np.flatnonzero(np.append(True, (cells[1:] != cells[:-1]).any(axis=1)))
        for start, end in zip(starts, [*starts[1:], len(cells)], strict=True):
            low, high = band + 0.8 * (1 - cells[start])
            if low != high:
                rectangles.append([(start, low), (end, low), (end, high), (start, high)])
    return Path.make_compound_path_from_polys(np.array(rectangles, float).reshape(-1, 4, 2))


def extrapolation_plot(extrapolation: pd.DataFrame) -> Figure:
    known = extrapolation.dropna(subset="membership_auc").sort_values("n_test", ascending=False)
    size, auc, flagged = (known[name].to_numpy() for name in ("n_test", "membership_auc", "flagged"))
    figure, (axes,) = panels(1, 1.9, top=0.32, right=0.3)
    scale(axes, "x", size.min() / 1.3, size.max() * 1.5, "Test rows in the fold", log=True, most=7)
    scale(axes, "y", min(0.4, auc.min()) - 0.02, 1.04, "Case-mix difference")
    axes.axhline(0.5, **IDEAL)
    dots: dict[str, Any] = {"linestyle": "", "markeredgewidth": 0, "rasterized": len(size) > MOST_VECTORS}
    (usual,) = axes.plot(
        size[~flagged], auc[~flagged], marker="o", markersize=3, color=BLUE, alpha=0.55, **dots
    )
    (apart,) = axes.plot(size[flagged], auc[flagged], marker="D", markersize=4, color=RED, **dots)
    entries = [(usual, "Not flagged"), (apart, "Flagged as extrapolation")][: 1 + flagged.any()]
    legend(axes, entries, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0, borderpad=0.3)
    taken: list[np.ndarray] = []
    for name, x, y in list(zip(known["fold"][flagged], size[flagged], auc[flagged], strict=True))[:8]:
        label, spot = shortened(name, 18), axes.transData.transform((x, y)) / figure.dpi
        if all(abs(spot[1] - other[1]) > 0.13 or abs(spot[0] - other[0]) > 1.2 for other in taken):
            taken.append(spot)
            axes.annotate(label, (x, y), (0, -10), textcoords="offset points", ha="center", fontsize=7)
    return figure
