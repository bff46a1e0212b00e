"""A note, and how a template becomes one."""

from collections.abc import Mapping, Sequence
from enum import Enum
from string import Formatter
from typing import Any, Self

from sitefold.errors import counted, option

Value = str | int | float


class Note(str):
    """A sentence that knows what it says. Programs read `code` and `values`, never the words."""

    code: str
    values: Mapping[str, Value]

    def __new__(cls, text: str, code: str = "text", values: Mapping[str, Value] | None = None) -> Self:
        note = super().__new__(cls, text)
        note.code, note.values = code, values or {}
        return note


class Wording(Enum):
    """Templates by code. Calling one with its values makes the note.

    Beyond `str.format`, `{n:#row}` counts a noun ("1 row", "2 rows") and `{--target}` names an option.
    """

    @property
    def code(self) -> str:
        return self.name.lower()

    def __call__(self, **values: Any) -> Note:
        plain = {name: value.item() if hasattr(value, "item") else value for name, value in values.items()}
        return Note(_Template().format(self.value, **plain), self.code, plain)


class _Template(Formatter):
    def get_value(self, key: int | str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return option(key[2:]) if isinstance(key, str) and key.startswith("--") else kwargs[str(key)]

    def format_field(self, value: Any, format_spec: str) -> str:
        return counted(value, format_spec[1:]) if format_spec.startswith("#") else format(value, format_spec)
