"""A column as its distinct values, so that each spelling is looked at once however many rows have it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sitefold.arrays import Bools, Ints
from sitefold.errors import counted, listed
from sitefold.files.table import plain
from sitefold.files.text import as_text
from sitefold.notes.data import ColumnNote
from sitefold.notes.note import Note

# In lower case. These never name a category.
MISSING_MARKS = frozenset(
    {"", ".", "?", "na", "n/a", "n.a.", "n.a", "nan", "nat", "null", "(null)", "<na>", "\\n", "(blank)"}
    | {"#n/a", "#na", "#nv", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}
)
DASHES = frozenset({"-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "\N{MINUS SIGN}", "ー", "―"})
# "Unknown" is a fair category of a predictor, but no number, date, outcome or id.
MISSING_WORDS = (
    MISSING_MARKS
    | DASHES
    | {"missing", "unknown", "unk", "not known", "not recorded", "not available", "not applicable"}
    | {"no data", "k.a.", "不明", "欠損", "欠測", "未測定", "未記入"}
)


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
        column = as_text(column)
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    written = pc.utf8_trim_whitespace(_as_text(pd.Series(distinct)))
    odd = pc.or_(pc.invert(pc.ascii_is_printable(written)), pc.match_substring(written, "  "))
    tidied = pa.array(map(plain, written.filter(odd).to_pylist()), pa.string())
    return Cells(codes, pc.replace_with_mask(written, odd, tidied), written)


def _as_text(values: pd.Series) -> pa.Array:
    array = pa.array(values, from_pandas=True)
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_floating(array.type):
        # Arrow would write a long id as 1.2e+10.
        whole = pc.and_(pc.equal(pc.floor(array), array), pc.less(pc.abs(array), 2.0**62))
        integers = pc.cast(pc.if_else(whole, array, None), pa.int64(), safe=False)
        array = pc.coalesce(pc.cast(integers, pa.string()), pc.cast(array, pa.string()))
    elif not (pa.types.is_integer(array.type) or pd.api.types.is_string_dtype(values)):
        array = pa.array(as_text(values), from_pandas=True)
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
