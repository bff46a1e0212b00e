"""The logistic likelihood of clusters with up to three correlated effects, by adaptive quadrature.

A cluster's effects are `factor` times standard normal ones, z, and multiply the terms at `places`. The parameters are
the coefficients and then the factor's lower triangle, row by row, so that a variance of 0 is an ordinary point.

Each cluster has a `parent`, and is integrated once for each row of `shifts`, with its parent's shift added to its
logits. `logliks` and `scores` are summed by shift and parent, and the information by the parents' `shares`.
"""

import math

from sitefold.arrays import Floats, Ints
from sitefold.models.kernels.columns import add_gram, tile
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
    larger,
    load,
    log,
    store,
    total,
)
from sitefold.models.kernels.memory import WIDTH
from sitefold.models.kernels.product_rule import MOST_ALONG_AXIS, axis_rule, multiply_rules
from sitefold.models.kernels.quadrature import add_scores
from sitefold.models.kernels.small_matrices import diagonalise, solve_three

_CERTAIN, _RUN = 40.0, 16  # A product of this many odds, with logits up to this, cannot overflow.
_MOST_NODES = 48**3
RESIDUALS = 4096  # places for rows x nodes, unless one row needs more


@lane_helper
def _at(by_row: Ints, rows: int, z: tuple[float, float, float], small: Pointer) -> tuple[float, ...]:
    """The log of the integrand, and its gradient. `small` gets minus its Hessian."""
    first, second, third, base = tile(by_row, 0, 4)
    outcome, weight, _, _ = tile(by_row, 4, 6)
    value = ga = gb = gc = aa = ab = ac = bb = bc = cc = filled(0.0)
    for row in range(0, rows, WIDTH):
        a, b, c, y, w = (
            load(first, row),
            load(second, row),
            load(third, row),
            load(outcome, row),
            load(weight, row),
        )
        logit = load(base, row) + a * z[0] + b * z[1] + c * z[2]
        odds = exp(clip(logit, _CERTAIN))
        safe = 1.0 / (1.0 + odds)
        value += w * (y * logit + log(safe) - larger(logit - _CERTAIN, 0.0))
        residual, variance = w * (y - odds * safe), w * odds * safe * safe
        ga, gb, gc = ga + a * residual, gb + b * residual, gc + c * residual
        aa, ab, ac = aa + variance * a * a, ab + variance * a * b, ac + variance * a * c
        bb, bc, cc = bb + variance * b * b, bc + variance * b * c, cc + variance * c * c
    small[0], small[1], small[2] = 1 + total(aa), total(ab), total(ac)
    small[4], small[5], small[8] = 1 + total(bb), total(bc), 1 + total(cc)
    prior = (z[0] ** 2 + z[1] ** 2 + z[2] ** 2) / 2
    return total(value) - prior, total(ga) - z[0], total(gb) - z[1], total(gc) - z[2]


@lane_helper
def _find_mode(by_row: Ints, rows: int, mode: Floats, small: Pointer) -> float:
    """By Newton's method with step halving, from `mode`. Returns the log of the integrand there."""
    z, step, best = (mode[0], mode[1], mode[2]), (0.0, 0.0, 0.0), -math.inf
    for _ in range(200):
        trial = (z[0] + step[0], z[1] + step[1], z[2] + step[2])
        value, a, b, c = _at(by_row, rows, trial, small)
        if not value >= best - 1e-9:
            step = (step[0] / 2, step[1] / 2, step[2] / 2)
            continue
        z, best, step = trial, value, solve_three(small, a, b, c)
        if step[0] * a + step[1] * b + step[2] * c < 1e-5:
            break
    for index in range(3):
        mode[index] = small[18 + index] = z[index] + step[index]
    return best


@lane_helper
def _rule(
    by_row: Ints,
    rows: int,
    along: Ints,
    small: Pointer,
    axis: int,
    size: int,
    fall: float,
    ahead: Floats,
    most: int,
) -> int:
    moves, log_weights = column(along, axis), column(along, 3 + axis)
    moves[0] = log_weights[0] = small[21 + axis] = 0.0
    if axis >= size:
        return 1
    first, second, third, _ = tile(by_row, 0, 4)
    a, b, c = small[9 + 3 * axis], small[10 + 3 * axis], small[11 + 3 * axis]
    squares = fourths = filled(0.0)
    for row in range(0, rows, WIDTH):
        move = load(first, row) * a + load(second, row) * b + load(third, row) * c
        square = move * move * below(0.0, load(column(by_row, 5), row))
        squares, fourths = squares + square, fourths + square * square
    coming = 0.0
    for row in range(len(ahead)):
        coming += (ahead[row, 0] * a + ahead[row, 1] * b + ahead[row, 2] * c) ** 2
    reach = math.sqrt(max(total(fourths) / (total(squares) + 1e-300), coming))
    spread = 1 / math.sqrt(small[4 * axis])
    count, hermite = axis_rule(spread, reach, fall, len(ahead) > 0, most, moves, log_weights)
    # A lopsided tail falls more slowly than the curvature at the mode says.
    small[21 + axis] = 0.0 if most < 0 else 1 + hermite * (small[4 * axis] - 1) / (1 + 1.2 * spread * reach)
    return count


@lane_helper
def _logits(by_row: Ints, row: int, by_node: Ints, node: int) -> Lanes:
    first, second, third, base = tile(by_row, 0, 4)
    z = tile(by_node, 0, 4)
    return (
        base[row]
        + first[row] * load(z[0], node)
        + second[row] * load(z[1], node)
        + third[row] * load(z[2], node)
    )


@lane_helper
def _keeps_odds(rows: int, stride: int, room: int) -> bool:
    """Whether a cluster's odds at all its nodes wait in the place of its residuals."""
    return rows * stride <= max(RESIDUALS, 8 * room)


@lane_helper
def _weigh(
    by_row: Ints, rows: int, weighted: bool, by_node: Ints, stride: int, kept: bool, peak: float
) -> float:
    """Turn the nodes' log weights into posterior probabilities. Returns the log-likelihood."""
    outcome, weight, _, _ = tile(by_row, 4, 6)
    a, b, c, weights = tile(by_node, 0, 4)
    mass, cache = filled(0.0), column(by_node, 4)
    for node in range(0, stride, WIDTH):
        squares = (
            load(a, node) * load(a, node) + load(b, node) * load(b, node) + load(c, node) * load(c, node)
        )
        value = load(weights, node) - 0.5 * squares - peak
        for first in range(0, rows, _RUN):
            product = filled(1.0)
            for row in range(first, min(first + _RUN, rows)):
                logit = _logits(by_row, row, by_node, node)
                odds = exp(clip(logit, _CERTAIN))
                store(cache, (row * stride + node) * kept, odds)
                value += weight[row] * (outcome[row] * logit - larger(logit - _CERTAIN, 0.0))
                if weighted:
                    value -= weight[row] * log(1.0 + odds)
                else:
                    product *= 1.0 + weight[row] * odds
            value -= log(product)
        probability = exp(clip(value, 200.0)) * below(-100.0, value)
        store(weights, node, probability)
        mass += probability
    for node in range(0, stride, WIDTH):
        store(weights, node, load(weights, node) * (1 / (total(mass) + 1e-300)))
    return peak + math.log(total(mass) + 1e-300)


@lane_helper
def _odds(by_row: Ints, row: int, by_node: Ints, node: int, stride: int, kept: bool) -> Lanes:
    if kept:
        return load(column(by_node, 4), row * stride + node)
    return exp(clip(_logits(by_row, row, by_node, node), _CERTAIN))


@lane_helper
def _add_means(
    terms: Ints,
    places: Ints,
    start: int,
    rows: int,
    stride: int,
    kept: bool,
    by_row: Ints,
    by_node: Ints,
    weight: float,
    out: Floats,
) -> None:
    """The scores alone."""
    first, second, third, weights = tile(by_node, 0, 4)
    for row in range(rows):
        mean = a = b = c = filled(0.0)
        for node in range(0, stride, WIDTH):
            part = load(weights, node) * (
                column(by_row, 4)[row] - 1.0 + 1.0 / (1.0 + _odds(by_row, row, by_node, node, stride, kept))
            )
            mean, a, b, c = (
                mean + part,
                a + part * load(first, node),
                b + part * load(second, node),
                c + part * load(third, node),
            )
        own, parameter = weight * column(by_row, 5)[row], len(terms)
        residual, by_normal = own * total(mean), (total(a), total(b), total(c))
        for term in range(len(terms)):
            out[term] += residual * column(terms, term)[start + row]
        for effect in range(len(places)):
            for normal in range(effect + 1):
                out[parameter] += own * by_normal[normal] * column(terms, places[effect])[start + row]
                parameter += 1


@lane_helper
def _row_moments(by_row: Ints, row: int, by_node: Ints, stride: int, kept: bool, size: int, at: int) -> float:
    """The row's residual at each node, and its mean.

    The last of `by_node` gets its mean variance times 1, z and z z'.
    """
    first, second, third, weights = tile(by_node, 0, 4)
    y, w, out = column(by_row, 4)[row], column(by_row, 5)[row], column(by_node, 5)
    mean = one = a = b = c = aa = ab = ac = bb = bc = cc = filled(0.0)
    for node in range(0, stride, WIDTH):
        odds = _odds(by_row, row, by_node, node, stride, kept)
        safe = 1.0 / (1.0 + odds)
        residual, part = w * (y - odds * safe), load(weights, node) * odds * safe * safe
        store(column(by_node, 4), at + node, residual)
        x = load(first, node)
        mean, one, a, aa = mean + load(weights, node) * residual, one + part, a + part * x, aa + part * x * x
        if size > 1:
            u = load(second, node)
            b, ab, bb = b + part * u, ab + part * x * u, bb + part * u * u
            if size > 2:
                v = load(third, node)
                c, ac, bc, cc = c + part * v, ac + part * x * v, bc + part * u * v, cc + part * v * v
    out[0], out[1], out[4] = total(one), total(a), total(aa)
    if size > 1:
        out[2], out[8] = total(b), total(bb)
        out[5] = out[7] = total(ab)
    if size > 2:
        out[3], out[12] = total(c), total(cc)
        out[6] = out[10] = total(ac)
        out[9] = out[11] = total(bc)
    return float(total(mean))


@lane_helper
def _add_rows(
    terms: Ints,
    places: Ints,
    start: int,
    rows: int,
    stride: int,
    kept: bool,
    share: float,
    by_row: Ints,
    by_node: Ints,
    at_nodes: Ints,
    moments: Ints,
    information: Floats,
) -> None:
    """The coefficients' scores at the nodes, the rows' moments, and the factor's information given z."""
    residuals, found, size = column(by_node, 4), column(by_node, 5), len(terms)
    block = rows if kept else max(RESIDUALS // stride, 1)
    for first in range(0, rows, block):
        length = min(block, rows - first)
        for row in range(first, first + length):
            at, weight = start + row, share * column(by_row, 5)[row]
            mean = _row_moments(by_row, row, by_node, stride, kept, len(places), (row - first) * stride)
            for index in range(len(places) + 1):
                column(moments, index)[at] += weight * found[index]
            if len(moments) > len(places) + 1:
                column(moments, len(places) + 1)[at] += share * mean
            down = size
            for effect in range(len(places)):
                for normal in range(effect + 1):
                    across, own = size, weight * column(terms, places[effect])[at]
                    for other in range(len(places)):
                        both = own * column(terms, places[other])[at]
                        for second in range(other + 1):
                            information[down, across] += both * found[4 + 3 * normal + second]
                            across += 1
                    down += 1
        add_scores(terms, size, start + first, length, residuals, stride, at_nodes, 0, first > 0)


@lane_helper
def _centre_scores(
    size: int, places: Ints, count: int, by_node: Ints, at_nodes: Ints, weight: float, out: Floats
) -> None:
    """Add the factor's scores at the nodes. The mean of each score is then taken from it, and added to `out`."""
    weights, parameter = column(by_node, 3), size
    for effect in range(len(places)):
        for normal in range(effect + 1):
            source, target = column(at_nodes, places[effect]), column(at_nodes, parameter)
            for node in range(0, count, WIDTH):
                store(target, node, load(source, node) * load(column(by_node, normal), node))
            parameter += 1
    for index in range(parameter):
        values, lanes = column(at_nodes, index), filled(0.0)
        for node in range(0, count, WIDTH):
            lanes += load(values, node) * load(weights, node)
        mean = total(lanes)
        out[index] += weight * mean
        for node in range(0, count, WIDTH):
            store(values, node, load(values, node) - mean)


@lane_kernel
def integrate_effects(
    terms: Ints,
    places: Ints,
    factor: Floats,
    fall: float,
    given: Ints,
    weighted: bool,
    starts: Ints,
    clusters: Ints,
    parent: Ints,
    weights: Floats,
    shifts: Floats,
    shares: Floats,
    modes: Floats,
    work: Ints,
    room: int,
    logliks: Floats,
    scores: Floats,
    moments: Ints,
    information: Floats,
    ahead: Floats,
    even: bool,
    table: Floats,
) -> tuple[int, int]:
    """`given` has the rows' logits, outcomes and weights. Returns the clusters done, and the most nodes.

    It stops at a cluster that needs more nodes than there is `room` for.

    Without `scores` it finds no derivatives, and without `information` only the first. `moments` gains each row's mean
    variance times 1 and each z, which complete the information; and its mean residual, if there is a column for that.
    A `table` gets each node's probability and z, for rows to come whose logits move with z as in `ahead`.
    """
    by_row, along, by_node, at_nodes, small = work[:6], work[6:12], work[12:18], work[19:], column(work, 18)
    size, most = len(places), 0
    for position in range(len(clusters)):
        cluster = clusters[position]
        start, rows, home = starts[cluster], starts[cluster + 1] - starts[cluster], parent[cluster]
        for row in range(0, rows, WIDTH):
            inside = below(counting(row), rows)
            store(column(by_row, 4), row, load(column(given, 1), start + row))
            store(column(by_row, 5), row, inside * load(column(given, 2), start + row))
            for normal in range(size):
                loading = filled(0.0)
                for effect in range(normal, size):
                    loading += factor[effect, normal] * load(column(terms, places[effect]), start + row)
                store(column(by_row, normal), row, inside * loading)
        for node in range(len(shifts)):
            share = shares[node, home] * weights[cluster]
            if share == 0:
                continue
            for row in range(0, rows, WIDTH):
                store(column(by_row, 3), row, load(column(given, 0), start + row) + shifts[node, home])
            peak = _find_mode(by_row, rows, modes[cluster], small)
            diagonalise(small, column(by_node, 5), size)
            for entry in range(9):
                small[9 + entry] = column(by_node, 5)[entry]
            for cap in (-MOST_ALONG_AXIS if even else MOST_ALONG_AXIS, 160, 48):
                counts = (
                    _rule(by_row, rows, along, small, 0, size, fall, ahead, cap),
                    _rule(by_row, rows, along, small, 1, size, fall, ahead, cap),
                    _rule(by_row, rows, along, small, 2, size, fall, ahead, cap),
                )
                if counts[0] * counts[1] * counts[2] <= _MOST_NODES:
                    break
            # In a large cluster the information is a small difference, which a corner's weight would disturb.
            limit = fall + 2 + math.log(max(small[0], small[4], small[8]))
            count = multiply_rules(along, small, counts, limit, by_node, room)
            most = max(most, count)
            if most > room:
                return position, most
            stride = (count + WIDTH - 1) & -WIDTH
            kept = _keeps_odds(rows, stride, room)
            logliks[node, home] += weights[cluster] * _weigh(
                by_row, rows, weighted, by_node, stride, kept, peak
            )
            for index in range(count * (len(table) > 0)):
                table[position, index, 0] = column(by_node, 3)[index]
                for normal in range(size):
                    table[position, index, 1 + normal] = column(by_node, normal)[index]
            if len(scores) and not len(information):
                _add_means(
                    terms,
                    places,
                    start,
                    rows,
                    stride,
                    kept,
                    by_row,
                    by_node,
                    weights[cluster],
                    scores[node, home],
                )
            elif len(scores):
                _add_rows(
                    terms,
                    places,
                    start,
                    rows,
                    stride,
                    kept,
                    share,
                    by_row,
                    by_node,
                    at_nodes,
                    moments,
                    information,
                )
                _centre_scores(
                    len(terms), places, count, by_node, at_nodes, weights[cluster], scores[node, home]
                )
                against = column(by_node, 3)
                for index in range(0, count, WIDTH):
                    store(against, index, load(against, index) * -share)
                add_gram(at_nodes, scores.shape[2], 0, count, against, information)
    return len(clusters), most
