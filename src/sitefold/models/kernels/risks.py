"""Logistic risks averaged over the nodes of a distribution of effects."""

import math

from sitefold.arrays import Floats, Ints
from sitefold.models.kernels.bernoulli import LARGEST_LOGIT
from sitefold.models.kernels.lanes import clip, exp, filled, lane_kernel, load, store
from sitefold.models.kernels.memory import WIDTH


@lane_kernel
def average(values: Floats, factors: Floats, weights: Floats) -> None:
    """Replace each logit by the weighted mean over nodes of 1 / (1 + exp(-logit) factor)."""
    for row in range(0, len(values), WIDTH):
        odds_against, mean = exp(clip(0.0 - load(values, row), LARGEST_LOGIT)), filled(0.0)
        for node in range(len(factors)):
            mean += weights[node] / (1.0 + odds_against * factors[node])
        store(values, row, mean)


@lane_kernel
def average_by_cluster(values: Floats, table: Floats, groups: Ints) -> None:
    for row in range(len(groups)):
        posterior = table[groups[row]]
        odds_against = math.exp(min(-values[row] - posterior[0], 2 * LARGEST_LOGIT))
        factor, mean = math.exp(-posterior[1]), 0.0
        for node in range(2, len(posterior)):
            mean += posterior[node] / (1 + odds_against)
            odds_against *= factor
        values[row] = mean
