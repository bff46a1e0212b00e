"""Intervals for the SDs and correlations of a mixed model's effects."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import chdtri, stdtrit

from sitefold.arrays import Floats
from sitefold.models.fit import LEVEL, Parameter, Variance
from sitefold.models.mixed.structure import Structure

Described = Callable[[Floats], tuple[Floats, Floats]]


def parameter_names(slopes: Sequence[object], nested: bool) -> list[str]:
    """Of the SDs, and then of the correlations."""
    effects = ["Intercept", *map(str, slopes)]
    pairs = (f"correlation[{one}, {other}]" for place, other in enumerate(effects) for one in effects[:place])
    return [*["sigma_outer"] * nested, "sigma", *(f"sigma[{each}]" for each in slopes), *pairs]


def estimates(structure: Structure, described: tuple[Floats, Floats]) -> tuple[Parameter, ...]:
    """A correlation with an effect that does not vary is undefined."""
    sds, correlations = described
    down, across = np.tril_indices(len(structure.sample.slopes) + 1, -1)
    values = np.append(sds, np.where(sds[down] * sds[across] > 0, correlations, np.nan))
    names = parameter_names([f"x{index}" for index in structure.sample.slopes], structure.nested)
    return tuple(map(Parameter, names, values.tolist(), strict=False))


def with_intervals(
    structure: Structure,
    parameters: Floats,
    covariance: Floats,
    describe: Described,
    expected: Sequence[Variance],
    unit_variance: float | None = None,
) -> dict[str, Any]:
    """The `extras` and `variances` of a Fit.

    An SD has the chi-square interval that is exact for equal normal clusters. Its degrees of freedom are the fewer of
    those `expected` and those that the `covariance` of the parameters shows, which says nothing at a variance of 0.
    `unit_variance` is that of the log residual variance, under REML.
    """
    sds, correlations = describe(parameters)
    found, steps = (
        list(estimates(structure, (sds, correlations))),
        np.sqrt(np.abs(covariance.diagonal())) / 100,
    )

    def scaled(at: Floats) -> Floats:
        own, between = describe(at)
        return np.append(own**2, np.arctanh(between.clip(-1 + 1e-12, 1 - 1e-12)))

    moves = np.diag(np.where(steps > 0, steps, 1e-6))
    jacobian = np.array(
        [(scaled(parameters + move) - scaled(parameters - move)) / (2 * move.sum()) for move in moves]
    )
    observed = np.maximum(((covariance @ jacobian) * jacobian).sum(axis=0), 0)
    told = [*structure.free[-1:][: structure.nested], *(structure.free[0] & structure.to_own.any(axis=1))]
    variances, tails = [], [(1 - LEVEL) / 2, (1 + LEVEL) / 2]
    for index, (own, noise, units) in enumerate(expected):
        whole = own + noise
        seen = 2 * whole**2 / (observed[index] + own**2 * (unit_variance or 0) + 1e-300)
        degrees = max(min(units - 1, float(seen) - (unit_variance is None)), 1.0)
        whole *= 1 + 1 / degrees if unit_variance is None else 1
        variances.append(Variance(whole - noise, noise, degrees))
        if told[index]:
            lower, upper = np.sqrt(
                np.maximum(whole * degrees / chdtri(degrees, np.array(tails)) - noise, 0)
            ).tolist()
            found[index] = found[index]._replace(lower=min(lower, sds[index]), upper=upper)
    quantile = stdtrit(max(int(np.count_nonzero(structure.rows.counts)) - 2, 1), tails[1])
    for index, value in enumerate(correlations.tolist(), len(sds)):
        if not math.isnan(found[index].estimate) and abs(value) < 1 - 1e-9:
            lower, upper = np.tanh(
                math.atanh(value) + quantile * math.sqrt(observed[index]) * np.array([-1, 1])
            ).tolist()
            found[index] = found[index]._replace(lower=lower, upper=upper)
    return {"extras": tuple(found), "variances": tuple(variances)}
