"""Reading the outcome: its kind, and which of its values is the event."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from sitefold.arrays import Bools
from sitefold.columns.cells import rows_phrase
from sitefold.columns.labels import Categories, read_labels
from sitefold.columns.numbers import FALSE, TRUE, Numbers, Text, as_number, read_numbers, try_numbers
from sitefold.columns.predictor import all_labelled
from sitefold.columns.spellings import match_labels
from sitefold.errors import InputError, listed, option
from sitefold.files.table import Table
from sitefold.notes.data import StudyNote
from sitefold.notes.note import Note
from sitefold.options.data import Roles
from sitefold.outcomes.binary import Binary
from sitefold.outcomes.continuous import Continuous
from sitefold.outcomes.outcome import Outcome
from sitefold.outcomes.statuses import (
    OTHER_CAUSES,
    censoring_levels,
    check_blank_statuses,
    check_follow_up,
    competing_events,
    may_mark_censoring,
)
from sitefold.outcomes.time_columns import check_entry, read_times_at_risk, survival_columns
from sitefold.outcomes.time_to_event import TimeToEvent

_COMPETING = ("censor", "composite")
_FEW_VALUES = 5
_WIDEST_WEIGHTS = 1_000_000
_MOST_STATUSES = 30
_UNDECIDED = re.compile(r"pending|awaiting.*|tbd|not yet known|lost to follow.?up|ltfu|未確定")


class OutcomeColumn(NamedTuple):
    """For every input row. `y` is NaN where the outcome, or its follow-up time, is missing."""

    outcome: Outcome
    event_label: str | None = None
    notes: tuple[Note, ...] = ()
    labels: Categories | None = None
    """Of a status whose other values may be competing events."""


def outcome_columns(outcome: str | tuple[str, ...], table: Table | None = None) -> tuple[str, ...]:
    """The outcome's column; or those of any entry time, the follow-up time and the status."""
    if not isinstance(outcome, str):
        return outcome
    return (outcome,) if table is not None and outcome in table else survival_columns(outcome) or (outcome,)


def read_outcome(
    table: Table, roles: Roles, like: Outcome | None = None, known: Mapping[str, bool] | None = None
) -> OutcomeColumn:
    """Read an outcome, of the kind that its content shows.

    Where it must be `like` a saved model's, as for a site's first few patients, the event need not occur. `known`
    are the values that the model's training rows had, and whether each is an event; no other is then allowed.
    """
    *time, name = outcome_columns(roles.outcome, table)
    _check_options(table, roles, time, name)
    if roles.continuous or isinstance(like, Continuous):
        numbers = read_numbers(table, name)
        return OutcomeColumn(Continuous(numbers.values), notes=numbers.notes)
    if known and like is not None and OTHER_CAUSES in like.competing_events:
        known = {**known, OTHER_CAUSES: False}
    if known:
        status = _known_status(table, name, known)
    else:
        status = _read_status(table, roles, name, timed=bool(time), saved=like is not None)
    if not time:
        if like is not None:
            check_blank_statuses(table, name, status.outcome.y)
        return status

    *entry, follow_up = times = [read_times_at_risk(table, column) for column in time]
    check_blank_statuses(table, name, status.outcome.y, ~follow_up.missing)
    y = status.outcome.y
    for column, each in zip(time, times, strict=True):
        check_follow_up(table, column, y, each.values, zeros_count=each is follow_up)
    y = np.where(np.any([each.missing for each in times], axis=0), np.nan, y)
    outcome = like if isinstance(like, TimeToEvent) else TimeToEvent.blank()
    outcome = replace(outcome, y=y, follow_up=follow_up.values)
    notes = status.notes + tuple(note for each in times for note in each.notes)
    if outcome.causes or (like is None and status.labels is not None):
        labels = status.labels or read_labels(table, name, levels=list(known or ()), role="outcome")
        codes, causes = competing_events(labels, table, name, y, outcome.causes)
        outcome = replace(outcome, competing=codes, causes=causes) if causes else outcome
        if causes and like is None:
            notes += (
                StudyNote.COMPETING(
                    column=name, event=str(status.event_label), others=listed(map(repr, causes))
                ),
            )
    if entry:
        ended = (y if outcome.competing is None else y + outcome.competing) > 0
        check_entry(table, time, entry[0].values, follow_up.values, ended)
        if (entry[0].values > 0).any():
            outcome = replace(outcome, entry=entry[0].values)
            notes += (StudyNote.LATE_ENTRY(entry=time[0], exit=time[1]),) * (like is None)
    return OutcomeColumn(outcome, status.event_label, notes)


def read_weights(table: Table, name: str, needed: Bools) -> Numbers:
    """Scaled so that the least is 1. They must be there in the `needed` rows."""
    found = read_numbers(table, name)
    if (bad := needed & ~(np.isfinite(found.values) & (found.values >= 0))).any():
        raise InputError(
            f"{table.where(name)} is missing or negative in {rows_phrase(bad)}. A sampling weight is 1 over the "
            "chance that the row was sampled. Give 0 to a row that was not."
        )
    if not (counted := found.values[needed & (found.values > 0)]).size:
        raise InputError(
            f"{table.where(name)} is 0 in every row that has an outcome. Check {option('weights')}."
        )
    if counted.max() > _WIDEST_WEIGHTS * counted.min():
        raise InputError(
            f"{table.where(name)} runs from {counted.min():g} to {counted.max():g}, so a few rows would decide "
            f"everything. Check that it holds sampling weights, and trim them to a ratio of {_WIDEST_WEIGHTS:,} at "
            "most."
        )
    return replace(found, values=found.values / counted.min())


def _check_options(table: Table, roles: Roles, time: list[str], name: str) -> None:
    for column in (*time, name):
        if column not in table and re.search(r"[(=<>*/]", column):
            raise InputError(
                f"There is no column {column!r} in {table.name}, and an outcome cannot be an expression. Add "
                f"it to the data as a column, or name the value that is the event with {option('event')}."
            )
    if roles.competing not in (None, *_COMPETING):
        raise InputError(f"{option('competing')} must be 'censor' or 'composite', not {roles.competing!r}.")
    if roles.competing and not time:
        raise InputError(f"{option('competing')} is for a time-to-event outcome, Surv(time, status).")
    if roles.continuous and (time or roles.event is not None):
        raise InputError(f"{option('continuous')} does not go with an event or a time to an event.")
    if time and table.find(name) in map(table.find, time):
        raise InputError(f"{name!r} cannot be both the time and the status. Write Surv(time, status).")


def _known_status(table: Table, name: str, known: Mapping[str, bool]) -> OutcomeColumn:
    if (
        set(known) == {"0", "1"}
        and isinstance(found := try_numbers(table, name), Numbers)
        and _is_binary(found)
    ):
        return OutcomeColumn(Binary(found.values if known["1"] else 1 - found.values), notes=found.notes)
    labels = read_labels(table, name, levels=list(known), role="outcome")
    meant = match_labels(labels.levels, list(known))
    if strange := [code for code, value in enumerate(meant) if value is None]:
        raise InputError(
            f"{table.where(name)} has {listed(repr(labels.levels[code]) for code in strange)} in "
            f"{rows_phrase(np.isin(labels.codes, strange))}, which the model does not know from its training. It "
            f"knows {listed(map(repr, known), most=_MOST_STATUSES)}. Recode those rows, or declare an outcome that is "
            f"not yet known with {option('na')}, as in --na {f'{name}={labels.levels[strange[0]]}'!r}."
        )
    is_event = np.array([*(known[str(value)] for value in meant), np.nan])
    return OutcomeColumn(Binary(is_event[labels.codes]), notes=labels.notes)


def _read_status(table: Table, roles: Roles, name: str, *, timed: bool, saved: bool) -> OutcomeColumn:
    """A binary outcome or a status; or a measurement, if that is what the column turns out to be."""
    event, competing, found = roles.event, roles.competing, try_numbers(table, name)
    binary = isinstance(found, Numbers) and _is_binary(found)
    if binary and timed and event is None and not saved and may_mark_censoring(table, name):
        raise InputError(
            f"{table.where(name)} may be 1 for a censored row, as CDISC's CNSR is, and not for an event. Say "
            f"which value is the event with {option('event')}: 0 or 1."
        )
    if isinstance(found, Numbers) and binary and (event is None or event.lower() in TRUE | {"1"}):
        return OutcomeColumn(Binary(found.values), "1", found.notes)
    if not saved and event is None and not timed and _is_measurement(found, table, name):
        assert isinstance(found, Numbers)
        return OutcomeColumn(Continuous(found.values), notes=found.notes)

    labels = read_labels(table, name, levels=[event] if saved and event else [], role="outcome")
    if timed and len(labels.levels) > _MOST_STATUSES:
        raise InputError(
            f"{table.where(name)} has {len(labels.levels):,} values, too many for a status. The order is "
            "Surv(time, status)."
        )
    several = timed and competing is None and len(labels.levels) > 2
    if several and event is None:
        raise InputError(
            f"{table.where(name)} has the values {listed(map(repr, labels.levels))}, so there may be a "
            f"competing event. Name the one to predict with {option('event')}, and the others will compete with it; "
            f"or count any event, with {option('competing')} composite."
        )
    if saved and competing == "composite":
        event = None
    event = _event_level(labels, table, name, event, binary, competing, must_occur=not saved)
    if not timed:
        _check_decided(labels, table, name, event, saved)
    found_status = _status(labels, table, name, event, competing)
    return found_status._replace(labels=labels, notes=labels.notes) if several else found_status


def _is_binary(found: Numbers) -> bool:
    return bool((np.isin(found.values, (0, 1)) | found.missing).all())


def _check_decided(labels: Categories, table: Table, name: str, event: str | None, saved: bool) -> None:
    """Refuse values that would count as no event without being known to mean that."""
    others = [level for level in labels.levels if level != event]
    if len(others) < 2:
        return
    if undecided := [level for level in others if _UNDECIDED.fullmatch(level.lower())]:
        raise InputError(
            f"{table.where(name)} has {listed(map(repr, undecided))}, which would count as no event. Declare it "
            f"missing with {option('na')}, as in --na {f'{name}={undecided[0]}'!r}, or recode it."
        )
    if saved:
        raise InputError(
            f"{table.where(name)} has {listed(map(repr, others))} beside the event {event!r}, and this model's "
            "file does not say which of them its training saw. Give all rows without the event one value, "
            "or fit the model again."
        )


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


def _status(
    labels: Categories, table: Table, name: str, event: str | None, competing: str | None
) -> OutcomeColumn:
    is_event = np.array([level == event for level in labels.levels], dtype=bool)
    others = listed(repr(level) for level in labels.levels if level != event)
    notes = labels.notes
    if competing == "composite" and event is not None:
        if len(labels.levels) > 2 or censoring_levels(labels, table, name)[is_event].any():
            raise InputError(
                f"{option('event')} makes {event!r} the only event, but {option('competing')} composite counts "
                "every value but censoring. Leave out the event for a composite outcome, or give --competing "
                f"censor to take {others} as censoring."
            )
    elif competing == "composite":
        is_event = ~censoring_levels(labels, table, name)
        event = " or ".join(np.array(labels.levels)[is_event])
        notes += (StudyNote.COMPOSITE_EVENT(column=name, events=event),)
    elif competing and len(labels.levels) > 2:
        notes += (StudyNote.COMPETING_CENSORED(column=name, event=str(event), others=others),)
    elif len(labels.levels) > 1:
        notes += (StudyNote.EVENT(column=name, event=str(event), others=others),)
    return OutcomeColumn(Binary(np.append(is_event, np.nan)[labels.codes]), event, notes)


def constant_outcome(table: Table, name: str, value: str) -> InputError:
    return InputError(
        f"{table.where(name)} is {value} in every row that has an outcome. "
        "A constant outcome cannot be predicted: check that this is the right column."
    )
