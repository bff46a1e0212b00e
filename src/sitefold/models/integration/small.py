"""The integrals of a sample's small clusters, which a kernel of their own does faster."""

from typing import NamedTuple

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.models.kernels.columns import Columns
from sitefold.models.kernels.memory import workspace
from sitefold.models.kernels.small_clusters import MOST_ROWS, integrate_small, work_lengths
from sitefold.models.sample import Sample

_FEWEST_CLUSTERS, _MOST_TERMS = 400, 40


class Sums(NamedTuple):
    """By shift and parent, as `kernels.effects` describes them. `scores` is empty if no derivatives are wanted."""

    parent: Ints
    weights: Floats
    shifts: Floats
    shares: Floats
    logliks: Floats
    scores: Floats


def small_clusters(sample: Sample, terms: int) -> Ints:
    """In the kernel's order; none where they are too few to repay it."""
    count = np.count_nonzero(sample.sizes <= MOST_ROWS)
    return (
        sample.by_size[:count] if count >= _FEWEST_CLUSTERS and terms <= _MOST_TERMS else np.empty(0, np.intp)
    )


def add_small(
    sample: Sample,
    keep: Bools,
    clusters: Ints,
    terms: Columns,
    coef: Floats,
    size: int,
    sigma: float,
    fall: float,
    sums: Sums,
    information: Floats,
) -> int:
    """Returns the most nodes. The first `size` of the coefficients are parameters."""
    if not len(clusters):
        return 0
    _memory, work = workspace(work_lengths(len(coef), int(sample.sizes[clusters[-1]]), sigma, fall))
    return integrate_small(
        terms.addresses, size, coef, sigma, fall, sample.outcome, keep, sample.starts, clusters, sums.parent,
        sums.weights, sums.shifts, sums.shares, work, sums.logliks, sums.scores, information,
    )  # fmt: skip
