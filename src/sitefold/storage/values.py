"""Tables, notes and numbers as the stored formats hold them."""

import math
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
)

from sitefold.notes.note import Note, Value

SENTENCES = "sentences"
"""The context in which a record's notes are dumped as plain sentences."""
_COLUMN_TYPES = {"number": "float64", "integer": "int64", "boolean": "bool"}
# No fit gives a number beyond this, and the product of two is still finite.
_LARGEST = 1e150
Real = Annotated[float, Field(ge=-_LARGEST, le=_LARGEST, allow_inf_nan=False)]
Size = Annotated[float, Field(ge=0, le=_LARGEST, allow_inf_nan=False)]
Positive = Annotated[float, Field(ge=1 / _LARGEST, le=_LARGEST, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1, lt=2**63)]
Vector = tuple[Real, ...]


def need(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def are_probabilities(values: Vector) -> bool:
    return min(values, default=-1) >= 0 and math.isclose(sum(values), 1, abs_tol=1e-6)


def _plain_column(column: pd.Series) -> dict[str, Any]:
    column = column.infer_objects()
    name = {"f": "number", "i": "integer", "u": "integer", "b": "boolean"}.get(column.dtype.kind, "text")
    column = column.astype("str") if name == "text" else column
    values = np.where(column.isna(), np.array(None), column.to_numpy(object))
    if name == "number":
        numbers = column.to_numpy(float)
        values[numbers == np.inf], values[numbers == -np.inf] = "inf", "-inf"
    return {"type": name, "values": values.tolist()}


def _column(type: str, values: list[Any]) -> pd.Series:
    gappy = {"integer": "Int64", "boolean": "boolean"} if None in values else {}
    column = pd.Series(values, dtype=object)
    return column.astype("str") if type == "text" else column.astype((_COLUMN_TYPES | gappy)[type])  # type: ignore[call-overload]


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


class Record(BaseModel):
    """Plain data, whose fields are a stored format. Changing one takes a migration."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True, from_attributes=True
    )


class _NoteRecord(Record):
    code: str
    values: dict[str, Value]
    text: str


def _note(given: Any) -> Note:
    if isinstance(given, Note):
        return given
    record = _NoteRecord.model_validate(given)
    return Note(record.text, record.code, record.values)


def _plain_note(note: Note, info: SerializationInfo) -> Any:
    return (
        str(note)
        if info.context == SENTENCES
        else {"code": note.code, "values": note.values, "text": str(note)}
    )


StoredNote = Annotated[Note, PlainValidator(_note), PlainSerializer(_plain_note)]
# JSON has no NaN or infinity.
Number = Annotated[float | None, AfterValidator(lambda x: x if x is not None and math.isfinite(x) else None)]
