"""Honest but unusual input, and options in combination."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
from made_up import clinics
from shared_data import shared_table
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import sitefold as sf


def by_site(frame=None, **roles):
    return sf.Study(clinics(sites=3) if frame is None else frame, outcome="y", site="site", **roles)


def risks(*arguments, **options):
    return sf.validate(*arguments, jobs=1, **options).predictions["prediction"].to_numpy()


def test_numbered_columns_can_have_any_role():
    frame = clinics(sites=3)[["site", "y", "age"]]
    study = sf.Study(frame.set_axis(range(3), axis=1), outcome=1, site=0)
    np.testing.assert_array_equal(risks(study, [2]), risks(by_site(frame), "age"))


def test_values_in_place_of_a_name_are_refused():
    frame = clinics()
    for roles in ({"outcome": frame["y"]}, {"outcome": "y", "site": ["site", "stage"]}):
        with pytest.raises(sf.InputError, match="name of a column"):
            sf.Study(frame, **roles)
    with pytest.raises(sf.InputError, match="name of a column"):
        sf.score(by_site(frame), np.full(len(frame), 0.5))


@pytest.mark.parametrize("outcome", ["log(marker)", "Surv(day, y == 1)"])
def test_an_expression_as_the_outcome_gets_the_remedy(outcome):
    with pytest.raises(sf.InputError, match="cannot be an expression"):
        sf.Study(clinics(), outcome=outcome)


def test_patients_cannot_be_the_sites_that_a_report_names():
    with pytest.raises(sf.InputError, match="both the site and the patient"):
        sf.Study(clinics(), outcome="y", site="patient", patient="patient")


def test_polish_months():
    frame = pd.DataFrame({"y": [0, 1, 0], "month": ["sty-91", "paź-91", "gru-92"]})
    study = sf.Study(frame, outcome="y", time="month")
    assert list(map(study.format_time, study.time)) == ["1991-01-01", "1991-10-01", "1992-12-01"]


def test_a_dot_leaves_out_the_fold_column():
    frame = clinics()[["y", "age"]].assign(mine=lambda rows: rows.index % 3)
    assert sf.validate(sf.Study(frame, outcome="y"), ".", fold_column="mine").plan.formula == "y ~ age"


@pytest.mark.parametrize("impute", ["simple", "iterative", "multiple"])
@pytest.mark.parametrize("term", ["log(marker)", "I(age / marker)", "I(age + marker)", "rcs(marker, 3)"])
def test_a_number_measured_at_one_site_plays_no_part_when_that_site_is_held_out(term, impute):
    frame = clinics(sites=3)
    here = frame["site"] == "S0"
    study = by_site(frame.assign(marker=frame["marker"].where(here)))
    result = sf.validate(study, f"age + {term}", impute=impute)
    np.testing.assert_allclose(result.predictions["prediction"][here], risks(study, "age")[here], atol=1e-7)
    assert "'marker' has no value in the training rows of fold S0" in result.notes["fits"][0]


def test_an_unseen_category_is_named_before_any_fit():
    frame = clinics(sites=3)
    frame.loc[frame.index[frame["site"] == "S1"][:5], "stage"] = "IV"
    assert "stage = IV (fold S1)" in " ".join(sf.split(by_site(frame), "stage").audit.notes)


def test_a_run_reports_only_its_own_columns():
    study = by_site(clinics(sites=3).assign(risk=0.4))
    sf.validate(study, "marker + age")
    assert list(sf.validate(study, "age").tables["readings"]["column"]) == ["y", "site", "age"]
    assert list(sf.score(study, "risk").tables["readings"]["column"]) == ["y", "site", "risk"]


def test_a_compared_target_keeps_its_own_rules():
    study = by_site(time="day", horizon=0)
    options = {"add_means": True, "cut": 200}
    beside = sf.validate(study, "age", compare_target="future", **options).tables["targets"]
    alone = sf.validate(study, "age", target="future", **options).summary
    np.testing.assert_allclose(beside.query("target == 'future'")["estimate"], alone["estimate"])
    with pytest.raises(sf.InputError, match="a new site has no coefficient"):
        sf.validate(study, "age + site", target="new-patient", compare_target="new-site")


def test_one_patient_can_be_given_as_a_dict_or_a_series():
    frame = clinics()
    model = sf.fit(by_site(frame), "age + stage")
    for row in (frame.iloc[0], frame.iloc[0].to_dict()):
        assert model.predict(row)["prediction"][0] == model.predict(frame)["prediction"][0]


def test_true_and_1_are_one_category():
    frame = clinics().assign(old=lambda rows: rows["age"] > 60)
    model = sf.fit(by_site(frame), "C(old)")
    assert model.predict(frame.astype({"old": int})).equals(model.predict(frame))


def test_an_update_remembers_the_site_column():
    frame = clinics()
    updated = sf.fit(sf.Study(frame, outcome="y"), "age").update(frame, site="site")
    assert set(updated.predict(frame)["kind"]) == {"recalibrated"}


def test_predict_explains_the_derived_columns():
    model = sf.fit(by_site(), "age", add_means=True)
    with pytest.raises(sf.InputError, match=r"site_mean_age.*site_facts"):
        model.predict(clinics())
    assert len(model.predict(clinics(sites=3).merge(model.tables["site_facts"]))) == 180


def selecting(dtype):
    parts = (
        (StandardScaler(), make_column_selector(dtype_include=np.number)),
        (OneHotEncoder(), make_column_selector(dtype_include=dtype)),
    )
    return make_pipeline(make_column_transformer(*parts), LogisticRegression())


def test_a_pipeline_can_select_by_the_dtypes_of_the_users_frame():
    frame = clinics(sites=3)
    found = [
        risks(by_site(frame.astype({"stage": dtype})), "age + stage", model=selecting(dtype))
        for dtype in ("category", "object")
    ]
    np.testing.assert_allclose(*found)
    np.testing.assert_allclose(risks(by_site(frame), "age + stage", model=selecting("category")), found[0])
    without = sf.validate(by_site(frame), "age + stage", model=selecting("bool"), jobs=1)
    assert "The pipeline leaves out stage." in without.model.notes
    assert np.abs(without.predictions["prediction"] - found[0]).max() > 0.01


@pytest.mark.parametrize(
    "estimator",
    [
        selecting(object),
        sf.RandomInterceptLogistic(),
        sf.GEELogistic(),
    ],
)
def test_usual_estimators_load_without_being_declared_trusted(estimator, tmp_path):
    frame = clinics(sites=3).astype({"stage": object})
    model = sf.fit(by_site(frame), "age + stage", model=estimator, jobs=1)
    model.save(tmp_path / "model.json")
    assert sf.load_model(tmp_path).predict(frame).equals(model.predict(frame))


def test_categorical_features_mean_the_users_columns():
    named, placed = (
        risks(
            by_site(),
            "stage + age",
            model=HistGradientBoostingClassifier(max_iter=3, categorical_features=one),
        )
        for one in (["stage"], [0])
    )
    np.testing.assert_array_equal(named, placed)


def test_a_history_must_come_before_the_row_that_is_predicted():
    frame = clinics(visits=4)
    study = sf.Study(frame, outcome="y", patient="patient", time="day", horizon=10)
    model = sf.fit(study, "age", model="random-intercept", target="next-visit")
    later = frame[frame["day"] >= 200]
    assert "conditional" in set(model.predict(later, history=frame[frame["day"] < 200])["kind"])
    with pytest.raises(sf.InputError, match="not earlier"):
        model.predict(later, history=frame)


def test_each_estimator_is_tuned_on_the_settings_that_it_has():
    models = {"near": KNeighborsClassifier(), "plain": "logistic", "shrunk": LogisticRegression()}
    tune = {"C": [0.1, 1], "n_neighbors": [10, 30]}
    result = sf.validate(by_site(), "age", model=models, tune=tune, jobs=1)
    assert result.models == list(models)
    settings = result.tables["settings"]
    assert set(zip(settings["model"], settings["setting"], strict=True)) == {
        ("near", "n_neighbors"),
        ("shrunk", "C"),
    }


def test_a_plan_reruns_the_very_grids_that_were_tried(tmp_path):
    frame, model = clinics(sites=3), LogisticRegression()
    tune = [{"C": [0.001], "class_weight": [None]}, {"C": [1.0], "class_weight": [{0: 1, 1: 9}, "balanced"]}]
    first = sf.validate(by_site(frame), "age", model=model, tune=tune, jobs=1, out=tmp_path)
    again = sf.run_plan(tmp_path / "plan.toml", frame, model=model, jobs=1)
    assert again.plan.grids() == tune
    assert again.predictions.equals(first.predictions)


def test_a_misspelt_keyword_is_named():
    with pytest.raises(sf.InputError, match="no option 'sites'"):
        sf.Study(clinics(), outcome="y", sites="site")


def test_a_splitter_and_a_mixed_model_can_be_routed_different_groups():
    frame = clinics(sites=3)
    groups = frame[["site", "patient"]]
    run = partial(cross_val_score, X=frame[["age"]], y=frame["y"], cv=sf.NewSiteSplit(), error_score="raise")
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(sf.InputError, match="set_fit_request"):
            run(sf.RandomInterceptLogistic(), params={"groups": groups})
        model = sf.RandomInterceptLogistic().set_fit_request(groups="cluster")
        assert len(run(model, params={"groups": groups, "cluster": frame["site"]})) == 3


@pytest.mark.parametrize(("write", "name"), [("to_csv", "data.csv"), ("to_parquet", "data.parquet")])
def test_a_dot_leaves_out_a_saved_index(write, name, tmp_path):
    getattr(clinics()[["y", "age"]].sort_values("y"), write)(tmp_path / name)
    assert sf.fit(sf.Study(tmp_path / name, outcome="y"), ".").columns == ("age",)


def test_a_swapped_time_and_status_are_recognised():
    with pytest.raises(sf.InputError, match="The order is"):
        sf.Study(clinics(), outcome="Surv(y, day)", horizon=0.5)


def test_follow_up_counted_from_entry_at_later_visits_is_refused():
    visits = shared_table("data/pbcseq.csv")
    roles = {"outcome": "Surv(futime, status)", "patient": "id", "horizon": 365, "competing": "composite"}
    with pytest.raises(sf.InputError, match="counted from each row's own visit"):
        sf.Study(visits, time="day", **roles)
    assert "If the rows are visits" in sf.Study(visits, **roles).notes[-1]
    assert sf.Study(visits.assign(futime=visits["futime"] - visits["day"]), time="day", **roles).n == 1945


def test_local_patients_with_short_follow_up_do_not_stop_the_run():
    frame = clinics()
    frame.loc[frame["site"] == "S5", ["day", "y"]] = 10, 0
    study = sf.Study(frame, outcome="Surv(day, y)", site="site", horizon=300)
    result = sf.validate(study, "age", local_patients=2)
    assert "follow-up was too short" in result.notes["design"][-1]
    assert set(result.tables["local_updates"]["method"]) == {"none", "intercept", "slope"}
    with pytest.raises(sf.InputError, match="Site S0: Follow-up"):
        result.model.update(clinics().query("day < 200"), method="slope")


def test_a_forest_without_predictors_is_the_null_model():
    np.testing.assert_allclose(risks(by_site(), "1", model="forest"), risks(by_site(), "1"))
