"""The random-intercept logistic likelihood: each cluster's effect integrated out, with exact derivatives.

For a cluster with rows i and effect u, the integrand is prod_i p_i(u)^y_i (1 - p_i(u))^(1 - y_i) N(u; 0, v).
With p_i and q_i = 1 - p_i at a centre near its mode, moving u by d divides row i's factor by q_i + p_i e^d (and
multiplies it by e^d for an event). So a node costs each row one multiply-add, and no exp or log.

The gradient is the posterior mean of the score at the nodes. The information is one Gram matrix with
posterior-mean weights, less each cluster's posterior covariance of the score (Louis's identity).
"""

import math

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from sitefold.arrays import Bools, Floats, Ints
from sitefold.compiled import in_threads
from sitefold.models.bernoulli import LARGEST_LOGIT
from sitefold.models.columns import (
    BLOCK,
    TILE,
    Columns,
    add_dot,
    add_gram,
    linear,
    symmetric,
    tile,
    tile_plus,
    tiled,
)
from sitefold.models.lanes import (
    WIDTH,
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
    padded,
    store,
    total,
)
from sitefold.models.newton import Point
from sitefold.models.sample import Sample, Selection

LARGEST_SIGMA = 20.0
_MOST_HERMITE = 32
_MOST_NODES = 640  # What evenly spaced nodes need at the largest sigma.
# For evenly spaced nodes: the fall in the log of the integrand at which its tails are cut, and the squared
# density of nodes needed per posterior SD and per unit of logit. The errors are about 1e-9, and 1e-6 in tables.
_LIKELIHOOD_ACCURACY = (23.0, 1.3, 4.0)
_TABLE_ACCURACY = (14.0, 0.8, 2.0)
_PENDING = 256  # Node scores that gather before their Gram matrix is taken.
_NO_POSTERIOR = np.empty((0, 0))


def _hermite_rules() -> Floats:
    """For 8, 16, ... nodes: the abscissas, and log weights for an integrand that includes its normal density."""
    rules = np.zeros((_MOST_HERMITE // WIDTH + 1, 2, _MOST_HERMITE))
    for count in range(WIDTH, _MOST_HERMITE + 1, WIDTH):
        nodes, weights = hermegauss(count)
        rules[count // WIDTH, :, :count] = nodes, np.log(weights) + nodes**2 / 2
    return rules


_RULES = _hermite_rules()


class Integral:
    """The log-likelihood of a sample's rows as a function of the coefficients and log variance.

    Cluster modes carry over from one evaluation to the next, which saves time and changes no result.
    """

    def __init__(self, sample: Sample, active: Ints, modes: Floats | None = None) -> None:
        self._sample = sample
        self._size = len(active)
        self._terms, self._coef = sample.with_offset(active, np.zeros(self._size))
        self._parts = np.searchsorted(sample.starts, sample.terms.parts()).tolist()
        self._work = [self._workspace(part) for part in range(len(self._parts) - 1)]
        self.modes = np.zeros(len(sample.sizes)) if modes is None else modes.copy()
        self.nodes = 0

    def _workspace(self, part: int) -> tuple[Columns, Columns, Columns]:
        longest = self._sample.sizes[self._parts[part] : self._parts[part + 1]].max(initial=BLOCK)
        shapes = [(4, int(longest) + WIDTH), (8, BLOCK), (tiled(self._size + 1) + 1, _PENDING + _MOST_NODES)]
        rows, nodes, scores = (Columns.of(padded(*shape), shape[1]) for shape in shapes)
        return rows, nodes, scores

    def evaluate(
        self,
        rows: Selection,
        coef: Floats,
        variance: float,
        curvature: bool,
        posterior: Floats = _NO_POSTERIOR,
    ) -> Point:
        """Given a `posterior`, it only fills that in, for the clusters whose nodes fit."""
        sample, size = self._sample, self._size + 1
        self._coef[: self._size] = coef
        sums = np.zeros((len(self._work), tiled(size) + 2, tiled(size)))
        nodes = [0] * len(sums)

        def work(part: int) -> None:
            by_row, by_node, scores = self._work[part]
            nodes[part] = _integrate(
                self._terms.addresses, self._size, self._coef, variance, sample.outcome, rows.keep, sample.starts,
                rows.counts, self._parts[part], self._parts[part + 1], self.modes, curvature,
                by_row.addresses, by_node.addresses, scores.addresses, sums[part], posterior,
            )  # fmt: skip

        in_threads(work, range(len(sums)))
        self.nodes = max(nodes)
        summed = sums[0] if len(sums) == 1 else sums.sum(axis=0)
        return Point(float(summed[-1, 0]), summed[-2, :size], symmetric(summed, size) if curvature else None)

    def posterior(self, rows: Selection, coef: Floats, variance: float, clusters: int) -> Floats:
        """For each cluster: the first of some evenly spaced effects, their spacing, and their probabilities."""
        prior = normal_rule(math.sqrt(variance)) if np.count_nonzero(rows.counts) < clusters else np.zeros(0)
        width = max(2 + 2 * WIDTH, len(prior))
        while True:
            table = np.zeros((max(clusters, len(rows.counts)), width))
            self.evaluate(rows, coef, variance, False, table)
            if 2 + self.nodes <= width:
                break
            width = 2 + self.nodes
            del table
        table[table[:, 1] == 0, : len(prior)] = prior
        return table


def normal_rule(sigma: float) -> Floats:
    """N(0, sigma^2) as a row of a posterior. It averages a logistic curve to within 1e-9."""
    spacing = 0.85 / math.hypot(1, sigma)
    reach = math.ceil(6.5 / spacing) if sigma else 0
    weights = np.exp(-((spacing * np.arange(-reach, reach + 1)) ** 2) / 2)
    return np.append([-reach * spacing * sigma, spacing * sigma], weights / weights.sum())


@lane_helper
def _find_mode(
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
def _place_nodes(
    step: float, information: float, variance: float, table: bool, moves: Pointer, log_weights: Pointer
) -> tuple[int, float, float]:
    """Nodes as moves from the centre. Returns their number, the furthest move, and the weights' common factor.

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
    reach = min(math.sqrt(2 * fall * variance), 2 + fall / information)
    for _ in range(2):
        reach = math.sqrt(fall / (information / (2 + reach) + 0.5 / variance))
    count = min(int(2 * reach * math.sqrt(per_spread / spread**2 + per_logit)) + WIDTH & -WIDTH, _MOST_NODES)
    spacing = 2 * reach / count
    for node in range(0, count, WIDTH):
        store(moves, node, step + spacing * counting(node - (count - 1) / 2))
        store(log_weights, node, 0.0)
    return count, abs(step) + reach, spacing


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
def _add_scores(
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


@lane_kernel
def _integrate(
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
    """Add clusters `first` to `last` to `sums`: the information, then the gradient, then the log-likelihood."""
    odds, residual, risk, safe = tile(by_row, 0, 4)
    moves, weights, factors, risks = tile(by_node, 0, 4)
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
            centres[slot], steps[slot], informations[slot] = _find_mode(
                odds, risk, safe, start, stop, event_counts[slot], variance, modes[cluster]
            )
            modes[cluster] = centres[slot] + steps[slot]
        for row in range(0, length, WIDTH):
            row_loglik += log(load(safe, row))
        loglik = total(row_loglik)

        for cluster in range(first, end):
            start, stop, slot = starts[cluster] - base, starts[cluster + 1] - base, cluster - first
            centre, events = centres[slot], event_counts[slot]
            count, furthest, scale = _place_nodes(
                steps[slot], informations[slot], variance, table, moves, weights
            )
            most_nodes = max(most_nodes, count)
            run = int(600 / max(furthest, 0.1)) if furthest < 600 else 1
            mass = squares = filled(0.0)
            for node in range(0, count, WIDTH):
                move = load(moves, node)
                factor = exp(move)
                rise = load(weights, node) + move * (events - (2 * centre + move) * half_precision)
                weight = exp(clip(rise - _log_product(risk, safe, start, stop, factor, run), 690.0))
                weight *= below(1e-100, weight)  # Denormal numbers are slow.
                store(factors, node, factor)
                store(weights, node, weight)
                mass += weight
                squares += weight * (centre + move) * (centre + move)
            integral = total(mass)
            share = 1 / integral
            mean_square = total(squares) * share * half_precision
            loglik += math.log(integral * scale) + centre * (events - centre * half_precision)
            gradient[size] += mean_square - 0.5
            sums[size, size] += mean_square
            if table:
                if 2 + count <= posterior.shape[1]:
                    posterior[cluster, 0], posterior[cluster, 1] = centre + moves[0], scale
                    for node in range(0, count, WIDTH):
                        store(posterior[cluster], 2 + node, load(weights, node) * share)
                continue

            if not curvature:
                for row in range(start, stop):
                    mean = filled(0.0)
                    for node in range(0, count, WIDTH):
                        scaled = risk[row] * load(factors, node)
                        mean += load(weights, node) * scaled / (safe[row] + scaled)
                    residual[row] -= total(mean) * share
                continue
            block = start
            while block < stop:
                row, place = block, 0
                while row < stop and place + count <= BLOCK:
                    mean = weight = filled(0.0)
                    for node in range(0, count, WIDTH):
                        scaled = risk[row] * load(factors, node)
                        p = scaled / (safe[row] + scaled)
                        store(risks, place + node, p)
                        mean += load(weights, node) * p
                        weight += load(weights, node) * p * (1.0 - p)
                    mean_risk = total(mean) * share
                    residual[row] -= mean_risk
                    row_weight[row] = total(weight) * share
                    for node in range(place, place + count, WIDTH):
                        store(risks, node, mean_risk - load(risks, node))
                    row, place = row + 1, place + count
                _add_scores(
                    terms, size, base + block, row - block, risks, count, scores, pending, block > start
                )
                block = row
            for node in range(0, count, WIDTH):
                effect = centre + load(moves, node)
                store(variance_score, pending + node, effect * effect * half_precision - mean_square)
                store(score_weight, pending + node, load(weights, node) * -share)
            pending += count
            if pending >= _PENDING:
                add_gram(scores, size + 1, np.intp(0), pending, score_weight, sums)
                pending = 0

        add_dot(terms, size, base, length, residual, gradient)
        if curvature:
            add_gram(terms, size, base, length, row_weight, sums)
        sums[-1, 0] += loglik - (end - first) * 0.5 * math.log(2 * math.pi * variance)
        first = end
    add_gram(scores, size + 1, np.intp(0), pending, score_weight, sums)
    return most_nodes
