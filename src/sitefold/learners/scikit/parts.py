"""Looking into a composite estimator. Classes are matched by name, so that no other library need be installed."""

from collections.abc import Iterator
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline


def kinds(estimator: Any) -> set[str]:
    return {kind.__name__ for kind in type(estimator).__mro__}


def library(estimator: Any) -> str:
    return type(estimator).__module__.partition(".")[0]


def is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def parts(estimator: Any) -> Iterator[Any]:
    yield estimator
    yield from filter(is_estimator, estimator.get_params(deep=True).values())


def last_step(estimator: Any) -> tuple[str, Any]:
    """The step that predicts, and the prefix of its parameters."""
    if not isinstance(estimator, Pipeline):
        return "", estimator
    name, step = estimator.steps[-1]
    prefix, last = last_step(step)
    return f"{name}__{prefix}", last


def members(estimator: Any) -> list[Any]:
    """The estimators that a search, a calibrator, a vote or a stack hands its columns to, as they came."""
    own = kinds(estimator)
    if own & {"_BaseVoting", "_BaseStacking"}:
        return [each for _, each in estimator.estimators if is_estimator(each)]
    if own & {"BaseSearchCV", "CalibratedClassifierCV", "BaseThresholdClassifier", "StoppedEarly"}:
        return list(filter(is_estimator, [estimator.estimator]))
    return list(filter(is_estimator, [estimator.regressor])) if "TransformedTargetRegressor" in own else []


def fresh(estimator: Any) -> Any:
    """An unfitted copy. `clone` refuses a CatBoost that has a list among its settings."""
    if "CatBoost" in kinds(estimator):
        return type(estimator)(**estimator.get_params())
    if isinstance(estimator, Pipeline) and "CatBoost" in kinds(last_step(estimator)[1]):
        steps = [(name, fresh(step) if is_estimator(step) else step) for name, step in estimator.steps]
        return type(estimator)(**estimator.get_params(deep=False) | {"steps": steps})
    return clone(estimator)
