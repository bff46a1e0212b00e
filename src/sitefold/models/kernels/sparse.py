"""Sums of products of columns that are nearly all zeros, at a cost that follows the cells that are not."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from sitefold.arrays import Floats, Ints

_FEWEST_COLUMNS = 64
_MOST_FILLED = 1 / 16
_GLANCE = 256


@dataclass(frozen=True, eq=False)
class MostlyZeros:
    """`rare` has the columns at the first of `places`, and `dense` the others. Both have a line for each."""

    rare: Any
    dense: Floats
    places: Ints

    @classmethod
    def of(cls, columns: Sequence[Floats], n: int) -> Self | None:
        """None if too few columns are such."""

        def are_rare(some: Sequence[Floats], rows: int) -> list[bool]:
            return [int(np.count_nonzero(column[:rows])) <= _MOST_FILLED * rows for column in some]

        if len(columns) < _FEWEST_COLUMNS or not any(
            are_rare(columns[:: _FEWEST_COLUMNS // 2], min(n, _GLANCE))
        ):
            return None
        if (is_rare := np.array(are_rare(columns, n))).sum() < _FEWEST_COLUMNS:
            return None
        from scipy.sparse import csr_array

        rare, dense = np.flatnonzero(is_rare).tolist(), np.flatnonzero(~is_rare).tolist()
        rows = [np.flatnonzero(columns[j][:n] != 0) for j in rare]
        values = np.concatenate([columns[j][own] for j, own in zip(rare, rows, strict=True)])
        lines = csr_array((values, np.concatenate(rows), np.cumsum([0, *map(len, rows)])), (len(rare), n))
        return cls(lines, np.array([columns[j][:n] for j in dense]).reshape(-1, n), np.array(rare + dense))

    @cached_property
    def _by_row(self) -> Any:
        return self.rare.T.tocsr()

    def times(self, coef: Floats) -> Floats:
        rare, dense = np.split(coef[self.places], [self.rare.shape[0]])
        return np.asarray(self._by_row @ rare + dense @ self.dense)

    def dot(self, values: Floats) -> Floats:
        sums = np.empty(len(self.places))
        sums[self.places] = np.append(self.rare @ values, self.dense @ values)
        return sums

    def gram(self, weights: Floats) -> Floats:
        """X' diag(weights) X."""
        rare, dense = np.split(self.places, [self.rare.shape[0]])
        gram, weighted = np.zeros((len(self.places),) * 2), (self.dense * weights).T
        scaled = self.rare.copy()
        scaled.data *= weights[scaled.indices]
        among = (scaled @ self._by_row).tocoo()
        gram[rare[among.row], rare[among.col]] = among.data
        gram[np.ix_(rare, dense)] = across = self.rare @ weighted
        gram[np.ix_(dense, rare)], gram[np.ix_(dense, dense)] = across.T, self.dense @ weighted
        return gram
