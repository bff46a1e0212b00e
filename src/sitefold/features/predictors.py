"""Reading the columns of a formula, and the checks on using them as predictors."""

from collections.abc import Callable

from sitefold.arrays import Ints
from sitefold.columns.labels import Categories
from sitefold.columns.numbers import Numbers
from sitefold.errors import InputError, choices
from sitefold.features.formula import Formula
from sitefold.features.formula_terms import Column, IsLevel, leaves
from sitefold.study.rows import Predictors

Read = Callable[[str, bool | None], Numbers | Categories]


def read_predictors(formula: Formula, read: Read, rows: Ints) -> Predictors:
    """Read each column as the formula uses it. A bare column's own content decides."""
    predictors = Predictors({}, {}, rows)
    for factor in formula.factors:
        for leaf in leaves(factor.expression):
            if leaf.name in formula.indicators:
                continue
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
    add_indicators(formula, predictors, lambda name: read(name, None))
    for name in formula.columns:
        if predictors.missing(name).all():
            raise InputError(f"Predictor {name!r} has no values. Remove it from the formula.")
    return predictors


def add_indicators(
    formula: Formula, predictors: Predictors, read: Callable[[str], Numbers | Categories]
) -> None:
    """The values of `isna`. `read` serves for a column that is no predictor itself."""
    for name, source in formula.indicators.items():
        missing = predictors.missing(source) if source in formula.columns else read(source).missing
        predictors.numbers[name] = missing.astype(float)


def _check_levels(name: str, column: Categories, named: str | None) -> None:
    if named is not None and named not in column.levels:
        raise InputError(f"Predictor {name!r} has no category {named!r}. {choices(named, column.levels)}")
