"""The command line among old consoles, closed pipes, signals and repeated options."""

import errno
import io
import os
import signal
import subprocess
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import typer
from command_line import sitefold, succeeds
from made_up import clinics

import sitefold as sf
from sitefold.cli import main
from sitefold.cli.commands import app

STUDY = "data.csv", "--formula", "y ~ age + stage", "--site", "site"
# Each command, with a file that it writes.
COMMANDS = {
    "demo": (("--out", "out"), "out/report.html"),
    "validate": ((*STUDY, "--out", "out"), "out/report.html"),
    "split": ((*STUDY, "--out", "out"), "out/assignments.csv"),
    "fit": ((*STUDY, "--out", "out"), "out/model.json"),
    "score": (("data.csv", "--outcome", "y", "--prediction", "risk", "--out", "out"), "out/report.html"),
    "predict": (("model.json", "data.csv", "--out", "out.csv"), "out.csv"),
    "update": (("model.json", "data.csv", "--out", "out.json"), "out.json"),
    "pool": (
        ("aucs.csv", "--metric", "auc", "--estimate", "auc", "--se", "se", "--out", "out"),
        "out/report.html",
    ),
    "simulate": (("--icc", "0.1", "--runs", "2", "--out", "out"), "out/report.html"),
    "size": (("--parameters", "24", "--prevalence", "0.174", "--r2", "0.288"), "."),
}
SINGLE = [
    (name, flag.opts[0], flag.is_flag)
    for name, command in typer.main.get_command(app).commands.items()
    for flag in command.params
    if flag.param_type_name == "option" and not flag.multiple
]

posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and devices")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = clinics().replace({"stage": {"III": "≥65"}}).assign(risk=lambda rows: rows["age"] / 150)
    frame.to_csv("data.csv", index=False)
    sf.fit(sf.Study(frame, outcome="y", site="site"), "age + stage").save("model.json")
    Path("aucs.csv").write_text("auc,se\n0.7,0.02\n0.75,0.03\n0.8,0.02\n")
    return tmp_path


def status_with(stream, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["sitefold", *arguments])
    with redirect_stdout(stream), pytest.raises(SystemExit) as end:
        main()
    return end.value.code


def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    return os.fdopen(writing, "w")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_reader_that_has_left_costs_no_results(project, monkeypatch, command):
    arguments, written = COMMANDS[command]
    with closed_pipe() as pipe:
        assert status_with(pipe, monkeypatch, command, *arguments) == 0
    assert Path(written).exists()


def test_both_streams_may_be_closed_pipes(project):
    with closed_pipe() as pipe:
        command = [sys.executable, "-m", "sitefold", "validate", *STUDY, "--out", "out"]
        assert subprocess.run(command, stdout=pipe, stderr=pipe).returncode == 0
    assert len(sf.load_result("out").predictions) == 360


@pytest.mark.parametrize(("code", "status"), [(errno.EINVAL, 0), (errno.ENOSPC, 1)], ids=["Windows", "full"])
def test_other_failures_to_print_cost_no_results(project, monkeypatch, code, status):
    class Failing(io.TextIOWrapper):
        def write(self, text):
            raise OSError(code, os.strerror(code))

    with Failing(Path("log").open("wb")) as stream:
        assert status_with(stream, monkeypatch, "fit", *STUDY, "--out", "out") == status
    assert Path("out/model.json").exists()


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
@pytest.mark.parametrize("command", ["validate", "split", "fit"])
def test_a_label_that_the_console_lacks_is_escaped(project, monkeypatch, command, encoding):
    arguments, written = COMMANDS[command]
    with Path("log").open("w", encoding=encoding) as log:
        assert status_with(log, monkeypatch, command, *arguments) == 0
    assert rb"\u226565" in Path("log").read_bytes()
    assert Path(written).exists()


def test_every_option_that_cannot_repeat_is_refused_twice():
    assert {name for name, *_ in SINGLE} >= set(COMMANDS)
    for command, flag, is_switch in SINGLE:
        ran = sitefold(command, *([flag, flag] if is_switch else [flag, "1", f"{flag}=2"]))
        assert (ran.status, f"{flag} is given 2 times" in ran.errors) == (2, True), (command, flag)


def test_a_value_that_looks_like_an_option_is_no_repeat(project):
    succeeds("fit", *STUDY, "--na", "--site", "--na", "--site", "--out", "out")


def test_on_windows_a_star_in_an_argument_is_no_pattern(project, monkeypatch):
    Path("y~age+more+stage").touch()
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    assert "age:stage" in succeeds("fit", "data.csv", "--formula", "y~age*stage", "--out", "out")


@posix
@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 143), ("SIGKILL", -9)])
def test_ending_a_run_leaves_no_worker_and_no_copy_of_the_data(project, name, status):
    Path("scratch").mkdir()
    Path("endless.py").write_text(
        """
import os, pathlib, time
from sitefold.cli import main
from sitefold.validation import run

def endless(job, task):
    os.write(1, b"working\\n")
    time.sleep(600)

run._task, run_all = endless, run.run_all
run.run_all = lambda work, job, items, workers, **_: run_all(work, job, [0, 1], workers, stage="", processes=True)
main()
"""
    )
    command = [sys.executable, "endless.py", "validate", *STUDY, "--jobs", "2", "--out", "out"]
    environment = os.environ | {"TMPDIR": str(project / "scratch")}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment) as run:
        started = []
        try:
            next(line for line in run.stdout if line == b"working\n")
            started = psutil.Process(run.pid).children(recursive=True)
            assert list(project.glob("scratch/*/shared"))
            run.send_signal(getattr(signal, name))
            # All that the run started share its output, which ends only with the last of them.
            output, _ = run.communicate(timeout=120)
        except BaseException:
            for process in [run, *started]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            raise
    assert run.returncode == status
    assert name == "SIGKILL" or b"Traceback" not in output
    assert not list(project.glob("scratch/*/shared"))
