"""Several formulas and candidates in one run, their comparison, and models that are fit to use."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import succeeds
from made_up import clinics, pick
from scipy.special import expit, logit
from scipy.stats import ttest_rel
from sklearn.linear_model import LogisticRegression

import sitefold as sf
from sitefold.models.glm.penalised import fit_penalised
from sitefold.models.sample import Sample
from sitefold.models.survival.cox import fit_cox
from sitefold.models.survival.penalised_cox import PartialLoss

R = json.loads((Path(__file__).parents[1] / "reference/external.json").read_text())
TWO = {"core": "age", "full": "age + marker + stage"}
FRAME = clinics(size=100).dropna().assign(grade=lambda f: f.day % 3, day=lambda f: f.day + 1)
KINDS = {"binary": {}, "continuous": {"outcome": "value"}, "timed": {"outcome": ("day", "y"), "horizon": 200}}


def study(frame=FRAME, **roles):
    return sf.Study(frame, **{"outcome": "y", "site": "site"} | roles)


def of(result, model):
    return result.predictions.query("model == @model")["prediction"].to_numpy()


def as_in_r():
    i = np.arange(1, 301)
    x = np.column_stack([np.sin(i * j * 1.3 + j) for j in range(1, 7)])
    uniform, eta = (i * 0.6180339887) % 1, x @ [1, -0.6, 0.35, 0.2, 0.1, 0]
    return x, (uniform < expit(eta)) * 1.0, -np.log(uniform) / np.exp(eta), (i % 4 > 0) * 1.0


class TestFormulas:
    def test_each_gives_what_it_would_alone(self):
        formulas = TWO | {"number": "grade", "levels": "C(grade)"}
        frame = clinics().assign(grade=lambda f: (f.day % 3).mask(f.day % 7 == 0))
        options = {"model": ["logistic", "random-intercept"], "imputations": 2}
        result = sf.validate(study(frame), formulas, **options)
        assert result.models[:3] == ["core/logistic", "core/random-intercept", "full/logistic"]
        for name, formula in list(formulas.items())[1:]:
            alone = sf.validate(study(frame), formula, **options)
            np.testing.assert_allclose(
                of(result, f"{name}/random-intercept"), of(alone, "random-intercept"), atol=1e-7
            )

    def test_the_command_and_its_plan(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        FRAME.to_csv("data.csv", index=False)
        formulas = ["--formula", "core: y ~ age", "--formula", "with labs: y ~ age * marker"]
        succeeds("validate", "data.csv", *formulas, "--site", "site", "--choose-best", "--out", "out")
        result = sf.load_result("out")
        assert (result.models, result.model.settings["model"]) == (["best", "core", "with labs"], "with labs")
        assert sf.run_plan("out/plan.toml").summary.equals(result.summary)

    def test_a_candidate_has_its_own_predictors_model_and_tuning(self, tmp_path):
        tuned = sf.Candidate(["age", "marker"], model=LogisticRegression(), tune={"C": [1e-4, 1]})
        models = {"mine": tuned, "plain": "logistic", "small": sf.Candidate("stage", model="firth")}
        result = sf.validate(study(), "age", model=models)
        assert result.models == list(models)
        assert (result.model.columns, result.model.settings) == (("age", "marker"), {"C": "1"})
        named = {"b": sf.Candidate("marker", model="ridge"), "a": sf.Candidate("age")}
        first = sf.validate(study(), model=named, out=tmp_path)
        assert sf.run_plan(tmp_path / "plan.toml", FRAME).summary.equals(first.summary)

    @pytest.mark.parametrize(
        ("formulas", "options", "said"),
        [
            (["y ~ age", "y ~ marker"], {}, "needs a name of its own"),
            (["a: y ~ age", "a: y ~ marker"], {}, "needs a name of its own"),
            (["a: y ~ age", "b: value ~ marker"], {}, "predicts 'value'"),
            (None, {}, "nothing to fit"),
            (None, {"model": "firth"}, "Give predictors for firth"),
            (TWO, {"model": {"core": sf.Candidate("stage")}}, "both called 'core'"),
            ("age", {"select": "often"}, "aic, bic, or a p-value"),
            ("age", {"select": "aic", "model": "lasso"}, "without a penalty"),
            ("age", {"shrink": True, "model": "forest"}, "for sitefold's regressions"),
        ],
    )
    def test_mistakes_are_named(self, formulas, options, said):
        with pytest.raises(sf.InputError, match=said):
            sf.validate(study(), formulas, **options)


class TestDifferences:
    @pytest.mark.parametrize("kind", KINDS)
    def test_they_are_those_of_the_models_own_tables(self, kind):
        result = sf.validate(study(**KINDS[kind]), TWO)
        overall = result.summary.query("scope == 'overall'").pivot(
            index="metric", columns="model", values="estimate"
        )
        table = result.tables["comparison"].query("scope == 'overall'")
        found = table[table["threshold"].isna()].set_index("metric")["difference"].sort_index()
        np.testing.assert_allclose(found, overall["full"] - overall["core"], atol=1e-9)
        sites = result.sites.pivot(index=["metric", "site"], columns="model", values="estimate")
        by_site = (
            result.tables["site_comparison"].query("metric != 'net_benefit'").set_index(["metric", "site"])
        )
        np.testing.assert_allclose(
            by_site["difference"].sort_index(), sites["full"] - sites["core"], atol=1e-9
        )
        if kind != "continuous":
            curves = result.tables["decision_curve"].pivot(
                index="threshold", columns="model", values="net_benefit"
            )
            benefit = table.dropna(subset="threshold").set_index("threshold")["difference"]
            assert 2 <= len(benefit) <= 5
            np.testing.assert_allclose(benefit, (curves["full"] - curves["core"])[benefit.index], atol=1e-9)

    def test_a_sites_interval_is_the_paired_t_interval(self):
        result, here = sf.validate(study(), TWO, threshold=0.3), (FRAME.site == "S1").to_numpy()
        y, full, core = FRAME.y[here], of(result, "full")[here], of(result, "core")[here]
        for metric, value in (
            ("brier", lambda p: (y - p) ** 2),
            ("net_benefit", lambda p: (p >= 0.3) * (y - 0.3) / 0.7),
        ):
            row = pick(result.tables["site_comparison"], site="S1", metric=metric)
            assert [row["lower"], row["upper"]] == pytest.approx(
                ttest_rel(value(full), value(core)).confidence_interval()
            )


def noisy(seed, n=400):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 15))).add_prefix("x")
    truth = expit(frame.to_numpy()[:, :5] @ np.full(5, 0.3) - 1.5)
    return frame.assign(y=rng.binomial(1, truth)), truth


class TestShrinkage:
    def test_the_true_slope_comes_near_1(self):
        (new, truth), slopes = noisy(99, 4_000), {False: [], True: []}
        for seed in range(25):
            for shrink, found in slopes.items():
                model = sf.fit(sf.Study(noisy(seed)[0], outcome="y"), ".", shrink=shrink)
                eta = new.iloc[:, :15].to_numpy() @ model.equation.coefficients
                found.append(np.polyfit(eta, logit(truth), 1)[0])
        assert np.median(slopes[False]) < 0.75
        assert np.median(slopes[True]) == pytest.approx(1, abs=0.15)

    @pytest.mark.parametrize(
        ("kind", "model"),
        [("binary", each) for each in ("logistic", "firth", "random-intercept", "gee", "ridge")]
        + [("continuous", each) for each in ("linear", "random-intercept", "gee", "lasso")]
        + [("timed", each) for each in ("cox", "frailty", "ridge")],
    )
    def test_every_regression_is_scaled_and_keeps_its_level(self, kind, model, tmp_path):
        frame = FRAME.assign(
            **{f"noise{j}": np.random.default_rng(j).normal(size=len(FRAME)) for j in range(8)}
        )
        formula = "age + " + " + ".join(frame.columns[-8:])
        plain, shrunk = (
            sf.fit(study(frame, **KINDS[kind]), formula, model=model, shrink=each) for each in (False, True)
        )
        factor = float(shrunk.settings["shrinkage"])
        assert 0.3 < factor <= 1
        np.testing.assert_allclose(
            shrunk.equation.coefficients, factor * np.array(plain.equation.coefficients), rtol=2e-3
        )
        shrunk.save(tmp_path / "model.json")
        means = [each.predict(frame)["prediction"].mean() for each in (plain, sf.load_model(tmp_path))]
        assert means[1] == pytest.approx(means[0], abs=0.015)

    def test_it_joins_imputation_selection_and_the_report(self, tmp_path):
        options = {"model": "random-intercept", "shrink": True, "select": "bic", "imputations": 2, "folds": 3}
        result = sf.validate(study(clinics(size=100)), "age + marker + day", out=tmp_path, **options)
        assert result.model.columns == ("age", "marker")
        page = (tmp_path / "report.html").read_text()
        assert all(
            words in page
            for words in ("Before shrinkage", "backward selection by the BIC", "How often each term")
        )

    def test_overfitting_is_met_with_advice(self):
        assert "Use --shrink" in repr(sf.validate(sf.Study(noisy(0, 200)[0], outcome="y"), "."))
        assert "overfit:" not in repr(sf.validate(sf.Study(noisy(0, 4_000)[0], outcome="y"), "."))


class TestSelection:
    @pytest.mark.parametrize("rule", R["kept"])
    def test_it_keeps_what_fastbw_keeps(self, rule):
        x, y, *_ = as_in_r()
        frame = pd.DataFrame(x, columns=[f"x{j}" for j in range(1, 7)]).assign(y=y)
        model = sf.fit(sf.Study(frame, outcome="y"), ".", select=rule)
        assert list(model.columns) == R["kept"][rule]
        assert len(model.predict(frame[list(model.columns)])) == 300

    def test_a_term_stays_with_its_interaction_and_choices_are_counted(self):
        frame = noisy(1, 1_500)[0].assign(y=lambda f: (f.x6 * f.x7 + f.x8 / 2 + f.x9 > 0) * 1)
        result = sf.validate(
            sf.Study(frame, outcome="y"), "x6 * x7 + x8 + x10", select="bic", folds=4, bootstrap=20
        )
        table = result.tables["selection"].set_index("term")
        assert table["final"].to_dict() == {"x6": True, "x7": True, "x8": True, "x10": False, "x6:x7": True}
        assert table.loc["x6:x7", ["folds", "resamples"]].tolist() == [1, 1]
        assert table.loc["x10", "resamples"] < 0.5


class TestCox:
    @pytest.mark.parametrize("penalty", ["ridge", "lasso"])
    def test_penalties_match_glmnet(self, penalty):
        x, _, time, status = as_in_r()
        fits = fit_penalised(
            PartialLoss(Sample(x, status, follow_up=time), None, 1.0), [0.2, 0.05], penalty == "lasso"
        )
        np.testing.assert_allclose([fit.coef for fit in fits], R[penalty], atol=2e-5)

    def test_an_offset_matches_coxph(self):
        x, _, time, status = as_in_r()
        assert fit_cox(Sample(x[:, 1:2], status, offset=x[:, 0] / 2, follow_up=time)).coef[
            0
        ] == pytest.approx(R["offset"])

    def test_more_columns_than_rows(self):
        frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 50))).add_prefix("x")
        frame = frame.assign(time=np.exp(-frame.x0), status=1)
        model = sf.fit(sf.Study(frame, outcome=("time", "status"), horizon=1), ".", model="lasso")
        assert np.argmax(model.equation.coefficients) == 0


def test_instability_is_what_new_samples_would_show():
    rows = noisy(99, 500)[0].iloc[:, :15].to_numpy()
    fits = [sf.fit(sf.Study(noisy(seed)[0], outcome="y"), ".").equation for seed in range(30)]
    risks = expit([each.intercept + rows @ each.coefficients for each in fits])
    truth = np.abs(risks - np.median(risks, axis=0)).mean()
    for options in ({}, {"bootstrap": 40}):
        result = sf.validate(sf.Study(noisy(0)[0], outcome="y"), ".", **options)
        assert result.facts["models"]["logistic"]["instability"] == pytest.approx(truth, rel=0.25)
        assert "instability" in result.figure_names
