"""Marginal and conditional predictions against direct integration."""

import numpy as np
import pytest
from awkward import awkward_data, posterior_grid
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from sitefold.models.response import LinearResponse, LogisticResponse


@pytest.mark.parametrize(
    ("eta", "sigma", "expected"),
    [
        (-2.0, 1.0, [0.119203, 0.151359, 0.155463]),
        (-2.0, 2.0, [0.119203, 0.214925, 0.224800]),
        (-5.0, 2.0, [0.006693, 0.037734, 0.032248]),
    ],
)
def test_zero_zeger_and_integral(eta, sigma, expected):
    response = LogisticResponse(sigma)
    risks = [method(np.array([eta]))[0] for method in (response.at_zero, response.zeger, response.marginal)]
    assert_allclose(risks, expected, atol=1e-6)


@pytest.mark.parametrize("sigma", [0, 1e-6, 0.05, 0.4, 0.8, 1.3, 2.5, 6, 20])
def test_marginal_risk_is_the_integral(sigma):
    eta, scores = np.linspace(-30, 30, 301), np.linspace(-10, 10, 2001)
    expected = expit(eta[:, None] + sigma * scores) @ softmax(-(scores**2) / 2)
    assert_allclose(LogisticResponse(sigma).marginal(eta), expected, rtol=0, atol=1e-9)


def test_risks_stay_inside_zero_and_one_and_ignore_other_rows():
    response, eta = LogisticResponse(1.5), np.array([-1e9, -800, 0.3, 800, 1e9])
    known = np.zeros(5, int)
    posterior = response.posterior(eta, np.array([1.0, 0, 1, 1, 0]), known, 1)
    for risks in (response.marginal(eta), response.at_zero(eta), response.conditional(eta, posterior, known)):
        assert ((risks > 0) & (risks < 1)).all()
    assert_array_equal(response.marginal(eta[2:3]), response.marginal(eta)[2:3])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("sigma", [0.2, 1, 5])
def test_conditional_risk_is_the_posterior_mean(seed, sigma):
    _, y, groups = awkward_data(seed, largest=2000)
    eta, response = np.random.default_rng(seed).normal(-2, 1, len(y)), LogisticResponse(sigma)
    effects, heights = posterior_grid(eta, y, groups, sigma)
    weights = softmax(heights, axis=1)
    posterior = response.posterior(eta, y, groups, len(effects))
    expected = (expit(eta[:, None] + effects[groups]) * weights[groups]).sum(axis=1)
    assert_allclose(response.conditional(eta, posterior, groups), expected, rtol=0, atol=2e-6)
    mean = (effects * weights).sum(axis=1)
    sd = np.sqrt(((effects - mean[:, None]) ** 2 * weights).sum(axis=1))
    assert_allclose(response.effects(posterior), [mean, sd], atol=2e-4)


@pytest.mark.parametrize("rows", [0, 3])
@pytest.mark.parametrize("response", [LogisticResponse(2.0), LogisticResponse(0.0), LinearResponse(2.0, 1.0)])
def test_a_cluster_without_rows_keeps_the_prior(response, rows):
    posterior = response.posterior(np.zeros(rows), np.ones(rows), np.ones(rows, int), 3)
    eta = np.array([-2.0, 1.0])
    assert_allclose(
        response.conditional(eta, posterior, np.array([0, 2])), response.marginal(eta), atol=1e-12
    )
    assert_allclose(response.effects(posterior)[1][[0, 2]], response.sigma, atol=1e-6)
