"""The splitters inside scikit-learn's own tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from sitefold.designs.splitters import (
    FutureSplit,
    NewPatientSplit,
    NewSiteFutureSplit,
    NewSiteSplit,
    NextVisitSplit,
)
from sitefold.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:.*(more than one site|time is missing|Skipped|few ways)")

SPLITTERS = [
    (NewSiteSplit(3, repeats=2), ["site", "patient"]),
    (NewPatientSplit(3), ["patient"]),
    (FutureSplit(2, gap=3), ["patient", "time", "label_time"]),
    (NextVisitSplit(2, horizon=5), ["patient", "time"]),
    (NewSiteFutureSplit(2, horizon=5), ["site", "patient", "time"]),
]


@pytest.mark.parametrize(("splitter", "roles"), SPLITTERS, ids=lambda value: type(value).__name__)
def test_same_folds_as_the_design_in_cross_validate(design_of, cohort, splitter, roles):
    frame = cohort(0).set_axis(range(900, 500, -1))
    splitter = pickle.loads(pickle.dumps(clone(splitter, safe=False)))
    result = cross_validate(
        LogisticRegression(), frame[["x"]], frame.y, groups=frame[roles], cv=splitter, return_indices=True
    )
    options = {name: value for name, value in vars(splitter).items() if value and name != "patient"}
    design = design_of(frame[[*roles, "y"]], target=splitter.target, **options)
    assert splitter.get_n_splits(frame, frame.y, frame[roles]) == len(design)
    for fold, train, test in zip(design, *result["indices"].values(), strict=True):
        assert np.array_equal(np.flatnonzero(fold.train), train)
        assert np.array_equal(fold.test, test)


@pytest.mark.parametrize(("splitter", "roles"), SPLITTERS, ids=lambda value: type(value).__name__)
def test_nested_search_with_metadata_routing(cohort, splitter, roles):
    frame = cohort(1)
    search = GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=splitter, error_score="raise")
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(search, frame[["x"]], frame.y, cv=splitter, params={"groups": frame[roles]})
    assert np.isfinite(scores).all()


@pytest.mark.filterwarnings("ignore::FutureWarning")  # Its new settings are not in scikit-learn 1.7.
def test_routing_into_an_estimator_with_its_own_cv(cohort):
    frame = cohort(2)
    model = LogisticRegressionCV(Cs=2, cv=NewSiteSplit(), scoring="neg_log_loss")
    with sklearn.config_context(enable_metadata_routing=True):
        assert len(model.fit(frame[["x"]], frame.y, groups=frame.site).scores_[1]) == 6


def test_cases_1_and_2_columns_of_x_need_no_routing():
    patient = np.tile(np.arange(12), 3)
    X, y = pd.DataFrame({"x": patient, "id": patient}), patient % 2
    model = make_pipeline(make_column_transformer(("passthrough", ["x"])), KNeighborsClassifier(1))
    splitter = NewPatientSplit(12, patient="id")
    assert cross_val_score(model, X, y, cv=KFold(3)).mean() == 1
    assert cross_val_score(model, X, y, cv=splitter).mean() == 0
    search = GridSearchCV(
        model, {"kneighborsclassifier__n_neighbors": [1]}, cv=NewPatientSplit(11, patient="id")
    )
    nested = cross_validate(search, X, y, cv=splitter, return_estimator=True)
    assert max(search.best_score_ for search in nested["estimator"]) < 0.2


@pytest.mark.parametrize(
    "ids",
    [
        ["a", "a", "b", "b", None, None],
        ["a", "a", "b", "b", float("nan"), float("nan")],
        np.array(["a", "a", "b", "b", float("nan"), float("nan")]),
        pd.Series(["a", "a", "b", "b", pd.NA, pd.NA], dtype=object),
        pd.Categorical(["a", "a", "b", "b", None, None]),
        ["a", "a", "b", "b", "", " "],
        [1, 1, 2, 2, np.nan, np.nan],
        pd.array([1, 1, 2, 2, None, None]),
    ],
)
def test_every_spelling_of_a_missing_id(ids):
    with pytest.raises(InputError, match=r"missing patient id in (2 rows|rows 5 and 6)"):
        NewPatientSplit(2).split(np.zeros((6, 1)), groups=ids)


@pytest.mark.parametrize(
    "y",
    [None, np.zeros(60), np.arange(60.0), np.arange(60) % 3, ["dead"] * 6 + ["well"] * 54, np.zeros((60, 2))],
)
def test_any_kind_of_outcome(y):
    groups = np.arange(60) % 30
    splits = list(NewPatientSplit(3).split([[0]] * 60, y, groups))
    assert [len(test) for _, test in splits] == [20, 20, 20]
    assert all(not set(groups[train]) & set(groups[test]) for train, test in splits)
    if isinstance(y, list):
        assert [(test < 6).sum() for _, test in splits] == [2, 2, 2]


def test_dates_and_a_delay_column():
    days = pd.DataFrame({"admitted": pd.date_range("2024-01-01", periods=10), "delay": 2})
    splitter = FutureSplit(time="admitted", label_time="delay", cuts=["2024-01-08"])
    ((train, test),) = splitter.split(days)
    assert (train.tolist(), test.tolist()) == ([0, 1, 2, 3, 4, 5], [7, 8, 9])


def test_what_cannot_be_had_is_a_warning():
    with pytest.warns(UserWarning, match="Only 2 patients have events"):
        NewPatientSplit(4).split(np.zeros(8), [1, 1, 0, 0, 0, 0, 0, 0], np.arange(8))


@pytest.mark.parametrize(
    ("splitter", "groups", "message"),
    [
        (NewSiteSplit(), None, "needs each row's site.*metadata_routing"),
        (NewSiteSplit(site="hospitl"), None, "Did you mean 'hospital'"),
        (NewSiteSplit(), pd.DataFrame({"site": [1, 2], "id": [1, 2]}), "'id' of groups has no role"),
        (NewSiteSplit(), [1, 2, 3], "same number of rows"),
        (NewSiteSplit(), np.ones((2, 2)), "one column"),
        (NextVisitSplit(horizon=0), [1, 2], "needs each row's time"),
    ],
)
def test_refusals(splitter, groups, message):
    with pytest.raises(InputError, match=message):
        splitter.split(pd.DataFrame({"hospital": [1, 2]}), groups=groups)


def test_repr_and_count_need_no_data():
    assert repr(NewSiteSplit(3, repeats=2)).startswith("NewSiteSplit(folds=3, ")
    assert NewSiteSplit(3, repeats=2).get_n_splits() == 6
