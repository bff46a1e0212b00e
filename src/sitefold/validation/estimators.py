"""Any scikit-learn estimator or pipeline as a learner, tuned on inner folds."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from sitefold.arrays import Floats, Ints
from sitefold.designs.nesting import check_nestable, with_inner_folds
from sitefold.errors import InputError, choices, listed
from sitefold.study.formula_terms import Column
from sitefold.validation.encoding import Encoding
from sitefold.validation.equation import Predicted
from sitefold.validation.learners import Learner, Trained
from sitefold.validation.predictors import Predictors
from sitefold.validation.training import Rules, Training, rows_of
from sitefold.validation.tuning import choose

Grid = Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]]
_READS_TEXT = ("ColumnTransformer", "OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
_INNER_FOLDS = 5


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


def _parts(estimator: Any) -> Iterator[Any]:
    yield estimator
    yield from (part for part in estimator.get_params(deep=True).values() if hasattr(part, "get_params"))


def _last_step(estimator: Any) -> tuple[str, Any]:
    """The step that predicts, and the prefix of its parameters."""
    if not isinstance(estimator, Pipeline):
        return "", estimator
    name, step = estimator.steps[-1]
    prefix, last = _last_step(step)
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
        steps = [type(part) for part in _parts(estimator)]
        return cls(
            named=any(hasattr(step, "transform") and _may_use_names(step) for step in steps),
            keeps_gaps=any("Imputer" in step.__name__ for step in steps),
            keeps_text=any(map(_reads_text, _parts(estimator))),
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
                f"{type(_last_step(self.estimator)[1]).__name__} could not predict: {error}"
            ) from error
        predicted = Predicted.of(np.array(values, dtype=np.float64).reshape(len(inputs)), "marginal")
        if groups:
            known = np.flatnonzero(groups["groups"] >= 0)
            predicted.replace_rows(known, predicted.values[known], "conditional")
        return predicted


class EstimatorLearner:
    """`fallback` trains in the estimator's place where the training rows leave nothing to learn."""

    def __init__(
        self, estimator: Any, tune: Grid | None, rules: Rules, fallback: Learner, dtypes: Mapping[str, str]
    ) -> None:
        self.name = type(_last_step(estimator)[1]).__name__
        self.fallback, self.dtypes = fallback, dtypes
        methods = INTERFACES[rules.kind.name].methods
        last = _last_step(estimator)[1]
        predictors = [
            estimator,
            last,
            *(
                [_last_step(last.estimator)[1]]
                if hasattr(last, "refit") and hasattr(last, "estimator")
                else []
            ),
        ]
        wrong_kind = rules.kind.name == "continuous" and hasattr(estimator, "predict_proba")
        if wrong_kind or not any(hasattr(part, method) for part in predictors for method in methods):
            raise InputError(
                f"{self.name} does not suit a {rules.kind.name} outcome, which needs an estimator for that kind "
                f"of outcome with the method {methods[0]}. Choose another estimator."
            )
        self.settings = list(ParameterGrid(tune or {}))
        self.candidates = [_seeded(clone(estimator).set_params(**one), rules.seed) for one in self.settings]
        self.tunes = len(self.candidates) > 1
        self.python_fits = 1 + self.tunes * _INNER_FOLDS * len(self.candidates)

    def check(self, rules: Rules) -> list[str]:
        if self.tunes:
            rules.design.check_inner()
        checks = (check_nestable(one, rules.design, copies=rules.copies_rows) for one in self.candidates)
        return [note for notes in checks for note in notes]

    def train(self, training: Training) -> Trained:
        one_outcome = np.ptp(training.outcomes[0][training.rows]) == 0 and training.cases.follow_up is None
        if one_outcome or not training.encoding.names():
            same = "outcome" if one_outcome else "predictors"
            note = f"All training rows have the same {same}, so a regression stood in for {self.name}."
            return replace(self.fallback.train(training), notes=(note,))
        best = choose(training, self._predict_all) if self.tunes else 0
        fitted = next(self._fit(training, [self.candidates[best]]))
        settings = {name: str(value) for name, value in self.settings[best].items()}
        notes = [f"The pipeline leaves out {listed(names)}."] if (names := _dropped(fitted.estimator)) else []
        return Trained(training, fitted, settings=settings, notes=tuple(notes))

    def _predict_all(self, inner: Training, test: Ints) -> list[Floats]:
        if np.ptp(inner.outcomes[0][inner.rows]) == 0 or not inner.encoding.names():
            return [np.full(len(test), np.nan)] * len(self.candidates)
        predictors, built = inner.encoder.predictors.take(test), {}
        predictions = []
        for fitted in self._fit(inner, self.candidates):
            if fitted.inputs not in built:
                built[fitted.inputs] = fitted.inputs.build(inner.encoding, predictors)
            cluster = inner.known_clusters(test) if fitted.uses_clusters else None
            predictions.append(fitted.predict_inputs(built[fitted.inputs].copy(), cluster).values)
        return predictions

    def _fit(self, training: Training, candidates: Sequence[Any]) -> Iterator[FittedEstimator]:
        rules, rows, (y, follow_up) = training.rules, training.fitted_rows, training.outcomes
        predictors, built = training.encoder.predictors.take(rows), {}
        target = INTERFACES[rules.kind.name].target(y[rows], rows_of(follow_up, rows))
        for candidate in candidates:
            inputs = Inputs.suiting(candidate, self.dtypes)
            if inputs not in built:
                built[inputs] = inputs.build(training.encoding, predictors)
            estimator = with_inner_folds(candidate, rules.design, training.cases.origin[rows], training.cut)
            prefix, last = _last_step(estimator)
            clustered = training.cases.cluster is not None and has_fit_parameter(last, "groups")
            groups = {f"{prefix}groups": rows_of(training.cases.cluster, rows)} if clustered else {}
            try:
                estimator.fit(built[inputs].copy(), target, **groups)
            except ValueError as error:
                raise InputError(f"{self.name} could not be fitted to a training set: {error}") from error
            yield FittedEstimator(
                estimator, inputs, rules.kind.name, rules.horizon, clustered and _predicts_by_group(last)
            )


def _dropped(fitted: Any) -> list[str]:
    """The columns that no part of a ColumnTransformer asked for."""
    return [
        column
        if isinstance(column, str)
        else str(getattr(part, "feature_names_in_", range(column + 1))[column])
        for part in _parts(getattr(fitted, "best_estimator_", fitted))
        for name, step, columns in getattr(part, "transformers_", ())
        if name == "remainder" and step == "drop"
        for column in columns
    ]


def _predicts_by_group(estimator: Any) -> bool:
    return "groups" in inspect.signature(estimator.predict).parameters


def share_grid(tune: Grid | None, estimators: Sequence[Any]) -> list[Grid]:
    """Each estimator's part of the grid, with short names such as 'C' spelt out for the step that has them."""
    try:
        grids = ParameterGrid(tune or {}).param_grid
    except (TypeError, ValueError) as error:
        raise InputError(f"tune= must map each setting to a list of values to try. {error}") from None
    settings = [list(estimator.get_params(deep=True)) for estimator in estimators]
    for name in (name for grid in grids for name in grid):
        if not any(_full_name(name, known) for known in settings):
            every = (key for known in settings for key in known)
            raise InputError(
                f"tune= names {name!r}, which the estimator does not have. {choices(name, every)}"
            )
    shares = [
        [
            {full: values for name, values in grid.items() if (full := _full_name(name, known))}
            for grid in grids
        ]
        for known in settings
    ]
    return [share if any(share) else [] for share in shares]


def _full_name(name: str, known: Sequence[str]) -> str | None:
    found = [name] if name in known else [key for key in known if key.endswith(f"__{name}")]
    if len(found) > 1:
        raise InputError(f"tune= names {name!r}, which could be {listed(found)}. Give the full name.")
    return found[0] if found else None


def _seeded(estimator: Any, seed: int) -> Any:
    settings = estimator.get_params(deep=True)
    return estimator.set_params(
        **{k: seed for k, v in settings.items() if k.endswith("random_state") and v is None}
    )
