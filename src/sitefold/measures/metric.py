"""What a metric must supply. Site tables, intervals, pooling and comparison are all built on it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sitefold.arrays import Bools, Floats
from sitefold.measures.groups import Groups
from sitefold.measures.inference.spread import Spread
from sitefold.measures.scales import IDENTITY, Scale
from sitefold.measures.scored import Scored

Reasons = NDArray[np.object_]


@dataclass(frozen=True, eq=False)
class Estimates:
    """A metric in every group at once.

    value: one for each group, NaN if undefined.
    influence: one for each row, such that a group's error is about the sum over its rows; for a mean,
        (x - mean) / n. It is 0 where the value is undefined.
    size: one for each group; the variance is about proportional to its inverse (rows, expected events).
    leverage: each row's part in its group's size, on any scale. None if all rows count alike.
    se: the conventional standard error for independent rows. None takes it from the influence values.
    pairs: for a concordance, the number of pairs compared in each group.
    note: for each group, why the value or its standard error is undefined; else "".
    """

    value: Floats
    influence: Floats
    size: Floats
    leverage: Floats | None = None
    se: Floats | None = None
    pairs: Floats | None = None
    note: Reasons | None = None


@dataclass(frozen=True, eq=False)
class SiteEffects:
    """What a one-stage method has learnt of the sites. The arrays hold only sites that carry information.

    A site's `value` scatters about `centre` with variance `tau2` + `variance`. Unlike the site's own standard
    error, `variance` does not depend on how its outcomes happened to fall, which is what biases two-stage
    pooling. `centre` is, to first order, the mean of `value` by `share`; its variance is at least `least_variance`.
    """

    centre: float
    tau2: float
    value: Floats
    variance: Floats
    share: Floats
    spread: Spread
    least_variance: float = 0.0


@dataclass(frozen=True)
class Metric:
    """A measure of performance.

    `direction` says whether higher or lower is better, or a value near `ideal`. Confidence intervals are
    symmetric on `scale`; two-stage pooling and tau2 use `pooling_scale`. `within` gives the `within_site`
    scope, or None if no site has information; without it, the sites' values are averaged. `compares_folds`
    marks a metric that sets rows against each other, and so needs the folds' models at one level. `quick_value` gives
    the value over all rows without the influence values, where that is much less work. `is_share` marks a share of
    `size` rows, which gets Wilson's interval.
    """

    name: str
    label: str
    direction: Literal["higher", "lower", "ideal"]
    range: tuple[float, float]
    estimate: Callable[[Scored, Groups], Estimates]
    scale: Scale = IDENTITY
    pooling_scale: Scale = IDENTITY
    ideal: float | None = None
    within: Callable[[Scored], SiteEffects | None] | None = None
    compares_folds: bool = False
    is_share: bool = False
    quick_value: Callable[[Scored], float] | None = None

    def value(self, scored: Scored) -> float:
        """The metric over all rows together; NaN if undefined."""
        if self.quick_value is not None and not scored.sampled:
            return self.quick_value(scored)
        return float(self.estimate(scored, scored.whole).value[0])

    def resolution(self, value: Any) -> Any:
        """Less than this from `value` is rounding error. A metric with an upper bound is a share of 1."""
        return 1e-11 * np.maximum(np.abs(value), 1.0 if np.isfinite(self.range[1]) else 1e-30)

    def badness(self, value: float) -> float:
        """A number that is lower for a better value. NaN stays NaN."""
        if self.ideal is None:
            return -value if self.direction == "higher" else value
        with np.errstate(divide="ignore"):
            return float(abs(self.scale.forward(value) - self.scale.forward(self.ideal)))


def reasons(*cases: tuple[Bools, str]) -> Reasons:
    """For each group, the text of the first case that holds, or ""."""
    notes = np.full(len(cases[0][0]), "", dtype=object)
    for holds, text in reversed(cases):
        notes[holds] = text
    return notes


def one_class(events: Floats, rows: Floats) -> tuple[tuple[Bools, str], tuple[Bools, str]]:
    """The cases, for `reasons`, of groups that lack events or non-events."""
    return (events == 0, "no events"), (events == rows, "only events")


def by_name(*metrics: Metric) -> dict[str, Metric]:
    return {metric.name: metric for metric in metrics}
