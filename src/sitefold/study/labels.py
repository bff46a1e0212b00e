"""Categories and ids: one label for all the spellings of it, in an order that no row order changes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sitefold.arrays import Bools, Ints
from sitefold.errors import InputError, counted, listed
from sitefold.files.table import Table, plain
from sitefold.study.cells import (
    DASHES,
    MISSING_MARKS,
    MISSING_WORDS,
    Cells,
    cells_of,
    flags,
    missing_note,
    rows_phrase,
)
from sitefold.study.numbers import as_number

MOST_LEVELS = 1_000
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
        return iter(self.texts.to_pylist())


@dataclass(frozen=True)
class Categories:
    """Row i is `levels[codes[i]]`, or missing where the code is -1. `notes` say what was merged."""

    codes: Ints
    levels: Sequence[str]
    notes: tuple[str, ...] = ()

    @property
    def missing(self) -> Bools:
        return self.codes < 0

    def take(self, rows: Bools) -> "Categories":
        """These rows, and only the levels that they use."""
        codes = self.codes[rows]
        used = np.bincount(codes + 1, minlength=len(self.levels) + 1)[1:] > 0
        renumbered = np.append(np.cumsum(used) - 1, -1)[codes]
        if isinstance(self.levels, Ids):
            return Categories(renumbered, Ids(self.levels.texts.filter(used)), self.notes)
        return Categories(renumbered, tuple(self.levels[i] for i in np.flatnonzero(used)), self.notes)


def read_labels(table: Table, name: str, *, levels: Sequence[str] = (), role: Role = "site") -> Categories:
    """A column as labels. Spellings that differ only in case, spaces or a final '.0' are one label.

    `levels` are labels met before, such as a saved model's. Their spelling is used where the data mean them.
    """
    column = table.column(name)
    stored = cells_of(column)
    cells = _with_value_labels(stored, table, name, levels)
    missing = _missing(cells, table, name, role) | _declared(stored, table, name, role)
    counts = cells.counts
    notes = []
    if role != "patient" and (spelt := missing & ~cells.among(frozenset({""}))).any():
        notes.append(missing_note(name, cells.quoted(spelt), int(counts[spelt].sum())))

    present = np.flatnonzero(~missing)
    texts = _without_zero_decimals(cells.texts.take(present))
    keys = pc.dictionary_encode(pc.utf8_lower(texts))
    if role == "predictor" and _case_tells_apart(texts, len(keys.dictionary), levels):
        keys = pc.dictionary_encode(texts)
    if role == "predictor" and len(keys.dictionary) > MOST_LEVELS:
        raise InputError(
            f"{table.where(name)} has {len(keys.dictionary):,} categories, and a predictor can have at most "
            f"{MOST_LEVELS:,}. If it is an id or free text, leave it out; otherwise group its values."
        )
    label = np.asarray(keys.indices, dtype=np.intp)
    commonest = np.arange(len(texts))
    if len(keys.dictionary) < len(texts):
        alphabetical = np.asarray(pc.rank(texts, tiebreaker="dense"))
        by_use = np.lexsort((alphabetical, -counts[present], label))
        commonest = by_use[np.searchsorted(label[by_use], np.arange(len(keys.dictionary)))]
        notes.append(_merge_note(name, texts.take(commonest).filter(np.bincount(label) > 1), role))
    spellings = texts.take(commonest)

    ordered: Sequence[str]
    if role == "patient":
        # Shorter first is numeric order for whole numbers, and needs no Python loop.
        by = pa.table({"length": pc.binary_length(spellings), "text": keys.dictionary})
        order = np.asarray(pc.sort_indices(by, [("length", "ascending"), ("text", "ascending")]), np.intp)
        ordered = Ids(spellings.take(order))
    else:
        words = spellings.to_pylist()
        ranks = _ranks(column, stored, present[commonest], words, labelled=cells is not stored)
        order = np.array(sorted(range(len(words)), key=ranks.__getitem__), dtype=np.intp)
        ordered = tuple(words[i] for i in order)
    position = np.empty(len(order), np.intp)
    position[order] = np.arange(len(order))
    code_of_text = np.full(len(missing), -1, np.intp)
    code_of_text[present] = position[label]
    found = Categories(code_of_text[cells.codes], ordered, tuple(notes))
    return _respelt(found, levels) if levels else found


def read_ids(table: Table, name: str, role: Role, needed: Bools | bool = True) -> Categories:
    """Site or patient ids, which no row that is `needed` may lack."""
    ids = read_labels(table, name, role=role)
    if (missing := ids.missing & needed).any():
        raise InputError(
            f"{table.where(name)} has a missing {role} id in {rows_phrase(missing)}. A row must belong to a "
            f"{role}: fill in the id, or remove the row. (An empty cell, NA, None, '-' and the like count as "
            f"missing; if that is a real {role}'s name, spell it out.)"
        )
    return ids


def match_label(text: str, known: Sequence[str]) -> str | None:
    """The one known label that a text means: as it is, but for case and spaces, or as the same number."""
    return _Spellings(known).match(text)


class _Spellings:
    def __init__(self, known: Sequence[str]) -> None:
        self.by_key: dict[object, list[str]] = {}
        for label in known:
            for key in self._keys(label):
                self.by_key.setdefault(key, []).append(label)

    @staticmethod
    def _keys(text: str) -> list[object]:
        number = as_number(text)
        exact = number is not None and abs(number) < 2**53
        return [text, ("folded", plain(text).lower()), *([number] if exact else [])]

    def match(self, text: str) -> str | None:
        matches = (self.by_key.get(key, []) for key in self._keys(text))
        return next((labels[0] for labels in matches if len(labels) == 1), None)


def _respelt(found: Categories, known: Sequence[str]) -> Categories:
    """A spreadsheet turns site 007 into 7; but beside a 007 of its own, 7 is another site."""
    spellings, taken = _Spellings(known), set(found.levels)
    levels = []
    for level in found.levels:
        match = spellings.match(level)
        levels.append(level if match is None or match in taken else match)
        taken.add(levels[-1])
    return Categories(found.codes, tuple(levels), found.notes)


def _with_value_labels(cells: Cells, table: Table, name: str, known: Sequence[str]) -> Cells:
    labels = table.value_labels.get(table.find(name))
    if not labels:
        return cells
    codes = cells.texts.to_pylist()
    by_code: dict[object, str] = {code: plain(label) for code, label in labels.items()}
    texts = [by_code.get(code) or by_code.get(as_number(code)) or code for code in codes]
    if sum(code in known for code in codes) > sum(text in known for text in texts):
        return cells
    # Two codes with one label are still two things, such as two hospitals called St Mary's.
    texts = [
        f"{text} ({code})" if texts.count(text) > 1 and text.lower() not in MISSING_WORDS else text
        for text, code in zip(texts, codes, strict=True)
    ]
    return Cells(cells.codes, pa.array(texts, pa.string()))


def _missing(cells: Cells, table: Table, name: str, role: Role) -> Bools:
    words = MISSING_MARKS | DASHES if role == "predictor" else MISSING_WORDS
    if role in ("site", "patient"):
        words |= {"none"}
    elif pc.any(pc.match_substring(cells.texts, "+")).as_py():
        words -= DASHES  # A test result of "-", beside "+".
    declared = {plain(code).lower() for code in table.missing_codes(name) if as_number(code) is None}
    return cells.among(words | declared)


def _declared(cells: Cells, table: Table, name: str, role: Role) -> Bools:
    """Numeric codes for missing. Patient 99 exists, so an id column needs a code of its own."""
    codes = table.missing_codes(name, shared=role in ("predictor", "outcome"))
    numbers = {as_number(code) for code in codes} - {None}
    if not numbers:
        return np.zeros(len(cells.texts), bool)
    return np.array([as_number(text) in numbers for text in cells.texts.to_pylist()], dtype=bool)


def _without_zero_decimals(texts: pa.Array) -> pa.Array:
    ends = flags(pc.ends_with(texts, ".0")) | flags(pc.ends_with(texts, ",0"))
    ends |= flags(pc.ends_with(texts, ".00")) | flags(pc.ends_with(texts, ",00"))
    return pc.replace_substring_regex(texts, r"^(-?\d+)[.,]00?$", r"\1") if ends.any() else texts


def _case_tells_apart(texts: pa.Array, n_folded: int, known: Sequence[str]) -> bool:
    """Genotypes AA, Aa and aa are no misspellings: nothing else would be left of the predictor."""
    if known:
        return len({level.lower() for level in known}) < len(known)
    return n_folded == 1 and len(texts) > 1


def _merge_note(name: str, merged: pa.Array, role: Role) -> str:
    which = counted(len(merged), "id") if role == "patient" else listed(map(repr, merged.to_pylist()))
    return (
        f"In {name!r}, spellings that differ only in case, spaces or a final '.0' were read as one: {which}."
    )


def _ranks(column: pd.Series, stored: Cells, chosen: Ints, words: list[str], *, labelled: bool) -> list[Any]:
    """What to sort labels by: a categorical's own order, the codes behind value labels, or the labels."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        own = np.empty(len(stored.texts), np.intp)
        own[stored.codes] = column.cat.codes
        return list(own[chosen])
    return [_natural(text) for text in (stored.texts.take(chosen).to_pylist() if labelled else words)]


def _natural(text: str) -> tuple[Any, ...]:
    """Numbers by value, then words with 'site 2' before 'site 10'."""
    if (number := as_number(text)) is not None:
        return 0, number, text
    parts = re.split(r"(\d{1,18})", text.lower())
    return 1, [int(part) if i % 2 else part for i, part in enumerate(parts)], text
