"""A new site's effect, allowing for how little a few training sites tell of sigma and of the intercept.

docs/methods/updating.md derives the method.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import expit, gammaln, log_expit, logsumexp, softmax

from sitefold.arrays import Floats, Ints
from sitefold.models.response import LinearResponse, LogisticResponse
from sitefold.models.survival.response import HazardResponse
from sitefold.models.weighting import within_clusters

# In units of the link, or of the residual SD. Sigma is half-Cauchy with a scale of 1 in them.
_SIGMA_SPAN = 0.002, 5.0
_WORKING_SIGMA = 0.2
# The mixture has one part between each two of these quantiles of sigma. The tail is what lets an odd site be odd.
_QUANTILES = (0.03, 0.15, 0.35, 0.55, 0.75, 0.9, 0.97, 0.995, 0.9995)
_NEGLIGIBLE = 18.0  # in log density
_FEWEST_NODES, _MOST_NODES = 101, 801
_MOST_ROWS, _BAND = 5_000, 0.005  # Bands this narrow move the effect by under 1e-6.


@dataclass(frozen=True)
class SitePrior:
    """A new site's effect has one of these SDs, with these probabilities."""

    sds: tuple[float, ...]
    weights: tuple[float, ...]

    def applied_to(self, response: Any) -> Any:
        """The response, for learning one new site's effect under this prior and predicting there."""
        return _UNCERTAIN[response.family](**vars(response), prior=self)


@dataclass(frozen=True)
class _Uncertain:
    prior: SitePrior = field(kw_only=True)

    @property
    def clustered(self) -> bool:
        return True


@dataclass(frozen=True)
class UncertainLogistic(_Uncertain, LogisticResponse):
    def posterior(
        self, eta: Floats, y: Floats, groups: Ints, n_groups: int, weight: Floats | None = None
    ) -> Floats:
        assert n_groups == 1
        sign, signed, counts = _pooled(eta, y, within_clusters(weight, y - expit(eta), groups))
        sds = np.array(self.prior.sds)

        def log_density(nodes: Floats) -> Floats:
            resolved = np.maximum(sds, nodes[1] - nodes[0])
            prior = logsumexp(
                -((nodes[:, None] / resolved) ** 2) / 2, axis=1, b=self.prior.weights / resolved
            )
            parts = np.array_split(nodes, min(len(nodes), 1 + len(nodes) * len(sign) // 1_000_000))
            return np.asarray(
                prior
                + np.concatenate(
                    [(log_expit(signed + part[:, None] * sign) * counts).sum(axis=1) for part in parts]
                )
            )

        low, high = -30.0, 30.0
        for _ in range(2):
            nodes, step = np.linspace(low, high, _FEWEST_NODES, retstep=True)
            density = log_density(nodes)
            low, high = nodes[density >= density.max() - _NEGLIGIBLE][[0, -1]] + [-step, step]
        count = int(np.clip((high - low) / sds.min(), _FEWEST_NODES, _MOST_NODES))
        nodes, step = np.linspace(low, high, count, retstep=True)
        return np.append([low, step], softmax(log_density(nodes)))[None]


@dataclass(frozen=True)
class UncertainLinear(_Uncertain, LinearResponse):
    def posterior_of_sums(self, residual_sums: Floats, counts: Floats | Ints) -> Floats:
        error, noise = (residual_sums / counts)[:, None], self.residual_sd**2 / counts[:, None]
        total = np.square(self.prior.sds) + noise
        weights = softmax(np.log(self.prior.weights) - (np.log(total) + error**2 / total) / 2, axis=1)
        kept = 1 - noise / total
        return np.column_stack(_moments(weights, kept * error, np.sqrt(kept * noise)))


@dataclass(frozen=True)
class UncertainHazard(_Uncertain, HazardResponse):
    """The frailty is gamma with one of the prior's variances. A posterior is still events observed and expected."""

    def conditional(self, eta: Floats, posterior: Floats, groups: Ints) -> Floats:
        risks = np.column_stack([part.conditional(eta, posterior, groups) for part in self._parts()])
        mean: Floats = (self._weights(posterior)[groups] * risks).sum(axis=1)
        return np.asarray(np.minimum(mean, risks.max(axis=1)))

    def effects(self, posterior: Floats) -> tuple[Floats, Floats]:
        means, sds = np.transpose([part.effects(posterior) for part in self._parts()], (1, 2, 0))
        return _moments(self._weights(posterior), means, sds)

    def _parts(self) -> list[HazardResponse]:
        baseline = self.times, self.baseline, self.baseline_at_event
        return [HazardResponse(sd**2, self.horizon, *baseline, self.inestimable) for sd in self.prior.sds]

    def _weights(self, posterior: Floats) -> Floats:
        """Given the variance, the number of events is negative binomial."""
        shape, observed, expected = 1 / np.square(self.prior.sds), posterior[:, :1], posterior[:, 1:]
        likelihood = gammaln(shape + observed) - gammaln(shape) - observed * np.log(shape + expected)
        likelihood -= shape * np.log1p(expected / shape)
        return np.asarray(softmax(np.log(self.prior.weights) + likelihood, axis=1))


_UNCERTAIN = {"logistic": UncertainLogistic, "linear": UncertainLinear, "hazard": UncertainHazard}


def _pooled(eta: Floats, y: Floats, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """Signs of the outcomes, signed logits and weights. Many rows are pooled in narrow bands, at their means."""
    if len(y) > _MOST_ROWS:
        bands = 2 * np.rint((eta.clip(-40, 40) + 40) / _BAND).astype(np.intp) + y.astype(np.intp)
        counts: Floats = np.bincount(bands, weight).astype(float)
        seen = np.flatnonzero(counts)
        eta, y, weight = (
            np.bincount(bands, weight * eta)[seen] / counts[seen],
            (seen % 2).astype(float),
            counts[seen],
        )
    return 2 * y - 1, (2 * y - 1) * eta, weight


def _moments(weights: Floats, means: Floats, sds: Floats) -> tuple[Floats, Floats]:
    mean = (weights * means).sum(axis=1)
    return mean, np.sqrt((weights * (sds**2 + (means - mean[:, None]) ** 2)).sum(axis=1))


def working_response(response: Any) -> Any:
    """The response with a spread above 0, so that the training sites' posteriors keep what their rows say."""
    least = _WORKING_SIGMA * _unit(response)
    if isinstance(response, HazardResponse):
        return replace(response, variance=max(response.variance, least**2))
    return replace(response, sigma=max(response.sigma, least))


def learn_site_prior(working: Any, posterior: Floats, site_terms: Floats) -> SitePrior:
    """From the training sites' `posterior` under the `working` response.

    `site_terms` has a row for each site, and a column for the intercept and for each term that is constant
    within sites: each was fitted to the sites' levels, and so hides some of their spread.
    """
    precision, score, sigma = _evidence(working, posterior)
    basis, sizes, _ = np.linalg.svd(
        site_terms / (np.abs(site_terms).max(axis=0) + 1e-300), full_matrices=False
    )
    basis = basis[:, sizes > 1e-9 * sizes[0]]
    sigmas = np.geomspace(_SIGMA_SPAN[0], _SIGMA_SPAN[1] * max(sigma, 1), 240)
    log_weights, variances = np.log(sigmas) - np.log1p(sigmas**2), sigmas**2
    for i, variance in enumerate(sigmas**2):
        shrink = 1 / (1 + precision * variance)
        information, pull = (basis.T * (precision * shrink)) @ basis, basis.T @ (score * shrink)
        information += (
            1e-2 / _SIGMA_SPAN[1] ** 2 / len(basis) * np.eye(len(pull))
        )  # for sites that tell nothing
        covariance = np.linalg.inv(information)
        log_weights[i] += (np.log(shrink) + score**2 * variance * shrink).sum() / 2
        log_weights[i] += (pull @ covariance @ pull - np.linalg.slogdet(information)[1]) / 2
        variances[i] += np.trace(covariance) / len(basis)
    weights = softmax(log_weights)
    part = np.searchsorted(_QUANTILES, np.cumsum(weights) - weights / 2)
    totals, sums = np.bincount(part, weights), np.bincount(part, weights * variances)
    used = totals > 1e-12
    sds = _unit(working) * np.sqrt(sums[used] / totals[used])
    return SitePrior(tuple(sds.tolist()), tuple(totals[used].tolist()))


def _evidence(working: Any, posterior: Floats) -> tuple[Floats, Floats, float]:
    """Each site's log-likelihood in its effect u as score * u - precision * u^2 / 2, and the working sigma."""
    if isinstance(working, HazardResponse):
        observed, expected = posterior.T
        frailty = (1 + working.variance * observed) / (1 + working.variance * expected)
        precision = expected * frailty
        return precision, observed - precision * (1 - np.log(frailty)), float(np.sqrt(working.variance))
    unit = _unit(working)
    (mean, sd), sigma = np.divide(working.effects(posterior), unit), working.sigma / unit
    return np.maximum(1 / sd**2 - 1 / sigma**2, 0), mean / sd**2, sigma


def _unit(response: Any) -> float:
    if isinstance(response, LinearResponse):
        # An exact fit within sites leaves a residual SD of next to nothing.
        return max(response.residual_sd, 1e-3 * response.sigma, 1e-100)
    return 1.0
