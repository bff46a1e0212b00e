"""A text file saved in any ordinary way reads as the clean one does."""

import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pytest

from sitefold.columns.labels import read_labels
from sitefold.columns.numbers import read_numbers
from sitefold.errors import InputError
from sitefold.files.read import read_table

HEADER = "site,id,age,weight,died\n"
ROWS = "North,007,61,70.5,0\nSouth,012,48,82.25,1\nNorth,7,55,,1\nSouth,120,70,64.1,0\n"
CLEAN = HEADER + ROWS


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return read


def labels(table, name):
    found = read_labels(table, name)
    return [found.levels[code] for code in found.codes]


def assert_clean(table):
    assert labels(table, "site") == ["North", "South", "North", "South"]
    assert labels(table, "id") == ["007", "012", "7", "120"]
    np.testing.assert_array_equal(read_numbers(table, "weight").values, [70.5, 82.25, np.nan, 64.1])
    np.testing.assert_array_equal(read_numbers(table, "died").values, [0, 1, 1, 0])


SAME = {
    "clean": CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", ", "),
    "final separators": CLEAN.replace("\n", ",\n"),
    "final separator in the header": HEADER.replace("\n", ",\n") + ROWS,
    "final separators in the rows": HEADER + ROWS.replace("\n", ",\n"),
    "empty rows": "\n" + HEADER + "\n" + ROWS.replace("1\n", "1\n,,,,\n  \n") + ",,,,\n\n",
    "header case": HEADER.upper().replace(",", " ,") + ROWS,
    "unnamed index": "," + HEADER + "".join(f"r{i},{row}\n" for i, row in enumerate(ROWS.split())),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
}
SKIPPED = {
    "title": "Stroke study, 2021\n\n" + CLEAN,
    "padded title": "Stroke study,,,,\n,,,,\n" + CLEAN,
    "title and semicolons": "Export, final\n" + CLEAN.replace(",", ";").replace(".", ","),
    "export details": "Exported,2021-03-01\nRows,4\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "group names": "Who,,Measures,,\n" + CLEAN,
    "units": HEADER + ",,years,kg,\n" + ROWS,
    "no units": HEADER + ",,-,-,-\n" + ROWS,
    "labels": HEADER + "Hospital,Record ID,Age at entry,Body weight,Died?\n" + ROWS,
    "notes": CLEAN + "\nSource: registry, all wards\n* weight in kg\n",
    "padded notes": CLEAN + ",,,,\nChecked,,,,\n,,see protocol,,\n",
    "total": CLEAN + "Total,,234,216.85,2\n",
    "summaries": CLEAN + "Mean,,58.5,72.3,0.5\nSD,,9.3,9.2,0.58\n",
}


@pytest.mark.parametrize("way", SAME)
def test_ordinary_files_read_as_the_clean_one(read, way):
    assert_clean(read(SAME[way]))


@pytest.mark.parametrize("expected", [(), ("died",)])
@pytest.mark.parametrize("way", SKIPPED)
def test_rows_that_are_not_data_are_counted(read, way, expected):
    table = read(SKIPPED[way], expected=expected)
    assert_clean(table)
    assert table.notes[0].startswith("Not read as data: ")


@pytest.mark.parametrize("row", ["North,,,,", ",131,,,", "East,,,,1", "Total care,9,50,60,1"])
def test_a_thin_first_or_last_row_is_still_data(read, row):
    assert len(read(f"{HEADER}{row}\n{ROWS}")) == len(read(f"{CLEAN}{row}\n")) == 5


def test_notes_are_found_below_a_long_table(read):
    assert len(read(HEADER + ROWS * 500 + "Total,,1,2,3\nSource: registry\n")) == 2000


def test_an_empty_line_in_a_single_column_is_a_missing_value(read):
    np.testing.assert_array_equal(read_numbers(read("age\n61\n\n48\n\n"), "age").values, [61, np.nan, 48])
    assert list(read_labels(read("arm\nA\n\nB\n"), "arm").codes) == [0, -1, 1]


def test_a_single_row(read):
    assert labels(read(HEADER + "West,1,2,3,0\n"), "site") == ["West"]


def test_a_quoted_cell_may_hold_separators_and_lines(read):
    table = read(CLEAN.replace("South", '"St Mary\'s, ""B""\nwing"'))
    assert labels(table, "site")[1] == 'St Mary\'s, "B"\nwing'


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed(read, suffix, module):
    assert_clean(read(module.compress(CLEAN.encode()), f"data.csv.{suffix}"))


def test_zipped(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("data.csv", CLEAN)
    assert_clean(read_table(tmp_path / "data.zip"))


JAPANESE = ("施設名", "東京大学病院", "髙橋医院\uff08本院\uff09①")
WESTERN = ("Größe", "Zürich", "Hôpital Bichât")


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *((encoding, JAPANESE) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp932")),
        *((encoding, WESTERN) for encoding in ("utf-8", "utf-16", "cp1252")),
        ("cp932", ("sex", "男", "女")),
        ("utf-8", ("size", "≤5", "≥6")),
    ],
)
def test_encodings(read, encoding, words):
    name, first, second = words
    text = (HEADER + ROWS * 20).replace("site", name).replace("North", first).replace("South", second)
    assert labels(read(text.encode(encoding)), name)[:2] == [first, second]


def test_options_settle_what_the_file_cannot(read):
    assert (
        labels(read(CLEAN.replace("North", "Łódź").encode("cp1250"), encoding="cp1250"), "site")[0] == "Łódź"
    )
    assert_clean(read(CLEAN.replace(",", " ").replace("  ", ' "" '), delimiter="space"))
    assert_clean(read("a,b,c,d,e,f\n" + CLEAN, header_row=2))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "data.csv: it is empty"),
        ("\n \n", {}, "data.csv: it is empty"),
        (HEADER, {}, "no rows of data in data.csv"),
        (CLEAN + "North,9,6", {}, "line 6 has 3 fields, but the header has 5"),
        (CLEAN.replace("82.25", "82,25"), {}, "line 3 has 6 fields"),
        (CLEAN.replace("70.5,0", '70.5,"0'), {}, r"quote \(\"\) in data row 1 is not closed"),
        (bytes(range(256)) * 9, {}, "not text"),
        (CLEAN, {"encoding": "klingon"}, "--encoding"),
        (CLEAN.replace("o", "ö").encode("cp1252"), {"encoding": "utf-8"}, "not text in utf-8"),
        (CLEAN, {"delimiter": "comma"}, "--delimiter .* one character"),
        (CLEAN, {"header_row": 9}, "row 9"),
        (CLEAN, {"sheet": "2"}, "not a workbook"),
        (CLEAN, {"na": "wieght=0"}, "Did you mean 'weight'"),
    ],
)
def test_refusals_name_the_cause(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_a_repeated_name_is_refused_only_when_it_is_used(read):
    table = read(CLEAN.replace("age", "weight"))
    assert labels(table, "site")[0] == "North"
    with pytest.raises(InputError, match=r"Several columns of data\.csv are called 'weight'"):
        table.column("weight")


def test_damage_never_gets_past_as_another_error(read):
    rng = np.random.default_rng(0)
    outcomes = set()
    for _ in range(150):
        content = bytearray((HEADER + ROWS * 3).encode())
        for place in rng.integers(len(content), size=rng.integers(1, 4)):
            content[place] = rng.choice(list(b',;"\n\r\0\xff x'))
        try:
            outcomes.add(len(read_numbers(read(bytes(content)), "died").values) <= 14)
        except InputError as error:
            outcomes.add(error.__cause__)
    assert outcomes == {True, None}
