"""What the training sets of one run share, so that a fold costs a mask and a few steps, and no copy.

Nothing here decides what a model may learn. A fit to all rows is only where a fold's fit starts.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from sitefold.arrays import Ints
from sitefold.features.encoder import Encoder
from sitefold.features.formula import Formula
from sitefold.headcount import Headcount
from sitefold.imputation.imputations import Imputations
from sitefold.models.fit import Fit
from sitefold.models.sample import Sample
from sitefold.outcomes.methods import Fitter
from sitefold.study.rows import Predictors, Rows


@dataclass(frozen=True, eq=False)
class Specification:
    """What a model may use: its terms, the level whose clusters have effects, and the fewest patients in a category."""

    formula: Formula
    cluster: str | None = None
    min_cell: int = 1
    other_readings: frozenset[tuple[str, str]] = frozenset()
    """Columns that only another formula of the run reads as "numbers", or as "categories"."""

    def own(self, predictors: Predictors) -> Predictors:
        own = predictors.only(self.formula.columns)
        for name, reading in self.other_readings:
            getattr(own, reading).pop(name, None)
        return own


@dataclass
class WholeFits:
    """All the rows under one specification: their matrix, their gaps, and the fits to them."""

    rows: Rows
    specification: Specification
    fits: dict[tuple[Fitter, bool], Fit] = field(default_factory=dict)
    _batches: dict[int, Imputations] = field(default_factory=dict)
    _locks: "dict[int, threading.Lock]" = field(default_factory=dict)

    def imputations(self, batch: int, make: Callable[[], Imputations]) -> Imputations:
        """Made once for all the folds of a batch."""
        with self._locks.setdefault(batch, threading.Lock()):
            if batch not in self._batches:
                self._batches[batch] = make()
        return self._batches[batch]

    @cached_property
    def gaps(self) -> dict[str, Ints]:
        """The rows without a value, for each column that has any."""
        found = {name: self.rows.predictors.missing(name) for name in self.specification.formula.columns}
        return {name: np.flatnonzero(missing) for name, missing in found.items() if missing.any()}

    @cached_property
    def headcount(self) -> Headcount:
        return Headcount(self.specification.min_cell, self.rows.codes("patient"))

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(
            self.specification.formula, self.specification.own(self.rows.predictors), self.headcount
        )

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
