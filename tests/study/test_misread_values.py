"""Numbers stay numbers, categories stay apart, and ids keep their digits, or else the column is refused."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from shared_data import shared_path

import sitefold as sf


def study(values, **roles):
    return sf.Study({"y": np.arange(len(values)) % 2, "x": values}, outcome="y", **roles)


def spelt(found):
    return [found.levels[code] if code >= 0 else None for code in found.codes]


@pytest.mark.parametrize("name", ["creatinine.csv", "creatinine.dta"])
def test_a_threshold_holds_in_single_precision(name):
    model = sf.fit(sf.Study(shared_path(f"faults/{name}"), outcome="y"), "I(creat >= 1.3)")
    risks = model.predict({"creat": [1.2, 1.3]})["prediction"].to_numpy()
    assert np.diff(np.log(risks / (1 - risks))) == pytest.approx(2.1826, abs=1e-4)


@pytest.mark.parametrize("way", ["float32", "Float32", "float[pyarrow]", "widened", "parquet", "dta", "csv"])
def test_single_precision_gives_the_numbers_codes_and_levels_that_were_typed(way, tmp_path):
    frame = pd.DataFrame({"y": [0, 1, 0, 1], "x": np.float32([1.3, 0.1, 99.9, 1234.567])})
    data = tmp_path / f"a.{way}"
    match way:
        case "parquet":
            frame.to_parquet(data)
        case "dta":
            frame.to_stata(data)
        case "csv":
            frame.astype(float).to_csv(data, float_format="%.15g")
        case _:
            data = frame.astype({"x": float if way == "widened" else way})
    found = sf.Study(data, outcome="y", na="x=99.9")
    np.testing.assert_array_equal(found.predictor("x").values, [1.3, 0.1, np.nan, 1234.567])
    if way != "csv":
        assert spelt(found.predictor("x", categorical=True)) == ["1.3", "0.1", None, "1234.567"]


def test_every_number_of_six_digits_survives_single_precision():
    rng = np.random.default_rng(0)
    typed = np.array(
        [float(f"{value:.6g}") for value in rng.normal(size=9999) * 10.0 ** rng.integers(-8, 6, 9999)]
    )
    np.testing.assert_array_equal(study(typed.astype(np.float32)).predictor("x").values, typed)


@pytest.mark.parametrize("common", ["<0.2", "< 0,2", "≥50", "negative", "ND"])
@pytest.mark.parametrize("rows", [1, 100])
def test_measurements_are_refused_however_many_are_out_of_range(common, rows):
    with pytest.raises(sf.InputError, match=r"should hold numbers.*--na.*C\(x\)"):
        study([common] * rows + ["0.3", "0.4", "0.3"]).predictor("x")


@pytest.mark.parametrize(
    "others", [["3"], ["BLQ", "ND", "1.5"], ["0.3 ng/mL", "0.4 ng/mL"]], ids=["whole", "words", "units"]
)
def test_a_limit_need_not_be_a_number_nor_the_measurements_bare(others):
    with pytest.raises(sf.InputError, match="should hold numbers"):
        study(["<LOD"] * 50 + others).predictor("x")


def test_the_troponin_below_detection_is_refused():
    with pytest.raises(sf.InputError, match=r"'<0\.2' in 549 rows"):
        sf.fit(sf.Study(shared_path("faults/below_detection.csv"), outcome="y"), "tn")


@pytest.mark.parametrize(
    "levels",
    [
        ("1/2", "3", "4", "5/6"),
        ("0", "1", "2a", "2b", "3"),
        ("0", "1-2", "3", ">3"),
        ("<50", "50-69", "≥70"),
        ("0", "1", "2", "3+"),
    ],
)
def test_scores_are_categories_in_their_natural_order_whichever_is_commonest(levels):
    for common in levels:
        assert study([*reversed(levels), *[common] * 50]).predictor("x").levels == levels


def test_a_range_that_overlaps_the_numbers_is_a_stray():
    with pytest.raises(sf.InputError, match="'1-2' in row 4"):
        study(["1", "2", "3", "1-2"]).predictor("x")


@pytest.mark.parametrize(
    "labels",
    [
        *([mark, "-"] for mark in ("○", "✓", "yes", "x", "1", "(+)")),
        ["○", "△", "-", "不明"],
        ["AA", "Aa", "aa", "unknown"],
        ["AA", "Aa", "aa", "not typed", "failed"],
        ["AA", "Aa", "Unknown"],
        ["A/A", "A/a", "a/a", "unknown"],
        ["AABB", "AaBb", "aabb", "unknown"],
    ],
)
def test_marks_and_genotypes_are_kept_in_training_and_in_new_rows(labels):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.choice(labels, 400), "y": rng.integers(2, size=400)})
    found = sf.Study(frame, outcome="y")
    assert spelt(found.predictor("x")) == list(frame["x"])
    model = sf.fit(found, "x")
    for label, risk in frame.groupby("x")["y"].mean().items():
        assert model.predict({"x": [label]})["prediction"].iloc[0] == pytest.approx(risk)


def test_what_is_still_missing_or_merged():
    assert spelt(study(["RR", "Rr", "rr", "-"]).predictor("x")) == ["RR", "Rr", "rr", None]
    assert spelt(study(["m", "M", "M", "F", "-"]).predictor("x")) == ["M", "M", "M", "F", None]
    assert spelt(study(["AA", "AA", "aa", "AG", "GG"]).predictor("x")) == ["AA", "AA", "AA", "AG", "GG"]
    assert spelt(study(["○", "-", "-", "ー"]).predictor("x")) == ["○", "-", "-", "-"]


def test_a_dash_beside_a_mark_is_an_outcome():
    assert list(sf.Study({"y": ["○", "-", "-"]}, outcome="y", event="○").y) == [1, 0, 0]


def test_an_unlabelled_code_does_not_make_a_scale_of_categories(tmp_path):
    frame = pd.DataFrame({"y": [0, 1, 0, 1], "x": [1, 2, 3, 9]})
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels={"x": {1: "a", 2: "b", 3: "c"}})
    with pytest.raises(sf.InputError, match="9 without a label in row 4"):
        sf.Study(tmp_path / "a.sav", outcome="y").predictor("x")
    assert spelt(sf.Study(tmp_path / "a.sav", outcome="y", na=9).predictor("x")) == ["a", "b", "c", None]


@pytest.mark.parametrize("role", ["patient", "site"])
@pytest.mark.parametrize("first", [1234567890123456, 9876543210123456, 123456789012345678])
@pytest.mark.parametrize("way", ["xlsx", "csv", "integers"])
def test_ids_that_a_spreadsheet_rounded_are_refused(role, first, way, tmp_path):
    ids = first + np.arange(200) * 10 ** (len(str(first)) - 16)
    assert len(study(ids + np.arange(200) * 7, **{role: "x"}).clusters[role].levels) == 200
    data = frame = pd.DataFrame({"y": np.arange(200) % 2, "x": [int(Decimal(f"{id:.15g}")) for id in ids]})
    if way != "integers":
        data = tmp_path / f"a.{way}"
        frame.to_excel(data) if way == "xlsx" else frame.to_csv(data)
    with pytest.raises(sf.InputError, match=r"lost their last digits.*as text"):
        sf.Study(data, outcome="y", **{role: "x"})


@pytest.mark.parametrize("ids", [np.float32(123456789 + np.arange(50)), np.float64(2**55 + np.arange(50))])
def test_ids_too_long_for_their_floats_are_refused(ids):
    with pytest.raises(sf.InputError, match="lost their last digits"):
        study(ids, patient="x")


def test_a_thousand_is_not_patient_one():
    assert len(study(["1", "1,000", "1,001"], patient="x").patient.levels) == 3


@pytest.mark.parametrize("way", ["parquet", "frame", "csv"])
def test_decimals_are_plain_numbers(way, tmp_path):
    places = Decimal("1e-10")
    data = frame = pd.DataFrame(
        {
            "y": [0, 1, 0],
            "site": [Decimal(number).quantize(places) for number in (0, 10, 2)],
            "x": [Decimal(number).quantize(places) for number in ("0", "1.3", "1e-9")],
        }
    )
    if way != "frame":
        getattr(frame, f"to_{way}")(data := tmp_path / f"a.{way}")
    found = sf.Study(data, outcome="y", site="site")
    assert spelt(found.site) == ["0", "10", "2"]
    assert list(found.predictor("x").values) == [0, 1.3, 1e-9]
