"""The vector type against NumPy, at every length of tail and at the ends of its range."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sitefold.models.kernels import lanes
from sitefold.models.kernels.columns import Columns
from sitefold.models.kernels.lanes import below, clip, counting, filled, larger, load, store, total
from sitefold.models.kernels.memory import WIDTH, padded, padded_copy

LENGTHS = [*range(1, 2 * WIDTH + 2), 255, 256, 257, 1031]


def applied(function, values):
    @numba.njit(fastmath={"contract"})
    def run(source, target, n):
        for row in range(0, n, WIDTH):
            store(target, row, function(load(source, row)))

    out = padded(1, len(values))[0]
    run(padded_copy(values), out, len(values))
    return out[: len(values)]


def test_exp_is_exact_to_rounding_over_its_whole_range():
    halves = np.log(2) * (np.arange(-1009, 1009) + 0.5)  # where the reduced argument is largest
    x = np.concatenate([np.linspace(-700, 700, 20_001), halves, [0, -0.0, 5e-324, 1e-17, -1e-17]])
    assert_allclose(applied(lanes.exp, x), np.exp(x), rtol=1e-15)


def test_log_is_exact_to_rounding_for_every_normal_number():
    limits, steps = np.finfo(float), np.arange(-40, 41) * 2.0**-52
    ends = [limits.tiny, limits.max, *(1 + steps), *(np.sqrt(2) + steps), *(np.sqrt(0.5) + steps)]
    x = np.concatenate([np.geomspace(1e-307, 1e308, 20_001), np.linspace(0.5, 2, 2001), ends])
    assert_allclose(applied(lanes.log, x), np.log(x), rtol=1e-15)


@pytest.mark.parametrize(
    ("ours", "numpys"),
    [
        (lambda x: (3 - x) / 4 * x + 1, lambda x: (3 - x) / 4 * x + 1),
        (lambda x: clip(x, 700.0), lambda x: np.clip(x, -700, 700)),
        (lambda x: larger(x, 0.5), lambda x: np.maximum(x, 0.5)),
        (lambda x: below(x, 0.5), lambda x: x < 0.5),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_arithmetic_follows_numpy_through_infinities_and_nan(ours, numpys):
    x = np.array([-np.inf, -1e308, -701, -2, -0.0, 5e-324, 0.5, 700, 1e308, np.inf, np.nan])
    assert_array_equal(applied(numba.njit(ours), x), numpys(x))


@numba.njit
def masked_sum(values, flags, n):
    running = filled(0.0)
    for row in range(0, n, WIDTH):
        running += load(values, row) * load(flags, row) * below(counting(row), n)
    return total(running)


@pytest.mark.parametrize("n", LENGTHS)
def test_a_tail_mask_keeps_out_what_lies_past_the_end(n):
    values, flags = np.arange(1.0, n + WIDTH + 1), np.arange(n + WIDTH) % 3 > 0
    assert masked_sum(values, flags, n) == values[:n] @ flags[:n]


@pytest.mark.parametrize("n", LENGTHS)
@pytest.mark.parametrize("width", [1, 4, 7])
def test_products_of_columns_match_numpy(n, width):
    rng, block = np.random.default_rng(n), padded(width, n)
    X = rng.normal(size=(n, width)) * np.geomspace(1e-100, 1e100, width)
    block[:, :n] = X.T
    columns, weights, coef = Columns.of(block, n), rng.random(n), 1 / np.abs(X).max(axis=0)
    assert_allclose(columns.times(coef), X @ coef, atol=1e-13)
    assert_allclose(columns.dot(padded_copy(weights)) * coef, weights @ X * coef, atol=1e-12)
    scale = np.outer(coef, coef)
    assert_allclose(columns.gram(padded_copy(weights)) * scale, (X.T * weights) @ X * scale, atol=1e-12)
