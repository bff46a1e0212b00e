"""Running an analysis: folds, final models, measures, and whatever else the plan asks for."""

from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from sitefold.arrays import Bools
from sitefold.deploy.disclosure import without_small_sites
from sitefold.deploy.model import Model
from sitefold.measures.evaluate import Evaluation, summary_of
from sitefold.measures.scored import Scored
from sitefold.notes.fits import FitNote
from sitefold.notes.note import Note
from sitefold.results.facts import DesignFacts, Facts, ModelFacts
from sitefold.results.results import Results, Topic
from sitefold.results.tables import by_model, known_tables, stacked_tables
from sitefold.validation.analysis import Analysis
from sitefold.validation.breakdown.run import period_case_mix
from sitefold.validation.description.importance import importance
from sitefold.validation.description.study import (
    by_outcome,
    characteristics,
    counts,
    flow,
    size_facts,
    study_facts,
)
from sitefold.validation.final import FinalFit, fit_final
from sitefold.validation.folds import run_fold
from sitefold.validation.gaps import completeness, incomplete_rows
from sitefold.validation.held_out import HeldOut
from sitefold.validation.job import Job
from sitefold.validation.measuring import Measurement, curves_by_risk, further_horizons, measure
from sitefold.validation.model_tables import Described, describe_models, stability
from sitefold.validation.refits.optimism import Draw, optimism, resample
from sitefold.validation.sharing.results import shareable, shared_measures
from sitefold.validation.workers import Workers, run_all

_FOLD_COLUMNS = ["fold", "n_train", "n_test", "events_train", "events_test"]
Tables = dict[str, pd.DataFrame]


def run_analysis(analysis: Analysis, workers: Workers) -> Results:
    study, job, plan = analysis.study, analysis.job, analysis.plan
    audit = analysis.audit if job.learns else None
    finals, held_out = _train(job, workers, with_finals=True)
    first_horizon = measure(analysis, held_out, workers)
    _, _, evaluations, broken_down, tables = first_horizon
    tables = tables | curves_by_risk(first_horizon)
    summary, sites = tables.pop("summary"), tables.pop("sites")
    if (periods := next(iter(broken_down.values())).periods) is not None:
        tables["period_case_mix"] = period_case_mix(analysis, held_out, periods)
    draws = resample(job, workers) if plan.bootstrap else []
    described = describe_models(analysis, held_out, finals, draws)

    model = next((final.model for final in finals.values()), None)
    steps = flow(study, job.rules.design.untested, None if model is None else model.n)
    tables |= stacked_tables({name: each.tables for name, each in described.items()}) | {
        "flow": pd.DataFrame([(step.words, step.rows) for step in steps], columns=["step", "rows"]),
        "characteristics": characteristics(study, columns := analysis.predictors.described().columns()),
        "characteristics_by_outcome": by_outcome(study, columns),
        "readings": study.readings,
    }
    facts: dict[str, Any] = {"flow": steps, "models": _model_facts(held_out, evaluations, described)}
    if analysis.skill_against:
        facts["skill_against"] = analysis.skill_against
    notes: dict[Topic, list[Note]] = {"data": list(study.notes)}
    if audit is not None and model is not None:
        design = analysis.design
        facts["design"] = DesignFacts(target=design.target, folds=len(design), description=design.description)
        facts["sample_size"] = size_facts(job, _parameters(job, model), audit.folds)
        notes |= {
            "design": list(design.notes),
            "audit": list(audit.notes),
            "fits": _fit_notes(held_out, finals),
        }
        tables |= {"extrapolation": audit.extrapolation, "picture": audit.picture}
        tables |= {"settings": held_out.settings(), "fit_notes": held_out.fit_notes()}
    incomplete = incomplete_rows(analysis.predictors)[held_out.rows]
    if 0 < incomplete.sum() < len(incomplete):
        summarise, risks = (
            partial(_summary, job),
            [name for name in evaluations if name not in analysis.scores],
        )
        tables["completeness"] = by_model(
            {name: completeness(held_out.scored[name], incomplete, summarise) for name in risks}
        )
    if plan.importance and (found := importance(held_out)):
        tables["importance"] = by_model(found)
    if analysis.others:
        first = {
            job.rules.design.target: by_model(
                {job.candidates[0].name: next(iter(evaluations.values())).summary}
            )
        }
        others = {
            other.rules.design.target: _first_summary(other, workers, held_out.tested)
            for other in analysis.others
        }
        tables["targets"] = by_model(first | others, "target")
    if plan.local_patients:
        updated, on_updates = held_out.updated_locally()
        notes["design"] += on_updates
        parts = [
            _summary(job, scored).assign(method=method, patients=n) for (method, n), scored in updated.items()
        ]
        tables["local_updates"] = pd.concat(parts, ignore_index=True)
    results = Results(
        plan=plan,
        summary=summary,
        sites=sites,
        folds=pd.DataFrame(columns=_FOLD_COLUMNS) if audit is None else audit.folds,
        tables=known_tables(tables | _on_final_models(analysis, job, draws)),
        facts=Facts(**dict(study_facts(study)), **facts),
        notes=notes,
        predictions=held_out.table(analysis.scores),
        model=model,
        fold_models={
            name: {each.name: each.models[name] for each in held_out.results}
            for name in held_out.results[0].models
        },
    )
    results = replace(results, shared=shareable(results, first_horizon))
    later = further_horizons(first_horizon, workers)
    return _with_horizons(results, first_horizon, later) if later else results


def _with_horizons(results: Results, first: Measurement, later: list[Measurement]) -> Results:
    assert results.shared is not None
    horizons = first.analysis.study.outcome.risk_horizons
    names = {name for each in (first, *later) for name in each.tables}
    whole = [each.tables | {"predictions": each.held_out.table(each.analysis.scores)} for each in later]
    shared = results.shared.with_horizons(horizons, names, list(map(shared_measures, later)))
    return replace(results.with_horizons(horizons, {*names, "predictions"}, whole), shared=shared)


def run_fit(analysis: Analysis, workers: Workers) -> Model:
    job = replace(analysis.job, candidates=analysis.job.candidates[:1])
    final = run_all(fit_final, job, [0], workers, stage="Final model")[0]
    draws = resample(job, workers) if job.plan.bootstrap else []
    tables = _on_final_models(analysis, job, draws) | stability(job, final, [], draws).tables
    return replace(
        final.model, tables=final.model.tables | without_small_sites(tables, job.rows, job.plan.min_cell)
    )


def _on_final_models(analysis: Analysis, job: Job, draws: list[Draw]) -> Tables:
    tables = {} if analysis.site_facts is None else {"site_facts": analysis.site_facts}
    return tables | ({"optimism": optimism(job, draws)} if draws else {})


def _parameters(job: Job, model: Model) -> int:
    """Selection leaves fewer than the sample had to bear, and an existing model's are not learnt here."""
    own = job.cache[job.candidates[0].specification].encoder.whole if job.plan.select else model.encoding
    return 0 if job.candidates[0].method in ("existing", "recalibrated") else len(own.names())


def _train(job: Job, workers: Workers, *, with_finals: bool) -> tuple[dict[str, FinalFit], HeldOut]:
    learning = [index for index in range(len(job.candidates)) if with_finals and job.learns]
    finals = [(fit_final, index) for index in learning]
    folds = [(run_fold, index) for index in range(len(job.rules.design))]
    if job.needs_processes(len(folds) + 1) or workers.scheduler:
        done = run_all(_task, job, [*finals, *folds], workers, stage="Folds", processes=True)
    else:
        # The final models come first, each on all cores: the folds start from their solutions.
        done = [run_all(_task, job, [final], workers, stage="Final model")[0] for final in finals]
        done += run_all(_task, job, folds, workers, stage="Folds")
    job.release()
    return {final.model.name: final for final in done[: len(finals)]}, HeldOut(job, done[len(finals) :])


def _task(job: Job, task: tuple[Any, int]) -> Any:
    work, index = task
    return work(job, index)


def _model_facts(
    held_out: HeldOut, evaluations: dict[str, Evaluation], described: dict[str, Described]
) -> dict[str, ModelFacts]:
    rows, tested = held_out.job.rows, held_out.first_repeat
    scored: dict[str, Any] = counts(rows.outcome.take(tested), rows.codes("patient", tested))
    return {
        each.name: ModelFacts(
            **scored,
            method=each.method,
            oversamples=each.oversamples,
            zero_effects=held_out.predicted[each.name].has("zero"),
            **evaluations[each.name].facts,
            **described[each.name].facts,
        )
        for each in held_out.job.candidates
    }


def _fit_notes(held_out: HeldOut, finals: dict[str, FinalFit]) -> list[Note]:
    return held_out.notes() + [
        FitNote.IN_FINAL_MODEL(model=name, note=str(note), cause=note.code)
        for name, final in finals.items()
        for note in final.model.notes
    ]


def _first_summary(job: Job, workers: Workers, tested: Bools) -> pd.DataFrame:
    """A random split is only there to be set against the target, so it is scored on the rows that that `tested`."""
    held_out = _train(job, workers, with_finals=False)[1]
    ((name, scored),) = held_out.scored.items()
    if job.rules.design.target == "random" and not tested.all():
        scored = scored.take(tested[held_out.rows])
    return by_model({name: _summary(job, scored)})


def _summary(job: Job, scored: Scored) -> pd.DataFrame:
    return summary_of(scored, level=job.plan.level, seed=job.plan.seed)
