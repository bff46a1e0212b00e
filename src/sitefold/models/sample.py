"""The data of a fit, arranged once so that many fits on subsets of its rows need no copy."""

import copy
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.compiled import in_threads
from sitefold.models.kernels.arranging import mark_varying, place, scatter
from sitefold.models.kernels.columns import Columns
from sitefold.models.kernels.memory import WIDTH, padded


@dataclass(frozen=True)
class Selection:
    """Some rows of a sample, in its arranged order."""

    keep: Bools  # padded with False
    counts: Ints  # rows in each cluster
    n: int
    total: float  # sum of the outcome
    dropped: Ints  # arranged positions of the other rows
    sampling: Floats | None = None  # padded weights, with a mean of 1 over these rows and 0 in the others

    @property
    def weights(self) -> Floats:
        if self.sampling is not None:
            return self.sampling[: len(self.keep) - WIDTH]
        return self.keep[:-WIDTH].astype(np.float64)

    def mean(self, values: Floats) -> float:
        """Of these rows' arranged values, by their weights."""
        if self.sampling is None:
            return float(values[: len(self.keep) - WIDTH].mean(where=self.keep[:-WIDTH]))
        return float((self.weights * values[: len(self.keep) - WIDTH]).sum()) / self.n


class Layout(NamedTuple):
    """Each row's outer cluster, where clusters nest; the columns with random slopes; and those that are offsets.

    For a time to an event, the columns that mark `strata`; and those that act only `later`, each with its time.
    """

    outer: Ints | None = None
    slopes: tuple[int, ...] = ()
    offsets: tuple[int, ...] = ()
    strata: tuple[int, ...] = ()
    later: tuple[tuple[int, float], ...] = ()


PLAIN = Layout()


class Course(NamedTuple):
    """What else is known of each row's follow-up: its late entry; which competing event ended it, from 1; its stratum.

    Where rows were split in time, each part has the row that is its `source`, and its `period`.
    """

    entry: Floats | None = None
    competing: Floats | None = None
    stratum: Ints | None = None
    source: Ints | None = None
    period: Ints | None = None

    def ended_by(self, cause: int) -> Floats:
        assert self.competing is not None
        return np.equal(self.competing, cause).astype(np.float64)


SIMPLE = Course()


class Sample:
    """Predictors without an intercept column, an outcome, and optionally cluster codes 0..k-1.

    `X`, `y`, `groups`, `offset` and `follow_up` are as given, and must be finite. The rest is one copy with
    the rows sorted by cluster: `terms` (a column of ones, then each predictor less `centre`), `outcome` and
    `shift` (the offset). Cluster j has rows `starts[j]` to `starts[j + 1]`.

    Nested clusters are numbered in the order of their `parent`. A column that is an offset joins `shift`, and its term
    is zeros. `weight` is for sampling, and above 0.
    """

    def __init__(
        self,
        X: Floats,
        y: Floats,
        groups: Ints | None = None,
        offset: Floats | None = None,
        follow_up: Floats | None = None,
        centred: bool = True,
        *,
        weight: Floats | None = None,
        layout: Layout = PLAIN,
        course: Course = SIMPLE,
    ) -> None:
        self._given, self.layout, self.course = X, layout, course
        self._replaced: dict[int, Floats] = {}
        self.y, self.groups, self.offset, self.follow_up = y, groups, offset, follow_up
        self.n, self.p = X.shape
        self.sizes = np.array([self.n]) if groups is None else np.bincount(groups)
        self.starts = np.zeros(len(self.sizes) + 1, np.intp)
        self.sizes.cumsum(out=self.starts[1:])
        self._position: Ints | None = None
        if groups is not None and (groups[1:] < groups[:-1]).any():
            self._position = np.array(groups, np.intp)
            place(self._position, self.starts.copy())
        # A rough median: unlike a mean, it is not dragged away from the data by an outlier.
        probe = np.sort(X[:: self.n // 32 + 1], axis=0)
        self.centre: Floats = probe[len(probe) // 2].astype(np.float64) if centred else np.zeros(self.p)

        self.slopes, self.offsets, self.parent = layout.slopes, layout.offsets, None
        self.centre[list(self.offsets)] = 0
        if layout.outer is not None:
            self.parent = np.zeros(len(self.sizes), np.intp)
            self.parent[groups] = layout.outer
            np.maximum.accumulate(self.parent, out=self.parent)
        block = padded(self.p + 2, self.n)
        block[0, : self.n] = 1
        self.terms = Columns.of(block[:-1], self.n)
        self._arrange_predictors()
        self.outcome = self.arrange(y, out=block[-1])
        self.shift = self._offset = None if offset is None else self.arrange(offset)
        self._offset_columns = {index: block[index + 1].copy() for index in self.offsets}
        if self.offsets:
            block[[index + 1 for index in self.offsets]] = 0
            self.shift = self._summed_offsets()
        self.weight, self._weight = weight, None if weight is None else self.arrange(weight)
        keep = np.zeros(self.n + WIDTH, bool)
        keep[: self.n] = True
        self.everything = Selection(
            keep, self.sizes, self.n, float(y.sum()), np.empty(0, np.intp), self._sampling(keep)
        )
        # Lets a fit recognise its own sample, or a variant of it, even in another process.
        self.origin = self.version = os.urandom(16)

    @cached_property
    def X(self) -> Floats:
        if not self._replaced:
            return self._given
        X = self._given.copy(order="F")
        for index, values in self._replaced.items():
            X[:, index] = values
        return X

    def with_columns(self, columns: Mapping[int, Floats]) -> Sample:
        """A sample with other values in some predictors, sharing everything else with this one."""
        if not columns:
            return self
        variant = copy.copy(self)
        variant.__dict__.pop("X", None)
        variant._replaced = {**self._replaced, **columns}
        arrays = list(self.terms.arrays)
        for index, values in columns.items():
            if index in self.offsets:
                variant._offset_columns = variant._offset_columns | {index: self.arrange(values)}
                variant.shift = variant._summed_offsets()
            else:
                arrays[index + 1] = self.arrange(values - self.centre[index])
        variant.terms = Columns(arrays, self.n)
        variant.version = os.urandom(16)
        return variant

    def with_course(self, y: Floats, course: Course, name: bytes) -> Sample:
        """With another status or course, and an `origin` that differs by `name`."""
        variant = copy.copy(self)
        variant.y, variant.course, variant.origin = y, course, self.origin + name
        variant.outcome = self.outcome if y is self.y else self.arrange(y)
        variant.everything = replace(self.everything, total=float(y.sum()))
        return variant

    def arranged(self, values: Any) -> Any:
        """As `arrange`, but of any type and without padding. None stays None."""
        if values is None or self._position is None:
            return values
        out = np.empty_like(values)
        out[self._position] = values
        return out

    def arrange(self, values: Floats, out: Floats | None = None) -> Floats:
        """One value a row, sorted by cluster and padded."""
        out = padded(1, self.n)[0] if out is None else out
        out[slice(self.n) if self._position is None else self._position] = values
        return out

    def select(self, rows: Bools | None) -> Selection:
        if rows is None:
            return self.everything
        left_out = np.flatnonzero(~rows)
        dropped = left_out if self._position is None else self._position[left_out]
        keep = self.everything.keep.copy()
        keep[dropped] = False
        lost = (
            len(dropped) if self.groups is None else np.bincount(self.groups[left_out], None, len(self.sizes))
        )
        total = self.everything.total - float(self.outcome[dropped].sum())
        return Selection(keep, self.sizes - lost, self.n - len(dropped), total, dropped, self._sampling(keep))

    def complement(self, selection: Selection) -> Selection:
        keep = selection.keep ^ self.everything.keep
        total = self.everything.total - selection.total
        return Selection(
            keep, self.sizes - selection.counts, self.n - selection.n, total, selection.dropped[:0]
        )

    def between_clusters(self, selection: Selection, active: Ints) -> Bools:
        """Which of the active terms never vary within a cluster, as the intercept does not."""
        constant = np.ones(len(active), bool)
        mark_varying(self.terms.addresses[active], self.starts, selection.keep, constant)
        return constant

    def with_offset(self, active: Ints | Columns, coef: Floats) -> tuple[Columns, Floats]:
        """The active terms and their coefficients, followed by any offset with coefficient 1."""
        terms = active if isinstance(active, Columns) else self.terms.take(active)
        return (terms, coef) if self.shift is None else (terms.joined(self.shift), np.append(coef, 1.0))

    @property
    def has_one_intercept(self) -> bool:
        """Whether the simplest fits of a mixed model serve."""
        return self.parent is None and not self.slopes and self.weight is None

    @cached_property
    def by_size(self) -> Ints:
        """The clusters in order of their rows, and then of their events."""
        events = np.diff(np.append(0, np.cumsum(self.outcome[: self.n]))[self.starts])
        key = np.minimum(self.sizes, 255) * 256 + np.minimum(events, 255)
        return np.argsort(key.astype(np.uint16), kind="stable")

    def _summed_offsets(self) -> Floats:
        return np.asarray(sum(self._offset_columns.values(), 0.0 if self._offset is None else self._offset))

    def _sampling(self, keep: Bools) -> Floats | None:
        if self._weight is None:
            return None
        weight = self._weight.copy()
        weight[: len(keep)] *= keep
        return np.asarray(weight * (np.count_nonzero(keep) / (weight.sum() or 1)))

    def _arrange_predictors(self) -> None:
        X = np.require(self._given, np.float64, "A")
        source = np.array([X.ctypes.data, *(stride // X.itemsize for stride in X.strides)])
        position = np.empty(0, np.intp) if self._position is None else self._position
        targets = self.terms.addresses[1:]
        parts = list(pairwise(self.terms.parts()))
        in_threads(lambda rows: scatter(source, self.centre, position, *rows, targets), parts)
