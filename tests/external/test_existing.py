"""Existing models: saved, typed from a paper, or a column; as they stand and recalibrated."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import succeeds
from made_up import clinics, pick
from scipy.special import expit
from shared_data import shared_path

import sitefold as sf

pytestmark = pytest.mark.sketches

R = json.loads((Path(__file__).parents[1] / "reference/external.json").read_text())["external"]
PUBLISHED = '-5.1 + 0.06*age + 0.8*(stage == "III") + 0.3*log(marker)'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def study(frame=None, **roles):
    return sf.Study(
        clinics().dropna() if frame is None else frame, **{"outcome": "y", "site": "site"} | roles
    )


def typed(expression=PUBLISHED, link="logit", **more):
    lines = {"name": "published", "link": link, "linear_predictor": expression} | more
    Path("paper.toml").write_text("\n".join(f"{key} = {json.dumps(value)}" for key, value in lines.items()))
    return "paper.toml"


def by_hand(frame):
    return -5.1 + 0.06 * frame.age + 0.8 * (frame.stage == "III") + 0.3 * np.log(frame.marker)


def of(result, model):
    return result.predictions.query("model == @model")["prediction"].to_numpy()


def test_rotterdam_to_gbsg_takes_two_commands_and_matches_r():
    formula = "Surv(rtime, recur) ~ age + meno + grade + log1p(nodes) + log1p(pgr) + hormon"
    succeeds(
        "fit",
        str(shared_path("data/rotterdam.csv")),
        "--formula",
        formula,
        "--horizon",
        "1826",
        "--out",
        "dev",
    )
    data, outcome = str(shared_path("data/gbsg.csv")), "Surv(rfstime, status)"
    said = succeeds(
        "score",
        data,
        "--existing",
        "dev/model.json",
        "--outcome",
        outcome,
        "--censoring",
        "km",
        "--out",
        "ext",
    )
    assert "'grade' lies outside the range of its development data in 81 rows" in said
    assert "Are its risks right? Yes" not in said
    result = sf.load_result("ext")
    np.testing.assert_allclose(of(result, "cox")[:10], R["risks"], atol=1e-6)
    for metric in ("auc", "brier", "oe", "harrell_c"):
        assert pick(result.summary, metric=metric, scope="overall")["estimate"] == pytest.approx(
            R[metric], abs=2e-4
        )
    assert result.facts["models"]["cox"]["expected_auc"] == pytest.approx(R["expected_auc"], abs=1e-6)
    ages = [pd.read_csv(shared_path(f"data/{name}.csv"))["age"] for name in ("rotterdam", "gbsg")]
    row = pick(result.tables["case_mix"], variable="age")
    assert [row["development_mean"], row["mean"]] == pytest.approx([each.mean() for each in ages])
    assert row["difference"] == pytest.approx(
        (ages[1].mean() - ages[0].mean()) / np.sqrt(sum(x.var() for x in ages) / 2)
    )
    page = Path("ext/report.html").read_text()
    assert all(
        words in page
        for words in ("LP = ", "These patients", "this case mix would give a C-statistic of 0.70")
    )
    assert not Path("ext/model.json").exists()


class TestTyped:
    def test_it_gives_the_papers_numbers(self):
        frame = clinics().dropna().assign(day=lambda f: f.day + 1)
        np.testing.assert_allclose(
            of(sf.score(study(), existing=typed()), "published"), expit(by_hand(frame))
        )
        linear = sf.score(study(outcome="value"), existing=typed(link="identity"))
        np.testing.assert_allclose(of(linear, "published"), by_hand(frame))
        cox = typed(
            "0.02 \N{MULTIPLICATION SIGN} (age \N{MINUS SIGN} 60)",
            "cloglog",
            baseline_survival=0.8,
            horizon=200,
        )
        found = sf.score(sf.external_study(frame, cox, outcome=("day", "y")), existing=cox)
        np.testing.assert_allclose(of(found, "published"), 1 - 0.8 ** np.exp(0.02 * (frame.age - 60)))

    def test_gaps_are_averaged_over_without_the_outcome(self):
        frame = clinics()
        first, second = (
            of(sf.score(study(each), existing=typed()), "published")
            for each in (frame, frame.assign(y=1 - frame.y))
        )
        assert (first == second).all()
        gap = (frame.stage.isna() & frame.marker.notna()).to_numpy()
        low, high = (expit(by_hand(frame.assign(stage=each)))[gap] for each in ("I", "III"))
        assert ((low < first[gap]) & (first[gap] < high)).all()

    @pytest.mark.parametrize(
        ("expression", "more", "said"),
        [
            ("-5 + 0.06*agee", {}, "In the equation of paper.toml.*no column 'agee'.*'age'"),
            ('-5 + (stage == "IV")', {}, "no category 'IV'"),
            ("0.06*age + 0.3*marker", {}, "no intercept"),
            ('1 + __import__("os").mkdir("ran")', {}, "paper.toml"),
            ("1 + age.real", {}, "paper.toml"),
            ("1 + age) + (marker", {}, "brackets do not match"),
            ("-5 + 0.06 age", {}, "paper.toml"),
            ("-5 + log(age - 60)", {}, "infinite or undefined"),
            ("1 + y", {}, "is the outcome"),
            (PUBLISHED, {"link": "probit"}, "link"),
            (PUBLISHED, {"link": "identity"}, "must give risks between 0 and 1"),
            (PUBLISHED, {"link": "cloglog"}, "needs baseline_survival"),
            (PUBLISHED, {"intercept": 2}, "no setting 'intercept'"),
        ],
    )
    def test_a_mistake_is_named(self, expression, more, said):
        with pytest.raises(sf.InputError, match=said):
            sf.score(study(), existing=typed(expression, **more))
        assert not Path("ran").exists()

    @pytest.mark.parametrize("expression", ["-5.1 + 0.6*age", "5.1 + 0.06*age", "-51 + 0.06*age"])
    def test_absurd_risks_prompt_a_check(self, expression):
        assert "Check the equation of published" in repr(sf.score(study(), existing=typed(expression)))


class TestSaved:
    def test_it_predicts_as_predict_does_and_its_roles_carry_over(self):
        old, new = (
            clinics(seed=seed).assign(y=lambda f: f.y.map({0: "alive", 1: "dead"})) for seed in (0, 1)
        )
        model = sf.fit(
            study(old, event="dead"), "age + marker + stage", model="random-intercept", imputations=2
        )
        model.update(new[new.site == "S1"], method="intercept").save("old.json")
        new.to_csv("new.csv", index=False)
        succeeds("score", "new.csv", "--existing", "old.json", "--out", "out")
        result, expected = sf.load_result("out"), sf.load_model("old.json").predict("new.csv")
        np.testing.assert_allclose(of(result, "old"), expected["prediction"])
        assert result.predictions["kind"].tolist() == expected["kind"].tolist()
        assert sf.run_plan("out/plan.toml").summary.equals(result.summary)
        assert (
            str(Path.cwd()) not in Path("out/results.json").read_text() + Path("out/report.html").read_text()
        )

    def test_its_own_data_are_pointed_out(self):
        assert "was fitted to this very file" in repr(sf.score(study(), existing=sf.fit(study(), "age")))

    def test_another_outcome_or_horizon_is_refused(self):
        with pytest.raises(sf.InputError, match="predicts a continuous outcome"):
            sf.score(study(), existing=sf.fit(study(outcome="value"), "age"))
        frame, timed = clinics().assign(day=lambda f: f.day + 1), {"outcome": ("day", "y")}
        with pytest.raises(sf.InputError, match="gives the risk by 100"):
            sf.score(
                study(frame, **timed, horizon=200), existing=sf.fit(study(frame, **timed, horizon=100), "age")
            )

    @pytest.mark.parametrize(
        "path", sorted((Path(__file__).parents[1] / "format_1/models").glob("*.json")), ids=lambda p: p.stem
    )
    def test_one_of_format_1_can_be_validated(self, path):
        result = sf.score(sf.external_study(path.parents[1] / "data.csv", path), existing=path, out="out")
        assert result.tables["case_mix"]["development_mean"].isna().all()

    def test_a_few_patients_do_not_show_in_its_table_of_patients(self):
        frame = clinics().dropna().assign(rare=lambda f: (np.arange(len(f)) < 2) * 1.0)
        table = sf.fit(study(frame), "age + rare").tables["patients"]
        assert np.isnan(pick(table, variable="rare")["mean"])
        assert pick(table, variable="age")["mean"] == pytest.approx(frame.age.mean())


class TestBesideNewModels:
    def test_keep_recalibrate_or_replace(self):
        frame = clinics(size=150).dropna().assign(score=lambda f: expit(3 * (f.age - 60) / 12 + 1))
        result = sf.validate(
            study(frame), "age + marker", existing="score", recalibrate=True, bootstrap=20, out="out"
        )
        assert result.models == ["logistic", "score", "score+intercept", "score+slope"]
        np.testing.assert_allclose(of(result, "score"), frame.score)
        losses = result.summary.query("metric == 'log_loss' and scope == 'overall'")["estimate"].tolist()
        assert losses[1] > losses[2] > losses[3] > losses[0]
        assert float(result.facts["models"]["score+slope"]["settings"]["slope"]) == pytest.approx(
            0.31, abs=0.08
        )
        assert set(result.tables["optimism"]["model"]) == {"logistic", "score+intercept", "score+slope"}
        assert sf.run_plan("out/plan.toml", frame).summary.equals(result.summary)

    def test_the_best_can_be_a_recalibrated_equation_and_is_saved_as_one(self):
        frame = clinics(size=150)
        paper = typed('-3 + 0.08*age + 0.6*(stage == "III") + log(marker)')
        result = sf.validate(
            study(frame), "day", existing=paper, recalibrate=True, choose_best=True, out="out"
        )
        assert result.model.settings["model"].startswith("published+")
        found = sf.load_model("out").predict(frame.assign(stage=frame.stage.replace("II", "I")))
        assert found["prediction"].mean() == pytest.approx(frame.y.mean(), abs=0.005)

    def test_recalibration_alone_needs_no_formula(self):
        clinics().to_csv("data.csv", index=False)
        succeeds(
            "validate", "data.csv", "--outcome", "y", "--existing", typed(), "--recalibrate", "--out", "out"
        )
        assert sf.load_result("out").models == ["published", "published+intercept", "published+slope"]

    def test_a_name_that_is_taken_gives_way(self):
        old = sf.fit(study(clinics(seed=5).dropna()), "age")
        assert sf.validate(study(), "age", existing=old).models == ["logistic", "existing logistic"]

    @pytest.mark.parametrize(
        ("options", "said"),
        [({"recalibrate": True}, "needs a model"), ({"existing": "no.json"}, "Cannot read")],
    )
    def test_what_is_lacking_is_named(self, options, said):
        with pytest.raises(sf.InputError, match=said):
            sf.validate(study(), "age", **options)


class TestScales:
    frame = clinics(size=120).dropna().assign(lp=lambda f: by_hand(f), day=lambda f: f.day + 1)

    def overall(self, column, roles=(), **options):
        frame = self.frame.assign(
            risk=expit(self.frame.lp), moved=self.frame.lp + 7, points=(3 * self.frame.lp).round()
        )
        result = sf.score(study(frame, **dict(roles)), column, out="out", **options)
        return result.summary.query("scope == 'overall'").set_index("metric")["estimate"].dropna(), result

    def test_each_gets_the_measures_that_it_allows(self):
        risk = self.overall("risk")[0]
        pd.testing.assert_series_equal(self.overall("lp", scale="log-odds")[0], risk, atol=1e-9)
        pd.testing.assert_series_equal(
            self.overall("moved", scale="lp")[0], risk[["auc", "slope"]], atol=1e-7
        )
        points, result = self.overall("points", scale="points")
        assert points.to_dict() == pytest.approx(
            {"auc": sf.auc(self.frame.y, expit((3 * self.frame.lp).round()))}
        )
        assert (of(result, "points") == (3 * self.frame.lp).round()).all()
        assert not {"calibration_curve", "decision_curve"} & set(result.tables)

    def test_points_are_compared_by_ranking_alone(self):
        result = self.overall(["points", "age"], {"outcome": ("day", "y"), "horizon": 200}, scale="points")[1]
        assert set(result.tables["comparison"]["metric"]) == {"auc", "harrell_c", "uno_c"}

    def test_without_the_option_the_error_names_it(self):
        with pytest.raises(sf.InputError, match="linear predictor or a points score, give --scale"):
            self.overall("points")


class TestBroughtBack:
    @staticmethod
    def returned(**options):
        frame = clinics().dropna().reset_index(drop=True)
        roles = {"time": "day", "horizon": 5} if options else {}
        own = sf.validate(study(frame, **roles), "age", **options)
        sf.split(study(frame, **roles), "age", out="folds", **options)
        rows = own.predictions.set_index(own.predictions["row"] - 1)
        return frame.assign(risk=rows["prediction"], fold=rows["fold"].astype(str)), own

    @pytest.mark.parametrize("options", [{}, {"target": "future"}])
    def test_right_ones_get_their_folds_baseline(self, options):
        frame, own = self.returned(**options)
        found = sf.score(study(frame), "risk", split="folds")
        skills = (
            pick(each.summary, metric="brier_skill", scope="overall")["estimate"] for each in (found, own)
        )
        assert next(skills) == pytest.approx(next(skills))

    @pytest.mark.parametrize(
        ("options", "change", "said"),
        [
            ({}, lambda f: f.sample(frac=1, random_state=0), "on both sides"),
            ({}, lambda f: f[:-3], "rows that the data lacks"),
            (
                {},
                lambda f: f.assign(risk=f.risk.mask(f.site == "S2")),
                "no prediction, although a fold tests them",
            ),
            ({}, lambda f: f.assign(fold=f.fold.replace("S1", "S2")), "does not hold it out"),
            ({"target": "future"}, lambda f: f.fillna({"risk": 0.3}), "although no fold tests them"),
            (
                {"target": "future"},
                lambda f: f.assign(y=f.y[::-1].to_numpy()),
                "events in the data are not those",
            ),
        ],
    )
    def test_wrong_ones_are_refused(self, options, change, said):
        with pytest.raises(sf.InputError, match=said):
            sf.score(study(change(self.returned(**options)[0])), "risk", split="folds")
