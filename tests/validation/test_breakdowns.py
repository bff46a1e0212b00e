"""Thresholds, subgroups and periods: against plain arithmetic, and with each other."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, brier_score_loss, recall_score, roc_auc_score

import sitefold as sf
from sitefold.validation import folds

pytestmark = pytest.mark.sketches


def extract(rows=6_000, seed=0, falls=np.inf):
    """Two years at six sites, with two rows a patient. From the day `falls`, events are 0.6 times as common."""
    rng = np.random.default_rng(seed)
    patient, day = np.arange(rows) // 2, rng.integers(0, 730, rows)
    age = rng.integers(30, 95, rows // 2)[patient].astype(float)
    x = rng.normal(size=rows)
    risk = expit(x + (age - 60) / 25 - 1.5)
    event, end = rng.exponential(-30 / np.log1p(-risk)), rng.exponential(90, rows)
    return pd.DataFrame(
        {
            "patient": patient,
            "site": np.array(list("ABCDEF"))[patient % 6],
            "day": day,
            "date": pd.Timestamp("2021-01-01") + pd.to_timedelta(day, "D"),
            "age": np.where(patient % 50 == 7, np.nan, age),
            "sex": rng.choice(["F", "M"], rows // 2)[patient],
            "x": x,
            "risk": risk,
            "y": rng.binomial(1, risk * np.where(day >= falls, 0.6, 1)),
            "value": x + rng.normal(size=rows),
            "days": np.minimum(event, end),
            "status": 1 * (event <= end),
        }
    )


def score(frame, roles=(), prediction="risk", **options):
    return sf.score(sf.Study(frame, **{"outcome": "y"} | dict(roles)), prediction, **options)


def shared(result, folder):
    result.save(folder)
    (folder / "private.json").unlink(missing_ok=True)
    return sf.load_result(folder / "results.json").tables


def estimates(table, **wanted):
    for name, value in wanted.items():
        table = table[table[name] == value]
    return table.set_index("metric")["estimate"]


def counted(rows, threshold):
    flag, y = rows["risk"] >= threshold, rows["y"] == 1
    return {
        "sensitivity": flag[y].mean(),
        "specificity": 1 - flag[~y].mean(),
        "ppv": y[flag].mean(),
        "npv": 1 - y[~flag].mean(),
        "flagged": flag.mean(),
        "nne": flag.sum() / (flag & y).sum(),
    }


def test_thresholds_match_plain_counts_overall_and_by_site():
    frame = extract().round({"risk": 2})
    tables = score(frame, {"site": "site", "patient": "patient"}, threshold=[0.3, 0.15]).tables
    for threshold in (0.15, 0.3):
        assert estimates(tables["thresholds"], threshold=threshold).to_dict() == pytest.approx(
            counted(frame, threshold)
        )
        at_site = estimates(tables["site_thresholds"], threshold=threshold, site="C")
        assert at_site.to_dict() == pytest.approx(counted(frame[frame["site"] == "C"], threshold))
    ordered = tables["thresholds"][["pi_lower", "lower", "estimate", "upper", "pi_upper"]].to_numpy()
    assert (np.diff(ordered[:, 1:4]) > 0).all()
    assert (ordered[:, 0] < ordered[:, 4]).all()
    assert tables["average_precision"]["estimate"][0] == pytest.approx(
        average_precision_score(frame["y"], frame["risk"])
    )
    roc = tables["roc_curve"]
    assert np.trapezoid(roc["sensitivity"], roc["specificity"]) == pytest.approx(
        roc_auc_score(frame["y"], frame["risk"]), abs=2e-3
    )
    assert set(score(frame).tables["decision_curve"]["threshold"]) <= set(
        tables["decision_curve"]["threshold"]
    )


def test_against_r():
    r = json.loads((Path(__file__).parents[1] / "reference" / "breakdowns.json").read_text())
    frame, timed = pd.DataFrame(r["data"]), {"outcome": ("time", "status"), "horizon": 1}
    censored = score(frame, timed, subgroup="group", threshold=r["threshold"], censoring="km").tables
    for name in ("sensitivity", "specificity"):
        assert estimates(censored["thresholds"])[name] == pytest.approx(r[name], abs=1e-7)
    binary = score(frame, {"patient": "patient"}, subgroup="group", threshold=0.4).tables
    for level, expected in r["groups"].items():
        for kind, tables in (("censored", censored), ("binary", binary)):
            found = estimates(tables["subgroups"], level=level)[list(expected[kind])]
            assert found.to_dict() == pytest.approx(expected[kind], abs=1e-6)
    row = binary["subgroups"].query("level == 'b' and metric == 'sensitivity'").iloc[0]
    assert row["difference"] == pytest.approx(r["difference"], abs=1e-7)
    assert row["difference_upper"] - row["difference"] == pytest.approx(1.96 * r["se"], rel=0.04)


def test_a_threshold_that_flags_all_or_none_still_has_intervals(tmp_path):
    result = score(extract(600), threshold=[1e-6, 0.9999], subgroup="sex", out=tmp_path)
    table = result.tables["thresholds"].set_index(["threshold", "metric"])
    assert 0.95 < table.loc[(1e-6, "sensitivity"), "lower"] < 1
    assert 0 < table.loc[(0.9999, "sensitivity"), "upper"] < 0.05
    assert table.loc[(0.9999, "ppv"), "note"] == "nobody is flagged"


def test_subgroups_match_their_own_rows_and_a_missing_group_is_a_group():
    frame, roles = extract(), {"site": "site", "patient": "patient"}
    table = score(frame, roles, subgroup=["sex", "age:50,65"], threshold=0.2).tables["subgroups"]
    sizes = table[table["column"] == "age"].groupby("level", sort=False)["n"].first()
    assert sizes.index.tolist() == ["under 50", "50 to under 65", "65 and over", "(missing)"]
    assert sizes.sum() == len(frame)
    rows = frame[frame["age"].between(50, 64)]
    own = table[table["level"] == "50 to under 65"].set_index("metric")
    assert own["estimate"][list(counted(rows, 0.2))].to_dict() == pytest.approx(counted(rows, 0.2))
    assert own["estimate"]["auc"] == pytest.approx(roc_auc_score(rows["y"], rows["risk"]))
    rest = frame.drop(rows.index)
    briers = [brier_score_loss(each["y"], each["risk"]) for each in (rows, rest)]
    assert own["difference"]["brier"] == pytest.approx(briers[0] - briers[1])
    assert own["difference"]["oe"] == pytest.approx(
        own["estimate"]["oe"] - rest["y"].sum() / rest["risk"].sum()
    )
    alone = score(rows, roles).summary.query("scope == 'overall'").set_index("metric")
    for metric in ("auc", "brier", "slope", "oe", "ici"):
        limits = ["estimate", "lower", "upper"]
        assert own.loc[metric, limits].tolist() == pytest.approx(alone.loc[metric, limits].tolist(), rel=1e-3)


def test_copies_of_a_patient_do_not_sharpen_a_difference():
    frame = extract(2_000).assign(patient=np.arange(2_000))
    widths = [
        score(rows, {"patient": "patient"}, subgroup="sex")
        .tables["subgroups"]
        .eval("difference_upper - difference_lower")[:7]
        for rows in (frame, pd.concat([frame] * 4))
    ]
    np.testing.assert_allclose(*widths, rtol=1e-4)


def test_the_rest_is_not_pooled_as_that_would_fault_a_model_that_is_equally_good_everywhere():
    rng = np.random.default_rng(1)
    band = rng.integers(0, 3, 60_000)
    risk = expit(rng.normal(size=len(band)) + 1.5 * (band - 1))
    frame = pd.DataFrame({"band": band, "risk": risk, "y": rng.binomial(1, risk)})
    row = score(frame, subgroup="band").tables["subgroups"].query("level == '1' and metric == 'auc'").iloc[0]
    assert row["estimate"] - roc_auc_score(*frame.query("band != 1")[["y", "risk"]].T.to_numpy()) < -0.1
    assert abs(row["difference"]) < 0.02


def test_the_findings_name_a_miscalibrated_group_only():
    frame = extract()
    assert "None of the 2 subgroups" in str(score(frame, subgroup="sex"))
    frame.loc[frame["sex"] == "F", "risk"] *= 0.6
    assert "Clearly unlike the rest, allowing for 2 subgroups: sex:" in str(score(frame, subgroup="sex"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subgroup": "age"}, "--subgroup 'age:"),
        ({"subgroup": "age:65,50"}, "rising numbers"),
        ({"subgroup": "age:"}, "rising numbers"),
        ({"subgroup": "sex:1"}, "sex"),
        ({"subgroup": "sx"}, "Did you mean 'sex'"),
        ({"subgroup": "y"}, "is the outcome"),
        ({"every": "1mo"}, "needs.*time"),
        ({"per_patient": "max"}, "needs.*patient"),
    ],
)
def test_what_cannot_be_done_is_refused(options, message):
    with pytest.raises(sf.InputError, match=message):
        score(extract(400), **options)


def test_periods_follow_the_calendar_and_match_their_own_rows():
    frame = extract().query("day > 10")
    table = score(frame, {"time": "date"}, every="3mo").tables["periods"]
    by_quarter = frame.groupby(frame["date"].dt.to_period("Q"))
    oe = table[table["metric"] == "oe"]
    assert oe["period"].tolist() == [str(each.start_time.date()) for each in by_quarter.groups]
    assert oe["events"].tolist() == by_quarter["y"].sum().tolist()
    np.testing.assert_allclose(oe["estimate"], by_quarter["y"].sum() / by_quarter["risk"].sum())
    np.testing.assert_allclose(table.query("metric == 'prevalence'")["estimate"], by_quarter["y"].mean())


def test_a_drift_is_dated_and_a_later_look_does_not_move_the_first_alarm():
    frame = extract(12_000, falls=425)
    result = score(frame, {"time": "date"}, every="1mo")
    assert "Drift: the O:E ratio fell" in str(result)
    assert "it changed over time" in str(result).lower()
    drift = result.tables["drift"].set_index("metric").loc["oe"]
    assert (drift["drifted"], drift["began"]) == (True, "2022-03-01")
    assert drift["after"] == pytest.approx(0.6, abs=0.06)
    for months, alarmed in ((0, False), (1, True)):
        earlier = frame[frame["date"] < pd.Timestamp(drift["found"]) + pd.DateOffset(months=months)]
        assert score(earlier, {"time": "date"}, every="1mo").tables["drift"]["drifted"].any() == alarmed


@pytest.mark.parametrize("pending", [0, np.nan])
def test_labels_that_have_not_matured_raise_no_alarm(pending):
    frame = extract(12_000)
    known = frame["day"] + np.where(
        frame["y"] == 1, np.random.default_rng(99).integers(0, 90, len(frame)), 90
    )
    frame["y"] = frame["y"].where(known <= 729, pending)
    assert score(frame, {"time": "date"}, every="1mo").tables["drift"]["drifted"].any()
    result = score(frame, {"time": "date", "horizon": "90d"}, every="1mo")
    assert not result.tables["drift"]["drifted"].any()
    assert result.tables["periods"].query("metric == 'oe'")["n"].sum() == (frame["day"] <= 639).sum()


def test_censoring_that_differs_by_group_and_period_biases_nothing(tmp_path):
    frame = extract(30_000)
    end = np.minimum(
        np.where(frame["sex"] == "F", np.random.default_rng(99).exponential(25, len(frame)), 999),
        735 - frame["day"],
    )
    frame = frame.assign(status=frame["status"] * (frame["days"] <= end), days=np.minimum(frame["days"], end))
    roles = {"outcome": ("days", "status"), "horizon": 30, "time": "day", "site": "site"}
    tables = score(frame, roles, subgroup="sex", every=146, threshold=0.2, out=tmp_path).tables
    for name in ("subgroups", "periods"):
        np.testing.assert_allclose(tables[name].query("metric == 'oe'")["estimate"], 1, atol=0.07)
    assert estimates(tables["thresholds"]).to_dict() == pytest.approx(counted(frame, 0.2), rel=0.04)
    assert not tables["drift"]["drifted"].any()


def test_a_continuous_outcome_and_a_points_score_get_what_has_a_meaning(tmp_path):
    frame = extract(2_000)
    options = {"subgroup": "sex", "every": "6mo"}
    tables = score(frame, {"outcome": "value", "time": "date"}, "x", **options, out=tmp_path / "a").tables
    women = frame.query("sex == 'F'")
    assert estimates(tables["subgroups"], level="F")["mae"] == pytest.approx(
        (women["value"] - women["x"]).abs().mean()
    )
    tables = score(
        frame, {"time": "date"}, "x", scale="points", threshold=0.2, **options, out=tmp_path / "b"
    ).tables
    assert set(tables["periods"]["metric"]) == {"auc", "prevalence"}
    assert "thresholds" not in tables


def test_a_learnt_threshold_ignores_its_own_test_rows(monkeypatch):
    frame = extract(3_000)

    def run(rows):
        result = sf.validate(sf.Study(rows, outcome="y", site="site"), "x", sensitivity=0.9)
        return result, result.tables["settings"].set_index("fold")["value"].astype(float)

    result, cutoffs = run(frame)
    flagged = result.predictions["prediction"] >= result.predictions["fold"].astype(str).map(cutoffs)
    reported = estimates(result.tables["thresholds"])["sensitivity"]
    assert reported == pytest.approx(recall_score(result.predictions["outcome"], flagged))
    assert reported == pytest.approx(0.9, abs=0.02)
    flipped = frame.assign(y=frame["y"].where(frame["site"] != "A", 1 - frame["y"]))
    changed = run(flipped)[1]
    assert changed["A"] == cutoffs["A"]
    assert (changed.drop("A") != cutoffs.drop("A")).all()

    def leaky(candidate, frame, plan, learn=folds.learn_threshold):
        return learn(
            candidate, replace(frame, training=replace(frame.training, mask=np.ones(3_000, bool))), plan
        )

    monkeypatch.setattr(folds, "learn_threshold", leaky)
    assert run(flipped)[1]["A"] != run(frame)[1]["A"]


def test_future_all_tests_both_kinds_of_patient_and_shows_them_apart(tmp_path):
    study = sf.Study(extract(3_000), outcome="y", patient="patient", time="date", horizon="30d")
    runs = {
        target: sf.validate(
            study, "x", target=target, cut=["2022-01-01", "2022-07-01"], out=tmp_path / target
        )
        for target in ("future", "next-visit", "future-all")
    }
    table = runs["future-all"].tables["subgroups"].query("metric == 'brier'").set_index("level")
    for level, target in (("new", "future"), ("returning", "next-visit")):
        assert table["n"][level] == len(runs[target].predictions)
        assert table["estimate"][level] == pytest.approx(
            estimates(runs[target].summary, scope="overall")["brier"]
        )
    assert "leak" not in str(runs["future-all"])
    assert runs["future"].tables["periods"]["period"].unique().tolist() == ["2022-01-01", "2022-07-01"]


@pytest.mark.parametrize("outcome", ["y", ("days", "status")])
def test_frozen_and_sliding_candidates_equal_their_own_runs(outcome, tmp_path):
    study = sf.Study(extract(4_000, falls=400), outcome=outcome, time="day", horizon=30)
    result = sf.validate(
        study, "x + age", cut=300, every=60, window=150, retraining=True, sensitivity=0.8, out=tmp_path
    )
    apart = [{"every": 60}, {}, {"every": 60, "window": 150}]
    for name, options in zip(result.models, apart, strict=True):
        own = sf.validate(study, "x + age", cut=300, sensitivity=0.8, **options)
        learnt = result.tables["settings"]["value"][result.tables["settings"]["model"] == name]
        assert options.get("window") or set(learnt) == set(own.tables["settings"]["value"])
        np.testing.assert_allclose(
            result.predictions["prediction"][result.predictions["model"] == name],
            own.predictions["prediction"],
            atol=1e-6,
        )
    assert ("Retraining pays" in str(result)) == (outcome == "y")
    assert sf.run_plan(tmp_path / "plan.toml", extract(4_000, falls=400)).summary.equals(result.summary)
    with pytest.raises(sf.InputError, match="two cuts"):
        sf.validate(study, "x", cut=300, retraining=True)


@pytest.mark.parametrize("how", ["mean", "max"])
def test_each_patient_is_scored_once(how, tmp_path):
    frame = extract(2_000)
    frame["y"] = frame.groupby("patient")["y"].transform("max")
    roles, patients = (
        {"patient": "patient", "site": "site"},
        frame.groupby("patient").agg(
            y=("y", "max"), risk=("risk", how), site=("site", "first"), sex=("sex", "first")
        ),
    )
    result = score(
        frame.sample(frac=1, random_state=0), roles, per_patient=how, subgroup="sex", out=tmp_path / "a"
    )
    alone = score(patients, {"site": "site"}, subgroup="sex")
    for name in ("auc", "brier", "oe"):
        assert estimates(result.summary, scope="overall")[name] == pytest.approx(
            estimates(alone.summary, scope="overall")[name]
        )
    assert result.tables["subgroups"]["n"].equals(alone.tables["subgroups"]["n"])
    assert "scored once" in str(result)
    assert "could not be analysed" not in str(result)
    assert "never varies within a patient" in str(score(frame, roles))
    study = sf.Study(frame, outcome="y", patient="patient")
    by_row = sf.validate(study, "x", folds=4, repeats=2).predictions
    merged = sf.validate(
        study,
        "x",
        folds=4,
        repeats=2,
        per_patient=how,
        sensitivity=0.8,
        compare_random=True,
        out=tmp_path / "b",
    )
    expected = by_row.groupby(["fold", (by_row["row"] - 1) // 2], observed=True)["prediction"].agg(how)
    np.testing.assert_allclose(np.sort(merged.predictions["prediction"]), np.sort(expected))
    with pytest.raises(sf.InputError, match="varies within"):
        score(extract(400), roles, per_patient=how)


def test_shareable_files_show_no_small_group_or_period_even_by_subtraction(tmp_path):
    frame = extract(3_000).query("day < 700")
    frame["origin"] = np.where(frame["patient"] % 5 == 0, "South", "North")
    frame.loc[frame["patient"].isin([1, 2]), "origin"] = "Atlantis"
    frame["twin"] = frame["sex"].where(frame["patient"] != 3, frame["sex"].map({"F": "M", "M": "F"}))
    frame.loc[frame.index[:2], "date"] = pd.Timestamp("2023-06-17")
    roles = {"patient": "patient", "time": "date"}
    result = score(frame, roles, subgroup=["origin", "sex", "twin"], every="3mo", threshold=0.2)
    assert "Atlantis" in set(result.tables["subgroups"]["level"])
    tables = shared(result, tmp_path)
    assert set(tables["subgroups"]["level"]) == set(tables["subgroup_calibration"]["level"]) == {"North"}
    assert len(frame) - tables["periods"].query("metric == 'oe'")["n"].sum() > 100
    for name in ("report.html", "results.json"):
        text = (tmp_path / name).read_text()
        assert "Atlantis" not in text
        assert "2023-04-01" not in text


@pytest.mark.parametrize("seed", range(4))
def test_a_threshold_is_shared_without_isolating_rows_between_it_and_another_cut(seed, tmp_path):
    frame = extract(700, seed)
    tables = shared(score(frame, {"site": "site"}, threshold=0.203), tmp_path)
    assert len(tables["thresholds"])
    ranks = [
        *np.rint(len(frame) * (1 - tables["roc_curve"]["flagged"])),
        *tables["distribution"]["n"].cumsum(),
        *((frame["risk"] < each).sum() for each in tables["decision_curve"]["threshold"]),
    ]
    assert np.diff(np.unique(ranks)).min() >= 5


def test_group_names_stay_text(tmp_path):
    frame = extract(1_000).replace({"sex": {"F": "<script>$x_$", "M": "=1+1"}})
    score(frame, subgroup="sex", out=tmp_path, figures="svg")
    assert "<script>$" not in (tmp_path / "report.html").read_text()
    assert ",=1+1" not in (tmp_path / "tables" / "subgroups.csv").read_text()
    assert "=1+1" in json.dumps(json.loads((tmp_path / "results.json").read_text()))


@pytest.mark.parametrize(
    "options",
    [
        {
            "target": "new-site-future",
            "cut": [300, 500],
            "folds": 2,
            "model": ["random-intercept", "logistic"],
            "choose_best": True,
        },
        {"target": "next-visit", "model": "random-intercept", "shrink": True, "compare_target": "future-all"},
        {"target": "future-all", "folds": 3, "model": "firth", "oversample": True},
        {
            "target": "future",
            "every": 200,
            "existing": "risk",
            "recalibrate": True,
            "gap": 10,
            "select": "aic",
        },
    ],
)
def test_everything_goes_with_everything(options, tmp_path):
    study = sf.Study(extract(2_000), outcome="y", site="site", patient="patient", time="day", horizon=7)
    result = sf.validate(
        study,
        "x + age" if "gap" in options else "x",
        retraining=True,
        sensitivity=0.8,
        threshold=0.2,
        subgroup="age:60",
        out=tmp_path,
        **options,
    )
    for name in ("thresholds", "subgroups", "periods"):
        assert result.tables[name]["model"].unique().tolist() == result.models
        pd.testing.assert_frame_equal(
            sf.load_result(tmp_path).tables[name], result.tables[name], check_dtype=False
        )


def test_awkward_groups_and_periods_are_kept_and_said(tmp_path):
    frame = extract(300).assign(one="all", flag=lambda rows: rows["x"] > 0, lone=lambda rows: rows.index == 0)
    frame.loc[:9, "date"] = pd.NaT
    frame.loc[10:14, "risk"] = np.nan
    roles = {"time": "date", "site": "site", "patient": "patient"}
    columns = ["one", "flag", "lone", "site", "age:200", "age:50"]
    result = score(frame, roles, subgroup=columns, every="1w", threshold=0.2, out=tmp_path)
    groups = result.tables["subgroups"].query("metric == 'brier'")
    assert groups.groupby("column", sort=False)["n"].sum().tolist() == [295] * 6
    assert groups.query("column in ['one', 'site']")["difference_lower"].isna().all()
    assert result.tables["periods"].query("metric == 'brier'")["n"].sum() == 285
    assert "The time is missing in 10 rows" in (tmp_path / "report.html").read_text()
    assert "too little to test" in str(score(frame, roles, every="5y", out=tmp_path / "one"))
