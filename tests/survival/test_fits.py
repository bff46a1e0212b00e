import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from sitefold.errors import InputError
from sitefold.models.sample import Sample
from sitefold.models.survival.cox import fit_cox
from sitefold.models.survival.frailty import fit_frailty
from sitefold.models.survival.response import HazardResponse

both = pytest.mark.parametrize("fit_model", [fit_cox, fit_frailty])


def sample_of(data, rows=slice(None), **changes):
    data = {**vars(data), **changes}
    return Sample(data["X"][rows], data["status"][rows], data["site"][rows], follow_up=data["time"][rows])


def risks(fit, X):
    return fit.response.marginal(fit.linear_predictor(X))


def test_cox_matches_coxph(real):
    fit, r = fit_cox(sample_of(real.train), horizon=real.r["horizon"]), real.r["cox"]
    se = np.sqrt(np.diag(fit.covariance))
    assert_allclose(fit.coef, r["coef"], rtol=1e-7)
    assert_allclose(se[1:], r["se"], rtol=1e-7)
    assert_allclose([fit.intercept, se[0]], [r["intercept"], r["intercept_se"]], rtol=1e-7)
    assert fit.loglik == pytest.approx(r["loglik"], abs=1e-7)
    assert_allclose(risks(fit, real.test.X[:10]), r["risk"], rtol=1e-7)


def test_frailty_matches_coxph(real):
    fit, r = fit_frailty(sample_of(real.train), horizon=real.r["horizon"]), real.r["frailty"]
    variance = fit.response.variance
    assert variance == pytest.approx(r["variance"], abs=1e-5)
    assert_allclose(fit.coef, r["coef"], atol=1e-5)
    assert_allclose(np.sqrt(np.diag(fit.covariance))[1:], r["se"], rtol=1e-4)
    assert fit.loglik == pytest.approx(r["loglik"], abs=1e-5)
    observed, expected = 1 + variance * fit.posterior.T
    assert_allclose(observed / expected, r["frailties"], atol=1e-4)
    assert_allclose(fit.extras[0][2:], r["variance_limits"], atol=1e-4)


@both
@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("variance", [0, 0.05, 2])
def test_a_masked_warm_fit_equals_a_cold_fit_on_a_copy(simulate, fit_model, ties, variance):
    data = simulate(1, variance=variance, ties=ties)
    sample = sample_of(data)
    start = pickle.loads(pickle.dumps(fit_model(sample, horizon=5)))
    for rows in [data.site != site for site in range(12)] + [data.X[:, 2] > 0]:
        warm = fit_model(sample, rows=rows, start=start, inference=False, horizon=5)
        cold = fit_model(sample_of(data, rows), horizon=5)
        assert_allclose(risks(warm, data.X), risks(cold, data.X), atol=1e-8)
        assert warm.response.times == cold.response.times
        assert_allclose(warm.response.baseline_at_event, cold.response.baseline_at_event, atol=1e-7)


@both
def test_scales_offsets_and_collinear_columns_change_no_risk(simulate, fit_model):
    data = simulate(2)
    awkward = np.column_stack(
        [data.X * [1e-5, 1e6, 1] + [0, 0, 1e7], data.X[:, 0] - data.X[:, 1], np.ones(480)]
    )
    plain, fit = fit_model(sample_of(data), horizon=5), fit_model(sample_of(data, X=awkward), horizon=5)
    assert fit.aliased == (3, 4)
    assert_allclose(risks(fit, awkward), risks(plain, data.X), atol=1e-7)


@both
def test_no_predictors(simulate, fit_model):
    data = simulate(3, variance=0.3)
    fit = fit_model(sample_of(data, X=data.X[:, :0]), horizon=5)
    product_limit = stats.ecdf(stats.CensoredData.right_censored(data.time, data.status == 0)).cdf.evaluate(5)
    assert risks(fit, data.X[:1, :0])[0] == pytest.approx(product_limit, abs=0.01)


def test_no_frailty_variance_is_a_plain_result(simulate):
    data = simulate(4, sites=1, size=100)
    copies = {name: np.concatenate([getattr(data, name)] * 4) for name in ("X", "time", "status")}
    sample = sample_of(data, site=np.repeat(np.arange(4), 100), **copies)
    fit = fit_frailty(sample, horizon=5)
    _, estimate, lower, upper = fit.extras[0]
    assert estimate == lower == 0 < upper < 1
    assert fit.optimiser.converged
    assert_allclose(fit.coef, fit_cox(sample).coef)


@both
def test_a_level_without_events_is_named_and_held_back(simulate, fit_model):
    data = simulate(5)
    rare = (data.status == 0) & (data.X[:, 2] > 1)
    rare[np.flatnonzero((data.status == 1) & (data.site == 0))[0]] = True
    X = np.column_stack([data.X, rare])
    sample, rows = sample_of(data, X=X), data.site != 0
    start = fit_model(sample, horizon=5)
    warm, cold = fit_model(sample, rows=rows, start=start, horizon=5), fit_model(sample, rows=rows, horizon=5)
    assert (start.separating, warm.separating, cold.separating) == ((), (3,), (3,))
    assert "prior" in cold.notes[0]
    assert -6 < cold.coef[3] < -1
    assert_allclose(risks(warm, X), risks(cold, X), atol=1e-8)


@both
def test_a_predictor_that_orders_the_times_perfectly(simulate, fit_model):
    data = simulate(6)
    fit = fit_model(sample_of(data, X=-data.time[:, None]), horizon=5)
    assert fit.separating == (0,)
    assert fit.optimiser.converged


@both
@pytest.mark.parametrize(
    ("horizon", "status", "reason"),
    [
        (5, 0, "no events, so"),
        (13, 1, "ends at 11.9.*before the horizon of 13"),
        (1e-6, 1, "no events by the"),
    ],
)
def test_rows_that_say_nothing_of_the_risk_give_none(simulate, fit_model, horizon, status, reason):
    data = simulate(7)
    fit = fit_model(sample_of(data, status=data.status * status), horizon=horizon)
    assert fit.response.inestimable in fit.notes
    with pytest.raises(InputError, match=reason):
        risks(fit, data.X)


def test_marginal_and_conditional_risks_are_integrals_over_the_frailty():
    response, eta = HazardResponse(0.8, 5.0), np.array([-0.7])

    def integral(events, expected):
        density = stats.gamma(1 / 0.8 + events, scale=1 / (1 / 0.8 + expected)).pdf
        return integrate.quad(lambda z: -np.expm1(-z * np.exp(-0.7)) * density(z), 0, np.inf)[0]

    posterior = np.array([[0.0, 0.0], [7.0, 3.2]])
    assert response.marginal(eta)[0] == pytest.approx(integral(0, 0))
    assert_allclose(
        response.conditional(eta, posterior, np.array([0, 1])), [integral(0, 0), integral(7, 3.2)]
    )
    assert response.at_zero(eta) > response.marginal(eta)
    extremes = response.marginal(np.array([-1e4, 1e4]))
    assert 0 < extremes[0] < extremes[1] < 1


@pytest.mark.parametrize(("ties", "tolerance"), [(True, 1e-7), (False, 0.01)])
def test_the_baseline_on_its_grid_gives_back_the_fitted_frailties(simulate, ties, tolerance):
    data = simulate(8, size=200, ties=ties)
    fit = fit_frailty(sample_of(data), horizon=5)
    posterior = fit.response.posterior(fit.linear_predictor(data.X), data.status, data.site, 13, data.time)
    assert_allclose(posterior[:12], fit.posterior, rtol=tolerance)
    assert not posterior[12].any()
    assert len(fit.response.times) < 300
    assert ties or not set(fit.response.times) & set(data.time)
