"""From a linear predictor to a prediction: for a new cluster, for a known one, and the two shortcuts."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.models.bernoulli import LARGEST_LOGIT
from sitefold.models.lanes import WIDTH, clip, exp, filled, lane_kernel, load, padded, store
from sitefold.models.quadrature import Integral, normal_rule
from sitefold.models.sample import Sample

ZEGER = 16 * math.sqrt(3) / (15 * math.pi)
LOGISTIC_VARIANCE = math.pi**2 / 3
_LEAST_RISK = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class LogisticResponse:
    """Risk = expit(eta + u), where a cluster's effect u is N(0, sigma^2).

    A posterior has one row a cluster: values of u, then their probabilities.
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

    def marginal(self, eta: Floats) -> Floats:
        """The mean risk over clusters, to within 1e-9. lme4 has no equivalent."""
        return _mean_risk(eta, *normal_rule(self.sigma)) if self.clustered else self.at_zero(eta)

    def at_zero(self, eta: Floats) -> Floats:
        """The risk in the median cluster, as lme4 gives with `re.form=NA`. Too extreme for a new cluster."""
        return _mean_risk(eta, np.zeros(1), np.ones(1))

    def zeger(self, eta: Floats) -> Floats:
        """Zeger's approximation to the marginal risk: expit(eta / sqrt(1 + c^2 sigma^2))."""
        return self.at_zero(eta / math.hypot(1, ZEGER * self.sigma))

    def posterior(
        self, eta: Floats, y: Floats, groups: Ints, n_groups: int, follow_up: Floats | None = None
    ) -> Floats:
        if not self.clustered:
            return np.tile([0.0, 1.0], (n_groups, 1))
        if not len(y):
            return np.tile(np.concatenate(normal_rule(self.sigma)), (n_groups, 1))
        sample = Sample(np.empty((len(y), 0)), y, groups, eta)
        return Integral(sample, np.arange(1)).posterior(
            sample.everything, np.zeros(1), self.sigma**2, n_groups
        )

    def conditional(self, eta: Floats, posterior: Floats, groups: Ints) -> Floats:
        """The posterior mean of the risk. lme4 plugs in the mode of u, which overstates what is known."""
        nodes, weights = np.hsplit(np.asarray(posterior, np.float64), 2)
        table = np.hstack([np.exp(-np.clip(nodes, -LARGEST_LOGIT, LARGEST_LOGIT)), weights])
        risks = np.exp(-np.clip(eta, -LARGEST_LOGIT, LARGEST_LOGIT), dtype=np.float64)
        # Indexing checks the codes, which the kernel does not.
        _average_by_cluster(risks, table, np.arange(len(table))[groups])
        return np.clip(risks, _LEAST_RISK, 1 - _LEAST_RISK, out=risks)

    def effects(self, posterior: Floats) -> tuple[Floats, Floats]:
        """The posterior mean and SD of each cluster's effect."""
        nodes, weights = np.hsplit(np.asarray(posterior, np.float64), 2)
        mean = np.einsum("ij,ij->i", nodes, weights)
        return mean, np.sqrt(np.einsum("ij,ij->i", (nodes - mean[:, None]) ** 2, weights))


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

    def marginal(self, eta: Floats) -> Floats:
        return eta

    def at_zero(self, eta: Floats) -> Floats:
        return eta

    def posterior(
        self, eta: Floats, y: Floats, groups: Ints, n_groups: int, follow_up: Floats | None = None
    ) -> Floats:
        return self.posterior_of_sums(
            np.bincount(groups, y - eta, n_groups), np.bincount(groups, None, n_groups)
        )

    def posterior_of_sums(self, residual_sums: Floats, counts: Ints) -> Floats:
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


def _mean_risk(eta: Floats, nodes: Floats, weights: Floats) -> Floats:
    values = padded(1, len(eta))[0]
    values[: len(eta)] = eta
    _average(values, np.exp(-np.clip(nodes, -LARGEST_LOGIT, LARGEST_LOGIT)), weights)
    risks = values[: len(eta)]
    return np.clip(risks, _LEAST_RISK, 1 - _LEAST_RISK, out=risks)


@lane_kernel
def _average(values: Floats, factors: Floats, weights: Floats) -> None:
    """Replace each logit by the weighted mean over nodes of 1 / (1 + exp(-logit) factor)."""
    for row in range(0, len(values), WIDTH):
        odds_against, mean = exp(clip(0.0 - load(values, row), LARGEST_LOGIT)), filled(0.0)
        for node in range(len(factors)):
            mean += weights[node] / (1.0 + odds_against * factors[node])
        store(values, row, mean)


@lane_kernel
def _average_by_cluster(odds_against: Floats, table: Floats, groups: Ints) -> None:
    half = table.shape[1] // 2
    for row in range(len(odds_against)):
        mean = 0.0
        for node in range(half):
            mean += table[groups[row], half + node] / (1 + odds_against[row] * table[groups[row], node])
        odds_against[row] = mean
