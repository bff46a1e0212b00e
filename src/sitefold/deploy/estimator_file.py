"""A fitted scikit-learn estimator in a skops file, which loads without running the file's code."""

import hashlib
import importlib
import io
import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import skops.io
from sklearn.base import BaseEstimator

from sitefold.errors import InputError, listed
from sitefold.learners.scikit.early_stopping import StoppedBoostingClassifier, StoppedBoostingRegressor
from sitefold.models.estimators import mixed, regressions, survival
from sitefold.models.fit import Fit, Optimiser, Parameter, Variance
from sitefold.models.mixed.responses import MixedLinearResponse, MixedLogisticResponse
from sitefold.models.response import LinearResponse, LogisticResponse
from sitefold.models.survival.response import HazardResponse

# A file names a class by the module that held it then. Ours go by their own names alone, so they may move;
# one that is renamed, or whose attributes change, needs a migration in `_relocated`.
_OWN = {
    kind.__name__: kind.__module__
    for kind in (
        *(regressions.Logistic, regressions.FirthLogistic, regressions.GEELogistic, regressions.GEELinear),
        *(mixed.RandomInterceptLogistic, mixed.RandomInterceptLinear, mixed.MixedLogistic, mixed.MixedLinear),
        *(survival.Cox, survival.GammaFrailty, Variance, MixedLogisticResponse, MixedLinearResponse),
        *(StoppedBoostingClassifier, StoppedBoostingRegressor),
        *(Fit, Optimiser, Parameter, LogisticResponse, LinearResponse, HazardResponse),
    )
}
_SCHEMA = "schema.json"
# Estimators of these packages are trusted, and so are the parts below that they are built from.
_PACKAGES = ("sklearn.", "imblearn.")
_PARTS = (
    "builtins.object",
    "collections.OrderedDict",
    "numpy.dtype",
    "numpy.number",
    "scipy.interpolate._bsplines.BSpline",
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
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
)


def dump_estimator(state: dict[str, Any]) -> bytes:
    try:
        return bytes(skops.io.dumps(state, compression=zipfile.ZIP_DEFLATED, compresslevel=1))
    except (TypeError, ValueError, skops.io.exceptions.UnsupportedTypeException) as error:
        raise InputError(f"skops cannot save this estimator: {error}") from error


def load_estimator(path: Path, sha256: str | None, trusted: Sequence[str]) -> dict[str, Any]:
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
    content = _relocated(content)
    found = skops.io.get_untrusted_types(data=content)
    if unknown := [name for name in found if name not in trusted and not _is_known(name)]:
        raise InputError(
            f"{path} would load {listed(unknown, most=20)}, which sitefold does not know to be safe. If you trust "
            f"them, load the model in Python with load_model(path, trusted={unknown!r})."
        )
    return dict(skops.io.loads(content, trusted=found))


def _relocated(content: bytes) -> bytes:
    """The file, with each of our classes under the module that holds it today."""

    def relocate(node: dict[str, Any]) -> dict[str, Any]:
        if str(node.get("__module__")).startswith("sitefold.") and node.get("__class__") in _OWN:
            node["__module__"] = _OWN[node["__class__"]]
        return node

    with zipfile.ZipFile(io.BytesIO(content)) as old:
        schema = old.read(_SCHEMA)
        if b'"sitefold.' not in schema:
            return content
        with zipfile.ZipFile(rewritten := io.BytesIO(), "w") as new:
            new.writestr(_SCHEMA, json.dumps(json.loads(schema, object_hook=relocate)))
            for name in set(old.namelist()) - {_SCHEMA}:
                new.writestr(name, old.read(name))
    return rewritten.getvalue()


def _is_known(name: str) -> bool:
    module, _, attribute = name.rpartition(".")
    if not name.startswith((*_PACKAGES, *_PARTS)):
        return _OWN.get(attribute) == module
    try:
        found = getattr(importlib.import_module(module), attribute)
    except ImportError, AttributeError:
        return False
    # A module's own names only: not those that it has imported from elsewhere.
    is_part = name.startswith(_PARTS) and getattr(found, "__module__", None) in (module, "_loss")
    return is_part or (isinstance(found, type) and issubclass(found, BaseEstimator))
