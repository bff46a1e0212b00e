"""Many small regressions at once: one for each group, with an intercept and a few columns.

The likelihoods are those of the other fits. Only the steps differ: they are taken for all groups together,
as thousands of sites could not each afford a fit's Python.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.models.glm.bernoulli import UNWEIGHTED
from sitefold.models.kernels.bernoulli import add_clusters
from sitefold.models.kernels.columns import BLOCK, each_symmetric, tiled
from sitefold.models.kernels.memory import padded
from sitefold.models.sample import Sample

_MOST_PASSES = 200


@dataclass(frozen=True, eq=False)
class GroupFits:
    """Coefficients (groups, terms), intercept first, and their inverse information. NaN without a fit."""

    coef: Floats
    inverse: Floats


class GroupRegressions(ABC):
    """`columns` is (terms - 1, rows), and `codes` puts each row in one of `count` groups.

    In `fit`, a group that is not `wanted`, or whose columns are collinear or separate its outcomes, gets NaN.
    """

    def __init__(
        self,
        columns: Floats,
        y: Floats,
        codes: Ints,
        count: int,
        offset: Floats | None = None,
        weight: Floats | None = None,
    ) -> None:
        self._sample = Sample(columns.T, y, codes if count > 1 else None, offset, centred=False)
        self._weight = None if weight is None else self._sample.arrange(weight)
        self._shape = count, len(columns) + 1

    @abstractmethod
    def derivatives(self, coef: Floats) -> tuple[Floats, Floats]:
        """Each group's score and information at its own coefficients."""

    @abstractmethod
    def fit(self, start: Floats, wanted: Bools) -> GroupFits: ...


class LinearByGroup(GroupRegressions):
    """Least squares."""

    @cached_property
    def _sums(self) -> tuple[float, Floats]:
        """The outcome's mean, and each group's products of the terms and the outcome less that mean."""
        sample = self._sample
        outcome = sample.outcome if sample.shift is None else sample.outcome - sample.shift
        level = float(outcome[: sample.n].mean())
        weight = sample.terms.arrays[0] if self._weight is None else self._weight
        grams = sample.terms.joined(outcome - level).cluster_grams(weight, sample.starts)
        return level, np.pad(grams, [(0, self._shape[0] - len(grams)), (0, 0), (0, 0)])

    def derivatives(self, coef: Floats) -> tuple[Floats, Floats]:
        level, grams = self._sums
        information, centred = grams[:, :-1, :-1], coef - level * np.eye(1, self._shape[1])
        return grams[:, :-1, -1] - np.einsum("gij,gj->gi", information, centred), information

    def fit(self, start: Floats, wanted: Bools) -> GroupFits:
        coef = np.broadcast_to(start, self._shape)
        score, information = self.derivatives(coef)
        inverse = np.full(information.shape, np.nan)
        inverse[wanted] = _invert(information[wanted])
        return GroupFits(coef + np.einsum("gij,gj->gi", inverse, score), inverse)


class LogisticByGroup(GroupRegressions):
    """Maximum likelihood for outcomes of 0 and 1."""

    def _evaluate(self, coef: Floats, wanted: Bools) -> tuple[Floats, Floats, Floats]:
        """The loss, score and information of the wanted groups."""
        sample, (count, size) = self._sample, self._shape
        terms, offset = sample.with_offset(np.arange(size), np.empty(0))
        sums, work = np.zeros((count, tiled(size) + 2, tiled(size))), padded(2, BLOCK)
        add_clusters(
            terms.addresses, size, np.hstack([coef, np.ones((count, len(offset)))]), sample.outcome,
            sample.everything.keep, UNWEIGHTED if self._weight is None else self._weight, sample.starts, wanted,
            work[0], work[1], sums,
        )  # fmt: skip
        return -sums[:, -1, 0], sums[:, -2, :size], each_symmetric(sums, size)

    def derivatives(self, coef: Floats) -> tuple[Floats, Floats]:
        return self._evaluate(coef, np.ones(len(coef), bool))[1:]

    def fit(self, start: Floats, wanted: Bools, prior_sd: Floats | None = None) -> GroupFits:
        """By Newton's method with step halving. `prior_sd` gives independent normal priors, centred on `start`."""
        count, terms = self._shape
        coef = np.array(np.broadcast_to(start, self._shape), order="C")
        step, best = np.zeros_like(coef), np.full(count, np.inf)
        inverse = np.full((count, terms, terms), np.nan)
        active, converged = wanted.copy(), np.zeros(count, bool)
        for _ in range(_MOST_PASSES):
            if not active.any():
                break
            loss, score, information = self._evaluate(coef, active)
            if prior_sd is not None:
                loss += (((coef - start) / prior_sd) ** 2).sum(axis=1) / 2
                score -= (coef - start) / prior_sd**2
                information += np.diag(prior_sd**-2.0)

            overshot = active & ~(loss <= best * (1 + 1e-10))
            step[overshot] /= 2
            coef[overshot] -= step[overshot]

            moving = np.flatnonzero(active & ~overshot)
            best[moving] = loss[moving]
            inverse[moving] = _invert(information[moving])
            newton = np.einsum("gij,gj->gi", inverse[moving], score[moving])
            length = (np.abs(newton) / (1 + np.abs(coef[moving]))).max(axis=1)
            # Far out in a tail the curvature vanishes, and a full step would be astronomical.
            step[moving] = newton / np.maximum(length / 3, 1)[:, None]
            coef[moving] += step[moving]
            converged[moving] = length < 1e-6
            active[moving] = np.isfinite(length) & ~converged[moving]
        coef[~converged], inverse[~converged] = np.nan, np.nan
        return GroupFits(coef, inverse)


def _invert(matrices: Floats) -> Floats:
    """Inverses of symmetric matrices; NaN for those that are singular to working precision."""
    norms = np.sqrt(np.einsum("gii->gi", matrices)).clip(1e-150)
    scaling = norms[:, :, None] * norms[:, None, :]
    values, vectors = np.linalg.eigh(matrices / scaling)
    values[values[:, 0] < 1e-12] = np.nan
    inverse: Floats = (vectors / values[:, None, :]) @ vectors.transpose(0, 2, 1) / scaling
    return inverse
