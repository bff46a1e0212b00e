"""How much sites differ, from their values and the sampling variances that their sizes imply.

Arrays may have leading axes, for the points of a curve. The last axis is for sites.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc, gammaincinv, ndtr, ndtri, roots_legendre

from sitefold.arrays import Floats

_MOST_STEPS = 30
# Weights from an estimate of 0 would hand the mean to a dominant site, and cover in only 88% (docs/evidence.md).
GUARD = 0.25
_ROOTS, _ROOT_WEIGHTS = roots_legendre(24)
# Shares of a distribution, crowded towards its tail, and the chance that each stands for.
_SHARES, _CHANCES = ((_ROOTS + 1) / 2) ** 3, 1.5 * ((_ROOTS + 1) / 2) ** 2 * _ROOT_WEIGHTS


@dataclass(frozen=True, eq=False)
class Spread:
    """`excess` is the REML estimate of tau2 before it is cut off at 0.

    `excess` + `typical` is about (tau2 + `typical`) x chi-square / `df`, and exactly so for equal sites.
    """

    excess: Floats
    typical: Floats
    df: Floats
    guard: float = GUARD  # the weights take tau2 to be this many standard errors above its estimate

    @classmethod
    def of(cls, value: Floats, variance: Floats) -> Spread:
        """By Fisher scoring from 0. One surprise in a tiny site makes a second, distant peak, which this avoids."""
        unit = 1 / (1 / variance).mean(axis=-1)
        value, variance = value / np.sqrt(unit)[..., None], variance / unit[..., None]
        excess = np.zeros_like(unit)
        for _ in range(_MOST_STEPS):
            tau2 = np.maximum(excess, 0)
            weight = 1 / (variance + tau2[..., None])
            total, trace, information = _traces(weight)
            pulls = weight * (value - (np.vecdot(weight, value) / total)[..., None])
            excess = tau2 + (np.vecdot(pulls, pulls) - trace) / information
            if ((np.maximum(excess, 0) - tau2) ** 2 * information < 1e-6).all():
                break
        typical = np.maximum(trace / information - tau2, 1e-9 * variance.min(axis=-1))
        return cls(excess * unit, typical * unit, np.maximum(trace**2 / information, 1))

    @property
    def tau2(self) -> Floats:
        return np.maximum(self.excess, 0)

    def shares(self, variance: Floats) -> Floats:
        """Each site's share of the random-effects mean."""
        error = (self.tau2 + self.typical) * np.sqrt(2 / self.df)
        weight = 1 / (variance + (self.tau2 + self.guard * error)[..., None])
        return np.asarray(weight / weight.sum(axis=-1, keepdims=True))

    def half_width(self, times: float, plus: float, level: float) -> float:
        """For a normal error of variance `times` x tau2 + `plus`, averaged over the posterior of tau2.

        The prior is Jeffreys', so that with large sites this is a t interval.
        """
        shape = self.df / 2
        bound = max(shape * (self.excess + self.typical) / self.typical, gammaincinv(shape, 1e-6))
        tau2 = self.typical * np.maximum(bound / gammaincinv(shape, gammainc(shape, bound) * _SHARES) - 1, 0)
        sd = np.sqrt(times * tau2 + plus + 1e-300)
        # The distribution function is concave here, so Newton's steps rise to the root without passing it.
        half_width = sd.min() * ndtri((1 + level) / 2)
        for _ in range(200):
            z = half_width / sd
            density = _CHANCES @ (np.exp(-(z**2) / 2) / sd) / np.sqrt(2 * np.pi)
            half_width += (step := (_CHANCES @ ndtr(-z) - (1 - level) / 2) / density)
            if not step > 1e-6 * half_width:
                break
        return float(half_width)


def _traces(weight: Floats) -> tuple[Floats, Floats, Floats]:
    """The sum of the weights, and the traces of P and P^2, where P = diag(w) - w w' / sum(w)."""
    total, second, third = weight.sum(axis=-1), np.vecdot(weight, weight), np.vecdot(weight * weight, weight)
    squared = second - 2 * third / total + (second / total) ** 2
    return total, total - second / total, np.maximum(squared, 1e-15 * second)
