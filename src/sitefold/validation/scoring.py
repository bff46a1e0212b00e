"""An analysis of predictions that were made elsewhere. It runs as any other does."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from sitefold.arrays import Floats
from sitefold.columns.numbers import as_number
from sitefold.designs.unsplit import Unsplit
from sitefold.errors import InputError, option
from sitefold.features.formula import Formula
from sitefold.learners.cache import Cache, Specification
from sitefold.learners.given import Given
from sitefold.learners.learner import Candidate
from sitefold.learners.training import Rules
from sitefold.notes.data import StudyNote
from sitefold.notes.design import Unused
from sitefold.options.data import column_name
from sitefold.results.plan import Plan
from sitefold.study.rows import Predictors, Rows
from sitefold.study.study import Study
from sitefold.validation.analysis import Analysis, ripe
from sitefold.validation.job import Job


def prepare_scoring(study: Study, prediction: str | Sequence[str], plan: Plan) -> Analysis:
    """A row that lacks any of the predictions is left out for all, so that they are compared on the same rows."""
    study = ripe(study.for_one_run())
    names = prediction if isinstance(prediction, list | tuple | pd.Index) else [prediction]
    plan = replace(plan, prediction=[column_name(name) for name in names], target=_target(study, plan.target))
    if not plan.prediction:
        raise InputError(f"No column of predictions was named. Give one with {option('prediction')}.")
    given = {name: _checked(study, study.prediction(name), name) for name in plan.prediction}
    baseline = None if plan.baseline is None else _baseline(study, plan.baseline)
    kept = ~np.any([np.isnan(values) for values in (*given.values(), baseline) if values is not None], axis=0)
    if not kept.any():
        raise InputError(
            f"No row of {study.table.name} has both an outcome and every prediction. Check the columns."
        )
    lost = int((~kept).sum())
    if baseline is None:
        baseline = np.full(study.n, study.outcome.take(kept).baseline())
        study.notes.append(StudyNote.OBSERVED_BASELINE(mean=baseline[0]))
    if lost:
        study.notes.append(StudyNote.NO_PREDICTION(rows=lost, of=study.n))

    design = Unsplit(kept, str(plan.target), {Unused.NO_PREDICTION: lost} if lost else {})
    no_terms = Specification(Formula(()))
    candidates = [Candidate(name, no_terms, Given(name), "given") for name in given]
    cache = Cache(Rows.of(study, Predictors(given, {}, study.rows)))
    return Analysis(
        study, Job(plan, cache, Rules(design, str(plan.primary), plan.seed), candidates, baseline)
    )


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
