"""What the three stored formats share: a version, tables as plain data, and clear refusals."""

import json
import platform
import tomllib
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, ValidationError
from pydantic_core import to_json

from sitefold.errors import InputError, choices

_COLUMN_TYPES = {"number": "float64", "integer": "int64", "boolean": "bool", "text": "str"}


def _plain_column(column: pd.Series) -> dict[str, Any]:
    column = column.infer_objects()
    name = {"f": "number", "i": "integer", "u": "integer", "b": "boolean"}.get(column.dtype.kind, "text")
    column = column.astype("str") if name == "text" else column
    values = column.astype(object).where(column.notna(), None)
    if name == "number":
        values = values.mask(column == np.inf, "inf").mask(column == -np.inf, "-inf")
    return {"type": name, "values": values.tolist()}


def _column(type: str, values: list[Any]) -> pd.Series:
    gappy = {"integer": "Int64", "boolean": "boolean"} if None in values else {}
    return pd.Series(values, dtype=object).astype((_COLUMN_TYPES | gappy)[type])  # type: ignore[call-overload,no-any-return]


def _frame(table: Any) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    try:
        columns = {name: _column(**column) for name, column in table.items()}
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError("not a table of typed columns") from error
    return pd.DataFrame(columns)


Frame = Annotated[
    pd.DataFrame,
    PlainValidator(_frame),
    PlainSerializer(lambda frame: {str(name): _plain_column(frame[name]) for name in frame}),
]


def as_stored(facts: dict[str, Any]) -> dict[str, Any]:
    """Facts as they will read back from JSON: Python numbers and lists, with None for NaN."""
    return dict(json.loads(to_json(facts, inf_nan_mode="null", fallback=lambda value: value.tolist())))


@cache
def versions() -> dict[str, str]:
    packages = ("sitefold", "numpy", "scipy", "pandas", "numba", "scikit-learn", "formulaic")
    return {name: version(name) for name in packages} | {"python": platform.python_version()}


class Stored(BaseModel):
    """Plain data with a format version. Reading it runs no code."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)
    NOUN: ClassVar[str]
    FORMAT: ClassVar[int] = 1

    format: int = 1

    @classmethod
    def read(cls, path: str | Path) -> Self:
        parse = tomllib.loads if cls.NOUN == "plan" else json.loads
        try:
            content = parse(Path(path).read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is damaged, or is not a sitefold {cls.NOUN} file: {error}.") from None
        found = content.get("format") if isinstance(content, dict) else None
        if not isinstance(found, int) or found < 1:
            raise InputError(f"{path} is not a sitefold {cls.NOUN} file: it lacks 'format = {cls.FORMAT}'.")
        if found > cls.FORMAT:
            raise InputError(
                f"{path} has format {found}, from a newer sitefold. This one reads {cls.NOUN} files up to "
                f"format {cls.FORMAT}. Upgrade sitefold."
            )
        return cls.checked(content, f"{path} is damaged, or is not a valid sitefold {cls.NOUN} file. ")

    @classmethod
    def checked(cls, content: dict[str, Any], context: str = "") -> Self:
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(part for part in map(str, fault["loc"]) if part.isidentifier())
            if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
                hint = choices(where, cls.model_fields) if len(fault["loc"]) == 1 else "Check its spelling."
                problem = f"There is no setting {where!r}. {hint}"
            elif fault["type"] == "missing":
                problem = f"{where!r} is missing."
            elif fault["type"] == "value_error":
                problem = f"{where and where + ': '}{fault['ctx']['error']}"
            else:
                problem = f"{where} is {repr(fault['input'])[:60]}. {fault['msg']}."
            raise InputError(context + problem) from None
