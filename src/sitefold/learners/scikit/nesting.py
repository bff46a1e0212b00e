"""Make estimators that split their training rows do so by the design's rule.

Inner folds are lists of row positions, so they reach only an estimator that sees the training rows as
they are. Anywhere else (after a sampler, or inside another split) an estimator's own split is refused,
unless the rows are independent, so that any split of them is right.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold

from sitefold.arrays import Ints
from sitefold.designs.folds import Design
from sitefold.errors import InputError
from sitefold.learners.scikit.boosters import booster, is_outside_booster
from sitefold.learners.scikit.early_stopping import AUTOMATIC_ABOVE, Sides, StoppedEarly
from sitefold.learners.scikit.parts import fresh, kinds
from sitefold.notes.design import DesignNote
from sitefold.notes.note import Note

# Matched by name, with subclasses, so that imbalanced-learn need not be installed.
_PASS_ROWS_ON = {
    "Pipeline",
    "ColumnTransformer",
    "FeatureUnion",
    "VotingClassifier",
    "VotingRegressor",
    "AdaBoostClassifier",
    "OneVsRestClassifier",
    "FixedThresholdClassifier",
    "TransformedTargetRegressor",
    "SelectFromModel",
    "RFE",
}
_NEVER_LEARN_THE_OUTCOME = {"FrozenEstimator", "IterativeImputer"}
_NEED_BOTH_OUTCOMES = ("roc_auc", "average_precision")
_SWITCHES = {
    "early_stopping": 'Set early_stopping=False, and choose the length with tune={"max_iter": [...]}',
    "n_iter_no_change": 'Set n_iter_no_change=None, and choose the length with tune={"n_estimators": [...]}',
    "probability": "Leave out probability=True, and wrap it in CalibratedClassifierCV",
}


def with_inner_folds(estimator: Any, design: Design, rows: Ints, cut: float | None = None) -> Any:
    """A clone of `estimator` for fitting on `rows` (of the study, in that order; they may repeat).

    `cut` is that of the fold whose training rows these are.
    """

    def inner(folds: int | None) -> Design:
        return design.inner(rows, cut, folds=folds)

    copies = bool(np.bincount(rows).max(initial=0) > 1)
    return _Nester(design, len(rows), inner).visit(fresh(estimator), _Place(copies or design.is_structured))


def check_nestable(estimator: Any, design: Design, *, copies: bool = False, depth: int = 0) -> list[Note]:
    """Refuse, before any fit, what `with_inner_folds` would refuse later; return notes on what it changes.

    `copies` says that training rows will repeat, as they do when oversampled or bootstrapped. `depth` is that
    of the inner folds in which it will be fitted.
    """
    nester = _Nester(design, len(design.rows), None)
    nester.visit(fresh(estimator), _Place(copies or design.is_structured))
    if nester.needs_folds:
        design.check_inner(depth + 1)
    return list(dict.fromkeys(nester.notes))


@dataclass(frozen=True)
class _Place:
    """Where an estimator sits in a composite one."""

    dependent: bool
    """Whether a row-wise split of the rows that arrive here would leak."""
    blocked: str = ""
    """Why row positions cannot reach it, if they cannot ..."""
    remedy: str = ""
    """... and what to do about that."""


class _Nester:
    def __init__(self, design: Design, n_rows: int, inner: Callable[[int | None], Design] | None) -> None:
        self._design, self._n_rows, self._inner = design, n_rows, inner
        self.needs_folds = False
        self.notes: list[Note] = []

    def visit(self, value: Any, place: _Place) -> Any:
        """`value` with each estimator in it made to follow the rule. Estimators are changed in place."""
        if type(value) in (list, tuple):
            return type(value)(self.visit(item, place) for item in value)
        if type(value) is dict:
            return {key: self.visit(item, place) for key, item in value.items()}
        if isinstance(value, type) or not hasattr(value, "get_params"):
            return value
        if kinds(value) & _NEVER_LEARN_THE_OUTCOME:
            return value

        settings = value.get_params(deep=False)
        if "Pipeline" in kinds(value):
            return value.set_params(steps=self._visit_steps(settings["steps"], place))
        changes = {}
        for name, setting in settings.items():
            if name != "cv" and _holds_estimator(setting):
                changes[name] = self.visit(setting, _inside(value, name, place))
        if "BaseSearchCV" in kinds(value):
            self._check_candidates(value, _inside(value, "estimator", place))
        if _splits_by_cv(settings, place):
            changes |= self._cv_settings(value, settings, place)
        elif "TargetEncoder" in kinds(value) and isinstance(settings["cv"], Integral):
            # The folds that it would make, but seeded: it has no seed of its own.
            splitter = KFold if self._design.rows.strata_leak else StratifiedKFold
            changes["cv"] = splitter(settings["cv"], shuffle=True, random_state=self._design.rule.seed)
        if changes:
            value.set_params(**changes)
        if is_outside_booster(value):
            return self._with_eval_sets(value, settings, place)
        return self._without_hidden_split(value, settings, place) if place.dependent else value

    def _visit_steps(self, steps: Iterable[tuple[str, Any]], place: _Place) -> list[tuple[str, Any]]:
        visited = []
        for name, step in steps:
            visited.append((name, self.visit(step, place)))
            if hasattr(step, "fit_resample"):
                only_drops = getattr(step, "_sampling_type", "") in ("under-sampling", "clean-sampling")
                place = _Place(
                    place.dependent or not only_drops,
                    f"it comes after {type(step).__name__}, which changes the rows",
                    "Put the sampler inside it, or use the plain estimator with tune=",
                )
        return visited

    def _check_candidates(self, search: Any, place: _Place) -> None:
        """A search can switch on a split that its estimator does not have yet."""
        grids = getattr(search, "param_grid", None) or getattr(search, "param_distributions", [])
        for grid in [grids] if isinstance(grids, dict) else grids:
            for name, values in grid.items():
                if name.rpartition("__")[2] in (*_SWITCHES, "early_stopping_rounds") and isinstance(
                    values, Iterable
                ):
                    for value in values:
                        candidate = fresh(search.estimator)
                        if name in candidate.get_params():
                            self.visit(candidate.set_params(**{name: value}), place)

    def _cv_settings(self, estimator: Any, settings: dict[str, Any], place: _Place) -> dict[str, Any]:
        own = kinds(estimator)
        if place.blocked:
            raise self._refusal(estimator, place.blocked, place.remedy)
        if "InstanceHardnessThreshold" in own:
            raise self._refusal(estimator, "it takes no folds but its own", "Use another sampler")
        remedy = _remedy_if_each_row_is_tested(own, settings)
        if remedy and self._design.temporal:
            raise self._refusal(estimator, "it must predict every row, even the earliest", remedy)
        self.needs_folds = True
        if self._inner is None:
            return {}

        asked = getattr(settings["cv"], "n_splits", settings["cv"])
        inner = self._inner(int(asked) if isinstance(asked, Integral) and int(asked) > 1 else None)
        splits = _splits(inner)
        if not remedy:
            splits = _usable(splits, inner.rows.strata, settings.get("scoring"))
        elif inner.skipped:
            raise self._refusal(estimator, "an inner fold has nothing to train on", remedy)
        if "TunedThresholdClassifierCV" in own and not settings["refit"]:
            splits = [_best_single(splits)]
        if "RidgeCV" in own:
            # Given folds, it would otherwise turn from squared error to R2 about each fold's own mean.
            scoring = settings["scoring"] or "neg_mean_squared_error"
            return {"cv": splits, "scoring": scoring, "store_cv_results": False}
        return {"cv": splits}

    def _with_eval_sets(self, estimator: Any, settings: dict[str, Any], place: _Place) -> Any:
        kind = booster(estimator)
        if kind is None or not kind.stops_early(settings):
            return estimator
        if place.blocked:
            raise InputError(
                f"{type(estimator).__name__} stops early, and cannot be given rows to stop on: {place.blocked}. "
                f"{place.remedy}; or fix its number of rounds."
            )
        self.needs_folds = True
        return self._stopping_early(estimator)

    def _without_hidden_split(self, estimator: Any, settings: dict[str, Any], place: _Place) -> Any:
        switch = _hidden_split(settings)
        if switch is None:
            return estimator
        if settings[switch] == "auto":
            return self._stopping_automatically(estimator, place)
        if place.blocked or not booster(estimator):
            raise self._refusal(
                estimator, place.blocked or "it takes no folds but its own", _SWITCHES[switch]
            )
        self.needs_folds = True
        return self._stopping_early(estimator)

    def _stopping_automatically(self, estimator: Any, place: _Place) -> Any:
        """Nobody asked for this split, so where it cannot be made right it is left out, not refused."""
        if self._n_rows > AUTOMATIC_ABOVE:
            if not place.blocked and booster(estimator):
                try:
                    return self._stopping_early(estimator, once=True)
                except InputError:
                    pass
            self.notes.append(DesignNote.NO_EARLY_STOPPING(estimator=type(estimator).__name__))
        return estimator.set_params(early_stopping=False)

    def _stopping_early(self, estimator: Any, *, once: bool = False) -> Any:
        if self._inner is None:
            return estimator
        inner = self._inner(None)
        # A booster may not know what to do with one outcome in the rows that it stops on.
        splits = _usable(_splits(inner), inner.rows.strata, None)
        splits = [each for each in splits if np.ptp(inner.rows.strata[each[1]])] or splits
        return StoppedEarly(estimator, [_best_single(splits)] if once else splits)

    def _refusal(self, estimator: Any, cause: str, remedy: str) -> InputError:
        return InputError(
            f"{type(estimator).__name__} splits its training rows in its own way, which would leak, and it "
            f"cannot be given folds by the {self._design.target} rule: {cause}. {remedy}."
        )


def _holds_estimator(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return any(map(_holds_estimator, value.values() if type(value) is dict else value))
    return hasattr(value, "get_params")


def _inside(parent: Any, setting: str, place: _Place) -> _Place:
    splits = "cv" in parent.get_params(deep=False)
    if setting == "final_estimator" or (kinds(parent) & _PASS_ROWS_ON and not splits):
        return place
    remedy = "Use the plain estimator there, and choose its settings with tune="
    if "BaseSearchCV" in kinds(parent):
        remedy = "Leave out the search, and pass its grid as tune="
    blocked = f"it is inside {type(parent).__name__}, which fits it on part of the rows"
    return replace(place, blocked=blocked, remedy=remedy)


def _splits_by_cv(settings: dict[str, Any], place: _Place) -> bool:
    """Whether `cv` must be replaced. Fixed positions and splitters that need groups always must."""
    if "cv" not in settings or isinstance(cv := settings["cv"], str):
        return False
    if hasattr(cv, "get_metadata_routing") and cv.get_metadata_routing().consumes("split", ["groups"]):
        return True
    return place.dependent or isinstance(cv, Iterable)


def _remedy_if_each_row_is_tested(own: set[str], settings: dict[str, Any]) -> str:
    """Estimators that need a held-out prediction of every row, and how to do without them."""
    if own & {"StackingClassifier", "StackingRegressor"}:
        return "Use VotingClassifier or VotingRegressor"
    if "TargetEncoder" in own:
        return "Use OneHotEncoder"
    if "CalibratedClassifierCV" in own and (
        not settings["ensemble"] or "FrozenEstimator" in kinds(settings["estimator"])
    ):
        return "Set ensemble=True"
    return ""


def _hidden_split(settings: dict[str, Any]) -> str | None:
    """The setting that switches on a split made inside `fit`."""
    if settings.get("probability") is True:
        return "probability"
    if settings.get("validation_fraction") is None:
        return None
    switch = "early_stopping" if "early_stopping" in settings else "n_iter_no_change"
    return switch if settings.get(switch) else None


def _splits(inner: Design) -> list[Sides]:
    return [(np.flatnonzero(fold.train), fold.test) for fold in inner]


def _usable(splits: list[Sides], strata: Ints, scoring: object) -> list[Sides]:
    """Without the folds that every candidate would fail on: a search then takes the first of its NaNs."""
    sides = (0, 1) if any(name in str(scoring) for name in _NEED_BOTH_OUTCOMES) else (0,)
    usable = [split for split in splits if all(np.ptp(strata[split[side]]) for side in sides)]
    if not usable and len(sides) == 2:
        raise InputError(
            f"No inner fold holds both outcomes, so {scoring!r} cannot choose a setting. Score by "
            '"neg_log_loss" or "neg_brier_score".'
        )
    return usable or splits


def _best_single(splits: list[Sides]) -> Sides:
    """The split nearest to four parts for training and one for testing."""
    return max(splits, key=lambda split: min(len(split[0]), 4 * len(split[1])))
