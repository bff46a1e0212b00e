"""Intervals for coefficients that hold however the rows of a cluster are correlated.

They are the bias-reduced sandwich (CR2) of Bell and McCaffrey, with their degrees of freedom.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from sitefold.arrays import Floats, Ints
from sitefold.models.fit import LEVEL, Fit
from sitefold.models.newton import inverse
from sitefold.models.weighting import as_fitted

# With more clusters than this, for few terms, each has next to no leverage. With more work, the correction is slow.
_MANY_CLUSTERS, _CLUSTERS_PER_TERM, _MOST_WORK = 500, 50, 2e9
_BLOCK = 100_000


@dataclass(frozen=True, eq=False)
class Working:
    """A fit's estimating equations, row by row, in the linear predictor.

    A row's score is `residual` times its terms, less `centring` (terms, rows) where the model has that. The
    information is that of independent rows of this `weight`; a cluster that the model knows takes away its
    `shrinkage` times the square of its terms' sum by `loading`. `exact` says that this is the whole information,
    and otherwise the fit's own covariance serves: for the intercept too, if the model has `more_effects` than this one.
    """

    residual: Floats
    weight: Floats
    loading: Floats | None = None
    shrinkage: Floats | None = None
    centring: Floats | None = None
    exact: bool = False
    more_effects: bool = False

    def with_effects(self, cluster: Ints, variance: float) -> Working:
        """For random effects of this variance, given which the residuals were taken."""
        return replace(
            self, loading=self.weight, shrinkage=1 / (np.bincount(cluster, self.weight) + 1 / variance)
        )


class Clustering(NamedTuple):
    """If a model knows of clusters: each row's, their `posterior`, and each row's at its outermost level."""

    cluster: Ints | None = None
    posterior: Floats | None = None
    top: Ints | None = None


def glm_working(
    fit: Fit, y: Floats, mean: Floats, variance: Floats, cluster: Ints | None, weight: Floats | None
) -> Working:
    """For a canonical link. `variance` is up to the dispersion, and `mean` is given each cluster's effect."""
    extras = {parameter.name: parameter.estimate for parameter in fit.extras}
    if weight is not None:
        weight = as_fitted(weight, y - mean, cluster if fit.response.clustered else None)
        y, mean, variance = weight * y, weight * mean, weight * variance
    if cluster is not None and "alpha" in extras:
        root, alpha = np.sqrt(variance), extras["alpha"]
        shrinkage = alpha / (1 + (np.bincount(cluster) - 1) * alpha)
        pearson = (y - mean) / root
        residual = root * (pearson - (shrinkage * np.bincount(cluster, pearson))[cluster])
        return Working(residual, variance, root, shrinkage, exact=True)
    dispersion = getattr(fit.response, "residual_sd", 1.0) ** 2 + 1e-300
    working = Working(
        (y - mean) / dispersion, variance / dispersion, more_effects=hasattr(fit.response, "sigmas")
    )
    return (
        working.with_effects(cluster, fit.response.sigma**2 + 1e-100)
        if cluster is not None and fit.response.clustered
        else working
    )


def robust(fit: Fit, X: Floats, working: Working, modelled: Ints | None, levels: Sequence[Ints]) -> Fit:
    """The fit, where each coefficient has the widest of its own interval and those by each level's clusters.

    A sandwich from few clusters can be small by chance, and is 0 for a cluster's own coefficient.
    """
    assert fit.covariance is not None
    active = np.setdiff1d(np.arange(X.shape[1] + 1), np.array(fit.aliased, np.intp) + 1)
    size, quantile = len(fit.covariance), (1 + LEVEL) / 2
    se, shape = np.sqrt(np.diag(fit.covariance)), fit.covariance
    degrees = np.full(size, np.inf) if fit.degrees is None else fit.degrees.astype(float)
    widening = np.ones(size) * fit.widening
    terms = _Terms(X, active[1:] - 1, working, modelled)
    bread = fit.covariance if fit.bread is None else fit.bread
    for codes in levels:
        if (found := terms.sandwich(codes, bread[np.ix_(active, active)])) is None:
            continue
        covariance, df = np.zeros((size, size)), np.ones(size)
        covariance[np.ix_(active, active)], df[active] = found
        own = np.sqrt(np.diag(covariance))
        wider = stdtrit(df, quantile) * own > stdtrit(degrees, quantile) * widening * se
        se[wider], degrees[wider], widening[wider] = own[wider], df[wider], 1
        shape = covariance + 1e-9 * fit.covariance if wider.any() else shape
    scale = se / np.maximum(np.sqrt(np.diag(shape)), 1e-300)
    with_sigma = fit.sigma_covariance
    if with_sigma is not None and shape is not fit.covariance:
        with_sigma = np.append(np.zeros(size), with_sigma[-1])
    covariance = shape * np.outer(scale, scale)
    return replace(
        fit, covariance=covariance, degrees=degrees, widening=widening, sigma_covariance=with_sigma
    )


class _Terms:
    """The intercept and the columns that have a coefficient, centred."""

    def __init__(self, X: Floats, columns: Ints, working: Working, modelled: Ints | None) -> None:
        self.X, self.columns, self.working, self.modelled = X, columns, working, modelled
        self.centre = (working.weight @ X)[columns] / working.weight.sum()
        self.loadings = np.empty((0, len(columns) + 1))
        if modelled is not None and working.loading is not None:
            self.loadings = self.sums(working.loading, modelled)

    def sums(self, values: Floats, codes: Ints) -> Floats:
        columns = (
            (self.X[:, j] - centre) * values for j, centre in zip(self.columns, self.centre, strict=True)
        )
        return np.column_stack([np.bincount(codes, values), *(np.bincount(codes, each) for each in columns)])

    def information(self, rows: Ints, clusters: Ints) -> Floats:
        """That of some rows, which make up these of the modelled clusters."""
        total = np.zeros((len(self.columns) + 1,) * 2)
        for first in range(0, len(rows), _BLOCK):
            block = rows[first : first + _BLOCK]
            terms = np.ones((len(block), len(total)))
            terms[:, 1:] = self.X[block][:, self.columns] - self.centre
            total += (terms.T * self.working.weight[block]) @ terms
        if self.working.shrinkage is not None and len(self.loadings):
            total -= (self.loadings[clusters].T * self.working.shrinkage[clusters]) @ self.loadings[clusters]
        return total

    def sandwich(self, codes: Ints, own: Floats) -> tuple[Floats, Floats] | None:
        """The covariance by these clusters, and its degrees of freedom. `own` is the model's."""
        home = np.zeros(len(self.loadings), np.intp)
        if self.modelled is not None and len(home):
            # A patient who was seen at several sites counts for one of them.
            np.maximum.at(home, self.modelled, codes)
            codes = home[self.modelled]
        present = np.bincount(codes) > 0
        if (count := int(present.sum())) < 2:
            return None
        codes, home = (np.cumsum(present)[each] - 1 for each in (codes, home))
        scores = self.sums(self.working.residual, codes)
        if self.working.centring is not None:
            scores[:, 1:] -= (
                np.array([np.bincount(codes, self.working.centring[j]) for j in self.columns])
                .reshape(-1, count)
                .T
            )
        size, parts = scores.shape[1], None
        if count <= max(_MANY_CLUSTERS, _CLUSTERS_PER_TERM * size) and count * size**3 <= _MOST_WORK:
            members = zip(_members(codes, count), _members(home, count), strict=True)
            parts = np.array([self.information(*each) for each in members])
        total = (
            self.information(np.arange(len(codes)), np.arange(len(home)))
            if parts is None
            else parts.sum(axis=0)
        )

        # About this centre the intercept is orthogonal to the rest, whose covariance the fit may know better.
        shift, bread, change = total[0, 1:] / total[0, 0], np.zeros_like(total), np.eye(size)
        bread[0, 0], bread[1:, 1:] = (
            1 / total[0, 0],
            inverse(total)[1:, 1:] if self.working.exact else own[1:, 1:],
        )
        change[0, 1:] = -shift
        bread = change @ bread @ change.T
        change[0, 1:] = -self.centre
        bread = own @ np.linalg.inv(change).T if self.working.more_effects else change @ bread
        if parts is None:
            influence, df = scores @ bread.T * np.sqrt(count / (count - 1)), np.full(size, count - 1.0)
        else:
            influence, df = _bias_reduced(scores, parts, total, bread)
        return influence.T @ influence, df


def _members(codes: Ints, count: int) -> list[Ints]:
    order = np.argsort(codes.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes, minlength=count))[:-1])


def _bias_reduced(scores: Floats, parts: Floats, total: Floats, bread: Floats) -> tuple[Floats, Floats]:
    """Each cluster's influence, with its score raised by (1 - leverage)^(-1/2), and Satterthwaite's df."""
    sd = np.sqrt(np.diag(total))
    values, vectors = np.linalg.eigh(total / np.outer(sd, sd))
    root = np.sqrt(np.maximum(values, 1e-14))
    whiten, contrasts = vectors / sd[:, None] / root, bread @ (vectors * sd[:, None] * root)
    leverage, axes = np.linalg.eigh(whiten.T @ parts @ whiten)
    leverage = leverage.clip(0, 1)
    raised = np.where(leverage < 1 - 1e-8, 1 / np.sqrt(np.maximum(1 - leverage, 1e-8)), 0)
    along = contrasts @ axes * raised[:, None, :]  # (clusters, coefficients, axes)
    influence = np.vecdot(along, (scores @ whiten)[:, None, :] @ axes)
    own = np.vecdot(along**2, leverage[:, None, :])
    shared = ((along * leverage[:, None, :]) @ axes.mT).transpose(1, 0, 2)
    lengths = np.vecdot(shared, shared).T
    products = shared @ shared.mT if len(parts) < len(total) else shared.mT @ shared
    squares = (own**2 - 2 * own * lengths).sum(axis=0) + (products**2).sum(axis=(1, 2))
    return influence, np.clip(
        (own - lengths).sum(axis=0) ** 2 / np.maximum(squares, 1e-300), 1, len(parts) - 1
    )
