"""Each row's likelihood in its linear predictor, which is how the outcome guides an imputation."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import expit

from sitefold.arrays import Bools, Floats, Ints

Some = Ints | slice
_LEAST_VARIANCE = 1e-6
_LARGEST_LOG_HAZARD = 30.0


class RowLikelihood(ABC):
    """`eta` has an entry, or a column of entries, for each of `rows`."""

    @abstractmethod
    def log(self, eta: Floats, rows: Some) -> Floats:
        """Up to a constant for each row, in the precision of `eta`."""

    @abstractmethod
    def derivatives(self, eta: Floats, rows: Some) -> tuple[Floats, Floats]:
        """The slope of `log`, and minus its curvature."""

    def learn(self, best: Floats, drawn: Floats, rng: np.random.Generator) -> None:  # noqa: B027
        """Renew any other parameter, from all rows' linear predictors at the estimates and at a draw."""


class BernoulliRows(RowLikelihood):
    def __init__(self, y: Floats) -> None:
        self._y = y

    def log(self, eta: Floats, rows: Some) -> Floats:
        against = eta * (1 - 2 * self._y[rows]).astype(eta.dtype)
        return np.asarray(-np.log(1 + np.exp(against)))

    def derivatives(self, eta: Floats, rows: Some) -> tuple[Floats, Floats]:
        risk = expit(eta)
        weight = 1 - risk
        weight *= risk
        return np.subtract(self._y[rows], risk, out=risk), weight


class NormalRows(RowLikelihood):
    """In units of the SD of the rows that `teach`."""

    def __init__(self, y: Floats, teach: Bools) -> None:
        self._y, self._teach, self._variance = (y - y[teach].mean()) / (y[teach].std() or 1), teach, 1.0

    def log(self, eta: Floats, rows: Some) -> Floats:
        return np.asarray((eta - self._y[rows].astype(eta.dtype)) ** 2 * (-0.5 / self._variance))

    def derivatives(self, eta: Floats, rows: Some) -> tuple[Floats, Floats]:
        return (self._y[rows] - eta) / self._variance, np.full(len(eta), 1 / self._variance)

    def learn(self, best: Floats, drawn: Floats, rng: np.random.Generator) -> None:
        squares = (self._y - drawn)[self._teach] ** 2
        self._variance = max(float(squares.sum() / rng.chisquare(len(squares))), _LEAST_VARIANCE)


class HazardRows(RowLikelihood):
    """The status, and Breslow's cumulative hazard over follow-up, from the rows that `teach`."""

    def __init__(self, status: Floats, follow_up: Floats, teach: Bools, entry: Floats | None = None) -> None:
        self._status, self._teach = status, teach
        times = np.unique(follow_up[teach & (status > 0)])
        self._reached = np.searchsorted(times, follow_up, side="right")
        self._entered = None if entry is None else np.searchsorted(times, entry, side="right") * (entry > 0)
        self._events = np.bincount(self._reached[teach], status[teach], len(times) + 1)
        self._learn_hazard(np.zeros(len(status)))

    def log(self, eta: Floats, rows: Some) -> Floats:
        status, hazard = (each[rows].astype(eta.dtype) for each in (self._status, self._hazard))
        return np.asarray(status * eta - hazard * np.exp(eta))

    def derivatives(self, eta: Floats, rows: Some) -> tuple[Floats, Floats]:
        expected = self._hazard[rows] * _relative(eta)
        return self._status[rows] - expected, expected

    def learn(self, best: Floats, drawn: Floats, rng: np.random.Generator) -> None:
        self._learn_hazard(best)

    def _learn_hazard(self, eta: Floats) -> None:
        relative = _relative(eta) * self._teach
        leaving = np.bincount(self._reached, relative, len(self._events))
        if self._entered is not None:
            leaving -= np.bincount(self._entered, relative, len(self._events))
        hazard = np.cumsum(self._events / np.maximum(np.cumsum(leaving[::-1])[::-1], 1e-300))
        self._hazard = hazard[self._reached] - (0 if self._entered is None else hazard[self._entered])


def _relative(eta: Floats) -> Floats:
    return np.asarray(np.exp(np.clip(eta, -_LARGEST_LOG_HAZARD, _LARGEST_LOG_HAZARD)))
