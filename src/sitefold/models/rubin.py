"""One fit from those to several imputed data sets, by Rubin's rules."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from sitefold.arrays import Floats
from sitefold.models.fit import LEVEL, Fit, Parameter, Variance
from sitefold.models.survival.response import HazardResponse
from sitefold.notes.note import Note

_SHARES = ("icc", "kendall_tau")


class Combined(NamedTuple):
    """`missing_information` is the fraction of the information on each estimate that the gaps cost."""

    variance: Floats
    degrees: Floats
    missing_information: Floats


def rubin(estimates: Floats, variances: Floats, degrees: Floats | float = np.inf) -> Combined:
    """The arguments have a row for each imputation. `degrees` are those of complete data (Barnard and Rubin 1999)."""
    count = len(estimates)
    between = (1 + 1 / count) * estimates.var(axis=0, ddof=1)
    total = variances.mean(axis=0) + between
    share = between / np.maximum(total, 1e-300)
    with np.errstate(divide="ignore"):
        observed = degrees * (1 - 2 / (degrees + 3)) * np.maximum(1 - share, 1e-12)
        pooled = 1 / (share**2 / (count - 1) + 1 / observed)
    return Combined(total, pooled, share + (1 - share) * 2 / (pooled + 3))


def pool_fits(fits: Sequence[Fit]) -> Fit:
    """It has no `posterior`, as each fit's belongs to its own coefficients."""
    first = fits[0]
    if len(fits) == 1:
        return first
    estimates = np.array([np.append(fit.intercept, fit.coef) for fit in fits])
    mean = estimates.mean(axis=0)
    return replace(
        first,
        intercept=float(mean[0]),
        coef=mean[1:],
        loglik=float(np.mean([fit.loglik for fit in fits])),
        response=_mean_response([fit.response for fit in fits]),
        optimiser=min((fit.optimiser for fit in fits), key=lambda each: each.converged),
        aliased=tuple(j for j in first.aliased if all(j in fit.aliased for fit in fits)),
        separating=tuple(sorted({j for fit in fits for j in fit.separating})),
        notes=tuple(note for note, count in _tally(fits).items() if 2 * count >= len(fits)),
        extras=tuple(map(_parameter, zip(*(fit.extras for fit in fits), strict=False))),
        posterior=None,
        variances=tuple(
            Variance(*np.mean(each, axis=0).tolist())
            for each in zip(*(fit.variances for fit in fits), strict=False)
        ),
        memory=None,
        rivals=tuple(map(pool_fits, zip(*(fit.rivals for fit in fits), strict=True))),
        **_uncertainty(fits, estimates),
    )


def _tally(fits: Sequence[Fit]) -> Counter[Note]:
    """A note that holds for a minority, such as that sigma is 0, would be untrue of the pooled fit."""
    return Counter(note for fit in fits for note in fit.notes)


def _mean_response(responses: Sequence[Any]) -> Any:
    if (
        unusable := next((each for each in responses if getattr(each, "inestimable", None)), None)
    ) is not None:
        return unusable
    first, means = responses[0], {}
    if isinstance(first, HazardResponse) and any(each.times != first.times for each in responses):
        # An imputed stratum moves events from one baseline to another.
        times = reduce(np.union1d, (each.times for each in responses))
        responses = [each.at_times(times) for each in responses]
    for name in (each.name for each in fields(first)):
        values = [getattr(each, name) for each in responses]
        if name == "parts":
            means[name] = tuple(map(_mean_response, zip(*values, strict=True)))
        elif any(each != values[0] for each in values):
            means[name] = _as_tuples(np.mean(values, axis=0).tolist())
    return replace(responses[0], **means)


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def _uncertainty(fits: Sequence[Fit], estimates: Floats) -> dict[str, Any]:
    covariances = [fit.covariance for fit in fits if fit.covariance is not None]
    if len(covariances) < len(fits):
        return {"covariance": None, "sigma_covariance": None}
    size, inflation = estimates.shape[1], 1 + 1 / len(fits)
    degrees = np.median(
        [np.full(size, np.inf) if fit.degrees is None else fit.degrees for fit in fits], axis=0
    )
    widening = np.mean([np.ones(size) * fit.widening for fit in fits], axis=0)
    pooled = rubin(estimates, np.array([np.diag(each) for each in covariances]), degrees)
    sigmas = [getattr(fit.response, "sigma", 0.0) for fit in fits]
    between = inflation * np.cov(np.column_stack([estimates, sigmas]), rowvar=False)
    with_sigma = [fit.sigma_covariance for fit in fits if fit.sigma_covariance is not None]
    return {
        "covariance": np.mean(covariances, axis=0) + between[:-1, :-1],
        "sigma_covariance": np.mean(with_sigma, axis=0) + between[-1] if with_sigma else None,
        "degrees": np.maximum(pooled.degrees, 1),
        "widening": widening,
        "missing_information": pooled.missing_information,
    }


def _parameter(found: Sequence[Parameter]) -> Parameter:
    """Profile intervals are lopsided, so each side's squared length gains the variance between imputations."""
    estimates, lowers, uppers = np.array([each[1:] for each in found]).T
    mean, count = float(estimates.mean()), len(found)
    added = stdtrit(count - 1, (1 + LEVEL) / 2) * np.sqrt((1 + 1 / count) * estimates.var(ddof=1))
    lower, upper = mean - np.hypot(mean - lowers.mean(), added), mean + np.hypot(uppers.mean() - mean, added)
    name = found[0].name
    least = -1 if name.startswith("correlation") else 0
    return Parameter(
        name,
        mean,
        float(np.maximum(lower, least)),
        float(np.minimum(upper, 1 if least or name in _SHARES else np.inf)),
    )
