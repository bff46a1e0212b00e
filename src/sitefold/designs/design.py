"""From a study and the user's options to a design."""

from dataclasses import replace

import numpy as np

from sitefold.arrays import Floats, Ints, spanning
from sitefold.designs.folds import Design
from sitefold.designs.keys import SplitKeys
from sitefold.designs.maturity import Wait, label_wait
from sitefold.designs.order import RowOrder
from sitefold.designs.partitions import Partitions, numbered
from sitefold.designs.rule import Rule, check_roles, holds_out_groups, holds_out_sites, is_temporal
from sitefold.designs.timeline import Timeline
from sitefold.designs.wording import describe, design_notes
from sitefold.errors import InputError, counted, listed, option
from sitefold.notes.design import DesignNote, Lack
from sitefold.notes.note import Note
from sitefold.options.analysis import Splitting
from sitefold.study.study import Study


def make_design(
    study: Study,
    splitting: Splitting,
    target: str | None = None,
    seed: int = 0,
    *,
    strata: Ints | None = None,
    order: RowOrder | None = None,
    times_used_elsewhere: bool = False,
) -> Design:
    """The folds that answer `target`, balanced on the outcome's strata unless others are given.

    Time options are refused for a target that is not in time, unless they are `times_used_elsewhere`.
    """
    outcome, fold_column = study.outcome, splitting.fold_column
    rows = SplitKeys(
        outcome.strata() if strata is None else strata,
        order or RowOrder.of(study),
        site=None if study.site is None else study.site.codes,
        patient=None if study.patient is None else study.patient.codes,
        evidence=outcome.evidence(),
        site_names=() if study.site is None else tuple(study.site.levels),
        strata_leak=outcome.strata_leak,
    )
    given = None if fold_column is None else _read_fold_column(study, fold_column)
    notes = []
    if target is None:
        target, reason = default_target(study, given)
        notes.append(DesignNote.DEFAULT_TARGET(target=target, reason=reason))
    check_roles(target, {role for role in ("site", "patient", "time") if getattr(study, role) is not None})

    timeline, cuts = None, splitting.cut
    lengths = {name: length for name in ("every", "gap", "window") if (length := getattr(splitting, name))}
    if is_temporal(target):
        wait, known, wait_notes = _wait(study, rows.strata)
        notes += wait_notes
        # A status can tell of an event after the cut.
        rows = replace(rows, time=study.time, known=known, strata_leak=rows.strata_leak or wait.censored)
        times = tuple(sorted({study.parse_time(cut) for cut in cuts}))
        durations = {name: study.duration(length, name) for name, length in lengths.items()}
        every, gap, window = map(durations.get, ("every", "gap", "window"))
        timeline = Timeline(wait, study.dated, times, every, gap, window)
    elif (cuts or lengths) and not times_used_elsewhere:
        raise InputError(
            f"{option(next(iter(lengths), 'cut'))} applies to designs in time, but the target is {target}. "
            f"Leave it out, or give future, next-visit or new-site-future as the {option('target')}."
        )

    rule = Rule(target, splitting.folds, splitting.repeats, seed, timeline)
    if given is not None:
        _check_fold_column(given, f"The fold column {fold_column!r}", rows, rule)
    design = Design(rows, rule, given=given)
    _check_ids(design)
    if design.timeline is not None:
        _check_periods(design, design.timeline)
    elif not len(design):
        raise InputError(f"{_no_usable_fold(design)}. Choose another {option('horizon')}.")
    design.description = describe(design, fold_column)
    design.notes = notes + design_notes(design, outcome.events())
    return design


def _wait(study: Study, strata: Ints) -> tuple[Wait, Floats, list[Note]]:
    assert study.time is not None
    if study.outcome.censored_at_cuts:
        units = "days" if study.dated else f"the units of {study.roles.time!r}"
        note = DesignNote.FOLLOW_UP_UNITS(units=units)
        return Wait(max(study.horizons, key=lambda each: each.length), censored=True), study.time, [note]
    return label_wait(strata, study.time, study.label_time, study.horizon, dated=study.dated)


def _check_ids(design: Design) -> None:
    """Patient ids that start again in each site show themselves by emptying a training set."""
    if not design.holds_out_sites or Lack.TRAINING_ROWS not in design.skipped.values():
        return
    if design.temporal:
        design = Design(design.rows, Rule("new-site"), given=design.partitions)
    if names := [name for name, lack in design.skipped.items() if lack == Lack.TRAINING_ROWS]:
        raise InputError(
            f"Fold {names[0]} has nothing to train on: every patient id at the other sites "
            "also occurs at a held-out site, and one id is taken to be one patient. If the ids start again "
            f"in each site, say so with {option('ids_restart')}. If they are the same patients, no site is "
            "new to them: use the target new-patient."
        )


def _check_periods(design: Design, timeline: Timeline) -> None:
    (time, _), rule, n_cuts = design.times, design.rule, len(timeline.cuts)
    span = f"The times run from {timeline.format(np.nanmin(time))} to {timeline.format(np.nanmax(time))}."
    if len(design):
        if not design.holds_out_sites and n_cuts < (rule.folds or 0):
            raise InputError(
                f"{rule.folds} test periods were asked for, but only {counted(n_cuts, 'time')} can serve as "
                f"a cut. {span} Give {option('folds')} at most {n_cuts}."
            )
        return

    cause = "No cut has both earlier rows whose outcome is known by then and later rows to test"
    remedy = f"Check {option('time')}, shorten the horizon or the gap, or choose another target"
    if n_cuts:
        cause, remedy = _no_usable_fold(design), f"Give another {option('cut')}, or a shorter horizon"
    if design.rows.patient is not None and rule.target in ("future", "next-visit"):
        tested, other = ("new", "next-visit") if rule.target == "future" else ("returning", "future")
        remedy += f". The target {rule.target} tests {tested} patients only; {other} tests the others, future-all both"
    if timeline.wait.censored:
        remedy += ". Follow-up and horizon must be in the units of the times, or in days beside dates"
    raise InputError(f"{cause}. {span} {remedy}.")


def _no_usable_fold(design: Design) -> str:
    lacks = (f"{name} has {lack}" for name, lack in design.skipped.items())
    return f"No fold can be used: {listed(lacks, most=3)}"


def default_target(study: Study, given: Partitions | None = None) -> tuple[str, str]:
    """The target, and why."""
    if given is not None:
        if study.site is not None and not spanning(study.site.codes, given.folds[0]).any():
            return "new-site", "the fold column keeps each site whole"
        return "new-patient", "the fold column does not hold out whole sites"
    if study.site is not None:
        return "new-site", "a site is declared"
    if study.time is not None:
        return "future", "a time is declared and no site"
    return "new-patient", "no site or time is declared"


def _read_fold_column(study: Study, name: str) -> Partitions:
    column = study.labels(name)
    if missing := int((column.codes < 0).sum()):
        raise InputError(f"The fold column {name!r} is empty in {counted(missing, 'row')}. Give each a fold.")
    if len(column.levels) < 2:
        raise InputError(f"The fold column {name!r} holds one value only. At least 2 folds are needed.")
    # Fold names reach the report, and one that stands for a single patient may be an identifier.
    personal = study.patient is not None and not spanning(column.codes, study.patient.codes).any()
    personal |= len(column.levels) == study.n
    return Partitions.given(column.codes, numbered(len(column.levels)) if personal else tuple(column.levels))


def _check_fold_column(given: Partitions, subject: str, rows: SplitKeys, rule: Rule) -> None:
    if not holds_out_groups(rule.target):
        raise InputError(
            f"{subject} cannot serve the target {rule.target}, whose folds follow the calendar. Give "
            f"{option('cut')} in its place."
        )
    if rule.folds is not None or rule.repeats > 1:
        raise InputError(f"{subject} fixes the folds. Leave out {option('folds')} and {option('repeats')}.")
    if holds_out_sites(rule.target):
        groups, noun, other = rows.site, "site", "new-patient"
    else:
        groups, noun, other = rows.patient, "patient", "random"
    if rule.target != "random" and groups is not None and (split := spanning(groups, given.folds[0])).any():
        raise InputError(
            f"{subject} puts rows of the same {noun} in different folds ({counted(int(split.sum()), noun)}), "
            f"which leaks under the target {rule.target}. Leave it out to have the folds made for you, or "
            f"give {other} as the {option('target')} if that split is what you mean."
        )
