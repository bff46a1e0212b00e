"""Random effects in a formula, from the folds to the saved model."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from command_line import succeeds
from numpy.testing import assert_allclose
from several_effects import visits

import sitefold as sf

pytestmark = pytest.mark.sketches

FRAME = visits()
NESTED, SLOPE, COUNTRIES = (
    "x + z + (1 | site/patient)",
    "x + z + (1 + x | site)",
    "x + z + (1 | country/site)",
)


def study(frame=FRAME, outcome="y", **roles):
    timed = {"horizon": 10} if isinstance(outcome, tuple) else {}
    return sf.Study(frame, outcome=outcome, **{"site": "site", "patient": "patient"} | timed | roles)


def ask(model, X, **groups):
    return (
        model.predict_proba(X, **groups)[:, 1]
        if hasattr(model, "predict_proba")
        else model.predict(X, **groups)
    )


@pytest.mark.parametrize(("outcome", "kind"), [("y", sf.MixedLogistic), ("value", sf.MixedLinear)])
@pytest.mark.parametrize(
    ("formula", "slopes", "groups", "target", "expected"),
    [
        (NESTED, None, ["site", "patient"], "new-site", "marginal"),
        (NESTED, None, ["site", "patient"], "new-patient", "partly-conditional"),
        (NESTED, None, ["site", "patient"], "random", "conditional"),
        (COUNTRIES, None, ["country", "site"], "new-site", "partly-conditional"),
        (SLOPE, [0], "site", "new-site", "marginal"),
        (SLOPE, [0], "site", "new-patient", "conditional"),
    ],
)
def test_a_folds_predictions_are_the_estimators(outcome, kind, formula, slopes, groups, target, expected):
    predictions = sf.validate(study(outcome=outcome), formula, target=target, folds=4).predictions
    test = (predictions["fold"] == predictions["fold"].iloc[0]).to_numpy()
    X = FRAME[["x", "z"]]
    model = kind(slopes).fit(X[~test], FRAME[outcome][~test], groups=FRAME[groups][~test])
    assert_allclose(
        predictions["prediction"][test], ask(model, X[test], groups=FRAME[groups][test]), atol=2e-5
    )
    assert predictions["kind"].mode().tolist() == [expected]


@pytest.mark.parametrize(
    "effects",
    [
        "(1|site) + (1|patient)",
        "(1 | patient)+(1 | site)",
        "(1|site) + (1|site:patient)",
        "(1|`site`/factor(patient))",
    ],
)
def test_the_spellings_of_nesting_agree(effects):
    one, other = (sf.fit(study(), each).tables["parameters"] for each in (NESTED, f"x + {effects} + z"))
    pd.testing.assert_frame_equal(one, other)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("x + (1 | country/site/patient)", "nearest is (1 | country/site)"),
        ("x + (1 + x | site/patient)", "nearest is (1 + x | site), or (1 | site/patient)"),
        ("x + (x || site)", "nearest is (1 + x | site)"),
        ("x + (1 | site) + (0 + x | site)", "nearest is (1 + x | site)"),
        ("x + z + day + (x + z + day | site)", "nearest is (1 + x + z | site)"),
        ("x + (1 | site:patient)", "nearest is (1 | site/patient)"),
        ("x + (1 | site) + (1 | dead)", "are crossed"),
        ("z + (1 + x | site)", "no term of its own"),
        ("rcs(x, 4) + (rcs(x, 4) | site)", "make 3 columns"),
        ('I(country == "c1") + (I(country == "c1") | site)', "never varies within"),
        ("x * (1 | site)", "not in a random effect"),
        ("x + (1 | y)", "is the outcome"),
        ("x + (1 | ward)", "ward"),
        ("x + (1 | )", "incomplete"),
        ("x + offset(z):x", "interaction"),
    ],
)
def test_other_structures_are_refused_with_the_nearest(formula, words):
    with pytest.raises(sf.InputError, match=re.escape(words)):
        sf.fit(study(), formula)


def test_effects_are_never_dropped_silently():
    with pytest.raises(sf.InputError, match="which lasso cannot fit"):
        sf.fit(study(), SLOPE, model="lasso")
    with pytest.raises(sf.InputError, match=re.escape("The nearest is (1 | site)")):
        sf.fit(study(outcome=("days", "dead")), SLOPE)
    with pytest.raises(sf.InputError, match="looks like a patient id"):
        sf.fit(study(patient=None), NESTED)
    result = sf.validate(study(), SLOPE, model=["mixed", "logistic"], folds=3)
    assert "not part of logistic" in " ".join(result.notes["design"])


def test_a_patient_at_two_sites_has_an_effect_at_each():
    moved = FRAME.assign(site=FRAME["site"].mask(FRAME.index % 96 == 0, "s15"))
    result = sf.validate(study(moved), "x + (1 | site) + (1 | patient)", target="new-patient", folds=3)
    assert "have a separate effect in each" in " ".join(result.notes["design"])
    apart = sf.MixedLogistic().fit(moved[["x"]], moved["y"], groups=moved[["site", "patient"]])
    assert_allclose(result.model.equation.response.sigmas, apart.sigmas_, rtol=1e-6)


@pytest.mark.parametrize("outcome", ["y", "value", ("days", "dead")])
def test_countries_are_held_out_while_hospitals_have_effects(outcome, tmp_path):
    result = sf.validate(study(outcome=outcome, site="country"), "x + (1 | site)")
    assert result.predictions["fold"].nunique() == 4
    assert set(result.predictions["kind"]) == {"marginal"}
    plain = sf.fit(study(outcome=outcome), "x", model=result.models[0])
    result.model.save(tmp_path / "model.json")
    rows = pd.DataFrame({"x": 1.0, "site": ["s1", "elsewhere"], "country": "c1"})
    pd.testing.assert_frame_equal(sf.load_model(tmp_path).predict(rows), plain.predict(rows))
    assert result.model.update(FRAME[:60]).adaptations[0].site == "s0"


@pytest.mark.parametrize("outcome", ["y", "value"])
@pytest.mark.parametrize(
    ("formula", "slopes", "groups"), [(SLOPE, [0], "site"), (COUNTRIES, None, ["country", "site"])]
)
def test_a_saved_model_predicts_as_the_estimator_and_learns_a_site(
    outcome, formula, slopes, groups, tmp_path
):
    sf.fit(study(outcome=outcome), formula).save(tmp_path / "model.json")
    model, X = sf.load_model(tmp_path), FRAME[["x", "z"]]
    estimator = (sf.MixedLogistic if outcome == "y" else sf.MixedLinear)(slopes).fit(
        X, FRAME[outcome], groups=FRAME[groups]
    )
    rows = FRAME[:3].assign(site=["s0", "new", "new"], country=["c0", "c0", "far"])
    found = model.predict(rows)
    assert_allclose(found["prediction"], ask(estimator, X[:3], groups=rows[groups]), atol=1e-5)
    assert found["kind"].tolist() == estimator.prediction_kinds(rows[groups]).tolist()

    local = visits(1, sites=1, patients=600, slope_sd=0).assign(
        site="new", x=lambda each: each["x"] * (-1 if slopes else 1)
    )
    model.update(local, out=tmp_path / "updated.json")
    adapted = sf.load_model(tmp_path / "updated.json").predict(local)
    assert set(adapted["kind"]) == {"conditional"}
    assert adapted["prediction"].mean() == pytest.approx(local[outcome].mean(), abs=0.02)
    assert np.sign(adapted["prediction"].corr(local["x"])) == (-1 if slopes else 1)


@pytest.mark.parametrize("outcome", ["y", "value"])
def test_history_and_update_condition_on_the_patient_and_the_site(outcome, tmp_path):
    known = FRAME["patient"] != 7
    sf.fit(study(FRAME[known], outcome), NESTED).save(tmp_path / "model.json")
    model, X = sf.load_model(tmp_path), FRAME[["x", "z"]]
    assert model.sites == tuple(model.tables["site_effects"]["site"])
    assert len(model.sites) == 16
    estimator = (sf.MixedLogistic if outcome == "y" else sf.MixedLinear)().fit(
        X[known], FRAME[outcome][known], groups=FRAME[["site", "patient"]][known]
    )
    history = FRAME[~known]
    estimator = estimator.update(X[~known], history[outcome], groups=history[["site", "patient"]])
    rows = FRAME[:3].assign(site=["s0", "s1", "new"], patient=7)
    found = model.predict(rows, history=history)
    assert found["kind"].tolist() == ["conditional", "partly-conditional", "marginal"]
    assert_allclose(found["prediction"], ask(estimator, X[:3], groups=rows[["site", "patient"]]), atol=1e-4)

    local = FRAME[FRAME["site"] == "s2"].assign(site="new", y=1, value=5.0)
    updated, elsewhere = model.update(local), history.assign(site="new")
    assert updated.predict(rows)["kind"][2] == "partly-conditional"
    assert updated.predict(rows)["prediction"][2] > found["prediction"][2] + 0.2
    before, after = (each.predict(rows, history=elsewhere).iloc[2] for each in (model, updated))
    assert after["kind"] == "conditional"
    assert after["prediction"] > before["prediction"]


def test_history_learns_a_patients_own_slope():
    model = sf.fit(study(outcome="value", site=None), "x + (x | patient)")
    history = pd.DataFrame({"patient": 1, "x": np.linspace(-2, 2, 200)}).assign(
        value=lambda each: 3 * each["x"]
    )
    found = model.predict({"patient": [1, 1], "x": [0, 1]}, history=history)["prediction"]
    assert found[1] - found[0] == pytest.approx(3, abs=0.1)
    assert model.sites == ()


@pytest.mark.parametrize("formula", [NESTED, SLOPE, COUNTRIES])
@pytest.mark.parametrize(
    "options",
    [
        {"bootstrap": 20},
        {"bootstrap": 20, "target": "new-patient"},
        {"local_patients": 10},
        {"select": "aic"},
        {"model": "ridge", "target": "new-patient", "folds": 2},
        {"model": ["mixed", "mixed:zero"], "choose_best": True},
        {"imputations": 2, "target": "new-patient"},
    ],
    ids=str,
)
def test_the_other_options_work_with_them(formula, options, tmp_path):
    frame = visits(patients=12)
    if "imputations" in options:
        frame.loc[::7, "x"] = np.nan
    result = sf.validate(
        study(frame, "value" if "model" in options else "y"), formula, **{"folds": 3} | options
    )
    assert np.isfinite(result.predictions["prediction"]).all()
    assert np.corrcoef(result.predictions[["outcome", "prediction"]].T)[0, 1] > 0.15
    result.model.save(tmp_path / "model.json")
    pd.testing.assert_frame_equal(
        sf.load_model(tmp_path).predict(frame[:30]), result.model.predict(frame[:30])
    )
    if "bootstrap" in options:
        assert (result.tables["optimism"]["resamples"] == 20).all()
    if "local_patients" in options:
        assert "site-effect" in set(result.tables["local_updates"]["method"])


@pytest.mark.parametrize("outcome", ["y", "value", ("days", "dead")])
def test_ridge_keeps_its_random_intercept(outcome):
    frame = FRAME.join(
        pd.DataFrame(np.random.default_rng(0).normal(size=(len(FRAME), 25))).add_prefix("noise")
    )
    formula = " + ".join(["x", *frame.filter(like="noise"), "(1 | site)"])
    ridge, plain = (sf.fit(study(frame, outcome), formula, model=name) for name in ("ridge", None))
    assert (
        0.3 < np.divide(*(np.linalg.norm(each.equation.coefficients[1:]) for each in (ridge, plain))) < 0.99
    )
    assert ridge.tables["parameters"]["estimate"][0] == pytest.approx(
        plain.tables["parameters"]["estimate"][0], rel=0.15
    )
    assert ridge.predict(frame[:1])["kind"][0] == "conditional"
    assert ridge.update(frame[:50]).adaptations[0].method == "site-effect"


def test_each_sites_coefficient_is_its_own_regressions():
    model = sf.fit(study(outcome="value", patient=None), "x + (x | site)")
    own, spread = model.tables["site_coefficients"].set_index("site"), model.tables["heterogeneity"].iloc[0]
    for site, rows in FRAME.groupby("site"):
        assert own["estimate"][site] == pytest.approx(np.polyfit(rows["x"], rows["value"], 1)[0])
    assert own["shrunken"].std() < spread["sd"] < own["estimate"].std()
    assert spread["pi_lower"] < spread["estimate"] - 2 * spread["sd"] < spread["lower"]


@pytest.mark.parametrize("site", ["site", "country"])
@pytest.mark.draws
def test_a_small_groups_effects_are_in_no_shared_file(site, tmp_path):
    frame = FRAME.assign(site=FRAME["site"].mask(FRAME["patient"] < 2, "tiny-clinic"))
    formulas = {"slope": SLOPE, "nested": COUNTRIES}
    for order in (formulas, dict(reversed(formulas.items()))):
        sf.validate(study(frame, site=site), order, folds=3).save(tmp_path / next(iter(order)))
    shared = [
        path for name in ("model.json", "results.json", "report.html") for path in tmp_path.glob(f"*/{name}")
    ]
    assert len(shared) == 6
    assert [path.name for path in shared if "tiny-clinic" in path.read_text(encoding="utf-8")] == []


def test_the_command_writes_a_plan_that_runs_again(tmp_path):
    FRAME.to_csv(data := tmp_path / "visits.csv", index=False)
    first, second = tmp_path / "first", tmp_path / "second"
    formulas = ["--formula", f"slope: y ~ {SLOPE}", "--formula", "plain: y ~ x"]
    succeeds(
        "validate", data, *formulas, "--site", "site", "--patient", "patient", "--folds", 3, "--out", first
    )
    succeeds("validate", "--plan", first / "plan.toml", "--out", second)
    assert (first / "summary.csv").read_bytes() == (second / "summary.csv").read_bytes()
    assert "Coefficients by site" in (first / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("change", [{"slopes": [9]}, {"sigmas": [1]}, {"correlations": [2]}, {"scales": [0]}])
def test_a_damaged_model_is_refused(change, tmp_path):
    sf.fit(study(), SLOPE).save(path := tmp_path / "model.json")
    content = json.loads(path.read_text())
    content["equation"]["response"] |= change
    path.write_text(json.dumps(content))
    with pytest.raises(sf.InputError):
        sf.load_model(path)
