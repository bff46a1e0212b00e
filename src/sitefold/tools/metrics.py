"""The metrics as plain functions of outcomes and predictions.

Each returns a float, and carries its `direction`, `range` and `ideal` value. An undefined value is NaN, with
an `UndefinedMetricWarning` that says why. For intervals and sites, use `sitefold.score`.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol, cast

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


class UndefinedMetricWarning(UserWarning):
    """A metric has no value on these rows."""


class ClippedRiskWarning(UserWarning):
    """A log loss that is infinite by definition was made finite."""


class MetricFunction[**Arguments](Protocol):
    direction: str
    range: tuple[float, float]
    ideal: float | None

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> float: ...


def _declared[**Arguments](function: Callable[Arguments, float]) -> MetricFunction[Arguments]:
    metric = METRICS[function.__name__]
    vars(function).update(direction=metric.direction, range=metric.range, ideal=metric.ideal)
    return cast(MetricFunction[Arguments], function)


@_declared
def auc(
    y: ArrayLike, prediction: ArrayLike, *, event: object = None, weights: ArrayLike | None = None
) -> float:
    """The chance that a row with the event has a higher prediction than a row without it.

    AUC = mean over all such pairs of [p_event > p_other] + [p_event = p_other] / 2. It depends on the order of the
    predictions alone, so it says nothing of calibration. Unlike pROC, it never flips: a backwards model is below 0.5.

    Parameters
    ----------
    y
        The outcomes, of two values.
    prediction
        Each row's risk, or any score that rises with it.
    event
        The event's label. Needed unless `y` is 0/1 or boolean.
    weights
        Sampling weights.

    Returns
    -------
    float
        From 0 to 1; NaN if `y` has one class.

    References
    ----------
    Hanley and McNeil (1982). The meaning and use of the area under a receiver operating characteristic (ROC)
    curve. Radiology 143:29.

    Examples
    --------
    >>> sf.auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    return _value("auc", _scored(_events(y, event), prediction, Binary), weights)


@_declared
def brier(
    y: ArrayLike, prediction: ArrayLike, *, event: object = None, weights: ArrayLike | None = None
) -> float:
    """The mean squared error of risks: mean of (y - p)^2.

    The true risks minimise it. It falls with prevalence, so read it beside `brier_skill`.

    Parameters
    ----------
    y
        The outcomes, of two values.
    prediction
        Each row's risk, from 0 to 1.
    event
        The event's label. Needed unless `y` is 0/1 or boolean.
    weights
        Sampling weights.

    Returns
    -------
    float
        From 0, which is best, to 1.

    References
    ----------
    Brier (1950). Verification of forecasts expressed in terms of probability. Monthly Weather Review 78:1.

    Examples
    --------
    >>> sf.brier([0, 1], [0.25, 0.5])
    0.15625
    """
    return _value("brier", _risks(y, prediction, event), weights)


@_declared
def brier_skill(
    y: ArrayLike,
    prediction: ArrayLike,
    *,
    baseline: ArrayLike,
    event: object = None,
    weights: ArrayLike | None = None,
) -> float:
    """The share of a baseline's Brier score that the model removes: 1 - Brier(p) / Brier(baseline).

    The baseline must not have seen `y`, or it is too hard to beat.

    Parameters
    ----------
    y
        The outcomes, of two values.
    prediction
        Each row's risk, from 0 to 1.
    baseline
        The training set's event rate, as one number or one for each row.
    event
        The event's label. Needed unless `y` is 0/1 or boolean.
    weights
        Sampling weights.

    Returns
    -------
    float
        At most 1. Below 0, the model is worse than no model.

    References
    ----------
    Kattan and Gerds (2018). The index of prediction accuracy. Diagnostic and Prognostic Research 2:7.

    Examples
    --------
    >>> sf.brier_skill([0, 1], [0.25, 0.5], baseline=0.5)
    0.375
    """
    scored = _with_baseline(_risks(y, prediction, event), baseline)
    check_risks(scored.baseline, "baseline")
    return _value("brier_skill", scored, weights)


@_declared
def log_loss(
    y: ArrayLike, prediction: ArrayLike, *, event: object = None, weights: ArrayLike | None = None
) -> float:
    """The mean of -log(chance given to what happened): -mean of y log(p) + (1 - y) log(1 - p).

    The true risks minimise it. Risks are kept 1e-15 from 0 and 1, whatever their dtype, and a `ClippedRiskWarning`
    counts the rows whose loss that bound decides.

    Parameters
    ----------
    y
        The outcomes, of two values.
    prediction
        Each row's risk, from 0 to 1.
    event
        The event's label. Needed unless `y` is 0/1 or boolean.
    weights
        Sampling weights.

    Returns
    -------
    float
        In nats; 0 is best.

    References
    ----------
    Good (1952). Rational decisions. Journal of the Royal Statistical Society B 14:107.

    Examples
    --------
    >>> round(sf.log_loss([0, 1], [0.5, 0.5]), 4)
    0.6931
    """
    scored = _risks(y, prediction, event)
    if misses := int((np.abs(1 - scored.y - scored.prediction) < RISK_BOUND).sum()):
        message = f"In {counted(misses, 'row')}, what happened had no chance; clipped at {RISK_BOUND:g}."
        warnings.warn(message, ClippedRiskWarning, stacklevel=2)
    return _value("log_loss", scored, weights)


@_declared
def citl(
    y: ArrayLike,
    prediction: ArrayLike,
    *,
    event: object = None,
    continuous: bool = False,
    weights: ArrayLike | None = None,
) -> float:
    """Calibration-in-the-large: the maximum likelihood estimate of a in logit P(event) = a + logit(p).

    It takes the error to be one shift of the log odds. It is not the "Intercept" of rms's `val.prob`, which leaves
    the slope free. For a continuous outcome it is the mean of y - p.

    Parameters
    ----------
    y
        The outcomes, of two values.
    prediction
        Each row's risk, from 0 to 1.
    event
        The event's label. Needed unless `y` is 0/1 or boolean.
    continuous
        Whether `y` is a measurement, and `prediction` its predicted value.
    weights
        Sampling weights.

    Returns
    -------
    float
        0 is ideal. Above it, predictions are too low. NaN if `y` has one class.

    References
    ----------
    Cox (1958). Two further applications of a model for binary regression. Biometrika 45:562.

    Examples
    --------
    >>> round(sf.citl([0, 1], [0.2, 0.2]), 4)
    1.3863
    """
    return _value("citl", _scored(y, prediction) if continuous else _risks(y, prediction, event), weights)


@_declared
def slope(
    y: ArrayLike,
    prediction: ArrayLike,
    *,
    event: object = None,
    continuous: bool = False,
    weights: ArrayLike | None = None,
) -> float:
    """The calibration slope: the maximum likelihood estimate of b in logit P(event) = a + b logit(p).

    It takes the calibration curve to be a line in the log odds, and can be 1 for a curve that bends. For a
    continuous outcome it is the least-squares slope of y on p.

    Parameters
    ----------
    y
        The outcomes, of two values.
    prediction
        Each row's risk, from 0 to 1.
    event
        The event's label. Needed unless `y` is 0/1 or boolean.
    continuous
        Whether `y` is a measurement, and `prediction` its predicted value.
    weights
        Sampling weights.

    Returns
    -------
    float
        1 is ideal. Below it, predictions are too extreme. NaN if they are constant or separate the classes.

    References
    ----------
    Cox (1958). Two further applications of a model for binary regression. Biometrika 45:562.

    Examples
    --------
    >>> round(sf.slope([0, 0, 1, 0, 1, 1], [0.2, 0.2, 0.2, 0.8, 0.8, 0.8]), 4)
    0.5
    """
    return _value("slope", _scored(y, prediction) if continuous else _risks(y, prediction, event), weights)


@_declared
def oe(
    y: ArrayLike, prediction: ArrayLike, *, event: object = None, weights: ArrayLike | None = None
) -> float:
    """Observed over expected events: sum(y) / sum(p).

    Errors in low and high risks can cancel in it.

    Parameters
    ----------
    y
        The outcomes, of two values.
    prediction
        Each row's risk, from 0 to 1.
    event
        The event's label. Needed unless `y` is 0/1 or boolean.
    weights
        Sampling weights.

    Returns
    -------
    float
        1 is ideal. Above it, risks are too low.

    References
    ----------
    Debray and others (2019). A framework for meta-analysis of prediction model studies with binary and
    time-to-event outcomes. Statistical Methods in Medical Research 28:2768.

    Examples
    --------
    >>> sf.oe([0, 1], [0.25, 0.25])
    2.0
    """
    return _value("oe", _risks(y, prediction, event), weights)


@_declared
def rmse(y: ArrayLike, prediction: ArrayLike, *, weights: ArrayLike | None = None) -> float:
    """The root mean squared error: sqrt(mean of (y - p)^2). The true means minimise it.

    Parameters
    ----------
    y, prediction
        The measured and the predicted values.
    weights
        Sampling weights.

    Returns
    -------
    float
        In the outcome's units; 0 is best.

    Examples
    --------
    >>> sf.rmse([1, 2], [2, 9])
    5.0
    """
    return _value("rmse", _scored(y, prediction), weights)


@_declared
def mae(y: ArrayLike, prediction: ArrayLike, *, weights: ArrayLike | None = None) -> float:
    """The mean absolute error: mean of |y - p|. The true medians minimise it.

    Parameters
    ----------
    y, prediction
        The measured and the predicted values.
    weights
        Sampling weights.

    Returns
    -------
    float
        In the outcome's units; 0 is best.

    Examples
    --------
    >>> sf.mae([1, 2], [2, 9])
    4.0
    """
    return _value("mae", _scored(y, prediction), weights)


@_declared
def r2_baseline(
    y: ArrayLike, prediction: ArrayLike, *, baseline: ArrayLike, weights: ArrayLike | None = None
) -> float:
    """The share of a baseline's squared error that the model removes: 1 - sum (y - p)^2 / sum (y - baseline)^2.

    It is not a squared correlation. scikit-learn's `r2_score` takes the mean of `y` itself as the baseline, which
    nobody knew when predicting.

    Parameters
    ----------
    y, prediction
        The measured and the predicted values.
    baseline
        The training set's mean outcome, as one number or one for each row.
    weights
        Sampling weights.

    Returns
    -------
    float
        At most 1. Below 0, the model is worse than no model.

    Examples
    --------
    >>> sf.r2_baseline([0, 4], [1, 3], baseline=2)
    0.75
    """
    return _value("r2_baseline", _with_baseline(_scored(y, prediction), baseline), weights)


def bootstrap_auc(
    y: ArrayLike,
    prediction: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    resamples: int = 2000,
    seed: int = 0,
    event: object = None,
) -> Floats:
    """The sampling distribution of `auc`, from resamples of whole clusters.

    Each resample draws as many clusters as there are, with replacement. Clusters must be independent, and many:
    with few, its percentiles are too close together, and `score` gives the better interval.

    Parameters
    ----------
    y
        The outcomes, of two values.
    prediction
        Each row's risk, or any score that rises with it.
    groups
        Each row's cluster. Without it, rows are drawn.
    resamples, seed
        How many to draw, and from which seed.
    event
        The event's label. Needed unless `y` is 0/1 or boolean.

    Returns
    -------
    ndarray
        One AUC for each resample; NaN where it lacks a class.

    References
    ----------
    Field and Welsh (2007). Bootstrapping clustered data. Journal of the Royal Statistical Society B 69:369.

    Examples
    --------
    >>> data = sf.demo_data().dropna(subset="positive")
    >>> sf.bootstrap_auc(data["positive"], data["age"], data["patient"], resamples=200).shape
    (200,)
    """
    scored = _scored(_events(y, event), prediction, Binary)
    if resamples < 1:
        raise InputError(f"resamples is {resamples}. Give a whole number of 1 or more, such as 2000.")
    codes = np.arange(len(scored))
    if groups is not None:
        codes = pd.factorize(_complete(groups, "groups"), sort=True)[0]
        _check_length(codes, len(scored), "groups")
    return bootstrap_aucs(scored.y, scored.prediction, codes, resamples, np.random.default_rng(seed))


def _value(name: str, scored: Scored, weights: ArrayLike | None) -> float:
    if weights is not None:
        _check_length(weight := _numbers(weights, "weights"), len(scored), "weights")
        if weight.min() < 0 or not weight.any():
            raise InputError(
                "'weights' must be 0 or more, and not all 0. Give 1 over each row's chance of being sampled."
            )
        outcome = replace(cast(Outcome, scored.outcome), weight=weight / weight[weight > 0].min())
        scored = replace(scored, outcome=outcome).take(weight > 0)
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
