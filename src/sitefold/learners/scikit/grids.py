"""The settings that `tune=` asks each estimator to try."""

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.model_selection import ParameterGrid

from sitefold.errors import InputError, choices, listed

Grid = Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]]


def share_grid(tune: Grid | None, estimators: Sequence[Any]) -> list[Grid]:
    """Each estimator's part of the grid, with short names such as 'C' spelt out for the step that has them."""
    try:
        grids = ParameterGrid(tune or {}).param_grid
    except (TypeError, ValueError) as error:
        raise InputError(f"tune= must map each setting to a list of values to try. {error}") from None
    settings = [list(estimator.get_params(deep=True)) for estimator in estimators]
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


def _full_name(name: str, known: Sequence[str]) -> str | None:
    found = [name] if name in known else [key for key in known if key.endswith(f"__{name}")]
    if len(found) > 1:
        raise InputError(f"tune= names {name!r}, which could be {listed(found)}. Give the full name.")
    return found[0] if found else None
