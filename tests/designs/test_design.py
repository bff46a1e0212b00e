"""What holds for every target, and the rules for sites, patients, repeats and fold columns."""

import pickle

import numpy as np
import pytest
from shared_data import shared_table

from sitefold.designs.rule import TARGETS, is_temporal
from sitefold.errors import InputError


def assert_follows_rule(design, frame, wait=0, gap=0):
    """The rules, stated on the frame and without the design's own bookkeeping."""
    for fold in design:
        train, test = frame[fold.train], frame.iloc[fold.test]
        assert len(train)
        assert len(test)
        assert not set(train.index) & set(test.index)
        assert len(train) + len(test) + sum(fold.left_out.values()) == len(frame)
        if "site" in design.target:
            assert not set(train.site) & set(test.site)
        if design.target == "next-visit":
            assert set(test.patient) <= set(train.patient)
        elif design.target not in ("random", "future-all"):
            assert not set(train.patient) & set(test.patient)
        if design.temporal:
            assert (train.time < fold.cut - gap).all()
            assert (train.time + wait <= fold.cut).all()
            assert (train.label_time <= fold.cut).all()
            assert (test.time >= fold.cut).all()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("seed", range(8))
def test_outer_and_inner_folds_follow_the_rule(design_of, cohort, target, seed):
    frame, wait, gap = cohort(seed), 5 * (seed % 3), 7 * (seed % 2)
    options = {"gap": gap} if is_temporal(target) else {}
    design = design_of(frame, target=target, seed=seed, horizon=wait, folds=[None, 3][seed // 4], **options)
    assert_follows_rule(design, frame, wait, gap)
    tested = np.bincount(np.concatenate([fold.test for fold in design]), minlength=len(frame))
    assert tested.max() == 1
    assert (tested == 0).sum() == sum(design.untested.values())

    design.check_inner()
    outer = design[-1]
    resample = np.random.default_rng(seed).choice(np.flatnonzero(outer.train), outer.train.sum())
    # The frame keeps its index, so copies on both sides would count as the same row.
    assert_follows_rule(design.inner(resample, outer.cut), frame.iloc[resample], wait, gap)


@pytest.mark.parametrize("target", sorted(set(TARGETS) - {"random"}))
def test_folds_do_not_depend_on_row_order(design_of, cohort, target):
    def sides(frame):
        design = design_of(frame, target=target, folds=3)
        return [(set(frame.index[fold.train]), set(frame.index[fold.test])) for fold in design]

    assert sides(cohort(0)) == sides(cohort(0).sample(frac=1, random_state=1))


@pytest.mark.parametrize("target", TARGETS)
def test_a_design_survives_pickling(design_of, cohort, target):
    design = design_of(cohort(0), target=target)
    del design.study
    for fold, copy in zip(design, pickle.loads(pickle.dumps(design)), strict=True):
        assert np.array_equal(fold.train, copy.train)
        assert np.array_equal(fold.test, copy.test)


@pytest.mark.parametrize(
    ("dropped", "target"),
    [([], "new-site"), (["site"], "future"), (["site", "time", "label_time"], "new-patient")],
)
def test_default_target_is_stated(design_of, cohort, dropped, target):
    design = design_of(cohort(0).drop(columns=dropped))
    assert design.target == target
    assert design.notes[0].startswith(f"The target is {target}, as ")


def test_patient_seen_at_the_held_out_site_leaves_training(design_of):
    fold = design_of({"site": list("AABBCC"), "patient": [1, 2, 2, 3, 4, 5]})[0]
    assert (fold.name, fold.test.tolist(), np.flatnonzero(fold.train).tolist()) == ("A", [0, 1], [3, 4, 5])
    assert fold.left_out == {"patient seen at a held-out site": 1}


@pytest.mark.parametrize("options", [{}, {"target": "new-site-future", "time": "visit", "horizon": 0}])
def test_ids_that_restart(design_of, options):
    frame = shared_table("data/respiratory.csv")
    options = options | {"site": "center", "patient": "id"}
    with pytest.raises(InputError, match=r"nothing to train on.*--ids-restart"):
        design_of(frame, "outcome", **options)
    design = design_of(frame, "outcome", ids_restart=True, **options)
    assert len(design) == 2
    assert all("patient seen at a held-out site" not in fold.left_out for fold in design)


def test_all_events_in_one_group(design_of):
    columns = {"patient": np.repeat(range(4), 10), "y": [1] * 4 + [0] * 36}
    design = design_of(columns, folds=2)
    assert sorted(design.rows.strata[fold.test].sum() for fold in design) == [0, 4]
    assert [len(fold.test) for fold in design] == [20, 20]
    assert "Only one patient has events" in design.notes[-1]


@pytest.mark.parametrize(
    ("events", "folds", "expected"), [(5, 5, [1] * 5), (3, 5, [0, 0, 1, 1, 1]), (5, 10, [0] * 5 + [1] * 5)]
)
def test_rare_events_stay_stratified(design_of, events, folds, expected):
    y = np.arange(100) < events
    for seed in range(10):
        design = design_of({"y": y}, folds=folds, seed=seed, target="new-patient")
        assert sorted(y[fold.test].sum() for fold in design) == expected
        assert {len(fold.test) for fold in design} == {100 // folds}
        assert (f"Only {events} rows have events" in " ".join(design.notes)) == (events < folds)


@pytest.mark.parametrize(("target", "folds"), [("new-site", 2), ("new-patient", 5), ("random", 5)])
def test_repeats_differ(design_of, cohort, target, folds):
    design = design_of(cohort(0), target=target, folds=folds, repeats=8)
    splits = [{tuple(fold.test) for fold in design if fold.repeat == repeat} for repeat in range(8)]
    assert len(set(map(frozenset, splits))) == 8
    assert len({fold.name for fold in design}) == 8 * folds
    assert any("not stratified" in note for note in design.notes) == (target == "new-site")


def test_repeats_of_many_sites_are_nearly_independent(design_of):
    frame = shared_table("data/ist_tidy.csv.gz")
    design = design_of(frame, "dead14", site="HOSPNUM", folds=5, repeats=2)
    first, second = design.partitions.folds
    assert np.bincount(first * 5 + second).max() < 0.1 * len(first)
    assert np.ptp([design.rows.strata[fold.test].sum() for fold in design]) <= 1
    assert np.ptp([len(fold.test) for fold in design]) <= 5


class TestFoldColumn:
    def test_the_target_follows_from_what_it_holds_out(self, design_of):
        frame = shared_table("data/ten_sites.csv").assign(y=np.arange(300) % 2, half=lambda f: f.site % 2)
        for table in (frame, frame.drop(columns="site")):
            design = design_of(table, fold_column="patient_fold")
            assert design.target == "new-patient"
            assert all((frame.patient_fold[fold.test] == int(fold.name)).all() for fold in design)
        assert design_of(frame, fold_column="half").target == "new-site"
        with pytest.raises(InputError, match=r"same site in different folds \(10 sites\)"):
            design_of(frame, fold_column="patient_fold", target="new-site")

    def test_splitting_a_patient_needs_an_explicit_request(self, design_of):
        columns = {"patient": [1, 1, 2, 2, 3, 3], "part": list("abaabb")}
        with pytest.raises(InputError, match=r"same patient in different folds \(1 patient\).*random"):
            design_of(columns, fold_column="part")
        assert len(design_of(columns, fold_column="part", target="random")) == 2

    def test_patient_ids_do_not_become_fold_names(self, design_of):
        design = design_of({"patient": ["MRN7", "MRN7", "MRN9", "MRN9"]}, fold_column="patient")
        assert [fold.name for fold in design] == ["1", "2"]

    @pytest.mark.parametrize(
        ("part", "message"), [(["a", "b", None, "a"], "empty in 1 row"), (["a"] * 4, "one value only")]
    )
    def test_unusable_columns(self, design_of, part, message):
        with pytest.raises(InputError, match=message):
            design_of({"part": part}, fold_column="part")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "new_site"}, "Did you mean 'new-site'"),
        ({"target": "future", "time": None, "label_time": None}, "needs each row's time.*--time"),
        ({"target": "next-visit", "patient": None}, "needs each row's patient"),
        ({"site": "constant"}, "only one site"),
        ({"folds": 7}, "7 folds cannot be made from 6 sites"),
        ({"folds": 1}, "at least 2, not 1"),
        ({"folds": 2.5}, "--folds .* cannot be 2.5"),
        ({"repeats": 0}, "at least 1, not 0"),
        ({"seed": -1}, "at least 0, not -1"),
        ({"repeats": 2}, "only 1 way to split 6 sites into 6 folds"),
        ({"folds": 5, "repeats": 10**9}, "the limit is 100,000"),
        ({"target": "future", "repeats": 2}, "fixed by the calendar"),
        ({"cut": [100]}, "--cut .* the target is new-site"),
        ({"gap": 5}, "--gap .* the target is new-site"),
        ({"fold_column": "site", "folds": 2}, "fixes the folds"),
        ({"fold_column": "site", "target": "future"}, "follow the calendar"),
    ],
)
def test_refusals(design_of, cohort, options, message):
    with pytest.raises(InputError, match=message):
        design_of(cohort(0).assign(constant="A"), **options)


def test_too_few_sites_for_an_inner_split(design_of):
    design = design_of({"site": list("AAAABBBB")})
    with pytest.raises(InputError, match=r"Fold A: .* only 1 site\. Every fold needs 2 training sites"):
        design.check_inner()


def test_copies_of_independent_rows_stay_together_at_every_depth(design_of):
    rows = np.repeat(np.arange(40), 3)
    design = design_of({"y": np.arange(40) % 2}).inner(rows)
    for fold in design:
        training = np.flatnonzero(fold.train)
        for deeper in design.inner(training):
            assert not set(rows[training][deeper.train]) & set(rows[training][deeper.test])
