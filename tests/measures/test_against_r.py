import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from sitefold.measures.evaluate import evaluate
from sitefold.measures.inference.compare import compare
from sitefold.measures.inference.meta import two_stage
from sitefold.measures.scales import IDENTITY, LOGIT
from sitefold.outcomes.continuous import Continuous


def test_site_estimates_and_standard_errors(from_r, scored):
    data = from_r["data"]
    binary = evaluate(scored(data["y"], data["p"], data["site"])).sites
    linear = evaluate(scored(data["value"], logit(data["p"]), data["site"], Continuous)).sites
    ours = pd.concat([binary, linear.assign(metric="linear_" + linear["metric"])])
    for metric in from_r["sites"][0]:
        expected = np.array([site[metric] for site in from_r["sites"]], float)
        assert ours[ours["metric"] == metric][["estimate", "se"]].to_numpy() == pytest.approx(
            expected, abs=1e-6, nan_ok=True
        )


def test_one_stage_fits_match_lme4_and_the_curve_matches_rms(from_r, scored):
    data = from_r["data"]
    summary = evaluate(scored(data["y"], data["p"], data["site"])).summary.set_index(["scope", "metric"])
    within, overall = summary.loc["within_site"], summary.loc["overall", "estimate"]
    ours = {"citl": within.estimate["citl"], "tau2": within.tau2["citl"]}
    assert ours == pytest.approx({name: from_r["within"][name] for name in ours}, abs=1e-4)
    # lme4 weighs the sites by their information alone.
    assert within.estimate["slope"] == pytest.approx(from_r["within"]["slope"], abs=0.03)
    assert overall[["ici", "e90"]].to_dict() == pytest.approx(from_r["curve"], abs=1e-6)


def test_pooling_matches_metafor(from_r):
    for case in from_r["meta"]:
        pooled = two_stage(np.array(case["value"]), np.array(case["se"]), IDENTITY, 0.95)
        for name in ("estimate", "lower", "upper", "tau2", "i2"):
            assert getattr(pooled, name) == pytest.approx(case[name], abs=1e-6), name


def test_pooling_of_aucs_matches_metamisc():
    values, errors = np.array([0.70, 0.78, 0.74, 0.83, 0.66]), np.array([0.03, 0.02, 0.04, 0.025, 0.035])
    pooled = two_stage(values, errors, LOGIT, 0.95)
    ours = pooled.estimate, pooled.lower, pooled.upper, pooled.pi_lower, pooled.pi_upper, pooled.tau2
    assert ours == pytest.approx((0.746317, 0.653157, 0.821301, 0.484199, 0.902151, 0.103016), abs=3e-6)


@pytest.mark.parametrize(
    ("level", "lower", "upper"), [(0.8, 0.8195, 1.3005), (0.95, 0.6245, 1.4955), (0.99, 0.3379, 1.7821)]
)
def test_pooling_follows_the_level(level, lower, upper):
    pooled = two_stage(np.array([0.6, 0.9, 1.0, 1.3, 1.5]), np.full(5, 0.1), IDENTITY, level)
    assert (pooled.estimate, pooled.tau2, pooled.lower, pooled.upper) == pytest.approx(
        (1.06, 0.113, lower, upper), abs=1e-4
    )
    if level == 0.95:
        assert (pooled.pi_lower, pooled.pi_upper) == pytest.approx((-0.1205, 2.2405), abs=1e-4)


def test_paired_aucs_agree_with_delongs_test(from_r, scored):
    data = from_r["data"]
    table = compare({name: scored(data["y"], data[name]) for name in ("p", "rival")}, "auc")
    assert table["difference"][0] == pytest.approx(from_r["paired"]["difference"], abs=1e-9)
    assert table["p_value"][0] == pytest.approx(from_r["paired"]["p_value"], abs=0.005)
