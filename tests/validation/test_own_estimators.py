"""Composite estimators, searches, their record in the plan, and their files."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import loguniform
from sklearn import config_context, ensemble, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder

import sitefold as sf

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
rng = np.random.default_rng(0)
DATA = pd.DataFrame({"site": np.arange(600) % 6, "x": rng.normal(size=600), "z": rng.normal(size=600)})
DATA["y"] = rng.binomial(1, expit(DATA.x + np.linspace(-2, 2, 6)[DATA.site]))
DATA["w"] = 1 + DATA.index % 3


def study(data=DATA, **roles):
    return sf.Study(data, outcome="y", site="site", **roles)


MIXED = sf.RandomInterceptLogistic()
AROUND_MIXED = {
    "search": (GridSearchCV(MIXED, {"new_cluster": ["marginal"]}), lambda each: each.best_estimator_),
    "search of a pipeline": (
        GridSearchCV(make_pipeline(StandardScaler(), MIXED), {"standardscaler__with_std": [True, False]}),
        lambda each: each.best_estimator_[-1],
    ),
    "calibrator": (CalibratedClassifierCV(MIXED), lambda each: each.calibrated_classifiers_[0].estimator),
    "vote": (
        ensemble.VotingClassifier([("m", MIXED), ("l", LogisticRegression())], voting="soft"),
        lambda each: each.estimators_[0],
    ),
    "pipeline": (make_pipeline(StandardScaler(), MIXED), lambda each: each[-1]),
}


@pytest.mark.filterwarnings("error:No groups were given")
@pytest.mark.parametrize(("routing", "weights"), [(False, None), (True, None), (False, "w")])
@pytest.mark.parametrize("name", AROUND_MIXED)
def test_a_mixed_model_gets_its_groups_wherever_it_stands(name, routing, weights, tmp_path):
    estimator, inner = AROUND_MIXED[name]
    with config_context(enable_metadata_routing=routing):
        model = sf.fit(study(weights=weights), "x + z", model=estimator)
        found = model.predict(DATA)
    assert 4 <= len(inner(model.estimator).groups_) <= 6
    assert inner(model.estimator).sigma_ > 0.7
    assert set(found["kind"]) == {"marginal" if name in ("calibrator", "vote") else "conditional"}
    model.save(tmp_path / "model.json")
    assert sf.load_model(tmp_path).predict(DATA).equals(found)


def test_a_stack_needs_no_final_step_and_is_refused_around_a_mixed_model():
    plain = ensemble.StackingClassifier([("bayes", GaussianNB())])
    assert (
        sf.auc(DATA.y, sf.fit(study(), "x", model=plain, target="new-patient").predict(DATA)["prediction"])
        > 0.6
    )
    with pytest.raises(sf.InputError, match="Use VotingClassifier"):
        sf.fit(study(), "x", model=ensemble.StackingClassifier([("m", MIXED)]))


def test_a_grid_may_swap_a_step_and_the_plan_needs_it_again(tmp_path):
    pipeline = Pipeline([("scale", StandardScaler()), ("model", "passthrough")])
    tune = [
        {"model": [LogisticRegression()], "model__C": [1e-6, 1]},
        {"model": [GaussianNB(var_smoothing=1e3)]},
    ]
    result = sf.validate(
        study(), "x + z", model={"m": pipeline}, tune=tune, folds=2, target="new-patient", out=tmp_path
    )
    assert result.model.settings == {"model": "LogisticRegression()", "model__C": "1"}
    assert sf.run_plan(tmp_path / "plan.toml", DATA, model={"m": pipeline}, tune=tune).summary.equals(
        result.summary
    )
    with pytest.raises(sf.InputError, match="tune=your_settings"):
        sf.run_plan(tmp_path / "plan.toml", DATA, model={"m": pipeline})


def test_settings_drawn_from_distributions_stand_in_the_plan(tmp_path):
    options = {"model": LogisticRegression(), "tune": {"C": loguniform(1e-5, 10)}, "folds": 2, "jobs": 1}
    result = sf.validate(study(), "x + z", **options, draws=4, out=tmp_path)
    drawn = [grid["C"][0] for grid in result.plan.grids()]
    assert len(set(drawn)) == 4
    assert set(result.tables["settings"]["value"].astype(float)) <= set(drawn)
    for again in ({}, {"tune": options["tune"]}):
        assert sf.run_plan(
            tmp_path / "plan.toml", DATA, model=LogisticRegression(), jobs=1, **again
        ).summary.equals(result.summary)
    assert (
        len(sf.split(study(), "x", model=LogisticRegression(), tune=options["tune"])._analysis.plan.grids())
        == 20
    )


def test_a_search_without_a_score_takes_the_primary_metric_and_reports_its_choice():
    search = RandomizedSearchCV(LogisticRegression(), {"C": loguniform(1e-4, 10)}, n_iter=3)
    result = sf.validate(study(), "x + z", model=make_pipeline(StandardScaler(), search), folds=2)
    assert result.model.estimator[-1].scoring == "neg_log_loss"
    assert result.tables["settings"]["setting"].tolist() == ["randomizedsearchcv__C"] * 2
    assert sf.fit(study(), "x", model=search, primary="auc").estimator.scoring == "roc_auc"
    assert sf.fit(study(), "x", model=search.set_params(scoring="f1")).estimator.scoring == "f1"


def test_every_setting_is_in_the_plan_and_a_rerun_with_others_is_refused(tmp_path):
    def model(last):
        knots = np.linspace(-9, 9, 60)[:, None]
        return make_pipeline(
            *(StandardScaler() for _ in range(40)),
            preprocessing.SplineTransformer(knots=knots),
            LogisticRegression(C=last),
        )

    result = sf.validate(study(), "x", model=model(0.25), folds=2, out=tmp_path)
    assert "..." not in (text := result.plan.estimators["LogisticRegression"])
    assert "C=0.25" in text
    assert sf.run_plan(tmp_path / "plan.toml", DATA, model=model(0.25)).summary.equals(result.summary)
    for other in ({"model": model(0.5)}, {"model": model(0.25), "tune": {"tol": [0.1, 1]}}):
        with pytest.raises(sf.InputError, match=r"other settings.*(C=0\.5|tol)"):
            sf.run_plan(tmp_path / "plan.toml", DATA, **other)


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(preprocessing.SplineTransformer(), LogisticRegression()),
        MLPClassifier(max_iter=3),
        MLPClassifier(max_iter=3, solver="sgd"),
        ensemble.GradientBoostingClassifier(n_estimators=3),
        RandomizedSearchCV(LogisticRegression(), {"C": loguniform(0.1, 1)}, n_iter=2),
    ],
    ids=lambda each: repr(each)[:30],
)
def test_what_saves_loads(estimator, tmp_path):
    model = sf.fit(study(), "x + z", model=estimator, out=tmp_path)
    assert sf.load_model(tmp_path).predict(DATA).equals(model.predict(DATA))


def test_a_lambda_is_refused_when_saving_and_the_results_are_kept(tmp_path):
    model = make_pipeline(FunctionTransformer(lambda X: X), LogisticRegression())
    result = sf.validate(study(), "x", model=model, folds=2, out=tmp_path)
    assert not (tmp_path / "model.json").exists()
    assert any("could never be loaded" in note for note in sf.load_result(tmp_path).notes["fits"])
    with pytest.raises(sf.InputError, match="in place of a lambda"):
        result.model.save(tmp_path / "model.json")


def test_the_command_line_runs_own_code_only_when_it_is_trusted(tmp_path, monkeypatch):
    (tmp_path / "own_steps.py").write_text("def doubled(X):\n    return 2 * X\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    step = FunctionTransformer(__import__("own_steps").doubled)
    model = sf.fit(study(), "x", model=make_pipeline(step, LogisticRegression()), out="model")
    DATA.to_csv("data.csv", index=False)
    command = [sys.executable, "-m", "sitefold", "predict", "model", "data.csv", "--out", "risks.csv"]
    assert "--trusted own_steps.doubled" in " ".join(
        subprocess.run(command, capture_output=True, text=True).stderr.split()
    )
    subprocess.run([*command, "--trusted", "own_steps.doubled"], check=True)
    assert pd.read_csv("risks.csv")["prediction"].to_numpy() == pytest.approx(
        model.predict(DATA)["prediction"]
    )
    with pytest.raises(sf.InputError, match="does not know to be safe"):
        sf.score(study(), existing="model")
    scored = sf.score(
        sf.external_study(DATA, "model", trusted=["own_steps.doubled"]),
        existing="model",
        trusted="own_steps.doubled",
        out="scored",
    )
    assert "doubled" not in scored.plan.toml().decode()


def test_thousands_of_levels_go_to_an_encoder_which_sees_the_gaps(tmp_path):
    rng, rows = np.random.default_rng(1), 30_000
    code, effects = rng.integers(3_000, size=rows), rng.normal(size=3_000)
    gap = rng.random(rows) < 0.1
    data = pd.DataFrame(
        {"site": np.arange(rows) % 3, "code": np.where(gap, None, [f"D{each}" for each in code])}
    )
    data["y"] = rng.binomial(1, expit(np.where(gap, 3, effects[code])))
    data.to_csv(tmp_path / "data.csv", index=False)
    encoder = make_column_transformer((TargetEncoder(), make_column_selector(dtype_include="category")))
    result = sf.validate(
        study(tmp_path / "data.csv"), "code", model=make_pipeline(encoder, LogisticRegression()), jobs=1
    )
    assert sf.auc(data.y[~gap], result.predictions["prediction"][~gap]) > 0.6
    assert pd.isna(result.model.estimator[0].transformers_[0][1].categories_[0][-1])
    with pytest.raises(sf.InputError, match="at most 2,000"):
        sf.validate(study(data), "code")


@pytest.mark.parametrize("model", ["random-intercept", "lasso", GaussianNB()])
def test_the_folds_models_are_kept_on_request(model):
    result = sf.validate(study(), "x + z", model={"m": model}, keep_models=True, jobs=1)
    assert list(result.fold_models["m"]) == result.folds["fold"].tolist()
    for fold, fitted in result.fold_models["m"].items():
        own = result.predictions[result.predictions["fold"] == fold]
        assert fitted.n == 500
        assert fitted.predict(DATA.iloc[own["row"] - 1])["prediction"].to_numpy() == pytest.approx(
            own["prediction"]
        )
    with pytest.raises(sf.InputError, match="keep_models=True"):
        _ = sf.validate(study(), "x", folds=2).fold_models
