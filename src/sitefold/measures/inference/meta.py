"""Two-stage random-effects meta-analysis, by the conventions of metamisc."""

import numpy as np

from sitefold.arrays import Bools, Floats
from sitefold.measures.families import Family
from sitefold.measures.inference.intervals import t_quantile
from sitefold.measures.inference.summary import Summary
from sitefold.measures.scales import TOO_LITTLE, Scale

# From simulations/two_stage.py: past these sizes, the two-stage intervals cover in about 90% or more.
_FEWEST_EVENTS = 10


def reml_tau2(value: Floats, variance: Floats) -> float:
    """The variance between studies that maximises the restricted likelihood.

    That likelihood can have several peaks, so a grid finds the highest, and finer grids find the root
    of the score beside it. Unlike metafor's Fisher scoring, this has no absolute tolerance.
    """
    if len(value) < 2 or (ceiling := 2 * np.ptp(value) ** 2) == 0:
        return 0.0

    def profile(tau2: Floats) -> tuple[Floats, Floats]:
        weight = 1 / (variance + tau2[:, None])
        total = weight.sum(axis=1)
        misfit = weight * (value - (weight @ value / total)[:, None]) ** 2
        loglik = np.log(weight).sum(axis=1) - np.log(total) - misfit.sum(axis=1)
        return loglik, (weight * (misfit + weight / total[:, None])).sum(axis=1) - total

    grid = np.concatenate([[0], np.geomspace(min(variance.min(), ceiling) / 100, ceiling, 31)])
    loglik, score = profile(grid)
    peak = int(loglik.argmax())
    if peak == 0 and score[0] <= 0:
        return 0.0
    left = min(peak if score[peak] > 0 else peak - 1, len(grid) - 2)
    for _ in range(4):
        grid = np.linspace(grid[left], grid[left + 1], 13)
        score = profile(grid)[1]
        left = int(np.argmax(np.append(score[1:-1] <= 0, True)))
    return float(np.interp(0, -score[left : left + 2], grid[left : left + 2]))


def i_squared(tau2: float, variance: Floats) -> float:
    """The percentage of a typical study's variance that lies between studies, as metafor defines it."""
    weight = 1 / variance
    # Summing over pairs avoids the cancellation in sum(w)^2 - sum(w^2) when one weight dwarfs the rest.
    typical = (len(weight) - 1) * weight.sum() / (2 * weight[1:] @ weight.cumsum()[:-1])
    return float(100 * tau2 / (tau2 + typical))


def to_scale(value: Floats, se: Floats, scale: Scale) -> tuple[Floats, Floats, Bools]:
    """Estimates and their variances on the pooling scale, and which of them can be pooled."""
    with np.errstate(all="ignore"):
        value, variance = scale.forward(value), (se * scale.derivative(value)) ** 2
    # A variance at the level of rounding error is zero.
    return value, variance, np.isfinite(value) & np.isfinite(variance) & (variance > (1e-14 * value) ** 2)


def two_stage(
    value: Floats,
    se: Floats,
    scale: Scale,
    level: float,
    bounds: tuple[float, float] = (-np.inf, np.inf),
    studies: str = "sites",
) -> Summary:
    """Pool estimates by REML, with a Hartung-Knapp interval and a prediction interval on k - 2 df.

    Estimates count if they and their variance are finite on `scale`, and the variance is positive. The
    Hartung-Knapp factor is not floored at 1. metafor's prediction interval has k - 1 df, and is narrower.
    Limits are cut off at `bounds`.
    """
    value, variance, usable = to_scale(value, se, scale)
    value, variance, k = value[usable], variance[usable], int(usable.sum())
    if k < 2:
        return Summary(k=k, note=f"pooling needs two {studies} with an estimate and a standard error")
    tau2 = reml_tau2(value, variance)
    weight = 1 / (variance + tau2)
    mean = weight @ value / weight.sum()
    squared_se = weight @ (value - mean) ** 2 / (k - 1) / weight.sum()
    half_width = t_quantile(k - 1, level) * np.sqrt(squared_se)
    next_half_width = t_quantile(k - 2, level) * np.sqrt(tau2 + squared_se) if k > 2 else np.nan
    with np.errstate(over="ignore"):
        limits = scale.back(mean + np.array([0, -half_width, half_width, -next_half_width, next_half_width]))
    note = "" if k > 2 else f"a prediction interval needs three {studies}"
    if next_half_width > scale.widest:
        limits[3:], note = np.nan, f"no prediction interval, as {TOO_LITTLE}"
    if half_width > scale.widest:
        limits[1:], note = np.nan, f"no interval, as {TOO_LITTLE}"
    elif half_width < max(1e-9 * np.sqrt(1 / weight.sum()), 1e-11 * np.isfinite(bounds[1])):
        limits[1:], note = np.nan, f"no interval, as the {studies} all have the same estimate"
    estimate, lower, upper, pi_lower, pi_upper = np.clip(limits, *bounds).tolist()
    return Summary(estimate, lower, upper, pi_lower, pi_upper, tau2, i_squared(tau2, variance), k, note)


def two_stage_warning(counts: Floats, family: Family) -> str:
    """Why two-stage results are not fit to show, or "". `counts` holds each site's evidence.

    The bias of a small site's estimate does not shrink as sites are added, but the interval does.
    """
    needed = max(_FEWEST_EVENTS, len(counts)) * family.evidence_for_an_event
    if len(counts) < 2 or counts.mean() >= needed:
        return ""
    what = family.evidence_words
    return (
        f"biased by small sites: they average {counts.mean():.1f} {what}, but pooling this many in two stages "
        f"needs an average of {needed:,.0f}; use within_site"
    )
