"""The integral over an outer cluster's effect. At each of its nodes, the inner clusters are integrated with a shift."""

from typing import NamedTuple

import numpy as np

from sitefold.arrays import Floats
from sitefold.models.integration.clusters import ClusterIntegrals
from sitefold.models.kernels.product_rule import rules_for

_MOST_NODES, _MOST_PASSES = 160, 40
_LEAST_SIGMA = 1e-5  # The derivatives divide by it.
_ABSENT = -1e6  # the log weight of a node that an outer cluster does not have
_PROBE = np.array([[-1.0], [0.0], [1.0]])


class OuterPosterior(NamedTuple):
    """Nodes (down) of each outer cluster's standard normal effect, their probabilities, and its log-likelihood."""

    nodes: Floats
    probabilities: Floats
    logliks: Floats


def weighed(nodes: Floats, log_terms: Floats) -> OuterPosterior:
    peak = log_terms.max(axis=0)
    terms = np.exp(log_terms - peak)
    mass = terms.sum(axis=0)
    return OuterPosterior(nodes, np.where(terms > 1e-16, terms / mass, 0), peak + np.log(mass))


class NestedIntegral:
    """The nodes follow each posterior's mean and SD, which carry over from one evaluation to the next."""

    def __init__(self, inner: ClusterIntegrals) -> None:
        self.inner, self.fall, self.nodes = inner, 20.0, 0
        self._present = np.bincount(inner.parent, inner.rows.counts) > 0
        self._centre, self._spread = np.zeros(inner.parents), np.ones(inner.parents)
        self._last: tuple[Floats, Floats] | None = None

    def posterior(
        self, sigma: float, table: bool = False, scored: bool = False
    ) -> tuple[OuterPosterior, Floats]:
        """With the inner scores at the nodes, if they are to be `scored`. The inner integrals must have been `set`."""
        if self._last is None:
            self._seek(sigma)
        for _ in range(_MOST_PASSES):
            nodes, log_weights = self._rule(sigma, table)
            wanted, scores = (log_weights > _ABSENT) * (self._present + 0.0), np.empty(0)
            if scored:
                logliks, scores = self.inner.scores(sigma * nodes, wanted)
            else:
                logliks = self.inner.logliks(sigma * nodes, wanted)
            found = weighed(nodes, log_weights + logliks - nodes**2 / 2)
            mean = (found.probabilities * nodes).sum(axis=0)
            sd = np.sqrt((found.probabilities * (nodes - mean) ** 2).sum(axis=0))
            off, leeway = np.abs(mean - self._centre) / (sd + 1e-100), 2 if self.fall < 9 else 1
            settled = (off < 0.4 * leeway) & (np.abs(np.minimum(sd, 1) / self._spread - 1) < 0.1 * leeway)
            self._centre, self._spread = mean, np.clip(sd, self._spread / 3, 1)
            if settled.all():
                break
            if (off > 2).any():
                self._seek(sigma)
        return found, scores

    def derivatives(self, theta: Floats, curvature: bool) -> tuple[Floats, Floats, Floats | None]:
        """Each outer cluster's log-likelihood and scores, and the weighted information. Its sigma comes last."""
        sigma, weight = (
            float(np.copysign(max(abs(theta[-1]), _LEAST_SIGMA), theta[-1])),
            self.inner.weights.parents,
        )
        if self._last is not None:
            self._centre = self._centre + np.clip(self._last[1] @ (theta - self._last[0]), -2, 2)
        (z, chance, logliks), scores = self.posterior(sigma, scored=not curvature)
        if curvature:
            _, scores, information = self.inner.derivatives(sigma * z, chance * weight * self._present)
        # Sigma's score has two forms with one mean. Each is the steadier where the other is a small difference.
        of_prior, informed, by_shift = (z**2 - 1) / sigma, self._spread < 0.7, z * scores[..., 0]
        own = np.where(informed, of_prior, by_shift)
        mean, own_mean = np.einsum("hg,hgp->gp", chance, scores), (chance * own).sum(axis=0)
        scores -= mean
        along = chance * (z - self._centre)
        self._last = (
            theta,
            np.column_stack([np.einsum("hg,hgp->gp", along, scores), (along * by_shift).sum(axis=0)]),
        )
        found = logliks * self._present, np.column_stack([mean, own_mean * self._present])
        if not curvature:
            return *found, None
        change = np.where(informed, (1 - 3 * z**2) / sigma**2, -own / sigma)
        shares, flat = (chance * weight).ravel(), scores.reshape(-1, scores.shape[-1])
        whole = np.empty((len(theta), len(theta)))
        whole[:-1, :-1] = information - np.einsum("ni,nj->ij", flat * shares[:, None], flat)
        whole[-1, :-1] = whole[:-1, -1] = -np.einsum("n,ni->i", shares * of_prior.ravel(), flat)
        whole[-1, -1] = -(shares * (change + (own - own_mean) * of_prior).ravel()).sum()
        return *found, whole

    def _seek(self, sigma: float) -> None:
        """Newton's method on a parabola through three nodes."""
        longest, last = np.full(len(self._centre), 1.5 / max(abs(sigma), 0.5)), np.zeros(len(self._centre))
        wanted = np.tile(self._present.astype(np.float64), (3, 1))
        for _ in range(_MOST_PASSES):
            nodes = self._centre + _PROBE * self._spread
            below, at, above = self.inner.logliks(sigma * nodes, wanted) - nodes**2 / 2
            precision = np.maximum((2 * at - below - above) / self._spread**2, 1)
            step = (above - below) / (2 * self._spread) / precision * wanted[0]
            longest[step * last < 0] /= 2
            last, change = step.clip(-longest, longest), self._spread * np.sqrt(precision)
            self._centre, self._spread = (
                self._centre + last,
                np.where(wanted[0] > 0, precision**-0.5, self._spread),
            )
            wanted *= (np.abs(step) > 1.5 * self._spread) | (change > 3)
            if not wanted.any():
                break

    def _rule(self, sigma: float, table: bool) -> tuple[Floats, Floats]:
        # The inner effects smooth what the outer one does to a cluster's likelihood.
        reach = abs(sigma) / np.hypot(1, self.inner.factor[0, 0] / 2)
        for room in (24, _MOST_NODES):
            moves, log_weights = (
                np.zeros((len(self._centre), room)),
                np.full((len(self._centre), room), _ABSENT),
            )
            self.nodes = rules_for(self._spread, reach, self.fall, table, moves, log_weights)
            if self.nodes < room:
                break
        return moves[:, : self.nodes].T + self._centre, log_weights[:, : self.nodes].T
