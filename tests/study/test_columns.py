import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sitefold.columns.labels import read_ids, read_labels
from sitefold.columns.predictor import read_predictor
from sitefold.errors import InputError
from sitefold.files.read import read_table

nan = np.nan


def column(values, dtype=None, **options):
    return read_table(pd.DataFrame({"x": pd.Series(values, dtype=dtype)}), **options)


def spelt(found):
    return [found.levels[code] if code >= 0 else None for code in found.codes]


@pytest.mark.parametrize("dtype", ["str", object])
@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["1", "-2.5", "1e3", ".5", "+4"], [1, -2.5, 1000, 0.5, 4]),
        (["1,5", "1,234", "-0,25"], [1.5, 1.234, -0.25]),
        (["1,234.5", "1,234", "12"], [1234.5, 1234, 12]),
        (["1.234,5", "1.234", "1 234,5", "1'234"], [1234.5, 1234, 1234.5, 1234]),
        (["1.234", "2.345"], [1.234, 2.345]),
        ([" 7 ", "\uff11\uff12.\uff15", "\N{MINUS SIGN}3"], [7, 12.5, -3]),
        (["50%", "12.5 %", ""], [0.5, 0.125, nan]),
        (["TRUE", "false", "NA"], [1, 0, nan]),
        (["1", "n/a", "-", ".", ".a", "#DIV/0!", "不明", None], [1, *[nan] * 7]),
    ],
)
def test_numbers_as_people_write_them(texts, numbers, dtype):
    np.testing.assert_array_equal(read_predictor(column(texts, dtype), "x").values, numbers)


@pytest.mark.parametrize("dtype", ["str", object])
def test_words_read_as_missing_are_counted(dtype):
    notes = read_predictor(column(["1", "n/a", "n/a", None], dtype), "x").notes
    assert notes == ("In 'x', 'n/a' was read as missing (2 rows).",)


def test_printed_numbers_come_back_exactly():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=70_000) * 10.0 ** rng.integers(-9, 9, 70_000)
    for mark in ".,":
        texts = [repr(float(number)).replace(".", mark) for number in numbers]
        np.testing.assert_array_equal(read_predictor(column(texts, decimal=mark), "x").values, numbers)
        np.testing.assert_array_equal(read_predictor(column(texts[:500], object), "x").values, numbers[:500])


@pytest.mark.parametrize("stray", ["<5", "about 3", "None", "12\N{SUPERSCRIPT ONE}", "5%", "1.2.3", "inf"])
def test_stray_text_does_not_make_numbers_a_category(stray):
    table = column(["4", stray, "6"])
    with pytest.raises(InputError, match=r"'x' of the data should hold numbers.* in row 2\..*--na.*C\(x\)"):
        read_predictor(table, "x")
    assert stray in read_predictor(table, "x", categorical=True).levels
    assert list(read_predictor(read_table(table, na=f"x={stray}"), "x").missing) == [False, True, False]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"{kilos} kg" for kilos in range(50, 90)], "should hold numbers"),
        (["<5"] * 90 + [str(number) for number in range(5, 30)], "should hold numbers"),
        (["1,234", "2,345"], "decimals or thousands.*--decimal"),
        ([1.0, np.inf], "infinite value in row 2"),
        (["2021-03-01", "2021-04-01"], "holds dates"),
        (pd.to_datetime(["2021-03-01", "2021-04-01"]), "holds dates"),
        ([f"P{number}" for number in range(50_001)], "50,001 categories.*at most 50,000"),
    ],
)
def test_predictors_that_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        read_predictor(column(values), "x")


def test_the_file_or_an_option_settles_a_mark(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("x;y\n1.234;2,5\n2.345;3,5\n")
    assert list(read_predictor(read_table(path), "x").values) == [1234, 2345]
    path.write_text("x;y\n1.234;2\n2.345;3\n")
    with pytest.raises(InputError, match="--decimal"):
        read_predictor(read_table(path), "x")
    assert list(read_predictor(read_table(path, decimal="."), "x").values) == [1.234, 2.345]


@pytest.mark.parametrize("values", [[1, 99, -9], ["1", "99.0", "-9"]])
@pytest.mark.parametrize("na", [[99, -9], ["x=99", "-9"], {"x": [99, -9]}])
def test_declared_codes(values, na):
    for categorical in (False, True):
        found = read_predictor(column(values, na=na), "x", categorical=categorical)
        assert list(found.missing) == [False, True, True]
        assert "2 rows" in found.notes[0]


def test_a_code_for_every_column_spares_ids():
    assert spelt(read_ids(column([98, 99], na=99), "x", "patient")) == ["98", "99"]
    with pytest.raises(InputError, match="missing patient id in row 2"):
        read_ids(column([98, 99], na="x=99"), "x", "patient")


@pytest.mark.parametrize(
    ("texts", "labels"),
    [
        (["None", "Mild", "NA", "Unknown", "-"], ["None", "Mild", None, "Unknown", None]),
        (["-", "+", "2+", "±"], ["-", "+", "2+", "±"]),
        (["Y", "y ", "Y", "N"], ["Y", "Y", "Y", "N"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (["ant", "inf", "inf"], ["ant", "inf", "inf"]),
        (["1-2", "3-5", "6-10"], ["1-2", "3-5", "6-10"]),
    ],
)
def test_categories(texts, labels):
    assert spelt(read_predictor(column(texts), "x")) == labels


@pytest.mark.parametrize(
    "other", ["st josé", " St  José", "StJosé", "St José.", "St Jose\u0301", "\uff33t\xa0José\0"]
)
def test_near_spellings_are_one_site_and_the_run_says_so(other):
    found = read_labels(column([other, "St José", "St José", "Other"]), "x")
    assert spelt(found) == ["St José"] * 3 + ["Other"]
    assert "read as one: 'St José'" in found.notes[0]


def test_ids_that_differ_stay_apart():
    ids = ["007", "7", "1.1", "1.10", "1 11", "11 1"]
    found = read_ids(column(ids), "x", "patient")
    assert spelt(found) == ids
    assert "kept apart: 1 case" in found.notes[0]


def test_notes_name_no_patient():
    notes = read_ids(column(["ab12", "AB12", "cd34"]), "x", "patient").notes
    assert notes == ("In 'x', spellings that differ only in case or spaces were read as one: 1 id.",)


def test_ids_rounded_by_a_spreadsheet_are_refused():
    with pytest.raises(InputError, match="lost their last digits"):
        read_ids(column(["1.23457E+11", "1.23457E+11", "5"]), "x", "patient")


@pytest.mark.parametrize("role", ["site", "patient"])
def test_codes_depend_on_neither_row_order_nor_type(role):
    rng = np.random.default_rng(0)
    ids = rng.integers(0, 10**12, 40)[rng.integers(40, size=200)] // 10 ** rng.integers(0, 11, 200)
    distinct, codes = np.unique(ids, return_inverse=True)
    texts = pd.ArrowDtype(pa.string())
    for values in (
        ids,
        ids.astype(float),
        ids.astype(str),
        [f"{id}.0" for id in ids],
        pd.array(ids.astype(str), texts),
    ):
        order = rng.permutation(200)
        found = read_ids(column(pd.Series(values).iloc[order]), "x", role)
        assert list(found.levels) == [str(id) for id in distinct]
        np.testing.assert_array_equal(found.codes, codes[order])


def test_level_order():
    assert read_labels(column(["site 10", "Site 2", "3", "-1"]), "x").levels == (
        "-1",
        "3",
        "Site 2",
        "site 10",
    )
    grades = pd.Categorical(["high", None, "low"], categories=["low", "medium", "high"])
    found = read_predictor(column(grades), "x")
    assert (found.levels, list(found.codes)) == (("low", "high"), [1, -1, 0])


def test_a_saved_models_spelling_wins():
    assert spelt(read_predictor(column(["male ", "new"]), "x", levels=["Female", "Male"])) == ["Male", "new"]
    assert spelt(read_labels(column([7, 8]), "x", levels=["007"])) == ["007", "8"]
    assert spelt(read_labels(column(["7", "007"]), "x", levels=["007"])) == ["7", "007"]
    assert spelt(read_predictor(column(["-"]), "x", levels=["+", "-"])) == ["-"]
    assert spelt(read_predictor(column(["Aa", "aa"]), "x", levels=["AA", "Aa", "aa"])) == ["Aa", "aa"]
