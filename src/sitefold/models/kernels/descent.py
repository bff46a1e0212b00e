"""The lasso's inner loop."""

import math

from sitefold.arrays import Floats
from sitefold.models.kernels.lanes import lane_kernel


@lane_kernel
def descend(
    information: Floats, gradient: Floats, weights: Floats, coef: Floats, sweeps: int, scale: float
) -> float:
    """Coordinate descent, until a sweep moves a millionth as far as the longest; then it returns 0.

    If that takes over so many `sweeps`, it returns the longest's squared length, which is the next call's `scale`.
    """
    for _ in range(sweeps):
        moved = 0.0
        for term in range(len(coef)):
            curvature = information[term, term]
            pull = gradient[term] + curvature * coef[term]
            value = (
                math.copysign(abs(pull) - weights[term], pull) / curvature
                if abs(pull) > weights[term]
                else 0.0
            )
            change = value - coef[term]
            if change != 0:
                coef[term] = value
                moved += curvature * change**2
                for other in range(len(coef)):
                    gradient[other] -= information[term, other] * change
        scale = max(scale, moved)
        if moved <= 1e-12 * scale:
            return 0.0
    return scale
