import numpy as np
import pytest
from made_up import clinics
from scipy.special import expit, logit
from scipy.stats import norm

import sitefold as sf

FORMULA = "rcs(age, 4) * stage + log(marker)"
pytestmark = pytest.mark.filterwarnings("ignore:.*outside the training range")


def study(frame, outcome="y", **roles):
    return sf.Study(frame, outcome=outcome, site="site", **roles)


@pytest.fixture(scope="module")
def model():
    return sf.fit(study(clinics(sites=12, sigma=1.2)), "age + marker + stage", model="random-intercept")


@pytest.mark.parametrize(
    ("outcome", "options"),
    [
        ("y", {"model": "random-intercept"}),
        ("y", {"model": "random-intercept", "target": "new-patient"}),
        ("y", {"model": "lasso"}),
        ("y", {"model": "gee", "impute": "iterative"}),
        ("y", {"model": "firth", "oversample": True}),
        ("value", {"model": "random-intercept", "target": "new-patient"}),
    ],
)
def test_a_model_saved_from_a_folds_training_rows_gives_that_folds_predictions(outcome, options, tmp_path):
    frame, options = clinics(size=100), options if "impute" in options else options | {"imputations": 3}
    result = sf.validate(study(frame, outcome), FORMULA, **options)
    train, test = next(iter(sf.split(study(frame, outcome), FORMULA, **options)))
    sf.fit(study(frame.iloc[train], outcome), FORMULA, **options).save(tmp_path / "model.json")
    found = sf.load_model(tmp_path / "model.json").predict(frame.iloc[test])
    np.testing.assert_allclose(found["prediction"], result.predictions["prediction"][test], atol=1e-6)
    assert found["kind"].tolist() == result.predictions["kind"][test].tolist()


def test_a_known_site_is_conditional_and_any_other_marginal(model):
    rows = clinics().iloc[[0, 0, 0, 0]].assign(site=["S1", " s1", "elsewhere", None])
    found = model.predict(rows)
    assert found["kind"].tolist() == ["conditional", "conditional", "marginal", "marginal"]
    without = model.predict(rows.drop(columns="site"))
    assert without["prediction"].tolist() == [found["prediction"].iloc[2]] * 4
    assert any("no column 'site'" in note for note in without.attrs["notes"])


def test_a_missing_column_is_named(model):
    with pytest.raises(sf.InputError, match="no column 'marker'"):
        model.predict(clinics().drop(columns="marker"))


def test_an_unseen_level_and_a_gap_are_reported(model):
    rows = clinics().iloc[:3].assign(age=60, marker=1, stage=["IV", "I", None])
    with pytest.warns(UserWarning, match=r"'stage' is 'IV', which training never saw, in 1 row \(1\)"):
        found = model.predict(rows.drop(columns="site"))
    assert found["prediction"][0] == found["prediction"][1] != found["prediction"][2]
    assert any("'stage' is missing in 1 row (3)" in note for note in found.attrs["notes"])


def test_codes_for_missing_carry_over_to_prediction():
    frame = clinics()
    coded = frame.fillna({"marker": 0})
    model = sf.fit(study(coded, na="marker=0"), "age + marker")
    assert model.predict(coded).equals(model.predict(frame))


def test_the_site_effect_after_an_update_is_its_posterior(model, tmp_path):
    local = clinics(seed=3).dropna().iloc[:25].assign(site="new", y=0)
    model.update(local).save(tmp_path / "local.json")
    found = sf.load_model(tmp_path / "local.json").predict(local)

    a, (age, marker, second, third) = model.equation.intercept, model.equation.coefficients
    eta = (
        a
        + age * local["age"]
        + marker * local["marker"]
        + second * (local["stage"] == "II")
        + third * (local["stage"] == "III")
    )
    effect = np.linspace(-30, 30, 6001)
    risks = expit(eta.to_numpy()[:, None] + effect)
    prior = model.equation.site_prior
    weights = (norm.pdf(effect[:, None], scale=prior.sds) @ prior.weights) * (1 - risks).prod(axis=0)
    np.testing.assert_allclose(found["prediction"], risks @ weights / weights.sum(), atol=1e-6)
    assert set(found["kind"]) == {"conditional"}


@pytest.mark.parametrize(("method", "slope"), [("intercept", 1.0), ("slope", 0.5)])
def test_recalibration_recovers_a_sites_line_and_leaves_other_sites_alone(model, method, slope):
    local = clinics(sites=1, size=20_000, seed=4).assign(site="new")
    risk = model.predict(local)["prediction"]
    local["y"] = np.random.default_rng(0).binomial(1, expit(1 + slope * logit(risk)))
    updated = model.update(local, method=method)
    assert (updated.adaptations[0].change.intercept, updated.adaptations[0].change.slope) == pytest.approx(
        (1, slope), abs=0.06
    )
    assert set(updated.predict(local)["kind"]) == {"recalibrated"}
    assert updated.predict(clinics()).equals(model.predict(clinics()))


def test_an_update_without_a_site_column_applies_to_every_row(model):
    rows = clinics().drop(columns="site")
    updated = model.update(rows.iloc[:30].assign(y=1))
    assert (updated.predict(rows)["prediction"] > model.predict(rows)["prediction"]).all()


def test_a_patients_history_gives_the_conditional_predictions_of_next_visit():
    frame = clinics(sites=40, size=8, visits=8, sigma=2)
    roles = {"outcome": "y", "patient": "patient", "time": "day", "horizon": 0}
    rows = sf.validate(
        sf.Study(frame, **roles), "age", model="random-intercept", target="next-visit", cut=250
    ).predictions
    past = frame[frame["day"] < 250]
    model = sf.fit(sf.Study(past, outcome="y", patient="patient"), "age", model="random-intercept")
    assert b"PID" not in model.files()["model.json"]
    later = frame.iloc[rows["row"] - 1]
    np.testing.assert_allclose(
        model.predict(later, history=past)["prediction"], rows["prediction"], atol=1e-6
    )
    assert set(model.predict(later)["kind"]) == {"marginal"}


def followed(frame, seed=0):
    event = np.random.default_rng(seed).exponential(200 * np.exp(-(frame["age"] - 60) / 15))
    return frame.assign(days=np.minimum(event, 300), status=(event <= 300).astype(int))


def test_a_cox_model_is_updated_from_follow_up_that_falls_short_of_the_horizon():
    model = sf.fit(study(followed(clinics(size=500)), "Surv(days, status)", horizon=200), "age")
    local = followed(clinics(sites=1, size=4000, seed=1), 1).assign(site="new", days=lambda f: f["days"] / 2)
    local = local.assign(status=local["status"] * (local["days"] <= 50), days=local["days"].clip(upper=50))
    updated = model.update(local)
    assert updated.adaptations[0].change.ratio == pytest.approx(2, rel=0.1)
    before, after = (1 - each.predict(local)["prediction"] for each in (model, updated))
    np.testing.assert_allclose(after, before ** updated.adaptations[0].change.ratio, atol=1e-12)


def test_a_patient_frailty_is_refused_where_rows_may_share_an_event():
    roles = {"outcome": "Surv(days, status)", "horizon": 100, "patient": "patient", "time": "day"}
    overlapping = sf.Study(followed(clinics(visits=3)), **roles)
    with pytest.raises(sf.InputError, match="count once for each row"):
        sf.fit(overlapping, "age", model="frailty", target="new-patient")
    in_turn = followed(clinics(visits=3)).assign(day=lambda f: 300 * f.groupby("patient").cumcount())
    assert (
        sf.fit(sf.Study(in_turn, **roles), "age", model="frailty", target="new-patient").cluster == "patient"
    )
