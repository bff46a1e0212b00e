"""The plan: every choice that decides the results, fixed before any fit."""

import ast
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import tomli_w

from sitefold.errors import InputError
from sitefold.features.formula import split_formula
from sitefold.options.analysis import Choices
from sitefold.options.candidate import Candidate
from sitefold.options.data import Roles
from sitefold.options.described import described
from sitefold.options.option import Many, One, Option, from_record, values_of
from sitefold.storage.migrations import FORMAT
from sitefold.storage.reading import read_stored

WrittenGrid = dict[str, list[bool | int | float | str]]


def written_grids(tune: Any) -> WrittenGrid | list[WrittenGrid]:
    """TOML has no None or tuple, so such a setting is kept as Python writes it."""
    try:
        grids = [
            _each_value(grid, _setting_text)
            for grid in ([tune or {}] if isinstance(tune or {}, Mapping) else tune)
        ]
    except TypeError, AttributeError:
        raise InputError("tune= must map each setting to a list of values, as in {'C': [0.1, 1]}.") from None
    return grids[0] if len(grids) == 1 else grids


def holds_objects(tune: Any) -> bool:
    """Whether some setting, such as a step of a pipeline, cannot be read back from a plan."""
    grids = [tune or {}] if isinstance(tune or {}, Mapping) else tune
    values = (value for grid in grids for some in grid.values() for value in some)
    return any(
        not isinstance(value, str) and isinstance(_setting(_setting_text(value)), str) for value in values
    )


def _grids(written: Any) -> list[dict[str, list[Any]]]:
    """As scikit-learn takes them."""
    return [
        _each_value(grid, _setting) for grid in (written if isinstance(written, list) else [written]) if grid
    ]


def _each_value(grid: Mapping[str, Any], change: Callable[[Any], Any]) -> dict[str, list[Any]]:
    return {name: [change(value) for value in values] for name, values in grid.items()}


def _setting_text(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int | float | str) else described(value)


def _setting(written: Any) -> Any:
    if isinstance(written, str) and written.startswith(("None", "(", "[", "{")):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError):
            return ast.literal_eval(written)
    return written


@dataclass(kw_only=True)
class Subject:
    """What a plan is for. It comes from the study, and from the main arguments of a call."""

    data: One[str | None] = Option(None, "The data file.")
    data_sha256: One[str | None] = Option(None, "Its digest, or that of a frame.")
    formula: One[str | tuple[str, ...] | None] = Option(
        None, "The outcome and the predictors; or several, named."
    )
    candidates: One[dict[str, dict[str, str | WrittenGrid | list[WrittenGrid]]]] = Option(
        None, "For those among `model` that have their own: `formula`, `model` and `tune`."
    )
    existing: One[dict[str, str] | tuple[str, ...]] = Option(
        None, "Existing models' files, perhaps by name.", ()
    )
    split: One[str | None] = Option(None, "The folder of the folds that given predictions came from.")
    model: Many[str, str] = Option(None, "The models' names.")
    prediction: Many[str, str] = Option(None, "Columns of predictions made elsewhere.")
    estimators: One[dict[str, str]] = Option(
        None, "Python objects, described for the record and never rebuilt."
    )
    tune: One[WrittenGrid | list[WrittenGrid]] = Option(None, "The settings tried.", {})
    as_format_1: One[bool] = Option(None, "Draw rows by their place in the file, as format 1 did.", False)
    versions: One[dict[str, str]] = Option(None, "Of the software, for the record.")


@dataclass(kw_only=True)
class Plan(Choices, Subject):
    """The content of plan.toml. Each key is the option of the same name; docs/reference/formats.md lists them."""

    study: Roles

    @classmethod
    def read(cls, path: str | Path) -> Self:
        return read_stored(path, "plan", cls.from_record)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        study, formula = record.get("study", {}), record.get("formula")
        formula = formula[0] if isinstance(formula, list | tuple) and formula else formula
        if isinstance(study, dict) and isinstance(formula, str) and (outcome := split_formula(formula)[0]):
            study = {"outcome": outcome} | study
        options = {name: value for name, value in record.items() if name not in ("format", "study")}
        return from_record(cls, options, study=from_record(Roles, study))

    def to_record(self) -> dict[str, Any]:
        return {"format": FORMAT, "study": values_of(self.study)} | values_of(self)

    def grids(self) -> list[dict[str, list[Any]]]:
        return _grids(self.tune)

    def models(self) -> dict[str, Any]:
        """As `validate` takes them."""
        own = {
            name: Candidate(
                str(each.get("formula", "")), model=each.get("model"), tune=_grids(each.get("tune")) or None
            )
            for name, each in self.candidates.items()
        }
        return {name: name for name in self.model} | own

    @property
    def fits(self) -> bool:
        """Whether anything is learnt, and not only scored."""
        return bool(self.formula or self.candidates or self.recalibrate)

    @property
    def files(self) -> list[Path]:
        """All that it reads."""
        existing = self.existing.values() if isinstance(self.existing, dict) else self.existing
        return [Path(each) for each in (self.data, *existing) if each]

    def with_paths(self, change: Callable[[str], str]) -> Self:
        """An existing model that is no JSON or TOML file is a column."""

        def moved(each: str) -> str:
            return (
                change(each)
                if each.lower().endswith((".json", ".toml")) or "/" in Path(each).as_posix()
                else each
            )

        given = self.existing
        existing = (
            {name: moved(each) for name, each in given.items()}
            if isinstance(given, dict)
            else tuple(map(moved, given))
        )
        data, split = (each and change(each) for each in (self.data, self.split))
        return replace(self, data=data, split=split, existing=existing)

    def toml(self) -> bytes:
        def filled_in(table: dict[str, Any]) -> dict[str, Any]:
            kept = {
                key: value
                for key, value in table.items()
                if value not in (None, (), {}) and value is not False
            }
            return {
                key: filled_in(value) if isinstance(value, dict) else value for key, value in kept.items()
            }

        return tomli_w.dumps(filled_in(self.to_record())).encode()
