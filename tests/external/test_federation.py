"""Pooling the results that sites scored at home."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import succeeds
from made_up import clinics
from shared_data import shared_path

import sitefold as sf

pytestmark = pytest.mark.sketches

OUTCOMES = {
    "binary": {"outcome": "y"},
    "continuous": {"outcome": "value"},
    "timed": {"outcome": ("time", "status"), "horizon": 200},
}


def hospitals(seed):
    frame, rng = clinics(6, 400, seed=seed).dropna(), np.random.default_rng(seed)
    event, censored = rng.exponential(300 * np.exp(-frame["value"] / 2)), rng.uniform(50, 900, len(frame))
    return frame.assign(time=np.minimum(event, censored).round(1) + 1, status=(event < censored).astype(int))


def at_home(frame, model, site="site", **options):
    return [
        sf.score(sf.external_study(part, model, site=site), existing=model, **options)
        for _, part in frame.groupby(site)
    ]


def scope(result, name):
    return result.summary.query("scope == @name").set_index("metric")[
        ["estimate", "lower", "upper", "pi_lower", "pi_upper"]
    ]


def gap(first, second, table, x, y):
    ours, theirs = first.tables[table], second.tables[table]
    inside = ours[x].between(theirs[x].min(), theirs[x].max())
    return np.abs(ours[y] - np.interp(ours[x], theirs[x], theirs[y]))[inside].max()


@pytest.mark.parametrize("kind", OUTCOMES)
def test_it_gives_what_one_run_on_all_rows_would(kind, tmp_path):
    model, frame = sf.fit(sf.Study(hospitals(0), **OUTCOMES[kind]), "age + marker + stage"), hospitals(1)
    options = {"censoring": "km"} if kind == "timed" else {}
    whole = sf.score(sf.external_study(frame, model, site="site"), existing=model, **options)
    pooled = sf.pool(at_home(frame, model, **options), out=tmp_path)
    pd.testing.assert_frame_equal(scope(pooled, "two_stage"), scope(whole, "two_stage"), rtol=1e-6)
    for name in ("overall", "within_site"):
        near = scope(pooled, name)["estimate"].dropna().drop(["ici", "e90"], errors="ignore")
        np.testing.assert_allclose(
            near, scope(whole, name)["estimate"][near.index], atol=0.04 if options else 0.015
        )
    assert gap(pooled, whole, "calibration_curve", "predicted", "observed") < (
        0.1 if kind == "continuous" else 0.03
    )
    columns = ["variable", "level", "n", "mean", "difference"]
    pd.testing.assert_frame_equal(
        pooled.tables["case_mix"][columns][1:], whole.tables["case_mix"][columns][1:], atol=2e-3
    )
    assert {"forest", "calibration"} <= set(pooled.figure_names)
    assert sf.load_result(tmp_path).summary.equals(pooled.summary)


def test_the_stroke_trials_countries():
    frame = pd.read_csv(shared_path("data/ist_tidy.csv.gz")).dropna(subset="dead14")
    model = sf.fit(sf.Study(frame[::2], outcome="dead14"), "AGE + RCONSC + STYPE")
    whole = sf.score(sf.external_study(frame, model, site="COUNTRY"), existing=model)
    parts = [part for _, part in frame.groupby("COUNTRY") if part["dead14"].nunique() > 1]
    pooled = sf.pool(at_home(pd.concat(parts), model, "COUNTRY"))
    for metric in ("auc", "oe", "citl", "slope"):
        np.testing.assert_allclose(
            *(scope(each, "two_stage").loc[metric] for each in (pooled, whole)), rtol=1e-6
        )
    assert gap(pooled, whole, "calibration_curve", "predicted", "observed") < 0.015
    assert gap(pooled, whole, "decision_curve", "threshold", "net_benefit") < 0.002


class TestFiles:
    @pytest.fixture(autouse=True)
    def sent(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        self.frame = hospitals(1)
        sf.fit(sf.Study(hospitals(0), outcome="y"), "age + marker").save("model.json")
        for name in ("S0", "S1", "S2"):
            self.send(name, self.frame[self.frame.site == name])

    def send(self, name, rows, existing="model.json", **roles):
        result = sf.score(sf.external_study(rows, existing, **roles), existing=existing)
        Path(name).mkdir(exist_ok=True)
        Path(name, "results.json").write_bytes(result.shareable.json())

    def test_results_json_is_all_that_it_takes(self):
        self.send("tiny", self.frame.groupby("y").head(2))
        said = succeeds("pool", "S0/results.json", "S1/results.json", "S2", "tiny", "--out", "out")
        assert "the results of tiny" in said
        assert "How far off can the next site be?" in said
        assert sf.load_result("out").sites["site"].unique().tolist() == ["S0", "S1", "S2"]
        assert "LP = " in Path("out/report.html").read_text()

    def test_no_group_or_difference_of_groups_is_small(self):
        tables = sf.load_result("S0").tables
        ends = [tables[name]["n"].cumsum() for name in ("risk_groups", "distribution", "calibration_groups")]
        ends.append(((1 - tables["decision_curve"]["flagged"]) * ends[0].iloc[-1]).round())
        assert np.diff(np.unique([0, *np.concatenate(ends)])).min() >= 5

    @pytest.mark.parametrize(
        "fault", ["models", "outcomes", "horizons", "same data", "not from score", "damaged"]
    )
    def test_what_does_not_belong_is_refused(self, fault):
        rows = self.frame[self.frame.site == "S3"]
        if fault == "models":
            self.send("odd", rows, sf.fit(sf.Study(hospitals(2), outcome="y"), "age + marker"))
        elif fault == "outcomes":
            self.send("odd", rows, outcome="status")
        elif fault == "horizons":
            self.send("odd", rows, time="day", horizon=3)
        elif fault == "same data":
            self.send("odd", self.frame[self.frame.site == "S1"][::-1].assign(more=1))
        elif fault == "damaged":
            self.send("odd", rows)
            saved = json.loads(Path("odd/results.json").read_text())
            saved["tables"]["risk_groups"]["n"]["values"][0] = 10**12
            Path("odd/results.json").write_text(json.dumps(saved))
        else:
            sf.validate(sf.Study(rows, outcome="y"), "age", folds=2, out="odd")
        with pytest.raises(sf.InputError, match=fault):
            sf.pool(["S0", "S1", "odd"])

    def test_several_models_are_each_pooled(self):
        other = sf.fit(sf.Study(hospitals(0), outcome="y"), "age")
        for name in ("S0", "S1", "S2"):
            self.send(name, self.frame[self.frame.site == name], {"long": "model.json", "short": other})
        assert sf.pool(["S0", "S1", "S2"], out="out").models == ["long", "short"]
