import html
import math
import re

import numpy as np
import pytest
from made_up import clinics
from several_effects import visits

import sitefold as sf
from sitefold.report.blocks import section
from sitefold.report.html import page
from sitefold.report.sections import equation

FORMULA = "rcs(age, 4) * stage + log(marker) + I(marker**2) + marker:age"


def printed(model):
    text = page("", "", "", section("model", "Model", equation.blocks(model, model.equation)))
    return html.unescape(re.search(r'(?s)<pre id="equation">(.*?)</pre>', text)[1]), html.unescape(text)


def by_hand(arithmetic, values):
    """Work the two printed formulas, knowing nothing but their text."""
    known = {"exp": math.exp, "log": math.log, "sqrt": math.sqrt, **values}
    for formula in arithmetic.strip().split("\n\n"):
        name, right = formula.split(" = ", 1)
        known[name] = eval(f"({right.replace('^', '**')})", {}, known)
    return known[name]


def check(model, frame, tolerance):
    arithmetic, text = printed(model)
    rows = frame.dropna().drop(columns="site").head(40)
    worked = [by_hand(arithmetic, row) for row in rows.to_dict("records")]
    np.testing.assert_allclose(worked, model.predict(rows)["prediction"], atol=tolerance, rtol=0)

    given = re.search(r"most common: (.*?)\. Then", text)[1]
    example = dict(pair.split(" = ") for pair in given.split(", "))
    example = {name: value if name == "stage" else float(value) for name, value in example.items()}
    stated = re.search(r"the (?:risk|prediction) is (\S*\d)", text)[1].replace("\N{MINUS SIGN}", "-")
    assert float(stated) == pytest.approx(by_hand(arithmetic, example), rel=1e-3)


@pytest.mark.parametrize(
    ("outcome", "model", "tolerance"),
    [
        ("y", "logistic", 1e-5),
        ("y", "lasso", 1e-5),
        ("y", "gee", 1e-5),
        ("y", "random-intercept", 5e-5),
        ("y", "random-intercept:zeger", 1e-5),
        ("y", "random-intercept:zero", 1e-5),
        ("value", "random-intercept", 1e-5),
    ],
)
def test_the_printed_equation_gives_what_predict_gives(outcome, model, tolerance):
    frame = clinics(8, 80)
    check(sf.fit(sf.Study(frame, outcome=outcome, site="site"), FORMULA, model=model), frame, tolerance)


@pytest.mark.parametrize(
    "formula", ["bs(age, df=5) + stage", "poly(age, 3) + scale(marker)", "cr(age, df=4)"]
)
def test_other_bases(formula):
    frame = clinics(8, 80)
    check(sf.fit(sf.Study(frame, outcome="y", site="site"), formula), frame, 1e-5)


def test_a_large_spread_between_sites():
    frame = clinics(40, 30, sigma=5)
    model = sf.fit(sf.Study(frame, outcome="y", site="site"), "age + stage", model="random-intercept")
    assert model.equation.response.sigma > 3
    check(model, frame, 5e-5)


@pytest.mark.parametrize("model", ["cox", "frailty"])
def test_the_risk_by_a_horizon(model, survival_frame):
    study = sf.Study(survival_frame, outcome=("time", "status"), site="site", horizon=200)
    check(sf.fit(study, FORMULA, model=model), survival_frame, 1e-5)


@pytest.mark.parametrize("model", ["mixed", "mixed:zero", "random-intercept:zeger"])
@pytest.mark.parametrize("effects", ["(x | site)", "(x + log(z) | site)", "(1 | site/patient)"])
def test_the_equation_of_several_effects_gives_what_predict_gives(effects, model):
    frame = visits().assign(x=lambda each: 60 + 10 * each["x"], z=lambda each: np.exp(each["z"]))
    study = sf.Study(frame, outcome="y", site="site", patient="patient")
    check(sf.fit(study, f"x + log(z) + offset(day / 500) + {effects}", model=model), frame, 5e-5)
