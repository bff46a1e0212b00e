"""Times: plain numbers, or dates in their usual spellings, as days since 1970."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sitefold.arrays import Bools, Floats
from sitefold.columns.cells import MISSING_WORDS, Cells, cells_of
from sitefold.columns.dates import ORDERS, date_readings
from sitefold.columns.numbers import Numbers, as_number, try_numbers
from sitefold.errors import InputError, option
from sitefold.files.table import Table, plain
from sitefold.notes.data import ColumnNote
from sitefold.notes.note import Note

_EPOCH = datetime(1970, 1, 1)
_FIRST_DAY, _LAST_DAY = (datetime.min - _EPOCH).days, (datetime.max - _EPOCH).days
_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_CLOCK = (
    r"(?i)^(?P<day>.*?)(?:(?:T|,? |:)(?P<hour>\d{1,2})[:時](?P<minute>\d\d)分?"
    r"(?::(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap])?(?:\.?m\.?)? ?(?:Z|UTC|GMT|JST|[-+]\d\d(?::?\d\d)?)?)?$"
)


@dataclass(frozen=True)
class Times:
    """A time for each row, NaN where it is missing. `order` is that of day and month, where it mattered."""

    values: Floats
    dated: bool
    notes: tuple[Note, ...] = ()
    order: str | None = None


def read_times(table: Table, name: str) -> Times:
    """A column of dates or of numbers. Clock times are kept as written: time zones are not converted."""
    column = table.column(name)
    codes = frozenset(plain(code).lower() for code in table.missing_codes(name))
    if (days := _stored_dates(column)) is not None:
        declared = [date_readings(code)[0] for code in codes]
        return Times(np.where(np.isin(days, declared), np.nan, days) if declared else days, dated=True)
    found = try_numbers(table, name)
    if isinstance(found, Numbers):
        if not _are_compact_dates(found.values):
            return Times(found.values, dated=False, notes=found.notes + _serial_notes(found, name))
        cells = cells_of(pd.Series(found.values))
    elif found.mostly_numbers and not looks_dated(found.cells):
        raise found.refusal(table, name)
    else:
        cells = found.cells
    return _written_dates(cells, table, name, cells.among(MISSING_WORDS | codes))


def parse_time(value: object, dated: bool, order: str | None = None) -> float:
    """One time given as an option, such as a cut, on the scale of a column of dates or of numbers."""
    if not dated:
        if (number := as_number(str(value))) is None:
            raise InputError(f"{value!r} is not a number, as the times in the data are.")
        return number
    text = pa.array([plain(str(value))])
    readings = _readings(text)[0]
    if order and not np.isnan(readings[ORDERS.index(order)]):
        return float(readings[ORDERS.index(order)])
    possible = np.unique(readings[~np.isnan(readings)])
    if len(possible) != 1:
        problem = "could be more than one date" if len(possible) else "is not a date, as the times are"
        raise InputError(f"{value!r} {problem}. Write it as year-month-day, such as 2021-03-01.")
    return float(possible[0])


def format_time(time: float, dated: bool) -> str:
    if not dated or not _FIRST_DAY <= time <= _LAST_DAY:
        return f"{time:.10g}"
    moment = _EPOCH + timedelta(seconds=round(time * 86_400))
    return moment.isoformat(" ").removesuffix(" 00:00:00")


def looks_dated(cells: Cells) -> bool:
    """Whether most of a sample of the texts are dates. '1-2' and '2.5' are not."""
    sample = cells.texts.filter(~cells.among(MISSING_WORDS))[:50]
    dated = ~np.isnan(_readings(sample)).all(axis=1)
    short = np.array([bool(re.fullmatch(r"\d+\D\d+", text)) for text in sample.to_pylist()], dtype=bool)
    return bool((dated & ~short).sum() > len(sample) / 2)


def _stored_dates(column: pd.Series) -> Floats | None:
    """The quick ways: a date type, or text that is all ISO dates without a zone."""
    if getattr(getattr(column.dtype, "pyarrow_dtype", column.dtype), "tz", None):
        column = column.dt.tz_localize(None)
    if column.dtype.kind not in "MU" and not isinstance(column.dtype, pd.StringDtype):
        return None
    try:
        array = pa.array(column)
        pc.cast(array[:100], pa.timestamp("us"), safe=False)
        moments = np.asarray(pc.cast(array, pa.timestamp("us"), safe=False))
    except pa.ArrowInvalid:
        return None
    days: Floats = (moments - np.datetime64(_EPOCH)) / np.timedelta64(1, "D")
    return days


def _are_compact_dates(values: Floats) -> bool:
    """Such as 20210301."""
    known = values[~np.isnan(values)]
    if not len(known) or known.min() < 1800_01_01 or known.max() > 2200_01_01:
        return False
    return bool((known % 1 == 0).all() and (known // 100 % 100 <= 12).all() and (known % 100 <= 31).all())


def _serial_notes(numbers: Numbers, name: str) -> tuple[Note, ...]:
    known = numbers.values[~numbers.missing]
    if len(known) and 25_000 < np.median(known[:1000]) < 55_000 and known.max() < 55_000:
        return (ColumnNote.MAYBE_DATES(column=name),)
    return ()


def _readings(texts: pa.Array) -> Floats:
    """Each text's time under each of ORDERS; NaN where it has none. Each distinct day is parsed once."""
    parts = pc.extract_regex(texts, _CLOCK)
    hour, minute, second = (
        np.asarray(pc.cast(pc.utf8_lpad(parts.field(name), 1, "0"), pa.float64()))
        for name in ("hour", "minute", "second")
    )
    half = np.asarray(pc.utf8_lower(parts.field("half")))
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "p"))
    clock = np.where((hour <= 24) & (minute < 60), (hour * 3600 + minute * 60 + second) / 86_400, np.nan)
    days = pc.dictionary_encode(parts.field("day"))
    by_day = np.array([date_readings(text) for text in days.dictionary.to_pylist()]).reshape(-1, len(ORDERS))
    readings: Floats = by_day[np.asarray(days.indices)] + clock[:, None]
    return readings


def _written_dates(cells: Cells, table: Table, name: str, missing: Bools) -> Times:
    readings = _readings(cells.texts)
    readings[missing] = np.nan
    unread = np.isnan(readings) & ~missing[:, None]
    if (never := np.asarray(unread.all(axis=1))).any():
        raise InputError(
            f"{table.where(name)} should hold dates or numbers, but has {cells.located(never)}. Write dates "
            f"as year-month-day, such as 2021-03-01, or declare a code for missing with {option('na')}."
        )
    notes = cells.missing_notes(name, missing)
    if np.array_equal(readings.min(axis=1), readings.max(axis=1), equal_nan=True) and not unread.any():
        return Times(readings[cells.codes, 0], True, tuple(notes))
    order = _date_order(readings, unread, cells, table, name)
    notes.append(ColumnNote.DATE_ORDER(column=name, order=_ORDER_NAMES[order]))
    return Times(readings[cells.codes, ORDERS.index(order)], True, tuple(notes), order)


def _date_order(readings: Floats, unread: Bools, cells: Cells, table: Table, name: str) -> str:
    """The one order under which the whole column is dates."""
    given = table.options.date_order
    nearest = ORDERS.index(given) if given else int(unread.sum(axis=0).argmin())
    if unread[:, nearest].any():
        reason = f"{option('date_order')} asks" if given else "the rest can"
        raise InputError(
            f"{table.where(name)} has {cells.located(unread[:, nearest])}, which cannot be read with the "
            f"{_ORDER_NAMES[ORDERS[nearest]]}, as {reason}. Write all its dates in one way."
        )
    if given:
        return given
    possible = np.flatnonzero(~unread.any(axis=0))
    # Days taken for two-digit years would scatter a study over three decades.
    spans = np.nanmax(readings[:, possible], axis=0) - np.nanmin(readings[:, possible], axis=0)
    possible = possible[(spans <= 3 * spans.min()) | (spans < 20 * 365)]
    differs = np.ptp(readings[:, possible], axis=1) > 0
    if differs.any():
        raise InputError(
            f"{table.where(name)} has dates such as {cells.texts.filter(differs)[0].as_py()!r}, which could "
            f"have the {' or the '.join(_ORDER_NAMES[ORDERS[i]] for i in possible)}. Say which with "
            f"{option('date_order')}: {' or '.join(ORDERS[i] for i in possible)}."
        )
    return ORDERS[int(possible[0])]
