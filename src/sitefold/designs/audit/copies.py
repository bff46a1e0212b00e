"""Rows that are identical in all predictors and the outcome, and whether chance explains them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sitefold.arrays import Floats, Ints

Hashes = NDArray[np.uint64]
_BLOCK = 1 << 15
_MULTIPLIERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def row_hashes(columns: Sequence[Floats | Ints], first: int = 0) -> Hashes:
    """`first` numbers the columns, so that hashes of other columns can be added to these."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for start in range(0, len(hashes), _BLOCK):
        for position, column in enumerate(columns, first):
            hashes[start : start + _BLOCK] += hashed(column[start : start + _BLOCK], position)
    return hashes


def identical_classes(hashes: Hashes, blank: Ints) -> Ints | None:
    """A code that identical rows share; None if all rows differ. Each of the `blank` rows has its own."""
    if not _equal_pairs(hashes):
        return None
    classes, distinct = pd.factorize(hashes)
    classes[blank] = len(distinct) + np.arange(len(blank))
    return np.asarray(classes, np.intp)


def beyond_chance(columns: Sequence[Floats | Ints], patient: Ints | None) -> bool:
    """Whether identical rows are far more common than nearly identical ones lead one to expect.

    Classify all pairs of rows by whether they agree in one column and whether they agree in all the
    others. Without copies the two are about independent, however the others are correlated, so three
    cells of that table predict the fourth. Copies are suspected only if no column explains the count.
    """
    parts = [hashed(column, position) for position, column in enumerate(columns)]
    if patient is not None:
        # A patient's own visits may well be alike, and are audited as such.
        kept = np.unique(np.sum(parts, axis=0) + hashed(patient, len(parts)), return_index=True)[1]
        parts = [part[kept] for part in parts]
    whole = np.sum(parts, axis=0, dtype=np.uint64)
    pairs, identical = len(whole) * (len(whole) - 1) // 2, _equal_pairs(whole)
    agreeing = [_equal_pairs(part) for part in parts]
    if not identical or min(agreeing) > pairs / 5:
        return False
    for part, agree in zip(parts, agreeing, strict=True):
        if agree < pairs * 0.7:
            nearly = _equal_pairs(whole - part) - identical
            expected = nearly * (agree - identical) / max(pairs - agree - nearly, 1)
            if identical < 3 * (expected + np.sqrt(expected)):
                return False
    return True


def hashed(values: Floats | Ints, position: int) -> Hashes:
    """SplitMix64 of each value and its column. Sums of these hash rows, and a column can be taken out."""
    plain = values + 0.0  # -0.0 becomes 0.0
    plain[np.isnan(plain)] = np.nan  # NaN has many bit patterns
    bits = plain.view(np.uint64)
    bits += np.uint64((position + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for multiplier in _MULTIPLIERS:
        bits ^= bits >> np.uint64(31)
        bits *= multiplier
    bits ^= bits >> np.uint64(31)
    return bits


def _equal_pairs(hashes: Hashes) -> int:
    ordered = np.sort(hashes)
    repeats = np.flatnonzero(ordered[1:] == ordered[:-1])
    runs = np.diff(np.flatnonzero(np.diff(repeats, prepend=-2) > 1), append=len(repeats))
    return int(runs @ (runs + 1)) // 2
