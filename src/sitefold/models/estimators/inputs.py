"""Checks of the arrays that users hand to the estimators.

scikit-learn's own checks cost more than a small fit, so they run only where an input is not plainly in order.
"""

from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError, counted, listed


def predictors(estimator: Any, X: ArrayLike, fitting: bool) -> Floats:
    if (
        type(X) is np.ndarray
        and (X.ndim, X.dtype) == (2, np.float64)
        and X.size
        and not hasattr(estimator, "feature_names_in_")
        and (fitting or X.shape[1] == estimator.n_features_in_)
        and np.isfinite(X.sum())
    ):
        estimator.n_features_in_ = X.shape[1]
        return X
    return np.asarray(validate_data(estimator, X, reset=fitting, dtype=np.float64))


def required(estimator: Any, y: ArrayLike | None) -> ArrayLike:
    if y is None:
        raise InputError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    return y


def outcome(estimator: Any, y: ArrayLike | None, rows: int) -> NDArray[Any]:
    return _vector(required(estimator, y), "y", rows)


def offset(values: ArrayLike | None, rows: int) -> Floats | None:
    return None if values is None else numbers(_vector(values, "offset", rows), "offset")


def weights(values: ArrayLike | None, rows: int) -> Floats | None:
    if values is None:
        return None
    found = numbers(_vector(values, "weights", rows), "weights")
    if found.min() < 0 or not found.any():
        raise InputError(
            "weights must be 0 or more, and not all 0. Give 1 over each row's chance of being sampled."
        )
    return found


def group_columns(groups: ArrayLike) -> list[Any]:
    """One, or two with the outer first."""
    if isinstance(groups, pd.DataFrame):
        columns: list[Any] = [groups.iloc[:, j] for j in range(groups.shape[1])]
    elif np.ndim(groups) == 2:
        columns = (
            list(groups.T)
            if isinstance(groups, np.ndarray)
            else [each for _, each in pd.DataFrame(cast(Any, groups)).items()]
        )
    else:
        columns = [groups]
    if len(columns) not in (1, 2):
        raise InputError(f"groups has {len(columns)} columns. Give one, or two with the outer first.")
    return columns


def numbers(values: NDArray[Any], name: str) -> Floats:
    return np.asarray(check_array(values, ensure_2d=False, dtype=np.float64, input_name=name))


def two_classes(y: NDArray[Any]) -> NDArray[Any]:
    if y.dtype.kind in "biuf":
        ends = np.array([y.min(), y.max()])
        if ends.tolist() == [0, 1] and _zeros_and_ones(y):
            return ends
    _refuse_missing(pd.isna(y), "y")
    check_classification_targets(y)
    classes = np.unique(y)
    if len(classes) > 2:
        raise InputError(f"Only binary classification is supported, but y has the classes {listed(classes)}.")
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes[0]}. A model needs both events and non-events.")
    return classes


def events(y: NDArray[Any], classes: NDArray[Any]) -> Floats:
    if y.dtype == np.float64 and classes.tolist() == [0, 1] and _zeros_and_ones(y):
        return y
    event = y == classes[1]
    if not (known := event | (y == classes[0])).all():
        raise InputError(f"y has {listed(pd.unique(y[~known]))}, but the classes are {listed(classes)}.")
    return np.asarray(event, np.float64)


def clusters(groups: ArrayLike, rows: int) -> tuple[Ints, NDArray[Any]]:
    """A code for each row, and the sorted labels."""
    if isinstance(groups, list | tuple):
        groups = pd.Series(groups)  # NumPy would turn a NaN among strings into the label "nan".
    if isinstance(groups, pd.DataFrame) and groups.shape[1] > 1:
        raise InputError(
            f"groups has the columns {listed(groups.columns)}, and a model takes one. If those are for a "
            'splitter, call set_fit_request(groups="cluster") on the model, and pass its column as "cluster".'
        )
    labels: Any = (
        groups if isinstance(groups, pd.Series) and len(groups) == rows else _vector(groups, "groups", rows)
    )
    if (
        isinstance(labels.dtype, np.dtype)
        and labels.dtype.kind == "i"
        and labels.min() >= 0
        and labels.max() < rows
    ):
        codes = np.asarray(labels, np.intp)
        present = np.bincount(codes) > 0
        return codes if present.all() else (present.cumsum() - 1)[codes], np.flatnonzero(present)
    codes, distinct = pd.factorize(labels, sort=True)
    _refuse_missing(codes < 0, "groups")
    return codes, np.asarray(distinct)


def _zeros_and_ones(y: NDArray[Any]) -> bool:
    return bool(((y == 0) | (y == 1)).all())


def _vector(values: ArrayLike, name: str, rows: int) -> NDArray[Any]:
    vector = np.asarray(values)
    if vector.ndim != 1:
        if name != "y" and vector.shape[1:] != (1,):  # scikit-learn's message would call it y.
            raise InputError(f"{name} has shape {vector.shape}. Give one value a row.")
        vector = column_or_1d(vector, warn=name == "y")
    if len(vector) != rows:
        raise InputError(
            f"X has {counted(rows, 'row')} but {name} has {len(vector):,}. Give one value a row."
        )
    return vector


def _refuse_missing(missing: NDArray[np.bool_], name: str) -> None:
    if missing.any():
        where = listed(np.flatnonzero(missing))
        raise InputError(
            f"{name} is missing (NaN) in {counted(int(missing.sum()), 'row')}, at positions {where}. "
            "Fill them in, or leave those rows out."
        )
