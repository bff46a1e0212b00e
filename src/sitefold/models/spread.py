"""Intervals in models with a cluster effect, which must allow for how few clusters there may be."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import chdtri

from sitefold.arrays import Bools, Floats
from sitefold.models.fit import LEVEL

ZERO_NOTE = "The clusters differ no more than chance would make them, so sigma is 0. This is a valid fit."
SINGLETON_NOTE = (
    "Sigma cannot be estimated without two clusters and a cluster of two rows, so it is taken as 0."
)

# Given a log variance: how far the profile log-likelihood lies below its maximum, its slope there, and
# whether both are accurate yet.
Profile = Callable[[float], tuple[float, float, bool]]


def identifiable(counts: np.ndarray) -> bool:
    return np.count_nonzero(counts) > 1 and counts.max() > 1


def degrees_of_freedom(between: Bools, clusters: int, within: float = np.inf) -> Floats:
    """The between-within rule: a term that is constant in each cluster has the clusters as its sample."""
    return np.where(between, max(clusters - int(between.sum()), 1), within)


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
    """Where, between the maximum `top` and `bound`, the profile has fallen by root^2 / 2; `bound` if nowhere."""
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
