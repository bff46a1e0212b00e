"""The integrals over each cluster's own effects in a mixed logistic model, shared among threads."""

from functools import cached_property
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
_NOTHING_AHEAD, _NO_INFORMATION, _NO_TABLE = np.empty((0, 3)), np.empty((0, 0)), np.empty((0, 0, 0))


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
        self.moments = Columns.of(
            padded(len(places) + 1 + (weights.rows is not None), sample.n * self._any_large), sample.n
        )

    @cached_property
    def _weight(self) -> Floats:
        sample, given = self.sample, self.weights.rows
        if given is None and self.rows.n == sample.n:
            return sample.terms.arrays[0]
        return padded_copy(self.rows.keep[: sample.n].astype(float) if given is None else given)

    def set(self, coef: Floats, factor: Floats) -> None:
        self.factor = np.zeros((3, 3))
        self.factor[: len(factor), : len(factor)] = factor
        self._columns, self._coef = self.sample.with_offset(self.active, np.ascontiguousarray(coef))
        self._eta: Floats | None = None

    def logliks(self, shifts: Floats, wanted: Floats) -> Floats:
        """By shift (down) and parent, where `wanted` is not 0."""
        return self._run(shifts, wanted, 0, curvature=False)[0].logliks

    def scores(self, shifts: Floats, wanted: Floats) -> tuple[Floats, Floats]:
        """The log-likelihoods and the scores."""
        sums = self._run(shifts, wanted, len(shifts), curvature=False)[0]
        return sums.logliks, sums.scores

    def derivatives(self, shifts: Floats, shares: Floats) -> tuple[Floats, Floats, Floats]:
        """The log-likelihoods, the scores, and the information summed by `shares`."""
        sums, information = self._run(shifts, shares, len(shifts), curvature=True)
        if self._any_large:
            terms, size, variances = self.terms, len(self.terms), self.moments.arrays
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
        sums, ahead = (
            sums._replace(weights=np.ones(len(self.parent))),
            np.pad(ahead, [(0, 0), (0, 3 - ahead.shape[1])]),
        )
        table = np.zeros((len(clusters), 8, len(self.places) + 1))
        done = most = 0
        while done < len(clusters):
            count, needed = self._integrate(
                clusters[done:], sums, _NO_INFORMATION, table.shape[1], ahead, even, table[done:]
            )
            done, most = done + count, max(most, needed)
            if done < len(clusters):
                table = np.pad(table, [(0, 0), (0, needed + needed // 4 - table.shape[1]), (0, 0)])
        return table[:, : max(most, 1)]

    def _sums(self, shifts: Floats, shares: Floats, scored: int) -> Sums:
        scores = np.zeros((scored, self.parents, self.size))
        shifts, shares = np.ascontiguousarray(shifts), np.ascontiguousarray(shares)
        return Sums(self.parent, self.weights.clusters, shifts, shares, np.zeros(shifts.shape), scores)

    def _run(self, shifts: Floats, shares: Floats, scored: int, *, curvature: bool) -> tuple[Sums, Floats]:
        sums, nodes = self._sums(shifts, shares, scored), [0]
        information = np.zeros((len(self._small), tiled(self.size) * curvature, tiled(self.size)))
        for values in self.moments.arrays if curvature else ():
            values[:] = 0
        if self._any_large:
            self._logits()

        def work(part: int) -> None:
            small = add_small(
                self.sample, self.rows.keep, self._small[part], self._columns, self._coef, len(self.active),
                float(self.factor[0, 0]), self.fall, sums, information[part],
            )  # fmt: skip
            nodes.append(max(small, self._add_large(self._large[part], sums, information[part])))

        in_threads(work, range(len(information)))
        self.nodes = max(nodes)
        return sums, symmetric(information.sum(axis=0), self.size * curvature)

    def _logits(self) -> Floats:
        if self._eta is None:
            self._eta = self._columns.times(self._coef)
        return self._eta

    def _add_large(self, clusters: Ints, sums: Sums, information: Floats) -> int:
        """Returns the most nodes. A cluster that needs more room than there is stops the kernel, which then goes on."""
        done = most = 0
        while done < len(clusters):
            count, needed = self._integrate(
                clusters[done:], sums, information, self._room, _NOTHING_AHEAD, False, _NO_TABLE
            )
            done, most = done + count, max(most, needed)
            if done < len(clusters):
                self._room = max(self._room, needed + needed // 3)
        return most

    def _integrate(
        self,
        clusters: Ints,
        sums: Sums,
        information: Floats,
        room: int,
        ahead: Floats,
        even: bool,
        table: Floats,
    ) -> tuple[int, int]:
        sample = self.sample
        # With several shifts a cluster cannot be stopped half way, and one effect never needs more than this.
        room = MOST_ALONG_AXIS if len(sums.shifts) > 1 else room
        lengths = [int(sample.sizes[clusters].max())] * 6 + [MOST_ALONG_AXIS] * 6 + [room] * 4
        _memory, work = workspace(
            [
                *lengths,
                max(RESIDUALS, 8 * room),
                16,
                24,
                *[room] * (tiled(self.size) + 4) * bool(len(information)),
            ]
        )
        given = Columns([self._logits(), sample.outcome, self._weight], sample.n)
        return integrate_effects(
            self.terms.addresses, self.places, self.factor, self.fall, given.addresses, self.weights.rows is not None,
            sample.starts, clusters, sums.parent, sums.weights, sums.shifts, sums.shares, self._modes, work, room,
            sums.logliks, sums.scores, self.moments.addresses, information, ahead, even, table,
        )  # fmt: skip
