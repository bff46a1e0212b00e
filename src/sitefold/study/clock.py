"""Checks that a study's times, delays and durations are on one clock."""

from collections.abc import Sequence

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.columns.cells import rows_phrase
from sitefold.columns.durations import Duration
from sitefold.columns.numbers import read_numbers
from sitefold.columns.times import Times, format_time, parse_time
from sitefold.columns.units import why_not_days
from sitefold.errors import InputError, option
from sitefold.files.table import Table

# In days. Anything longer is more likely a date that a spreadsheet has turned into a number.
_LONGEST_DELAY = 15_000
# What databases and spreadsheets write for no date, in days since 1970.
_NO_DATES = [
    parse_time(day, True)
    for day in ("0001-01-01", "1753-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "9999-12-31")
]


def in_units(
    duration: Duration, name: str, table: Table, time: str | None, times: Times, follow_up: Sequence[str]
) -> Duration:
    """The duration of the option `name`, on the scale of the column `time`, which holds `times`."""
    given = f"{option(name)} is {duration}"
    if times.monthly and duration.amount and not duration.unit:
        raise InputError(
            f"{given}, but {time!r} holds months such as 202103, which are read as dates. Give "
            f"the unit, as in {duration}mo."
        )
    if not (times.dated or duration.unit):
        return duration
    # Follow-up is on the scale of the times, and its unit is what a horizon refers to.
    for column in (*follow_up, *([] if times.dated else filter(None, [time]))):
        numbers = read_numbers(table, column)
        if numbers.in_days:
            continue
        if times.dated:
            _check_days(table, column, numbers.values, f"Beside the dates in {time!r}, follow-up is in days")
        elif duration.unit == "d":
            _check_days(
                table, column, numbers.values, given, "Give a plain number in that column's units, or dates"
            )
        else:
            raise InputError(
                f"{given}, but {column!r} holds plain numbers, whose unit is not known. Give a plain number "
                f"in that column's units: {duration.length:.0f} if they are days."
            )
    if times.dated:
        return Duration(duration.amount, duration.unit or "d")
    # Without dates there is no calendar for months to follow.
    return Duration(duration.length, "d") if time else duration


def is_delay(table: Table, name: str, found: Times, time: str, times: Times, declared: bool) -> bool:
    """Whether a column holds delays after `time`, and not times of its own. It is refused if it can be neither."""
    if not found.dated and (declared or (times.dated and np.nanmedian(found.values) < _LONGEST_DELAY)):
        # A delay is added to the time, so where one of them is in days the other must be.
        if (times.dated or times.in_days) and not found.in_days:
            _check_days(table, name, found.values, f"A delay after {time!r} is in days")
        elif found.in_days and not (times.dated or times.in_days):
            _check_days(table, time, times.values, f"The delay {name!r} is read in days")
        return True
    if declared:
        raise InputError(f"{table.where(name)} holds dates, not delays. Leave out the '+'.")
    if found.dated != times.dated:
        dates, numbers = (name, time) if found.dated else (time, name)
        raise InputError(
            f"In {table.name}, {dates!r} holds dates and {numbers!r} holds numbers. "
            "Write both as dates, or both as numbers."
        )
    if found.dated and (found.zone is None) != (times.zone is None):
        bare, zoned = (time, name) if found.zone else (name, time)
        if ((times.values if found.zone else found.values) % 1 > 0).any():
            raise InputError(
                f"In {table.name}, the times in {zoned!r} have a zone and those in {bare!r} do not, so "
                "they cannot be compared. Give both their zone, or neither."
            )
    return False


def _check_days(
    table: Table, name: str, values: Floats, because: str, remedy: str = "Convert them to days"
) -> None:
    if reason := why_not_days(table.find(name), values):
        raise InputError(
            f"{because}, but {name!r} holds plain numbers that {reason}. {remedy}; if they are days, put "
            "'days' in the column's name."
        )


def check_real_dates(table: Table, name: str, times: Times, rows: Ints) -> None:
    """A row dated 1900 for want of a date would train in every fold. `rows` are the 1-based rows of `times`."""
    days = np.floor(times.values)
    if times.dated and (unreal := np.isin(days, _NO_DATES)).any():
        real = days[~unreal & ~np.isnan(days)]
        if len(real) and np.abs(real - days[unreal][0]).min() > 3650:
            shown, where = (
                format_time(days[unreal][0], True),
                np.isin(np.arange(1, len(table) + 1), rows[unreal]),
            )
            raise InputError(
                f"{table.where(name)} has {shown} in {rows_phrase(where)}, which "
                f"programs write for no date. Correct it, or declare it with {option('na')}, as in "
                f"--na {f'{name}={shown}'!r}."
            )
