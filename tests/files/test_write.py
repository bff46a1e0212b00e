import csv
import errno
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sitefold.errors import InputError
from sitefold.files.write import check_file, check_folder, csv_writer, write_file, write_folder

FIRST = {"summary.csv": b"1", "plan.toml": b"2", "figures/forest.svg": b"3"}
SECOND = {"summary.csv": b"4", "plan.toml": b"5", "model.json": lambda path: path.write_bytes(b"6")}


def held(folder, hidden=True):
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in files.items() if hidden or not name.startswith(".")}


@pytest.fixture
def out(tmp_path):
    write_folder(tmp_path / "out", FIRST)
    return tmp_path / "out"


def test_a_rerun_replaces_our_files_and_only_those(out):
    (out / "notes.txt").write_bytes(b"mine")
    write_folder(out, SECOND)
    assert held(out, hidden=False) == {
        "summary.csv": b"4",
        "plan.toml": b"5",
        "model.json": b"6",
        "notes.txt": b"mine",
    }
    assert not (out / "figures").exists()


def test_an_edited_output_is_the_users(out):
    (out / "figures/forest.svg").write_bytes(b"edited")
    write_folder(out, SECOND)
    assert (out / "figures/forest.svg").read_bytes() == b"edited"
    (out / "summary.csv").write_bytes(b"edited")
    before = held(out)
    for attempt in (check_folder, write_folder):
        with pytest.raises(InputError, match=r"summary\.csv.*edited since"):
            attempt(out, SECOND)
    assert held(out) == before


def test_an_input_is_never_replaced_by_any_name(out, tmp_path):
    (tmp_path / "link.csv").symlink_to(out / "summary.csv")
    with pytest.raises(InputError, match="input of this run"):
        write_folder(out, SECOND, inputs=[tmp_path / "link.csv"])


def test_a_plan_that_is_the_input_stays_and_stays_ours(out):
    write_folder(out, {"summary.csv": b"4"}, inputs=[out / "plan.toml"])
    assert held(out, hidden=False) == {"summary.csv": b"4", "plan.toml": b"2"}
    write_folder(out, SECOND)
    assert (out / "plan.toml").read_bytes() == b"5"


def test_other_outputs_can_be_kept_and_stay_ours(out):
    write_folder(out, {"plan.toml": b"5"}, keep_others=True)
    assert held(out, hidden=False) == FIRST | {"plan.toml": b"5"}
    write_folder(out, {"summary.csv": b"4"})
    assert held(out, hidden=False) == {"summary.csv": b"4"}


def test_a_single_file_can_be_rewritten_and_outlives_a_rerun_of_its_folder(out):
    for content in (b"a", b"b"):
        write_file(out / "risks.csv", content, inputs=[out / "plan.toml"])
    write_folder(out, SECOND)
    assert (out / "risks.csv").read_bytes() == b"b"
    with pytest.raises(InputError, match="did not write"):
        check_file(out / "summary.csv")


def test_an_empty_file_is_nothing_to_lose(tmp_path):
    (tmp_path / "risks.csv").touch()
    write_file(tmp_path / "risks.csv", b"a")
    assert (tmp_path / "risks.csv").read_bytes() == b"a"


def test_paths_that_cannot_be_outputs(out):
    with pytest.raises(InputError, match="is a file, not a folder"):
        check_folder(out / "summary.csv", ["a"])
    with pytest.raises(InputError, match="it is a folder"):
        check_file(out / "figures")


def test_a_manifest_cannot_claim_a_file_elsewhere(out, tmp_path):
    (tmp_path / "summary.csv").write_bytes(b"1")
    manifest = out / ".sitefold"
    manifest.write_text(manifest.read_text().replace('"summary.csv"', '"../summary.csv"'))
    write_folder(out, {"model.json": b"6"})
    assert (tmp_path / "summary.csv").exists()


@pytest.mark.parametrize(
    ("failure", "raised"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), InputError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_failure_while_writing_changes_nothing(out, tmp_path, failure, raised):
    def fail(path):
        path.write_bytes(b"half")
        raise failure

    before = held(tmp_path)
    for folder in (out, tmp_path / "new" / "deeper"):
        with pytest.raises(raised):
            write_folder(folder, SECOND | {"sites.csv": fail})
    assert held(tmp_path) == before
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("after_moving", [False, True])
def test_an_interruption_at_any_move_changes_nothing(out, monkeypatch, after_moving):
    before, replace = held(out), Path.replace
    for failing in range(8):

        def interrupted(source, target, failing=failing, moves=itertools.count()):  # noqa: B008
            fails = next(moves) == failing
            if after_moving or not fails:
                replace(source, target)
            if fails:
                raise KeyboardInterrupt

        monkeypatch.setattr(Path, "replace", interrupted)
        with pytest.raises(KeyboardInterrupt):
            write_folder(out, SECOND)
        assert held(out) == before


def written(frame, folder):
    csv_writer(frame)(folder / "a.csv")
    return folder / "a.csv"


def test_csv_keeps_every_digit_and_row(tmp_path):
    rng = np.random.default_rng(0)
    n = 250_001
    frame = pd.DataFrame({"row": np.arange(n), "x": rng.normal(size=n) * 10.0 ** rng.integers(-30, 30, n)})
    pd.testing.assert_frame_equal(
        pd.read_csv(written(frame, tmp_path), engine="pyarrow"), frame, check_exact=True
    )


def test_csv_leaves_undefined_values_empty(tmp_path):
    frame = pd.DataFrame({"a": [-1.5, np.nan], "b": ["x", None], "c": pd.array([None, 2]), "d": [None, None]})
    assert written(frame, tmp_path).read_bytes() == b"a,b,c,d\n-1.5,x,,\n,,2,\n"
    assert written(frame[:0], tmp_path).read_bytes() == b"a,b,c,d\n"


@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_csv_text_cannot_become_a_formula(tmp_path, dtype):
    texts = {
        "=1+1": "'=1+1",
        "-2+3": "'-2+3",
        " @A1": "' @A1",
        "a;=1": "a;'=1",
        "-3": "-3",
        'a,"b"\n': 'a,"b"\n',
        "東京": "東京",
    }
    path = written(pd.DataFrame({"+site": pd.Series(list(texts), dtype=dtype)}), tmp_path)
    with path.open(encoding="utf-8", newline="") as file:
        assert [cell for (cell,) in csv.reader(file)] == ["\ufeff'+site", *texts.values()]
