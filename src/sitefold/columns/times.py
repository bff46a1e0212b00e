"""Times: plain numbers, or dates in their usual spellings, as days since 1970."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone, tzinfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sitefold.arrays import Bools, Floats
from sitefold.columns.cells import Cells, text_of
from sitefold.columns.clocks import read_moments
from sitefold.columns.compact import MONTHS, compact_layout
from sitefold.columns.dates import ORDERS, date_readings
from sitefold.columns.numbers import Numbers, as_number, try_numbers
from sitefold.columns.precision import too_long_for_its_type
from sitefold.columns.zones import days_since_1970, instants_of, on_clock
from sitefold.errors import InputError, option
from sitefold.files.missing import MISSING_WORDS
from sitefold.files.table import Table, plain
from sitefold.notes.data import ColumnNote
from sitefold.notes.note import Note

_EPOCH = datetime(1970, 1, 1)
_FIRST_DAY, _LAST_DAY = (datetime.min - _EPOCH).days, (datetime.max - _EPOCH).days
_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
# So many dates do not all fall on the same side of the 12th by chance.
_TELLING = 8


@dataclass(frozen=True)
class Times:
    """A time for each row, NaN where it is missing. `order` is that of day and month, where it mattered.

    Dates are on the clock of `zone`, if the column has one. Durations are not `dated`, but are `in_days`.
    Dates such as 202103 are `monthly`.
    """

    values: Floats
    dated: bool
    notes: tuple[Note, ...] = ()
    order: str | None = None
    zone: tzinfo | None = None
    in_days: bool = False
    monthly: bool = False


def read_times(table: Table, name: str, zone: tzinfo | None = None) -> Times:
    """A column of dates or of numbers. Times that have a zone are put on the clock of `zone`, or of their own."""
    column = table.column(name)
    codes = frozenset(plain(code).lower() for code in table.missing_codes(name))
    if (stored := _stored_dates(column)) is not None:
        own = stored.tz
        days = days_since_1970(stored.tz_localize(None))
        declared = np.isin(days, [day for code in codes for day in date_readings(code)])
        if own is not None:
            zone = zone or own
            days = on_clock(stored, zone)
        return Times(np.where(declared, np.nan, days), dated=True, zone=own and zone)
    found = try_numbers(table, name)
    if isinstance(found, Numbers):
        return _numbers_as_times(found, table, name)
    if found.mostly_numbers and not looks_dated(found.cells):
        raise found.refusal(table, name)
    return _written_dates(found.cells, table, name, found.cells.among(MISSING_WORDS | codes), zone)


def parse_time(value: object, dated: bool, order: str | None = None, zone: tzinfo | None = None) -> float:
    """One time given as an option, such as a cut, on the scale of a column of dates or of numbers."""
    if not dated:
        if (number := as_number(str(value))) is None or np.isinf(number):
            raise InputError(f"{value!r} is not a number, as the times in the data are.")
        return number
    text = re.sub(f"^(?={MONTHS.fits}$){MONTHS.parts}", MONTHS.spelling, plain(str(value)))
    (readings,), (offset,) = read_moments(pa.array([text], pa.string()))
    if order and not np.isnan(readings[ORDERS.index(order)]):
        readings = readings[[ORDERS.index(order)]]
    possible = np.unique(readings[~np.isnan(readings)])
    if len(possible) != 1:
        problem = "could be more than one date" if len(possible) else "is not a date, as the times are"
        raise InputError(f"{value!r} {problem}. Write it as year-month-day, such as 2021-03-01.")
    if zone is not None and not np.isnan(offset):
        possible = on_clock(instants_of(possible - offset), zone)
    return float(possible[0])


def format_time(time: float, dated: bool) -> str:
    if not dated or not _FIRST_DAY <= time < _LAST_DAY + 0.99999:
        return f"{time:.10g}"
    moment = _EPOCH + timedelta(seconds=round(time * 86_400))
    return moment.isoformat(" ").removesuffix(" 00:00:00")


def looks_dated(cells: Cells) -> bool:
    """Whether most of a sample of the texts are dates. '1-2' and '2.5' are not."""
    sample = cells.texts.filter(~cells.among(MISSING_WORDS))[:50]
    dated = ~np.isnan(read_moments(sample).readings).all(axis=1)
    short = np.array([bool(re.fullmatch(r"\d+\D\d+", text)) for text in sample.to_pylist()], dtype=bool)
    return bool((dated & ~short).sum() > len(sample) / 2)


def _stored_dates(column: pd.Series) -> pd.DatetimeIndex | None:
    """The quick ways: a date type, or text that is all ISO dates without a zone."""
    if (array := pa.array(column) if column.dtype.kind == "M" else text_of(column)) is None:
        return None
    try:
        wanted = pa.timestamp("us", getattr(array.type, "tz", None))
        pc.cast(array[:100], wanted, safe=False)
        return pd.DatetimeIndex(pc.cast(array, wanted, safe=False).to_pandas())
    except pa.ArrowInvalid:
        return None


def _numbers_as_times(numbers: Numbers, table: Table, name: str) -> Times:
    if numbers.in_days:
        return Times(numbers.values, False, numbers.notes, in_days=True)
    if (layout := compact_layout(numbers.values)) is None:
        return Times(numbers.values, False, numbers.notes + _serial_notes(numbers, name))
    if too_long_for_its_type(table.column(name)):
        raise InputError(
            f"{table.where(name)} holds dates such as 20210301 in single precision, which has changed their last "
            "digits. Export them again, as dates or as text."
        )
    codes, distinct = pd.factorize(numbers.values, use_na_sentinel=False)
    texts = layout.spell(distinct)
    cells = Cells(codes, texts, texts)
    if (stray := ~cells.matching(r"^$|^\d+[-/]\d")).any():
        raise InputError(
            f"{table.where(name)} holds dates written as numbers, but has {cells.located(stray)}. Correct the "
            f"data, or declare a code for missing with {option('na')}, as in "
            f"--na {f'{name}={texts.filter(stray)[0]}'!r}."
        )
    times = _written_dates(cells, table, name, np.isnan(distinct), None)
    return replace(times, notes=numbers.notes + times.notes, monthly=layout is MONTHS)


def _serial_notes(numbers: Numbers, name: str) -> tuple[Note, ...]:
    known = numbers.values[~numbers.missing]
    if len(known) and np.abs(known).max() < 55_000 and np.median(known[:1000]) > 25_000:
        return (ColumnNote.MAYBE_DATES(column=name),)
    return ()


def _written_dates(cells: Cells, table: Table, name: str, missing: Bools, zone: tzinfo | None) -> Times:
    readings, offsets = read_moments(cells.texts)
    readings[missing] = offsets[missing] = np.nan
    unread = np.isnan(readings) & ~missing[:, None]
    if (never := np.asarray(unread.all(axis=1))).any():
        raise InputError(
            f"{table.where(name)} should hold dates or numbers, but has {cells.located(never)}. Write dates "
            f"as year-month-day, such as 2021-03-01, or declare a code for missing with {option('na')}."
            + table.encoding_doubt
            * bool((never & cells.matching(r"[^ -~]")).any())
        )
    notes, order = cells.missing_notes(name, missing), None
    if (unsettled := ~missing & (np.ptp(readings, axis=1) != 0)).any():
        order = _date_order(readings, unread, cells, table, name)
        notes.append(ColumnNote.DATE_ORDER(column=name, order=_ORDER_NAMES[order]))
    days = readings[:, ORDERS.index(order) if order else 0]
    if order in ("dmy", "mdy"):
        _check_not_swapped(days, ~missing & ~unsettled, unsettled, cells, table, name)

    zoned = ~np.isnan(offsets)
    if not zoned.any():
        return Times(days[cells.codes], True, tuple(notes), order)
    if (bare := ~zoned & (days % 1 > 0)).any():
        raise InputError(
            f"{table.where(name)} has times with a zone, but also {cells.located(bare)} without one. Give "
            "every time its zone, or none."
        )
    # On the clock that is furthest ahead, no midnight falls back into the day before.
    zone = zone or timezone(timedelta(minutes=round(offsets[zoned].max() * 1440)))
    if np.ptp(offsets[zoned]):
        notes.append(ColumnNote.ONE_CLOCK(column=name, zone=str(zone)))
    days[zoned] = on_clock(instants_of(days[zoned] - offsets[zoned]), zone)
    return Times(days[cells.codes], True, tuple(notes), order, zone)


def _check_not_swapped(
    days: Floats, typed: Bools, text: Bools, cells: Cells, table: Table, name: str
) -> None:
    """A spreadsheet that expects the other order swaps day and month up to the 12th, and leaves the rest as text."""
    if not typed.any():
        return
    converted, left = (
        pd.DatetimeIndex(np.unique(np.floor(days[part])).astype("M8[D]")) for part in (typed, text)
    )
    swappable = converted[(converted.day <= 12) & (converted.day != converted.month)]
    all_early, all_late = bool((converted.day <= 12).all()), (left.day > 12).all()
    if not len(swappable):
        return
    if len(converted) == 1:
        swapped, middle = (
            converted[0].replace(month=converted[0].day, day=converted[0].month),
            left[len(left) // 2],
        )
        all_early = abs(swapped - middle) < abs(converted[0] - middle)
    many_early = all_early and len(converted) >= _TELLING and converted.day.max() > 1
    if many_early or (all_late and (all_early or len(left) >= _TELLING)):
        raise InputError(
            f"{table.where(name)} has dates such as {cells.texts.filter(text)[0].as_py()!r} beside dates such as "
            f"{swappable[0].date().isoformat()!r}, divided at the 12th of the month. A spreadsheet does that when "
            "it opens dates in another country's order: it swaps day and month where it can, and leaves the rest "
            "as text. Use the original file, or import the column as text."
        )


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
