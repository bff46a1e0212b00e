"""Sampling weights in a model with cluster effects. docs/methods/weights.md gives the reasons.

Where whole clusters were sampled, a weight multiplies its cluster's log-likelihood. Otherwise it stands inside the
integral, and its scale matters: it says how much a cluster's rows tell of its effect.
"""

from typing import Any, NamedTuple

import numpy as np

from sitefold.arrays import Floats, Ints, spanning
from sitefold.models.fit import uncentring
from sitefold.models.sample import Sample, Selection
from sitefold.notes.fits import FitNote
from sitefold.notes.note import Note

_FEW_SAMPLED = 10


class LevelWeights(NamedTuple):
    """For rows (None if they count alike), for clusters, and for the clusters' parents."""

    rows: Floats | None
    clusters: Floats
    parents: Floats


def unweighted(count: int, parent: Ints | None) -> LevelWeights:
    return LevelWeights(None, np.ones(count), np.ones(1 if parent is None else parent.max(initial=0) + 1))


def by_level(
    weight: Floats, residual: Floats, cluster: Ints, count: int, parent: Ints | None
) -> LevelWeights:
    """The weights, put at the highest level within which they do not vary. Rows of weight 0 are not there."""
    found, kept = unweighted(count, parent), weight > 0
    if spanning(cluster[kept], weight[kept]).any():
        return found._replace(rows=weight * _worth(weight, residual))
    own = np.zeros(count)
    own[cluster[kept]] = weight[kept]
    if parent is None:
        return found._replace(clusters=own / own[own > 0].mean())
    if spanning(parent[own > 0], own[own > 0]).any():
        return found._replace(
            clusters=own * _worth(own, np.bincount(cluster, residual * kept, count).astype(float))
        )
    found.parents[:], found.parents[parent[own > 0]] = 0, own[own > 0]
    return found._replace(parents=found.parents / found.parents[found.parents > 0].mean())


def sample_weights(sample: Sample, rows: Selection, residual: Floats) -> LevelWeights:
    """`by_level` for a sample's arranged rows."""
    count = len(sample.sizes)
    if rows.sampling is None:
        return unweighted(count, sample.parent)
    return by_level(rows.weights, residual, np.repeat(np.arange(count), sample.sizes), count, sample.parent)


def doubts(weights: LevelWeights, rows: Selection) -> tuple[Note, ...]:
    few = weights.rows is not None and rows.n < _FEW_SAMPLED * np.count_nonzero(rows.counts)
    return (FitNote.FEW_SAMPLED(rows=_FEW_SAMPLED),) if few else ()


def by_rows(sample: Sample, rows: Selection, active: Ints, model: Floats, residual: Floats) -> dict[str, Any]:
    """The `covariance` and `bread` of a weighted Fit to independent rows, with scores `residual` x terms."""
    meat = (
        sample.terms.take(active).gram((rows.weights * residual) ** 2) * rows.n / max(rows.n - len(active), 1)
    )
    change = uncentring(sample, active)
    return {"covariance": change @ model @ meat @ model @ change.T, "bread": change @ model @ change.T}


def by_clusters(model: Floats, scores: Floats, *, floor: bool) -> tuple[Floats, float]:
    """The sandwich from each cluster's (down) weighted scores, and its degrees of freedom.

    With a `floor`, no variance is less than the `model`'s.
    """
    if (count := int(scores.any(axis=1).sum())) < 2:
        return model, np.inf
    influence = scores @ model
    covariance = influence.T @ influence * count / (count - 1)
    if floor:
        covariance += np.diag(np.maximum(model.diagonal() - covariance.diagonal(), 0))
    return covariance, count - 1.0


def within_clusters(weight: Floats | None, residual: Floats, cluster: Ints) -> Floats:
    """How much each row tells of its own cluster's effect."""
    if weight is None or not spanning(cluster, weight).any():
        return np.ones(len(cluster))
    return weight * _worth(weight, residual)


def as_fitted(weight: Floats, residual: Floats, cluster: Ints | None) -> Floats:
    """On the scale that they had in a fit, with effects for these clusters if any."""
    if cluster is None:
        return np.asarray(weight / weight.mean())
    found = by_level(weight, residual, cluster, int(cluster.max()) + 1, None)
    return found.clusters[cluster] if found.rows is None else found.rows


def _worth(weight: Floats, residual: Floats) -> float:
    """The scale at which the weighted score of an effect has the variance that its information says."""
    squares = weight * (residual**2 + 1e-300)
    return float(squares.sum() / (squares * weight).sum())
