"""Ridge and lasso regression, linear, logistic or Cox's, along a path of penalties.

A fit minimises mean loss + penalty * (sum |b| for the lasso, sum b^2 / 2 for ridge), where b are the
coefficients of the standardised predictors. The loss is the negative log-likelihood, or half the squared
error.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from sitefold.arrays import Bools, Floats
from sitefold.models.fit import Fit, Optimiser, Parameter, uncentred
from sitefold.models.glm.bernoulli import Bernoulli
from sitefold.models.glm.linear import Products, products
from sitefold.models.glm.logistic import constant_fit, is_constant, null_intercept
from sitefold.models.kernels.descent import descend
from sitefold.models.newton import ALIASED, Evaluate, Point, maximise, solve
from sitefold.models.response import LinearResponse, LogisticResponse
from sitefold.models.sample import Sample

_GRID = 25
_MOST_STEPS = 100


def _covariances(sums: Products) -> tuple[Floats, Bools]:
    """Of the predictors and the outcome; and which predictors vary."""
    means = sums.gram[0, 1:] / sums.rows
    covariances = sums.gram[1:, 1:] / sums.rows - np.outer(means, means)
    return covariances, (covariances.diagonal() * sums.rows > ALIASED * sums.gram.diagonal()[1:])[:-1]


class Loss(ABC):
    """The loss of some rows, as a function of the coefficients of the intercept and the predictors that vary."""

    unit = 1.0  # of the loss, so that convergence does not depend on the outcome's units

    def __init__(self, sample: Sample, rows: Bools | None) -> None:
        self.sample, self.rows = sample, sample.select(rows)
        self.sums = products(sample, self.rows, None)
        self.covariances, varying = _covariances(self.sums)
        self.active = np.flatnonzero(np.append(True, varying))
        self.deviations = np.sqrt(self.covariances.diagonal()[:-1][varying])

    @property
    def curvature(self) -> float:
        """Of a row's loss in the linear predictor, in a model without predictors."""
        return 1.0

    def pulls(self) -> Floats:
        """The slope of the mean log-likelihood in each coefficient, in a model without predictors."""
        return np.asarray(self.covariances[self.active[1:] - 1, -1])

    def ridge(self, penalty: float) -> Floats:
        """The precision of the normal prior that this ridge penalty puts on each coefficient."""
        return np.asarray(self.rows.n * penalty * self.deviations**2)

    def without_penalty(self) -> Fit | None:
        """The fit, if no penalty could change it."""
        return None

    @abstractmethod
    def start(self) -> tuple[Evaluate, Floats]:
        """Minus the loss, and the coefficients of a model without predictors."""

    @abstractmethod
    def fields(self, theta: Floats, loglik: float) -> dict[str, Any]:
        """Of the Fit at these coefficients."""


class LogLoss(Loss):
    @property
    def curvature(self) -> float:
        share = self.rows.mean(self.sample.outcome)
        return share * (1 - share)

    def pulls(self) -> Floats:
        if self.sample.shift is None or self.without_penalty():
            return super().pulls()
        null = maximise(
            partial(Bernoulli(self.sample, self.active[:1]).evaluate, self.rows), self.start()[1][:1]
        )
        return (
            self.start()[0](np.append(null.theta, np.zeros(len(self.deviations))), False).gradient[1:]
            / self.rows.n
        )

    def without_penalty(self) -> Fit | None:
        return constant_fit(self.sample, self.rows) if is_constant(self.rows) else None

    def start(self) -> tuple[Evaluate, Floats]:
        theta = np.zeros(len(self.active))
        theta[0] = null_intercept(self.sample, self.rows)
        return partial(Bernoulli(self.sample, self.active).evaluate, self.rows), theta

    def fields(self, theta: Floats, loglik: float) -> dict[str, Any]:
        coefficients = uncentred(self.sample, self.active, theta, None)
        return coefficients | {"loglik": loglik, "response": LogisticResponse(0.0)}


class SquaredError(Loss):
    def __init__(self, sample: Sample, rows: Bools | None) -> None:
        super().__init__(sample, rows)
        self.unit = float(self.covariances[-1, -1]) + 1e-200

    def start(self) -> tuple[Evaluate, Floats]:
        used = np.append(self.active, -1)
        return partial(_squared_error, self.sums.gram[used][:, used]), np.zeros(len(self.active))

    def fields(self, theta: Floats, loglik: float) -> dict[str, Any]:
        variance = max(-2 * loglik, 1e-200) / self.rows.n
        return uncentred(self.sample, self.active, self.sums.coefficients(theta), None) | {
            "loglik": -self.rows.n / 2 * (math.log(2 * math.pi * variance) + 1),
            "response": LinearResponse(0.0, math.sqrt(variance)),
        }


def penalty_grid(loss: Loss, lasso: bool) -> Floats:
    """Falling penalties, from one that leaves next to nothing of the predictors to one that hardly acts."""
    if lasso:
        pulls = np.abs(loss.pulls()) / loss.deviations
        largest, span = float(pulls.max(initial=0.0)), 1e-3
    else:
        largest, span = 100 * loss.curvature, 1e-6
    return (largest or 1.0) * np.geomspace(1, span if loss.rows.n > loss.sample.p else 10 * span, _GRID)


def fit_penalised(loss: Loss, penalties: Sequence[float] | Floats, lasso: bool) -> list[Fit]:
    """One fit for each penalty, in the order given. Shrunken coefficients have no standard errors."""
    if fit := loss.without_penalty():
        return [fit] * len(penalties)
    evaluate, theta = loss.start()
    fits: dict[float, Fit] = {}
    point = evaluate(theta, True)
    for penalty in sorted(set(penalties), reverse=True):
        weights = loss.rows.n * penalty * loss.deviations if lasso else loss.ridge(penalty)
        for steps in range(1, _MOST_STEPS + 1):  # noqa: B007
            assert point.information is not None
            step = _proximal_step(point.information, point.gradient, theta, weights, lasso)
            decrement = float(step @ point.information @ step) / loss.unit
            if decrement < 1e-9:
                break
            floor = point.loglik - _cost(theta, weights, lasso) - 1e-9 * abs(point.loglik)
            for _ in range(40):
                trial = evaluate(theta + step, True)
                if (
                    trial.loglik - _cost(theta + step, weights, lasso) >= floor
                    and trial.misfit < 2 * point.misfit + 8
                ):
                    break
                step /= 2
            theta, point = theta + step, trial
        fits[penalty] = Fit(
            **loss.fields(theta + step, point.loglik),
            optimiser=Optimiser(
                "proximal Newton", decrement < 1e-9, steps, remaining=math.sqrt(abs(decrement))
            ),
            extras=(Parameter("penalty", float(penalty)),),
        )
    return [fits[penalty] for penalty in penalties]


def _squared_error(gram: Floats, theta: Floats, curvature: bool) -> Point:
    recipe = np.append(-theta, 1)
    crossed = gram @ recipe
    return Point(-float(recipe @ crossed) / 2, crossed[:-1], gram[:-1, :-1])


def _cost(theta: Floats, weights: Floats, lasso: bool) -> float:
    return float(weights @ (np.abs(theta[1:]) if lasso else theta[1:] ** 2 / 2))


def _proximal_step(
    information: Floats, gradient: Floats, theta: Floats, weights: Floats, lasso: bool
) -> Floats:
    """To the minimum of the penalty plus the quadratic model of the loss."""
    if not lasso:
        ridge = np.append(0, weights)
        return solve(information + np.diag(ridge), gradient - ridge * theta)
    # The intercept is solved out, as its correlation with the rest would slow the descent.
    means = information[0, 1:] / information[0, 0]
    coef = theta[1:].copy()
    descend(
        information[1:, 1:] - np.outer(means, information[0, 1:]),
        gradient[1:] - means * gradient[0],
        weights,
        coef,
    )
    step = coef - theta[1:]
    return np.append(gradient[0] / information[0, 0] - means @ step, step)
