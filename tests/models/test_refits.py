"""A masked, warm-started fit equals a cold fit to a copy of its rows, whatever the other rows hold."""

import pickle

import numpy as np
import pytest
from awkward import awkward_data
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from sitefold.compiled import threads
from sitefold.models.glm.firth import fit_firth
from sitefold.models.glm.gee import fit_gee_linear, fit_gee_logistic
from sitefold.models.glm.linear import fit_linear
from sitefold.models.glm.logistic import fit_logistic
from sitefold.models.mixed.linear_mixed import fit_linear_mixed
from sitefold.models.mixed.random_intercept import fit_random_intercept
from sitefold.models.sample import Sample

pytestmark = pytest.mark.parametrize(
    "fit_model",
    [
        fit_logistic,
        fit_firth,
        fit_random_intercept,
        fit_gee_logistic,
        fit_linear,
        fit_linear_mixed,
        fit_gee_linear,
    ],
)


def sites(rows=3000, count=30):
    rng = np.random.default_rng(3)
    X, groups = rng.normal(size=(rows, 4)), rng.integers(count, size=rows)
    y = rng.random(rows) < expit(X[:, 0] - 1 + rng.normal(size=count)[groups])
    return X, y.astype(float), groups


def assert_same_as_cold(fit_model, sample, rows, start):
    X, y, groups = sample.X, sample.y, sample.groups
    warm = fit_model(sample, rows=rows, start=start, inference=False)
    cold = fit_model(Sample(X[rows], y[rows], groups[rows]), inference=False)
    assert (warm.aliased, warm.separating, warm.notes) == (cold.aliased, cold.separating, cold.notes)
    risks = [fit.response.marginal(fit.linear_predictor(X)) for fit in (warm, cold)]
    assert_allclose(*risks, rtol=1e-8, atol=2e-8)
    return warm


@pytest.mark.parametrize("seed", range(30))
def test_awkward_data(fit_model, seed):
    X, y, groups = awkward_data(seed, largest=5000)
    sample = Sample(np.asfortranarray(X), y, groups)
    start = fit_model(sample)
    for rows in (groups != 1, np.arange(len(y)) % 10 != 3):
        assert_same_as_cold(fit_model, sample, rows, start)


def test_separation_or_aliasing_in_one_fold_only(fit_model):
    X, y, groups = sites()
    X[:, 1] = (groups == 0) * X[:, 1]
    X[:, 2] = ((y == 0) | (groups == 1)) & (np.arange(len(y)) % 7 == 0)
    sample = Sample(X, y, groups)
    start = fit_model(sample)
    assert (start.aliased, start.separating) == ((), ())
    assert assert_same_as_cold(fit_model, sample, groups != 0, start).aliased == (1,)
    fit = assert_same_as_cold(fit_model, sample, groups != 1, start)
    assert fit.separating == ((2,) if fit.response.family == "logistic" else ())


@pytest.mark.parametrize("two_valued", [True, False])
def test_separation_in_all_rows(fit_model, two_valued):
    X, y, groups = sites()
    X[:, 2] = (y == 0) * (np.arange(len(y)) % 50 == 0) * (1 if two_valued else np.abs(X[:, 2]))
    sample = Sample(X, y, groups)
    for site in range(3):
        assert_same_as_cold(fit_model, sample, groups != site, fit_model(sample))


def test_a_variant_with_other_columns(fit_model):
    X, y, groups = sites()
    sample = Sample(X, y, groups)
    start = fit_model(sample)
    for values in (X[:, 0] + (X[:, 0] > 2), X[:, 0] ** 3, np.ones(len(y))):
        assert_same_as_cold(fit_model, sample.with_columns({0: values}), groups != 0, start)
    assert_array_equal(fit_model(sample).coef, start.coef)


def test_wild_values_in_masked_rows_do_not_matter(fit_model):
    X, y, groups = sites()
    rows = groups != 0
    expected = fit_model(Sample(X[rows], y[rows], groups[rows]))
    X[~rows], y[~rows] = 1e9 * X[~rows], 1
    sample = Sample(X, y, groups)
    fit = fit_model(sample, rows=rows, start=fit_model(sample))
    assert_allclose(fit.table("abcd").iloc[:, 1:], expected.table("abcd").iloc[:, 1:], atol=1e-6)


def test_a_pickled_sample_and_start_work_elsewhere(fit_model):
    sample = Sample(*sites())
    sample, start = pickle.loads(pickle.dumps((sample, fit_model(sample))))
    assert_same_as_cold(fit_model, sample, sample.groups != 0, start)


def test_threads_change_no_digit(fit_model):
    X, y, groups = sites(80_000)
    with threads(1):
        alone = fit_model(Sample(X, y, groups))
    shared = fit_model(Sample(np.asfortranarray(X), y, groups))
    assert_array_equal(shared.coef, alone.coef)
    assert_array_equal(shared.covariance, alone.covariance)
