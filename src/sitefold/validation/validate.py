"""Running an analysis: folds, final models, measures, and whatever else the plan asks for."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sitefold.measures.evaluate import evaluate
from sitefold.measures.scored import Scored
from sitefold.validation.analysis import Analysis
from sitefold.validation.describe import characteristics, flow, study_facts
from sitefold.validation.final import Final, fit_final
from sitefold.validation.findings import Findings, by_model, measure, prediction_rows, stacked_tables
from sitefold.validation.folds import HeldOut, run_fold
from sitefold.validation.job import Job
from sitefold.validation.local_updates import adapted_predictions
from sitefold.validation.model import Model
from sitefold.validation.optimism import optimism
from sitefold.validation.size_check import size_check
from sitefold.validation.stored import as_stored
from sitefold.validation.workers import Workers, run_all


def run_validation(analysis: Analysis, workers: Workers) -> Findings:
    study, job, plan, design = analysis.study, analysis.job, analysis.plan, analysis.design
    audit, others = analysis.audit, analysis.other_targets
    finals, held_out = _train(job, list(job.learners), workers)
    tables, measured = measure(job.rules.kind, held_out.scored, plan, workers)
    summary, sites = tables.pop("summary"), tables.pop("sites")
    first = next(iter(finals.values())).model
    notes = {
        "data": list(study.notes),
        "design": list(design.notes),
        "audit": list(audit.notes),
        "fits": held_out.notes()
        + [f"{name}, final model: {n}" for name, f in finals.items() for n in f.model.notes],
    }

    untested = [(f"never tested: {reason}", rows) for reason, rows in design.untested.items()]
    tested = study.n - sum(design.untested.values())
    tables |= stacked_tables({name: final.model.tables for name, final in finals.items()}) | {
        "flow": flow(study, [*untested, ("tested", tested), ("in the final model", first.n)]),
        "characteristics": characteristics(study, job.cases.predictors.columns()),
        "readings": study.readings,
        "extrapolation": audit.extrapolation,
        "picture": audit.picture,
        "settings": held_out.settings(),
        "fit_notes": held_out.fit_notes(),
    }
    if analysis.site_facts is not None:
        tables["site_facts"] = analysis.site_facts
    if others:
        elsewhere = {other.design.target: _first_summary(other.job, workers) for other in others}
        tables["targets"] = by_model(
            {design.target: summary[summary["model"] == first.name]} | elsewhere, "target"
        )
    if plan.local_patients:
        adapted, note = adapted_predictions(held_out)
        notes["design"].append(note)
        parts = [_summary(job, scored).assign(method=m, patients=n) for (m, n), scored in adapted.items()]
        tables["local_updates"] = pd.concat(parts, ignore_index=True)
    if plan.bootstrap:
        tables["optimism"] = optimism(job, workers)

    facts = study_facts(study) | {
        "design": {"target": design.target, "folds": len(design), "description": design.description},
        "sample_size": size_check(study, len(first.columns), audit.folds),
        "models": {
            name: measured[name] | f.facts | {"settings": f.model.settings} for name, f in finals.items()
        },
    }
    names = pd.Categorical.from_codes(held_out.fold, pd.Index([result.name for result in held_out.results]))
    kinds = {name: held_out.predicted(name).kinds for name in job.learners}
    return Findings(
        plan=plan,
        summary=summary,
        sites=sites,
        folds=audit.folds,
        tables={name: table for name, table in tables.items() if len(table)},
        facts=as_stored(facts),
        notes=notes,
        predictions=prediction_rows(study.rows[held_out.rows], names, held_out.scored, kinds),
        model=first,
    )


def run_fit(analysis: Analysis, workers: Workers) -> Model:
    job = analysis.job
    name = next(iter(job.learners))
    model = run_all(fit_final, job, [name], workers, stage="Final model")[0].model
    tables = dict(model.tables)
    if analysis.site_facts is not None:
        tables["site_facts"] = analysis.site_facts
    if job.plan.bootstrap:
        tables["optimism"] = optimism(replace(job, learners={name: job.learners[name]}), workers)
    return model.model_copy(update={"tables": tables})


def _train(job: Job, final_models: list[str], workers: Workers) -> tuple[dict[str, Final], HeldOut]:
    folds = range(len(job.rules.design))
    if job.needs_processes(len(folds) + 1) or workers.scheduler:
        done = run_all(_task, job, [*final_models, *folds], workers, stage="Folds", processes=True)
    else:
        # The final models come first, each on all cores: the folds start from their solutions.
        done = [run_all(_task, job, [name], workers, stage="Final model")[0] for name in final_models]
        done += run_all(_task, job, folds, workers, stage="Folds")
    job.cases.release()
    return dict(zip(final_models, done, strict=False)), HeldOut(job, done[len(final_models) :])


def _task(job: Job, item: str | int) -> Any:
    return fit_final(job, item) if isinstance(item, str) else run_fold(job, item)


def _first_summary(job: Job, workers: Workers) -> pd.DataFrame:
    return by_model(
        {name: _summary(job, scored) for name, scored in _train(job, [], workers)[1].scored.items()}
    )


def _summary(job: Job, scored: Scored) -> pd.DataFrame:
    return evaluate(job.rules.kind, scored, level=job.plan.level, seed=job.plan.seed).summary


def assignments(analysis: Analysis) -> pd.DataFrame:
    """`fold`, `row` and `role` for every row that a fold trains on or tests."""
    design, rows = analysis.design, analysis.study.rows
    names, parts, roles = [], [], []
    for fold in design:
        role = fold.train.astype(np.int8) - 1
        role[fold.test] = 1
        used = role >= 0
        names.append(fold.name)
        parts.append(rows[used].astype(np.int32))
        roles.append(role[used])
    folds = np.repeat(np.arange(len(names), dtype=np.int32), [len(part) for part in parts])
    columns = {
        "fold": pd.Categorical.from_codes(folds, pd.Index(names)),
        "row": np.concatenate(parts),
        "role": pd.Categorical.from_codes(np.concatenate(roles), pd.Index(["train", "test"])),
    }
    return pd.DataFrame(columns, copy=False)
