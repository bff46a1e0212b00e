"""The time-to-event outcome kind: every measure is of the risk by the horizon.

Censoring is assumed to be independent of the outcome and of the prediction within a site.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from sitefold.arrays import Floats
from sitefold.errors import InputError
from sitefold.measures import losses
from sitefold.measures.auc import AUC
from sitefold.measures.calibration import CITL, SLOPE
from sitefold.measures.censored_weights import Censoring, censoring
from sitefold.measures.checks import check_risks
from sitefold.measures.concordance import compare_pairs
from sitefold.measures.metric import Estimates, Metric, one_class, reasons
from sitefold.measures.outcome import OutcomeKind, by_name
from sitefold.measures.regression import fit_groups
from sitefold.measures.scored import RISK_BOUND, Groups, Scored, divide

SHORT = "follow-up ends before the horizon"
Weighted = Callable[[Scored, Groups, Censoring], Estimates]


def _at_horizon(metric: Metric, estimate: Weighted, **changes: str) -> Metric:
    """The counterpart of a binary metric, with the reason where a group's follow-up is too short."""

    def noted(scored: Scored, groups: Groups) -> Estimates:
        weights = censoring(scored, groups)
        estimates = estimate(scored, groups, weights)
        short = (groups.total(weights.included) == 0) & (groups.sizes > 0)
        return replace(
            estimates,
            note=np.where(short, SHORT, "" if estimates.note is None else estimates.note).astype(object),
        )

    return replace(metric, estimate=noted, within=None, **changes)


def _mean_loss(loss: Floats, groups: Groups, weights: Censoring) -> Estimates:
    mean, influence, _ = losses.ratio_of(weights.weight * loss, weights.weight, groups)
    return Estimates(mean, weights.with_noise(influence), groups.total(weights.included), weights.included)


def _brier(scored: Scored, groups: Groups, weights: Censoring) -> Estimates:
    return _mean_loss((weights.y - scored.prediction) ** 2, groups, weights)


def _log_loss(scored: Scored, groups: Groups, weights: Censoring) -> Estimates:
    chance_given = np.where(weights.case, scored.prediction, 1 - scored.prediction)
    return _mean_loss(-np.log(np.clip(chance_given, RISK_BOUND, 1 - RISK_BOUND)), groups, weights)


def _skill(scored: Scored, groups: Groups, weights: Censoring) -> Estimates:
    errors = (weights.weight * (weights.y - risk) ** 2 for risk in (scored.prediction, scored.baseline))
    ratio, influence, below = losses.ratio_of(*errors, groups)
    note = reasons((below == 0, "the baseline makes no error"))
    return Estimates(1 - ratio, -weights.with_noise(influence), below, weights.included, note=note)


def _observed_to_expected(scored: Scored, groups: Groups, weights: Censoring) -> Estimates:
    """The weighted events are the rows times the Kaplan-Meier risk."""
    events, risks = weights.weight * weights.y, weights.included * scored.prediction
    ratio, influence, expected = losses.ratio_of(events, risks, groups)
    influence = weights.with_noise(influence, events * groups.each_row(divide(1, expected)))
    none = groups.total(events) == 0
    note = reasons((expected == 0, "no events expected"), (none, "no events"))
    return Estimates(ratio, influence, expected, risks, note=note)


def _concordance(
    scored: Scored, groups: Groups, weights: Censoring, first: Floats, second: Floats, powers: tuple[int, int]
) -> Estimates:
    """`first` and `second` weigh the two rows of a pair, and are these `powers` of the censoring weight."""
    won, as_case, lost, as_other = compare_pairs(
        scored, groups, weights.order, weights.time, weights.case, first, second
    )
    pairs = groups.total(as_case)
    value = np.minimum(divide(groups.total(won), pairs), 1)
    centre, scale = groups.each_row(value), groups.each_row(divide(1, pairs))
    of_case, of_other = (won - centre * as_case) * scale, (lost - centre * as_other) * scale
    influence = of_case + of_other
    if any(powers):
        influence = weights.with_noise(influence, powers[0] * of_case + powers[1] * of_other)
    cases, others = groups.total(as_case > 0), groups.total(as_other > 0)
    few = np.minimum(cases, others) < 2
    rows = groups.total(weights.included)
    return Estimates(
        value,
        influence,
        size=divide(cases * others, cases + others),
        leverage=((as_case + as_other) * scale) ** 2,
        se=np.where(few, np.nan, np.sqrt(groups.total(influence**2) * divide(rows, rows - 1))),
        pairs=pairs,
        note=reasons(
            (groups.total(weights.case) == 0, "no events"),
            (cases == 0, "only events"),
            (few, "a standard error needs two events and two rows that outlast them"),
        ),
    )


def _auc(scored: Scored, groups: Groups, weights: Censoring) -> Estimates:
    return _concordance(scored, groups, weights, weights.weight, weights.weight * ~weights.case, (1, 1))


def _harrell(scored: Scored, groups: Groups, weights: Censoring) -> Estimates:
    return _concordance(scored, groups, weights, weights.included, weights.included, (0, 0))


def _uno(scored: Scored, groups: Groups, weights: Censoring) -> Estimates:
    return _concordance(scored, groups, weights, weights.weight**2, weights.included, (2, 0))


def _line(
    scored: Scored, groups: Groups, weights: Censoring, columns: Floats, offset: Floats, start: Floats
) -> Estimates:
    """The last coefficient of a weighted logistic regression in each group."""
    y, weight = weights.y, weights.weight
    note = reasons(*one_class(groups.total(weights.case & (weight > 0)), groups.total(weight > 0)))
    fits = fit_groups(columns, y, groups, start, note == "", offset=offset, weight=weight)
    note[(note == "") & np.isnan(fits.coef[:, -1])] = "the predictions do not vary, or separate the outcomes"
    terms = [1.0, *columns]
    risk = expit(offset + sum(groups.each_row(c) * x for c, x in zip(fits.coef.T, terms, strict=True)))
    pull = sum(groups.each_row(c) * x for c, x in zip(fits.inverse[:, -1].T, terms, strict=True))
    influence = weights.with_noise(weight * (y - risk) * pull)
    leverage = weights.included * risk * (1 - risk) * pull**2
    return Estimates(fits.coef[:, -1], influence, 1 / fits.inverse[:, -1, -1], leverage, note=note)


def _citl(scored: Scored, groups: Groups, weights: Censoring) -> Estimates:
    return _line(scored, groups, weights, np.empty((0, len(scored))), scored.logit, np.zeros(1))


def _slope(scored: Scored, groups: Groups, weights: Censoring) -> Estimates:
    return _line(scored, groups, weights, scored.logit[None], np.zeros(len(scored)), np.array([0.0, 1.0]))


def _kaplan_meier(y: Floats, follow_up: Floats | None, horizon: float | None) -> float:
    assert follow_up is not None
    assert horizon is not None
    weights = Censoring.estimate(y, follow_up, horizon, Groups(np.zeros(len(y), np.intp), 1))
    return np.nan if weights.short[0] else float(weights.weight @ weights.y / len(y))


def _observed(scored: Scored) -> tuple[Floats, Floats]:
    weights = censoring(scored, scored.whole)
    return weights.y, weights.weight


def _recalibrate(scored: Scored, slope: bool) -> tuple[float, float]:
    y, weight = _observed(scored)
    if not weight.any():
        raise InputError("No row is followed to the horizon.")
    columns, offset = scored.logit[None][: int(slope)], scored.logit
    coef = fit_groups(
        columns, y, scored.whole, np.zeros(1 + slope), np.ones(1, bool), offset=offset, weight=weight
    ).coef[0]
    return float(coef[0]), 1 + float(coef[1:].sum())


TIME_TO_EVENT = OutcomeKind(
    name="time-to-event",
    metrics=by_name(
        _at_horizon(AUC, _auc, label="Time-dependent AUC"),
        _at_horizon(AUC, _harrell, name="harrell_c", label="Harrell's C"),
        _at_horizon(AUC, _uno, name="uno_c", label="Uno's C"),
        _at_horizon(losses.BRIER, _brier),
        _at_horizon(losses.BRIER_SKILL, _skill),
        _at_horizon(losses.LOG_LOSS, _log_loss),
        _at_horizon(CITL, _citl),
        _at_horizon(SLOPE, _slope),
        _at_horizon(losses.OE, _observed_to_expected),
    ),
    primary="log_loss",
    baseline=_kaplan_meier,
    strata=lambda y: y.astype(np.intp),
    events=lambda y: y == 1,
    check_predictions=check_risks,
    link=lambda risk: logit(np.clip(risk, RISK_BOUND, 1 - RISK_BOUND)),
    inverse_link=expit,
    recalibrate=_recalibrate,
    observed=_observed,
)
