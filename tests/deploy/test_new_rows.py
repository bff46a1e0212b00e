"""What a saved model knows of a column governs how new rows are read."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from made_up import clinics
from shared_data import shared_path

import sitefold as sf

pytestmark = pytest.mark.filterwarnings("ignore:.*outside the training range")
LABELS = {
    "site": {code: f"Hospital {'ABCDEFG'[code]}" for code in range(7)},
    "sex": {1: "male", 2: "female"},
    "y": {0: "alive", 1: "dead"},
    "age": {999: "unknown"},
}


def coded(sites=6, seed=0):
    frame = clinics(sites=sites, sigma=1, seed=seed)
    frame = frame.assign(site=frame["site"].str[1:].astype(int), sex=1 + (frame["marker"] > 1))
    frame.loc[:9, "age"] = 999
    return frame[["site", "age", "sex", "y"]]


def as_text(frame):
    return frame.assign(**{name: frame[name].map(LABELS[name]) for name in ("site", "sex", "y")})


def sav(frame, path, labels=LABELS):
    pyreadstat.write_sav(frame, path, variable_value_labels=labels)
    return path


def fitted(data, folder, formula="age + sex", **roles):
    study = sf.Study(data, outcome="y", site="site", **roles)
    sf.fit(study, formula, model="random-intercept").save(folder / "model.json")
    return sf.load_model(folder / "model.json")


def test_a_model_of_a_labelled_file_reads_its_bare_codes(tmp_path):
    labelled, codes = shared_path("faults/labelled.sav"), shared_path("faults/labelled_as_codes.csv")
    model = fitted(labelled, tmp_path, "x + sex")
    found = model.predict(codes)
    assert (found["prediction"][0], found["kind"][0]) == (pytest.approx(0.180, abs=5e-4), "conditional")
    assert found.equals(model.predict(labelled))


@pytest.mark.parametrize("formula", ["age + sex", "age + C(sex)"])
def test_a_model_of_bare_codes_reads_a_labelled_file(tmp_path, formula):
    frame, labelled = coded(), sav(coded(), tmp_path / "data.sav")
    model = fitted(frame, tmp_path, formula, na="age=999")
    assert model.predict(labelled).equals(model.predict(frame))
    assert model.update(labelled).predict(frame).equals(model.update(frame).predict(frame))


@pytest.mark.parametrize("event", [None, "alive", 0])
def test_codes_labels_and_other_codes_for_the_same_labels_give_one_result(tmp_path, event):
    model = fitted(sav(coded(), tmp_path / "data.sav"), tmp_path, event=event)
    rows = coded(sites=7, seed=1)
    turned = LABELS | {"sex": {2: "male", 1: "female"}, "y": {1: "alive", 0: "dead"}}
    labelled = sav(rows, tmp_path / "new.sav")
    others = [
        rows,
        as_text(rows),
        sav(rows.assign(sex=3 - rows["sex"], y=1 - rows["y"]), tmp_path / "b.sav", turned),
    ]
    for each in others:
        assert model.predict(each).equals(model.predict(labelled))
        assert model.update(each).predict(each).equals(model.update(labelled).predict(labelled))


def test_a_site_that_an_update_met_is_known_by_its_code_and_its_label(tmp_path):
    model = fitted(sav(coded(), tmp_path / "data.sav"), tmp_path)
    rows = coded(sites=7, seed=1).query("site == 6")
    labelled = sav(rows, tmp_path / "new.sav")
    assert set(model.update(labelled).predict(rows)["kind"]) == {"conditional"}
    assert set(model.update(rows).predict(labelled)["kind"]) == {"conditional"}


def test_labels_that_are_numbers_are_told_from_codes_or_refused(tmp_path):
    frame = coded().assign(grade=lambda rows: rows.index % 3 + 1)
    labelled = sav(frame, tmp_path / "data.sav", {"grade": {1: "0", 2: "1", 3: "2"}})
    model = fitted(labelled, tmp_path, "grade")
    assert model.predict(frame).equals(model.predict(labelled))
    assert model.predict(frame.assign(grade=frame["grade"] - 1)).equals(model.predict(labelled))
    with pytest.raises(sf.InputError, match="the codes or the labels"):
        model.predict(frame.assign(grade=1))


@pytest.mark.parametrize("sex", [[1, 2], ["M", "F"], ["male", "male", "F"]])
def test_a_predictor_in_another_coding_is_refused(tmp_path, sex):
    model = fitted(as_text(coded()), tmp_path, event="dead")
    with pytest.raises(sf.InputError, match=r"training never saw.*knows 'female' and 'male'.*--na"):
        model.predict(coded().assign(sex=np.resize(sex, 360)))


def test_an_indicator_in_another_coding_is_refused(tmp_path):
    frame = coded()
    with pytest.raises(sf.InputError, match=r"has '0'.*knows '1' and '2'"):
        fitted(frame, tmp_path).predict(frame.assign(sex=frame["sex"] - 1))


@pytest.mark.parametrize("values", [["Dead", "Alive", "pending"], ["Died", "Alive"], ["Died"], [0, 1]])
def test_an_update_refuses_an_outcome_that_training_never_saw(tmp_path, values):
    frame = as_text(coded())
    model = fitted(frame, tmp_path, event="dead")
    with pytest.raises(sf.InputError, match=r"does not know.*knows 'alive' and 'dead'.*--na"):
        model.update(frame.assign(y=np.resize(values, 360)))


def test_an_outcome_declared_as_pending_is_left_out_of_an_update(tmp_path):
    frame = as_text(coded())
    model, waiting = (
        fitted(frame, tmp_path, event="dead"),
        frame.assign(y=frame["y"].mask(frame.index < 50, "pending")),
    )
    assert (
        model.update(waiting, na="y=pending").predict(frame).equals(model.update(frame[50:]).predict(frame))
    )


def test_an_update_refuses_a_code_beside_0_and_1_and_outcomes_filled_in_only_for_events(tmp_path):
    frame = coded()
    model = fitted(frame, tmp_path)
    with pytest.raises(sf.InputError, match="has '9'"):
        model.update(frame.replace({"y": {0: 9}}))
    with pytest.raises(sf.InputError, match="every patient an event"):
        model.update(frame.replace({"y": {0: np.nan}}))


def test_a_composite_takes_no_new_status_for_an_event():
    frame = clinics().assign(status=lambda rows: np.resize(["censored", "relapse", "death"], len(rows)))
    model = sf.fit(sf.Study(frame, outcome=("day", "status"), horizon=100, competing="composite"), "age")
    assert model.update(frame[frame["status"] != "censored"]).adaptations[0].change.ratio > 1.2
    with pytest.raises(sf.InputError, match="has 'moved'"):
        model.update(frame.replace({"status": {"censored": "moved"}}))


@pytest.mark.parametrize(
    "index",
    [
        np.arange(360)[::-1],
        np.arange(360) // 2,
        pd.MultiIndex.from_product([range(180), ["left", "right"]], names=["id", "eye"]),
    ],
)
def test_predictions_keep_the_frames_own_index(index):
    frame = clinics()
    model = sf.fit(sf.Study(frame, outcome="y"), "age")
    expected, frame = model.predict(frame)["prediction"].tolist(), frame.set_axis(index)
    for data in (frame, {"age": frame["age"]}):
        frame["risk"] = model.predict(data)["prediction"]
        assert frame["risk"].tolist() == expected
    assert model.predict(frame)["row"].tolist() == list(range(1, 361))
