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
    original: Ints | None = None
    """Shared by the copies of a row, in a resample."""
    time: Floats | None = None
    known: Floats | None = None
    """When the row's label may first be used."""
    evidence: Floats | None = None
    """For a time to an event, two columns: the follow-up after which the row shows an event by the horizon,
    and after which it has reached the horizon; NaN if it never does. A risk needs some rows of each kind."""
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
        time, known, evidence = (
            None if each is None else each[positions] for each in (self.time, self.known, self.evidence)
        )
        strata = np.zeros_like(positions) if self.strata_leak else self.strata[positions]
        return Rows(strata, recoded(self.site), recoded(self.patient), original, time, known, evidence)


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
