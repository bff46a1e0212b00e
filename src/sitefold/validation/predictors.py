"""The columns that a formula reads, as arrays, and the checks on using them as predictors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.errors import InputError, choices, counted
from sitefold.study.columns import Categories, Numbers
from sitefold.study.formula import Formula
from sitefold.study.formula_terms import Column, IsLevel, leaves

Read = Callable[[str, bool | None], Numbers | Categories]


@dataclass(frozen=True)
class Predictors:
    """A column stands in both mappings where the formula uses it both ways."""

    numbers: dict[str, Floats]
    categories: dict[str, Categories]
    rows: Ints  # 1-based input rows, for messages

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Ints) -> Self:
        return type(self)(
            {name: values[rows] for name, values in self.numbers.items()},
            {name: replace(column, codes=column.codes[rows]) for name, column in self.categories.items()},
            self.rows[rows],
        )

    def columns(self) -> dict[str, Numbers | Categories]:
        return {**{name: Numbers(values) for name, values in self.numbers.items()}, **self.categories}

    def missing(self, name: str) -> Bools:
        return np.isnan(self.numbers[name]) if name in self.numbers else self.categories[name].codes < 0


def read_predictors(formula: Formula, read: Read, rows: Ints) -> Predictors:
    """Read each column as the formula uses it. A bare column's own content decides."""
    predictors = Predictors({}, {}, rows)
    for factor in formula.factors:
        for leaf in leaves(factor.expression):
            if factor.transform == "C" or isinstance(leaf, IsLevel):
                column = read(leaf.name, True)
            else:
                bare = factor.transform is None and isinstance(factor.expression, Column)
                column = read(leaf.name, None if bare else False)
            if isinstance(column, Numbers):
                predictors.numbers[leaf.name] = column.values
                continue
            _check_levels(leaf.name, column, leaf.level if isinstance(leaf, IsLevel) else None)
            _check_levels(leaf.name, column, dict(factor.settings).get("reference"))
            predictors.categories[leaf.name] = column
    for name in formula.columns:
        if predictors.missing(name).all():
            raise InputError(f"Predictor {name!r} has no values. Remove it from the formula.")
    return predictors


def _check_levels(name: str, column: Categories, named: str | None) -> None:
    levels, rows = len(column.levels), len(column.codes)
    if levels > max(rows // 2, 50):
        raise InputError(
            f"Predictor {name!r} has {counted(levels, 'category', 'categories')} in {counted(rows, 'row')}, "
            "like an id or free text. Remove it from the formula, or merge its categories."
        )
    if named is not None and named not in column.levels:
        raise InputError(f"Predictor {name!r} has no category {named!r}. {choices(named, column.levels)}")
