"""Who is censored sooner: a Cox model for censoring on the predictions, with a baseline for each site."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sitefold.arrays import Floats
from sitefold.measures.censoring.weights import censoring
from sitefold.measures.scored import Scored
from sitefold.models.newton import Point, maximise

_LEAST_RISK = 1e-4


def relative_dropout(models: Sequence[Scored]) -> Floats | None:
    """Each row's relative hazard of censoring before the horizon; None if all rows have the same.

    The predictors are the log cumulative hazards that the models predict, in SDs. A standard normal prior on
    their coefficients copes with models that nearly agree, and with a handful of censorings.
    """
    first = replace(models[0], dropout=None)
    rows = censoring(first, first.whole)
    censored = rows.censored
    X = np.array([np.log(-np.log1p(-each.prediction.clip(_LEAST_RISK, 1 - _LEAST_RISK))) for each in models])
    X = X[np.ptp(X, axis=1) > 1e-9]
    if not (len(X) and censored.any()):
        return None
    X = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)

    # By stratum and time, so that a risk set runs from its first row to the end of its stratum.
    order = np.concatenate([rows.order, np.flatnonzero(np.isinf(rows.time))])
    order = order[
        np.argsort(rows.strata.codes[order].astype(np.min_scalar_type(rows.strata.count)), kind="stable")
    ]
    x, time, codes, places = (
        X[:, order],
        rows.time[order],
        rows.strata.codes[order],
        np.flatnonzero(censored[order]),
    )
    new = np.append(True, (np.diff(time[places]) > 0) | (np.diff(codes[places]) > 0))
    weight = rows.sampling[order] / rows.sampling.mean()
    starts, counts = places[new], np.add.reduceat(weight[places], np.flatnonzero(new))
    stops, seen = (
        np.cumsum(rows.strata.sizes).astype(np.intp)[codes[starts]],
        (x * weight)[:, places].sum(axis=1),
    )

    def at_risk(values: Floats) -> Floats:
        later = np.pad(np.cumsum(values[:, ::-1], axis=1), [(0, 0), (1, 0)])[:, ::-1]
        return np.asarray(later[:, starts] - later[:, stops])

    def breslow(coef: Floats, curvature: bool) -> Point:
        hazard = weight * np.exp(coef @ x)
        total = np.maximum(at_risk(hazard[None])[0], 1e-300)
        means, jumps = at_risk(x * hazard) / total, counts / total
        steps = np.bincount(starts, jumps, len(order) + 1) - np.bincount(stops, jumps, len(order) + 1)
        information = (x * (hazard * np.cumsum(steps)[:-1])) @ x.T - (means * counts) @ means.T
        loglik = coef @ seen - counts @ np.log(total) - coef @ coef / 2
        return Point(float(loglik), seen - means @ counts - coef, information + np.eye(len(coef)))

    return np.asarray(np.exp(maximise(breslow, np.zeros(len(X))).theta @ X))
