"""The little that a split needs to know about each row."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sitefold.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Rows:
    """One entry a row in each array. Codes of sites and patients run from 0 without gaps."""

    strata: Ints
    site: Ints | None = None
    patient: Ints | None = None
    time: Floats | None = None
    known: Floats | None = None
    """When the row's label may first be used."""
    original: Ints | None = None
    """Shared by the copies of a row, in a resample."""
    site_names: tuple[str, ...] = ()
    strata_leak: bool = False
    """Whether the strata tell of more than a fold's training rows know, so that subsets must do without."""

    def __len__(self) -> int:
        return len(self.strata)

    def subset(self, positions: Ints) -> "Rows":
        """The rows at `positions`, which may repeat."""

        def recoded(codes: Ints | None) -> Ints | None:
            return None if codes is None else renumbered(codes[positions])

        original = recoded(self.original)
        if original is None and np.bincount(positions).max(initial=0) > 1:
            original = renumbered(positions)
        time, known = (None if times is None else times[positions] for times in (self.time, self.known))
        strata = np.zeros_like(positions) if self.strata_leak else self.strata[positions]
        return Rows(strata, recoded(self.site), recoded(self.patient), time, known, original)


def renumbered(codes: Ints) -> Ints:
    """The same grouping, in the same order, without unused codes."""
    numbers: Ints = np.cumsum(np.bincount(codes) > 0) - 1
    return numbers[codes]


def count_codes(codes: Ints) -> int:
    return int(codes.max(initial=-1)) + 1


def spanning(groups: Ints, others: NDArray[np.integer]) -> Bools:
    """For each group, whether its rows hold more than one value of `others`."""
    any_one = np.zeros(count_codes(groups), others.dtype)
    any_one[groups] = others
    spans = np.zeros(len(any_one), bool)
    spans[groups[any_one[groups] != others]] = True
    return spans


def among(codes: Ints, wanted: Ints, n_codes: int) -> Bools:
    """`np.isin` for codes, in linear time."""
    is_wanted = np.zeros(n_codes, bool)
    is_wanted[wanted] = True
    return is_wanted[codes]
