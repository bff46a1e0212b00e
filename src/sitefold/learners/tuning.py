"""Choosing among candidates on inner folds, which follow the outer target's rule."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError, option
from sitefold.learners.frame import ModelFrame
from sitefold.measures.scored import Scored


def choose(
    frame: ModelFrame,
    predictions: Callable[[ModelFrame, Ints], Iterable[Floats]],
    patience: int | None = None,
) -> int:
    """The candidate with the best primary metric, averaged over the inner folds by their size.

    `predictions` trains each one on an inner training set and predicts its test rows. A fold counts only if
    the metric is defined there for all candidates, so that all are judged on the same rows. With `patience`,
    the search ends when that many in a row have failed to beat the best.
    """
    rules, outcome = frame.training.rules, frame.training.outcome
    metric = outcome.metrics[rules.primary]

    def badness(inner: ModelFrame, test: Ints) -> Iterator[float]:
        known, baseline = outcome.take(test), np.full(len(test), inner.training.baseline)
        for values in predictions(inner, test):
            yield len(test) * metric.badness(metric.value(Scored(known, values, baseline)))

    # Folds that go in step are all in memory at once.
    folds = [badness(*each) if patience else list(badness(*each)) for each in frame.inner()]
    table, best = [], None
    for row in zip(*folds, strict=True):
        table.append(row)
        defined = np.isfinite(table).all(axis=0)
        best = int(np.sum(table, axis=1, where=defined).argmin()) if defined.any() else None
        if patience and best is not None and len(table) > best + patience:
            break
    if best is None:
        raise InputError(
            f"{rules.primary} is undefined in every inner fold, so there is nothing to tune on. Choose a "
            f"metric that needs no events in a fold, such as log_loss, with {option('primary')}."
        )
    return best
