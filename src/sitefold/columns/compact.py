"""Dates written without separators, such as 20210301, which arrive as numbers."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sitefold.arrays import Floats

_YEAR, _MONTH, _DAY = r"(?:18|19|20|21)\d\d", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_SAMPLE = 500


class Compact(NamedTuple):
    """`fits` recognises `width` digits, and `spelling` puts separators between the groups of `parts`."""

    width: int
    fits: str
    parts: str
    spelling: str

    def spell(self, values: Floats) -> pa.Array:
        """Each number as a date, or as itself where it is none."""
        whole = (values == np.floor(values)) & (np.abs(values) < 1e15)
        digits = pc.cast(pa.array(np.where(whole, values, 0).astype(np.int64)), pa.string())
        padded = pc.utf8_lpad(digits, self.width, "0")
        spelt = pc.replace_substring_regex(padded, f"^{self.parts}$", self.spelling)
        others = pc.if_else(whole, digits, pc.cast(pa.array(values, from_pandas=True), pa.string()))
        fits = pc.and_(whole, pc.match_substring_regex(padded, f"^(?:{self.fits})$"))
        return pc.if_else(fits, spelt, others).fill_null("")


_TWO, _FOUR = r"(\d\d)", r"(\d{4})"
_DATE, _EITHER_FIRST = _YEAR + _MONTH + _DAY, f"(?:{_DAY}{_MONTH}|{_MONTH}{_DAY})"
_HOUR, _SIXTY = r"(?:[01]\d|2[0-4])", r"[0-5]\d"
MONTHS = Compact(6, r"(?:19|20)\d\d" + _MONTH, _FOUR + _TWO, r"\1-\2")
_WITH_CENTURY = (
    Compact(8, _DATE, _FOUR + _TWO * 2, r"\1-\2-\3"),
    # Seconds since 1970 have ten digits too, and begin with 18 from 2027.
    Compact(10, r"(?:19|20)\d\d" + _MONTH + _DAY + _HOUR, _FOUR + _TWO * 3, r"\1-\2-\3 \4:00"),
    Compact(12, _DATE + _HOUR + _SIXTY, _FOUR + _TWO * 4, r"\1-\2-\3 \4:\5"),
    Compact(14, _DATE + _HOUR + _SIXTY * 2, _FOUR + _TWO * 5, r"\1-\2-\3 \4:\5:\6"),
    Compact(8, _EITHER_FIRST + r"(?:19|20)\d\d", _TWO * 2 + _FOUR, r"\1/\2/\3"),
)
_YEAR_FIRST = Compact(6, r"\d\d" + _MONTH + _DAY, _TWO * 3, r"\1/\2/\3")
_YEAR_LAST = Compact(6, _EITHER_FIRST + r"\d\d", _TWO * 3, r"\1/\2/\3")


def compact_layout(values: Floats) -> Compact | None:
    """How these numbers are dates, if most are. A stray code among them does not make them plain numbers."""
    if not (values > 1e4).any():
        return None
    distinct = np.unique(np.floor(values[np.abs(values) < 1e15]))
    sample = distinct[:: len(distinct) // _SAMPLE + 1].astype(np.int64)

    def fitting(layout: Compact) -> list[int]:
        padded = pc.utf8_lpad(pc.cast(pa.array(sample), pa.string()), layout.width, "0")
        return list(sample[np.asarray(pc.match_substring_regex(padded, f"^(?:{layout.fits})$"))])

    counts = [len(fitting(layout)) for layout in _WITH_CENTURY]
    if sum(counts) >= len(sample) / 2 > 0:
        return _WITH_CENTURY[int(np.argmax(counts))]
    # Six digits are a date by chance more often, so nearly all must be.
    nearly_all = min(len(sample) - 1, 0.9 * len(sample))
    if len(fitting(MONTHS)) >= max(nearly_all, 2):
        return MONTHS
    for layout in (_YEAR_FIRST, _YEAR_LAST):
        dates = np.array(fitting(layout))
        if len(dates) >= max(nearly_all, 10) and _is_calendar(dates, layout is _YEAR_FIRST):
            return layout
    return None


def _is_calendar(dates: Floats, year_first: bool) -> bool:
    """Counts of days can fit too, but their 'years' fill the century, or they span a single 'month'."""
    years = np.unique(dates // 10_000 if year_first else dates % 100)
    longest_gap = np.diff(years, append=years[0] + 100).max()
    return bool(longest_gap >= 65 and len(np.unique(dates // 100)) >= 3 and dates.min() > 100)
