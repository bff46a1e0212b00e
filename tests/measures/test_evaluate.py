import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from sitefold.compiled import threads
from sitefold.measures.evaluate import evaluate
from sitefold.models.response import LogisticResponse
from sitefold.outcomes.binary import Binary
from sitefold.outcomes.continuous import Continuous

pytestmark = pytest.mark.filterwarnings("error")


def rows(evaluation, scope):
    return evaluation.summary[evaluation.summary["scope"] == scope].set_index("metric")


def assert_same(one, other, **tolerance):
    for name in ("summary", "sites"):
        pd.testing.assert_frame_equal(getattr(one, name), getattr(other, name), **tolerance)
    assert one.tables.keys() == other.tables.keys()
    for name, table in one.tables.items():
        pd.testing.assert_frame_equal(table, other.tables[name], obj=name, **tolerance)


def test_a_site_with_one_class_stays(scored):
    result = evaluate(
        scored([0, 0, 1, 1, 0, 1, 0, 1, 0, 0, 0, 0], [0.1, 0.2, 0.3, 0.4] * 3, np.repeat([0, 1, 2], 4)),
    )
    sites = result.sites.set_index(["metric", "site"])
    assert sites.loc["auc", "estimate"].tolist() == pytest.approx([1, 0.75, np.nan], nan_ok=True)
    assert sites.loc[("auc", "s2"), "note"] == "no events"
    assert sites.loc[("brier", "s2"), "estimate"] == pytest.approx(0.075)
    within = rows(result, "within_site")
    assert (within.estimate["auc"], within.k["auc"], within.k["brier"]) == (0.875, 2, 3)
    assert "2 of 3 sites" in within.note["auc"]


def test_clipping_is_recorded(scored):
    facts = evaluate(scored([1, 0], [0, 0.5])).facts
    assert (facts["clip_bound"], facts["clipped_rows"]) == (1e-15, 1)
    assert facts["baseline"] == pytest.approx({"brier": 0.25, "log_loss": np.log(2)})


def test_a_calibrated_model_on_small_sites_is_reported_as_calibrated(simulate):
    results = [evaluate(simulate(seed, 200, 25, mean=-2.8)) for seed in range(8)]
    within, two_stage = (
        sum(rows(r, scope).estimate for r in results) / 8 for scope in ("within_site", "two_stage")
    )
    assert within[["oe", "citl", "slope"]].tolist() == pytest.approx([1, 0, 1], abs=0.06)
    assert two_stage[["oe", "citl", "slope"]].tolist() == pytest.approx([1.32, 0.27, 0.81], abs=0.07)
    assert not results[0].facts["two_stage_shown"]
    assert rows(results[0], "two_stage").note.str.contains("small sites").all()
    assert evaluate(simulate(0, 6, 300)).facts["two_stage_shown"]


def test_correct_marginal_risks_show_the_values_expected_of_them(simulate):
    sigma = np.sqrt(0.3 / 0.7 * np.pi**2 / 3)
    at_zero = simulate(3, 400, 200, sigma, mean=-2.5)
    marginal = evaluate(replace(at_zero, prediction=LogisticResponse(sigma).marginal(at_zero.logit)))
    overall, within = rows(marginal, "overall"), rows(marginal, "within_site")
    expected = marginal.tables["correct_marginal"].set_index("metric")
    assert overall.lower["oe"] < 1 < overall.upper["oe"]
    assert overall.estimate["log_loss"] < Binary.metrics["log_loss"].value(at_zero)
    assert expected.estimate[["citl", "slope"]].tolist() == pytest.approx([-0.4, 1.16], abs=0.06)
    assert within.estimate[expected.index].tolist() == pytest.approx(expected.estimate.tolist(), abs=0.03)
    assert marginal.facts["site_icc"] == pytest.approx(0.3, abs=0.04)


def test_predictions_that_shift_by_site_leave_the_slope_within_sites(simulate):
    true = simulate(0, 300, 30)
    shifted = replace(
        true, prediction=expit(true.logit + np.random.default_rng(1).normal(size=300)[true.site])
    )
    result = evaluate(shifted)
    assert rows(result, "overall").estimate["slope"] < 0.6
    assert rows(result, "within_site").estimate["slope"] == pytest.approx(1, abs=0.07)


def test_concordance_splits_exactly(simulate):
    data = simulate(0, 4, 30, 1.0)
    table = evaluate(data).tables["concordance"].set_index("pairs")
    events = data.y == 1
    wins = np.greater.outer(data.prediction[events], data.prediction[~events])
    together = np.equal.outer(data.site[events], data.site[~events])
    assert table.estimate.tolist() == pytest.approx([wins[together].mean(), wins[~together].mean()])
    assert table.share["within_site"] == pytest.approx(together.mean())


@pytest.mark.parametrize("kind", [Binary, Continuous])
def test_row_order_does_not_matter(kind, simulate):
    data = simulate(0, 6, 120, 0.5, kind=kind, patient=np.arange(720) % 500)
    shuffled = data.take(np.random.default_rng(0).permutation(720))
    assert_same(evaluate(data), evaluate(shuffled), rtol=1e-4, atol=1e-6)


def test_threads_do_not_matter(simulate):
    shared = evaluate(simulate(0, 10, 6000, 0.5))
    with threads(1):
        assert_same(shared, evaluate(simulate(0, 10, 6000, 0.5)), check_exact=True)


@pytest.mark.parametrize("unit", ["row", "patient"])
def test_copies_of_a_row_add_no_information(unit, simulate):
    single = simulate(0, 8, 150, 0.3, new_sites=False)
    copies = np.tile(np.arange(len(single)), 3)
    once, thrice = evaluate(single), evaluate(replace(single.take(copies), **{unit: copies}))
    for scope in ("overall", "within_site"):
        ratio = rows(thrice, scope).eval("upper - lower") / rows(once, scope).eval("upper - lower")
        assert ratio.drop(["ici", "e90"], errors="ignore").tolist() == pytest.approx([1] * 7, abs=0.15)
    assert (thrice.sites["se"] / once.sites["se"]).median() == pytest.approx(1, abs=0.02)
    assert thrice.sites["n"][0] == (150 if unit == "row" else 450)


def test_every_interval_follows_the_level(simulate):
    narrow, wide = (evaluate(simulate(0, 6, 200, 0.5), level=level) for level in (0.8, 0.99))
    pairs = [(narrow.summary, wide.summary), (narrow.sites, wide.sites)]
    for small, large in pairs + [(table, wide.tables[name]) for name, table in narrow.tables.items()]:
        for upper in small.filter(like="upper"):
            growth = (large[upper] - large[upper.replace("upper", "lower")]) - (
                small[upper] - small[upper.replace("upper", "lower")]
            )
            assert (growth.dropna() >= 0).all()
            assert growth.max() > 0


def test_the_scale_of_a_continuous_outcome_only_scales_the_results(simulate):
    data = simulate(0, 6, 50, 1.0, kind=Continuous)
    plain = evaluate(data).summary
    for factor in (1e-6, 1e6):
        moved = replace(
            data,
            outcome=Continuous((data.y + 100) * factor),
            **{name: (getattr(data, name) + 100) * factor for name in ("prediction", "baseline")},
        )
        limits = ["estimate", "lower", "upper", "pi_lower", "pi_upper"]
        units = np.where(plain["metric"].isin(["slope", "r2_baseline"]), 1, factor)[:, None]
        ours = evaluate(moved).summary[limits].to_numpy() / units
        assert ours == pytest.approx(plain[limits].to_numpy(), rel=1e-3, abs=1e-6, nan_ok=True)


@pytest.mark.parametrize("seed", range(150))
def test_awkward_data_give_a_value_or_a_reason(seed, scored):
    rng = np.random.default_rng(seed)
    count, sites = rng.choice([1, 2, 3, 8, 40, 300]), rng.choice([1, 2, 3, 12])
    site = rng.integers(sites, size=count)
    smooth = expit(rng.normal(rng.choice([-6, 0, 3]), rng.choice([1e-8, 1, 15]), count))
    risk = [smooth, smooth.round(), smooth.round(1), np.full(count, 0.3), (site + 1) / 13][rng.integers(5)]
    y = [rng.random(count) < risk, rng.random(count) < 0.5, risk > np.median(risk), site == 0][
        rng.integers(4)
    ]
    kind = Continuous if seed % 3 == 0 else Binary
    data = scored(
        [y, risk, logit(smooth.clip(0.01, 0.99))][rng.integers(3)] if kind is Continuous else y,
        risk,
        site,
        kind,
        site_labels=[str(code) for code in range(sites + 1)],
        patient=[None, rng.integers(count // 3 + 1, size=count), site][rng.integers(3)],
        baseline=rng.random(sites)[site],
        new_sites=rng.random() < 0.7,
        fitted=rng.random() < 0.5,
    )
    result = evaluate(data)
    json.dumps(result.facts, allow_nan=False)
    assert len(result.sites) == (sites + 1) * len(kind.metrics)
    for table in (result.summary, result.sites):
        limits = table[["lower", "estimate", "upper"]]
        assert (table["note"][limits.isna().any(axis=1)] != "").all()
        assert not np.isinf(limits).any(axis=None)
        assert (limits.dropna().diff(axis=1).iloc[:, 1:] >= -1e-12).all(axis=None)
        assert not (table["upper"] <= table["lower"]).any()
        assert not (
            table.filter(like="er").select_dtypes(float).abs().max(axis=1)
            > 1e4 * (1 + table["estimate"].abs())
        ).any()
    for name, metric in kind.metrics.items():
        values = result.summary[result.summary["metric"] == name].filter(regex="estimate|lower|upper")
        assert not ((values < metric.range[0]) | (values > metric.range[1])).any(axis=None)
