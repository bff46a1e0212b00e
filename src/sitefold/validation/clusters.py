"""Whose effects a model fits, and the facts about those clusters that can join the predictors."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from sitefold.arrays import Bools, Floats, Ints
from sitefold.designs.design import Design
from sitefold.errors import InputError, option
from sitefold.study.formula import Formula, parse_formula
from sitefold.study.formula_terms import quoted
from sitefold.study.study import Study
from sitefold.validation.plan import Plan
from sitefold.validation.predictors import Predictors

_OVERLAP = (
    "Patients cannot be the clusters where a patient's rows may follow the same event: it would count once "
    f"for each row. Use the model cox, or cluster by {option('site')}. For recurrent events, give "
    f"{option('time')}, the start of each row, to show that rows do not overlap."
)


def cluster_role(study: Study, plan: Plan, design: Design) -> tuple[str | None, str]:
    """Whose effects a model fits; or None, and what a model that needs clusters is told."""
    if plan.cluster is not None and getattr(study, plan.cluster) is None:
        raise InputError(f"{option('cluster')} is {plan.cluster}, so {option(plan.cluster)} is needed.")
    by_site = study.site is not None and design.target != "next-visit"
    role = plan.cluster or ("site" if by_site else None if study.patient is None else "patient")
    if role == "patient" and _follow_up_overlaps(study):
        if plan.cluster is not None:
            raise InputError(_OVERLAP)
        return None if study.site is None else "site", _OVERLAP
    return role, f"Give {option('site')} or {option('patient')}."


def _follow_up_overlaps(study: Study) -> bool:
    """Whether two rows of a patient may cover the same time, and so count the same event."""
    if study.follow_up is None or study.patient is None:
        return False
    time = np.zeros(study.n) if study.time is None else study.time
    order = np.lexsort((time, study.patient.codes))
    starts, ends = time[order], (time + study.follow_up)[order]
    return bool(((np.diff(study.patient.codes[order]) == 0) & (ends[:-1] > starts[1:])).any())


def add_cluster_facts(
    study: Study, plan: Plan, design: Design, formula: Formula, predictors: Predictors, role: str | None
) -> tuple[Formula, pd.DataFrame | None]:
    """Adds cluster sizes and means to `predictors`, derived once and without outcomes.

    Returns the longer formula and, for sites, the values.
    """
    if role is None:
        raise InputError(f"Cluster sizes and means need {option('site')} or {option('patient')}.")
    known = np.ones(study.n, dtype=bool)
    if design.temporal and study.time is not None:
        known = study.time < min(fold.cut for fold in design if fold.cut is not None)
    clusters = getattr(study, role)
    facts = _facts(predictors, clusters.codes, role, known, size=plan.add_size, means=plan.add_means)
    for name, values in facts.items():
        if name in formula.columns:
            raise InputError(
                f"The predictor {name!r} has the name of a column that would be derived. Rename it."
            )
        predictors.numbers[name] = values[clusters.codes]
    terms = [f"log({name})" if name == f"{role}_size" else quoted(name) for name in facts]
    table = pd.DataFrame({"site": list(clusters.levels), **facts}) if role == "site" else None
    return parse_formula(" + ".join([formula.text, *terms])), table


def _facts(
    predictors: Predictors, cluster: Ints, role: str, known: Bools, *, size: bool, means: bool
) -> dict[str, Floats]:
    """One value for each cluster, by column name, from the `known` rows; NaN for a cluster that has none."""
    count = int(cluster.max()) + 1

    def total(values: Floats | Bools) -> Floats:
        return np.bincount(cluster[known], weights=values[known], minlength=count).astype(np.float64)

    facts = {}
    if size:
        rows = total(known)
        facts[f"{role}_size"] = np.where(rows > 0, rows, np.nan)
    for name, values in _as_numbers(predictors) if means else ():
        seen = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            mean = total(np.nan_to_num(values)) / total(seen)
        # A column that is already constant within clusters is its own mean.
        if not np.allclose(mean[cluster[seen & known]], values[seen & known], atol=0):
            facts[f"{role}_mean_{name}"] = mean
    return facts


def is_cluster_fact(name: str) -> bool:
    return bool(re.fullmatch(r"(site|patient)_(size|mean_.+)", name))


def _as_numbers(predictors: Predictors) -> Iterator[tuple[str, Floats]]:
    yield from predictors.numbers.items()
    for name, column in predictors.categories.items():
        for code, level in enumerate(column.levels[1:], start=1):
            yield f"{name}_{level}", np.where(column.codes < 0, np.nan, column.codes == code)
