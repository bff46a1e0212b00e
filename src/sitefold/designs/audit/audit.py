"""What each fold holds, what lies on both sides of it, and whether testing it is extrapolation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sitefold.arrays import Bools, Floats, Ints, among
from sitefold.columns.numbers import Numbers
from sitefold.designs.audit.copies import beyond_chance, identical_classes, row_hashes
from sitefold.designs.audit.findings import audit_notes, is_extrapolation, unseen_notes
from sitefold.designs.audit.imported import read_splits
from sitefold.designs.audit.membership import MOST_SAMPLED_CELLS, Membership
from sitefold.designs.audit.picture import Picture
from sitefold.designs.audit.ranges import Ranges
from sitefold.designs.audit.sampling import Lottery
from sitefold.designs.audit.tally import Changes, Tally
from sitefold.designs.folds import Design, Fold
from sitefold.designs.order import RowOrder
from sitefold.headcount import Headcount
from sitefold.notes.note import Note
from sitefold.options.analysis import Sharing
from sitefold.study.rows import MOST_DESCRIBED, Predictors
from sitefold.study.study import Study

_MOST_SAMPLED = 100_000
_MOST_SCORED = 1000
_EXTRAPOLATION = ["fold", "n_test", "membership_auc", "most_different", "n_outside", "outside", "flagged"]


@dataclass(frozen=True, eq=False)
class Audit:
    """What each fold holds, and what lies on both of its sides.

    Attributes
    ----------
    folds, extrapolation
        A row for each fold: its counts, and how far its test rows lie from its training rows.
    picture
        Counts from which to draw the folds.
    notes
        The findings, as sentences with a `code`.

    Examples
    --------
    >>> study = sf.Study(sf.demo_data(), outcome="positive", site="clinic")
    >>> sf.split(study, "age", folds=3).audit.folds["shared_sites"].tolist()
    [0, 0, 0]
    """

    folds: pd.DataFrame
    extrapolation: pd.DataFrame
    picture: pd.DataFrame
    notes: list[Note]
    copies_suspected: bool
    """Whether the `identical_rows` of `folds` are more than chance explains."""

    def __repr__(self) -> str:
        return "\n".join([self.folds.to_string(index=False, max_rows=20), *self.notes])


def audit_splits(
    study: Study, splits: Iterable[tuple[ArrayLike, ArrayLike]], predictors: Sequence[str] = ()
) -> Audit:
    """Audit splits made elsewhere, such as those of a scikit-learn splitter.

    Each split is a pair (train, test) of masks or 0-based positions over the rows of the data given to
    `study`. If the study has a time, each model is taken to be built at its first test row.

    Parameters
    ----------
    study
        The data, with the roles that the splits should respect.
    splits
        The pairs, such as `splitter.split(X, y)`.
    predictors
        Columns to check for copied rows and for extrapolation.

    Returns
    -------
    Audit
        For each split, the rows, patients, sites and unknown labels that lie on both sides.

    Examples
    --------
    >>> from sklearn.model_selection import KFold
    >>> data = sf.demo_data()
    >>> study = sf.Study(data, outcome="positive", patient="patient")
    >>> [note.code for note in sf.audit_splits(study, KFold(3).split(data)).notes]
    ['shared_patients']
    """
    names = [predictors] if isinstance(predictors, str) else predictors
    return audit(study, read_splits(study, splits), Predictors.of(study, list(names)))


def audit(
    study: Study,
    folds: Design | Sequence[Fold],
    predictors: Predictors,
    min_cell: int = Sharing().min_cell,
) -> Audit:
    """Count from the folds themselves, in one pass that costs little more than making them."""
    target = folds.target if isinstance(folds, Design) else None
    by_time = folds.temporal if isinstance(folds, Design) else study.time is not None
    patient = None if study.patient is None else study.patient.codes
    order = folds.rows.order if isinstance(folds, Design) else RowOrder.of(study)
    width, columns = predictors.width, _arrays(predictors.described(), study)
    hashes, blank = row_hashes(columns), _blank_rows(predictors)
    classes = identical_classes(hashes, blank) if width else None
    # Rows that differ in the first columns need no look at the thousands of others.
    if classes is not None and width > MOST_DESCRIBED:
        classes = identical_classes(hashes := row_hashes(columns := _arrays(predictors, study)), blank)
    lottery = Lottery(hashes, () if classes is None else _placing(study, folds, order))
    sample = lottery.draw(_MOST_SAMPLED)

    sides = _Sides(study, study.outcome.events(), classes)
    clock = _Clock(study, own_folds=isinstance(folds, Design)) if by_time else None
    picture = Picture(study, order, len(folds), by_time=by_time)
    membership, ranges = (
        Membership(predictors, patient, sample, study.n),
        Ranges(predictors, sample, Headcount(min_cell, patient)),
    )
    records, distances = [], []
    for index, fold in enumerate(folds):
        picture.add(index, fold)
        record = sides.count(fold, has_predictors=bool(width)) | (clock.count(fold) if clock else {})
        records.append(record | _left_out(fold))
        if width:
            apart = membership.separation(fold.train, lottery.draw(_MOST_SCORED, fold.test))
            n_outside, outside = ranges.outside(fold.name, fold.train, fold.test)
            n_train, n_test = record["n_train"], record["n_test"]
            flagged = is_extrapolation(apart, n_outside, n_train, n_test, width)
            distances.append(
                (fold.name, n_test, apart.auc, apart.most_different, n_outside, outside, flagged)
            )

    table, extrapolation = pd.DataFrame(records), pd.DataFrame(distances, columns=_EXTRAPOLATION)
    # Under these targets, a patient's rows are meant to be on both sides.
    crossing = target not in ("next-visit", "future-all") and any(
        record.get("identical_rows") for record in records
    )
    sample = sample[~among(sample, blank, study.n)][: MOST_SAMPLED_CELLS // len(columns)]
    copies = crossing and beyond_chance(
        [column[sample] for column in columns], None if patient is None else patient[sample]
    )
    notes = audit_notes(table, extrapolation, target, copies) + unseen_notes(ranges.unseen)
    return Audit(table, extrapolation, picture.table(), notes, copies)


def _arrays(predictors: Predictors, study: Study) -> list[Floats | Ints]:
    own = (each.values if isinstance(each, Numbers) else each.codes for each in predictors.columns().values())
    return [*own, *study.outcome.arrays().values()]


def _blank_rows(predictors: Predictors) -> Ints:
    """The rows in which every predictor is missing. That they agree is no sign of copying."""
    if not predictors.gappy or len(predictors.gappy) < predictors.width:
        return np.empty(0, np.intp)
    return np.flatnonzero(reduce(np.logical_and, map(predictors.missing, predictors.gappy)))


def _placing(study: Study, folds: Design | Sequence[Fold], order: RowOrder) -> list[Floats | Ints]:
    """What decides a row's side in each fold, and its patient."""
    if not isinstance(folds, Design):
        return [order.ranks]
    parts = () if folds.partitions is None else folds.partitions.folds
    keys = folds.rows.patient, folds.rows.time, folds.rows.known
    return [*(part.astype(np.intp) for part in parts), *(key for key in keys if key is not None)]


class _Sides:
    """What each side holds, and what both do."""

    def __init__(self, study: Study, events: Bools | None, classes: Ints | None) -> None:
        codes = {
            "events": None if events is None else events.astype(np.intp),
            "sites": None if study.site is None else study.site.codes,
            "patients": None if study.patient is None else study.patient.codes,
            "classes": classes,
        }
        self._changes = Changes(study.n)
        self._tallies = {name: Tally(each) for name, each in codes.items() if each is not None}

    def count(self, fold: Fold, *, has_predictors: bool) -> dict[str, Any]:
        joined, left = self._changes.move_to(fold.train)
        for tally in self._tallies.values():
            tally.update(joined, left)
        record: dict[str, Any] = {"fold": fold.name, "n_train": int(np.count_nonzero(fold.train))}
        record |= {"n_test": len(fold.test), "events_train": np.nan, "events_test": np.nan}
        if events := self._tallies.get("events"):
            record["events_train"] = record["n_train"] - int(events.training[0])
            record["events_test"] = int(np.count_nonzero(events.codes[fold.test]))
        if sites := self._tallies.get("sites"):
            tested = sites.count(fold.test)
            record["sites_train"] = int(np.count_nonzero(sites.training))
            record["sites_test"] = int(np.count_nonzero(tested))
            record["shared_sites"] = int(np.count_nonzero(sites.training * tested))
        if patients := self._tallies.get("patients"):
            shared = patients.codes[fold.test[patients.in_training(fold.test)]]
            record["shared_patients"] = len(np.unique(shared))
        record["shared_rows"] = int(np.count_nonzero(fold.train[fold.test]))
        if classes := self._tallies.get("classes"):
            record["identical_rows"] = int(np.count_nonzero(classes.in_training(fold.test)))
        elif has_predictors:
            record["identical_rows"] = record["shared_rows"]
        return record


class _Clock:
    """The training rows that a model built at the cut could not have had."""

    def __init__(self, study: Study, own_folds: bool) -> None:
        assert study.time is not None
        self._study, self._time = study, study.time
        self._known = study.outcome.known_from(study.time, study.label_time, study.horizon)
        self._censored = own_folds and study.outcome.censored_at_cuts
        if self._censored:
            self._known = None
        self._events: Bools | None = None
        self._cut = np.nan
        self._too_late: dict[str, Bools] = {}

    def count(self, fold: Fold) -> dict[str, Any]:
        cut = fold.cut
        if cut is None:
            cut = float(np.fmin.reduce(self._time[fold.test], initial=np.nan))
        if cut != self._cut:
            self._cut, self._too_late = cut, {"future_rows": self._time >= cut}
            if self._known is not None:
                self._too_late["labels_not_known"] = self._known > cut
            if self._censored:
                self._events = self._study.outcome.known_at(cut, self._time).events()
        counts = {name: int(np.count_nonzero(rows & fold.train)) for name, rows in self._too_late.items()}
        if self._events is not None:
            counts["events_train"] = int(np.count_nonzero(self._events & fold.train))
        return {"cut": "" if np.isnan(cut) else self._study.format_time(cut)} | counts


def _left_out(fold: Fold) -> dict[str, Any]:
    reasons = "; ".join(f"{reason}: {count}" for reason, count in fold.left_out.items())
    return {"n_left_out": sum(fold.left_out.values()), "left_out": reasons}
