"""Metrics that are means of a loss, or ratios of two sums."""

import numpy as np

from sitefold.arrays import Bools, Floats
from sitefold.measures.groups import Groups, divide
from sitefold.measures.metric import Estimates, Metric, one_class, reasons
from sitefold.measures.scales import LOG, LOGIT, SKILL
from sitefold.measures.scored import RISK_BOUND, Scored


def mean_of(values: Floats, groups: Groups, weight: Floats | None = None) -> Estimates:
    if weight is not None:
        return Estimates(*ratio_of(weight * values, weight, groups), weight)
    mean = groups.mean(values)
    influence = values - groups.each_row(mean)
    influence *= groups.each_row(divide(1, groups.sizes))
    return Estimates(mean, influence, groups.sizes)


def ratio_of(numerator: Floats, denominator: Floats, groups: Groups) -> tuple[Floats, Floats, Floats]:
    """The ratio of two sums in each group, its influence values, and the sums below the line."""
    below = groups.total(denominator)
    ratio = divide(groups.total(numerator), below)
    influence = numerator - groups.each_row(ratio) * denominator
    influence *= groups.each_row(divide(1, below))
    return ratio, influence, below


def sandwich(influence: Floats, groups: Groups) -> Floats:
    """Each group's standard error, for independent rows."""
    return np.sqrt(groups.total(influence**2) * divide(groups.sizes, groups.sizes - 1))


def _squared_error(scored: Scored, groups: Groups) -> Estimates:
    return mean_of((scored.y - scored.prediction) ** 2, groups, scored.weight)


def _root_squared_error(scored: Scored, groups: Groups) -> Estimates:
    squared = _squared_error(scored, groups)
    root = np.sqrt(squared.value)
    return Estimates(
        root, squared.influence * groups.each_row(divide(0.5, root)), squared.size, squared.leverage
    )


def _absolute_error(scored: Scored, groups: Groups) -> Estimates:
    return mean_of(np.abs(scored.y - scored.prediction), groups, scored.weight)


def log_losses(is_event: Bools, risk: Floats) -> Floats:
    chance_given = np.where(is_event, risk, 1 - risk)
    return np.asarray(-np.log(np.clip(chance_given, RISK_BOUND, 1 - RISK_BOUND)))


def _log_loss(scored: Scored, groups: Groups) -> Estimates:
    return mean_of(log_losses(scored.y == 1, scored.prediction), groups, scored.weight)


def _mean_log_loss(scored: Scored) -> float:
    return float(np.average(log_losses(scored.y == 1, scored.prediction), weights=scored.weight))


def _skill(scored: Scored, groups: Groups) -> Estimates:
    errors = (scored.y - scored.prediction) ** 2, (scored.y - scored.baseline) ** 2
    ratio, influence, below = ratio_of(scored.weighted(errors[0]), scored.weighted(errors[1]), groups)
    return Estimates(
        1 - ratio, -influence, below, scored.weight, note=reasons((below == 0, "the baseline makes no error"))
    )


def _observed_to_expected(scored: Scored, groups: Groups) -> Estimates:
    risks = scored.weighted(scored.prediction)
    ratio, influence, expected = ratio_of(scored.weighted(scored.y), risks, groups)
    events, rows = groups.total(scored.y), groups.sizes
    se = ratio * np.sqrt(divide(rows - events, np.where(events < rows, events * rows, 0)))
    if scored.sampled:
        se = np.where(se > 0, sandwich(influence, groups), se)
    note = reasons((expected == 0, "no events expected"), *one_class(events, rows))
    return Estimates(ratio, influence, expected, risks, se, note=note)


BRIER = Metric("brier", "Brier score", "lower", (0, 1), _squared_error, LOGIT)
BRIER_SKILL = Metric("brier_skill", "Brier skill", "higher", (-np.inf, 1), _skill, SKILL)
LOG_LOSS = Metric("log_loss", "Log loss", "lower", (0, np.inf), _log_loss, LOG, quick_value=_mean_log_loss)
OE = Metric("oe", "O:E ratio", "ideal", (0, np.inf), _observed_to_expected, LOG, LOG, ideal=1)
RMSE = Metric("rmse", "RMSE", "lower", (0, np.inf), _root_squared_error, LOG)
MAE = Metric("mae", "MAE", "lower", (0, np.inf), _absolute_error, LOG)
R2_BASELINE = Metric("r2_baseline", "R² against the baseline", "higher", (-np.inf, 1), _skill, SKILL)
