"""Checks of the two assumptions that make a random-intercept model's marginal predictions right."""

import math

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from sitefold.arrays import Bools, Floats
from sitefold.models.fit import Fit
from sitefold.models.glm.linear import target
from sitefold.models.newton import independent, solve
from sitefold.models.response import LogisticResponse
from sitefold.models.sample import Sample

_COLUMNS = ["test", "statistic", "df", "df_clusters", "p_value", "note"]


def check_assumptions(sample: Sample, fit: Fit, rows: Bools | None = None) -> pd.DataFrame:
    """Whether the cluster effects of a random-intercept `fit` depend on cluster size, or on the predictors.

    The rows `cluster_size` and `cluster_means` are score tests for adding log size, and the cluster means of
    all predictors (Mundlak's test). They need no refit. Each is referred to an F distribution with the
    clusters as its sample, since chi-squared rejects too often when there are few.
    """
    selection, response = sample.select(rows), fit.response
    active = np.delete(np.arange(sample.p + 1), np.array(fit.aliased, np.intp) + 1)
    terms, seen, used = sample.terms.take(active), selection.counts > 0, selection.weights
    centred = np.append(fit.intercept + sample.centre @ fit.coef, fit.coef)[active]
    # The weights must not depend on a cluster's own outcomes, so they come from the marginal risks.
    if isinstance(response, LogisticResponse):
        columns, coef = sample.with_offset(active, centred)
        risks = response.marginal(columns.times(coef))
        weights = used * risks * (1 - risks) * (1 - response.icc) ** 0.5
        residuals = used * (sample.outcome[: sample.n] - risks)
    else:
        weights = used / (response.residual_sd**2 + 1e-100)
        residuals = weights * (target(sample, slice(sample.n)) - terms.times(centred))
    totals = terms.cluster_sums(weights, sample.starts)[seen]
    shrink = 1 / (1 + response.sigma**2 * totals[:, 0])
    information = totals[:, 0] * shrink
    if response.clustered and fit.posterior is not None:
        scores = response.effects(fit.posterior)[0][seen] / response.sigma**2
    else:
        scores = shrink * terms.take(active[:1]).cluster_sums(residuals, sample.starts)[seen, 0]

    # Generalised least squares on two kinds of observation: contrasts within clusters, and cluster means.
    means = totals / totals[:, :1]
    gram = terms.gram(weights) - (means.T * (totals[:, 0] - information)) @ means
    between = sample.between_clusters(selection, active)
    sizes = selection.counts[seen]
    additions = {
        "cluster_size": np.log(sizes)[:, None],
        "cluster_means": terms.cluster_sums(used, sample.starts)[seen][:, ~between] / sizes[:, None],
    }
    free = len(sizes) - int(between.sum())
    tests = [
        (name, *_score_test(added, means, gram, scores, information, free))
        for name, added in additions.items()
    ]
    return pd.DataFrame(tests, columns=_COLUMNS)


def _score_test(
    added: Floats, means: Floats, gram: Floats, scores: Floats, information: Floats, free: int
) -> tuple[float, int, int, float, str]:
    weighted = added.T * information
    cross, own = weighted @ means, weighted @ added
    new = independent(np.block([[gram, cross.T], [cross, own]]))
    new = new[new >= len(gram)] - len(gram)
    count, left = len(new), free - len(new)
    if not count:
        return math.nan, 0, left, math.nan, "It does not vary between clusters, or the model already has it."
    if left < 1:
        return math.nan, count, 0, math.nan, "There are too few clusters for this test."
    variance = (own - cross @ solve(gram, cross.T))[np.ix_(new, new)]
    score = scores @ added[:, new]
    explained = float(score @ solve(variance, score))
    unexplained = max(float(np.sum(scores**2 / information)) - explained, 1e-12)
    statistic = explained / count / (unexplained / left)
    return statistic, count, left, float(fdtrc(count, left, statistic)), ""
