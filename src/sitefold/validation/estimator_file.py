"""A fitted scikit-learn estimator in a skops file, which loads without running the file's code."""

import hashlib
import importlib
import zipfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import skops.io
from sklearn.base import BaseEstimator

from sitefold.errors import InputError, listed
from sitefold.validation.fitted_estimator import FittedEstimator, Inputs

# Estimators of these packages are trusted, and so are the parts below that they are built from.
_PACKAGES = ("sklearn.", "imblearn.", "sitefold.")
_PARTS = (
    "builtins.object",
    "collections.OrderedDict",
    "numpy.dtype",
    "numpy.number",
    "scipy.interpolate._bsplines.BSpline",
    "sitefold.models.fit.",
    "sitefold.models.response.",
    "sitefold.models.survival_response.",
    "sklearn._loss.",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.feature_selection._mutual_info.mutual_info_",
    "sklearn.feature_selection._univariate_selection.",
    "sklearn.impute._iterative._ImputerTriplet",
    "sklearn.metrics._classification.",
    "sklearn.metrics._dist_metrics.",
    "sklearn.metrics._ranking.",
    "sklearn.metrics._regression.",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.model_selection._split.",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
)


def dump_estimator(fitted: FittedEstimator) -> bytes:
    state = vars(fitted) | {"inputs": asdict(fitted.inputs)}
    try:
        return bytes(skops.io.dumps(state, compression=zipfile.ZIP_DEFLATED, compresslevel=1))
    except (TypeError, ValueError, skops.io.exceptions.UnsupportedTypeException) as error:
        raise InputError(f"skops cannot save this estimator: {error}") from error


def load_estimator(path: Path, sha256: str | None, trusted: Sequence[str]) -> FittedEstimator:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"The model's estimator is kept in {path}: {error.strerror}. Copy that file too."
        ) from None
    if hashlib.sha256(content).hexdigest() != sha256:
        raise InputError(
            f"{path} is damaged, or belongs to another model. Copy it again, or refit the model."
        )
    found = skops.io.get_untrusted_types(data=content)
    if unknown := [name for name in found if name not in trusted and not _is_known(name)]:
        raise InputError(
            f"{path} would load {listed(unknown, most=20)}, which sitefold does not know to be safe. If you trust "
            f"them, load the model in Python with load_model(path, trusted={unknown!r})."
        )
    state = skops.io.loads(content, trusted=found)
    return FittedEstimator(**state | {"inputs": Inputs(**state["inputs"])})


def _is_known(name: str) -> bool:
    if not name.startswith((*_PACKAGES, *_PARTS)):
        return False
    module, _, attribute = name.rpartition(".")
    try:
        found = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError):
        return False
    # A module's own names only: not those that it has imported from elsewhere.
    is_part = name.startswith(_PARTS) and getattr(found, "__module__", None) in (module, "_loss")
    return is_part or (isinstance(found, type) and issubclass(found, BaseEstimator))
