"""Sampling weights and offsets, in every fit and every measure."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from several_effects import visits
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sitefold as sf

R = json.loads((Path(__file__).parents[1] / "reference/mixed.json").read_text())
FEW, WEIGHTED = pd.DataFrame(R["few"]), R["weighted"]
OUTCOMES = {
    "logistic": {"outcome": "y"},
    "linear": {"outcome": "value"},
    "cox": {"outcome": ("time", "status"), "horizon": 8},
}


@pytest.mark.parametrize("model", OUTCOMES)
def test_weighted_fits_with_an_offset_are_rs(model):
    table = sf.fit(sf.Study(FEW, weights="w", **OUTCOMES[model]), "x + offset(z)").tables["coefficients"]
    own = table[1 if model == "cox" else 0 : 2]
    assert_allclose(own["estimate"], WEIGHTED[model]["coef"], rtol=1e-6)
    assert_allclose(own["se"], WEIGHTED[model]["se"], rtol=1e-6 if model == "cox" else 2e-3)
    assert table["estimate"][2] == 1


def test_weighted_risks_and_measures_of_survival_are_rs():
    study = sf.Study(FEW.assign(risk=expit(FEW["x"])), weights="w", **OUTCOMES["cox"])
    assert_allclose(sf.fit(study, "x + z").predict(FEW[:5])["prediction"], WEIGHTED["risk"], rtol=1e-6)
    assert study.outcome.baseline() == pytest.approx(WEIGHTED["observed"])
    summary = sf.score(study, "risk", censoring="km").summary.set_index("metric")["estimate"]
    assert summary["harrell_c"] == pytest.approx(WEIGHTED["harrell_c"])
    assert summary["oe"] == pytest.approx(
        WEIGHTED["observed"] / np.average(expit(FEW["x"]), weights=FEW["w"])
    )


@pytest.mark.parametrize(
    "roles", [{"outcome": "y"}, {"outcome": "value"}, {"outcome": ("days", "dead"), "horizon": 10}], ids=str
)
def test_a_weight_of_three_measures_as_three_copies_do(roles):
    frame = visits(sites=4, patients=100).assign(risk=lambda each: expit(each["x"] - 0.5))
    frame["w"] = np.where(frame["y"] == 1, 1, 3) + (frame["z"] > 1)
    options = {"subgroup": "country", "censoring": "km" if "horizon" in roles else None}
    options |= {} if roles["outcome"] == "value" else {"threshold": 0.4}
    weighted = sf.score(sf.Study(frame, site="site", weights="w", **roles), "risk", **options)
    copied = sf.score(
        sf.Study(frame.loc[frame.index.repeat(frame["w"])], site="site", **roles), "risk", **options
    )
    exact = "scope == 'overall' and metric not in ('ici', 'e90')"
    assert_allclose(
        weighted.summary.query(exact)["estimate"], copied.summary.query(exact)["estimate"], rtol=1e-6
    )
    assert_allclose(weighted.sites["estimate"], copied.sites["estimate"], rtol=1e-6)
    for name in {"subgroups", "thresholds", "average_precision"} & set(copied.tables):
        ours, theirs = (each.tables[name] for each in (weighted, copied))
        smooth = ours.get("metric", ours["model"]).isin(["ici", "e90"])  # Their knots are the sample's.
        assert_allclose(ours["estimate"][~smooth], theirs["estimate"][~smooth], rtol=1e-6)
    if "threshold" in options:
        assert_allclose(
            *(each.tables["decision_curve"]["net_benefit"] for each in (weighted, copied)), atol=1e-9
        )
    ici = [each.summary.query("metric == 'ici'")["estimate"] for each in (weighted, copied)]
    assert_allclose(*ici, rtol=0.1)
    assert (weighted.sites["se"] > copied.sites["se"]).mean() > 0.9


@pytest.fixture(scope="module")
def cohort():
    rng, n = np.random.default_rng(0), 60_000
    site, (x, z) = rng.integers(20, size=n), rng.normal(size=(2, n))
    eta = -3.5 + (1 + rng.normal(0, 0.3, 20)[site]) * x + 0.5 * z + rng.normal(0, 0.6, 20)[site]
    time, end = rng.exponential(10 * np.exp(-eta)), rng.uniform(5, 20, n)
    return pd.DataFrame(
        {"site": site, "region": site % 5, "x": x, "z": z, "y": 1 * (rng.random(n) < expit(eta))}
        | {"days": np.minimum(time, end), "dead": 1 * (time < end), "sampled": rng.random(n) < 0.1}
    )


def sample_of(cohort, event):
    return cohort[(cohort[event] == 1) | cohort["sampled"]].assign(
        w=lambda each: np.where(each[event], 1, 10)
    )


@pytest.mark.parametrize(
    ("outcome", "formula", "model"),
    [
        *(("y", "x + z", name) for name in ("logistic", "firth", "gee", "lasso", "random-intercept")),
        ("y", "x + z + (x | site)", None),
        ("y", "x + z + (1 | region/site)", None),
        ("y", "x + z", make_pipeline(StandardScaler(), LogisticRegression())),
        *((("days", "dead"), "x + z", name) for name in ("cox", "frailty")),
    ],
)
def test_a_sample_of_cases_and_controls_recovers_the_cohort(cohort, outcome, formula, model):
    roles = {"outcome": outcome, "site": "site"} | ({} if outcome == "y" else {"horizon": 10})
    sample = sample_of(cohort, "y" if outcome == "y" else "dead")
    whole, weighted = (
        sf.validate(sf.Study(frame, weights=weights, **roles), formula, model=model, folds=2)
        for frame, weights in ((cohort, None), (sample, "w"))
    )
    ours, theirs = (each.summary.query("scope in ('overall', 'within_site')") for each in (weighted, whole))
    noise = (ours["in_hand_upper"] - ours["in_hand_lower"]) / 2
    assert ((ours["estimate"] - theirs["estimate"]).abs() <= noise).all()
    risks = [each.model.predict(cohort[:2000])["prediction"] for each in (weighted, whole)]
    assert risks[0].mean() == pytest.approx(risks[1].mean(), rel=0.05)
    assert np.abs(np.log(risks[0] / risks[1])).mean() < 0.12


@pytest.mark.parametrize("kind", [sf.MixedLogistic, sf.MixedLinear, sf.GammaFrailty])
def test_sampling_on_the_outcome_in_small_clusters_does_not_inflate_coefficients(kind):
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(5_000), 80)
    x = rng.normal(size=len(site))
    eta = 0.8 * x + np.log(rng.gamma(3, 1 / 3, 5_000))[site]
    noisy, time = eta + rng.logistic(size=len(x)), rng.exponential(30 * np.exp(-eta))
    y = {sf.MixedLogistic: 1 * (noisy > 3.3), sf.MixedLinear: noisy}.get(kind)
    case = time < 1 if y is None else noisy > 3.3
    y = np.column_stack([np.minimum(time, 1), case]) if y is None else y
    kept = case | (rng.random(len(x)) < 0.15)
    whole = kind().fit(x[:, None], y, groups=site)
    sampled = kind().fit(x[kept, None], y[kept], groups=site[kept], weights=np.where(case, 0.15, 1)[kept])
    assert sampled.coef_ == pytest.approx(whole.coef_, rel=0.02)
    assert not sampled.notes_
    few = kind().fit(
        x[kept, None], y[kept], groups=np.flatnonzero(kept) // 20, weights=np.where(case, 0.15, 1)[kept]
    )
    assert "few_sampled" in [note.code for note in few.notes_]


def test_gaps_in_new_rows_are_filled_as_in_the_cohort(cohort):
    sample = sample_of(cohort, "y").assign(x=lambda each: each["x"].mask(each.index % 5 == 0))
    model = sf.fit(sf.Study(sample, outcome="y", weights="w"), "x + z", imputations=3)
    assert model.predict(cohort.assign(x=np.nan))["prediction"].mean() == pytest.approx(
        cohort["y"].mean(), rel=0.1
    )


def test_a_small_sample_with_gaps_is_described_in_its_own_bands():
    frame = FEW.assign(x=FEW["x"].mask(FEW.index % 7 == 0), w=1 + 9 * (FEW.index % 9 == 0))
    bands = sf.fit(sf.Study(frame, outcome="y", weights="w"), "x + z", imputations=2).tables["imputed_bands"]
    assert bands[["observed", "imputed"]].sum().tolist() == pytest.approx([1, 1])


def test_an_update_reads_the_weights(cohort):
    sample = sample_of(cohort, "y")
    model = sf.fit(
        sf.Study(sample[sample["site"] > 0], outcome="y", site="site", weights="w"), "x + (1 | site)"
    )
    here = cohort[cohort["site"] == 0]
    for method in ("site-effect", "intercept", "slope"):
        updated = model.update(sample[sample["site"] == 0], method=method)
        assert updated.predict(here)["prediction"].mean() == pytest.approx(here["y"].mean(), rel=0.2)
    assert "taken to be a random sample" in " ".join(model.update(here).notes)


@pytest.mark.parametrize(
    ("kind", "outcome"),
    [(sf.MixedLogistic, "y"), (sf.MixedLinear, "value"), (sf.GammaFrailty, ["days", "dead"])],
)
def test_a_whole_cluster_of_weight_two_counts_as_two_clusters(kind, outcome):
    frame = visits(sites=8).assign(days=lambda each: each["days"] + each.index / 1e5)
    twice = frame["z"].groupby(frame["patient"]).transform("first") > 0
    copied = pd.concat([frame, frame[twice].assign(patient=lambda each: each["patient"] + 10_000)])
    weighted = kind().fit(frame[["x"]], frame[outcome], groups=frame["patient"], weights=1 + twice)
    plain = kind().fit(copied[["x"]], copied[outcome], groups=copied["patient"])
    assert_allclose(weighted.coef_, plain.coef_, rtol=2e-3)
    assert weighted.parameters()["estimate"][0] == pytest.approx(plain.parameters()["estimate"][0], rel=1e-2)


def test_the_scale_of_the_weights_changes_nothing():
    one, other = (
        sf.validate(
            sf.Study(FEW.assign(w=FEW["w"] * scale), outcome="y", weights="w"),
            "x + z",
            model="ridge",
            folds=3,
        )
        for scale in (1, 1024)
    )
    pd.testing.assert_frame_equal(one.summary, other.summary)


def test_rows_of_weight_zero_are_left_out_and_counted():
    study = sf.Study(FEW.assign(w=FEW["w"].mask(FEW.index < 7, 0)), outcome="y", weights="w")
    assert study.n == len(FEW) - 7
    assert "weight of 0: 7 rows" in " ".join(study.notes)
    assert "w" not in sf.fit(study, ".").columns


@pytest.mark.parametrize(
    ("weight", "formula", "options", "words"),
    [
        (np.nan, "x", {}, "missing or negative"),
        (-1, "x", {}, "missing or negative"),
        (1e9, "x", {}, "a few rows would decide"),
        (1, "x + w", {}, "holds the sampling weights"),
        (1, "x", {"oversample": True}, "would undo"),
        (1, "x", {"model": KNeighborsClassifier()}, "takes no sample_weight"),
        (1, "x + offset(z)", {"model": "forest"}, "An offset is for regressions"),
    ],
)
def test_what_cannot_be_weighted_is_refused(weight, formula, options, words):
    with pytest.raises(sf.InputError, match=words):
        sf.fit(
            sf.Study(FEW.assign(w=FEW["w"].mask(FEW.index == 3, weight)), outcome="y", weights="w"),
            formula,
            **options,
        )


def test_the_metric_functions_take_weights():
    copies, risk = FEW["w"].round().astype(int), expit(FEW["x"])
    for metric in (sf.auc, sf.brier, sf.log_loss, sf.citl, sf.slope, sf.oe, sf.rmse, sf.mae):
        assert metric(FEW["y"], risk, weights=copies) == pytest.approx(
            metric(FEW["y"].repeat(copies), risk.repeat(copies))
        )


@pytest.mark.parametrize(
    "options",
    [
        *({"model": name} for name in ("firth", "gee", "ridge", "lasso", "random-intercept")),
        {"shrink": True},
        {"select": "bic"},
    ],
    ids=str,
)
def test_an_offset_keeps_its_coefficient_of_one(options, tmp_path):
    frame = visits().assign(z=lambda each: each["z"].mask(each.index % 9 == 0))
    model = sf.fit(sf.Study(frame, outcome="y", site="site"), "x + offset(z / 2)", imputations=2, **options)
    model.save(tmp_path / "model.json")
    assert sf.load_model(tmp_path).equation.coefficients[1] == 1
    assert not [note for note in model.notes if "collinear" in note]
    assert model.predict(frame)["prediction"].mean() == pytest.approx(frame["y"].mean(), abs=0.02)
