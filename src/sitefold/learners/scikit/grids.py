"""The settings that `tune=` asks each estimator to try."""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid, ParameterSampler

from sitefold.errors import InputError, choices, listed
from sitefold.learners.scikit.parts import is_estimator, kinds, last_step

Grid = Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]]


def share_grid(tune: Grid | None, estimators: Sequence[Any]) -> list[Grid]:
    """Each estimator's part of the grid, with short names such as 'C' spelt out for the step that has them."""
    try:
        grids = ParameterGrid(tune or {}).param_grid
    except (TypeError, ValueError) as error:
        raise InputError(f"tune= must map each setting to a list of values to try. {error}") from None
    settings = [_settings(estimator, grids) for estimator in estimators]
    for name in (name for grid in grids for name in grid):
        if not any(_full_name(name, known) for known in settings):
            every = (key for known in settings for key in known)
            raise InputError(
                f"tune= names {name!r}, which the estimator does not have. {choices(name, every)}"
            )
    shares = [
        [
            {full: values for name, values in grid.items() if (full := _full_name(name, known))}
            for grid in grids
        ]
        for known in settings
    ]
    return [share if any(share) else [] for share in shares]


def drawn(grids: Sequence[Mapping[str, Any]], draws: int, seed: int) -> Grid:
    """A grid of one point for each draw."""
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of a grid with fewer points
            points = list(ParameterSampler(grids, draws, random_state=seed))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"tune= must map each setting to a list of values or a distribution. {error}"
        ) from None
    return [
        {name: [value.item() if isinstance(value, np.generic) else value] for name, value in point.items()}
        for point in points
    ]


def _settings(estimator: Any, grids: Sequence[Mapping[str, Sequence[Any]]]) -> list[str]:
    """With those of the steps that the grids swap in. A booster names only the settings that were given."""
    known = dict(estimator.get_params(deep=True))
    for name, values in (each for grid in grids for each in grid.items()):
        for step in filter(is_estimator, values) if name in known else ():
            known |= {f"{name}__{key}": value for key, value in step.get_params(deep=True).items()}
    prefix, last = last_step(estimator)
    if "CatBoost" in kinds(last):
        known |= dict.fromkeys(prefix + name for name in inspect.signature(type(last)).parameters)
    return list(known)


def _full_name(name: str, known: Sequence[str]) -> str | None:
    found = [name] if name in known else [key for key in known if key.endswith(f"__{name}")]
    if len(found) > 1:
        raise InputError(f"tune= names {name!r}, which could be {listed(found)}. Give the full name.")
    return found[0] if found else None
