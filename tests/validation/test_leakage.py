"""With the folds held fixed, a test row's prediction depends on the training rows and on itself only."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as with_samplers
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut, cross_val_predict, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler, TargetEncoder
from xgboost import XGBClassifier

import sitefold as sf
from sitefold.designs.folds import Design
from sitefold.designs.keys import SplitKeys
from sitefold.designs.rule import is_temporal
from sitefold.features.encoder import Encoder
from sitefold.features.iterative import learn_imputer
from sitefold.imputation.imputations import Request, impute
from sitefold.learners import frame as frame_module
from sitefold.learners.frame import Batch, ModelFrame
from sitefold.learners.scikit.boosters import booster
from sitefold.learners.scikit.learner import EstimatorLearner
from sitefold.learners.selection import Selected
from sitefold.learners.shrinkage import Shrunk
from sitefold.learners.training import TrainingSet
from sitefold.options.analysis import Choices
from sitefold.outcomes.time_to_event import TimeToEvent
from sitefold.validation import job as job_module
from sitefold.validation.analysis import draft_plan, prepare
from sitefold.validation.external.existing import Recalibrated
from sitefold.validation.folds import run_fold

N_ROWS, CUT = 480, 120
# None of these draws its folds, so changing outcomes cannot move them.
TARGETS = {
    "new-site": {},
    "new-patient": {"fold_column": "part"},
    "future": {"cut": CUT},
    "future-all": {"cut": CUT},
    "next-visit": {"cut": CUT},
    "new-site-future": {"cut": CUT},
    "random": {"fold_column": "any_part"},
}
OUTCOMES = {
    "binary": {"outcome": "event", "horizon": 5},
    "continuous": {"outcome": "score", "horizon": 5},
    "time-to-event": {"outcome": ("days", "event"), "horizon": 20},
    "competing": {"outcome": ("entry", "days", "cause"), "event": 1, "horizon": [20, 10]},
}
PLAIN, QUICK = "x + z + ward", LogisticRegression(solver="newton-cholesky")


STOPPING = {
    "XGBoost": XGBClassifier(n_estimators=12, learning_rate=0.8, early_stopping_rounds=2),
    "LightGBM": LGBMClassifier(n_estimators=20, learning_rate=0.3, num_leaves=4, early_stopping_rounds=2),
    "CatBoost": CatBoostClassifier(iterations=12, learning_rate=0.9, depth=4, early_stopping_rounds=2),
}


def encoding_ward(encoder):
    return make_pipeline(make_column_transformer((encoder, ["ward"]), remainder="passthrough"), QUICK)


STEPS = {
    "multiple imputation": ("binary", "x * z + ward + grade + C(band) + isna(x)", {}),
    "imputed effects": (
        "binary",
        PLAIN,
        {"model": "random-intercept", "cluster": "patient", "imputations": 2},
    ),
    "imputed penalties": ("binary", PLAIN, {"model": "ridge", "imputations": 2}),
    "imputed numbers": (
        "continuous",
        "rcs(x, 3) + z + ward",
        {"model": "random-intercept", "imputations": 2},
    ),
    "imputed hazards": ("time-to-event", PLAIN, {"model": "frailty", "imputations": 2}),
    "medians and levels": ("binary", PLAIN, {}),
    "knots and scales": ("binary", "rcs(x, 4) + scale(z) * ward", {}),
    "iterative imputation": ("binary", PLAIN, {"impute": "iterative"}),
    "oversampling": ("binary", PLAIN, {"oversample": True}),
    "imputed codes": ("binary", "x + z + I(grade == 1) + C(band)", {"impute": "iterative"}),
    "shrinkage": (
        "binary",
        "x + z + ward + part",
        {"shrink": True, "model": ["logistic", "random-intercept"]},
    ),
    "selection": ("binary", "x + z + ward + any_part", {"select": 0.3}),
    "an existing model": ("binary", PLAIN, {"existing": "old", "recalibrate": True, "choose_best": True}),
    "shrunken hazards": ("time-to-event", PLAIN, {"model": ["frailty"], "shrink": True, "select": "aic"}),
    "penalised hazards": ("time-to-event", PLAIN, {"model": "lasso", "existing": "old", "recalibrate": True}),
    "rare levels": ("binary", PLAIN, {"min_cell": 60}),
    "site effects": ("binary", PLAIN, {"model": "random-intercept", "cluster": "site"}),
    "patient effects": ("binary", PLAIN, {"model": "random-intercept", "cluster": "patient"}),
    "nested effects": ("binary", f"{PLAIN} + (1 | site/patient)", {}),
    "random slopes": ("binary", f"{PLAIN} + (x | site)", {}),
    "linear slopes and an offset": (
        "continuous",
        "x + offset(z) + (x | patient)",
        {"model": ["mixed", "ridge"]},
    ),
    "weights": ("binary", PLAIN, {"model": ["random-intercept", "ridge", "firth"]}),
    "imputed weights": ("time-to-event", PLAIN, {"model": "frailty", "imputations": 2}),
    "gee and firth": ("binary", PLAIN, {"model": ["gee", "firth"]}),
    "penalties": ("binary", PLAIN, {"model": ["ridge", "lasso"]}),
    "choice of model": ("binary", PLAIN, {"model": ["logistic", "random-intercept"], "choose_best": True}),
    "pipeline": (
        "binary",
        PLAIN,
        {
            "model": make_pipeline(
                KNNImputer(), StandardScaler(), SplineTransformer(), PCA(6), SelectKBest(k=3), QUICK
            )
        },
    ),
    "one-hot levels": ("binary", PLAIN, {"model": encoding_ward(OneHotEncoder(handle_unknown="ignore"))}),
    "target encoding": ("binary", PLAIN, {"model": encoding_ward(TargetEncoder())}),
    "synthetic rows": ("binary", PLAIN, {"model": with_samplers(SMOTE(), QUICK)}),
    "tuning": ("binary", PLAIN, {"model": QUICK, "tune": {"C": [0.01, 0.1, 1]}}),
    "own search": ("binary", PLAIN, {"model": GridSearchCV(QUICK, {"C": [0.01, 1]}, cv=3)}),
    "recalibration": ("binary", PLAIN, {"model": CalibratedClassifierCV(GaussianNB(), cv=3)}),
    "early stopping": (
        "binary",
        PLAIN,
        {"model": HistGradientBoostingClassifier(early_stopping=True, max_iter=8)},
    ),
    **{
        f"early stopping in {library}": ("binary", PLAIN, {"model": model, "impute": None})
        for library, model in STOPPING.items()
    },
    "linear": ("continuous", "rcs(x, 3) + z + ward", {"model": ["linear", "random-intercept", "lasso"]}),
    "linear search": ("continuous", PLAIN, {"model": RidgeCV(np.geomspace(0.1, 100, 4), cv=2)}),
    "linear tuning": ("continuous", PLAIN, {"model": Ridge(), "tune": {"alpha": [1, 10, 100]}}),
    "hazards": ("time-to-event", "rcs(x, 3) + z + ward", {"model": ["cox", "frailty"]}),
    "competing hazards": (
        "competing",
        "x + z + z:after(8) + strata(any_part)",
        {"model": ["frailty", "ridge"]},
    ),
    "imputed causes": ("competing", PLAIN, {"imputations": 2}),
    "choice of hazard": ("time-to-event", PLAIN, {"model": ["cox", "frailty"], "choose_best": True}),
}


def cohort(seed):
    rng = np.random.default_rng(seed)
    patient = rng.integers(N_ROWS // 3, size=N_ROWS)
    site = np.where(rng.random(N_ROWS) < 0.03, rng.integers(5, size=N_ROWS), patient % 5)
    x, z = rng.normal(size=(2, N_ROWS))
    score = (
        x + 0.5 * z + rng.normal(size=5)[site] + rng.normal(size=N_ROWS)[patient] + rng.normal(size=N_ROWS)
    )
    return pd.DataFrame(
        {
            "site": site,
            "patient": patient,
            "time": patient + rng.integers(60, size=N_ROWS),
            "part": patient // 5 % 3,
            "any_part": rng.integers(3, size=N_ROWS),
            "x": np.where(rng.random(N_ROWS) < 0.15, np.nan, x),
            "z": z + 0.5 * x,
            "ward": rng.choice(["b", "c", "d", None], N_ROWS),
            "score": score,
            "old": 1 / (1 + np.exp(1 - x)),
            "event": (score > np.quantile(score, 0.65)).astype(int),
            "days": rng.exponential(40 * np.exp(-0.3 * score)).round(1) + 1,
            "grade": np.where(rng.random(N_ROWS) < 0.15, np.nan, np.digitize(x, [-0.5, 0.5])),
            "band": np.where(rng.random(N_ROWS) < 0.15, np.nan, np.digitize(z, [-0.5, 0.5])),
        }
    )


def study_of(frame, kind, weighted=False):
    """The weights follow the outcomes, as in a sample of cases and controls."""
    frame = frame.assign(w=np.where(frame.score > 1, 1, 2 + frame.score.abs())) if weighted else frame
    frame = frame.assign(
        cause=np.where(frame.event, 1, 2 * (frame.days % 2 > 0.9)), entry=(frame.part > 0) / 2
    )
    return sf.Study(
        frame,
        weights="w" if weighted else None,
        site="site",
        patient="patient",
        time="time",
        **OUTCOMES[kind],
    )


def tampered(frame, fold, probes, kind, seed):
    """New outcomes for all rows that do not train, and new predictors for all of those but the probes."""
    rng, frame = np.random.default_rng(seed), frame.copy()
    unseen = ~fold.train
    frame.loc[unseen, "event"] = 1 - frame.event
    frame.loc[unseen, "score"] = rng.normal(8, 3, unseen.sum())
    frame.loc[unseen, "days"] = rng.integers(1, 99, unseen.sum())
    if kind in ("time-to-event", "competing") and fold.cut is not None:
        ongoing = fold.train & (frame.time + frame.days > fold.cut)
        frame.loc[ongoing, ["days", "event"]] = np.column_stack([frame.days + 7, 1 - frame.event])[ongoing]
    unseen[probes] = False
    frame.loc[unseen, ["x", "z"]] = rng.normal(3, 4, (unseen.sum(), 2))
    frame.loc[unseen & (rng.random(N_ROWS) < 0.2), ["x", "z"]] = np.nan
    frame.loc[unseen, "ward"] = rng.choice(["a", "d"], unseen.sum())
    frame.loc[unseen, ["grade", "band"]] = rng.choice([0.5, 1, 7], (unseen.sum(), 2))
    return frame


def prepared(study, formula, model=None, tune=None, existing=None, **choices):
    return prepare(study, formula, draft_plan(study, Choices(**choices)), model, tune, existing)


def largest_change(target, step, seed=0):
    kind, formula, options = STEPS[step]
    if "imput" not in step:
        options = {"impute": "simple"} | options

    def analysis(frame):
        return prepared(
            study_of(frame, kind, "weights" in step), formula, target=target, **TARGETS[target], **options
        )

    frame = cohort(seed)
    before = analysis(frame)
    index = seed % len(before.design)
    fold = before.design[index]
    after = analysis(tampered(frame, fold, fold.test[::2], kind, seed))
    assert np.array_equal(after.design[index].train, fold.train)
    assert np.array_equal(after.design[index].test, fold.test)

    first, second = (
        np.array([model.values for at in (result, *result.later) for model in at.predicted.values()])
        for result in (run_fold(each.job, index) for each in (before, after))
    )
    changes = np.abs(first - second)
    assert changes[:, 1::2].max() > 1e-3, "The rows whose predictors were changed must show it."
    return changes[:, ::2].max()


@pytest.mark.parametrize(
    ("target", "step"),
    [
        (target, step)
        for number, step in enumerate(STEPS)
        # The last three are variants of the others, and take turns.
        for target in (
            "new-site",
            "new-patient",
            "future",
            "next-visit",
            ("future-all", "new-site-future", "random")[number % 3],
        )
        if not (step == "target encoding" and is_temporal(target))
    ],
)
def test_nothing_outside_the_training_rows_moves_a_prediction(target, step):
    assert largest_change(target, step, seed=len(target) + len(step)) < 1e-6


@pytest.mark.parametrize("target", TARGETS)
def test_the_same_holds_through_validate(target):
    def predictions(frame):
        options = {"model": ["logistic", "random-intercept", "ridge"], "target": target} | TARGETS[target]
        options |= {"imputations": 2} if target == "new-site" else {"impute": "simple"}
        table = sf.validate(study_of(frame, "binary"), "rcs(x, 3) + z + ward", **options).predictions
        return table.prediction[table.row.isin(fold.test[::2] + 1)].to_numpy()

    frame = cohort(0)
    fold = prepared(study_of(frame, "binary"), PLAIN, target=target, **TARGETS[target]).design[-1]
    before = predictions(frame)
    assert len(before) == 3 * len(fold.test[::2])
    assert predictions(tampered(frame, fold, fold.test[::2], "binary", 0)) == pytest.approx(before, abs=1e-6)


def from_all_rows(self):
    return np.arange(N_ROWS)


def ordered_with_the_test_rows(self):
    ranks = np.argsort(np.argsort(self.rows.predictors.numbers["z"]))
    return self.positions[np.argsort(np.random.default_rng(0).permutation(N_ROWS)[ranks[self.positions]])]


def stratified_on_all_outcomes(self, positions, subset=SplitKeys.subset):
    return subset(SplitKeys(**vars(self) | {"strata_leak": False}), positions)


def imputing_from_all_rows(rows, order, teach, encoding, request, impute=frame_module.impute):
    return impute(rows, np.arange(len(rows)), None, encoding, request)


def predicting_from_completed_rows(self, rows):
    """Test rows take values that were drawn for them with their own outcomes, from honest equations."""
    training, request = self.training, Request(0, 5, 2, False, (), None)
    drawn = impute(training.rows, np.arange(N_ROWS), training.mask, self.preparation.encoding, request)
    donors = np.arange(N_ROWS)
    donors[drawn.rows[drawn.gaps["x"].places]] = drawn.gaps["x"].donors[0]
    return training.rows.predictors.take_each(rows, {"x": donors[rows]})


def with_all_rows(train):
    return lambda self, frame: train(self, replace(frame, training=replace(frame.training, mask=None)))


def selecting_on_all_rows(self, frame, train=Selected.train):
    return self.regression.train(frame.under(with_all_rows(train)(self, frame).frame.specification))


def knowing_later_causes(self, cut, time, known_at=TimeToEvent.known_at):
    return replace(known_at(self, cut, time), competing=self.competing)


def stopping_on_the_test_rows(self, frame, variants, fit=EstimatorLearner._fit):
    """The trees are honest, but their number is chosen with all rows."""
    everyone = replace(frame, training=replace(frame.training, mask=None))
    stopped = next(fit(self, everyone, variants)).estimator
    return fit(self, frame, [booster(stopped.estimator).fixed(stopped.estimator, stopped.rounds_)])


LEAKS = [
    *(
        (f"early stopping in {name}", "new-site", EstimatorLearner, "_fit", stopping_on_the_test_rows)
        for name in STOPPING
    ),
    ("competing hazards", "future", TimeToEvent, "known_at", knowing_later_causes),
    ("shrinkage", "new-site", Shrunk, "_factor", with_all_rows(Shrunk._factor)),
    ("selection", "new-site", Selected, "train", selecting_on_all_rows),
    ("an existing model", "new-site", Recalibrated, "train", with_all_rows(Recalibrated.train)),
    ("multiple imputation", "new-site", frame_module, "impute", imputing_from_all_rows),
    ("imputed hazards", "new-patient", ModelFrame, "predictors", predicting_from_completed_rows),
    ("medians and levels", "new-site", Encoder, "learn", lambda self, rows: self.whole),
    ("knots and scales", "future", Encoder, "learn", lambda self, rows: self.whole),
    (
        "iterative imputation",
        "new-patient",
        ModelFrame,
        "imputer",
        property(lambda self: learn_imputer(self.training.rows.predictors)),
    ),
    ("oversampling", "new-site-future", TrainingSet, "fitted_positions", property(from_all_rows)),
    ("synthetic rows", "new-site", TrainingSet, "shuffled_positions", property(ordered_with_the_test_rows)),
    ("pipeline", "random", TrainingSet, "fitted_positions", property(from_all_rows)),
    ("patient effects", "next-visit", TrainingSet, "fitted_positions", property(from_all_rows)),
    (
        "penalties",
        "new-site",
        TrainingSet,
        "inner",
        lambda self, inner=TrainingSet.inner: inner(TrainingSet(self.rows, self.rules)),
    ),
    ("linear", "new-patient", SplitKeys, "subset", stratified_on_all_outcomes),
    ("hazards", "future", TrainingSet, "outcome", property(lambda self: self.rows.outcome)),
]


@pytest.mark.parametrize(("step", "target", "owner", "name", "leaky"), LEAKS, ids=[leak[0] for leak in LEAKS])
def test_the_check_fails_when_a_leak_is_put_in(monkeypatch, step, target, owner, name, leaky):
    monkeypatch.setattr(owner, name, leaky)
    seed = next((seed for seed in range(5) if largest_change(target, step, seed) > 1e-4), None)
    assert seed is not None
    monkeypatch.undo()
    assert largest_change(target, step, seed) < 1e-6


@pytest.mark.parametrize("leak", [False, True])
@pytest.mark.parametrize("kind", OUTCOMES)
def test_folds_that_share_imputations_learn_nothing_from_their_own_site(monkeypatch, kind, leak):
    def frailty_or_effects(frame):
        model = "random-intercept" if kind in ("binary", "continuous") else "frailty"
        return prepared(study_of(frame, kind), "rcs(x, 3) + z + ward + grade", model, target="new-site").job

    if leak:
        everyone = Batch(0, np.ones(N_ROWS, bool))
        monkeypatch.setattr(
            job_module, "batches", lambda design, rows: dict.fromkeys(range(len(design)), everyone)
        )
    frame = cohort(1).assign(site=lambda rows: rows.patient % 24)
    frame.loc[frame.site.isin([3, 13, 14]), "grade"] = np.nan
    before = frailty_or_effects(frame)
    fold = before.rules.design[3]
    after = frailty_or_effects(tampered(frame, fold, fold.test[::2], kind, 0))
    assert (
        before.fold_frame(3, fold).imputations is before.fold_frame(13, before.rules.design[13]).imputations
    )
    (first,), (second,) = (run_fold(job, 3).predicted.values() for job in (before, after))
    change = np.abs(first.values - second.values)[::2].max()
    assert change > 1e-4 if leak else change < 1e-6


class TestTwelvePatientsWithIdenticalRows:
    """x is the patient's number and y its parity, which one neighbour can only memorise."""

    frame = pd.DataFrame({"id": np.tile(np.arange(12), 3)}).assign(x=lambda f: f.id, y=lambda f: f.id % 2)

    def validate(self, model, **options):
        return sf.validate(
            sf.Study(self.frame, outcome="y", patient="id"), ["x"], model=model, folds=12, jobs=1, **options
        )

    def test_whole_patients_score_0_where_rows_score_1(self):
        assert (
            cross_val_score(KNeighborsClassifier(1), self.frame[["x"]], self.frame.y, cv=KFold(3)).mean() == 1
        )
        rows = self.validate(KNeighborsClassifier(1)).predictions
        assert (rows.prediction.round() == rows.outcome).mean() == 0

    def test_tuning_inherits_the_patients(self):
        result = self.validate(KNeighborsClassifier(), tune={"n_neighbors": [1, 18]})
        assert result.tables["settings"].value.tolist() == ["18"] * 12

    def test_a_search_with_a_plain_fold_count_inherits_them_too(self, monkeypatch):
        search = GridSearchCV(
            KNeighborsClassifier(), {"n_neighbors": [1, 18]}, cv=3, scoring="neg_brier_score"
        )
        assert self.validate(search).predictions.prediction.between(0.3, 0.7).all()
        monkeypatch.setattr(Design, "is_structured", False)
        assert not self.validate(search).predictions.prediction.between(0.3, 0.7).any()


def test_oversampling_stays_inside_the_training_rows():
    frame = pd.DataFrame({"x": np.arange(20), "y": np.arange(20) % 5 == 2})
    copied = pd.concat([frame, *[frame[frame.y]] * 3])
    assert cross_val_predict(KNeighborsClassifier(1), copied[["x"]], copied.y, cv=LeaveOneOut())[
        copied.y
    ].all()

    model = {"neighbour": KNeighborsClassifier(1)}
    result = sf.validate(sf.Study(frame, outcome="y"), ["x"], model=model, folds=20, oversample=True, jobs=1)
    rows = result.predictions[result.predictions.model == "neighbour+oversample"]
    assert (len(rows), rows.outcome.mean()) == (20, 0.2)
    assert rows.prediction[rows.outcome == 1].max() < 0.5

    early = sf.validate(sf.Study(copied, outcome="y"), ["x"], model=model, folds=4, jobs=1)
    assert any("oversampling before the split" in note for note in early.notes["audit"])
