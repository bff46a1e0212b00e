"""A training set: some rows of the cases, and everything that is learnt from those rows alone."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.designs.design import Design
from sitefold.measures.kinds import KINDS
from sitefold.measures.outcome import OutcomeKind
from sitefold.models.fit import Fit
from sitefold.models.sample import Sample
from sitefold.study.formula import Formula
from sitefold.validation.encoding import Encoder, Encoding
from sitefold.validation.imputation import Imputer, learn_imputer
from sitefold.validation.predictors import Predictors

Value = TypeVar("Value")
Fitter = Callable[..., Fit]


def rows_of(values: Any, rows: Ints | Bools) -> Any:
    """Some rows of an array that may be absent."""
    return None if values is None else values[rows]


class learnt(cached_property[Value]):
    """A cached property without the lock that, in Python 3.11, would make folds in threads take turns."""

    def __init__(self, function: Callable[[Any], Value]) -> None:
        super().__init__(function)
        self.lock = nullcontext()


@dataclass(frozen=True)
class Rules:
    """What the plan fixes for every fit."""

    kind: OutcomeKind
    design: Design
    primary: str
    horizon: float | None
    impute_iteratively: bool
    copies_rows: bool  # by oversampling or the bootstrap
    seed: int

    def __getstate__(self) -> dict[str, Any]:
        """The kind goes by name: SciPy's functions would be pickled under any module that happens to import them."""
        return vars(self) | {"kind": self.kind.name}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, kind=KINDS[state["kind"]])


@dataclass
class Cases:
    """A study, or a resample of it, as arrays. `origin` is each row's place in the study."""

    formula: Formula
    predictors: Predictors
    y: Floats
    follow_up: Floats | None
    time: Floats | None
    cluster: Ints | None
    origin: Ints
    inference: bool = True  # whether a fit to all of them needs standard errors
    fits: dict[Fitter, Fit] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        """Workers rebuild the matrices; that is cheaper than sending them."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__} | {"fits": {}}

    def release(self) -> None:
        """Free the matrices, which are the largest thing in memory. They are built again if they are needed."""
        state = self.__getstate__()
        vars(self).clear()
        vars(self).update(state)

    def take(self, rows: Ints) -> Self:
        arrays = (
            rows_of(values, rows) for values in (self.y, self.follow_up, self.time, self.cluster, self.origin)
        )
        return type(self)(self.formula, self.predictors.take(rows), *arrays)

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.formula, self.predictors)

    @cached_property
    def sample(self) -> Sample:
        return Sample(self.encoder.matrix, self.y, self.cluster, follow_up=self.follow_up)

    @cached_property
    def cluster_sizes(self) -> Ints:
        assert self.cluster is not None
        return np.bincount(self.cluster)


@dataclass
class Training:
    """`mask` marks the training rows; None is all of them. Follow-up is known only up to `cut`."""

    cases: Cases
    rules: Rules
    mask: Bools | None = None
    cut: float | None = None
    oversample: bool = False
    _fits: dict[Fitter, Fit] = field(default_factory=dict, init=False)

    @learnt
    def rows(self) -> Ints:
        return np.arange(len(self.cases.y)) if self.mask is None else np.flatnonzero(self.mask)

    @learnt
    def outcomes(self) -> tuple[Floats, Floats | None]:
        """Outcome and follow-up of all the cases, as they were known at the cut."""
        cases = self.cases
        if self.cut is None or cases.follow_up is None or cases.time is None:
            return cases.y, cases.follow_up
        elapsed = self.cut - cases.time
        return np.where(cases.follow_up <= elapsed, cases.y, 0.0), np.minimum(cases.follow_up, elapsed)

    @learnt
    def baseline(self) -> float:
        y, follow_up = self.outcomes
        rows = self.rows if self.mask is None else self.mask
        return self.rules.kind.baseline(y[rows], rows_of(follow_up, rows), self.rules.horizon)

    @learnt
    def fitted_rows(self) -> Ints:
        """The training rows, followed by copies of the rarer outcome when oversampling."""
        if not self.oversample:
            return self.rows
        y = self.cases.y[self.rows]
        rarer = self.rows[y == (y.mean() < 0.5)]
        copies = len(y) - 2 * len(rarer) if len(rarer) else 0
        return np.concatenate([self.rows, np.random.default_rng(self.rules.seed).choice(rarer, copies)])

    @learnt
    def imputer(self) -> Imputer | None:
        return learn_imputer(self.cases.predictors.take(self.rows)) if self.rules.impute_iteratively else None

    @learnt
    def encoder(self) -> Encoder:
        if self.imputer is None:
            return self.cases.encoder
        return Encoder(self.cases.formula, self.imputer.apply(self.cases.predictors))

    @learnt
    def encoding(self) -> Encoding:
        return self.encoder.whole if self.mask is None else self.encoder.learn(self.mask)

    def matrix(self, rows: Ints) -> Floats:
        if self.encoding == self.encoder.whole:
            return self.encoder.matrix[rows]
        return self.encoding.matrix(self.encoder.predictors.take(rows))

    def times(self, coefficients: Floats, rows: Ints) -> Floats:
        """`matrix(rows) @ coefficients`, without building the matrix of so many rows again."""
        if self._changes is None:
            return self.matrix(rows) @ coefficients
        unchanged = coefficients.copy()
        unchanged[list(self._changes)] = 0
        total = self.encoder.matrix @ unchanged
        for j, column in self._changes.items():
            total += coefficients[j] * column
        return total[rows]

    @learnt
    def _changes(self) -> dict[int, Floats] | None:
        return self.encoder.changes(self.encoding)

    @learnt
    def _masked_sample(self) -> Sample | None:
        """The sample of all the cases, where it can stand in for a copy of the training rows."""
        if self.oversample or self.imputer is not None or self.outcomes[0] is not self.cases.y:
            return None
        return None if self._changes is None else self.cases.sample.with_columns(self._changes)

    @learnt
    def arranged(self) -> tuple[Sample, Bools | None]:
        """A sample, and the mask of its rows that train."""
        if self._masked_sample is not None:
            return self._masked_sample, self.mask
        rows, (y, follow_up) = self.fitted_rows, self.outcomes
        cluster = rows_of(self.cases.cluster, rows)
        return Sample(self.matrix(rows), y[rows], cluster, follow_up=rows_of(follow_up, rows)), None

    def fit(self, fitter: Fitter) -> Fit:
        """Fit once for all the models that share `fitter`, starting from the fit to all the cases."""
        sample, mask = self.arranged
        shared = self._masked_sample is not None
        fits = self.cases.fits if shared and mask is None else self._fits
        if fitter not in fits:
            start = replace(self, mask=None, cut=None).fit(fitter) if mask is not None else None
            horizon = {} if self.cases.follow_up is None else {"horizon": self.rules.horizon}
            inference = self.mask is None and self.cases.inference
            fits[fitter] = fitter(sample, rows=mask, start=start, inference=inference, **horizon)
        return fits[fitter]

    def inner(self) -> Iterator[tuple["Training", Ints]]:
        """The training rows split again by the outer rule: each inner training set and its test rows."""
        for fold in self.rules.design.inner(self.cases.origin[self.rows], self.cut):
            mask = np.zeros(len(self.cases.y), dtype=bool)
            mask[self.rows] = fold.train
            cut = self.cut if fold.cut is None else fold.cut
            yield replace(self, mask=mask, cut=cut), self.rows[fold.test]

    def known_clusters(self, test: Ints) -> Ints:
        """Each test row's cluster, or -1 where that cluster has no training row."""
        cluster = self.cases.cluster
        if cluster is None:
            return np.full(len(test), -1)
        wanted, sizes = cluster[test], self.cases.cluster_sizes
        held_out_whole = np.bincount(wanted, minlength=len(sizes))[wanted] == sizes[wanted]
        if self.mask is not None and held_out_whole.all():
            return np.full(len(test), -1)
        return np.where(np.bincount(cluster[self.rows], minlength=len(sizes))[wanted] > 0, wanted, -1)
