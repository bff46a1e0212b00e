"""A formula gives R's fitted values, or is refused. tests/reference/formulas.R made the values."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sitefold as sf

R = json.loads((Path(__file__).parents[1] / "reference/formulas.json").read_text())
DATA = pd.DataFrame(R["data"])


def fit(formula):
    return sf.fit(sf.Study(DATA, outcome="y"), formula)


@pytest.mark.parametrize("formula", R["fitted"])
def test_fitted_values_are_those_of_lm_also_after_saving(formula, tmp_path):
    fit(formula).save(tmp_path / "model.json")
    predicted = sf.load_model(tmp_path).predict(DATA)["prediction"]
    np.testing.assert_allclose(predicted[:12], R["fitted"][formula], atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ('factor(a, exclude="q")', "has exclude=.*declare one missing"),
        ('as.factor(a, levels="q")', "has levels="),
        ('factor(a, labels="q")', "has labels="),
        ("x %in% a", "write x:a"),
        ('I(a %in% c("p", "q"))', "set of categories"),
        ("cr(z, df=4):w", "Add that term"),
        ("ns(z, 3, df=4)", "should read"),
        ("bs(z, knots=c(2, 2))", "all differ"),
        ("ns(z, 3, intercept=TRUE)", "should read"),
        ("ns(z, knots=5, Boundary.knots=c(1, 4))", "between the boundary knots"),
        ("scale(x, center=FALSE)", "should read"),
    ],
)
def test_what_would_differ_from_r_is_refused(formula, message):
    with pytest.raises(sf.InputError, match=message):
        fit(formula)


@pytest.mark.parametrize("formula", ["poly(x, 3):w", "ns(z, 3):w", "I(x > 0):w", "poly(z, 2, raw=TRUE)"])
def test_the_written_equation_gives_the_prediction(formula):
    model, row = fit(formula), DATA.iloc[0].to_dict()
    values = [eval(text.replace("^", "**"), row) for text in model.encoding.definitions()]
    by_hand = model.equation.intercept + np.dot(model.equation.coefficients, values)
    assert by_hand == pytest.approx(R["fitted"].get(formula, model.predict(DATA)["prediction"])[0], abs=1e-5)


def test_a_model_saved_before_margins_followed_r_keeps_its_columns(tmp_path):
    path = tmp_path / "model.json"
    fit("x:w + z:w + factor(b)").save(path)
    saved = json.loads(path.read_text())
    del saved["encoding"]["margins_as_r"]
    saved["encoding"]["formula"] = "factor(b, exclude='u') + I(x > 0):w + ns(z, 1):w"
    saved["encoding"]["constants"] = {"ns(z, 1)": [0.2, 5]}
    saved["columns"] = ["b[v]", "I(x > 0):w", "ns(z, 1):w"]
    saved["equation"] |= {"intercept": 0, "coefficients": [1, 1, 1]}
    path.write_text(json.dumps(saved))
    expected = (DATA.b == "v") + (DATA.x > 0) * DATA.w + DATA.z * DATA.w
    np.testing.assert_allclose(sf.load_model(path).predict(DATA)["prediction"], expected)
