"""A patient with unique values cannot be found in, or worked out from, the three files that are sent around."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from command_line import succeeds
from made_up import clinics
from pandas.testing import assert_frame_equal

import sitefold as sf

pytestmark = pytest.mark.draws

SHARED = ("report.html", "results.json", "model.json")
PLANTED = {
    "site": "Atoll Outpost",
    "patient": "ZQX-7731",
    "day": 9137,
    "known": 9141,
    "age": 117.731,
    "marker": 41.7731,
    "stage": "kuru",
    "flag": 1,
    "y": 1,
    "value": 73.1731,
    "time": 0.07731,
    "status": 1,
    "risk": 0.987731,
}
OUTCOMES = {
    "binary": {"outcome": "y"},
    "continuous": {"outcome": "value"},
    "time-to-event": {"outcome": ("time", "status"), "horizon": 200},
}
FORMULA = "rcs(age, 3) + marker + stage + flag"


def frame_with_patient(visits=1, **changes):
    frame, rng = clinics(size=120, visits=2), np.random.default_rng(1)
    event, lost = rng.exponential(300 * np.exp(-frame["value"] / 2)), rng.uniform(100, 900, len(frame))
    frame = frame.assign(time=np.minimum(event, lost).round(1) + 1, status=(event < lost) * 1, flag=0)
    frame = frame.assign(known=frame["day"] + 4, risk=1 / (1 + np.exp(0.8 - (frame["age"] - 60) / 12)))
    return pd.concat([frame, pd.DataFrame([PLANTED | changes] * visits)], ignore_index=True)


def study_of(frame, kind="binary", **roles):
    return sf.Study(frame, site="site", patient="patient", **OUTCOMES[kind], **roles)


def table(stored, name):
    found = stored[name] if name in stored else stored["tables"].get(name, {})
    return pd.DataFrame({column: each["values"] for column, each in found.items()})


def assert_hidden(folder, result=None):
    for name in SHARED:
        if not (folder / name).exists():
            continue
        text = re.sub(
            r"(?s)<svg.*?</svg>",
            lambda svg: " ".join(re.findall(r">([^<]+)<", svg[0])),
            (folder / name).read_text(),
        )
        assert [word for word in ("Atoll", "ZQX", "kuru") if word in text] == [], name
        numbers = np.array(
            [
                float(each.replace(",", ""))
                for each in re.findall(
                    r"(?<![\w.])\d[\d,]*?\.?\d*(?![\w.])", re.sub(r",(?!\d{3}\b)", " ", text)
                )
            ]
        )
        secrets = [PLANTED[role] for role in ("day", "known", "age", "marker", "value", "time", "risk")]
        if result is not None:
            own = result.predictions.query(
                "row == row.max() and 1e-4 < prediction and abs(prediction - 1) > 1e-4"
            )
            secrets += own["prediction"].tolist() * (own["row"] > 720).all().item()
        assert [value for value in secrets if np.isclose(numbers, value, rtol=1e-7, atol=0).any()] == [], name


def assert_no_difference_is_small(folder, least=5):
    stored = json.loads((folder / "results.json").read_text())
    first = next(iter(stored["facts"]["models"]))
    rows = stored["facts"]["models"][first]["rows"]

    def of_first(name):
        found = table(stored, name)
        return found[found["model"] == first] if len(found) else found

    sites = of_first("sites").drop_duplicates("site")
    assert sites["n"].sum() == rows
    assert not sites["n"].between(1, least - 1).any()
    cuts = [[0, rows], *(of_first(name)["n"].cumsum() for name in ("distribution", "calibration_groups"))]
    if len(decisions := of_first("decision_curve")) and stored["facts"]["outcome_kind"] == "binary":
        cuts.append(np.rint((1 - decisions["flagged"]) * rows))
    assert np.diff(np.unique(np.concatenate(cuts))).min() >= least

    described = table(stored, "characteristics").eval("seen = n - missing")
    for _, part in described.groupby(["variable", "level"]):
        behind = part["seen"][1:][part["mean"][1:].isna()].sum()
        assert behind == 0 or behind >= least or pd.isna(part["mean"].iloc[0])
    if len(folds := table(stored, "folds")) and folds["events_train"].notna().any():
        assert folds["n_test"].min() >= least


OPTIONS = {
    "plain": {},
    "mixed": {"model": "mixed", "add_means": True, "add_size": True},
    "several": {
        "model": ["mixed", "plain"],
        "compare_random": True,
        "compare_target": "new-patient",
        "bootstrap": 20,
        "impute": "simple",
    },
    "local": {"model": "mixed", "local_patients": 10, "impute": "iterative"},
    "grouped": {"folds": 3, "repeats": 2},
    "patients": {"model": "mixed", "target": "new-patient", "folds": 3},
    "future": {"target": "future"},
    "site-future": {"target": "new-site-future", "cut": 250},
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *(("binary", name) for name in OPTIONS),
        *(("continuous", name) for name in ("plain", "mixed", "local", "grouped")),
        *(("time-to-event", name) for name in ("plain", "mixed", "patients", "future", "site-future")),
    ],
)
def test_a_planted_patient_cannot_be_found(kind, name, tmp_path):
    options, survival = dict(OPTIONS[name]), kind == "time-to-event"
    models = {
        "mixed": "frailty" if survival else "random-intercept",
        "plain": {"binary": "ridge", "continuous": "linear"}.get(kind, "cox"),
    }
    if "model" in options:
        options["model"] = [models[each] for each in np.atleast_1d(options["model"])]
    roles = {"time": "day"} | ({} if survival else {"label_time": "known", "horizon": 4})
    result = sf.validate(
        study_of(frame_with_patient(), kind, **roles), FORMULA, out=tmp_path, jobs=1, **options
    )
    assert_hidden(tmp_path, result)
    if "repeats" not in options:
        assert_no_difference_is_small(tmp_path)


def test_nor_among_competing_events_strata_and_several_horizons(tmp_path):
    frame = frame_with_patient(entry=0.05731).fillna({"entry": 0})
    frame["status"] += 2 * (frame["status"] == 0) * (frame["patient"].str[-2] < "4")
    study = sf.Study(
        frame, outcome=("entry", "time", "status"), event=1, horizon=[200, 90], site="site", patient="patient"
    )
    result = sf.validate(study, "age + marker:after(50) + strata(stage)", model="frailty", out=tmp_path)
    assert list(result.facts["competing_events"]) == ["2"]
    assert_hidden(tmp_path, result)


def test_the_checks_fail_without_the_protection(tmp_path):
    result = sf.validate(study_of(frame_with_patient(), time="day"), FORMULA, out=tmp_path, min_cell=1)
    with pytest.raises(AssertionError):
        assert_hidden(tmp_path, result)
    with pytest.raises(AssertionError):
        assert_no_difference_is_small(tmp_path)


@pytest.mark.parametrize("visits", [1, 12])
def test_given_predictions_hide_the_patient_however_many_rows_they_have(visits, tmp_path):
    result = sf.score(study_of(frame_with_patient(visits)), "risk", threshold=[0.3, 0.98], out=tmp_path)
    assert_hidden(tmp_path, result)
    assert_no_difference_is_small(tmp_path)
    shared = json.loads((tmp_path / "results.json").read_text())
    assert 0.98 not in set(table(shared, "decision_curve")["threshold"])
    assert "thresholds" not in shared["tables"] or set(table(shared, "thresholds")["threshold"]) == {0.3}


def test_a_rare_diagnosis_at_a_large_site_is_tied_to_no_site(tmp_path):
    sf.validate(study_of(frame_with_patient(site="S2")), FORMULA, out=tmp_path)
    assert_hidden(tmp_path)
    described = table(json.loads((tmp_path / "results.json").read_text()), "characteristics")
    assert described.query("variable in ('stage', 'flag') and site != ''")["mean"].isna().all()


def test_split_and_fit_hide_the_patient_too(tmp_path):
    frame_with_patient().to_csv(tmp_path / "data.csv", index=False)
    given = [tmp_path / "data.csv", "--formula", f"y ~ {FORMULA}", "--site", "site", "--time", "day"]
    for command in ("split", "fit"):
        succeeds(command, *given, "--model", "random-intercept", "--add-means", "--out", tmp_path / command)
        assert_hidden(tmp_path / command)


def test_small_sites_appear_together_with_their_joint_results(tmp_path):
    frame = frame_with_patient()
    frame.loc[:29, "site"] = [f"tiny {number // 3}" for number in range(30)]
    sf.score(sf.Study(frame, outcome="y", site="site"), "risk", out=tmp_path)
    sites = table(json.loads((tmp_path / "results.json").read_text()), "sites").query("metric == 'brier'")
    small = frame[~frame["site"].str.match(r"S\d")]
    assert sites["site"].tolist() == [*(f"S{number}" for number in range(6)), "(small sites)"]
    assert sites.iloc[-1][["n", "estimate"]].tolist() == pytest.approx(
        [31, sf.brier(small["y"], small["risk"])]
    )


def test_the_files_that_stay_at_home_give_everything(tmp_path):
    result = sf.validate(
        study_of(frame_with_patient()), FORMULA, model="random-intercept", out=tmp_path / "first"
    )
    assert PLANTED["site"] in set(pd.read_csv(tmp_path / "first/sites.csv")["site"])
    loaded = sf.load_result(tmp_path / "first")
    assert_frame_equal(loaded.sites, result.sites, check_dtype=False)
    assert (loaded.notes, loaded.facts, list(loaded.tables)) == (
        result.notes,
        result.facts | {"earlier_primaries": []},
        list(result.tables),
    )
    assert loaded.tables["characteristics"].query("variable == 'age'")["mean"].max() == pytest.approx(
        PLANTED["age"]
    )
    loaded.save(tmp_path / "second")
    for name in SHARED:
        assert (tmp_path / "second" / name).read_bytes() == (tmp_path / "first" / name).read_bytes()


def test_a_study_of_three_patients_shares_no_value(tmp_path):
    frame = pd.DataFrame({"y": [0, 1, 1], "risk": [0.21, 0.62, PLANTED["risk"]]})
    sf.score(sf.Study(frame, outcome="y"), "risk", out=tmp_path)
    stored = json.loads((tmp_path / "results.json").read_text())
    assert table(stored, "summary")["estimate"].isna().all()
    assert stored["facts"]["events"] is None
    assert pd.read_csv(tmp_path / "summary.csv")["estimate"].notna().any()
