"""How an outcome describes the models that can be named for it. `words` follow "The model was"."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from sitefold.models.fit import Fit
from sitefold.models.glm.losses import Loss
from sitefold.models.prediction import EffectRule

Fitter = Callable[..., Fit]
RidgePath = Callable[[Loss, Sequence[float]], list[Fit]]

_SHORTCUT_WORDS = {
    "zero": ", with that effect set to zero to predict",
    "zeger": ", with Zeger's rescaling to predict",
}


@dataclass(frozen=True)
class Method:
    words: str
    integrates_effects: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Unpenalised(Method):
    fitter: Fitter
    needs_clusters: bool = False
    rule: EffectRule = "marginal"
    has_effects: bool = False


@dataclass(frozen=True)
class Penalised(Method):
    loss: type[Loss]
    lasso: bool
    with_effects: RidgePath | None = None


@dataclass(frozen=True)
class Ensemble(Method):
    """A class, by its module and name, with fixed settings and those to tune."""

    estimator: str
    settings: dict[str, object]
    grid: dict[str, list[float]]


def with_effects(name: str, words: str, fitter: Fitter, *shortcuts: EffectRule) -> dict[str, Method]:
    """A model with an effect for each cluster, and its variants for comparison."""
    method = Unpenalised(words, fitter, needs_clusters=True, integrates_effects=True, has_effects=True)
    variants = {
        f"{name}:{rule}": replace(
            method, rule=rule, integrates_effects=False, words=words + _SHORTCUT_WORDS[rule]
        )
        for rule in shortcuts
    }
    return {name: method, **variants}


def penalised(regression: str, loss: type[Loss], ridge: RidgePath) -> dict[str, Method]:
    return {
        name: Penalised(
            f"{regression} with a {name} penalty", loss, name == "lasso", ridge if name == "ridge" else None
        )
        for name in ("ridge", "lasso")
    }


def gee(regression: str, fitter: Fitter) -> dict[str, Method]:
    words = f"{regression} by generalised estimating equations, exchangeable within each {{cluster}}"
    return {"gee": Unpenalised(words, fitter, needs_clusters=True)}


def ensembles(suffix: str) -> dict[str, Method]:
    boosted: dict[str, list[float]] = {"learning_rate": [0.03, 0.1], "max_depth": [2, 4]}
    return {
        # Large leaves give smoother risks than the single-row leaves that suit classification.
        "forest": Ensemble(
            "a random forest",
            f"sklearn.ensemble.RandomForest{suffix}",
            {"n_estimators": 200, "max_features": "sqrt"},
            {"min_samples_leaf": [5, 20, 60]},
        ),
        "boosting": Ensemble(
            "gradient-boosted trees",
            f"sklearn.ensemble.HistGradientBoosting{suffix}",
            {"max_iter": 100, "early_stopping": False},
            boosted,
        ),
        "xgboost": Ensemble(
            "gradient-boosted trees by XGBoost",
            f"xgboost.XGB{suffix}",
            {"n_estimators": 100, "enable_categorical": True},
            boosted,
        ),
        "lightgbm": Ensemble(
            "gradient-boosted trees by LightGBM",
            f"lightgbm.LGBM{suffix}",
            {"n_estimators": 100, "deterministic": True, "force_row_wise": True},
            boosted,
        ),
    }
