"""plan.toml, results.json and model.json."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up import clinics
from sklearn.linear_model import LogisticRegression

import sitefold as sf
from sitefold.api import jobs

FORMULA = "y ~ rcs(age, 3) + marker + stage"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    clinics(visits=2).to_csv(folder / "data.csv", index=False)
    study = sf.Study(folder / "data.csv", outcome="y", site="site", patient="patient")
    options = {"model": ["random-intercept", "ridge"], "target": "new-patient", "folds": 3, "seed": 7}
    return folder, sf.validate(study, FORMULA, out=folder / "out", **options)


@pytest.fixture
def project(saved, tmp_path):
    return shutil.copytree(saved[0], tmp_path / "moved")


def test_a_plan_reruns_to_the_same_numbers_after_the_project_has_moved(saved, project):
    again = sf.run_plan(project / "out/plan.toml", out=project / "again")
    assert again.summary.equals(saved[1].summary)
    for name in ("plan.toml", "predictions.csv", "model.json"):
        assert (project / "again" / name).read_bytes() == (project / "out" / name).read_bytes()


def test_results_load_back_whole(saved):
    folder, result = saved
    loaded = sf.load_result(folder / "out")
    assert (loaded.plan, loaded.facts["models"], loaded.notes) == (
        result.plan,
        result.facts["models"],
        result.notes,
    )
    for name, table in {**result.tables, "summary": result.summary, "sites": result.sites}.items():
        found = loaded.tables[name] if name in loaded.tables else getattr(loaded, name)
        pd.testing.assert_frame_equal(
            found, table.reset_index(drop=True), check_dtype=False, check_categorical=False, obj=name
        )
    np.testing.assert_array_equal(loaded.predictions["prediction"], result.predictions["prediction"])
    assert loaded.model.equation == result.model.equation


def test_no_patient_id_or_folder_is_in_what_is_sent_around(saved):
    for name in ("report.html", "results.json", "model.json"):
        text = (saved[0] / "out" / name).read_text(encoding="utf-8")
        assert "PID0" not in text
        assert saved[0].name + "/" not in text


def test_a_plan_can_be_written_by_hand(project):
    (project / "mine.toml").write_text(
        'format = 1\ndata = "data.csv"\nformula = "y ~ age"\nmodel = "firth"\ntarget = "future"\ncut = 200\n'
        '[study]\ntime = "day"\nhorizon = 10\n'
    )
    result = sf.run_plan(project / "mine.toml")
    assert (result.models, len(result.folds), result.plan.primary) == (["firth"], 1, "log_loss")


def test_a_changed_primary_metric_is_reported_and_stays_reported(project):
    plan = project / "out/plan.toml"
    assert 'earlier_primaries":[]' in (project / "out/results.json").read_text()
    plan.write_text(plan.read_text().replace('primary = "log_loss"', 'primary = "auc"'))
    for _ in range(2):
        sf.run_plan(plan, out=project / "out")
        assert sf.load_result(project / "out").facts["earlier_primaries"] == ["log_loss"]


def test_other_data_are_refused(project):
    clinics(seed=1).to_csv(project / "data.csv", index=False)
    with pytest.raises(sf.InputError, match=r"hashes differ.*data_sha256"):
        sf.run_plan(project / "out/plan.toml")


@pytest.mark.parametrize(("folder", "name"), [("fresh", "plan.toml"), ("out", "plan.pending.toml")])
def test_the_plan_is_on_record_before_any_fit_and_a_failure_spoils_nothing(
    project, monkeypatch, folder, name
):
    def fail(*_):
        assert 'primary = "brier"' in (project / folder / name).read_text()
        raise KeyboardInterrupt

    before = {path.name: path.read_bytes() for path in (project / "out").glob("[!.]*.*")}
    monkeypatch.setattr(jobs, "run_analysis", fail)
    with pytest.raises(KeyboardInterrupt):
        sf.validate(sf.Study(clinics(), outcome="y"), "age", primary="brier", out=project / folder)
    assert {name: (project / "out" / name).read_bytes() for name in before} == before


def test_a_plan_with_a_python_estimator_needs_it_again(tmp_path):
    frame, settings = clinics(sites=3), {"model": LogisticRegression(), "tune": {"C": [0.1, 1]}, "jobs": 1}
    result = sf.validate(sf.Study(frame, outcome="y", site="site"), ["age"], out=tmp_path, **settings)
    with pytest.raises(sf.InputError, match="a plan runs no code"):
        sf.run_plan(tmp_path / "plan.toml", frame)
    assert sf.run_plan(tmp_path / "plan.toml", frame, **settings).summary.equals(result.summary)


READERS = {"plan.toml": sf.run_plan, "results.json": sf.load_result, "model.json": sf.load_model}


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace("2", "99", 1), "newer sitefold.*Upgrade"),
        (lambda text: text[:14], "damaged"),
        (lambda text: text.replace("format", "formed", 1), "is not a sitefold"),
        (lambda text: text.replace("study", "stud"), "not a valid sitefold"),
        (lambda text: "", "is not a sitefold"),
    ],
)
def test_a_newer_or_damaged_file_is_refused(project, name, damage, message):
    path = project / "out" / name
    path.write_text(damage(path.read_text(encoding="utf-8")), encoding="utf-8")
    with pytest.raises(sf.InputError, match=message):
        READERS[name](path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda model: model["equation"]["coefficients"].pop(),
        lambda model: model["encoding"]["levels"].clear(),
        lambda model: model["encoding"].update(formula="I(open('ran', 'w'))"),
        lambda model: model["site_posteriors"].pop(),
        lambda model: model["site_posteriors"][0].pop(),
        lambda model: model["equation"].update(intercept="NaN"),
        lambda model: model["equation"].update(intercept=1e308),
        lambda model: model["equation"]["response"].update(sigma=float("nan")),
        lambda model: model["equation"]["response"].update(sigma=1e9),
        lambda model: model["equation"]["response"].update(sigma=-1),
        lambda model: model["equation"]["site_prior"]["weights"].pop(),
        lambda model: model["encoding"]["medians"].update(age=float("nan")),
        lambda model: model["site_posteriors"][0].__setitem__(5, 3.0),
        lambda model: model.update(outcome_kind="continuous"),
    ],
)
def test_a_model_whose_parts_disagree_is_refused(project, damage):
    path = project / "out/model.json"
    content = json.loads(path.read_text())
    damage(content)
    path.write_text(json.dumps(content))
    with pytest.raises(sf.InputError, match="damaged"):
        sf.load_model(path)


def test_stored_files_that_are_damaged_at_random_end_in_a_result_or_a_refusal(tmp_path):
    fuzz = runpy.run_path(str(Path(__file__).parents[2] / "simulations/fuzz_stored.py"))["fuzz"]
    ends, failures = fuzz(tmp_path, 300)
    assert failures == []
    assert len(ends) == 6
