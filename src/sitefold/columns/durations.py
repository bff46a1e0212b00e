"""Lengths of time: 180d, 6mo, or a plain number in the units of the data."""

import math
import re
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from sitefold.arrays import Floats
from sitefold.errors import InputError
from sitefold.files.table import plain

_DAYS = {"": 1.0, "h": 1 / 24, "d": 1.0, "w": 7.0, "mo": 365.25 / 12, "y": 365.25}
_MONTHS = {"mo": 1, "y": 12}
_SPELLINGS = {
    "": [""],
    "h": ["h", "hr", "hrs", "hour", "hours", "時間"],
    "d": ["d", "day", "days", "日"],
    "w": ["w", "wk", "wks", "week", "weeks", "週", "週間"],
    "mo": ["mo", "mos", "month", "months", "か月", "ヶ月", "カ月"],
    "y": ["y", "yr", "yrs", "year", "years", "年"],
}
_UNITS = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings}
_LONGEST_DAYS = 365_250


@dataclass(frozen=True)
class Duration:
    """An amount of hours, days, weeks, months or years, or with the unit "" of the data's own time."""

    amount: float
    unit: str = ""

    @classmethod
    def parse(cls, value: str | float | timedelta | Duration) -> Duration:
        if isinstance(value, Duration):
            return value
        text = f"{value / timedelta(days=1)}d" if isinstance(value, timedelta) else plain(str(value)).lower()
        if found := re.fullmatch(r"((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?) ?(\D*)", text):
            amount, unit = float(found[1]), _UNITS.get(found[2])
            if unit is not None and amount * _DAYS[unit] < (_LONGEST_DAYS if unit else math.inf):
                return cls(amount, unit)
        raise InputError(
            f"{value!r} is not a duration. Write 12h, 180d, 4w, 6mo or 2y, or a plain number in the units "
            "of the time column; it cannot be negative."
        )

    @property
    def length(self) -> float:
        """In days, with months of average length, or in the data's own units."""
        return self.amount * _DAYS[self.unit]

    def after[Moments: (float, Floats)](self, times: Moments) -> Moments:
        """The times this much later. Whole months follow the calendar: 31 January + 1mo is 28 February."""
        return self._shifted(times, 1)

    def before[Moments: (float, Floats)](self, times: Moments) -> Moments:
        return self._shifted(times, -1)

    def _shifted[Moments: (float, Floats)](self, times: Moments, sign: int) -> Moments:
        months = float(self.amount * _MONTHS.get(self.unit, math.nan))
        if not months.is_integer():
            return times + sign * self.length
        days = np.floor(np.nan_to_num(times, posinf=0, neginf=0)).astype(np.int64).astype("M8[D]")
        month = days.astype("M8[M]")
        target = month + np.timedelta64(sign * int(months), "M")
        moved = np.minimum(
            target.astype("M8[D]") + (days - month),
            (target + np.timedelta64(1, "M")).astype("M8[D]") - np.timedelta64(1, "D"),
        )
        shifted: Moments = times + (moved - days).astype(np.float64)
        return shifted

    def __str__(self) -> str:
        return f"{float(self.amount)!r}".removesuffix(".0") + self.unit
