"""Linear models with nested intercepts, random slopes or sampling weights, by restricted maximum likelihood."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf
from scipy.special import chdtri

from sitefold.arrays import Bools, Floats, Ints
from sitefold.models.fit import LEVEL, Fit, Parameter, uncentred, uncentring
from sitefold.models.glm.linear import Products, least_squares, products, target
from sitefold.models.glm.losses import Loss
from sitefold.models.kernels.absorbing import BLOCK, add_between
from sitefold.models.kernels.columns import Columns, symmetric, tiled
from sitefold.models.kernels.memory import WIDTH, padded, padded_copy, workspace
from sitefold.models.mixed.linear_mixed import fit_linear_mixed
from sitefold.models.mixed.responses import MixedLinearResponse
from sitefold.models.mixed.spreads import estimates, with_intervals
from sitefold.models.mixed.structure import Search, Structure
from sitefold.models.mixed.working import WorkingModel
from sitefold.models.newton import Optimum, Point, inverse, solve
from sitefold.models.response import LinearResponse
from sitefold.models.sample import Sample, Selection
from sitefold.models.weighting import by_clusters, doubts, sample_weights

_LARGEST_RATIO = 3e4  # of an effect's SD to the residual's
_NUDGE = 1e-3


def _as_columns(sums: Floats) -> Columns:
    block = padded(sums[0].size, len(sums))
    block[:, : len(sums)] = sums.reshape(len(sums), -1).T
    return Columns.of(block, len(sums))


class _Reml:
    """The restricted log-likelihood as a function of the `structure`'s parameters, in residual SDs, from sums alone."""

    def __init__(self, sample: Sample, rows: Selection, sums: Products, active: Ints) -> None:
        self.structure = structure = Structure.of(sample, rows, active)
        self.sums, used = sums, np.append(active, -1)
        terms, outcome = sample.terms.take(active), padded_copy(target(sample, slice(sample.n)) - sums.level)
        gram = sums.gram[used][:, used]
        residual = terms.joined(outcome).times(
            np.append(-solve(gram[:-1, :-1] * (1 + 1e-9 * np.eye(len(active))), gram[:-1, -1]), 1)
        )
        weights, precision = sample_weights(sample, rows, residual), terms.arrays[0][: sample.n]
        if weights.rows is not None or rows.n < sample.n:
            precision = rows.keep[: sample.n].astype(float) if weights.rows is None else weights.rows
        self.working = working = WorkingModel(structure, weights, terms.joined(outcome), precision)
        spread = float(np.einsum("n,n,n", precision, residual, residual) / precision.sum()) + 1e-200
        sds, noise = working.first_guess(residual, spread)
        del residual
        self._total_weight = float(rows.n)
        if sample.weight is not None:
            gram = working.columns.gram(working.row_weights)
            self._total_weight = float(gram[0, 0])
        self._whitened, self._weights = (
            _as_columns(working.whitened(working.columns, structure.places)),
            padded_copy(working.cluster_weights),
        )
        lengths = [min(BLOCK, len(sample.sizes))] * (len(self._whitened) + len(structure.places))
        self._memory, self._work = workspace([*lengths, 18 * WIDTH])
        if sample.parent is not None:
            self._families = np.searchsorted(sample.parent, np.arange(len(weights.parents) + 1))
        self._size, self._within = len(gram), np.zeros((tiled(len(gram)),) * 2)
        self._add_between(np.zeros((len(structure.places),) * 2), self._within)
        self._within *= -1
        self._within[: len(gram), : len(gram)] += gram
        # An exact fit must not be singular, nor a term that is constant within clusters fall below 0.
        self._within[np.diag_indices(len(gram))] += 2e-15 * gram.diagonal() * math.log(rows.n + 1) + 1e-200
        self._ridge = np.zeros(len(gram) - 2)
        self.degrees = max(self._total_weight - len(active), 1.0)
        scales = np.append(structure.scales, [1.0] * structure.nested)
        self._sds = sds / math.sqrt(1 - min(float(((sds * scales) ** 2).sum()), 0.9))
        units = structure.by_row(noise)
        across = np.flatnonzero(structure.triangle[0] != structure.triangle[1])
        units[across] = np.hypot(units, structure.by_row(self._sds))[across]
        self.search = Search(structure.free, units, _LARGEST_RATIO / structure.by_row(scales))

    def _add_between(self, factor: Floats, gram: Floats) -> float:
        whitened = self._whitened
        return add_between(
            whitened.addresses, whitened.n, self.structure.places, factor, self._weights, self._work, gram
        )

    def penalise(self, precisions: Floats) -> None:
        """Give the coefficients, but for the intercept, normal priors in place of the last ones."""
        terms = np.arange(1, self._size - 1)
        self._within[terms, terms] += precisions - self._ridge
        self._ridge, self.degrees = precisions, max(self._total_weight - 1, 1.0)

    def reduced(self, parameters: Floats) -> tuple[Floats, float]:
        """The upper triangle of the generalised sums of products, and the log determinant of the rows' covariance."""
        working, structure, gram = self.working, self.structure, self._within.copy()
        spent = self._add_between(structure.factor(parameters), gram)
        gram = gram[: self._size, : self._size]
        if structure.nested:
            roots = self._whitened.arrays[0][: self._whitened.n]
            outer = self._whitened.cluster_sums(
                working.weights.clusters * roots / (1 + (roots * parameters[0]) ** 2), self._families
            ).T
            weight = working.weights.parents
            ratio = outer[0] * parameters[1] ** 2
            gram -= (outer * (weight * parameters[1] ** 2 / (1 + ratio))) @ outer.T
            spent += float((weight * np.log1p(ratio)).sum())
        return gram, spent

    def loglik(self, parameters: Floats) -> float:
        gram, spent = self.reduced(parameters)
        root, singular = dpotrf(gram)
        if singular:
            return -math.inf
        logs = np.log(root.diagonal())
        constant = self.degrees * (1 + math.log(2 * math.pi / self.degrees))
        return float(-logs[:-1].sum() - self.degrees * logs[-1] - (spent + constant) / 2)

    def __call__(self, parameters: Floats, curvature: bool) -> Point:
        """The derivatives are differences: there are at most six parameters, and an evaluation reads no row."""
        centre, steps = self.loglik(parameters), _NUDGE * np.hypot(parameters, self.search.units)
        moves = np.diag(steps)
        up, down = (np.array([self.loglik(parameters + sign * move) for move in moves]) for sign in (1, -1))
        if not np.isfinite([centre, *up, *down]).all():
            return Point(-math.inf, np.zeros(len(steps)), np.eye(len(steps)))
        bends = np.diag(2 * centre - up - down)
        for one, other in combinations(range(len(steps)), 2):
            both = moves[one] + moves[other]
            whole = 2 * centre - self.loglik(parameters + both) - self.loglik(parameters - both)
            bends[one, other] = bends[other, one] = np.nan_to_num(
                (whole - bends[one, one] - bends[other, other]) / 2, posinf=0
            )
        return Point(centre, (up - down) / (2 * steps), bends / np.outer(steps, steps))

    def solve(self, start: Floats | None = None) -> Optimum:
        structure, search = self.structure, self.search
        best = search.climb(
            self, structure.from_sds(self._sds) if start is None else start, 1e-8, 1e-7 + 1e-12 * self.degrees
        )
        sds = structure.from_sds(np.ones(len(self._sds))) > 0
        if start is None and (best.theta**2 < 8 * np.abs(inverse(best.information).diagonal()))[sds].any():
            # With little evidence the likelihood can have other maxima, on either side of each correlation.
            for sign in (1, -1)[: len(structure.places)]:
                far = np.where(sds, 2.0, 2.0 * sign) * search.largest / _LARGEST_RATIO * structure.free
                other = search.climb(self, far, 1e-8, 1e-7 + 1e-12 * self.degrees)
                best = other if other.loglik > best.loglik + 1e-6 else best
        zero = np.zeros(len(sds))
        return (
            search.tidied(best)
            if best.loglik > self.loglik(zero) + 1e-8
            else best._replace(theta=zero, loglik=self.loglik(zero))
        )

    def _solution(self, parameters: Floats) -> tuple[Floats, Floats, float]:
        """The terms' sums of products, the coefficients and the residual SD."""
        gram = symmetric(np.ascontiguousarray(self.reduced(parameters)[0]), self._size)
        coef, squares = least_squares(gram)
        return gram[:-1, :-1], coef, math.sqrt(squares / self.degrees)

    def fit(self, optimum: Optimum) -> Fit:
        structure, parameters = self.structure, optimum.theta
        gram, coef, sd = self._solution(parameters)
        if self.working.weights.rows is not None:
            scores = self._residual(parameters, coef) * self.working.precision
            coef = coef + solve(gram, self.working.counted_once(parameters, scores))
        found = structure.response_fields(parameters, sd)
        simple = len(found["sigmas"]) == 1
        return Fit(
            **uncentred(structure.sample, structure.active, self.sums.coefficients(coef), None),
            loglik=optimum.loglik,
            response=LinearResponse(found["sigmas"][0], sd)
            if simple
            else MixedLinearResponse(**found, residual_sd=sd),
            optimiser=optimum.record("Newton, REML"),
            notes=optimum.notes + structure.notes(parameters) + doubts(self.working.weights, structure.rows),
            extras=(*estimates(structure, structure.described(parameters, sd)), Parameter("residual_sd", sd)),
        )

    def inference(self, optimum: Optimum) -> dict[str, Any]:
        structure, working, parameters = self.structure, self.working, optimum.theta
        sample, (gram, coef, sd) = structure.sample, self._solution(parameters)
        told = np.ix_(*[(parameters != 0) & ~self.search.capped(parameters)] * 2)
        doubt, covariance = np.zeros((len(parameters),) * 2), sd**2 * inverse(gram)
        doubt[told] = inverse(optimum.information[told])
        clusters, inflation = np.count_nonzero(structure.rows.counts), 1.0
        within = max(structure.rows.n - len(coef) - (clusters - 1) * structure.free[0], 1.0)
        degrees, widening = working.degrees(within, restricted=True)
        change, fields = (
            uncentring(sample, structure.active),
            dict[str, Any](),
        )
        if sample.weight is not None:
            fields["bread"] = change @ covariance @ change.T
            covariance, most = self._sandwich(parameters, coef, sd, covariance)
            degrees, weights = np.minimum(degrees, most), working.cluster_weights
            inflation = max(float((weights**2).sum() / weights.sum()), 1.0)

        def described(at: Floats) -> tuple[Floats, Floats]:
            return structure.described(at, self._solution(at)[2])

        expected = [
            each._replace(estimate=each.estimate * sd**2, noise=each.noise * sd**2)
            for each in working.variances(parameters)
        ]
        fields |= with_intervals(
            structure, parameters, doubt * inflation, described, expected, 2 * inflation / self.degrees
        )
        moves = np.diag(_NUDGE * np.hypot(parameters, self.search.units))
        slope = np.array(
            [
                math.log((self._solution(parameters + each)[2] + 1e-300) / (sd + 1e-300)) / each.sum()
                for each in moves
            ]
        )
        own = 1 / (1 / self.degrees + 2 * abs(float(slope @ doubt @ slope))) / inflation
        limits = sd * np.sqrt(own / (chdtri(own, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]) + 1e-300))
        fields["extras"] += (Parameter("residual_sd", sd, *limits.tolist()),)
        return fields | {
            "covariance": change @ covariance @ change.T,
            "degrees": structure.for_all_terms(degrees, within),
            "widening": structure.for_all_terms(widening, 1.0),
        }

    def _residual(self, parameters: Floats, coef: Floats) -> Floats:
        residual = self.working.unexplained(parameters, len(coef))
        for index, value in enumerate(coef):
            residual -= value * self.working.unexplained(parameters, index)
        return residual

    def _sandwich(self, parameters: Floats, coef: Floats, sd: float, model: Floats) -> tuple[Floats, float]:
        working, sample, residual = self.working, self.structure.sample, self._residual(parameters, coef)
        if working.weights.rows is not None:
            return working.sandwich(parameters, residual * working.precision, sd**2), math.inf
        scores = working.columns.cluster_sums(
            residual * working.row_weights / (sd**2 + 1e-300), sample.starts
        )[:, :-1]
        if sample.parent is not None:
            scores = np.column_stack([np.bincount(sample.parent, each) for each in scores.T])
        return by_clusters(
            model, scores, floor=sample.parent is not None and working.weights.clusters.std() != 0
        )


def fit_mixed_linear(
    sample: Sample,
    *,
    rows: Bools | None = None,
    start: Fit | None = None,
    inference: bool = True,
    posterior: bool = True,
) -> Fit:
    """y = intercept + X coef + offset + the normal effects that the sample's layout asks for + e.

    Equals lme4's `lmer`.
    """
    if sample.has_one_intercept:
        return fit_linear_mixed(sample, rows=rows, start=start, inference=inference)
    selection = sample.select(rows)
    sums = products(sample, selection, None)
    likelihood = _Reml(sample, selection, sums, sums.active)
    fit = likelihood.fit(optimum := likelihood.solve())
    return replace(fit, **likelihood.inference(optimum)) if inference else fit


def ridge_mixed_linear(loss: Loss, penalties: Sequence[float]) -> list[Fit]:
    """One fit for each of these falling penalties, with the effects unpenalised."""
    likelihood, fits, start = _Reml(loss.sample, loss.rows, loss.sums, loss.active), [], None
    for penalty in penalties:
        likelihood.penalise(loss.ridge(penalty))
        fit = likelihood.fit(optimum := likelihood.solve(start))
        fits.append(replace(fit, extras=(*fit.extras, Parameter("penalty", float(penalty)))))
        start = optimum.theta
    return fits
