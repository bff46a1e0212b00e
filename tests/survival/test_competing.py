"""Competing risks, several horizons, late entry, strata and changing effects, with each other and all the rest."""

import html
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from command_line import sitefold
from competing_causes import patients, true_risk
from numpy.testing import assert_allclose

import sitefold as sf
from sitefold.measures.scored import Scored
from sitefold.models.prediction import response_input

pytestmark = pytest.mark.sketches

PLAIN, LATE = ("time", "status"), ("entry", "time", "status")
EVERYTHING = "x + z + x:after(4) + strata(ward)"


def study(frame, outcome=PLAIN, horizon=10, **roles):
    return sf.Study(frame, outcome=outcome, horizon=horizon, **{"event": 1, "site": "site"} | roles)


def risks(model, frame, **options):
    return model.predict(frame, **options)["prediction"].to_numpy()


@pytest.fixture(scope="module")
def large():
    return patients(1, 400, 50)


def test_the_incidence_is_the_true_one_at_new_sites_where_the_net_risk_is_not(large):
    new, truth = large[:300].drop(columns="site"), true_risk(large[:300], 10)
    assert_allclose(risks(sf.fit(study(large), "x + z", model="frailty"), new), truth, rtol=0.08)
    assert (
        risks(sf.fit(study(large, competing="censor"), "x + z", model="frailty"), new).mean()
        > 1.15 * truth.mean()
    )


@pytest.mark.filterwarnings("ignore:.*outside the training range")
@pytest.mark.parametrize("model", ["cox", "frailty", "frailty:zero"])
def test_the_causes_risks_and_survival_sum_to_one(model):
    frame = patients().assign(time=lambda each: np.ceil(each["time"]))
    new = frame[::9].assign(x=lambda each: 4 * each["x"])
    first, second = (
        sf.fit(study(frame, event=event), EVERYTHING, model=model, min_cell=1) for event in (1, 2)
    )
    any_event = risks(first, new) + risks(second, new)
    assert any_event.max() <= 1 + 1e-9
    response, X = first.equation.response, first.encoding.matrix(first.encoding.typical_row())
    eta = response_input(response, first.equation.intercept + X @ first.equation.coefficients, X)
    parts = response.incidences(eta, np.ones((1, 1)), response.variances[:, None] * (model == "frailty"))
    typical = pd.DataFrame([first.encoding.medians | first.encoding.most_common])
    assert parts.sum() == pytest.approx(1, abs=1e-12)
    assert_allclose(parts[:2, 0], [risks(first, typical)[0], risks(second, typical)[0]], atol=1e-7)


def test_known_sites_get_the_mean_over_both_frailties():
    frame = patients()
    model = sf.fit(study(frame), "x + z", model="frailty", min_cell=1)
    equation, rng = model.equation, np.random.default_rng(0)
    observed, expected = equation.posterior[3].reshape(2, 2).T
    draws = rng.gamma(
        1 / equation.response.variances + observed,
        1 / (1 / equation.response.variances + expected),
        (40_000, 2),
    )
    X = np.ones((len(draws), 2))
    eta = response_input(equation.response, equation.intercept + X @ equation.coefficients, X)
    wanted = equation.response.incidences(eta, draws.T, np.zeros((1, 1)))[0].mean()
    found = model.predict({"x": [1], "z": [1], "site": [3]})
    assert (found["prediction"][0], found["kind"][0]) == (pytest.approx(wanted, abs=1e-3), "conditional")


@pytest.mark.parametrize("late", [False, True])
def test_true_risks_are_calibrated(late):
    frame = patients(2, 4, 10_000, variance=0, late=late)
    result = sf.score(study(frame.assign(risk=true_risk(frame, 10, 0)), LATE), "risk")
    found = result.summary.query("scope == 'overall'").set_index("metric")["estimate"]
    assert (found["oe"], found["slope"]) == (pytest.approx(1, abs=0.025), pytest.approx(1, abs=0.05))


@pytest.mark.parametrize("metric", ["auc", "uno_c", "harrell_c", "brier", "oe", "citl"])
@pytest.mark.parametrize("late", [False, True])
def test_influences_are_the_derivatives_in_each_rows_count(metric, late):
    frame = patients(3, 1, 120, late=late).assign(
        time=lambda each: np.ceil(each["time"]), entry=lambda each: np.floor(each["entry"])
    )
    outcome, risk = study(frame, LATE, site=None).outcome, true_risk(frame, 10)

    def estimates(weight):
        scored = Scored(replace(outcome, weight=weight), risk, risk)
        return outcome.metrics[metric].estimate(scored, scored.whole)

    even = np.ones(len(frame))
    slopes = [
        (estimates(even + 1e-6 * (frame.index == row)).value[0] - estimates(even).value[0]) / 1e-6
        for row in range(30)
    ]
    assert_allclose(estimates(even).influence[:30], slopes, atol=0.01 * np.abs(slopes).max())


def test_an_entry_before_every_exit_changes_nothing():
    frame = patients().assign(entry=1e-6)
    plain, late = (
        sf.validate(study(frame, each), "x + z", model="frailty", censoring="km").summary
        for each in (PLAIN, LATE)
    )
    same = (plain["metric"] != "oe") & (
        plain["scope"] == "overall"
    )  # The expected risk is then weighted too.
    pd.testing.assert_frame_equal(plain[same], late[same], atol=2e-3)


@pytest.mark.parametrize(
    ("roles", "formula"), [({"competing": "composite", "event": None}, "x + z"), ({}, EVERYTHING)]
)
def test_several_horizons_are_each_what_it_is_alone(roles, formula):
    frame, options = (
        patients(),
        {"model": ["frailty", "cox"], "threshold": 0.3, "subgroup": "ward", "folds": 3},
    )
    together = sf.validate(study(frame, horizon=[10, 3], **roles), formula, **options)
    for horizon in (10, 3):
        alone = sf.validate(study(frame, horizon=horizon, **roles), formula, **options)
        for ours, theirs in (
            (together.summary, alone.summary),
            (together.predictions, alone.predictions),
            (together.tables["subgroups"], alone.tables["subgroups"]),
        ):
            own = ours[ours["horizon"] == horizon]
            column = "estimate" if "estimate" in own else "prediction"
            # The steps of an incidence depend on the first horizon, and a hair can move a row over the threshold.
            assert np.nanquantile(np.abs(own[column].to_numpy() - theirs[column]), 1 if roles else 0.9) < (
                1e-9 if roles else 1e-3
            )
        assert_allclose(
            risks(together.model, frame, horizon=horizon),
            risks(alone.model, frame),
            atol=1e-9 if roles else 4e-3,
        )
    assert "horizon" not in alone.summary


def test_given_and_existing_models_are_scored_at_each_horizon(tmp_path):
    frame, new = patients(), patients(5)
    sf.fit(study(frame, horizon=[10, 3]), "x + z").save(tmp_path / "old.json")
    model = sf.load_model(tmp_path / "old.json")
    new = new.assign(by_10=risks(model, new, horizon=10), by_3=risks(model, new, horizon=3))
    given = sf.score(study(new, horizon=[3, 10]), ["by_3", "by_10"], baseline=0.2)
    existing = sf.score(study(new, horizon=[3, 10]), existing=model, baseline=0.2)
    assert_allclose(given.summary["estimate"], existing.summary["estimate"])
    assert existing.tables["risk_curves"]["predicted"].count() > 20
    assert sf.external_study(new, model).outcome.risk_horizons == (10, 3)
    result = sf.validate(study(new, horizon=[10, 3]), "x", existing=model, recalibrate=True, folds=2)
    assert result.summary.query("metric == 'oe' and scope == 'overall'")["estimate"].between(0.7, 1.4).all()
    points = sf.score(study(new, horizon=[3, 10]), "x", scale="points", out=tmp_path / "points")
    assert (
        points.summary.query("metric == 'auc' and scope == 'overall'")["estimate"].between(0.6, 0.8).sum()
        == 2
    )
    sites = [
        sf.score(study(rows, horizon=[10, 3]), existing=model) for _, rows in new.groupby(new["site"] < 4)
    ]
    assert sf.pool(sites).summary.query("metric == 'oe' and scope == 'overall'")[
        "estimate"
    ].item() == pytest.approx(1, abs=0.25)
    with pytest.raises(sf.InputError, match="for each, in the order of the horizons"):
        sf.score(study(new, horizon=[3, 10]), "by_3")
    with pytest.raises(sf.InputError, match="gives the risk by 10 and 3"):
        sf.score(study(new, horizon=[10, 5]), existing=model)


@pytest.mark.parametrize(
    "options", [{"model": "frailty"}, {"model": "ridge"}, {"model": "lasso"}, {"select": "aic"}], ids=str
)
def test_all_of_it_together_is_saved_whole(options, tmp_path):
    frame = patients(late=True).assign(w=lambda each: 1 + (each["status"] == 0))
    frame = frame.assign(
        x=frame["x"].mask(frame.index % 7 == 0), ward=frame["ward"].mask(frame.index % 31 == 0)
    )
    result = sf.validate(
        study(frame, LATE, [10, 3], weights="w"), EVERYTHING, folds=2, imputations=2, out=tmp_path, **options
    )
    again = sf.load_result(tmp_path)
    pd.testing.assert_frame_equal(again.summary, result.summary)
    assert len(again.predictions) == 2 * len(frame)
    pd.testing.assert_frame_equal(again.model.predict(frame), result.model.predict(frame))
    assert (np.diff(risks(again.model, frame).reshape(-1, 2)) < 0).all()
    assert result.summary.query("metric == 'oe' and scope == 'overall'")["estimate"].between(0.8, 1.25).all()
    assert {"risk_curves", "horizons"} <= set(again.figure_names)


def test_imputation_heeds_the_competing_event(large):
    gappy = large.assign(x=large["x"].mask(large.index % 2 == 0))
    whole, imputed = (
        sf.fit(study(each, site=None), "x + z", imputations=5).tables for each in (large, gappy)
    )
    for name in ("coefficients", "competing_coefficients"):
        assert imputed[name]["estimate"][1] == pytest.approx(whole[name]["estimate"][1], abs=0.03)


@pytest.mark.parametrize("method", ["site-effect", "intercept", "slope"])
def test_an_update_learns_a_sites_own_incidence(method, tmp_path):
    frame, here = patients(late=True), patients(9, 1, 3_000, variance=0, late=True).assign(site=99)
    here[["entry", "time"]] /= 2
    sf.fit(study(frame, LATE, [10, 5]), "x + z + strata(ward)", model="frailty").update(
        here, method=method
    ).save(tmp_path / "m.json")
    everyone = patients(10, 1, 3_000).assign(site=99)
    found = risks(sf.load_model(tmp_path / "m.json"), everyone).reshape(-1, 2).mean(axis=0)
    wanted = [true_risk(everyone, 2 * horizon, 0).mean() for horizon in (10, 5)]
    assert_allclose(found[: 1 + (method == "site-effect")], wanted[: 1 + (method == "site-effect")], rtol=0.1)


def test_the_printed_steps_give_what_predict_gives(tmp_path):
    frame = patients()
    result = sf.validate(study(frame), EVERYTHING, model="frailty", folds=2, out=tmp_path)
    text = html.unescape(
        re.search(r'(?s)<pre id="equation">(.*?)</pre>', (tmp_path / "report.html").read_text())[1]
    )
    *formulas, table, ending = text.strip().split("\n\n")
    known = {"x": 0.5, "z": 1, "ward": "c"}
    for name, right in (formula.split(" = ", 1) for formula in formulas):
        known[name] = eval(f"({right})", {}, known)
    steps = np.array([line.split() for line in table.splitlines()[1:]], float)
    hazards = []
    for cause, (name, line) in enumerate(zip(("LP", "LP2"), ending.splitlines(), strict=False)):
        own = {
            f"B{cause + 1}": steps[:, 3 * cause + int(known["stratum"])],
            name: np.where(steps[:, 0] <= 4, known[f"{name}_until_4"], known[name]),
        }
        hazards.append(
            np.diff(
                eval(line.split(" = ")[1], {"sum": np.cumsum, "exp": np.exp, "log": np.log}, own), prepend=0
            )
        )
    falls = -np.diff(np.exp(-np.cumsum(sum(hazards))), prepend=1)
    wanted = result.model.predict({"x": [0.5], "z": [1], "ward": ["c"]})["prediction"][0]
    assert falls @ (hazards[0] / (sum(hazards) + 1e-300)) == pytest.approx(wanted, abs=1e-5)


def fading(seed, fades):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, 3_000))
    early, later = (rng.exponential(20 * np.exp(-slope * x - 0.4 * z)) for slope in (1, 0 if fades else 1))
    time = np.where(early < 3, early, 3 + later)
    return pd.DataFrame({"x": x, "z": z, "time": np.minimum(time, 30), "status": 1 * (time < 30)})


def test_an_effect_that_fades_is_found_and_its_remedy_works():
    own = study(fading(0, True), horizon=3, site=None)
    result = sf.validate(own, {"plain": "x + z", "mended": "x + z + x:after(3)"}, folds=3)
    assert "Try adding x:after(3)" in str(result)
    slopes = result.summary.query("metric == 'slope' and scope == 'overall'")["estimate"].tolist()
    assert slopes[0] > 1.5
    assert slopes[1] == pytest.approx(1, abs=0.1)
    path = result.tables["effects_over_time"].query("model == 'plain' and term == 'x'")["estimate"]
    assert (path.iloc[0], path.iloc[-1]) == (pytest.approx(1, abs=0.3), pytest.approx(0, abs=0.2))
    for frame, horizon, formula in (
        (fading(0, False), 3, "x + z"),
        (fading(0, True), 30, "x + z"),
        (fading(0, True), 3, "x * after(3) + z"),
    ):
        assert "changes with time" not in str(
            sf.validate(study(frame, horizon=horizon, site=None), formula, folds=2)
        )


def test_risk_curves_are_the_groups_own_and_show_no_few_patients():
    frame = patients()
    result = sf.validate(study(frame, site=None), "x + z", folds=2, min_cell=8)
    curves = result.tables["risk_curves"]
    top = curves[curves["group"] == 4].set_index("time")
    rows = frame.iloc[result.predictions["prediction"].nlargest(top["n"].iloc[0]).index]
    assert top["at_risk"][6] == pytest.approx((rows["time"] >= 6).sum(), abs=4)
    assert top["predicted"][10] == pytest.approx(top["mean_risk"][10])
    last = top["observed"].dropna()
    assert last.iloc[-1] == pytest.approx(
        study(rows, horizon=last.index[-1], site=None).outcome.baseline(), abs=0.02
    )
    rises = (
        curves.dropna(subset="observed")
        .groupby("group")
        .apply(lambda each: each["observed"].diff().min() * each["n"].iloc[0])
    )
    assert rises.min() >= 8 - 1e-9


def test_a_net_risk_says_so_wherever_it_goes(tmp_path):
    patients().to_csv(tmp_path / "data.csv", index=False)
    common = (
        tmp_path / "data.csv",
        "--formula",
        "Surv(time, status) ~ x",
        "--event",
        1,
        "--horizon",
        10,
        "--horizon",
        3,
    )
    assert (
        "if competing events cannot happen"
        in sitefold("validate", *common, "--competing", "censor", "--out", tmp_path / "out").output
    )
    shown = sitefold("predict", tmp_path / "out", tmp_path / "data.csv", "--out", tmp_path / "p.csv").output
    assert "The real ones are lower" in " ".join(shown.split())
    for name in ("p.csv", "out/predictions.csv", "out/report.html"):
        assert "competing events cannot happen" in (tmp_path / name).read_text()
    assert "it ignores competing events" in " ".join(
        str(sf.score(study(patients(1)), existing=tmp_path / "out")).split()
    )
    assert sf.run_plan(tmp_path / "out/plan.toml").summary["horizon"].unique().tolist() == [10, 3]


def test_rare_causes_are_joined_and_go_unnamed(tmp_path):
    frame = patients().assign(status=lambda each: each["status"].map({0: "alive", 1: "relapse", 2: "death"}))
    frame.loc[:2, "status"] = "struck by lightning"
    result = sf.validate(study(frame, event="relapse"), "x + z", folds=2, out=tmp_path)
    assert result.model.predictor.outcome.causes == ("death", "other causes")
    assert "too rare for coefficients" in " ".join(result.model.notes)
    assert not any(
        "lightning" in (tmp_path / name).read_text() for name in ("report.html", "results.json", "model.json")
    )


@pytest.mark.parametrize(
    "damage", [{"forms": []}, {"parts": []}, {"cuts": [1.0]}, {"causes": ["3"]}, {"forms": [[1.0]]}], ids=str
)
def test_a_damaged_model_is_refused(damage, tmp_path):
    sf.fit(study(patients()), "x + z").save(path := tmp_path / "model.json")
    record = json.loads(path.read_text())
    record["equation"]["response"] |= damage
    path.write_text(json.dumps(record))
    with pytest.raises(sf.InputError, match=r"Its (hazards|competing events)"):
        sf.load_model(path)


@pytest.mark.parametrize(
    ("changes", "roles", "formula", "options", "words"),
    [
        ({}, {"event": None}, "x", {}, "Name the one to predict"),
        ({}, {"event": 0}, "x", {}, "means censoring"),
        ({"status": lambda each: each["status"] + 1}, {}, "x", {}, "which is censoring"),
        ({}, {"horizon": [10, 10]}, "x", {}, "once"),
        ({}, {"horizon": [10, 99]}, "x", {}, "nobody is followed"),
        ({}, {"outcome": "z", "horizon": [1, 2]}, "x", {}, "Give one"),
        ({}, {"outcome": "z"}, "x + strata(ward)", {}, "for a time to an event"),
        ({}, {"outcome": ("time", "entry", "status")}, "x", {}, "entry comes first"),
        ({"entry": lambda each: each["time"]}, {"outcome": LATE}, "x", {}, "nobody at risk"),
        (
            {"entry": [0, 12] * 600, "time": [12, 20] * 600, "id": np.arange(1200) // 2},
            {"outcome": LATE, "patient": "id", "horizon": 15},
            "x",
            {},
            "starts where another ends",
        ),
        ({}, {}, "x + strata(ward) + strata(z)", {}, "one strata"),
        ({}, {}, "x + strata(ward, z)", {}, "make one that has both"),
        ({}, {}, "x + x:after(-1)", {}, "a time above 0"),
        ({}, {}, "x", {"shrink": True}, "Use the model ridge"),
        ({}, {}, "x", {"model": sf.Cox()}, "cannot be told of competing events"),
        (
            {
                "time": lambda each: each["time"].mask(each["ward"] == "a", 2),
                "status": lambda each: each["status"].mask(each["ward"] == "a", 0),
            },
            {},
            "x + strata(ward)",
            {},
            "Merge strata",
        ),
    ],
)
def test_what_has_no_meaning_is_refused(changes, roles, formula, options, words):
    with pytest.raises(sf.InputError, match=words):
        sf.fit(study(patients().assign(**changes), **roles), formula, **options).predict(patients())
