"""Fitting the final model, by the same procedure as in the folds."""

from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from sitefold.deploy.disclosure import discreet, inner_range, without_small_sites
from sitefold.deploy.model import Model
from sitefold.validation.job import Job


class FinalFit(NamedTuple):
    model: Model
    facts: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    """Complete, as those of the model are not."""


def fit_final(job: Job, index: int) -> FinalFit:
    """Of the candidate at this index."""
    candidate, plan = job.candidates[index], job.plan
    trained, rows = candidate.train(job.final_frame), job.final_frame.training.rows
    numbers = rows.predictors.only(trained.frame.specification.formula.columns).numbers
    people = rows.clusters.get("patient", rows.origin)
    inner = {
        name: found
        for name, values in numbers.items()
        if (found := inner_range(values, people, plan.min_cell))
    }
    ranges = {name: each.ends for name, each in inner.items()}
    predictor, sites = replace(trained, predictor=trained.updatable()).at_sites()
    predictor, sites = discreet(predictor, sites, rows, ranges, plan.min_cell)
    tables = trained.tables()
    model = Model(
        name=candidate.name,
        study=plan.study,
        cluster=plan.cluster,
        n=len(rows),
        min_cell=plan.min_cell,
        predictor=predictor,
        ranges=ranges,
        margins={name: each.margins for name, each in inner.items()},
        codebook=job.codebook,
        sites=sites,
        settings=dict(trained.settings),
        notes=trained.notes,
        tables=without_small_sites(tables, rows, plan.min_cell),
        versions=plan.versions,
    )
    return FinalFit(model.with_own_labels(), trained.facts() | {"settings": model.settings}, tables)
