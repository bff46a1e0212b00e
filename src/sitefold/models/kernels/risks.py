"""Logistic risks averaged over the nodes of a distribution of effects."""

import math

from sitefold.arrays import Floats, Ints
from sitefold.models.kernels.bernoulli import LARGEST_LOGIT
from sitefold.models.kernels.lanes import (
    clip,
    counting,
    exp,
    filled,
    lane_helper,
    lane_kernel,
    load,
    store,
    total,
)
from sitefold.models.kernels.memory import WIDTH

_WIDEST = 100.0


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


@lane_helper
def _normal_mean(logit: float, sd: float) -> float:
    """The mean risk over a normal effect, by the nodes of `normal_rule`."""
    if sd > _WIDEST:
        # The logistic curve is a step by now, whose own variance is all that counts.
        logit, sd = logit * math.sqrt((_WIDEST**2 + 3.29) / (sd * sd + 3.29)), _WIDEST
    spacing = 0.85 / math.sqrt(1 + sd * sd)
    count = int(13 / spacing) + WIDTH & -WIDTH
    mean = mass = filled(0.0)
    for node in range(0, count, WIDTH):
        z = spacing * counting(node - (count - 1) / 2)
        weight = exp(-0.5 * z * z)
        mean += weight / (1.0 + exp(clip(0.0 - logit - sd * z, LARGEST_LOGIT)))
        mass += weight
    return float(total(mean) / total(mass))


@lane_kernel
def average_by_row(values: Floats, sds: Floats) -> None:
    for row in range(len(sds)):
        values[row] = _normal_mean(values[row], sds[row])


@lane_kernel
def average_over_nodes(values: Floats, slopes: Floats, table: Floats, groups: Ints, sds: Floats) -> None:
    """`table` is (clusters, probabilities and then each effect, nodes). A cluster's `sds` are of a further effect."""
    for row in range(len(groups)):
        nodes, sd, mean = table[groups[row]], sds[groups[row]], filled(0.0)
        if sd > 0:
            for node in range(nodes.shape[1]):
                if nodes[0, node] > 0:
                    mean += nodes[0, node] * _normal_mean(values[row] + nodes[1, node], sd) / WIDTH
        for node in range(0, nodes.shape[1] * (sd == 0), WIDTH):
            logit = values[row] + load(nodes[1], node)
            for slope in range(slopes.shape[1]):
                logit += slopes[row, slope] * load(nodes[2 + slope], node)
            mean += load(nodes[0], node) / (1.0 + exp(clip(0.0 - logit, LARGEST_LOGIT)))
        values[row] = total(mean)
