from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from sitefold.columns.durations import Duration
from sitefold.columns.times import format_time, parse_time, read_times
from sitefold.errors import InputError
from sitefold.files.read import read_table


def read(values, **options):
    times = read_times(read_table({"t": values}, **options), "t")
    return [format_time(time, times.dated) for time in times.values]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y年%m月%d日", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"),
        *("%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d %b %Y", "%d-%b-%y", "%d%b%Y", "%B %d, %Y", "%a, %d %B %Y"),
        *(
            "%Y-%m-%d %H:%M:%S",
            "%Y-%m-%dT%H:%M:%SZ",
            "%Y-%m-%dT%H:%M+09:00",
            "%m/%d/%Y %I:%M %p",
            "%d%b%Y:%H:%M:%S",
        ),
    ],
)
def test_usual_spellings_of_dates(spelling):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2018-01-01") + pd.to_timedelta(rng.integers(1200, size=80), "D")
    if "%M" in spelling:
        days += pd.to_timedelta(rng.integers(1, 1440, size=80), "min")
    assert read([*days.strftime(spelling), "NA"]) == [*days.astype(str), "nan"]


@pytest.mark.parametrize(
    ("text", "day"),
    [
        ("令和3年4月1日", "2021-04-01"),
        ("令和元年5月1日", "2019-05-01"),
        ("H31.4.30", "2019-04-30"),
        ("1st of March 2021", "2021-03-01"),
        ("3. März 2021", "2021-03-03"),
        ("14 juillet 2021", "2021-07-14"),
        ("Jan-91", "1991-01-01"),
        ("2021-03", "2021-03-01"),
        ("03/2021", "2021-03-01"),
        ("31/01/65", "1965-01-31"),
    ],
)
def test_other_dates(text, day):
    assert read([text]) == [day]


def test_types_of_time():
    assert read(pd.to_datetime(["2021-03-01", None]).tz_localize("Asia/Tokyo")) == ["2021-03-01", "nan"]
    assert read([date(2021, 3, 1), None]) == ["2021-03-01", "nan"]
    assert read(pd.PeriodIndex(["2021-03"], freq="M")) == ["2021-03-01"]
    assert read([20210301]) == ["2021-03-01"]
    assert read(["1", "2,5", "2021"]) == ["1", "2.5", "2021"]
    assert read(["1900-01-01", "2021-03-01"], na="1900-01-01") == ["nan", "2021-03-01"]


def test_day_or_month_is_settled_by_the_column_or_an_option():
    texts = ["01/02/2021", "03/04/2021"]
    with pytest.raises(InputError, match=r"'01/02/2021'.* day first or the month first.*--date-order"):
        read(texts)
    assert read(texts, date_order="mdy") == ["2021-01-02", "2021-03-04"]
    assert read([*texts, "13/04/2021"])[:2] == ["2021-02-01", "2021-04-03"]
    assert read(["01/01/2021", "02/02/2021"]) == ["2021-01-01", "2021-02-02"]


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (
            ["13/01/2021", "14/01/2021", "01/13/2021"],
            {},
            "'01/13/2021' in row 3.* day first, as the rest can",
        ),
        (["13/01/2021"], {"date_order": "mdy"}, "month first, as --date-order"),
        (["13/01/21", "14/02/20"], {}, "day first or the year first"),
        (["2021-02-28", "2021-02-30"], {}, "'2021-02-30' in row 2"),
        (["2021-02-28", "44256"], {}, "row"),
        (["2021-02-28", "soon"], {}, "'soon' in row 2"),
        (["1", "2", "soon"], {}, "'soon' in row 3"),
    ],
)
def test_dates_that_are_refused(texts, options, message):
    with pytest.raises(InputError, match=message):
        read(texts, **options)


def test_times_given_as_options():
    day = parse_time("2021-02-01", True)
    for same in (
        date(2021, 2, 1),
        pd.Timestamp("2021-02-01"),
        np.datetime64("2021-02-01"),
        "2021-02",
        "1 Feb 2021",
    ):
        assert parse_time(same, True) == day
    assert parse_time("01/02/2021", True, "dmy") == day
    assert parse_time("60", False) == 60
    for value, dated in (("01/02/2021", True), (60, True), ("2021-02-01", False), ("inf", False)):
        with pytest.raises(InputError, match=str(value)):
            parse_time(value, dated)


@pytest.mark.parametrize(
    ("given", "shown", "length"),
    [
        ("180d", "180d", 180),
        ("6 Months", "6mo", 182.625),
        (30, "30", 30),
        ("0", "0", 0),
        (timedelta(hours=36), "1.5d", 1.5),
    ],
)
def test_durations(given, shown, length):
    assert (str(Duration.parse(given)), Duration.parse(given).length) == (shown, length)


@pytest.mark.parametrize("text", ["", "-1d", "6m", "d", "1d2h", "nan", "inf", "1e999", "9999y", "1,5d", True])
def test_what_is_no_duration(text):
    with pytest.raises(InputError, match="is not a duration"):
        Duration.parse(text)


def test_any_text_is_refused_or_is_a_duration_that_prints_as_itself():
    rng = np.random.default_rng(0)
    pieces = [*"0159.e-+ dwyh", "mo", "days", "日", "\uff13", "²", "\n", "_"]
    parsed = 0
    for _ in range(5000):
        try:
            duration = Duration.parse("".join(rng.choice(pieces, rng.integers(1, 6))))
        except InputError:
            continue
        parsed += 1
        assert 0 <= duration.length < np.inf
        assert Duration.parse(str(duration)) == duration
    assert parsed > 200


def test_months_follow_the_calendar_as_in_pandas():
    rng = np.random.default_rng(0)
    days = rng.integers(-30_000, 30_000, 2000) + 0.25
    dates = pd.to_datetime(days, unit="D")
    for text, months in (("1mo", 1), ("18mo", 18), ("1y", 12), ("0.5y", 6)):
        duration, offset = Duration.parse(text), pd.DateOffset(months=months)
        assert (pd.to_datetime(duration.after(days), unit="D") == dates + offset).all()
        assert (pd.to_datetime(duration.before(days), unit="D") == dates - offset).all()
    np.testing.assert_array_equal(duration.after(np.array([np.nan, np.inf])), [np.nan, np.inf])
    assert duration.after(0.0) == 181
