"""Workbooks, statistics packages, Parquet and frames."""

import os
from datetime import date, datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from shared_data import shared_path

from sitefold.columns.labels import read_labels
from sitefold.columns.numbers import Numbers, read_numbers
from sitefold.columns.predictor import read_predictor
from sitefold.columns.times import format_time, read_times
from sitefold.errors import InputError
from sitefold.files.read import read_table
from sitefold.study.study import Study

FRAME = pd.DataFrame(
    {
        "site": ["007", "7", "007", "B"],
        "dose": [1.234, 2.0, np.nan, 1e-7],
        "seen": [date(2021, 3, 1), date(2021, 3, 2), None, date(1950, 1, 31)],
        "died": [True, False, False, True],
    }
)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def saved(way, folder):
    path = folder / f"data.{way}"
    match way:
        case "pandas" | "arrow" | "polars":
            return {
                "pandas": FRAME.set_index("site"),
                "arrow": pa.table(FRAME),
                "polars": pl.from_pandas(FRAME),
            }[way]
        case "arrow-backed":
            return pa.table(FRAME).to_pandas(types_mapper=pd.ArrowDtype)
        case "nullable":
            return FRAME.convert_dtypes().set_axis([9, 9, 3, 1])
        case "csv":
            FRAME.to_csv(path)
        case "XLSX":
            FRAME.to_excel(path, index=False, startrow=2, startcol=1, engine="openpyxl")
        case "parquet":
            FRAME.to_parquet(path, row_group_size=3)
        case _:
            write = {"sav": pyreadstat.write_sav, "dta": pyreadstat.write_dta, "xpt": pyreadstat.write_xport}[
                way
            ]
            write(FRAME.astype({"died": int}), path)
    return path


@pytest.mark.parametrize(
    "way",
    ["pandas", "arrow", "polars", "arrow-backed", "nullable", "csv", "XLSX", "parquet", "sav", "dta", "xpt"],
)
def test_every_source_gives_the_same_study(way, tmp_path):
    study = Study(saved(way, tmp_path), outcome="died", site="site", time="seen")
    assert list(study.y) == [1, 0, 0, 1]
    assert [study.site.levels[code] for code in study.site.codes] == list(FRAME["site"])
    assert [study.format_time(time) for time in study.time] == [
        "2021-03-01",
        "2021-03-02",
        "nan",
        "1950-01-31",
    ]
    np.testing.assert_allclose(study.predictor("dose").values, FRAME["dose"], rtol=1e-14)
    assert study.table.sha256() == read_table(study.table.path or saved(way, tmp_path)).sha256()


def test_the_digest_of_a_frame_follows_its_values():
    assert read_table(FRAME).sha256() != read_table(FRAME.replace(2.0, 2.5)).sha256()


def test_the_sheet_with_the_data_is_found_or_asked_for(tmp_path):
    data = [["site", "died"], ["A", 1], ["B", 0]]
    notes = [["column", "meaning"], ["site", "hospital"], ["died", "by day 30"]]
    table = read_table(workbook(tmp_path / "a.xlsx", Notes=notes, Data=data, Empty=[]))
    assert table.notes == ["The sheet 'Data' was read."]
    path = workbook(tmp_path / "b.xlsx", First=data, Second=[["site", "ill"], ["C", 1]])
    with pytest.raises(InputError, match=r"sheets 'First' and 'Second'. Choose with --sheet"):
        read_table(path)
    for settled in ({"expected": ["ill"]}, {"sheet": "second"}, {"sheet": 2}):
        assert list(read_table(path, **settled).columns) == ["site", "ill"]
    with pytest.raises(InputError, match=r"no sheet 'Secnd'. Did you mean 'Second'"):
        read_table(path, sheet="Secnd")


def test_cells_typed_in_several_ways(tmp_path):
    rows = [["dose", "seen"], [1.234, datetime(2021, 3, 1, 12)], ["2,5", "25.03.2021"], [3, "n/a"]]
    table = read_table(workbook(tmp_path / "a.xlsx", Data=rows))
    assert list(read_numbers(table, "dose").values) == [1.234, 2.5, 3]
    times = read_times(table, "seen").values
    assert [format_time(time, True) for time in times] == ["2021-03-01 12:00:00", "2021-03-25", "nan"]


def test_a_merged_cell_belongs_to_all_its_rows(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Data=[["site", "died"], ["A", 1], [None, 0], ["B", 0]])
    book = openpyxl.load_workbook(path)
    book.active.merge_cells("A2:A3")
    book.save(path)
    assert list(read_labels(read_table(path), "site").codes) == [0, 0, 1]


@pytest.fixture
def labelled(tmp_path):
    frame = pd.DataFrame(
        {
            "died": [0, 1, 1, 9],
            "status": [2, 1, 1, 2],
            "grade": [3, 1, 2, 1],
            "pain": [0, 4, 10, 99],
            "site": [1, 2, 3, 3],
        }
    )
    labels = {
        "died": {0: "No", 1: "Yes", 9: "Lost"},
        "status": {1: "Alive", 2: "Dead"},
        "grade": {1: "low", 2: "medium", 3: "high"},
        "pain": {0: "none", 10: "worst", 99: "Not recorded"},
        "site": {1: "St Mary", 2: "St Mary", 3: "General"},
    }
    pyreadstat.write_sav(
        frame, tmp_path / "a.sav", variable_value_labels=labels, missing_ranges={"died": [9]}
    )
    return read_table(tmp_path / "a.sav")


def test_value_labels_make_categories_unless_only_some_values_have_one(labelled):
    assert read_predictor(labelled, "grade").levels == ("low", "medium", "high")
    assert read_predictor(labelled, "grade", levels=["1", "2", "3"]).levels == ("1", "2", "3")
    np.testing.assert_array_equal(read_predictor(labelled, "pain").values, [0, 4, 10, np.nan])
    assert read_labels(labelled, "site").levels == ("St Mary (1)", "St Mary (2)", "General")


def test_the_event_is_a_code_or_its_label(labelled):
    for event in (None, 1, "yes"):
        assert list(Study(labelled, outcome="died", event=event).y) == [0, 1, 1]
    for event in (2, "Dead"):
        assert list(Study(labelled, outcome="status", event=event).y) == [1, 0, 0, 1]
    with pytest.raises(InputError, match=r"'low', 'medium' and 'high'. Say which is the event"):
        Study(labelled, outcome="grade")


@pytest.mark.parametrize("name", ["sample.csv", "sample.dta", "sample.sav", "sample.sas7bdat", "sample.xpt"])
def test_pyreadstat_examples(name):
    table = read_table(shared_path(f"data/formats/pyreadstat_{name}"))
    np.testing.assert_allclose(read_numbers(table, "mynum").values, [1.1, 1.2, -1000.3, -1.4, 1000.3])
    for column, clock in (("mydate", ""), ("dtime", " 10:10:10")):
        times = [format_time(time, True) for time in read_times(table, column).values]
        assert times == [f"2018-05-06{clock}", f"1880-05-06{clock}", "1960-01-01", "1583-01-01", "nan"]
    sex = read_predictor(table, "mylabl")
    assert sex.levels == ("Male", "Female") if name[-3:] in ("dta", "sav") else isinstance(sex, Numbers)


def test_user_missing_codes():
    table = read_table(shared_path("data/formats/pyreadstat_sample_missing.sav"))
    assert list(read_numbers(table, "mynum").missing) == [False] * 5 + [True] * 2
    assert list(read_predictor(table, "myord").codes) == [0, 1, 2, 0, 0, -1, -1]


@pytest.mark.parametrize("suffix", ["dta", "sav", "sas7bdat"])
def test_haven_examples(suffix):
    table = read_table(shared_path(f"data/formats/haven_iris.{suffix}"))
    assert read_numbers(table, next(iter(table.columns))).values.sum() == pytest.approx(876.5)
    assert list(np.bincount(read_predictor(table, "Species").codes)) == [50, 50, 50]


@pytest.mark.parametrize("suffix", ["xls", "xlsx"])
@pytest.mark.parametrize(
    ("sheet", "ages", "last"), [("arts", 729, "2016-12-25"), ("other", 754, "2016-06-28")]
)
def test_readxl_example_with_notes_above_and_below(suffix, sheet, ages, last):
    table = read_table(shared_path(f"data/formats/readxl_deaths.{suffix}"), sheet=sheet)
    assert len(table) == 10
    assert read_numbers(table, "Age").values.sum() == ages
    assert format_time(read_times(table, "Date of death").values[-1], True) == last


def test_long_ids_beside_a_missing_one_keep_their_digits(tmp_path):
    pd.DataFrame({"id": pd.array([2**60, 2**60 + 1, None])}).to_parquet(tmp_path / "a.parquet")
    assert list(read_labels(read_table(tmp_path / "a.parquet"), "id").codes) == [0, 1, -1]


def test_a_parquet_file_that_changes_is_not_mixed_with_its_old_self(tmp_path):
    table = read_table(path := saved("parquet", tmp_path))
    os.utime(path, ns=(0, 0))
    with pytest.raises(InputError, match="has changed"):
        table.column("dose")


@pytest.mark.parametrize(
    "suffix", ["xlsx", "xls", "parquet", "sav", "dta", "sas7bdat", "xpt", "csv.gz", "zip"]
)
def test_a_damaged_file_is_named(suffix, tmp_path):
    (tmp_path / f"a.{suffix}").write_text("site,died\nA,1\n")
    with pytest.raises(InputError, match=f"Cannot read .*a.{suffix}: .*damaged"):
        read_table(tmp_path / f"a.{suffix}")


def test_what_is_no_file_or_table(tmp_path):
    for source, message in ((tmp_path / "a.csv", "No such file"), (tmp_path, "folder"), ([1], "not a list")):
        with pytest.raises(InputError, match=message):
            read_table(source)
