import json

import numpy as np
import pandas as pd
import pytest
from command_line import succeeds
from made_up import pick
from numpy.testing import assert_allclose
from shared_data import shared_path, shared_table
from sklearn.base import BaseEstimator

import sitefold as sf
from sitefold.learners.training import TrainingSet

CUT = 20.0


@pytest.fixture
def frame(simulate):
    data = simulate(1, sites=6, size=150)
    columns = {"time": data.time, "status": data.status, "site": np.array(data.labels)[data.site]}
    entry = np.random.default_rng(0).uniform(0, 30, len(data.time))
    return pd.DataFrame(data.X, columns=["a", "b", "c"]).assign(entry=entry, **columns)


def study_of(frame, **roles):
    return sf.Study(frame, outcome=("time", "status"), site="site", **{"horizon": 5} | roles)


class CoxCurves(BaseEstimator):
    """Takes scikit-survival's outcome, and gives curves as its estimators do."""

    def fit(self, X, y):
        self.cox_ = sf.Cox().fit(X, y)
        return self

    def _curves(self, X, transform):
        rows = np.asarray(X, float)
        model = self.cox_
        hazard = np.exp(rows @ model.coef_ + model.intercept_)

        def curve(scale):
            return lambda time: transform(scale * model.baseline_[model.event_times_ <= time][-1])

        return [curve(scale) for scale in hazard]

    def predict(self, X):
        return self.cox_.predict(X)


class SurvivalCurves(CoxCurves):
    def predict_survival_function(self, X):
        return self._curves(X, lambda hazard: np.exp(-hazard))


class HazardCurves(CoxCurves):
    def predict_cumulative_hazard_function(self, X):
        return self._curves(X, lambda hazard: hazard)


@pytest.mark.parametrize("estimator", [SurvivalCurves(), HazardCurves(), sf.Cox()])
def test_an_estimator_with_curves_is_validated_like_the_built_in_model(frame, estimator):
    ours, theirs = (sf.validate(study_of(frame), ["a", "b"], model=model) for model in ("cox", estimator))
    assert_allclose(theirs.predictions.prediction, ours.predictions.prediction, atol=1e-8)


@pytest.mark.parametrize(
    ("target", "kind"),
    [
        ("new-site", "marginal"),
        ("new-patient", "conditional"),
        ("future", "conditional"),
        ("new-site-future", "marginal"),
    ],
)
def test_every_target_gives_its_kind_of_risk(frame, target, kind):
    result = sf.validate(study_of(frame, time="entry"), "a + b", model="frailty", target=target)
    assert set(result.predictions.kind) == {kind}
    assert pick(result.summary, metric="auc", scope="within_site").estimate > 0.65
    ratio = pick(result.summary, metric="oe", scope="overall")
    assert ratio.lower < 1 < ratio.upper


def change_after_the_cut(frame, model, target):
    """How far predictions move when all that happens to earlier patients after the cut is rewritten."""
    later = (frame.entry < CUT) & (frame.entry + frame.time > CUT)
    assert frame.status[later].sum() > 20
    rewritten = frame.assign(status=frame.status.mask(later, 1 - frame.status), time=frame.time + 3 * later)
    before, after = (
        sf.validate(study_of(data, time="entry"), ["a", "b"], model=model, target=target, cut=CUT).predictions
        for data in (frame, rewritten)
    )
    return np.abs(before.prediction - after.prediction).max()


@pytest.mark.parametrize("target", ["future", "new-site-future"])
@pytest.mark.parametrize("model", ["cox", "frailty", SurvivalCurves()])
def test_no_event_after_the_cut_reaches_the_fit(frame, model, target):
    assert change_after_the_cut(frame, model, target) < 1e-8


def test_the_leak_is_seen_if_follow_up_is_not_censored(frame, monkeypatch):
    monkeypatch.setattr(TrainingSet, "outcome", property(lambda self: self.rows.outcome))
    assert change_after_the_cut(frame, SurvivalCurves(), "future") > 0.01


def test_a_cut_too_early_to_know_the_risk_is_reported_and_not_scored(frame):
    result = sf.validate(study_of(frame, time="entry"), "a + b", target="future", cut=[3, CUT])
    assert (frame.entry.to_numpy()[result.predictions.row - 1] >= CUT).all()
    assert "horizon" in " ".join(result.notes["design"])


def test_follow_up_that_ends_at_the_horizon(frame):
    ended = frame.assign(status=frame.status * (frame.time <= 5), time=frame.time.clip(upper=5))
    risks = sf.fit(study_of(frame), "a + b").predict(frame).prediction
    whole, cut = (sf.score(study_of(data.assign(risk=risks)), "risk").summary for data in (frame, ended))
    assert_allclose(cut.estimate, whole.estimate, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*outside the training range")
def test_a_saved_model_predicts_a_held_out_site_and_learns_it(frame, tmp_path):
    new = frame.site == frame.groupby("site").status.mean().idxmax()
    result = sf.validate(study_of(frame), "a + b", model="frailty")
    sf.fit(study_of(frame[~new]), "a + b", model="frailty").save(tmp_path / "model.json")
    model = sf.load_model(tmp_path / "model.json")
    marginal = model.predict(frame[new]).prediction
    assert_allclose(marginal, result.predictions.set_index("row").prediction[frame.index[new] + 1], atol=1e-8)

    early = frame[new].assign(status=frame.status * (frame.time <= 2), time=frame.time.clip(upper=2))
    updated = model.update(early).predict(frame[new])
    assert set(updated.kind) == {"conditional"}
    assert updated.prediction.mean() > marginal.mean() + 0.05


@pytest.mark.filterwarnings("ignore:.*outside the training range")
def test_rotterdam_to_gbsg_on_the_command_line(tmp_path, answers):
    old = shared_table("data/rotterdam.csv")
    old.assign(rfstime=old.rtime.where(old.recur == 1, old.dtime), status=old.recur | old.death).to_csv(
        tmp_path / "old.csv", index=False
    )
    formula, new = "Surv(rfstime, status) ~ age + grade + nodes + pgr + hormon", shared_path("data/gbsg.csv")
    succeeds("fit", tmp_path / "old.csv", "--formula", formula, "--horizon", 1826, "--out", tmp_path / "fit")
    succeeds("predict", tmp_path / "fit", new, "--out", tmp_path / "risks.csv")
    risks, r = pd.read_csv(tmp_path / "risks.csv").prediction, answers["rotterdam_gbsg"]
    assert_allclose(risks[:10], r["cox"]["risk"], atol=1e-8)

    pd.read_csv(new).assign(risk=risks.round(2).clip(upper=0.99)).to_csv(tmp_path / "new.csv", index=False)
    outcome = ["--outcome", "Surv(rfstime, status)", "--horizon", 1826, "--censoring", "km"]
    succeeds("score", tmp_path / "new.csv", *outcome, "--prediction", "risk", "--out", tmp_path / "score")
    summary = pd.read_csv(tmp_path / "score" / "summary.csv")
    for name in ("auc", "brier", "brier_skill", "harrell_c", "uno_c", "oe"):
        assert pick(summary, metric=name, scope="overall").estimate == pytest.approx(
            r["measures"][name], abs=1e-7
        )

    succeeds("update", tmp_path / "fit", new, "--out", tmp_path / "updated.json")
    assert sf.load_model(tmp_path / "updated.json").predict(new).prediction.mean() > risks.mean() + 0.03


def test_a_competing_event_can_be_censored(tmp_path, answers):
    formula = "Surv(surtime, status) ~ CHEMO + AGE + PRIORREC + NOTUM"
    command = ["validate", shared_path("data/bladder_eortc.csv"), "--formula", formula, "--site", "center"]
    command += ["--horizon", 730, "--model", "frailty", "--event", 1, "--out", tmp_path]
    succeeds(*command, "--competing", "censor")
    response = json.loads((tmp_path / "model.json").read_text())["equation"]["response"]
    assert response["variance"] == pytest.approx(answers["bladder"]["frailty"]["variance"], abs=1e-5)
    assert pd.read_csv(tmp_path / "sites.csv").site.nunique() == 21


def test_visits_that_share_one_event_get_no_patient_frailty():
    visits = shared_table("data/pbcseq.csv").eval("left = futime - day")
    roles = {"event": 2, "competing": "censor", "patient": "id", "time": "day", "horizon": 730}
    study = sf.Study(visits, outcome=("left", "status"), **roles)
    ratio = pick(
        sf.validate(study, "log(bili) + albumin + age", target="next-visit").summary,
        metric="oe",
        scope="overall",
    )
    assert ratio.lower < 1 < ratio.upper
    with pytest.raises(sf.InputError, match="cox"):
        sf.validate(study, "log(bili) + albumin + age", model="frailty", target="next-visit")
