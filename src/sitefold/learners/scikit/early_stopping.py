"""Histogram gradient boosting that stops early on rows of our choosing."""

from typing import Any

from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.utils import _safe_indexing

from sitefold.arrays import Ints

Sides = tuple[Ints, Ints]
AUTOMATIC_ABOVE = 10_000
"""The number of rows past which scikit-learn's early_stopping="auto" is on."""


class _StopsOnSplit:
    """Finds the number of iterations on `split`, then fits that many on all rows.

    The refit matters: the rows held out are whole sites or the latest period, too much to give up.
    """

    split: Sides

    def fit(self: Any, X: Any, y: Any) -> Any:
        X_train, X_test, y_train, y_test = (
            _safe_indexing(data, rows) for data in (X, y) for rows in self.split
        )
        plain: Any = type(self).__bases__[1]
        trial = plain(**self.get_params() | {"early_stopping": True})
        trial.fit(X_train, y_train, X_val=X_test, y_val=y_test)
        settings = self.get_params()
        self.set_params(early_stopping=False, max_iter=max(int(trial.validation_score_.argmax()), 1))
        try:
            return plain.fit(self, X, y)
        finally:
            self.set_params(**settings)

    def __sklearn_clone__(self: Any) -> Any:
        copy = type(self)(**self.get_params())
        copy.split = self.split
        return copy


class StoppedBoostingClassifier(_StopsOnSplit, HistGradientBoostingClassifier):  # type: ignore[misc]
    pass


class StoppedBoostingRegressor(_StopsOnSplit, HistGradientBoostingRegressor):  # type: ignore[misc]
    pass


_STOPPED = {
    HistGradientBoostingClassifier: StoppedBoostingClassifier,
    HistGradientBoostingRegressor: StoppedBoostingRegressor,
}


def can_stop_early(estimator: Any) -> bool:
    return type(estimator) in _STOPPED


def stopping_on(estimator: Any, split: Sides) -> Any:
    stopped = _STOPPED[type(estimator)](**estimator.get_params())
    stopped.split = split
    return stopped
