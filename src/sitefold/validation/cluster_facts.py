"""A cluster's size and mean predictors, derived once and without outcomes, as ordinary columns."""

import re
from collections.abc import Iterator

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.validation.predictors import Predictors


def cluster_facts(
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
