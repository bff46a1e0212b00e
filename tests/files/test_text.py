"""Text is read alike whichever type holds it."""

import numpy as np
import pandas as pd
import pytest

import sitefold as sf
from sitefold.columns.predictor import read_predictor

pytestmark = pytest.mark.filterwarnings("error::FutureWarning")


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, pd.NaT])
def test_a_gap_among_objects_is_no_category(gap):
    found = read_predictor(sf.read_table({"x": pd.Series(["a", gap, b"b"], dtype=object)}), "x")
    assert (found.missing.tolist(), found.notes) == ([False, True, False], ())


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_dates_are_the_same_in_any_unit(unit):
    days = pd.Series(pd.date_range("2021-03-01", periods=4))
    frame = pd.DataFrame(
        {"y": [0, 1, 0, 1], "text": days.dt.strftime("%Y-%m-%d"), "typed": days.dt.as_unit(unit)}
    )
    text, typed = (sf.Study(frame, outcome="y", time=name).time for name in ("text", "typed"))
    np.testing.assert_array_equal(typed, text)
