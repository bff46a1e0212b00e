"""The `within_site` scope: a one-stage mean over sites, their spread, and the range for the next site."""

from dataclasses import replace

import numpy as np

from sitefold.arrays import Bools
from sitefold.measures.groups import divide
from sitefold.measures.inference.intervals import Student, Uncertainty, by_sites, t_quantile, with_fitting
from sitefold.measures.inference.meta import i_squared
from sitefold.measures.inference.sites import pooled_variance, site_errors
from sitefold.measures.inference.spread import GUARD, Spread
from sitefold.measures.inference.summary import Summary, interval
from sitefold.measures.metric import Estimates, Metric, SiteEffects
from sitefold.measures.scales import TOO_LITTLE
from sitefold.measures.scored import Scored


def site_effects(
    metric: Metric, scored: Scored, overall: Estimates, by_site: Estimates
) -> SiteEffects | None:
    if metric.within is not None:
        return metric.within(scored)
    if np.isnan(overall.value[0]):
        return None
    return average_sites(scored, linearised(scored, overall) if by_site.pairs is None else by_site)


def linearised(scored: Scored, overall: Estimates) -> Estimates:
    """Each site's value by one linear step from the overall value.

    For a mean or O:E this is the site's own value. For a root or a ratio of errors it avoids the bias that
    the site's own value has when the site is small.
    """
    sites, leverage = scored.sites, overall.leverage
    share = np.full(1, 1 / len(scored)) if leverage is None else leverage / leverage.sum()
    size = sites.sizes / len(scored) if leverage is None else sites.total(share)
    step = divide(sites.total(overall.influence), size)
    influence = (overall.influence - share * sites.each_row(step)) * sites.each_row(divide(1, size))
    return Estimates(overall.value + step, influence, size, leverage)


def has_value(by_site: Estimates) -> Bools:
    return np.asarray(np.isfinite(by_site.value) & (by_site.size > 0))


def average_sites(scored: Scored, by_site: Estimates, guard: float = GUARD) -> SiteEffects | None:
    """A random-effects mean, in which a site's sampling variance comes from its size and not from its outcomes."""
    kept = has_value(by_site)
    if not kept.any():
        return None
    value, size = by_site.value[kept], by_site.size[kept]
    variance = pooled_variance(
        site_errors(scored, by_site).se, by_site.size / scored.design_effects(scored.sites)
    )[kept]
    if not (variance > 0).all():
        # Nothing is seen to vary within a site, so all the scatter is put down to differences between them.
        variance = (np.var(value) * 1e-12 + 1e-100) * size.mean() / size
    spread = replace(Spread.of(value, variance), guard=guard)
    share = spread.shares(variance)
    return SiteEffects(float(share @ value), float(spread.tau2), value, variance, share, spread)


def mean_uncertainty(effects: SiteEffects) -> Uncertainty:
    in_hand = Student(effects.share**2 @ effects.variance, np.inf)
    sites = by_sites(effects.value, effects.variance, effects.share, effects.spread)
    least = effects.least_variance * (t_quantile(np.inf, 0.95) / t_quantile(sites.df, 0.95)) ** 2
    return Uncertainty(in_hand, replace(sites, variance=max(sites.variance, least)))


def next_site_half_width(
    effects: SiteEffects, level: float, training_noise: float, unseen: float = 0.0
) -> float:
    """Half the width of the prediction interval for the true value at a new site.

    `unseen` is variance between sites that their estimates do not show.
    """
    of_mean = effects.share**2 @ effects.variance * (1 + training_noise)
    return effects.spread.half_width(1 + float(effects.share @ effects.share), float(of_mean) + unseen, level)


def _learnt_noise(scored: Scored, effects: SiteEffects) -> float:
    """The error in a site's level that a model learns from that site's own rows.

    When a site's patients take turns to train and to test, it cancels in the site's estimate, yet it stays in
    the final model. It is at most the sampling variance, times how far predictions follow the sites' outcomes.
    """
    if not scored.fitted or scored.new_sites or scored.training_noise > 0:
        return 0.0
    sites, once = scored.sites, scored.once
    between = np.mean((sites.each_row(sites.mean(scored.prediction)) - scored.prediction.mean()) ** 2)
    sampling = np.mean((once.y - once.prediction) ** 2) * once.site_count / len(once)
    return float(between / (between + sampling + 1e-300) / np.mean(1 / effects.variance))


def summarise(metric: Metric, effects: SiteEffects | None, scored: Scored, level: float) -> Summary:
    if effects is None:
        return Summary(k=0, note="no site has the information that it needs")
    centre, k = float(np.clip(effects.centre, *metric.range)), len(effects.value)
    if k < 2:
        return Summary(centre, k=k, note="an interval needs two sites")
    allowances = (
        (0.0, 0.0) if metric.ideal is None else (scored.training_noise, _learnt_noise(scored, effects))
    )
    row = interval(metric, centre, with_fitting(metric, mean_uncertainty(effects), scored), level)
    if np.isnan(row.lower):
        return replace(row, k=k)
    tau2 = float(effects.tau2 * metric.pooling_scale.derivative(centre) ** 2)
    row = replace(row, tau2=tau2, i2=i_squared(effects.tau2, effects.variance), k=k)
    if k == 2:
        return row.noted("a prediction interval needs three sites")
    low, high = metric.scale.scatter(centre, next_site_half_width(effects, level, *allowances), level)
    if not metric.scale.tells(centre, low, high):
        return row.noted(f"no prediction interval, as {TOO_LITTLE}")
    return replace(row, pi_lower=min(float(low), row.lower), pi_upper=max(float(high), row.upper))
