"""Sums and means by group."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sitefold.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Groups:
    """A code from 0 to `count` - 1 for each row. A group may have no rows."""

    codes: Ints
    count: int

    @cached_property
    def sizes(self) -> Floats:
        if self.count == 1:
            return np.array([float(len(self.codes))])
        return np.bincount(self.codes, minlength=self.count).astype(np.float64)

    def total(self, values: Floats | Bools) -> Floats:
        if self.count == 1:
            return np.array([values.sum()], dtype=np.float64)
        return np.bincount(self.codes, values, self.count).astype(np.float64, copy=False)

    def mean(self, values: Floats) -> Floats:
        return divide(self.total(values), self.sizes)

    def each_row(self, values: Floats) -> Floats:
        """Each row's copy of its group's value (0 if undefined), in a shape that broadcasts over rows."""
        values = np.where(np.isfinite(values), values, 0.0)
        return values if self.count == 1 else values[self.codes]

    def span(self, values: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest value in each group; +inf and -inf for an empty one."""
        least, greatest = np.full(self.count, np.inf), np.full(self.count, -np.inf)
        np.minimum.at(least, self.codes, values)
        np.maximum.at(greatest, self.codes, values)
        return least, greatest


def divide(numerator: Floats | float, denominator: Floats) -> Floats:
    """The quotient, or NaN where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def whole_numbers(counts: Floats) -> Floats | Ints:
    """Counts for a table: integers, unless they are undefined."""
    return counts if np.isnan(counts).any() else counts.astype(np.intp)
