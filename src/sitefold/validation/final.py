"""Fitting the final model, by the same procedure as in the folds."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sitefold.deploy.model import Model
from sitefold.learners.cache import Cache
from sitefold.validation.job import Job


class FinalFit(NamedTuple):
    model: Model
    facts: dict[str, Any]


def fit_final(job: Job, index: int) -> FinalFit:
    """Of the candidate at this index."""
    candidate, plan, usable = job.candidates[index], job.plan, job.rules.design.final_rows()
    cache = job.cache if usable.all() else Cache(job.rows.take(np.flatnonzero(usable)))
    trained = candidate.train(job.frame(cache=cache))
    predictor, sites = replace(trained, predictor=trained.updatable()).at_sites()
    numbers = cache.rows.predictors.only(trained.frame.specification.formula.columns).numbers
    model = Model(
        name=candidate.name,
        study=plan.study,
        cluster=plan.cluster,
        n=len(cache.rows),
        predictor=predictor,
        ranges={
            name: (float(np.fmin.reduce(values)), float(np.fmax.reduce(values)))
            for name, values in numbers.items()
            if not np.isnan(values).all()
        },
        sites=sites,
        settings=dict(trained.settings),
        notes=trained.notes,
        tables=trained.tables(),
        versions=plan.versions,
    )
    return FinalFit(model, trained.facts() | {"settings": model.settings})
