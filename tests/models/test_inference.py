"""Intervals, marginal coefficients and the assumption checks."""

import numpy as np
import pytest
from awkward import accurate_loglik
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.special import expit

from sitefold.models.glm.gee import fit_gee_logistic
from sitefold.models.mixed.assumptions import check_assumptions
from sitefold.models.mixed.linear_mixed import fit_linear_mixed
from sitefold.models.mixed.marginal import marginal_coefficients
from sitefold.models.mixed.random_intercept import fit_random_intercept
from sitefold.models.mixed.variance import critical_roots
from sitefold.models.sample import Sample

MIXED = pytest.mark.parametrize("fit_model", [fit_random_intercept, fit_linear_mixed])


def draw(seed, fit_model, clusters, by_size=0.0, by_mean=0.0):
    """Intercept -1, one predictor with coefficient 1, and sigma 0.8."""
    rng = np.random.default_rng(seed)
    log_size, centres, noise = rng.standard_normal((3, clusters))
    groups = np.repeat(np.arange(clusters), np.ceil(40 * np.exp(log_size / 2)).astype(int))
    x = centres[groups] / 2 + rng.standard_normal(len(groups))
    eta = x - 1 + (0.8 * noise + by_size * log_size + by_mean * centres)[groups]
    y = (
        eta + rng.standard_normal(len(x))
        if fit_model is fit_linear_mixed
        else rng.random(len(x)) < expit(eta)
    )
    return Sample(x[:, None], y.astype(float), groups)


@MIXED
def test_intervals_cover_with_six_clusters(fit_model):
    covered = []
    for seed in range(500):
        fit = fit_model(draw(seed, fit_model, 6))
        table, sigma = fit.table(["x"]), fit.extras[0]
        covered.append(
            [*((table["lower"] < [-1, 1]) & (table["upper"] > [-1, 1])), sigma.lower < 0.8 < sigma.upper]
        )
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.03)


def test_the_interval_for_sigma_follows_the_profile_likelihood():
    data = draw(1, fit_random_intercept, 8)
    fit = fit_random_intercept(Sample(np.empty((data.n, 0)), data.y, data.groups))
    for sigma, root in zip(fit.extras[0][2:], critical_roots(8, 7), strict=True):
        best = minimize_scalar(
            lambda a, s=sigma: -accurate_loglik(np.full(data.n, a), data.y, data.groups, s), tol=1e-3
        )
        assert np.sqrt(2 * (fit.loglik + best.fun)) == pytest.approx(root, abs=0.01)


def test_marginal_coefficients_agree_with_gee():
    sample = draw(0, fit_random_intercept, 400)
    fit = fit_random_intercept(sample)
    marginal, gee = marginal_coefficients(fit, sample.X).table(["x"]), fit_gee_logistic(sample).table(["x"])
    assert fit.coef[0] > marginal["estimate"][1] + 0.08
    assert_allclose(marginal["estimate"], gee["estimate"], atol=0.02)
    assert_allclose(marginal["se"], gee["se"], rtol=0.1)


@MIXED
@pytest.mark.parametrize(
    ("fault", "expected"), [({}, [0.05, 0.05]), ({"by_size": 0.8}, [1, 0.05]), ({"by_mean": 0.8}, [0.05, 1])]
)
def test_each_check_finds_its_own_fault(fit_model, fault, expected):
    samples = [draw(seed, fit_model, 30, **fault) for seed in range(150)]
    p_values = np.array([check_assumptions(sample, fit_model(sample))["p_value"] for sample in samples])
    assert_allclose((p_values < 0.05).mean(axis=0), expected, atol=0.06)


@MIXED
def test_a_remedy_in_the_model_leaves_nothing_to_check(fit_model):
    data = draw(0, fit_model, 30, by_size=1, by_mean=1)
    remedies = np.column_stack([np.log(data.sizes), np.bincount(data.groups, data.X[:, 0]) / data.sizes])
    sample = Sample(np.column_stack([data.X, remedies[data.groups]]), data.y, data.groups)
    table = check_assumptions(sample, fit_model(sample))
    assert table["p_value"].isna().all()
    assert table["note"].str.contains("already has it").all()
