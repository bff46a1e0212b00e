"""Numbers and names as the reader sees them."""

import math
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

MINUS = "\N{MINUS SIGN}"
UNDEFINED = "\N{EN DASH}"


def printable(text: object) -> str:
    """A name from a file, with anything that a terminal or a browser would act on spelt out."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(char if _harmless(char) else repr(char)[1:-1] for char in text)


def _harmless(char: str) -> bool:
    """Spaces of every width, and the joiners that Persian and Indic names need, are kept."""
    return char.isprintable() or unicodedata.category(char) == "Zs" or char in "\u200c\u200d"


def number(value: float | None, places: int = 2) -> str:
    if value is None or math.isnan(value):
        return UNDEFINED
    if math.isinf(value):
        return f"{MINUS * (value < 0)}\N{INFINITY}"
    if abs(value) >= 1e12 or places > 9:
        return f"{value:.3g}".replace("-", MINUS)
    return f"{value:z,.{places}f}".replace("-", MINUS)


def places_for(value: float, digits: int = 3) -> int:
    """The decimal places that show this many significant digits."""
    if not value or not math.isfinite(value):
        return digits - 1
    return max(digits - 1 - math.floor(math.log10(abs(value))), 0)


def significant(value: float, digits: int = 3) -> str:
    return number(value, places_for(value, digits))


def percent(share: float, places: int = 0) -> str:
    """A share that is neither none nor all never reads as 0% or 100%."""
    step = 10.0**-places
    if 0 < 100 * share < step / 2:
        return f"<{step:g}%"
    if 0 < 100 - 100 * share < step / 2:
        return f">{100 - step:g}%"
    return UNDEFINED if math.isnan(share) else f"{number(100 * share, places)}%"


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else number(value, 3 if value < 0.1 else 2)


def span(lower: float, upper: float, places: int) -> str:
    """Empty unless both limits are known."""
    if math.isnan(lower) or math.isnan(upper):
        return ""
    return f"{_limit(lower, places)} to {_limit(upper, places)}"


def _limit(value: float, places: int) -> str:
    """A limit that lies far out needs no decimals."""
    return number(value, 0 if abs(value) >= 100 and places > 1 else places)


def abridged(text: str, most: int = 1_500) -> str:
    """A formula of thousands of terms is in the plan, and need not fill the page."""
    return text if len(text) <= most else f"{text[:most]} \N{HORIZONTAL ELLIPSIS} (plan.toml has the rest)"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def in_sentence(label: str) -> str:
    """A metric's label after other words. Names and abbreviations keep their capitals."""
    return label[:1].lower() + label[1:] if label.startswith(("Log", "Cal", "Mean", "Time")) else label


def plain_cells(column: pd.Series[Any]) -> list[str]:
    """A column that has no format of its own. Numbers share their decimals, unless a small one needs more."""
    if column.dtype.kind not in "fiu":
        return ["" if pd.isna(value) else str(value) for value in column.tolist()]
    values = column.to_numpy(float, na_value=math.nan)
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if not (sizes % 1).any():
        return ["" if math.isnan(value) else number(value, 0) for value in values.tolist()]
    places = places_for(float(np.median(sizes)))
    return [
        "" if math.isnan(value) else number(value, max(places, places_for(value, 2)))
        for value in values.tolist()
    ]


class Estimate(NamedTuple):
    """A value with its confidence interval, and the decimal places to show."""

    value: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    places: int = 2

    @classmethod
    def of(cls, values: Iterable[float], places: int) -> Estimate:
        value, lower, upper = values
        return cls(value, lower, upper, places)

    @property
    def defined(self) -> bool:
        return not math.isnan(self.value)

    @property
    def point(self) -> str:
        return number(self.value, self.places)

    @property
    def interval(self) -> str:
        return span(self.lower, self.upper, self.places)

    def excludes(self, value: float) -> bool:
        return self.lower > value or self.upper < value

    def within(self, lower: float, upper: float) -> bool:
        return lower <= self.lower and self.upper <= upper

    def __str__(self) -> str:
        return f"{self.point} ({self.interval})" if self.defined and self.interval else self.point


class Axis(NamedTuple):
    """How predictions are drawn. `noun` follows "Predicted"; a `percent` axis starts at 0."""

    noun: str
    percent: bool


def p_equals(value: float) -> str:
    """To follow 'p'."""
    return "< 0.001" if value < 0.001 else f"= {p_value(value)}"
