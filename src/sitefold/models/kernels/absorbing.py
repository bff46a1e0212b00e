"""Taking clusters' normal effects out of a linear model's sums of products."""

import math

from sitefold.arrays import Floats, Ints
from sitefold.models.kernels.columns import add_gram
from sitefold.models.kernels.lanes import (
    Lanes,
    Pointer,
    column,
    filled,
    lane_helper,
    lane_kernel,
    larger,
    load,
    log,
    store,
    total,
)
from sitefold.models.kernels.memory import WIDTH

BLOCK = 256  # clusters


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
def fill_covariances(grams: Floats, priors: Floats) -> None:
    """Turn each cluster's prior, which may be singular, into (prior^-1 + Z'Z)^-1. It overwrites `grams` too.

    Z'Z is taken apart into the rows of R, and each of those updates the covariance as one observation would.
    """
    size = priors.shape[1]
    for cluster in range(len(grams)):
        root, own = grams[cluster], priors[cluster]
        for row in range(size):
            if not root[row, row] > 0:
                continue
            a = b = c = spread = 0.0
            for index in range(row, size):
                a += own[0, index] * root[row, index]
                b += own[min(1, size - 1), index] * root[row, index]
                c += own[size - 1, index] * root[row, index]
            pulls = (a, b, c)
            for index in range(row, size):
                spread += pulls[index] * root[row, index]
            for down in range(size):
                for across in range(size):
                    own[down, across] -= pulls[down] * pulls[across] / (root[row, row] + spread)
                    if row < down <= across:
                        left = root[down, across] - root[row, down] * root[row, across] / root[row, row]
                        root[down, across] = left * (down < across or left > 1e-11 * root[down, down])


@lane_kernel
def add_between(
    whitened: Ints, count: int, places: Ints, factor: Floats, weights: Floats, work: Ints, gram: Floats
) -> float:
    """Add to the upper triangle of `gram` what effects of this Cholesky factor leave of the clusters' own sums.

    `whitened` has a column of `count` clusters for each effect and, within it, each term. Returns the log determinant
    of the rows' covariance. `work` has as many columns of `BLOCK`, one more for each effect, and one of 18 lanes.
    """
    size = len(places)
    terms, small, spent = len(whitened) // size, column(work, len(work) - 1), filled(0.0)
    for first in range(0, count, BLOCK):
        length = min(BLOCK, count - first)
        for at in range(0, length, WIDTH):
            weight, determinant = load(weights, first + at), filled(1.0)
            # I + (R factor)(R factor)' = L D L', with R factor from lane 0 of `small` and L from lane 9.
            for down in range(size):
                for normal in range(size):
                    value = filled(0.0)
                    for effect in range(normal, size):
                        value += factor[effect, normal] * load(
                            column(whitened, down * terms + places[effect]), first + at
                        )
                    store(small, (3 * down + normal) * WIDTH, value)
                for across in range(down + 1):
                    value = filled(1.0 * (across == down))
                    for index in range(size):
                        value += _entry(small, down, index) * _entry(small, across, index)
                    for index in range(across):
                        value -= (
                            _entry(small, 3 + down, index)
                            * _entry(small, 3 + across, index)
                            * _entry(small, 3 + index, index)
                        )
                    value = (
                        larger(value, 1.0) if across == down else value / _entry(small, 3 + across, across)
                    )
                    store(small, (9 + 3 * down + across) * WIDTH, value)
                determinant *= value
                store(column(work, size * terms + down), at, weight / value)
                for term in range(terms):
                    value = load(column(whitened, down * terms + term), first + at)
                    for index in range(down):
                        value -= _entry(small, 3 + down, index) * load(column(work, index * terms + term), at)
                    store(column(work, down * terms + term), at, value)
            spent += weight * log(determinant)
        for down in range(size):
            add_gram(work[down * terms :], terms, 0, length, column(work, size * terms + down), gram)
    return float(total(spent))


@lane_helper
def _entry(small: Pointer, down: int, across: int) -> Lanes:
    return load(small, (3 * down + across) * WIDTH)
