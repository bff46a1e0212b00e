import pickle
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from shared_data import shared_path

from sitefold.errors import InputError
from sitefold.files.read import read_table
from sitefold.options.data import Roles
from sitefold.outcomes.binary import Binary
from sitefold.outcomes.continuous import Continuous
from sitefold.outcomes.reading import read_outcome
from sitefold.study.demo import demo_data
from sitefold.study.study import Study

FRAME = pd.DataFrame(
    {
        "died": [0, 1, None, 1, 0, None],
        "site": ["A", "A", "A", "B", "B", "C"],
        "id": [1, 2, 3, 1, 4, 5],
        "age": [50, 60, 70, None, 55, 65],
        "seen": ["2021-01-01", "2021-01-05", "2021-01-09", "2021-02-01", "2021-02-03", "2021-02-09"],
        "delay": [1, 2, 3, 4, None, 6],
    }
)
ROLES = {"outcome": "died", "site": "site", "patient": "id", "time": "seen"}


def test_rows_and_sites_without_an_outcome_are_counted():
    study = Study(FRAME, **ROLES)
    assert (study.n, list(study.rows), study.excluded) == (4, [1, 2, 4, 5], {"no outcome": 2})
    assert study.site.levels == ("A", "B")
    assert "no row there has an outcome: site 'C'" in " ".join(study.notes)


def test_the_study_says_how_it_read_each_column():
    study = Study(FRAME, **ROLES)
    np.testing.assert_array_equal(study.predictor("age").values, [50, 60, np.nan, 55])
    assert study.readings.to_numpy().tolist() == [
        ["died", "outcome", "event: 1", 2],
        ["site", "site", "2 ids", 0],
        ["id", "patient", "3 ids", 0],
        ["seen", "time", "dates, 2021-01-01 to 2021-02-03", 0],
        ["age", "predictor", "numbers", 1],
    ]


def test_roles_and_pickles_make_the_same_study():
    study = Study(FRAME, **ROLES, horizon=30, na=99, event=1, available={"age": "seen"})
    for again in (Study(FRAME, **asdict(study.roles)), pickle.loads(pickle.dumps(study))):
        assert (again.roles, again.notes, str(again.horizon)) == (study.roles, study.notes, "30d")


def test_later_changes_to_the_frame_do_not_reach_the_study():
    frame = pd.DataFrame({"y": [0.0, 1.0], "x": [1.0, 2.0]})
    study = Study(frame, outcome="y")
    frame.loc[0] = 9.0
    assert (study.y[0], study.predictor("x").values[0]) == (0, 1)


@pytest.mark.parametrize(
    ("frame", "roles", "message"),
    [
        (FRAME, {"site": "sight"}, "no column 'sight' in the data. Did you mean 'site'"),
        (FRAME[:0], {}, "no rows"),
        (FRAME.assign(died=0), {}, "'died' of the data is 0 in every row"),
        (FRAME.assign(died="yes"), {}, "constant outcome"),
        (FRAME.assign(died=3.5), {}, "constant outcome"),
        (FRAME.assign(died=None), {}, "has an outcome"),
        (FRAME.assign(died=np.nan), {"event": "yes"}, "has an outcome"),
        (FRAME.assign(seen=None), {}, "'seen' of the data is empty"),
        (FRAME, {"time": None, "label_time": "seen"}, "--label-time .* needs --time"),
        (FRAME, {"time": "id", "label_time": "seen"}, "'seen' holds dates and 'id' holds numbers"),
        (FRAME, {"time": "id", "horizon": "6mo"}, "'id' holds plain numbers"),
        (FRAME, {"site": None, "ids_restart": True}, "needs both"),
        (FRAME, {"competing": "censor"}, "time-to-event"),
        (FRAME, {"patient": "died"}, "both the outcome and the patient"),
    ],
)
def test_refusals(frame, roles, message):
    with pytest.raises(InputError, match=message):
        Study(frame, **ROLES | roles)


@pytest.mark.parametrize(("name", "message"), [("id", "patient id"), ("died", "the outcome")])
def test_what_cannot_be_a_predictor(name, message):
    with pytest.raises(InputError, match=message):
        Study(FRAME, **ROLES).predictor(name)


@pytest.mark.parametrize("role", ["site", "patient"])
@pytest.mark.parametrize(
    "missing", [None, np.nan, pd.NA, pd.NaT, "", " ", "nan", "NA", "None", "NULL", "-", "unknown"]
)
def test_every_spelling_of_a_missing_id_gets_one_message(role, missing):
    for known in (["a", "a", "b", "b"], [1, 1, 2, 2]):
        frame = {"y": [0, 1] * 3, "ids": [*known, missing, missing]}
        with pytest.raises(
            InputError, match=rf"'ids' of the data has a missing {role} id in 2 rows \(5 and 6\)"
        ):
            Study(frame, outcome="y", **{role: "ids"})


def test_one_id_is_one_patient_unless_ids_restart():
    study = Study(FRAME, **ROLES)
    assert list(study.patient.codes) == [0, 1, 0, 2]
    assert "1 of 3 patient ids occur at more than one site" in study.notes[-1]
    assert list(Study(FRAME, **ROLES, ids_restart=True).patient.levels) == ["A/1", "A/2", "B/1", "B/4"]


@pytest.mark.parametrize(
    ("values", "event"),
    [
        (["survived", "survived", "died", "died"], "died"),
        (["no", "No ", "YES", "yes"], "Yes"),
        ([1, 1, 2, 2], 2),
        ([2.0, 2.0, 1.0, 1.0], "1"),
        (["-", "-", "+", "+"], "+"),
        (["None", "None", "Bleed", "Bleed"], "Bleed"),
    ],
)
def test_the_event_must_be_named(values, event):
    with pytest.raises(InputError, match="--event"):
        Study({"y": values}, outcome="y")
    assert list(Study({"y": values}, outcome="y", event=event).y) == [0, 0, 1, 1]


@pytest.mark.parametrize("values", [[0, 1], [0.0, 1.0], [False, True], ["FALSE", "TRUE"], ["0", "1.0"]])
def test_zero_one_and_boolean_need_no_event(values):
    for event, y in ((None, [0, 1]), (True, [0, 1]), (1, [0, 1]), (0, [1, 0]), (False, [1, 0])):
        assert list(Study({"y": values}, outcome="y", event=event).y) == y


def test_one_label_against_the_rest_says_so():
    study = Study({"y": ["home", "died", "ward", "unknown"]}, outcome="y", event="died")
    assert (list(study.y), study.excluded) == ([0, 1, 0], {"no outcome": 1})
    assert "In 'y', 'died' is the event, against 'home' and 'ward'." in study.notes
    with pytest.raises(InputError, match=r"never has the value 'dead'.*'died' and 'home'"):
        Study({"y": ["home", "died"]}, outcome="y", event="dead")


@pytest.mark.parametrize("others", [[9], [2], [-1, 99], [11, 12, 30, 41, 82]])
def test_a_coded_outcome_is_not_taken_for_a_measurement(others):
    frame = {"y": [0, 1] * 30 + others}
    with pytest.raises(InputError, match=r"--na.*--event.*--continuous"):
        Study(frame, outcome="y")
    assert Study(frame, outcome="y", na=others).kind == "binary"
    assert Study(frame, outcome="y", continuous=True).kind == "continuous"


def test_a_measurement_with_stray_text_is_refused():
    assert Study({"y": [10, 11, 12]}, outcome="y").kind == "continuous"
    with pytest.raises(InputError, match="'<5' in row 4"):
        Study({"y": [10, 11, 12, "<5"]}, outcome="y")


def test_a_new_sites_first_outcomes_may_hold_no_event():
    def read(value, like, **roles):
        return read_outcome(read_table({"y": [value]}), Roles(outcome="y", **roles), like.blank()).outcome

    assert list(read("alive", Binary, event="dead").y) == list(read("-", Binary, event="+").y) == [0]
    assert read(1, Continuous).kind == "continuous"


def test_a_label_time_may_be_a_delay():
    study = Study(FRAME, **ROLES, label_time="delay")
    np.testing.assert_array_equal(study.label_time - study.time, [1, 2, 4, np.nan])
    assert study.readings["read_as"].iloc[-1] == "a delay, 1 to 4"
    np.testing.assert_array_equal(
        Study(FRAME, outcome="died", time="id", label_time="+delay").label_time, [2, 4, 5, np.nan]
    )


def test_a_predictor_known_too_late_is_refused():
    frame = FRAME.assign(measured=["2021-01-01", "2021-01-06", None, "2021-03-01", None, None])
    study = Study(frame, **ROLES, available={"age": "measured"})
    study.check_available(["delay"])
    # Row 4 is late too, but has no age to leak.
    with pytest.raises(
        InputError, match=r"'age' was known only after the prediction time in row 2 .*2021-01-06"
    ):
        study.check_available(["age"])


SURVIVAL = pd.DataFrame({"days": [5, 8, 20, 30, None], "status": [1, 2, 0, 0, 1]})


def test_a_competing_event_is_never_silently_censored():
    roles = {"outcome": "Surv(days, status)", "horizon": 10}
    with pytest.raises(InputError, match=r"competing event.*--event.*--competing"):
        Study(SURVIVAL, **roles)
    assert list(Study(SURVIVAL, **roles, event=1).outcome.competing) == [0, 1, 0, 0]
    assert list(Study(SURVIVAL, **roles, competing="composite").y) == [1, 1, 0, 0]
    study = Study(SURVIVAL, **roles, competing="censor", event=2)
    assert (study.kind, list(study.y), list(study.follow_up)) == (
        "time-to-event",
        [0, 1, 0, 0],
        [5, 8, 20, 30],
    )
    assert "without the competing event" in study.notes[0]


@pytest.mark.parametrize(
    ("changes", "horizon", "message"),
    [
        ({}, None, "needs --horizon"),
        ({}, 0, "needs --horizon"),
        ({}, 366, "nobody is followed that long"),
        ({}, 2, "before the first event"),
        ({}, "1y", "plain numbers"),
        ({"days": [5, -8, 20, 30, 1]}, 10, "negative follow-up time in row 2"),
        ({"status": [1, 2, 2, 1, 1]}, 10, "'1' and '2'. Say which is the event"),
        ({"status": 0}, 10, "constant"),
    ],
)
def test_time_to_event_refusals(changes, horizon, message):
    with pytest.raises(InputError, match=message):
        Study(
            SURVIVAL.assign(**{"status": [1, 1, 0, 0, 1]} | changes),
            outcome=("days", "status"),
            horizon=horizon,
        )


def test_demo_data():
    study = Study(
        demo_data(), outcome="positive", site="clinic", patient="patient", time="day", label_time="result_day"
    )
    assert (len(study.table), study.n, study.y.sum(), len(study.site.levels)) == (15_524, 15_223, 865, 88)
    assert (study.label_time >= study.time).all()


def test_the_stroke_trial_as_it_was_published():
    study = Study(shared_path("data/ist_original.csv.gz"), outcome="ID14", site="HOSPNUM")
    assert (study.n, len(study.site.levels)) == (19_435, 466)
    assert study.predictor("DASP14").levels == ("N", "U", "Y")  # Some are in lower case.
