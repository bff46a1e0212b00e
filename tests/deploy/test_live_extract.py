"""Events are known at once and other outcomes at day 30, so the newest rows with an outcome are all events."""

import numpy as np
import pandas as pd
import pytest
from command_line import succeeds
from made_up import clinics, pick
from scipy.special import expit

import sitefold as sf

pytestmark = pytest.mark.filterwarnings("ignore:.*outside the training range")
ROLES = {"outcome": "y", "time": "day", "label_time": "known", "horizon": 30}


def extract(n=20_000, days=120, seed=0, taken=120):
    rng = np.random.default_rng(seed)
    x, day = rng.normal(size=n), rng.integers(0, days, n)
    y = rng.binomial(1, risk := expit(x - 1.7))
    frame = pd.DataFrame({"x": x, "risk": risk, "day": day, "y": y, "known": day + 30 * (1 - y)})
    return frame.assign(**{name: frame[name].where(frame["known"] <= taken) for name in ("y", "known")})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("live") / "model.json"
    sf.fit(sf.Study(extract(seed=1), **ROLES), "x").save(path)
    return sf.load_model(path)


def test_score_leaves_out_and_counts_rows_too_recent_for_slow_labels(tmp_path):
    frame = extract()
    frame.to_csv(tmp_path / "live.csv", index=False)
    options = ["--outcome", "y", "--time", "day", "--label-time", "known", "--horizon", 30]
    succeeds("score", tmp_path / "live.csv", *options, "--prediction", "risk", "--out", tmp_path / "out")
    result, old = sf.load_result(tmp_path / "out"), frame[frame["day"] <= 90]
    ratio = pick(result.summary, metric="oe", scope="overall")["estimate"]
    assert ratio == pytest.approx(old["y"].mean() / old["risk"].mean())
    assert ratio == pytest.approx(1, abs=0.03)
    recent = frame["y"].count() - len(old)
    assert pick(result.tables["flow"], step="left out: too recent for slow labels to be in")["rows"] == recent
    assert {"rows": recent} in [note.values for note in result.notes["data"] if note.code == "too_recent"]


@pytest.mark.parametrize("written", ["numbers", "dates", "delays"])
def test_an_update_from_a_live_extract_leaves_true_risks_true(model, written):
    frame = given = extract()
    if written != "numbers":
        dates = {
            name: pd.Timestamp("2024-01-01") + pd.to_timedelta(frame[name], "D") for name in ("day", "known")
        }
        given = frame.assign(
            **dates | ({"known": frame["known"] - frame["day"]} if written == "delays" else {})
        )
    updated = model.update(given)
    assert updated.adaptations[0].n == (frame["day"] <= 90).sum()
    assert frame["risk"].mean() / updated.predict(frame)["prediction"].mean() == pytest.approx(1, abs=0.03)
    assert b"too recent" in updated.files()["model.json"]


def test_a_few_local_rows_wait_as_long_as_the_training_rows_did(model):
    rows = pd.DataFrame(
        {"x": 0, "day": [0, 1, 2, 20, 25], "y": [0, 0, 0, 1, 1], "known": [30, 31, 32, 20, 25]}
    )
    assert model.update(rows).adaptations[0].n == 3
    with pytest.raises(sf.InputError, match="Update the model later"):
        model.update(rows[3:])


def test_an_update_with_outcomes_pending_needs_the_times(model):
    with pytest.raises(sf.InputError, match="Add 'day' and 'known'"):
        model.update(extract()[["x", "y"]])
    assert model.update(extract(taken=999)[["x", "y"]]).adaptations[0].n == 20_000


def test_a_history_counts_only_outcomes_that_were_known_by_each_prediction():
    frame = clinics(sites=40, size=8, visits=8, sigma=2)
    study = sf.Study(frame, outcome="y", patient="patient", time="day", horizon=30)
    model = sf.fit(study, "age", model="random-intercept", target="new-patient")
    history = pd.DataFrame({"patient": "P", "age": 60, "day": [0, 20], "y": [0, 1]})
    rows = pd.DataFrame({"patient": "P", "age": 60, "day": [25, 35, 55]})
    found = model.predict(rows, history=history)
    assert found["kind"].tolist() == ["marginal", "conditional", "conditional"]
    expected = [model.predict(rows[2:], history=history[:count])["prediction"].item() for count in (1, 2)]
    assert found["prediction"][1:].tolist() == pytest.approx(expected)
    assert expected[0] < expected[1]
