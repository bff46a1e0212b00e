"""The values of a column that a training set has often enough to rely on."""

from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from sitefold.arrays import Floats, Ints
from sitefold.columns.labels import Categories
from sitefold.headcount import Headcount

OTHER = "(other)"
"""The level that stands for all the rare ones."""
NO_ROWS = np.empty(0, np.intp)
_FEW = 20
_GLANCE = 200


class Levels(NamedTuple):
    """`kept` ends with OTHER if `pooled`."""

    kept: tuple[str, ...]
    most_common: str
    pooled: bool


class CountedColumn:
    """A category's rows by level, counted once, so that leaving rows out needs no new count."""

    def __init__(self, column: Categories, headcount: Headcount) -> None:
        self._column, self._headcount = column, headcount
        self._counts = count_levels(column.codes, len(column.levels))

    def counts(self, without: Ints) -> Ints:
        return self._counts - count_levels(self._column.codes[without], len(self._counts))

    def levels(self, without: Ints = NO_ROWS) -> Levels:
        """Rare levels are pooled if there are enough patients in the pool, and are otherwise left out."""
        codes, labels, counts = self._column.codes, self._column.levels, self.counts(without)
        common = self._headcount.enough(codes, counts, without)
        if not common.any():
            return Levels((OTHER,), OTHER, True)
        kept, pooled = tuple(compress(labels, common)), False
        if rare_rows := int(counts[~common].sum()):
            in_pool = np.append(np.where(common, -1, 0), -1)[codes]
            pooled = bool(self._headcount.enough(in_pool, np.array([rare_rows]), without)[0])
        if pooled:
            kept = (*(level for level in kept if level != OTHER), OTHER)
        return Levels(kept, labels[int((counts * common).argmax())], pooled)


class DiscreteColumn:
    """A column of numbers that may hold only a few distinct values, such as codes or a score."""

    def __init__(self, values: Floats, headcount: Headcount) -> None:
        self._values, self._headcount = values, headcount

    def few_values(self, without: Ints) -> tuple[float, ...]:
        """Those that enough of the other rows' patients have, in order; none if the column has many."""
        head = self._values[: len(without) + _GLANCE]
        head = np.delete(head, without[without < len(head)])[:_GLANCE]
        if len(np.unique(head[~np.isnan(head)])) > _FEW:
            return ()
        codes, distinct, totals = self._coded
        counts = totals - count_levels(codes[without], len(distinct))
        if np.count_nonzero(counts) > _FEW:
            return ()
        return tuple(distinct[self._headcount.enough(codes, counts, without)].tolist())

    @cached_property
    def _coded(self) -> tuple[Ints, Floats, Ints]:
        codes, distinct = pd.factorize(self._values, sort=True)
        return codes, distinct, count_levels(codes, len(distinct))


def count_levels(codes: Ints, n_levels: int) -> Ints:
    return np.bincount(codes + 1, minlength=n_levels + 1)[1:]


def is_level(column: Categories, level: str, missing: float) -> Floats:
    """1 in the rows that have the level, and 0 in those that have another."""
    return np.array([*(each == level for each in column.levels), missing], np.float64)[column.codes]
