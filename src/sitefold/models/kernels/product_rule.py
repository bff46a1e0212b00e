"""Nodes for a posterior in up to three standard normal effects: a rule along each of its principal axes."""

import math

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from sitefold.arrays import Floats, Ints
from sitefold.models.kernels.columns import tile
from sitefold.models.kernels.lanes import Pointer, lane_helper, lane_kernel, load, store
from sitefold.models.kernels.memory import WIDTH

_MOST_HERMITE = 24
MOST_ALONG_AXIS = 640


def _hermite_rules() -> Floats:
    """By number of nodes: abscissas, and the logs of weights that leave out the normal density."""
    rules = np.zeros((_MOST_HERMITE + 1, 2, _MOST_HERMITE))
    for count in range(1, _MOST_HERMITE + 1):
        nodes, weights = hermegauss(count)
        rules[count, :, :count] = nodes, np.log(weights / weights.sum()) + nodes**2 / 2
    return rules


_RULES = _hermite_rules()


@lane_helper
def axis_rule(
    spread: float, reach: float, fall: float, table: bool, most: int, moves: Pointer, log_weights: Pointer
) -> tuple[int, bool]:
    """Moves from the mode, for an error of about exp(-fall). Returns their number, and whether they are Hermite's.

    `spread` is the posterior SD by the curvature at the mode, and `reach` how far a unit moves the rows' logits. A
    `table` must also resolve the risk of a row that is yet to come. With `most` below 0 they are evenly spaced.
    """
    width = spread * reach
    roughness = width * (1.0 if table else min(1.05 - spread * spread, 1.0) ** (1 / 3))
    # Gauss-Hermite's error falls as a power of the roughness, until the posterior is too lopsided for it.
    if roughness < 0.7 and width < 1.5 and most > 0:
        smoothness = -math.log(roughness + 1e-9)
        count = int(fall / (smoothness * (0.58 + 0.16 * smoothness))) + 1
        count = max(count, 3 if spread > 0.99 else 4 if fall < 9 else 5)
        if count <= _MOST_HERMITE:
            for node in range(count):
                moves[node] = spread * _RULES[count, 0, node]
                log_weights[node] = _RULES[count, 1, node] + math.log(spread)
            return count, True
    # Moving a logit by d leaves at least exp(-d) of its information, which bounds the tails.
    information, half_width = 1 / spread**2 - 1, math.sqrt(2 * fall)
    for _ in range(4):
        half_width = math.sqrt((fall - 1) / (information / (2 + reach * half_width) + 0.5))
    per_sd = (fall - 1) / (2 * math.pi**2)
    density = math.sqrt(1.1 * per_sd / spread**2 + ((1.8 - 0.3 * spread) * per_sd * reach) ** 2)
    count = min(int(2 * half_width * density) + 1, abs(most))
    spacing = 2 * half_width / count
    for node in range(count):
        moves[node] = spacing * (node - (count - 1) / 2)
        log_weights[node] = math.log(spacing / math.sqrt(2 * math.pi))
    return count, False


@lane_kernel
def rules_for(
    spread: Floats, reach: float, fall: float, table: bool, moves: Floats, log_weights: Floats
) -> int:
    """`axis_rule` for each cluster (down). Returns the most nodes."""
    most = 0
    for cluster in range(len(spread)):
        found = axis_rule(
            spread[cluster], reach, fall, table, moves.shape[1], moves[cluster], log_weights[cluster]
        )
        most = max(most, found[0])
    return most


@lane_helper
def multiply_rules(
    along: Ints, small: Pointer, counts: tuple[int, int, int], limit: float, by_node: Ints, room: int
) -> int:
    """The product of three rules about the mode, less its far corners. Returns how many nodes that takes.

    `along` has each axis's moves and then each one's log weights. `small` has the axes from place 9, the mode from 18,
    and from 21 how fast the integrand is sure to fall along each axis.
    """
    moves, logs = tile(along, 0, 3), tile(along, 3, 6)
    first, second, third, weights = tile(by_node, 0, 4)
    count = 0
    for k in range(counts[2]):
        for j in range(counts[1]):
            b, c, rest = moves[1][j], moves[2][k], logs[1][j] + logs[2][k]
            left, skipped = 2 * limit - b * b * small[22] - c * c * small[23], 0
            # The moves are symmetric, so those that are kept lie together.
            while 2 * skipped < counts[0] and moves[0][skipped] ** 2 * small[21] > left:
                skipped += 1
            kept = max(counts[0] - 2 * skipped, 0)
            for i in range(0, kept * (count + kept <= room), WIDTH):
                a = load(moves[0], skipped + i)
                store(first, count + i, a * small[9] + (small[18] + b * small[12] + c * small[15]))
                store(second, count + i, a * small[10] + (small[19] + b * small[13] + c * small[16]))
                store(third, count + i, a * small[11] + (small[20] + b * small[14] + c * small[17]))
                store(weights, count + i, load(logs[0], skipped + i) + rest)
            count += kept
    if count <= room:
        for index in range(4):
            store(tile(by_node, 0, 4)[index], count, -1e6 if index == 3 else small[18 + index])
    return count
