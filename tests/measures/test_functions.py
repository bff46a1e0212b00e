import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import sitefold as sf
from sitefold.errors import InputError
from sitefold.outcomes.binary import Binary

RISKS = [0.1, 0.2, 0.3, 0.4]


def test_with_one_class_only_the_auc_is_undefined():
    with pytest.warns(sf.UndefinedMetricWarning, match="no events"):
        assert np.isnan(sf.auc([0, 0, 0, 0], RISKS))
    assert sf.brier([0, 0, 0, 0], RISKS) == pytest.approx(0.075)
    assert sf.log_loss([0, 0, 0, 0], RISKS) == pytest.approx(0.299001, abs=1e-6)
    assert sf.brier([1, 1], [0.9, 0.7]) == pytest.approx(0.05)
    assert np.isnan(Binary.metrics["auc"].badness(np.nan))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_clipping_bound_for_all_dtypes(dtype):
    with pytest.warns(sf.ClippedRiskWarning, match="1 row.*1e-15"):
        assert sf.log_loss([1, 0], np.array([0, 0.5], dtype)) == pytest.approx(17.6160, abs=1e-4)
    with pytest.warns(sf.ClippedRiskWarning):
        assert sf.log_loss([0, 1], np.array([1, 0.5], dtype)) == pytest.approx(17.6160, abs=1e-4)


def test_the_event_must_be_named_and_nothing_is_flipped():
    y, risks = ["survived", "survived", "died", "died"], [0.1, 0.3, 0.6, 0.8]
    for metric, value in ((sf.auc, 1), (sf.brier, 0.075), (sf.log_loss, 0.299001)):
        assert metric(y, risks, event="died") == pytest.approx(value, abs=1e-6)
        with pytest.raises(InputError, match="which is the event"):
            metric(y, risks)
    assert sf.auc(y, risks, event="survived") == 0
    assert sf.auc([False, False, True, True], risks) == 1
    assert sf.auc([1, 1, 2, 2], risks, event=2) == 1
    assert sf.brier(pd.Series(pd.Categorical(["no"], ["no", "yes"])), [0.1], event="yes") == pytest.approx(
        0.01
    )


def test_r2_is_against_the_training_mean():
    assert sf.r2_baseline([10, 11, 12], [9, 10, 13], baseline=2) == pytest.approx(0.987755, abs=1e-6)
    assert sf.r2_baseline([10, 11, 12], [9, 10, 13], baseline=[11, 11, 11]) == pytest.approx(-0.5)


def test_citl_is_not_the_intercept_of_the_slope_model():
    y, risks = [1] * 3 + [0] * 7 + [1] * 4 + [0] * 6, [0.2] * 10 + [0.5] * 10
    assert (sf.citl(y, risks), sf.oe(y, risks), sf.slope(y, risks)) == pytest.approx(
        (0, 1, 0.318715), abs=1e-6
    )


def test_values_match_scikit_learn():
    rng = np.random.default_rng(0)
    risks = rng.integers(1, 20, 500) / 20
    y, values = rng.random(500) < risks, risks + rng.normal(size=500)
    assert sf.auc(y, 7 * risks - 3) == pytest.approx(metrics.roc_auc_score(y, risks))
    assert sf.log_loss(y, risks) == pytest.approx(metrics.log_loss(y, risks))
    assert sf.brier_skill(y, risks, baseline=y.mean()) == pytest.approx(metrics.r2_score(y, risks))
    assert sf.rmse(values, risks) == pytest.approx(metrics.root_mean_squared_error(values, risks))
    assert sf.mae(values, risks) == pytest.approx(metrics.mean_absolute_error(values, risks))
    assert sf.slope(values, risks, continuous=True) == pytest.approx(np.polyfit(risks, values, 1)[0])
    assert sf.citl(values, risks, continuous=True) == pytest.approx((values - risks).mean())


def test_each_declares_its_direction_and_range():
    assert (sf.auc.direction, sf.auc.range) == ("higher", (0, 1))
    assert (sf.log_loss.direction, sf.log_loss.range) == ("lower", (0, np.inf))
    assert (sf.oe.direction, sf.oe.ideal) == ("ideal", 1)
    badness = Binary.metrics["oe"].badness
    assert badness(1) < badness(2) == pytest.approx(badness(0.5))


@pytest.mark.parametrize(
    ("y", "risks", "event", "message"),
    [
        ([0, 1], [10, 90], None, "divide by 100"),
        ([0, 1], [-2, 0.3], None, "-2"),
        ([0, 1], [0.1, np.nan], None, "'prediction' is missing in 1 row"),
        ([0, 1], [0.1, np.inf], None, "infinite"),
        ([0, 1], ["low", "high"], None, "must hold numbers"),
        (["a", None], [0.1, 0.2], "a", "'y' is missing"),
        (["a", np.nan], [0.1, 0.2], "a", "'y' is missing"),
        ([0, 1, 2], [0.1] * 3, 1, "two values"),
        (["a", "b"], [0.1, 0.2], "A", "not among"),
        ([0, 1], [0.1], None, "must match"),
        ([0, 1], [[0.9, 0.1], [0.2, 0.8]], None, "predict_proba"),
        ([], [], None, "shape"),
    ],
)
def test_bad_input_is_named(y, risks, event, message):
    with pytest.raises(InputError, match=message):
        sf.brier(y, risks, event=event)
