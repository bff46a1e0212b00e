"""The little that a split needs to know about each row."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from sitefold.arrays import Floats, Ints, renumbered
from sitefold.designs.order import RowOrder
from sitefold.notes.design import Lack


@dataclass(frozen=True, eq=False)
class SplitKeys:
    """One entry a row in each array. Codes of sites and patients run from 0 without gaps."""

    strata: Ints
    order: RowOrder
    site: Ints | None = None
    patient: Ints | None = None
    time: Floats | None = None
    known: Floats | None = None
    """When the row's label may first be used."""
    evidence: Mapping[Lack, Floats] = field(default_factory=dict)
    """See `Outcome.evidence`."""
    site_names: tuple[str, ...] = ()
    strata_leak: bool = False
    """Whether the strata tell of more than a fold's training rows know, so that subsets must do without."""

    def __len__(self) -> int:
        return len(self.strata)

    def subset(self, positions: Ints) -> SplitKeys:
        """The rows at `positions`, which may repeat."""

        def recoded(codes: Ints | None) -> Ints | None:
            return None if codes is None else renumbered(codes[positions])

        time, known = (None if each is None else each[positions] for each in (self.time, self.known))
        evidence = {lack: needed[positions] for lack, needed in self.evidence.items()}
        strata = np.zeros_like(positions) if self.strata_leak else self.strata[positions]
        return SplitKeys(
            strata,
            self.order.subset(positions),
            recoded(self.site),
            recoded(self.patient),
            time,
            known,
            evidence,
        )
