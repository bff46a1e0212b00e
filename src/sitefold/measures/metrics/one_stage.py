"""Calibration of risks within sites, by random-intercept models that keep every site."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from sitefold.arrays import Floats, Ints
from sitefold.measures.groups import divide
from sitefold.measures.inference.within import average_sites
from sitefold.measures.metric import Estimates, SiteEffects
from sitefold.measures.scored import Scored
from sitefold.models.fit import Fit
from sitefold.models.mixed.mixed_logistic import fit_mixed_logistic
from sitefold.models.response import LogisticResponse
from sitefold.models.sample import Sample

_THINNED_ROWS = 400_000


def citl_within(scored: Scored) -> SiteEffects | None:
    """The intercept of logit P(event) = a + u + logit(prediction), with u ~ N(0, tau2) for each site."""
    scored = scored.once
    if (fitted := _fit(scored, np.empty((len(scored), 0)), scored.logit, inference=True)) is None:
        return None
    fit, shift = fitted
    shift += fit.intercept
    risk = expit(scored.logit + shift[scored.sites.codes])
    effects = average_sites(scored, _one_step(scored, shift, risk, np.ones(1)))
    if effects is None or scored.people is not None:
        # The model takes the likeness of a patient's rows for a difference of sites.
        return effects
    sigma = _response(fit).sigma
    # In tiny sites the one-step values scatter less than the intercept does.
    least = 0.0 if fit.covariance is None else float(fit.covariance[0, 0])
    weight = 1 / (effects.variance + sigma**2)
    return replace(
        effects, centre=fit.intercept, tau2=sigma**2, share=weight / weight.sum(), least_variance=least
    )


def slope_within(scored: Scored) -> SiteEffects | None:
    """The mean of the sites' slopes, each of them one Newton step from a slope that is common to all.

    That is the coefficient of logit(prediction) in a random-intercept model which also holds its site mean, to
    keep differences between sites out of the slope.
    """
    scored = scored.once
    if not (usable := scored.outcome.family.has_link(scored)).all():
        return slope_within(scored.take(usable)) if usable.any() else None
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
    if not (known := by_site.size > 0).any():
        return None
    # At the fit the steps would cancel, but for the sites' estimated intercepts, which in tiny sites bias them all.
    bias = np.average(by_site.value[known], weights=by_site.size[known]) - slope
    return average_sites(scored, replace(by_site, value=by_site.value - bias))


def _thinned(scored: Scored, weight: Floats) -> tuple[Ints, Ints, int]:
    """Copies of a weighted sample that need no weights: their rows, each row's copy, and how many there are.

    Keeping a row with chance weight / (a control's weight) leaves those who would have been followed to the
    horizon whatever their outcome, which is a random sample of each site. Copies average out the chance.
    """
    sites, controls = scored.sites, (scored.y == 0) & (weight > 0)
    # Where a site has no control, its own weights would depend on how its outcomes fell.
    usual = weight[controls].mean() if controls.any() else 1.0
    largest = np.maximum(sites.span(weight)[1], usual * (sites.total(controls) == 0))
    copies = int(np.clip(_THINNED_ROWS // len(weight), 2, 20))
    known = np.flatnonzero(weight)
    known = known[
        np.lexsort([values[known] for values in (scored.prediction, weight, scored.y, sites.codes)])
    ]
    draws = (np.random.default_rng(0).random(len(known)) + np.arange(copies)[:, None] / copies) % 1
    copy, place = np.nonzero(draws < weight[known] / largest[sites.codes[known]])
    return known[place], copy, copies


def _response(fit: Fit) -> LogisticResponse:
    assert isinstance(fit.response, LogisticResponse)
    return fit.response


def _fit(scored: Scored, X: Floats, offset: Floats, inference: bool = False) -> tuple[Fit, Floats] | None:
    """The fit and each site's predicted effect; None if the first coefficient has no finite estimate."""
    y, sites = scored.y, scored.sites
    codes, copies, worth = sites.codes, 1, 1.0
    weight = scored.weight if scored.sampled else None
    if weight is not None:
        seen = weight > 0
        X, y, codes, offset, weight = X[seen], y[seen], codes[seen], offset[seen], weight[seen]
    elif scored.weight is not None:
        rows, copy, copies = _thinned(scored, scored.weight)
        X, y, codes, offset = X[rows], y[rows], codes[rows] + copy * sites.count, offset[rows]
        # The copies together tell as much as the weighted rows do.
        worth = len(rows) * float(scored.weight @ scored.weight) / max(scored.weight.sum() ** 2, 1e-300)
    if not 0 < y.sum() < len(y):
        return None
    fit = fit_mixed_logistic(Sample(X, y, codes, offset, weight=weight), inference=inference, posterior=False)
    if 0 in (*fit.separating, *fit.aliased):
        return None
    if fit.covariance is not None:
        fit = replace(fit, covariance=fit.covariance * worth)
    response = _response(fit)
    posterior = response.posterior(fit.linear_predictor(X) + offset, y, codes, copies * sites.count, weight)
    return fit, response.effects(posterior)[0].reshape(copies, -1).mean(axis=0)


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
