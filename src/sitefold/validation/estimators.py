"""Any scikit-learn estimator or pipeline as a learner, tuned on inner folds."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils.validation import has_fit_parameter

from sitefold.arrays import Floats, Ints
from sitefold.designs.nesting import check_nestable, with_inner_folds
from sitefold.errors import InputError, choices, listed
from sitefold.validation.fitted_estimator import INTERFACES, FittedEstimator, Inputs, last_step, parts
from sitefold.validation.learners import Learner, Trained
from sitefold.validation.training import Rules, Training, rows_of
from sitefold.validation.tuning import choose

Grid = Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]]
_INNER_FOLDS = 5


class EstimatorLearner:
    """`fallback` trains in the estimator's place where the training rows leave nothing to learn."""

    def __init__(
        self, estimator: Any, tune: Grid | None, rules: Rules, fallback: Learner, dtypes: Mapping[str, str]
    ) -> None:
        last = last_step(estimator)[1]
        self.name = type(last).__name__
        self.fallback, self.dtypes = fallback, dtypes
        methods = INTERFACES[rules.kind.name].methods
        searched = (
            last_step(last.estimator)[1] if hasattr(last, "refit") and hasattr(last, "estimator") else last
        )
        predictors = estimator, last, searched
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
        if same := _all_the_same(training):
            note = f"All training rows have the same {same}, so a regression stood in for {self.name}."
            return replace(self.fallback.train(training), notes=(note,))
        best = choose(training, self._predict_all) if self.tunes else 0
        fitted = next(self._fit(training, [self.candidates[best]]))
        settings = {name: str(value) for name, value in self.settings[best].items()}
        notes = [f"The pipeline leaves out {listed(names)}."] if (names := _dropped(fitted.estimator)) else []
        return Trained(training, fitted, settings=settings, notes=tuple(notes))

    def _predict_all(self, inner: Training, test: Ints) -> list[Floats]:
        if _all_the_same(inner):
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
            prefix, last = last_step(estimator)
            clustered = training.cases.cluster is not None and has_fit_parameter(last, "groups")
            groups = {f"{prefix}groups": rows_of(training.cases.cluster, rows)} if clustered else {}
            try:
                estimator.fit(built[inputs].copy(), target, **groups)
            except ValueError as error:
                raise InputError(f"{self.name} could not be fitted to a training set: {error}") from error
            yield FittedEstimator(
                estimator, inputs, rules.kind.name, rules.horizon, clustered and _predicts_by_group(last)
            )


def _all_the_same(training: Training) -> str:
    """What never varies and so leaves nothing to learn, or "". Times to an event vary even if the status does not."""
    if training.cases.follow_up is None and np.ptp(training.outcomes[0][training.rows]) == 0:
        return "outcome"
    return "" if training.encoding.names() else "predictors"


def _dropped(fitted: Any) -> list[str]:
    """The columns that no part of a ColumnTransformer asked for."""
    return [
        column
        if isinstance(column, str)
        else str(getattr(part, "feature_names_in_", range(column + 1))[column])
        for part in parts(getattr(fitted, "best_estimator_", fitted))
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
