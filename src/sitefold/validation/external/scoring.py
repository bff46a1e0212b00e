"""An analysis of predictions that were made elsewhere. It runs as any other does."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from sitefold.arrays import Floats
from sitefold.columns.numbers import as_number
from sitefold.designs.rule import holds_out_sites
from sitefold.designs.unsplit import Unsplit
from sitefold.errors import InputError, option
from sitefold.features.formula import Formula
from sitefold.learners.cache import Cache, Specification
from sitefold.learners.given import Given
from sitefold.learners.learner import Contender
from sitefold.learners.training import Rules
from sitefold.notes.data import StudyNote
from sitefold.notes.design import Unused
from sitefold.notes.existing import ExistingNote
from sitefold.options.data import column_name
from sitefold.results.plan import Plan
from sitefold.study.rows import Predictors, Rows
from sitefold.study.study import Study
from sitefold.validation.analysis import Analysis, ripe
from sitefold.validation.breakdown.calendar import periods_of_study
from sitefold.validation.breakdown.patients import check_scoring_level
from sitefold.validation.breakdown.reading import read_subgroups
from sitefold.validation.external import case_mix
from sitefold.validation.external.existing import Existing, on_record, read_existing
from sitefold.validation.external.returned import checked_against_folds
from sitefold.validation.external.scales import as_risks, barred
from sitefold.validation.job import Job


def prepare_scoring(
    study: Study,
    prediction: str | Sequence[str] | None,
    plan: Plan,
    existing: Any = None,
    trusted: Sequence[str] = (),
) -> Analysis:
    """A row that lacks any of the predictions is left out for all, so that they are compared on the same rows."""
    study = ripe(study.for_one_run(), live=plan.every is not None)
    subgroups = read_subgroups(study, plan.subgroup)
    check_scoring_level(study, plan, subgroups)
    starts = None if plan.every is None else periods_of_study(study, plan.every)
    names = (
        prediction
        if isinstance(prediction, list | tuple | pd.Index)
        else [prediction] * (prediction is not None)
    )
    plan = replace(plan, prediction=[column_name(name) for name in names])
    earlier = read_existing(study, existing, plan.prediction, plan.min_cell, new_sites=False, trusted=trusted)
    if not plan.prediction and (plan.scale or plan.split or not earlier):
        wanted = option("prediction") + f" or {option('existing')}" * (not earlier)
        raise InputError(f"No column of predictions was named. Give {wanted}.")
    raw = {name: study.prediction(name) for name in plan.prediction}
    given = {name: as_risks(values, name, plan.scale, study.outcome) for name, values in raw.items()}
    baseline = None if plan.baseline is None else _baseline(study, plan.baseline)
    kept = np.ones(study.n, bool)
    for values in (*given.values(), *(() if baseline is None else [baseline])):
        kept &= ~np.isnan(values)
    if not kept.any():
        raise InputError(
            f"No row of {study.table.name} has both an outcome and every prediction. Check the columns."
        )
    against: Literal["development", "folds"] | None = None
    target = plan.target
    if plan.split:
        folds = checked_against_folds(study, kept, Path(plan.split))
        study.notes.append(ExistingNote.FOLDS_CHECKED(folds=folds.folds, source=Path(plan.split).name))
        target = target or ("new-site" if holds_out_sites(str(folds.target)) else "new-patient")
        baseline, against = (folds.baseline, "folds") if baseline is None else (baseline, None)
    elif baseline is None and earlier and (mean := _development_mean(earlier[0], study)) is not None:
        baseline, against = np.full(study.n, mean), "development"
        study.notes.append(ExistingNote.DEVELOPMENT_BASELINE(mean=mean))
    elif baseline is None:
        baseline = np.full(study.n, study.outcome.take(kept).baseline())
        study.notes.append(StudyNote.OBSERVED_BASELINE(mean=baseline[0]))
    if lost := int((~kept).sum()):
        study.notes.append(StudyNote.NO_PREDICTION(rows=lost, of=study.n))

    plan = on_record(replace(plan, target=_target(study, target)), earlier)
    if plan.primary in barred(plan.scale, study.outcome):
        plan = replace(plan, primary=study.outcome.key.ranking)
    design = Unsplit(kept, str(plan.target), {Unused.NO_PREDICTION: lost} if lost else {})
    candidates = [each for one in earlier for each in one.contenders(recalibrate=False)]
    candidates += [
        Contender(name, Specification(Formula(())), Given(columns), "given")
        for name, columns in _by_horizon(plan, study).items()
    ]
    cache, rules = (
        Cache(Rows.of(study, Predictors(given, {}, study.rows))),
        Rules(design, str(plan.primary), plan.seed),
    )
    scores = raw if barred(plan.scale, study.outcome) else {}
    job = Job(plan, cache, rules, candidates, baseline)
    return Analysis(
        study,
        job,
        existing=earlier,
        scores=scores,
        skill_against=against,
        subgroups=subgroups,
        period_starts=starts,
    )


def _by_horizon(plan: Plan, study: Study) -> dict[str, dict[float | None, str]]:
    """Each model's column at each horizon. It is named after the first. A score that is no risk serves for all."""
    horizons, names = list[float | None](study.outcome.risk_horizons) or [None], plan.prediction
    if barred(plan.scale, study.outcome):
        return {name: dict.fromkeys(horizons, name) for name in names}
    if len(names) % len(horizons):
        raise InputError(
            f"A column holds the risk by one horizon, and there are {len(horizons)}. Give a {option('prediction')} "
            "for each, in the order of the horizons, and one model after another."
        )
    return {
        names[first]: dict(zip(horizons, names[first:], strict=False))
        for first in range(0, len(names), len(horizons))
    }


def _development_mean(existing: Existing, study: Study) -> float | None:
    own = existing.source.outcome
    alike = own.kind == study.kind and own.risk_horizon == existing.model.predictor.outcome.risk_horizon
    return case_mix.figure(existing.development, case_mix.OUTCOME) if alike else None


def _target(study: Study, target: str | None) -> str:
    possible = ["new-site"] * (study.site is not None and len(study.site.levels) > 1) + ["new-patient"]
    if target not in (None, *possible):
        raise InputError(
            f"{option('target')} is {target}. For given predictions it only says what the intervals are for: "
            "new-patient, or new-site where there are several sites."
        )
    return target or possible[0]


def _baseline(study: Study, given: str) -> Floats:
    number = None if given in study.table else as_number(given)
    return _checked(study, study.prediction(given) if number is None else np.full(study.n, number), given)


def _checked(study: Study, values: Floats, name: str) -> Floats:
    study.outcome.family.check(values[~np.isnan(values)], name)
    return values
