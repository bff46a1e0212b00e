"""Follow-up times and statuses that would give a wrong risk if they were taken at face value."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from shared_data import shared_path

import sitefold as sf

SURVIVAL = {"outcome": "Surv(t, s)", "horizon": 365}


def followed(n=400):
    rng = np.random.default_rng(0)
    event, end = rng.exponential(500, n), rng.uniform(200, 900, n)
    return pd.DataFrame({"t": np.ceil(np.minimum(event, end)), "s": (event < end).astype(int)})


def test_a_time_that_only_deaths_have_is_refused():
    with pytest.raises(sf.InputError, match="missing because of the status"):
        sf.Study(shared_path("faults/time_only_for_deaths.csv"), **SURVIVAL)


@pytest.mark.parametrize(
    ("status", "share", "written"), [(0, 1, np.nan), (0, 0.3, np.nan), (1, 0.3, np.nan), (0, 1, 0)]
)
def test_gaps_in_follow_up_that_depend_on_the_status_are_refused(status, share, written):
    frame = followed()
    frame.loc[frame[frame["s"] == status].sample(frac=share, random_state=0).index, "t"] = written
    with pytest.raises(sf.InputError, match=r"missing because of the status.*last contact"):
        sf.Study(frame, **SURVIVAL)


def test_gaps_in_follow_up_that_fall_at_random_are_left_out():
    frame = followed()
    frame.loc[::5, "t"] = np.nan
    assert sf.Study(frame, **SURVIVAL).n == 320


def test_a_status_that_only_events_have_is_refused():
    with pytest.raises(sf.InputError, match="every patient an event"):
        sf.Study(followed().replace({"s": {0: np.nan}}), **SURVIVAL)


def test_cdiscs_censoring_flag_needs_the_event_named():
    path, roles = shared_path("faults/cnsr.csv"), {"outcome": "Surv(AVAL, CNSR)", "horizon": 365}
    with pytest.raises(sf.InputError, match="--event"):
        sf.Study(path, **roles)
    model = sf.fit(sf.Study(path, **roles, event=0), "x")
    assert model.equation.coefficients[0] == pytest.approx(0.5785, abs=1e-4)


@pytest.mark.parametrize("name", ["OS_CNSR", "censored", "is_alive", "Censor"])
def test_a_status_named_for_censoring_needs_the_event_named(name):
    frame = followed().assign(**{name: lambda rows: 1 - rows["s"]})
    roles = {"outcome": ("t", name), "horizon": 365}
    for competing in (None, "composite", "censor"):
        with pytest.raises(sf.InputError, match="--event"):
            sf.Study(frame, **roles, competing=competing)
    assert sf.Study(frame, **roles, event=0).y.tolist() == frame["s"].tolist()


def test_a_status_whose_1_is_labelled_as_censoring_needs_the_event_named(tmp_path):
    frame, path = followed(), tmp_path / "data.sav"
    pyreadstat.write_sav(frame, path, variable_value_labels={"s": {0: "Died", 1: "Censored"}})
    with pytest.raises(sf.InputError, match="--event"):
        sf.Study(path, **SURVIVAL)
    assert sf.Study(path, **SURVIVAL, event="died").y.tolist() == (1 - frame["s"]).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event": 0, "competing": "composite"}, "--event.*--competing"),
        ({"event": 1, "competing": "composite"}, "--event.*--competing"),
        ({"competing": "composite"}, "which is censoring"),
        ({"event": 0, "competing": "censor", "continuous": True}, "--continuous"),
        ({"event": 0, "competing": "censor", "na": "CNSR=0"}, "never has the value"),
    ],
)
def test_outcome_options_that_contradict_each_other_are_refused(options, message):
    with pytest.raises(sf.InputError, match=message):
        sf.Study(
            shared_path("faults/cnsr_three_values.csv"), outcome="Surv(AVAL, CNSR)", horizon=365, **options
        )


def test_a_composite_cannot_have_its_censoring_as_the_event():
    with pytest.raises(sf.InputError, match=r"--event.*--competing"):
        sf.Study(followed(), **SURVIVAL, event=0, competing="composite")


def test_a_composite_does_not_count_loss_to_follow_up_as_an_event():
    frame = pd.DataFrame({"t": [100, 200, 400, 500], "s": ["Died", "Lost to follow-up", "Relapse", "Alive"]})
    assert sf.Study(frame, **SURVIVAL, competing="composite").y.tolist() == [1, 0, 1, 0]


def test_a_pending_outcome_does_not_count_as_no_event():
    frame = {"y": ["Dead", "Alive", "Pending", "Alive"]}
    with pytest.raises(sf.InputError, match="--na 'y=Pending'"):
        sf.Study(frame, outcome="y", event="Dead")
    assert sf.Study(frame, outcome="y", event="Dead", na="y=Pending").y.tolist() == [1, 0, 0]
