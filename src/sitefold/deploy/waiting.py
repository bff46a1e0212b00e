"""Which of the outcomes that a saved model is given may be learnt from yet."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sitefold.arrays import Bools, Floats
from sitefold.columns.durations import Duration
from sitefold.columns.times import Times, read_times
from sitefold.deploy.disclosure import largest
from sitefold.designs.maturity import extract_wait, span
from sitefold.errors import InputError, counted, listed
from sitefold.files.table import Table
from sitefold.notes.new_rows import NewRowsNote
from sitefold.notes.note import Note
from sitefold.options.data import Roles
from sitefold.outcomes.outcome import Outcome
from sitefold.study.clock import is_delay
from sitefold.study.study import Study


class Ripeness(NamedTuple):
    """For each row: whether it is too recent to learn from, and when its label counts as in, if the file says."""

    too_recent: Bools
    known: Floats | None = None
    notes: tuple[Note, ...] = ()


def usual_delay(study: Study, min_cell: int) -> float:
    """How long the training rows had to wait. A site's first few rows could not show that for themselves."""
    if study.time is None or study.label_time is None:
        return 0.0
    people = np.arange(study.n) if study.patient is None else study.patient.codes
    with suppress(InputError):  # A target that is not in time asks nothing of the label times.
        wait, _ = extract_wait(study.outcome, study.time, study.label_time, study.horizon, dated=study.dated)
        longest = largest(study.label_time - study.time, people, min_cell)
        if wait.hold_back and len(longest) == min_cell:
            return max(float(f"{min(wait.hold_back, longest[-1]):.3g}"), 0.0)
    return 0.0


def ripeness(table: Table, roles: Roles, outcome: Outcome, delay: float) -> Ripeness:
    """By the rule of designs in time, and waiting at least the `delay` of the training rows."""
    none, has_outcome = np.zeros(len(table), bool), ~outcome.missing
    if roles.time is None or (label := roles.label_time) is None or outcome.censored_at_cuts:
        return Ripeness(none)
    column = label if label in table else label.removeprefix("+")
    if absent := listed(repr(name) for name in (roles.time, column) if name not in table):
        if delay and not has_outcome.all():
            raise InputError(
                f"{table.name} has no outcome yet in {counted(int(outcome.missing.sum()), 'row')}. In training, some "
                "outcomes were known sooner than others, so recent rows would distort the outcome rate. Add "
                f"{absent}, or give only rows that are at least {span(delay, False)} old (in the units of the "
                "times, or days), each with its outcome."
            )
        return Ripeness(none, notes=(NewRowsNote.TAKEN_AS_COMPLETE(columns=absent),) * bool(delay))

    times, horizon = (
        read_times(table, roles.time),
        Duration.parse(roles.horizons[0]) if roles.horizon else None,
    )
    time = times.values
    label_time = _label_times(table, column, roles.time, times, delays=column != label)
    wait, notes = extract_wait(
        outcome.take(has_outcome),
        time[has_outcome],
        label_time[has_outcome],
        horizon,
        dated=times.dated,
        least=delay,
    )
    return Ripeness(
        wait.too_recent(time) & has_outcome, np.fmax(label_time, time + wait.hold_back), tuple(notes)
    )


def _label_times(table: Table, column: str, time: str, times: Times, *, delays: bool) -> Floats:
    found = read_times(table, column, times.zone)
    if np.isnan(found.values).all() or not is_delay(table, column, found, time, times, delays):
        return found.values
    return times.values + found.values
