"""XGBoost, LightGBM and CatBoost are validated as they were written."""

import importlib
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sitefold as sf
from sitefold.learners.scikit import boosters

COLUMNS = ["ward", "dose", "age", "Hb"]
ROUNDS = {"xgboost": "n_estimators", "lightgbm": "n_estimators", "catboost": "iterations"}
LIBRARIES = [
    pytest.param(name, marks=pytest.mark.skipif(not importlib.util.find_spec(name), reason="not installed"))
    for name in ROUNDS
]


def records(rows=900, seed=0):
    """That a test was ordered says more than its result."""
    rng = np.random.default_rng(seed)
    ward, (dose, age, hb) = rng.integers(4, size=rows), rng.normal(size=(3, rows)).round(2)
    untested = rng.random(rows) < 0.4
    eta = np.array([1, -1, 0.5, 0])[ward] + 0.6 * dose - 0.6 * age - 2 * untested + 0.5
    return pd.DataFrame(
        {
            "site": np.arange(rows) % 3,
            "ward": pd.Categorical(np.where(rng.random(rows) < 0.1, None, np.array(list("abcq"))[ward])),
            "dose": dose,
            "age": age,
            "Hb": np.where(untested, np.nan, hb),
            "y": rng.binomial(1, expit(eta)),
            "level": eta + rng.normal(size=rows),
        }
    )


def study(data, outcome="y", **roles):
    return sf.Study(data, outcome=outcome, site="site", **roles)


def booster(name, suffix="Classifier", **settings):
    if name == "sklearn":
        return HistGradientBoostingClassifier(max_iter=15, monotonic_cst=[0, 1, -1, 0])
    kind = getattr(
        importlib.import_module(name),
        {"xgboost": "XGB", "lightgbm": "LGBM", "catboost": "CatBoost"}[name] + suffix,
    )
    own = {
        "xgboost": {},
        "lightgbm": {"verbose": -1},
        "catboost": {"cat_features": ["ward"], "verbose": 0, "allow_writing_files": False},
    }
    constraints = (0, 1, -1, 0) if name == "xgboost" else [0, 1, -1, 0]
    return kind(
        **{ROUNDS[name]: 15, "max_depth": 3, "monotone_constraints": constraints} | own[name] | settings
    )


def by_hand(name, data, train, test):
    X = data[COLUMNS]
    if name == "catboost":
        X = X.assign(ward=X["ward"].cat.add_categories("(missing)").fillna("(missing)"))
    return booster(name).fit(X[train], data["y"][train]).predict_proba(X[test])[:, 1]


@pytest.mark.parametrize("name", [*LIBRARIES, "sklearn"])
def test_predictions_equal_a_loop_by_hand_from_any_file_and_once_saved(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, expected, everyone = records(), np.empty(900), np.ones(900, bool)
    for site in range(3):
        expected[data.site == site] = by_hand(name, data, data.site != site, data.site == site)
    data.to_csv("data.csv", index=False)
    data.to_parquet("data.parquet")
    for source in (data, "data.parquet", "data.csv"):
        result = sf.validate(study(source), COLUMNS, model=booster(name))
        assert result.predictions["prediction"].to_numpy() == pytest.approx(expected, abs=1e-6)
    assert sf.auc(data.y, expected) > 0.75
    assert name == "sklearn" or name in result.plan.versions

    result.model.save("model.json")
    command = [sys.executable, "-m", "sitefold", "predict", "model.json", "data.csv", "--out", "risks.csv"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert pd.read_csv("risks.csv")["prediction"].to_numpy() == pytest.approx(
        by_hand(name, data, everyone, everyone), abs=1e-6
    )
    assert "deals with itself" in " ".join(said.split())
    assert not list(tmp_path.glob("catboost*"))


@pytest.mark.parametrize("name", ["forest", "boosting", "xgboost", "lightgbm"])
def test_named_models_keep_the_gaps_unless_told_to_fill_them(name):
    data, tune = records(), {"n_estimators" if name != "boosting" else "max_iter": [20], "max_depth": [3]}
    kept, filled = (sf.fit(study(data), "Hb", model=name, tune=tune, impute=how) for how in (None, "simple"))
    probes = pd.DataFrame({"Hb": [np.nan, data.Hb.median()]})
    assert np.diff(kept.predict(probes)["prediction"]) > 0.15
    assert np.ptp(filled.predict(probes)["prediction"]) == 0


def test_a_booster_keeps_its_gaps_beside_a_regression_that_imputes(tmp_path):
    models = {"logistic": "logistic", "trees": booster("xgboost")}
    both = sf.validate(study(records()), COLUMNS, model=models, imputations=2, out=tmp_path)
    alone = sf.validate(study(records()), COLUMNS, model=booster("xgboost"))
    assert (
        both.predictions.query("model == 'trees'")["prediction"].tolist()
        == alone.predictions["prediction"].tolist()
    )
    assert "trees dealt with gaps itself" in (tmp_path / "report.html").read_text()
    assert sf.run_plan(tmp_path / "plan.toml", records(), model=models).predictions.equals(both.predictions)


@pytest.mark.parametrize("name", LIBRARIES)
def test_an_unknown_category_is_a_gap_and_derived_terms_keep_theirs(name):
    data = records().rename(columns={"Hb": "Hb [g/dL]"})
    model = sf.fit(study(data), "ward + dose + age + exp(`Hb [g/dL]`)", model=booster(name))
    rows = data.head(12).astype({"ward": object}).assign(dose=0, age=0, **{"Hb [g/dL]": 0.0})
    rows.loc[:3, "ward"], rows.loc[3, "Hb [g/dL]"] = ["new", None, "a", "a"], np.nan
    with pytest.warns(UserWarning, match=r"taken as '\(missing\)'"):
        risks = model.predict(rows)["prediction"]
    assert risks[0] == risks[1]
    assert risks[3] < risks[2] - 0.1


@pytest.mark.parametrize("name", LIBRARIES[:2])
def test_indicators_get_legal_names_and_never_another_columns_constraint(name):
    scaler = StandardScaler().set_output(transform="pandas")
    model = sf.fit(
        study(records()), COLUMNS, model=make_pipeline(scaler, booster(name, monotone_constraints=None))
    )
    assert list(model.estimator.feature_names_in_[:3]) == ["ward_b", "ward_c", "ward_q"]
    with pytest.raises(sf.InputError, match="monotone_constraints by the columns' places"):
        sf.fit(study(records()), COLUMNS, model=make_pipeline(scaler, booster(name)))


def test_constraints_of_a_model_that_needs_indicators_are_refused():
    with pytest.raises(sf.InputError, match=r"'ward' would become several columns"):
        sf.fit(study(records()), COLUMNS, model=RandomForestClassifier(monotonic_cst=[0, 1, -1, 0]))


def test_a_category_with_too_many_levels_for_boosting_becomes_indicators():
    data = records(1800).assign(code=[f"c{row % 300}" for row in range(1800)])
    model = sf.fit(study(data), "code + ward", model="boosting", tune={"max_iter": [2]})
    assert model.estimator.n_features_in_ == 299 + 1


@pytest.mark.parametrize("suffix", ["Classifier", "Regressor"])
@pytest.mark.parametrize("name", LIBRARIES)
def test_early_stopping_is_on_whole_sites_and_its_choice_is_reported(name, suffix, tmp_path, monkeypatch):
    data, trials = records(600).assign(site=np.arange(600) % 3), []
    kind = type(boosters.booster(booster(name)))

    def watched(self, estimator, train, test, trial=kind.trial):
        trials.append((set(train.X.Hb // 100) & set(test.X.Hb // 100), trial(self, estimator, train, test)))
        return trials[-1][1]

    monkeypatch.setattr(kind, "trial", watched)
    data = data.assign(Hb=100 * data.site + 50, w=1 + data.index % 2)
    stopping = booster(name, suffix, **{ROUNDS[name]: 300}, learning_rate=0.3, early_stopping_rounds=3)
    own = study(data, "y" if suffix == "Classifier" else "level", weights="w")
    result = sf.validate(own, COLUMNS, model=stopping, jobs=1)
    assert len(trials) == 3 + 3 * 2
    assert not any(shared for shared, _ in trials)
    rounds = int(result.model.settings["rounds"])
    assert rounds == np.median([found for _, found in trials[:3]]) < 100
    assert type(result.model.estimator) is type(stopping)
    assert result.model.estimator.get_params()[ROUNDS[name]] == rounds
    assert result.tables["settings"]["setting"].tolist() == ["rounds"] * 3
    result.model.save(tmp_path / "model.json")
    assert sf.load_model(tmp_path).predict(data).equals(result.model.predict(data))


@pytest.mark.parametrize("name", LIBRARIES)
def test_early_stopping_works_with_tuning_and_in_a_vote_and_is_refused_in_a_search(name, tmp_path):
    stopping = booster(
        name,
        early_stopping_rounds=3,
        monotone_constraints=None,
        **{"cat_features": None} if name == "catboost" else {},
    )
    data = records(400).assign(site=np.arange(400) % 4)
    assert set(sf.fit(study(data), COLUMNS, model=stopping, tune={"max_depth": [1, 2]}).settings) == {
        "max_depth",
        "rounds",
    }
    vote = sf.fit(
        study(data),
        COLUMNS,
        model=VotingClassifier([("a", stopping), ("b", booster("sklearn"))], voting="soft"),
    )
    assert "a__rounds" in vote.settings
    vote.save(tmp_path / "model.json")
    assert sf.load_model(tmp_path).predict(data).equals(vote.predict(data))
    with pytest.raises(sf.InputError, match=r"stops early.*pass its grid as tune="):
        sf.fit(study(data), COLUMNS, model=GridSearchCV(stopping, {"max_depth": [1, 2]}))


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_calibrated_booster_still_gets_gaps_and_categories(name):
    plain = booster(name, monotone_constraints=None, **{"cat_features": None} if name == "catboost" else {})
    model = sf.fit(study(records()), COLUMNS, model=CalibratedClassifierCV(plain))
    assert model.estimator.calibrated_classifiers_[0].estimator.n_features_in_ == len(COLUMNS)
    assert sf.auc(records().y, model.predict(records())["prediction"]) > 0.75


def test_a_library_that_is_not_installed_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.raises(sf.InputError, match="pip install lightgbm"):
        sf.fit(study(records()), COLUMNS, model="lightgbm")


@pytest.mark.parametrize(
    "options",
    [
        {"model": HistGradientBoostingClassifier(early_stopping=True), "tune": {"max_depth": [1, 2]}},
        {"model": "lasso", "shrink": True},
        {"model": ["ridge", "logistic"], "choose_best": True},
    ],
)
def test_too_few_sites_for_folds_within_inner_folds_are_refused_before_any_fit(options):
    with pytest.raises(sf.InputError, match="only 1 site"):
        sf.validate(study(records()), "age", preview=pytest.fail, **options)
