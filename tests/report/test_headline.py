import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import sitefold as sf
from sitefold.models.response import LogisticResponse
from sitefold.report.cautions import cautions
from sitefold.report.headline import findings_words
from sitefold.report.verdicts import answers
from sitefold.report.view import View


def sites(count, size, sigma=0.0, mean=-2.0, seed=0):
    """Outcomes with their true marginal risk, and the risk with the site's effect set to zero."""
    rng = np.random.default_rng(seed)
    site, eta = np.repeat(np.arange(count), size), rng.normal(mean, 1, count * size)
    y = rng.binomial(1, expit(eta + rng.normal(0, sigma, count)[site]))
    return pd.DataFrame(
        {"site": site, "y": y, "marginal": LogisticResponse(sigma).marginal(eta), "zero": expit(eta)}
    )


def view_of(frame, predictions):
    return View(sf.score(sf.Study(frame, outcome="y", site="site"), predictions)._results)


def test_a_calibrated_model_on_200_small_sites_is_called_calibrated():
    ranking, calibration, _ = answers(view_of(sites(200, 25, mean=-2.8), "marginal"))
    assert ranking.verdict == "Yes, moderately well"
    assert calibration.verdict == "Yes, it is calibrated"


def test_marginal_risks_at_icc_03_are_called_calibrated_and_preferred_to_a_zero_effect():
    frame = sites(200, 200, sigma=np.sqrt(0.3 / 0.7 * np.pi**2 / 3), mean=-2.5)
    marginal, zero = view_of(frame, ["marginal", "zero"]), view_of(frame, ["zero", "marginal"])
    assert answers(marginal)[1].verdict == "Yes, it is calibrated"
    assert "even a correct model would show" in answers(marginal)[2].text
    assert answers(zero)[1].verdict.startswith("No: too low")
    for view in (marginal, zero):
        assert "log loss differs by 0.006" in findings_words(view)[1]
        assert "marginal is the better calibrated" in findings_words(view)[1]


@pytest.mark.parametrize(
    ("shift", "stretch", "verdict"),
    [
        (0.6, 1, "No: too high"),
        (-0.6, 1, "No: too low"),
        (0, 1.6, "No: too extreme"),
        (0, 0.6, "No: too narrow in range"),
    ],
)
def test_each_kind_of_miscalibration_is_named(shift, stretch, verdict):
    frame = sites(40, 200, mean=0)
    frame["risk"] = expit(shift + stretch * logit(frame["marginal"]))
    assert answers(view_of(frame, "risk"))[1].verdict == verdict


def test_reversed_risks_are_worse_than_chance():
    frame = sites(20, 100).eval("risk = 1 - marginal")
    ranking, calibration, _ = answers(view_of(frame, "risk"))
    assert ranking.verdict == "Worse than chance"
    assert "too extreme" not in calibration.verdict


def test_little_data_earns_no_claim_even_for_the_true_model():
    view = view_of(sites(4, 20, mean=-1), "marginal")
    assert {answer.tone for answer in answers(view)[1:]} == {"unsure"}
    assert any("only 4 sites" in note for note in cautions(view))
    assert any("events, so every estimate is rough" in note for note in cautions(view))


def test_without_sites_nothing_is_claimed_for_another_site(results):
    assert answers(View(results("no-site")._results))[2].verdict == "These data cannot say"
    assert answers(View(results("two-sites")._results))[2].verdict == "These data cannot say"


def test_a_doubtful_assumption_comes_with_its_remedy():
    frame = sites(60, 60, sigma=0.3)
    frame["x"] = logit(frame["zero"]) + frame["site"] % 2 * 3
    study = sf.Study(frame, outcome="y", site="site")
    for added in (False, True):
        result = sf.validate(study, "x", model="random-intercept", folds=3, add_means=added)
        assert any("--add-means" in note for note in cautions(View(result._results))) != added
