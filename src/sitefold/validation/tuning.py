"""Choosing among candidates on inner folds, which follow the outer target's rule."""

from collections.abc import Callable, Sequence

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError, option
from sitefold.measures.scored import Scored
from sitefold.validation.training import Training, rows_of


def choose(training: Training, candidates: Callable[[Training, Ints], Sequence[Floats]]) -> int:
    """The candidate with the best primary metric, averaged over the inner folds by their size.

    `candidates` trains each one on an inner training set and predicts its test rows. A fold counts only if
    the metric is defined there for all candidates, so that all are judged on the same rows.
    """
    rules, (y, follow_up) = training.rules, training.outcomes
    metric = rules.kind.metrics[rules.primary]
    totals = []
    for inner, test in training.inner():
        baseline, time = np.full(len(test), inner.baseline), rows_of(follow_up, test)
        badness = [
            metric.badness(
                metric.value(Scored(y[test], values, baseline, follow_up=time, horizon=rules.horizon))
            )
            for values in candidates(inner, test)
        ]
        if np.isfinite(badness).all():
            totals.append(len(test) * np.array(badness))
    if not totals:
        raise InputError(
            f"{rules.primary} is undefined in every inner fold, so there is nothing to tune on. Choose a "
            f"metric that needs no events in a fold, such as log_loss, with {option('primary')}."
        )
    return int(np.argmin(np.sum(totals, axis=0)))
