"""The outcome: its kind, and which of its values is the event."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from sitefold.arrays import Bools, Floats
from sitefold.errors import InputError, listed, option
from sitefold.files.table import Table, column_name
from sitefold.study.cells import rows_phrase
from sitefold.study.columns import all_labelled
from sitefold.study.labels import Categories, read_labels
from sitefold.study.numbers import FALSE, TRUE, Numbers, Text, as_number, read_numbers, try_numbers
from sitefold.study.spellings import match_labels

Kind = Literal["binary", "continuous", "time-to-event"]
_COMPETING = ("censor", "composite")
_FEW_VALUES = 5
_MOST_STATUSES = 30


@dataclass(frozen=True)
class Outcome:
    """For every input row. `y` is NaN where the outcome, or its follow-up time, is missing."""

    kind: Kind
    y: Floats
    event_label: str | None = None
    notes: tuple[str, ...] = ()
    follow_up: Floats | None = None


def outcome_columns(outcome: int | str | tuple[str, str], table: Table | None = None) -> tuple[str, ...]:
    """The outcome's column, or its follow-up time and status columns."""
    if isinstance(outcome, tuple | list):
        if len(outcome) != 2:
            raise InputError(f"The outcome is one column, or a time and a status column, not {outcome!r}.")
        return tuple(map(column_name, outcome))
    outcome = column_name(outcome)
    name = r"\s*(?:`([^`]+)`|([^,`]+?))\s*"
    found = re.fullmatch(rf"\s*Surv\({name},{name}\)\s*", outcome)
    if not found or (table is not None and outcome in table):
        return (outcome,)
    return found[1] or found[2], found[3] or found[4]


def read_outcome(
    table: Table,
    outcome: str | tuple[str, str],
    *,
    event: str | None = None,
    competing: str | None = None,
    kind: Kind | None = None,
) -> Outcome:
    """Read an outcome, of the kind that its content shows.

    Where `kind` is known, as for a saved model and a site's first few patients, the event need not occur.
    """
    *time, name = outcome_columns(outcome, table)
    for column in (*time, name):
        if column not in table and re.search(r"[(=<>*/]", column):
            raise InputError(
                f"There is no column {column!r} in {table.name}, and an outcome cannot be an expression. Add "
                f"it to the data as a column, or name the value that is the event with {option('event')}."
            )
    if competing not in (None, *_COMPETING):
        raise InputError(f"{option('competing')} must be 'censor' or 'composite', not {competing!r}.")
    if competing and not time:
        raise InputError(f"{option('competing')} is for a time-to-event outcome, Surv(time, status).")
    if kind == "continuous":
        if time or event is not None:
            raise InputError(f"{option('continuous')} does not go with an event or a time to an event.")
        numbers = read_numbers(table, name)
        return Outcome("continuous", numbers.values, notes=numbers.notes)

    found = try_numbers(table, name)
    binary = isinstance(found, Numbers) and bool((np.isin(found.values, (0, 1)) | found.missing).all())
    if isinstance(found, Numbers) and binary and (event is None or event.lower() in TRUE | {"1"}):
        status = Outcome("binary", found.values, "1", found.notes)
    elif kind is None and event is None and not time and _is_measurement(found, table, name):
        assert isinstance(found, Numbers)
        return Outcome("continuous", found.values, notes=found.notes)
    else:
        labels = read_labels(table, name, levels=[event] if kind and event else [], role="outcome")
        if time and len(labels.levels) > _MOST_STATUSES:
            raise InputError(
                f"{table.where(name)} has {len(labels.levels):,} values, too many for a status. The order is "
                "Surv(time, status)."
            )
        if time and competing is None and len(labels.levels) > 2:
            raise InputError(
                f"{table.where(name)} has the values {listed(map(repr, labels.levels))}, so there may be a "
                f"competing event. Say how to treat it with {option('competing')}: 'composite' counts any "
                f"event; 'censor' counts the one that {option('event')} names and takes the others as "
                "censoring, which gives the risk if they could not happen."
            )
        event = _event_level(labels, table, name, event, binary, competing, must_occur=kind is None)
        status = _status(labels, table, name, event, competing)
    if not time:
        return status

    follow_up = read_numbers(table, time[0])
    if (negative := follow_up.values < 0).any():
        raise InputError(
            f"{table.where(time[0])} has a negative follow-up time in {rows_phrase(negative)}, such as "
            f"{follow_up.values[negative][0]:g}. Correct it, or declare it missing with {option('na')}."
        )
    y = np.where(follow_up.missing, np.nan, status.y)
    return Outcome("time-to-event", y, status.event_label, status.notes + follow_up.notes, follow_up.values)


def _is_measurement(found: Numbers | Text, table: Table, name: str) -> bool:
    """Whether an outcome for which no event is named is continuous."""
    if isinstance(found, Text):
        if found.numeric.any() and found.mostly_numbers:
            raise found.refusal(table, name)
        return False
    if all_labelled(table, name, found):
        return False
    known = found.values[~found.missing]
    nearly_binary = ((known == 0) | (known == 1)).mean() > 0.9
    if not nearly_binary and len(pd.unique(known[:1000])) > _FEW_VALUES:
        return True
    values = np.unique(known)
    if len(values) <= 2:
        return False
    # 0, 1 and 9, or 0, 1 and 2, is far more often a coded outcome than a measurement.
    ordinary = values[(values >= 0) & (values < 7)]
    coded = nearly_binary or len(values) == 3 or (len(values) <= _FEW_VALUES and len(ordinary) == 2)
    if coded and 1 in values and (values % 1 == 0).all() and len(known) > 2 * len(values):
        raise InputError(
            f"{table.where(name)} has the values {listed(f'{value:g}' for value in values)}. Declare any "
            f"code for missing with {option('na')}. To predict one value against the rest, name it with "
            f"{option('event')}. If it is a measurement, say so with {option('continuous')}."
        )
    return True


def _event_level(
    labels: Categories,
    table: Table,
    name: str,
    event: str | None,
    binary: bool,
    competing: str | None,
    must_occur: bool,
) -> str | None:
    """The level that is the event; None for a composite of all events."""
    values = listed(map(repr, labels.levels))
    if not labels.levels:
        return event
    if event is None:
        if competing == "composite":
            return None
        if must_occur and len(labels.levels) == 1:
            raise constant_outcome(table, name, values)
        raise InputError(
            f"{table.where(name)} has the values {values}. Say which is the event with {option('event')}."
        )
    value_labels = table.value_labels.get(table.find(name), {})
    spellings = [event, *(label for code, label in value_labels.items() if code in (event, as_number(event)))]
    if binary and event.lower() in FALSE | {"0"}:
        spellings += ["0", *FALSE]
    if level := next(filter(None, match_labels(spellings, labels.levels)), None):
        return level
    if not must_occur and len(labels.levels) <= 1:
        return event
    raise InputError(
        f"{table.where(name)} never has the value {event!r} that {option('event')} names. It has {values}."
    )


def _status(labels: Categories, table: Table, name: str, event: str | None, competing: str | None) -> Outcome:
    is_event = np.array([level == event for level in labels.levels], dtype=bool)
    others = listed(repr(level) for level in labels.levels if level != event)
    notes = labels.notes
    if competing == "composite":
        is_event = ~_censoring_levels(labels, table, name)
        event = " or ".join(np.array(labels.levels)[is_event])
        notes += (f"In {name!r}, any of {event} is the event (a composite outcome).",)
    elif competing and len(labels.levels) > 2:
        notes += (
            f"In {name!r}, {event!r} is the event and {others} are censoring. Risks are those in a world "
            "without the competing event, and so higher than the real ones.",
        )
    elif len(labels.levels) > 1:
        notes += (f"In {name!r}, {event!r} is the event, against {others}.",)
    return Outcome("binary", np.append(is_event, np.nan)[labels.codes], event, notes)


def _censoring_levels(labels: Categories, table: Table, name: str) -> Bools:
    zero = table.value_labels.get(table.find(name), {}).get(0, "0")
    words = (level.lower() for level in labels.levels)
    censored = np.array([word in ("0", zero.lower(), "alive") or word.startswith("censor") for word in words])
    if not censored.any():
        raise InputError(
            f"{table.where(name)} has the values {listed(map(repr, labels.levels))}, and a composite outcome "
            "needs to know which is censoring. Code censoring as 0 or 'censored'."
        )
    return censored


def constant_outcome(table: Table, name: str, value: str) -> InputError:
    return InputError(
        f"{table.where(name)} is {value} in every row that has an outcome. "
        "A constant outcome cannot be predicted: check that this is the right column."
    )
