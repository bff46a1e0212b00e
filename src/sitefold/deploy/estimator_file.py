"""A fitted scikit-learn estimator in a skops file, which loads without running the file's code."""

import copy
import hashlib
import importlib
import io
import json
import shlex
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import skops.io
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from sitefold.errors import InputError, listed, option
from sitefold.learners.scikit.early_stopping import StoppedEarly
from sitefold.models.estimators import mixed, regressions, survival
from sitefold.models.fit import Fit, Optimiser, Parameter, Variance
from sitefold.models.mixed.responses import MixedLinearResponse, MixedLogisticResponse
from sitefold.models.response import LinearResponse, LogisticResponse
from sitefold.models.survival.response import HazardResponse
from sitefold.options.described import described

# A file names a class by the module that held it then. Ours go by their own names alone, so they may move;
# one that is renamed, or whose attributes change, needs a migration in `_relocated`.
_OWN = {
    kind.__name__: kind.__module__
    for kind in (
        *(regressions.Logistic, regressions.FirthLogistic, regressions.GEELogistic, regressions.GEELinear),
        *(mixed.RandomInterceptLogistic, mixed.RandomInterceptLinear, mixed.MixedLogistic, mixed.MixedLinear),
        *(survival.Cox, survival.GammaFrailty, Variance, MixedLogisticResponse, MixedLinearResponse),
        StoppedEarly,
        *(Fit, Optimiser, Parameter, LogisticResponse, LinearResponse, HazardResponse),
    )
}
# Format 1 had subclasses that differed from these only in how they were fitted.
_REPLACED = {
    "StoppedBoostingClassifier": HistGradientBoostingClassifier,
    "StoppedBoostingRegressor": HistGradientBoostingRegressor,
}
_SCHEMA = "schema.json"
# Each reads its trees from data.
_BOOSTERS = {
    *("xgboost.core.Booster", "lightgbm.basic.Booster"),
    *(
        f"{start}{end}"
        for start in (
            "xgboost.sklearn.XGB",
            "xgboost.sklearn.XGBRF",
            "lightgbm.sklearn.LGBM",
            "catboost.core.CatBoost",
        )
        for end in ("Classifier", "Regressor")
    ),
}
# Estimators of these packages are trusted, and so are the parts below that they are built from.
_PACKAGES = ("sklearn.", "imblearn.")
_PARTS = (
    "builtins.object",
    "collections.OrderedDict",
    "functools.partial",  # of a function that must itself be trusted
    "numpy.dtype",
    "numpy.mean",
    "numpy.number",
    "scipy.interpolate._bsplines.BSpline",
    "scipy.interpolate._bsplines._BSpline",
    "sklearn._loss.",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.feature_selection._mutual_info.mutual_info_",
    "sklearn.feature_selection._univariate_selection.",
    "sklearn.gaussian_process.kernels.",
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
    "sklearn.neural_network._stochastic_optimizers.",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
    "sklearn.utils.validation.check_array",
)


def dump_estimator(state: dict[str, Any]) -> tuple[bytes, dict[str, Any]]:
    """The file's content, and what it loads as. One that would not load is refused."""
    try:
        content = bytes(
            skops.io.dumps(_for_predicting(state), compression=zipfile.ZIP_DEFLATED, compresslevel=1)
        )
        found = skops.io.get_untrusted_types(data=content)
        if nameless := [name for name in found if not _can_import(name)]:
            raise InputError(
                f"The estimator holds {listed(nameless)}, which could never be loaded again. Define each function and "
                "class at the top level of a module, in place of a lambda or one inside a function."
            )
        return content, dict(skops.io.loads(content, trusted=found))
    except InputError:
        raise
    except Exception as error:  # An estimator's own code runs here, and may fail in any way.
        raise InputError(f"skops cannot save and load this estimator: {error}") from error


def _for_predicting(state: dict[str, Any]) -> dict[str, Any]:
    """Without requests for metadata, or a search's distributions. Only a fit needs them, and skops cannot hold them."""
    copies: dict[int, Any] = {}
    state = copy.deepcopy(state, copies)
    for each in copies.values():
        if isinstance(each, BaseEstimator):
            vars(each).pop("_metadata_request", None)
            if hasattr(each, "param_distributions"):
                each.param_distributions = described(each.param_distributions)
    return state


def _can_import(name: str) -> bool:
    module, _, attribute = name.rpartition(".")
    return hasattr(sys.modules.get(module), attribute)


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
        flags = " ".join(f"--trusted {shlex.quote(name)}" for name in unknown)
        raise InputError(
            f"{path} would load {listed(unknown, most=20)}, which sitefold does not know to be safe. If you trust "
            f"them, name each with {option('trusted')}: {flags}"
        )
    try:
        return dict(skops.io.loads(content, trusted=found))
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"{path} cannot be loaded: {error}. Install what it was made with (model.json has the versions); or, for "
            "code of your own, put its module's folder in PYTHONPATH."
        ) from error


def _relocated(content: bytes) -> bytes:
    """The file, with each of our classes under the module that holds it today."""

    def relocate(node: dict[str, Any]) -> dict[str, Any]:
        if str(node.get("__module__")).startswith("sitefold.") and node.get("__class__") in _OWN:
            node["__module__"] = _OWN[node["__class__"]]
        elif str(node.get("__module__")).startswith("sitefold.") and (
            kind := _REPLACED.get(str(node.get("__class__")))
        ):
            node |= {"__module__": kind.__module__, "__class__": kind.__name__}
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
        return _OWN.get(attribute) == module or name in _BOOSTERS
    try:
        found = getattr(importlib.import_module(module), attribute)
    except ImportError, AttributeError:
        return False
    # A module's own names only: not those that it has imported from elsewhere.
    is_part = (
        name in _PARTS or name.startswith(tuple(each for each in _PARTS if each[-1] in "._"))
    ) and getattr(found, "__module__", None) in (module, "_loss")
    return is_part or (isinstance(found, type) and issubclass(found, BaseEstimator))
