"""Whether an estimator deals with gaps, or with categories, itself. Its tags say so, where they can be relied on."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from sitefold.learners.scikit.parts import is_estimator, kinds, members, parts

_ENCODERS = {"OneHotEncoder", "OrdinalEncoder", "TargetEncoder"}


def has_imputer(estimator: Any) -> bool:
    return any("Imputer" in type(part).__name__ for part in parts(estimator))


def takes_gaps(estimator: Any) -> bool:
    """All the way to its prediction. A composite's own tags do not tell."""
    if not is_estimator(estimator):
        return True  # "passthrough" or "drop"
    if isinstance(estimator, Pipeline):
        return all(takes_gaps(step) for _, step in estimator.steps)
    if "ColumnTransformer" in kinds(estimator):
        return all(
            takes_gaps(each)
            for each in (estimator.remainder, *(step for _, step, _ in estimator.transformers))
        )
    return all(map(takes_gaps, inner)) if (inner := members(estimator)) else _tagged(estimator, "allow_nan")


def encodes_gaps(estimator: Any) -> bool:
    """Whether a missing category is a level like any other to its encoders, even if no training row had it."""
    encoders = [part for part in parts(estimator) if kinds(part) & _ENCODERS]
    return bool(encoders) and not any(
        "OrdinalEncoder" in kinds(each) or getattr(each, "handle_unknown", "") == "error" for each in encoders
    )


def has_encoder(estimator: Any) -> bool:
    return any(
        kinds(part) & {*_ENCODERS, "ColumnTransformer"}
        or (hasattr(part, "transform") and _tagged(part, "categorical"))
        for part in parts(estimator)
    )


def fed_directly(estimator: Any) -> list[Any]:
    """The estimators that get the columns as they are handed over."""
    if isinstance(estimator, Pipeline):
        return fed_directly(next((step for _, step in estimator.steps if is_estimator(step)), None))
    return [each for inner in members(estimator) for each in fed_directly(inner)] or [estimator]


def takes_categories(estimator: Any) -> bool:
    """As a model, with no encoder before it."""
    if not is_estimator(estimator) or hasattr(estimator, "transform"):
        return False
    settings = estimator.get_params(deep=False)
    if "categorical_features" in settings:
        return settings["categorical_features"] is not None
    # LightGBM's tags are silent on it, and CategoricalNB's mean whole numbers.
    if kinds(estimator) & {"LGBMModel", "CategoricalNB"}:
        return "LGBMModel" in kinds(estimator)
    return bool(settings.get("enable_categorical", _tagged(estimator, "categorical")))


def _tagged(estimator: Any, tag: str) -> bool:
    try:
        return bool(getattr(get_tags(estimator).input_tags, tag))
    except AttributeError:
        return False
