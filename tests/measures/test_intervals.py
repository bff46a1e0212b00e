import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from sitefold.measures.inference.compare import compare
from sitefold.measures.inference.intervals import by_sites, overall_uncertainty, training_noise
from sitefold.measures.inference.scopes import measure
from sitefold.measures.inference.spread import Spread
from sitefold.measures.inference.within import next_site_half_width
from sitefold.measures.metric import SiteEffects, by_name
from sitefold.outcomes.binary import Binary
from sitefold.outcomes.continuous import Continuous


@pytest.mark.parametrize(
    "metric", [*Binary.metrics.values(), *Continuous.metrics.values()], ids=lambda m: m.name
)
def test_influence_values_predict_leaving_a_row_out(metric, simulate):
    data = simulate(0, 2, 1500, 0.5)
    estimates = metric.estimate(data, data.sites)
    assert data.sites.total(estimates.influence) == pytest.approx([0, 0], abs=1e-8)
    for row in (int(data.y.argmax()), int(data.y.argmin())):
        rest = data.take(np.arange(len(data)) != row)
        change = estimates.value - metric.estimate(rest, rest.sites).value
        assert change == pytest.approx([estimates.influence[row], 0], rel=0.05, abs=1e-8)


@pytest.mark.parametrize("count", [2, 3, 5, 40])
def test_equal_large_sites_get_the_t_interval(count):
    values, tiny, equal = np.linspace(0, 1, count), np.full(count, 1e-10), np.full(count, 1 / count)
    half_width = stats.t.ppf(0.975, count - 1) * stats.sem(values)
    spread = Spread.of(values, tiny)
    uncertainty = by_sites(values, tiny, equal, spread)
    assert uncertainty.half_width(0.95) == pytest.approx(half_width, rel=0.005)
    assert 2 * uncertainty.tail(half_width) == pytest.approx(0.05, rel=0.01)
    effects = SiteEffects(0.5, values.var(ddof=1), values, tiny, equal, spread)
    assert next_site_half_width(effects, 0.95, 0) == pytest.approx(half_width * np.sqrt(count + 1), rel=0.005)


def test_a_dominant_site_is_covered_without_a_useless_interval():
    rng, share = np.random.default_rng(0), np.append(0.5, np.full(40, 0.5 / 40))
    variance = 0.01 / share
    values = rng.normal(0, np.sqrt(1 + variance), (2000, 41))
    variances = np.tile(variance, (2000, 1))
    half_width = by_sites(values, variances, share, Spread.of(values, variances)).half_width(0.95)
    assert (np.abs(values @ share) < half_width).mean() > 0.94
    assert half_width.mean() < 1.2 * 1.96 * (values @ share).std()


def test_patients_who_cross_sites_widen_the_interval(scored):
    patient = np.tile(np.arange(40), 30)
    influence = np.random.default_rng(0).normal(size=40)[patient]
    influence = (influence - influence.mean()) / 1200
    data = scored(influence, influence, np.repeat(np.arange(30), 40), patient=patient)
    assert overall_uncertainty(data, influence, None).half_width(0.95) > 1.96 * stats.sem(
        1200 * influence[:40]
    )


def test_training_noise_cancels_in_k_fold_but_not_over_time():
    rows, everyone = np.arange(100), np.ones(100, bool)
    assert training_noise(
        [(rows % 5 != k, rows[rows % 5 == k]) for k in range(5)], everyone
    ) == pytest.approx(0)
    assert training_noise([(rows < 50, rows[50:])], everyone) == pytest.approx(1.5)


def test_a_site_without_events_still_gets_an_open_interval(simulate):
    data = simulate(0, 30, 25, mean=-3.5)
    sites = measure(Binary.metrics["oe"], data, 0.95).sites
    empty = data.sites.total(data.y) == 0
    assert empty.any()
    assert (sites["lower"][empty] == 0).all()
    assert (sites["upper"][empty] > 1).all()


def test_comparison_is_paired_and_led_by_the_primary_metric(simulate):
    good = simulate(0, 20, 200, 1.0)
    noisy = replace(good, prediction=expit(good.logit + np.random.default_rng(1).normal(0, 0.5, len(good))))
    table = compare({"good": good, "noisy": noisy, "same": good}, "brier")
    first, brier = table.iloc[0], Binary.metrics["brier"]
    assert (first["model"], first["reference"], first["metric"]) == ("noisy", "good", "brier")
    assert first["difference"] == pytest.approx(brier.value(noisy) - brier.value(good))
    own = measure(brier, good, 0.95).scopes["overall"]
    assert 0 < first["lower"] < first["upper"] < (own.upper - own.lower) / 2
    assert set(table[table["scope"] == "within_site"]["metric"]) == {
        "auc",
        "brier",
        "brier_skill",
        "log_loss",
    }
    assert table[table["model"] == "same"]["note"].str.contains("do not differ").all()


class OnlyRmse(Continuous):
    metrics = by_name(Continuous.metrics["rmse"])


def test_one_useless_predictor_is_rarely_called_a_difference(scored):
    rng, rejected = np.random.default_rng(0), {True: 0, False: 0}
    for _ in range(200):
        y, x = rng.normal(size=(2, 400))
        left_out = x * (x @ y - x * y) / (x @ x - x * x)
        for fitted in rejected:
            models = {
                name: scored(y, values, kind=OnlyRmse, fitted=fitted)
                for name, values in (("without", 0 * x), ("with", left_out))
            }
            rejected[fitted] += compare(models, "rmse")["p_value"][0] < 0.05
    assert rejected[True] <= 14
    assert rejected[False] > 40


def test_the_coverage_study_runs_and_finds_no_gross_shortfall():
    script = Path(__file__).parents[2] / "simulations" / "coverage.py"
    command = [sys.executable, script, "5-sites", "--runs", "20", "--jobs", "1"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    overview = [line.split(" | ") for line in done.stdout.splitlines() if line.startswith("| 5-")]
    assert len(overview) == 2, done.stderr
    assert min(float(cells[4].split(" to ")[0]) for cells in overview) >= 75
