"""The cluster bootstrap."""

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.compiled import kernel
from sitefold.measures.groups import divide

_BLOCK = 64


def resample_clusters(codes: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Draw as many clusters as there are, with replacement. See `rows_of_clusters` for the result."""
    present = np.flatnonzero(np.bincount(codes))
    return rows_of_clusters(codes, rng.choice(present, len(present)))


def rows_of_clusters(codes: Ints, drawn: Ints) -> tuple[Ints, Ints]:
    """The rows of the `drawn` clusters, and a fresh cluster id for each row.

    Fit with the fresh ids, so that a cluster drawn twice counts as two. Split by the original ids,
    `codes[rows]`, so that its copies stay on one side.
    """
    sizes = np.bincount(codes)
    counts = sizes[drawn]
    fresh = np.repeat(np.arange(len(drawn)), counts)
    shift = (np.cumsum(sizes) - sizes)[drawn] - (np.cumsum(counts) - counts)
    return np.argsort(codes, kind="stable")[np.arange(len(fresh)) + shift[fresh]], fresh


@kernel
def _count_wins(steps: Ints, copies: Floats, others: Floats, wins: Floats) -> None:
    """Walk up the predictions, for a block of resamples at once. A step of -1 - c is a non-event of cluster c."""
    for step in steps:
        if step < 0:
            for resample in range(len(wins)):
                others[resample] += copies[-1 - step, resample]
        else:
            for resample in range(len(wins)):
                wins[resample] += copies[step, resample] * others[resample]


def bootstrap_aucs(
    y: Floats, prediction: Floats, codes: Ints, resamples: int, rng: np.random.Generator
) -> Floats:
    """The AUC in each cluster-bootstrap resample; NaN in one that lacks events or non-events.

    The rows are sorted once, and a resample is only a count for each cluster. Ties count half, as the mean
    of the two orders in which tied events come first and last.
    """
    count = int(codes.max()) + 1
    events = np.bincount(codes, y, count)
    non_events = np.bincount(codes, None, count) - events
    steps = np.where(y == 1, codes, -1 - codes)
    order = np.lexsort((y, prediction))
    walks = [steps[order]]
    if (np.diff(prediction[order])[np.diff(y[order]) != 0] == 0).any():
        walks.append(steps[np.lexsort((-y, prediction))])

    aucs = np.empty(resamples)
    for start in range(0, resamples, _BLOCK):
        width = min(_BLOCK, resamples - start)
        cells = rng.integers(count, size=(width, count)) * width + np.arange(width)[:, None]
        copies = np.bincount(cells.ravel(), None, count * width).reshape(count, width).astype(np.float64)
        wins = np.zeros(width)
        for walk in walks:
            _count_wins(walk, copies, np.zeros(width), wins)
        aucs[start : start + width] = divide(wins / len(walks), (events @ copies) * (non_events @ copies))
    return aucs
