"""What rows say of their clusters' effects in a mixed logistic model, as weighted nodes."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from sitefold.arrays import Floats, Ints
from sitefold.models.integration.clusters import ClusterIntegrals
from sitefold.models.integration.nested import NestedIntegral, weighed
from sitefold.models.sample import Layout, Sample
from sitefold.models.weighting import sample_weights

_FALL = 14.0  # for risks that are right to 1e-6
_LEAST = 1e-10  # of a node's probability


class Nesting(NamedTuple):
    """Each cluster's outer cluster. Clusters past the wanted ones only inform their outer ones.

    `known` has a posterior for each outer cluster, to start from in place of the prior; or zeros.
    """

    parent: Ints
    known: Floats | None = None


def _integrals(
    Z: Floats,
    eta: Floats,
    y: Floats,
    groups: Ints,
    count: int,
    weight: Floats | None,
    parent: Ints | None = None,
) -> ClusterIntegrals:
    """Each cluster gets a row that is not selected, so that all have their place."""
    groups, blank = np.append(groups, np.arange(count)), np.zeros(count)
    sample = Sample(
        np.vstack([Z, np.zeros((count, Z.shape[1]))]),
        np.append(y, blank),
        groups,
        np.append(eta, blank),
        centred=False,
        weight=None if weight is None else np.append(weight, blank + 1),
        layout=Layout(None if parent is None else parent[groups]),
    )
    rows, terms = sample.select(np.arange(len(groups)) < len(y)), np.arange(Z.shape[1] + 1)
    assert sample.shift is not None
    weights = sample_weights(sample, rows, (sample.outcome - expit(sample.shift))[: sample.n])
    integrals = ClusterIntegrals(sample, rows, terms, terms, weights)
    integrals.fall = _FALL
    return integrals


def with_slopes(
    Z: Floats,
    eta: Floats,
    y: Floats,
    groups: Ints,
    count: int,
    weight: Floats | None,
    factor: Floats,
    even: bool = False,
) -> Floats:
    """(clusters, probabilities and then each effect, nodes). The slopes' terms Z are standardised."""
    integrals = _integrals(Z, eta, y, groups, count, weight)
    integrals.set(np.zeros(len(factor)), factor)
    table = integrals.table(
        np.arange(count), np.zeros(count), factor * np.array([1, 2, 2])[: len(factor), None], even
    )
    table[..., 1:] = table[..., 1:] @ factor.T
    return table.transpose(0, 2, 1)


def on_even_grid(eta: Floats, y: Floats, groups: Ints, count: int, weight: Floats, sigma: float) -> Floats:
    """Of one intercept, as a `LogisticResponse` has it."""
    table = with_slopes(np.empty((len(y), 0)), eta, y, groups, count, weight, np.array([[sigma]]), even=True)
    return np.column_stack([table[:, 1, 0], table[:, 1, 1] - table[:, 1, 0], table[:, 0]])


def nested(
    eta: Floats,
    y: Floats,
    groups: Ints,
    count: int,
    weight: Floats | None,
    nesting: Nesting,
    sigmas: tuple[float, ...],
) -> Floats:
    """As `with_slopes`, for the sum of both effects; but for the outer one alone where a cluster has no rows."""
    order = np.argsort(nesting.parent, kind="stable")
    rank = np.argsort(order)
    inner = _integrals(np.empty((len(y), 0)), eta, y, rank[groups], len(order), weight, nesting.parent[order])
    inner.fall = math.log(len(order)) + _FALL
    inner.set(np.zeros(1), np.array([[sigmas[1]]]))
    outer = NestedIntegral(inner)
    outer.fall = _FALL
    nodes, chances, _ = outer.posterior(sigmas[0], table=True)[0]
    shifts = sigmas[0] * nodes
    if nesting.known is not None and nesting.known.any():
        prior, known = nesting.known[: inner.parents, 1:].reshape(inner.parents, 2, -1).transpose(1, 2, 0)
        updated = weighed(known, np.log(prior + 1e-300) + inner.logliks(known, np.ceil(prior))).probabilities
        chances = np.vstack([chances * ~prior.any(axis=0), updated * prior.any(axis=0)])
        shifts = np.vstack([shifts, known])
    inner.fall, wanted, home = _FALL, rank[:count], nesting.parent[:count]
    has_rows = inner.rows.counts[wanted] > 0
    parts = []
    for shift, chance in zip(shifts, chances, strict=True):
        found = inner.table(
            wanted[has_rows], np.where(chance > _LEAST, shift, np.nan), np.array([[sigmas[1]]])
        )
        part = np.zeros((count, 2, found.shape[1]))
        part[:, 0, 0], part[has_rows] = 1, found.transpose(0, 2, 1)
        part[:, 0] *= chance[home, None]
        part[:, 1] = part[:, 1] * sigmas[1] + shift[home, None]
        parts.append(part)
    return trimmed(np.concatenate(parts, axis=2))


def trimmed(table: Floats) -> Floats:
    """Without the nodes that do not count."""
    kept = table[:, 0] > _LEAST
    cluster, place = np.nonzero(kept)[0], (np.cumsum(kept, axis=1) - 1)[kept]
    short = np.zeros((*table.shape[:2], place.max(initial=0) + 1))
    short[cluster, :, place] = table.transpose(0, 2, 1)[kept]
    short[:, 0] /= short[:, 0].sum(axis=1, keepdims=True)
    return short
