"""The Cox model with a gamma frailty that the rows of a cluster share."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sitefold.arrays import Bools, Floats
from sitefold.models.fit import Fit, Parameter
from sitefold.models.glm.losses import Loss
from sitefold.models.mixed.variance import critical_roots, degrees_of_freedom, profile_limit
from sitefold.models.newton import Optimum, Point, inverse, maximise, solve
from sitefold.models.sample import Sample
from sitefold.models.survival.cox import (
    MOST_STEPS,
    CoxMaximum,
    CoxRows,
    cox_fit,
    hazard_fit,
    influences,
    reference_time,
    solve_cox,
    with_intercept,
    with_sandwich,
)
from sitefold.models.survival.frailty_likelihood import Clusters, MarginalLikelihood, Settled
from sitefold.models.survival.penalised_cox import PartialLoss
from sitefold.models.weighting import doubts, sample_weights
from sitefold.notes.fits import FitNote

_LOWEST, _HIGHEST = math.log(1e-7), math.log(100.0)  # of the log variance; the lowest is taken for zero
# With a handful of events the likelihood can have two maxima, and a start must not choose between them.
_FEWEST_FOR_WARM_START = 100


def fit_frailty(
    sample: Sample,
    *,
    rows: Bools | None = None,
    start: Fit | None = None,
    inference: bool = True,
    horizon: float | None = None,
) -> Fit:
    """Maximum marginal likelihood for hazard = frailty * baseline(t) * exp(X coef), with Efron's tie rule.

    Frailties are gamma with mean 1, independent of the predictors and of censoring. The estimates, standard
    errors and log-likelihood (`c.loglik`) are those of R's coxph with frailty(sparse = FALSE) when tightly
    converged; like those, the standard errors take the variance as known. Its own interval is from the
    profile likelihood. The intercept and the handling of hard fits are as in `fit_cox`.
    """
    training = CoxRows(sample, rows, start, horizon)
    if not training.events:
        return training.without_events()
    return _solve(training, _clusters(training), training.usable(start), inference)


def ridge_frailty(loss: Loss, penalties: Sequence[float]) -> list[Fit]:
    """One fit for each of these falling penalties, with the frailties unpenalised."""
    if fit := loss.without_penalty():
        return [fit] * len(penalties)
    assert isinstance(loss, PartialLoss)
    training, fits = loss.training, list[Fit]()
    training.precision, training.has_ridge = loss.ridge(penalties[0]), True
    clusters = _clusters(training)
    for penalty in penalties:
        training.precision = loss.ridge(penalty)
        fit = _solve(training, clusters, training.usable(fits[-1] if fits else None), inference=False)
        fits.append(replace(fit, extras=(*fit.extras, Parameter("penalty", float(penalty)))))
    return fits


def _clusters(training: CoxRows) -> Clusters:
    """It also puts any sampling weights of the `training` rows on the scale that frailties need."""
    if (weight := training.sets.weight) is None:
        return Clusters(training)
    residual = solve_cox(training, None).likelihood.residual / np.where(weight > 0, weight, 1)
    found = sample_weights(training.sample, training.rows, residual)
    by_row = (
        np.repeat(found.clusters, training.sample.sizes) * (weight > 0) if found.rows is None else found.rows
    )
    training.sets = replace(training.sets, weight=by_row)
    return Clusters(training, found.clusters, doubts(found, training.rows))


def _solve(training: CoxRows, clusters: Clusters, start: Fit | None, inference: bool) -> Fit:
    if start and (fit := _refit(training, clusters, start, inference)):
        return fit

    cox = solve_cox(training, start)
    expected = clusters.expected(cox.likelihood)
    # With unequal clusters the likelihood can fall from zero variance and then rise, so look throughout.
    grid = np.exp(np.linspace(_LOWEST, _HIGHEST, 30))
    gains = [clusters.marginal_gain(variance, expected) for variance in grid]
    # It can also rise only once the coefficients have moved, so a variance of 1 is tried as a last resort.
    variance = grid[np.argmax(gains)] if max(gains) > 0 else 1.0
    parameters = np.append(cox.optimum.theta, np.log(variance))
    log_frailties = np.log1p(variance * clusters.events) - np.log1p(variance * expected)
    marginal = MarginalLikelihood(training, clusters, parameters, log_frailties)
    floor = -np.inf if max(gains) > 0 else cox.optimum.loglik - 2
    found = _climb(marginal, parameters, marginal.evaluate(parameters, True), floor)
    if found and found[0].theta[-1] > _LOWEST + 0.1 and found[0].loglik > cox.optimum.loglik:
        return _frailty_fit(marginal, *found[:2], inference)

    fit = cox_fit(training, cox, inference)
    upper = np.nan
    if inference:
        reached = grid[np.argmax(np.less(gains, -1))] if min(gains) < -1 else grid[-1]
        best = np.append(cox.optimum.theta, _LOWEST)
        upper = _limit(marginal, best, cox.optimum.loglik, np.log(reached), _HIGHEST)
    return replace(
        fit,
        notes=(*fit.notes, FitNote.FRAILTY_ZERO()),
        degrees=_degrees(training) if inference else None,
        extras=_extras(0.0, 0.0 if inference else np.nan, upper),
        posterior=np.column_stack([clusters.events, expected]),
    )


def _refit(training: CoxRows, clusters: Clusters, start: Fit, inference: bool) -> Fit | None:
    """The fit from `start`, if it ends inside the range of the variance with every coefficient finite."""
    known = start.memory.frailties
    if known is None or len(known[0]) != len(clusters.sizes) or training.events < _FEWEST_FOR_WARM_START:
        return None
    at_risk = clusters.total(training.sets.at_risk) > 0
    parameters = np.append(start.coef[training.active[1:] - 1], np.log(start.response.variance))
    marginal = MarginalLikelihood(training, clusters, parameters, known[0] * at_risk)
    marginal.tangent = known[1] * at_risk[:, None]
    first = marginal.evaluate(parameters, False)._replace(
        information=start.memory.information * training.events
    )
    if (found := _climb(marginal, parameters, first, -np.inf)) is None:
        return None
    optimum, settled, gradient = found
    inside = _LOWEST + 0.1 < optimum.theta[-1] < _HIGHEST - 0.1
    if optimum.converged and inside and not training.running_off(optimum, gradient).any():
        return _frailty_fit(marginal, optimum, settled, inference)
    return None


def _climb(
    marginal: MarginalLikelihood, parameters: Floats, first: Point, floor: float
) -> tuple[Optimum, Settled, Floats] | None:
    """The maximum, and the frailties and gradient there. None if a first step cannot reach `floor`."""
    if first.information is None or np.isinf(first.loglik):
        return None
    gradient = first.gradient[:-1]
    if first.loglik + gradient @ solve(first.information[:-1, :-1], gradient) / 2 < floor:
        return None
    optimum = maximise(
        marginal.evaluate,
        parameters,
        first=first,
        trusted=True,
        bounds=(_LOWEST, _HIGHEST),
        most_steps=MOST_STEPS,
    )
    gradient, settled = marginal.evaluate(optimum.theta, False).gradient, marginal.latest
    assert settled is not None
    return optimum._replace(converged=optimum.converged and settled.converged), settled, gradient


def _frailty_fit(marginal: MarginalLikelihood, optimum: Optimum, settled: Settled, inference: bool) -> Fit:
    training, clusters, level = marginal.training, marginal.clusters, 0.0
    if training.sets.weight is not None:
        theta, level = _unbiased(marginal, settled)
        optimum, settled = optimum._replace(theta=theta), marginal.settle(theta) or settled
    likelihood, variance, w = settled.likelihood, float(np.exp(optimum.theta[-1])), settled.log_frailties
    log_hazard, own_variance, gradient = likelihood.log_hazard(reference_time(training))
    log_hazard += level
    posterior = np.column_stack([clusters.events, clusters.expected(likelihood) / np.exp(w - level)])
    frailties, covariance, limits = (w, marginal.tangent), None, [np.nan, np.nan]
    if inference:
        information, tangent = marginal.information(settled, refinements=2)
        by_cluster = clusters.total(gradient)
        own_variance += float(by_cluster @ marginal.solve(settled, by_cluster[:, None], 2)[:, 0])
        by_column = training.columns.dot(gradient) - by_cluster @ tangent[:, :-1]
        covariance = with_intercept(information[:-1, :-1], by_column, own_variance)
        half_width = min(2 / np.sqrt(abs(information[-1, -1]) + 1e-100), 3.0)
        limits = [
            _limit(marginal, optimum.theta, optimum.loglik, optimum.theta[-1] + move, bound)
            for move, bound in ((-half_width, _LOWEST), (half_width, _HIGHEST))
        ]
    fit = hazard_fit(training, CoxMaximum(optimum, likelihood), log_hazard, covariance, variance, frailties)
    degrees = _degrees(training) if inference else None
    if inference and training.sets.weight is not None:
        fit = with_sandwich(
            training, fit, _sandwich(marginal, settled, inverse(information[:-1, :-1]), by_column)
        )
    return replace(
        fit,
        extras=_extras(variance, *limits),
        degrees=degrees,
        posterior=posterior,
        notes=fit.notes + clusters.notes,
    )


def _unbiased(marginal: MarginalLikelihood, settled: Settled) -> tuple[Floats, float]:
    """The parameters and the shift of the log hazard, a step towards where the scores vanish if each row counts
    once in its own cluster's frailty. Counted by its weight, a sampled row without the event pulls it too far."""
    training, clusters, likelihood = marginal.training, marginal.clusters, settled.likelihood
    weight = np.asarray(training.sets.weight)
    extra = (weight > 0) * (1 - clusters.each_row(clusters.weight) / np.where(weight > 0, weight, 1))
    shape = clusters.each_row(np.exp(-settled.parameters[-1]) + clusters.events)
    once = (shape - extra * training.sets.status) / (shape - extra * likelihood.expected())
    information, tangent = marginal.information(settled, refinements=1)
    pull = likelihood.curvature(np.log(once))
    step = solve(information[:-1, :-1], clusters.total(pull) @ tangent[:, :-1] - training.columns.dot(pull))
    gradient = likelihood.log_hazard(reference_time(training))[2]
    return settled.parameters + np.append(step, 0), float(gradient @ np.log(once))


def _sandwich(marginal: MarginalLikelihood, settled: Settled, bread: Floats, gradient: Floats) -> Floats:
    """Over sampled rows, with the frailties' own part as the model has it; or over sampled clusters."""
    training, clusters, likelihood = marginal.training, marginal.clusters, settled.likelihood
    tangent, whole = marginal.tangent[:, :-1].T, np.ptp(clusters.weight) > 0
    columns = (training.column(j) - (not whole) * clusters.each_row(each) for j, each in enumerate(tangent))
    scores = np.array([likelihood.scores(column) for column in columns]).reshape(-1, training.sample.n)
    influence = influences(training, likelihood, bread @ scores, gradient)
    if whole:
        influence = np.array([clusters.total(each) for each in influence])
        return np.asarray(influence @ influence.T)
    spread = np.exp(settled.log_frailties - settled.parameters[-1])
    on_coef = bread @ tangent
    by_cluster = clusters.total(likelihood.log_hazard(reference_time(training))[2])
    on_level = gradient @ on_coef + marginal.solve(settled, by_cluster[:, None], 2)[:, 0]
    of_frailties = np.vstack([on_level, on_coef]) * np.sqrt(spread)
    influence = training.by_source(influence)
    return np.asarray(influence @ influence.T + of_frailties @ of_frailties.T)


def _limit(marginal: MarginalLikelihood, best: Floats, peak: float, guess: float, bound: float) -> float:
    """The profile-likelihood limit for the variance that lies towards `bound`."""
    upward, count = bound == _HIGHEST, int(np.count_nonzero(marginal.training.rows.counts))
    parameters, information = best.copy(), None

    def profile(log_variance: float) -> tuple[float, float, bool]:
        nonlocal information
        parameters[-1] = log_variance
        point = marginal.evaluate(parameters.copy(), information is None)
        information = point.information if information is None else information
        if information is None or np.isinf(point.loglik):
            return np.inf, 0.0, True
        step = solve(information[:-1, :-1], point.gradient[:-1])
        gain, slope = step @ point.gradient[:-1] / 2, point.gradient[-1] - information[-1, :-1] @ step
        if gain > 0.05:
            held = log_variance, log_variance
            optimum = maximise(marginal.evaluate, parameters.copy(), bounds=held, most_steps=2)
            step, information = (optimum.theta - parameters)[:-1], optimum.information
        parameters[:-1] += step
        return float(peak - point.loglik - gain), float(slope), bool(gain < 1e-4)

    limit = bound
    if count > 1:
        limit = profile_limit(profile, best[-1], bound, critical_roots(count, count - 1)[upward], guess, 0.01)
    return float(np.exp(limit)) if limit != bound else np.inf if upward else 0.0


def _degrees(training: CoxRows) -> Floats:
    return degrees_of_freedom(training.sample, training.rows, training.active)


def _extras(variance: float, lower: float, upper: float) -> tuple[Parameter, ...]:
    """Kendall's tau is the rank correlation of two event times in one cluster, other things being equal."""
    values = variance, lower, upper
    return Parameter("frailty_variance", *values), Parameter(
        "kendall_tau", *(1 - 2 / (2 + v) for v in values)
    )
