"""The columns that Surv() names, and what their times may be."""

import re
from collections.abc import Sequence

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.columns.cells import rows_phrase
from sitefold.columns.numbers import Numbers, read_numbers
from sitefold.errors import InputError, option
from sitefold.files.table import Table
from sitefold.outcomes.outcome import Outcome

_NAME = r"\s*(?:`([^`]+)`|([^,`]+?))\s*"


def survival_columns(text: str) -> tuple[str, ...]:
    """Those of Surv(time, status) or Surv(entry, exit, status); none for any other text."""
    found = re.fullmatch(rf"\s*Surv\s*\((?:{_NAME},)?{_NAME},{_NAME}\)\s*", text)
    return tuple(filter(None, found.groups())) if found else ()


def read_times_at_risk(table: Table, name: str) -> Numbers:
    times = read_numbers(table, name)
    if (negative := times.values < 0).any():
        raise InputError(
            f"{table.where(name)} has a negative follow-up time in {rows_phrase(negative)}, such as "
            f"{times.values[negative][0]:g}. Correct it, or declare it missing with {option('na')}."
        )
    return times


def check_entry(table: Table, names: Sequence[str], entry: Floats, end: Floats, ended: Bools) -> None:
    if (backwards := entry > end).any():
        raise InputError(
            f"{table.where(names[0])} is later than {names[1]!r} in {rows_phrase(backwards)}. In Surv(entry, exit, "
            "status) both are counted from the same origin, and the entry comes first. Check their order, and "
            "those rows."
        )
    if (instant := (entry == end) & (entry > 0) & ended).any():
        raise InputError(
            f"{table.where(names[0])} equals {names[1]!r} in {rows_phrase(instant)} with an event, which would then "
            "happen to nobody at risk. Put the entry a little earlier there, such as half a day, or leave those "
            "rows out."
        )


def check_one_spell(outcome: Outcome, patient: Ints, column: str) -> None:
    """Refuse a patient's follow-up in pieces: a later piece's predictors were not known at time 0."""
    if (entry := outcome.arrays().get("entry")) is None:
        return
    order = np.lexsort((entry, patient))
    goes_on = (np.diff(patient[order]) == 0) & (entry[order][1:] == outcome.arrays()["follow_up"][order][:-1])
    if (goes_on & (entry[order][1:] > 0)).any():
        raise InputError(
            f"A patient's row starts where another ends, in {column!r}, as with predictors that change during "
            "follow-up. A risk from time 0 cannot use those. Keep one row for each patient, or count each row's "
            "time from its own start."
        )
