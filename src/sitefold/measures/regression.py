"""Many small regressions at once: one for each group, with an intercept and a few columns."""

import math
from dataclasses import dataclass

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.compiled import kernel
from sitefold.measures.scored import Groups

_MOST_PASSES = 200


@dataclass(frozen=True, eq=False)
class GroupFits:
    """Coefficients (groups, terms), intercept first, and their inverse information. NaN without a fit."""

    coef: Floats
    inverse: Floats


@kernel
def _accumulate(
    columns: Floats,
    y: Floats,
    offset: Floats,
    weight: Floats,
    codes: Ints,
    logistic: bool,
    active: Bools,
    coef: Floats,
    loss: Floats,
    score: Floats,
    information: Floats,
) -> None:
    """Add each row's loss, score and information (lower triangle) to its group's."""
    width = len(columns)
    for row in range(len(y)):
        group = codes[row]
        if not active[group]:
            continue
        eta = coef[group, 0] + (offset[row] if len(offset) else 0.0)
        for j in range(width):
            eta += coef[group, j + 1] * columns[j, row]
        case = weight[row] if len(weight) else 1.0
        if logistic:
            odds = math.exp(-abs(eta))
            likelier = 1 / (1 + odds)
            residual = y[row] - 1 + odds * likelier if eta > 0 else y[row] - odds * likelier
            curvature = case * odds * likelier * likelier
            loss[group] += case * (max(eta, 0.0) - y[row] * eta - math.log(likelier))
        else:
            residual, curvature = y[row] - eta, case
            loss[group] += case * residual * residual / 2
        score[group, 0] += case * residual
        information[group, 0, 0] += curvature
        for j in range(width):
            x = columns[j, row]
            score[group, j + 1] += case * residual * x
            information[group, j + 1, 0] += curvature * x
            for m in range(j + 1):
                information[group, j + 1, m + 1] += curvature * x * columns[m, row]


def group_sums(
    columns: Floats,
    y: Floats,
    groups: Groups,
    coef: Floats,
    wanted: Bools,
    logistic: bool,
    offset: Floats | None = None,
    weight: Floats | None = None,
) -> tuple[Floats, Floats, Floats]:
    """Each wanted group's loss, score and information at its own coefficients."""
    offset, weight = (np.empty(0) if values is None else values for values in (offset, weight))
    loss, score, lower = np.zeros(len(coef)), np.zeros(coef.shape), np.zeros((*coef.shape, coef.shape[1]))
    _accumulate(columns, y, offset, weight, groups.codes, logistic, wanted, coef, loss, score, lower)
    return loss, score, lower + np.tril(lower, -1).transpose(0, 2, 1)


def fit_groups(
    columns: Floats,
    y: Floats,
    groups: Groups,
    start: Floats,
    wanted: Bools,
    *,
    logistic: bool = True,
    offset: Floats | None = None,
    weight: Floats | None = None,
    prior_sd: Floats | None = None,
) -> GroupFits:
    """Maximum likelihood by Newton's method with step halving, in each `wanted` group.

    `columns` is (terms - 1, rows). A group whose columns are collinear or separate the outcomes gets NaN.
    `prior_sd` puts independent normal priors on the coefficients, centred on `start`.
    """
    terms = len(columns) + 1
    coef = np.array(np.broadcast_to(start, (groups.count, terms)), order="C")
    step, best = np.zeros_like(coef), np.full(groups.count, np.inf)
    inverse = np.full((groups.count, terms, terms), np.nan)
    active, converged = wanted.copy(), np.zeros(groups.count, bool)
    for _ in range(_MOST_PASSES):
        if not active.any():
            break
        loss, score, information = group_sums(columns, y, groups, coef, active, logistic, offset, weight)
        if prior_sd is not None:
            loss += (((coef - start) / prior_sd) ** 2).sum(axis=1) / 2
            score -= (coef - start) / prior_sd**2
            information += np.diag(prior_sd**-2.0)

        overshot = active & ~(loss <= best * (1 + 1e-10))
        step[overshot] /= 2
        coef[overshot] -= step[overshot]

        moving = np.flatnonzero(active & ~overshot)
        best[moving] = loss[moving]
        inverse[moving] = _invert(information[moving])
        newton = np.einsum("gij,gj->gi", inverse[moving], score[moving])
        length = (np.abs(newton) / (1 + np.abs(coef[moving]))).max(axis=1)
        # Far out in a tail the curvature vanishes, and a full step would be astronomical.
        step[moving] = newton / np.maximum(length / 3, 1)[:, None] if logistic else newton
        coef[moving] += step[moving]
        converged[moving] = length < (1e-6 if logistic else np.inf)
        active[moving] = np.isfinite(length) & ~converged[moving]
    coef[~converged], inverse[~converged] = np.nan, np.nan
    return GroupFits(coef, inverse)


def _invert(matrices: Floats) -> Floats:
    """Inverses of symmetric matrices; NaN for those that are singular to working precision."""
    norms = np.sqrt(np.einsum("gii->gi", matrices)).clip(1e-150)
    scaling = norms[:, :, None] * norms[:, None, :]
    values, vectors = np.linalg.eigh(matrices / scaling)
    values[values[:, 0] < 1e-12] = np.nan
    inverse: Floats = (vectors / values[:, None, :]) @ vectors.transpose(0, 2, 1) / scaling
    return inverse
