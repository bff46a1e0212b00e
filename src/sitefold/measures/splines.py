"""Restricted cubic splines, as Harrell defines them."""

from collections.abc import Sequence

import numpy as np

from sitefold.arrays import Floats

# For 3 knots, and for 4 to 6.
_OUTER_QUANTILE = {3: 0.1, 4: 0.05, 5: 0.05, 6: 0.05}


def knot_shares(count: int) -> Floats:
    """The quantiles at which rms places `count` knots."""
    outer = _OUTER_QUANTILE.get(count, 0.025)
    return np.linspace(outer, 1 - outer, count)


def restricted_cubic(x: Floats, knots: Sequence[float] | Floats) -> list[Floats]:
    """The columns that join x in a spline with linear tails: two fewer than there are knots."""
    first, *_, penultimate, last = knots

    def cube(knot: float) -> Floats:
        past: Floats = np.maximum(x - knot, 0)
        return past * past * past / float(last - first) ** 2

    near, far, width = cube(penultimate), cube(last), last - penultimate
    return [cube(k) - near * ((last - k) / width) + far * ((penultimate - k) / width) for k in knots[:-2]]
