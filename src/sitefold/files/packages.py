"""Files of SPSS, Stata and SAS, which store a date as a number and say so only in its display format."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat

from sitefold.arrays import Floats

_READERS = {
    ".sav": (pyreadstat.read_sav, "spss"),
    ".zsav": (pyreadstat.read_sav, "spss"),
    ".dta": (pyreadstat.read_dta, "stata"),
    ".sas7bdat": (pyreadstat.read_sas7bdat, "sas"),
    ".xpt": (pyreadstat.read_xport, "sas"),
}
# What a number counts, by the name of its format; the first match holds. A clock is a duration or a moment.
_COUNTS = {
    "stata": {
        "clock in ms": r"%-?t[cC](?!.*(CC|YY|NN|DD|JJJ|[Mm]on|cc|yy|nn|dd|jjj)).+",
        "ms": r"%-?t[cC].*",
        "days": r"%-?t?d.*",
        "weeks": r"%-?tw.*",
        "months": r"%-?tm.*",
        "quarters": r"%-?tq.*",
        "halves": r"%-?th.*",
    },
    "spss": {
        "clock": r"[DM]?TIME[\d.]*",
        "seconds": r"([AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR)[\d.]*",
    },
    "sas": {
        "clock": r"(TIME(AMPM)?|TOD|HHMM|HOUR|MMSS|NLTIM(E|AP)|([BE]|IS)8601(T[MXZ]|LZ))[\d.]*",
        "seconds": r"(DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|WEEKV|YEAR|YYQC)|NLDATM[A-Z]*"
        r"|([BE]|IS)8601(D[NTXZ]|LX)|[A-Z]{3}DFDT)[\d.]*",
        "days": r"(DATE|DAY|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|YYMON|MONYY|MONNAME|MONTH|DOWNAME"
        r"|(PD)?JUL(DAY|IAN|G|I)|QTRR?|WEEK(DATE|DATX|DAY)|(YY)?WEEK[UVW]|WORDDAT[EX]|YEAR|MINGUO|J?NENGO"
        r"|H(EB)?DATE|NLDATE[A-Z]*|([BE]|IS)8601DA|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX))[\d.]*",
    },
}
_DAY = 86_400
_SECONDS = {"clock in ms": 1e-3, "ms": 1e-3, "clock": 1, "seconds": 1, "days": _DAY}
_MONTHS = {"months": 1, "quarters": 3, "halves": 6}
# In seconds. More is a moment of which only the clock time is shown.
_LONGEST_DURATION = {"spss": 150 * 365 * _DAY, "stata": 20 * 365 * _DAY, "sas": 20 * 365 * _DAY}
_FURTHEST = 9_000 * 365 * _DAY


def read_package(
    path: Path, encoding: str | None
) -> tuple[pd.DataFrame, Mapping[str, Mapping[float | str, str]], Mapping[str, str]]:
    """The columns, each of the type that it has in the package, their value labels, and their own."""
    read, package = _READERS[path.suffix.lower()]
    frame, about = read(path, encoding=encoding, disable_datetime_conversion=True)
    for name, shown in about.original_variable_types.items():
        stored = about.readstat_variable_types[name]
        shown = (shown or "") if package == "stata" else (shown or "").upper()
        counts = next((what for what, names in _COUNTS[package].items() if re.fullmatch(names, shown)), None)
        if counts and stored != "string":
            frame[name] = _times(frame[name].to_numpy(np.float64, na_value=np.nan), counts, package)
        elif stored == "float":
            frame[name] = frame[name].astype(np.float32)
    labels = {name: text for name, text in about.column_names_to_labels.items() if text}
    return frame, about.variable_value_labels, labels


def _times(numbers: Floats, counts: str, package: str) -> pd.Series:
    origin = np.datetime64("1582-10-14" if package == "spss" else "1960-01-01", "us")
    if counts in _SECONDS:
        seconds = np.clip(numbers * _SECONDS[counts], -_FURTHEST, _FURTHEST)
        # Milliseconds are all that a double holds of a time counted from 1582.
        since = np.round(seconds * 1e3).astype("m8[ms]").astype("m8[us]")
        is_duration = counts.startswith("clock") and not (np.abs(seconds) > _LONGEST_DURATION[package]).any()
        return pd.Series(since if is_duration else origin + since)
    numbers = np.floor(np.clip(numbers, -1e5, 1e5))
    if counts == "weeks":
        # Stata's year has 52 weeks, of which the last is longer.
        months, days = np.floor(numbers / 52) * 12, numbers % 52 * 7
    else:
        months, days = numbers * _MONTHS[counts], numbers * 0
    first = origin.astype("M8[M]") + months.astype("m8[M]")
    return pd.Series(first.astype("M8[us]") + days.astype("m8[D]"))
