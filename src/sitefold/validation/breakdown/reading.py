"""From `--subgroup` to a group for every row."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from sitefold.arrays import Floats
from sitefold.columns.labels import Categories
from sitefold.columns.numbers import Numbers, as_number
from sitefold.errors import InputError, option
from sitefold.study.study import Study

MISSING = "(missing)"
MOST_GROUPS, _MOST_CODES = 100, 20


def read_subgroups(study: Study, asked: Sequence[str]) -> dict[str, Categories]:
    """By column. Rows without a value are a group, so every row has one."""
    found: dict[str, Categories] = {}
    for text in dict.fromkeys(asked):
        name, colon, cuts = text.rpartition(":")
        if text in study.table or not colon:
            name, cuts = text, ""
        column = study.grouping(name, banded=name != text)
        if isinstance(column, Numbers):
            column = _as_codes(name, column.values) if name == text else _banded(text, column.values, cuts)
        if len(column.levels) > MOST_GROUPS:
            raise InputError(
                f"{name!r} has {len(column.levels):,} values, and a {option('subgroup')} can have at most "
                f"{MOST_GROUPS}. Group its values first."
            )
        codes = np.where(column.missing, len(column.levels), column.codes)
        found[text if name in found else name] = Categories(codes, (*column.levels, MISSING)).take(codes >= 0)
    return found


def _as_codes(name: str, values: Floats) -> Categories:
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) > _MOST_CODES:
        cuts = dict.fromkeys(f"{float(f'{cut:.2g}'):g}" for cut in np.nanquantile(values, [1 / 3, 2 / 3]))
        raise InputError(
            f"{name!r} holds {len(distinct):,} different numbers. Say where to cut it into bands, as in "
            f"--subgroup {name + ':' + ','.join(cuts)!r}."
        )
    codes = np.where(np.isnan(values), -1, np.searchsorted(distinct, values))
    return Categories(codes, [f"{value:.15g}" for value in distinct])


def _banded(text: str, values: Floats, written: str) -> Categories:
    cuts = [cut for each in written.split(",") if (cut := as_number(each.strip())) is not None]
    if len(cuts) <= written.count(",") or not np.isfinite(cuts).all() or (np.diff(cuts) <= 0).any():
        raise InputError(
            f"{option('subgroup')} is {text!r}. After the colon give rising numbers, as in age:50,65."
        )
    ends = [f"{cut:.15g}" for cut in cuts]
    levels = [f"under {ends[0]}", *(f"{a} to under {b}" for a, b in pairwise(ends)), f"{ends[-1]} and over"]
    return Categories(np.where(np.isnan(values), -1, np.searchsorted(cuts, values, "right")), levels)
