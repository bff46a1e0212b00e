"""The outcome kinds, by the name that a study gives them."""

from typing import Any

import numpy as np
from scipy.special import expit, logit

from sitefold.arrays import Floats, Ints
from sitefold.measures import losses
from sitefold.measures.auc import AUC
from sitefold.measures.calibration import CITL, LINEAR_CITL, LINEAR_SLOPE, SLOPE
from sitefold.measures.censored import time_to_event
from sitefold.measures.checks import check_finite, check_risks
from sitefold.measures.outcome import OutcomeKind, by_name
from sitefold.measures.recalibration import recalibrate_linear, recalibrate_risks
from sitefold.measures.scored import RISK_BOUND, Scored


def _mean_outcome(y: Floats, follow_up: Floats | None = None, horizon: float | None = None) -> float:
    return float(y.mean())


def _quartile(y: Floats) -> Ints:
    return np.searchsorted(np.unique(np.quantile(y, [0.25, 0.5, 0.75])), y)


def _clipping(scored: Scored) -> dict[str, Any]:
    risk = scored.once.prediction
    clipped = np.count_nonzero((risk < RISK_BOUND) | (risk > 1 - RISK_BOUND))
    return {"clip_bound": RISK_BOUND, "clipped_rows": int(clipped)}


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
    recalibrate=recalibrate_risks,
    facts=_clipping,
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
    recalibrate=recalibrate_linear,
    risks=False,
)

KINDS = {kind.name: kind for kind in (BINARY, CONTINUOUS, time_to_event(BINARY))}
