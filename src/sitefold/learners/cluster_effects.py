"""What a regression's training rows say of each cluster's effects, and the tables that report it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from sitefold.arrays import Floats, Ints, among, places_among
from sitefold.headcount import Headcount
from sitefold.learners.frame import ModelFrame
from sitefold.measures.inference.spread import Spread
from sitefold.models.fit import LEVEL, Fit
from sitefold.models.integration.posteriors import Nesting
from sitefold.models.mixed.responses import MixedResponse
from sitefold.models.prediction import fixed_part, response_input
from sitefold.models.rubin import rubin
from sitefold.models.weighting import within_clusters


def cluster_count(frame: ModelFrame) -> int:
    """Where clusters nest, this number plus an outer cluster's code stands for a new cluster within it."""
    return len(frame.training.rows.cluster_sizes[str(frame.specification.cluster)])


def posterior_of(frame: ModelFrame, fit: Fit, clusters: Ints) -> Floats:
    if fit.posterior is not None:
        return fit.posterior[clusters]
    training, specification, count = frame.training, frame.specification, cluster_count(frame)
    codes, informing, nesting = frame.clusters(training.fitted_positions), clusters, None
    assert codes is not None
    if (outer := specification.outer) is not None:
        families = len(training.rows.cluster_sizes[outer])
        parents = np.append(training.rows.parents(str(specification.cluster), outer), np.arange(families))
        siblings = among(parents, parents[clusters], families)
        siblings[clusters], siblings[count:] = False, False
        informing = np.append(clusters, np.flatnonzero(siblings))
        nesting, count = Nesting(np.unique(parents[informing], return_inverse=True)[1]), len(parents)
    place = places_among(codes, informing, count)
    rows = training.fitted_positions[place >= 0]
    return training.outcome.take(rows).posterior(
        fit.response, _eta(frame, fit, rows), place[place >= 0], len(clusters), nesting
    )


def _eta(frame: ModelFrame, fit: Fit, rows: Ints) -> Floats:
    eta = fit.intercept + frame.product(fit.coef, rows)
    return (
        response_input(fit.response, eta, frame.matrix(rows))
        if frame.specification.slopes or hasattr(fit.response, "forms")
        else eta
    )


def named_clusters(frame: ModelFrame) -> tuple[Ints, tuple[str, ...]]:
    """The codes and labels of those that a saved model may know, the outer ones first."""
    rows, specification, codes, labels = frame.training.rows, frame.specification, [], list[str]()
    for level in specification.named_levels:
        sizes, own = rows.cluster_sizes[level.key], rows.labels(level.key)
        seen = sizes > 0
        # Files that are sent around hide small sites. Any other small group is hidden here.
        if level.key != "site":
            seen = Headcount(specification.min_cell, rows.codes("patient")).enough(
                rows.clusters[level.key], sizes
            )
        codes.append(np.flatnonzero(seen) + (cluster_count(frame) if level.key == specification.outer else 0))
        labels += [own[code] for code in np.flatnonzero(seen)]
    return np.concatenate([np.empty(0, np.intp), *codes]), tuple(labels)


def site_tables(frame: ModelFrame, fit: Fit, fits: Sequence[Fit]) -> dict[str, pd.DataFrame]:
    """`fit` pools `fits`."""
    codes, labels = named_clusters(frame)
    if not len(codes):
        return {}
    name = "site" if [level.key for level in frame.specification.named_levels] == ["site"] else "group"
    posteriors = [posterior_of(each, own, codes) for each, own in zip(frame.completed(), fits, strict=True)]
    effect, sd = _pooled([own.response.effects(each) for own, each in zip(fits, posteriors, strict=True)])
    tables = {"site_effects": pd.DataFrame({name: labels, "effect": effect, "sd": sd})}
    if not (isinstance(fit.response, MixedResponse) and (slopes := list(fit.response.slopes))):
        return tables
    shrunken = _pooled(
        [own.response.slope_effects(each) for own, each in zip(fits, posteriors, strict=True)]
    )[0]
    own, se = _pooled([_own_slopes(*each, codes) for each in zip(frame.completed(), fits, strict=True)])
    half_width, names = ndtri((1 + LEVEL) / 2) * se, frame.preparation.encoding.names()
    columns = {
        "estimate": own,
        "lower": own - half_width,
        "upper": own + half_width,
        "shrunken": fit.coef[slopes] + shrunken,
    }
    sizes = frame.training.rows.cluster_sizes[str(frame.specification.cluster)][codes]
    tables["site_coefficients"] = pd.DataFrame(
        {
            "term": np.repeat([names[j] for j in slopes], len(codes)),
            name: labels * len(slopes),
            "n": np.tile(sizes, len(slopes)),
        }
        | {column: values.T.ravel() for column, values in columns.items()}
    )
    return tables


def _pooled(found: Sequence[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """Means and SDs, over the imputations."""
    means, sds = np.array(found).swapaxes(0, 1)
    return means.mean(axis=0), np.sqrt(rubin(means, sds**2).variance) if len(means) > 1 else sds[0]


def _own_slopes(frame: ModelFrame, fit: Fit, codes: Ints) -> tuple[Floats, Floats]:
    """Each cluster's slopes from its own rows, with its own intercept and the model's other coefficients."""
    response, rows = fit.response, frame.training.fitted_positions
    outcome, cluster, eta = frame.training.outcome.take(rows), frame.clusters(rows), _eta(frame, fit, rows)
    assert cluster is not None
    weight = within_clusters(outcome.weight, outcome.y - response.marginal(eta), cluster)
    terms, count = response.standardised(eta).T, cluster_count(frame)
    regressions = outcome.family.regressions(terms, outcome.y, cluster, count, fixed_part(eta).copy(), weight)
    found = regressions.fit(np.zeros(len(terms) + 1), among(np.arange(count), codes, count))
    se = response.unit * np.sqrt(found.inverse.diagonal(axis1=1, axis2=2))
    return fit.coef[list(response.slopes)] + found.coef[codes, 1:] / response.scales, se[
        codes, 1:
    ] / response.scales


def heterogeneity(fit: Fit, names: Sequence[str], clusters: int) -> pd.DataFrame:
    """For each random slope: its mean, its SD between clusters, and the range for a new cluster's."""
    table, rows = fit.table(names), []
    for place, j in enumerate(fit.response.slopes, 1):
        mean, sd, half_width = table.iloc[j + 1], fit.extras[place], np.nan
        if fit.variances and np.isfinite([sd.upper, mean["se"]]).all():
            own = fit.variances[place]
            plus = max(mean["se"] ** 2 - max(own.estimate, 0) / clusters, own.noise / clusters)
            half_width = Spread(
                np.array(own.estimate), np.array(own.noise), np.array(own.degrees)
            ).half_width(1 + 1 / clusters, plus, LEVEL)
        limits = (
            np.minimum(mean["estimate"] - half_width, mean["lower"]),
            np.maximum(mean["estimate"] + half_width, mean["upper"]),
        )
        rows.append((names[j], clusters, *mean[["estimate", "lower", "upper"]], *sd[1:], *limits))
    columns = [
        "term",
        "k",
        "estimate",
        "lower",
        "upper",
        "sd",
        "sd_lower",
        "sd_upper",
        "pi_lower",
        "pi_upper",
    ]
    return pd.DataFrame(rows, columns=columns)
