"""Iterative imputation of predictors, learnt by scikit-learn and kept as plain linear equations."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sitefold.arrays import Bools, Floats, Ints, row_products
from sitefold.columns.block import joined
from sitefold.columns.numbers import as_number
from sitefold.features.levels import CountedColumn, is_level
from sitefold.headcount import NO_MINIMUM, Headcount
from sitefold.study.rows import Predictors


@dataclass(frozen=True)
class Imputed(Predictors):
    """`gaps` say which numbers were filled in. A category keeps its gaps, and has its levels' `shares` in them."""

    gaps: dict[str, Bools] = field(default_factory=dict)
    shares: dict[str, dict[str, Floats]] = field(default_factory=dict)

    def take(self, rows: Ints) -> Self:
        shares = {
            name: {level: share[rows] for level, share in levels.items()}
            for name, levels in self.shares.items()
        }
        return replace(
            super().take(rows), gaps={name: gaps[rows] for name, gaps in self.gaps.items()}, shares=shares
        )


@dataclass(frozen=True)
class ImputationStep:
    """One regression: it refills column `target` from the other inputs, within `low` and `high`."""

    target: int
    intercept: float
    coefficients: tuple[float, ...]
    low: float
    high: float


@dataclass(frozen=True)
class Imputer:
    """Inputs are the numeric predictors, then an indicator for each (column, level). The outcome is not one.

    The `coded` categories are numbers under `C()`, and are imputed too. Any other's indicators are 0 in its gaps.
    """

    numbers: tuple[str, ...]
    indicators: tuple[tuple[str, str], ...]
    starts: tuple[float, ...] = ()
    steps: tuple[ImputationStep, ...] = ()
    coded: tuple[str, ...] = ()

    def inputs(self, predictors: Predictors) -> Floats:
        columns = [predictors.numbers[name] for name in self.numbers]
        for name, level in self.indicators:
            columns.append(is_level(predictors.categories[name], level, np.nan if name in self.coded else 0))
        return np.array(columns, dtype=np.float64).reshape(len(columns), len(predictors)).T

    def apply(self, predictors: Predictors) -> Imputed:
        inputs = self.inputs(predictors)
        missing = np.isnan(inputs)
        gaps = [np.flatnonzero(column) for column in missing.T]
        inputs = np.where(missing, self.starts, inputs)
        for step in self.steps:
            if len(rows := gaps[step.target]):
                estimate = step.intercept + row_products(inputs[rows], np.array(step.coefficients))
                inputs[rows, step.target] = np.clip(estimate, step.low, step.high)
        filled = {name: np.ascontiguousarray(inputs[:, j]) for j, name in enumerate(self.numbers)}
        shares: dict[str, dict[str, Floats]] = {}
        for j, (name, level) in enumerate(self.indicators, len(self.numbers)):
            if len(gaps[j]):
                shares.setdefault(name, {})[level] = inputs[:, j]
        return Imputed(
            joined(predictors.numbers, filled),
            predictors.categories,
            predictors.rows,
            predictors.encoded,
            gaps={name: missing[:, j] for j, name in enumerate(self.numbers) if len(gaps[j])},
            shares=shares,
        )


def learn_imputer(training: Predictors, headcount: Headcount = NO_MINIMUM) -> Imputer:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    indicators, coded = [], []
    for name, column in training.categories.items():
        found = CountedColumn(column, headcount).levels()
        named = found.kept[: -1 if found.pooled else None]
        if len(named) > 1 and name not in training.numbers and None not in map(as_number, named):
            coded.append(name)
        implied = (found.most_common,) if name in coded else named[:1]
        indicators += [(name, level) for level in named if level not in implied]
    numbers = tuple(name for name, values in training.numbers.items() if not np.isnan(values).all())
    blank = Imputer(numbers, tuple(indicators), coded=tuple(coded))
    inputs = blank.inputs(training)
    blank = replace(blank, starts=tuple(float(np.nanmedian(column)) for column in inputs.T))
    if inputs.shape[1] < 2 or not (blank.numbers or coded):
        return blank
    # The limits are saved with the model, so they stop short of the most extreme patients.
    limits = [headcount.inner_range(training.numbers[name]) for name in blank.numbers]
    limits += [(0.0, 1.0)] * len(blank.indicators)
    low, high = np.transpose(limits)
    learner = IterativeImputer(initial_strategy="median", min_value=low, max_value=np.nextafter(high, np.inf))
    with warnings.catch_warnings():
        # Ten rounds define the method, whether or not the values have settled.
        warnings.simplefilter("ignore", ConvergenceWarning)
        learner.fit(inputs)
    steps = []
    for target, others, regression in learner.imputation_sequence_:
        if target >= len(blank.numbers) and blank.indicators[target - len(blank.numbers)][0] not in coded:
            continue
        slopes = np.zeros(inputs.shape[1])
        slopes[others] = regression.coef_
        steps.append(
            ImputationStep(int(target), float(regression.intercept_), tuple(slopes.tolist()), *limits[target])
        )
    return replace(blank, steps=tuple(steps))
