"""Awkward clustered data sets, and a slow but sure log-likelihood to judge fits to them."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logsumexp


def awkward_data(seed, largest=50_000):
    """Sigma 0 to 6, prevalence down to 0.5%, clusters of 1 to `largest` rows, column scales 1e-4 to 1e6."""
    rng = np.random.default_rng(seed)
    clusters = int(np.exp(rng.uniform(np.log(3), np.log(400))))
    typical = np.exp(rng.uniform(0, np.log(3000 / clusters)))
    sizes = np.ceil(typical * rng.lognormal(0, rng.choice([0, 0.5, 1.2]), clusters)).astype(int)
    if rng.random() < 0.06:
        sizes[0] = largest if rng.random() < 0.4 else largest // 8
    groups = rng.permutation(np.repeat(np.arange(clusters), sizes.clip(1, largest)))
    kinds = [
        lambda: rng.standard_normal(len(groups)),
        lambda: rng.lognormal(0, 1, len(groups)) / 2,
        lambda: rng.random(len(groups)) < rng.uniform(0.05, 0.5),
        lambda: rng.standard_normal(clusters)[groups],
        lambda: 0.8 * rng.standard_normal(clusters)[groups] + 0.5 * rng.standard_normal(len(groups)),
    ]
    X = np.column_stack([kinds[kind]() for kind in rng.integers(len(kinds), size=rng.integers(1, 6))])
    sigma = rng.choice([0, rng.uniform(0, 1), rng.uniform(1, 6), 6], p=[0.15, 0.35, 0.4, 0.1])
    eta = X @ rng.normal(0, 0.6, X.shape[1]) + sigma * rng.standard_normal(clusters)[groups]
    prevalence = np.exp(rng.uniform(np.log(0.005), np.log(0.5)))
    eta += brentq(lambda shift: expit(eta + shift).mean() - prevalence, -200, 200)
    y = (rng.random(len(groups)) < expit(eta)).astype(float)
    y[eta.argmax()] = 1
    scales = 10 ** rng.uniform(-4, 6, X.shape[1])
    return (X + rng.choice([0, 20], X.shape[1])) * scales, y, groups


def posterior_grid(eta, y, groups, sigma, points=241):
    """Evenly spaced effects (cluster by point) that span each posterior, and the log integrand there."""

    def height(effects):
        logits = eta + effects[groups]
        rows = np.bincount(groups, y * logits - np.logaddexp(0, logits))
        return rows - (effects / sigma) ** 2 / 2 - np.log(2 * np.pi * sigma**2) / 2

    def bisect(is_above, low, high):
        for _ in range(32):
            middle = (low + high) / 2
            above = is_above(middle)
            low, high = np.where(above, middle, low), np.where(above, high, middle)
        return low

    far = np.full(groups.max() + 1, min(sigma**2 * len(y), 1000))
    mode = bisect(lambda u: np.bincount(groups, y - expit(eta + u[groups])) > u / sigma**2, -far, far)
    floor = height(mode) - 28
    ends = [bisect(lambda u: height(u) > floor, mode, mode + side * 8 * sigma) for side in (-1, 1)]
    effects = np.linspace(*ends, max(points, int(30 * sigma)))
    return effects.T, np.column_stack([height(at) for at in effects])


def accurate_loglik(eta, y, groups, sigma):
    if sigma < 1e-6:
        return np.sum(y * eta - np.logaddexp(0, eta))
    effects, heights = posterior_grid(eta, y, groups, sigma)
    return np.sum(logsumexp(heights, axis=1) + np.log(effects[:, 1] - effects[:, 0]))
