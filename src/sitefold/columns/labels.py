"""Categories and ids: one label for all the spellings of it, in an order that no row order changes."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sitefold.arrays import Bools, Ints
from sitefold.columns.cells import Cells, cells_of, flags, rows_phrase, text_of
from sitefold.columns.numbers import as_number
from sitefold.columns.precision import rounded_id, too_long_for_its_type
from sitefold.columns.spellings import label_keys, match_labels, natural_order, without_zero_decimals
from sitefold.errors import InputError, counted, listed
from sitefold.files.missing import DASHES, MISSING_MARKS, MISSING_WORDS
from sitefold.files.table import Table, plain
from sitefold.notes.data import ColumnNote
from sitefold.notes.note import Note

MOST_LEVELS = 50_000
_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1[/;_-]?)+|([a-z]{1,3})[/|]?\2")
Role = Literal["predictor", "outcome", "site", "patient"]


class Ids(Sequence[str]):
    """Labels that become Python strings only when asked for, as there may be millions."""

    def __init__(self, texts: pa.Array) -> None:
        self.texts = texts

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: Any) -> Any:
        return self.texts[index].to_pylist() if isinstance(index, slice) else self.texts[index].as_py()

    def __iter__(self) -> Iterator[str]:
        yield from self.texts.to_pylist()


@dataclass(frozen=True)
class Categories:
    """Row i is `levels[codes[i]]`, or missing where the code is -1. `notes` say what was merged."""

    codes: Ints
    levels: Sequence[str]
    notes: tuple[Note, ...] = ()
    ordered: bool = False  # declared so, as a factor of R or a categorical of pandas can be

    @property
    def missing(self) -> Bools:
        return self.codes < 0

    def take(self, rows: Bools) -> Categories:
        """These rows, and only the levels that they use."""
        codes = self.codes[rows]
        used = np.bincount(codes + 1, minlength=len(self.levels) + 1)[1:] > 0
        renumbered = np.append(np.cumsum(used) - 1, -1)[codes]
        if isinstance(self.levels, Ids):
            return replace(self, codes=renumbered, levels=Ids(self.levels.texts.filter(used)))
        return replace(self, codes=renumbered, levels=tuple(compress(self.levels, used)))


def read_labels(
    table: Table, name: str, *, levels: Sequence[str] = (), role: Role = "site", stored: Cells | None = None
) -> Categories:
    """A column as labels. Spellings that differ only in case or spaces are one label, spelt as is commonest.

    `levels` are labels met before, such as a saved model's. Their spelling is used where the data mean them.
    `stored` are the column's cells, if they are at hand.
    """
    column = table.column(name)
    stored = stored or cells_of(column)
    cells = _with_value_labels(stored, table, name, levels)
    missing = _missing(cells, table, name, role, levels) | _declared(stored, table, name, role)
    notes = [] if role == "patient" else cells.missing_notes(name, missing)

    present = np.flatnonzero(~missing)
    texts = cells.texts.take(present)
    if role in ("site", "patient"):
        _check_digits(texts, table, name, role)
    keys = label_keys(texts)
    if role in ("predictor", "outcome"):
        keys = pc.if_else(cells.among(DASHES)[present], "-", keys)
    if role == "predictor" and len(texts) <= 2 * MOST_LEVELS:
        keys = pc.if_else(_case_tells_apart(texts, keys, levels), without_zero_decimals(texts), keys)
    keys = pc.dictionary_encode(keys)
    if role == "predictor" and len(keys.dictionary) > MOST_LEVELS:
        raise InputError(
            f"{table.where(name)} has {len(keys.dictionary):,} categories, and a predictor can have at most "
            f"{MOST_LEVELS:,}. If it is an id or free text, leave it out; otherwise group its values."
        )
    label = np.asarray(keys.indices, dtype=np.intp)
    commonest = present
    if len(keys.dictionary) < len(present):
        alphabetical = np.asarray(pc.rank(cells.written.take(present), tiebreaker="dense"))
        by_use = np.lexsort((alphabetical, -cells.counts[present], label))
        commonest = present[by_use[np.searchsorted(label[by_use], np.arange(len(keys.dictionary)))]]
        merged = _some(cells.written.take(commonest[np.bincount(label) > 1]), role)
        notes.append(ColumnNote.SPELLINGS_MERGED(column=name, labels=merged))
    spellings = without_zero_decimals(cells.written.take(commonest))

    ordered: Sequence[str]
    if role == "patient":
        # Shorter first is numeric order for whole numbers, and needs no Python loop.
        by = pa.table({"length": pc.binary_length(keys.dictionary), "text": keys.dictionary})
        order = np.asarray(pc.sort_indices(by, [("length", "ascending"), ("text", "ascending")]), np.intp)
        ordered = Ids(spellings.take(order))
    else:
        order = _level_order(column, stored, commonest)
        ordered = tuple(spellings.take(order).to_pylist())
    code_of_text = np.full(len(missing), -1, np.intp)
    code_of_text[present] = np.argsort(order)[label]
    graded = isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)
    found = Categories(code_of_text[cells.codes], ordered, tuple(notes), graded)
    return _respelt(found, name, role, levels) if levels else found


def read_ids(table: Table, name: str, role: Role, needed: Bools | bool = True) -> Categories:
    """Site or patient ids, which no row that is `needed` may lack."""
    if role == "patient" and not table.missing_codes(name, shared=False):
        numbers = _whole_numbers(table.column(name))
        if numbers is not None:
            codes, distinct = pd.factorize(numbers, sort=True)
            texts = pc.cast(pa.array(distinct), pa.string())
            if len(distinct) and distinct[-1] >= 10**15:
                _check_digits(texts, table, name, role)
            return Categories(codes, Ids(texts))
    ids = read_labels(table, name, role=role)
    if (missing := ids.missing & needed).any():
        raise InputError(
            f"{table.where(name)} has a missing {role} id in {rows_phrase(missing)}. A row must belong to a "
            f"{role}: fill in the id, or remove the row. (An empty cell, NA, None, '-' and the like count as "
            f"missing; if that is a real {role}'s name, spell it out.)"
        )
    texts = ids.levels.texts if isinstance(ids.levels, Ids) else pa.array(ids.levels, pa.string())
    if pc.any(pc.starts_with(texts, "0")).as_py():
        alike = len(texts) - len(pc.unique(pc.ascii_ltrim(texts, "0")))
        if alike:
            note = ColumnNote.PADDED_IDS(column=name, cases=alike)
            return replace(ids, notes=(*ids.notes, note))
    return ids


def _check_digits(ids: pa.Array, table: Table, name: str, role: Role) -> None:
    """Ids that were rounded make one patient of several."""
    column = table.column(name)
    # One id in ten ends in a zero by chance, but a hundred rows are seldom of one or two patients.
    example = rounded_id(ids, fewest=1 if role == "patient" and len(column) >= 100 and len(ids) < 3 else 3)
    if example or too_long_for_its_type(column):
        raise InputError(
            f"{table.where(name)} has ids such as {example or max(ids.to_pylist(), key=len)!r}, which have lost "
            "their last digits: a spreadsheet keeps 15, and a single-precision number 7. Export the data "
            "again, with the ids as text."
        )


def _whole_numbers(column: pd.Series) -> Ints | None:
    """Ids that are all plain whole numbers, each of which has one spelling: much quicker than text."""
    if (texts := text_of(column)) is not None and not texts.null_count:
        padded = pc.and_(pc.starts_with(texts, "0"), pc.not_equal(texts, "0"))
        short = pc.less(pc.binary_length(texts), 19)
        if pc.all(pc.and_not(pc.and_(pc.ascii_is_decimal(texts), short), padded)).as_py():
            return np.asarray(pc.cast(texts, pa.int64()))
    return column.to_numpy(np.intp) if column.dtype.kind == "i" and not column.hasnans else None


def _some(labels: pa.Array, role: Role) -> str:
    """For a note, which never names a patient."""
    return counted(len(labels), "id") if role == "patient" else listed(map(repr, labels.to_pylist()))


def _respelt(found: Categories, name: str, role: Role, known: Sequence[str]) -> Categories:
    """A spreadsheet turns site 007 into 7; but beside a 007 of its own, 7 is another site."""
    levels, taken, changed = list(found.levels), set(found.levels), []
    dashes = [label for label in known if plain(label) in DASHES]
    for i, match in enumerate(match_labels(levels, known)):
        match = dashes[0] if dashes and plain(levels[i]) in DASHES else match
        if match is not None and match not in taken:
            levels[i] = match
            taken.add(match)
            changed.append(match)
    note = ColumnNote.RESPELT(column=name, labels=_some(pa.array(changed, pa.string()), role))
    return Categories(found.codes, tuple(levels), found.notes + (note,) * bool(changed))


def _with_value_labels(cells: Cells, table: Table, name: str, known: Sequence[str]) -> Cells:
    labels = table.value_labels.get(table.find(name))
    if not labels:
        return cells
    codes = cells.texts.to_pylist()
    by_code: dict[object, str] = {code: plain(label) for code, label in labels.items()}
    texts = [by_code.get(code) or by_code.get(as_number(code)) or code for code in codes]
    # Two codes with one label are still two things, such as two hospitals called St Mary's.
    uses = Counter(label.lower() for label in by_code.values() if label.lower() not in MISSING_WORDS)
    texts = [
        f"{text} ({code})" if uses[text.lower()] > 1 else text
        for text, code in zip(texts, codes, strict=True)
    ]
    if len(set(codes) & set(known)) > len(set(texts) & set(known)):
        return cells
    array = pa.array(texts, pa.string())
    return Cells(cells.codes, array, array)


def _missing(cells: Cells, table: Table, name: str, role: Role, known: Sequence[str]) -> Bools:
    words = MISSING_MARKS | DASHES if role == "predictor" else MISSING_WORDS
    if role in ("site", "patient"):
        words |= {"none"}
    elif _dash_is_a_label(cells, role, known):
        words -= DASHES
    declared = {plain(code).lower() for code in table.missing_codes(name) if as_number(code) is None}
    return cells.among(words | declared)


def _dash_is_a_label(cells: Cells, role: Role, known: Sequence[str]) -> bool:
    """It is beside '+', '2+' or '○', and where a predictor would otherwise have a single value."""
    if not cells.among(DASHES).any():
        return False
    others = pa.concat_arrays(
        [cells.texts.filter(~cells.among(MISSING_WORDS)), pa.array(map(plain, known), pa.string())]
    )
    plus = flags(pc.match_substring_regex(others, r"^\(?\d?\++\)?$")).any()
    if role == "predictor" and known:
        return bool(plus) or not DASHES.isdisjoint(map(plain, known))
    signs = len(others) > 0 and not flags(pc.match_substring_regex(others, r"[\pL\d]")).any()
    keys = pc.unique(label_keys(others)).to_pylist()
    alone = len(keys) == 1 and not (_GENOTYPE.fullmatch(keys[0]) and len(others) > 1)
    return bool(plus) or signs or (role == "predictor" and alone)


def _declared(cells: Cells, table: Table, name: str, role: Role) -> Bools:
    """Numeric codes for missing. Patient 99 exists, so an id column needs a code of its own."""
    codes = table.missing_codes(name, shared=role in ("predictor", "outcome"))
    numbers = {as_number(code) for code in codes} - {None}
    if not numbers:
        return np.zeros(len(cells.texts), bool)
    return np.array([as_number(text) in numbers for text in cells.texts.to_pylist()], dtype=bool)


def _case_tells_apart(texts: pa.Array, keys: pa.Array, known: Sequence[str]) -> Bools:
    """Which texts are no misspellings: genotypes AA, Aa and aa, or all where nothing else would be left."""
    if known:
        uses = Counter(label_keys(pa.array(map(plain, known), pa.string())).to_pylist())
        return np.array([uses[key] > 1 for key in keys.to_pylist()], dtype=bool)
    spellings: dict[str, set[str]] = {}
    for text, key in zip(texts.to_pylist(), keys.to_pylist(), strict=True):
        spellings.setdefault(key, set()).add(text)
    n_labels = len(set(spellings) - set(label_keys(pa.array(MISSING_WORDS, pa.string())).to_pylist()))

    def is_genotype(key: str) -> bool:
        if not _GENOTYPE.fullmatch(key):
            return False
        mixed = any(not (text.islower() or text.isupper()) for text in spellings[key])
        return n_labels == 1 or (mixed and (n_labels == 2 or len(spellings[key]) > 2))

    apart = {key for key in spellings if len(spellings) == 1 or is_genotype(key)}
    return np.array([key in apart for key in keys.to_pylist()], dtype=bool)


def _level_order(column: pd.Series, stored: Cells, chosen: Ints) -> Ints:
    """Of the chosen texts: a categorical's own order, or else the natural order of what is stored."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        own = np.empty(len(stored.texts), np.intp)
        own[stored.codes] = column.cat.codes.to_numpy()
        return np.argsort(own[chosen])
    keys = [natural_order(text) for text in stored.texts.take(chosen).to_pylist()]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), dtype=np.intp)
