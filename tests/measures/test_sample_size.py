"""The check values are those of R's pmsampsize 1.1.3."""

import math

import numpy as np
import pytest
from scipy.special import expit, ndtri

from sitefold.errors import InputError
from sitefold.outcomes.sample_size import sample_size


def test_binary_matches_pmsampsize():
    size = sample_size(parameters=24, prevalence=0.174, r2=0.288)
    assert list(size.criteria["rows"]) == [623, 662, 221]
    assert (size.kind, size.rows, size.events) == ("binary", 662, 116)
    assert "lower bound" in str(size)


def test_time_to_event_matches_pmsampsize():
    size = sample_size(parameters=30, rate=0.065, follow_up=2.07, r2=0.051, horizon=2)
    assert list(size.criteria["rows"][:2]) == [5143, 1039]
    assert (size.kind, size.rows, size.events) == ("time-to-event", 5143, 692)


def test_continuous_matches_pmsampsize():
    size = sample_size(parameters=25, mean=1.9, sd=0.6, r2=0.2)
    assert list(size.criteria["rows"][:3]) == [918, 401, 259]
    assert (size.kind, size.rows, size.events) == ("continuous", 918, None)


def test_the_mean_can_be_the_hardest_criterion():
    # pmsampsize stops its search after one step here, at 240.
    assert sample_size(parameters=5, mean=1, sd=5, r2=0.7).rows == 2884
    assert sample_size(parameters=5, mean=-1, sd=5, r2=0.7).rows == 2884
    assert sample_size(parameters=5, mean=0, sd=5, r2=0.7).rows == 239


def test_risk_by_the_horizon_is_as_precise_as_promised():
    rate, horizon = 0.3, 2
    follow_up = -math.expm1(-rate * horizon) / rate
    rows = sample_size(parameters=1, rate=rate, follow_up=follow_up, horizon=horizon, r2=0.3).rows
    times = np.random.default_rng(0).exponential(1 / rate, (4000, rows))
    rates = (times <= horizon).sum(axis=1) / np.minimum(times, horizon).sum(axis=1)
    assert 0.94 < np.mean(abs(np.exp(-rates * horizon) - math.exp(-rate * horizon)) <= 0.05) < 0.975


def test_r2_of_an_auc_is_that_of_the_true_model():
    assert sample_size(parameters=1, prevalence=0.174, auc=0.89).r2 == pytest.approx(0.29095, abs=1e-5)
    rng = np.random.default_rng(0)
    y = rng.random(400_000) < 0.3
    apart = math.sqrt(2) * ndtri(0.7)
    risk = expit(math.log(3 / 7) + apart * (rng.normal(size=len(y)) + apart * y) - apart**2 / 2)
    gain = np.log(np.where(y, risk / 0.3, (1 - risk) / 0.7)).mean()
    assert sample_size(parameters=1, prevalence=0.3, auc=0.7).r2 == pytest.approx(
        -math.expm1(-2 * gain), abs=3e-3
    )


@pytest.mark.parametrize("outcome", [{"prevalence": 0.1}, {"sd": 2}, {"rate": 0.1, "follow_up": 3}])
def test_more_parameters_and_weaker_models_need_more_rows(outcome):
    rows = [sample_size(parameters=number, **outcome).rows for number in range(1, 60)]
    assert rows == sorted(rows)
    default = sample_size(parameters=20, **outcome)
    assert "15%" in default.note
    assert sample_size(parameters=20, r2=1.5 * default.r2, **outcome).rows < default.rows


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "Describe the outcome"),
        ({"rate": 0.1}, "--follow-up"),
        ({"prevalence": 17}, "--prevalence .* cannot be 17.*less than 1"),
        ({"prevalence": math.nan}, "--prevalence"),
        ({"prevalence": 0.1, "auc": 0.5}, "--auc .* greater than 0.5"),
        ({"prevalence": 0.1, "auc": 0.7, "r2": 0.1}, "not both"),
        ({"prevalence": 0.01, "r2": 0.3}, "Nagelkerke"),
        ({"prevalence": 0.1, "sd": 1}, "binary outcome does not take --sd"),
        ({"rate": 0.1, "follow_up": 365}, "same unit of time"),
        ({"sd": 1, "parameters": 0}, "--parameters"),
    ],
)
def test_refusals(given, message):
    with pytest.raises(InputError, match=message):
        sample_size(**{"parameters": 5, **given})
