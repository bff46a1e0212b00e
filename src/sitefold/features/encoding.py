"""From predictors to the columns of a model."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial, reduce
from itertools import accumulate, compress, pairwise, product, starmap

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.columns.block import NumberBlock, selected, stacked
from sitefold.columns.labels import Categories
from sitefold.errors import InputError, counted
from sitefold.features.bases import basis, basis_width, describe_basis
from sitefold.features.formula import Formula, Term, parse_formula, term_label
from sitefold.features.formula_terms import Column, Factor, IsLevel, evaluate, leaves
from sitefold.features.levels import OTHER
from sitefold.features.mixtures import averaged
from sitefold.study.rows import Predictors

_LARGEST = 1e150  # Sums of squares of anything larger overflow.

_parsed = lru_cache(maxsize=16)(parse_formula)


@dataclass(frozen=True)
class Encoding:
    """What was learnt about the predictors.

    A missing number becomes its training median. A missing category becomes the most common one, and so does
    one that is not among `levels`, unless its column is `pooled`. A term of a number that training never saw at all
    (`unobserved`) is zero. A number that is filled in between two of its `few_values` counts as a mixture of them.
    Interactions without their margins are coded as R codes them if `margins_as_r`, which format 1 lacked.
    """

    formula: str
    medians: dict[str, float]
    levels: dict[str, tuple[str, ...]]
    most_common: dict[str, str]
    constants: dict[str, tuple[float, ...]]
    unobserved: tuple[str, ...] = ()
    margins_as_r: bool = False
    pooled: tuple[str, ...] = ()
    few_values: dict[str, tuple[float, ...]] = field(default_factory=dict)

    @property
    def parsed(self) -> Formula:
        return _parsed(self.formula)

    def names(self) -> list[str]:
        return [
            name
            for term, number in zip(self.parsed.terms, self.numeric, strict=True)
            for name in ([number] if number else self.term_names(term))
        ]

    @cached_property
    def numeric(self) -> list[str | None]:
        """For each term that is a column of numbers as it stands, that column's name."""
        return [name if name in self.medians else None for name in self.parsed.bare]

    @cached_property
    def starts(self) -> list[int]:
        """Where each term's columns begin in the matrix, and where the last ends."""
        widths = (
            1 if name else self.width(term)
            for term, name in zip(self.parsed.terms, self.numeric, strict=True)
        )
        return list(accumulate(widths, initial=0))

    @cached_property
    def level_codes(self) -> dict[str, dict[str, int]]:
        return {name: {level: code for code, level in enumerate(own)} for name, own in self.levels.items()}

    def term_names(self, term: Term) -> list[str]:
        return [":".join(parts) for parts in self._cross(term, self._names)]

    def definitions(self) -> list[str]:
        """Each column as arithmetic on the predictors. A comparison counts 1 if true and 0 if not."""
        return [
            parts[0] if len(parts) == 1 else " * ".join(f"({part})" for part in parts)
            for term, number in zip(self.parsed.terms, self.numeric, strict=True)
            for parts in (
                [(term[0].argument,)]
                if number
                else product(*(self._definitions(factor, term) for factor in term if factor.start is None))
            )
        ]

    def width(self, term: Term) -> int:
        return math.prod(len(self._names(factor, term)) for factor in term)

    def matrix(self, predictors: Predictors) -> Floats:
        if predictors.encoded is not None and predictors.encoded.encoding == self:
            return predictors.encoded.matrix
        terms, (places, names, others) = self.parsed.terms, self._layout
        if not isinstance(predictors.numbers, NumberBlock):
            places, names, others = [], [], range(len(terms))
        lines = self.filled_lines(names, predictors) if names else None
        if lines is not None and not others:
            return lines.T
        matrix = np.empty((len(predictors), self.starts[-1]), order="F")
        if lines is not None:
            matrix.T[places] = lines
        for index in others:
            for j, column in enumerate(self.columns(terms[index], predictors), self.starts[index]):
                matrix[:, j] = column
        return matrix

    @cached_property
    def _layout(self) -> tuple[list[int], list[str], Sequence[int]]:
        """The columns that need only their gaps filled, their names, and the places of the other terms."""
        special = {*self.few_values, *self.unobserved, None}
        plain = [name not in special for name in self.numeric]
        others = [index for index, is_plain in enumerate(plain) if not is_plain]
        return list(compress(self.starts, plain)), list(filter(None, compress(self.numeric, plain))), others

    def filled_lines(self, names: list[str], predictors: Predictors) -> Floats:
        """A line for each of these columns of numbers, with the medians in its gaps."""
        lines = stacked(predictors.numbers, names)
        if not -_LARGEST < lines.min(initial=0) <= lines.max(initial=0) < _LARGEST:
            np.copyto(lines, np.array([self.medians[name] for name in names])[:, None], where=np.isnan(lines))
            worst = int(np.abs(lines).max(axis=1).argmax())
            _check_finite(names[worst], lines[worst], predictors)
        return lines

    def columns(self, term: Term, predictors: Predictors) -> Iterator[Floats]:
        names = list(dict.fromkeys(leaf.name for factor in term for leaf in leaves(factor.expression)))
        for column in averaged(
            partial(self.unchecked, term), predictors, names, self.few_values, self.medians
        ):
            if len(term) > 1 or not self.category(term[0]):
                _check_finite(term_label(term), column, predictors)
            yield column

    @cached_property
    def spans(self) -> dict[Term, range]:
        """Each term's columns in the matrix."""
        return dict(zip(self.parsed.terms, starmap(range, pairwise(self.starts)), strict=True))

    def places(self, labels: Collection[str]) -> tuple[int, ...]:
        """The columns of the terms with these labels."""
        spans = self.spans if labels else {}
        return tuple(j for term, span in spans.items() if term_label(term) in labels for j in span)

    @cached_property
    def offsets(self) -> tuple[int, ...]:
        return self.places([term_label(term) for term in self.parsed.offsets])

    @cached_property
    def strata(self) -> tuple[int, ...]:
        return self.places([term_label(term) for term in self.parsed.strata])

    @cached_property
    def later(self) -> tuple[tuple[int, float], ...]:
        """The columns that act only after a time, with that time."""
        return tuple((j, time) for term, time in self.parsed.later.items() for j in self.spans[term])

    def product(self, predictors: Predictors, coefficients: Floats, terms: Iterable[Term]) -> Floats:
        """These terms' part of `matrix @ coefficients`, for predictors of any shapes that broadcast."""
        total = np.zeros(())
        with np.errstate(all="ignore"):
            for term in terms:
                for j, column in zip(self.spans[term], self.unchecked(term, predictors), strict=True):
                    total = total + coefficients[j] * column
        return total

    def column(self, index: int, predictors: Predictors) -> Floats:
        """One column, for predictors of any shapes that broadcast."""
        term, span = next(each for each in self.spans.items() if index in each[1])
        return list(self.unchecked(term, predictors))[index - span.start]

    def unchecked(self, term: Term, predictors: Predictors) -> Iterator[Floats]:
        """A term's columns, which may be undefined in places."""
        for parts in self._cross(term, lambda factor, _: self._values(factor, term, predictors)):
            with np.errstate(all="ignore"):
                column = reduce(np.multiply, parts)
            yield column

    def typical_row(self) -> Predictors:
        """One made-up row, with every median and most common category."""
        categories = {
            name: Categories(np.zeros(1, np.intp), (level,)) for name, level in self.most_common.items()
        }
        numbers = {name: np.array([x]) for name, x in self.medians.items()}
        return Predictors(selected(numbers, list(numbers)), categories, np.ones(1, np.intp))

    def filled(self, name: str, predictors: Predictors) -> Floats:
        values = predictors.numbers[name]
        gaps = np.isnan(values)
        return np.where(gaps, self.medians[name], values) if gaps.any() else values

    def codes(self, name: str, predictors: Predictors) -> Ints:
        """Each row's place in `levels[name]`."""
        column = predictors.categories[name]
        place = self.level_codes[name]
        common, other = place[self.most_common[name]], place[self.stand_in(name)]
        return np.array([*(place.get(level, other) for level in column.levels), common])[column.codes]

    def stand_in(self, name: str) -> str:
        """The level that a rare or unknown category is taken as."""
        return OTHER if name in self.pooled else self.most_common[name]

    @staticmethod
    def _cross[Part](term: Term, parts: Callable[[Factor, Term], list[Part]]) -> Iterator[tuple[Part, ...]]:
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
            return [self._level_definition(name, level) for level in self._coded_levels(name, factor, term)]
        if self._has_both_sides(factor, term):
            return [f"1 - ({factor.argument})", factor.argument]
        if factor.transform is None:
            return [factor.argument]
        x = factor.argument if isinstance(factor.expression, Column) else f"({factor.argument})"
        return list(describe_basis(factor, self.constants[factor.label], x, self._is_anchored(factor)))

    def _level_definition(self, name: str, level: str) -> str:
        if level == OTHER and name in self.pooled:
            return f"{name} not in {list(self.levels[name][:-1])!r}"
        return f"{name} == {level!r}"

    def _values(self, factor: Factor, term: Term, predictors: Predictors) -> list[Floats]:
        if name := self.category(factor):
            codes, levels = self.codes(name, predictors), self._coded_levels(name, factor, term)
            wanted = np.array([self.level_codes[name][level] for level in levels], np.intp)
            return list(np.equal.outer(wanted, codes).astype(np.float64))

        def read(leaf: Column | IsLevel) -> Floats:
            if isinstance(leaf, Column):
                return self.filled(leaf.name, predictors)
            return np.equal(self.levels[leaf.name], leaf.level).astype(float)[
                self.codes(leaf.name, predictors)
            ]

        values = evaluate(factor.expression, read)
        if any(leaf.name in self.unobserved for leaf in leaves(factor.expression)):
            values = np.zeros(len(predictors))
        if factor.transform:
            with np.errstate(all="ignore"):
                return basis(factor, self.constants[factor.label], values, self._is_anchored(factor))
        return [1 - values, values] if self._has_both_sides(factor, term) else [values]


def _check_finite(label: str, values: Floats, predictors: Predictors) -> None:
    if not -_LARGEST < values.min(initial=0) <= values.max(initial=0) < _LARGEST:
        bad = np.flatnonzero(~(np.abs(values) < _LARGEST))
        raise InputError(
            f"{label} is infinite or undefined in {counted(len(bad), 'row')}, first in row "
            f"{predictors.rows[bad[0]]}. Change the term, for instance log(x) to log(x + 1), or mark "
            "those values as missing."
        )
