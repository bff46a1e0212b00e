"""Predictions that were made elsewhere on folds from `split`, held against those folds."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.columns.cells import rows_phrase
from sitefold.columns.labels import Categories, read_labels
from sitefold.columns.numbers import read_numbers
from sitefold.errors import InputError, option
from sitefold.files.read import read_table
from sitefold.results.plan import Plan
from sitefold.study.study import Study

_AS_EXPORTED = "Give the data that were split, in the same order, with the predictions as a new column."


class Returned(NamedTuple):
    """Over the study's rows: which a fold tests, and the baseline of that fold's training rows."""

    tested: Bools
    baseline: Floats
    folds: int
    target: str | None


def checked_against_folds(study: Study, predicted: Bools, folder: Path) -> Returned:
    """`predicted` marks the rows that have a prediction."""
    plan, table = Plan.read(folder / "plan.toml"), read_table(folder / "assignments.csv")
    if plan.repeats > 1:
        raise InputError(
            f"The folds in {folder} are repeated, and one column holds one repeat. Split without repeats."
        )
    fold, role = read_labels(table, "fold"), read_labels(table, "role")
    numbers = read_numbers(table, "row").values
    rows = np.searchsorted(study.rows, numbers).clip(max=study.n - 1)
    if (study.rows[rows] != numbers).any() or "test" not in role.levels:
        raise InputError(f"The folds in {folder} have rows that {study.table.name} lacks. {_AS_EXPORTED}")
    tests, baseline = role.codes == role.levels.index("test"), np.full(study.n, np.nan)
    for code, name in enumerate(fold.levels):
        train, test = (rows[(fold.codes == code) & side] for side in (~tests, tests))
        _check_apart(study, plan, train, test, name)
        baseline[test] = study.outcome.take(train).baseline()
    tested = ~np.isnan(baseline)
    _check_events(study, folder, fold, rows, tests)
    for odd, fault in (
        (
            predicted & ~tested,
            "a prediction, although no fold tests them. Such rows only train, so empty it there",
        ),
        (tested & ~predicted, "no prediction, although a fold tests them. Fill in every fold's test rows"),
    ):
        if odd.any():
            in_input = np.bincount(study.rows[odd] - 1, minlength=len(study.table)) > 0
            raise InputError(f"{study.table.name} has {rows_phrase(in_input)} with {fault}.")
    if "fold" in study.table:
        claimed = read_labels(study.table, "fold", levels=fold.levels)
        own = np.array([*claimed.levels, ""], object)[claimed.codes[study.rows[rows[tests]] - 1]]
        if (wrong := own != np.array(fold.levels, object)[fold.codes[tests]]).any():
            raise InputError(
                f"By its column 'fold', row {study.rows[rows[tests][wrong][0]]} was predicted by a fold that does not "
                f"hold it out, as were {wrong.sum() - 1:,} more. Predict each fold's test rows from its training rows."
            )
    return Returned(tested, baseline, len(fold.levels), plan.target)


def _check_apart(study: Study, plan: Plan, train: Ints, test: Ints, fold: str) -> None:
    apart = {
        "new-site": ("site", "patient"),
        "new-site-future": ("site", "patient"),
        "new-patient": ("patient",),
    }
    for level in apart.get(str(plan.target), ()):
        if (ids := study.clusters.get(level)) is not None and np.isin(
            ids.codes[test], ids.codes[train]
        ).any():
            raise InputError(f"Fold {fold} has a {level} on both sides in {study.table.name}. {_AS_EXPORTED}")
        if ids is None and getattr(plan.study, level):
            raise InputError(f"The folds were made with a {level}. Give the same {option(level)} here.")


def _check_events(study: Study, folder: Path, fold: Categories, rows: Ints, tests: Bools) -> None:
    """Rows in another order would move events between the folds."""
    if (events := study.outcome.events()) is None:
        return
    table = read_table(folder / "folds.csv")
    exported = np.sort(read_numbers(table, "events_test").values)
    found = np.sort(np.bincount(fold.codes[tests], events[rows[tests]], len(fold.levels)))
    if len(found) != len(exported) or (found != exported).any():
        raise InputError(
            f"The folds' events in {study.table.name} are not those of {table.name}. {_AS_EXPORTED}"
        )
