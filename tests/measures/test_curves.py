from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit

from sitefold.measures.curves.decisions import count_flagged
from sitefold.measures.evaluate import evaluate
from sitefold.outcomes.binary import Binary
from sitefold.outcomes.continuous import Continuous


def test_the_curve_finds_a_bend_that_the_slope_misses(scored):
    rng = np.random.default_rng(0)
    eta = rng.normal(size=40_000)
    risk = expit(eta + 0.2 * eta**2 - 0.2)
    result = evaluate(scored(rng.random(len(eta)) < risk, expit(eta), np.arange(len(eta)) % 4))
    for name, tolerance in (("calibration_curve", 0.03), ("site_calibration_curves", 0.06)):
        curve = result.tables[name].query("0.15 < predicted < 0.85")
        x = logit(curve["predicted"])
        assert curve["observed"].tolist() == pytest.approx(
            expit(x + 0.2 * x**2 - 0.2).tolist(), abs=tolerance
        )
    ici = result.summary.set_index("metric").loc["ici"]
    assert 0 < ici["lower"] < np.abs(risk - expit(eta)).mean() < ici["upper"]


def test_the_band_for_the_next_site_is_as_wide_as_sites_differ(simulate):
    result = evaluate(simulate(0, 150, 150, 0.6))
    middle = result.tables["calibration_curve"].iloc[15]
    assert logit(middle["pi_upper"]) - logit(middle["pi_lower"]) == pytest.approx(2 * 1.96 * 0.6, rel=0.15)
    assert logit(middle["upper"]) - logit(middle["lower"]) < 0.3
    assert result.facts["sites_with_curves"] == 150


def test_groups_and_bars_hold_every_row(scored):
    risks = np.repeat([0.0, 0.1, 0.5, 1.0], [50, 100, 30, 20])
    tables = evaluate(scored(np.arange(200) % 2, risks)).tables
    assert tables["calibration_groups"]["n"].tolist() == [50, 100, 30, 20]
    assert tables["distribution"][["n", "events"]].sum().tolist() == [200, 100]


def test_net_benefit_by_hand(simulate):
    data = simulate(0, 3, 200, 0.5)
    data = replace(data, prediction=data.prediction.round(1))
    tables = evaluate(data, thresholds=[0.4, 0.2]).tables
    for row in tables["decision_curve"].itertuples():
        worth = data.y - (1 - data.y) * row.threshold / (1 - row.threshold)
        gained = worth * (data.prediction >= row.threshold)
        assert (row.net_benefit, row.treat_all) == pytest.approx((gained.mean(), worth.mean()))
        assert row.gain == pytest.approx(gained.mean() - max(worth.mean(), 0))
        by_site = tables["site_decision_curves"].query("threshold == @row.threshold")
        assert by_site["net_benefit"].tolist() == pytest.approx(data.sites.mean(gained))


@pytest.mark.parametrize("patients", [60, 300])
def test_products_of_each_patients_counts(patients, simulate):
    data = simulate(0, 1, 300, patient=np.arange(300) % patients, weight=np.linspace(0, 2, 300))
    flagged, classes = data.prediction >= 0.3, (1 - data.y, data.y)
    parts = [*(each * flagged for each in classes), *classes]
    counts = np.array([np.bincount(data.patient, part * data.weight) for part in parts])
    assert count_flagged(data, np.array([0.1, 0.3])).products[1] == pytest.approx(counts @ counts.T)


@pytest.mark.parametrize(("shift_sd", "rows", "tolerance"), [(0, 25, 0.08), (1, 25, 0.1), (1, 500, 0.05)])
def test_the_share_of_useful_sites_is_not_fooled_by_noise(shift_sd, rows, tolerance, simulate):
    data, threshold = simulate(0, 400, rows, shift_sd, mean=-2.5), 0.1
    rng = np.random.default_rng(1)
    eta = rng.normal(-2.5, 1, 2000)
    worth, flagged = (
        expit(np.add.outer(rng.normal(0, shift_sd, 1000), eta)) - threshold,
        expit(eta) >= threshold,
    )
    true_share = ((worth @ flagged > 0) & (worth @ ~flagged < 0)).mean()
    row = (
        evaluate(data, thresholds=[threshold]).tables["decision_curve"].set_index("threshold").loc[threshold]
    )
    assert row["useful_share"] == pytest.approx(true_share, abs=tolerance)
    if shift_sd == 0:
        seen = (data.y - threshold) * (data.prediction >= threshold)
        assert (data.sites.total(seen) > np.maximum(data.sites.total(data.y - threshold), 0)).mean() < 0.7


@pytest.mark.parametrize("kind", [Binary, Continuous])
def test_recalibration_learns_from_many_rows_and_stays_sane_with_few(kind, simulate):
    true = simulate(0, 1, 50_000, kind=kind)
    wrong = kind.family.inverse_link((kind.family.link(true.prediction) - 0.3) / 0.7)

    def line(y, risks, slope):
        found = kind(np.array(y)).recalibration(np.array(risks), slope)
        return found.intercept, found.slope

    assert line(true.y, wrong, True) == pytest.approx((0.3, 0.7), abs=0.03)
    for y, risks in ((np.zeros(10), np.linspace(0.1, 0.3, 10)), ([0, 1], [0.2, 0.4]), ([1], [0.2])):
        assert line(y, risks, False)[1] == 1
        assert line(y, risks, True) == pytest.approx((0, 1), abs=2)
