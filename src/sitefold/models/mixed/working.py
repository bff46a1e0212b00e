"""A mixed model as a weighted linear one. That is exact for a continuous outcome; for a binary one it gives starting
values, degrees of freedom and sandwich errors."""

import math
from functools import cached_property

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.models.fit import Variance
from sitefold.models.kernels.absorbing import fill_covariances, whiten
from sitefold.models.kernels.columns import Columns
from sitefold.models.kernels.memory import padded_copy
from sitefold.models.mixed.structure import Structure
from sitefold.models.mixed.variance import moment_estimate
from sitefold.models.newton import inverse
from sitefold.models.weighting import LevelWeights

_MANY_CLUSTERS = 500  # Past this, degrees of freedom hardly matter.


class WorkingModel:
    """`precision` is each arranged row's, and `columns` start with the active terms."""

    def __init__(
        self, structure: Structure, weights: LevelWeights, columns: Columns, precision: Floats
    ) -> None:
        self.structure, self.weights, self.columns, self.precision = structure, weights, columns, precision
        self._sample, self._places = structure.sample, structure.places
        self._effects = [columns.arrays[place][: columns.n] for place in self._places]
        parent = self._sample.parent
        self.cluster_weights = weights.clusters * (1 if parent is None else weights.parents[parent])

    @property
    def row_weights(self) -> Floats:
        """The product of the sampling weights at all levels; 0 for a row that is not selected."""
        own = self.structure.rows.keep[: self.columns.n] if self.weights.rows is None else self.weights.rows
        return np.asarray(own * np.repeat(self.cluster_weights, self._sample.sizes))

    def whitened(self, columns: Columns, places: Ints) -> Floats:
        """As `whiten` leaves the products of the effects' terms, which are at `places`, with some columns."""
        sums = self._by_effect(self.precision, columns)
        whiten(sums, places)
        return sums

    @cached_property
    def _grams(self) -> Floats:
        return self._by_effect(
            self.precision, Columns([self.columns.arrays[j] for j in self._places], self.columns.n)
        )

    def by_parent(self, values: Floats) -> Floats:
        """The weighted sums of each cluster's (down) values."""
        present, firsts = self._families
        sums = np.zeros((len(self.weights.parents), values.size // len(values)))
        sums[present] = np.add.reduceat(
            values.reshape(len(values), -1) * self.weights.clusters[:, None], firsts
        )
        return sums

    @cached_property
    def _families(self) -> tuple[Ints, Ints]:
        assert self._sample.parent is not None
        firsts = np.flatnonzero(np.diff(self._sample.parent, prepend=-1))
        return self._sample.parent[firsts], firsts

    def first_guess(self, residual: Floats, dispersion: float) -> tuple[Floats, Floats]:
        """For each effect and then the outer one: the SD by moments, and the sampling SD of one cluster's effect."""
        own = Columns([*(self.columns.arrays[place] for place in self._places), residual], self.columns.n)
        size = len(self._places)
        whitened = self.whitened(own, np.arange(size))
        roots = whitened[:, range(size), range(size)].T
        scores = roots * whitened[:, :, -1].T / math.sqrt(dispersion)
        levels = list(zip(scores, roots**2, [*self.structure.scales], strict=True))
        if self.structure.nested:
            levels.append((self.by_parent(scores[0])[:, 0], self.by_parent(roots[0] ** 2)[:, 0], 1.0))
        noise = np.array([np.count_nonzero(each) / (each.sum() + 1e-100) for _, each, _ in levels])
        scales = np.array([scale for *_, scale in levels])
        found = np.array(
            [moment_estimate(score / scale, each / scale**2) / scale**2 for score, each, scale in levels]
        )
        if self.structure.nested:
            found[0] -= found[1] * (np.count_nonzero(levels[1][1]) > 1)
        noise = np.clip(noise, 1e-8 / scales**2, 1 / scales**2)
        return np.sqrt(np.maximum(found, noise / 6)), np.sqrt(noise)

    def degrees(self, within: float, restricted: bool) -> tuple[Floats, Floats]:
        """For each active term, its degrees of freedom, and by how much its interval must be widened."""
        structure, size = self.structure, len(self.structure.active)
        sample, counts, terms = self._sample, structure.rows.counts, self.columns.take(np.arange(size))
        own, count = (1 - 1e-9) * terms.gram(self.precision).diagonal(), int(np.count_nonzero(counts))
        between = sample.between_clusters(structure.rows, structure.active)
        between[self._places] = True
        if len(self._places) > 1 and count < _MANY_CLUSTERS:
            # A slope's interaction with a fact about the cluster lies within each cluster's effects too.
            between |= (self.whitened(terms, self._places) ** 2).sum(axis=(0, 1)) > own
        levels = [(between, count)]
        if sample.parent is not None:
            sums = terms.cluster_sums(self.precision, np.append(sample.starts[self._families[1]], sample.n))
            sums = sums[sums[:, 0] > 0]
            levels.append(((sums**2 / sums[:, :1]).sum(axis=0) > own, len(sums)))
        degrees, widening = np.full(size, within), np.ones(size)
        # A fact about clusters is also adjusted for their slopes, through correlations that had to be estimated.
        adjusted = np.full(size, len(self._places) - 1)
        adjusted[self._places] = 0
        for (between, count), free in zip(levels, structure.free[[0, -1]], strict=False):
            if free:
                left = max(count - math.ceil(between.sum() / len(self._places)), 1)
                degrees[between] = np.maximum(left - adjusted[between], 1)
                widening[between] = np.sqrt((left if restricted else count) / degrees[between])
        return degrees, widening

    def variances(self, parameters: Floats) -> list[Variance]:
        """For each SD, in a response's order: its precision under maximum likelihood, by the clusters' sizes."""
        structure, factor = self.structure, self.structure.factor(parameters)
        precisions = _in_series(factor @ factor.T, self._grams)
        found = _variances(precisions, self.cluster_weights, factor, structure.to_own)
        if not structure.nested:
            return found
        outer = self.by_parent(precisions[:, 0])[..., None]
        sd = parameters[-1:, None]
        return _variances(outer / (1 + outer * sd**2), self.weights.parents, sd, np.ones((1, 1))) + found

    def unexplained(self, parameters: Floats, index: int) -> Floats:
        """A column less the effects that it would be given, were it the outcome."""
        sizes, values = self._sample.sizes, self.columns.arrays[index][: self.columns.n]
        shrinkers, sums = (
            self._shrinkers(self.structure.factor(parameters)),
            self._by_effect(self.precision, self.columns.take(np.array([index])))[..., 0],
        )
        if (parent := self._sample.parent) is not None:
            counts = self._grams[:, 0, 0]
            kept = self.by_parent(np.column_stack([counts, sums]) * (1 - counts[:, None] * shrinkers[:, 0]))
            outer = (parameters[-1] ** 2 * kept[:, 1] / (1 + parameters[-1] ** 2 * kept[:, 0]))[parent]
            values, sums = values - np.repeat(outer, sizes), sums - (counts * outer)[:, None]
        for effect, term in zip(np.einsum("kab,kb->ak", shrinkers, sums), self._effects, strict=True):
            values = values - np.repeat(effect, sizes) * term
        return values

    def counted_once(self, parameters: Floats, scores: Floats) -> Floats:
        """What the coefficients' scores gain if each row counts once in its own cluster's effects.

        Counted by its weight, a sampled control pulls them further than a case does, which inflates coefficients.
        """
        assert self.weights.rows is not None
        excess = (
            self._doubts(parameters)
            * self.precision
            * (1 - 1 / np.where(self.precision > 0, self.weights.rows, 1))
        )
        pull = scores * excess / (1 - excess)
        return np.array([self.unexplained(parameters, j) @ pull for j in range(len(self.structure.active))])

    def _doubts(self, parameters: Floats) -> Floats:
        """The posterior variance of what the effects add to each row's linear predictor."""
        covariances = self._shrinkers(self.structure.factor(parameters))
        if (parent := self._sample.parent) is not None:
            kept = 1 - self._grams[:, 0, 0] * covariances[:, 0, 0]
            told, variance = self.by_parent(self._grams[:, 0, 0] * kept)[:, 0], parameters[-1] ** 2
            covariances[:, 0, 0] += kept**2 * (variance / (1 + variance * told))[parent]
        terms = list(enumerate(self._effects))
        return np.asarray(
            sum(
                np.repeat(covariances[:, a, b], self._sample.sizes) * one * other
                for a, one in terms
                for b, other in terms
            )
        )

    def sandwich(self, parameters: Floats, scores: Floats, dispersion: float) -> Floats:
        """The covariance where rows were sampled within clusters. `scores` are their weighted residuals.

        The effects' part of the scores' variance is the model's, as a few clusters would tell it poorly.
        """
        size, n = len(self.structure.active), self.columns.n
        left = Columns([padded_copy(self.unexplained(parameters, j)) for j in range(size)], n)
        totals = self._by_effect(self.precision, left)
        spread = (self.structure.factor(parameters).T @ totals).reshape(-1, size)
        if self.structure.nested:
            spread = np.vstack([spread, parameters[-1] * self.by_parent(totals[:, 0])])
        between = spread.T @ spread
        bread = inverse(left.gram(self.precision) + between)
        return np.asarray(bread @ (left.gram(scores**2) + dispersion * between) @ bread)

    def _by_effect(self, precision: Floats, columns: Columns) -> Floats:
        sums = np.empty((len(self._sample.sizes), len(self._effects), len(columns)))
        for place, term in enumerate(self._effects):
            sums[:, place] = columns.cluster_sums(
                precision * term if place else precision, self._sample.starts
            )
        return sums

    def _shrinkers(self, factor: Floats) -> Floats:
        return posterior_covariances(self._grams, factor)


def posterior_covariances(grams: Floats, factor: Floats) -> Floats:
    """Of each cluster's effects, given the information in its rows."""
    return _in_series(grams, factor @ factor.T)


def _in_series(one: Floats, other: Floats) -> Floats:
    """(one + other^-1)^-1 for each cluster."""
    first, second = (np.array(each, np.float64, order="C") for each in np.broadcast_arrays(one, other))
    fill_covariances(first, second)
    return second


def _variances(precisions: Floats, weights: Floats, factor: Floats, contrasts: Floats) -> list[Variance]:
    """By Fisher's information for the covariance of normal effects, each seen with an error."""
    size, flat = len(factor), precisions.reshape(len(precisions), -1)
    scale = np.sqrt(np.outer(*[np.abs(precisions.sum(axis=0).diagonal()) + 1e-100] * 2)).ravel()
    flat, kish = flat / scale, (weights**2).sum() / weights.sum()
    products = np.einsum("ki,kj->ij", flat * weights[:, None], flat).reshape([size] * 4).transpose(0, 2, 1, 3)
    covariance = np.linalg.pinv(products.reshape(size**2, -1), 1e-13, hermitian=True)
    found = []
    for contrast in contrasts:
        pair, own = np.outer(contrast, contrast).ravel() / scale, float(np.sum((contrast @ factor) ** 2))
        whole = max(float(pair @ covariance @ (flat * weights[:, None]).sum(axis=0)), own * (1 + 1e-9))
        found.append(
            Variance(own, whole - own, whole**2 / (float(pair @ covariance @ pair) * max(kish, 1) + 1e-300))
        )
    return found
