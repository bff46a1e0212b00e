"""Generalised estimating equations with an exchangeable working correlation.

With Pearson residuals r, row SDs a, and c = alpha / (1 + (size - 1) alpha) for a cluster, the equations are
sum_i a_i r_i x_i - sum_clusters c (sum a x)(sum r) = 0. As in geepack, the dispersion is the mean of r^2 and
alpha is the mean product of r over pairs within clusters, divided by it. Unlike there, row order is
immaterial.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.models.fit import Fit, Optimiser, Parameter, uncentred
from sitefold.models.glm.bernoulli import Bernoulli
from sitefold.models.glm.linear import least_squares, products, target
from sitefold.models.glm.logistic import constant_fit, is_constant, solve_plain
from sitefold.models.kernels.columns import BLOCK, Columns, tiled
from sitefold.models.kernels.memory import padded
from sitefold.models.kernels.sandwich import leave_out
from sitefold.models.newton import inverse, solve
from sitefold.models.response import LinearResponse, LogisticResponse
from sitefold.models.sample import Sample, Selection
from sitefold.notes.fits import FitNote
from sitefold.notes.note import Note

_MOST_STEPS = 300
_RUNAWAY = 20  # Growth of the dispersion that shows the steps to be leaving the data behind.


class _Moments(NamedTuple):
    gram: Floats  # sum of a^2 x x'
    score: Floats  # sum of a r x
    totals: Floats  # each cluster's sum of a x
    residuals: Floats  # each cluster's sum of r
    squares: float  # sum of r^2


@dataclass(frozen=True)
class _Root:
    theta: Floats
    alpha: float
    moments: _Moments
    shrink: Floats  # each cluster's c
    bread: Floats
    optimiser: Optimiser
    notes: tuple[Note, ...]


def fit_gee_logistic(
    sample: Sample,
    *,
    rows: Bools | None = None,
    start: Fit | None = None,
    inference: bool = True,
    corrected: bool = True,
) -> Fit:
    """logit P(y = 1) = intercept + X coef + offset, where P is the mean over clusters. `loglik` is NaN.

    Standard errors are Mancl and DeRouen's, with t intervals on one degree of freedom fewer than the
    clusters.
    `corrected=False` gives geepack's plain sandwich and normal intervals, too narrow with few clusters.
    """
    selection = sample.select(rows)
    if is_constant(selection):
        return constant_fit(sample, selection)
    plain = solve_plain(sample, selection, start.memory if start else None)
    likelihood, terms = Bernoulli(sample, plain.active), sample.terms.take(plain.active)
    events = sample.outcome[: sample.n] * selection.keep[: sample.n]

    def by_row(theta: Floats) -> tuple[Floats, Floats]:
        risks = likelihood.risks(selection, theta)
        weights = 1.0 if selection.sampling is None else selection.weights
        return weights * (events - risks), weights * risks * (1 - risks)

    def moments(theta: Floats) -> _Moments:
        residuals, variances = by_row(theta)
        deviations = np.sqrt(variances)
        pearson = residuals / np.maximum(deviations, 1e-8)
        by_cluster = sample.terms.take(plain.active[:1]).cluster_sums(pearson, sample.starts)[:, 0]
        totals, squares = terms.cluster_sums(deviations, sample.starts), float(np.square(pearson).sum())
        return _Moments(terms.gram(variances), terms.dot(residuals), totals, by_cluster, squares)

    root = _solve(moments, plain.optimum.theta, selection, plain.prior)
    covariance = (
        _sandwich(terms, sample.starts, selection, root, *by_row(root.theta), corrected)
        if inference
        else None
    )
    return Fit(
        **uncentred(sample, plain.active, root.theta, covariance),
        loglik=math.nan,
        response=LogisticResponse(0.0),
        optimiser=root.optimiser,
        separating=plain.separating_columns,
        notes=plain.notes + root.notes,
        extras=(Parameter("alpha", root.alpha),),
        degrees=_degrees(sample, selection, corrected),
        memory=plain,
    )


def fit_gee_linear(
    sample: Sample,
    *,
    rows: Bools | None = None,
    start: Fit | None = None,
    inference: bool = True,
    corrected: bool = True,
) -> Fit:
    """E[y] = intercept + X coef + offset, with standard errors as in `fit_gee_logistic`."""
    selection = sample.select(rows)
    sums = products(sample, selection, start, by_cluster=True)
    assert sums.sums is not None
    gram, totals = sums.used_gram, sums.sums[:, sums.used]
    term_totals = totals[:, :-1].copy()

    def moments(theta: Floats) -> _Moments:
        recipe = np.append(-theta, 1)
        crossed = gram @ recipe
        squares = max(float(recipe @ crossed), 1e-14 * gram[-1, -1])
        return _Moments(gram[:-1, :-1], crossed[:-1], term_totals, totals @ recipe, squares)

    root = _solve(moments, least_squares(gram)[0], selection, None)
    coef, covariance = sums.coefficients(root.theta), None
    if inference:
        terms, weights = sample.terms.take(sums.active), selection.weights
        residuals = weights * (target(sample, slice(sample.n)) - terms.times(coef))
        covariance = _sandwich(terms, sample.starts, selection, root, residuals, weights, corrected)
    residual_sd = math.sqrt(root.moments.squares / selection.n)
    return Fit(
        **uncentred(sample, sums.active, coef, covariance),
        loglik=math.nan,
        response=LinearResponse(0.0, residual_sd),
        optimiser=root.optimiser,
        notes=root.notes,
        extras=(Parameter("alpha", root.alpha), Parameter("residual_sd", residual_sd)),
        degrees=_degrees(sample, selection, corrected),
        memory=sums,
    )


def _degrees(sample: Sample, rows: Selection, corrected: bool) -> Floats | None:
    return np.full(sample.p + 1, np.count_nonzero(rows.counts) - 1.0) if corrected else None


def _solve(
    moments_at: Callable[[Floats], _Moments], origin: Floats, rows: Selection, prior: Floats | None
) -> _Root:
    """Fisher scoring from the fit that ignores clusters, with alpha renewed at each step."""
    others = np.maximum(rows.counts - 1.0, 0)
    pairs = float(rows.counts @ others) if rows.sampling is None else 0.0
    # Below this, the largest cluster's mean would get over twice the weight per row of an average one's.
    lowest = -0.99 / (2 * others.max() - pairs / rows.n) if pairs else 0.0
    penalty = np.diag(np.zeros(len(origin)) if prior is None else prior)
    theta, previous, least, pace = origin, math.inf, math.inf, 1.0
    for steps in range(1, _MOST_STEPS + 1):
        moments = moments_at(theta)
        dispersion = moments.squares / rows.n + 1e-200
        least = min(least, dispersion)
        if not dispersion < _RUNAWAY * least:
            break
        estimate = (
            (float(np.square(moments.residuals).sum()) - moments.squares) / pairs / dispersion
            if pairs
            else 0.0
        )
        alpha = min(max(estimate, lowest), 0.99)
        shrink = alpha / (1 + others * alpha)
        weighted = moments.totals.T * shrink
        bread = moments.gram - weighted @ moments.totals + (1 - alpha) * penalty
        score = moments.score - weighted @ moments.residuals - (1 - alpha) * penalty @ theta
        step = solve(bread, score)
        decrement = float(step @ score) / dispersion
        if decrement < 1e-16 or previous <= decrement < 1e-11:
            record = Optimiser("Fisher scoring", True, steps, remaining=math.sqrt(abs(decrement)))
            return _Root(
                theta + step,
                alpha,
                moments,
                shrink,
                bread,
                record,
                (FitNote.ALPHA_AT_BOUND(),) * bool(alpha != estimate)
                + (FitNote.GEE_WEIGHTED(),) * (rows.sampling is not None),
            )
        pace = max(pace / 2, 0.25) if decrement > previous else pace  # Shorter steps end an oscillation.
        theta, previous = theta + pace * step, decrement
    moments, record = moments_at(origin), Optimiser("Fisher scoring", False, steps)
    return _Root(
        origin,
        0.0,
        moments,
        np.zeros(len(others)),
        moments.gram + penalty,
        record,
        (FitNote.GEE_INDEPENDENCE(),),
    )


def _sandwich(
    terms: Columns,
    starts: Ints,
    rows: Selection,
    root: _Root,
    residuals: Floats,
    variances: Floats,
    corrected: bool,
) -> Floats | None:
    if np.count_nonzero(rows.counts) < 2:
        return None
    totals = root.moments.totals
    scores = terms.cluster_sums(residuals, starts) - totals * (root.shrink * root.moments.residuals)[:, None]
    if corrected:
        work, block = np.empty((tiled(len(terms)),) * 2), padded(1, BLOCK)[0]
        leave_out(terms.addresses, variances, starts, totals, root.shrink, root.bread, scores, work, block)
    else:
        scores = scores @ inverse(root.bread)
    return np.asarray(scores.T @ scores)
