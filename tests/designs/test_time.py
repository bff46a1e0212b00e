"""Cuts, windows, gaps and waiting for labels."""

import numpy as np
import pandas as pd
import pytest
from shared_data import shared_table

from sitefold.errors import InputError
from sitefold.notes.design import Lack


def sides(design, values):
    values = np.asarray(values)
    return [(set(values[fold.train].tolist()), set(values[fold.test].tolist())) for fold in design]


def test_a_day_is_never_on_both_sides(design_of):
    for seed in range(5):
        days = np.random.default_rng(seed).permutation([1, 1, 1, 2, 2, 2, 2, 3, 3])
        assert sides(design_of({"time": days}, horizon=0, folds=2), days) == [({1}, {2}), ({1, 2}, {3})]
    with pytest.raises(InputError, match="only 2 times can serve as a cut"):
        design_of({"time": days}, horizon=0, folds=3)


def test_new_and_returning_patients(design_of):
    columns = {"patient": list("PPQR"), "time": [1, 70, 5, 65]}
    new = design_of(columns, horizon=0, cut=[60])
    assert sides(new, columns["patient"]) == [({"P", "Q"}, {"R"})]
    assert new[0].left_out == {"patient seen in training": 1}
    assert new.untested == {"before the first cut": 2, "patient seen in training": 1}
    returning = design_of(columns, horizon=0, cut=[60], target="next-visit")
    assert sides(returning, columns["patient"]) == [({"P", "Q"}, {"P"})]
    assert "the same patient is on both sides" in returning.description


@pytest.mark.parametrize(
    ("options", "trained"),
    [
        ({}, "AC"),
        ({"cut": [55]}, "AC"),
        ({"cut": [54]}, "A"),
        ({"horizon": 30}, "A"),
        ({"horizon": 10}, "AC"),
        ({"horizon": 10, "label_time": None}, "ABC"),
        ({"gap": 10}, "A"),
        ({"gap": 9}, "AC"),
    ],
)
def test_only_known_labels_train(design_of, options, trained):
    columns = {"time": [1, 10, 50, 55, 70], "label_time": [31, 100, 55, 85, 90]}
    assert sides(design_of(columns, **{"cut": [60]} | options), list("ABCDE"))[0][0] == set(trained)


def test_months_follow_the_calendar(design_of):
    months = pd.date_range("2020-01-01", periods=30, freq="MS")
    design = design_of({"time": months}, horizon="6mo", window="1y", cut="2021-10-01", every="3mo")
    assert [fold.name for fold in design] == ["2021-10-01", "2022-01-01", "2022-04-01"]
    assert sides(design, range(30))[0] == (set(range(4, 16)), {21, 22, 23})
    assert design[0].left_out == {
        "before the window": 4,
        "label not yet known": 5,
        "after the test period": 6,
    }
    assert np.flatnonzero(design.final_rows()).tolist() == list(range(18, 30))


def test_regular_cuts_do_not_drift_after_a_short_month(design_of):
    days = pd.date_range("2021-01-01", "2021-04-15")
    design = design_of({"time": days}, horizon=0, cut="2021-01-31", every="1mo")
    assert [fold.name for fold in design] == ["2021-01-31", "2021-02-28", "2021-03-31"]


def test_window_ends_at_the_gap(design_of):
    design = design_of({"time": range(20)}, horizon=0, gap=3, window=5, cut=[15])
    assert sides(design, range(20)) == [(set(range(7, 12)), set(range(15, 20)))]


def test_automatic_cuts_train_on_half_and_share_the_rest(design_of):
    design = design_of({"time": np.arange(1100)}, horizon=100)
    assert design[0].train.sum() == pytest.approx(500, abs=1)
    assert [len(fold.test) for fold in design] == pytest.approx([100] * 5, abs=1)


def test_empty_folds_and_missing_times_are_reported(design_of):
    design = design_of({"time": [1, 2, 3, 4, 10, 11, None]}, horizon=0, cut=[0, 3, 5, 8])
    assert [fold.name for fold in design] == ["3", "8"]
    assert design.skipped == {"0": "nothing to train on", "5": "nothing to test on"}
    assert design.untested == {Lack.TRAINING_ROWS: 2, "time is missing": 1}
    assert "Skipped 1 fold with nothing to train on: 0." in design.notes
    assert design[0].left_out["time is missing"] == 1


def test_every_earlier_row_trains_when_the_outcome_is_a_time(design_of):
    columns = {"time": np.arange(100), "days": np.tile([20, 90], 50), "dead": np.tile([1, 0], 50)}
    design = design_of(columns, ("days", "dead"), horizon=30, cut=[80])
    assert sides(design, range(100)) == [(set(range(80)), set(range(80, 100)))]
    assert "censored at the cut" in design.description
    assert design.inner(np.arange(80), 80.0)[-1].test.max() == 49


class TestTrainingSetsThatGiveNoRisk:
    def test_cuts_wait_until_follow_up_reaches_the_horizon(self, design_of):
        columns = {"time": np.arange(100), "days": np.tile([20, 90], 50), "dead": np.tile([1, 0], 50)}
        design = design_of(columns, ("days", "dead"), horizon=60, cut=[10, 60, 61])
        assert design.skipped == {
            "10": "no training event by the horizon",
            "60": "no training row followed to the horizon",
        }
        assert design.untested[Lack.EVENT_BY_HORIZON] == 50
        automatic = design_of(columns, ("days", "dead"), horizon=60)
        assert (len(automatic), automatic[0].cut) == (5, pytest.approx(80, abs=1))
        with pytest.raises(InputError, match=r"split the training rows again.*shorter horizon"):
            automatic.check_inner()
        with pytest.raises(InputError, match="30 has no training row followed to the horizon"):
            design_of(columns, ("days", "dead"), horizon=60, cut=[30])

    def test_sites(self, design_of):
        frame = pd.DataFrame(
            {"site": list("AABBCC"), "days": [5, 6, 7, 50, 8, 9], "dead": [1, 0, 1, 0, 1, 0]}
        )
        design = design_of(frame, ("days", "dead"), horizon=20)
        assert design.skipped == {"B": "no training row followed to the horizon"}
        assert len(design.inner(np.arange(4))) == 1
        with pytest.raises(InputError, match="No fold can be used: A has no training event"):
            design_of(frame.iloc[[0, 3]], ("days", "dead"), horizon=20)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--horizon.*may be 0"),
        ({"horizon": 500}, "No cut has both.*from 10 to 29"),
        ({"horizon": 0, "cut": [99]}, "99 has nothing to test on.*from 10 to 29"),
        ({"horizon": 0, "cut": ["2020-01-01"]}, "not a number"),
        ({"horizon": 0, "cut": [15], "folds": 2}, "already fix"),
        ({"horizon": 0, "every": 0}, "longer than 0"),
        ({"horizon": 0, "every": 1e-9}, "over 10,000 periods"),
        ({"horizon": 0, "patient": "id", "cut": [20]}, "next-visit tests the others"),
        ({"horizon": 0, "patient": "id"}, "next-visit"),
        ({"label_time": "delay"}, "before the row's own time.*put \\+ before"),
    ],
)
def test_refusals(design_of, options, message):
    columns = {"time": np.repeat(np.arange(10, 30), 2), "id": np.tile([1, 2], 20), "delay": 3}
    with pytest.raises(InputError, match=message):
        design_of(columns, **options)


class TestDelayThatDependsOnTheOutcome:
    @staticmethod
    def registry(seed, event_delay, n_rows=20_000):
        rng = np.random.default_rng(seed)
        time, y = rng.integers(600, size=n_rows), rng.random(n_rows) < 0.1
        delay = rng.gamma(8, np.where(y, event_delay, 100) / 8).round()
        return pd.DataFrame({"time": time, "label_time": time + delay, "y": y})

    @pytest.mark.parametrize("event_delay", [20, 200])
    def test_training_keeps_the_true_rate(self, design_of, event_delay):
        frame = self.registry(0, event_delay)
        with pytest.raises(InputError, match=r"depends on the outcome.*--horizon"):
            design_of(frame)
        fold = design_of(frame, horizon=0, cut=[450])[0]
        period = frame.time <= frame.time[fold.train].max()
        assert frame.y[fold.train].mean() == pytest.approx(frame.y[period].mean(), abs=0.002)
        assert abs(frame.y[frame.label_time <= 450].mean() - 0.1) > 0.015

    def test_rows_too_recent_for_slow_labels_are_neither_tested_nor_in_the_final_model(self, design_of):
        frame = self.registry(1, 20).query("label_time <= 600").reset_index(drop=True)
        design = design_of(frame, horizon=30, cut=[350])
        assert frame.y[frame.time >= 350].mean() > 0.13
        assert frame.y[design[0].test].mean() == pytest.approx(0.1, abs=0.01)
        assert frame.y[design.final_rows()].mean() == pytest.approx(0.1, abs=0.005)
        assert design.untested["too recent for slow labels to be in"] == (~design.final_rows()).sum()

    def test_a_label_time_filled_in_only_for_events(self, design_of):
        frame = self.registry(2, 20)
        frame["label_time"] = frame.label_time.where(frame.y)
        with pytest.raises(InputError, match="100% of the labels of events were in, and 0% of the others"):
            design_of(frame)
        assert frame.y[design_of(frame, horizon=90)[0].train].mean() == pytest.approx(0.1, abs=0.01)

    def test_like_delays_are_seldom_taken_for_it(self, design_of):
        waits = [design_of(self.registry(seed, 100, 400), horizon=0).timeline.wait for seed in range(100)]
        assert sum(wait.hold_back > 0 for wait in waits) <= 3

    def test_stroke_trial_by_month(self, design_of):
        frame = shared_table("data/ist_tidy.csv.gz").dropna(subset="dead6m")
        roles = {"time": "rand_month", "label_time": "FU2_DONE", "cut": "1993-07-01", "every": "1mo"}
        with pytest.raises(InputError, match=r"after 1.. days, 6.% of the labels of events were in"):
            design_of(frame, "dead6m", **roles)
        design = design_of(frame, "dead6m", horizon="6mo", **roles)
        study = design.study
        assert len(design) == 35
        errors, naive = [], []
        for fold in design:
            true = study.y[study.time <= study.time[fold.train].max()].mean()
            errors.append(study.y[fold.train].mean() - true)
            known = (study.time < fold.cut) & (study.label_time <= fold.cut)
            naive.append(study.y[known].mean() - study.y[study.time < fold.cut].mean())
        assert np.abs(errors).max() < 0.004
        assert max(naive) > 0.08
