"""Multiple imputation as a user meets it."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from made_up import clinics, pick
from scipy.special import expit
from shared_data import shared_path
from sklearn.ensemble import HistGradientBoostingClassifier

import sitefold as sf
from sitefold.learners import frame as frame_module

FORMULA = "age + marker + stage"


def cohort(n=12_000, sites=15, seed=0):
    rng = np.random.default_rng(seed)
    site = rng.integers(sites, size=n)
    z, w = rng.normal(size=(2, n))
    x = 0.6 * z + 0.8 * rng.normal(size=n) + rng.normal(0, 0.4, sites)[site]
    level = rng.normal(0, 0.3, sites)[site]
    return pd.DataFrame({"site": site, "x": x, "z": z, "w": w, "level": level}), rng


def binary(frame, rng, eta):
    return frame.assign(y=rng.binomial(1, expit(eta + frame["level"])))


def fit(frame, formula, roles=(), **options):
    return sf.fit(sf.Study(frame, **{"outcome": "y", "site": "site"} | dict(roles)), formula, **options)


def risks(model, rows, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return model.predict(rows, **options)["prediction"].to_numpy()


class TestEstimates:
    def test_gaps_that_depend_on_the_outcome_leave_the_coefficients_alone(self):
        frame, rng = cohort()
        frame = binary(frame, rng, frame.x - 1)
        gappy = frame.assign(x=frame.x.mask(rng.random(len(frame)) < expit(frame.z + frame.y - 1.3)))
        whole, imputed = (np.array(fit(each, "x + z").equation.coefficients) for each in (frame, gappy))
        np.testing.assert_allclose(imputed, whole, atol=0.06)
        assert abs(fit(gappy, "x + z", impute="simple").equation.coefficients[1] - whole[1]) > 0.15

    def test_a_curve_and_an_interaction_survive(self):
        frame, rng = cohort()
        frame = binary(frame, rng, 0.7 * frame.x**2 - 0.8 * frame.x * frame.w - 1.5)
        gappy = frame.assign(x=frame.x.mask(rng.random(len(frame)) < 0.4))
        grid = pd.DataFrame({"x": [-2, 0, 2, 1, 1], "w": [0, 0, 0, -1, 1], "z": 0})
        whole, imputed = (
            risks(fit(each, "rcs(x, 5) + w + x:w + z", imputations=5), grid) for each in (frame, gappy)
        )
        np.testing.assert_allclose(imputed, whole, atol=0.025)

    def test_sites_that_lack_a_grade_are_not_blamed_and_their_effects_are_less_certain(self):
        frame, rng = cohort(6_000)
        frame["grade"] = np.digitize(frame.x, [-0.7, 0.2, 1])
        frame = binary(frame, rng, 0.9 * frame.grade - 2)
        gappy = frame.assign(grade=frame.grade.mask(frame.site < 4))
        whole, imputed = (fit(each, "grade + z", model="random-intercept") for each in (frame, gappy))
        assert imputed.equation.response.sigma == pytest.approx(whole.equation.response.sigma, abs=0.05)
        sd = imputed.tables["site_effects"]["sd"]
        assert sd[:4].min() > 1.3 * sd[4:].max()
        found = gappy.assign(risk=risks(imputed, gappy)).groupby("site")[["y", "risk"]].mean()
        np.testing.assert_allclose(found["risk"], found["y"], atol=0.025)

    @pytest.mark.parametrize(("share", "fewest", "most"), [(0.03, 20, 20), (0.6, 45, 100)])
    def test_the_missing_information_sets_the_number_of_imputations(self, share, fewest, most):
        frame, rng = cohort(1_000, 3)
        frame = binary(frame, rng, frame.x).assign(x=frame.x.mask(rng.random(1_000) < share))
        result = sf.validate(sf.Study(frame, outcome="y"), "x + z", folds=2)
        assert fewest <= result.facts["models"]["logistic"]["imputations"] <= most
        assert pick(result.tables["coefficients"], term="x")["fmi"] == pytest.approx(share, abs=0.17)

    def test_an_ordered_category_has_one_equation(self):
        frame = clinics().assign(stage=lambda f: pd.Categorical(f.stage, ["I", "II", "III"], ordered=True))
        columns = fit(frame, FORMULA, imputations=2).equation.gap_model.columns
        assert [(each.bands.ordered, len(each.equations)) for each in columns] == [(True, 1)] * 3
        unordered = fit(clinics(), FORMULA, imputations=2).equation.gap_model.columns[2]
        assert (unordered.bands.ordered, len(unordered.equations)) == (False, 2)


def test_many_categories_keep_their_shares():
    frame, rng = cohort(4_000)
    frame["ward"] = np.char.add("w", rng.geometric(0.15, 4_000).clip(1, 14).astype(str)).astype(object)
    frame = binary(frame, rng, frame.x + (frame.ward == "w12"))
    model = fit(frame.assign(ward=frame.ward.mask(frame.index % 3 == 0)), "x + ward", imputations=5)
    np.testing.assert_allclose(
        *model.tables["imputed"][["observed_mean", "imputed_mean"]].T.to_numpy(), atol=0.012
    )
    for blank in ({"ward": None}, {"ward": None, "x": np.nan}):
        assert risks(model, frame.assign(**blank).drop(columns="site")).mean() == pytest.approx(
            frame.y.mean(), abs=0.015
        )


class TestRepeatedRows:
    @staticmethod
    def visits():
        rng, patient = np.random.default_rng(0), np.arange(3_000) // 6
        frame = pd.DataFrame({"patient": patient, "sex": rng.integers(2, size=500)[patient] * 1.0})
        frame["weight"] = 70 + 10 * rng.normal(size=500)[patient] + 2 * rng.normal(size=3_000)
        frame["y"] = frame.weight / 10 + frame.sex + rng.normal(size=500)[patient] + rng.normal(size=3_000)
        return frame, frame.assign(
            **{name: frame[name].mask(rng.random(3_000) < 0.3) for name in ("sex", "weight")}
        )

    def test_other_visits_restore_nearly_all_the_information(self):
        whole, gappy = self.visits()
        tables = [
            sf.fit(
                sf.Study(each, outcome="y", patient="patient"), "sex + weight", model="random-intercept"
            ).tables
            for each in (whole, gappy)
        ]
        before, after = (each["coefficients"].set_index("term") for each in tables)
        assert after["fmi"].max() < 0.15
        assert (abs(after["estimate"] - before["estimate"]) < 0.6 * before["se"]).all()

    def test_history_tells_of_the_gaps_too(self):
        whole, gappy = self.visits()
        model = sf.fit(
            sf.Study(gappy, outcome="y", patient="patient"), "sex + weight", model="random-intercept"
        )
        last, earlier = whole[5::6], whole.drop(whole.index[5::6])
        known, blank = (
            risks(model, each, history=earlier) for each in (last, last.assign(sex=np.nan, weight=np.nan))
        )
        assert np.std(known - blank) < 0.3

    def test_a_sites_own_predictor_has_one_value_at_a_site(self):
        frame, rng = cohort(4_000, 40)
        frame["beds"] = rng.normal(size=40)[frame.site]
        frame = binary(frame, rng, frame.beds)
        gappy = frame.assign(beds=frame.beds.mask((frame.site < 10) | (rng.random(4_000) < 0.2)))
        whole, imputed = (fit(each, "beds + z", model="random-intercept") for each in (frame, gappy))
        assert imputed.equation.gap_model.columns[0].constant_within == "site"
        assert imputed.equation.coefficients[0] == pytest.approx(whole.equation.coefficients[0], abs=0.12)
        assert imputed.equation.response.sigma < whole.equation.response.sigma + 0.1
        rows = frame[frame.site == 20]
        np.testing.assert_allclose(risks(imputed, rows.assign(beds=np.nan)), risks(imputed, rows), atol=0.01)


@pytest.fixture(scope="module")
def model():
    return fit(clinics(sites=8, size=80), FORMULA, model="random-intercept")


class TestNewPatients:
    @pytest.mark.parametrize("blank", [["x"], ["x", "w"], ["x", "w", "z"]])
    def test_a_risk_is_the_mean_over_what_the_gaps_could_hold(self, blank):
        frame, rng = cohort(30_000, 200)
        frame = binary(frame.assign(level=0), rng, 1.5 * frame.x + frame.w - 2)
        model = fit(frame.assign(x=frame.x.mask(rng.random(len(frame)) < 0.1)), "x + z + w", imputations=2)
        rows = frame[frame.z.between(0.7, 1.3) | ("z" in blank)]
        assert risks(model, rows.assign(**dict.fromkeys(blank, np.nan))).mean() == pytest.approx(
            risks(model, rows).mean(), abs=0.008
        )

    def test_it_is_the_same_among_any_rows_in_any_run_and_after_saving(self, model, tmp_path):
        rows = clinics(seed=1).assign(age=lambda f: f.age.mask(f.index % 3 == 0))
        together = risks(model, rows)
        assert [risks(model, rows[i : i + 1])[0] for i in range(30)] == together[:30].tolist()
        assert (risks(model, rows[::-1].assign(y=1))[::-1] == together).all()
        fit(clinics(sites=8, size=80), FORMULA, model="random-intercept").save(tmp_path / "model.json")
        assert (risks(sf.load_model(tmp_path), rows) == together).all()
        assert "averaged_over" in {note.code for note in model.predict(rows[:9]).attrs["notes"]}

    def test_the_file_holds_no_patients_value(self, model, tmp_path):
        model.save(tmp_path / "model.json")
        saved = json.loads((tmp_path / "model.json").read_text())
        text = json.dumps([saved["gap_model"], saved["site_gaps"], saved["tables"]])
        assert not [
            value for value in clinics(sites=8, size=80)["marker"].dropna() if f"{value:.7f}"[:-1] in text
        ]

    @pytest.mark.parametrize(
        "damage",
        [
            lambda saved: saved["gap_model"]["columns"][1]["equations"][0]["inputs"].__setitem__(0, 99),
            lambda saved: saved["gap_model"]["columns"][1]["equations"][0]["thresholds"].pop(),
            lambda saved: saved["gap_model"]["columns"][2]["bands"]["labels"].__setitem__(0, "IV"),
            lambda saved: saved["gap_model"]["columns"][0]["bands"].__setitem__("name", "other"),
            lambda saved: saved["gap_model"]["columns"].pop(),
            lambda saved: saved["site_gaps"][0].__setitem__(-1, 7),
            lambda saved: saved["site_gaps"].pop(),
        ],
    )
    def test_a_damaged_file_is_refused(self, model, tmp_path, damage):
        saved = json.loads(model.files()["model.json"])
        damage(saved)
        (tmp_path / "model.json").write_text(json.dumps(saved))
        with pytest.raises(sf.InputError):
            sf.load_model(tmp_path)

    def test_an_update_learns_the_same_from_rows_with_gaps(self):
        frame, rng = cohort(20_000)
        frame = binary(frame, rng, frame.x - 1.5 + (frame.site == 0))
        model = fit(frame[frame.site > 0], "x + z + w", model="random-intercept", impute="multiple")
        here = frame[frame.site == 0].assign(x=lambda f: f.x.mask(f.index % 2 == 0))
        assert risks(model.update(here), here).mean() == pytest.approx(here.y.mean(), abs=0.01)


class TestChoice:
    def test_complete_data_cost_nothing(self, monkeypatch):
        monkeypatch.setattr(frame_module, "impute", None)
        result = sf.validate(sf.Study(clinics().dropna(), outcome="y", site="site"), FORMULA)
        assert result.model.equation.gap_model is None
        assert not {"imputed", "completeness"} & set(result.tables)

    def test_a_fold_without_gaps_still_averages_over_those_of_its_test_site(self):
        frame = clinics().dropna().assign(marker=lambda f: f.marker.mask(f.site == "S0"))
        study = sf.Study(frame, outcome="y", site="site")
        by_default, simple = (
            sf.validate(study, FORMULA, **each).predictions for each in ({}, {"impute": "simple"})
        )
        assert (by_default["prediction"] != simple["prediction"])[by_default["fold"] == "S0"].all()

    @pytest.mark.parametrize(
        ("options", "said"),
        [
            ({"impute": "simple", "imputations": 5}, "is for multiple imputation"),
            ({"impute": "multiple", "model": "forest"}, "is for sitefold's regressions"),
            ({"impute": "none"}, "logistic cannot take the gaps in marker and stage"),
            ({"imputations": 1}, "imputations"),
        ],
    )
    def test_what_cannot_be_done_is_refused(self, options, said):
        with pytest.raises(sf.InputError, match=said):
            fit(clinics(), FORMULA, **options)

    def test_too_many_gappy_columns_are_refused_at_once(self):
        frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 310))).add_prefix("x")
        with pytest.raises(sf.InputError, match="310 predictors have gaps"):
            sf.fit(
                sf.Study(frame.mask(frame > 0.5).assign(y=[0, 1] * 20), outcome="y"),
                ".",
                model="ridge",
                impute="multiple",
            )

    def test_none_passes_the_gaps_on(self):
        frame = clinics().assign(y=lambda f: f.marker.isna().astype(int))
        estimator = HistGradientBoostingClassifier(max_iter=20, min_samples_leaf=5)
        found = risks(fit(frame, FORMULA, model=estimator, impute="none"), frame)
        assert ((found > 0.5) == frame.y).all()

    def test_the_plan_records_the_choice_and_repeats_it(self, tmp_path):
        clinics().to_csv(tmp_path / "data.csv", index=False)
        first = sf.validate(
            sf.Study(tmp_path / "data.csv", outcome="y", site="site"), FORMULA, out=tmp_path / "a"
        )
        assert 'impute = "multiple"' in (tmp_path / "a/plan.toml").read_text()
        assert sf.run_plan(tmp_path / "a/plan.toml").predictions.equals(first.predictions)


class TestIsna:
    @pytest.mark.parametrize("impute", ["multiple", "simple", "iterative"])
    @pytest.mark.parametrize(
        "formula", ["age + marker + isna(marker)", "age + is.na(marker)", "age * isna(stage)"]
    )
    def test_it_is_a_column_that_marks_the_gaps(self, formula, impute, tmp_path):
        name = "stage" if "stage" in formula else "marker"
        frame = clinics().assign(value=lambda f: f.value + 3 * f[name].isna())
        fit(frame, formula, {"outcome": "value"}, impute=impute).save(tmp_path / "model.json")
        found = risks(sf.load_model(tmp_path), frame)
        assert found[frame[name].isna()].mean() == pytest.approx(
            frame.value[frame[name].isna()].mean(), abs=0.25
        )
        assert f"isna({name})" in sf.load_model(tmp_path).columns

    def test_new_rows_need_the_column_itself(self):
        with pytest.raises(sf.InputError, match="no column 'marker'"):
            fit(clinics(), "age + isna(marker)").predict({"age": [50]})


@pytest.mark.parametrize("seed", range(8))
def test_awkward_gaps_give_finite_predictions(seed):
    rng = np.random.default_rng(seed)
    frame = clinics(
        sites=int(rng.choice([2, 4])), size=int(rng.choice([15, 60])), seed=seed, visits=1 + seed % 3
    )
    n = len(frame)
    frame = frame.assign(
        twin=frame.age * 2,
        telling=frame.y * 1.0,
        rare=(np.arange(n) < 3) * 1.0,
        huge=frame.age * 1e9 + 1e12,
        ward=rng.integers(6, size=n).astype(str),
        low=frame.age - rng.lognormal(3, 0.3, n),
        day=frame.day + 1,
    )
    for name in ("twin", "telling", "rare", "huge", "ward"):
        gaps = rng.random(n) < rng.choice([0.05, 0.5, 0.9])
        frame[name] = frame[name].mask((gaps | (frame.site == "S0") * (seed % 2 > 0)) & (np.arange(n) > 3))
    frame["age"] = frame.age.mask(frame.low < frame.low.quantile(0.2))
    terms = ["twin", "telling", "rare", "huge", "C(ward)", "rcs(marker, 3):stage", "log(age - low)", "stage"]
    roles, model = [
        ({"outcome": "y"}, ["logistic", "random-intercept", "gee", "firth"]),
        ({"outcome": "value"}, ["linear", "random-intercept", "gee"]),
        ({"outcome": ("day", "y"), "horizon": 200}, ["cox", "frailty"]),
    ][seed // 3 % 3]
    study = sf.Study(frame, site="site", patient="patient", **roles)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        result = sf.validate(
            study, " + ".join(["age", *rng.choice(terms, 3, False)]), model=model, imputations=2
        )
    assert np.isfinite(result.predictions["prediction"]).all()
    assert np.isfinite(risks(result.model, frame[:20].assign(age=np.nan, low=0, marker=np.nan))).all()


class TestReport:
    def test_the_heart_data_are_described(self, tmp_path):
        study = sf.Study(shared_path("data/heart_uci.csv"), outcome="disease", site="site", na="chol=0")
        result = sf.validate(study, "age + chol + ca + C(thal) + C(slope)", imputations=3, out=tmp_path)
        page = (tmp_path / "report.html").read_text()
        for words in (
            "chol is missing wholly at 1 site (switzerland)",
            "ca is missing in 95% of patients or more at 3 sites",
            "The final model had 3 imputations",
            "Imputed beside observed values",
            "Performance in patients with and without gaps",
            "Missing information",
        ):
            assert words in page
        assert pick(result.tables["imputed"], variable="chol")[["observed", "missing"]].tolist() == [718, 202]
        rows = result.predictions.assign(
            gap=pd.read_csv(study.table.path)[["ca", "thal", "slope"]].isna().any(axis=1)
        )
        incomplete = pick(result.tables["completeness"], rows="incomplete", metric="brier")
        assert incomplete["estimate"] == pytest.approx(
            ((rows.outcome - rows.prediction) ** 2)[rows.gap].mean(), abs=1e-3
        )

    @pytest.mark.parametrize("lacking", ["", "S0"])
    def test_a_few_patients_with_gaps_are_not_shown_apart(self, tmp_path, lacking):
        frame = clinics().dropna().reset_index(drop=True)
        frame.loc[
            (frame.site == lacking) | frame.index.isin(frame.index[frame.site == "S1"][:2]), "marker"
        ] = np.nan
        result = sf.validate(sf.Study(frame, outcome="y", site="site"), FORMULA, imputations=2, out=tmp_path)
        assert "completeness" in result.tables
        assert "completeness" not in json.loads((tmp_path / "results.json").read_text())["tables"]
        assert np.isnan(pick(result.tables["imputed"], variable="marker")["imputed_mean"]) == (not lacking)
