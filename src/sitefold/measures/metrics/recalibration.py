"""A new intercept and slope from a few local outcomes.

Weak normal priors keep both finite with ten rows or no events, and fade as rows are added. They are centred
on leaving the predictions as they are.
"""

import numpy as np

from sitefold.measures.metrics.calibration import LINEAR_SLOPE
from sitefold.measures.scored import Scored
from sitefold.models.glm.by_group import LogisticByGroup
from sitefold.models.weighting import within_clusters

SHIFT_SD = 1.5  # of the log odds, at the mean prediction
SLOPE_SD = 0.5


def recalibrate_risks(scored: Scored, slope: bool) -> tuple[float, float]:
    eta = scored.logit
    centre = float(eta.mean())
    columns = (eta - centre)[None] if slope else np.empty((0, len(eta)))
    prior_sd = np.array([SHIFT_SD, SLOPE_SD][: 1 + slope])
    weight = scored.weight
    if scored.sampled:
        # The priors must weigh against the rows in hand, and not against all that they stand for.
        weight = within_clusters(weight, scored.y - scored.prediction, scored.whole.codes)
    regression = LogisticByGroup(columns, scored.y, scored.whole.codes, 1, eta, weight)
    change = regression.fit(np.zeros(1 + slope), np.ones(1, bool), prior_sd).coef[0]
    tilt = float(change[1]) if slope else 0.0
    return float(change[0]) - tilt * centre, 1 + tilt


def recalibrate_linear(scored: Scored, slope: bool) -> tuple[float, float]:
    """The mean error is always finite, so only the slope is shrunk."""
    factor = 1.0
    if slope:
        fit = LINEAR_SLOPE.estimate(scored, scored.whole)
        assert fit.se is not None
        factor += float(np.nan_to_num((fit.value[0] - 1) / (1 + (fit.se[0] / SLOPE_SD) ** 2)))
    return scored.mean(scored.y) - factor * scored.mean(scored.prediction), factor
