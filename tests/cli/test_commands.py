import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import sitefold, succeeds
from made_up import clinics, pick
from shared_data import shared_path

import sitefold as sf

VALIDATE = "validate", "data.csv", "--formula", "y ~ age + stage", "--site", "site", "--out", "out"
POOLED = "estimate", "lower", "upper", "pi_lower", "pi_upper"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clinics().to_csv("data.csv", index=False)
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def header(path):
    return ", ".join(pd.read_csv(path).columns)


def test_validate_writes_the_documented_files_and_the_numbers_of_the_api():
    output = succeeds(*VALIDATE, "--model", "random-intercept")
    assert "The target is new-site" in output
    assert "in Python" not in output
    assert (
        header("out/summary.csv")
        == "model, metric, scope, estimate, lower, upper, pi_lower, pi_upper, tau2, i2, k, note, "
        "in_hand_lower, in_hand_upper"
    )
    assert header("out/sites.csv") == "model, site, n, events, metric, estimate, se, lower, upper, note"
    assert header("out/folds.csv").startswith("fold, n_train, n_test, events_train, events_test")
    assert header("out/predictions.csv") == "row, fold, model, outcome, prediction, kind"
    result = sf.validate(
        sf.Study("data.csv", outcome="y", site="site"), "age + stage", model="random-intercept"
    )
    np.testing.assert_allclose(
        pd.read_csv("out/summary.csv")["estimate"], result.summary["estimate"], rtol=1e-12
    )


def test_from_a_file_to_a_prediction_for_a_new_hospital():
    succeeds(*VALIDATE, "--model", "random-intercept")
    clinics(sites=1, seed=9).assign(site="new").to_csv("new.csv", index=False)
    assert "60 marginal" in succeeds("predict", "out/model.json", "new.csv", "--out", "out/risks.csv")
    assert header("out/risks.csv") == "row, prediction, kind"
    assert "site new from 60 rows" in succeeds("update", "out", "new.csv", "--out", "local.json")
    assert "60 conditional" in succeeds("predict", "local.json", "new.csv", "--out", "out/risks.csv")


def test_a_plan_reruns_into_its_own_folder(project):
    succeeds(*VALIDATE, "--folds", "3", "--seed", "4")
    before = contents(project / "out")
    succeeds("validate", "--plan", "out/plan.toml", "--out", "out")
    after = contents(project / "out")
    assert {path.name for path in before if before[path] != after[path]} <= {
        ".sitefold",
        "private.json",
        "results.json",
        "report.html",
    }
    assert set(after) == set(before)


def test_split_fit_and_score():
    succeeds("split", *VALIDATE[1:-1], "folds")
    assigned = pd.read_csv("folds/assignments.csv")
    assert list(assigned) == ["fold", "row", "role"]
    assert assigned["role"].value_counts().to_dict() == {"train": 1800, "test": 360}
    assert "stage[III]" in succeeds("fit", *VALIDATE[1:-1], "final", "--bootstrap", "20")
    clinics().assign(risk=sf.load_model("final").predict("data.csv")["prediction"]).to_csv(
        "risks.csv", index=False
    )
    succeeds(
        "score", "risks.csv", "--outcome", "y", "--prediction", "risk", "--site", "site", "--out", "scored"
    )
    assert pick(pd.read_csv("scored/summary.csv"), metric="oe", scope="overall")["estimate"] == pytest.approx(
        1, abs=0.005
    )


def test_pool_gives_the_published_euroscore_result():
    columns = (
        "--se",
        "se.c.index",
        "--lower",
        "c.index.95CIl",
        "--upper",
        "c.index.95CIu",
        "--n",
        "n",
        "--events",
        "n.events",
    )
    succeeds(
        "pool",
        shared_path("data/euroscore.csv"),
        "--metric",
        "auc",
        "--estimate",
        "c.index",
        *columns,
        "--out",
        "out",
    )
    row = pick(pd.read_csv("out/summary.csv"), scope="two_stage")
    assert row[list(POOLED)].tolist() == pytest.approx(
        [0.7888603, 0.7648784, 0.8110005, 0.6792568, 0.8682736], abs=1e-5
    )


def test_simulate_and_size():
    succeeds("simulate", "--icc", "0.1", "--icc", "0.3", "--runs", "3", "--out", "out")
    assert header("out/simulation.csv") == "icc, method, citl, slope, citl_mcse, slope_mcse"
    assert "662 rows" in succeeds("size", "--parameters", "24", "--prevalence", "0.174", "--r2", "0.288")


def test_the_demo_has_a_model_that_works_and_its_plan_reruns():
    succeeds("demo", "--out", "demo")
    result = sf.load_result("demo")
    assert result.tables["verdicts"]["verdict"].iloc[0] == "good"
    assert "ODC-By" in Path("demo/DATA.md").read_text()
    assert sf.run_plan("demo/plan.toml").summary["estimate"].equals(result.summary["estimate"])


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (
            lambda frame: frame.rename(columns={"age": "Ages"}),
            (),
            "no column 'age' in data.csv. Did you mean 'Ages'",
        ),
        (lambda frame: frame.assign(site="only"), (), "site"),
        (lambda frame: frame.assign(y=0), (), "constant outcome"),
        (lambda frame: frame.iloc[:0, :0], (), "data.csv"),
        (lambda frame: frame.assign(y=frame["y"].map({0: "alive", 1: "dead"})), (), "--event"),
        (lambda frame: frame, ("--model", "cox"), "time-to-event"),
        (lambda frame: frame, ("--available", "age"), "PREDICTOR=TIMECOL"),
        (lambda frame: frame, ("--compare-target", "tomorrow"), "tomorrow"),
        (lambda frame: frame, ("--plan", "out/plan.toml"), "--site and --formula cannot go with --plan"),
        (lambda frame: frame, ("--formula", "age + stage"), "names no outcome"),
        (lambda frame: frame, ("--formula", "y ~ log(age - 60)"), "undefined"),
        (lambda frame: frame, ("--figures", "gif"), "svg, pdf or png"),
        (lambda frame: frame, ("--level", "95"), "level"),
    ],
)
def test_bad_input_exits_with_2_names_the_cause_and_leaves_earlier_outputs(
    project, change, arguments, message
):
    succeeds(*VALIDATE)
    before = contents(project / "out")
    change(clinics()).to_csv("data.csv", index=False)
    first = VALIDATE[:2] + VALIDATE[4:] if "--formula" in arguments else VALIDATE
    ran = sitefold(*first, *arguments)
    assert (ran.status, contents(project / "out")) == (2, before)
    assert message in ran.errors


def test_an_input_is_never_overwritten(project):
    succeeds(*VALIDATE)
    before = contents(project)
    assert sitefold("predict", "out", "data.csv", "--out", "data.csv").status == 2
    assert sitefold("update", "out/model.json", "data.csv", "--out", "out/model.json").status == 2
    assert contents(project) == before


@pytest.mark.parametrize(
    "arguments",
    [
        ("fit", *VALIDATE[1:]),
        ("split", *VALIDATE[1:]),
        ("score", "data.csv", "--outcome", "value", "--prediction", "age", "--out", "out"),
        ("simulate", "--out", "out"),
    ],
)
def test_another_command_does_not_displace_a_validation(project, arguments):
    succeeds(*VALIDATE)
    before = contents(project)
    ran = sitefold(*arguments)
    assert (ran.status, contents(project)) == (2, before)
    assert "Choose another folder" in ran.errors


def test_score_with_one_patient_has_a_report_without_intervals():
    pd.DataFrame({"y": [0, 1, 0] * 7, "risk": 0.3, "patient": 1}).to_csv("one.csv", index=False)
    succeeds(
        "score", "one.csv", "--outcome", "y", "--prediction", "risk", "--patient", "patient", "--out", "out"
    )
    assert np.isnan(pick(pd.read_csv("out/summary.csv"), metric="oe", scope="overall")["lower"])


def test_names_cannot_send_codes_to_the_terminal():
    frame = clinics().replace({"stage": {"II": "[bold]\x1b[31mII"}})
    frame.to_csv("data.csv", index=False)
    output = succeeds("fit", *VALIDATE[1:])
    assert "\x1b" not in output
    assert "[bold]" in output


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "sitefold", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_start_up_imports_only_what_it_needs():
    assert imported_by("--help").isdisjoint({"numpy", "pandas", "numba", "rich"})
    assert imported_by(*VALIDATE, "--model", "random-intercept").isdisjoint(
        {"sklearn", "scipy.stats", "clevercsv"}
    )


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_stops_a_long_run_and_leaves_earlier_results(project):
    succeeds(*VALIDATE)
    before = (project / "out/summary.csv").read_bytes()
    command = [sys.executable, "-u", "-m", "sitefold", *VALIDATE, "--model", "ridge", "--bootstrap", "100000"]
    command += ["--impute", "simple"]

    def default_interrupts():
        signal.signal(signal.SIGINT, signal.default_int_handler)

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, preexec_fn=default_interrupts, **pipes) as run:
        try:
            next(line for line in run.stdout if line.startswith("Bootstrap"))
            run.send_signal(signal.SIGINT)
            output, _ = run.communicate(timeout=60)
        finally:
            run.kill()
    assert (run.returncode, "Traceback" in output) == (130, False)
    assert (project / "out/summary.csv").read_bytes() == before
