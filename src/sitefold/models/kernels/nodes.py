"""Where to evaluate a cluster's integrand: around its mode, with as many nodes as accuracy needs."""

import math

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from sitefold.arrays import Floats
from sitefold.models.kernels.bernoulli import LARGEST_LOGIT
from sitefold.models.kernels.lanes import (
    Pointer,
    below,
    counting,
    exp,
    filled,
    lane_helper,
    load,
    store,
    total,
)
from sitefold.models.kernels.memory import WIDTH

LARGEST_SIGMA = 20.0
_MOST_HERMITE = 32
MOST_NODES = 640  # What evenly spaced nodes need at the largest sigma.
# For evenly spaced nodes: the fall in the log of the integrand at which its tails are cut, and the squared
# density of nodes needed per posterior SD and per unit of logit. The errors are about 1e-9, and 1e-6 in
# tables.
_LIKELIHOOD_ACCURACY = (23.0, 1.3, 4.0)
_TABLE_ACCURACY = (14.0, 0.8, 2.0)


def _hermite_rules() -> Floats:
    """For 8, 16, ... nodes: abscissas, and log weights for an integrand that includes its normal density."""
    rules = np.zeros((_MOST_HERMITE // WIDTH + 1, 2, _MOST_HERMITE))
    for count in range(WIDTH, _MOST_HERMITE + 1, WIDTH):
        nodes, weights = hermegauss(count)
        rules[count // WIDTH, :, :count] = nodes, np.log(weights) + nodes**2 / 2
    return rules


_RULES = _hermite_rules()


def normal_rule(sigma: float) -> Floats:
    """N(0, sigma^2) as a row of a posterior. It averages a logistic curve to within 1e-9."""
    spacing = 0.85 / math.hypot(1, sigma)
    half_width = math.ceil(6.5 / spacing) if sigma else 0
    weights = np.exp(-((spacing * np.arange(-half_width, half_width + 1)) ** 2) / 2)
    return np.append([-half_width * spacing * sigma, spacing * sigma], weights / weights.sum())


@lane_helper
def find_mode(
    odds: Pointer,
    risk: Pointer,
    safe: Pointer,
    start: int,
    stop: int,
    events: float,
    variance: float,
    centre: float,
) -> tuple[float, float, float]:
    """A centre near the mode, the step from it to the mode, and the information there. Fills p and q."""
    low, high = -LARGEST_LOGIT, LARGEST_LOGIT
    step = information = 0.0
    for _ in range(200):
        factor = exp(centre)
        expected = weight = filled(0.0)
        for row in range(start, stop, WIDTH):
            scaled = load(odds, row) * below(counting(row), stop) * factor
            q = 1.0 / (1.0 + scaled)
            p = scaled * q
            store(safe, row, q)
            store(risk, row, p)
            expected += p
            weight += p * q
        information = total(weight)
        precision = information + 1 / variance
        step = (events - total(expected) - centre / variance) / precision
        if abs(step) < 0.05 and step**4 * precision < 4e-4:
            break
        if step > 0:
            low = centre
        else:
            high = centre
        centre += min(max(step, -3.0), 3.0)
        if not low < centre < high:
            centre = (low + high) / 2
    return centre, step, information


@lane_helper
def place_nodes(
    step: float, information: float, variance: float, table: bool, moves: Pointer, log_weights: Pointer
) -> tuple[int, float, float]:
    """Nodes as moves from the centre. Returns their number, the furthest move, and their common weight.

    Gauss-Hermite needs more nodes the wider the posterior and the more of it the data decide. When it is far
    from normal, as in a cluster without events, evenly spaced nodes reach the same accuracy much sooner.
    """
    spread = math.sqrt(variance / (1 + information * variance))
    # The cube of spread * (the data's share of the precision)^(1/3). The limits give errors below 1e-7.
    roughness = information * spread**5
    count = 8 if roughness < 0.055**3 else 16 if roughness < 0.26**3 else 24 if roughness < 0.42**3 else 32
    if roughness < 0.52**3 and spread < 1.5 and not table:
        rule = count // WIDTH * 2 * _MOST_HERMITE
        for node in range(0, count, WIDTH):
            store(moves, node, step + spread * load(_RULES, rule + node))
            store(log_weights, node, load(_RULES, rule + _MOST_HERMITE + node))
        return count, abs(step) + spread * 11, spread
    # At distance d the information is at least exp(-d) of its value at the mode, so the log of the integrand
    # has fallen by at least d^2 (information / (2 + d) + 1 / (2 variance)).
    fall, per_spread, per_logit = _TABLE_ACCURACY if table else _LIKELIHOOD_ACCURACY
    half_width = min(math.sqrt(2 * fall * variance), 2 + fall / information)
    for _ in range(2):
        half_width = math.sqrt(fall / (information / (2 + half_width) + 0.5 / variance))
    count = min(
        int(2 * half_width * math.sqrt(per_spread / spread**2 + per_logit)) + WIDTH & -WIDTH, MOST_NODES
    )
    spacing = 2 * half_width / count
    for node in range(0, count, WIDTH):
        store(moves, node, step + spacing * counting(node - (count - 1) / 2))
        store(log_weights, node, 0.0)
    return count, abs(step) + half_width, spacing
