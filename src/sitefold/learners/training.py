"""The leak boundary: which rows may be learnt from, and what was known of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from sitefold.arrays import Bools, Ints
from sitefold.designs.folds import Design
from sitefold.designs.unsplit import Unsplit
from sitefold.outcomes.outcome import Outcome
from sitefold.study.rows import Rows


@dataclass(frozen=True)
class Rules:
    """What the plan fixes for every fit."""

    design: Design | Unsplit
    primary: str
    seed: int
    impute: str | None = None
    imputations: int | None = None
    copies_rows: bool = False  # by oversampling or the bootstrap
    depth: int = 0  # of the inner folds in which a learner will be trained, for its checks

    def split_again(self) -> Self:
        """Refuse a design that has no inner folds at this depth. Returns the rules within those."""
        self.splits.check_inner(self.depth + 1)
        return replace(self, depth=self.depth + 1)

    @property
    def splits(self) -> Design:
        """The design of a run in which something is learnt."""
        assert isinstance(self.design, Design)
        return self.design


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """`mask` marks the training rows among `rows`; None is all of them. Outcomes are known up to `cut`."""

    rows: Rows
    rules: Rules
    mask: Bools | None = None
    cut: float | None = None
    oversample: bool = False

    @cached_property
    def positions(self) -> Ints:
        return np.arange(len(self.rows)) if self.mask is None else np.flatnonzero(self.mask)

    @cached_property
    def outcome(self) -> Outcome:
        """Of all the rows, as it was known at the cut."""
        rows = self.rows
        return (
            rows.outcome
            if self.cut is None or rows.time is None
            else rows.outcome.known_at(self.cut, rows.time)
        )

    @cached_property
    def baseline(self) -> float:
        return self._own_outcome.baseline()

    def baseline_at(self, horizon: float) -> float:
        return self._own_outcome.at(horizon).baseline()

    @property
    def _own_outcome(self) -> Outcome:
        return self.outcome if self.mask is None else self.outcome.take(self.mask)

    @cached_property
    def fitted_positions(self) -> Ints:
        """The training rows, followed by copies of the rarer outcome when oversampling."""
        if not self.oversample:
            return self.positions
        y = self.outcome.y[self.positions]
        rarer = self._in_order(self.positions[y == (y.mean() < 0.5)])
        copies = len(y) - 2 * len(rarer) if len(rarer) else 0
        return np.concatenate([self.positions, np.random.default_rng(self.rules.seed).choice(rarer, copies)])

    @cached_property
    def shuffled_positions(self) -> Ints:
        """`fitted_positions` for a learner that minds their order: a random one, which the file's does not affect."""
        if not self.rules.splits.rows.order.by_content:
            return self.fitted_positions
        return np.random.default_rng(self.rules.seed).permutation(self._in_order(self.fitted_positions))

    @property
    def ordered_positions(self) -> Ints:
        """The training rows in an order that the file's does not affect."""
        return self._in_order(self.positions)

    def _in_order(self, positions: Ints) -> Ints:
        ranks = self.rules.splits.rows.order.ranks[self.rows.origin[positions]]
        return positions[np.argsort(ranks, kind="stable")]

    def inner(self) -> Iterator[tuple[Self, Ints]]:
        """The training rows split again by the outer rule: each inner training set and its test rows."""
        for fold in self.rules.splits.inner(self.rows.origin[self.positions], self.cut):
            mask = np.zeros(len(self.rows), dtype=bool)
            mask[self.positions] = fold.train
            cut = self.cut if fold.cut is None else fold.cut
            yield replace(self, mask=mask, cut=cut), self.positions[fold.test]

    def known_clusters(self, level: str | None, test: Ints) -> Ints | None:
        """Each test row's cluster, or -1 where that cluster has no training row. None if all would be -1."""
        if level is None:
            return None
        codes, sizes = self.rows.clusters[level], self.rows.cluster_sizes[level]
        wanted = codes[test]
        held_out_whole = np.bincount(wanted, minlength=len(sizes))[wanted] == sizes[wanted]
        if self.mask is not None and held_out_whole.all():
            return None
        return np.where(np.bincount(codes[self.positions], minlength=len(sizes))[wanted] > 0, wanted, -1)
