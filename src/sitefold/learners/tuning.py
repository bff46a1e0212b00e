"""Choosing among candidates on inner folds, which follow the outer target's rule."""

from collections.abc import Callable, Sequence

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError, option
from sitefold.learners.frame import ModelFrame
from sitefold.measures.scored import Scored


def choose(frame: ModelFrame, predictions: Callable[[ModelFrame, Ints], Sequence[Floats]]) -> int:
    """The candidate with the best primary metric, averaged over the inner folds by their size.

    `predictions` trains each one on an inner training set and predicts its test rows. A fold counts only if
    the metric is defined there for all candidates, so that all are judged on the same rows.
    """
    rules, outcome = frame.training.rules, frame.training.outcome
    metric = outcome.metrics[rules.primary]
    totals = []
    for inner, test in frame.inner():
        known, baseline = outcome.take(test), np.full(len(test), inner.training.baseline)
        badness = [
            metric.badness(metric.value(Scored(known, values, baseline)))
            for values in predictions(inner, test)
        ]
        if np.isfinite(badness).all():
            totals.append(len(test) * np.array(badness))
    if not totals:
        raise InputError(
            f"{rules.primary} is undefined in every inner fold, so there is nothing to tune on. Choose a "
            f"metric that needs no events in a fold, such as log_loss, with {option('primary')}."
        )
    return int(np.argmin(np.sum(totals, axis=0)))
