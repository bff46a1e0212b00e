"""The random-intercept logistic likelihood: each cluster's effect integrated out, with exact derivatives.

For a cluster with rows i and effect u, the integrand is prod_i p_i(u)^y_i (1 - p_i(u))^(1 - y_i) N(u; 0, v).
With p_i and q_i = 1 - p_i at a centre near its mode, moving u by d divides row i's factor by q_i + p_i e^d
(and multiplies it by e^d for an event). So a node costs each row one multiply-add, and no exp or log.

The gradient is the posterior mean of the score at the nodes. The information is one Gram matrix with
posterior-mean weights, less each cluster's posterior covariance of the score (Louis's identity).
"""

import math

from sitefold.arrays import Bools, Floats, Ints
from sitefold.models.kernels.bernoulli import LARGEST_LOGIT
from sitefold.models.kernels.columns import (
    BLOCK,
    TILE,
    add_dot,
    add_gram,
    linear,
    tile,
    tile_plus,
)
from sitefold.models.kernels.lanes import (
    Lanes,
    Pointer,
    below,
    clip,
    column,
    counting,
    exp,
    filled,
    lane_helper,
    lane_kernel,
    load,
    log,
    store,
    total,
)
from sitefold.models.kernels.memory import WIDTH
from sitefold.models.kernels.nodes import find_mode, place_nodes

PENDING = 256  # Node scores that gather before their Gram matrix is taken.


@lane_helper
def _log_product(risk: Pointer, safe: Pointer, start: int, stop: int, factor: Lanes, run: int) -> Lanes:
    """sum_i log(q_i + p_i factor), through products of `run` rows, which cannot overflow."""
    value = filled(0.0)
    first = start
    while first < stop:
        last = min(first + run, stop)
        even = odd = filled(1.0)
        for row in range(first, last - 1, 2):
            even *= safe[row] + risk[row] * factor
            odd *= safe[row + 1] + risk[row + 1] * factor
        if (last - first) % 2:
            even *= safe[last - 1] + risk[last - 1] * factor
        value += log(even * odd)
        first = last
    return value


@lane_helper
def add_scores(
    terms: Ints,
    size: int,
    first: int,
    rows: int,
    risks: Pointer,
    count: int,
    scores: Ints,
    at: int,
    begun: bool,
) -> None:
    """Add X' risks, for `rows` rows from `first` and `count` nodes, to the scores from place `at` on."""
    zero = filled(0.0)
    for term in range(0, size, TILE):
        x, out = tile(terms, term, size), tile(scores, term, term + TILE)
        for node in range(0, count, WIDTH):
            place = at + node
            sums: tuple[Lanes, ...] = (zero, zero, zero, zero)
            if begun:
                sums = (load(out[0], place), load(out[1], place), load(out[2], place), load(out[3], place))
            for row in range(first, first + rows):
                values = (filled(x[0][row]), filled(x[1][row]), filled(x[2][row]), filled(x[3][row]))
                sums = tile_plus(sums, values, load(risks, (row - first) * count + node))
            store(out[0], place, sums[0])
            store(out[1], place, sums[1])
            store(out[2], place, sums[2])
            store(out[3], place, sums[3])


@lane_helper
def _weigh_nodes(
    by_row: Ints,
    by_node: Ints,
    start: int,
    stop: int,
    count: int,
    furthest: float,
    centre: float,
    events: float,
    variance: float,
) -> tuple[float, float]:
    """Turn the nodes' log weights into posterior probabilities. Returns their sum before that, and E[u^2]."""
    _, _, risk, safe = tile(by_row, 0, 4)
    moves, weights, factors, _ = tile(by_node, 0, 4)
    run, half_precision = int(600 / max(furthest, 0.1)), 0.5 / variance
    mass = squares = filled(0.0)
    for node in range(0, count, WIDTH):
        move = load(moves, node)
        factor = exp(move)
        rise = load(weights, node) + move * (events - (2 * centre + move) * half_precision)
        weight = exp(clip(rise - _log_product(risk, safe, start, stop, factor, max(run, 1)), 690.0))
        weight *= below(1e-100, weight)  # Denormal numbers are slow.
        store(factors, node, factor)
        store(weights, node, weight)
        mass += weight
        squares += weight * (centre + move) * (centre + move)
    share = 1 / total(mass)
    for node in range(0, count, WIDTH):
        store(weights, node, load(weights, node) * share)
    return total(mass), total(squares) * share


@lane_helper
def _average_risks(by_row: Ints, by_node: Ints, start: int, stop: int, count: int) -> None:
    """Take each row's posterior mean risk from its outcome."""
    _, residual, risk, safe = tile(by_row, 0, 4)
    _, weights, factors, _ = tile(by_node, 0, 4)
    for row in range(start, stop):
        mean = filled(0.0)
        for node in range(0, count, WIDTH):
            scaled = risk[row] * load(factors, node)
            mean += load(weights, node) * scaled / (safe[row] + scaled)
        residual[row] -= total(mean)


@lane_helper
def _average_with_curvature(by_row: Ints, by_node: Ints, start: int, stop: int, count: int) -> int:
    """As `_average_risks`, also keeping mean weights and centred risks. Returns how many rows had room."""
    row_weight, residual, risk, safe = tile(by_row, 0, 4)
    _, weights, factors, risks = tile(by_node, 0, 4)
    row, place = start, 0
    while row < stop and place + count <= BLOCK:
        mean = weight = filled(0.0)
        for node in range(0, count, WIDTH):
            scaled = risk[row] * load(factors, node)
            p = scaled / (safe[row] + scaled)
            store(risks, place + node, p)
            mean += load(weights, node) * p
            weight += load(weights, node) * p * (1.0 - p)
        mean_risk = total(mean)
        residual[row] -= mean_risk
        row_weight[row] = total(weight)
        for node in range(place, place + count, WIDTH):
            store(risks, node, mean_risk - load(risks, node))
        row, place = row + 1, place + count
    return row - start


@lane_kernel
def integrate(
    terms: Ints,
    size: int,
    coef: Floats,
    variance: float,
    outcome: Floats,
    keep: Bools,
    starts: Ints,
    counts: Ints,
    first: int,
    last: int,
    modes: Floats,
    curvature: bool,
    by_row: Ints,
    by_node: Ints,
    scores: Ints,
    sums: Floats,
    posterior: Floats,
) -> int:
    """Add clusters `first` to `last` to `sums`, whose rows are information, gradient and log-likelihood."""
    odds, residual, risk, safe = tile(by_row, 0, 4)
    moves, weights, _, risks = tile(by_node, 0, 4)
    centres, steps, informations, event_counts = tile(by_node, 4, 8)
    row_weight = odds  # Odds are not needed once the modes are found.
    variance_score, score_weight = column(scores, size), column(scores, len(scores) - 1)
    gradient, half_precision = sums[-2], 0.5 / variance
    most_nodes = pending = 0
    table = len(posterior) > 0
    while first < last:
        if counts[first] == 0:
            first += 1
            continue
        # A run of neighbouring clusters: one large one, or as many as fill a block.
        end = first + 1
        while end < last and counts[end] > 0 and starts[end + 1] - starts[first] <= BLOCK:
            end += 1
        base = starts[first] & -WIDTH
        length = starts[end] - base
        row_loglik = filled(0.0)
        for row in range(0, length, WIDTH):
            index = counting(base + row)
            used = load(keep, base + row) * (below(index, starts[end]) - below(index, starts[first]))
            eta = clip(linear(terms, coef, base + row), LARGEST_LOGIT)
            event = used * load(outcome, base + row)
            row_loglik += event * eta
            store(odds, row, used * exp(eta))  # With odds 0 and no event, a row counts for nothing.
            store(residual, row, event)
        store(safe, 0, 1.0)
        store(safe, length, 1.0)

        for cluster in range(first, end):
            start, stop, slot = starts[cluster] - base, starts[cluster + 1] - base, cluster - first
            counted = filled(0.0)
            for row in range(start, stop, WIDTH):
                counted += load(residual, row) * below(counting(row), stop)
            event_counts[slot] = total(counted)
            centres[slot], steps[slot], informations[slot] = find_mode(
                odds, risk, safe, start, stop, event_counts[slot], variance, modes[cluster]
            )
            modes[cluster] = centres[slot] + steps[slot]
        for row in range(0, length, WIDTH):
            row_loglik += log(load(safe, row))
        loglik = total(row_loglik)

        for cluster in range(first, end):
            start, stop, slot = starts[cluster] - base, starts[cluster + 1] - base, cluster - first
            centre, events = centres[slot], event_counts[slot]
            count, furthest, scale = place_nodes(
                steps[slot], informations[slot], variance, table, moves, weights
            )
            most_nodes = max(most_nodes, count)
            mass, mean_square = _weigh_nodes(
                by_row, by_node, start, stop, count, furthest, centre, events, variance
            )
            loglik += math.log(mass * scale) + centre * (events - centre * half_precision)
            gradient[size] += mean_square * half_precision - 0.5
            sums[size, size] += mean_square * half_precision
            if table:
                if 2 + count <= posterior.shape[1]:
                    posterior[cluster, 0], posterior[cluster, 1] = centre + moves[0], scale
                    for node in range(0, count, WIDTH):
                        store(posterior[cluster], 2 + node, load(weights, node))
            elif not curvature:
                _average_risks(by_row, by_node, start, stop, count)
            else:
                row = start
                while row < stop:
                    rows = _average_with_curvature(by_row, by_node, row, stop, count)
                    add_scores(terms, size, base + row, rows, risks, count, scores, pending, row > start)
                    row += rows
                for node in range(0, count, WIDTH):
                    effect = centre + load(moves, node)
                    store(variance_score, pending + node, (effect * effect - mean_square) * half_precision)
                    store(score_weight, pending + node, 0.0 - load(weights, node))
                pending += count
                if pending >= PENDING:
                    add_gram(scores, size + 1, 0, pending, score_weight, sums)
                    pending = 0

        add_dot(terms, size, base, length, residual, gradient)
        if curvature:
            add_gram(terms, size, base, length, row_weight, sums)
        sums[-1, 0] += loglik - (end - first) * 0.5 * math.log(2 * math.pi * variance)
        first = end
    add_gram(scores, size + 1, 0, pending, score_weight, sums)
    return most_nodes
