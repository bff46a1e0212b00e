"""The result of fitting any of the regression models."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from sitefold.arrays import Floats, Ints, row_products
from sitefold.models.sample import Sample
from sitefold.notes.note import Note

LEVEL = 0.95


@dataclass(frozen=True)
class Optimiser:
    """How the estimates were reached."""

    method: str
    converged: bool = True
    steps: int = 0
    nodes: int = 0  # the most quadrature nodes that any cluster needed
    remaining: float = 0.0  # the length of the last step, in standard errors


class Parameter(NamedTuple):
    """An estimate other than a coefficient, with its 95% interval."""

    name: str
    estimate: float
    lower: float = np.nan
    upper: float = np.nan


class Variance(NamedTuple):
    """The `estimate` plus `noise` is about (the true variance plus `noise`) x chi-square / `degrees`."""

    estimate: float
    noise: float
    degrees: float


@dataclass(frozen=True, eq=False)
class Fit:
    """Coefficients, and the `response` that turns their linear predictor into predictions.

    `covariance` and `degrees` (of freedom, for t intervals; None means normal) cover the intercept and then
    `coef`. They, the intervals in `extras` and `posterior` are absent from a fit made without inference.
    """

    intercept: float
    coef: Floats
    covariance: Floats | None
    loglik: float
    response: Any
    optimiser: Optimiser
    aliased: tuple[
        int, ...
    ] = ()  # columns that earlier ones determine, whose coefficient is 0; and offsets, whose is 1
    separating: tuple[int, ...] = ()  # columns whose maximum-likelihood coefficient is infinite
    notes: tuple[Note, ...] = ()
    extras: tuple[Parameter, ...] = ()
    degrees: Floats | None = None
    widening: Floats | float = 1.0  # of intervals, for the downward bias of a maximum-likelihood sigma
    posterior: Floats | None = field(default=None, repr=False)  # of the training clusters' effects
    sigma_covariance: Floats | None = field(default=None, repr=False)  # with intercept, coef, and itself
    missing_information: Floats | None = None  # the fraction for each estimate, if pooled over imputations
    bread: Floats | None = field(default=None, repr=False)  # the bread, if `covariance` is a sandwich
    variances: tuple[Variance, ...] = ()  # of a mixed model's effects, in the order of its sigmas
    rivals: tuple[Fit, ...] = ()  # of the hazards of competing events
    memory: Any = field(default=None, repr=False)  # what a refit on fewer rows can start from

    def linear_predictor(self, X: Floats) -> Floats:
        eta = row_products(X, self.coef)
        eta += self.intercept
        return eta

    def table(self, names: Sequence[str]) -> pd.DataFrame:
        """The intercept and each coefficient, with standard error and 95% interval."""
        estimate = np.append(self.intercept, self.coef)
        se = np.full(len(estimate), np.nan) if self.covariance is None else np.sqrt(np.diag(self.covariance))
        se[[index + 1 for index in self.aliased]] = np.nan
        half_width = (
            stdtrit(np.inf if self.degrees is None else self.degrees, (1 + LEVEL) / 2) * self.widening * se
        )
        bounds = {"lower": estimate - half_width, "upper": estimate + half_width}
        if self.missing_information is not None:
            bounds["fmi"] = np.where(np.isnan(se), np.nan, self.missing_information)
        return pd.DataFrame({"term": ["Intercept", *names], "estimate": estimate, "se": se, **bounds})

    def parameters(self, names: Sequence[str]) -> pd.DataFrame:
        """Sigma, the ICC and the like, with 95% intervals. Those of slopes get the `names` of their columns."""
        named = (
            each._replace(name=re.sub(r"x(\d+)", lambda j: names[int(j[1])], each.name))
            for each in self.extras
        )
        return pd.DataFrame(named, columns=list(Parameter._fields))


def uncentred(sample: Sample, active: Ints, theta: Floats, covariance: Floats | None) -> dict[str, Any]:
    """The fields of a Fit, from estimates for the `active` ones among the sample's centred terms."""
    estimate = np.zeros(sample.p + 1)
    estimate[active] = theta[: len(active)]
    estimate[[index + 1 for index in sample.offsets]] = 1
    if covariance is not None:
        change = uncentring(sample, active)
        covariance = change @ covariance[: len(active), : len(active)] @ change.T
    aliased = (
        () if len(active) > sample.p else tuple((np.delete(np.arange(sample.p + 1), active) - 1).tolist())
    )
    intercept = float(estimate[0] - sample.centre @ estimate[1:])
    return {"intercept": intercept, "coef": estimate[1:], "covariance": covariance, "aliased": aliased}


def uncentring(sample: Sample, active: Ints) -> Floats:
    """The matrix that takes estimates for the active centred terms to the intercept and all coefficients."""
    change = np.eye(sample.p + 1)
    change[0, 1:] = -sample.centre
    return change[:, active]
