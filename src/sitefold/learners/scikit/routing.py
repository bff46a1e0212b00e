"""Fitting an estimator so that the clusters and the weights reach the parts of it that take them."""

import inspect
from typing import Any

from sklearn import config_context
from sklearn.utils.validation import has_fit_parameter

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError, option
from sitefold.learners.scikit.parts import kinds, last_step, members, parts
from sitefold.models.estimators.base import RegressionEstimator


def fit(estimator: Any, X: Any, y: Any, cluster: Ints | None, weight: Floats | None) -> bool:
    """Returns whether its predictions take the clusters too. Those of a calibrator or a vote cannot."""
    prefix, last = last_step(estimator)
    leaves = _predicting(estimator)
    clustered = [] if cluster is None else [each for each in leaves if has_fit_parameter(each, "groups")]
    ours = weight is not None and any(isinstance(each, RegressionEstimator) for each in leaves)
    routed = (bool(clustered) or ours) and leaves[0] is not last
    if routed and any("_BaseStacking" in kinds(part) for part in parts(estimator)):
        raise InputError(
            "A stack would hand its members' clusters or weights to its final step too, which cannot take them. Use "
            "VotingClassifier or VotingRegressor."
        )
    given: dict[str, Any] = {"groups" if routed else f"{prefix}groups": cluster} if clustered else {}
    with config_context(enable_metadata_routing=routed):
        for each in clustered if routed else ():
            each.set_fit_request(groups=True)
        if weight is not None:
            given["weights" if routed else weight_parameter(estimator)] = weight
            for each in leaves if routed else ():
                each.set_fit_request(**{weight_parameter(each): "weights"})
        estimator.fit(X, y, **given)
    predicting = last_step(chosen(estimator))[1]
    return bool(clustered) and "groups" in inspect.signature(predicting.predict).parameters


def chosen(fitted: Any) -> Any:
    """What a search refitted, alone or after the steps before it; or else the estimator itself."""
    if hasattr(fitted, "steps") and (last := chosen(fitted.steps[-1][1])) is not fitted.steps[-1][1]:
        return type(fitted)([*fitted.steps[:-1], (fitted.steps[-1][0], last)])
    return chosen(fitted.best_estimator_) if hasattr(fitted, "best_estimator_") else fitted


def weight_parameter(estimator: Any) -> str:
    """The name by which `fit` passes weights to the last step, through any pipelines and searches."""
    prefix, last = last_step(estimator)
    if "BaseSearchCV" in kinds(last):
        return prefix + weight_parameter(last.estimator)
    if isinstance(last, RegressionEstimator):
        return f"{prefix}weights"
    if not (has_fit_parameter(last, "sample_weight") or members(last)):
        raise InputError(
            f"{type(last).__name__} takes no sample_weight, so it cannot be fitted with {option('weights')}. Choose "
            "an estimator that does."
        )
    return f"{prefix}sample_weight"


def _predicting(estimator: Any) -> list[Any]:
    last = last_step(estimator)[1]
    return [each for inner in members(last) for each in _predicting(inner)] or [last]
