"""What a group of rows is like, whatever the model is worth: its mean outcome, and its predictions."""

import numpy as np

from sitefold.measures.families import Family
from sitefold.measures.groups import Groups, divide
from sitefold.measures.metric import Estimates, Metric, by_name
from sitefold.measures.metrics.losses import mean_of, ratio_of
from sitefold.measures.scales import LOG, LOGIT
from sitefold.measures.scored import Scored

_LINE = (-np.inf, np.inf)


def _outcome(scored: Scored, groups: Groups) -> Estimates:
    observed = scored.outcome.observed(scored, groups)
    weight = observed.weighted(np.ones(len(scored)))
    return Estimates(*ratio_of(weight * observed.y, weight, groups), scored.weight)


def _prediction(scored: Scored, groups: Groups) -> Estimates:
    return mean_of(scored.prediction, groups, scored.weight)


def _spread(scored: Scored, groups: Groups) -> Estimates:
    link = scored.outcome.family.linked(scored)
    centre = mean_of(link, groups, scored.weight).value
    variance = mean_of((link - groups.each_row(centre)) ** 2, groups, scored.weight)
    sd = np.sqrt(variance.value)
    return Estimates(
        sd, variance.influence * groups.each_row(divide(0.5, sd)), variance.size, variance.leverage
    )


def means(family: Family) -> dict[str, Metric]:
    """The mean outcome, the mean prediction, and the SD of the linear predictor."""
    spread = Metric("lp_sd", "SD of the linear predictor", "higher", (0, np.inf), _spread, LOG)
    if family.gives_risks:
        return by_name(
            Metric("prevalence", "Observed risk", "lower", (0, 1), _outcome, LOGIT, is_share=True),
            Metric("mean_prediction", "Mean predicted risk", "lower", (0, 1), _prediction, LOGIT),
            spread,
        )
    return by_name(
        Metric("mean_outcome", "Mean outcome", "lower", _LINE, _outcome),
        Metric("mean_prediction", "Mean prediction", "lower", _LINE, _prediction),
        spread,
    )
