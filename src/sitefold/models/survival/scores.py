"""The score residuals of a proportional hazards model, with Breslow's rule for ties."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.models.fit import Fit
from sitefold.models.robust import Clustering, Working, robust
from sitefold.models.sample import Sample
from sitefold.models.survival.causes import of_cause
from sitefold.models.survival.cox import risk_sets
from sitefold.models.survival.cox_likelihood import RiskSets
from sitefold.models.survival.episodes import in_episodes, of_episodes
from sitefold.models.weighting import as_fitted


def robust_hazards(fit: Fit, sample: Sample, known: Clustering, levels: Sequence[Ints]) -> Fit:
    """Each cause's fit, with intervals that respect the `levels`. The sample is without clusters."""
    parts, fits = in_episodes(sample), []
    cluster, top, *levels = (of_episodes(parts, codes) for codes in (known.cluster, known.top, *levels))
    for cause, own in enumerate([fit, *fit.rivals]):
        if own.covariance is None or not np.isfinite(own.covariance).all():
            fits.append(own)
            continue
        eta, variance = own.linear_predictor(parts.X), own.response.variance
        relative, sets = (
            np.exp(eta - eta.max()),
            risk_sets(parts, of_cause(parts, cause).y if cause else parts.y),
        )
        if known.posterior is None or not variance:
            working = _working(parts.X, sets, relative, parts.weight, None)
        else:
            observed, expected = 1 + variance * known.posterior[:, 2 * cause : 2 * cause + 2].T
            working = _working(
                parts.X, sets, relative * (observed / expected)[cluster], parts.weight, cluster
            )
            working = working.with_effects(cluster, variance)
        fits.append(robust(own, parts.X, working, top, levels))
    return replace(fits[0], rivals=tuple(fits[1:]))


def _working(
    X: Floats, sets: RiskSets, relative: Floats, weight: Floats | None, cluster: Ints | None
) -> Working:
    """`relative` is each row's relative hazard, times the mean frailty of its cluster."""
    status, place = sets.status, sets.slot // 2
    if weight is not None:
        jumps = np.bincount(place, status * weight) / _sizes(sets, relative * weight)
        weight = as_fitted(weight, status - relative * _borne(sets, jumps), cluster)
        status, relative = status * weight, relative * weight
    size = _sizes(sets, relative)
    jumps = np.bincount(place, status) / size
    expected = relative * _borne(sets, jumps)
    centring = np.empty(X.shape[::-1])
    for j, centre in enumerate(expected @ X / expected.sum()):
        # A score is measured from the mean of those at risk, which moves with time.
        mean = sets.among_those_at_risk(relative * (X[:, j] - centre))[0] / size * (jumps > 0)
        centring[j] = status * mean[place] - relative * _borne(sets, mean * jumps)
    return Working(status - expected, expected, centring=centring)


def _sizes(sets: RiskSets, relative: Floats) -> Floats:
    return np.where(sets.events > 0, np.maximum(sets.among_those_at_risk(relative)[0], 1e-300), 1)


def _borne(sets: RiskSets, by_time: Floats) -> Floats:
    return sets.borne(np.cumsum(by_time).repeat(2))
