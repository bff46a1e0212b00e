"""What the audit's tables show, in words."""

import numpy as np
import pandas as pd

from sitefold.designs.audit.membership import Separation
from sitefold.errors import listed
from sitefold.notes.design import AuditNote
from sitefold.notes.note import Note

_HIGH_AUC = 0.8
_MANY_OUTSIDE = 0.2

# Each leak, with the targets under which it is meant, or is the point of the exercise.
_LEAKS = {
    AuditNote.SHARED_ROWS: (),
    AuditNote.SHARED_PATIENTS: ("next-visit", "future-all"),
    AuditNote.SHARED_SITES: ("new-patient", "future", "future-all", "next-visit"),
    AuditNote.FUTURE_ROWS: (),
    AuditNote.LABELS_NOT_KNOWN: (),
}


def is_extrapolation(
    separation: Separation, n_outside: int, n_train: int, n_test: int, n_predictors: int
) -> bool:
    """Whether the test rows stand apart by more than chance would make a fold of that size."""
    if not n_train or not n_test:
        return False
    outside, train, test = (count / separation.rows_per_patient for count in (n_outside, n_train, n_test))
    # In simulations of like rows, this is about the AUC's standard deviation ...
    auc_by_chance = 0.5 * np.sqrt(1 / test + 3 / train)
    # ... and at this rate a test row sets a new record in some column.
    outside_by_chance = 2 * n_predictors / (train + 1)
    apart = separation.auc >= max(_HIGH_AUC, 0.5 + 3 * auc_by_chance)
    return bool(apart or outside >= max(5, (_MANY_OUTSIDE + 3 * outside_by_chance) * test))


def audit_notes(
    folds: pd.DataFrame, extrapolation: pd.DataFrame, target: str | None, has_copies: bool
) -> list[Note]:
    """`target` is None for splits made elsewhere."""

    def named(found: pd.Series[bool]) -> str:
        if len(folds) > 1 and found.all():
            return f"all {len(folds):,} folds"
        return f"{'fold' if found.sum() == 1 else 'folds'} {listed(folds['fold'][found], most=4)}"

    notes = []
    for leak, meant in _LEAKS.items():
        if leak.code in folds and target not in meant and (found := folds[leak.code] > 0).any():
            notes.append(leak(folds=named(found)))
    if has_copies:
        copies = folds["identical_rows"]
        notes.append(AuditNote.IDENTICAL_ROWS(folds=named(copies > 0), rows=copies.sum()))
    trains = folds["n_train"] > 0
    for found, lack in (
        (~trains, AuditNote.NO_TRAINING_ROWS),
        (folds["n_test"] == 0, AuditNote.NO_TEST_ROWS),
        (trains & (folds["events_train"] == 0), AuditNote.NO_TRAINING_EVENTS),
        (trains & (folds["events_train"] == folds["n_train"]), AuditNote.ONLY_TRAINING_EVENTS),
    ):
        if found.any():
            notes.append(lack(folds=named(found)))
    return notes + _extrapolation_notes(extrapolation)


def unseen_notes(folds_by_level: dict[str, list[str]]) -> list[Note]:
    where = [f"{level} (fold {listed(folds, most=3)})" for level, folds in folds_by_level.items()]
    return [AuditNote.UNSEEN_CATEGORIES(levels=listed(where, most=4))] if where else []


def _extrapolation_notes(extrapolation: pd.DataFrame) -> list[Note]:
    flagged = extrapolation[extrapolation["flagged"].astype(bool)].sort_values("n_test", ascending=False)
    if flagged.empty:
        return []
    examples = (
        f"{fold['fold']} (above all in {fold['most_different']})"
        if fold["membership_auc"] >= _HIGH_AUC
        else f"{fold['fold']} ({fold['n_outside'] / fold['n_test']:.0%} of rows outside the training range)"
        for fold in flagged.to_dict("records")
    )
    return [
        AuditNote.EXTRAPOLATION(
            flagged=len(flagged), folds=len(extrapolation), examples=listed(examples, most=3)
        )
    ]
