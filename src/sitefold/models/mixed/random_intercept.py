"""The random-intercept logistic model, by exact maximum likelihood."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.models.fit import Fit, Parameter, uncentred, uncentring
from sitefold.models.glm.bernoulli import Bernoulli
from sitefold.models.glm.logistic import (
    Plain,
    constant_fit,
    is_constant,
    solve_plain,
    still_separating,
)
from sitefold.models.glm.refit import Solution, penalised, refit
from sitefold.models.glm.separation import weak_prior
from sitefold.models.integration.one_intercept import Integral
from sitefold.models.kernels.nodes import LARGEST_SIGMA, normal_rule
from sitefold.models.mixed.variance import (
    VarianceScale,
    critical_roots,
    degrees_of_freedom,
    identifiable,
    moment_estimate,
    profile_limit,
    unattenuated,
    zero_note,
)
from sitefold.models.newton import Evaluate, Optimum, Point, inverse, maximise, pivots, solve
from sitefold.models.response import ZEGER, LogisticResponse
from sitefold.models.sample import Sample, Selection
from sitefold.notes.fits import FitNote

_METHOD = "Newton, adaptive quadrature"
# A Wald interval this short, on the optimiser's scale, is as good as the profile's.
_NEARLY_NORMAL = 0.05
# Differences in log-likelihood: a gain over sigma = 0 that leaves no doubt about which maximum is meant, and
# an approximate loss at sigma = 1 that rules large values out.
_CLEAR_GAIN = 3.0
_DECISIVE = 10.0


class _Likelihood:
    """The integral as a function of the coefficients followed by sigma's position on its scale."""

    def __init__(self, sample: Sample, active: Ints, scale: VarianceScale, modes: Floats) -> None:
        self.integral, self.scale = Integral(sample, active, modes), scale

    def __call__(self, rows: Selection, theta: Floats, curvature: bool) -> Point:
        variance = self.scale.variance(theta[-1])
        point = self.integral.evaluate(rows, theta[:-1], variance, curvature)
        stretch = 1 + self.scale.noise / variance
        point.gradient[-1] *= stretch
        if (information := point.information) is not None:
            information[-1] *= stretch
            information[:, -1] *= stretch
            information[-1, -1] += point.gradient[-1] * (stretch - 1)
        return point


@dataclass(frozen=True, eq=False)
class _Mixed(Solution):
    plain: Plain
    scale: VarianceScale
    modes: Floats
    clear: bool  # sigma is well determined, and clearly above 0


def fit_random_intercept(
    sample: Sample,
    *,
    rows: Bools | None = None,
    start: Fit | None = None,
    inference: bool = True,
    posterior: bool = True,
) -> Fit:
    """logit P(y = 1) = intercept + X coef + offset + u, with one u ~ N(0, sigma^2) for each cluster.

    Assumes that u is unrelated to the predictors and to cluster size. Equals lme4's `glmer` with a large
    `nAGQ`; its default, the Laplace approximation, understates sigma in small clusters. Standard errors come
    from the observed information, sigma included. The interval for sigma is from the profile likelihood.
    """
    selection = sample.select(rows)
    if is_constant(selection):
        return constant_fit(sample, selection)
    memory = start.memory if start and isinstance(start.memory, _Mixed) else None
    warm = None if memory is None or inference else _solve_warm(sample, selection, memory)
    solution, likelihood = warm or _solve_cold(sample, selection, memory)

    optimum, plain = solution.optimum, solution.plain
    sigma = solution.scale.sigma(optimum.theta[-1])
    notes = plain.notes + optimum.notes
    if sigma == 0:
        notes += (zero_note(selection.counts),)
    elif sigma > LARGEST_SIGMA - 1e-6:
        notes += (FitNote.SIGMA_CAPPED(sigma=LARGEST_SIGMA),)
    response = LogisticResponse(sigma)
    fields: dict[str, Any] = {"extras": (Parameter("sigma", sigma), Parameter("icc", response.icc))}
    if inference:
        fields |= _inference(sample, selection, solution, likelihood, sigma)
    if inference and posterior:
        count = len(selection.counts)
        fields["posterior"] = (
            likelihood.integral.posterior(selection, optimum.theta[:-1], sigma**2, count)
            if sigma > 0
            else np.tile(normal_rule(0.0), (count, 1))
        )
    return Fit(
        **uncentred(sample, solution.active, optimum.theta, fields.pop("covariance", None)),
        loglik=solution.loglik,
        response=response,
        optimiser=optimum.record(_METHOD, fields.pop("nodes", likelihood.integral.nodes)),
        separating=plain.separating_columns,
        notes=notes,
        memory=solution,
        **fields,
    )


def _solve_warm(sample: Sample, rows: Selection, start: _Mixed) -> tuple[_Mixed, _Likelihood] | None:
    if not (start.clear and start.fits(sample) and still_separating(sample, rows, start.plain)):
        return None
    likelihood = _Likelihood(sample, start.active, start.scale, start.modes)
    prior = weak_prior(sample, rows, start.active, start.plain.separating)
    whole_clusters = int(sample.sizes @ (rows.counts > 0)) == rows.n
    optimum = refit(
        likelihood, sample, rows, start, prior, additive=whole_clusters, bounds=start.scale.bounds
    )
    if optimum is None or not (identifiable(rows.counts) and _is_sharp(optimum, start.scale)):
        return None
    # The likelihood can have a second maximum in sigma, so only a refit that stays close is kept.
    if not 0.5 < start.scale.variance(optimum.theta[-1]) / start.scale.variance(start.optimum.theta[-1]) < 2:
        return None
    return replace(start, version=sample.version, rows=rows.n, optimum=optimum, prior=prior), likelihood


def _is_sharp(optimum: Optimum, scale: VarianceScale) -> bool:
    """Whether sigma is below its cap, and known about as well as eight large clusters would tell it."""
    return bool(optimum.theta[-1] < scale.bounds[1] - 1e-6 and pivots(optimum.information)[-1] > 4)


def _solve_cold(sample: Sample, rows: Selection, start: _Mixed | None) -> tuple[_Mixed, _Likelihood]:
    plain = solve_plain(sample, rows, start.plain if start else None)
    excess, weight = Bernoulli(sample, plain.active).cluster_scores(rows, plain.optimum.theta)
    # No dot products of these: a long one wakes BLAS's threads, which then spin on our cores.
    total_weight = float(weight.sum()) + 1e-100
    noise = min(np.count_nonzero(rows.counts) / total_weight, 3.0)
    scale = VarianceScale(
        noise, 1e-5 * min(total_weight / (float((weight**2).sum()) + 1e-100), noise), LARGEST_SIGMA**2
    )

    moment = unattenuated(moment_estimate(excess, weight), total_weight / rows.n)
    least = noise * min(1 / 4, 3 / math.sqrt(np.count_nonzero(rows.counts)))
    variances = [min(max(moment, least), 9.0)] if identifiable(rows.counts) else []
    # With unequal clusters the likelihood can have a second maximum, so weak evidence earns a second start.
    against_large = float(np.log1p(weight).sum() - (excess**2 / (1 + weight)).sum()) / 2
    if variances and against_large < _DECISIVE:
        variances.append(3.0 if variances[0] < 1.5 else noise / 4)

    likelihood = _Likelihood(sample, plain.active, scale, np.clip(excess / (weight + 2), -5, 5))
    optimum = plain.optimum._replace(theta=np.append(plain.optimum.theta, scale.bounds[0]))
    for variance in variances:
        theta = np.append(plain.optimum.theta * math.sqrt(1 + ZEGER**2 * variance), scale.position(variance))
        found = maximise(
            penalised(likelihood, rows, plain.prior), theta, costly=sample.terms.is_large, bounds=scale.bounds
        )
        if scale.sigma(found.theta[-1]) > 0 and found.loglik > optimum.loglik + 1e-8:
            optimum = found
        if optimum.loglik > plain.optimum.loglik + _CLEAR_GAIN:
            break
    clear = optimum.loglik > plain.optimum.loglik + _CLEAR_GAIN and _is_sharp(optimum, scale)
    known = (sample.origin, sample.version, rows.n, plain.active, optimum, plain.prior)
    return _Mixed(*known, plain, scale, likelihood.integral.modes.copy(), clear), likelihood


def _inference(
    sample: Sample, rows: Selection, solution: _Mixed, likelihood: _Likelihood, sigma: float
) -> dict[str, Any]:
    optimum, scale, active = solution.optimum, solution.scale, solution.active
    fields: dict[str, Any] = {"nodes": likelihood.integral.nodes}
    fields["covariance"] = covariance = inverse(optimum.information)
    if sigma > 0:
        slope = (sigma**2 + scale.noise) / (2 * sigma)
        with_sigma = uncentring(sample, active) @ covariance[:-1, -1]
        fields["sigma_covariance"] = slope * np.append(with_sigma, slope * covariance[-1, -1])
    if not identifiable(rows.counts):
        return fields

    clusters = int(np.count_nonzero(rows.counts))
    fields["degrees"] = degrees = degrees_of_freedom(sample, rows, active)
    fields["widening"] = np.sqrt(np.maximum(clusters / degrees, 1))
    evaluate = penalised(likelihood, rows, solution.prior)
    gain = optimum.loglik - solution.plain.optimum.loglik
    lower_root, upper_root = critical_roots(clusters, int(degrees[0]))
    lower = 0.0
    if 2 * gain > lower_root**2:
        lower = scale.sigma(_limit(evaluate, optimum, covariance, scale.bounds[0], lower_root, clusters))
    position = _limit(evaluate, optimum, covariance, scale.bounds[1], upper_root, clusters)
    upper = scale.sigma(position) if position < scale.bounds[1] else math.inf
    icc = [LogisticResponse(value).icc if value < math.inf else 1.0 for value in (sigma, lower, upper)]
    return fields | {"extras": (Parameter("sigma", sigma, lower, upper), Parameter("icc", *icc))}


def _limit(
    evaluate: Evaluate, optimum: Optimum, covariance: Floats, bound: float, root: float, clusters: int
) -> float:
    """One end of the profile interval. Each evaluation is also a Newton step for the coefficients."""
    top = float(optimum.theta[-1])
    if root == 0 or abs(bound - top) < 1e-9:
        return top
    theta, best = optimum.theta.copy(), -math.inf
    tangent, half_width = (
        np.zeros(len(theta) - 1),
        math.copysign(min(0.5, root * math.sqrt(2 / clusters)), bound - top),
    )
    if len(covariance) == len(theta):
        tangent = covariance[:-1, -1] / covariance[-1, -1]
        half_width = math.copysign(min(root * math.sqrt(covariance[-1, -1]), 2.0), half_width)
    if abs(half_width) < _NEARLY_NORMAL and abs(half_width) < abs(bound - top) / 2:
        return top + half_width
    # The information at the maximum serves for as long as the coefficients need next to no correction.
    step, curvature = np.zeros(len(tangent)), len(covariance) < len(theta)

    def profile(position: float) -> tuple[float, float, bool]:
        nonlocal tangent, step, best, curvature
        if position != theta[-1]:
            theta[:-1] += tangent * (position - theta[-1])
            theta[-1], best = position, -math.inf
        point = evaluate(theta, curvature)
        information = optimum.information if point.information is None else point.information
        if point.loglik < best:
            step /= 2
            theta[:-1] -= step
            return 0.0, 0.0, False
        best, cross = point.loglik, information[:-1, -1]
        step, tangent = solve(information[:-1, :-1], np.array([point.gradient[:-1], -cross]).T).T
        theta[:-1] += step
        gain = float(step @ point.gradient[:-1]) / 2
        accurate = gain < (0.05 if curvature else 0.005)
        curvature = curvature or not accurate
        return optimum.loglik - best - gain, float(point.gradient[-1] - cross @ step), accurate

    # The second term is the skew that equal normal clusters would give.
    return profile_limit(profile, top, bound, root, top + half_width + half_width**2 / 6, tolerance=0.05)
