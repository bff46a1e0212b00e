"""From predictors to the columns of a model, with everything learnt from the training rows alone."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from itertools import product
from typing import TypeVar

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.columns.labels import Categories
from sitefold.errors import InputError, counted
from sitefold.features.bases import RankedColumn, basis, basis_width, describe_basis, learn_constants
from sitefold.features.formula import MAX_COLUMNS, Formula, Term, parse_formula
from sitefold.features.formula_terms import Column, Factor, IsLevel, evaluate, leaves
from sitefold.study.rows import Predictors

MAX_CELLS = 2_000_000_000
_LARGEST = 1e150  # Sums of squares of anything larger overflow.
NO_ROWS = np.empty(0, np.intp)

Part = TypeVar("Part")
_parsed = lru_cache(maxsize=16)(parse_formula)


@dataclass(frozen=True)
class Encoding:
    """What was learnt about the predictors.

    A missing number becomes its training median. A missing category, or one that training never saw,
    becomes the most common one. A term of a number that training never saw at all (`unobserved`) is zero.
    Interactions without their margins are coded as R codes them if `margins_as_r`, which format 1 lacked.
    """

    formula: str
    medians: dict[str, float]
    levels: dict[str, tuple[str, ...]]
    most_common: dict[str, str]
    constants: dict[str, tuple[float, ...]]
    unobserved: tuple[str, ...] = ()
    margins_as_r: bool = False

    @property
    def parsed(self) -> Formula:
        return _parsed(self.formula)

    def names(self) -> list[str]:
        return [name for term in self.parsed.terms for name in self.term_names(term)]

    def term_names(self, term: Term) -> list[str]:
        return [":".join(parts) for parts in self._cross(term, self._names)]

    def definitions(self) -> list[str]:
        """Each column as arithmetic on the predictors. A comparison counts 1 if true and 0 if not."""
        return [
            parts[0] if len(parts) == 1 else " * ".join(f"({part})" for part in parts)
            for term in self.parsed.terms
            for parts in self._cross(term, self._definitions)
        ]

    def width(self, term: Term) -> int:
        return math.prod(len(self._names(factor, term)) for factor in term)

    def matrix(self, predictors: Predictors) -> Floats:
        if predictors.encoded is not None and predictors.encoded.encoding == self:
            return predictors.encoded.matrix
        terms = self.parsed.terms
        matrix = np.empty((len(predictors), sum(map(self.width, terms))), order="F")
        for j, column in enumerate(column for term in terms for column in self.columns(term, predictors)):
            matrix[:, j] = column
        return matrix

    def columns(self, term: Term, predictors: Predictors) -> Iterator[Floats]:
        for parts in self._cross(term, lambda factor, _: self._values(factor, term, predictors)):
            with np.errstate(all="ignore"):
                column = reduce(np.multiply, parts)
            if len(term) > 1 or term[0].transform not in (None, "C"):
                _check_finite(":".join(factor.label for factor in term), column, predictors)
            yield column

    def typical_row(self) -> Predictors:
        """One made-up row, with every median and most common category."""
        categories = {
            name: Categories(np.zeros(1, np.intp), (level,)) for name, level in self.most_common.items()
        }
        return Predictors(
            {name: np.array([x]) for name, x in self.medians.items()}, categories, np.ones(1, np.intp)
        )

    def filled(self, name: str, predictors: Predictors) -> Floats:
        values = predictors.numbers[name]
        gaps = np.isnan(values)
        return np.where(gaps, self.medians[name], values) if gaps.any() else values

    def codes(self, name: str, predictors: Predictors) -> Ints:
        """Each row's place in `levels[name]`."""
        column = predictors.categories[name]
        place = {level: code for code, level in enumerate(self.levels[name])}
        common = place[self.most_common[name]]
        return np.array([*(place.get(level, common) for level in column.levels), common])[column.codes]

    @staticmethod
    def _cross(term: Term, parts: Callable[[Factor, Term], list[Part]]) -> Iterator[tuple[Part, ...]]:
        return product(*(parts(factor, term) for factor in term))

    def category(self, factor: Factor) -> str | None:
        column = factor.expression
        if isinstance(column, Column) and (factor.transform == "C" or column.name not in self.medians):
            return column.name
        return None

    def _has_no_reference(self, factor: Factor, term: Term) -> bool:
        if self.margins_as_r:
            return len(term) > 1 and (term, factor) in self.parsed.unreferenced
        rest = set(term) - {factor}
        return bool(rest) and not factor.is_comparison and rest not in map(set, self.parsed.terms)

    def _is_anchored(self, factor: Factor) -> bool:
        return self.margins_as_r and factor in self.parsed.anchored

    def _has_both_sides(self, factor: Factor, term: Term) -> bool:
        return factor.is_comparison and self._has_no_reference(factor, term)

    def _coded_levels(self, name: str, factor: Factor, term: Term) -> list[str]:
        """All levels but the reference; all of them in an interaction whose other part is not a term."""
        if self._has_no_reference(factor, term):
            return list(self.levels[name])
        reference = dict(factor.settings).get("reference")
        reference = reference if reference in self.levels[name] else self.levels[name][0]
        return [level for level in self.levels[name] if level != reference]

    def _names(self, factor: Factor, term: Term) -> list[str]:
        if name := self.category(factor):
            return [f"{name}[{level}]" for level in self._coded_levels(name, factor, term)]
        if self._has_both_sides(factor, term):
            return [f"{factor.label}[{side}]" for side in ("FALSE", "TRUE")]
        width = basis_width(factor, self.constants[factor.label]) if factor.transform else 1
        return [factor.label] if width == 1 else [f"{factor.label}[{j + 1}]" for j in range(width)]

    def _definitions(self, factor: Factor, term: Term) -> list[str]:
        if name := self.category(factor):
            return [f"{name} == {level!r}" for level in self._coded_levels(name, factor, term)]
        if self._has_both_sides(factor, term):
            return [f"1 - ({factor.argument})", factor.argument]
        if factor.transform is None:
            return [factor.argument]
        x = factor.argument if isinstance(factor.expression, Column) else f"({factor.argument})"
        return list(describe_basis(factor, self.constants[factor.label], x, self._is_anchored(factor)))

    def _values(self, factor: Factor, term: Term, predictors: Predictors) -> list[Floats]:
        if name := self.category(factor):
            codes, levels = self.codes(name, predictors), self._coded_levels(name, factor, term)
            return [(codes == self.levels[name].index(level)).astype(np.float64) for level in levels]

        def read(leaf: Column | IsLevel) -> Floats:
            if isinstance(leaf, Column):
                return self.filled(leaf.name, predictors)
            return np.equal(self.levels[leaf.name], leaf.level).astype(float)[
                self.codes(leaf.name, predictors)
            ]

        values = evaluate(factor.expression, read)
        if any(leaf.name in self.unobserved for leaf in leaves(factor.expression)):
            values = np.zeros(len(predictors))
        _check_finite(factor.label, values, predictors)
        if factor.transform:
            with np.errstate(all="ignore"):
                return basis(factor, self.constants[factor.label], values, self._is_anchored(factor))
        return [1 - values, values] if self._has_both_sides(factor, term) else [values]


class Encoder:
    """Learns encodings from subsets of one set of rows, and rebuilds only the columns that a subset changes."""

    def __init__(self, formula: Formula, predictors: Predictors) -> None:
        self.predictors = predictors
        self._gappy = {name: RankedColumn(x) for name, x in predictors.numbers.items() if np.isnan(x).any()}
        self._counts = {name: _counts(column, slice(None)) for name, column in predictors.categories.items()}
        self._learnt = {
            factor: RankedColumn(evaluate(factor.expression, self._observed))
            for factor in formula.factors
            if factor.transform not in (None, "C")
        }
        complete = {
            name: float(np.median(x)) for name, x in predictors.numbers.items() if name not in self._gappy
        }
        self.whole = self._learn(Encoding(formula.text, complete, {}, {}, {}, margins_as_r=True), NO_ROWS)
        self._widths = [self.whole.width(term) for term in self.whole.parsed.terms]
        self._rebuilt: dict[Term, tuple[list[object], list[Floats]]] = {}
        _check_size(len(predictors), sum(self._widths))

    @cached_property
    def matrix(self) -> Floats:
        """The columns under the encoding learnt from all rows."""
        return self.whole.matrix(self.predictors)

    def learn(self, rows: Bools) -> Encoding:
        """The encoding of these rows. A column without gaps keeps the median of all rows, which no row uses."""
        if not (self._gappy or self._counts or self._learnt):
            return self.whole
        return self._learn(self.whole, np.flatnonzero(~rows))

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
        for term, start in zip(self.whole.parsed.terms, np.cumsum([0, *self._widths]).tolist(), strict=False):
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
        column = self.predictors.categories[leaf.name]
        return np.append(np.equal(column.levels, leaf.level), np.nan)[column.codes]

    def _learn(self, known: Encoding, without: Ints) -> Encoding:
        levels, most_common = {}, {}
        for name, column in self.predictors.categories.items():
            counts = self._counts[name] - _counts(column, without)
            most_common[name] = column.levels[int(counts.argmax())]
            seen = tuple(level for level, count in zip(column.levels, counts.tolist(), strict=True) if count)
            levels[name] = seen or (most_common[name],)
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
            levels=levels,
            most_common=most_common,
            constants=constants,
            unobserved=unobserved,
        )


def _counts(column: Categories, rows: Ints | slice) -> Ints:
    return np.bincount(column.codes[rows] + 1, minlength=len(column.levels) + 1)[1:]


def _state(encoding: Encoding, term: Term) -> list[object]:
    names = [leaf.name for factor in term for leaf in leaves(factor.expression)]
    return [
        *(encoding.constants.get(factor.label) for factor in term),
        *(
            (encoding.medians.get(name), encoding.most_common.get(name), name in encoding.unobserved)
            for name in names
        ),
    ]


def _check_finite(label: str, values: Floats, predictors: Predictors) -> None:
    if not -_LARGEST < values.min(initial=0) <= values.max(initial=0) < _LARGEST:
        bad = np.flatnonzero(~(np.abs(values) < _LARGEST))
        raise InputError(
            f"{label} is infinite or undefined in {counted(len(bad), 'row')}, first in row "
            f"{predictors.rows[bad[0]]}. Change the term, for instance log(x) to log(x + 1), or mark "
            "those values as missing."
        )


def _check_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"The formula makes {counted(columns, 'column')} for {counted(rows, 'row')}. The limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Use fewer interactions or categories."
        )
