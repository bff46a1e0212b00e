"""The integrals over each cluster's own effects in a mixed logistic model, shared among threads."""

import math
from itertools import pairwise

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.compiled import in_threads
from sitefold.models.integration.small import Sums, add_small, small_clusters
from sitefold.models.kernels.columns import Columns, symmetric, tiled
from sitefold.models.kernels.effects import RESIDUALS, integrate_effects
from sitefold.models.kernels.memory import padded, padded_copy, workspace
from sitefold.models.kernels.product_rule import MOST_ALONG_AXIS
from sitefold.models.sample import Sample, Selection
from sitefold.models.weighting import LevelWeights

_ROWS_PER_PART, _MOST_PARTS = 1_500, 8
_NOTHING_AHEAD, _NO_TABLE = np.empty((0, 3)), np.empty((0, 0, 0))


class ClusterIntegrals:
    """`places` are the terms, among the `active` ones, that have effects.

    Clusters that do not nest are their own parents.
    Each integral is right to about exp(-`fall`). After derivatives, `moments` is as `integrate_effects` leaves it.
    """

    def __init__(
        self, sample: Sample, rows: Selection, active: Ints, places: Ints, weights: LevelWeights
    ) -> None:
        self.sample, self.rows, self.active, self.places, self.weights = sample, rows, active, places, weights
        self.terms, count = sample.terms.take(active), len(sample.sizes)
        self.parent = np.arange(count) if sample.parent is None else sample.parent
        self.parents = int(self.parent[-1]) + 1
        self.size = len(active) + len(places) * (len(places) + 1) // 2
        self.fall, self.nodes, self._room = 20.0, 0, 128
        suits = len(places) == 1 and weights.rows is None
        small, present = small_clusters(sample, len(active))[: count * suits], rows.counts > 0
        small = small[present[small]]
        present[small] = False
        # A parent's clusters stay in one part, so that no two threads add to one sum.
        parts = int(np.clip(sample.n // _ROWS_PER_PART // 2 * 2, 1, _MOST_PARTS))
        cuts = np.searchsorted(sample.starts[:-1], np.arange(parts) * sample.n // parts).clip(max=count - 1)
        bounds = list(pairwise([*np.unique(np.searchsorted(self.parent, self.parent[cuts])).tolist(), count]))
        self._small = [small[(small >= first) & (small < last)] for first, last in bounds]
        self._large = [first + np.flatnonzero(present[first:last]) for first, last in bounds]
        self._any_large = bool(present.any())
        self._modes = np.zeros((count, 3))
        self._weight = padded_copy(
            rows.keep[: sample.n].astype(float) if weights.rows is None else weights.rows
        )
        self.moments = Columns.of(padded(len(places) + 2, sample.n * self._any_large), sample.n)

    def set(self, coef: Floats, factor: Floats) -> None:
        self.factor = np.zeros((3, 3))
        self.factor[: len(factor), : len(factor)] = factor
        self._columns, self._coef = self.sample.with_offset(self.active, np.ascontiguousarray(coef))
        self._eta: Floats | None = None

    def logliks(self, shifts: Floats, wanted: Floats) -> Floats:
        """By shift (down) and parent, where `wanted` is not 0."""
        return self._run(shifts, wanted, 0)[0].logliks

    def derivatives(self, shifts: Floats, shares: Floats) -> tuple[Floats, Floats, Floats]:
        """The log-likelihoods, the scores, and the information summed by `shares`."""
        sums, information = self._run(shifts, shares, len(shifts))
        if self._any_large:
            terms, size, variances = self.terms, len(self.terms), self.moments.arrays[1:]
            information[:size, :size] += terms.gram(variances[0])
            for index, (effect, normal) in enumerate(
                zip(*np.tril_indices(len(self.places)), strict=True), size
            ):
                cross = terms.dot(terms.arrays[self.places[effect]] * variances[1 + normal])
                information[index, :size] += cross
                information[:size, index] += cross
        return sums.logliks, sums.scores, information

    def table(self, clusters: Ints, shifts: Floats, ahead: Floats, even: bool = False) -> Floats:
        """(clusters, nodes, probability and then each z), given one shift for each parent, or none if it is NaN."""
        sums = self._sums(np.nan_to_num(shifts)[None], np.isfinite(shifts)[None].astype(float), 0)
        sums, room, padded_ahead = (
            sums._replace(weights=np.ones(len(self.parent))),
            8,
            np.zeros((len(ahead), 3)),
        )
        padded_ahead[:, : ahead.shape[1]] = ahead
        # A few clusters show how much room all are likely to need.
        for some in (clusters[:: len(clusters) // 64 + 1].copy(), clusters, clusters):
            table = np.zeros((len(some), room, len(self.places) + 1))
            needed = self._add_large(some, sums, np.empty((0, 0)), room, padded_ahead, even, table)
            if some is clusters and needed <= room:
                break
            room = max(room, needed + needed // 4 * (some is not clusters))
        return table[:, : max(needed, 1)]

    def _sums(self, shifts: Floats, shares: Floats, scored: int) -> Sums:
        scores = np.zeros((scored, self.parents, self.size))
        shifts, shares = np.ascontiguousarray(shifts), np.ascontiguousarray(shares)
        return Sums(self.parent, self.weights.clusters, shifts, shares, np.zeros(shifts.shape), scores)

    def _run(self, shifts: Floats, shares: Floats, scored: int) -> tuple[Sums, Floats]:
        sums, room, nodes = self._sums(shifts, shares, scored), self._room, [0]
        information = np.zeros((len(self._small), tiled(self.size), tiled(self.size)))
        for values in self.moments.arrays if scored else ():
            values[:] = 0
        if self._any_large:
            self._logits()

        def work(part: int) -> None:
            large = self._add_large(self._large[part], sums, information[part], room)
            if large > room:
                self._room = max(self._room, math.ceil(1.5 * large))
            small = add_small(
                self.sample, self.rows.keep, self._small[part], self._columns, self._coef, len(self.active),
                float(self.factor[0, 0]), self.fall, sums, information[part],
            )  # fmt: skip
            nodes.append(max(large, small))

        in_threads(work, range(len(information)))
        if self._room > room:
            return self._run(shifts, shares, scored)
        self.nodes = max(nodes)
        return sums, symmetric(information.sum(axis=0), self.size)

    def _logits(self) -> Floats:
        if self._eta is None:
            self._eta = self._columns.times(self._coef)
        return self._eta

    def _add_large(
        self,
        clusters: Ints,
        sums: Sums,
        information: Floats,
        room: int,
        ahead: Floats = _NOTHING_AHEAD,
        even: bool = False,
        table: Floats = _NO_TABLE,
    ) -> int:
        if not len(clusters):
            return 0
        sample = self.sample
        lengths = [int(sample.sizes[clusters].max())] * 6 + [MOST_ALONG_AXIS] * 6 + [room] * 4
        _memory, work = workspace([*lengths, max(RESIDUALS, room), 16, 24, *[room] * (tiled(self.size) + 4)])
        given = Columns([self._logits(), sample.outcome, self._weight], sample.n)
        return integrate_effects(
            self.terms.addresses, self.places, self.factor, self.fall, given.addresses, self.weights.rows is not None,
            sample.starts, clusters, sums.parent, sums.weights, sums.shifts, sums.shares, self._modes, work, room,
            sums.logliks, sums.scores, self.moments.addresses, information, ahead, even, table,
        )  # fmt: skip
