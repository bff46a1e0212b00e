import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_array, column_or_1d

from sitefold.errors import InputError
from sitefold.models.estimators.survival import Cox, GammaFrailty


def outcome(data):
    return np.column_stack([data.time, data.status])


def test_cox_gives_survfits_risks_from_either_form_of_outcome(real):
    train = real.train
    structured = np.rec.fromarrays([train.status == 1, train.time], names=["dead", "days"])
    for y in (structured, train.frame[["time", "status"]]):
        model = pickle.loads(pickle.dumps(Cox().fit(train.X, y)))
        assert_allclose(model.coef_, real.r["cox"]["coef"], rtol=1e-7)
        assert_allclose(
            model.predict_risk(real.test.X[:10], real.r["horizon"]), real.r["cox"]["risk"], rtol=1e-7
        )


def test_frailty_risks_are_conditional_only_in_known_clusters(simulate):
    data = simulate(1)
    X, sites = pd.DataFrame(data.X, columns=["a", "b", "c"]), np.array(data.labels)[data.site]
    model = GammaFrailty().fit(X, outcome(data), groups=sites)
    effects = model.cluster_effects().set_index("cluster").effect
    groups, same = [effects.idxmin(), "new", effects.idxmax()], X.iloc[[0, 0, 0]]
    low, new, high = model.predict_risk(same, 5, groups)
    assert low < new < high
    assert new == pytest.approx(model.predict_risk(same, 5)[0])
    assert list(model.prediction_kinds(groups)) == ["conditional", "marginal", "conditional"]
    assert list(model.coefficients().term) == ["Intercept", "a", "b", "c"]
    assert model.frailty_variance_ == model.parameters().estimate[0] > 0.1


def test_groups_are_routed_through_scikit_learn(simulate):
    data = simulate(2)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), GammaFrailty())
        scores = cross_val_predict(
            pipeline, data.X, outcome(data), cv=GroupKFold(3), params={"groups": data.site}
        )
    assert np.corrcoef(scores, data.X @ [0.7, 0.5, 0])[0, 1] > 0.9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: y[:, 0], "two columns"),
        (lambda y: y[:, ::-1], "Give time first"),
        (lambda y: y * [-1, 1], "cannot be negative"),
        (lambda y: y * [1, 0], "no events"),
    ],
)
def test_a_bad_outcome_is_refused(simulate, change, message):
    data = simulate(3)
    with pytest.raises(InputError, match=message):
        Cox().fit(data.X, change(outcome(data)))


def test_no_risk_is_given_beyond_follow_up(simulate):
    data = simulate(4)
    model = Cox().fit(data.X, outcome(data))
    assert model.predict_risk(data.X, 0).max() < 1e-100
    with pytest.raises(InputError, match="where follow-up ends"):
        model.predict_risk(data.X, 13)


class TimesFromAnyTarget:
    """scikit-learn's checks make one column of outcomes, which serves as the times of events."""

    def fit(self, X, y):
        if y is not None:
            times = column_or_1d(check_array(y, ensure_2d=False, dtype=float))
            y = np.column_stack([np.abs(times), np.ones(len(times))])
        return super().fit(X, y)


class CheckedCox(TimesFromAnyTarget, Cox):
    pass


class CheckedFrailty(TimesFromAnyTarget, GammaFrailty):
    __metadata_request__fit = {"groups": UNUSED}  # noqa: RUF012


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [CheckedCox, CheckedFrailty])
def test_scikit_learns_checks(model):
    assert "failed" not in {result["status"] for result in check_estimator(model())}
