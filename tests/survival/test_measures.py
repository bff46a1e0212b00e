from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sitefold.measures.evaluate import evaluate
from sitefold.measures.scored import Scored
from sitefold.models.sample import Sample
from sitefold.models.survival.cox import fit_cox
from sitefold.outcomes.binary import Binary
from sitefold.outcomes.time_to_event import TimeToEvent


def scored_of(data, risk=None, horizon=5.0, by_site=True):
    outcome = TimeToEvent(data.status, data.time, horizon)
    site = {"site": data.site, "site_labels": data.labels} if by_site else {}
    risk = data.risk if risk is None else risk
    return Scored(outcome, risk, np.full(len(risk), outcome.baseline()), **site)


def plain(time, status, risk, horizon):
    return Scored(TimeToEvent(status, time, horizon), risk, np.full(len(time), 0.5))


def rounded_risks(real):
    train = real.train
    fit = fit_cox(Sample(train.X, train.status, follow_up=train.time), horizon=real.r["horizon"])
    return np.minimum(fit.response.marginal(fit.linear_predictor(real.test.X)).round(2), 0.99)


def summary_of(scored):
    return evaluate(scored).summary.set_index(["scope", "metric"])


def test_an_event_tied_with_a_censoring_follows_riskregression():
    scored = plain(
        [1, 2, 2, 3, 3, 4, 5, 6], [1, 1, 0, 1, 0, 0, 1, 0], [0.8, 0.4, 0.5, 0.6, 0.3, 0.5, 0.2, 0.1], 3.5
    )
    assert TimeToEvent.metrics["brier"].value(scored) == pytest.approx(0.134, abs=1e-6)
    assert TimeToEvent.metrics["auc"].value(scored) == pytest.approx(0.895833, abs=1e-6)


def test_values_and_standard_errors_match_r(real):
    scored, r = (
        scored_of(real.test, rounded_risks(real), real.r["horizon"], by_site=False),
        real.r["measures"],
    )
    for name, metric in TimeToEvent.metrics.items():
        estimates = metric.estimate(scored, scored.whole)
        assert estimates.value[0] == pytest.approx(r[name], abs=1e-7), name
        if name + "_se" in r:
            assert np.linalg.norm(estimates.influence) == pytest.approx(r[name + "_se"], rel=0.005), name


def test_site_values_and_standard_errors_match_r(real):
    sites = evaluate(scored_of(real.test, rounded_risks(real), real.r["horizon"])).sites
    sites = sites.set_index(["site", "metric"])
    for site, r in real.r["sites"].items():
        ours = sites.loc[site]
        # R takes the baseline of a site's skill from that site's own outcomes.
        names = [name for name in TimeToEvent.metrics if name != "brier_skill" and abs(r[name]) < 20]
        assert_allclose(ours.estimate[names], [r[name] for name in names], atol=1e-6)
        assert ours.se["brier"] == pytest.approx(r["brier_se"], rel=0.05)
        # Ours allows for few events, as DeLong's does.
        assert np.isnan(ours.se["auc"]) or 0.99 < ours.se["auc"] / r["auc_se"] < 1.42


@pytest.mark.parametrize("name", TimeToEvent.metrics)
@pytest.mark.parametrize("ties", [False, True])
def test_influence_is_the_effect_of_one_more_copy_of_a_row(simulate, name, ties):
    data = simulate(1, sites=3, size=60, ties=ties)
    scored, metric, copies = (
        scored_of(data, data.risk.round(1).clip(0.05, 0.95)),
        TimeToEvent.metrics[name],
        100,
    )
    influence = metric.estimate(scored, scored.whole).influence
    many = np.tile(np.arange(len(scored)), copies)
    before = metric.value(scored.take(many))
    change = [(metric.value(scored.take(np.append(many, row))) - before) * copies for row in range(12)]
    assert_allclose(change, influence[:12], atol=2e-3 * np.abs(influence).max())


def test_concordance_counts_every_pair(simulate):
    data = simulate(2, sites=3, ties=True)
    risk, scored = data.risk.round(1), scored_of(data, data.risk.round(1))
    estimates = TimeToEvent.metrics["harrell_c"].estimate(scored, scored.sites)
    case = (data.status == 1) & (data.time <= 5)
    outlasts = (data.time > data.time[:, None]) | ((data.time == data.time[:, None]) & ~case)
    wins = (np.sign(risk[:, None] - risk) + 1) / 2
    for site in range(3):
        pairs = outlasts & np.outer(case & (data.site == site), data.site == site)
        assert (estimates.value[site], estimates.pairs[site]) == (
            pytest.approx(wins[pairs].mean()),
            pairs.sum(),
        )


@pytest.mark.parametrize("end", [5.0, 6.0])
def test_without_censoring_before_the_horizon_the_measures_are_the_binary_ones(simulate, end):
    data = simulate(3)
    event = (data.status == 1) & (data.time <= 5)
    data.time, data.status = np.where(event, data.time, end), event * 1.0
    scored = scored_of(data)
    for name, metric in Binary.metrics.items():
        assert TimeToEvent.metrics[name].value(scored) == pytest.approx(metric.value(scored), abs=1e-7)


def test_the_order_of_rows_does_not_matter(simulate):
    scored = scored_of(simulate(4, sites=30, size=10, ties=True))
    shuffled = scored.take(np.random.default_rng(0).permutation(len(scored)))
    numbers = ["estimate", "lower", "upper"]
    assert_allclose(summary_of(shuffled)[numbers], summary_of(scored)[numbers], atol=1e-6)


@pytest.mark.parametrize("last_is_event", [False, True])
def test_a_site_with_short_follow_up_stays_in_the_table_and_out_of_the_whole(simulate, last_is_event):
    data = simulate(5, sites=4, size=200, variance=0.1)
    short = data.site == 2
    data.status[short & (data.time > 2)] = 0
    data.time[short] = np.minimum(data.time[short], 2)
    if last_is_event:
        row = np.flatnonzero(short)[0]
        data.time[row], data.status[row] = 2.5, 1
    scored = scored_of(data)
    evaluation = evaluate(scored)
    rows = evaluation.sites[evaluation.sites.site == "site 2"]
    assert len(rows) == len(TimeToEvent.metrics)
    assert rows.estimate.isna().all()
    assert set(rows.note) == {"follow-up ends before the horizon"}
    assert set(rows.n) == {200}
    assert "without 200 rows of 1 site whose follow-up ends" in summary_of(scored).note["overall", "oe"]
    numbers = ["estimate", "lower", "upper"]
    assert_allclose(
        summary_of(scored)[numbers], summary_of(scored.take(~short))[numbers], rtol=0.01, atol=1e-3
    )


def test_tiny_sites_leave_the_observed_risk_unbiased(simulate):
    scored = scored_of(simulate(6, sites=4000, size=2, variance=0), horizon=5.0)
    assert TimeToEvent.metrics["oe"].value(scored) == pytest.approx(
        TimeToEvent.metrics["oe"].value(replace(scored, site=None))
    )
    assert TimeToEvent.metrics["oe"].value(scored) == pytest.approx(1, abs=0.03)


def test_a_horizon_beyond_all_follow_up_gives_reasons(simulate):
    summary = summary_of(scored_of(simulate(7), horizon=50.0))
    assert summary.estimate.isna().all()
    assert (
        summary.loc["overall"]
        .note[list(TimeToEvent.metrics)]
        .str.contains("follow-up ends before the horizon")
        .all()
    )


def test_the_baseline_is_the_kaplan_meier_risk(simulate):
    data = simulate(8, ties=True)
    curve = stats.ecdf(stats.CensoredData.right_censored(data.time, data.status == 0)).cdf
    assert TimeToEvent(data.status, data.time, 5.0).baseline() == pytest.approx(curve.evaluate(5))
    assert np.isnan(TimeToEvent(data.status, data.time, 50.0).baseline())


def test_a_site_where_nearly_all_had_the_event_stays_in_the_whole(simulate):
    data = simulate(9, sites=3, size=200, variance=0)
    data.time[data.site == 0] /= 5
    data.status[data.site == 0] = np.arange(200) > 4
    evaluation = evaluate(scored_of(data))
    assert evaluation.facts["short_follow_up_rows"] == 0
    assert evaluation.sites.query("site == 'site 0'").estimate.isna().all()
    assert TimeToEvent.metrics["oe"].value(scored_of(data)) > 1.3


def test_calibration_within_tiny_sites_is_that_of_the_uncensored_outcomes():
    rng = np.random.default_rng(10)
    site = np.repeat(np.arange(5000), 10)
    hazard = 0.06 * np.exp(0.8 * rng.normal(size=len(site)))
    event = rng.exponential(size=len(site)) / (hazard * rng.gamma(2, 0.5, 5000)[site])
    end, risk = rng.uniform(0, 13, len(site)), 1 - (1 + 2.5 * hazard) ** -2
    censored = Scored(TimeToEvent(event <= end, np.minimum(event, end), 5.0), risk, risk, site)
    complete = Scored(Binary(event <= 5), risk, risk, site)
    for name in ("citl", "slope"):
        truth = Binary.metrics[name].within(complete).centre
        assert TimeToEvent.metrics[name].within(censored).centre == pytest.approx(truth, abs=0.05)
