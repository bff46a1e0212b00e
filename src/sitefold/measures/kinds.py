"""The outcome kinds, by the name that a study gives them."""

import numpy as np
from scipy.special import expit, logit

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError
from sitefold.measures import losses
from sitefold.measures.auc import AUC
from sitefold.measures.calibration import CITL, LINEAR_CITL, LINEAR_SLOPE, SLOPE, risk_lines
from sitefold.measures.censored import TIME_TO_EVENT
from sitefold.measures.checks import check_finite, check_risks
from sitefold.measures.metric import Estimates
from sitefold.measures.outcome import OutcomeKind, by_name
from sitefold.measures.scored import RISK_BOUND, Scored


def _mean_outcome(y: Floats, follow_up: Floats | None = None, horizon: float | None = None) -> float:
    return float(y.mean())


def _quartile(y: Floats) -> Ints:
    return np.searchsorted(np.unique(np.quantile(y, [0.25, 0.5, 0.75])), y)


def _needed(estimates: Estimates, what: str) -> float:
    if np.isnan(value := estimates.value[0]):
        reason = "no rows" if estimates.note is None else estimates.note[0]
        raise InputError(f"The {what} cannot be recalibrated on these rows: {reason}. Use more rows.")
    return float(value)


def _recalibrate_risks(scored: Scored, slope: bool) -> tuple[float, float]:
    if not slope:
        return _needed(CITL.estimate(scored, scored.whole), "intercept"), 1.0
    intercept, slopes = risk_lines(scored, scored.whole)
    return float(intercept[0]), _needed(slopes, "slope")


def _recalibrate_linear(scored: Scored, slope: bool) -> tuple[float, float]:
    factor = _needed(LINEAR_SLOPE.estimate(scored, scored.whole), "slope") if slope else 1.0
    return float(scored.y.mean() - factor * scored.prediction.mean()), factor


BINARY = OutcomeKind(
    name="binary",
    metrics=by_name(AUC, losses.BRIER, losses.BRIER_SKILL, losses.LOG_LOSS, CITL, SLOPE, losses.OE),
    primary="log_loss",
    baseline=_mean_outcome,
    strata=lambda y: y.astype(np.intp),
    events=lambda y: y == 1,
    check_predictions=check_risks,
    link=lambda risk: logit(np.clip(risk, RISK_BOUND, 1 - RISK_BOUND)),
    inverse_link=expit,
    recalibrate=_recalibrate_risks,
)

CONTINUOUS = OutcomeKind(
    name="continuous",
    metrics=by_name(losses.RMSE, losses.MAE, losses.R2_BASELINE, LINEAR_CITL, LINEAR_SLOPE),
    primary="rmse",
    baseline=_mean_outcome,
    strata=_quartile,
    events=lambda y: None,
    check_predictions=check_finite,
    link=np.positive,
    inverse_link=np.positive,
    recalibrate=_recalibrate_linear,
    risks=False,
)

KINDS = {kind.name: kind for kind in (BINARY, CONTINUOUS, TIME_TO_EVENT)}
