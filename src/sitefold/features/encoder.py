"""Learning an encoding from training rows alone."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.columns.block import in_blocks
from sitefold.errors import InputError, counted
from sitefold.features.bases import RankedColumn, learn_constants
from sitefold.features.encoding import Encoding
from sitefold.features.formula import MAX_COLUMNS, Formula, Term
from sitefold.features.formula_terms import Column, IsLevel, evaluate, leaves
from sitefold.features.iterative import Imputed
from sitefold.features.levels import NO_ROWS, CountedColumn, DiscreteColumn, is_level
from sitefold.headcount import NO_MINIMUM, Headcount
from sitefold.study.rows import Predictors

MAX_CELLS = 2_000_000_000


class Encoder:
    """Learns encodings from subsets of one set of rows, and rebuilds only the columns that a subset changes."""

    def __init__(self, formula: Formula, predictors: Predictors, headcount: Headcount = NO_MINIMUM) -> None:
        self.predictors, numbers = predictors, predictors.numbers
        self._gappy = {name: RankedColumn(numbers[name]) for name in predictors.gappy if name in numbers}
        self._counts = {name: CountedColumn(each, headcount) for name, each in predictors.categories.items()}
        imputed = predictors.gaps if isinstance(predictors, Imputed) else {}
        discrete = {
            name: DiscreteColumn(
                np.where(imputed[name], np.nan, numbers[name]) if name in imputed else numbers[name],
                headcount,
            )
            for name in filter(formula.transformed.__contains__, numbers)
        }
        self._discrete = {
            name: each for name, each in discrete.items() if name in self._gappy or name in imputed
        }
        self._learnt = {
            factor: RankedColumn(evaluate(factor.expression, self._observed))
            for factor in formula.derived_factors
            if factor.transform not in (None, "C")
        }
        complete = {
            name: median
            for names, cells in in_blocks(numbers)
            for name, median in zip(names, _medians(cells), strict=True)
            if name not in self._gappy
        }
        few_values = _few_values(
            {n: each for n, each in discrete.items() if n not in self._discrete}, NO_ROWS
        )
        self._fixed = Encoding(formula.text, complete, {}, {}, {}, margins_as_r=True, few_values=few_values)
        self.whole = self._learn(NO_ROWS)
        self._rebuilt: dict[Term, tuple[list[object], list[Floats]]] = {}

    @cached_property
    def matrix(self) -> Floats:
        """The columns under the encoding learnt from all rows."""
        check_cells(len(self.predictors), self.whole.starts[-1])
        return self.whole.matrix(self.predictors)

    @property
    def has_matrix(self) -> bool:
        """Whether some model has needed it."""
        return "matrix" in vars(self)

    def learn(self, rows: Bools) -> Encoding:
        """The encoding of these rows. A column without gaps keeps the fill-in values of all rows, which no row uses."""
        if not (self._gappy or self._counts or self._learnt or self._discrete):
            return self.whole
        encoding = self._learn(np.flatnonzero(~rows))
        return self.whole if encoding == self.whole else encoding

    def rare_levels(self, encoding: Encoding, rows: Bools | None) -> dict[str, int]:
        """By column, how many levels these rows have that their `encoding` does not name."""
        unnamed = {
            name: [level not in encoding.level_codes[name] for level in column.levels]
            for name, column in self.predictors.categories.items()
            if not set(column.levels) <= set(encoding.levels[name])
        }
        without = np.flatnonzero(~rows) if unnamed and rows is not None else NO_ROWS
        rare = {
            name: np.count_nonzero(self._counts[name].counts(without)[each]) for name, each in unnamed.items()
        }
        return {name: int(count) for name, count in rare.items() if count}

    def changes(self, encoding: Encoding) -> dict[int, Floats] | None:
        """The columns of `matrix` that differ under `encoding`; None if it has other columns altogether."""
        if encoding == self.whole:
            return {}
        if encoding.levels != self.whole.levels or any(
            len(constants) != len(self.whole.constants[label])
            for label, constants in encoding.constants.items()
        ):
            return None
        changed: dict[int, Floats] = {}
        formula = self.whole.parsed
        for term, name, start in zip(formula.terms, formula.bare, self.whole.starts, strict=False):
            if name and name not in self._gappy and name not in self._counts:
                continue
            state = _state(encoding, term)
            if state != _state(self.whole, term):
                last = self._rebuilt.get(term)
                if last is None or last[0] != state:
                    last = self._rebuilt[term] = state, list(encoding.columns(term, self.predictors))
                changed.update(enumerate(last[1], start))
        return changed

    def _observed(self, leaf: Column | IsLevel) -> Floats:
        if isinstance(leaf, Column):
            return self.predictors.numbers[leaf.name]
        return is_level(self.predictors.categories[leaf.name], leaf.level, np.nan)

    def _learn(self, without: Ints) -> Encoding:
        known, levels = self._fixed, {name: column.levels(without) for name, column in self._counts.items()}
        medians = {name: float(column.quantiles([0.5], without)[0]) for name, column in self._gappy.items()}
        unobserved = tuple(name for name, column in self._gappy.items() if column.is_empty(without))
        with np.errstate(all="ignore"):  # An infinite term is refused when its columns are built.
            constants = {
                factor.label: learn_constants(factor, column, without, factor in known.parsed.anchored)
                for factor, column in self._learnt.items()
            }
        return replace(
            known,
            medians=known.medians | medians,
            levels={name: found.kept for name, found in levels.items()},
            most_common={name: found.most_common for name, found in levels.items()},
            pooled=tuple(name for name, found in levels.items() if found.pooled),
            few_values=known.few_values | _few_values(self._discrete, without),
            constants=constants,
            unobserved=unobserved,
        )


def _medians(cells: Floats) -> list[float]:
    """Of each line. NumPy's own asks for two ranks at once, which loses its vectorised selection."""
    half = cells.shape[1] // 2
    parted = np.partition(cells, half)
    medians = parted[:, half] if cells.shape[1] % 2 else (parted[:, :half].max(axis=1) + parted[:, half]) / 2
    return list(medians.tolist())


def _few_values(columns: dict[str, DiscreteColumn], without: Ints) -> dict[str, tuple[float, ...]]:
    return {name: values for name, column in columns.items() if len(values := column.few_values(without)) > 1}


def _state(encoding: Encoding, term: Term) -> list[object]:
    names = [leaf.name for factor in term for leaf in leaves(factor.expression)]
    return [
        *(encoding.constants.get(factor.label) for factor in term),
        *(
            learnt.get(name)
            for learnt in (encoding.medians, encoding.most_common, encoding.few_values)
            for name in names
        ),
        *((name in encoding.unobserved, name in encoding.pooled) for name in names),
    ]


def check_cells(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"The predictors make {counted(columns, 'column')} for {counted(rows, 'row')}. The limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Use fewer predictors, interactions or categories."
        )
