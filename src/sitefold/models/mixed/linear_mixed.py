"""The linear random-intercept model, by restricted maximum likelihood."""

import math
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.special import chdtri, ndtri

from sitefold.arrays import Bools, Floats, Ints
from sitefold.models.fit import LEVEL, Fit, Parameter, uncentred
from sitefold.models.glm.linear import Products, least_squares, products
from sitefold.models.mixed.variance import (
    VarianceScale,
    critical_roots,
    degrees_of_freedom,
    identifiable,
    profile_limit,
    zero_note,
)
from sitefold.models.newton import Optimum, Point, inverse, maximise
from sitefold.models.response import LinearResponse
from sitefold.models.sample import Sample

_LARGEST_RATIO = 1e9


class _Restricted:
    """The REML log-likelihood as a function of ratio = sigma^2 / residual variance, from sums alone."""

    def __init__(self, sums: Products, counts: Ints) -> None:
        assert sums.sums is not None
        self.sizes = counts[counts > 0].astype(np.float64)
        self.totals = sums.sums[counts > 0][:, sums.used]
        gram = sums.used_gram
        self.within = gram - (self.totals.T / self.sizes) @ self.totals
        self.within[-1, -1] += 1e-14 * gram[-1, -1] + 1e-200  # An exact fit must not be singular.
        self.degrees = max(sums.rows - len(sums.active), 1)
        self.scale = VarianceScale(1 / float(self.sizes.mean()), 0.0, _LARGEST_RATIO)

    def gram(self, ratio: float) -> Floats:
        """Sums of products after each cluster's mean is given the weight that it deserves."""
        return self.within + (self.totals.T / (self.sizes * (1 + self.sizes * ratio))) @ self.totals

    def __call__(self, theta: Floats, curvature: bool = True) -> Point:
        ratio = self.scale.variance(theta[0])
        factor, singular = dpotrf(self.gram(ratio), lower=True)
        if singular:
            return Point(-math.inf, np.zeros(1), np.ones((1, 1)))
        shrink = 1 / (1 + self.sizes * ratio)
        precision = self.sizes * shrink
        # The deviance counts the log of each term's pivot once, and the residual's `degrees` times.
        counted = np.append(np.ones(len(factor) - 1), self.degrees)
        deviance = 2 * counted @ np.log(factor.diagonal()) - np.log(shrink).sum()
        deviance += self.degrees * (1 + math.log(2 * math.pi / self.degrees))
        whitened = shrink[:, None] * self.totals @ dtrtri(factor, lower=True)[0].T
        change = whitened.T @ whitened
        slope = precision.sum() - counted @ change.diagonal()
        bend = 2 * precision @ whitened**2 @ counted - precision @ precision
        bend -= (np.maximum.outer(counted, counted) * change**2).sum()
        stretch = ratio + self.scale.noise
        information = stretch * (bend * stretch + slope) / 2
        return Point(float(-deviance / 2), np.array([-slope * stretch / 2]), np.array([[information]]))


def fit_linear_mixed(
    sample: Sample, *, rows: Bools | None = None, start: Fit | None = None, inference: bool = True
) -> Fit:
    """y = intercept + X coef + offset + u + e, with one normal u for each cluster. Equals lme4's `lmer`.

    Assumes that u is unrelated to the predictors and to cluster size. `loglik` is the restricted
    log-likelihood, so it compares only models with the same predictors.
    """
    selection = sample.select(rows)
    sums = products(sample, selection, start, by_cluster=True)
    likelihood = _Restricted(sums, selection.counts)
    scale = likelihood.scale
    zero = np.array(scale.bounds[:1])
    optimum = Optimum(zero, likelihood(zero).loglik, np.ones((1, 1)), True, 0, 0.0, 0.0)
    if known := identifiable(selection.counts):
        found = maximise(likelihood, np.array([scale.position(0.1 + scale.noise)]), bounds=scale.bounds)
        optimum = found if found.loglik > optimum.loglik + 1e-9 else optimum

    ratio = scale.sigma(optimum.theta[0]) ** 2
    gram = likelihood.gram(ratio)
    coef, squares = least_squares(gram)
    variance = squares / likelihood.degrees
    response = LinearResponse(math.sqrt(ratio * variance), math.sqrt(variance))
    estimates = {"sigma": response.sigma, "icc": response.icc, "residual_sd": response.residual_sd}
    fields: dict[str, Any] = {}
    limits: list[tuple[float, ...]] = [(), (), ()]
    if inference:
        assert sums.sums is not None
        residuals = sums.sums[:, sums.used] @ np.append(-coef, 1)
        fields["posterior"] = response.posterior_of_sums(residuals, selection.counts)
        within = max(likelihood.degrees - len(likelihood.sizes) + 1, 1) if known else likelihood.degrees
        fields["degrees"] = degrees = degrees_of_freedom(sample, selection, sums.active, within)
        if known:
            limits = _intervals(likelihood, optimum, response, int(degrees[0]), within)
        else:
            degrees[:] = within
    covariance = variance * inverse(gram[:-1, :-1]) if inference else None
    return Fit(
        **uncentred(sample, sums.active, sums.coefficients(coef), covariance),
        loglik=optimum.loglik,
        response=response,
        optimiser=optimum.record("Newton, REML"),
        notes=optimum.notes + (() if ratio else (zero_note(selection.counts),)),
        extras=tuple(Parameter(*item, *ends) for item, ends in zip(estimates.items(), limits, strict=True)),
        memory=sums,
        **fields,
    )


def _intervals(
    likelihood: _Restricted, optimum: Optimum, response: LinearResponse, between: int, within: int
) -> list[tuple[float, ...]]:
    """For sigma, the ICC and the residual SD. The ICC's is a profile interval; sigma's follows from it."""
    scale, top = likelihood.scale, float(optimum.theta[0])

    def profile(position: float) -> tuple[float, float, bool]:
        point = likelihood(np.array([position]))
        return optimum.loglik - point.loglik, float(point.gradient[0]), True

    # Given the ratio, log sigma is still as uncertain as the log of the residual SD.
    further = float(ndtri((1 + LEVEL) / 2)) / math.sqrt(2 * likelihood.degrees)
    sigmas, iccs = [], []
    for sign, bound, root in zip((-1, 1), scale.bounds, critical_roots(between, between), strict=True):
        ratio = scale.sigma(profile_limit(profile, top, bound, root, top + sign / 2, tolerance=1e-4)) ** 2
        sigma = math.sqrt(ratio * least_squares(likelihood.gram(ratio))[1] / likelihood.degrees)
        if sigma > 0 and response.sigma > 0:
            sigma = response.sigma * math.exp(sign * math.hypot(math.log(sigma / response.sigma), further))
        sigmas.append(sigma)
        iccs.append(ratio / (1 + ratio))
    tails = chdtri(within, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return [tuple(sigmas), tuple(iccs), tuple((response.residual_sd * np.sqrt(within / tails)).tolist())]
