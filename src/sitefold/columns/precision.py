"""Numbers that were stored with fewer digits than they are read with."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sitefold.arrays import Floats

_MOST_CHECKED = 200
_SPREADSHEET_DIGITS = 15


def as_typed(values: Floats, stored: type[np.floating] = np.float32) -> Floats:
    """If all of them are single-precision numbers, the decimals that they stand for: 1.3, not 1.29999995.

    Otherwise a creatinine of 1.3 fails `>= 1.3`. The values decide, as the type is lost in many an export.
    """
    with np.errstate(all="ignore"):
        if not (fits_in(values[:100], stored) and fits_in(values, stored)):
            return values
        rows = np.flatnonzero((values != np.floor(values)) & (np.abs(values) > 1e-15))
        if not len(rows):
            return values
        narrow, typed = values[rows].astype(stored), values.copy()
        magnitude = np.floor(np.log10(np.abs(values[rows])))
        for digits in (np.finfo(stored).precision + 1, np.finfo(stored).precision):
            scale = 10.0 ** (digits - 1 - magnitude)
            short = np.round(values[rows] * scale) / scale
            same = short.astype(stored) == narrow
            typed[rows[same]] = short[same]
    return typed


def fits_in(values: Floats, stored: type[np.floating] = np.float32) -> Any:
    """Whether all of a line's values are numbers of that type, to the 15 digits that an export to text keeps."""
    with np.errstate(all="ignore"):
        return ~(np.abs(values.astype(stored) - values) > 1e-14 * np.abs(values)).any(axis=-1)


def float_type(column: pd.Series) -> type[np.floating] | None:
    """How wide the column's floats are, whether NumPy, pandas or Arrow holds them."""
    dtype = column.dtype.categories.dtype if isinstance(column.dtype, pd.CategoricalDtype) else column.dtype
    return np.dtype(getattr(dtype, "numpy_dtype", dtype)).type if dtype.kind == "f" else None  # type: ignore[arg-type]


def floats_of(column: pd.Series) -> Floats:
    """A column of any numeric type as doubles."""
    values: Floats = column.to_numpy(np.float64, na_value=np.nan)
    stored = float_type(column)
    return as_typed(values, np.float16 if stored is np.float16 else np.float32) if stored else values


def too_long_for_its_type(column: pd.Series) -> bool:
    """Whether the column has whole numbers so large that neighbours are stored as one."""
    if (stored := float_type(column)) is None:
        return False
    return bool((np.abs(floats_of(column)) > 2.0 ** (np.finfo(stored).nmant + 1)).any())


def rounded_id(ids: pa.Array, fewest: int) -> str | None:
    """One of the ids, if they have lost their last digits. It takes `fewest` ids that end in zeros to tell."""
    powers = ids.filter(pc.match_substring_regex(ids, r"^\d[.,]\d+[eE]\+\d\d$"))
    if len(powers):
        return str(powers[0])
    long = ids.filter(pc.greater(pc.binary_length(ids), _SPREADSHEET_DIGITS))
    long = long.filter(pc.match_substring_regex(long, r"^[1-9]\d{15,40}$"))
    numbers = [int(text) for text in long[:: len(long) // _MOST_CHECKED + 1].to_pylist()]

    def is_rounded(number: int) -> bool:
        kept = round(number, _SPREADSHEET_DIGITS - len(str(number)))
        # Past 2**53, the zeros are stored as the nearest double.
        return number in (kept, int(float(kept)))

    return str(numbers[0]) if len(numbers) >= fewest and all(map(is_rounded, numbers)) else None
