"""The losses that ridge and lasso minimise: the negative log-likelihood, or half the squared error."""

import math
from abc import ABC, abstractmethod
from functools import cached_property, partial
from typing import Any

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.models.fit import Fit, uncentred
from sitefold.models.glm.bernoulli import Bernoulli
from sitefold.models.glm.linear import Products, products, target
from sitefold.models.glm.logistic import constant_fit, is_constant, null_intercept
from sitefold.models.kernels.columns import Columns
from sitefold.models.kernels.memory import padded_copy
from sitefold.models.newton import ALIASED, Evaluate, Point, maximise
from sitefold.models.response import LinearResponse, LogisticResponse
from sitefold.models.sample import Sample


class Loss(ABC):
    """The loss of some rows. `active` are the intercept and the terms that vary, and `deviations` the latter's SDs.

    Nothing here costs more than a pass over the cells, however many terms there are.
    """

    unit = 1.0  # of the loss, so that convergence does not depend on the outcome's units

    def __init__(self, sample: Sample, rows: Bools | None) -> None:
        self.sample, self.rows = sample, sample.select(rows)
        means, squares = sample.terms.moments(padded_copy(self.rows.weights)) / self.rows.n
        varying = squares - means**2 > ALIASED * squares
        varying[[0, *(j + 1 for j in sample.layout.strata)]] = False
        self.active = np.append(0, np.flatnonzero(varying))
        self.means, self.deviations = means[varying], np.sqrt((squares - means**2)[varying])

    @cached_property
    def sums(self) -> Products:
        return products(self.sample, self.rows, None)

    @property
    def curvature(self) -> float:
        """Of a row's loss in the linear predictor, in a model without predictors."""
        return 1.0

    def pulls(self, terms: Columns, theta: Floats) -> Floats:
        """At this fit, the slope of the mean log-likelihood in each active coefficient, in SDs of its predictor."""
        residual = self.residual(terms, theta)
        slopes = self.sample.terms.dot(residual)
        return np.asarray(
            (slopes[self.active[1:]] - self.means * slopes[0]) / (self.rows.n * self.deviations)
        )

    @cached_property
    def null(self) -> tuple[Columns, Floats]:
        """The terms and the coefficients of the fit without predictors."""
        terms = self.sample.terms.take(self.active[:1])
        return terms, maximise(self.on(terms), np.array([self.intercept])).theta

    def ridge(self, penalty: float) -> Floats:
        """The precision of the normal prior that this ridge penalty puts on each coefficient."""
        return np.asarray(self.rows.n * penalty * self.deviations**2)

    def without_penalty(self) -> Fit | None:
        """The fit, if no penalty could change it."""
        return None

    @property
    def intercept(self) -> float:
        """About that of a model without predictors."""
        return 0.0

    @abstractmethod
    def on(self, terms: Columns) -> Evaluate:
        """Minus the loss, in the coefficients of any columns. The first is of ones."""

    @abstractmethod
    def residual(self, terms: Columns, theta: Floats) -> Floats:
        """The slope of minus the loss in each arranged row's linear predictor."""

    @abstractmethod
    def fields(self, used: Ints, theta: Floats, loglik: float) -> dict[str, Any]:
        """Of the Fit with these coefficients for some of the active terms."""

    def _coefficients(self, used: Ints, theta: Floats) -> dict[str, Any]:
        every = np.zeros(self.sample.p + 1)
        every[used] = theta
        return uncentred(self.sample, self.active, every[self.active], None)


class LogLoss(Loss):
    @property
    def curvature(self) -> float:
        share = self.rows.mean(self.sample.outcome)
        return share * (1 - share)

    @property
    def intercept(self) -> float:
        return null_intercept(self.sample, self.rows)

    def without_penalty(self) -> Fit | None:
        return constant_fit(self.sample, self.rows) if is_constant(self.rows) else None

    def on(self, terms: Columns) -> Evaluate:
        return partial(Bernoulli(self.sample, terms).evaluate, self.rows)

    def residual(self, terms: Columns, theta: Floats) -> Floats:
        risks = Bernoulli(self.sample, terms).risks(self.rows, theta)
        return self.rows.weights * (self.sample.outcome[: self.sample.n] - risks)

    def fields(self, used: Ints, theta: Floats, loglik: float) -> dict[str, Any]:
        return self._coefficients(used, theta) | {"loglik": loglik, "response": LogisticResponse(0.0)}


class SquaredError(Loss):
    """Its intercepts are measured from the mean outcome."""

    def __init__(self, sample: Sample, rows: Bools | None) -> None:
        super().__init__(sample, rows)
        values = target(sample, slice(sample.n))
        self._level = self.rows.mean(values)
        self._outcome = padded_copy(values - self._level)
        self.unit = self.rows.mean(self._outcome**2) + 1e-200

    def on(self, terms: Columns) -> Evaluate:
        return partial(_squared_error, terms.joined(self._outcome).gram(self.rows.weights))

    def residual(self, terms: Columns, theta: Floats) -> Floats:
        return self.rows.weights * (self._outcome[: self.sample.n] - terms.times(theta))

    def fields(self, used: Ints, theta: Floats, loglik: float) -> dict[str, Any]:
        variance = max(-2 * loglik, 1e-200) / self.rows.n
        return self._coefficients(used, np.append(theta[0] + self._level, theta[1:])) | {
            "loglik": -self.rows.n / 2 * (math.log(2 * math.pi * variance) + 1),
            "response": LinearResponse(0.0, math.sqrt(variance)),
        }


def _squared_error(gram: Floats, theta: Floats, curvature: bool) -> Point:
    recipe = np.append(-theta, 1)
    crossed = gram @ recipe
    return Point(-float(recipe @ crossed) / 2, crossed[:-1], gram[:-1, :-1])
