"""What an estimator chooses for itself: by which score, and with what result."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from sitefold.learners.scikit.parts import is_estimator, kinds, parts
from sitefold.options.described import described

_SCORES = {
    "auc": "roc_auc",
    "brier": "neg_brier_score",
    "brier_skill": "neg_brier_score",
    "mae": "neg_mean_absolute_error",
}
_CHOSEN = {
    "rounds_": "rounds",
    "alpha_": "alpha",
    "C_": "C",
    "l1_ratio_": "l1_ratio",
    "n_features_": "n_features",
}


def score_by(estimator: Any, primary: str, kind: str) -> None:
    """Give the primary metric, or else the usual loss, to each search that names no score. Its own is accuracy."""
    usual = {"binary": "neg_log_loss", "continuous": "neg_mean_squared_error"}.get(kind)
    for part in parts(estimator) if usual else ():
        settings = part.get_params(deep=False)
        if (
            "cv" not in settings
            or settings.get("scoring", "") not in (None, "warn")
            or "RidgeCV" in kinds(part)
        ):
            continue
        judged = settings.get("estimator", part)
        if hasattr(judged, "predict_proba") if kind == "binary" else not is_classifier(judged):
            part.set_params(scoring=_SCORES.get(primary, usual))


def own_choices(fitted: Any) -> dict[str, str]:
    found = {name: as_text(value) for name, value in getattr(fitted, "best_params_", {}).items()}
    if hasattr(fitted, "cv") or hasattr(fitted, "rounds_"):
        values = {
            name: np.ravel(getattr(fitted, key)) for key, name in _CHOSEN.items() if key in vars(fitted)
        }
        found |= {name: f"{value[0]:.4g}" for name, value in values.items() if value[0] is not None}
    inner = [*getattr(fitted, "steps", ()), *getattr(fitted, "named_estimators_", {}).items()]
    for step, each in inner:
        if is_estimator(each):
            found |= {f"{step}__{name}": value for name, value in own_choices(each).items()}
    return found


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else described(value)
