"""From a linear predictor to a prediction: for a new cluster, for a known one, and the two shortcuts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sitefold.arrays import Floats, Ints, spanning
from sitefold.models.integration.one_intercept import Integral
from sitefold.models.integration.posteriors import on_even_grid
from sitefold.models.kernels.memory import padded_copy
from sitefold.models.kernels.nodes import normal_rule
from sitefold.models.kernels.risks import average, average_by_cluster
from sitefold.models.sample import Sample
from sitefold.models.weighting import within_clusters

ZEGER = 16 * math.sqrt(3) / (15 * math.pi)
LOGISTIC_VARIANCE = math.pi**2 / 3
_LEAST_RISK = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class LogisticResponse:
    """Risk = expit(eta + u), where a cluster's effect u is N(0, sigma^2).

    A posterior has one row a cluster: the first of some evenly spaced values of u, their spacing, and then
    their probabilities.
    """

    sigma: float = 0.0
    family: Literal["logistic"] = "logistic"

    @property
    def clustered(self) -> bool:
        return self.sigma > 0

    @property
    def icc(self) -> float:
        """On the latent scale."""
        return self.sigma**2 / (self.sigma**2 + LOGISTIC_VARIANCE)

    @property
    def shortcuts(self) -> dict[str, Callable[[Floats], Floats]]:
        return {"zero": self.at_zero, "zeger": self.zeger}

    def marginal(self, eta: Floats) -> Floats:
        """The mean risk over clusters, to within 1e-9. lme4 has no equivalent."""
        return _mean_risk(eta, normal_rule(self.sigma))

    def at_zero(self, eta: Floats) -> Floats:
        """The risk in the median cluster, as lme4 gives with `re.form=NA`. Too extreme for a new cluster."""
        return _mean_risk(eta, normal_rule(0.0))

    def zeger(self, eta: Floats) -> Floats:
        """Zeger's approximation to the marginal risk: expit(eta / sqrt(1 + c^2 sigma^2))."""
        return self.at_zero(eta / math.hypot(1, ZEGER * self.sigma))

    def posterior(
        self, eta: Floats, y: Floats, groups: Ints, n_groups: int, weight: Floats | None = None
    ) -> Floats:
        if not (self.clustered and len(y)):
            return np.tile(normal_rule(self.sigma), (n_groups, 1))
        if weight is not None and spanning(groups, weight).any():
            return on_even_grid(eta, y, groups, n_groups, weight, self.sigma)
        sample = Sample(np.empty((len(y), 0)), y, groups, eta)
        return Integral(sample, np.arange(1)).posterior(
            sample.everything, np.zeros(1), self.sigma**2, n_groups
        )

    def conditional(self, eta: Floats, posterior: Floats, groups: Ints) -> Floats:
        """The posterior mean of the risk. lme4 plugs in the mode of u, which overstates what is known."""
        table, values = np.array(posterior, np.float64, order="C", ndmin=2), padded_copy(eta)
        # Indexing checks the codes, which the kernel does not.
        average_by_cluster(values, table, np.arange(len(table))[groups])
        return inside(values[: len(eta)])

    def effects(self, posterior: Floats) -> tuple[Floats, Floats]:
        """The posterior mean and SD of each cluster's effect."""
        table = np.asarray(posterior, np.float64)
        first, spacing, weights = table[:, 0], table[:, 1], table[:, 2:]
        places = np.arange(weights.shape[1])
        mean = weights @ places
        return first + spacing * mean, spacing * np.sqrt(np.maximum(weights @ places**2 - mean**2, 0))

    def merged(self, posteriors: Sequence[Floats]) -> Floats:
        """One from those of several imputations. Their grids differ, so the first is moved to their mean."""
        means, merged = [self.effects(each)[0] for each in posteriors], posteriors[0].copy()
        merged[:, 0] += np.mean(means, axis=0) - means[0]
        return merged

    def stacked(self, posteriors: Sequence[Floats]) -> Floats:
        """One table from some whose numbers of nodes differ."""
        width = max(each.shape[1] for each in posteriors)
        return np.vstack([np.pad(each, [(0, 0), (0, width - each.shape[1])]) for each in posteriors])


@dataclass(frozen=True)
class LinearResponse:
    """Outcome = eta + u + e, with u ~ N(0, sigma^2) for a cluster and e ~ N(0, residual_sd^2) for a row.

    A posterior has one row a cluster: the mean and SD of u.
    """

    sigma: float
    residual_sd: float
    family: Literal["linear"] = "linear"

    @property
    def clustered(self) -> bool:
        return self.sigma > 0

    @property
    def icc(self) -> float:
        return self.sigma**2 / (self.sigma**2 + self.residual_sd**2) if self.clustered else 0.0

    @property
    def shortcuts(self) -> dict[str, Callable[[Floats], Floats]]:
        return {"zero": self.marginal}

    def marginal(self, eta: Floats) -> Floats:
        return eta

    def posterior(
        self, eta: Floats, y: Floats, groups: Ints, n_groups: int, weight: Floats | None = None
    ) -> Floats:
        weight = within_clusters(weight, y - eta, groups)
        sums, counts = (
            np.bincount(groups, each, n_groups).astype(np.float64) for each in (weight * (y - eta), weight)
        )
        return self.posterior_of_sums(sums, counts)

    def posterior_of_sums(self, residual_sums: Floats, counts: Floats | Ints) -> Floats:
        if not self.clustered:
            return np.zeros((len(counts), 2))
        prior_rows = max((self.residual_sd / self.sigma) ** 2, 1e-100)
        rows = counts + prior_rows
        return np.column_stack([residual_sums / rows, self.sigma * np.sqrt(prior_rows / rows)])

    def conditional(self, eta: Floats, posterior: Floats, groups: Ints) -> Floats:
        return eta + self.effects(posterior)[0][groups]

    def effects(self, posterior: Floats) -> tuple[Floats, Floats]:
        mean, sd = np.asarray(posterior, np.float64).T
        return mean, sd

    def merged(self, posteriors: Sequence[Floats]) -> Floats:
        return np.asarray(np.mean(posteriors, axis=0))

    def stacked(self, posteriors: Sequence[Floats]) -> Floats:
        return np.vstack(posteriors)


def inside(risks: Floats) -> Floats:
    return np.clip(risks, _LEAST_RISK, 1 - _LEAST_RISK, out=risks)


def _mean_risk(eta: Floats, rule: Floats) -> Floats:
    values, weights = padded_copy(eta), rule[2:]
    average(values, np.exp(-rule[0] - rule[1] * np.arange(len(weights))), weights)
    return inside(values[: len(eta)])
