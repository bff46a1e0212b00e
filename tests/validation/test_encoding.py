import formulaic
import numpy as np
import pandas as pd
import pytest
from made_up import clinics

import sitefold as sf
from sitefold.features.bases import RankedColumn
from sitefold.features.encoder import Encoder
from sitefold.features.formula import parse_formula
from sitefold.features.predictors import read_predictors


def encoder(frame, formula):
    study = sf.Study(frame, outcome="value")
    parsed = parse_formula(formula, study.table)
    return Encoder(parsed, read_predictors(parsed, study.predictor, study.rows))


def projection(matrix, y):
    design = np.column_stack([np.ones(len(y)), matrix])
    return design @ np.linalg.lstsq(design, y)[0]


@pytest.mark.parametrize(
    "formula",
    [
        "age * stage + I(age**2)",
        "age:stage",
        "site:stage",
        "C(site) / age + np.log(marker)",
        "bs(age, df=6) + poly(marker, 3)",
        "bs(age, df=4, degree=2) + scale(marker)",
        "cr(age, df=4) + center(marker):stage",
    ],
)
def test_the_columns_span_what_formulaic_builds(formula):
    frame = clinics().dropna().reset_index(drop=True)
    theirs = formulaic.model_matrix(formula, frame).to_numpy()
    ours = encoder(frame, formula).matrix
    np.testing.assert_allclose(
        projection(ours, frame["value"]), projection(theirs, frame["value"]), atol=1e-7
    )


def test_knots_are_frozen_and_tails_are_linear():
    x = np.arange(1.0, 11)
    model = sf.fit(sf.Study(pd.DataFrame({"x": x, "y": x**2}), outcome="y"), "ns(x, 2)")
    inside = model.predict(pd.DataFrame({"x": [4, 5, 6]}))["prediction"]
    np.testing.assert_allclose(inside, [16.005, 24.357, 35.357], atol=1e-3)
    with pytest.warns(UserWarning, match="'x' is outside the training range, about 5 to 6, in 3 rows"):
        outside = model.predict(pd.DataFrame({"x": [11, 12, 13]}))["prediction"]
    np.testing.assert_allclose(outside, [117.095, 134.871, 152.646], atol=1e-3)


def test_rcs_has_harrells_knots_and_scaling():
    # Hmisc::rcspline.eval(1:200, nk = 4, inclx = TRUE): its knots, and its row for x = 150.
    x = np.arange(1.0, 201)
    learnt = encoder(pd.DataFrame({"x": x, "value": x}), "rcs(x, 4)")
    np.testing.assert_allclose(learnt.whole.constants["rcs(x, 4)"], [10.95, 70.65, 130.35, 190.05])
    np.testing.assert_allclose(learnt.matrix[149], [150, 83.1054045, 15.1027023], rtol=1e-7)


def test_quantiles_without_some_rows_equal_those_of_the_rest():
    rng = np.random.default_rng(0)
    for _ in range(200):
        values = rng.integers(0, 12, rng.integers(3, 40)).astype(float)
        values[1:][rng.random(len(values) - 1) < 0.2] = np.nan
        without = np.flatnonzero(rng.random(len(values) - 1) < 0.4) + 1
        shares = [0, *rng.random(3), 1]
        expected = np.nanquantile(np.delete(values, without), shares)
        np.testing.assert_allclose(RankedColumn(values).quantiles(shares, without), expected)


def test_a_folds_columns_equal_those_learnt_from_its_rows_alone():
    frame, formula = clinics(), "rcs(age, 4) * stage + log(marker) + scale(day)"
    whole = encoder(frame, formula)
    for site in frame["site"].unique():
        train = (frame["site"] != site).to_numpy()
        patched = whole.matrix.copy()
        for j, column in whole.changes(whole.learn(train)).items():
            patched[:, j] = column
        np.testing.assert_allclose(
            patched[train], encoder(frame[train], formula).matrix, rtol=1e-10, atol=1e-10
        )


def test_each_columns_definition_is_the_arithmetic_that_made_it():
    frame = clinics().dropna().reset_index(drop=True)
    learnt = encoder(
        frame, "rcs(age, 5):stage + bs(log(marker), df=5) + poly(day, 2) + I(age > 60) + ns(day, 3)"
    )
    for row in (0, 7, int(frame["marker"].argmax())):
        values = frame.iloc[row].to_dict() | {"log": np.log}
        by_hand = [eval(text.replace("^", "**"), values) for text in learnt.whole.definitions()]
        np.testing.assert_allclose(by_hand, learnt.matrix[row], rtol=1e-5, atol=1e-5)


def test_the_reference_level_can_be_chosen():
    assert encoder(clinics(), "C(stage, 'III')").whole.names() == ["stage[I]", "stage[II]"]
    with pytest.raises(sf.InputError, match="no category 'IV'"):
        encoder(clinics(), "C(stage, contr.treatment('IV'))")


def test_a_spline_of_a_column_with_few_values_keeps_the_knots_that_it_can():
    frame = clinics().assign(count=lambda f: np.where(f["age"] > 75, f["day"] % 3, 0))
    assert encoder(frame, "rcs(count, 5)").whole.constants["rcs(count, 5)"] == (0, 1, 2)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("log(age - 60)", "infinite or undefined in .* rows, first in row"),
        ("rcs(age, 2)", "whole number from 3"),
        ("rcs(age, 30):rcs(day, 30):ns(age, 30):ns(day, 30)", "limits are 100,000 columns"),
    ],
)
def test_columns_that_cannot_be_built_are_refused(formula, message):
    with pytest.raises(sf.InputError, match=message):
        _ = encoder(clinics(), formula).matrix
