"""Any scikit-learn estimator or pipeline as a learner, tuned on inner folds."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils.validation import has_fit_parameter

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError, listed, option
from sitefold.learners.frame import ModelFrame
from sitefold.learners.learner import Learner, Trained
from sitefold.learners.scikit.fitted import FittedEstimator
from sitefold.learners.scikit.grids import Grid, share_grid
from sitefold.learners.scikit.inputs import Inputs, last_step, parts
from sitefold.learners.scikit.nesting import check_nestable, with_inner_folds
from sitefold.learners.training import Rules
from sitefold.learners.tuning import choose
from sitefold.models.estimators.base import RegressionEstimator
from sitefold.notes.fits import FitNote
from sitefold.notes.note import Note
from sitefold.outcomes.methods import Ensemble
from sitefold.outcomes.outcome import Outcome

_INNER_FOLDS = 5


def estimator_learners(
    models: Mapping[str, Any],
    tune: Grid | None,
    outcome: Outcome,
    seed: int,
    fallback: Learner,
    dtypes: Mapping[str, str],
) -> dict[str, Learner]:
    """`models` are estimators, or named ensembles, whose own grid stands unless `tune` has one for them."""
    estimators, grids = zip(*map(_with_grid, models.values()), strict=True)
    return {
        name: EstimatorLearner(estimator, share or grid, outcome, seed, fallback, dtypes)
        for name, estimator, grid, share in zip(
            models, estimators, grids, share_grid(tune, estimators), strict=True
        )
    }


def _with_grid(model: Any) -> tuple[Any, Grid]:
    if not isinstance(model, Ensemble):
        return model, {}
    from sklearn import ensemble

    return getattr(ensemble, model.estimator)(**model.settings), model.grid


class EstimatorLearner(Learner):
    """`fallback` trains in the estimator's place where the training rows leave nothing to learn."""

    def __init__(
        self,
        estimator: Any,
        tune: Grid,
        outcome: Outcome,
        seed: int,
        fallback: Learner,
        dtypes: Mapping[str, str],
    ) -> None:
        last = last_step(estimator)[1]
        self.name = type(last).__name__
        self.fallback, self.dtypes = fallback, dtypes
        searched = (
            last_step(last.estimator)[1] if hasattr(last, "refit") and hasattr(last, "estimator") else last
        )
        suits = any(
            hasattr(part, name) for part in (estimator, last, searched) for name in outcome.estimator_methods
        )
        if not suits or any(hasattr(estimator, name) for name in outcome.foreign_methods):
            raise InputError(
                f"{self.name} does not suit a {outcome.kind} outcome, which needs an estimator for that kind "
                f"of outcome with the method {outcome.estimator_methods[0]}. Choose another estimator."
            )
        if outcome.weight is not None:
            _weight_parameter(estimator)
        self.settings = list(ParameterGrid(tune))
        self.variants = [_seeded(clone(estimator).set_params(**one), seed) for one in self.settings]
        self.tunes = len(self.variants) > 1

    @property
    def python_fits(self) -> int:
        return 1 + self.tunes * _INNER_FOLDS * len(self.variants)

    def check(self, rules: Rules) -> list[Note]:
        if self.tunes:
            rules.splits.check_inner()
        checks = (check_nestable(one, rules.splits, copies=rules.copies_rows) for one in self.variants)
        return [note for notes in checks for note in notes]

    def train(self, frame: ModelFrame) -> Trained:
        if same := _all_the_same(frame):
            note = FitNote.REGRESSION_STOOD_IN(what=same, estimator=self.name)
            return replace(self.fallback.train(frame), notes=(note,))
        best = choose(frame, self._predict_all) if self.tunes else 0
        fitted = next(self._fit(frame, [self.variants[best]]))
        settings = {name: str(value) for name, value in self.settings[best].items()}
        notes = (
            [FitNote.COLUMNS_DROPPED(columns=listed(names))] if (names := _dropped(fitted.estimator)) else []
        )
        return Trained(frame=frame, predictor=fitted, settings=settings, notes=tuple(notes))

    def _predict_all(self, inner: ModelFrame, test: Ints) -> list[Floats]:
        if _all_the_same(inner):
            return [np.full(len(test), np.nan)] * len(self.variants)
        inputs_for, predictions = _builder(inner, test), []
        for fitted in self._fit(inner, self.variants):
            cluster = inner.known_clusters(test) if fitted.uses_clusters else None
            predictions.append(fitted.predict_inputs(inputs_for(fitted.inputs), cluster).values)
        return predictions

    def _fit(self, frame: ModelFrame, variants: Sequence[Any]) -> Iterator[FittedEstimator]:
        training = frame.training
        rows, outcome = training.shuffled_positions, training.outcome
        inputs_for, cluster, target = (
            _builder(frame, rows),
            frame.clusters(rows),
            outcome.take(rows).estimator_target(),
        )
        for variant in variants:
            inputs = Inputs.suiting(variant, self.dtypes)
            if training.rules.impute == "none":
                inputs = replace(inputs, keeps_gaps=True)
            estimator = with_inner_folds(
                variant, training.rules.splits, training.rows.origin[rows], training.cut
            )
            prefix, last = last_step(estimator)
            clustered = cluster is not None and has_fit_parameter(last, "groups")
            given: dict[str, Any] = {f"{prefix}groups": cluster} if clustered else {}
            if outcome.weight is not None:
                given[_weight_parameter(estimator)] = outcome.weight[rows] / outcome.weight[rows].mean()
            try:
                estimator.fit(inputs_for(inputs), target, **given)
            except ValueError as error:
                raise InputError(f"{self.name} could not be fitted to a training set: {error}") from error
            by_group = clustered and _predicts_by_group(last)
            yield FittedEstimator(frame.preparation, outcome.without_rows(), estimator, inputs, by_group)


def _weight_parameter(estimator: Any) -> str:
    """The name by which `fit` passes weights to the last step, through any pipelines and searches."""
    prefix, last = last_step(estimator)
    if hasattr(last, "refit") and hasattr(last, "estimator"):
        return prefix + _weight_parameter(last.estimator)
    if isinstance(last, RegressionEstimator):
        return f"{prefix}weights"
    if not has_fit_parameter(last, "sample_weight"):
        raise InputError(
            f"{type(last).__name__} takes no sample_weight, so it cannot be fitted with {option('weights')}. Choose "
            "an estimator that does."
        )
    return f"{prefix}sample_weight"


def _builder(frame: ModelFrame, rows: Ints) -> Callable[[Inputs], Any]:
    """Builds each kind of input once, and hands out copies, as an estimator may write on its own."""
    predictors = frame.imputed(rows)
    build = cache(lambda inputs: inputs.build(frame.preparation.encoding, predictors))
    return lambda inputs: build(inputs).copy()


def _all_the_same(frame: ModelFrame) -> str:
    """What never varies and so leaves nothing to learn, or ""."""
    if frame.training.outcome.take(frame.training.positions).is_constant:
        return "outcome"
    return "" if frame.preparation.encoding.names() else "predictors"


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


def _seeded(estimator: Any, seed: int) -> Any:
    settings = estimator.get_params(deep=True)
    return estimator.set_params(
        **{k: seed for k, v in settings.items() if k.endswith("random_state") and v is None}
    )
