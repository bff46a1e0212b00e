import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from made_up import clinics
from numpy.testing import assert_allclose
from sklearn.model_selection import LeaveOneGroupOut, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from sitefold.errors import InputError
from sitefold.models.estimators.mixed import (
    MixedLinear,
    MixedLogistic,
    RandomInterceptLinear,
    RandomInterceptLogistic,
)
from sitefold.models.estimators.regressions import (
    FirthLogistic,
    GEELinear,
    GEELogistic,
    Logistic,
)

FRAME = clinics(sigma=1.5).dropna()
X, Y, SITE = FRAME[["age", "marker"]], FRAME["y"], FRAME["site"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        Logistic,
        FirthLogistic,
        GEELogistic,
        GEELinear,
        RandomInterceptLogistic,
        RandomInterceptLinear,
        MixedLogistic,
        MixedLinear,
    ],
)
def test_scikit_learns_checks(model):
    assert "failed" not in {result["status"] for result in check_estimator(model())}


def test_groups_are_routed_through_a_pipeline_without_a_request():
    pipeline = make_pipeline(StandardScaler(), RandomInterceptLogistic())
    with sklearn.config_context(enable_metadata_routing=True):
        result = cross_validate(
            pipeline, X, Y, cv=LeaveOneGroupOut(), params={"groups": SITE}, return_estimator=True
        )
        risks = pipeline.fit(X, Y, groups=SITE).predict_proba(X, groups=SITE)
    assert [len(fitted[-1].groups_) for fitted in result["estimator"]] == [5] * 6
    assert_allclose(
        risks, RandomInterceptLogistic().fit(X, Y, groups=SITE).predict_proba(X, groups=SITE), atol=1e-7
    )


def test_known_clusters_get_conditional_risks_and_others_marginal():
    seen = (SITE != "S0").to_numpy()
    model = RandomInterceptLogistic().fit(X[seen], Y[seen], groups=SITE[seen])
    mixed, marginal = model.predict_proba(X, groups=SITE), model.predict_proba(X)
    assert ((mixed == marginal).all(axis=1) == ~seen).all()
    assert (model.prediction_kinds(SITE) == np.where(seen, "conditional", "marginal")).all()
    assert model.cluster_effects()["cluster"].tolist() == ["S1", "S2", "S3", "S4", "S5"]
    assert model.coefficients()["term"].tolist() == ["Intercept", "age", "marker"]
    assert model.parameters()["estimate"].tolist() == [model.sigma_, model.icc_]
    assert 0 < model.marginal_coefficients(X)["estimate"][1] < model.coef_[0]
    for kind, method in [("zero", model.fit_.response.at_zero), ("zeger", model.fit_.response.zeger)]:
        risks = model.set_params(new_cluster=kind).predict_proba(X)[:, 1]
        assert_allclose(risks, method(model.intercept_ + X.to_numpy() @ model.coef_))


@pytest.mark.parametrize(
    ("model", "outcome"), [(RandomInterceptLogistic, "y"), (RandomInterceptLinear, "value")]
)
def test_update_learns_a_new_cluster_as_fitting_would(model, outcome):
    fitted, rows = model().fit(X, FRAME[outcome], groups=SITE), SITE == "S2"
    updated = fitted.update(X[rows], FRAME[outcome][rows], ["new"] * rows.sum())
    effects = updated.cluster_effects().set_index("cluster")
    assert_allclose(effects.loc["new"], effects.loc["S2"], atol=1e-5)
    assert "new" not in fitted.groups_
    with pytest.raises(InputError, match="already knows S2"):
        fitted.update(X[rows], FRAME[outcome][rows], SITE[rows])


@pytest.mark.parametrize(
    "labels", [lambda code: code * 7, lambda code: code - 3, lambda code: pd.Categorical(code)]
)
def test_any_labels_serve_as_groups(labels):
    groups = labels(SITE.str[1].astype(int).to_numpy())
    model, named = (RandomInterceptLogistic().fit(X, Y, groups=each) for each in (groups, SITE))
    assert_allclose(model.predict_proba(X, groups=groups), named.predict_proba(X, groups=SITE))


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_missing_groups_are_refused(missing):
    with pytest.raises(InputError, match=r"groups is missing .* in 2 rows, at positions 4 and 5"):
        GEELogistic().fit(X[:6], [0, 1] * 3, groups=["a", "a", "b", "b", missing, missing])


def test_forgotten_groups_and_separation_warn():
    with pytest.warns(UserWarning, match="No groups"):
        RandomInterceptLogistic().fit(X, Y)
    with pytest.warns(UserWarning, match="Separation by leak"):
        Logistic().fit(X.assign(leak=Y), Y)


def test_a_saved_model_holds_no_rows():
    def size(copies):
        rows = np.tile(np.arange(len(X)), copies)
        return len(
            pickle.dumps(RandomInterceptLinear().fit(X.iloc[rows], Y.iloc[rows], groups=SITE.iloc[rows]))
        )

    assert size(20) < size(1) + 100
