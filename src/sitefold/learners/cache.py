"""What the training sets of one run share, so that a fold costs a mask and a few steps, and no copy.

Nothing here decides what a model may learn. A fit to all rows is only where a fold's fit starts.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from sitefold.arrays import Ints
from sitefold.columns.block import selected
from sitefold.features.encoder import Encoder
from sitefold.features.encoding import Encoding
from sitefold.features.formula import Formula
from sitefold.headcount import Headcount
from sitefold.imputation.imputations import Imputations
from sitefold.models.fit import Fit
from sitefold.models.sample import Layout, Sample
from sitefold.outcomes.methods import Fitter
from sitefold.study.rows import Predictors, Rows


class GroupLevel(NamedTuple):
    """A grouping that a formula names: its key among the rows' clusters, its column, and that column's role, if any."""

    key: str
    column: str
    role: str | None


@dataclass(frozen=True, eq=False)
class Specification:
    """What a model may use: its terms, the level whose clusters have effects, and the fewest patients in a category."""

    formula: Formula
    cluster: str | None = None
    min_cell: int = 1
    other_readings: frozenset[tuple[str, str]] = frozenset()
    """Columns that only another formula of the run reads as "numbers", or as "categories"."""
    levels: tuple[GroupLevel, ...] = ()
    """Of the formula's random effects, the outer first. `cluster` is then the last one's key."""
    slopes: tuple[str, ...] = ()
    """The labels of the terms with random slopes."""

    @property
    def outer(self) -> str | None:
        return self.levels[0].key if len(self.levels) > 1 else None

    @property
    def groupings(self) -> tuple[GroupLevel, ...]:
        """`levels`; or else the declared role, whose column is left empty."""
        return self.levels or (() if self.cluster is None else (GroupLevel(self.cluster, "", self.cluster),))

    @property
    def named_levels(self) -> tuple[GroupLevel, ...]:
        """Those whose clusters a saved model may know: not patients, or anything within them."""
        return tuple(takewhile(lambda level: level.role != "patient", self.groupings))

    def layout(self, rows: Rows, encoding: Encoding, which: Ints | slice = slice(None)) -> Layout:
        return Layout(
            rows.codes(self.outer, which),
            encoding.places(self.slopes),
            encoding.offsets,
            encoding.strata,
            encoding.later,
        )

    def own(self, predictors: Predictors) -> Predictors:
        own = predictors.only(self.formula.columns)
        if not self.other_readings:
            return own
        numbers = selected(
            own.numbers, [name for name in own.numbers if (name, "numbers") not in self.other_readings]
        )
        categories = {
            name: each
            for name, each in own.categories.items()
            if (name, "categories") not in self.other_readings
        }
        return replace(own, numbers=numbers, categories=categories)


@dataclass
class WholeFits:
    """All the rows under one specification: their matrix, their gaps, and the fits to them."""

    rows: Rows
    specification: Specification
    fits: dict[tuple[Fitter, bool], Fit] = field(default_factory=dict)
    _batches: dict[int, Imputations] = field(default_factory=dict)
    _locks: dict[int, threading.Lock] = field(default_factory=dict)

    def imputations(self, batch: int, make: Callable[[], Imputations]) -> Imputations:
        """Made once for all the folds of a batch."""
        with self._locks.setdefault(batch, threading.Lock()):
            if batch not in self._batches:
                self._batches[batch] = make()
        return self._batches[batch]

    @cached_property
    def gaps(self) -> dict[str, Ints]:
        """The rows without a value, for each column that has any."""
        predictors, gappy = self.rows.predictors, set(self.rows.predictors.gappy)
        return {
            name: np.flatnonzero(predictors.missing(name))
            for name in self.specification.formula.columns
            if name in gappy
        }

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
        rows, layout = self.rows, self.specification.layout(self.rows, self.encoder.whole)
        return rows.outcome.sample(self.encoder.matrix, rows.codes(self.specification.cluster), layout=layout)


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
