"""Estimates, intervals, counts and verdicts where the truth is known."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up import pick
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit
from shared_data import shared_path, shared_table
from sklearn.ensemble import RandomForestClassifier

import sitefold as sf

R = json.loads((Path(__file__).parents[1] / "reference/clustered.json").read_text())


def sites(sizes, sd=0.0, slope=0.9, bend=0.0, mean=-2.0, seed=0):
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(len(sizes)), sizes)
    x = rng.normal(size=len(site))
    eta = mean + slope * x + bend * x**2
    y = rng.binomial(1, expit(eta + rng.normal(0, sd, len(sizes))[site]))
    return pd.DataFrame({"site": site, "x": x, "risk": expit(eta), "y": y})


def study(frame, **roles):
    return sf.Study(frame, **{"outcome": "y", "site": "site"} | roles)


def value(result, metric, scope="overall"):
    return pick(result.summary, metric=metric, scope=scope)


def verdict(result, question):
    return pick(result.tables["verdicts"], question=question)


def pbc_visits():
    return shared_table("data/pbcseq.csv").eval("left = futime - day\nhigh = bili > 2\nward = id % 9")


PBC = {"outcome": ("left", "status"), "event": 2, "competing": "censor", "patient": "id", "horizon": 730}


class TestVerdicts:
    def test_a_line_fitted_to_a_curve_is_not_called_calibrated(self):
        result = sf.validate(study(sites([500] * 12, slope=0.6, bend=0.5, mean=-2.4)), "x")
        assert value(result, "oe").estimate == pytest.approx(1, abs=0.01)
        assert verdict(result, "calibration").verdict == "poor"
        assert verdict(result, "calibration").text.startswith("No: the curve bends.")

    @pytest.mark.parametrize("sd", [0, 0.5])
    def test_a_right_model_is_called_calibrated_at_a_few_sites_and_they_differ_only_if_they_do(self, sd):
        results = [sf.validate(study(sites([700] * 6, sd, seed=seed)), "x") for seed in range(12)]
        assert sum(verdict(each, "calibration").verdict == "good" for each in results) >= 10
        differing = sum(verdict(each, "next_site").verdict == "poor" for each in results)
        assert differing >= 10 if sd else differing <= 2

    def test_ranking_is_graded(self):
        weak, strong = (sf.score(study(sites([1000] * 6, slope=slope)), "risk") for slope in (0.55, 1.55))
        assert [value(each, "auc").estimate for each in (weak, strong)] == pytest.approx(
            [0.65, 0.83], abs=0.02
        )
        assert [verdict(each, "ranking").verdict for each in (weak, strong)] == ["poor", "good"]

    def test_ranking_of_a_measurement_is_graded_too(self):
        frame = sites([300] * 4).assign(noise=np.random.default_rng(1).normal(size=1200))
        found = [sf.validate(study(frame.assign(y=frame.x + sd * frame.noise)), "x") for sd in (0.5, 4)]
        assert [verdict(each, "ranking").verdict for each in found] == ["good", "poor"]

    def test_what_undermines_a_verdict_stands_beside_it(self):
        frame = sites([300] * 4).assign(patient=np.arange(1200) // 3)
        result = sf.validate(study(frame, patient="patient"), "x", target="random")
        assert result.tables["verdicts"]["text"].str.contains("Beware: the split is random").all()
        assert str(result).count("Beware: the split is random") == 3


class TestStacking:
    def test_overall_auc_and_slope_are_the_final_models(self):
        results = [sf.validate(study(sites([600] * 5, 0.7, 0.5, seed=seed)), "x") for seed in range(12)]
        truth = sites([50] * 4000, 0.7, 0.5)

        def mean(metric, scope):
            return np.mean([value(each, metric, scope).estimate for each in results])

        assert mean("auc", "overall") == pytest.approx(sf.auc(truth.y, truth.x), abs=0.015)
        assert mean("slope", "overall") == pytest.approx(1, abs=0.06)
        assert mean("slope", "stacked") < 0.75

    def test_stacked_values_and_losses_are_those_of_the_predictions(self):
        result = sf.validate(study(sites([300] * 5, 0.7)), "x")
        rows = result.predictions.outcome, result.predictions.prediction
        for metric, scope in [
            (sf.auc, "stacked"),
            (sf.slope, "stacked"),
            (sf.brier, "overall"),
            (sf.oe, "overall"),
        ]:
            assert value(result, metric.__name__, scope).estimate == pytest.approx(metric(*rows))

    @pytest.mark.parametrize(
        "options", [{}, {"target": "new-patient", "folds": 40}, {"model": "random-intercept"}]
    )
    def test_a_model_without_predictors_ranks_by_chance_and_has_no_slope(self, options):
        result = sf.validate(study(sites([100] * 5, 1.0)), "1", **options)
        assert [
            value(result, "auc", scope).estimate for scope in ("overall", "within_site")
        ] == pytest.approx([0.5] * 2)
        assert np.isnan(value(result, "slope").estimate)
        assert "reversed" not in str(result)


class TestOneSite:
    def test_a_huge_site_does_not_carry_the_mean_over_sites(self):
        frame = sites([4000, *[400] * 10], mean=-1)
        frame.loc[frame.site == 0, "risk"] = np.random.default_rng(1).random(4000)
        result = sf.score(study(frame), "risk")
        each = result.sites.query("metric == 'auc'").estimate
        assert value(result, "auc", "within_site").estimate == pytest.approx(each.mean(), abs=0.01)
        assert pick(result.tables["concordance"], pairs="within_site").estimate < 0.55
        slopes = result.sites.query("metric == 'slope'").estimate
        assert value(result, "slope", "within_site").estimate == pytest.approx(slopes.mean(), abs=0.15)

    def test_a_huge_site_leaves_the_interval_sharp(self):
        found = [
            value(sf.score(study(sites([2000, *[143] * 14], seed=seed)), "risk"), "auc", "within_site")
            for seed in range(8)
        ]
        assert np.mean([row.upper - row.lower for row in found]) < 0.07

    def test_one_surprise_in_a_site_of_one_moves_nothing(self):
        frame = sites([200] * 20)
        alone = pd.DataFrame({"site": [20], "risk": [0.001], "y": [1]})
        before, after = (
            sf.score(study(each), "risk").summary.query("scope == 'within_site'")
            for each in (frame, pd.concat([frame, alone]))
        )
        limits = ["estimate", "lower", "upper", "pi_lower", "pi_upper"]
        assert_allclose(after[limits], before[limits], atol=0.02)

    def test_the_sites_in_hand_have_a_sharper_interval(self):
        row = value(sf.score(study(sites([1000] * 4, 0.7)), "risk"), "oe")
        assert row.lower < row.in_hand_lower < row.estimate < row.in_hand_upper < row.upper
        alone = value(sf.score(study(sites([1000] * 4, 0.7), site=None), "risk"), "oe")
        assert (row.in_hand_lower, row.in_hand_upper) == pytest.approx((alone.lower, alone.upper))


def test_risks_of_zero_are_left_out_of_the_slope_and_counted():
    result = sf.score(sf.Study(shared_path("faults/risks_of_zero.csv"), outcome="y"), "p01")
    assert value(result, "slope").estimate == pytest.approx(0.86, abs=0.01)
    assert "2 risks of 0 or 1" in verdict(result, "calibration").text


def test_events_among_risks_of_zero_count_against_calibration():
    frame = sites([500] * 6)
    result = sf.score(study(frame.assign(risk=frame.risk.mask(frame.index % 2 == 0, 0))), "risk")
    assert value(result, "slope").estimate == pytest.approx(1, abs=0.15)
    assert verdict(result, "calibration").verdict == "poor"


class TestCensoring:
    @pytest.fixture(scope="class")
    def frame(self):
        frame, rng = sites([5000] * 4, mean=-1), np.random.default_rng(1)
        event, lost = rng.exponential(-1 / np.log1p(-frame.risk)), rng.exponential(1.5 / 2**frame.x)
        return frame.assign(
            time=np.minimum(event, lost),
            status=event < lost,
            known=event <= 1,
            other=expit(logit(frame.risk) / 2),
        )

    def test_true_risks_are_calibrated_when_the_sicker_are_lost_sooner(self, frame):
        censored = study(frame, outcome=("time", "status"), horizon=1)
        ours, plain = sf.score(censored, "risk"), sf.score(censored, "risk", censoring="km")
        whole = sf.score(study(frame, outcome="known"), "risk")
        for metric, tolerance in (("oe", 0.02), ("slope", 0.05), ("auc", 0.01), ("brier", 0.004)):
            assert value(ours, metric).estimate == pytest.approx(value(whole, metric).estimate, abs=tolerance)
        assert value(plain, "oe").estimate < 0.92
        assert verdict(ours, "calibration").verdict == "good"

    def test_unos_c_is_that_of_the_uncensored_times(self, frame):
        times = np.random.default_rng(1).exponential(-1 / np.log1p(-frame.risk))
        ours, whole = (
            value(sf.score(study(each, outcome=("time", "status"), horizon=1), "risk"), "uno_c").estimate
            for each in (frame, frame.assign(time=times, status=1))
        )
        assert ours == pytest.approx(whole, abs=0.006)

    def test_models_are_compared_with_the_same_weights(self, frame):
        result = sf.score(study(frame[::10], outcome=("time", "status"), horizon=1), ["risk", "other"])
        first, second = result.facts["models"].values()
        assert first["largest_censoring_weight"] == second["largest_censoring_weight"]
        assert pick(result.tables["comparison"], metric="auc", scope="overall").difference == 0

    def test_the_cox_weights_agree_with_riskregression(self):
        data = shared_table("data/gbsg.csv")
        risk = expit(-0.3 + 0.08 * data.nodes.clip(upper=20) - 0.2 * np.log(data.pgr + 1) + 0.3 * data.grade)
        result = sf.score(
            sf.Study(data.assign(risk=risk), outcome=("rfstime", "status"), horizon=1460), "risk"
        )
        for metric, (expected,) in R["censoring"].items():
            assert value(result, metric).estimate == pytest.approx(expected, abs=5e-4)

    def test_follow_up_as_exit_less_entry_keeps_its_ties(self, frame):
        exact = frame[::20].assign(time=lambda f: np.ceil(f.time * 10) / 10)
        entry = np.random.default_rng(0).integers(100, size=len(exact)) / 10
        rough = exact.assign(time=(entry + exact.time) - entry)
        assert not rough.time.equals(exact.time)
        first, second = (
            sf.validate(study(each, outcome=("time", "status"), horizon=0.7), "x") for each in (exact, rough)
        )
        assert first.summary.equals(second.summary)


class TestCoefficients:
    @pytest.mark.parametrize(
        ("name", "formula", "roles", "options", "tolerance"),
        [
            ("linear", "albumin ~ age + log(bili)", {}, {}, 1e-6),
            ("logistic", "high ~ age + albumin", {}, {}, 0.01),
            (
                "mixed",
                "albumin ~ age + log(bili)",
                {"site": "ward"},
                {"model": "random-intercept", "cluster": "patient"},
                0.01,
            ),
        ],
    )
    def test_standard_errors_match_clubsandwich(self, name, formula, roles, options, tolerance):
        data = sf.Study(pbc_visits(), outcome=sf.outcome_of(formula), patient="id", **roles)
        table = sf.fit(data, formula, **options).tables["coefficients"]
        robust = table["se"] != table["model_se"]
        assert robust.sum() >= 2
        assert_allclose(table["se"][robust], np.array(R[name]["se"])[robust], rtol=tolerance)
        quantile = stats.t.ppf(0.975, R[name]["df"])
        assert_allclose(table.eval("(upper - estimate) / se")[robust], quantile[robust], rtol=tolerance)

    def test_cox_errors_are_coxphs_by_patient_with_a_small_correction(self):
        table = sf.fit(sf.Study(pbc_visits(), **PBC), "log(bili) + albumin + age").tables["coefficients"][1:]
        assert (table["se"] / R["cox"]["se"]).between(1, 1.15).all()


class TestCounts:
    def test_a_death_counts_once_however_many_visits_came_before(self):
        visits = pbc_visits()
        result = sf.validate(sf.Study(visits, **PBC), "log(bili)", folds=3)
        deaths = visits.query("status == 2 and left <= 730").id.nunique()
        assert result.facts["event_patients"] == deaths
        assert f"312 patients; {deaths} patients had the event by the horizon" in " ".join(
            str(result).split()
        )
        size = result.facts["sample_size"]
        assert (size["unit"], size["rows"] < 312, size["events"] < deaths) == ("patient", True, True)

    def test_events_are_counted_by_the_horizon(self):
        result = sf.validate(
            sf.Study(shared_path("data/gbsg.csv"), outcome=("rfstime", "status"), horizon=730), "age"
        )
        assert result.facts["events"] == result.folds["events_test"].sum() == 165

    @pytest.fixture(scope="class")
    def future(self):
        frame = sites([3000]).assign(
            day=np.arange(3000) // 10, patient=np.random.default_rng(1).integers(2000, size=3000)
        )
        roles = {"site": None, "patient": "patient", "time": "day", "horizon": 1}
        return sf.validate(study(frame, **roles), "x", target="future", cut=150, compare_random=True)

    def test_the_headline_counts_what_was_scored_and_says_what_was_not(self, future):
        scored, text = len(future.predictions), " ".join(str(future).split())
        assert f"Scored: {scored:,} rows" in text
        assert f"{1 - scored / 1500:.0%} of the period's rows were not scored" in text

    def test_a_random_split_is_scored_on_the_same_rows(self, future):
        table = future.tables["targets"].query("metric == 'log_loss' and scope == 'overall'")
        assert np.ptp(table["estimate"]) < 0.002
        assert np.ptp(table["upper"] - table["lower"]) < 0.002


def test_the_bootstrap_does_not_flatter_a_forest():
    frame, new = sites([600], mean=-0.5), sites([20_000], mean=-0.5, seed=1)
    forest = RandomForestClassifier(15, min_samples_leaf=3)
    model = sf.fit(study(frame, site=None), "x", model=forest, bootstrap=20, jobs=1)
    row = pick(model.tables["optimism"], metric="auc")
    truth = sf.auc(new.y, model.predict(new.clip(frame.x.min(), frame.x.max())).prediction)
    assert row.apparent > 0.85
    assert row.estimate == pytest.approx(truth, abs=0.06)


@pytest.mark.parametrize("target", ["new-site", "new-patient"])
def test_a_live_extract_is_not_taken_at_its_early_events_under_any_target(target):
    frame = sites([4000] * 3).assign(day=lambda f: f.index % 120)
    frame["known"] = frame["day"] + np.where(frame["y"] == 1, 2, 30)
    extract = frame.assign(
        y=frame["y"].mask(frame["known"] > 120), known=frame["known"].mask(frame["known"] > 120)
    )
    result = sf.validate(study(extract, time="day", label_time="known", horizon=30), "x", target=target)
    assert extract["y"].mean() > 1.2 * frame["y"].mean()
    assert result.model.predict(frame)["prediction"].mean() == pytest.approx(frame["y"].mean(), rel=0.04)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(30))
def test_tiny_and_degenerate_data_give_telling_limits_or_none(seed, tmp_path):
    rng = np.random.default_rng(seed)
    n, count = rng.choice([4, 6, 10, 40]), rng.choice([2, 3, 6])
    frame = pd.DataFrame({"site": np.arange(n) % count, "q": rng.random(n)})
    frame["y"] = [np.arange(n) % 3 == 0, frame["site"] == 0, np.arange(n) == 0][rng.integers(3)] * 1
    frame["p"] = [
        rng.random(n),
        np.full(n, frame["y"].mean()),
        frame["y"] * 0.98 + 0.01,
        rng.random(n).round(),
    ][rng.integers(4)]
    result = sf.score(study(frame), ["p", "q"], out=tmp_path if n < 10 else None)
    for table in (result.summary, result.sites, result.tables["comparison"]):
        width = table["upper"] - table["lower"]
        assert width.dropna().between(1e-11, 1e6).all()
        assert (table["note"][width.isna()] != "").all()


def test_early_models_are_not_levelled_by_how_they_extrapolate_a_trend():
    frame = sites([4000]).assign(day=np.arange(4000) // 10)
    roles = {"site": None, "time": "day", "horizon": 0}
    result = sf.validate(study(frame, **roles), "x + day", cut=range(20, 400, 20))
    assert value(result, "slope").estimate == pytest.approx(
        value(result, "slope", "stacked").estimate, abs=0.05
    )


def test_the_slope_within_tiny_sites_is_unbiased():
    result = sf.score(study(sites([6] * 8000, sd=1.0, mean=-0.5)), "risk")
    assert value(result, "slope", "within_site").estimate == pytest.approx(1, abs=0.04)
