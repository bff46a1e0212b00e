"""Fitting the final model, by the same procedure as in the folds."""

from dataclasses import asdict
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from sitefold.models.assumptions import check_assumptions
from sitefold.models.marginal import marginal_coefficients
from sitefold.study.outcome import Kind
from sitefold.validation.equation import Equation
from sitefold.validation.job import Job
from sitefold.validation.learners import Trained
from sitefold.validation.model import Model
from sitefold.validation.training import Training


class Final(NamedTuple):
    model: Model
    facts: dict[str, Any]


def fit_final(job: Job, name: str) -> Final:
    rows = job.rules.design.final_rows()
    cases = job.cases if rows.all() else job.cases.take(np.flatnonzero(rows))
    trained = job.learners[name].train(Training(cases, job.rules))
    facts = (
        {}
        if trained.fit is None
        else {"loglik": trained.fit.loglik, "optimiser": asdict(trained.fit.optimiser)}
    )
    return Final(as_model(job, name, trained), facts)


def as_model(job: Job, name: str, trained: Trained) -> Model:
    """`trained` must have been trained on all of its cases."""
    training, method, plan = trained.training, trained.method, job.plan
    cases, encoding = training.cases, training.encoding
    equation = method if isinstance(method, Equation) else None
    tables = {}
    if trained.fit is not None:
        coefficients = trained.fit.table(encoding.names())
        coefficients["definition"] = ["1", *encoding.definitions()]
        tables = {"coefficients": coefficients, "parameters": trained.fit.parameters()}

    sites: tuple[str, ...] = ()
    posteriors = np.empty((0, 0))
    if equation and equation.uses_clusters and trained.fit is not None:
        sample = training.arranged[0]
        if sample.follow_up is None:
            tables["assumptions"] = check_assumptions(sample, trained.fit)
        # Every so many rows describe the spread of the predictors as well as all of them would.
        marginal = marginal_coefficients(trained.fit, sample.X[:: sample.n // 200_000 + 1])
        if marginal is not trained.fit:
            tables["marginal_coefficients"] = marginal.table(encoding.names())
        if plan.cluster == "site":
            seen = np.flatnonzero(cases.cluster_sizes)
            sites, posteriors = (
                tuple(job.site_labels[code] for code in seen),
                trained.posterior(equation, seen),
            )
            effect, spread = equation.response.effects(posteriors)
            tables["site_effects"] = pd.DataFrame({"site": sites, "effect": effect, "sd": spread})
    elif method.uses_clusters and plan.cluster == "site":
        sites = job.site_labels

    model = Model(
        name=name,
        outcome_kind=cast(Kind, job.rules.kind.name),
        study=plan.study,
        horizon=job.rules.horizon,
        cluster=plan.cluster,
        n=len(cases.y),
        encoding=encoding,
        ranges={
            column: (np.fmin.reduce(values), np.fmax.reduce(values))
            for column, values in cases.predictors.numbers.items()
            if not np.isnan(values).all()
        },
        imputer=training.imputer,
        columns=tuple(encoding.names()),
        equation=equation,
        sites=sites,
        site_posteriors=tuple(map(tuple, posteriors.tolist())),
        settings=dict(trained.settings),
        notes=trained.notes,
        tables=tables,
        versions=plan.versions,
    )
    model._fitted = None if isinstance(method, Equation) else method
    return model
