"""Outcomes by band of prediction: the distribution of predictions, and calibration in tenths."""

import numpy as np
import pandas as pd

from sitefold.arrays import Floats
from sitefold.measures.groups import Groups, whole_numbers
from sitefold.measures.inference.intervals import overall_uncertainty
from sitefold.measures.metrics.losses import ratio_of
from sitefold.measures.scored import Scored

_FEWEST_IN_GROUP = 10


def round_step(span: float, most: int) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that covers `span` in at most `most` steps."""
    steps = 10.0 ** np.floor(np.log10(span / most)) * np.array([1, 2, 5, 10])
    return float(steps[np.argmax(steps * most >= span)])


def distribution(scored: Scored) -> pd.DataFrame:
    """A histogram of the predictions with round edges, and the events seen in each bar."""
    family = scored.outcome.family
    least, greatest = family.axis_start(scored.prediction), float(scored.prediction.max())
    step = round_step(max(greatest - least, 1e-6 * abs(greatest)) or 1.0, 50)
    first = np.floor(least / step)
    count = max(int(np.ceil(greatest / step) - first), 1)
    bars = Groups(np.minimum((scored.prediction / step - first).astype(np.intp), count - 1), count)
    edges = (first + np.arange(count + 1)) * step
    counts = {"n": whole_numbers(bars.sizes), "events": whole_numbers(family.events(scored, bars))}
    return pd.DataFrame({"low": edges[:-1], "high": edges[1:], **counts})


def calibration_groups(scored: Scored, level: float) -> pd.DataFrame:
    """The mean outcome in up to ten groups of about equal size. Equal predictions stay together."""
    ranked = scored.prediction[scored.order]
    count = min(10, len(scored.once) // _FEWEST_IN_GROUP)
    ends = np.searchsorted(ranked, ranked[np.arange(1, count) * len(ranked) // max(count, 1) - 1], "right")
    parts = (scored.take(rows) for rows in np.split(scored.order, ends) if len(rows))
    rows = [(len(part.once), part.prediction.mean(), *_observed(part, level)) for part in parts]
    return pd.DataFrame(rows, columns=["n", "predicted", "observed", "lower", "upper"])


def _observed(scored: Scored, level: float) -> tuple[float, float, float]:
    weight: Floats = scored.weighted(np.ones(len(scored)))
    (mean,), influence, _ = ratio_of(weight * scored.y, weight, scored.whole)
    half_width = overall_uncertainty(scored, influence, None).half_width(level)
    return mean, *scored.outcome.family.mean_limits(mean, half_width, scored.people_count, level)
