"""Numbers as people write them: decimal commas, thousands marks, percentages and words for missing."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sitefold.arrays import Bools, Floats
from sitefold.columns.cells import Cells, cells_of, flags, rows_phrase, text_of
from sitefold.columns.precision import as_typed, floats_of
from sitefold.errors import InputError, listed, option
from sitefold.files.missing import MISSING_WORDS
from sitefold.files.table import Table, plain
from sitefold.notes.data import ColumnNote
from sitefold.notes.note import Note

TRUE = frozenset({"true", "wahr", "vrai", "verdadero", "vero"})
FALSE = frozenset({"false", "falsch", "faux", "falso"})
# Such as "<5" and "63 kg".
_NUMBER_WITH_TEXT = r"^\D{0,2} ?[-+]?\d[\d.,]* ?\D{0,12}$"
_BOUND = r"(?i)^[<>≤≥≦≧]|^(?:less than|below|under|above|over) ?[-+.,]?\d|\d ?(?:未満|以下|以上)$"
# Steps of a scale that are no single number: "1/2", "3-5", "2b" and "4+".
_GRADE = re.compile(r"(\d{1,3})(?: ?(?:[-/~\N{EN DASH}\N{WAVE DASH}]|to|or) ?(\d{1,3})| ?[a-cA-C+])")
_ELAPSED = (
    r"^(?:(?P<days>-?\d{1,6}) days?,? \+?)?(?P<sign>-?)(?P<hours>\d{1,7}):(?P<minutes>[0-5]\d)"
    r":(?P<seconds>[0-5]\d(?:\.\d+)?)$"
)
_MOST_NUMBERED_CATEGORIES = 12
_BATCH_ROWS = 1 << 16


@dataclass(frozen=True)
class Numbers:
    """A number for each row, NaN where it is missing. `notes` say what was not read at face value.

    Durations are the only numbers whose unit is known, and are `in_days`.
    """

    values: Floats
    notes: tuple[Note, ...] = ()
    in_days: bool = False

    @property
    def missing(self) -> Bools:
        return np.isnan(self.values)

    def take(self, rows: Bools) -> Numbers:
        return Numbers(self.values[rows], self.notes, self.in_days)


@dataclass(frozen=True)
class Text:
    """A column that is not all numbers: `stray` marks the texts that are neither numbers nor missing."""

    cells: Cells
    numeric: Bools
    stray: Bools

    @property
    def mostly_numbers(self) -> bool:
        """Whether this is a column of numbers with something wrong in it, rather than one of categories."""
        cells, counts = self.cells, self.cells.counts
        n_numbers, n_strays = int(self.numeric.sum()), int(self.stray.sum())
        if self._is_scale():
            return False
        if counts[self.numeric].sum() >= counts[self.stray].sum():
            return True
        # However many rows lie below a limit of detection, or say 'negative', the rest were measured.
        with_unit = cells.matching(r"^\d+[.,]\d+ ?\pL\D*$")
        if (n_numbers or with_unit.sum() > 1) and (cells.matching(_BOUND) & self.stray).any():
            return True
        fractional = (cells.matching(r"[.,]\d*[1-9]") & self.numeric).any()
        if n_numbers > n_strays or (
            fractional and (n_strays <= 2 or not cells.matching(r"\d")[self.stray].any())
        ):
            return True
        alike = cells.matching(_NUMBER_WITH_TEXT) & ~cells.matching(r"^\pL")
        return bool(alike.sum() > max(_MOST_NUMBERED_CATEGORIES, len(counts) / 2))

    def _is_scale(self) -> bool:
        """A few whole numbers, and grades such as '1/2' or '2b' that stand between them, not for one of them."""
        if (self.numeric | self.stray).sum() > 2 * _MOST_NUMBERED_CATEGORIES:
            return False
        numbers = [as_number(text) for text in self.cells.texts.filter(self.numeric).to_pylist()]
        others = self.cells.texts.filter(self.stray & ~self.cells.matching(_BOUND)).to_pylist()
        grades = [grade for text in others if (grade := _GRADE.fullmatch(text))]
        spans = [range(int(grade[1]), int(grade[2] or grade[1]) + 1) for grade in grades]
        return (
            0 < len(grades) == len(others)
            and len(numbers) <= _MOST_NUMBERED_CATEGORIES
            and all(number is not None and number.is_integer() for number in numbers)
            and all(span and not any(number in span for number in numbers) for span in spans)
        )

    def refusal(self, table: Table, name: str, other_remedy: str = "") -> InputError:
        first = self.cells.texts.filter(self.stray)[0].as_py()
        return InputError(
            f"{table.where(name)} should hold numbers, but has {self.cells.located(self.stray)}. "
            f"Correct the data, or declare a code for missing with {option('na')}, as in "
            f"--na {f'{name}={first}'!r}.{other_remedy}" + ("" if first.isascii() else table.encoding_doubt)
        )


def read_numbers(table: Table, name: str) -> Numbers:
    """A column that must hold numbers."""
    found = try_numbers(table, name)
    if isinstance(found, Text):
        raise found.refusal(table, name)
    return found


def try_numbers(table: Table, name: str) -> Numbers | Text:
    """The column as numbers if all of it is numbers or missing."""
    column = table.column(name)
    codes = table.missing_codes(name)
    words = MISSING_WORDS | {plain(code).lower() for code in codes}
    found = _quick_numbers(column, table, name, words) or _written_numbers(
        cells_of(column), table, name, words
    )
    if isinstance(found, Text):
        return found
    values, notes = found.values, found.notes
    labels = table.value_labels.get(table.find(name), {})
    codes += [str(code) for code, label in labels.items() if plain(label).lower() in words]
    if declared := [code for code in map(as_number, codes) if code is not None]:
        coded = np.isin(values, declared)
        if coded.any():
            spellings = listed(f"{code:g}" for code in np.unique(values[coded]))
            notes += (ColumnNote.READ_AS_MISSING(column=name, spellings=spellings, rows=coded.sum()),)
            values = np.where(coded, np.nan, values)
    if (infinite := np.isinf(values)).any():
        raise InputError(
            f"{table.where(name)} has an infinite value in {rows_phrase(infinite)}. "
            f"Correct the data, or declare it missing with {option('na')}, as in --na inf."
        )
    return Numbers(values, notes, found.in_days)


def as_number(text: str) -> float | None:
    """A single code or label as a number, if it is one."""
    if re.fullmatch(r"[-+]?((\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?|inf)", text.strip(), re.IGNORECASE):
        return float(text.replace(",", "."))
    return None


def _quick_numbers(column: pd.Series, table: Table, name: str, missing: frozenset[str]) -> Numbers | None:
    """A numeric type, or text that Arrow can convert once the words for missing are out."""
    if isinstance(column.dtype, pd.ArrowDtype) and pa.types.is_decimal(column.dtype.pyarrow_dtype):
        # By way of text, as a direct cast may miss the nearest double.
        return Numbers(np.asarray(pc.cast(pc.cast(pa.array(column), pa.string()), pa.float64())))
    if column.dtype.kind in "biuf":
        return Numbers(floats_of(column))
    if column.dtype.kind == "m":
        return Numbers(column.dt.total_seconds().to_numpy(np.float64, na_value=np.nan) / 86_400, in_days=True)
    if (texts := text_of(column)) is None:
        return None
    convert = partial(converted, decimal=table.decimal, missing=missing)
    try:
        convert(texts[:100])  # A cast that fails still works through all its rows.
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            batches = (texts[start : start + _BATCH_ROWS] for start in range(0, len(texts), _BATCH_ROWS))
            values, words = zip(*pool.map(convert, batches), strict=True)
    except ValueError, pa.ArrowNotImplementedError:
        return None
    uses: Counter[str] = sum(words, Counter())
    note = ColumnNote.READ_AS_MISSING(
        column=name, spellings=listed(map(repr, sorted(uses))), rows=uses.total()
    )
    return Numbers(as_typed(np.concatenate(values)), (note,) if uses else ())


def converted(texts: pa.Array, decimal: str | None, missing: frozenset[str]) -> tuple[Floats, Counter[str]]:
    """Plain numbers, and the words for missing among them. Anything else is a ValueError."""
    worded = pc.or_(pc.greater(texts, ":"), pc.or_(pc.equal(texts, "."), pc.equal(texts, "-")))
    words = Counter(
        {use["values"]: use["counts"] for use in pc.value_counts(texts.filter(worded)).to_pylist()}
    )
    if not missing.issuperset(map(str.lower, words)):
        raise ValueError("a word")
    if words:
        texts = pc.if_else(worded, None, texts)
    if decimal in (",", "?") and pc.any(pc.match_substring(texts, ".")).as_py():
        raise ValueError("a point that may separate thousands")
    if decimal == ",":
        texts = pc.replace_substring(texts, ",", ".")
    return np.asarray(pc.cast(texts, pa.float64())), words


def _written_numbers(cells: Cells, table: Table, name: str, words: frozenset[str]) -> Numbers | Text:
    missing = cells.among(words)
    missing |= cells.matching(r"^\.[a-zA-Z]$")  # Stata's and SAS's .a to .z
    texts = pc.replace_substring(cells.texts, "\N{MINUS SIGN}", "-")
    percent = flags(pc.ends_with(texts, "%"))
    all_percent = percent.any() and (percent | missing).all()
    if all_percent:
        texts = pc.utf8_rtrim(texts, "% ")
    with_point, with_comma = _with_mark(texts, ".", ","), _with_mark(texts, ",", ".")
    with_point[cells.among(TRUE)] = with_comma[cells.among(TRUE)] = 1
    with_point[cells.among(FALSE)] = with_comma[cells.among(FALSE)] = 0
    with_point[missing] = with_comma[missing] = np.nan
    point, comma = ~np.isnan(with_point), ~np.isnan(with_comma)
    if (stray := ~(point | comma | missing)).any():
        if not (point | comma).any() and (cells.matching(_ELAPSED) | missing).all():
            days = np.where(missing, np.nan, _elapsed_days(cells.texts))
            return Numbers(days[cells.codes], tuple(cells.missing_notes(name, missing)), in_days=True)
        return Text(cells, point | comma, stray)

    values = np.where(point, with_point, with_comma)
    notes = []
    either = point & comma & (with_point != with_comma)
    seen = [mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()]
    if either.any():
        mark = table.options.decimal or (seen[0] if len(seen) == 1 else "?" if seen else table.decimal)
        if mark is None and not flags(pc.match_substring(texts, ","))[either].any():
            mark = "."
        if mark in (None, "?"):
            raise InputError(
                f"{table.where(name)} has {cells.located(either)}, where the mark could separate decimals "
                f"or thousands. Give the decimal mark, '.' or ',', with {option('decimal')}."
            )
        if mark == ",":
            values[either] = with_comma[either]
        seen.append(str(mark))
    if "," in seen and table.decimal != ",":
        notes.append(ColumnNote.DECIMAL_COMMA(column=name))
    if all_percent:
        values /= 100
        notes.append(ColumnNote.PERCENTAGES(column=name))
    notes += cells.missing_notes(name, missing)
    return Numbers(as_typed(values)[cells.codes], tuple(notes))


def _elapsed_days(texts: pa.Array) -> Floats:
    """From '36:00:00' or '1 days 12:00:00'."""
    parts = pc.extract_regex(texts, _ELAPSED)
    days, hours, minutes, seconds = (
        np.asarray(pc.cast(pc.utf8_lpad(parts.field(name), 1, "0"), pa.float64()))
        for name in ("days", "hours", "minutes", "seconds")
    )
    sign = np.where(flags(pc.equal(parts.field("sign"), "-")), -1, 1)
    elapsed: Floats = (days * 86_400 + sign * (hours * 3600 + minutes * 60 + seconds)) / 86_400
    return elapsed


def _with_mark(texts: pa.Array, decimal: str, thousands: str) -> Floats:
    """Each text's value if `decimal` is the decimal mark, and NaN where it then is no number."""
    separators = f"{thousands} '\N{RIGHT SINGLE QUOTATION MARK}"
    whole = rf"(\d+|[1-9]\d{{0,2}}([{separators}]\d{{3}})+)"
    pattern = rf"^[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?$"
    valid = pc.if_else(pc.match_substring_regex(texts, pattern), texts, None)
    for separator in separators:
        valid = pc.replace_substring(valid, separator, "")
    return np.array(pc.cast(pc.replace_substring(valid, decimal, "."), pa.float64()))
