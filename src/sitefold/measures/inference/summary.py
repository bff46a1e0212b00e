"""A row of the summary table."""

from dataclasses import dataclass, replace

import numpy as np

from sitefold.measures.families import Binomial
from sitefold.measures.inference.intervals import Uncertainty
from sitefold.measures.metric import Metric
from sitefold.measures.scales import TOO_LITTLE


@dataclass(frozen=True)
class Summary:
    """`lower` and `upper` are for the target; the `in_hand` limits, for more patients of the same sites."""

    estimate: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    pi_lower: float = np.nan
    pi_upper: float = np.nan
    tau2: float = np.nan
    i2: float = np.nan
    k: int | None = None
    note: str = ""
    in_hand_lower: float = np.nan
    in_hand_upper: float = np.nan

    def noted(self, remark: str) -> Summary:
        return replace(self, note="; ".join(filter(None, [self.note, remark])))


def interval(
    metric: Metric, value: float, uncertainty: Uncertainty, level: float, people: float = 0
) -> Summary:
    """A value with both its intervals, or with the reason why it has none. A share needs its number of `people`."""
    scale, half_widths = metric.scale, (uncertainty.half_width(level), uncertainty.in_hand.half_width(level))
    if metric.is_share and people > 0:
        (low, high), near = (Binomial().mean_limits(value, each, people, level) for each in half_widths)
        return Summary(value, low, high, in_hand_lower=near[0], in_hand_upper=near[1])
    (lower, near_lower), (upper, near_upper) = np.array(scale.limits(value, np.array(half_widths))).tolist()
    if value in metric.range:
        return Summary(value, note="no interval, as the estimate is at the edge of its range")
    if half_widths[1] <= metric.resolution(value):
        return Summary(value, note="no interval, as nothing varies from row to row")
    note = f"no interval, as {TOO_LITTLE}" if np.isnan(lower) else ""
    return Summary(value, lower, upper, note=note, in_hand_lower=near_lower, in_hand_upper=near_upper)
