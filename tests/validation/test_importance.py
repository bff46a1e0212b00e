"""Held-out permutation importance, beside how far a predictor marks the site."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import f_oneway

import sitefold as sf

pytestmark = pytest.mark.sketches


def cohort(rows=3_000):
    """The scanner tells the site, and nothing else of the patient."""
    rng, site = np.random.default_rng(0), np.arange(rows) % 10
    effect, (x, noise) = np.linspace(-1.5, 1.5, 10), rng.normal(size=(2, rows))
    data = pd.DataFrame({"site": site, "patient": np.arange(rows) % (rows // 2), "x": x, "noise": noise})
    data["scanner"] = np.where(site % 2 == rng.binomial(1, 0.02, rows), "old", "new")
    data["marker"] = effect[site] + rng.normal(0, 0.3, rows)
    return data.assign(
        y=rng.binomial(1, expit(x + effect[site])),
        level=2 * x + rng.normal(size=rows),
        days=rng.exponential(np.exp(-x)),
    )


def table(data, predictors, outcome="y", roles=None, **options):
    study = sf.Study(data, outcome=outcome, site="site", **roles or {})
    return (
        sf.validate(study, predictors, importance=True, **options).tables["importance"].set_index("predictor")
    )


def test_importance_is_the_rise_that_theory_gives():
    """Shuffling x adds 2 x 2^2 to a mean squared error of 1."""
    found = table(cohort(), "x + noise", "level")
    assert found.loc["x", "lower"] < 3 - 1 < found.loc["x", "upper"] < 2.2
    assert found.loc["noise", "lower"] < 0 < found.loc["noise", "upper"] < 0.01


def test_the_figure_has_room_for_a_dominant_predictor():
    data = cohort().join(pd.DataFrame(np.random.default_rng(1).normal(size=(3_000, 6)), columns=[*"abcdef"]))
    result = sf.validate(sf.Study(data, outcome="y", site="site"), [*"xabcdef"], importance=True)
    assert result.figure("importance").axes[0].get_xlim()[1] > result.tables["importance"]["upper"].max()


def test_the_site_share_is_epsilon_squared():
    data = cohort()
    data["lab"] = data.noise.mask(data.site < 5)
    shares = table(data, "x + marker + scanner + lab", impute="simple")["site_share"]
    for name, values in {"marker": data.marker, "scanner": data.scanner == "old"}.items():
        f = f_oneway(*(part.astype(float) for _, part in values.groupby(data.site))).statistic
        assert shares[name] == pytest.approx(9 * (f - 1) / (9 * f + 2_990))
    assert shares["x"] < 0.01
    assert shares["lab"] == pytest.approx(1)


def test_a_predictor_that_is_high_on_both_is_named(tmp_path):
    study = sf.Study(cohort(), outcome="y", site="site")
    result = sf.validate(study, "x + marker + scanner", target="new-patient", importance=True, out=tmp_path)
    assert "tells the sites apart: marker. That gain may" in " ".join(repr(result).split())
    assert "importance" in result.figure_names
    assert len(pd.read_csv(tmp_path / "tables/importance.csv")) == 3
    assert (
        sf.run_plan(tmp_path / "plan.toml", cohort()).tables["importance"].equals(result.tables["importance"])
    )
    assert "importance" not in sf.validate(study, "x").tables


@pytest.mark.parametrize(
    ("outcome", "roles", "options"),
    [
        ("y", {}, {"primary": "auc", "model": ["random-intercept", "lasso"]}),
        ("y", {}, {"primary": "slope", "target": "new-patient", "repeats": 2, "folds": 2}),
        ("y", {"patient": "pair"}, {"per_patient": "max", "folds": 2}),
        (
            "y",
            {"time": "patient", "horizon": 1},
            {"target": "future", "existing": "old", "recalibrate": True},
        ),
        (("days", "y"), {"horizon": [1, 0.5]}, {"folds": 3}),
    ],
)
def test_it_works_with_the_other_options_in_any_order_of_the_rows(outcome, roles, options):
    data = cohort(800).assign(
        noise=lambda rows: rows.noise.mask(rows.noise > 1), old=lambda rows: expit(rows.x)
    )
    data["pair"] = 2 * data.patient + data.y
    found, again = (
        table(each, "rcs(x, 3) + noise + isna(noise)", outcome, roles, impute="simple", **options)
        for each in (data, data.sample(frac=1, random_state=1))
    )
    assert set(found.index) == {"x", "noise"}
    assert np.min(found.loc["x", "lower"]) > 0
    pd.testing.assert_frame_equal(found, again, atol=1e-6)


def test_among_many_predictors_the_used_ones_are_found():
    data = pd.concat(
        [cohort(200), pd.DataFrame(np.random.default_rng(1).normal(size=(200, 400))).add_prefix("g")], axis=1
    )
    study, names = sf.Study(data, outcome="level", site="site"), ["x", *data.filter(regex=r"^g\d")]
    result = sf.validate(study, names, model="lasso", folds=2, importance=True, keep_models=True)
    used = np.any([each.equation.coefficients for each in result.fold_models["lasso"].values()], axis=0)
    found = result.tables["importance"]
    assert set(found.query("importance != 0")["predictor"]) == set(np.array(names)[used])
    assert (len(found), found["predictor"].iloc[0]) == (401, "x")
