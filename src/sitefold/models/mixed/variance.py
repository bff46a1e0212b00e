"""Intervals in models with a cluster effect, which must allow for how few clusters there may be."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from sitefold.arrays import Floats, Ints
from sitefold.models.fit import LEVEL
from sitefold.models.sample import Sample, Selection
from sitefold.notes.fits import FitNote
from sitefold.notes.note import Note

# Given a log variance: how far the profile log-likelihood lies below its maximum, its slope there, and
# whether both are accurate yet.
Profile = Callable[[float], tuple[float, float, bool]]


@dataclass(frozen=True)
class VarianceScale:
    """A variance as the optimiser sees it: log(variance + `noise`), the sampling variance of an effect.

    In equal normal clusters the log-likelihood is concave on this scale, and sigma = 0 is an ordinary bound.
    """

    noise: float
    least_variance: float
    largest_variance: float

    def position(self, variance: float) -> float:
        return math.log(variance + self.noise)

    def variance(self, position: float) -> float:
        return max(math.exp(position) - self.noise, self.least_variance)

    @cached_property
    def bounds(self) -> tuple[float, float]:
        return self.position(self.least_variance), self.position(self.largest_variance)

    def sigma(self, position: float) -> float:
        return math.sqrt(self.variance(position)) if position > self.bounds[0] + 1e-12 else 0.0


def identifiable(counts: Ints) -> bool:
    return bool(np.count_nonzero(counts) > 1 and counts.max() > 1)


def zero_note(counts: Ints) -> Note:
    """Why sigma is 0."""
    return FitNote.SIGMA_ZERO() if identifiable(counts) else FitNote.SIGMA_UNIDENTIFIED()


def degrees_of_freedom(sample: Sample, rows: Selection, active: Ints, within: float = np.inf) -> Floats:
    """For the intercept and each coefficient. A cluster-level term has the clusters as its sample."""
    between = active[sample.between_clusters(rows, active)]
    degrees = np.full(sample.p + 1, float(within))
    degrees[between] = max(np.count_nonzero(rows.counts) - len(between), 1)
    return degrees


def critical_roots(clusters: int, degrees: int) -> tuple[float, float]:
    """Values of sqrt(2 x fall in log-likelihood) at the lower and upper limits for a variance.

    The usual 1.96 covers too little with few clusters. These are exact for equal normal clusters, where the
    estimate over the true value is chi-squared(degrees) / clusters, and tend to 1.96.
    """
    high, low = (float(chdtri(degrees, tail)) / clusters for tail in ((1 - LEVEL) / 2, (1 + LEVEL) / 2))
    lower, upper = (math.sqrt(clusters * (ratio - 1 - math.log(ratio))) for ratio in (max(high, 1.0), low))
    return lower, upper


def profile_limit(
    profile: Profile, top: float, bound: float, root: float, guess: float, tolerance: float
) -> float:
    """Where, from its maximum `top` towards `bound`, the profile has fallen by root^2 / 2; else `bound`."""
    inner, outer, outer_known = top, bound, False
    direction = math.copysign(1, bound - top)
    at = guess
    for _ in range(60):
        if (at - outer) * direction >= 0:
            at = (inner + outer) / 2 if outer_known else outer
        elif (at - inner) * direction <= 0:
            at = (inner + outer) / 2
        fall, slope, accurate = profile(at)
        if not accurate:
            continue
        reached = math.sqrt(2 * max(fall, 0.0))
        if reached > root:
            outer, outer_known = at, True
        elif at == bound:
            break
        else:
            inner = at
        move = (root - reached) * reached / -slope if slope * direction < 0 < reached else direction
        if abs(reached - root) < tolerance:
            return at + move if (at + move - bound) * direction < 0 else bound
        at += min(max(move, -2.0), 2.0)
    return at


def moment_estimate(excess: Floats, weight: Floats) -> float:
    """Of the variance, treating each cluster's score as normal with variance weight + sigma^2 weight^2."""
    trust = (1 + weight / 2) ** -2
    return float((trust * (excess**2 - weight)).sum() / ((trust * weight**2).sum() + 1e-100))


def unattenuated(variance: float, row_weight: float) -> float:
    """A moment estimate at the marginal risks understates a large variance of logits."""
    return variance / (1 - min(max(variance * row_weight, 0.0), 0.7))
