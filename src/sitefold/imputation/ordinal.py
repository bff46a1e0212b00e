"""The equation for a column's bands: a proportional odds regression, with effects for sites and patients.

Categories without an order get one equation for each of the commonest: is it this one, or a later one?
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from sitefold.arrays import Bools, Floats, Ints
from sitefold.imputation.bands import MOST_NAMED, Bands
from sitefold.imputation.kernels import (
    Codes,
    Inputs,
    add_threshold_terms,
    band_derivatives,
    odds_of,
    share_out,
)
from sitefold.imputation.multilevel import Multilevel, Tier

_MOST_INPUTS, _ROWS_PER_INPUT = 30, 8
_NARROWING = 0.3  # the least that one step leaves of a band's width


@dataclass(frozen=True)
class Division:
    """An equation tells apart the bands from `first` to `last`, which stands for all later ones too."""

    first: int
    last: int
    has_inputs: bool = True

    def outcome(self, band: Codes) -> Codes:
        """-1 for a gap, or a band that an earlier equation took."""
        return np.clip(band - self.first, -1, self.last - self.first)


def divisions(bands: Bands) -> list[Division]:
    last = len(bands) - 1
    if bands.ordered:
        return [Division(0, last)] * (last > 0)
    named = [Division(band, band + 1) for band in range(min(last, MOST_NAMED))]
    return named + [Division(MOST_NAMED, last, has_inputs=False)] * (last > MOST_NAMED)


def chances(thresholds: Sequence[Floats], etas: Floats, scales: Floats | None = None) -> Floats:
    """Of each band (down) in each row, from each of a column's equations. `scales` widen their errors."""
    found, first = np.empty((sum(map(len, thresholds)) + 1, len(etas[0]))), 0
    found[0] = 1
    for e, cuts in enumerate(thresholds):
        if scales is None:
            share_out(odds_of(-cuts)[:, None], odds_of(etas[e]), found[first:])
        else:
            share_out(odds_of((etas[e] - cuts[:, None]) / scales[e]), np.ones(len(etas[e])), found[first:])
        first += len(cuts)
    return found


def derivatives(outcome: Codes, thresholds: Floats, odds: Floats) -> tuple[Floats, Floats]:
    """The slope of each row's log-likelihood in eta, and minus its curvature. `odds` are exp(eta)."""
    residual, weight = np.empty((2, len(odds)))
    band_derivatives(outcome, thresholds, odds, residual, weight)
    return residual, weight


class Ordinal(Multilevel):
    """P(outcome <= g) = expit(threshold g - eta)."""

    def __init__(
        self,
        division: Division,
        band: Codes,
        inputs: Inputs,
        allowed: Ints,
        nesting: Sequence[Tier],
        teach: Bools,
        rng: np.random.Generator,
    ) -> None:
        self.division, self.size = division, division.last - division.first
        outcome = division.outcome(band)
        counts = self._counts(outcome, teach)
        used = _strongest(inputs, allowed if division.has_inputs else allowed[:0], outcome, teach, counts)
        super().__init__(inputs, used, logit(np.cumsum(counts)[:-1] / counts.sum()), nesting, teach, rng)

    @property
    def drawn_thresholds(self) -> Floats:
        return np.sort(self.drawn.shared[: self.size])

    def refit(self, band: Codes) -> float:
        outcome, thresholds = self.division.outcome(band), self.best.shared[: self.size]
        odds = odds_of(self.eta(self.best))
        total, sums = self.equations(*derivatives(outcome, thresholds, odds))
        add_threshold_terms(
            self.inputs, self.used, outcome, thresholds, odds, self.teach, self.cluster, total, sums
        )
        if self.size == 1:
            return self.step(total, sums)

        # A band's chance is the product of its two limits' logistic terms and of 1 - exp(-width).
        counts, widths, inner = (
            self._counts(outcome, self.teach),
            np.diff(thresholds),
            np.arange(1, self.size),
        )
        ratio = 1 / np.expm1(np.minimum(widths, 50))
        pull, stiffness = counts[1:-1] * ratio, counts[1:-1] * ratio * (1 + ratio)
        for side, sign in ((inner, 1), (inner - 1, -1)):
            total[side, -1] += sign * pull
            total[side, side] += stiffness
        total[inner, inner - 1] -= stiffness
        moved = self.step(total, sums)
        thresholds = self.best.shared[: self.size]
        widened = np.append(0, np.cumsum(np.maximum(_NARROWING * widths - np.diff(thresholds), 0)))
        thresholds += widened - np.average(widened, weights=counts[1:])
        return moved

    def _counts(self, outcome: Codes, teach: Bools) -> Floats:
        """At least a half, as a band may have no row among those that stand for whole patients."""
        return np.maximum(np.bincount((outcome + 1) * teach, minlength=self.size + 2)[1:], 0.5)


def _strongest(inputs: Inputs, allowed: Ints, outcome: Codes, teach: Bools, counts: Floats) -> Ints:
    """As many of the allowed inputs as the rows can bear, by their correlation with the outcome."""
    most = min(_MOST_INPUTS, int(counts.sum()) // _ROWS_PER_INPUT)
    if len(allowed) <= most:
        return allowed
    rows = np.flatnonzero(teach & (outcome >= 0))
    rows = rows[:: len(rows) // 5_000 + 1]
    values = inputs[np.ix_(allowed, rows)].astype(np.float64)
    values -= values.mean(axis=1, keepdims=True)
    strength = np.abs(values @ outcome[rows]) / (np.linalg.norm(values, axis=1) + 1e-12)
    return np.sort(allowed[np.argsort(-strength, kind="stable")[:most]])
