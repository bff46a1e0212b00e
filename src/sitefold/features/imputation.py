"""Iterative imputation of numeric predictors, learnt by scikit-learn and kept as plain linear equations."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from sitefold.arrays import Floats
from sitefold.study.rows import Predictors


@dataclass(frozen=True)
class ImputationStep:
    """One regression: it refills column `target` from the other inputs, within the training range."""

    target: int
    intercept: float
    coefficients: tuple[float, ...]
    low: float
    high: float


@dataclass(frozen=True)
class Imputer:
    """Inputs are the numeric predictors, then an indicator for each (column, level). The outcome is not one."""

    numbers: tuple[str, ...]
    indicators: tuple[tuple[str, str], ...]
    starts: tuple[float, ...] = ()
    steps: tuple[ImputationStep, ...] = ()

    def inputs(self, predictors: Predictors) -> Floats:
        columns = [predictors.numbers[name] for name in self.numbers]
        for name, level in self.indicators:
            column = predictors.categories[name]
            columns.append(np.append(np.equal(column.levels, level), False)[column.codes])
        return np.array(columns, dtype=np.float64).reshape(len(columns), len(predictors)).T

    def apply(self, predictors: Predictors) -> Predictors:
        inputs = self.inputs(predictors)
        gaps = [np.flatnonzero(np.isnan(column)) for column in inputs.T]
        inputs = np.where(np.isnan(inputs), self.starts, inputs)
        for step in self.steps:
            rows = gaps[step.target]
            inputs[rows, step.target] = np.clip(
                step.intercept + inputs[rows] @ step.coefficients, step.low, step.high
            )
        filled = {name: np.ascontiguousarray(inputs[:, j]) for j, name in enumerate(self.numbers)}
        return replace(predictors, numbers=predictors.numbers | filled)


def learn_imputer(training: Predictors) -> Imputer:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    blank = Imputer(
        tuple(name for name, values in training.numbers.items() if not np.isnan(values).all()),
        tuple(
            (name, column.levels[code])
            for name, column in training.categories.items()
            for code in np.unique(column.codes[column.codes >= 0])[1:]
        ),
    )
    inputs = blank.inputs(training)
    if not blank.numbers:
        return replace(blank, starts=(0.0,) * inputs.shape[1])
    low, high = np.nanmin(inputs, axis=0), np.nanmax(inputs, axis=0)
    learner = IterativeImputer(initial_strategy="median", min_value=low, max_value=np.nextafter(high, np.inf))
    with warnings.catch_warnings():
        # Ten rounds define the method, whether or not the values have settled.
        warnings.simplefilter("ignore", ConvergenceWarning)
        learner.fit(inputs)
    steps = []
    for target, others, regression in learner.imputation_sequence_:
        if target < len(blank.numbers):
            slopes = np.zeros(inputs.shape[1])
            slopes[others] = regression.coef_
            limits = float(low[target]), float(high[target])
            steps.append(
                ImputationStep(int(target), float(regression.intercept_), tuple(slopes.tolist()), *limits)
            )
    return replace(blank, starts=tuple(np.nanmedian(inputs, axis=0).tolist()), steps=tuple(steps))
