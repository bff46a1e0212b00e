"""Scoring each patient once, where the rows are several images or samples of one patient."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sitefold.arrays import Floats, Ints, spanning
from sitefold.columns.labels import Categories
from sitefold.errors import InputError, counted, option
from sitefold.measures.groups import Groups
from sitefold.notes.data import StudyNote
from sitefold.results.plan import Plan
from sitefold.study.rows import Rows
from sitefold.study.study import Study

_FEWEST_REPEATED = 10


@dataclass(frozen=True, eq=False)
class Merging:
    """Entries that become one. `kept` are the positions of those that stand for the others, in order."""

    kept: Ints
    groups: Groups
    how: str

    @classmethod
    def of(cls, rows: Rows, tested: Ints, fold: Ints | int, how: str) -> Merging:
        """A patient's rows in one fold. The earliest stands for them, or the one at the first site."""
        key = fold * len(rows) + rows.clusters["patient"][tested]
        ties = [each[tested] for each in (rows.clusters.get("site"), rows.time) if each is not None]
        order = np.lexsort((*ties, key))
        first = np.diff(key[order], prepend=-1) > 0
        codes = np.empty(len(key), np.intp)
        codes[order] = np.argsort(np.argsort(order[first]))[np.cumsum(first) - 1]
        return cls(np.sort(order[first]), Groups(codes, int(first.sum())), how)

    def merge(self, values: Floats) -> Floats:
        return self.groups.mean(values) if self.how == "mean" else self.groups.span(values)[1]


def check_scoring_level(study: Study, plan: Plan, subgroups: Mapping[str, Categories]) -> None:
    """Refuse `per_patient` where it has no meaning, and put on record which level is scored."""
    if study.patient is None:
        if plan.per_patient:
            raise InputError(f"{option('per_patient')} needs {option('patient')}, the column of patient ids.")
        return
    patient = study.patient.codes
    varies = np.any([spanning(patient, values) for values in study.outcome.arrays().values()], axis=0)
    if not plan.per_patient:
        repeated = np.bincount(patient) > 1
        if not varies.any() and repeated.sum() >= _FEWEST_REPEATED and np.ptp(study.y[repeated[patient]]):
            study.notes.append(StudyNote.SAME_IN_PATIENTS())
        return
    for name in ("bootstrap", "local_patients"):
        if getattr(plan, name):
            raise InputError(
                f"{option(name)} scores rows, so it cannot go with {option('per_patient')}. Leave one out."
            )
    columns = {name: spanning(patient, each.codes) for name, each in subgroups.items()}
    for name, differs in ({study.outcome_name: varies} | columns).items():
        if differs.any():
            raise InputError(
                f"{option('per_patient')} needs one value of {name!r} for each patient, but it varies within "
                f"{counted(int(differs.sum()), 'patient')}. Give all of a patient's rows the same value, or score rows."
            )
    study.notes.append(StudyNote.PER_PATIENT(how={"max": "highest"}.get(plan.per_patient, "mean")))
