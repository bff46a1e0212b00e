"""The same rows in any order give the same results."""

import pickle

import numpy as np
import pandas as pd
import pytest
from made_up import clinics
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import Ridge, SGDClassifier
from sklearn.model_selection import GridSearchCV

import sitefold as sf
from sitefold.designs import order
from sitefold.designs.audit import audit

FOREST = RandomForestClassifier(5, min_samples_leaf=5)
SITE, PATIENT = {"site": "site"}, {"patient": "patient"}
RUNS = {
    "folds of rows": ({}, {"repeats": 2, "folds": 3}),
    "patients of one row": (PATIENT, {"folds": 3}),
    "patients of three rows": (PATIENT | {"visits": 3}, {"folds": 3, "bootstrap": 20, "oversample": True}),
    "inner folds": ({}, {"model": "lasso", "folds": 3}),
    "oversampling": (SITE, {"oversample": True, "compare_random": True}),
    "bootstrap of rows": (
        {},
        {"bootstrap": 20, "folds": 3, "model": "ridge", "oversample": True, "impute": "simple"},
    ),
    "bootstrap of sites": (SITE, {"bootstrap": 20, "oversample": True}),
    "forest": (SITE, {"model": FOREST, "tune": {"max_depth": [2, 3]}, "folds": 2, "oversample": True}),
    "forest on imputed rows": (PATIENT | {"visits": 3}, {"model": FOREST, "folds": 2, "impute": "iterative"}),
    "boosting": ({}, {"model": HistGradientBoostingClassifier(max_iter=5, early_stopping=True), "folds": 2}),
    "stochastic gradients": (SITE, {"model": SGDClassifier(loss="log_loss", alpha=100)}),
    "a search's own folds": (
        {"outcome": "value"},
        {"model": GridSearchCV(Ridge(), {"alpha": [1, 30, 99]}), "folds": 3},
    ),
    "local patients": (SITE, {"model": "random-intercept", "local_patients": [10]}),
    "in time": ({"time": "day", "horizon": 5}, {"model": FOREST, "folds": 2}),
    "time to an event": ({"outcome": ("day", "y"), "horizon": 200}, {"folds": 3}),
}


def assert_same_tables(first, second):
    assert first.tables.keys() == second.tables.keys()
    pairs = [(first.summary, second.summary), (first.folds, second.folds)]
    for one, other in pairs + [(first.tables[name], second.tables[name]) for name in first.tables]:
        pd.testing.assert_frame_equal(one, other, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("run", RUNS)
def test_shuffled_rows_give_the_same_predictions_and_tables(run):
    roles, options = {"outcome": "y"} | RUNS[run][0], RUNS[run][1]
    frame = clinics(visits=roles.pop("visits", 1))
    frame["day"] += 1
    results, predictions = [], []
    for rows in (frame, frame[::-1] if len(run) % 2 else frame.sample(frac=1, random_state=1)):
        results.append(sf.validate(sf.Study(rows, **roles), "age + marker + stage", jobs=1, **options))
        table = results[-1].predictions
        predictions.append(table.assign(row=rows.index[table.row - 1]).sort_values(["model", "fold", "row"]))
    np.testing.assert_array_equal(*(each.row for each in predictions))
    np.testing.assert_allclose(*(each.prediction for each in predictions), atol=1e-7)
    assert_same_tables(*results)


def test_rows_that_differ_only_in_text_or_outcome_or_not_at_all_are_no_exception():
    frame = clinics()[["stage", "y"]].assign(remark=np.resize(["1", "2", "3", "4", "5", "6", "7", "<1"], 360))
    options = {"model": ["logistic", FOREST], "folds": 3, "oversample": True, "jobs": 1}
    assert_same_tables(
        *(sf.validate(sf.Study(f, outcome="y"), "stage", **options) for f in (frame, frame[::-1]))
    )


def test_a_saved_index_is_no_part_of_a_row(tmp_path):
    frame, summaries = clinics(), []
    for rows in (frame, frame[::-1].reset_index(drop=True)):
        rows.to_csv(tmp_path / "data.csv")
        summaries.append(sf.validate(sf.Study(tmp_path / "data.csv", outcome="y"), "age", folds=3).summary)
    pd.testing.assert_frame_equal(*summaries, rtol=1e-5)


def test_the_folds_follow_the_seed_and_not_the_formula():
    study = sf.Study(clinics(), outcome="y")
    first = sf.split(study, "age").assignments
    assert first.equals(sf.split(study, "stage + marker").assignments)
    assert not first.equals(sf.split(study, "age", seed=1).assignments)


@pytest.mark.parametrize("predictors", ["age + marker + stage", "stage + I(day > 200)", "stage"])
def test_the_audit_samples_the_same_rows(predictors, monkeypatch):
    monkeypatch.setattr(audit, "_MOST_SAMPLED", 1500)
    frame = clinics(sites=3, size=1500)
    frame.loc[(frame.site == "S0") & (frame.day < 200), "stage"] = "III"
    first, second = (
        sf.split(sf.Study(rows, outcome="y", site="site"), predictors).audit.extrapolation
        for rows in (frame, frame[::-1])
    )
    pd.testing.assert_frame_equal(first, second, rtol=1e-9)
    assert first["membership_auc"][0] == pytest.approx(0.7, abs=0.05)


def test_a_run_that_draws_nothing_sorts_nothing(monkeypatch):
    monkeypatch.setattr(order, "_ranks", lambda study: pytest.fail("The rows were sorted."))
    sf.validate(sf.Study(clinics(), outcome="y", site="site"), "age + day", model=["logistic", "ridge"])


def test_workers_are_sent_no_table():
    sent = pickle.dumps(order.RowOrder.of(sf.Study(clinics(), outcome="y")))
    assert b"PID" not in sent


@pytest.mark.parametrize("width", [7, 41])
@pytest.mark.parametrize(
    ("roles", "model"),
    [
        ({"outcome": "y"}, "logistic"),
        ({"outcome": "y"}, "random-intercept"),
        ({"outcome": "value"}, "linear"),
        ({"outcome": ("day", "y"), "horizon": 200}, "frailty"),
    ],
)
def test_equal_rows_get_equal_predictions_to_the_last_bit(roles, model, width):
    rng, frame = np.random.default_rng(0), clinics()
    names = [f"x{j}" for j in range(width)]
    frame[names] = rng.normal(size=(len(frame), width))
    fitted = sf.fit(sf.Study(frame, site="site", **roles), names, model=model)
    for count in (5, 1003):
        which = np.arange(count) % 3 if count == 5 else rng.integers(20, size=count)
        predicted = fitted.predict(frame.drop(columns="site").iloc[which])["prediction"]
        assert predicted.groupby(which).nunique().max() == 1
