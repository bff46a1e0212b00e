"""All that is measured of the held-out predictions, at one horizon."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sitefold.measures.censoring.follow_up import risk_curves
from sitefold.measures.evaluate import ROWS_FOR_THREADS, Evaluation, evaluate
from sitefold.measures.scored import Scored
from sitefold.results.plan import Plan
from sitefold.results.tables import by_model, stacked_tables
from sitefold.validation.analysis import Analysis
from sitefold.validation.breakdown.run import breakdowns
from sitefold.validation.breakdown.tables import Breakdown
from sitefold.validation.comparisons import comparisons
from sitefold.validation.external.scales import limited
from sitefold.validation.held_out import HeldOut
from sitefold.validation.workers import Workers, run_all


class Measurement(NamedTuple):
    """`tables` has the summary and the sites too."""

    analysis: Analysis
    held_out: HeldOut
    evaluations: dict[str, Evaluation]
    breakdowns: dict[str, Breakdown]
    tables: dict[str, pd.DataFrame]


def measure(analysis: Analysis, held_out: HeldOut, workers: Workers) -> Measurement:
    here = Workers(1, progress=workers.progress)
    return _measurement(
        analysis,
        held_out,
        run_all(_evaluate, analysis.plan, list(held_out.scored.values()), here, stage="Measuring"),
    )


def further_horizons(first: Measurement, workers: Workers) -> list[Measurement]:
    """Each in a thread of its own, where there are enough rows."""
    here = Workers(
        workers.jobs if len(first.held_out.rows) >= ROWS_FOR_THREADS else 1, progress=workers.progress
    )
    places = range(len(first.analysis.study.horizons) - 1)
    return run_all(_further, first, places, here, stage="Further horizons") if places else []


def _further(first: Measurement, place: int) -> Measurement:
    analysis = first.analysis.at(first.analysis.study.horizons[place + 1])
    held_out = HeldOut(analysis.job, [each.later[place] for each in first.held_out.results])
    return _measurement(
        analysis, held_out, [_evaluate(analysis.plan, each) for each in held_out.scored.values()]
    )


def _evaluate(plan: Plan, scored: Scored) -> Evaluation:
    return evaluate(
        scored, level=plan.level, seed=plan.seed, thresholds=plan.threshold, min_cell=plan.min_cell
    )


def _measurement(analysis: Analysis, held_out: HeldOut, found: list[Evaluation]) -> Measurement:
    plan = analysis.plan
    evaluations = dict(zip(held_out.scored, found, strict=True))
    evaluations |= {
        name: limited(evaluations[name], plan.scale, analysis.study.outcome) for name in analysis.scores
    }
    tables = stacked_tables(
        {name: {"summary": e.summary, "sites": e.sites, **e.tables} for name, e in evaluations.items()}
    )
    if len(evaluations) > 1:
        tables |= comparisons(held_out.scored, evaluations, plan)
    broken_down = breakdowns(analysis, held_out, evaluations)
    tables |= stacked_tables({name: each.tables() for name, each in broken_down.items()})
    return Measurement(analysis, held_out, evaluations, broken_down, tables)


def curves_by_risk(first: Measurement) -> dict[str, pd.DataFrame]:
    """Of the first model. Its groups join those of the calibration plot, so that no difference shows a few patients."""
    held_out, horizons = first.held_out, first.analysis.study.outcome.risk_horizons
    name, scored = next(iter(held_out.scored.items()))
    if not horizons:
        return {}
    sizes = first.evaluations[name].tables.get("calibration_groups", pd.DataFrame({"n": []}))["n"].to_numpy()
    parts = [each.curves for each in held_out.results if each.curves and not each.repeat]
    known, curves = np.empty(0, np.intp), None
    if parts and not first.analysis.plan.per_patient:
        known, curves = (
            np.searchsorted(held_out.first_repeat, np.concatenate([rows for rows, _ in parts])),
            np.hstack([each for _, each in parts]),
        )
    shares = np.cumsum(sizes) / sizes.sum() if len(sizes) else np.ones(1)
    once = scored.take(np.arange(len(held_out.first_repeat))) if scored.row is not None else scored
    return {
        "risk_curves": by_model(
            {name: risk_curves(once, max(horizons), shares, known, curves, first.analysis.plan.min_cell)}
        )
    }
