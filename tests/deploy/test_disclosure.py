"""model.json holds nothing that rests on fewer than `min_cell` patients."""

import json
import warnings
from itertools import pairwise

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from command_line import sitefold, succeeds
from made_up import clinics
from shared_data import shared_table

import sitefold as sf

pytestmark = pytest.mark.filterwarnings("ignore:.*outside the training range")
PLANTED = {
    "site": "Lonely Isle",
    "patient": "ONLY",
    "age": 107.31,
    "marker": 0.01234,
    "days": 3,
    "y": 1,
    "status": 1,
}


def planted(visits):
    frame = clinics(size=100, visits=2)
    frame = frame.assign(days=frame["day"] + 10, status=frame["y"])
    return pd.concat(
        [frame, pd.DataFrame([PLANTED | {"value": 2.0, "stage": "I"}] * visits)], ignore_index=True
    )


def stored(model):
    return json.loads(model.files()["model.json"])


def leaves(value):
    if isinstance(value, dict):
        return [*value, *leaves(list(value.values()))]
    return [leaf for each in value for leaf in leaves(each)] if isinstance(value, list) else [value]


@pytest.mark.parametrize("visits", [1, 8])
@pytest.mark.parametrize(
    ("roles", "options"),
    [
        ({"outcome": "y"}, {"model": "random-intercept", "impute": "iterative"}),
        ({"outcome": "value"}, {"model": "random-intercept"}),
        ({"outcome": ("days", "status"), "horizon": 200}, {"model": "frailty"}),
        ({"outcome": "y"}, {"model": sf.RandomInterceptLogistic()}),
    ],
)
def test_a_planted_patient_cannot_be_found(roles, options, visits):
    frame = planted(visits)
    model = sf.fit(
        sf.Study(frame, site="site", patient="patient", **roles), "age + marker + stage", **options
    )
    content = stored(model)
    del content["tables"]
    assert not {"Lonely Isle", "ONLY", 107.31, 0.01234} & set(leaves(content))
    assert content["ranges"]["age"][1] <= frame.groupby("patient")["age"].max().nlargest(5).min()
    assert 3 not in ((content["equation"] or {}).get("response", {}).get("times", ()))
    assert len(content["site_posteriors"]) in (0, 6)
    assert model.predict(frame[-1:]).equals(model.predict(frame[-1:].assign(site="elsewhere")))


def test_the_label_of_a_small_site_and_a_rare_outcome_value_are_not_kept(tmp_path):
    frame = clinics().assign(site=lambda rows: rows["site"].str[1:].astype(int))[["site", "age", "y"]]
    frame.loc[0, ["site", "y"]] = 9, 2
    labels = {"site": {0: "Big", 9: "Lonely Isle"}, "y": {0: "home", 1: "died", 2: "absconded"}}
    pyreadstat.write_sav(frame, tmp_path / "data.sav", variable_value_labels=labels)
    study = sf.Study(tmp_path / "data.sav", outcome="y", event="died", site="site")
    content = stored(sf.fit(study, "age", model="random-intercept"))
    assert content["codebook"]["value_labels"] == {"site": {"0": "Big"}, "y": {"0": "home", "1": "died"}}
    assert content["codebook"]["outcome_values"] == {"home": False, "died": True}


def test_min_cell_1_keeps_everything():
    model = sf.fit(
        sf.Study(planted(1), outcome="y", site="site"), "age", model="random-intercept", min_cell=1
    )
    assert (model.ranges["age"][1], "Lonely Isle" in model.sites) == (107.31, True)


@pytest.mark.parametrize(("draw", "far"), [("normal", 7), ("lognormal", 200), ("uniform", -0.2)])
def test_the_warning_on_ranges_is_rare_for_rows_like_the_training_rows(draw, far):
    rng = np.random.default_rng(0)
    x = getattr(rng, draw)(size=11_000)
    model = sf.fit(sf.Study({"x": x[:1000], "y": rng.binomial(1, 0.3, 1000)}, outcome="y"), "x")
    notes = model.predict({"x": x[1000:]}).attrs["notes"]
    assert sum(int(note.values["rows"].split()[0]) for note in notes) <= 20
    with pytest.warns(UserWarning, match="outside the training range"):
        model.predict({"x": [far]})


def test_the_baseline_hazard_has_no_day_of_a_single_death_and_changes_no_risk():
    lung = shared_table("data/lung.csv")
    study = sf.Study(lung, outcome=("time", "status"), event=lung["status"].max(), horizon=365)
    coarse, fine = (sf.fit(study, "age + sex", min_cell=least) for least in (5, 1))
    times, deaths = coarse.equation.response.times, lung["time"][study.y == 1]
    assert set(times) & set(deaths) <= {365}
    assert min(deaths.between(*ends, inclusive="right").sum() for ends in pairwise(times)) >= 5
    assert coarse.predict(lung).equals(fine.predict(lung))
    ratios = [each.update(lung).adaptations[0].change.ratio for each in (coarse, fine)]
    assert ratios[0] == pytest.approx(ratios[1], rel=0.02)


def test_a_coarse_baseline_keeps_times_that_many_patients_share():
    frame = clinics(size=200).assign(years=lambda rows: rows["day"] // 100 + 1)
    study = sf.Study(frame, outcome=("years", "y"), horizon=3)
    ratios = [
        sf.fit(study, "age", min_cell=least).update(frame).adaptations[0].change.ratio for least in (5, 1)
    ]
    assert ratios[0] == pytest.approx(ratios[1], rel=1e-9)


@pytest.fixture
def model():
    return sf.fit(
        sf.Study(clinics(), outcome="y", site="site", patient="patient"),
        "age + stage",
        model="random-intercept",
    )


def test_an_update_from_too_few_patients_can_be_used_but_not_saved(model, tmp_path):
    local = clinics()[:12].assign(site="new", patient=["a", "b", "c"] * 4)
    updated = model.update(local)
    assert set(updated.predict(local)["kind"]) == {"conditional"}
    with pytest.raises(sf.InputError, match=r"fewer than 5 patients.*--min-cell"):
        updated.save(tmp_path / "local.json")
    model.save(tmp_path / "model.json")
    local.to_csv(tmp_path / "local.csv", index=False)
    command = "update", tmp_path / "model.json", tmp_path / "local.csv", "--out", tmp_path / "local.json"
    assert sitefold(*command).status == 2
    assert "site new from 12 rows" in succeeds(*command, "--min-cell", 3)


def test_a_saved_update_leaves_out_small_sites_and_single_rows_values(model, tmp_path):
    local = clinics()[:41].assign(site=["new"] * 40 + ["Lonely Isle"])
    local.loc[40, "stage"] = "Rare"
    updated = model.update(local)
    assert any("'Rare'" in note for note in updated.notes)
    with pytest.warns(UserWarning, match="1 site with fewer than 5 patients is not saved"):
        updated.save(tmp_path / "a.json")
    with warnings.catch_warnings(action="error"):
        assert [each.site for each in model.update(local, out=tmp_path / "b.json").adaptations] == ["new"]
    for name in ("a.json", "b.json"):
        text = (tmp_path / name).read_text()
        assert "Lonely" not in text
        assert "Rare" not in text


def test_a_value_that_many_training_patients_had_is_no_surprise():
    frame = clinics().assign(dose=lambda rows: np.resize([58.48999999999998, 59.1, 60.035], len(rows)))
    assert sf.fit(sf.Study(frame, outcome="y"), "dose").predict(frame).attrs["notes"] == []
