"""The marginal likelihood of the shared gamma frailty model, with the baseline hazard profiled out.

With w the log frailties, d each cluster's events and v the variance, it equals the maximum over w of

    partial likelihood(X coef + w) + sum(w - exp(w) + 1) / v + constant(v, d)

(Therneau and Grambsch 2000, chapter 9), so Newton's method can work on coef and log v alone.
"""

from typing import NamedTuple

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.models.newton import Point, solve
from sitefold.models.survival.cox import CoxRows
from sitefold.models.survival.cox_likelihood import PartialLikelihood
from sitefold.notes.note import Note

_MOST_PIECES = 32
_MOST_CELLS = 1_000_000  # clusters x pieces
_MOST_STEPS = 200
_SETTLED = 1e-13  # squared distance from the maximum in w, in standard errors


class Clusters:
    """Sums over the training rows of each cluster. Rows are sorted by cluster.

    Where whole clusters were sampled, `weight` is each one's. Its rows have it too, but its `events` do not.
    """

    def __init__(self, training: CoxRows, weight: Floats | None = None, notes: tuple[Note, ...] = ()) -> None:
        self.sizes, self.notes = training.sample.sizes, notes
        self.weight = np.ones(len(self.sizes)) if weight is None else np.where(weight > 0, weight, 1)
        self._filled = np.flatnonzero(self.sizes)
        self._starts = training.sample.starts[self._filled]
        self.events = self.total(training.sets.status) / self.weight
        # How many clusters have more than 0, 1, ... events. Fractions of events are met by a parabola.
        whole = (self.events + 1e-9).astype(np.intp)
        part, size = self.events - whole, whole.max(initial=0) + 2
        bend = self.weight * part * (1 - part) / 2
        self._exceeding = np.bincount(whole, self.weight * part + bend, size) - np.bincount(
            whole + 1, bend, size
        )
        self._exceeding[:-1] += np.cumsum(np.bincount(whole, self.weight, size)[:0:-1])[::-1]

    def expected(self, likelihood: PartialLikelihood) -> Floats:
        return self.total(likelihood.expected()) / self.weight

    def log_prior(self, w: Floats, variance: float) -> float:
        return float((self.weight * (w - np.expm1(w))).sum() / variance)

    def total(self, values: Floats | Ints | Bools) -> Floats:
        totals = np.zeros(len(self.sizes))
        totals[self._filled] = np.add.reduceat(values, self._starts)
        return totals

    def each_row(self, values: Floats) -> Floats:
        return np.repeat(values, self.sizes)

    def marginal_gain(self, variance: float, expected: Floats) -> float:
        """The log-likelihood with this variance less that with none, with everything else held."""
        earlier = np.arange(len(self._exceeding)) * variance
        tail = (1 / variance + self.events) * np.log1p(variance * expected) - expected
        return float(self._exceeding @ np.log1p(earlier) - (self.weight * tail).sum())

    def constant(self, variance: float) -> tuple[float, float, float]:
        """The constant, and its first two derivatives in log variance. Sums stand in for gamma functions,
        whose differences lose all precision at a small variance."""
        earlier, scaled = np.arange(len(self._exceeding)) * variance, self.events * variance
        share, logs = earlier / (1 + earlier), np.log1p(scaled)
        first = self._exceeding @ share + (self.weight * (logs - scaled)).sum() / variance
        second = (
            self._exceeding @ (share * (1 - share))
            + (self.weight * (scaled / (1 + scaled) - logs)).sum() / variance
        )
        return self.marginal_gain(variance, self.events), float(first), float(second)


class Pieces:
    """Follow-up cut into a few pieces, each with about the same number of events."""

    def __init__(self, training: CoxRows, clusters: Clusters) -> None:
        events, count = training.sets.events, len(clusters.sizes)
        most = int(np.clip(_MOST_CELLS // count, 4, _MOST_PIECES))
        times = np.flatnonzero(events)
        before = np.cumsum(events[times]) - events[times]
        self.firsts = times[np.diff(before * most // training.events, prepend=-1) > 0]
        self.events = np.add.reduceat(training.sets.weighted_events, self.firsts)
        piece = np.zeros(2 * len(events), np.intp)
        piece[2 * self.firsts[1:]] = 1
        self.shape = count, len(self.firsts)
        first_cell = np.repeat(np.arange(count) * len(self.firsts), clusters.sizes)
        self._ends = [
            (slot, np.where(slot > 0, np.cumsum(piece)[slot] + first_cell, count * len(self.firsts)))
            for slot in (training.sets.slot, training.sets.entry)
            if len(slot)
        ]

    def expected(self, likelihood: PartialLikelihood) -> Floats:
        """The events expected in each cluster (down) and piece (across)."""
        expected, *before_entry = (self._until(likelihood, *each) for each in self._ends)
        return np.maximum(expected - before_entry[0], 0) if before_entry else expected

    def _until(self, likelihood: PartialLikelihood, slot: Ints, cell: Ints) -> Floats:
        leaving, borne = (
            np.bincount(cell, values, self.shape[0] * self.shape[1] + 1)[:-1].reshape(self.shape)
            for values in (likelihood.relative, likelihood.relative * likelihood.hazard[slot])
        )
        hazard = likelihood.hazard[2 * self.firsts - 2]
        expected: Floats = np.maximum(borne - leaving * hazard, 0)
        expected[:, :-1] += np.cumsum(leaving[:, :0:-1], axis=1)[:, ::-1] * np.diff(hazard)
        return expected


class FrailtyCurvature:
    """Solves with the clusters x clusters information of w, in time linear in the number of clusters.

    If each cluster's share of the risk set were steady within a piece, that matrix would be a diagonal less
    one outer product for each piece. This one is never the smaller, so its steps do not overshoot, and is so
    close that each step gains about three digits.
    """

    def __init__(self, pieces: Pieces, likelihood: PartialLikelihood, prior: Floats) -> None:
        expected = pieces.expected(likelihood)
        self.diagonal = (expected.sum(axis=1) + prior)[:, None]
        self.scaled = expected / self.diagonal
        self.core = np.diag(pieces.events) - expected.T @ self.scaled

    def solve(self, right: Floats) -> Floats:
        """`right` is clusters x anything."""
        return np.asarray(right / self.diagonal + self.scaled @ solve(self.core, self.scaled.T @ right))


class Settled(NamedTuple):
    """The best log frailties for some parameters."""

    parameters: Floats
    loglik: float
    log_frailties: Floats
    likelihood: PartialLikelihood
    curvature: FrailtyCurvature
    converged: bool


class MarginalLikelihood:
    """A function of the coefficients and then the log variance. It remembers the last log frailties."""

    def __init__(
        self, training: CoxRows, clusters: Clusters, parameters: Floats, log_frailties: Floats
    ) -> None:
        self.training, self.clusters, self.pieces = training, clusters, Pieces(training, clusters)
        self._anchor = parameters, log_frailties
        self.tangent = np.zeros((len(log_frailties), len(parameters)))  # minus the derivative of w
        self.latest: Settled | None = None

    def evaluate(self, parameters: Floats, curvature: bool) -> Point:
        settled = self.settle(parameters)
        if settled is None:
            return Point(-np.inf, np.zeros(len(parameters)), None)
        coef, w, variance = parameters[:-1], settled.log_frailties, np.exp(parameters[-1])
        gradient = self.training.penalised(settled.likelihood, coef)[1]
        gradient = np.append(
            gradient, self.clusters.constant(variance)[1] - self.clusters.log_prior(w, variance)
        )
        # What is left of the way to the best w is allowed for to first order.
        information = self.information(settled)[0] if curvature else None
        gradient -= self.tangent.T @ self._score(settled.likelihood, w, variance)
        return Point(settled.loglik, gradient, information)

    def settle(self, parameters: Floats) -> Settled | None:
        """None where the likelihood underflows."""
        clusters, coef, variance = self.clusters, parameters[:-1], float(np.exp(parameters[-1]))
        eta = self.training.eta(coef)
        w = self._anchor[1] - np.clip(self.tangent @ (parameters - self._anchor[0]), -2, 2)
        step, best, previous, curvature = np.zeros(len(w)), -np.inf, np.inf, None
        for steps in range(_MOST_STEPS):
            likelihood = PartialLikelihood(self.training.sets, eta + clusters.each_row(w + step))
            value = likelihood.loglik + self.clusters.log_prior(w + step, variance)
            if not steps and np.isinf(value):
                return None
            if not value >= best - 1e-10 * (1 + abs(best)):
                step /= 2
                continue
            w, best, accepted = w + step, value, likelihood
            if curvature is None or previous > 1e-3:
                curvature = FrailtyCurvature(self.pieces, likelihood, clusters.weight * np.exp(w) / variance)
            score = self._score(likelihood, w, variance)
            step = curvature.solve(score[:, None])[:, 0]
            previous = abs(float(step @ score))
            step /= max(1.0, np.abs(step).max() / 3)
            if previous < _SETTLED:
                break
        assert curvature is not None
        loglik = best + clusters.constant(variance)[0] - float(self.training.precision @ coef**2) / 2
        self._anchor = parameters, w + step
        self.latest = Settled(parameters, loglik, w, accepted, curvature, previous < 1e-8)
        return self.latest

    def information(self, settled: Settled, refinements: int = 0) -> tuple[Floats, Floats]:
        """The information of the parameters, allowing for w; and minus the derivative of w in them."""
        training, w, variance = self.training, settled.log_frailties, np.exp(settled.parameters[-1])
        size = len(training.columns)
        own, crossed = np.zeros((size + 1, size + 1)), np.empty((len(w), size + 1))
        for index in range(size):
            product = settled.likelihood.curvature(training.column(index))
            own[index, :size], crossed[:, index] = training.columns.dot(product), self.clusters.total(product)
        own[size, size] = -self.clusters.log_prior(w, variance) - self.clusters.constant(variance)[2]
        own[:size, :size] += np.diag(training.precision)
        crossed[:, size] = -self.clusters.weight * np.expm1(w) / variance
        self.tangent = self.solve(settled, crossed, refinements)
        return own - crossed.T @ self.tangent, self.tangent

    def solve(self, settled: Settled, right: Floats, refinements: int) -> Floats:
        """Solve with the information of w. Each refinement gains digits on the approximate solution."""
        solution = settled.curvature.solve(right)
        prior = self.clusters.weight * np.exp(settled.log_frailties - settled.parameters[-1])
        for _ in range(refinements):
            products = [
                self.clusters.total(settled.likelihood.curvature(self.clusters.each_row(column)))
                + prior * column
                for column in solution.T
            ]
            solution += settled.curvature.solve(right - np.transpose(products))
        return solution

    def _score(self, likelihood: PartialLikelihood, w: Floats, variance: float) -> Floats:
        return self.clusters.total(likelihood.residual) - self.clusters.weight * np.expm1(w) / variance
