"""A folder holds one whole run, whatever happens to the processes that save into it."""

import os
import shutil
import signal
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sitefold.files.write import check_folder, locked, recorded, write_file, write_files, write_folder

FIRST = {"predictions.csv": b"rows 1", "tables/old.csv": b"1"}
SECOND = {"predictions.csv": b"rows 2", "tables/new.csv": b"2"}
MOVES = 6  # two files and the manifest, out and in

posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and rights")


def held(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != ".sitefold-lock"]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def out(tmp_path):
    write_folder(tmp_path / "out", FIRST)
    (tmp_path / "out/tables/notes.txt").write_bytes(b"mine")
    return tmp_path / "out"


def save_and_die(out, moves, guarded=True):
    """Kills the saving process's whole group after some moves. Reading its output waits for the guard too."""
    script = f"""
import itertools, os, pathlib, signal
from multiprocessing import set_executable
from sitefold.files.write import write_folder

def replace(source, target, count=itertools.count()):
    if next(count) == {moves}:
        os.killpg(0, signal.SIGKILL)
    os.replace(source, target)
    if target.name == "new.csv":
        os.killpg(0, signal.SIGKILL)

pathlib.Path.replace = replace
if not {guarded}:
    set_executable({str(out / "no-python")!r})
write_folder({str(out)!r}, {SECOND!r})
"""
    ran = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, start_new_session=True, timeout=120
    )
    assert (ran.returncode, ran.stderr) == (-signal.SIGKILL, b"")


@posix
@pytest.mark.parametrize("moves", range(MOVES + 1))
def test_a_kill_at_any_move_leaves_the_earlier_run_and_nothing_hidden(out, moves):
    before = held(out)
    save_and_die(out, moves)
    assert held(out) == before


@posix
@pytest.mark.parametrize("next_use", [recorded, lambda out: check_folder(out, SECOND)], ids=["load", "run"])
def test_after_a_power_cut_the_next_use_restores_the_earlier_run(out, next_use):
    before = held(out)
    save_and_die(out, MOVES - 1, guarded=False)
    assert held(out) != before
    next_use(out)
    assert held(out) == before


@posix
def test_restoring_spares_a_file_that_the_user_has_since_put_there(out):
    save_and_die(out, MOVES - 1, guarded=False)
    (out / "predictions.csv").write_bytes(b"mine")
    recorded(out)
    assert (out / "predictions.csv").read_bytes() == b"mine"


def test_what_a_killed_release_0_1_left_hidden_goes_with_the_next_save(out):
    shutil.copytree(out / "tables", out / ".sitefold-writing-k3x_9a1b/new")
    write_folder(out, SECOND)
    assert [path.name for path in out.glob(".*")] == [".sitefold"]


def test_saves_at_once_leave_one_whole_run(out):
    def save(run):
        contents = dict.fromkeys([*SECOND, f"tables/only_{run}.csv"], b"run %d" % run)
        check_folder(out, contents)
        write_folder(out, contents)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save, range(12)))
    files = held(out)
    assert files.pop("tables/notes.txt") == b"mine"
    assert set(recorded(out)) == set(files) - {".sitefold"}
    assert len({files[name] for name in recorded(out)}) == 1
    assert len(files) == 4


def test_a_save_waits_for_the_one_under_way(out):
    rival = threading.Thread(target=write_folder, args=(out, SECOND))
    with locked(out):
        rival.start()
        write_file(out / "risks.csv", b"nested")
        rival.join(0.2)
        assert (out / "predictions.csv").read_bytes() == b"rows 1"
    rival.join()
    assert (out / "predictions.csv").read_bytes() == b"rows 2"


def test_a_model_and_its_estimator_are_replaced_together(tmp_path):
    def fail(path):
        raise KeyboardInterrupt

    write_files(tmp_path, {"model.skops": b"1", "model.json": b"1"})
    before = held(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        write_files(tmp_path, {"model.skops": b"2", "model.json": fail})
    assert held(tmp_path) == before


@posix
def test_files_are_made_in_a_folder_with_ordinary_rights(out):
    """On Windows they would keep an owner-only folder's rights."""
    modes = set()

    def write(path):
        path.write_bytes(b"2")
        modes.update(stat.S_IMODE(each.stat().st_mode) for each in path.parents[:2])

    umask = os.umask(0o022)
    try:
        write_folder(out, {"predictions.csv": write})
    finally:
        os.umask(umask)
    assert modes == {0o755}
