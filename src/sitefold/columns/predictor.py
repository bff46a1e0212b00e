"""Whether a predictor holds numbers or categories."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sitefold.columns.cells import cells_of, rows_phrase
from sitefold.columns.labels import Categories, read_labels
from sitefold.columns.numbers import Numbers, read_numbers, try_numbers
from sitefold.columns.times import looks_dated
from sitefold.errors import InputError, listed, option
from sitefold.files.missing import DASHES
from sitefold.files.table import Table


def read_predictor(
    table: Table, name: str, *, categorical: bool | None = None, levels: Sequence[str] = ()
) -> Numbers | Categories:
    """A predictor as numbers or as categories: as `categorical` says, or else as its content does.

    Numbers with stray text among them are refused, not taken for categories. Codes are categories if
    each has a value label. `levels` are those of a saved model, whose spelling is then used.
    """
    if categorical is False:
        return read_numbers(table, name)
    if categorical or levels or isinstance(table.column(name).dtype, pd.CategoricalDtype):
        return read_labels(table, name, levels=levels, role="predictor")
    found = try_numbers(table, name)
    if isinstance(found, Numbers):
        if all_labelled(table, name, found) or _is_ticked(table, name, found):
            return read_labels(table, name, role="predictor")
        _check_codes(table, name, found)
        return found
    if looks_dated(found.cells):
        raise InputError(
            f"{table.where(name)} holds dates, which cannot be a predictor as they are. Derive a number "
            f"from them, such as an age, or write C({name}) to make each date a category."
        )
    if found.mostly_numbers:
        raise found.refusal(table, name, f" If it holds categories, write C({name}) in the formula.")
    return read_labels(table, name, role="predictor", stored=found.cells)


def _is_ticked(table: Table, name: str, numbers: Numbers) -> bool:
    """1 and '-': with the dash as missing, a constant would be left."""
    if not numbers.notes or not ((numbers.values == 1) | numbers.missing).all():
        return False
    cells = cells_of(table.column(name))
    dashes = cells.counts[cells.among(DASHES)].sum()
    return bool(dashes > numbers.missing.sum() / 2) and DASHES.isdisjoint(table.missing_codes(name))


def _check_codes(table: Table, name: str, numbers: Numbers) -> None:
    """A stray 9 beside the labelled codes 1, 2 and 3 must not turn categories into a scale."""
    codes = [code for code in table.value_labels.get(table.find(name), {}) if not isinstance(code, str)]
    if not codes:
        return
    labelled = np.isin(numbers.values, codes)
    unlabelled = ~labelled & ~numbers.missing
    seen, strays = np.unique(numbers.values[labelled]), np.unique(numbers.values[unlabelled])
    if len(seen) > 1 and len(strays) <= 2 and not ((strays > seen[0]) & (strays < seen[-1])).any():
        raise InputError(
            f"{table.where(name)} holds labelled codes, but {listed(f'{code:g}' for code in strays)} without a "
            f"label in {rows_phrase(unlabelled)}. Declare a code for missing with {option('na')}, or write "
            f"C({name}) for categories or I({name}) for numbers."
        )


def all_labelled(table: Table, name: str, numbers: Numbers) -> bool:
    """Whether the numbers are codes. A scale with only its ends labelled is still a scale."""
    codes = [code for code in table.value_labels.get(table.find(name), {}) if not isinstance(code, str)]
    return bool(codes) and bool((np.isin(numbers.values, codes) | numbers.missing).all())
