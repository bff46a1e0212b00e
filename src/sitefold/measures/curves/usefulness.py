"""The share of sites in which a model's true net benefit beats treating all and treating none.

At threshold t, a model beats treating none where the flagged patients' risk is above t, and treating all
where the other patients' risk is below t. Counting the sites where that is seen would mostly count the noise
of small sites. So each of the two risks is given a beta distribution over sites, fitted by moments.
"""

import numpy as np
from scipy.special import betainc, expit, logit, ndtri

from sitefold.arrays import Floats
from sitefold.measures.groups import divide

# A Fibonacci lattice stands in for random draws of two standard normal variables.
_NORMALS = ndtri((np.outer([1, 144], np.arange(233)) % 233 + 0.5) / 233)
_LEAST_CORRELATION = 1e-4
# A site that would be expected to have this many patients on one side of the threshold, yet has none.
_MISSED = 3.0


def useful_share(thresholds: Floats, by_site: Floats, products: Floats, level: float) -> Floats:
    """The estimate, lower and upper limit (3, thresholds), from the counts that `decisions.Counts` describes.

    The estimate is the mean over sites of the chance that the model is useful there, given all the data. It
    becomes the observed share as sites grow. The interval is for the population of sites.
    """
    if by_site.shape[1] < 3:
        return np.full((3, len(thresholds)), np.nan)
    t = thresholds[:, None]
    rows = by_site[0, :, 2:].sum(axis=1)
    chances, draws, two_sided = [], [], np.ones(by_site.shape[:2], bool)
    for side in (np.eye(2, 4), np.eye(2, 4, 2) - np.eye(2, 4)):
        others, events = np.moveaxis(np.maximum(by_site @ side.T, 0), 2, 0)
        size = np.where(others + events > 1e-9, others + events, 0)
        two_sided &= (size > 0) | (rows * size.sum(axis=1, keepdims=True) / rows.sum() < _MISSED)
        two_sided &= size.any(axis=1, keepdims=True)
        design_effect = _design_effect(events.sum(axis=1), size.sum(axis=1), side @ products @ side.T)
        events, size = events / design_effect, size / design_effect
        mean, correlation, drawn_mean, drawn_correlation = _fit_beta(events, size)
        prior = 1 / correlation - 1
        chances.append(betainc(mean * prior + events, (1 - mean) * prior + np.maximum(size - events, 0), t))
        prior = 1 / drawn_correlation - 1
        draws.append(betainc(drawn_mean * prior, (1 - drawn_mean) * prior, t))

    # Flagged patients have the higher risk, so the two ways to fail exclude each other.
    estimate = (np.maximum(chances[1] - chances[0], 0) * two_sided).mean(axis=1)
    shares = np.maximum(draws[1] - draws[0], 0) * two_sided.mean(axis=1, keepdims=True)
    lower, upper = np.quantile(shares, [(1 - level) / 2, (1 + level) / 2], axis=1, method="hazen")
    return np.array([estimate, np.minimum(lower, estimate), np.maximum(upper, estimate)])


def _design_effect(events: Floats, size: Floats, products: Floats) -> Floats:
    """How far weights and repeated people raise the variance of one side's risk above the binomial."""
    risk = np.nan_to_num(divide(events, size))
    residual = np.column_stack([-risk, 1 - risk])
    variance = np.einsum("ti,tij,tj->t", residual, products, residual)
    return np.asarray(np.fmax(divide(variance, size * risk * (1 - risk)), 1)[:, None])


def _fit_beta(events: Floats, size: Floats) -> tuple[Floats, ...]:
    """The mean and intraclass correlation at each threshold, and draws from their confidence distribution."""

    def total(values: Floats) -> Floats:
        return np.asarray(values.sum(axis=1, keepdims=True))

    seen = size > 0
    noise = 1 / np.maximum(size, 1)
    risk = np.where(seen, divide(events, size), 0)
    correlation = np.full((len(size), 1), 0.02)
    for _ in range(4):
        weight = seen / (correlation + (1 - correlation) * noise)
        rows = total(weight) + 1e-9
        # Half an event and half a non-event keep the mean off the bounds.
        mean = (total(weight * risk) / rows * total(size) + 0.5) / (total(size) + 1)
        squared = total(weight**2) + 1e-9
        df = np.maximum(rows**2 / squared - 1, 1)
        scatter = total(weight**2 * (risk - mean) ** 2) / squared / (mean * (1 - mean)) * (df + 1) / df
        typical = np.minimum(total(weight**2 * noise) / squared, 0.99)
        correlation = np.clip((scatter - typical) / (1 - typical), _LEAST_CORRELATION, 0.9)

    terms = weight**2 * ((risk - mean) ** 2 / (mean * (1 - mean)) - scatter) / squared
    df = np.fmax(np.fmin(df, divide(2 * scatter**2, total(terms**2))), 1)
    drawn = (np.maximum(scatter, typical) * df / _chi_square(df, _NORMALS[0]) - typical) / (1 - typical)
    drawn = np.clip(drawn, _LEAST_CORRELATION, 0.9)
    variance = (drawn + (1 - drawn) * typical) / (correlation + (1 - correlation) * typical) / (rows + 1)
    drawn_mean = expit(logit(mean) + _NORMALS[1] * np.sqrt(variance / (mean * (1 - mean))))
    # For one site's posterior, the doubt about the mean and the correlation counts as more spread.
    correlation = np.minimum((drawn + variance).mean(axis=1, keepdims=True), 0.9)
    return mean, correlation, np.clip(drawn_mean, 1e-9, 1 - 1e-9), drawn


def _chi_square(df: Floats, normal: Floats) -> Floats:
    """Wilson and Hilferty's approximation to the quantiles that match standard normal ones."""
    root: Floats = np.maximum(1 - 2 / (9 * df) + normal * np.sqrt(2 / (9 * df)), 0.01)
    return df * root**3
