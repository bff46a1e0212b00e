"""A filled-in value as a mixture of the values that a patient could have.

An imputed `smoker` of 0.95 is not 1, yet `smoker == 1` is then true with chance 0.95. So a term is worked out
for each possible value, and the results are averaged. For a term that is linear, that changes nothing.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.columns.labels import Categories
from sitefold.features.iterative import Imputed
from sitefold.study.rows import Predictors

_MOST_MIXED = 8
"""Columns in one term. Each doubles the work for a row that lacks them all."""


class Possibilities(NamedTuple):
    """For some rows, each thing that one of their values could be, with its chance."""

    rows: Ints
    cases: Iterator[tuple[Floats, Predictors]]


def averaged(
    columns: Callable[[Predictors], Iterator[Floats]],
    predictors: Predictors,
    names: Sequence[str],
    few_values: Mapping[str, tuple[float, ...]],
    medians: Mapping[str, float],
) -> Iterator[Floats]:
    """The `columns` of a term that reads `names`, averaged over what each of their gaps could hold."""
    shares = predictors.shares if isinstance(predictors, Imputed) else {}
    names = [name for name in names if name in few_values or name in shares][:_MOST_MIXED]
    if not names:
        return columns(predictors)
    name, *others = names
    if name in few_values:
        mixture = _of_number(predictors, name, np.array(few_values[name]), medians[name])
    else:
        mixture = _of_category(predictors, name, shares[name])
    plain = averaged(columns, predictors, others, few_values, medians)
    if not len(mixture.rows):
        return plain
    means = sum(
        chance * np.array(list(averaged(columns, case, others, few_values, medians))).reshape(-1, len(chance))
        for chance, case in mixture.cases
    )
    return (
        _patched(column, mixture.rows, mean) for column, mean in zip(plain, np.asarray(means), strict=True)
    )


def _of_number(predictors: Predictors, name: str, possible: Floats, median: float) -> Possibilities:
    """The two neighbouring values, with the chances that keep the mean."""
    values = predictors.numbers[name]
    imputed = predictors.gaps.get(name, False) if isinstance(predictors, Imputed) else False
    rows = np.flatnonzero(np.isnan(values) | imputed)
    filled = np.nan_to_num(values[rows], nan=median)
    between = (filled > possible[0]) & (filled < possible[-1]) & ~np.isin(filled, possible)
    rows, filled = rows[between], filled[between]
    place = np.searchsorted(possible, filled)
    below, above = possible[place - 1], possible[place]
    chance, some = (filled - below) / (above - below), predictors.take(rows)
    cases = (
        (share, replace(some, numbers={**some.numbers, name: value}))
        for share, value in ((1 - chance, below), (chance, above))
    )
    return Possibilities(rows, cases)


def _of_category(predictors: Predictors, name: str, shares: Mapping[str, Floats]) -> Possibilities:
    """What the shares leave over belongs to the most common level, which is how a gap is read."""
    rows = np.flatnonzero(predictors.categories[name].missing)
    some, chances = predictors.take(rows), np.array([share[rows] for share in shares.values()])
    total = sum(chances)

    def cases() -> Iterator[tuple[Floats, Predictors]]:
        yield np.maximum(1 - total, 0), some
        for level, chance in zip(shares, chances / np.maximum(total, 1), strict=True):
            known = Categories(np.zeros(len(rows), np.intp), (level,))
            yield chance, replace(some, categories=some.categories | {name: known})

    return Possibilities(rows, cases())


def _patched(column: Floats, rows: Ints, values: Floats) -> Floats:
    column = column.copy()
    column[rows] = values
    return column
