"""Taking clusters' normal effects out of a linear model's sums of products."""

import math

from sitefold.arrays import Floats, Ints
from sitefold.models.kernels.lanes import lane_kernel


@lane_kernel
def whiten(sums: Floats, places: Ints) -> None:
    """`sums` is Z'X, as (clusters, effects, columns), and Z is X at `places`. With Z'Z = R'R, it becomes R^-T Z'X."""
    for cluster in range(len(sums)):
        own = sums[cluster]
        for effect in range(len(places)):
            whole = own[effect, places[effect]]
            for earlier in range(effect):
                for term in range(own.shape[1]):
                    own[effect, term] -= own[earlier, places[effect]] * own[earlier, term]
            pivot = own[effect, places[effect]]
            scale = 1 / math.sqrt(pivot) if pivot > 1e-11 * whole else 0.0
            for term in range(own.shape[1]):
                own[effect, term] *= scale


@lane_kernel
def add_between(
    whitened: Floats, places: Ints, factor: Floats, weights: Floats, work: Floats, gram: Floats
) -> float:
    """Add to the lower triangle of `gram` what effects of this Cholesky factor leave of the clusters' own sums.

    Returns the log determinant of the rows' covariance. `work` is (3, effects, columns).
    """
    size, total = len(places), 0.0
    spread, root, left = work[0], work[1], work[2]
    for cluster in range(len(whitened)):
        own, determinant = whitened[cluster], 1.0
        for down in range(size):
            for normal in range(size):
                spread[down, normal] = 0.0
                for effect in range(normal, size):
                    spread[down, normal] += own[down, places[effect]] * factor[effect, normal]
            for across in range(down + 1):
                value = 1.0 if across == down else 0.0
                for index in range(size):
                    value += spread[down, index] * spread[across, index]
                for index in range(across):
                    value -= root[down, index] * root[across, index]
                root[down, across] = (
                    math.sqrt(max(value, 1.0)) if across == down else value / root[across, across]
                )
            determinant *= root[down, down]
            for term in range(len(gram)):
                value = own[down, term]
                for index in range(down):
                    value -= root[down, index] * left[index, term]
                left[down, term] = value / root[down, down]
                value = weights[cluster] * left[down, term]
                for other in range(term + 1):
                    gram[term, other] += value * left[down, other]
        total += 2 * weights[cluster] * math.log(determinant)
    return total
