"""Every fit against R, scikit-learn, or its definition worked by brute force."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit
from shared_data import shared_path, shared_table
from sklearn.linear_model import Lasso, LogisticRegression, Ridge

from sitefold.models.glm.firth import fit_firth
from sitefold.models.glm.gee import fit_gee_linear, fit_gee_logistic
from sitefold.models.glm.linear import fit_linear
from sitefold.models.glm.logistic import fit_logistic
from sitefold.models.glm.losses import LogLoss, SquaredError
from sitefold.models.glm.penalised import fit_penalised, penalty_grid
from sitefold.models.mixed.linear_mixed import fit_linear_mixed
from sitefold.models.mixed.random_intercept import fit_random_intercept
from sitefold.models.sample import Sample

R = json.loads((Path(__file__).parents[1] / "reference" / "models.json").read_text())
DATA = pd.DataFrame(R["data"]).sample(frac=1, random_state=0)
X = DATA[["a", "b"]].to_numpy(float)
DESIGN = np.column_stack([np.ones(len(X)), X])
GROUPS = DATA["g"].to_numpy() - 1


def sample(outcome, offset=False):
    return Sample(X, DATA[outcome].to_numpy(float), GROUPS, DATA["shift"].to_numpy(float) if offset else None)


def assert_matches(fit, expected, tolerance):
    table = fit.table(range(len(fit.coef)))
    found = {"estimate": table["estimate"], "se": table["se"], "loglik": fit.loglik}
    found |= {parameter.name: parameter.estimate for parameter in fit.extras}
    if "effects" in expected:
        found["effects"], found["effect_sds"] = fit.response.effects(fit.posterior)
    for name, value in expected.items():
        assert_allclose(found[name], value, rtol=0, atol=tolerance, err_msg=name)


@pytest.mark.parametrize(
    ("name", "fit", "tolerance"),
    [
        ("logistic", lambda: fit_logistic(sample("y", offset=True)), 1e-7),
        ("linear", lambda: fit_linear(sample("value", offset=True)), 1e-9),
        ("random_intercept", lambda: fit_random_intercept(sample("y", offset=True)), 1e-5),
        ("linear_mixed", lambda: fit_linear_mixed(sample("value")), 1e-6),
        ("gee_logistic", lambda: fit_gee_logistic(sample("y", offset=True), corrected=False), 1e-7),
        ("gee_linear", lambda: fit_gee_linear(sample("value"), corrected=False), 1e-7),
    ],
)
def test_matches_r(name, fit, tolerance):
    assert_matches(fit(), R[name], tolerance)


def real_sample(name):
    if name == "ist_by_hospital":
        data = shared_table("data/ist_tidy.csv.gz").dropna(subset="dead14")
        data = data.assign(AGE=data["AGE"] / 10, RDELAY=data["RDELAY"] / 10, RSBP=data["RSBP"] / 100)
        return data[["AGE", "SEX", "RSBP", "RDELAY", "RCONSC", "STYPE"]], data["dead14"], data["HOSPNUM"]
    if name == "toenail":
        data = shared_table("data/toenail.csv")
        data["treatmentterbinafine:time"] = (data["treatment"] == "terbinafine") * data["time"]
        predictors = data[["treatment", "time", "treatmentterbinafine:time"]]
        return predictors, data["outcome"] == "moderate or severe", data["patientID"]
    if name == "exam_reml":
        data = shared_table("data/exam.csv")
        return data[["standLRT", "sex"]], data["normexam"], data["school"]
    data = shared_table("data/ohio.csv")
    return data[["age", "smoke"]], data["resp"], data["id"]


@pytest.mark.parametrize(
    ("name", "fit"),
    [
        ("ist_by_hospital", fit_random_intercept),
        ("toenail", fit_random_intercept),
        ("ohio_glmm", fit_random_intercept),
        ("ohio_gee", lambda sample: fit_gee_logistic(sample, corrected=False)),
        ("exam_reml", fit_linear_mixed),
    ],
)
def test_matches_r_on_real_data(name, fit):
    reference = json.loads(shared_path("reference/fits.json").read_text())[name]
    predictors, y, clusters = real_sample(name)
    design = pd.get_dummies(predictors, prefix_sep="")[list(reference["coef"])[1:]].to_numpy(float)
    expected = {key: value for key, value in reference.items() if isinstance(value, float)}
    expected["estimate"] = list(reference["coef"].values())
    if "se" in reference:
        expected["se"] = list(reference["se"].values())
    assert_matches(fit(Sample(design, y.to_numpy(float), pd.factorize(clusters)[0])), expected, 1e-4)


def test_firth_maximises_the_penalised_likelihood():
    y = DATA["y"].to_numpy(float)

    def cost(theta):
        eta = DESIGN @ theta
        information = DESIGN.T * (expit(eta) * expit(-eta)) @ DESIGN
        return np.sum(np.logaddexp(0, eta) - y * eta) - np.linalg.slogdet(information)[1] / 2

    fit = fit_firth(sample("y"))
    assert_allclose([fit.intercept, *fit.coef], minimize(cost, np.zeros(3), tol=1e-9).x, atol=1e-6)


@pytest.mark.parametrize("binary", [True, False])
def test_corrected_gee_errors_are_mancl_and_derouens(binary):
    data = sample("y" if binary else "value")
    fit = (fit_gee_logistic if binary else fit_gee_linear)(data)
    mean, alpha = fit.response.marginal(fit.linear_predictor(X)), fit.extras[0].estimate
    variance = mean * (1 - mean) if binary else np.ones(len(X))
    same = GROUPS[:, None] == GROUPS
    working = np.sqrt(np.outer(variance, variance)) * (alpha * same + (1 - alpha) * np.eye(len(X)))
    slopes = variance[:, None] * DESIGN
    weighted = np.linalg.solve(working, slopes)
    influence = np.linalg.solve(slopes.T @ weighted, weighted.T)
    residuals = np.linalg.solve(np.eye(len(X)) - slopes @ influence * same, data.y - mean)
    assert_allclose(
        fit.covariance, influence @ (np.outer(residuals, residuals) * same) @ influence.T, rtol=1e-6
    )


@pytest.mark.parametrize("lasso", [True, False])
@pytest.mark.parametrize("binary", [True, False])
def test_penalised_paths_match_scikit_learn(lasso, binary):
    rng = np.random.default_rng(1)
    wide = np.column_stack([X, X[:, :1] + rng.normal(size=(len(X), 4))]) * [1, 1e4, 1e-3, 1, 1, 1] + 50
    y, rows = DATA["y" if binary else "value"].to_numpy(float), GROUPS != 4
    data, n = Sample(wide, y, GROUPS), rows.sum()
    loss = (LogLoss if binary else SquaredError)(data, rows)
    penalties = penalty_grid(loss, lasso)[[12, 0, 4, 24]]
    standard = (wide - wide[rows].mean(axis=0)) / wide[rows].std(axis=0)
    fits = fit_penalised(loss, penalties, lasso)
    for penalty, fit in zip(penalties, fits, strict=True):
        if binary:
            options = (
                {"l1_ratio": 1, "solver": "saga", "random_state": 0} if lasso else {"solver": "newton-cg"}
            )
            if lasso and LogisticRegression().get_params().get("penalty") == "l2":  # scikit-learn 1.7
                options["penalty"] = "elasticnet"
            peer = LogisticRegression(C=1 / (n * penalty), tol=1e-10, max_iter=20_000, **options)
        else:
            peer = Lasso(penalty, tol=1e-12, max_iter=20_000) if lasso else Ridge(n * penalty)
        peer.fit(standard[rows], y[rows])
        assert_allclose(fit.coef * wide[rows].std(axis=0), np.ravel(peer.coef_), atol=1e-6)
        assert fit.response.marginal(fit.linear_predictor(wide[rows])).mean() == pytest.approx(y[rows].mean())
    if lasso:
        assert np.abs(fits[1].coef).max() < 1e-9 < np.abs(fits[2].coef).max()
