"""One metric in every scope and at every site."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sitefold.arrays import Floats
from sitefold.measures.groups import divide
from sitefold.measures.inference.intervals import overall_uncertainty, with_fitting
from sitefold.measures.inference.meta import two_stage
from sitefold.measures.inference.sites import site_errors, site_limits, site_notes
from sitefold.measures.inference.summary import Summary, interval
from sitefold.measures.inference.within import average_sites, has_value, site_effects, summarise
from sitefold.measures.metric import Estimates, Metric, SiteEffects
from sitefold.measures.scored import Scored

# In SDs of the predictions.
_NEGLIGIBLE_SHIFT = 0.02
SiteColumns = dict[str, NDArray[Any]]
STACKED = "the plain value over all folds' predictions, which has no interval as it is biased"


@dataclass(frozen=True, eq=False)
class Measured:
    """Summary rows by scope, the metric's columns of the site table, and rows of the concordance table."""

    scopes: dict[str, Summary]
    sites: SiteColumns = field(default_factory=dict)
    concordance: list[dict[str, object]] = field(default_factory=list)


def over_all(metric: Metric, scored: Scored) -> Scored:
    """The predictions that the metric is measured on, over all rows."""
    return scored.levelled if metric.compares_folds else scored


def within_sites(metric: Metric, scored: Scored) -> Scored:
    """The same within sites, where one fold for each site leaves nothing to level."""
    if scored.shift is None or not metric.compares_folds:
        return scored
    least, greatest = scored.sites.span(scored.shift)
    return scored.levelled if (least < greatest).any() else scored


def at_sites(metric: Metric, scored: Scored, level: float) -> tuple[Estimates, Floats, SiteColumns]:
    """Each site's estimate, its standard error, and the columns of the site table."""
    by_site = metric.estimate(scored, scored.sites)
    errors = site_errors(scored, by_site)
    lower, upper = site_limits(metric, scored, by_site, errors, level)
    note = site_notes(metric, scored, by_site, errors, lower)
    return (
        by_site,
        errors.se,
        {"estimate": by_site.value, "se": errors.se, "lower": lower, "upper": upper, "note": note},
    )


def measure(metric: Metric, scored: Scored, level: float) -> Measured:
    levelled = over_all(metric, scored)
    overall = metric.estimate(levelled, levelled.whole)
    scopes = {"overall": over_all_rows(metric, levelled, overall, level)}
    stacked = {} if levelled is scored else {"stacked": Summary(metric.value(scored), note=STACKED)}
    if scored.site is None:
        return Measured(scopes | stacked)
    by_site, se, sites = at_sites(metric, scored, level)
    inside = within_sites(metric, scored)
    each = by_site if inside is scored else metric.estimate(inside, inside.sites)
    effects = site_effects(metric, inside, overall, each)
    scopes["within_site"] = summarise(metric, _unstacked(metric, scored, each, effects), inside, level)
    scopes["two_stage"] = two_stage(by_site.value, se, metric.pooling_scale, level, metric.range)
    for scope in ("within_site", "two_stage"):
        if (row := scopes[scope]).k and row.k < scored.site_count:
            scopes[scope] = row.noted(f"from {row.k:,} of {scored.site_count:,} sites")
    return Measured(scopes | stacked, sites, _concordance(metric, levelled, overall, each, level))


def _unstacked(
    metric: Metric, scored: Scored, by_site: Estimates, effects: SiteEffects | None
) -> SiteEffects | None:
    """Folds that lean against their sites spread the sites' average errors, so intervals take the levelled ones."""
    if effects is None or scored.shift is None or metric.ideal is None or metric.compares_folds:
        return effects
    if scored.shift.std() < _NEGLIGIBLE_SHIFT * scored.outcome.family.linked(scored).std():
        return effects
    levelled = scored.levelled
    other = site_effects(metric, levelled, metric.estimate(levelled, levelled.whole), by_site)
    return effects if other is None else replace(other, centre=effects.centre, tau2=effects.tau2)


def over_all_rows(metric: Metric, scored: Scored, overall: Estimates, level: float) -> Summary:
    value = float(overall.value[0])
    if np.isnan(value):
        return Summary(note="no rows" if overall.note is None else overall.note[0])
    uncertainty = overall_uncertainty(scored, overall.influence, overall.leverage)
    if np.isnan(uncertainty.in_hand.variance):
        return Summary(value, note=f"an interval needs two {scored.unit}s")
    people = overall.size[0] * scored.people_count / len(scored) / scored.design_effects(scored.whole)[0]
    return interval(metric, value, with_fitting(metric, uncertainty, scored), level, people)


def _concordance(
    metric: Metric, scored: Scored, overall: Estimates, by_site: Estimates, level: float
) -> list[dict[str, object]]:
    """The overall concordance split exactly into its pairs within a site and its pairs between sites."""
    if overall.pairs is None or by_site.pairs is None or scored.site_count < 2 or not overall.pairs[0] > 0:
        return []
    sites, share = scored.sites, np.nan_to_num(by_site.pairs / overall.pairs)
    within, between, inside = Summary(), Summary(), float(share.sum())
    if (effects := average_sites(scored, by_site)) is not None:
        pairs = share[has_value(by_site)] / inside
        within = summarise(
            metric, replace(effects, centre=float(pairs @ effects.value), share=pairs), scored, level
        )
    if (rest := 1 - inside) > 1e-9:
        excess = np.nan_to_num(share * (by_site.value - overall.value))
        value = np.clip(overall.value - excess.sum() / rest, *metric.range)
        # Both rows of a pair within a site belong to that site, so the pair counts twice there.
        influence = overall.influence - by_site.influence * sites.each_row(share)
        influence -= sites.each_row(divide(2 * excess, sites.sizes))
        influence = (influence - influence.mean()) / rest
        between = over_all_rows(
            metric, scored, Estimates(value, influence, overall.size, overall.leverage), level
        )
    return [
        {"metric": metric.name, "pairs": pairs, "share": size}
        | {name: getattr(row, name) for name in ("estimate", "lower", "upper")}
        for pairs, size, row in (("within_site", inside, within), ("between_site", rest, between))
    ]
