"""Random cells and files for the parsers of dates, numbers, durations and layout.

Each case must end in a result or an InputError. A warning counts as a failure too.
"""

import warnings
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat

from sitefold.columns.durations import Duration
from sitefold.columns.labels import read_ids
from sitefold.columns.predictor import read_predictor
from sitefold.columns.times import format_time, parse_time, read_times
from sitefold.errors import InputError
from sitefold.files.read import read_table
from sitefold.study.study import Study

DATES = [
    *(
        "2021-03-01",
        "2021-03-02",
        "13/04/2021",
        "01/02/21",
        "1 Mar 2021",
        "01MAR2021:10:00:00",
        "Jan-91",
        "R3.4.1",
    ),
    *(
        "20210301",
        "202103011030",
        "202103",
        "13042021",
        "令和元年5月1日",
        "0001-01-01",
        "9999-12-31 23:59:59",
    ),
    *("2021-10-31T02:30:00+02:00", "2021-03-01 10:00Z", "3/1/2021 1:05 PM", "2021-03-01 24:00", "1900-01-01"),
]
NUMBERS = [
    *(
        "0",
        "1",
        "2",
        "-2.5",
        "1,5",
        "1.234",
        "1,234.5",
        "1 234",
        "50%",
        "1e308",
        "1e-320",
        "inf",
        "0E-10",
        "<0.2",
    ),
    *("1/2", "2b", "36:00:00", "1 days 02:00:00", "TRUE", "1234567890123450", "99999999", "1.29999995231628"),
]
WORDS = ["", "NA", "-", "○", "+", "AA", "Aa", "aa", "unknown", "Total", "kg", "Source: ward", ".a", "有", "é"]
LENGTHS = ["180d", "6mo", "2y", "12h", "30", "0", "1e5", "1e300", ".5w", "3 か月"]
PIECES = [*"0123456789", *'-+/.,:; \t\n\r"%eETZ\0²٣\uff13\xa0\u200b年', "00", "99", "9" * 25, "9" * 400]
OBJECTS = [
    *(None, np.nan, pd.NA, pd.NaT, True, 1, 2**70, 1.5, 1e300, np.float32(1.3), 1j, b"a\xff", [1], {"a": 1}),
    *(Decimal("0E-10"), Decimal("1.50"), Decimal("NaN"), date(2021, 3, 1), date.min, datetime.max, time(10)),
    *(datetime(2021, 3, 1, tzinfo=UTC), timedelta(hours=36), timedelta.max, pd.Period("2021-03")),
]
FORMATS = {
    "dta": ["%td", "%tc", "%tCHH:MM", "%tw", "%tm", "%tq", "%th", "%ty", "%9.0g"],
    "sav": ["DATE11", "TIME8", "DTIME11", "QYR8", "F8.2"],
    "xpt": ["DATE9.", "DATETIME20.", "TIME8.", "BEST12."],
}


def pick(rng, items):
    return items[rng.integers(len(items))]


def damaged(rng, text, most=2):
    for _ in range(rng.integers(most + 1)):
        at = rng.integers(len(text) + 1)
        text = text[:at] + pick(rng, ["", pick(rng, PIECES)]) + text[at + rng.integers(2) :]
    return text


def texts(rng, n):
    kind = pick(rng, [DATES, NUMBERS, WORDS, DATES + NUMBERS + WORDS])
    pool = [damaged(rng, pick(rng, kind), rng.integers(3)) for _ in range(rng.integers(1, 5))]
    return [pick(rng, pool) if rng.random() < 0.9 else pick(rng, WORDS) for _ in range(n)]


def numbers(rng, n):
    start = pick(
        rng, [0, 2021, 44_000, 202_101, 210_301, 20_210_301, 202_103_011_030, 1.7e9, 1e17, 1e300, -1e12]
    )
    values = start + rng.integers(0, pick(rng, [2, 30, 3000]), n) * pick(rng, [1.0, 1.0, 0.1])
    values[rng.random(n) < pick(rng, [0, 0.2, 1])] = pick(rng, [np.nan, np.nan, np.inf, 99_999_999, -1])
    return values


def column(rng, n):
    match rng.integers(9):
        case 0:
            pool = [pick(rng, OBJECTS) for _ in range(rng.integers(1, 3))]
            return pd.Series([pick(rng, [*pool, None]) for _ in range(n)], dtype=object)
        case 1 | 2:
            with np.errstate(over="ignore"):
                values = numbers(rng, n).astype(pick(rng, [float, float, np.float32, np.float16]))
            if values.dtype == np.float16:
                return pd.Series(values)
            return pd.Series(values).astype(
                pick(rng, [values.dtype, "category", "Float64", "double[pyarrow]"])
            )
        case 3:
            minutes = pd.to_timedelta(pd.Series(rng.integers(0, 200, n)).where(rng.random(n) < 0.9), "min")
            moments = (pd.Timestamp("2021-10-31", tz="UTC") + minutes).dt.tz_convert(
                pick(rng, [None, "UTC", "Europe/Berlin", "Australia/Lord_Howe"])
            )
            typed = pick(rng, [minutes, moments])
            return typed.astype(
                pick(rng, [typed.dtype, "category", object, pd.ArrowDtype(pa.array(typed).type)])
            )
        case 4:
            array = pa.array([pick(rng, [0, 1, 7, None]) for _ in range(n)], pa.int32())
            kind = pick(rng, [pa.decimal128(38, 10), pa.date32(), pa.time32("s"), pa.bool_(), pa.uint64()])
            return pd.Series(pd.arrays.ArrowExtensionArray(array.cast(kind)))
    return pd.Series(
        texts(rng, n), dtype=pick(rng, [object, "string", "category", pd.ArrowDtype(pa.string())])
    )


def options(rng):
    choices = {"na": NUMBERS + DATES + WORDS, "decimal": ".,", "date_order": ["dmy", "mdy", "ymd"]}
    return {name: pick(rng, values) for name, values in choices.items() if rng.random() < 0.15}


def read_in_every_role(rng, table):
    for name in list(table.columns)[:3]:
        for categorical, levels in ((None, ()), (False, ()), (True, ()), (True, WORDS[2:8])):
            with suppress(InputError):
                found = read_predictor(table, name, categorical=categorical, levels=levels)
                assert len(found.missing) == len(table)
        with suppress(InputError):
            assert len(read_ids(table, name, pick(rng, ["site", "patient"])).codes) == len(table)
        with suppress(InputError):
            times = read_times(table, name)
            assert len([format_time(value, times.dated) for value in times.values]) == len(table)


def cells(rng, folder):
    read_in_every_role(rng, read_table({"x": column(rng, rng.integers(1, 30))}, **options(rng)))


def settings(rng, folder):
    with suppress(InputError):
        assert np.isfinite(Duration.parse(damaged(rng, pick(rng, LENGTHS))).length)
    assert np.isfinite(parse_time(damaged(rng, pick(rng, DATES + NUMBERS)), rng.random() < 0.8))


def study(rng, folder):
    n = rng.integers(2, 20)
    frame = {"y": np.arange(n) % 2, "t": column(rng, n), "u": column(rng, n)}
    roles = pick(rng, [{}, {"label_time": "u"}, {"label_time": "+u"}, {"available": {"t": "u"}}])
    outcome = pick(rng, ["y", "y", ("u", "y")])
    found = Study(frame, outcome=outcome, time="t", horizon=pick(rng, LENGTHS), **roles, **options(rng))
    found.check_available(["t"])
    found.parse_time(damaged(rng, pick(rng, DATES)))


def rows(rng):
    width, n = rng.integers(1, 5), rng.integers(0, 12)
    found = [list("abcd"[:width]), *map(list, zip(*(texts(rng, n) for _ in range(width)), strict=True))]
    for _ in range(rng.integers(3)):
        extra = pick(
            rng, [[""] * width, texts(rng, rng.integers(width + 2)), texts(rng, 1) + [""] * (width - 1)]
        )
        found.insert(pick(rng, [0, 1, len(found), rng.integers(len(found))]), extra)
    return found


def text_file(rng, folder):
    delimiter, quote = pick(rng, ",;\t|"), pick(rng, ["", '"'])
    lines = (delimiter.join(quote + cell + quote for cell in row) for row in rows(rng))
    text = damaged(rng, pick(rng, ["\n", "\r\n"]).join(lines) + "\n")
    path = folder / "fuzz.csv"
    path.write_bytes(text.encode(pick(rng, ["utf-8", "utf-8", "utf-16", "cp932", "cp1252"]), "replace"))
    read_file(rng, path, **({"header_row": int(rng.integers(1, 4))} if rng.random() < 0.1 else {}))


def workbook(rng, folder):
    book = openpyxl.Workbook()
    typed = [1.5, 1e17, True, date(2021, 3, 1), date(1900, 1, 2), time(10), timedelta(hours=36)]
    for row in rows(rng):
        legal = ["".join(filter(str.isprintable, cell)) for cell in row]
        book.active.append([pick(rng, typed) if rng.random() < 0.3 else cell or None for cell in legal])
    book.save(folder / "fuzz.xlsx")
    read_file(rng, folder / "fuzz.xlsx")


def package(rng, folder):
    suffix = pick(rng, list(FORMATS))
    write = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}[suffix]
    frame = pd.DataFrame({"a": np.clip(numbers(rng, rng.integers(1, 20)), -1e30, 1e30), "b": 1.0})
    write(frame, folder / f"fuzz.{suffix}", variable_format={"a": pick(rng, FORMATS[suffix])})
    read_file(rng, folder / f"fuzz.{suffix}")


def read_file(rng, path, **settings):
    try:
        table = read_table(path, expected=list("abcd"[: rng.integers(5)]), **settings, **options(rng))
    except InputError as error:
        # A library's error is passed on as a damaged file, which must not hide a mistake in our own code.
        cause = error.__cause__
        assert cause is None or type(cause).__module__ != "builtins" or isinstance(cause, UnicodeError), cause
        raise
    read_in_every_role(rng, table)


KINDS = [cells] * 4 + [settings, study, study, text_file, text_file, text_file, workbook, package]


def run_case(seed, folder):
    """True if the case ended in a result, and False if in a refusal."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            KINDS[seed % len(KINDS)](np.random.default_rng(seed), folder)
        except InputError:
            return False
    return True
