"""The ROC and precision-recall curves, and average precision."""

import numpy as np
import pandas as pd

from sitefold.arrays import Ints
from sitefold.measures.curves.decisions import from_the_top
from sitefold.measures.groups import Groups, divide
from sitefold.measures.metric import Estimates, Metric
from sitefold.measures.scales import LOGIT
from sitefold.measures.scored import Scored


def roc_curve(observed: Scored, ranks: Ints) -> pd.DataFrame:
    """Flagging all but the lowest `ranks` rows. Where other tables cut the rows there too, it shows nobody."""
    ranked, weight = observed.prediction[observed.order], observed.weighted(np.ones(len(observed)))
    ranks = np.unique([0, *np.searchsorted(ranked, ranked[ranks[ranks > 0] - 1], "right"), len(ranked)])
    sampling = np.ones(len(ranked)) if observed.outcome.weight is None else observed.outcome.weight
    flagged, rows, events = (
        np.append(from_the_top(each[observed.order]), 0)[ranks]
        for each in (sampling, weight, weight * observed.y)
    )
    return pd.DataFrame(
        {
            "flagged": flagged / flagged[0],
            "sensitivity": divide(events, events[0]),
            "specificity": 1 - divide(rows - events, rows[0] - events[0]),
            "ppv": divide(events, rows),
        }
    )


def _average_precision(scored: Scored, groups: Groups) -> Estimates:
    """The mean, over events, of the PPV at the event's own risk. It is for all rows together only."""
    assert groups.count == 1
    observed = scored.outcome.observed(scored)
    order, weight = scored.order, observed.weighted(np.ones(len(scored)))
    tied = np.empty(len(scored), np.intp)
    tied[order] = np.cumsum(np.diff(scored.prediction[order], prepend=scored.prediction[order[0]]) > 0)
    steps = Groups(tied, int(tied[order[-1]]) + 1)
    events, flagged = steps.total(weight * observed.y), from_the_top(steps.total(weight))
    total = events.sum(keepdims=True)
    precision, pull = (np.nan_to_num(divide(each, flagged)) for each in (from_the_top(events), events))
    value = divide(events @ precision, total)
    # A row counts as an event of its own, and in the precision of every event that ranks no higher.
    influence = observed.y * ((precision + np.cumsum(pull))[tied] - value) - np.cumsum(pull * precision)[tied]
    return Estimates(value, np.nan_to_num(weight * influence * divide(1, total)), total, weight * observed.y)


AVERAGE_PRECISION = Metric(
    "average_precision", "Average precision", "higher", (0, 1), _average_precision, LOGIT
)
