"""One metric in every scope and at every site."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sitefold.arrays import Floats
from sitefold.measures.intervals import overall_uncertainty
from sitefold.measures.meta import Summary, two_stage
from sitefold.measures.metric import Estimates, Metric
from sitefold.measures.scored import Scored, divide
from sitefold.measures.sites import site_errors, site_limits, site_notes
from sitefold.measures.within import site_effects, summarise

# Set by simulations/two_stage.py.
_FEWEST_PER_SITE = 10
_PER_SITE_PER_SITE = 1.0


@dataclass(frozen=True, eq=False)
class Measured:
    """Summary rows by scope, the metric's columns of the site table, and rows of the concordance table."""

    scopes: dict[str, Summary]
    sites: dict[str, NDArray[Any]] = field(default_factory=dict)
    concordance: list[dict[str, object]] = field(default_factory=list)


def measure(metric: Metric, scored: Scored, level: float) -> Measured:
    overall = metric.estimate(scored, scored.whole)
    scopes = {"overall": over_all_rows(metric, scored, overall, level)}
    if scored.site is None:
        return Measured(scopes)
    by_site = metric.estimate(scored, scored.sites)
    errors = site_errors(scored, by_site)
    lower, upper = site_limits(metric, by_site, errors, level)
    note = site_notes(scored, by_site, errors, lower)
    sites = {"estimate": by_site.value, "se": errors.se, "lower": lower, "upper": upper, "note": note}
    effects = site_effects(metric, scored, overall, by_site)
    scopes["within_site"] = summarise(metric, effects, level, metric.training_noise(scored))
    scopes["two_stage"] = two_stage(by_site.value, errors.se, metric.pooling_scale, level)
    return Measured(
        scopes, sites, _concordance(metric, scored, overall, by_site, scopes["within_site"], level)
    )


def over_all_rows(metric: Metric, scored: Scored, overall: Estimates, level: float) -> Summary:
    value = float(overall.value[0])
    if np.isnan(value):
        return Summary(note="no rows" if overall.note is None else overall.note[0])
    uncertainty = overall_uncertainty(scored, overall.influence, overall.leverage)
    reach = uncertainty.with_training(metric.training_noise(scored)).reach(level)
    lower, upper = metric.scale.limits(value, reach)
    if np.isnan(reach):
        return Summary(value, note=f"an interval needs two {scored.unit}s")
    if np.isnan(lower):
        return Summary(value, note="no interval, as the estimate is at the edge of its range")
    if reach <= 1e-14 * abs(value):
        return Summary(value, note="no interval, as nothing varies from row to row")
    return Summary(value, float(lower), float(upper))


def _concordance(
    metric: Metric, scored: Scored, overall: Estimates, by_site: Estimates, within: Summary, level: float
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
        between = over_all_rows(
            metric, scored, Estimates(value, influence, overall.size, overall.leverage), level
        )
    return [
        {"metric": metric.name, "pairs": pairs, "share": part}
        | {name: getattr(row, name) for name in ("estimate", "lower", "upper")}
        for pairs, part, row in (("within_site", share.sum(), within), ("between_site", rest, between))
    ]


def two_stage_warning(counts: Floats, risks: bool) -> str:
    """Why two-stage results are not fit to show, or "". `counts` holds each site's rarer class, or its rows."""
    needed = max(_FEWEST_PER_SITE, _PER_SITE_PER_SITE * len(counts))
    if len(counts) < 2 or counts.mean() >= needed:
        return ""
    what = "events (or non-events, if fewer)" if risks else "rows"
    return (
        f"biased by small sites: they average {counts.mean():.1f} {what}, and pooling {len(counts):,} sites "
        f"in two stages needs {needed:.0f}; use within_site"
    )
