"""The parts of multiple imputation, against outside references and exact answers."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from sitefold.features.encoder import Encoder
from sitefold.features.formula import parse_formula
from sitefold.headcount import Headcount
from sitefold.imputation.bands import MOST_BANDS, Bands, learn_bands
from sitefold.imputation.gap_model import BandEquation, GapColumn, GapModel
from sitefold.imputation.multilevel import Tier
from sitefold.imputation.ordinal import Division, Ordinal
from sitefold.models.rubin import rubin
from sitefold.study.rows import Predictors

REFERENCE = Path(__file__).parents[1] / "reference"


@pytest.mark.parametrize("case", json.loads((REFERENCE / "rubin.json").read_text()))
def test_rubins_rules_match_mice(case):
    pooled = rubin(np.array(case["estimates"]), np.array(case["variances"]), case["complete_df"])
    np.testing.assert_allclose(pooled, [case["total"], case["df"], case["fmi"]], rtol=1e-6)


def graded(n=3000):
    """Made without a random generator, so that ordinal.R has the same rows."""
    i = np.arange(1, n + 1)
    x = np.array([np.sin(i), (i % 3 == 0)], np.float32)
    noise = (i * 0.6180339887) % 1
    return x, x[0] - 0.7 * x[1] + np.log(noise / (1 - noise))


def settled(x, latent, nesting=()):
    band = np.digitize(latent, [-1.5, 0, 0.4, 2]).astype(np.int16)
    equation = Ordinal(
        Division(0, 4), band, x, np.arange(2), nesting, np.ones(len(band), bool), np.random.default_rng(0)
    )
    for _ in range(12):
        equation.refit(band)
    return equation, band


def test_an_equation_matches_polr_and_its_draws_have_that_variance():
    expected = json.loads((REFERENCE / "ordinal.json").read_text())
    equation, band = settled(*graded())
    np.testing.assert_allclose(equation.best.shared, expected["estimates"], atol=1e-3)
    np.testing.assert_allclose(np.sqrt(equation.variances.shared), expected["se"], rtol=2e-3)
    draws = [(equation.refit(band), equation.drawn.shared)[1] for _ in range(300)]
    np.testing.assert_allclose(np.std(draws, axis=0), expected["se"], rtol=0.15)


def test_nested_effects_are_told_apart():
    (x, latent), rng = graded(12_000), np.random.default_rng(1)
    codes = {"site": np.arange(12_000) // 200, "patient": np.arange(12_000) // 10}
    nesting = [
        Tier(name, each, np.flatnonzero(np.diff(each, prepend=-1)), np.ones(each[-1] + 1, bool))
        for name, each in codes.items()
    ]
    effects = [rng.normal(0, sd, each[-1] + 1) for sd, each in zip((0.6, 1.2), codes.values(), strict=True)]
    latent = x[0] + rng.logistic(size=12_000) + effects[0][codes["site"]] + effects[1][codes["patient"]]
    equation, band = settled(x, latent, nesting)
    for _ in range(20):
        equation.refit(band), equation.remember()
    np.testing.assert_allclose(equation.mean_sds, [0.6, 1.2], rtol=0.2)
    np.testing.assert_allclose(equation.mean.shared[-2:], [1, 0], atol=0.1)


@pytest.mark.parametrize("seed", range(30))
def test_every_band_has_enough_patients_and_no_ones_own_value(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([12, 60, 700]))
    values = [rng.lognormal(size=n), rng.poisson(2, n) * 1.0, rng.normal(size=n).clip(0)][seed % 3]
    values[rng.random(n) < 0.2] = np.nan
    predictors, headcount = Predictors({"x": values}, {}, np.arange(n)), Headcount(5, rng.integers(n, size=n))
    encoding = Encoder(parse_formula("x"), predictors, headcount).whole
    bands, band = learn_bands("x", predictors, np.ones(n, bool), encoding, headcount)
    assert ((band < 0) == np.isnan(values)).all()
    assert 1 <= len(bands) <= MOST_BANDS
    assert np.all(np.diff(bands.values) > 0)
    assert bands.scores @ np.array(bands.shares) == pytest.approx(0, abs=1e-9)
    if len(bands) > 1:
        assert headcount.patients(band.astype(np.intp), len(bands)).min() >= 5
        assert all(np.count_nonzero(values == value) not in (1, 2) for value in bands.values if value % 1)


@pytest.mark.parametrize("link", [-2.0, 0.0, 1.0, 3.0])
def test_the_walk_over_several_gaps_finds_their_joint_distribution(link):
    """Three yes-or-no columns whose equations are those of one Ising model."""
    names, own = "abc", np.array([-0.8, 0.3, -0.2])
    bands = [Bands(name, (0.0, 1.0), (), (0.5, 0.5), True) for name in names]
    score, coupling = bands[0].scores[0, 1], link * np.array([[0, 1, 0.3], [1, 0, -0.4], [0.3, -0.4, 0]])
    equations = [BandEquation((-own[j],), (0, 1, 2), tuple(coupling[j] / (2 * score))) for j in range(3)]
    model = GapModel(
        tuple(GapColumn(each, (equation,)) for each, equation in zip(bands, equations, strict=True))
    )
    rows = Predictors({name: np.array([np.nan]) for name in names}, {}, np.arange(1))
    (cases,) = model.cases(rows, None)
    states = np.array(np.meshgrid(*[[0, 1]] * 3)).reshape(3, -1).T
    chances = np.exp(states @ own + ((states - 0.5) @ coupling * (states - 0.5)).sum(axis=1) / 2)
    slopes = np.array([1.0, 0.7, -0.5])
    walked = expit(
        sum(slope * cases.predictors.numbers[name] for slope, name in zip(slopes, names, strict=True)) - 1
    )
    assert walked.mean() == pytest.approx(chances @ expit(states @ slopes - 1) / chances.sum(), abs=0.006)
