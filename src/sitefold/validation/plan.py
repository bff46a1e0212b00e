"""The plan: every choice that decides the results, fixed before any fit."""

import ast
import datetime
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import numpy as np
import pandas as pd
import tomli_w
from pydantic import BeforeValidator, Field, model_validator

from sitefold.study.formula import split_formula
from sitefold.study.roles import Roles
from sitefold.validation.stored import Stored

Item = TypeVar("Item")
# The keys that come from the study and from the main arguments of a call.
NOT_OPTIONS = set("format data data_sha256 formula model prediction study estimators tune versions".split())  # noqa: SIM905


def _several(given: Any) -> Any:
    several = isinstance(given, list | tuple | range) or np.ndim(given) > 0
    return tuple(given) if several else () if given is None else (given,)


def _written(given: Any) -> Any:
    if isinstance(given, datetime.timedelta):
        return f"{given / datetime.timedelta(days=1):g}d"
    return str(given) if isinstance(given, datetime.date | np.generic | pd.Period) else given


Several = Annotated[tuple[Item, ...], BeforeValidator(_several)]
Written = Annotated[str, BeforeValidator(_written)]
Share = Annotated[float, Field(gt=0, lt=1)]
WrittenGrid = dict[str, list[bool | int | float | str]]


def written_grids(tune: Any) -> WrittenGrid | list[WrittenGrid]:
    """TOML has no None or tuple, so such a setting is kept as Python writes it."""
    grids = [
        _each_value(grid, _setting_text)
        for grid in ([tune or {}] if isinstance(tune or {}, Mapping) else tune)
    ]
    return grids[0] if len(grids) == 1 else grids


def _each_value(grid: Mapping[str, Any], change: Callable[[Any], Any]) -> dict[str, list[Any]]:
    return {name: [change(value) for value in values] for name, values in grid.items()}


def _setting_text(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int | float | str) else repr(value)


def _setting(written: Any) -> Any:
    if isinstance(written, str) and written.startswith(("None", "(", "[", "{")):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError):
            return ast.literal_eval(written)
    return written


class Plan(Stored):
    """The content of plan.toml. Each key is the option of the same name; docs/formats.md lists them."""

    NOUN: ClassVar[str] = "plan"

    data: str | None = None
    data_sha256: str | None = None
    formula: str | None = None
    model: Several[str] = ()
    prediction: Several[str] = ()
    baseline: Written | None = None
    primary: str | None = None

    target: str | None = None
    folds: int | None = None
    repeats: int = 1
    fold_column: str | None = None
    cut: Several[Written] = ()
    every: Written | None = None
    window: Written | None = None
    gap: Written | None = None

    cluster: Literal["site", "patient"] | None = None
    impute: Literal["simple", "iterative"] = "simple"
    oversample: bool = False
    add_size: bool = False
    add_means: bool = False
    choose_best: bool = False

    compare_random: bool = False
    compare_target: Several[str] = ()
    bootstrap: Annotated[int, Field(ge=20, le=100_000)] | None = None
    local_patients: Several[Annotated[int, Field(ge=1)]] = ()
    threshold: Several[Share] = ()
    level: Share = 0.95
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    study: Roles
    # Python objects are described for the record, never rebuilt from a plan.
    estimators: dict[str, str] = Field(default_factory=dict)
    tune: WrittenGrid | list[WrittenGrid] = Field(default_factory=dict)
    versions: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _outcome_from_formula(cls, content: Any) -> Any:
        study, formula = content.get("study", {}), content.get("formula")
        if isinstance(study, dict) and isinstance(formula, str) and (outcome := split_formula(formula)[0]):
            return content | {"study": {"outcome": outcome} | study}
        return content

    def grids(self) -> list[dict[str, list[Any]]]:
        """`tune` as scikit-learn takes it."""
        written = self.tune if isinstance(self.tune, list) else [self.tune]
        return [_each_value(grid, _setting) for grid in written] if self.tune else []

    def toml(self) -> bytes:
        def stated(table: dict[str, Any]) -> dict[str, Any]:
            kept = {
                key: value
                for key, value in table.items()
                if value not in (None, [], {}) and value is not False
            }
            return {key: stated(value) if isinstance(value, dict) else value for key, value in kept.items()}

        return tomli_w.dumps(stated(self.model_dump(mode="json"))).encode()
