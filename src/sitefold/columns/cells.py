"""A column as its distinct values, so that each spelling is looked at once however many rows have it."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sitefold.arrays import Bools, Ints
from sitefold.columns.precision import float_type, floats_of
from sitefold.errors import counted, listed
from sitefold.files.table import plain
from sitefold.notes.data import ColumnNote
from sitefold.notes.note import Note


@dataclass(frozen=True)
class Cells:
    """Row i holds `written[codes[i]]`, whose plain form is in `texts`. An empty cell is the empty text."""

    codes: Ints
    texts: pa.Array
    written: pa.Array

    @property
    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.texts))

    def among(self, words: frozenset[str]) -> Bools:
        """Which texts are one of these lower-case words."""
        return flags(pc.is_in(pc.utf8_lower(self.texts), pa.array(words, self.texts.type)))

    def matching(self, pattern: str) -> Bools:
        return flags(pc.match_substring_regex(self.texts, pattern))

    def quoted(self, chosen: Bools) -> str:
        return listed(map(repr, self.texts.filter(chosen).to_pylist()), most=4)

    def located(self, chosen: Bools) -> str:
        """For a message: the chosen texts, and the rows that hold them."""
        return f"{self.quoted(chosen)} in {rows_phrase(chosen[self.codes])}"

    def missing_notes(self, name: str, missing: Bools) -> list[Note]:
        """What was read as missing although something was written there."""
        spelt = missing & flags(pc.not_equal(self.texts, ""))
        if not spelt.any():
            return []
        return [
            ColumnNote.READ_AS_MISSING(
                column=name, spellings=self.quoted(spelt), rows=self.counts[spelt].sum()
            )
        ]


def cells_of(column: pd.Series) -> Cells:
    """The distinct texts of a column of any type, tidied. Two may be equal once tidied."""
    if column.dtype == object:
        # True equals 1 to a hash table, and lists cannot go in one.
        column = _written(column)
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    written = pc.utf8_trim_whitespace(_as_text(pd.Series(distinct)))
    odd = pc.or_(pc.invert(pc.ascii_is_printable(written)), pc.match_substring(written, "  "))
    tidied = pa.array(map(plain, written.filter(odd).to_pylist()), pa.string())
    return Cells(codes, pc.replace_with_mask(written, odd, tidied), written)


def text_of(column: pd.Series) -> pa.Array | None:
    """A column that is all text, in whichever of pandas' types for it."""
    if isinstance(column.dtype, pd.ArrowDtype):
        is_text = column.dtype.pyarrow_dtype in (pa.string(), pa.large_string())
    else:
        is_text = pd.api.types.infer_dtype(column) == "string"
    return pa.array(column, from_pandas=True) if is_text else None


def _written(values: pd.Series) -> pd.Series:
    """Python objects as text."""
    if pd.api.types.infer_dtype(values) in ("decimal", "bytes", "mixed", "mixed-integer"):
        values = pd.Series(list(map(_spelt, values)), dtype=object)
    return values.astype("string")


def _spelt(value: object) -> object:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return _plain_decimal(value) if isinstance(value, Decimal) else value


def _plain_decimal(number: Decimal) -> str:
    """0E-10 as '0' and 1.50 as '1.5': the places belong to the type, not to the value."""
    text = f"{number:f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def _as_text(values: pd.Series) -> pa.Array:
    if isinstance(values.dtype, pd.CategoricalDtype) and not float_type(values):
        values = values.astype(object)
    if values.dtype == object:
        values = _written(values)
    array = pa.array(floats_of(values) if float_type(values) else values, from_pandas=True)
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_floating(array.type):
        # Arrow would write a long id as 1.2e+10.
        whole = pc.and_(pc.equal(pc.floor(array), array), pc.less(pc.abs(array), 2.0**62))
        integers = pc.cast(pc.if_else(whole, array, None), pa.int64(), safe=False)
        array = pc.coalesce(pc.cast(integers, pa.string()), pc.cast(array, pa.string()))
    elif pa.types.is_decimal(array.type):
        texts = pc.cast(array, pa.string())
        powers = pc.match_substring(texts, "E").fill_null(False)
        spelt = pa.array(map(_plain_decimal, array.filter(powers).to_pylist()), pa.string())
        array = pc.replace_substring_regex(
            pc.replace_with_mask(texts, powers, spelt), r"(\.\d*[1-9])0+$|\.0+$", r"\1"
        )
    elif not (pa.types.is_integer(array.type) or array.type in (pa.string(), pa.large_string())):
        typed = values.astype("str") if values.dtype.kind == "M" else values
        array = pa.array(_written(typed.astype(object)), from_pandas=True)
    return pc.cast(array, pa.string()).fill_null("")


def flags(array: pa.Array) -> Bools:
    return np.array(array.fill_null(False), dtype=bool)


def rows_phrase(chosen: Bools) -> str:
    """'row 7', or '12 rows (3, 7, 9, 20 and 8 more)'."""
    rows = np.flatnonzero(chosen) + 1
    if len(rows) == 1:
        return f"row {rows[0]}"
    shown = [*rows[:4], f"{len(rows) - 4:,} more"] if len(rows) > 4 else rows
    return f"{counted(len(rows), 'row')} ({listed(shown)})"
