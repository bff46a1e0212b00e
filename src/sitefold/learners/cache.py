"""What the training sets of one run share, so that a fold costs a mask and a few steps, and no copy.

Nothing here decides what a model may learn. A fit to all rows is only where a fold's fit starts.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sitefold.features.encoder import Encoder
from sitefold.features.formula import Formula
from sitefold.headcount import Headcount
from sitefold.models.fit import Fit
from sitefold.models.sample import Sample
from sitefold.outcomes.methods import Fitter
from sitefold.study.rows import Rows


@dataclass(frozen=True, eq=False)
class Specification:
    """What a model may use: its terms, the level whose clusters have effects, and the fewest patients in a category."""

    formula: Formula
    cluster: str | None = None
    min_cell: int = 1


@dataclass
class WholeFits:
    """All the rows under one specification: their matrix, and the fits to them."""

    rows: Rows
    specification: Specification
    fits: dict[Fitter, Fit] = field(default_factory=dict)

    @cached_property
    def headcount(self) -> Headcount:
        return Headcount(self.specification.min_cell, self.rows.codes("patient"))

    @cached_property
    def encoder(self) -> Encoder:
        formula = self.specification.formula
        return Encoder(formula, self.rows.predictors.only(formula.columns), self.headcount)

    @cached_property
    def sample(self) -> Sample:
        return self.rows.outcome.sample(self.encoder.matrix, self.rows.codes(self.specification.cluster))


class Cache:
    """`inference` says whether a fit to all the rows needs standard errors."""

    def __init__(self, rows: Rows, inference: bool = True) -> None:
        self.rows, self.inference = rows, inference
        self._wholes: dict[Specification, WholeFits] = {}

    def __getitem__(self, specification: Specification) -> WholeFits:
        return self._wholes.setdefault(specification, WholeFits(self.rows, specification))

    def __reduce__(self) -> tuple[Any, ...]:
        """Workers rebuild the matrices; that is cheaper than sending them."""
        return Cache, (self.rows, self.inference)

    def release(self) -> None:
        """Free the matrices, which are the largest thing in memory. They are built again if they are needed."""
        self._wholes.clear()
