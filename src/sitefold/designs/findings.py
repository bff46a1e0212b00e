"""What the audit's tables show, in words."""

import numpy as np
import pandas as pd

from sitefold.designs.extrapolation import Separation
from sitefold.errors import counted, listed

_HIGH_AUC = 0.8
_MANY_OUTSIDE = 0.2

# Each leak, with the targets under which it is meant, or is the point of the exercise.
_LEAKS = {
    "shared_rows": ("the very same rows are on both sides", ()),
    "shared_patients": (
        "patients are on both sides, so the scores are not those for new patients",
        ("next-visit",),
    ),
    "shared_sites": (
        "sites are on both sides, so the scores are not those for a new site",
        ("new-patient", "future", "next-visit"),
    ),
    "future_rows": ("some training rows are not earlier than the first test row", ()),
    "labels_not_known": ("some training labels were not yet known at the time of the first test row", ()),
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
) -> list[str]:
    """`target` is None for splits made elsewhere."""

    def in_folds(found: "pd.Series[bool]") -> str:
        if len(folds) > 1 and found.all():
            return f"In all {len(folds):,} folds"
        return f"In {'fold' if found.sum() == 1 else 'folds'} {listed(folds['fold'][found], most=4)}"

    notes = []
    for column, (leak, meant) in _LEAKS.items():
        if column in folds and target not in meant and (found := folds[column] > 0).any():
            notes.append(f"{in_folds(found)}, {leak}.")
    if has_copies:
        notes.append(
            f"{in_folds(folds['identical_rows'] > 0)}, a training row has the same predictors and outcome as "
            f"a test row ({counted(int(folds['identical_rows'].sum()), 'test row')}), more often than chance "
            "explains. Look for duplicates, undeclared patients, or oversampling before the split."
        )
    trains = folds["n_train"] > 0
    for found, lack in (
        (~trains, "there is nothing to train on"),
        (folds["n_test"] == 0, "there is nothing to test on"),
        (trains & (folds["events_train"] == 0), "the training rows hold no events"),
        (trains & (folds["events_train"] == folds["n_train"]), "the training rows hold only events"),
    ):
        if found.any():
            notes.append(f"{in_folds(found)}, {lack}.")
    return notes + _extrapolation_notes(extrapolation)


def unseen_notes(folds_by_level: dict[str, list[str]]) -> list[str]:
    where = [f"{level} (fold {listed(folds, most=3)})" for level, folds in folds_by_level.items()]
    if not where:
        return []
    return [
        f"Some test rows have a category that no training row has: {listed(where, most=4)}. sitefold takes "
        "it as missing."
    ]


def _extrapolation_notes(extrapolation: pd.DataFrame) -> list[str]:
    flagged = extrapolation[extrapolation["flagged"].astype(bool)].sort_values("n_test", ascending=False)
    if flagged.empty:
        return []
    examples = (
        f"{fold['fold']} (membership AUC {fold['membership_auc']:.2f}, most of all {fold['most_different']})"
        if fold["membership_auc"] >= _HIGH_AUC
        else f"{fold['fold']} ({fold['n_outside'] / fold['n_test']:.0%} of rows outside the training range)"
        for fold in flagged.to_dict("records")
    )
    return [
        f"In {len(flagged):,} of {counted(len(extrapolation), 'fold')} the test rows differ so much from the "
        f"training rows that the model is extrapolating: {listed(examples, most=3)}."
    ]
