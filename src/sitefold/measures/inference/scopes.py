"""One metric in every scope and at every site."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sitefold.measures.groups import divide
from sitefold.measures.inference.intervals import allow_for_fitting, overall_uncertainty
from sitefold.measures.inference.meta import Summary, two_stage
from sitefold.measures.inference.sites import site_errors, site_limits, site_notes
from sitefold.measures.inference.within import site_effects, summarise
from sitefold.measures.metric import Estimates, Metric
from sitefold.measures.scored import Scored

# Folds whose baselines differ by less than this, in SDs of the predictions, are level already.
_NEGLIGIBLE_SHIFT = 0.01


@dataclass(frozen=True, eq=False)
class Measured:
    """Summary rows by scope, the metric's columns of the site table, and rows of the concordance table."""

    scopes: dict[str, Summary]
    sites: dict[str, NDArray[Any]] = field(default_factory=dict)
    concordance: list[dict[str, object]] = field(default_factory=list)


def level_folds(scored: Scored) -> Scored | None:
    """The predictions as they would be if every fold had learnt the same level; None if they are so already.

    Leaving out a site with high risks lowers the intercept that is used for it, and a model of the past has a
    stale baseline. Stacked folds suffer from both, but the final model does not.
    """
    if not scored.fitted:
        return None
    family = scored.outcome.family
    link, common = family.linked(scored), scored.outcome.baseline()
    shift = family.link(scored.baseline) - family.link(np.array([common]))
    if not np.sqrt(np.mean(shift**2)) > _NEGLIGIBLE_SHIFT * link.std():
        return None
    prediction = family.inverse_link(link - (shift - shift.mean())) if scored.new_sites else scored.prediction
    return replace(scored, prediction=prediction, baseline=np.full(len(scored), common))


def measure(metric: Metric, scored: Scored, levelled: Scored | None, level: float) -> Measured:
    overall, bias = metric.estimate(scored, scored.whole), 0.0
    if levelled is not None and metric.compares_folds:
        bias = float(np.nan_to_num(overall.value[0] - metric.value(levelled)))
    scopes = {"overall": _over_all_rows(metric, scored, overall, bias, level)}
    if scored.site is None:
        return Measured(scopes)
    by_site = metric.estimate(scored, scored.sites)
    errors = site_errors(scored, by_site)
    lower, upper = site_limits(metric, scored, by_site, errors, level)
    note = site_notes(metric, scored, by_site, errors, lower)
    sites = {"estimate": by_site.value, "se": errors.se, "lower": lower, "upper": upper, "note": note}
    effects = site_effects(metric, scored, overall, by_site)
    scopes["within_site"] = summarise(metric, effects, scored, level)
    scopes["two_stage"] = two_stage(by_site.value, errors.se, metric.pooling_scale, level, metric.range)
    for scope in ("within_site", "two_stage"):
        if (row := scopes[scope]).k and row.k < scored.site_count:
            scopes[scope] = row.noted(f"from {row.k:,} of {scored.site_count:,} sites")
    concordance = _concordance(metric, scored, overall, by_site, scopes["within_site"], bias, level)
    return Measured(scopes, sites, concordance)


def _over_all_rows(metric: Metric, scored: Scored, overall: Estimates, bias: float, level: float) -> Summary:
    """The interval is stretched on one side, to allow for up to `bias` from stacking the folds."""
    value = float(overall.value[0])
    if np.isnan(value):
        return Summary(note="no rows" if overall.note is None else overall.note[0])
    uncertainty = overall_uncertainty(scored, overall.influence, overall.leverage)
    half_width = allow_for_fitting(metric, uncertainty, scored).half_width(level)
    lower, upper = metric.scale.limits(value, half_width)
    if np.isnan(half_width):
        return Summary(value, note=f"an interval needs two {scored.unit}s")
    if np.isnan(lower):
        return Summary(value, note="no interval, as the estimate is at the edge of its range")
    if half_width <= 1e-14 * abs(value):
        return Summary(value, note="no interval, as nothing varies from row to row")
    lower, upper = np.clip([lower - max(bias, 0), upper - min(bias, 0)], *metric.range)
    return Summary(value, float(lower), float(upper))


def _concordance(
    metric: Metric,
    scored: Scored,
    overall: Estimates,
    by_site: Estimates,
    within: Summary,
    bias: float,
    level: float,
) -> list[dict[str, object]]:
    """The overall concordance split exactly into its pairs within a site and its pairs between sites."""
    if overall.pairs is None or by_site.pairs is None or scored.site_count < 2 or not overall.pairs[0] > 0:
        return []
    sites, share = scored.sites, np.nan_to_num(by_site.pairs / overall.pairs)
    between = Summary()
    if (rest := 1 - share.sum()) > 1e-9:
        excess = np.nan_to_num(share * (by_site.value - overall.value))
        value = np.clip(overall.value - excess.sum() / rest, *metric.range)
        # Both rows of a pair within a site belong to that site, so the pair counts twice there.
        influence = overall.influence - by_site.influence * sites.each_row(share)
        influence -= sites.each_row(divide(2 * excess, sites.sizes))
        influence = (influence - influence.mean()) / rest
        between = _over_all_rows(
            metric, scored, Estimates(value, influence, overall.size, overall.leverage), bias, level
        )
    return [
        {"metric": metric.name, "pairs": pairs, "share": part}
        | {name: getattr(row, name) for name in ("estimate", "lower", "upper")}
        for pairs, part, row in (("within_site", share.sum(), within), ("between_site", rest, between))
    ]
