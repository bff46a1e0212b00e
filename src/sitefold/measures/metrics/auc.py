"""The area under the ROC curve, with DeLong's standard error, in one sweep for all groups."""

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.compiled import kernel
from sitefold.measures.groups import Groups, divide
from sitefold.measures.metric import Estimates, Metric, one_class, reasons
from sitefold.measures.scales import LOGIT
from sitefold.measures.scored import Scored


@kernel
def _others_below(
    order: Ints, prediction: Floats, y: Floats, weight: Floats, codes: Ints, seen: Floats, below: Floats
) -> None:
    """For each row, how many rows of its group and the other class rank below it. Ties count half.

    `weight` is empty if all rows count alike.
    """
    start = 0
    while start < len(order):
        end = start + 1
        while end < len(order) and prediction[order[end]] == prediction[order[start]]:
            end += 1
        for row in order[start:end]:
            below[row] = seen[2 * codes[row] + 1 - int(y[row])]
        for row in order[start:end]:
            seen[2 * codes[row] + int(y[row])] += weight[row] if len(weight) else 1.0
        for row in order[start:end]:
            below[row] = (below[row] + seen[2 * codes[row] + 1 - int(y[row])]) / 2
        start = end


def _auc(scored: Scored, groups: Groups) -> Estimates:
    y, counts, below = scored.y, np.zeros(2 * groups.count), np.empty(len(scored))
    _others_below(
        scored.order,
        scored.prediction,
        y,
        np.empty(0) if scored.weight is None else scored.weight,
        groups.codes,
        counts,
        below,
    )
    others, events = counts[0::2], counts[1::2]
    pairs = events * others
    auc = divide(groups.total(scored.weighted(below * y)), pairs)

    # An event wins against the non-events below it; a non-event, against the events above it.
    classes = scored.classes(groups)
    influence = below
    influence -= classes.each_row(np.column_stack([events * (1 - auc), others * auc]).ravel())
    influence *= classes.each_row(np.outer(divide(1, pairs), [-1, 1]).ravel())
    influence, rows = scored.weighted(influence), counts if scored.weight is None else classes.sizes
    variance = classes.total(influence**2) * divide(rows, rows - 1)
    return Estimates(
        auc,
        influence,
        size=divide(pairs, events + others),
        leverage=scored.weighted(classes.each_row(divide(1, counts))),
        se=np.sqrt(variance[0::2] + variance[1::2]),
        pairs=pairs,
        note=reasons(
            *one_class(rows[1::2], groups.sizes),
            (np.minimum(rows[0::2], rows[1::2]) == 1, "a standard error needs two events and two non-events"),
        ),
    )


def _quick_auc(scored: Scored) -> float:
    """Without influence values the rows need not be ranked, and plain sorts are several times faster."""
    others, events = (np.sort(scored.prediction[scored.y == outcome]) for outcome in (0, 1))
    wins = np.searchsorted(others, events).sum() + np.searchsorted(others, events, "right").sum()
    return float(wins) / (2 * len(others) * len(events) or np.nan)


AUC = Metric(
    "auc", "C-statistic", "higher", (0, 1), _auc, LOGIT, LOGIT, compares_folds=True, quick_value=_quick_auc
)
