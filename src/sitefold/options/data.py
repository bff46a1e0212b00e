"""The options that describe the data: how a file is read, and the roles of its columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from numbers import Integral
from typing import Any, Literal

from sitefold.errors import InputError, option
from sitefold.options.option import Flag, Many, One, Option


def column_name(given: object) -> str:
    """A frame's columns may be numbered; a Table knows them by their text."""
    if not isinstance(given, str | Integral):
        raise InputError(
            f"Expected the name of a column, not a {type(given).__name__}. Put the values in one column of "
            "the data, and give its name."
        )
    return str(given)


def written(given: object) -> str:
    """A time or a length of time as a user would type it."""
    if isinstance(given, timedelta):
        return f"{given / timedelta(days=1)!r}".removesuffix(".0") + "d"
    return str(given)


def _outcome(given: object) -> str | tuple[str, ...]:
    if not isinstance(given, tuple | list):
        return column_name(given)
    if len(given) not in (2, 3):
        raise InputError(
            f"The outcome is one column, or a time and a status column after any entry time, not {given!r}."
        )
    return tuple(map(column_name, given))


def _pairs(usage: str, given: Any) -> Any:
    if isinstance(given, Mapping):
        return {column_name(name): column_name(column) for name, column in given.items()}
    pairs = [str(pair).partition("=") for pair in ([given] if isinstance(given, str) else given)]
    if not all(name and column for name, _, column in pairs):
        raise InputError(usage)
    return {name: column for name, _, column in pairs}


ColumnName = Option[str | int | None, str | None]
Length = Option[str | float | timedelta | None, str | None]
Lengths = Option[
    str | float | timedelta | Sequence[str | float | timedelta] | None, str | tuple[str, ...] | None
]
Moment = str | float | date


@dataclass(kw_only=True)
class Reading:
    """What a file cannot say about itself. The defaults suit any file that is not ambiguous."""

    na: Many[str | float, str] = Option(
        "CODE", "A code for a missing value: 99 in every column, or chol=0 in one.", read=str
    )
    sheet: Option[str | int | None, str | None] = Option(
        "NAME", "The workbook's sheet, by name or number.", read=str
    )
    header_row: One[int | None] = Option("N", "The line that holds the column names, counted from 1.", ge=1)
    encoding: One[str | None] = Option("NAME", "The text file's encoding, such as cp932.")
    delimiter: One[str | None] = Option("CHAR", "The text file's delimiter, such as ';' or tab.")
    decimal: One[Literal[".", ","] | None] = Option("CHAR", "The decimal mark, '.' or ','.")
    date_order: One[Literal["dmy", "mdy", "ymd"] | None] = Option(
        "ORDER", "dmy, mdy or ymd, for dates such as 01/02/2024."
    )


@dataclass(kw_only=True)
class TableOptions(Reading):
    expected: Many[str, str] = Option(None, "Column names that help to find the header and the sheet.")


@dataclass(kw_only=True)
class Timing:
    time: ColumnName = Option("COL", "When each prediction is made: dates or numbers.", read=column_name)
    label_time: ColumnName = Option(
        "COL", "When the outcome became known; +COL for a delay.", read=column_name
    )
    available: Option[Mapping[str, str] | Sequence[str] | None, dict[str, str]] = Option(
        "PREDICTOR=TIMECOL",
        "When a predictor became known.",
        read=partial(_pairs, "--available takes PREDICTOR=TIMECOL, such as --available lactate=lab_time."),
    )


@dataclass(kw_only=True)
class OutcomeAndIds:
    outcome: Option[str | int | tuple[str, ...], str | tuple[str, ...]] = Option(
        "COL", "The outcome's column, or 'Surv(time, status)'.", read=_outcome, required=True
    )
    site: ColumnName = Option("COL", "The column of hospitals, clinics or studies.", read=column_name)
    patient: ColumnName = Option("COL", "The column of patient ids.", read=column_name)
    weights: ColumnName = Option(
        "COL", "Sampling weights: 1 over the chance of being sampled.", read=column_name
    )
    ids_restart: Flag = Option("", "Patient ids start again in each site.")
    event: Option[str | float | None, str | None] = Option(
        "LABEL", "The outcome's value that is the event, unless it is 0/1.", read=str
    )
    continuous: Flag = Option("", "The outcome is a measurement, although it has few values.")
    competing: One[str | None] = Option(
        "HOW", "censor or composite, for another risk than the cumulative incidence."
    )
    horizon: Lengths = Option(
        "D", "How far ahead the outcome lies: 180d, 6mo or a number.", read=written, one_or_more=True
    )

    @property
    def horizons(self) -> tuple[str, ...]:
        """The primary one first."""
        return (self.horizon,) if isinstance(self.horizon, str) else self.horizon or ()


def _noun(given: object) -> str:
    if not re.fullmatch(r"[^\W\d_][\w -]{0,23}(/[^\W\d_][\w -]{0,23})?", str(given)):
        raise InputError(f"{option('site_word')} takes a short noun, such as hospital, or campus/campuses.")
    return str(given)


@dataclass(kw_only=True)
class Naming:
    label: Option[Mapping[str, str] | Sequence[str] | None, dict[str, str]] = Option(
        "COL=TEXT",
        "A column's name in the report, with any unit in brackets.  [default: the file's label]",
        read=partial(_pairs, "--label takes COL=TEXT, such as --label 'sbp=Systolic pressure (mmHg)'."),
    )
    site_word: One[str | None] = Option("WORD", "What the report calls a site, such as hospital.", read=_noun)


@dataclass(kw_only=True)
class Roles(Reading, Naming, Timing, OutcomeAndIds):
    """All that a user says about the data: the keywords of a Study."""
