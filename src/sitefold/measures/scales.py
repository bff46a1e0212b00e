"""The scales on which intervals are symmetric."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaincinv, expit, gammaincinv, logit, ndtri

from sitefold.arrays import Floats

Transform = Callable[[Any], Any]


@dataclass(frozen=True)
class Scale:
    """An increasing map of a metric's range onto the whole line, with its inverse and derivative.

    `quantiles` takes a mean, an SD and shares, and gives those quantiles of a distribution on that range.
    """

    name: str
    forward: Transform
    back: Transform
    derivative: Transform
    quantiles: Callable[[float, float, Floats], Floats]

    def limits(self, value: Any, half_width: Any) -> tuple[Any, Any]:
        """`value` -/+ `half_width` by the delta method, for numbers or arrays. NaN at or hard by the range's edge."""
        with np.errstate(all="ignore"):
            value = np.float64(value)
            centre, step = self.forward(value), half_width * self.derivative(value)
            limits = np.array([self.back(centre - step), self.back(centre + step)])
        lower, upper = np.where(np.isfinite(centre) & np.isfinite(limits).all(axis=0), limits, np.nan)
        return lower, upper

    def scatter(self, mean: float, half_width: float, level: float) -> Floats:
        """The central limits of values that have this mean, and would lie within `half_width` of it if normal."""
        shares = np.array([1 - level, 1 + level]) / 2
        return self.quantiles(mean, half_width / ndtri(shares[1]), shares)


def _normal(mean: float, sd: float, shares: Floats) -> Floats:
    return np.asarray(mean + sd * ndtri(shares))


def _gamma(mean: float, sd: float, shares: Floats) -> Floats:
    # Past this shape, a larger SD would draw the upper quantiles in again.
    shape = max((mean / sd) ** 2, 0.1)
    return np.asarray(gammaincinv(shape, shares) * mean / shape)


def _beta(mean: float, sd: float, shares: Floats) -> Floats:
    size = float(np.clip(mean * (1 - mean) / sd**2 - 1, 1, 1e12))
    return np.asarray(betaincinv(mean * size, (1 - mean) * size, shares))


IDENTITY = Scale("identity", np.positive, np.positive, np.ones_like, _normal)
LOG = Scale("log", np.log, np.exp, np.reciprocal, _gamma)
LOGIT = Scale("logit", logit, expit, lambda value: 1 / (value * (1 - value)), _beta)
# A skill score is one minus a ratio of errors, and the ratio is taken on the log scale.
SKILL = Scale(
    "skill",
    lambda value: -np.log1p(-value),
    lambda x: -np.expm1(-x),
    lambda value: 1 / (1 - value),
    lambda mean, sd, shares: 1 - _gamma(1 - mean, sd, 1 - shares),
)
