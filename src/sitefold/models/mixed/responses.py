"""Predictions under nested intercepts or random slopes.

With slopes, `eta` has the linear predictor and then the slopes' columns. A posterior's first column is 1 where only the
outer cluster is known; the rest is then of the outer effect, and otherwise of all the cluster's effects together.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.models.integration import posteriors
from sitefold.models.integration.posteriors import Nesting
from sitefold.models.kernels.memory import WIDTH
from sitefold.models.kernels.risks import average_by_row, average_over_nodes
from sitefold.models.mixed.working import posterior_covariances
from sitefold.models.prediction import fixed_part
from sitefold.models.response import ZEGER, LogisticResponse, inside
from sitefold.models.weighting import by_level, unweighted

_LEAST_SDS = np.array([0.2, 0.05, 0.05])  # of a new site's effects, in units of the link or the residual SD


@dataclass(frozen=True, kw_only=True)
class MixedResponse(ABC):
    """`sigmas` has the outer SD and the inner; or the intercept's, where the slopes' columns are 0, and each slope's.

    `correlations` is the lower triangle, row by row. `slopes` are places among the model's columns, whose means and
    SDs in training were `centres` and `scales`.
    """

    sigmas: tuple[float, ...]
    correlations: tuple[float, ...] = ()
    slopes: tuple[int, ...] = ()
    centres: tuple[float, ...] = ()
    scales: tuple[float, ...] = ()

    @property
    def clustered(self) -> bool:
        return any(self.sigmas)

    @property
    def sigma(self) -> float:
        """The SD of the sum of all effects, for a row at the `centres`."""
        return float(np.linalg.norm(self.factor[0] if self.slopes else self.sigmas))

    @property
    def unit(self) -> float:
        return 1.0

    @property
    def factor(self) -> Floats:
        """A triangular root of the covariance of the effects of the intercept and the standardised slopes."""
        correlation = np.eye(len(self.sigmas))
        correlation[np.tril_indices(len(correlation), -1)] = self.correlations
        values, vectors = np.linalg.eigh(correlation)
        root = self._standardising @ (np.array(self.sigmas)[:, None] * vectors * np.sqrt(values.clip(0)))
        return np.asarray(np.linalg.qr(root.T).R.T)

    @property
    def _standardising(self) -> Floats:
        change = np.diag([1.0, *self.scales])
        change[0, 1:] = self.centres
        return change

    def standardised(self, eta: Floats) -> Floats:
        return (
            np.asarray((eta[:, 1:] - self.centres) / self.scales) if self.slopes else np.empty((len(eta), 0))
        )

    def row_sds(self, eta: Floats) -> Floats:
        """Of the sum of each row's effects."""
        factor, terms = self.factor, self.standardised(eta).T
        loadings = (
            each[0] + sum(value * term for value, term in zip(each[1:], terms, strict=True))
            for each in factor.T
        )
        return np.asarray(np.sqrt(sum(each**2 for each in loadings)))

    def partly(self, posterior: Floats) -> Bools:
        return np.asarray(posterior[:, 0] == 1)

    def effects(self, posterior: Floats) -> tuple[Floats, Floats]:
        """The posterior mean and SD of each cluster's effect, for a row at the `centres`."""
        means, sds = self.moments(posterior)
        return means[:, 0], sds[:, 0]

    def slope_effects(self, posterior: Floats) -> tuple[Floats, Floats]:
        """The same for each slope (across), in its column's own units."""
        means, sds = self.moments(posterior)
        return means[:, 1:] / self.scales, sds[:, 1:] / self.scales

    @abstractmethod
    def moments(self, posterior: Floats) -> tuple[Floats, Floats]: ...

    def widened(self, sites: int, outer: bool) -> Self:
        """For learning a new site's effects, given how little this many training sites tell of their mean and spread.

        A spread of 0 would let no number of outcomes move them, so a small one is added.
        """
        growth, least = (sites + 1) / max(sites - 3, 2), (self.unit * _LEAST_SDS) ** 2
        if not self.slopes:
            sigmas = list(self.sigmas)
            sigmas[not outer] = float(np.sqrt(growth * sigmas[not outer] ** 2 + least[0]))
            return replace(self, sigmas=tuple(sigmas))
        back = np.linalg.inv(self._standardising)
        covariance = back @ (growth * self.factor @ self.factor.T + np.diag(least[: len(back)])) @ back.T
        sds = np.sqrt(covariance.diagonal())
        correlations = (covariance / np.outer(sds, sds))[np.tril_indices(len(sds), -1)]
        return replace(self, sigmas=tuple(sds.tolist()), correlations=tuple(correlations.tolist()))


@dataclass(frozen=True, kw_only=True)
class MixedLogisticResponse(MixedResponse):
    """After its first column, a posterior has the probabilities of some nodes, and then each effect at those nodes."""

    family: Literal["mixed logistic"] = "mixed logistic"

    @property
    def shortcuts(self) -> dict[str, Callable[[Floats], Floats]]:
        return {"zero": lambda eta: LogisticResponse().at_zero(fixed_part(eta)), "zeger": self._zeger}

    def marginal(self, eta: Floats) -> Floats:
        if not self.slopes:
            return LogisticResponse(self.sigma).marginal(eta)
        values = eta[:, 0].copy()
        average_by_row(values, self.row_sds(eta))
        return inside(values)

    def _zeger(self, eta: Floats) -> Floats:
        return LogisticResponse().at_zero(
            fixed_part(eta) / np.hypot(1, ZEGER * (self.row_sds(eta) if self.slopes else self.sigma))
        )

    def posterior(
        self,
        eta: Floats,
        y: Floats,
        groups: Ints,
        n_groups: int,
        weight: Floats | None = None,
        nesting: Nesting | None = None,
    ) -> Floats:
        if self.slopes:
            found = posteriors.with_slopes(
                self.standardised(eta), eta[:, 0], y, groups, n_groups, weight, self.factor
            )
            return np.column_stack([np.zeros(n_groups), posteriors.trimmed(found).reshape(n_groups, -1)])
        found = posteriors.nested(
            eta, y, groups, n_groups, weight, nesting or Nesting(np.arange(n_groups)), self.sigmas
        )
        return np.column_stack(
            [np.bincount(groups, minlength=n_groups)[:n_groups] == 0, found.reshape(n_groups, -1)]
        )

    def conditional(self, eta: Floats, posterior: Floats, groups: Ints) -> Floats:
        nodes, values = self._nodes(posterior), fixed_part(eta).copy()
        nodes = np.pad(nodes, [(0, 0), (0, 0), (0, -nodes.shape[2] % WIDTH)])
        further = np.where(self.partly(posterior), self.sigmas[-1], 0.0)
        slopes = np.ascontiguousarray(self.standardised(eta))
        average_over_nodes(
            values, slopes, np.ascontiguousarray(nodes), np.arange(len(nodes))[groups], further
        )
        return inside(values)

    def moments(self, posterior: Floats) -> tuple[Floats, Floats]:
        nodes = self._nodes(posterior)
        means = (nodes[:, :1] * nodes[:, 1:]).sum(axis=2)
        return means, np.sqrt((nodes[:, :1] * (nodes[:, 1:] - means[..., None]) ** 2).sum(axis=2))

    def merged(self, posteriors: Sequence[Floats]) -> Floats:
        """One from those of several imputations: the first, moved to their mean."""
        means, nodes = [self.moments(each)[0] for each in posteriors], self._nodes(posteriors[0]).copy()
        nodes[:, 1:] += (np.mean(means, axis=0) - means[0])[..., None]
        return np.column_stack([posteriors[0][:, 0], nodes.reshape(len(nodes), -1)])

    def stacked(self, posteriors: Sequence[Floats]) -> Floats:
        """One table from some whose numbers of nodes differ."""
        parts = [self._nodes(each) for each in posteriors]
        most = max(part.shape[2] for part in parts)
        nodes = np.vstack([np.pad(part, [(0, 0), (0, 0), (0, most - part.shape[2])]) for part in parts])
        return np.column_stack(
            [np.concatenate([each[:, 0] for each in posteriors]), nodes.reshape(len(nodes), -1)]
        )

    def _nodes(self, posterior: Floats) -> Floats:
        size = len(self.slopes) + 2
        return np.asarray(posterior, np.float64)[:, 1:].reshape(
            len(posterior), size, (posterior.shape[1] - 1) // size
        )


@dataclass(frozen=True, kw_only=True)
class MixedLinearResponse(MixedResponse):
    """After its first column, a posterior has the mean of each effect, and then the SD of each."""

    residual_sd: float
    family: Literal["mixed linear"] = "mixed linear"

    @property
    def unit(self) -> float:
        # An exact fit within clusters leaves a residual SD of next to nothing.
        return max(self.residual_sd, 1e-6 * self.sigma, 1e-100)

    @property
    def shortcuts(self) -> dict[str, Callable[[Floats], Floats]]:
        return {"zero": self.marginal}

    def marginal(self, eta: Floats) -> Floats:
        return fixed_part(eta)

    def posterior(
        self,
        eta: Floats,
        y: Floats,
        groups: Ints,
        n_groups: int,
        weight: Floats | None = None,
        nesting: Nesting | None = None,
    ) -> Floats:
        parent = None if self.slopes else np.arange(n_groups) if nesting is None else nesting.parent
        count, residual = n_groups if parent is None else len(parent), (y - fixed_part(eta)) / self.unit
        weights = (
            unweighted(count, parent)
            if weight is None or not len(y)
            else by_level(weight, residual, groups, count, parent)
        )
        terms = [np.ones(len(y)), *self.standardised(eta).T]
        weighted = terms if weights.rows is None else [term * weights.rows for term in terms]
        sums = np.array(
            [[np.bincount(groups, a * b, count) for b in (*terms, residual)] for a in weighted]
        ).transpose(2, 0, 1)
        if parent is None:
            covariances = posterior_covariances(sums[..., :-1], self.factor / self.unit)
            means, variances = (covariances @ sums[..., -1:])[..., 0], covariances.diagonal(axis1=1, axis2=2)
            return np.column_stack(
                [np.zeros(count), self.unit * means, self.unit * np.sqrt(variances.clip(0))]
            )
        (sizes, totals), (outer, inner) = sums[:, 0].T, np.square(self.sigmas) / self.unit**2
        kept, known = 1 / (1 + sizes * inner), np.zeros((parent.max() + 1, 3))
        if nesting is not None and nesting.known is not None:
            known = nesting.known[: len(known)] / [1, self.unit, self.unit]
        prior = np.where(known[:, 0] == 1, known[:, 2] ** 2, outer)
        information, score = (np.bincount(parent, weights.clusters * kept * each) for each in (sizes, totals))
        mean, variance = (
            each[parent] for each in ((known[:, 1] + prior * score, prior) / (1 + prior * information))
        )
        mean, variance = kept * (mean + inner * totals), kept**2 * variance + inner * kept * (sizes > 0)
        return np.column_stack([sizes == 0, self.unit * mean, self.unit * np.sqrt(variance)])[:n_groups]

    def conditional(self, eta: Floats, posterior: Floats, groups: Ints) -> Floats:
        means = self.moments(posterior)[0][groups]
        return np.asarray(fixed_part(eta) + means[:, 0] + (means[:, 1:] * self.standardised(eta)).sum(axis=1))

    def moments(self, posterior: Floats) -> tuple[Floats, Floats]:
        means, sds = np.hsplit(np.asarray(posterior, np.float64)[:, 1:], 2)
        return means, sds

    def merged(self, posteriors: Sequence[Floats]) -> Floats:
        return np.asarray(np.mean(posteriors, axis=0))

    def stacked(self, posteriors: Sequence[Floats]) -> Floats:
        return np.vstack(posteriors)
