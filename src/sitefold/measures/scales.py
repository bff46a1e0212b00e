"""The scales on which intervals are symmetric."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

Transform = Callable[[Any], Any]


@dataclass(frozen=True)
class Scale:
    """An increasing map of a metric's range onto the whole line, with its inverse and derivative."""

    name: str
    forward: Transform
    back: Transform
    derivative: Transform

    def limits(self, value: Any, reach: Any) -> tuple[Any, Any]:
        """`value` -/+ `reach` by the delta method, for numbers or arrays. NaN at the edge of the range."""
        with np.errstate(all="ignore"):
            value = np.float64(value)
            centre, step = self.forward(value), reach * self.derivative(value)
            step = np.where(np.isfinite(centre), step, np.nan)
            return self.back(centre - step), self.back(centre + step)


IDENTITY = Scale("identity", np.positive, np.positive, np.ones_like)
LOG = Scale("log", np.log, np.exp, np.reciprocal)
LOGIT = Scale("logit", logit, expit, lambda value: 1 / (value * (1 - value)))
# A skill score is one minus a ratio of errors, and the ratio is taken on the log scale.
SKILL = Scale(
    "skill", lambda value: -np.log1p(-value), lambda x: -np.expm1(-x), lambda value: 1 / (1 - value)
)
