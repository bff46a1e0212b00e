"""The random-intercept logistic likelihood of clusters with a few rows each, eight clusters at a time.

Such a cluster's posterior is nearly as wide as the prior, so all share one evenly spaced grid of z = u / sigma, and no
mode is sought. The grid is walked outwards from 0 until every lane's integrand, which is log-concave, has died away.

The parameters are the coefficients and then sigma. A cluster's information is X' C X, where C comes from the posterior
moments of its rows' residuals. `effects.py` describes `shifts`, `shares` and the outputs.
"""

import math

from sitefold.arrays import Bools, Floats, Ints
from sitefold.models.kernels.bernoulli import LARGEST_LOGIT
from sitefold.models.kernels.columns import tile, tile_plus
from sitefold.models.kernels.lanes import (
    Lanes,
    Pointer,
    below,
    clip,
    column,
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

MOST_ROWS = 16
FARTHEST = 14.0  # in SDs of the prior
_SIDE = MOST_ROWS + 4  # of C, with room for sigma and for a whole tile


@lane_kernel
def grid_spacing(sigma: float, rows: int, fall: float) -> float:
    """For an error of exp(-fall): it resolves the narrowest posterior, and keeps clear of the logistic's poles."""
    per_sd = fall / (2 * math.pi**2)
    return 1 / math.sqrt(per_sd * (1.05 + sigma**2 * (rows / 4 + 1.2 * per_sd)))


@lane_helper
def _gather(
    terms: Ints, coef: Floats, outcome: Floats, keep: Bools, starts: Ints, batch: Ints, rows: int, work: Ints
) -> None:
    """One cluster in each lane. A row that is absent has odds of 0 and no event, and so counts for nothing."""
    x, y, odds, _ = tile(work, 0, 4)
    for lane in range(WIDTH):
        first = starts[batch[lane]] if lane < len(batch) else 0
        length = starts[batch[lane] + 1] - first if lane < len(batch) else 0
        for row in range(rows):
            used = row < length and keep[first + row]
            source = first + row if used else 0
            y[row * WIDTH + lane], odds[row * WIDTH + lane] = outcome[source] * used, used
            for term in range(len(coef)):
                x[(row * len(coef) + term) * WIDTH + lane] = column(terms, term)[source]
    for row in range(rows):
        eta = filled(0.0)
        for term in range(len(coef)):
            eta += coef[term] * load(x, (row * len(coef) + term) * WIDTH)
        store(odds, row * WIDTH, load(odds, row * WIDTH) * exp(clip(eta, LARGEST_LOGIT)))


@lane_helper
def _walk(work: Ints, rows: int, sigma: float, fall: float, shift: Lanes) -> tuple[int, Lanes]:
    """Each node gets its rows' residuals, a free place, and its weight. Returns their number and the likelihood."""
    _, y, odds, nodes = tile(work, 0, 4)
    places, spacing, least = column(work, 4), grid_spacing(sigma, rows, fall), math.exp(-fall)
    count, mass, decay = 0, filled(1e-300), math.exp(-spacing * spacing)
    for direction in (spacing, -spacing):
        z, growth = min(direction, 0.0), math.exp(sigma * direction)
        factor = exp(clip(shift + sigma * z, 100.0))
        prior, ratio = spacing * math.exp(-z * z / 2), math.exp(-z * direction - spacing * spacing / 2)
        while abs(z) < FARTHEST:
            weight, at = filled(prior / math.sqrt(2 * math.pi)), count * (rows + 2) * WIDTH
            for row in range(0, rows * WIDTH, WIDTH):
                event, scaled = load(y, row), load(odds, row) * factor
                safe = 1.0 / (1.0 + scaled)
                weight *= safe * ((1.0 - event) + event * scaled)
                store(nodes, at + row, safe * (event - (1.0 - event) * scaled))
            weight *= below(1e-280, weight)  # Denormal numbers are slow.
            store(nodes, at + (rows + 1) * WIDTH, weight)
            places[count], count, mass = z, count + 1, mass + weight
            if total(below(weight, least * mass) * below(1e-290, mass)) == WIDTH:
                break
            z, factor, prior, ratio = z + direction, factor * growth, prior * ratio, ratio * decay
    return count, mass


@lane_helper
def _add(values: Pointer, index: int, amount: Lanes) -> None:
    store(values, index * WIDTH, load(values, index * WIDTH) + amount)


@lane_helper
def _moments(work: Ints, rows: int, count: int, mass: Lanes, share: Lanes, curved: bool) -> None:
    """The mean residuals and then sigma's score, and `share` times the lower triangle of C."""
    _, y, _, nodes = tile(work, 0, 4)
    places, means, curvature, _ = tile(work, 4, 8)
    stride, zero, scale = (rows + 2) * WIDTH, filled(0.0), 1.0 / mass
    score = bend = zero
    for node in range(count):
        at, residuals, variance = node * stride, zero, zero
        for row in range(0, rows * WIDTH, WIDTH):
            residual = load(nodes, at + row)
            residuals += residual
            variance += residual * (2.0 * load(y, row) - 1.0 - residual)
        weight, own = load(nodes, at + stride - WIDTH) * scale, residuals * places[node]
        store(nodes, at + stride - WIDTH, weight)
        store(nodes, at + rows * WIDTH, own)
        score += weight * own
        bend += weight * (variance * places[node] ** 2 - own * own)
    store(means, rows * WIDTH, score)
    _add(curvature, rows * _SIDE + rows, share * (bend + score * score))
    for row in range(rows):
        sign = 2.0 * load(y, row * WIDTH) - 1.0
        mean = variance = cross = zero
        for node in range(count):
            residual = load(nodes, node * stride + row * WIDTH)
            part = load(nodes, (node + 1) * stride - WIDTH) * residual
            mean += part
            variance += part * (sign - residual)
            cross += part * ((sign - residual) * places[node] - load(nodes, node * stride + rows * WIDTH))
        store(means, row * WIDTH, mean)
        _add(curvature, row * _SIDE + row, share * variance)
        _add(curvature, rows * _SIDE + row, share * (cross + mean * score))
        for other in range(0, (row + 1) * curved, 4):
            sums: tuple[Lanes, ...] = (zero, zero, zero, zero)
            for at in range(0, count * stride, stride):
                near = at + other * WIDTH
                values = (
                    load(nodes, near),
                    load(nodes, near + WIDTH),
                    load(nodes, near + 2 * WIDTH),
                    load(nodes, near + 3 * WIDTH),
                )
                sums = tile_plus(
                    sums, values, load(nodes, at + stride - WIDTH) * load(nodes, at + row * WIDTH)
                )
            for step in range(min(4, row + 1 - other)):
                covariance = sums[step] - mean * load(means, (other + step) * WIDTH)
                _add(curvature, row * _SIDE + other + step, (0.0 - share) * covariance)


@lane_helper
def _add_information(work: Ints, rows: int, size: int, width: int) -> None:
    x, curvature, information = column(work, 0), column(work, 6), column(work, 7)
    for row in range(rows + 1):
        for across in range(size):
            product = filled(0.0)
            for other in range(rows):
                entry = max(row, other) * _SIDE + min(row, other)
                product += load(curvature, entry * WIDTH) * load(x, (other * width + across) * WIDTH)
            if row == rows:
                _add(information, across * (size + 1) + size, product)
            else:
                for down in range(across + 1):
                    _add(
                        information,
                        down * (size + 1) + across,
                        product * load(x, (row * width + down) * WIDTH),
                    )
    _add(information, (size + 1) ** 2 - 1, load(curvature, (rows * _SIDE + rows) * WIDTH))


@lane_kernel
def integrate_small(
    terms: Ints,
    size: int,
    coef: Floats,
    sigma: float,
    fall: float,
    outcome: Floats,
    keep: Bools,
    starts: Ints,
    clusters: Ints,
    parent: Ints,
    weights: Floats,
    shifts: Floats,
    shares: Floats,
    work: Ints,
    logliks: Floats,
    scores: Floats,
    information: Floats,
) -> int:
    """`clusters` come in order of size. It returns the most nodes."""
    x, means, curvature, lanes = column(work, 0), column(work, 5), column(work, 6), column(work, 8)
    most = 0
    for first in range(0, len(clusters), WIDTH):
        batch = clusters[first : first + WIDTH]
        rows = starts[batch[-1] + 1] - starts[batch[-1]]
        _gather(terms, coef, outcome, keep, starts, batch, rows, work)
        for down in range(rows + 1):
            for across in range(down + 1):
                store(curvature, (down * _SIDE + across) * WIDTH, 0.0)
        for node in range(len(shifts)):
            store(lanes, WIDTH, 0.0)
            for lane in range(len(batch)):
                home = parent[batch[lane]]
                lanes[lane], lanes[WIDTH + lane] = (
                    shifts[node, home],
                    shares[node, home] * weights[batch[lane]],
                )
            share = load(lanes, WIDTH)
            if total(share) == 0:
                continue
            count, mass = _walk(work, rows, sigma, fall, load(lanes, 0))
            most = max(most, count)
            store(lanes, 0, log(mass))
            for lane in range(len(batch)):
                logliks[node, parent[batch[lane]]] += weights[batch[lane]] * lanes[lane]
            if not len(scores):
                continue
            _moments(work, rows, count, mass, share, len(information) > 0)
            for term in range(size + 1):
                score = load(means, rows * WIDTH) if term == size else filled(0.0)
                for row in range(rows * (term < size)):
                    score += load(means, row * WIDTH) * load(x, (row * len(coef) + term) * WIDTH)
                store(lanes, 0, score)
                for lane in range(len(batch)):
                    scores[node, parent[batch[lane]], term] += weights[batch[lane]] * lanes[lane]
        if len(information):
            _add_information(work, rows, size, len(coef))
    for down in range(min(size + 1, len(information))):
        for across in range(down, size + 1):
            information[down, across] += total(load(column(work, 7), (down * (size + 1) + across) * WIDTH))
    return most


def work_lengths(terms: int, rows: int, sigma: float, fall: float) -> list[int]:
    """Of the kernel's nine work arrays, for clusters of up to `rows` rows."""
    nodes = int(2 * FARTHEST / grid_spacing(sigma, rows, fall)) + 4
    lanes = [rows * terms, rows, rows, nodes * (rows + 2), nodes, _SIDE, _SIDE**2, (terms + 1) ** 2, 2]
    return [WIDTH * each for each in lanes]
