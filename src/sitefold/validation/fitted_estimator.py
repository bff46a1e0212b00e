"""What a scikit-learn estimator is handed, and how a fitted one is asked for predictions."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError
from sitefold.study.formula_terms import Column
from sitefold.validation.encoding import Encoding
from sitefold.validation.equation import Predicted
from sitefold.validation.predictors import Predictors

_READS_TEXT = ("ColumnTransformer", "OneHotEncoder", "OrdinalEncoder", "TargetEncoder")


def _survival_risk(estimator: Any, inputs: Any, horizon: float, **groups: Ints) -> Any:
    # Searches and pipelines do not pass these methods on.
    estimator = getattr(estimator, "best_estimator_", estimator)
    if isinstance(estimator, Pipeline):
        prepared = estimator[:-1].transform(inputs) if len(estimator) > 1 else inputs
        return _survival_risk(estimator[-1], prepared, horizon, **groups)
    if hasattr(estimator, "predict_risk"):
        return np.asarray(estimator.predict_risk(inputs, horizon, **groups))
    if hasattr(estimator, "predict_survival_function"):
        return 1 - np.array([curve(horizon) for curve in estimator.predict_survival_function(inputs)])
    return -np.expm1(
        -np.array([curve(horizon) for curve in estimator.predict_cumulative_hazard_function(inputs)])
    )


@dataclass(frozen=True)
class Interface:
    """How estimators take one kind of outcome, and how they give its predictions."""

    methods: tuple[str, ...]
    target: Callable[[Floats, Any], Any]
    predict: Callable[..., Any]


INTERFACES = {
    "binary": Interface(
        ("predict_proba",),
        lambda y, _: y.astype(np.intp),
        lambda estimator, inputs, _, **groups: estimator.predict_proba(inputs, **groups)[:, 1],
    ),
    "continuous": Interface(
        ("predict",),
        lambda y, _: y,
        lambda estimator, inputs, _, **groups: estimator.predict(inputs, **groups),
    ),
    "time-to-event": Interface(
        ("predict_survival_function", "predict_cumulative_hazard_function", "predict_risk"),
        lambda y, time: np.rec.fromarrays([y, time], dtype=[("event", bool), ("time", float)]).view(
            np.ndarray
        ),
        _survival_risk,
    ),
}


def parts(estimator: Any) -> Iterator[Any]:
    yield estimator
    yield from (part for part in estimator.get_params(deep=True).values() if hasattr(part, "get_params"))


def last_step(estimator: Any) -> tuple[str, Any]:
    """The step that predicts, and the prefix of its parameters."""
    if not isinstance(estimator, Pipeline):
        return "", estimator
    name, step = estimator.steps[-1]
    prefix, last = last_step(step)
    return f"{name}__{prefix}", last


@dataclass(frozen=True)
class Inputs:
    """What an estimator is handed. Gaps and categories are left to a pipeline that has a step for them."""

    named: bool = False
    keeps_gaps: bool = False
    keeps_text: bool = False
    dtypes: tuple[tuple[str, str], ...] = ()  # of the categories that are not plain text

    @classmethod
    def suiting(cls, estimator: Any, dtypes: Mapping[str, str]) -> "Inputs":
        steps = [type(part) for part in parts(estimator)]
        return cls(
            named=any(hasattr(step, "transform") and _may_use_names(step) for step in steps),
            keeps_gaps=any("Imputer" in step.__name__ for step in steps),
            keeps_text=any(map(_reads_text, parts(estimator))),
            dtypes=tuple(dtypes.items()),
        )

    def build(self, encoding: Encoding, predictors: Predictors) -> "Floats | pd.DataFrame":
        if not (self.named or self.keeps_gaps or self.keeps_text):
            return encoding.matrix(predictors)
        columns: dict[str, Any] = {}
        for term in encoding.parsed.terms:
            bare = term[0].expression if len(term) == 1 and term[0].transform in (None, "C") else None
            name = bare.name if isinstance(bare, Column) else None
            if name and self.keeps_text and encoding.category(term[0]):
                made = {name: np.array(encoding.levels[name], dtype=object)[encoding.codes(name, predictors)]}
            else:
                made = dict(zip(encoding.term_names(term), encoding.columns(term, predictors), strict=True))
            if name and self.keeps_gaps:
                made = {
                    label: np.where(predictors.missing(name), np.nan, values)
                    for label, values in made.items()
                }
            columns |= made
        frame = pd.DataFrame(columns)
        for name, dtype in self.dtypes:
            if self.keeps_text and name in frame and name in encoding.levels:
                levels = pd.CategoricalDtype(list(encoding.levels[name]))
                frame[name] = frame[name].astype(levels if dtype == "category" else object)
        return frame


def _reads_text(part: Any) -> bool:
    told_which = pd.api.types.is_list_like(getattr(part, "categorical_features", None))
    return told_which or type(part).__name__ in _READS_TEXT


def _may_use_names(step: type) -> bool:
    return step.__name__ == "FunctionTransformer" or not step.__module__.startswith(("sklearn.", "imblearn."))


@dataclass(frozen=True)
class FittedEstimator:
    estimator: Any
    inputs: Inputs
    kind: str
    horizon: float | None
    uses_clusters: bool

    def predict(self, encoding: Encoding, predictors: Predictors, cluster: Ints | None) -> Predicted:
        return self.predict_inputs(self.inputs.build(encoding, predictors), cluster)

    def predict_inputs(self, inputs: Any, cluster: Ints | None) -> Predicted:
        groups = {"groups": cluster} if self.uses_clusters and cluster is not None else {}
        try:
            values = INTERFACES[self.kind].predict(self.estimator, inputs, self.horizon, **groups)
        except ValueError as error:
            raise InputError(
                f"{type(last_step(self.estimator)[1]).__name__} could not predict: {error}"
            ) from error
        predicted = Predicted.of(np.array(values, dtype=np.float64).reshape(len(inputs)), "marginal")
        if groups:
            known = np.flatnonzero(groups["groups"] >= 0)
            predicted.replace_rows(known, predicted.values[known], "conditional")
        return predicted
