import numpy as np
import pandas as pd
import pytest
from shared_data import shared_table

from sitefold.errors import InputError
from sitefold.tools.published import pool

STUDIES = pd.DataFrame(
    {"value": [0.8, 0.9, 0.7, 0.6], "n": [100, np.nan, 400, 50], "events": [20, 25, 40, 10]}
)


def test_euroscore_gives_the_published_result():
    columns = {"se": "se.c.index", "lower": "c.index.95CIl", "upper": "c.index.95CIu", "events": "n.events"}
    summary, studies = pool(shared_table("data/euroscore.csv"), "auc", estimate="c.index", n="n", **columns)
    ours = summary.loc[0, ["estimate", "lower", "upper", "pi_lower", "pi_upper"]].tolist()
    assert ours == pytest.approx([0.7888603, 0.7648784, 0.8110005, 0.6792568, 0.8682736], abs=1e-6)
    assert studies["se_from"].value_counts().to_dict() == {"reported": 16, "counts": 4, "interval": 3}
    assert studies["weight"].sum() == pytest.approx(100)


def test_oe_errors_come_from_the_counts():
    _, studies = pool(STUDIES, "oe", estimate="value", n="n", events="events")
    assert (studies["se"][:2] / [0.8, 0.9]).tolist() == pytest.approx([np.sqrt(1 / 20 - 1 / 100), 0.2])


def test_a_study_that_cannot_be_pooled_stays_with_its_reason():
    summary, studies = pool(
        STUDIES.assign(value=[0.8, 0.9, 0.7, 1]), "auc", estimate="value", n="n", events="events"
    )
    assert summary["k"][0] == 2
    assert "2 of 4 studies left out" in summary["note"][0]
    assert "no standard error" in studies["note"][1]
    assert "edge of its range" in studies["note"][3]


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"value": [80, 90, 70, 60]}, {"n": "n", "events": "events"}, "'value' is 80 in row 1.*by 100"),
        ({}, {"n": "events", "events": "n"}, "more than"),
        ({}, {"events": "events"}, "precision"),
        ({}, {"lower": "n"}, "both"),
        ({"low": 0.75, "high": 0.95}, {"lower": "low", "upper": "high"}, "'low' is 0.75 in row 3"),
        ({"se": [0.1, -0.1, 0.1, 0.1]}, {"se": "se"}, "negative"),
        ({"se": [0.1, np.nan, np.nan, np.nan]}, {"se": "se"}, "Only 1 of 4"),
    ],
)
def test_bad_input_is_named(changes, options, message):
    with pytest.raises(InputError, match=message):
        pool(STUDIES.assign(**changes), "auc", estimate="value", **options)
