"""The design for models that learn nothing, and so need no row held out."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from sitefold.arrays import Bools
from sitefold.designs.folds import Fold
from sitefold.designs.rule import holds_out_sites
from sitefold.notes.design import Lack, Unused


@dataclass(frozen=True, eq=False)
class Unsplit:
    """One fold, which tests every `kept` row. They are its training rows too, for the baseline's sake.

    The `target` says only what the intervals are for.
    """

    kept: Bools
    target: str
    untested: dict[Unused | Lack, int] = field(default_factory=dict)
    repeats = 1
    temporal = False

    @property
    def holds_out_sites(self) -> bool:
        return holds_out_sites(self.target)

    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: int) -> Fold:
        return Fold("", 0, self.kept, np.flatnonzero(self.kept), {})

    def __iter__(self) -> Iterator[Fold]:
        yield self[0]

    def final_rows(self) -> Bools:
        return self.kept
