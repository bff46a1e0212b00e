"""Ridge and lasso regression, linear or logistic, along a path of penalties.

A fit minimises mean loss + penalty * (sum |b| for the lasso, sum b^2 / 2 for ridge), where b are the
coefficients of the standardised predictors. The loss is the negative log-likelihood, or half the squared
error.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from sitefold.arrays import Bools, Floats
from sitefold.models.bernoulli import Bernoulli
from sitefold.models.fit import Fit, Optimiser, Parameter, uncentred
from sitefold.models.lanes import lane_kernel
from sitefold.models.linear import Products, products
from sitefold.models.logistic import constant_fit, is_constant
from sitefold.models.newton import ALIASED, Point, solve
from sitefold.models.response import LinearResponse, LogisticResponse
from sitefold.models.sample import Sample

_GRID = 25
_MOST_STEPS = 100


def _covariances(sums: Products) -> tuple[Floats, Bools]:
    """Of the predictors and the outcome; and which predictors vary."""
    means = sums.gram[0, 1:] / sums.rows
    covariances = sums.gram[1:, 1:] / sums.rows - np.outer(means, means)
    return covariances, (covariances.diagonal() * sums.rows > ALIASED * sums.gram.diagonal()[1:])[:-1]


def penalty_grid(sample: Sample, rows: Bools | None, lasso: bool, binary: bool) -> Floats:
    """Falling penalties, from one that leaves next to nothing of the predictors to one that hardly acts."""
    selection = sample.select(rows)
    covariances, varying = _covariances(products(sample, selection, None))
    if lasso:
        pulls = np.abs(covariances[:-1, -1][varying]) / np.sqrt(covariances.diagonal()[:-1][varying])
        largest, span = float(pulls.max(initial=0.0)), 1e-3
    else:
        largest, span = 100 * float(covariances[-1, -1] if binary else 1), 1e-6
    return (largest or 1.0) * np.geomspace(1, span if selection.n > sample.p else 10 * span, _GRID)


def fit_penalised(
    sample: Sample,
    *,
    rows: Bools | None = None,
    penalties: Sequence[float] | Floats,
    lasso: bool,
    binary: bool,
) -> list[Fit]:
    """One fit for each penalty, in the order given. Shrunken coefficients have no standard errors."""
    selection = sample.select(rows)
    if binary and is_constant(selection):
        return [constant_fit(sample, selection)] * len(penalties)
    sums = products(sample, selection, None)
    covariances, varying = _covariances(sums)
    active = np.flatnonzero(np.append(True, varying))
    deviations = np.sqrt(covariances.diagonal()[:-1][varying])
    theta = np.zeros(len(active))
    if binary:
        evaluate = partial(Bernoulli(sample, active).evaluate, selection)
        theta[0] = math.log(selection.total / (selection.n - selection.total))
    else:
        used = np.append(active, -1)
        evaluate = partial(_squared_error, sums.gram[used][:, used])
    unit = 1.0 if binary else float(covariances[-1, -1]) + 1e-200

    fits: dict[float, Fit] = {}
    point = evaluate(theta, True)
    for penalty in sorted(set(penalties), reverse=True):
        weights = selection.n * penalty * (deviations if lasso else deviations**2)
        for steps in range(1, _MOST_STEPS + 1):  # noqa: B007
            assert point.information is not None
            step = _proximal_step(point.information, point.gradient, theta, weights, lasso)
            decrement = float(step @ point.information @ step) / unit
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
        squares = max(-2 * point.loglik, 1e-200) / selection.n
        fits[penalty] = Fit(
            **uncentred(sample, active, theta + step if binary else sums.coefficients(theta + step), None),
            loglik=point.loglik if binary else -selection.n / 2 * (math.log(2 * math.pi * squares) + 1),
            response=LogisticResponse(0.0) if binary else LinearResponse(0.0, math.sqrt(squares)),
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
    _descend(
        information[1:, 1:] - np.outer(means, information[0, 1:]),
        gradient[1:] - means * gradient[0],
        weights,
        coef,
    )
    step = coef - theta[1:]
    return np.append(gradient[0] / information[0, 0] - means @ step, step)


@lane_kernel
def _descend(information: Floats, gradient: Floats, weights: Floats, coef: Floats) -> None:
    """Coordinate descent, until a sweep moves a millionth as far as the first."""
    first = 0.0
    for _ in range(20_000):
        moved = 0.0
        for term in range(len(coef)):
            curvature = information[term, term]
            pull = gradient[term] + curvature * coef[term]
            value = (
                math.copysign(abs(pull) - weights[term], pull) / curvature
                if abs(pull) > weights[term]
                else 0.0
            )
            change = value - coef[term]
            if change != 0:
                coef[term] = value
                moved += curvature * change**2
                for other in range(len(coef)):
                    gradient[other] -= information[term, other] * change
        first = max(first, moved)
        if moved <= 1e-12 * first:
            break
