"""What there is to say of each model besides its performance: its fit, its stability, or where it came from."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sitefold.learners.regressions import Regression
from sitefold.validation.analysis import Analysis
from sitefold.validation.external.case_mix import expected_auc
from sitefold.validation.final import FinalFit
from sitefold.validation.held_out import HeldOut
from sitefold.validation.job import Job
from sitefold.validation.refits.optimism import Draw
from sitefold.validation.refits.stability import Refit, as_if_resampled, instability, selection


class Described(NamedTuple):
    facts: dict[str, Any]
    tables: dict[str, pd.DataFrame]


def describe_models(
    analysis: Analysis, held_out: HeldOut, finals: dict[str, FinalFit], draws: list[Draw]
) -> dict[str, Described]:
    job, found = analysis.job, {each.name: Described({}, {}) for each in analysis.job.candidates}
    for candidate in job.candidates:
        facts, tables = found[name := candidate.name]
        if name in finals:
            folds = [each.refits[name] for each in held_out.results if each.refits]
            moving = (
                stability(job, finals[name], folds, draws) if candidate.learner.learns else Described({}, {})
            )
            facts |= finals[name].facts | moving.facts
            tables |= finals[name].tables | moving.tables
        if not (candidate.learner.learns or name in analysis.scores) and job.rows.outcome.family.gives_risks:
            once = held_out.scored[name].once
            facts["expected_auc"] = expected_auc(once.prediction, once.weight)
    for each in analysis.existing:
        facts, tables = found[each.model.name]
        facts |= {"existing": each.facts(), "formula": each.model.encoding.formula}
        tables |= each.tables(job.rows.outcome, np.flatnonzero(held_out.tested), job.headcount)
    return found


def stability(job: Job, final: FinalFit, folds: list[Refit], draws: list[Draw]) -> Described:
    """From the resamples if there are any, and else from folds that take turns."""
    name, design = final.model.name, job.rules.splits
    drawn = [each.refits[name] for each in draws[1:] if name in each.refits]
    source = "resamples" if drawn else "folds"
    refits = np.array([each.reference for each in drawn or ([] if design.temporal else folds)])
    # The jackknife would magnify a choice that flips, or the noise of random draws, as if it were the data's.
    plain = any(each.name == name and isinstance(each.learner, Regression) for each in job.candidates)
    if source == "folds" and len(refits) and plain and not final.facts.get("imputations"):
        source, count = "jackknife", len(folds) // design.repeats
        refits = as_if_resampled(refits, final.refit.reference, count, job.rows.outcome.family)
    moving = instability(final.refit.reference, refits, job.headcount.fewest_rows)
    tables, facts = {"instability": moving, "selection": selection(final.refit, folds, drawn)}, {}
    if len(moving):
        facts = {
            "instability": float(np.average(moving["mape"], weights=moving["n"])),
            "instability_from": source,
        }
    return Described(facts, {name: table for name, table in tables.items() if len(table)})
