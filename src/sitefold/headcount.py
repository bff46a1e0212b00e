"""Whether enough patients share a value for it to be named, shown, or to have a coefficient."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from sitefold.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Headcount:
    """`patient` has each row's patient. Where none are declared, each row counts as one."""

    min_cell: int = 1
    patient: Ints | None = None

    def take(self, rows: Ints | Bools) -> Self:
        return self if self.patient is None else type(self)(self.min_cell, self.patient[rows])

    def enough(self, codes: Ints, counts: Ints, without: Ints | None = None) -> Bools:
        """For each code, whether `min_cell` patients have it. `counts` are its rows, less those in `without`."""
        enough = counts >= self.min_cell
        if self.patient is None:
            return enough
        # Most codes have more rows than so few patients could supply, and need no count.
        doubtful = enough & (counts <= (self.min_cell - 1) * self._most_rows)
        if not doubtful.any():
            return enough
        rows = np.append(doubtful, False)[codes]
        if without is not None:
            rows[without] = False
        patients = self.take(rows).patients(codes[rows], len(counts))
        return np.where(doubtful, patients >= self.min_cell, enough)

    def patients(self, codes: Ints, n_codes: int) -> Ints:
        """How many patients have each code. -1 is no code."""
        codes = codes + 1
        if self.patient is not None:
            codes = np.unique(self.patient * (n_codes + 1) + codes) % (n_codes + 1)
        return np.bincount(codes, minlength=n_codes + 1)[1:]

    def inner_range(self, values: Floats) -> tuple[float, float]:
        """The widest limits that `min_cell` patients reach on each side; the median, if there are too few."""
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        ends = []
        for rows in (order, order[::-1]):
            if self.patient is not None:
                rows = rows[np.sort(np.unique(self.patient[rows], return_index=True)[1])]
            ends.append(float(values[rows[: self.min_cell][-1]]))
        low, high = ends if ends[0] <= ends[1] else [float(np.nanmedian(values))] * 2
        return low, high

    @cached_property
    def fewest_rows(self) -> int:
        """Any this many rows belong to at least `min_cell` patients."""
        if self.patient is None or self.min_cell == 1:
            return self.min_cell
        return max(int(np.sort(np.bincount(self.patient))[1 - self.min_cell :].sum()) + 1, self.min_cell)

    @cached_property
    def _most_rows(self) -> int:
        return 1 if self.patient is None else int(np.bincount(self.patient).max(initial=1))


NO_MINIMUM = Headcount()
