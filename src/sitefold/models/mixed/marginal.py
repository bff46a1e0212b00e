"""Population-averaged coefficients of a random-intercept logistic model."""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from sitefold.arrays import Floats
from sitefold.models.fit import Fit, uncentring
from sitefold.models.newton import independent, inverse
from sitefold.models.response import LogisticResponse
from sitefold.models.sample import Sample

_NUDGE = 1e-4


def marginal_coefficients(fit: Fit, X: Floats) -> Fit:
    """The least-squares line through the logits of the marginal risks at the rows of X (Hedeker et al. 2018).

    These describe the population, as GEE's coefficients do, and depend on the distribution of X. Standard
    errors are by the delta method; GLMMadaptive simulates both them and the integral. The line only
    approximates the marginal risk, so predict with `fit` itself. Other models' coefficients are marginal
    already.
    """
    if not (isinstance(fit.response, LogisticResponse) and fit.response.clustered):
        return fit
    eta, sigma = fit.linear_predictor(X), fit.response.sigma

    def logits(shift: float = 0.0, widen: float = 0.0) -> Floats:
        return np.asarray(logit(LogisticResponse(sigma * (1 + widen)).marginal(eta + shift)))

    sample = Sample(X, eta)
    gram = sample.terms.gram(np.ones(sample.n))
    active = independent(gram)
    projection = uncentring(sample, active) @ inverse(gram[np.ix_(active, active)])
    estimate = projection @ sample.terms.dot(logits())[active]
    covariance = None
    if fit.covariance is not None and fit.sigma_covariance is not None:
        by_coef = sample.terms.gram((logits(_NUDGE) - logits(-_NUDGE)) / (2 * _NUDGE))
        by_coef[:, 1:] += np.outer(by_coef[:, 0], sample.centre)
        by_sigma = sample.terms.dot((logits(widen=_NUDGE) - logits(widen=-_NUDGE)) / (2 * _NUDGE * sigma))
        jacobian = projection @ np.column_stack([by_coef, by_sigma])[active]
        joint = np.vstack(
            [np.column_stack([fit.covariance, fit.sigma_covariance[:-1]]), fit.sigma_covariance]
        )
        covariance = jacobian @ joint @ jacobian.T
    return replace(
        fit,
        intercept=float(estimate[0]),
        coef=estimate[1:],
        covariance=covariance,
        response=LogisticResponse(0.0),
        aliased=tuple((np.setdiff1d(np.arange(sample.p + 1), active) - 1).tolist()),
        extras=(),
        posterior=None,
        sigma_covariance=None,
        missing_information=None,
        memory=None,
    )
