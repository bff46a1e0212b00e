"""Standard errors and intervals for each site's own estimate."""

from dataclasses import dataclass

import numpy as np

from sitefold.arrays import Bools, Floats
from sitefold.measures.groups import Groups, divide
from sitefold.measures.inference.intervals import t_quantile
from sitefold.measures.metric import Estimates, Metric, Reasons, reasons
from sitefold.measures.scales import SKILL
from sitefold.measures.scored import Scored

# How many rows' worth of evidence about its variance a site takes from the others.
_BORROWED = 10


@dataclass(frozen=True, eq=False)
class SiteErrors:
    """Each site's standard error and number of people, and the influence of each person (or row)."""

    se: Floats
    people: Floats
    influence: Floats
    site: Groups


def site_errors(scored: Scored, estimates: Estimates) -> SiteErrors:
    """The conventional standard error, or the cluster-robust one if that is larger and people repeat."""
    sites, leverage = scored.sites, estimates.leverage
    se = _robust_se(estimates.influence, None, sites) if estimates.se is None else estimates.se
    se = np.where(np.isnan(estimates.value), np.nan, se)
    if scored.people_in_sites is None:
        return SiteErrors(se, sites.sizes, estimates.influence, sites)
    people, site = scored.people_in_sites
    influence = people.total(estimates.influence)
    robust = _robust_se(influence, people.sizes if leverage is None else people.total(leverage), site)
    se *= np.sqrt(divide(sites.sizes, scored.once.sites.sizes))
    repeated = site.sizes < (sites.sizes if scored.patient is None else scored.once.sites.sizes)
    if scored.patient is not None:
        se = np.where(repeated, np.maximum(se, robust), se)
    return SiteErrors(np.where(site.sizes > 1, se, np.nan), site.sizes, influence, site)


def _robust_se(influence: Floats, leverage: Floats | None, site: Groups) -> Floats:
    """The bias-reduced sandwich, which for a mean of independent rows is sd / sqrt(n)."""
    if leverage is None:
        return np.sqrt(site.total(influence**2) * divide(site.sizes, site.sizes - 1))
    share = leverage * site.each_row(divide(1, site.total(leverage)))
    return np.sqrt(site.total(influence**2 / np.maximum(1 - share, 0.01)))


def pooled_variance(se: Floats, size: Floats) -> Floats:
    """The sampling variance that each site's size implies, judging by all the sites together."""
    known = np.isfinite(se) & (size > 0)
    if not known.any():
        return np.full(len(se), np.nan)
    return divide(float(((se * size)[known] ** 2).sum() / size[known].sum()), size)


def site_limits(
    metric: Metric, scored: Scored, estimates: Estimates, errors: SiteErrors, level: float
) -> tuple[Floats, Floats]:
    """Score intervals, which still cover when a small site happens to have few events or none.

    A bounded metric's variance rises as it moves off the bound, by `lean` for each unit: the third moment of
    the influence values over their second, pooled over sites. Solving (estimate - x)^2 = t^2 variance(x) for x
    gives Wilson's interval in the case of a proportion. Unbounded metrics get Wald's interval. A site's own
    variance is raised towards the pooled one when it rests on only a few rows, which also set its degrees of freedom.
    """
    own, pooled = (
        errors.se**2,
        pooled_variance(errors.se, estimates.size / scored.design_effects(scored.sites)),
    )
    squares = errors.influence**2
    telling = np.nan_to_num(divide(errors.site.total(squares) ** 2, errors.site.total(squares**2)))
    variance = np.where(
        own > 0, np.fmax(own, (telling * own + _BORROWED * pooled) / (telling + _BORROWED)), pooled
    )
    variance[_skill_without_variation(metric, scored)] = np.nan
    quantile = t_quantile(np.clip(errors.people - 1, 1, telling + _BORROWED), level)
    shift = np.zeros(len(variance))
    if np.isfinite(metric.range).any():
        scaled = errors.influence * errors.site.each_row(estimates.size)
        if (second := scaled @ scaled) > 0:
            shift = quantile**2 / 2 * divide(float((scaled * scaled) @ scaled / second), estimates.size)
    half_width = np.sqrt(quantile**2 * variance + shift**2)
    says_something = np.isfinite(metric.range).any() | (half_width < metric.scale.widest)
    centre = np.where(says_something, estimates.value + shift, np.nan)
    limits = np.clip([centre - half_width, centre + half_width], *metric.range)
    lower, upper = np.where(limits[1] - limits[0] > metric.resolution(estimates.value), limits, np.nan)
    return lower, upper


def _skill_without_variation(metric: Metric, scored: Scored) -> Bools:
    """The baseline's error in a site with no events is tiny, and a single event would change the skill utterly."""
    if metric.scale is not SKILL:
        return np.zeros(scored.sites.count, bool)
    least, greatest = scored.sites.span(scored.outcome.by_horizon)
    return np.asarray(least == greatest)


def site_notes(
    metric: Metric, scored: Scored, estimates: Estimates, errors: SiteErrors, lower: Floats
) -> Reasons:
    person = "rows" if scored.patient is None else "patients"
    notes = reasons(
        (errors.people == 1, f"a standard error needs two {person}"),
        (_skill_without_variation(metric, scored), "no interval, as every outcome here is the same"),
        (np.isnan(lower), "no interval, as too little varies here"),
    )
    if estimates.note is not None:
        notes = np.where(estimates.note == "", notes, estimates.note)
    notes[errors.people == 0] = "no rows were scored"
    return notes
