"""Data with nested intercepts or random slopes, and slow but sure integrals to judge fits to them."""

import numpy as np
import pandas as pd
from scipy import special
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq, minimize


def visits(seed=0, countries=4, sites=16, patients=30, each=4, slope_sd=0.5):
    """Visits in patients, in sites, in countries. The effect of x differs by site."""
    rng = np.random.default_rng(seed)
    patient = np.repeat(np.arange(sites * patients), each)
    site, n = patient // patients, len(patient)
    x, z, country = rng.normal(size=n), rng.normal(size=n), site % countries
    eta = -0.8 + (0.8 + rng.normal(0, slope_sd, sites)[site]) * x + 0.5 * z + rng.normal(0, 0.7, sites)[site]
    eta += rng.normal(0, 1.2, sites * patients)[patient] + np.linspace(-0.8, 0.8, countries)[country]
    event_time = rng.exponential(20 * np.exp(-eta / 2))
    end = rng.uniform(5, 40, n)
    return pd.DataFrame(
        {
            "country": np.char.add("c", country.astype(str)),
            "site": np.char.add("s", site.astype(str)),
            "patient": patient,
            "day": np.tile(np.arange(each) * 50.0, sites * patients) + rng.integers(10, size=n),
            "x": x,
            "z": z,
            "y": 1 * (rng.random(n) < special.expit(eta)),
            "value": eta + rng.normal(size=n),
            "days": np.minimum(event_time, end).round(1),
            "dead": 1 * (event_time <= end),
        }
    )


def covariance_of(sigmas, correlations):
    correlation = np.eye(len(sigmas))
    correlation[np.tril_indices(len(sigmas), -1)] = correlations
    return (correlation + np.tril(correlation, -1).T) * np.outer(sigmas, sigmas)


def slopes_loglik(eta, y, groups, Z, covariance):
    """Z has a column of ones. Each cluster gets an even grid along its posterior's axes."""
    scale = np.sqrt(covariance.diagonal()) + 1e-100
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    loadings = Z @ (scale[:, None] * vectors * np.sqrt(values.clip(0)))
    loadings = loadings[:, values > min(1e-9, values[-1] / 2)] if values.any() else loadings[:, :1]
    points = {1: 1201, 2: 151, 3: 51}[loadings.shape[1]]
    return sum(
        _cluster(eta[rows], 2 * y[rows] - 1, loadings[rows], points)
        for rows in map(np.flatnonzero, groups == np.unique(groups)[:, None])
    )


def _cluster(eta, sign, loadings, points):
    def height(z):
        return special.log_expit(sign * (eta + z @ loadings.T)).sum(axis=-1) - (z**2).sum(axis=-1) / 2

    def slope(z):
        return z - (sign * special.expit(-sign * (eta + loadings @ z))) @ loadings

    size = loadings.shape[1]
    mode = minimize(lambda z: -height(z), np.zeros(size), jac=slope).x
    risk = special.expit(eta + loadings @ mode)
    axes, floor = np.linalg.eigh((loadings.T * risk * (1 - risk)) @ loadings)[1].T, height(mode) - 25
    ends = [
        [1.2 * brentq(lambda t, way=way: height(mode + t * way) - floor, 0, far) for far in (-9, 9)]
        for way in axes
    ]
    lines = [np.linspace(*each, points) for each in ends]
    grid = mode + np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, size) @ axes
    heights = np.concatenate(
        [height(part) for part in np.array_split(grid, len(grid) * len(eta) // 2_000_000 + 1)]
    )
    return special.logsumexp(heights) + sum(
        np.log((line[1] - line[0]) / np.sqrt(2 * np.pi)) for line in lines
    )


def nested_loglik(eta, y, outer, inner, sigmas):
    """Each inner cluster's likelihood on a lattice, smoothed by its effect, and then integrated over the outer one."""
    inner = pd.factorize(outer * (inner.max() + 1) + inner)[0]
    reach = 8 * max(sigmas[0], 0.1)
    shifts, lattice = (
        np.arange(-far, far + 0.1, step) for far, step in ((reach, 0.1), (reach + 8 * sigmas[1] + 1, 0.04))
    )
    heights = np.array([np.bincount(inner, special.log_expit((2 * y - 1) * (eta + t))) for t in lattice])
    if sigmas[1] > 0.06:
        kernel = (
            np.exp(-(((lattice - shifts[:, None]) / sigmas[1]) ** 2) / 2)
            * 0.04
            / sigmas[1]
            / np.sqrt(2 * np.pi)
        )
        smooth = np.log(kernel @ np.exp(heights - heights.max(axis=0)) + 1e-300) + heights.max(axis=0)
    else:
        z, weights = np.polynomial.hermite_e.hermegauss(15)
        near = CubicSpline(lattice, heights)(shifts[:, None] + sigmas[1] * z)
        smooth = special.logsumexp(near, axis=1, b=weights[:, None] / weights.sum())
    home = np.zeros(inner.max() + 1, int)
    home[inner] = pd.factorize(outer)[0]
    z = np.linspace(-8, 8, 6001)
    totals = CubicSpline(shifts, np.array([np.bincount(home, each) for each in smooth]))(sigmas[0] * z)
    return (
        special.logsumexp(totals - z[:, None] ** 2 / 2, axis=0) + np.log((z[1] - z[0]) / np.sqrt(2 * np.pi))
    ).sum()


def loglik_of(model, X, y, groups):
    """At a `MixedLogistic`'s estimates."""
    eta = model.intercept_ + X @ model.coef_
    if np.ndim(groups) == 2:
        return nested_loglik(eta, y, *groups.T, model.sigmas_)
    Z = np.column_stack([np.ones(len(y)), X[:, model.slopes or []]])
    return slopes_loglik(eta, y, groups, Z, covariance_of(model.sigmas_, model.correlations_))


def awkward_effects(seed):
    """X, y, groups, slopes and the outcome without its link. SDs of 0 to 4, rare events, odd scales and sizes."""
    rng = np.random.default_rng(seed)
    slopes = list(range(rng.choice(3, p=[0.45, 0.45, 0.1])))
    rows = 300 if len(slopes) == 2 else 1200
    clusters = int(np.exp(rng.uniform(np.log(3), np.log(rows / 6))))
    typical = np.exp(rng.uniform(0, np.log(rows / clusters)))
    sizes = np.ceil(typical * rng.lognormal(0, rng.choice([0, 0.5, 1.2]), clusters)).astype(int).clip(1, 600)
    groups = rng.permutation(np.repeat(np.arange(clusters), sizes))
    kinds = [
        lambda: rng.standard_normal(len(groups)),
        lambda: rng.lognormal(0, 0.7, len(groups)),
        lambda: rng.random(len(groups)) < rng.uniform(0.1, 0.5),
        lambda: 0.8 * rng.standard_normal(clusters)[groups] + 0.5 * rng.standard_normal(len(groups)),
        lambda: rng.standard_normal(clusters)[groups],
    ]
    X = np.column_stack([kinds[rng.integers(4 + (j > 1))]() for j in range(rng.integers(2, 5))]).astype(float)
    sds = [rng.choice([0, rng.uniform(0, 1), rng.uniform(1, 4)], p=[0.2, 0.45, 0.35]) for _ in range(3)]
    effects = rng.standard_normal((3, clusters))
    if rng.random() < 0.2:
        effects[1] = rng.choice([-1, 1]) * effects[0]
    eta = X @ rng.normal(0, 0.6, X.shape[1]) + sds[0] * effects[0, groups]
    eta += sum(sds[j + 1] / 3 * effects[j + 1, groups] * X[:, j] for j in slopes)
    if not slopes:
        outer = rng.integers(rng.integers(2, max(clusters // 2, 3)), size=clusters)[groups]
        eta, groups = eta + sds[1] * effects[1, outer], np.column_stack([outer, groups])
    prevalence = np.exp(rng.uniform(np.log(0.02), np.log(0.5)))
    eta += brentq(lambda shift: special.expit(eta + shift).mean() - prevalence, -200, 200)
    y = (rng.random(len(eta)) < special.expit(eta)).astype(float)
    y[eta.argmax()], y[eta.argmin()] = 1, 0
    X = (X + rng.choice([0, 20], X.shape[1])) * 10 ** rng.uniform(-4, 6, X.shape[1])
    return X, y, groups, slopes, eta + rng.normal(0, 10 ** rng.uniform(-2, 0.5), len(eta))
