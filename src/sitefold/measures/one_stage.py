"""Calibration of risks within sites, by random-intercept models that keep every site."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from sitefold.arrays import Floats
from sitefold.measures.metric import Estimates, SiteEffects
from sitefold.measures.scored import Scored, divide
from sitefold.measures.within import average_sites
from sitefold.models.fit import Fit
from sitefold.models.random_intercept import fit_random_intercept
from sitefold.models.response import LogisticResponse
from sitefold.models.sample import Sample


def citl_within(scored: Scored) -> SiteEffects | None:
    """The intercept of logit P(event) = a + u + logit(prediction), with u ~ N(0, tau2) for each site."""
    scored = scored.once
    if (fitted := _fit(scored, np.empty((len(scored), 0)), scored.logit)) is None:
        return None
    fit, shift = fitted
    shift += fit.intercept
    risk = expit(scored.logit + shift[scored.sites.codes])
    effects = average_sites(scored, _one_step(scored, shift, risk, np.ones(1)))
    if effects is None or scored.people is not None:
        # The model takes the likeness of a patient's rows for a difference of sites.
        return effects
    sigma = _response(fit).sigma
    centre = fit.intercept + _reweighted_citl(scored, risk, sigma)
    return replace(effects, centre=centre, tau2=sigma**2, weight=1 / (effects.variance + sigma**2))


def slope_within(scored: Scored) -> SiteEffects | None:
    """The coefficient of logit(prediction) beside its site mean, with a random intercept for each site.

    The site mean keeps differences between sites out of the slope. Each site's score for the slope gives
    its own value, and from those come the spread and an interval with sites as the unit.
    """
    scored = scored.once
    sites = scored.sites
    means = sites.each_row(sites.mean(scored.logit))
    x = scored.logit - means
    X = np.array(np.broadcast_arrays(x, means)).T
    if np.abs(x).max() < 1e-9 or (fitted := _fit(scored, X, np.zeros(len(x)))) is None:
        return None
    fit, shift = fitted
    risk = expit(fit.linear_predictor(X) + shift[sites.codes])

    # What is left of x once the site's own intercept has taken its part.
    weight = scored.weighted(risk * (1 - risk))
    rest = x - sites.each_row(divide(sites.total(weight * x), sites.total(weight)))
    slope = float(fit.coef[0])
    by_site = _one_step(scored, np.full(sites.count, slope), risk, rest)
    if (effects := average_sites(scored, replace(by_site, pairs=by_site.size))) is None:
        return None
    return replace(effects, centre=slope + _reweighted_slope(scored, risk, x))


def _typical_weights(scored: Scored) -> Floats:
    """Each site's mean weight of a non-event and of an event. A site with few borrows from the others."""
    assert scored.weight is not None
    classes = scored.classes(scored.sites)
    total, count = (classes.total(values).reshape(-1, 2) for values in (scored.weight, scored.weight > 0))
    return np.asarray((total + 3 * divide(total.sum(axis=0), count.sum(axis=0))) / (count + 3))


def _among_known(scored: Scored, risk: Floats) -> tuple[Floats, Floats]:
    """The residual and the variance of each row as the unweighted fit saw it."""
    assert scored.weight is not None
    others, events = _typical_weights(scored)[scored.sites.codes].T
    known, sampled = scored.weight > 0, risk * others / (risk * others + (1 - risk) * events)
    return known * (scored.y - sampled), known * sampled * (1 - sampled)


def _reweighted_citl(scored: Scored, risk: Floats, sigma: float) -> float:
    """What the weights add to the unweighted fit. A small site's step is biased, so it counts for little."""
    if scored.weight is None:
        return 0.0
    sites, (residual, variance) = scored.sites, _among_known(scored, risk)
    information = sites.total(variance)
    weighted = divide(*(sites.total(scored.weighted(part)) for part in (scored.y - risk, risk * (1 - risk))))
    change = np.nan_to_num(weighted - divide(sites.total(residual), information))
    precision = information / (1 + sigma**2 * information)
    return float(precision @ (change * information / (information + 10)) / precision.sum())


def _reweighted_slope(scored: Scored, risk: Floats, x: Floats) -> float:
    """What the weights add to the unweighted fit, in which early events, at higher risks, are too common."""
    if scored.weight is None:
        return 0.0
    sites, (residual, variance) = scored.sites, _among_known(scored, risk)
    rest = x - sites.each_row(divide(sites.total(variance * x), sites.total(variance)))
    relative = scored.weight / _typical_weights(scored).ravel()[scored.classes(sites).codes]
    return float(np.nan_to_num(divide(((relative - 1) * residual) @ rest, variance @ rest**2)))


def _response(fit: Fit) -> LogisticResponse:
    assert isinstance(fit.response, LogisticResponse)
    return fit.response


def _fit(scored: Scored, X: Floats, offset: Floats) -> tuple[Fit, Floats] | None:
    """The fit and each site's predicted effect; None if the first coefficient has no finite estimate."""
    y, sites = scored.y, scored.sites
    codes = sites.codes
    if scored.weight is not None:
        # Rows with a known outcome are a case-control sample of their site, which shifts only its intercept.
        known = scored.weight > 0
        others, events = _typical_weights(scored).T
        offset = offset + sites.each_row(np.log(others / events))
        X, y, codes, offset = X[known], y[known], codes[known], offset[known]
    if not 0 < y.sum() < len(y):
        return None
    fit = fit_random_intercept(Sample(X, y, codes, offset), inference=False)
    if 0 in (*fit.separating, *fit.aliased):
        return None
    response = _response(fit)
    return fit, response.effects(response.posterior(fit.linear_predictor(X) + offset, y, codes, sites.count))[
        0
    ]


def _one_step(scored: Scored, start: Floats, risk: Floats, x: Floats) -> Estimates:
    """Each site's coefficient of `x` by one Newton step from `start`. It is finite even without events."""
    sites = scored.sites
    leverage = scored.weighted(risk * (1 - risk) * x**2)
    information = sites.total(leverage)
    information[information < 1e-12] = 0
    score = scored.weighted(x * (scored.y - risk))
    step = divide(sites.total(score), information)
    influence = (score - leverage * sites.each_row(step)) * sites.each_row(divide(1, information))
    se = np.sqrt(divide(1, information)) if scored.weight is None else None
    return Estimates(start + step, influence, information, leverage, se)
