"""Nested intercepts and random slopes, against lme4 and against brute force."""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from awkward import accurate_loglik
from numpy.testing import assert_allclose
from scipy.special import expit
from several_effects import awkward_effects, covariance_of, loglik_of, nested_loglik, slopes_loglik, visits
from shared_data import shared_table

import sitefold as sf
from sitefold.compiled import threads
from sitefold.models.mixed.mixed_logistic import fit_mixed_logistic
from sitefold.models.sample import Layout, Sample

R = json.loads((Path(__file__).parents[1] / "reference/mixed.json").read_text())
LARGE = pd.DataFrame(R["large"])


def estimates(model):
    return np.append(model.intercept_, model.coef_)


@pytest.mark.parametrize(("name", "slopes"), [("one", [0]), ("two", [0, 1])])
def test_slopes_on_the_exam_data_are_lmers(name, slopes):
    exam, theirs = shared_table("data/exam.csv"), R["exam"][name]
    X = np.column_stack([exam["standLRT"], exam["sex"] == "M"])
    model = sf.MixedLinear(slopes).fit(X, exam["normexam"], groups=exam["school"])
    assert model.loglik_ == pytest.approx(theirs["loglik"], abs=1e-4)
    assert_allclose(estimates(model), theirs["coef"], atol=1e-5)
    assert_allclose(model.coefficients()["se"], theirs["se"], rtol=1e-3)
    assert_allclose([*model.sigmas_, model.residual_sd_], theirs["sds"], atol=1e-4)
    assert_allclose(model.correlations_, theirs["correlations"], atol=5e-3)
    assert_allclose(model.predict(X, groups=exam["school"])[:40], theirs["fitted"], atol=1e-4)


def test_nested_linear_effects_are_lmers():
    theirs, X, groups = R["linear_nested"], LARGE[["x", "z"]], LARGE[["country", "site"]]
    model = sf.MixedLinear().fit(X, LARGE["value"], groups=groups)
    assert model.loglik_ == pytest.approx(theirs["loglik"], abs=1e-5)
    assert_allclose([*model.sigmas_[::-1], model.residual_sd_], theirs["sds"], rtol=1e-4)
    assert_allclose(model.coefficients()["se"], theirs["se"], rtol=1e-4)
    assert_allclose(model.predict(X, groups=groups)[:40], theirs["fitted"], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "slopes", "groups"),
    [("nested", None, ["country", "site"]), ("one", [0], "site"), ("two", [0, 1], "site")],
)
def test_large_clusters_give_glmers_fit(name, slopes, groups):
    theirs = R["logistic"][name]
    model = sf.MixedLogistic(slopes).fit(LARGE[["x", "z"]], LARGE["y"], groups=LARGE[groups])
    assert_allclose(estimates(model), theirs["coef"], atol=2e-3)
    assert_allclose(model.coefficients()["se"], theirs["se"], rtol=0.01)
    assert_allclose(model.sigmas_ if slopes else model.sigmas_[::-1], theirs["sds"], rtol=0.01)
    assert_allclose(model.correlations_, theirs["correlations"], atol=0.01)
    assert model.loglik_ == pytest.approx(theirs["loglik"], abs=0.2)


@pytest.mark.parametrize("seed", range(16))
def test_the_loglik_of_awkward_data_is_the_true_integral(seed):
    X, y, groups, slopes, value = awkward_effects(seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Separation")
        model = sf.MixedLogistic(slopes).fit(X, y, groups=groups)
    assert model.optimiser_.converged
    assert sf.MixedLinear(slopes).fit(X, value, groups=groups).optimiser_.converged
    if not any(note.code == "sigma_capped" for note in model.notes_):
        assert model.loglik_ == pytest.approx(loglik_of(model, X, y, groups), abs=1e-3)


@pytest.mark.parametrize("sigma", [0.3, 1.5, 2.3, 4])
def test_many_small_clusters_have_the_true_integral_and_information(sigma):
    rng = np.random.default_rng(1)
    groups = np.repeat(np.arange(500), rng.choice([1, 2, 3, 5, 9, 16, 17, 30], 500))
    X = rng.normal(size=(len(groups), 2))
    y = 1.0 * (rng.random(len(X)) < expit(X[:, 0] - 1 + rng.normal(0, sigma, 500)[groups]))
    model = sf.RandomInterceptLogistic().fit(X, y, groups=groups)
    eta = model.intercept_ + X @ model.coef_
    assert model.loglik_ == pytest.approx(accurate_loglik(eta, y, groups, model.sigma_), abs=1e-6)
    # A slope that cannot be estimated leaves the same model, and sends it the way of several effects.
    padded = np.column_stack([X, np.zeros((len(X), 1))])
    other = fit_mixed_logistic(Sample(padded, y, groups, layout=Layout(slopes=(2,))))
    assert_allclose(np.sqrt(other.covariance.diagonal()[:3]), model.coefficients()["se"], rtol=3e-3)


def test_nested_small_clusters_are_fitted_exactly_on_any_number_of_threads():
    frame = visits(sites=12, patients=70, slope_sd=0)
    X, y, groups = (
        frame[["x", "z"]].to_numpy(),
        frame["y"].to_numpy(),
        frame[["patient"]].to_numpy() // [70, 1],
    )
    model = sf.MixedLogistic().fit(X, y, groups=groups)
    eta = model.intercept_ + X @ model.coef_
    assert model.loglik_ == pytest.approx(nested_loglik(eta, y, *groups.T, model.sigmas_), abs=1e-3)
    for move in ([0.02, 0], [-0.02, 0], [0, 0.02], [0, -0.02]):
        assert nested_loglik(eta, y, *groups.T, model.sigmas_ + move) < model.loglik_
    with threads(1):
        assert sf.MixedLogistic().fit(X, y, groups=groups).loglik_ == model.loglik_


def risk_by_brute_force(loglik, X, y, groups, row, group):
    """The chance of the data with one more event, over the chance of the data."""
    more = np.vstack([X, row]), np.append(y, 1), np.concatenate([groups, [group]])
    return np.exp(loglik(*more) - loglik(X, y, groups))


@pytest.mark.parametrize("slopes", [[0], [0, 1]])
def test_risks_under_slopes_are_the_true_integrals(slopes):
    frame = visits(sites=20, patients=3, slope_sd=1)
    X, y, groups = frame[["x", "z"]].to_numpy() + 5, frame["y"].to_numpy(), frame["patient"].to_numpy() // 3
    model = sf.MixedLogistic(slopes).fit(X, y, groups=groups)
    covariance, own = covariance_of(model.sigmas_, model.correlations_), groups == 3

    def loglik(X, y, groups):
        return slopes_loglik(
            model.intercept_ + X @ model.coef_, y, groups, np.insert(X[:, slopes], 0, 1, 1), covariance
        )

    for row in ([5, 5], [7.5, 3]):
        for group in (3, 99):
            risk = risk_by_brute_force(loglik, X[own], y[own], groups[own], row, group)
            assert model.predict_proba([row], groups=[group])[0, 1] == pytest.approx(
                risk, abs=1e-5 if group == 3 else 1e-7
            )


def test_nested_risks_are_the_true_integrals_at_each_level():
    frame = visits(sites=10, patients=6, slope_sd=0)
    X, y, groups = (
        frame[["x", "z"]].to_numpy(),
        frame["y"].to_numpy(),
        frame[["patient"]].to_numpy() // [6, 1],
    )
    model = sf.MixedLogistic().fit(X, y, groups=groups)
    assert model.sigmas_.all()

    def loglik(X, y, groups):
        return nested_loglik(model.intercept_ + X @ model.coef_, y, *groups.T, model.sigmas_)

    asked = np.array([[77, 500], [2, 500], [2, 13]])
    risks = [risk_by_brute_force(loglik, X, y, groups, [1, 0], each) for each in asked]
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(each.predict_proba([[1, 0]] * 3, groups=asked)[:, 1], risks, atol=1e-5)
        assert each.prediction_kinds(asked).tolist() == ["marginal", "partly-conditional", "conditional"]


@pytest.mark.parametrize(("kind", "outcome"), [(sf.MixedLogistic, "y"), (sf.MixedLinear, "value")])
@pytest.mark.parametrize(("slopes", "groups"), [([0], "site"), (None, ["site", "patient"])])
def test_an_update_with_a_sites_rows_gives_what_training_on_them_does(kind, outcome, slopes, groups):
    frame = visits()
    X, here = frame[["x", "z"]], frame["site"] == "s3"
    model, renamed = kind(slopes).fit(X, frame[outcome], groups=frame[groups]), frame[here].assign(site="new")
    updated = model.update(X[here], frame[outcome][here], groups=renamed[groups])
    ask = "predict_proba" if outcome == "y" else "predict"
    assert_allclose(
        getattr(updated, ask)(X[here], groups=renamed[groups]),
        getattr(model, ask)(X[here], groups=frame[groups][here]),
        atol=1e-5,
    )
    assert len(updated.cluster_effects()) > len(model.cluster_effects())


def test_a_saved_estimator_holds_no_row():
    frame = visits()
    model = sf.MixedLinear([0]).fit(frame[["x"]], frame["value"], groups=frame["site"])
    assert frame["value"][7].tobytes() not in pickle.dumps(model)


@pytest.mark.parametrize("kind", [sf.MixedLogistic, sf.MixedLinear])
def test_a_variance_of_zero_and_a_correlation_of_one_are_plain_results(kind):
    x, site = np.tile(np.linspace(-2, 2, 50), 8), np.repeat(np.arange(8), 50)
    noise = np.tile(np.random.default_rng(0).logistic(size=50), 8)

    def fitted(effect):
        latent = x + effect * (1 + x / 2) + noise
        return kind([0]).fit(x[:, None], latent if kind is sf.MixedLinear else latent > 0, groups=site)

    alike, lined_up = fitted(0), fitted(site - 3.5)
    assert alike.sigmas_.tolist() == [0, 0]
    assert alike.parameters()["upper"][:2].between(0.01, 2).all()
    assert lined_up.correlations_ == pytest.approx([1])
    assert [note.code for each in (alike, lined_up) for note in each.notes_] == [
        "sigma_zero",
        "effects_singular",
    ]


def test_separation_is_named_and_held_back():
    frame = visits()
    X = frame[["x"]].assign(rare=(frame["y"] == 1) & (frame.index % 40 == 0))
    with pytest.warns(UserWarning, match="Separation by rare"):
        model = sf.MixedLogistic([0]).fit(X, frame["y"], groups=frame["site"])
    assert 2 < model.coef_[1] < 8


@pytest.mark.parametrize(
    ("slopes", "groups", "words"),
    [
        ([0, 1, 2], "site", "up to two slopes"),
        ([0], ["site", "patient"], "two columns and no slopes"),
        ([3], "site", "positions"),
        (None, ["country", "site", "patient"], "3 columns"),
    ],
)
def test_other_structures_are_refused(slopes, groups, words):
    frame = visits(sites=4, patients=5)
    with pytest.raises(sf.InputError, match=words):
        sf.MixedLogistic(slopes).fit(frame[["x", "z", "day"]], frame["y"], groups=frame[groups])
