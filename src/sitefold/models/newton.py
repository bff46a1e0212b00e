"""Newton's method for a log-likelihood, and the linear algebra around it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf, dpotrs

from sitefold.arrays import Floats, Ints
from sitefold.models.fit import Optimiser
from sitefold.notes.fits import FitNote
from sitefold.notes.note import Note

# A column is aliased when earlier columns leave less than this share of its sum of squares.
ALIASED = 1e-11
_PANEL = 32
# Squared distances from the maximum, in standard errors.
_CONVERGED = 1e-17
_QUADRATIC = 1e-9  # An exact Newton step squares this. It also ends the climb of an infinite coefficient.


class Point(NamedTuple):
    """A log-likelihood and its derivatives."""

    loglik: float
    gradient: Floats
    information: Floats | None
    misfit: float = 0.0  # how far the worst row's logit lies on the wrong side of zero


class Optimum(NamedTuple):
    theta: Floats
    loglik: float
    information: Floats  # at or shortly before theta
    converged: bool
    steps: int
    remaining: float
    misfit: float

    def record(self, method: str, nodes: int = 0) -> Optimiser:
        return Optimiser(method, self.converged, self.steps, nodes, self.remaining)

    @property
    def notes(self) -> tuple[Note, ...]:
        return () if self.converged else (FitNote.NOT_CONVERGED(),)


Evaluate = Callable[[Floats, bool], Point]


def pivots(gram: Floats) -> Floats:
    """What earlier columns leave of each column's sum of squares; all 0 if the matrix is singular."""
    factor, failed = dpotrf(gram)
    return np.zeros(len(gram)) if failed else factor.diagonal() ** 2


def independent(gram: Floats) -> Ints:
    """The columns that are not linear combinations of earlier ones."""
    if (pivots(gram) > ALIASED * gram.diagonal()).all():
        return np.arange(len(gram))
    rest, kept = gram.copy(), []
    for start in range(0, len(gram), _PANEL):
        # Within a panel column by column, and then all the later columns at once.
        panel, done = rest[start : start + _PANEL, start:], []
        for index, line in enumerate(panel):
            if line[index] > ALIASED * gram[start + index, start + index]:
                kept.append(start + index)
                done.append(line[_PANEL:] / math.sqrt(line[index]))
                panel[index + 1 :] -= np.outer(line[index + 1 : len(panel)] / line[index], line)
        if done:
            factor = np.array(done)
            rest[start + _PANEL :, start + _PANEL :] -= factor.T @ factor
    return np.array(kept, np.intp)


def solve(information: Floats, right: Floats) -> Floats:
    """Solve a symmetric system. Where the matrix is not positive definite, a step still goes uphill."""
    if not len(right):
        return right.copy()
    if len(information) > 4 * _PANEL and (found := _past_indicators(information, right)) is not None:
        return found
    _, solution, failed = dposv(information, right)
    if not failed:
        return np.asarray(solution)
    scale = np.sqrt(np.abs(information.diagonal())) + 1e-100
    values, vectors = np.linalg.eigh(information / np.outer(scale, scale))
    vectors /= scale[:, None]
    return np.asarray(vectors / np.maximum(np.abs(values), 1e-14) @ (vectors.T @ right))


def _past_indicators(information: Floats, right: Floats) -> Floats | None:
    """The indicators of one category share no row, so they are solved out by a division. None if there are no such."""
    filled = information != 0
    alone = (np.count_nonzero(filled, axis=1) < len(filled) / 4) & (information.diagonal() > 0)
    own, others = np.flatnonzero(alone), np.flatnonzero(~alone)
    if len(others) > len(own) or np.count_nonzero(filled[alone] & alone) > len(own):
        return None
    across, diagonal = information[others][:, own], information.diagonal()[own]
    scaled, solution = across / diagonal, np.empty_like(right)
    rest = information[others][:, others] - scaled @ across.T
    if len(others):
        _, solution[others], failed = dposv(rest, right[others] - scaled @ right[own])
        if failed:
            return None
    solution[own] = ((right[own] - across.T @ solution[others]).T / diagonal).T
    return solution


def inverse(information: Floats) -> Floats:
    """A small one column by column: solving for all at once wakes BLAS's threads, which then spin on our cores."""
    factor, failed = dpotrf(information)
    identity = np.eye(len(information))
    if failed or not len(information):
        return solve(information, identity)
    if len(information) > 4 * _PANEL:
        return np.asarray(dpotrs(factor, identity)[0])
    return np.array([dpotrs(factor, unit)[0] for unit in identity])


def maximise(
    evaluate: Evaluate,
    theta: Floats,
    *,
    first: Point | None = None,
    trusted: bool = False,
    costly: bool = False,
    exact: bool = True,
    bounds: tuple[float, float] | None = None,
    most_steps: int = 200,
) -> Optimum:
    """Climb from `theta` until the estimates are within about 3e-9 standard errors of a maximum.

    `evaluate(theta, curvature)` gives the information only if asked. `first` is its value at `theta`, if
    known.
    From a `trusted` start only gradients are computed, for as long as convergence is fast. Likewise
    where the information is `costly`, except that it is then computed once more at the maximum.
    Information that is not `exact` converges slowly, and must go further.
    `bounds` confine the last parameter, which is a logarithm and so moves by at most 2 a step.
    """
    point = first or evaluate(theta, True)
    previous, information = math.inf, point.information
    for steps in range(1, most_steps + 1):
        fresh = point.information is not None
        information = point.information if fresh else information
        assert information is not None
        if bounds is None:
            step = solve(information, point.gradient)
        else:
            step = _confined(information, point.gradient, theta[-1], bounds)
        decrement = float(step @ point.gradient)
        ratio = decrement / previous
        shrinkage = 1.0 if steps == 1 else max(ratio, 0.0 if fresh else 1e-5)
        if (fresh and exact and decrement < _QUADRATIC) or (
            decrement * shrinkage < _CONVERGED and not costly
        ):
            loglik = point.loglik + decrement / 2
            return Optimum(
                theta + step, loglik, information, True, steps, math.sqrt(abs(decrement)), point.misfit
            )
        if trusted:
            reuse = ratio < 0.01 and decrement < 2
        else:
            reuse = costly and ratio < 0.1 and decrement * shrinkage > _QUADRATIC / 10
        slack = 1e-6 + 1e-10 * abs(point.loglik)
        for _ in range(40):
            trial = evaluate(theta + step, not reuse)
            # A step that saturates a few rows can raise the total, yet leave no curvature to return by.
            if trial.misfit > 2 * point.misfit + 8:
                step *= min(0.5, (point.misfit + 8) / trial.misfit)
            elif trial.loglik >= point.loglik - slack:
                break
            else:
                step /= 2
        else:
            break
        if reuse and costly:
            information = _updated(information, step, point.gradient - trial.gradient)
        theta, point, previous = theta + step, trial, decrement
    assert information is not None
    return Optimum(theta, point.loglik, information, False, steps, math.sqrt(abs(decrement)), point.misfit)


def _updated(information: Floats, step: Floats, fall: Floats) -> Floats:
    """The BFGS update: the nearest information that explains this fall in the gradient."""
    expected = information @ step
    if (seen := fall @ step) <= 0:
        return information
    return np.asarray(
        information + np.outer(fall / seen, fall) - np.outer(expected / (expected @ step), expected)
    )


def _confined(information: Floats, gradient: Floats, last: float, bounds: tuple[float, float]) -> Floats:
    """Newton's step, with the last parameter going uphill even where its profile is convex.

    Like the plain step, it does not depend on how the other parameters are centred or scaled.
    """
    step, cross = np.empty(len(gradient)), information[-1, :-1]
    free, drag = solve(information[:-1, :-1], np.array([gradient[:-1], cross]).T).T
    move = float(gradient[-1] - cross @ free) / (abs(float(information[-1, -1] - cross @ drag)) + 1e-100)
    step[-1] = move = min(max(move, bounds[0] - last, -2.0), bounds[1] - last, 2.0)
    step[:-1] = free - drag * move
    return step
