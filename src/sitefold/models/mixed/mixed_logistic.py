"""Logistic models with nested intercepts, random slopes or sampling weights, by exact maximum likelihood."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.models.fit import Fit, Parameter, uncentred, uncentring
from sitefold.models.glm.bernoulli import Bernoulli
from sitefold.models.glm.logistic import Plain, constant_fit, is_constant, solve_plain
from sitefold.models.glm.losses import Loss
from sitefold.models.glm.refit import penalised
from sitefold.models.integration.clusters import ClusterIntegrals
from sitefold.models.integration.nested import NestedIntegral
from sitefold.models.kernels.memory import padded_copy
from sitefold.models.kernels.nodes import LARGEST_SIGMA
from sitefold.models.mixed.random_intercept import fit_random_intercept
from sitefold.models.mixed.responses import MixedLogisticResponse
from sitefold.models.mixed.spreads import estimates, with_intervals
from sitefold.models.mixed.structure import Search, Structure
from sitefold.models.mixed.variance import unattenuated
from sitefold.models.mixed.working import WorkingModel
from sitefold.models.newton import Optimum, Point, inverse, maximise, solve
from sitefold.models.response import ZEGER, LogisticResponse
from sitefold.models.sample import Sample, Selection
from sitefold.models.weighting import by_clusters, doubts, sample_weights
from sitefold.notes.fits import FitNote

_ERROR = 1e-3  # in the log-likelihood, were each cluster's as large as its rule allows, and of one sign
_FEW_ROWS = 2_000
_MANY_UNITS, _WIDE = 200, 2.0  # With fewer, or a wider SD, the rough information puts standard errors 1% out.
_ROUGH, _LEAST_FALL = 7.0, 11.0  # minus the log of a cluster's error: far from the maximum, and at it
_CLEAR = 8.0  # standard errors of an SD, squared, past which no second maximum is sought


@dataclass(frozen=True, eq=False)
class _Start:
    origin: bytes
    plain: Plain
    places: Ints
    theta: Floats


class _Problem:
    """The likelihood of some rows, as a function of the coefficients and then the parameters of the `structure`."""

    def __init__(self, sample: Sample, rows: Selection, active: Ints, coef: Floats) -> None:
        """`coef` is from the fit that ignores clusters."""
        self.structure = structure = Structure.of(sample, rows, active)
        risks = Bernoulli(sample, active).risks(rows, coef)
        residual = sample.outcome[: sample.n] * rows.keep[: sample.n] - risks
        self.weights, self.rows, self._coef = sample_weights(sample, rows, residual), rows, coef
        risks *= 1 - risks
        row_weight = float(risks.sum()) / rows.n
        residual /= risks + 1e-12
        risks *= 1.0 if self.weights.rows is None else self.weights.rows
        self.working = WorkingModel(structure, self.weights, sample.terms.take(active), risks)
        self._sds, self._noise = self.working.first_guess(residual, 1.0)
        self._scales = np.append(structure.scales, [1.0] * structure.nested)
        variances = (self._sds * self._scales) ** 2
        growth = unattenuated(variances.sum(), row_weight) / variances.sum()
        self._sds = np.minimum(self._sds * math.sqrt(growth), 3 / self._scales)
        units = structure.by_row(self._noise)
        across = np.flatnonzero(structure.triangle[0] != structure.triangle[1])
        units[across] = np.hypot(units, structure.by_row(self._sds))[across]
        self.search = Search(structure.free, units, LARGEST_SIGMA / structure.by_row(self._scales))
        self.inner = ClusterIntegrals(sample, rows, active, structure.places, self.weights)
        self.outer = NestedIntegral(self.inner) if structure.nested else None
        self.scores = np.empty((0, 0))

    def __call__(self, rows: Selection, theta: Floats, curvature: bool) -> Point:
        size, inner, self.scores = len(self.structure.active), self.inner, np.empty((0, 0))
        inner.set(theta[:size], self.structure.factor(theta[size:]))
        shifts, information = np.zeros((1, inner.parents)), None
        if self.outer is not None:
            logliks, self.scores, information = self.outer.derivatives(theta, curvature)
            logliks *= self.weights.parents
            self.scores *= self.weights.parents[:, None]
        elif curvature:
            (logliks,), (self.scores,), information = inner.derivatives(shifts, shifts + 1)
        else:
            (logliks,), (self.scores,) = inner.scores(shifts, shifts + 1)
        return Point(float(logliks.sum()), np.einsum("kp->p", self.scores), information)

    def solve(self, prior: Floats | None, start: Floats | None, plain: Optimum) -> Optimum:
        """`plain` is the maximum without effects."""
        structure, size = self.structure, len(self._coef)
        if self.rows.sampling is not None:
            # Log-likelihoods can be compared only under one scale of the weights.
            rows = replace(self.rows, sampling=padded_copy(self.working.row_weights))
            plain = maximise(
                penalised(Bernoulli(structure.sample, structure.active).evaluate, rows, prior), plain.theta
            )
        none = plain._replace(theta=np.append(plain.theta, np.zeros(len(structure.free))))
        if not structure.free.any():
            return none
        if start is not None and self._is_clear(found := self._climb(prior, start, cold=False)):
            return found
        best = self._climb(prior, self._from(self._sds))
        # With little evidence the likelihood can have other maxima, on either side of each correlation.
        if not self._is_clear(best) and best.loglik < plain.loglik + 50:
            for sign in (1, -1)[: len(structure.places)]:
                start = self._from(np.where(self._sds * self._scales < 1, 1.7, 0.4) / self._scales)
                across = size + np.flatnonzero(structure.triangle[0] != structure.triangle[1])
                start[across] = (sign * structure.by_row(1 / self._scales) * structure.free)[across - size]
                other = self._climb(prior, start)
                best = other if other.loglik > best.loglik + 1e-4 else best
        return best if best.loglik > none.loglik + 1e-6 else none

    def follow(self, prior: Floats, start: Floats | None, plain: Optimum) -> Optimum:
        """From the maximum under a nearby prior."""
        if start is None or not self.structure.free.any():
            return self.solve(prior, None, plain)
        return self._climb(prior, start, cold=False)

    def _from(self, sds: Floats) -> Floats:
        attenuation = math.sqrt(1 + ZEGER**2 * float(((sds * self._scales) ** 2).sum()))
        return np.append(self._coef * attenuation, self.structure.from_sds(sds))

    def _variance(self, parameters: Floats) -> float:
        """Of all that the effects add to a typical row's linear predictor."""
        return float(((parameters * self.structure.by_row(self._scales)) ** 2).sum())

    def _is_clear(self, optimum: Optimum) -> bool:
        own = optimum.theta[len(self._coef) :]
        sds = self.structure.from_sds(np.ones(len(self._sds))) > 0
        variances = inverse(optimum.information).diagonal()[len(self._coef) :]
        return bool(optimum.converged and (own**2 > _CLEAR * np.abs(variances))[sds].all())

    def _climb(self, prior: Floats | None, theta: Floats, cold: bool = True) -> Optimum:
        """Few nodes bring a `cold` start close. A warm one goes further, so that it leaves no trace."""
        evaluate, steps, known, enough = penalised(self, self.rows, prior), 0, None, 1e-10
        units = np.count_nonzero(self.rows.counts) if self.outer is None else len(self.weights.parents)
        if cold and self.rows.n > _FEW_ROWS:
            found = self.search.climb(evaluate, theta, min(units / 400, 0.05), self._set_accuracy(_ROUGH))
            theta, steps = found.theta, found.steps
            if self._is_clear(found):
                # A step leaves an error of about its squared length over the root of the clusters.
                known = (
                    found.information
                    if units > _MANY_UNITS and self._variance(theta[len(self._coef) :]) < _WIDE**2
                    else None
                )
                enough = min(1e-3 * math.sqrt(units), 0.02)
        found = self.search.climb(evaluate, theta, enough, self._set_accuracy(None), known)
        return self.search.tidied(found._replace(steps=steps + found.steps))

    def _set_accuracy(self, fall: float | None) -> float:
        """By default, what the log-likelihood needs. Returns a bound on its noise."""
        clusters = np.count_nonzero(self.rows.counts)
        self.inner.fall = fall or max(math.log(clusters / _ERROR), _LEAST_FALL)
        if self.outer is not None:
            self.inner.fall += 2  # The outer nodes magnify its noise.
            self.outer.fall = fall or max(math.log(len(self.weights.parents) / _ERROR), _LEAST_FALL)
        return float(10 * clusters * math.exp(-self.inner.fall) + 1e-4)

    def unbiased(self, optimum: Optimum, prior: Floats | None) -> Optimum:
        """Where rows were sampled within clusters, one step on from the maximum."""
        size, n = len(self._coef), self.structure.sample.n
        if self.weights.rows is None or not optimum.theta[size:].any():
            return optimum
        information = np.asarray(penalised(self, self.rows, prior)(optimum.theta, True).information)
        precision, scores = (self.inner.moments.arrays[place][:n] for place in (0, -1))
        exact = WorkingModel(self.structure, self.weights, self.working.columns, precision)
        step = solve(information[:size, :size], exact.counted_once(optimum.theta[size:], scores))
        return optimum._replace(theta=np.append(optimum.theta[:size] + step, optimum.theta[size:]))

    def fields(self, optimum: Optimum, prior: Floats | None) -> dict[str, Any]:
        structure, size = self.structure, len(self._coef)
        coef, parameters = optimum.theta[:size], optimum.theta[size:]
        found = structure.response_fields(parameters)
        simple = len(found["sigmas"]) == 1
        capped = self.search.capped(parameters).any()
        notes = (FitNote.SIGMA_CAPPED(sigma=LARGEST_SIGMA),) if capped else structure.notes(parameters)
        return uncentred(structure.sample, structure.active, coef, None) | {
            "loglik": optimum.loglik + (0.0 if prior is None else float(prior @ coef**2) / 2),
            "response": LogisticResponse(found["sigmas"][0]) if simple else MixedLogisticResponse(**found),
            "optimiser": optimum.record("Newton, adaptive quadrature", self.inner.nodes),
            "notes": optimum.notes + notes + doubts(self.weights, self.rows),
            "extras": estimates(structure, structure.described(parameters)),
        }

    def inference(self, optimum: Optimum, prior: Floats | None) -> dict[str, Any]:
        structure, sample, size = self.structure, self.structure.sample, len(self._coef)
        parameters, information = optimum.theta[size:], optimum.information
        if sample.weight is not None or len(information) == size:
            information = np.asarray(penalised(self, self.rows, prior)(optimum.theta, True).information)
        told = np.append(np.ones(size, bool), (parameters != 0) & ~self.search.capped(parameters))
        covariance = np.zeros((len(told),) * 2)
        covariance[np.ix_(told, told)] = inverse(information[told][:, told])
        if sample.weight is None:
            del self.inner, self.outer, self.scores  # to make room
        # The rows' weights were taken at the marginal risks, which vary more than those within a cluster.
        self.working.precision /= math.sqrt(1 + ZEGER**2 * self._variance(parameters))
        degrees, widening = self.working.degrees(math.inf, restricted=False)
        change, fields = uncentring(sample, structure.active), dict[str, Any]()
        if sample.weight is not None:
            fields["bread"] = change @ covariance[:size, :size] @ change.T
            covariance, most = self._sandwich(parameters, information, covariance)
            degrees = np.minimum(degrees, most)
        expected = self.working.variances(parameters)
        fields |= with_intervals(
            structure, parameters, covariance[size:, size:], structure.described, expected
        )
        if len(parameters) == 1 and parameters[0]:
            with_sigma = np.sign(parameters[0]) * change @ covariance[:size, -1]
            fields["sigma_covariance"] = np.append(with_sigma, covariance[-1, -1])
        return fields | {
            "covariance": change @ covariance[:size, :size] @ change.T,
            "degrees": structure.for_all_terms(degrees, math.inf),
            "widening": structure.for_all_terms(widening, 1.0),
        }

    def _sandwich(self, parameters: Floats, information: Floats, model: Floats) -> tuple[Floats, float]:
        """The covariance, and its degrees of freedom."""
        size, residual = len(self._coef), self.inner.moments.arrays
        if self.weights.rows is None:
            return by_clusters(
                model, self.scores, floor=self.outer is not None and self.weights.clusters.std() != 0
            )
        n, covariance = self.structure.sample.n, model.copy()
        exact = WorkingModel(self.structure, self.weights, self.working.columns, residual[0][:n])
        # What the doubt about the SDs adds stays as the model has it.
        covariance[:size, :size] += exact.sandwich(parameters, residual[-1][:n], 1.0) - inverse(
            information[:size, :size]
        )
        return covariance, math.inf


def fit_mixed_logistic(
    sample: Sample,
    *,
    rows: Bools | None = None,
    start: Fit | None = None,
    inference: bool = True,
    posterior: bool = True,
) -> Fit:
    """logit P(y = 1) = intercept + X coef + offset + the normal effects that the sample's layout asks for.

    The log-likelihood is right to 1e-3. lme4 has only Laplace's approximation for more than one effect, which
    understates SDs in small clusters. Only a fit with one intercept and no weights keeps its `posterior`.
    """
    if sample.has_one_intercept:
        return fit_random_intercept(sample, rows=rows, start=start, inference=inference, posterior=posterior)
    selection = sample.select(rows)
    if is_constant(selection):
        return constant_fit(sample, selection)
    known = start.memory if start and isinstance(start.memory, _Start) else None
    plain = solve_plain(sample, selection, known.plain if known else None)
    problem, theta = _Problem(sample, selection, plain.active, plain.optimum.theta), None
    places = problem.structure.places
    if known and known.origin == sample.origin and problem.structure.free.all():
        alike = np.array_equal(known.plain.active, plain.active) and np.array_equal(known.places, places)
        theta = known.theta if alike else None
    optimum = problem.unbiased(problem.solve(plain.prior, theta, plain.optimum), plain.prior)
    fit = Fit(
        **problem.fields(optimum, plain.prior),
        separating=plain.separating_columns,
        memory=_Start(sample.origin, plain, places, optimum.theta),
    )
    return replace(
        fit, notes=plain.notes + fit.notes, **(problem.inference(optimum, plain.prior) if inference else {})
    )


def ridge_mixed_logistic(loss: Loss, penalties: Sequence[float]) -> list[Fit]:
    """One fit for each of these falling penalties, with the effects unpenalised."""
    if fit := loss.without_penalty():
        return [fit] * len(penalties)
    coef, fits, problem, theta = np.append(loss.intercept, np.zeros(len(loss.deviations))), [], None, None
    likelihood = Bernoulli(loss.sample, loss.active).evaluate
    for penalty in penalties:
        prior = np.append(0, loss.ridge(penalty))
        plain = maximise(penalised(likelihood, loss.rows, prior), coef)
        coef, problem = plain.theta, problem or _Problem(loss.sample, loss.rows, loss.active, plain.theta)
        optimum = problem.unbiased(problem.follow(prior, theta, plain), prior)
        fit, theta = Fit(**problem.fields(optimum, prior)), optimum.theta
        fits.append(replace(fit, extras=(*fit.extras, Parameter("penalty", float(penalty)))))
    return fits
