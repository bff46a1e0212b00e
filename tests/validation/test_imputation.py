"""A filled-in value means the same however the formula spells its column."""

import numpy as np
import pandas as pd
import pytest
from made_up import clinics
from scipy.special import expit
from shared_data import shared_path

import sitefold as sf


def smokers(n=600):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    smoker = rng.binomial(1, expit(3 * x))
    grade = np.digitize(x + rng.normal(0, 0.4, n), [-0.5, 0.5])
    frame = pd.DataFrame({"x": x, "smoker": smoker, "grade": grade}, dtype=float)
    frame["y"] = x + 2 * smoker + 3 * (grade == 1) + rng.normal(size=n)
    return frame.mask(
        pd.DataFrame(rng.random((n, 2)) < 0.3, columns=["smoker", "grade"]).reindex_like(frame) == 1
    )


def fitted(frame, formula, **options):
    return sf.fit(sf.Study(frame, outcome="y"), formula, **options).predict(frame)["prediction"].to_numpy()


@pytest.mark.parametrize("term", ["smoker", "I(smoker == 1)", "C(smoker)", "I(smoker > 0)"])
def test_smoking_has_one_coefficient_however_it_is_written(term):
    model = sf.fit(sf.Study(shared_path("faults/smoker.csv"), outcome="y"), f"x + {term}", impute="iterative")
    assert model.equation.coefficients[1] == pytest.approx(2.28, abs=0.005)


@pytest.mark.parametrize(
    "term",
    ["I(smoker == 1)", "I(smoker != 0)", "I(smoker >= 1)", "log(smoker + 0.01)", "I(smoker^2)", "C(smoker)"],
)
@pytest.mark.parametrize("joined", ["+", "*"])
def test_any_function_of_an_imputed_indicator_fits_as_the_indicator_does(term, joined):
    frame = smokers()
    expected = fitted(frame, f"x {joined} smoker", impute="iterative")
    np.testing.assert_allclose(fitted(frame, f"x {joined} {term}", impute="iterative"), expected, atol=1e-6)


@pytest.mark.parametrize("terms", ["I(grade == 1) + I(grade == 2)", "C(grade)"])
def test_the_indicators_of_an_imputed_grade_are_shares(terms):
    frame = smokers()
    model = sf.fit(sf.Study(frame, outcome="y"), f"x + {terms}", impute="iterative")
    low, middle, high = model.predict({"x": [-2, 0, 2], "grade": [None] * 3})["prediction"]
    known = model.predict({"x": np.repeat([-2, 0, 2], 3), "grade": [0, 1, 2] * 3})["prediction"].to_numpy()
    assert known[3] < middle <= known[4]
    assert abs(low - known[0]) < abs(low - known[1])
    assert abs(high - known[8]) < abs(high - known[7])


def test_a_median_between_two_codes_is_half_of_each_and_an_observed_value_is_itself(tmp_path):
    frame = pd.DataFrame({"code": [1, 2] * 10 + [None] * 4, "y": [0, 4] * 10 + [2] * 4})
    sf.fit(sf.Study(frame, outcome="y"), "I(code == 2)", impute="simple").save(tmp_path / "model.json")
    predicted = sf.load_model(tmp_path).predict({"code": [1, 2, None, 1.5]})["prediction"]
    np.testing.assert_allclose(predicted, [0, 4, 2, 0], atol=1e-9)


@pytest.mark.parametrize("term", ["stage", "I(stage == 'II')", "scale(stage == 'II')", "C(grade)"])
def test_a_category_that_is_blank_in_every_new_row_is_filled_in(term):
    frame = clinics().assign(grade=lambda f: f.day % 3)
    model = sf.fit(sf.Study(frame, outcome="y"), f"age + marker + {term}", impute="iterative")
    blank = model.predict(frame[:5].assign(stage=None, grade=None))
    among_others = model.predict(pd.concat([frame[:5].assign(stage=None, grade=None), frame]))
    np.testing.assert_array_equal(blank["prediction"], among_others["prediction"][:5])
    said = {note.values["column"]: note.code for note in blank.attrs["notes"]}
    assert said.items() >= ({"grade": "imputed"} if "grade" in term else {"stage": "filled_in"}).items()
