"""Reading together the columns of plain numbers. Any that needs a closer look is left to `read_predictor`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
import pyarrow as pa

from sitefold.arrays import Floats
from sitefold.columns.block import MOST_ROWS, NumberBlock
from sitefold.columns.numbers import as_number, converted
from sitefold.columns.precision import as_typed, fits_in
from sitefold.errors import listed
from sitefold.files.missing import MISSING_WORDS
from sitefold.files.sources import Batch
from sitefold.files.table import WIDE, Table, plain, split_code
from sitefold.notes.data import ColumnNote
from sitefold.notes.note import Note


def read_plain(table: Table, names: Sequence[str]) -> tuple[NumberBlock, list[Note]]:
    """Some of these columns, as `read_predictor` would read them; none, if they are few or long."""
    if len(names) <= WIDE or len(table) > MOST_ROWS:
        return NumberBlock([], np.empty((0, len(table)))), []
    declared = list(map(split_code, table.options.na))
    special = {
        *table.value_labels,
        *table.columns.repeated,
        *(table.find(name) for name, _ in declared if name),
    }
    codes = [code for name, code in declared if name is None]
    missing = MISSING_WORDS | {plain(code).lower() for code in codes}
    odd = [np.inf, -np.inf, *(code for code in map(as_number, codes) if code is not None)]

    cells, read, words = np.empty((len(names), len(table))), list[str](), Counter[str]()
    for batch in table.columns.batches(
        [name for name in names if name in table.columns and name not in special]
    ):
        for own, values, used in _as_numbers(batch, table.decimal, missing):
            # 1 beside dashes may be a ticked box.
            doubtful = np.isin(values, odd).any(axis=1) | (bool(used) & ~(np.abs(values - 1) > 0).any(axis=1))
            if doubtful.any() and used:
                continue
            kept = cells[len(read) : len(read) + np.count_nonzero(~doubtful)]
            np.compress(~doubtful, values, axis=0, out=kept)
            if len(single := np.flatnonzero(fits_in(kept[:, :8]))) and len(
                single := single[fits_in(kept[single])]
            ):
                kept[single] = as_typed(kept[single].ravel()).reshape(len(single), -1)
            read += compress(own, ~doubtful)
            words += used
    note = ColumnNote.MANY_READ_AS_MISSING(spellings=listed(map(repr, sorted(words))), cells=words.total())
    return NumberBlock(read, cells[: len(read)]), [note] * bool(words)


def _as_numbers(
    batch: Batch, decimal: str | None, missing: frozenset[str]
) -> Iterator[tuple[list[str], Floats, Counter[str]]]:
    """With the words that were read as missing. A batch with other text is halved, to find the columns without."""
    names, cells = batch
    if isinstance(cells, np.ndarray):
        if cells.dtype != np.float16:
            yield names, cells.astype(np.float64, copy=False), Counter()
        return
    try:
        values, words = converted(cells, decimal, missing)
    except ValueError, pa.ArrowNotImplementedError:
        half = len(names) // 2
        middle = len(cells) // len(names) * half
        for part in [(names[:half], cells[:middle]), (names[half:], cells[middle:])] if half else ():
            yield from _as_numbers(part, decimal, missing)
    else:
        yield names, values.reshape(len(names), -1), words
