"""Ridge and lasso regression, linear, logistic or Cox's, along a path of penalties.

A fit minimises mean loss + penalty * (sum |b| for the lasso, sum b^2 / 2 for ridge), where b are the
coefficients of the standardised predictors. Neither takes Newton steps in many more coefficients than there are
rows: the lasso works on the terms that are near entering, and ridge in the space that the rows span.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv, dpstrf

from sitefold.arrays import Floats, Ints
from sitefold.models.fit import Fit, Optimiser, Parameter
from sitefold.models.glm.losses import Loss
from sitefold.models.kernels.columns import Columns
from sitefold.models.kernels.descent import descend
from sitefold.models.kernels.memory import padded
from sitefold.models.newton import Evaluate, Point, solve

_GRID = 25
_MOST_STEPS = 100
_FEW_TERMS = 50
_SWEEPS, _ROUNDS = 20, 200
# The squared length, in standard errors, of a last Newton step. It leaves an error of about that size.
EXACT, FOR_TUNING = 1e-9, 1e-2


class _Minimum(NamedTuple):
    """`point` was evaluated at `before`, one step short of `theta`."""

    theta: Floats
    before: Floats
    point: Point
    optimiser: Optimiser


def penalty_grid(loss: Loss, lasso: bool) -> Floats:
    """Falling penalties, from one that leaves next to nothing of the predictors to one that hardly acts."""
    rows, terms = loss.rows.n, loss.sample.p
    if lasso:
        pulls = np.zeros(0) if loss.without_penalty() else loss.pulls(*loss.null)
        largest, span = float(np.abs(pulls).max(initial=0.0)), 1e-3
    else:
        largest, span = 100 * loss.curvature * max(terms / rows, 1), 1e-6
    return (largest or 1.0) * np.geomspace(1, span if rows > terms else 10 * span, _GRID)


def fit_penalised(loss: Loss, penalties: Sequence[float] | Floats, lasso: bool) -> list[Fit]:
    """One fit for each penalty, in the order given. Shrunken coefficients have no standard errors."""
    falling = sorted(set(penalties), reverse=True)
    fits = dict(zip(falling, penalised_path(loss, falling, lasso), strict=True))
    return [fits[penalty] for penalty in penalties]


def penalised_path(
    loss: Loss, penalties: Sequence[float], lasso: bool, tolerance: float = EXACT
) -> Iterator[Fit]:
    """For falling penalties. Each is fitted when it is asked for."""
    if fit := loss.without_penalty():
        yield from [fit] * len(penalties)
        return
    if lasso and len(loss.deviations) > _FEW_TERMS:
        path = _on_working_sets(loss, penalties, tolerance)
    elif not lasso and len(loss.deviations) > max(loss.rows.n, _FEW_TERMS):
        path = _in_row_space(loss, penalties, tolerance)
    else:
        terms = loss.sample.terms.take(loss.active)
        path = (
            (loss.active, each) for each in _along(loss, terms, loss.deviations, penalties, lasso, tolerance)
        )
    for penalty, (used, found) in zip(penalties, path, strict=True):
        fields = loss.fields(used, found.theta, found.point.loglik)
        yield Fit(**fields, optimiser=found.optimiser, extras=(Parameter("penalty", float(penalty)),))


def _along(
    loss: Loss, terms: Columns, deviations: Floats, penalties: Sequence[float], lasso: bool, tolerance: float
) -> Iterator[_Minimum]:
    evaluate, theta = loss.on(terms), np.append(loss.intercept, np.zeros(len(deviations)))
    point = evaluate(theta, True)
    for penalty in penalties:
        weights = loss.rows.n * penalty * (deviations if lasso else deviations**2)
        found = _minimise(evaluate, theta, point, weights, lasso, loss.unit, tolerance)
        theta, point = found.before, found.point
        yield found


def _on_working_sets(
    loss: Loss, penalties: Sequence[float], tolerance: float
) -> Iterator[tuple[Ints, _Minimum]]:
    """The terms with the strongest pull join those in the model, until none that is left out pulls above the penalty.

    The first guess is by the strong rule (Tibshirani and others 2012, JRSS B 74:245).
    """
    terms, (intercept,) = loss.null
    pulls, coef = np.abs(loss.pulls(terms, loss.null[1])), np.zeros(len(loss.deviations))
    last, before = float(pulls.max()), coef.copy()
    for penalty in penalties:
        # The path goes on as it went, but for coefficients that would change their sign.
        ahead = 2 * coef - before
        before, coef = coef, np.where(ahead * coef > 0, ahead, coef)
        chosen, least = coef != 0, max(2 * penalty - last, 0.9 * penalty)
        while True:
            wanted = np.flatnonzero((pulls > least) & ~chosen)
            chosen[wanted[np.argsort(-pulls[wanted])[: max(np.count_nonzero(chosen) // 2, _FEW_TERMS)]]] = (
                True
            )
            own = np.flatnonzero(chosen)
            used, theta = loss.active[np.append(0, own + 1)], np.append(intercept, coef[own])
            evaluate = loss.on(terms := loss.sample.terms.take(used))
            weights = loss.rows.n * penalty * loss.deviations[own]
            found = _minimise(evaluate, theta, evaluate(theta, True), weights, True, loss.unit, tolerance)
            intercept, coef[own] = found.theta[0], found.theta[1:]
            pulls, least = np.abs(loss.pulls(terms, found.theta)), penalty * (1 + tolerance)
            if not (pulls[~chosen] > least).any():
                break
        last = penalty
        yield used, found


def _in_row_space(
    loss: Loss, penalties: Sequence[float], tolerance: float
) -> Iterator[tuple[Ints, _Minimum]]:
    """Ridge coefficients are a combination of the training rows, so a factor of the rows' inner products serves as
    the predictors (Hastie and Tibshirani 2004, Biostatistics 5:329)."""
    sample, rows = loss.sample, np.flatnonzero(loss.rows.keep)
    lines = np.array(sample.terms.take(loss.active[1:]).arrays).take(rows, axis=1)
    lines -= loss.means[:, None]
    lines /= loss.deviations[:, None]
    inner = lines.T @ lines
    factor, order, rank, _ = dpstrf(inner, tol=1e-10 * inner.diagonal().max())
    factor, order = np.triu(factor[:rank]), order - 1
    block = padded(rank + 1, sample.n)
    block[0, : sample.n], block[1:, rows[order]] = 1, factor
    back, mix = np.linalg.inv(factor[:, :rank]), np.zeros(len(rows))
    for found in _along(loss, Columns.of(block, sample.n), np.ones(rank), penalties, False, tolerance):
        mix[order[:rank]] = back @ found.theta[1:]
        coef = lines @ mix / loss.deviations
        yield loss.active, found._replace(theta=np.append(found.theta[0] - loss.means @ coef, coef))


def _minimise(
    evaluate: Evaluate,
    theta: Floats,
    point: Point,
    weights: Floats,
    lasso: bool,
    unit: float,
    tolerance: float,
) -> _Minimum:
    """By proximal Newton steps from `theta`, where the loss is at `point`."""
    for steps in range(1, _MOST_STEPS + 1):  # noqa: B007
        assert point.information is not None
        step = _proximal_step(point.information, point.gradient, theta, weights, lasso)
        decrement = float(step @ point.information @ step) / unit
        if decrement < tolerance:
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
    record = Optimiser("proximal Newton", decrement < tolerance, steps, remaining=math.sqrt(abs(decrement)))
    return _Minimum(theta + step, theta, point, record)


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
    curvature = information[1:, 1:] - means[:, None] * information[0, 1:]
    coef, slopes = theta[1:].copy(), gradient[1:] - means * gradient[0]
    scale = 0.0
    for _ in range(_ROUNDS):
        if not (scale := descend(curvature, slopes, weights, coef, _SWEEPS, scale)):
            break
        _settle(curvature, slopes, weights, coef)
    step = coef - theta[1:]
    return np.append(gradient[0] / information[0, 0] - means @ step, step)


def _settle(curvature: Floats, slopes: Floats, weights: Floats, coef: Floats) -> None:
    """Among correlated terms descent crawls. This goes straight to the minimum for the present signs, or as near as
    they hold."""
    if not len(own := coef.nonzero()[0]):
        return
    lines, values = curvature[own], coef[own]
    among = lines[:, own]
    among.flat[:: len(own) + 1] *= 1 + 1e-10  # Copies of a column would make it singular.
    _, move, failed = dposv(among, slopes[own] - np.copysign(weights[own], values), overwrite_a=True)
    if failed:
        return
    shares = move / values
    if (worst := shares.min()) < -1:
        move /= -worst
        move[shares.argmin()] = -values[shares.argmin()]
    coef[own] += move
    slopes -= move @ lines
