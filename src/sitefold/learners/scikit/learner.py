"""Any scikit-learn estimator or pipeline as a learner, tuned on inner folds."""

import importlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ParameterGrid

from sitefold.arrays import Floats, Ints
from sitefold.compiled import allowed_threads
from sitefold.errors import InputError, listed
from sitefold.features.encoder import Encoder, check_cells
from sitefold.learners.cache import Specification
from sitefold.learners.frame import ModelFrame
from sitefold.learners.learner import Learner, Trained
from sitefold.learners.scikit import routing
from sitefold.learners.scikit.abilities import fed_directly
from sitefold.learners.scikit.boosters import is_outside_booster, teach_manners
from sitefold.learners.scikit.checks import check_constraints, check_suits
from sitefold.learners.scikit.choices import as_text, own_choices, score_by
from sitefold.learners.scikit.early_stopping import unwrapped
from sitefold.learners.scikit.fitted import FittedEstimator, is_refusal
from sitefold.learners.scikit.grids import Grid, share_grid
from sitefold.learners.scikit.inputs import Inputs
from sitefold.learners.scikit.nesting import check_nestable, with_inner_folds
from sitefold.learners.scikit.parts import fresh, is_estimator, kinds, last_step, library, parts
from sitefold.learners.training import Rules
from sitefold.learners.tuning import choose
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
    module, _, name = model.estimator.rpartition(".")
    try:
        estimator = getattr(importlib.import_module(module), name)(**model.settings)
    except ImportError:
        raise InputError(
            f"The model {module} needs that library. Install it: pip install {module}."
        ) from None
    if "categorical_features" in estimator.get_params():
        estimator.set_params(categorical_features="from_dtype")
    return estimator, model.grid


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
        self.fallback, self.dtypes = fallback, dtypes
        self.settings = list(ParameterGrid(tune))
        self.variants = [_seeded(_variant(estimator, one), seed) for one in self.settings]
        self.name, self.tunes = type(last_step(self.variants[0])[1]).__name__, len(self.variants) > 1
        for variant in self.variants:
            check_suits(variant, outcome)
            if outcome.weight is not None:
                routing.weight_parameter(variant)
        every = [part for variant in self.variants for part in parts(variant)]
        self.libraries = set(map(library, every)) - {"sklearn", "sitefold"}
        self._boosts = any(map(is_outside_booster, every))
        unaided = [Inputs.suiting(variant, dtypes, None) for variant in self.variants]
        self.takes_gaps = {each.as_they_are for each in unaided} | {
            True for each in unaided if each.encodes_gaps
        }

    @property
    def python_fits(self) -> int:
        return 0 if self._boosts else 1 + self.tunes * _INNER_FOLDS * len(self.variants)

    def check(self, rules: Rules) -> list[Note]:
        rules = rules.split_again() if self.tunes else rules
        checks = (
            check_nestable(one, rules.splits, copies=rules.copies_rows, depth=rules.depth)
            for one in self.variants
        )
        return [note for notes in checks for note in notes]

    def check_columns(self, encoder: Encoder, specification: Specification) -> None:
        encoding = encoder.whole
        for variant in self.variants:
            inputs = Inputs.suiting(variant, self.dtypes, None)
            spread = [name for name in encoding.levels if not inputs.is_whole(name, encoding)]
            if spread:
                check_cells(len(encoder.predictors), encoding.starts[-1])
                check_constraints(
                    variant, [name for name in spread if len(encoding.levels[name]) != 2], encoding
                )
        for term in encoding.parsed.derived:
            if not encoding.category(term[0]) or len(term) > 1:
                deque(encoding.columns(term, encoder.predictors), 0)

    def train(self, frame: ModelFrame) -> Trained:
        if same := _all_the_same(frame):
            note = FitNote.REGRESSION_STOOD_IN(what=same, estimator=self.name)
            return replace(self.fallback.train(frame), notes=(note,))
        best = choose(frame, self._predict_all) if self.tunes else 0
        fitted = next(self._fit(frame, [self.variants[best]]))
        settings = {name: as_text(value) for name, value in self.settings[best].items()} | own_choices(
            fitted.estimator
        )
        notes = (
            [FitNote.COLUMNS_DROPPED(columns=listed(names))] if (names := _dropped(fitted.estimator)) else []
        )
        predictor = replace(fitted, estimator=unwrapped(fitted.estimator))
        return Trained(frame=frame, predictor=predictor, settings=settings, notes=tuple(notes))

    def _predict_all(self, inner: ModelFrame, test: Ints) -> list[Floats]:
        if _all_the_same(inner):
            return [np.full(len(test), np.nan)] * len(self.variants)
        inputs_for, predictions = _builder(inner, test, shared=True), []
        for fitted in self._fit(inner, self.variants):
            cluster = inner.known_clusters(test) if fitted.uses_clusters else None
            predictions.append(fitted.predict_inputs(inputs_for(fitted.inputs), cluster).values)
        return predictions

    def _fit(self, frame: ModelFrame, variants: Sequence[Any]) -> Iterator[FittedEstimator]:
        training, rules = frame.training, frame.training.rules
        # A booster gets the rows as a loop by hand would give them. CatBoost's fit depends on their order.
        rows = training.fitted_positions if self._boosts else training.shuffled_positions
        outcome, inputs_for = training.outcome.take(rows), _builder(frame, rows, shared=len(variants) > 1)
        weight = None if outcome.weight is None else outcome.weight / outcome.weight.mean()
        for variant in variants:
            inputs = Inputs.suiting(variant, self.dtypes, rules.impute)
            X, variant = inputs_for(inputs), fresh(variant)
            teach_manners(variant, allowed_threads())
            _name_categories(variant, X, inputs)
            score_by(variant, rules.primary, outcome.kind)
            estimator = with_inner_folds(variant, rules.splits, training.rows.origin[rows], training.cut)
            try:
                by_group = routing.fit(estimator, X, outcome.estimator_target(), frame.clusters(rows), weight)
            except Exception as error:
                if not is_refusal(error):
                    raise
                raise InputError(f"{self.name} could not be fitted to a training set: {error}") from error
            yield FittedEstimator(frame.preparation, outcome.without_rows(), estimator, inputs, by_group)


def _variant(estimator: Any, settings: Mapping[str, Any]) -> Any:
    try:
        variant = fresh(estimator).set_params(
            **{name: fresh(each) if is_estimator(each) else each for name, each in settings.items()}
        )
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{type(estimator).__name__} cannot be copied with its settings: {error}") from error
    for part in parts(variant):
        # Until it is fitted, a stack without a final step will not say that it has predict_proba.
        if "StackingClassifier" in kinds(part) and part.final_estimator is None:
            part.set_params(final_estimator=LogisticRegression())
    return variant


def _name_categories(estimator: Any, X: Any, inputs: Inputs) -> None:
    """CatBoost must be told which they are. A tuple survives the copies that a search or a calibrator makes."""
    for part in fed_directly(estimator) if inputs.strings is not None else ():
        if "CatBoost" in kinds(part):
            part.set_params(cat_features=tuple(X.select_dtypes(exclude="number")))


def _builder(frame: ModelFrame, rows: Ints, *, shared: bool) -> Callable[[Inputs], Any]:
    """Builds each kind of input once. What is `shared` is handed out in copies, as an estimator may write on it."""
    predictors = frame.imputed(rows)
    build = cache(lambda inputs: inputs.build(frame.preparation.encoding, predictors))
    return (lambda inputs: build(inputs).copy()) if shared else build


def _all_the_same(frame: ModelFrame) -> str:
    """What never varies and so leaves nothing to learn, or ""."""
    if frame.training.outcome.take(frame.training.positions).is_constant:
        return "outcome"
    return "" if frame.preparation.encoding.starts[-1] else "predictors"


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


def _seeded(estimator: Any, seed: int) -> Any:
    for part in parts(estimator):
        if not is_outside_booster(part) and part.get_params(deep=False).get("random_state", 0) is None:
            part.set_params(random_state=seed)
    return estimator
