import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from made_up import clinics, pick
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import sitefold as sf

COLUMNS = ["age", "marker", "stage"]


def study(frame=None, outcome="y"):
    return sf.Study(clinics(sites=4) if frame is None else frame, outcome=outcome, site="site")


def own_preprocessing():
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    columns = make_column_transformer((numbers, ["age", "marker"]), (OneHotEncoder(), ["stage"]))
    return make_pipeline(columns, LogisticRegression(tol=1e-10))


def test_a_pipeline_with_its_own_preprocessing_gets_the_columns_as_they_are():
    frame = clinics(sites=4)
    by_hand = cross_val_predict(
        own_preprocessing(),
        frame[COLUMNS],
        frame["y"],
        groups=frame["site"],
        cv=LeaveOneGroupOut(),
        method="predict_proba",
    )
    found = sf.validate(study(frame), COLUMNS, model=own_preprocessing()).predictions
    np.testing.assert_allclose(found["prediction"], by_hand[:, 1], atol=1e-7)


def test_tuning_equals_a_grid_search_nested_by_site():
    frame, grid = clinics(sites=4), [0.001, 0.03, 10.0]
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    result = sf.validate(study(frame), ["age", "day"], model=pipeline, tune={"C": grid}, jobs=1)
    for site, test in frame.groupby("site"):
        train = frame.drop(test.index)
        search = GridSearchCV(
            pipeline, {"logisticregression__C": grid}, scoring="neg_log_loss", cv=LeaveOneGroupOut()
        )
        search.fit(train[["age", "day"]], train["y"], groups=train["site"])
        assert pick(result.tables["settings"], fold=site)["value"] == str(
            search.best_params_["logisticregression__C"]
        )
        expected = search.predict_proba(test[["age", "day"]])[:, 1]
        np.testing.assert_allclose(result.predictions["prediction"][test.index], expected, atol=1e-8)


def test_tuning_does_not_choose_among_undefined_scores():
    frame = clinics(sites=4).assign(y=lambda f: f["site"].isin(["S0", "S1"]).astype(int))
    with pytest.raises(sf.InputError, match="auc is undefined in every inner fold"):
        sf.validate(
            study(frame), ["age"], model=LogisticRegression(), tune={"C": [0.1, 1]}, primary="auc", jobs=1
        )


def test_a_training_set_without_events_does_not_stop_the_run():
    frame = clinics(sites=4).assign(y=lambda f: f["y"] * (f["site"] == "S0"))
    result = sf.validate(study(frame), ["age"], model=LogisticRegression())
    assert any("same outcome" in note for note in result.notes["fits"])
    assert result.predictions["prediction"].between(0, 1, inclusive="neither").all()


def test_a_time_to_an_event_without_censoring_can_be_tuned_on():
    frame = clinics(sites=4).assign(days=lambda f: 100 * np.exp(-f["value"]), status=1)
    uncensored = sf.Study(frame, outcome="Surv(days, status)", site="site", horizon=100)
    pipeline = make_pipeline(FunctionTransformer(lambda X, k: X.iloc[:, :k]), sf.Cox())
    model = sf.fit(uncensored, ["day", "age"], model=pipeline, tune={"kw_args": [{"k": 1}, {"k": 2}]})
    assert model.settings == {"functiontransformer__kw_args": "{'k': 2}"}


def test_our_own_estimator_gets_its_groups_inside_a_pipeline():
    models = {
        "named": "random-intercept",
        "object": make_pipeline(StandardScaler(), sf.RandomInterceptLogistic()),
    }
    rows = sf.validate(
        study(), COLUMNS, model=models, target="new-patient", folds=3, impute="simple"
    ).predictions
    np.testing.assert_allclose(*(part["prediction"] for _, part in rows.groupby("model")), atol=1e-5)
    assert set(rows["kind"]) == {"conditional"}


@pytest.mark.parametrize(("model", "outcome"), [("forest", "y"), ("boosting", "value")])
def test_the_built_in_learners_are_tuned(model, outcome):
    fitted = sf.fit(study(clinics(sites=3), outcome), COLUMNS, model=model)
    assert fitted.settings
    frame = clinics(seed=1).query("45 < age < 75 and 0.5 < marker < 2")
    assert np.corrcoef(fitted.predict(frame)["prediction"], frame["age"])[0, 1] > 0.4


@pytest.mark.parametrize(
    "estimator",
    [
        own_preprocessing(),
        RandomForestClassifier(10),
        HistGradientBoostingClassifier(max_iter=10, early_stopping=True),
        GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=3),
        make_sampling_pipeline(StandardScaler(), SMOTE(), SelectKBest(k=2), LogisticRegression()),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_an_estimator_is_saved_with_skops_and_predicts_the_same(estimator, tmp_path):
    frame = clinics(sites=4)
    model = sf.fit(study(frame), COLUMNS, model=estimator)
    model.save(tmp_path / "model.json")
    assert sf.load_model(tmp_path).predict(frame).equals(model.predict(frame))


def test_a_function_in_a_model_file_loads_only_when_trusted(tmp_path):
    sf.fit(study(), COLUMNS, model=make_pipeline(FunctionTransformer(np.copy), LogisticRegression())).save(
        tmp_path / "m.json"
    )
    with pytest.raises(sf.InputError, match=r"numpy\.copy.*trusted="):
        sf.load_model(tmp_path / "m.json")
    assert sf.load_model(tmp_path / "m.json", trusted=("numpy.copy",)).estimator is not None
    (tmp_path / "m.skops").write_bytes(b"other")
    with pytest.raises(sf.InputError, match="damaged"):
        sf.load_model(tmp_path / "m.json")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": LinearRegression()}, "does not suit a binary outcome"),
        ({"model": LogisticRegression}, "an instance"),
        ({"model": LogisticRegression(), "tune": {"c": [1]}}, "Did you mean 'C'"),
        ({"model": LogisticRegression(), "tune": {"C": 1}}, "list of values"),
    ],
)
def test_an_estimator_that_cannot_serve_is_refused(options, message):
    with pytest.raises(sf.InputError, match=message):
        sf.validate(study(), COLUMNS, **options)


def test_too_few_sites_to_tune_is_said_before_fitting():
    with pytest.raises(sf.InputError, match="needs 2 training sites"):
        sf.split(study(clinics(sites=2)), COLUMNS, model="ridge")
