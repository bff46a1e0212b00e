"""Dates never pass for plain numbers, and times in different units or zones are never compared as they stand."""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from shared_data import shared_path

import sitefold as sf

DAYS = pd.Timestamp("2021-01-01") + pd.to_timedelta(np.random.default_rng(0).integers(900, size=60), "D")
MOMENTS = DAYS + pd.Timedelta("9h30min")
Y = np.arange(60) % 2


def study(times, others=None, **roles):
    return sf.Study({"y": Y[: len(times)], "t": times, **(others or {})}, outcome="y", time="t", **roles)


def days(moments):
    return np.asarray((pd.DatetimeIndex(moments) - pd.Timestamp(0)) / pd.Timedelta(days=1))


def training_sizes(name, **options):
    found = sf.Study(shared_path(f"faults/{name}"), outcome="y", time="adm", horizon="180d", **options)
    return sf.validate(found, "x", target="future").folds["n_train"].tolist()


@pytest.mark.parametrize("name", ["compact_dates.csv", "compact_dates_with_clock.csv", "formatted_dates.dta"])
def test_only_known_labels_train_however_the_dates_are_stored(name):
    assert training_sizes(name) == [623, 745, 878, 999, 1128]


def test_compact_dates_with_a_clock_time_are_the_same_days():
    plain, clocked = (
        sf.Study(shared_path(f"faults/{name}.csv"), outcome="y", time="adm", horizon="180d")
        for name in ("compact_dates", "compact_dates_with_clock")
    )
    np.testing.assert_allclose(clocked.time - plain.time, 9.5 / 24)


def test_a_code_among_compact_dates_is_refused_until_it_is_declared():
    numbers = [99999999, *DAYS[1:].strftime("%Y%m%d").astype(int)]
    with pytest.raises(sf.InputError, match=r"'99999999' in row 1.*--na 't=99999999'"):
        study(numbers)
    np.testing.assert_array_equal(study(numbers, na="t=99999999").time, [np.nan, *days(DAYS[1:])])


@pytest.mark.parametrize("stray", [0, -9, 20230231, 20230700, 2023, 20230721.093])
def test_any_other_number_among_compact_dates_is_refused(stray):
    with pytest.raises(sf.InputError, match="in row 1"):
        study([stray, *DAYS[1:].strftime("%Y%m%d").astype(int)])


@pytest.mark.parametrize("as_type", [int, float, str])
@pytest.mark.parametrize(
    ("spelling", "moments"),
    [
        *((spelling, DAYS) for spelling in ("%Y%m%d", "%d%m%Y", "%m%d%Y", "%y%m%d", "%d%m%y", "%m%d%y")),
        ("%Y%m%d%H", MOMENTS.floor("h")),
        ("%Y%m%d%H%M", MOMENTS),
        ("%Y%m%d%H%M%S", MOMENTS),
        ("%Y%m", DAYS.to_period("M").to_timestamp()),
    ],
)
def test_dates_without_separators(spelling, moments, as_type):
    found = study([as_type(text) for text in moments.strftime(spelling)])
    np.testing.assert_allclose(found.time, days(moments), rtol=1e-14)


@pytest.mark.parametrize("spelling", ["%Y%m%dT%H%M%S", "%Y%m%d %H%M"])
def test_a_compact_clock_time(spelling):
    found = study(MOMENTS.strftime(spelling))
    np.testing.assert_allclose(found.time, days(MOMENTS), rtol=1e-14)
    assert found.parse_time(MOMENTS[0].strftime("%Y%m%d%H%M")) == found.time[0]


def test_a_length_beside_compact_months_needs_its_unit():
    months = DAYS.strftime("%Y%m").astype(int)
    with pytest.raises(sf.InputError, match="as in 6mo"):
        study(months, horizon=6)
    assert study(months, horizon="6mo").parse_time(202202) == days(["2022-02-01"])[0]


def test_counts_of_days_stay_numbers():
    rng = np.random.default_rng(0)
    for start in range(0, 50_000, 700):
        assert not study(start + rng.integers(0, rng.choice([30, 400, 4000]), 60), horizon="30d").dated


@pytest.mark.parametrize(
    ("name", "numbers", "reason"),
    [
        ("t", days(DAYS) * 86_400, "too large to be days"),
        ("t", DAYS.year, "calendar years"),
        ("study_month", np.arange(60), "by their name are months"),
        ("HoursSinceStart", np.arange(60), "by their name are hours"),
    ],
)
def test_days_are_refused_for_numbers_that_are_not_days(name, numbers, reason):
    frame = {"y": Y, name: numbers, "seen": DAYS}
    assert sf.Study(frame, outcome="y", time=name, horizon=6).horizon.length == 6
    with pytest.raises(sf.InputError, match=reason):
        sf.Study(frame, outcome="y", time=name, horizon="180d")
    with pytest.raises(sf.InputError, match=reason):
        sf.Study(frame, outcome="y", time="seen", label_time=f"+{name}")
    with pytest.raises(sf.InputError, match=reason):
        sf.Study(frame, outcome=(name, "y"), time="seen", horizon=6)


def test_a_unit_that_belongs_to_the_horizon_says_nothing_of_the_column():
    for name in ("time_5yr", "one_year_time", "days_in_first_year"):
        assert sf.Study({"y": Y, name: np.arange(60)}, outcome=(name, "y"), horizon="30d").n == 60


@pytest.mark.parametrize("spell", [lambda span: span, str, lambda span: str(span.to_pytimedelta())])
def test_durations_have_a_known_unit(spell):
    spans = [spell(span) for span in pd.to_timedelta(np.arange(1, 61) * 36, "h")]
    found = sf.Study({"y": Y, "stay": spans}, outcome=("stay", "y"), horizon="4w")
    assert (found.follow_up[0], found.horizon.length) == (1.5, 28)
    assert study(spans, horizon="1mo").horizon.after(0.0) == 365.25 / 12


WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}
SINCE_1960, SINCE_1582 = days(DAYS) + 3653, days(DAYS) + 141_428


def package_file(folder, suffix, numbers, shown):
    path = folder / f"a.{suffix}"
    WRITERS[suffix](pd.DataFrame({"y": Y * 1.0, "t": numbers}), path, variable_format={"t": shown})
    return path


@pytest.mark.parametrize(
    ("suffix", "shown", "numbers", "right"),
    [
        *(("dta", shown, SINCE_1960, DAYS) for shown in ("%td", "%tdDD/NN/CCYY", "%-tdMon_dd", "%dD_m_Y")),
        *(("dta", shown, SINCE_1960 * 864e5, DAYS) for shown in ("%tcDDmonCCYY_HH:MM", "%tcHH:MM", "%tC")),
        ("dta", "%tm", (DAYS.year - 1960) * 12 + DAYS.month - 1, DAYS.to_period("M").to_timestamp()),
        ("dta", "%tq", (DAYS.year - 1960) * 4 + DAYS.quarter - 1, DAYS.to_period("Q").to_timestamp()),
        ("dta", "%tw", np.full(60, 61 * 52 + 2), ["2021-01-15"] * 60),
        *(
            ("sav", shown, SINCE_1582 * 86_400, DAYS)
            for shown in ("ADATE10", "MOYR8", "QYR8", "YMDHMS19", "TIME8")
        ),
        *(("xpt", shown, SINCE_1960, DAYS) for shown in ("DATE11.", "DDMMYYP10.", "MONYY7.", "E8601DA10.")),
        *(("xpt", shown, SINCE_1960 * 86_400, DAYS) for shown in ("DATETIME16.", "E8601DT19.", "DTDATE9.")),
    ],
)
def test_a_packages_dates_go_by_type(suffix, shown, numbers, right, tmp_path):
    found = sf.Study(package_file(tmp_path, suffix, numbers, shown), outcome="y", time="t")
    assert found.dated
    np.testing.assert_array_equal(found.time, days(right))


@pytest.mark.parametrize(
    ("suffix", "shown", "hour"),
    [("sav", "TIME8", 3600), ("sav", "DTIME11", 3600), ("xpt", "TIME8.", 3600), ("dta", "%tcHH:MM:SS", 36e5)],
)
def test_a_packages_durations_pass_24_hours(suffix, shown, hour, tmp_path):
    path = package_file(tmp_path, suffix, np.arange(60.0) * 6 * hour, shown)
    np.testing.assert_array_equal(sf.Study(path, outcome="y").predictor("t").values, np.arange(60) / 4)


def workbook(folder, cells, shown=None):
    book = openpyxl.Workbook()
    book.active.append(["y", "t"])
    for row, cell in enumerate(cells, 2):
        book.active.append([row % 2, cell])
        if shown:
            book.active.cell(row, 2).number_format = shown
    book.save(folder / "a.xlsx")
    return folder / "a.xlsx"


@pytest.mark.parametrize(
    ("cells", "shown"),
    [([0.25, 1.5, 3], "h:mm"), ([0.25, 1.5, 3], "[h]:mm"), ([time(6), timedelta(1.5), timedelta(3)], None)],
)
def test_a_workbooks_durations_pass_24_hours(cells, shown, tmp_path):
    found = sf.Study(workbook(tmp_path, cells, shown), outcome="y")
    assert list(found.predictor("t").values) == [0.25, 1.5, 3]


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y"])
@pytest.mark.parametrize("way", ["workbook", "frame"])
def test_dates_that_a_spreadsheet_half_swapped_are_refused(spelling, way, tmp_path):
    cells = [
        datetime(day.year, day.day, day.month) if day.day <= 12 else day.strftime(spelling) for day in DAYS
    ]
    data = workbook(tmp_path, cells) if way == "workbook" else {"y": Y, "t": cells}
    with pytest.raises(sf.InputError, match=r"swaps day and month.*original file"):
        sf.Study(data, outcome="y", time="t")


def test_the_half_swapped_admissions_are_refused():
    with pytest.raises(sf.InputError, match="swaps day and month"):
        sf.Study(shared_path("faults/half_swapped_dates.xlsx"), outcome="y", time="admitted")


def test_dates_typed_in_two_ways_at_random_are_read(tmp_path):
    cells = [day.to_pydatetime() if i % 3 else day.strftime("%d/%m/%Y") for i, day in enumerate(DAYS)]
    np.testing.assert_array_equal(sf.Study(workbook(tmp_path, cells), outcome="y", time="t").time, days(DAYS))


@pytest.mark.parametrize("as_text", [False, True])
def test_columns_in_two_zones_are_compared_as_instants(as_text):
    seen = MOMENTS.tz_localize("Asia/Tokyo")
    later = (seen + pd.Timedelta(hours=6)).tz_convert("America/New_York")
    seen, later = (each.astype(str) if as_text else each for each in (seen, later))
    found = study(seen, {"u": later, "x": Y}, label_time="u", available={"x": "u"})
    np.testing.assert_allclose(found.label_time - found.time, 0.25)
    assert found.format_time(found.time[0]) == str(MOMENTS[0])
    assert found.format_time(found.parse_time("2022-01-01T00:00Z")) == "2022-01-01 09:00:00"
    with pytest.raises(sf.InputError, match="known only after"):
        found.check_available(["x"])


def test_zones_within_a_column_are_compared_as_instants():
    zones = ["Asia/Tokyo", "UTC"]
    found = study(
        [datetime(2021, 3, 1, hour, tzinfo=ZoneInfo(zone)) for hour, zone in zip((9, 3), zones, strict=True)]
    )
    assert np.diff(found.time) == pytest.approx(3 / 24)


def test_the_hour_that_clocks_repeat_keeps_its_order():
    instants = pd.date_range("2021-10-30 23:00Z", periods=20, freq="15min").tz_convert("Europe/Berlin")
    assert (np.diff(study(instants).time) > 0).all()


def test_times_with_and_without_a_zone_are_not_compared():
    with pytest.raises(sf.InputError, match="'u' have a zone and those in 't' do not"):
        study(MOMENTS, {"u": MOMENTS.tz_localize("UTC")}, label_time="u")
    with pytest.raises(sf.InputError, match="in row 2 without one"):
        study(["2021-03-01 10:00+09:00", "2021-03-01 10:00"])
    assert study(DAYS, {"u": MOMENTS.tz_localize("UTC")}, label_time="u").dated


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["1900-01-01", *DAYS[1:].astype(str)], "no date.*--na 't=1900-01-01'"),
        (DAYS.strftime("%Y%m%d").astype(np.float32), "single precision"),
        (DAYS.strftime("%d-%b"), "'05-Feb'"),
    ],
)
def test_what_only_looks_like_a_date_is_refused(times, message):
    with pytest.raises(sf.InputError, match=message):
        study(times)


def test_a_late_predictor_is_refused_whatever_its_label():
    found = study(DAYS, {"u": MOMENTS, "drug": ["None"] * 60}, available={"drug": "u"})
    with pytest.raises(sf.InputError, match="known only after"):
        found.check_available(["drug"])
