"""A table of input, whatever it was read from."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sitefold.errors import InputError, choices, option
from sitefold.files.sources import ColumnSource
from sitefold.files.text import with_text_typed
from sitefold.notes.data import FileNote
from sitefold.notes.note import Note
from sitefold.options.data import Reading

WIDE = 50
"""Past this many columns, handling them together repays its cost."""
_HASHED_CELLS = 1 << 17
# Marks that begin no word, and runs of signs with no word in them.
_GARBLED = (
    r"[\x{201a}ƒ†‡\x{2c6}‰\x{2039}•\x{2dc}\x{203a}][@-\x{2122}]|^[¡-ß]{2,}$"
    r"|^(?:.*[^A-Za-z ])?[Œ-ž\x{2014}-\x{2026}™][@-\x{2122}](?:[^A-Za-zà-ÿ]|$)|^\x{2013}[@-\x{2122}](?:[^A-Za-z]|$)"
)


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Columns as they are stored. Text stays text until a column's role says how to read it.

    `value_labels` holds the labels of a statistics package's codes, and `labels` those of its columns.
    `decimal` is the mark that the file is known to use, and "?" where it may be either.
    """

    columns: ColumnSource
    path: Path | None = None
    options: Reading = field(default_factory=Reading)
    notes: list[Note] = field(default_factory=list)
    value_labels: Mapping[str, Mapping[float | str, str]] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    decimal: str | None = None

    def __len__(self) -> int:
        return self.columns.n_rows

    def __repr__(self) -> str:
        return f"Table({self.name!r}, {len(self):,} rows, {len(self.columns):,} columns)"

    @property
    def name(self) -> str:
        return self.path.name if self.path else "the data"

    @property
    def frame(self) -> pd.DataFrame:
        """Every column at once. Prefer `column`, which reads no more of a Parquet file than it needs."""
        return pd.DataFrame(dict(self.columns), copy=False)

    def __contains__(self, name: str) -> bool:
        return bool(self._matches(name))

    def _matches(self, name: str) -> list[str]:
        if name in self.columns:
            return [name]
        return self._by_key.get(name_key(name), [])

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.columns:
            found.setdefault(name_key(name), []).append(name)
        return found

    def elements(self, name: str) -> list[str]:
        """The column, as `find` spells it; or, if it holds arrays, the column of each element."""
        return self.columns.arrays.get(name) or [self.find(name)]

    def find(self, name: str) -> str:
        """The table's spelling of a column name, which may differ in case, spacing and character width."""
        matches = self._matches(name)
        if name in self.columns.arrays and not matches:
            raise InputError(
                f"{self.where(name)} holds arrays. Use it whole as a predictor, or name an element, {name}.0."
            )
        if not matches:
            doubt = "" if all(map(str.isascii, self.columns)) else self.encoding_doubt
            raise InputError(
                f"There is no column {name!r} in {self.name}. {choices(name, self.columns)}{doubt}"
            )
        if len(matches) > 1 or matches[0] in self.columns.repeated:
            raise InputError(f"Several columns of {self.name} are called {name!r}. Rename all but one.")
        return matches[0]

    def column(self, name: str) -> pd.Series:
        column = with_text_typed(self.columns[self.find(name)])
        if self.encoding_doubt:
            texts = pc.unique(pa.array(column))
            if len(garbled := texts.filter(pc.match_substring_regex(texts, _GARBLED))):
                raise InputError(
                    f"{self.where(name)} has garbled text, such as {garbled[0].as_py()!r}.{self.encoding_doubt}"
                )
        return column

    @property
    def encoding_doubt(self) -> str:
        """The end of a message about text that makes no sense, if the file's encoding was a guess."""
        for note in self.notes:
            if note.code == FileNote.ENCODING.code:
                return (
                    f" The file was read as {note.values['encoding']}, which is a guess: name its encoding "
                    f"with {option('encoding')}, such as cp932 or cp1252."
                )
        return ""

    def where(self, name: str) -> str:
        """The start of a message about a column."""
        return f"Column {name!r} of {self.name}"

    def missing_codes(self, name: str, *, shared: bool = True) -> list[str]:
        """The codes declared as missing for this column and, if `shared`, for every column."""
        codes = []
        for declared in self.options.na:
            column, code = split_code(declared)
            if (shared and column is None) or (column and self.find(column) == self.find(name)):
                codes.append(code)
        return codes

    def sha256(self) -> str:
        """A digest of the file's bytes, or of a frame's names and values."""
        if self.path:
            return file_sha256(self.path)
        digest, names = hashlib.sha256(), list(self.columns)
        step = _HASHED_CELLS // len(self) + 1
        for start in range(0, len(names), step):
            hashes: dict[str, Any] = {}
            for own, cells in self.columns.batches(names[start : start + step]) if len(names) > WIDE else ():
                if isinstance(cells, np.ndarray):
                    hashes.update(
                        zip(own, pd.util.hash_array(cells.ravel()).reshape(cells.shape), strict=True)
                    )
            for name in names[start : start + step]:
                digest.update(name.encode())
                digest.update(hashes[name].data if name in hashes else _hashed(self.columns[name]))
        return digest.hexdigest()


def _hashed(column: pd.Series) -> memoryview:
    values = column.astype("str") if column.dtype == object else column
    return pd.util.hash_pandas_object(values, index=False).to_numpy().data


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def split_code(declared: str) -> tuple[str | None, str]:
    """'chol=0' as ('chol', '0'); '99' and '<=5' as codes of no particular column."""
    column, _, code = declared.rpartition("=")
    return (column, code) if column.strip("<>= ") else (None, declared)


_INVISIBLE = dict.fromkeys([0, 0xAD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF])
_OTHER_WIDTHS = re.compile("[\uff01-\uffef]+")


def plain(text: str) -> str:
    """Text with single spaces, composed accents, ordinary character widths and nothing invisible."""
    # NFKC throughout would also turn a 12 with a raised footnote mark into 121.
    text = _OTHER_WIDTHS.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def name_key(name: str) -> str:
    """What all spellings of a column name have in common: 'ECG date' is ecg_date."""
    if name.isascii() and name.isprintable():
        return " ".join(name.replace("_", " ").split()).lower()
    return plain(unicodedata.normalize("NFKC", name).replace("_", " ")).casefold()
