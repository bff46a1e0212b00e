"""Reading the columns of a formula, and the checks on using them as predictors."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from sitefold.arrays import Floats, Ints
from sitefold.columns.block import joined
from sitefold.columns.labels import Categories
from sitefold.columns.numbers import Numbers
from sitefold.errors import InputError, choices
from sitefold.features.formula import Formula
from sitefold.features.formula_terms import Column, IsLevel, leaves
from sitefold.study.rows import Predictors

Read = Callable[[str, bool | None], Numbers | Categories]


def read_predictors(formula: Formula, read: Read, rows: Ints, plain: Mapping[str, Floats] = {}) -> Predictors:
    """Read each column as the formula uses it. A bare column's own content decides. `plain` ones have been read."""
    numbers, categories = dict[str, Floats](), dict[str, Categories]()
    for factor in formula.factors:
        if factor.label in plain and factor.is_bare:
            continue
        for leaf in leaves(factor.expression):
            if leaf.name in formula.indicators:
                continue
            if factor.transform == "C" or isinstance(leaf, IsLevel):
                column = read(leaf.name, True)
            else:
                column = read(
                    leaf.name,
                    None if factor.transform is None and isinstance(factor.expression, Column) else False,
                )
            if isinstance(column, Numbers):
                numbers[leaf.name] = column.values
                continue
            _check_levels(leaf.name, column, leaf.level if isinstance(leaf, IsLevel) else None)
            _check_levels(leaf.name, column, dict(factor.settings).get("reference"))
            categories[leaf.name] = column
    predictors = Predictors(joined(plain, numbers), categories, rows)
    predictors = with_indicators(formula, predictors, lambda name: read(name, None))
    for name in predictors.gappy:
        if predictors.missing(name).all():
            raise InputError(f"Predictor {name!r} has no values. Remove it from the formula.")
    return predictors


def with_indicators(
    formula: Formula, predictors: Predictors, read: Callable[[str], Numbers | Categories]
) -> Predictors:
    """And the values of `isna`. `read` serves for a column that is no predictor itself."""
    indicators = {
        name: (predictors.missing(source) if source in formula.columns else read(source).missing).astype(
            float
        )
        for name, source in formula.indicators.items()
    }
    return replace(predictors, numbers=joined(predictors.numbers, indicators))


def _check_levels(name: str, column: Categories, named: str | None) -> None:
    if named is not None and named not in column.levels:
        raise InputError(f"Predictor {name!r} has no category {named!r}. {choices(named, column.levels)}")
