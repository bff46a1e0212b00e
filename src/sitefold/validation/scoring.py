"""Measuring predictions that were made elsewhere."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sitefold.arrays import Bools, Floats
from sitefold.errors import InputError, listed, option
from sitefold.files.table import column_name
from sitefold.measures.kinds import KINDS
from sitefold.measures.scored import Scored
from sitefold.study.numbers import as_number
from sitefold.study.study import Study
from sitefold.validation.analysis import draft_plan
from sitefold.validation.describe import characteristics, flow, study_facts
from sitefold.validation.equation import Predicted
from sitefold.validation.findings import FOLD_COLUMNS, Findings, measure, prediction_rows
from sitefold.validation.plan import Plan
from sitefold.validation.stored import as_stored
from sitefold.validation.training import rows_of
from sitefold.validation.workers import Workers

_OPTIONS = ("baseline", "target", "primary", "threshold", "level", "seed")
_TARGETS = ("new-site", "new-patient")


def plan_scoring(study: Study, prediction: str | Sequence[str], **options: Any) -> Plan:
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise InputError(f"Scoring takes no {listed(unknown)}. Its options are {listed(_OPTIONS)}.")
    names = prediction if isinstance(prediction, list | tuple | pd.Index) else [prediction]
    plan = draft_plan(study, options, prediction=[column_name(name) for name in names])
    several_sites = study.site is not None and len(study.site.levels) > 1
    if plan.target not in (None, *_TARGETS[not several_sites :]):
        raise InputError(
            f"{option('target')} is {plan.target}. For given predictions it only says what the intervals are for: "
            "new-patient, or new-site where there are several sites."
        )
    return plan.model_copy(update={"target": plan.target or _TARGETS[not several_sites]})


def run_scoring(study: Study, plan: Plan, workers: Workers) -> Findings:
    """A row that lacks any of the predictions is left out for all, so that they are compared on the same rows."""
    kind, study = KINDS[study.kind], study.for_one_run()
    given = {name: _read(study, name) for name in plan.prediction}
    number = None if plan.baseline is None or plan.baseline in study.table else as_number(plan.baseline)
    baseline = None
    if plan.baseline is not None:
        baseline = _read(study, plan.baseline) if number is None else np.full(study.n, number)
        kind.check_predictions(baseline[~np.isnan(baseline)], plan.baseline)
    kept = _complete(study, [*given.values(), *([] if baseline is None else [baseline])])

    y, follow_up = study.y[kept], rows_of(study.follow_up, kept)
    horizon = study.risk_horizon
    notes = list(study.notes)
    if baseline is None:
        baseline = np.full(study.n, kind.baseline(y, follow_up, horizon))
        notes.append(
            f"No {option('baseline')} was given, so skill is against the observed mean, {baseline[0]:.4g}."
        )
    if lost := int((~kept).sum()):
        notes.append(f"Left out for lack of a prediction: {lost:,} of {study.n:,} rows.")
    shared = {
        "baseline": baseline[kept],
        "site": study.site and study.site.codes[kept],
        "site_labels": () if study.site is None else tuple(study.site.levels),
        "patient": study.patient and study.patient.codes[kept],
        "new_sites": plan.target == "new-site",
        "follow_up": follow_up,
        "horizon": horizon,
    }
    scored = {name: Scored(y, values[kept], **shared) for name, values in given.items()}
    tables, measured = measure(kind, scored, plan, workers)
    steps = [("left out: no prediction", lost)] * bool(lost) + [("tested", len(y))]
    no_folds = pd.Categorical.from_codes(np.full(len(y), -1, np.int8), pd.Index([], dtype="str"))
    kinds = {name: Predicted.of(y, "given").kinds for name in scored}
    return Findings(
        plan=plan,
        summary=tables.pop("summary"),
        sites=tables.pop("sites"),
        folds=pd.DataFrame(columns=FOLD_COLUMNS),
        tables=tables
        | {
            "flow": flow(study, steps),
            "characteristics": characteristics(study, {}),
            "readings": study.readings,
        },
        facts=as_stored(study_facts(study) | {"models": measured}),
        notes={"data": notes},
        predictions=prediction_rows(study.rows[kept], no_folds, scored, kinds),
    )


def _read(study: Study, name: str) -> Floats:
    values = study.prediction(name)
    KINDS[study.kind].check_predictions(values[~np.isnan(values)], name)
    return values


def _complete(study: Study, columns: list[Floats]) -> Bools:
    kept: Bools = ~np.any([np.isnan(values) for values in columns], axis=0)
    if not kept.any():
        raise InputError(
            f"No row of {study.table.name} has both an outcome and every prediction. Check the columns."
        )
    return kept
