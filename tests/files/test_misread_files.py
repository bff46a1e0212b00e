"""No row of data is taken for units or notes, and no text is read garbled."""

import numpy as np
import pytest
from made_up import clinics
from shared_data import shared_path

import sitefold as sf

ROWS = "61,1.5\n48,0.7\n55,1.1\n70,2.0\n"


@pytest.fixture(scope="module")
def model():
    return sf.fit(sf.Study(clinics(), outcome="y", na="refused"), "age + marker")


def saved(folder, text, encoding="utf-8"):
    (folder / "a.csv").write_bytes(text.encode(encoding))
    return folder / "a.csv"


@pytest.mark.parametrize("row", ["NA,NA", "NA,", ",n/a", ".,.", ".a,.b", "unknown,-", "refused,refused", ","])
@pytest.mark.parametrize("place", [0, 2, 4])
def test_a_row_of_missing_values_gets_its_prediction(model, row, place, tmp_path):
    whole = model.predict(saved(tmp_path, "age,marker\n" + ROWS))["prediction"]
    lines = ROWS.split()
    lines.insert(place, row)
    found = model.predict(saved(tmp_path, "\n".join(["age,marker", *lines, ""])))
    assert list(found["row"]) == [1, 2, 3, 4, 5]
    np.testing.assert_allclose(np.delete(found["prediction"], place), whole)


@pytest.mark.parametrize("row", ["pending,pending", "pending,lost", ">90,<0.2", "63 y,1 mg", "pending,"])
@pytest.mark.parametrize("first", [True, False])
def test_a_row_of_stray_text_is_refused_and_not_dropped(model, row, first, tmp_path):
    with pytest.raises(sf.InputError, match=f"should hold numbers.* in row {1 if first else 5}"):
        model.predict(saved(tmp_path, "age,marker\n" + (f"{row}\n{ROWS}" if first else f"{ROWS}{row}\n")))


@pytest.mark.parametrize(("above", "below"), [("years,mg/L\n", ""), ("years,-\n", ""), ("", ",\nChecked,\n")])
def test_units_and_notes_are_still_left_out(model, above, below, tmp_path):
    assert len(model.predict(saved(tmp_path, f"age,marker\n{above}{ROWS}{below}"))) == 4


@pytest.mark.parametrize("row", ["Revision,,,", "Total,F,61,1"])
def test_a_rare_category_in_the_last_row_is_data(row, tmp_path):
    assert len(sf.read_table(saved(tmp_path, "kind,sex,age,y\n" + "Partial,F,60,0\n" * 5 + row))) == 6


def predictor(path, name="x", **options):
    found = sf.Study(path, outcome="y", **options).predictor(name)
    return [found.levels[code] for code in found.codes] if hasattr(found, "levels") else list(found.values)


def column_of(words, name="x"):
    return f"{name},y\n" + "".join(f"{words[row % len(words)]},{row % 2}\n" for row in range(60))


@pytest.mark.parametrize(
    "words",
    [
        *(
            "有 無",
            "男 女",
            "あり なし",
            "ｱﾘ ﾅｼ",
            "ｵﾄｺ ｵﾝﾅ",
            "○ -",
            "可 否",
            "A病院 B病院",
            "左 右",
            "陽性 陰性",
            "① ②",
        ),
        *(
            "\uff11 \uff12 \uff13",
            "\uff11\uff12.\uff15 63",
            "\u2160 \u2161",
            "\uff21 \uff22",
            "1 2 不明",
            "無 有 不明",
        ),
    ],
)
@pytest.mark.parametrize("name", ["x", "既往"])
def test_cp932_reads_as_utf8_does_or_asks_for_the_encoding(words, name, tmp_path):
    right = predictor(saved(tmp_path, column_of(words.split(), name)), name)
    path = saved(tmp_path, column_of(words.split(), name), "cp932")
    np.testing.assert_equal(predictor(path, name, encoding="cp932"), right)
    try:
        np.testing.assert_equal(predictor(path, name), right)
    except sf.InputError as error:
        assert "--encoding" in str(error)  # noqa: PT017


def test_kanji_dates_in_cp932_ask_for_the_encoding():
    path = shared_path("faults/kanji_dates_cp932.csv")
    with pytest.raises(sf.InputError, match=r"--encoding.*cp932"):
        sf.Study(path, outcome="y", time="adm")
    found = sf.Study(path, outcome="y", time="adm", encoding="cp932")
    assert found.format_time(found.time[0]) == "2023-07-10"


@pytest.mark.parametrize(
    "word",
    [
        *(
            "Zürich",
            "Hôpital",
            "µg/l",
            "Größe",
            "décédé",
            "sí",
            "não",
            "Århus",
            "St Mary\u2019s",
            "1\u20132 cm",
        ),
        *(
            "T1\u2013T2",
            "I\u2013V",
            "37°C",
            "€5",
            "m²",
            "“mild”",
            "École",
            "Šibenik",
            "Œdème",
            "cœur",
            "a—b",
            "±",
        ),
    ],
)
def test_western_text_is_not_called_garbled(word, tmp_path):
    assert predictor(saved(tmp_path, column_of([word, "other"]), "cp1252"))[0] == word
