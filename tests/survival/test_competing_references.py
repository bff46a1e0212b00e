"""Competing risks, late entry, strata and the check of proportional hazards, against survival and riskRegression."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from shared_data import shared_table

import sitefold as sf

R = json.loads((Path(__file__).parents[1] / "reference/competing.json").read_text())
MADE, OTHERS = pd.DataFrame(R["made"]), R["others"]
HORIZONS = {"bladder": [730, 365], "rotterdam": [1825, 730], "tied": [24, 12]}
LATE = ("entry", "time", "event")


@cache
def data(name):
    if name == "bladder":
        names = {"surtime": "time", "CHEMO": "x", "NOTUM": "z", "GLOCAL": "g"}
        frame = shared_table("data/bladder_eortc.csv").rename(columns=names)
    elif name == "rotterdam":
        rows = shared_table("data/rotterdam.csv")
        frame = rows.assign(
            time=np.where(rows["recur"], rows["rtime"], rows["dtime"]),
            x=rows["age"],
            z=np.log1p(rows["nodes"]),
        )
        frame = frame.assign(
            status=np.where(rows["recur"], 1, 2 * rows["death"]),
            g=rows["size"].map({"<=20": 0, "20-50": 1, ">50": 2}),
        )
    else:
        frame = MADE
    x, z = ((frame[each] - frame[each].mean()) / frame[each].std() for each in "xz")
    return frame.assign(risk=expit(x / 3 + z / 2 - 0.5))


def study(name):
    return sf.Study(data(name), outcome=("time", "status"), event=1, horizon=HORIZONS[name])


@cache
def model(name):
    return sf.fit(study(name), "x + z + C(g)", min_cell=1)


@pytest.mark.parametrize("name", HORIZONS)
def test_each_causes_coefficients_are_cscs(name):
    tables = model(name).tables
    own = [tables["coefficients"], *(rows for _, rows in tables["competing_coefficients"].groupby("cause"))]
    for table, theirs in zip(own, R[name]["causes"], strict=True):
        assert_allclose(table["estimate"][1:], theirs["coef"], atol=1e-6)
        assert_allclose(table["se"][1:], theirs["se"], rtol=1e-6)


@pytest.mark.parametrize(("name", "gap"), [("bladder", 2e-3), ("rotterdam", 6e-4), ("tied", 8e-3)])
def test_risks_are_cscs_but_for_its_product_limit(name, gap):
    found = model(name).predict(data(name)[:25])
    assert found["horizon"].tolist() == HORIZONS[name] * 25
    assert_allclose(found["prediction"].to_numpy().reshape(25, 2).T, R[name]["risks"], atol=gap)


def test_heavily_tied_times_give_the_aalen_johansen_risk_which_csc_overstates():
    coarse = MADE.assign(time=np.ceil(MADE["time"] / 12) * 12)
    own = sf.Study(coarse, outcome=("time", "status"), event=1, horizon=24)
    assert sf.fit(own, "1").predict(coarse[:1])["prediction"].item() == pytest.approx(
        own.outcome.baseline(), abs=1e-3
    )
    assert sf.fit(own, "x + z").predict(coarse)["prediction"].mean() == pytest.approx(
        own.outcome.baseline(), abs=0.003
    )
    assert R["coarse"] > own.outcome.baseline() + 0.025


@pytest.mark.parametrize("name", HORIZONS)
def test_measures_are_scores(name):
    own = sf.Study(
        data(name).assign(site=1, again=data(name)["risk"]),
        outcome=("time", "status"),
        event=1,
        horizon=HORIZONS[name],
        site="site",
    )
    result = sf.score(own, ["risk", "again"], censoring="km")
    sites = result.sites.set_index("metric")
    for metric in ("auc", "brier"):
        assert_allclose(sites.loc[metric, "estimate"], R[name][metric], atol=1e-8)
        assert_allclose(sites.loc[metric, "se"], R[name][f"{metric}_se"], rtol=0.04)
    assert_allclose(sites.loc["oe", "estimate"] * data(name)["risk"].mean(), R[name]["observed"], atol=1e-8)
    assert own.outcome.baseline() == pytest.approx(R[name]["observed"][0])
    assert result.facts["models"]["risk"]["median_follow_up"] == float(f"{R[name]['median']:.2g}")


@pytest.mark.parametrize("name", HORIZONS)
def test_the_check_of_proportional_hazards_is_cox_zphs(name):
    assert_allclose(
        model(name).tables["proportional_hazards"][["chisq", "df"]], R[name]["zph"], rtol=1e-5, atol=1e-7
    )


@pytest.mark.parametrize(
    ("name", "outcome", "formula"),
    [
        ("late", LATE, "x + z"),
        ("stratified", LATE[1:], "x + z + strata(g)"),
        ("both", LATE, "x + z + strata(g)"),
    ],
)
def test_late_entry_and_strata_are_coxphs(name, outcome, formula):
    found, theirs = sf.fit(sf.Study(MADE, outcome=outcome, horizon=24), formula), OTHERS[name]
    assert_allclose(found.tables["coefficients"]["estimate"][1:], theirs["coef"], atol=1e-7)
    assert_allclose(found.tables["coefficients"]["se"][1:], theirs["se"], rtol=1e-6)
    assert_allclose(found.predict(MADE[:25])["prediction"], theirs["risks"], atol=1e-7)
    assert_allclose(found.tables["proportional_hazards"][["chisq", "df"]], theirs["zph"], rtol=1e-5)


def test_the_estimator_takes_an_entry():
    found = sf.Cox().fit(MADE[["x", "z"]], MADE[list(LATE)])
    assert_allclose(found.predict_risk(MADE[["x", "z"]][:25], 24), OTHERS["late"]["risks"], atol=1e-7)


@pytest.mark.parametrize(("name", "weights"), [("changing", None), ("weighted", "w")])
def test_an_effect_that_changes_is_coxphs_on_split_rows(name, weights):
    table = sf.fit(sf.Study(MADE, outcome=LATE, horizon=24, weights=weights), "x + z + x:after(10)").tables[
        "coefficients"
    ]
    assert_allclose(table["estimate"][1:], OTHERS[name]["coef"], atol=1e-7)
    assert_allclose(table["se"][1:], OTHERS[name]["se"], rtol=1e-6)


def test_a_frailty_with_late_entry_and_strata_is_coxphs():
    tables = sf.fit(sf.Study(MADE, outcome=LATE, horizon=24), "x + z + strata(g) + (1 | site)").tables
    assert_allclose(tables["coefficients"]["estimate"][1:], OTHERS["frail"]["coef"], atol=1e-4)
    assert tables["parameters"]["estimate"][0] == pytest.approx(OTHERS["frail"]["variance"], abs=1e-4)


def test_measures_with_late_entry_are_survivals():
    frame = MADE.assign(risk=0.3, rank=expit(MADE["x"]))
    own = sf.Study(frame, outcome=("entry", "time", "status"), event=1, horizon=24)
    assert own.outcome.baseline() == pytest.approx(OTHERS["observed"])
    assert sf.score(own, "risk").summary.set_index("metric")["estimate"]["oe"] == pytest.approx(
        OTHERS["observed"] / 0.3
    )
    summary = sf.score(sf.Study(frame, outcome=LATE, horizon=24), "rank").summary.set_index("metric")
    assert summary["estimate"]["harrell_c"] == pytest.approx(OTHERS["harrell_c"])
