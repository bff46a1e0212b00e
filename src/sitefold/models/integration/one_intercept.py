"""The random-intercept logistic likelihood of a sample, and the posteriors of its clusters' effects."""

import math

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.compiled import in_threads
from sitefold.models.integration.small import Sums, add_small, small_clusters
from sitefold.models.kernels.columns import BLOCK, Columns, symmetric, tiled
from sitefold.models.kernels.memory import WIDTH, padded
from sitefold.models.kernels.nodes import MOST_NODES, normal_rule
from sitefold.models.kernels.quadrature import PENDING, integrate
from sitefold.models.newton import Point
from sitefold.models.sample import Sample, Selection

_NO_POSTERIOR = np.empty((0, 0))
_FALL = 23.0  # for an error of 1e-10 in a small cluster


class Integral:
    """The log-likelihood of a sample's rows as a function of the coefficients and log variance.

    Cluster modes carry over from one evaluation to the next, which saves time and changes no result.
    """

    def __init__(self, sample: Sample, active: Ints, modes: Floats | None = None) -> None:
        self._sample = sample
        self._size = len(active)
        self._terms, self._coef = sample.with_offset(active, np.zeros(self._size))
        self._parts = np.searchsorted(sample.starts, sample.terms.parts()).tolist()
        self._work = [self._workspace(part) for part in range(len(self._parts) - 1)]
        self.modes = np.zeros(len(sample.sizes)) if modes is None else modes.copy()
        self.nodes = 0
        self._small = small_clusters(sample, self._size)
        if len(self._small):
            self._part = np.repeat(np.arange(len(self._work)), np.diff(self._parts))
            self._small_parts = [
                self._small[self._part[self._small] == part] for part in range(len(self._work))
            ]

    def _workspace(self, part: int) -> tuple[Columns, Columns, Columns]:
        longest = self._sample.sizes[self._parts[part] : self._parts[part + 1]].max(initial=BLOCK)
        shapes = [(4, int(longest) + WIDTH), (8, BLOCK), (tiled(self._size + 1) + 1, PENDING + MOST_NODES)]
        rows, nodes, scores = (Columns.of(padded(*shape), shape[1]) for shape in shapes)
        return rows, nodes, scores

    def evaluate(
        self,
        rows: Selection,
        coef: Floats,
        variance: float,
        curvature: bool,
        posterior: Floats = _NO_POSTERIOR,
    ) -> Point:
        """Given a `posterior`, it only fills that in, for the clusters whose nodes fit."""
        sample, size = self._sample, self._size + 1
        self._coef[: self._size] = coef
        sums = np.zeros((len(self._work), tiled(size) + 2, tiled(size)))
        nodes, counts = [0] * len(sums), rows.counts
        if apart := len(self._small) > 0 and not len(posterior):
            counts, shape = counts.copy(), (1, len(sums))
            counts[self._small] = 0
            small = Sums(
                self._part,
                np.ones(len(counts)),
                np.zeros(shape),
                np.ones(shape),
                np.zeros(shape),
                np.zeros((*shape, size)),
            )

        def work(part: int) -> None:
            by_row, by_node, scores = self._work[part]
            nodes[part] = integrate(
                self._terms.addresses, self._size, self._coef, variance, sample.outcome, rows.keep,
                sample.starts, counts, self._parts[part], self._parts[part + 1], self.modes, curvature,
                by_row.addresses, by_node.addresses, scores.addresses, sums[part], posterior,
            )  # fmt: skip
            if apart:
                nodes[part] = max(
                    nodes[part], self._add_small(rows, part, math.sqrt(variance), small, sums[part])
                )

        in_threads(work, range(len(sums)))
        self.nodes = max(nodes)
        summed = sums[0] if len(sums) == 1 else sums.sum(axis=0)
        return Point(float(summed[-1, 0]), summed[-2, :size], symmetric(summed, size) if curvature else None)

    def _add_small(self, rows: Selection, part: int, sigma: float, small: Sums, sums: Floats) -> int:
        clusters, size = self._small_parts[part], self._size + 1
        information, scale = np.zeros((size, size)), np.append(np.ones(self._size), sigma / 2)
        nodes = add_small(
            self._sample, rows.keep, clusters[rows.counts[clusters] > 0], self._terms, self._coef, self._size, sigma,
            _FALL, small, information,
        )  # fmt: skip
        # From sigma to the log variance.
        gradient = small.scores[0, part] * scale
        sums[:size, :size] += information * scale * scale[:, None]
        sums[size - 1, size - 1] -= gradient[-1] / 2
        sums[-2, :size] += gradient
        sums[-1, 0] += small.logliks[0, part]
        return nodes

    def posterior(self, rows: Selection, coef: Floats, variance: float, clusters: int) -> Floats:
        """For each cluster: the first of evenly spaced effects, their spacing, and their probabilities."""
        prior = normal_rule(math.sqrt(variance)) if np.count_nonzero(rows.counts) < clusters else np.zeros(0)
        width = max(2 + 2 * WIDTH, len(prior))
        while True:
            table = np.zeros((max(clusters, len(rows.counts)), width))
            self.evaluate(rows, coef, variance, False, table)
            if 2 + self.nodes <= width:
                break
            width = 2 + self.nodes
            del table
        table[table[:, 1] == 0, : len(prior)] = prior
        return table
