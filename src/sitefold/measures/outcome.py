"""An outcome kind: the one object that says how outcomes of its sort are measured."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sitefold.arrays import Bools, Floats, Ints
from sitefold.measures.metric import Metric
from sitefold.measures.scales import Transform
from sitefold.measures.scored import Scored


@dataclass(frozen=True)
class OutcomeKind:
    """
    baseline: (y, follow_up, horizon) of a training set -> the prediction of a model without predictors.
    strata: y -> the codes that folds are balanced on.
    events: y -> which rows are events; None if the outcome has none.
    check_predictions: (values, column name) -> None, or raises InputError.
    recalibrate: (scored, whether to fit a slope) -> the intercept and slope on the scale of `link`.
    risks: whether predictions are risks, which have logistic calibration curves and decision curves.
    observed: scored -> the same rows with the outcome that the predictions refer to as `y`, and any weights.
    facts: scored -> what to add to an evaluation's facts.
    caveat: scored -> a note for every `overall` and `within_site` value, or "".
    """

    name: str
    metrics: Mapping[str, Metric]
    primary: str
    baseline: Callable[[Floats, Floats | None, float | None], float]
    strata: Callable[[Floats], Ints]
    events: Callable[[Floats], Bools | None]
    check_predictions: Callable[[Floats, str], None]
    link: Transform
    inverse_link: Transform
    recalibrate: Callable[[Scored, bool], tuple[float, float]]
    risks: bool = True
    observed: Callable[[Scored], Scored] = lambda scored: scored
    facts: Callable[[Scored], dict[str, Any]] = lambda scored: {}
    caveat: Callable[[Scored], str] = lambda scored: ""


def by_name(*metrics: Metric) -> dict[str, Metric]:
    return {metric.name: metric for metric in metrics}
