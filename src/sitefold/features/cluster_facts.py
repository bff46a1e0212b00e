"""Facts about clusters that can join the predictors: their sizes, and their means."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from sitefold.arrays import Bools, Floats, Ints
from sitefold.columns.block import joined
from sitefold.designs.folds import Design
from sitefold.errors import InputError, option
from sitefold.features.formula import Formula, parse_formula
from sitefold.features.formula_terms import quoted
from sitefold.features.levels import CountedColumn, is_level
from sitefold.headcount import Headcount
from sitefold.options.analysis import Learning
from sitefold.study.rows import Predictors
from sitefold.study.study import Study


def add_cluster_facts(
    study: Study,
    asked: Learning,
    design: Design,
    formula: Formula,
    predictors: Predictors,
    role: str | None,
    headcount: Headcount,
) -> tuple[Formula, Predictors, pd.DataFrame | None]:
    """With cluster sizes and means, derived once and without outcomes.

    Returns the longer formula, its predictors and, for sites, the values.
    """
    if role is None:
        raise InputError(f"Cluster sizes and means need {option('site')} or {option('patient')}.")
    known = np.ones(study.n, dtype=bool)
    if design.temporal and study.time is not None:
        known = study.time < min(fold.cut for fold in design if fold.cut is not None)
    clusters = study.clusters[role]
    averaged = _as_numbers(predictors, known, headcount) if asked.add_means else ()
    facts = _facts(averaged, clusters.codes, role, known, size=asked.add_size)
    for name in facts:
        if name in formula.columns:
            raise InputError(
                f"The predictor {name!r} has the name of a column that would be derived. Rename it."
            )
    added = {name: values[clusters.codes] for name, values in facts.items()}
    predictors = replace(predictors, numbers=joined(predictors.numbers, added))
    terms = [f"log({name})" if name == f"{role}_size" else quoted(name) for name in facts]
    table = pd.DataFrame({"site": list(clusters.levels), **facts}) if role == "site" else None
    return parse_formula(" + ".join([formula.text, *terms])), predictors, table


def _facts(
    averaged: Iterable[tuple[str, Floats]], cluster: Ints, role: str, known: Bools, *, size: bool
) -> dict[str, Floats]:
    """One value for each cluster, by column name, from the `known` rows; NaN for a cluster that has none."""
    count = int(cluster.max()) + 1

    def total(values: Floats | Bools) -> Floats:
        return np.bincount(cluster[known], weights=values[known], minlength=count).astype(np.float64)

    facts = {}
    if size:
        rows = total(known)
        facts[f"{role}_size"] = np.where(rows > 0, rows, np.nan)
    for name, values in averaged:
        seen = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            mean = total(np.nan_to_num(values)) / total(seen)
        # A column that is already constant within clusters is its own mean.
        if not np.allclose(mean[cluster[seen & known]], values[seen & known], atol=0):
            facts[f"{role}_mean_{name}"] = mean
    return facts


def is_cluster_fact(name: str) -> bool:
    return bool(re.fullmatch(r"(site|patient)_(size|mean_.+)", name))


def _as_numbers(predictors: Predictors, known: Bools, headcount: Headcount) -> Iterator[tuple[str, Floats]]:
    yield from predictors.numbers.items()
    for name, column in predictors.categories.items():
        common = CountedColumn(column, headcount).levels(np.flatnonzero(~known))
        for level in common.kept[1 : -1 if common.pooled else None]:
            yield f"{name}_{level}", is_level(column, level, np.nan)
