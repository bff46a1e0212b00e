"""The scales on which intervals are symmetric."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import betaincinv, expit, gammaincinv, logit, ndtri

from sitefold.arrays import Floats

Transform = Callable[[Any], Any]
TOO_LITTLE = "there are too few data to bound it"


@dataclass(frozen=True)
class Scale:
    """An increasing map of a metric's range onto the whole line, with its inverse and derivative.

    `quantiles` takes a mean, an SD and shares, and gives those quantiles of a distribution on that range.
    A limit that is further than `widest` from its estimate, on this scale, says nothing.
    """

    name: str
    forward: Transform
    back: Transform
    derivative: Transform
    quantiles: Callable[[float, float, Floats], Floats]
    widest: float = np.inf

    def limits(self, value: Any, half_width: Any) -> tuple[Any, Any]:
        """`value` -/+ `half_width` by the delta method, for numbers or arrays. NaN if they would say nothing."""
        with np.errstate(all="ignore"):
            value = np.float64(value)
            centre, step = self.forward(value), half_width * self.derivative(value)
            limits = np.array([self.back(centre - step), self.back(centre + step)])
        lower, upper = np.where(np.isfinite(centre) & (step < self.widest), limits, np.nan)
        return lower, upper

    def tells(self, value: Any, lower: Any, upper: Any) -> Any:
        """Whether limits from elsewhere are apart, and yet near enough to say something."""
        with np.errstate(all="ignore"):
            far = [np.abs(self.forward(end) - self.forward(value)) > self.widest for end in (lower, upper)]
        return (lower < upper) & ~(far[0] & far[1])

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
# For log odds, and slopes.
UNITLESS = replace(IDENTITY, widest=50.0)
_THOUSANDFOLD = float(np.log(1000))
LOG = Scale("log", np.log, np.exp, np.reciprocal, _gamma, _THOUSANDFOLD)
LOGIT = Scale("logit", logit, expit, lambda value: 1 / (value * (1 - value)), _beta, _THOUSANDFOLD)
# A skill score is one minus a ratio of errors, and the ratio is taken on the log scale.
SKILL = Scale(
    "skill",
    lambda value: -np.log1p(-value),
    lambda x: -np.expm1(-x),
    lambda value: 1 / (1 - value),
    lambda mean, sd, shares: 1 - _gamma(1 - mean, sd, 1 - shares),
    _THOUSANDFOLD,
)
