"""Restricted cubic splines, as Harrell defines them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sitefold.arrays import Floats

# For 3 knots, and for 4 to 6.
_OUTER_QUANTILE = {3: 0.1, 4: 0.05, 5: 0.05, 6: 0.05}


def knot_shares(count: int) -> Floats:
    """The quantiles at which rms places `count` knots."""
    outer = _OUTER_QUANTILE.get(count, 0.025)
    return np.linspace(outer, 1 - outer, count)


def restricted_cubic(x: Any, knots: Sequence[float] | Floats) -> list[Any]:
    """The columns that join x in a spline with linear tails: two fewer than there are knots.

    `x` is an array, or anything that does arithmetic as one does.
    """
    first, *_, penultimate, last = map(float, knots)

    def cube(knot: float) -> Any:
        return power(np.maximum(x - knot, 0), 3)

    near, far, width = cube(penultimate), cube(last), last - penultimate
    return [
        (cube(knot) - (last - knot) / width * near + (penultimate - knot) / width * far) / (last - first) ** 2
        for knot in map(float, knots[:-2])
    ]


def power(x: Any, exponent: int) -> Any:
    """NumPy's own cube is many times slower than two products."""
    return x * x * x if exponent == 3 and isinstance(x, np.ndarray) else x**exponent
