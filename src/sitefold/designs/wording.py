"""A design in plain sentences, for the terminal and the report."""

import numpy as np

from sitefold.arrays import Bools, Ints, count_codes
from sitefold.designs.folds import Design
from sitefold.designs.maturity import span
from sitefold.designs.timeline import Timeline
from sitefold.errors import listed
from sitefold.notes.design import DesignNote, Unused
from sitefold.notes.note import Note


def describe(design: Design, fold_column: str | None) -> str:
    """What is held out, when each model is built and used, and why rows wait."""
    sentences = [] if design.partitions is None else _held_out(design, fold_column)
    if (timeline := design.timeline) is not None:
        sentences += [*_calendar(timeline), *_waiting(timeline)]
        if design.target == "next-visit":
            sentences.append(
                "It is tested on later rows of patients that it has seen, so the same patient is on both "
                "sides by design."
            )
        elif design.target == "future" and design.rows.patient is not None:
            sentences.append("Later rows of patients seen in training are left out of the test.")
        elif design.target == "future-all" and design.rows.patient is not None:
            sentences.append("It is tested on all later rows, of new and of returning patients.")
    return " ".join(sentences)


def _held_out(design: Design, fold_column: str | None) -> list[str]:
    assert design.partitions is not None
    rows, n_folds = design.rows, len(design.partitions.names)
    units, noun = _units(design)
    n_units = len(rows) if units is None else count_codes(units)
    if n_folds == n_units:
        first = f"Each of the {n_units:,} {noun}s is held out in turn"
    else:
        how = "stratified on the outcome" if fold_column is None else f"given by the column {fold_column!r}"
        first = f"The {n_units:,} {noun}s are split into {n_folds:,} folds, {how}. Each is held out in turn"
    sentences = [f"{first}, and the model is built on {'earlier rows of ' * design.temporal}the others."]
    if design.repeats > 1:
        sentences.append(f"This is done {design.repeats:,} times, with different folds.")
    if design.holds_out_sites and rows.patient is not None:
        sentences.append("A patient seen at a held-out site leaves the training set too.")
    if design.target == "random":
        sentences.append("Sites, patients and time are ignored, so the scores can be too good.")
    return sentences


def _units(design: Design) -> tuple[Ints | None, str]:
    if design.holds_out_sites:
        return design.rows.site, "site"
    if design.target == "new-patient" and design.rows.patient is not None:
        return design.rows.patient, "patient"
    return None, "row"


def _calendar(timeline: Timeline) -> list[str]:
    cuts = [timeline.format(cut) for cut in timeline.cuts]
    if len(cuts) == 1:
        sentences = [f"The model is built at {cuts[0]}, and used from then until the data end."]
    else:
        when = listed(cuts) if len(cuts) <= 6 else f"from {cuts[0]} to {cuts[-1]}"
        sentences = [
            f"A model is built at each of {len(cuts):,} cuts ({when}), and used from its cut until the "
            "next, or until the data end."
        ]
    if timeline.window is None:
        return [*sentences, "It learns from all earlier rows that can be used."]
    return [*sentences, f"It learns from the latest {timeline.window} of earlier rows that can be used."]


def _waiting(timeline: Timeline) -> list[str]:
    wait = timeline.wait
    if wait.censored:
        sentences = ["No row waits for its outcome: follow-up is censored at the cut."]
    elif wait.horizon is None:
        sentences = ["A row is used only if its label time is at or before the cut."]
    elif wait.hold_back > wait.horizon.length:
        sentences = [
            f"The horizon is {wait.horizon}, but how soon a label is known depends on the outcome. So that "
            f"no row trains because of its outcome, all wait {span(wait.hold_back, timeline.dated)}, by when "
            "95% of the labels of each outcome are in, or longer if their own label is later."
        ]
    elif wait.horizon.length or wait.by_label_time:
        conditions = [f"its horizon of {wait.horizon} has passed"] * bool(wait.horizon.length)
        conditions += ["its label time has come"] * wait.by_label_time
        sentences = [f"A row is used only if {listed(conditions)} by the cut, the cut itself included."]
    else:
        sentences = ["Outcomes are known at once, so no row waits for its label."]
    if timeline.gap is not None and timeline.gap.length:
        sentences.append(f"Rows from the last {timeline.gap} before a cut are left out, as the gap asks.")
    return sentences


def design_notes(design: Design, events: Bools | None) -> list[Note]:
    """What the design could not give, and what it left out."""
    notes = [] if events is None else _notes_on_events(design, np.flatnonzero(events))
    if design.partitions is not None and (uneven := design.partitions.uneven_repeats):
        notes.append(DesignNote.UNSTRATIFIED_REPEATS(uneven=uneven, repeats=design.repeats))
    for lack in dict.fromkeys(design.skipped.values()):
        names = [name for name, why in design.skipped.items() if why == lack]
        notes.append(DesignNote.FOLDS_SKIPPED(count=len(names), lack=str(lack), folds=listed(names)))
    if untimed := design.untested.get(Unused.NO_TIME):
        notes.append(DesignNote.NO_TIME(rows=untimed))
    return notes


def _notes_on_events(design: Design, events: Ints) -> list[Note]:
    if design.partitions is None:
        return []
    units, noun = _units(design)
    with_events = len(events) if units is None else int(np.count_nonzero(np.bincount(units[events])))
    n_folds = len(design.partitions.names)
    one_each = n_folds == (len(design.rows) if units is None else count_codes(units))
    if with_events == 1:
        return [DesignNote.EVENTS_IN_ONE_UNIT(unit=noun)]
    if with_events < n_folds and not one_each:
        empty = n_folds - with_events
        return [DesignNote.EVENTS_IN_FEW_UNITS(units=with_events, unit=noun, empty=empty, folds=n_folds)]
    return []
