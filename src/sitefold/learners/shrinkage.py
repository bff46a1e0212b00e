"""Uniform shrinkage of a regression, by the calibration slope on inner folds that follow the target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import gammainc

from sitefold.arrays import Floats, Ints
from sitefold.learners.frame import ModelFrame
from sitefold.learners.learner import Learner, Trained
from sitefold.learners.regressions import TrainedRegression
from sitefold.learners.training import Rules
from sitefold.models.fit import Fit
from sitefold.notes.note import Note
from sitefold.outcomes.methods import Fitter

_LEAST_SLOPE = -0.5


@dataclass(frozen=True, kw_only=True)
class TrainedShrunk(TrainedRegression):
    unshrunk: TrainedRegression | None = None

    def tables(self) -> dict[str, pd.DataFrame]:
        """Shrunken coefficients have no intervals, so the plain ones stand beside them."""
        assert self.unshrunk is not None
        tables, plain = super().tables(), self.unshrunk.tables()
        beside = {f"unshrunk_{name}": plain["coefficients"][name] for name in ("estimate", "lower", "upper")}
        tables.pop("assumptions", None)
        tests = {"assumptions": plain["assumptions"]} if "assumptions" in plain else {}
        return tables | tests | {"coefficients": tables["coefficients"].assign(**beside)}


@dataclass(frozen=True)
class Shrunk(Learner):
    """`fitter` learns the factor, and refits the intercept, any variance and any baseline hazard."""

    learner: Learner
    fitter: Fitter

    @property
    def parts(self) -> Sequence[Learner]:
        return [self.learner]

    def check(self, rules: Rules) -> list[Note]:
        return self.learner.check(rules.split_again())

    def train(self, frame: ModelFrame) -> Trained:
        plain, factor = self._plain(frame), self._factor(frame)
        frames = zip(plain.frame.completed(), plain.fits, strict=True)
        fits = [self._refitted(each, fit, factor, frame.is_final) for each, fit in frames]
        settings = {**plain.settings, "shrinkage": f"{factor:.3f}"}
        shrunk = TrainedShrunk.of(plain.frame, fits, plain.predictor.rule, **settings)
        return replace(shrunk, method=plain.method, selected=plain.selected, unshrunk=plain)

    def _plain(self, frame: ModelFrame) -> TrainedRegression:
        trained = self.learner.train(frame)
        assert isinstance(trained, TrainedRegression)
        return trained

    def _factor(self, frame: ModelFrame) -> float:
        tests, parts, sizes = [], [], []
        for inner, test in frame.inner():
            tests.append(test)
            parts.append(_centred(self._plain(inner), test))
            sizes.append(len(inner.training.positions))
        rows = np.concatenate(tests)
        outcome = frame.training.outcome.take(rows)
        eta, offset = np.concatenate(parts, axis=1)
        sample = frame.sample_of(rows, eta[:, None], offset if offset.any() else None)
        line = outcome.fit(self.fitter, sample, inference=False)
        slope = 1.0 if line.aliased or outcome.is_constant else min(float(line.coef[0]), 1.0)
        # Overfitting, 1 / slope - 1, goes with 1 / rows, and the inner models had fewer.
        share = float(np.average(sizes, weights=list(map(len, tests)))) / len(frame.training.positions)
        slope /= share + max(slope, 0) * (1 - share)
        return _posterior_mean(slope, len(frame.preparation.encoding.names()))

    def _refitted(self, frame: ModelFrame, fit: Fit, factor: float, inference: bool) -> Fit:
        rows, coef = frame.training.fitted_positions, factor * fit.coef
        coef[list(frame.preparation.encoding.offsets)] = 1
        outcome, offset = frame.training.outcome.take(rows), frame.product(coef, rows)
        sample = frame.sample_of(rows, np.empty((len(rows), 0)), offset - offset.mean())
        refit = outcome.fit(self.fitter, sample, inference=inference)
        found = {name: getattr(refit, name) for name in ("loglik", "response", "posterior", "extras")}
        found |= dict.fromkeys(("covariance", "sigma_covariance", "degrees", "memory", "bread"))
        return replace(fit, intercept=refit.intercept - offset.mean(), coef=coef, **found)


def _centred(trained: TrainedRegression, test: Ints) -> Floats:
    """The linear predictor less its training mean and its offset; and that offset.

    Each fold's own intercept would lean against its test rows.
    """
    frame, fit = trained.frame, trained.fit
    fixed = np.isin(np.arange(len(fit.coef)), frame.preparation.encoding.offsets).astype(float)
    level = fit.intercept + frame.product(fit.coef - fixed, frame.training.positions).mean()
    offset = frame.product(fixed, test) if fixed.any() else np.zeros(len(test))
    return np.array([trained.predictor.linear_predictor(frame.predictors(test)) - level - offset, offset])


def _posterior_mean(slope: float, coefficients: int) -> float:
    """The slope overshoots where it is low by chance. This is Stein's (1981) remedy, which stays above 0.

    With p coefficients, 1 - slope estimates the share of noise as p / chi-square does. Under a flat prior on the
    variance of the true coefficients, that share has a gamma distribution, cut off at 1.
    """
    if slope >= 1:
        return 1.0
    half = max(coefficients, 3) / 2
    rate = half / (1 - max(slope, _LEAST_SLOPE))
    return float(1 - (half - 1) / rate * gammainc(half, rate) / gammainc(half - 1, rate))
