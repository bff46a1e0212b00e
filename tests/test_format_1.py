"""What release 0.1 stored opens whole, and gives the numbers that it gave then."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up import plain

import sitefold as sf

FROZEN = Path(__file__).parent / "format_1"
OUTCOMES = ["binary", "continuous", "time-to-event"]
EXPECTED = pd.read_csv(FROZEN / "models/expected.csv")

pytestmark = [pytest.mark.sketches, pytest.mark.filterwarnings("ignore:.*outside the training range")]


def assert_predicts(found, expected):
    np.testing.assert_allclose(found["prediction"], expected["prediction"], rtol=1e-7)
    assert found["kind"].tolist() == expected["kind"].tolist()


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_a_results_folder_still_predicts(outcome):
    expected = pd.read_csv(FROZEN / outcome / "expected.csv")
    found = sf.load_result(FROZEN / outcome).model.predict(FROZEN / "data.csv")
    assert_predicts(found.iloc[: len(expected)], expected)


@pytest.mark.parametrize("name", EXPECTED["model"].unique())
def test_a_model_predicts_as_it_did_and_again_once_saved_anew(name, tmp_path):
    model = sf.load_model(FROZEN / "models" / f"{name}.json")
    model.save(tmp_path / "model.json")
    for each in (model, sf.load_model(tmp_path / "model.json")):
        assert_predicts(each.predict(FROZEN / "data.csv").iloc[::8], EXPECTED[EXPECTED["model"] == name])


@pytest.mark.parametrize("name", [*OUTCOMES, "choices", "scored"])
def test_a_plan_reruns_to_its_plain_numbers(name, tmp_path):
    plan = (FROZEN / name / "plan.toml").read_text().replace("../data.csv", (FROZEN / "data.csv").as_posix())
    (tmp_path / "plan.toml").write_text('censoring = "km"\n' * (name == "time-to-event") + plan)
    again, result = sf.run_plan(tmp_path / "plan.toml"), sf.load_result(FROZEN / name)
    overall = [plain(each.summary).query("scope == 'overall'")["estimate"] for each in (again, result)]
    np.testing.assert_allclose(*overall, atol=1e-5)


def leaves(value):
    """Every number and text, without the keys that lead to it."""
    if isinstance(value, dict | list):
        return {
            leaf for each in (value.values() if isinstance(value, dict) else value) for leaf in leaves(each)
        }
    return {value}


@pytest.mark.parametrize("name", [*OUTCOMES, "choices", "scored"])
def test_results_lose_nothing_when_saved_anew(name, tmp_path):
    sf.load_result(FROZEN / name).save(tmp_path)
    old, new = (json.loads((folder / "results.json").read_bytes()) for folder in (FROZEN / name, tmp_path))
    for part in ("summary", "sites", "folds", "tables"):
        assert new[part] == old[part]
    for part in ("notes", "facts", "plan"):
        assert leaves(old[part]) - {1} <= leaves(new[part])
    assert sf.load_result(tmp_path).notes == old["notes"]
