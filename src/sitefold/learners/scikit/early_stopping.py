"""A booster that stops early on rows of our choosing."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.metaestimators import available_if

from sitefold.arrays import Ints
from sitefold.learners.scikit.boosters import Part, booster
from sitefold.learners.scikit.parts import fresh

Sides = tuple[Ints, Ints]
AUTOMATIC_ABOVE = 10_000
"""The number of rows past which scikit-learn's early_stopping="auto" is on."""


class StoppedEarly(BaseEstimator):  # type: ignore[misc]
    """Finds the best number of rounds on each of the `splits`, then fits their median on all rows.

    The refit matters: the rows held out are whole sites or the latest period, too much to give up.
    """

    def __init__(self, estimator: Any, splits: Sequence[Sides]) -> None:
        self.estimator, self.splits = estimator, splits

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        estimator, kind = fresh(self.estimator), booster(self.estimator)
        assert kind is not None

        def part(rows: Ints) -> Part:
            return Part(
                *(None if each is None else _safe_indexing(each, rows) for each in (X, y, sample_weight))
            )

        self.rounds_ = int(
            np.ceil(np.median([kind.trial(estimator, *map(part, each)) for each in self.splits]))
        )
        self.estimator_ = kind.fixed(estimator, self.rounds_).fit(X, y, sample_weight=sample_weight)
        self.splits = ()
        return self

    @property
    def classes_(self) -> Any:
        return self.estimator_.classes_

    def predict(self, X: Any) -> Any:
        return self.estimator_.predict(X)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        return self.estimator_.predict_proba(X)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)

    def __sklearn_clone__(self) -> Self:
        return type(self)(fresh(self.estimator), self.splits)


def unwrapped(fitted: Any) -> Any:
    """With the plain booster in its wrapper's place, where that is the model or its last step."""
    if isinstance(fitted, Pipeline):
        fitted.steps[-1] = fitted.steps[-1][0], unwrapped(fitted.steps[-1][1])
    return fitted.estimator_ if isinstance(fitted, StoppedEarly) else fitted
