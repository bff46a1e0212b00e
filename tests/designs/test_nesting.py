"""Estimators with splits of their own get the design's folds, or a refusal."""

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as with_samplers
from imblearn.under_sampling import InstanceHardnessThreshold, RandomUnderSampler
from sklearn import ensemble, feature_selection, linear_model, model_selection
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier as Boosting
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.svm import SVC

from sitefold.errors import InputError
from sitefold.learners.scikit.nesting import check_nestable, with_inner_folds

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

PLAIN, GRID = LogisticRegression(), {"C": [0.1, 1]}
TUNED = linear_model.LogisticRegressionCV(Cs=2)
ANY_TARGET = [
    GridSearchCV(PLAIN, GRID, cv=3),
    GridSearchCV(with_samplers(SMOTE(), PLAIN), {"logisticregression__C": [1]}, cv=GroupKFold(2)),
    model_selection.RandomizedSearchCV(PLAIN, GRID, n_iter=2, cv=KFold(2, shuffle=True)),
    model_selection.HalvingGridSearchCV(PLAIN, GRID, cv=2),
    model_selection.TunedThresholdClassifierCV(PLAIN, thresholds=5),
    model_selection.TunedThresholdClassifierCV(PLAIN, thresholds=5, cv=0.3, refit=False),
    CalibratedClassifierCV(SVC()),
    CalibratedClassifierCV(Boosting(max_iter=2), cv=2),
    make_pipeline(StandardScaler(), make_pipeline(TUNED)),
    RidgeCV(store_cv_results=True),
    linear_model.RidgeClassifierCV(),
    TransformedTargetRegressor(LassoCV(alphas=3)),
    make_pipeline(feature_selection.RFECV(PLAIN), PLAIN),
    make_pipeline(feature_selection.SequentialFeatureSelector(PLAIN, n_features_to_select=1, cv=2), PLAIN),
    with_samplers(feature_selection.SelectFromModel(LassoCV(alphas=3), threshold=0), SMOTE(), PLAIN),
    ensemble.VotingClassifier([("tuned", TUNED), ("plain", PLAIN)]),
]
EVERY_ROW_TESTED = [
    CalibratedClassifierCV(PLAIN, ensemble=False),
    ensemble.StackingClassifier([("plain", PLAIN)], final_estimator=TUNED),
    ensemble.StackingRegressor([("plain", Ridge())]),
]
ENCODING = make_pipeline(make_column_transformer((TargetEncoder(), [1]), remainder="passthrough"), PLAIN)
EVERY_ROW_TESTED += [ENCODING]


def name_of(value):
    return type(value).__name__ if hasattr(value, "fit") else None


def fit_on_fold(estimator, design, frame):
    fold = design[-1]
    rows = np.flatnonzero(fold.train)
    check_nestable(estimator, design)
    X = np.column_stack([frame.x, frame.index % 3])[rows]
    return with_inner_folds(estimator, design, rows, fold.cut).fit(X, frame.y.iloc[rows]), frame.iloc[rows]


def given_splits(estimator):
    settings = estimator.get_params()
    return [value for name, value in settings.items() if name.rpartition("__")[2] == "cv"]


@pytest.mark.parametrize(
    ("estimator", "target"),
    [(estimator, "new-site") for estimator in ANY_TARGET + EVERY_ROW_TESTED]
    + [(estimator, "future") for estimator in ANY_TARGET],
    ids=name_of,
)
def test_own_splits_follow_the_rule(design_of, cohort, estimator, target):
    frame, before = cohort(0), repr(estimator)
    fitted, training = fit_on_fold(estimator, design_of(frame, target=target), frame)
    splits = [split for splits in given_splits(fitted) for split in splits]
    assert splits
    for train, test in splits:
        train, test = training.iloc[train], training.iloc[test]
        assert not set(train.patient) & set(test.patient)
        if target == "new-site":
            assert not set(train.site) & set(test.site)
        else:
            assert train.label_time.max() <= test.time.min()
    assert repr(estimator) == before


def test_the_number_of_folds_is_kept_where_the_sites_allow(design_of, cohort):
    frame = cohort(0)
    for asked, given in ((3, 3), (10, 5)):
        assert fit_on_fold(GridSearchCV(PLAIN, GRID, cv=asked), design_of(frame), frame)[0].n_splits_ == given


def test_a_search_on_auc_never_chooses_among_nans(design_of, cohort):
    frame = cohort(0).assign(y=lambda f: f.y * (f.site > 1))
    search, _ = fit_on_fold(GridSearchCV(PLAIN, GRID, scoring="roc_auc"), design_of(frame), frame)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()


UNREACHABLE = [
    (GridSearchCV(TUNED, {"tol": [0.1]}), "inside GridSearchCV.*pass its grid as tune="),
    (GridSearchCV(make_pipeline(PLAIN), {"logisticregression": [PLAIN, TUNED]}), "inside GridSearchCV"),
    (GridSearchCV(Boosting(), {"early_stopping": [False, True]}), "Set early_stopping=False"),
    (CalibratedClassifierCV(GridSearchCV(PLAIN, GRID)), "inside CalibratedClassifierCV"),
    (ensemble.StackingClassifier([("tuned", TUNED)]), "inside StackingClassifier"),
    (ensemble.BaggingClassifier(TUNED), "inside BaggingClassifier"),
    (with_samplers(RandomUnderSampler(), TUNED), "after RandomUnderSampler"),
    (with_samplers(InstanceHardnessThreshold(), PLAIN), "Use another sampler"),
    (SVC(probability=True), "wrap it in CalibratedClassifierCV"),
    (make_pipeline(StandardScaler(), MLPClassifier(early_stopping=True)), "max_iter"),
    (linear_model.SGDClassifier(early_stopping=True), "Set early_stopping=False"),
    (ensemble.GradientBoostingClassifier(n_iter_no_change=5), "Set n_iter_no_change=None"),
]


@pytest.mark.parametrize(("estimator", "message"), UNREACHABLE, ids=name_of)
def test_refused_unless_rows_are_independent(design_of, cohort, estimator, message):
    with pytest.raises(InputError, match=message):
        check_nestable(estimator, design_of(cohort(0)))
    independent = design_of(cohort(0)[["y", "site"]], target="new-patient")
    assert check_nestable(estimator, independent) == []
    assert repr(with_inner_folds(estimator, independent, np.arange(300))) == repr(estimator)
    with pytest.raises(InputError, match=message):
        check_nestable(estimator, independent, copies=True)


def test_a_split_after_oversampling_leaks_even_among_independent_rows(design_of, cohort):
    with pytest.raises(InputError, match="after SMOTE"):
        check_nestable(with_samplers(SMOTE(), TUNED), design_of(cohort(0)[["y"]]))


@pytest.mark.parametrize("estimator", EVERY_ROW_TESTED, ids=name_of)
def test_forward_folds_cannot_predict_every_row(design_of, cohort, estimator):
    with pytest.raises(InputError, match="must predict every row"):
        check_nestable(estimator, design_of(cohort(0), target="future"))


def test_two_sites_refuse_a_search_but_not_what_has_no_split(design_of):
    design = design_of({"site": np.arange(30_000) // 15_000})
    with pytest.raises(InputError, match="only 1 site"):
        check_nestable(GridSearchCV(PLAIN, GRID), design)
    harmless = [
        SVC(),
        MLPClassifier(),
        ensemble.RandomForestClassifier(oob_score=True),
        linear_model.SGDClassifier(),
    ]
    for estimator in [*harmless, ensemble.GradientBoostingClassifier(), Boosting()]:
        assert with_inner_folds(estimator, design, np.arange(15_000)).get_params().get("early_stopping") in (
            None,
            False,
        )
    assert "runs all its iterations" in check_nestable(with_samplers(SMOTE(), Boosting()), design)[0]


@pytest.mark.parametrize(("early_stopping", "n_patients"), [(True, 300), ("auto", 1100)])
def test_boosting_stops_before_it_learns_the_patients_by_heart(design_of, early_stopping, n_patients):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(n_patients), 10)
    X, y = pd.DataFrame(rng.normal(size=(n_patients, 3))[patient]), rng.integers(2, size=n_patients)[patient]
    model = Boosting(early_stopping=early_stopping, max_iter=25, random_state=0)
    nested = with_inner_folds(model, design_of({"patient": patient, "y": y}), np.arange(len(y)))
    assert clone(model).fit(X, y).n_iter_ == 25
    assert clone(nested).fit(X, y).estimator_.n_iter_ < 5
