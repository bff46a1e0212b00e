"""The audit's counts against plain recounts, and its findings against data with known faults."""

import numpy as np
import pandas as pd
import pytest
from shared_data import shared_table
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, cross_val_predict

import sitefold as sf
from sitefold.designs.audit import audit as audit_module
from sitefold.designs.audit.audit import audit, audit_splits
from sitefold.designs.rule import TARGETS
from sitefold.errors import InputError
from sitefold.study.rows import Predictors
from sitefold.study.study import Study


def audit_of(design, names):
    study = design.study
    return audit(study, design, Predictors.of(study, names))


@pytest.mark.parametrize("sampled", [100_000, 150])
@pytest.mark.parametrize("target", TARGETS)
def test_counts_match_a_recount(design_of, cohort, monkeypatch, target, sampled):
    monkeypatch.setattr(audit_module, "_MOST_SAMPLED", sampled)
    frame = cohort(3).assign(x=lambda f: f.x.round(1).where(f.index % 9 > 0), trend=lambda f: f.time // 20)
    frame["ward"] = np.where(frame.index % 4, "common", "w" + (frame.site * 3 + frame.index % 3).astype(str))
    design, names = design_of(frame, target=target), ["x", "trend", "ward"]
    found = audit_of(design, names)
    whole = frame[[*names, "y"]].map(str).agg("|".join, axis=1)
    for fold, row, far in zip(
        design, found.folds.itertuples(), found.extrapolation.itertuples(), strict=True
    ):
        train, test = frame[fold.train], frame.iloc[fold.test]
        assert (row.n_train, row.n_test, row.n_left_out) == (
            len(train),
            len(test),
            400 - len(train) - len(test),
        )
        assert (row.events_train, row.events_test) == (train.y.sum(), test.y.sum())
        assert (row.sites_train, row.sites_test) == (train.site.nunique(), test.site.nunique())
        assert row.shared_sites == len(set(train.site) & set(test.site))
        assert row.shared_patients == len(set(train.patient) & set(test.patient))
        assert row.identical_rows == whole[fold.test].isin(whole[fold.train]).sum()
        numbers, low, high = test[names[:2]], train[names[:2]].min(), train[names[:2]].max()
        assert (
            far.n_outside
            == (((numbers < low) | (numbers > high)).any(axis=1) | ~test.ward.isin(train.ward)).sum()
        )
        drawn = found.picture[found.picture.fold == fold.name]
        assert (drawn.n_train.sum(), drawn.n_test.sum()) == (len(train), len(test))
    assert any("both sides" in note for note in found.notes) == (target == "random")


def test_splits_made_elsewhere(cohort):
    frame = cohort(0).dropna().assign(y=lambda f: f.y.where(f.index % 10 > 0))
    study = Study(frame, outcome="y", site="site", patient="patient", time="time", label_time="label_time")
    splits = list(KFold(3).split(frame))
    found = audit_splits(study, splits, ["x"])
    for (train, test), row in zip(splits, found.folds.itertuples(), strict=True):
        train, test = frame.iloc[train].dropna(), frame.iloc[test].dropna()
        assert row.n_train == len(train)
        assert row.future_rows == (train.time >= test.time.min()).sum()
        assert row.labels_not_known == (train.label_time > test.time.min()).sum()
    for leak in ("patients are on both", "sites are on both", "not earlier", "not yet known"):
        assert any(note.startswith("In all 3 folds") and leak in note for note in found.notes)
    grouped = audit_splits(study, GroupKFold(3).split(frame, groups=frame.patient))
    assert not grouped.folds.shared_patients.any()


def test_overlapping_and_empty_sides(cohort):
    study = Study(cohort(0), outcome="y", time="time")
    found = audit_splits(study, [(range(300), range(290, 400)), ([], [1, 2]), (np.ones(400, bool), [])], "x")
    assert found.folds.shared_rows.tolist() == [10, 0, 0]
    assert {"In fold 2, there is nothing to train on.", "In fold 3, there is nothing to test on."} < set(
        found.notes
    )


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        (KFold(), "not the splitter"),
        ([], "no splits"),
        ([0, 1, 0], "not a pair"),
        ([([0], [400])], "include 400.*made in R"),
        ([([0.5], [1])], "row positions"),
        ([([True], [1])], "mask of 1 values"),
    ],
)
def test_unusable_splits(cohort, splits, message):
    with pytest.raises(InputError, match=message):
        audit_splits(Study(cohort(0), outcome="y"), splits)


class TestIdenticalRows:
    def test_oversampling_before_the_split(self):
        x = np.r_[np.arange(20), np.repeat([2, 7, 12, 17], 3)]
        study = Study(pd.DataFrame({"x": x, "y": x % 5 == 2}), outcome="y")
        found = audit_splits(study, LeaveOneOut().split(x), ["x"])
        assert found.folds.identical_rows.sum() == 16
        assert "oversampling before the split" in found.notes[0]

    @pytest.mark.parametrize(
        "names",
        [
            "SEX",
            "AGE",
            "SEX RCONSC STYPE",
            "AGE SEX RSBP RDELAY RCONSC STYPE",
            "AGE SEX STYPE RDEF1 RDEF2 RDEF3 RDEF4 RDEF5 RDEF6 RDEF7 RDEF8",
            "STYPE RDEF1 RDEF2 RDEF3 RDEF4 RDEF5 RDEF6 RDEF7 RDEF8",
            "AGE COUNTRY SEX",
        ],
    )
    def test_chance_is_not_taken_for_copying(self, design_of, names):
        design = design_of(shared_table("data/ist_tidy.csv.gz"), "dead14", folds=3)
        found = audit_of(design, names.split())
        assert found.folds.identical_rows.all()
        assert not found.copies_suspected

    def test_copies_stand_out_from_chance(self, design_of):
        frame = shared_table("data/ist_tidy.csv.gz")
        frame = pd.concat([frame, *[frame[frame.dead14 == 1]] * 2])
        names = ["AGE", "SEX", "RSBP", "RDELAY", "RCONSC", "STYPE"]
        assert audit_of(design_of(frame, "dead14", folds=3), names).copies_suspected


class TestExtrapolation:
    @staticmethod
    def sites(sizes, n_predictors, seed=0):
        rng = np.random.default_rng(seed)
        site = np.repeat(np.arange(len(sizes)), sizes)
        frame = pd.DataFrame(rng.normal(size=(len(site), n_predictors))).add_prefix("x")
        return frame.assign(site=site), list(frame)

    @pytest.mark.parametrize("shift", [0.3, 1, 2.5])
    def test_auc_matches_a_cross_validated_membership_model(self, design_of, shift):
        frame, names = self.sites([500, 3000], 5)
        frame["x1"] += frame.x0
        frame["x0"] += shift * (frame.site == 0)
        found = audit_of(design_of(frame), names).extrapolation
        model, member = LinearDiscriminantAnalysis(), frame.site == 0
        scores = cross_val_predict(model, frame[names], member, cv=10, method="decision_function")
        assert found.membership_auc[0] == pytest.approx(roc_auc_score(member, scores), abs=0.015)
        assert found.most_different[0] == "x0"
        assert found.flagged[0] == (shift >= 1)

    @pytest.mark.parametrize(
        ("size", "n_sites", "visits"), [(5, 300, 1), (20, 200, 1), (10, 10, 1), (20, 100, 5)]
    )
    def test_small_like_sites_are_not_told_apart(self, design_of, size, n_sites, visits):
        frame, names = self.sites([size] * n_sites, 20)
        frame["x0"] = (frame.x0 > 2.5).astype(int)
        frame = frame.loc[frame.index.repeat(visits)].reset_index(names="patient")
        found = audit_of(design_of(frame), names).extrapolation
        assert found.membership_auc.mean() == pytest.approx(0.5, abs=0.02 if n_sites > 10 else 0.08)
        assert found.flagged.mean() <= 0.005

    @pytest.mark.parametrize(("n_predictors", "visits"), [(300, 1), (20, 6)])
    def test_many_predictors_for_few_patients_are_no_alarm(self, design_of, n_predictors, visits):
        frame, names = self.sites([20] * 6, n_predictors)
        frame = frame.copy().loc[frame.index.repeat(visits)].reset_index(names="patient")
        found = audit_of(design_of(frame), names).extrapolation
        assert found.membership_auc.mean() == pytest.approx(0.5, abs=0.15)
        assert not found.flagged.any()

    def test_a_predictor_missing_at_one_site(self, design_of):
        frame, names = self.sites([100] * 4, 3)
        found = audit_of(design_of(frame.assign(x2=frame.x2.where(frame.site > 0))), names)
        assert found.extrapolation.flagged.tolist() == [True, False, False, False]
        assert "0 (above all in x2)" in found.notes[-1]

    @pytest.mark.parametrize(("rows", "level"), [(5, "w"), (4, "a rare value")])
    def test_names_the_column_the_site_and_a_level_that_is_not_rare(self, design_of, rows, level):
        columns = {"site": list("AABB" + "C" * rows), "ward": list("uvuv" + "w" * rows)}
        found = audit_of(design_of(columns), ["ward"])
        assert found.extrapolation.set_index("fold").outside.to_dict() == {
            "A": "",
            "B": "",
            "C": f"ward = {level} ({rows} rows)",
        }

    def test_constant_predictors_and_sites_of_one_row(self, design_of):
        columns = {"site": list("ABBBC"), "flat": 1.0, "rare": [None, None, 2.0, None, None]}
        found = audit_of(design_of(columns), ["flat", "rare"]).extrapolation
        assert found.membership_auc.isna().tolist() == [True, False, True]
        assert not found.flagged.any()


def test_the_picture_is_small_and_holds_no_patient_id(design_of):
    design = design_of({"patient": [f"MRN{number}" for number in range(1000)]}, folds=100)
    picture = audit_of(design, []).picture
    assert len(picture) == 40 * 60
    assert "MRN" not in picture.to_csv()


@pytest.mark.parametrize("copied", [False, True])
def test_rows_with_every_predictor_missing_are_not_duplicates(copied):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": rng.normal(size=600), "b": rng.normal(size=600), "c": rng.choice(["p", "q"], 600)}
    )
    frame.loc[:199] = None
    frame["y"] = (rng.random(600) < 0.1).astype(int)
    frame = pd.concat([frame, frame[200 : 200 + 100 * copied]])
    found = sf.split(sf.Study(frame, outcome="y"), "a + b + c").audit
    assert found.copies_suspected == copied
    assert 150 * copied <= found.folds["identical_rows"].sum() <= 200 * copied
