import json

import numpy as np
import pandas as pd
import pytest
from made_up import clinics, pick, plain
from scipy.special import expit

import sitefold as sf
from sitefold.models.mixed.random_intercept import fit_random_intercept
from sitefold.outcomes.binary import Binary
from sitefold.outcomes.kinds import KINDS
from sitefold.outcomes.methods import Ensemble, with_effects

FORMULA = "age + log(marker) + stage"


def by_site(frame=None, outcome="y", **roles):
    return sf.Study(clinics() if frame is None else frame, outcome=outcome, site="site", **roles)


def test_predictions_line_up_with_the_input_in_any_row_order():
    frame = clinics()
    frame.loc[[3, 50], "y"] = np.nan
    shuffled = frame.sample(frac=1, random_state=1)
    first, second = (sf.validate(by_site(f), FORMULA, model="random-intercept") for f in (frame, shuffled))
    assert first.predictions["row"].tolist() == [row for row in range(1, 361) if row not in (4, 51)]
    assert (first.predictions["outcome"].to_numpy() == frame["y"].dropna()).all()
    assert (first.predictions["fold"].astype(str).to_numpy() == frame["site"].drop([3, 50])).all()
    original_rows = shuffled.index[second.predictions["row"] - 1]
    np.testing.assert_allclose(
        second.predictions["prediction"].to_numpy()[np.argsort(original_rows)],
        first.predictions["prediction"],
        atol=1e-8,
    )
    assert pick(first.tables["flow"], step="left out: no outcome")["rows"] == 2


def test_missing_predictors_are_counted_by_site():
    frame = clinics()
    table = sf.validate(by_site(frame), FORMULA).tables["characteristics"]
    for site, rows in frame.groupby("site"):
        found = pick(table, site=site, variable="marker")
        assert found["missing"] == rows["marker"].isna().sum()
        assert (found["mean"], found["sd"]) == pytest.approx((rows["marker"].mean(), rows["marker"].std()))


def test_awkward_sites_stay_in_the_table_with_reasons():
    frame = clinics()
    frame.loc[frame["site"] == "S0", "y"] = 0
    frame.loc[frame.index[frame["site"] == "S1"][:4], "stage"] = "IV"
    frame.loc[len(frame)] = frame.iloc[0].to_dict() | {"site": "lonely"}
    result = sf.validate(by_site(frame), FORMULA, model="random-intercept")
    assert result.sites["site"].nunique() == 7
    assert "no events" in pick(result.sites, site="S0", metric="auc")["note"]
    assert (result.sites.loc[result.sites["estimate"].isna(), "note"] != "").all()


def test_an_unseen_level_is_named_and_taken_as_the_most_common():
    frame = clinics().assign(stage=lambda f: f["stage"].replace({"I": "v", "II": "u", "III": "v"}))
    rows = frame.index[frame["site"] == "S1"][:5]
    frame.loc[rows, "stage"] = "w"
    result = sf.validate(by_site(frame), FORMULA)
    assert any("'stage' is 'w' in 5 test rows" in note and "site S1" in note for note in result.notes["fits"])
    as_common = sf.validate(by_site(frame.assign(stage=frame["stage"].replace("w", "v"))), FORMULA)
    np.testing.assert_allclose(*(r.predictions["prediction"][rows] for r in (result, as_common)), atol=1e-8)


@pytest.mark.parametrize(
    ("target", "options", "kinds"),
    [
        ("new-site", {}, {"marginal"}),
        ("new-patient", {}, {"conditional"}),
        ("new-patient", {"cluster": "patient"}, {"marginal"}),
        ("future", {"cut": 200}, {"conditional"}),
        ("next-visit", {"cut": 200}, {"conditional"}),
        ("new-site-future", {"cut": 200}, {"marginal"}),
    ],
)
def test_the_target_decides_the_kind_of_prediction(target, options, kinds):
    study = by_site(clinics(size=90, visits=2, sigma=1.5), patient="patient", time="day", horizon=0)
    models = ["random-intercept", "random-intercept:zero", "random-intercept:zeger", "gee"]
    rows = sf.validate(study, FORMULA, model=models, target=target, **options).predictions
    found = [set(rows.loc[rows["model"] == model, "kind"]) for model in models]
    assert found == [kinds, {"zero"}, {"zeger"}, {"marginal"}]


def test_the_three_random_intercept_variants_share_one_fit(monkeypatch):
    calls = []

    def counting(*args, **kwargs):
        calls.append(1)
        return fit_random_intercept(*args, **kwargs)

    variants = with_effects("counting", "", counting, "zero", "zeger")
    monkeypatch.setattr(Binary, "methods", variants)
    sf.validate(by_site(), FORMULA, model=list(variants), jobs=1, impute="simple")
    assert len(calls) == 6 + 1
    sf.validate(by_site(), FORMULA, model=list(variants), jobs=1, imputations=2)
    assert len(calls) == 7 + 2 * 7 + 1


@pytest.mark.parametrize(("kind", "outcome"), [("binary", "y"), ("continuous", "value")])
def test_every_named_regression_beats_the_baseline(kind, outcome):
    models = [name for name, method in KINDS[kind].methods.items() if not isinstance(method, Ensemble)]
    result = sf.validate(by_site(clinics(size=100), outcome), FORMULA, model=models)
    skill = result.summary.query("scope == 'overall' and metric in ('brier_skill', 'r2_baseline')")
    assert skill["model"].tolist() == models
    assert (skill["estimate"] > 0.05).all()
    assert set(result.tables["settings"]["model"]) == {"ridge", "lasso"}


def test_separation_in_a_fold_is_recorded_and_gives_no_certain_risk():
    frame = clinics()
    frame["rare"] = 0
    frame.loc[frame.index[frame["y"] == 0][:6], "rare"] = 1
    result = sf.validate(by_site(frame), "age + rare", model=["logistic", "random-intercept"])
    assert result.predictions["prediction"].between(1e-4, 1 - 1e-4).all()
    assert result.tables["fit_notes"]["note"].str.contains("Separating the outcomes: rare").sum() == 12


def test_marginal_risks_are_preferred_to_zero_effect_ones_at_icc_03():
    rng = np.random.default_rng(5)
    site = np.repeat(np.arange(200), 100)
    x = rng.normal(size=len(site))
    y = rng.binomial(1, expit(-2.5 + x + rng.normal(0, np.sqrt(0.3 / 0.7 * np.pi**2 / 3), 200)[site]))
    study = by_site(pd.DataFrame({"site": site, "x": x, "y": y}))
    result = sf.validate(study, "x", model=["random-intercept", "random-intercept:zero"], folds=10)
    marginal, zero = (pick(result.summary, model=m, metric="oe", scope="overall") for m in result.models)
    assert marginal["lower"] < 1 < marginal["upper"]
    assert zero["lower"] > 1
    loss = result.summary.query("metric == 'log_loss' and scope == 'overall'")["estimate"]
    assert loss.is_monotonic_increasing


def test_repeats_predict_each_row_once_each():
    result = sf.validate(by_site(), FORMULA, target="new-patient", folds=3, repeats=2)
    assert (result.predictions["row"].value_counts() == 2).all()
    assert set(result.sites["n"]) == {60}


def test_a_random_split_flatters_markers_that_only_identify_the_site():
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(8), 30)
    markers = pd.DataFrame(rng.normal(0, 3, (8, 6))[site] + rng.normal(size=(240, 6))).add_prefix("m")
    frame = markers.assign(site=site, value=rng.normal(0, 3, 8)[site] + rng.normal(size=240))
    table = sf.validate(by_site(frame, "value"), list(markers), compare_random=True).tables["targets"]
    right, random = (
        pick(table, target=t, metric="rmse", scope="overall")["estimate"] for t in ("new-site", "random")
    )
    assert random < 0.75 * right


def test_oversampling_is_shown_beside_the_plain_model_and_leaves_test_rows_alone():
    frame = clinics(size=100).assign(y=lambda f: f["y"] * (f["day"] % 3 == 0))
    result = sf.validate(by_site(frame), FORMULA, oversample=True)
    assert result.models == ["logistic+oversample", "logistic"]
    assert (result.predictions.groupby("model")["outcome"].mean() == frame["y"].mean()).all()
    oversampled, plain = (
        pick(result.summary, model=m, metric="oe", scope="overall")["estimate"] for m in result.models
    )
    assert oversampled < 0.4
    assert plain == pytest.approx(1, abs=0.1)


def test_iterative_imputation_uses_the_other_predictors():
    frame = clinics(size=100)
    frame["twin"] = frame["age"] + np.random.default_rng(0).normal(0, 2, len(frame))
    frame["value"] = frame["age"]
    frame.loc[::3, "age"] = np.nan
    errors = [
        pick(
            sf.validate(by_site(frame, "value"), "age + twin", impute=how).summary,
            metric="rmse",
            scope="overall",
        )
        for how in ("simple", "iterative")
    ]
    assert errors[1]["estimate"] < 0.75 * errors[0]["estimate"]


def test_the_best_model_is_chosen_inside_each_fold():
    result = sf.validate(by_site(), FORMULA, model=["firth", "random-intercept:zero"], choose_best=True)
    assert result.models[0] == result.model.name == "best"
    rows = result.predictions
    chosen = result.tables["settings"].query("model == 'best' and setting == 'model'")
    assert len(chosen) == 6
    for fold, name in zip(chosen["fold"], chosen["value"], strict=True):
        best, own = (
            rows.loc[(rows["fold"] == fold) & (rows["model"] == m), "prediction"] for m in ("best", name)
        )
        np.testing.assert_array_equal(best, own)


def test_site_size_and_means_are_columns_that_predict_asks_for():
    frame = clinics().iloc[40:]
    result = sf.validate(by_site(frame), "age", model="random-intercept", add_size=True, add_means=True)
    facts = result.tables["site_facts"]
    np.testing.assert_allclose(facts["site_size"], frame.groupby("site").size())
    np.testing.assert_allclose(facts["site_mean_age"], frame.groupby("site")["age"].mean())
    with pytest.raises(sf.InputError, match="'site_size' and 'site_mean_age'"):
        result.model.predict(frame)
    assert len(result.model.predict(frame.merge(facts))) == len(frame)


def test_site_facts_use_no_rows_after_the_first_cut():
    frame = clinics()
    result = sf.validate(
        by_site(frame, time="day", horizon=0), "age", target="future", cut=[200, 300], add_means=True
    )
    expected = frame[frame["day"] < 200].groupby("site")["age"].mean()
    np.testing.assert_allclose(result.tables["site_facts"]["site_mean_age"], expected)


def test_the_bootstrap_removes_the_optimism_of_fitting_noise():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(rng.normal(size=(200, 12))).add_prefix("x").assign(y=rng.integers(0, 2, 200))
    auc = pick(sf.fit(sf.Study(frame, outcome="y"), "y ~ .", bootstrap=100).tables["optimism"], metric="auc")
    assert auc["apparent"] > 0.6
    assert 0.06 < auc["optimism"] < 0.13
    assert (auc["resamples"], auc["unit"]) == (100, "row")


def test_the_bootstrap_draws_whole_sites_and_tunes_inside_each_resample():
    result = sf.validate(
        by_site(clinics(sites=10, size=34).dropna()),
        FORMULA,
        model=["random-intercept", "ridge"],
        bootstrap=20,
    )
    table = result.tables["optimism"]
    assert set(table["unit"]) == {"site"}
    assert (table.query("metric == 'log_loss'")["optimism"] < 0).all()


def test_local_patients_improve_a_model_on_rows_that_no_update_used():
    study = by_site(clinics(sites=12, size=120, sigma=1.5))
    result = sf.validate(study, FORMULA, model="random-intercept", local_patients=[10, 60])
    loss = result.tables["local_updates"].query("metric == 'log_loss' and scope == 'overall'")
    assert loss[loss["method"].isin(["none", "site-effect"])]["estimate"].is_monotonic_decreasing
    assert any("720 rows that no update used" in note for note in result.notes["design"])


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("age + site", {}, "a new site has no coefficient"),
        ("value ~ age", {}, "study's outcome is 'y'"),
        ("age + y", {}, "is the outcome"),
        ("age", {"model": "linear"}, "for continuous outcomes, but this outcome is binary"),
        ("age", {"model": "logistc"}, "Did you mean 'logistic'"),
        ("age", {"primary": "rmse"}, "not a metric of a binary outcome"),
        ("age", {"threshold": 10}, "--threshold .* less than 1"),
        ("age", {"fold": 3}, "no option 'fold'. Did you mean 'folds'"),
        ("age", {"patient": "patient"}, "given to Study"),
        ("age", {"tune": {"C": [1]}}, "applies to scikit-learn estimators"),
        ("age", {"cluster": "patient"}, "--patient"),
        ("age", {"choose_best": True}, "two or more"),
        ("age", {"local_patients": 60}, "largest site has 60"),
        ("age", {"jobs": 0}, "1 or more"),
    ],
)
def test_a_request_that_cannot_be_met_names_its_remedy(formula, options, message):
    with pytest.raises(sf.InputError, match=message):
        sf.validate(by_site(), formula, **options)


def test_score_gives_what_validate_gave_for_the_same_predictions():
    frame = clinics()
    validated = sf.validate(by_site(frame), FORMULA)
    scored = sf.score(by_site(frame.assign(risk=validated.predictions["prediction"])), "risk")
    np.testing.assert_allclose(
        *(plain(each.summary).query("metric != 'brier_skill'")["estimate"] for each in (scored, validated))
    )
    assert any("observed mean" in note for note in scored.notes["data"])


def test_score_counts_rows_without_a_prediction_and_takes_a_baseline():
    frame = pd.DataFrame({"y": [10, 11, 12, 5.5], "guess": [9, 10, 13, None]})
    result = sf.score(sf.Study(frame, outcome="y", continuous=True), "guess", baseline=2)
    assert pick(result.summary, metric="r2_baseline", scope="overall")["estimate"] == pytest.approx(
        0.987755, abs=1e-6
    )
    assert pick(result.tables["flow"], step="left out: no prediction")["rows"] == 1


def test_split_gives_the_folds_that_validate_uses():
    frame = clinics()
    frame.loc[0, "y"] = np.nan
    split = sf.split(by_site(frame), FORMULA, folds=3)
    tested = split.assignments.query("role == 'test'").sort_values("row")
    predictions = sf.validate(by_site(frame), FORMULA, folds=3).predictions
    assert tested[["row", "fold"]].to_numpy().tolist() == predictions[["row", "fold"]].to_numpy().tolist()
    for train, test in split:
        assert len(train) + len(test) == len(frame) - 1
        assert set(frame["site"][train]).isdisjoint(frame["site"][test])


@pytest.mark.parametrize("target", ["new-site", "new-patient"])
@pytest.mark.parametrize("rule", ["marginal", "zero", "zeger"])
def test_the_estimator_and_the_named_model_predict_alike(rule, target):
    name = f"random-intercept:{rule}".removesuffix(":marginal")
    named, own = (
        sf.validate(by_site(), "age", model=model, target=target, folds=3, jobs=1).predictions
        for model in (name, sf.RandomInterceptLogistic(new_cluster=rule))
    )
    assert own["kind"].tolist() == named["kind"].tolist()
    np.testing.assert_allclose(own["prediction"], named["prediction"], atol=1e-6)


@pytest.mark.parametrize(
    ("function", "outcome", "options"),
    [
        (sf.fit, "y", {"compare_random": True}),
        (sf.fit, "y", {"local_patients": 10}),
        (sf.split, "y", {"bootstrap": 20}),
        (sf.score, "y", {"impute": "iterative"}),
        (sf.validate, "y", {"figures": "svg"}),
        (sf.validate, "value", {"threshold": 0.2}),
    ],
)
def test_an_option_that_cannot_be_used_is_refused(function, outcome, options):
    with pytest.raises(sf.InputError, match=next(iter(options))):
        function(by_site(outcome=outcome), "age", **options)


def test_a_note_keeps_its_code_and_values_when_saved(tmp_path):
    result = sf.validate(by_site(), FORMULA, out=tmp_path)
    made, loaded = (
        [(note.code, note.values) for notes in each.notes.values() for note in notes]
        for each in (result, sf.load_result(tmp_path))
    )
    assert json.loads(json.dumps(made)) == json.loads(json.dumps(loaded))
    assert any(values for _, values in made)
