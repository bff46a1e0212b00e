"""An update allows for how little a few training sites tell of sigma."""

import numpy as np
import pandas as pd
import pytest
from made_up import pick
from scipy.special import expit

import sitefold as sf

pytestmark = pytest.mark.filterwarnings("ignore:.*outside the training range")
KINDS = {
    "logistic": ({"outcome": "y"}, "random-intercept"),
    "linear": ({"outcome": "value"}, "random-intercept"),
    "frailty": ({"outcome": ("time", "status"), "horizon": 1}, "frailty"),
}


def site(name, effect=0.0, n=300, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    eta = x - 1 + effect
    time = rng.exponential(np.exp(-eta))
    outcomes = {"y": rng.binomial(1, expit(eta)), "value": rng.normal(eta), "status": time < 2}
    return pd.DataFrame({"site": name, "x": x, "time": time.clip(max=2), **outcomes})


def fitted(kind, sites, formula="x"):
    roles, name = KINDS[kind]
    return sf.fit(sf.Study(pd.concat(sites), site="site", **roles), formula, model=name)


@pytest.mark.parametrize("kind", KINDS)
def test_three_sites_that_look_alike_do_not_stop_a_fourth_from_differing(kind, tmp_path):
    model, local = fitted(kind, [site(name) for name in "ABC"]), site("new", 1.0, 500, seed=1)
    assert not model.equation.response.clustered
    model.update(local, out=tmp_path / "local.json")
    updated = sf.load_model(tmp_path / "local.json")
    assert updated.adaptations[0].method == "site-effect"
    found, plain = updated.predict(local), model.update(local, method="intercept").predict(local)
    assert set(found["kind"]) == {"conditional"}
    shift = (plain["prediction"] - model.predict(local)["prediction"]).mean()
    assert (found["prediction"] - plain["prediction"]).abs().mean() < 0.06 * shift


@pytest.mark.parametrize("kind", KINDS)
def test_many_sites_leave_little_doubt_of_sigma(kind):
    effects = np.random.default_rng(0).normal(0, 0.5, 100)
    model = fitted(kind, [site(code, effect, 80, seed=code) for code, effect in enumerate(effects)])
    prior, response = model.equation.site_prior, model.equation.response
    variance = response.variance if kind == "frailty" else response.sigma**2
    assert np.square(prior.sds) @ prior.weights == pytest.approx(variance, rel=0.15)


def test_terms_that_explain_the_training_sites_away_do_not_make_sigma_certain():
    sites = [site(code, seed=code).assign(beds=code, staff=code**2) for code in range(3)]
    plain, explained = (
        fitted("logistic", sites, terms).equation.site_prior for terms in ("x", "x + beds + staff")
    )
    assert np.dot(explained.sds, explained.weights) > 2 * np.dot(plain.sds, plain.weights)


def test_local_patients_update_the_site_effect_where_a_fold_has_sigma_0():
    frame = pd.concat([*(site(name) for name in "ABC"), site("D", 1.5, 1000, seed=1)])
    result = sf.validate(
        sf.Study(frame, outcome="y", site="site"), "x", model="random-intercept", local_patients=400
    )
    loss = {
        method: pick(result.tables["local_updates"], method=method, metric="log_loss", scope="overall")[
            "estimate"
        ]
        for method in ("none", "intercept", "site-effect")
    }
    assert loss["site-effect"] == pytest.approx(loss["intercept"], abs=0.003)
    assert loss["site-effect"] < loss["none"] - 0.1
