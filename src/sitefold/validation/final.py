"""Fitting the final model, by the same procedure as in the folds."""

from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from sitefold.deploy.disclosure import discreet, inner_ranges, without_small_sites
from sitefold.deploy.model import Model
from sitefold.headcount import Headcount
from sitefold.learners.learner import Trained
from sitefold.learners.regressions import TrainedRegression
from sitefold.validation.description.contrasts import effect_tables
from sitefold.validation.external import case_mix
from sitefold.validation.external.existing import TrainedExisting
from sitefold.validation.job import Job
from sitefold.validation.refits.levels import reference_rows
from sitefold.validation.refits.stability import Refit

_CASE_MIX_ROWS = 5_000


class FinalFit(NamedTuple):
    model: Model
    facts: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    """Complete, as those of the model are not."""
    refit: Refit


def fit_final(job: Job, index: int) -> FinalFit:
    """Of the candidate at this index."""
    candidate = job.candidates[index]
    trained = candidate.train(job.final_frame)
    tables, settings = trained.tables(), dict(trained.settings)
    if isinstance(trained, TrainedRegression):
        rows = trained.frame.training.rows
        tables |= effect_tables(trained, rows.clusters.get("patient", rows.origin), job.plan.min_cell)
    if isinstance(trained, TrainedExisting):
        model = replace(trained.model, name=candidate.name, notes=(), settings=settings, source=())
    else:
        model = _model(job, candidate.name, trained, tables, kept=index == 0)
    facts = trained.facts() | {"settings": settings, "formula": model.encoding.formula}
    if gappy := [
        name
        for name in job.rows.predictors.gappy
        if name in model.encoding.medians or name in model.encoding.levels
    ]:
        facts["keeps_gaps"] = all(map(trained.predictor.keeps_gaps, gappy))
    own = trained.frame.specification
    facts |= {"groups": [level.role or level.column for level in own.levels], "slopes": own.slopes}
    return FinalFit(model, facts, tables, Refit.of(trained, job.reference_predictors))


def fold_model(job: Job, name: str, trained: Trained) -> Model:
    if isinstance(trained, TrainedExisting):
        return replace(trained.model, name=name, source=())
    return _model(job, name, trained, {}, kept=True)


def _model(job: Job, name: str, trained: Trained, tables: dict[str, pd.DataFrame], *, kept: bool) -> Model:
    """One that is not `kept` goes without what only a saved model needs."""
    plan, training = job.plan, trained.frame.training
    rows = (
        training.rows
        if training.mask is None
        else replace(training.rows, outcome=training.outcome).take(training.positions)
    )
    specification = trained.frame.specification
    own, levels = specification.own(rows.predictors), specification.groupings
    people = rows.clusters.get("patient", rows.origin)
    inner = inner_ranges(own.numbers if kept else {}, people, plan.min_cell)
    ranges = {name: each.ends for name, each in inner.items()}
    predictor, sites = (replace(trained, predictor=trained.updatable()) if kept else trained).at_sites()
    if kept:
        predictor, sites = discreet(
            predictor, sites, rows, ranges, plan.min_cell, [level.key for level in specification.named_levels]
        )
        some = reference_rows(own, _CASE_MIX_ROWS)
        predictions = predictor.predict(own.take(some)).values
        headcount, encoding = Headcount(plan.min_cell, rows.codes("patient")), predictor.preparation.encoding
        tables = tables | {
            "patients": case_mix.patients(rows.outcome, own, encoding, predictions, headcount, some)
        }
    return Model(
        name=name,
        study=plan.study,
        cluster=None if not levels else "site" if levels == specification.named_levels else "patient",
        groups=tuple(level.column for level in specification.levels),
        n=len(rows),
        min_cell=plan.min_cell,
        predictor=predictor,
        ranges=ranges,
        margins={name: each.margins for name, each in inner.items()},
        codebook=job.codebook,
        sites=sites,
        settings=dict(trained.settings),
        notes=trained.notes,
        tables=without_small_sites(
            {name: each for name, each in tables.items() if name != "effect_curves"}, rows, plan.min_cell
        ),
        versions=plan.versions,
        data_sha256=plan.data_sha256,
    ).with_own_labels()
