"""Calibration-in-the-large and the calibration slope, for risks and for continuous predictions."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit

from sitefold.arrays import Bools, Floats
from sitefold.measures.groups import Groups, divide
from sitefold.measures.inference.within import average_sites
from sitefold.measures.metric import Estimates, Metric, SiteEffects, one_class, reasons
from sitefold.measures.metrics.losses import mean_of, sandwich
from sitefold.measures.metrics.one_stage import citl_within, slope_within
from sitefold.measures.scales import UNITLESS
from sitefold.measures.scored import Scored
from sitefold.models.glm.bernoulli import Bernoulli
from sitefold.models.glm.by_group import LogisticByGroup
from sitefold.models.glm.logistic import fit_logistic, is_constant
from sitefold.models.newton import maximise, pivots
from sitefold.models.sample import Sample

_CONSTANT = "the predictions do not vary"
_UNCONVERGED = "the fit did not converge"


def _one_class(scored: Scored, groups: Groups) -> tuple[tuple[Bools, str], ...]:
    return one_class(groups.total(scored.weighted(scored.y)), scored.weight_of(groups))


def _se(scored: Scored, groups: Groups, influence: Floats, variance: Floats) -> Floats:
    """The model's own. With sampling weights that is the whole population's, and so only a floor for the sandwich."""
    return np.maximum(np.sqrt(variance), sandwich(influence, groups)) if scored.sampled else np.sqrt(variance)


def _risk_citl(scored: Scored, groups: Groups) -> Estimates:
    y, eta, note = scored.y, scored.logit, reasons(*_one_class(scored, groups))
    regressions = LogisticByGroup(np.empty((0, len(y))), y, groups.codes, groups.count, eta, scored.weight)
    fits = regressions.fit(np.zeros(1), note == "")
    citl, variance = fits.coef[:, 0], fits.inverse[:, 0, 0]
    note[(note == "") & np.isnan(citl)] = _UNCONVERGED
    risk = expit(eta + groups.each_row(citl))
    influence = scored.weighted(y - risk) * groups.each_row(variance)
    leverage = scored.weighted(risk * (1 - risk))
    return Estimates(
        citl, influence, 1 / variance, leverage, _se(scored, groups, influence, variance), note=note
    )


def _risk_slope(scored: Scored, groups: Groups) -> Estimates:
    """Risks of 0 and 1 have no log odds, and so weigh nothing."""
    if not (usable := scored.outcome.family.has_link(scored)).all():
        prediction = np.where(usable, scored.prediction, 0.5)
        scored = replace(scored, prediction=prediction, weight=scored.weighted(usable.astype(np.float64)))
    y, eta, classes = scored.y, scored.logit, scored.classes(groups)
    counted = slice(None) if scored.weight is None else scored.weight > 0
    least, greatest = np.reshape(Groups(classes.codes[counted], classes.count).span(eta[counted]), (2, -1, 2))
    note = reasons(
        ((groups.total(usable) == 0) & (groups.sizes > 0), "every risk is 0 or 1"),
        *_one_class(scored, groups),
        (greatest.max(axis=1) - least.min(axis=1) < 1e-9, _CONSTANT),
        (
            (greatest[:, 0] <= least[:, 1]) | (greatest[:, 1] <= least[:, 0]),
            "the predictions separate events from non-events",
        ),
    )
    centre = groups.mean(eta)
    x = eta - groups.each_row(centre)
    start = np.column_stack([centre, np.ones(groups.count)])
    regressions = LogisticByGroup(x[None], scored.y, groups.codes, groups.count, weight=scored.weight)
    fits = regressions.fit(start, note == "")
    (level, slope), variance = fits.coef.T, fits.inverse[:, 1, 1]
    note[(note == "") & np.isnan(slope)] = _UNCONVERGED

    risk = expit(groups.each_row(level) + groups.each_row(slope) * x)
    x += groups.each_row(fits.inverse[:, 0, 1] / variance)
    influence = scored.weighted(x * (y - risk)) * groups.each_row(variance)
    leverage = scored.weighted(risk * (1 - risk) * x**2)
    return Estimates(
        slope, influence, 1 / variance, leverage, _se(scored, groups, influence, variance), note=note
    )


def _mean_error(scored: Scored, groups: Groups) -> Estimates:
    return mean_of(scored.y - scored.prediction, groups, scored.weight)


def _linear_slope(scored: Scored, groups: Groups) -> Estimates:
    rows, weight = groups.sizes, scored.weight
    centre, level = (
        divide(groups.total(scored.weighted(each)), scored.weight_of(groups))
        for each in (scored.prediction, scored.y)
    )
    x, y = scored.prediction - groups.each_row(centre), scored.y - groups.each_row(level)
    leverage = scored.weighted(x**2)
    spread = groups.total(leverage)
    spread[spread <= 1e-24 * scored.weight_of(groups) * centre**2] = 0
    slope = divide(groups.total(scored.weighted(x * y)), spread)
    residual = y - groups.each_row(slope) * x
    influence = scored.weighted(x * residual) * groups.each_row(divide(1, spread))
    squares = (
        divide(groups.total(residual**2), spread) if weight is None else groups.total(influence**2) * rows
    )
    return Estimates(
        slope,
        influence,
        spread,
        leverage,
        se=np.sqrt(divide(squares, rows - 2)),
        note=reasons((spread == 0, _CONSTANT), (rows == 2, "a standard error needs three rows")),
    )


def _linear_slope_within(scored: Scored) -> SiteEffects | None:
    return average_sites(scored, _linear_slope(scored, scored.sites))


def _near_ideal(sample: Sample, ideal: Floats) -> Floats | None:
    """The maximum, if a few steps from perfect calibration reach it."""
    likelihood = Bernoulli(sample, np.arange(len(ideal)))
    found = maximise(partial(likelihood.evaluate, sample.everything), ideal, trusted=True, most_steps=6)
    usual = (
        found.converged and np.abs(found.theta - ideal).max() < 2 and pivots(found.information).min() > 0.01
    )
    return found.theta if usual else None


def _quick_citl(scored: Scored) -> float:
    sample = Sample(np.empty((len(scored), 0)), scored.y, offset=scored.logit)
    if is_constant(sample.everything):
        return np.nan
    near = _near_ideal(sample, np.zeros(1))
    return fit_logistic(sample, inference=False).intercept if near is None else float(near[0])


def _quick_slope(scored: Scored) -> float:
    usable = scored.outcome.family.has_link(scored)
    rows = slice(None) if usable.all() else usable
    if not usable.any() or is_constant(
        (sample := Sample(scored.logit[rows, None], scored.y[rows])).everything
    ):
        return np.nan
    if (near := _near_ideal(sample, np.array([sample.centre[0], 1]))) is not None:
        return float(near[1])
    line = fit_logistic(sample, inference=False)
    return np.nan if line.separating or line.aliased else float(line.coef[0])


_LINE = (-np.inf, np.inf)
_CITL, _SLOPE = "Calibration-in-the-large", "Calibration slope"
CITL = Metric(
    "citl",
    _CITL,
    "ideal",
    _LINE,
    _risk_citl,
    UNITLESS,
    UNITLESS,
    ideal=0,
    within=citl_within,
    quick_value=_quick_citl,
)
SLOPE = Metric(
    "slope",
    _SLOPE,
    "ideal",
    _LINE,
    _risk_slope,
    UNITLESS,
    UNITLESS,
    ideal=1,
    within=slope_within,
    compares_folds=True,
    quick_value=_quick_slope,
)
LINEAR_CITL = Metric("citl", _CITL, "ideal", _LINE, _mean_error, ideal=0)
LINEAR_SLOPE = replace(SLOPE, estimate=_linear_slope, within=_linear_slope_within, quick_value=None)
