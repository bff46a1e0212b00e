"""Fits that other tools get wrong, refuse, or fail to explain."""

from functools import partial

import numpy as np
import pytest
from awkward import accurate_loglik, awkward_data
from numpy.testing import assert_allclose
from scipy.special import expit

from sitefold.models.glm.firth import fit_firth
from sitefold.models.glm.gee import fit_gee_linear, fit_gee_logistic
from sitefold.models.glm.linear import fit_linear
from sitefold.models.glm.logistic import fit_logistic
from sitefold.models.glm.losses import LogLoss, SquaredError
from sitefold.models.glm.penalised import fit_penalised
from sitefold.models.mixed.linear_mixed import fit_linear_mixed
from sitefold.models.mixed.random_intercept import fit_random_intercept
from sitefold.models.sample import Sample

Binary = [fit_logistic, fit_firth, fit_random_intercept, fit_gee_logistic]
EVERY = [*Binary, fit_linear, fit_linear_mixed, fit_gee_linear]


def sites_of_twenty(events):
    y = np.concatenate([np.arange(20) < count for count in events]).astype(float)
    return y, np.repeat(np.arange(len(events)), 20)


def ordinary(rows=400, columns=3):
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(rows, columns)), rng.integers(10, size=rows)
    return X, (rng.random(rows) < expit(X[:, 0] - 1 + rng.normal(size=10)[groups])).astype(float), groups


def predictions(fit, X):
    return fit.response.marginal(fit.linear_predictor(X))


def test_an_unseen_site_gets_the_integral_and_not_a_zero_effect():
    y, groups = sites_of_twenty([0, 1, 1, 2, 3, 5, 10, 15])
    fit = fit_random_intercept(Sample(np.empty((160, 0)), y, groups))
    assert_allclose(
        [fit.intercept, fit.response.sigma, fit.loglik], [-1.72315, 1.56273, -70.35775], atol=2e-5
    )
    eta = np.array([fit.intercept])
    assert_allclose(
        [fit.response.at_zero(eta), fit.response.marginal(eta)], [[0.15147], [0.22852]], atol=1e-5
    )


def test_identical_sites_give_sigma_zero_as_a_plain_result():
    y, groups = sites_of_twenty([5] * 4)
    fit = fit_random_intercept(Sample(np.empty((80, 0)), y, groups))
    assert (fit.response.sigma, fit.optimiser.converged) == (0, True)
    assert fit.intercept == pytest.approx(-1.098612, abs=1e-6)
    assert predictions(fit, np.empty((1, 0))) == pytest.approx(0.25)
    assert "valid fit" in fit.notes[0]
    assert fit.extras[0].lower == 0 < fit.extras[0].upper < 3
    assert fit_linear_mixed(Sample(np.empty((80, 0)), y, groups)).response.sigma == 0


@pytest.mark.parametrize("fit_model", Binary)
def test_a_separating_column_is_named_and_risks_stay_moderate(fit_model):
    y, groups = sites_of_twenty([4, 6, 8, 10])
    X = np.column_stack([np.sin(np.arange(80)), np.arange(80) % 20 == 19])
    fit = fit_model(Sample(X, y, groups))
    assert fit.separating == (1,)
    assert "separate" in fit.notes[0]
    assert 0.01 < predictions(fit, X).min() < predictions(fit, X).max() < 0.6


def test_firth_matches_the_closed_form_under_separation():
    y, _ = sites_of_twenty([4, 6, 8, 10])
    fit = fit_firth(Sample((np.arange(80) % 20 == 19)[:, None].astype(float), y))
    assert_allclose([fit.intercept, *fit.coef], [-0.531660, -1.665565], atol=1e-6)


@pytest.mark.parametrize(
    ("rule", "expected"), [(lambda X: X[:, 2] > 0.3, (2,)), (lambda X: X[:, 1] + X[:, 3] > 0, (1, 3))]
)
def test_complete_separation_names_only_the_columns_that_cause_it(rule, expected):
    X, _, groups = ordinary(200, 5)
    assert fit_random_intercept(Sample(X, rule(X).astype(float), groups)).separating == expected


def test_a_reference_level_without_events_implicates_the_other_levels():
    X, y, _ = ordinary()
    level = np.arange(400) % 3
    y[level == 0] = 0
    assert fit_logistic(Sample(np.column_stack([X, level == 1, level == 2]), y)).separating == (3, 4)


@pytest.mark.parametrize(("events", "separating"), [(5, (0,)), (4, ())])
def test_a_rare_level_with_high_risk_among_rare_events(events, separating):
    y = (np.arange(20_000) % 200 == 199).astype(float)
    y[:events] = 1
    fit = fit_logistic(Sample((np.arange(20_000) < 5)[:, None].astype(float), y))
    assert fit.separating == separating
    assert predictions(fit, np.ones((1, 1))) == pytest.approx(0.8, abs=0.1 if separating else 1e-9)


def test_an_outlier_is_not_separation():
    X, y, groups = ordinary()
    X[0, 0], y[0] = 1e6, 1
    fit = fit_random_intercept(Sample(X, y, groups))
    assert fit.separating == ()
    assert_allclose(fit.coef, fit_random_intercept(Sample(X[1:], y[1:], groups[1:])).coef, atol=1e-6)


@pytest.mark.parametrize("fit_model", EVERY)
def test_aliased_and_badly_scaled_columns_change_no_prediction(fit_model):
    X, y, groups = ordinary()
    scaled = X * [1e-6, 1e8, 1] + [0, 0, 1e6]
    messy = np.column_stack([np.full(400, 0.1), scaled, X[:, 0] - 3 * X[:, 1] + 2, np.zeros(400)])
    fit = fit_model(Sample(messy, y, groups))
    assert fit.aliased == (0, 4, 5)
    assert fit.table("abcdef")["se"].isna().tolist() == [False, True, False, False, False, True, True]
    assert_allclose(predictions(fit, messy), predictions(fit_model(Sample(X, y, groups)), X), atol=1e-8)


def lasso(sample, loss):
    return fit_penalised(loss(sample, None), [0.01], lasso=True)[0]


@pytest.mark.parametrize("value", [0.0, 1.0])
@pytest.mark.parametrize(
    "fit_model", [*EVERY, partial(lasso, loss=LogLoss), partial(lasso, loss=SquaredError)]
)
def test_a_constant_outcome_is_predicted(fit_model, value):
    X, _, groups = ordinary()
    assert_allclose(predictions(fit_model(Sample(X, np.full(400, value), groups)), X), value, atol=0.002)


@pytest.mark.parametrize("fit_model", [fit_random_intercept, fit_linear_mixed])
@pytest.mark.parametrize("groups", [np.arange(400), np.zeros(400, int)])
def test_sigma_is_not_invented_for_single_rows_or_one_cluster(fit_model, groups):
    X, y, _ = ordinary()
    fit = fit_model(Sample(X, y, groups))
    assert fit.response.sigma == 0
    assert "cannot be estimated" in fit.notes[0]


def test_clusters_that_never_mix_outcomes_are_reported():
    y, groups = sites_of_twenty([0, 0, 0, 20, 0, 20])
    fit = fit_random_intercept(Sample(np.empty((120, 0)), y, groups))
    assert "no finite estimate" in fit.notes[0]
    assert fit.extras[0].upper == np.inf
    assert predictions(fit, np.empty((1, 0))) == pytest.approx(1 / 3, abs=0.02)


@pytest.mark.parametrize("fit_model", EVERY)
def test_more_columns_than_rows(fit_model):
    X, _, _ = ordinary(8, 12)
    fit = fit_model(Sample(X, np.arange(8.0) % 2, np.arange(8) // 3))
    assert fit.aliased == (7, 8, 9, 10, 11)
    assert np.isfinite(predictions(fit, X)).all()


def test_the_higher_of_two_maxima_in_sigma_is_found():
    sample = Sample(*awkward_data(819))
    assert fit_random_intercept(sample).loglik > fit_logistic(sample).loglik + 0.6


@pytest.mark.parametrize("seed", range(25))
def test_the_log_likelihood_is_right_on_awkward_data(seed):
    X, y, groups = awkward_data(seed, largest=5000)
    fit = fit_random_intercept(Sample(X, y, groups))
    assert fit.optimiser.converged
    assert fit.loglik == pytest.approx(
        accurate_loglik(fit.linear_predictor(X), y, groups, fit.response.sigma), abs=1e-5
    )


def test_gee_without_a_root_falls_back_on_independence():
    sample = Sample(*awkward_data(51))
    fit = fit_gee_logistic(sample)
    assert not fit.optimiser.converged
    assert "independence" in fit.notes[0]
    assert_allclose(fit.coef, fit_logistic(sample).coef)
