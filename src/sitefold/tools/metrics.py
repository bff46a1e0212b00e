"""The metrics as plain functions of outcomes and predictions.

Each returns a float, and carries its `direction`, `range` and `ideal` value. An undefined value is NaN, with
an `UndefinedMetricWarning` that says why. For intervals and sites, use `sitefold.score`.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ParamSpec, Protocol, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sitefold.arrays import Floats
from sitefold.errors import InputError, counted, listed
from sitefold.measures.checks import check_finite, check_risks
from sitefold.measures.inference.resampling import bootstrap_aucs
from sitefold.measures.scored import RISK_BOUND, Scored
from sitefold.outcomes.binary import Binary
from sitefold.outcomes.continuous import Continuous
from sitefold.outcomes.kinds import METRICS
from sitefold.outcomes.outcome import Outcome

Arguments = ParamSpec("Arguments")


class UndefinedMetricWarning(UserWarning):
    """A metric has no value on these rows."""


class ClippedRiskWarning(UserWarning):
    """A log loss that is infinite by definition was made finite."""


class MetricFunction(Protocol[Arguments]):
    direction: str
    range: tuple[float, float]
    ideal: float | None

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> float: ...


def _declared(function: Callable[Arguments, float]) -> MetricFunction[Arguments]:
    metric = METRICS[function.__name__]
    vars(function).update(direction=metric.direction, range=metric.range, ideal=metric.ideal)
    return cast(MetricFunction[Arguments], function)


@_declared
def auc(y: ArrayLike, prediction: ArrayLike, *, event: object = None) -> float:
    """The chance that an event has a higher prediction than a non-event, with ties counting half.

    Any score will do as the prediction. Unlike pROC, this never flips: a backwards model is below 0.5.
    `event` is the label of the event, and is needed unless `y` is 0/1 or boolean.
    """
    return _value("auc", _scored(_events(y, event), prediction, Binary))


@_declared
def brier(y: ArrayLike, prediction: ArrayLike, *, event: object = None) -> float:
    """The mean of (outcome - risk)^2. It falls with prevalence, so read it beside `brier_skill`."""
    return _value("brier", _risks(y, prediction, event))


@_declared
def brier_skill(y: ArrayLike, prediction: ArrayLike, *, baseline: ArrayLike, event: object = None) -> float:
    """1 - Brier / Brier of `baseline`: the training set's event rate, as one number or one for each row."""
    scored = _with_baseline(_risks(y, prediction, event), baseline)
    check_risks(scored.baseline, "baseline")
    return _value("brier_skill", scored)


@_declared
def log_loss(y: ArrayLike, prediction: ArrayLike, *, event: object = None) -> float:
    """The mean of -log(chance given to what happened), in float64 with risks kept 1e-15 from 0 and 1.

    A `ClippedRiskWarning` counts the rows whose loss that bound decides. scikit-learn's bound depends on dtype.
    """
    scored = _risks(y, prediction, event)
    if misses := int((np.abs(1 - scored.y - scored.prediction) < RISK_BOUND).sum()):
        message = f"In {counted(misses, 'row')}, what happened had no chance; clipped at {RISK_BOUND:g}."
        warnings.warn(message, ClippedRiskWarning, stacklevel=2)
    return _value("log_loss", scored)


@_declared
def citl(y: ArrayLike, prediction: ArrayLike, *, event: object = None, continuous: bool = False) -> float:
    """Calibration-in-the-large: a in logit P(event) = a + logit(risk). Above 0, risks are too low.

    It is not the "Intercept" of rms's `val.prob`, which leaves the slope free. For a `continuous` outcome it
    is the mean of outcome - prediction.
    """
    return _value("citl", _scored(y, prediction) if continuous else _risks(y, prediction, event))


@_declared
def slope(y: ArrayLike, prediction: ArrayLike, *, event: object = None, continuous: bool = False) -> float:
    """The calibration slope: b in logit P(event) = a + b logit(risk). Below 1, risks are too extreme.

    For a `continuous` outcome it is the least-squares slope of the outcome on the prediction.
    """
    return _value("slope", _scored(y, prediction) if continuous else _risks(y, prediction, event))


@_declared
def oe(y: ArrayLike, prediction: ArrayLike, *, event: object = None) -> float:
    """Observed events over the sum of the risks. Above 1, risks are too low."""
    return _value("oe", _risks(y, prediction, event))


@_declared
def rmse(y: ArrayLike, prediction: ArrayLike) -> float:
    """The root of the mean squared error."""
    return _value("rmse", _scored(y, prediction))


@_declared
def mae(y: ArrayLike, prediction: ArrayLike) -> float:
    """The mean absolute error."""
    return _value("mae", _scored(y, prediction))


@_declared
def r2_baseline(y: ArrayLike, prediction: ArrayLike, *, baseline: ArrayLike) -> float:
    """1 - SSE / SSE of `baseline`: the training set's mean outcome, as one number or one for each row.

    It can be negative, and is not a squared correlation. scikit-learn's `r2_score` uses the test set's mean.
    """
    return _value("r2_baseline", _with_baseline(_scored(y, prediction), baseline))


def bootstrap_auc(
    y: ArrayLike,
    prediction: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    resamples: int = 2000,
    seed: int = 0,
    event: object = None,
) -> Floats:
    """The AUC in each bootstrap resample of whole `groups` (or of rows); NaN where one class is absent."""
    scored = _scored(_events(y, event), prediction, Binary)
    if resamples < 1:
        raise InputError(f"resamples is {resamples}. Give a whole number of 1 or more, such as 2000.")
    codes = np.arange(len(scored))
    if groups is not None:
        codes = pd.factorize(_complete(groups, "groups"), sort=True)[0]
        _check_length(codes, len(scored), "groups")
    return bootstrap_aucs(scored.y, scored.prediction, codes, resamples, np.random.default_rng(seed))


def _value(name: str, scored: Scored) -> float:
    metric = scored.outcome.metrics[name]
    if (
        np.isnan(value := metric.value(scored))
        and (why := metric.estimate(scored, scored.whole).note) is not None
    ):
        warnings.warn(f"{name} is undefined: {why[0]}.", UndefinedMetricWarning, stacklevel=3)
    return value


def _column(values: Any, name: str) -> Any:
    column = np.asarray(values, object if isinstance(values, list | tuple) else None)
    column = column[:, 0] if column.shape[1:] == (1,) else column
    if column.ndim != 1 or not len(column):
        hint = " From predict_proba, pass the event's column." if column.shape[1:] == (2,) else ""
        raise InputError(f"{name!r} must hold one value for each row, but has shape {column.shape}.{hint}")
    return column


def _complete(values: Any, name: str) -> Any:
    column = _column(values, name)
    if missing := int(pd.isna(column).sum()):
        raise InputError(f"{name!r} is missing in {counted(missing, 'row')}. Fill it in, or remove the rows.")
    return column


def _numbers(values: Any, name: str) -> Floats:
    column = _complete(values, name)
    try:
        numbers: Floats = column.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name!r} must hold numbers: {error}.") from None
    check_finite(numbers, name)
    return numbers


def _check_length(values: Any, length: int, name: str) -> None:
    if len(values) != length:
        raise InputError(
            f"{name!r} has {counted(len(values), 'value')}, but 'y' has {length:,}. They must match."
        )


def _events(y: Any, event: object) -> Any:
    column = _complete(y, "y")
    labels = pd.unique(column).tolist()
    shown = listed(map(repr, labels))
    if len(labels) > 2:
        raise InputError(f"'y' must have two values, but has {len(labels):,}: {shown}. Recode it.")
    zero_one = set(labels) <= {0, 1}
    if event is None and not zero_one:
        raise InputError(f"'y' holds {shown}. Say which is the event, with event=.")
    known = {0, 1} if zero_one else getattr(getattr(y, "dtype", None), "categories", labels)
    if event is not None and event not in known:
        raise InputError(f"event={event!r} is not among the values of 'y': {shown}. Name one of them.")
    return column == (1 if event is None else event)


def _scored(y: Any, prediction: Any, kind: type[Outcome] = Continuous) -> Scored:
    outcome, predicted = _numbers(y, "y"), _numbers(prediction, "prediction")
    _check_length(predicted, len(outcome), "prediction")
    return Scored(kind(outcome), predicted, predicted)


def _risks(y: Any, prediction: Any, event: object) -> Scored:
    scored = _scored(_events(y, event), prediction, Binary)
    check_risks(scored.prediction, "prediction")
    return scored


def _with_baseline(scored: Scored, baseline: Any) -> Scored:
    values = _numbers(np.full(len(scored), baseline) if np.ndim(baseline) == 0 else baseline, "baseline")
    _check_length(values, len(scored), "baseline")
    return replace(scored, baseline=values)
