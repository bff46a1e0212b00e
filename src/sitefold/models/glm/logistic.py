"""Logistic regression by maximum likelihood."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.models.fit import Fit, Optimiser, uncentred
from sitefold.models.glm.bernoulli import Bernoulli
from sitefold.models.glm.refit import COLLAPSE, Solution, penalised, refit
from sitefold.models.glm.separation import PRIOR_SD, separates_alone, separating, weak_prior
from sitefold.models.newton import independent, inverse, maximise, pivots
from sitefold.models.response import LogisticResponse
from sitefold.models.sample import Sample, Selection
from sitefold.models.weighting import by_rows
from sitefold.notes.fits import FitNote
from sitefold.notes.note import Note

_NONE = np.empty(0, np.intp)


@dataclass(frozen=True, eq=False)
class Plain(Solution):
    """The fit that ignores clusters. The other logistic models share its aliased and separating terms."""

    separating: Ints
    alone: bool  # each separating term separates by itself, and so does in any subset of the rows

    @property
    def separating_columns(self) -> tuple[int, ...]:
        return tuple(term - 1 for term in self.separating.tolist())

    @property
    def notes(self) -> tuple[Note, ...]:
        if not len(self.separating):
            return ()
        return (FitNote.SEPARATION(others="non-events", sd=PRIOR_SD, ratio="odds"),)


def fit_logistic(
    sample: Sample, *, rows: Bools | None = None, start: Fit | None = None, inference: bool = True
) -> Fit:
    """logit P(y = 1) = intercept + X coef + offset, with independent rows.

    Equals R's `glm`, except that separating columns are named and given a weak prior, where `glm` stops at
    some large coefficient. Standard errors are model-based and ignore clusters.
    """
    selection = sample.select(rows)
    if is_constant(selection):
        return constant_fit(sample, selection)
    plain = solve_plain(sample, selection, start.memory if start else None)
    optimum = plain.optimum
    covariance = inverse(optimum.information) if inference else None
    return Fit(
        **estimated(sample, selection, plain.active, optimum.theta, covariance),
        loglik=plain.loglik,
        response=LogisticResponse(0.0),
        optimiser=optimum.record("Newton"),
        separating=plain.separating_columns,
        notes=plain.notes + optimum.notes,
        memory=plain,
    )


def estimated(
    sample: Sample, rows: Selection, active: Ints, theta: Floats, covariance: Floats | None
) -> dict[str, Any]:
    """The fields of a Fit. With sampling weights the covariance is the sandwich."""
    fields = uncentred(sample, active, theta, covariance)
    if covariance is None or rows.sampling is None:
        return fields
    residual = sample.outcome[: sample.n] - Bernoulli(sample, active).risks(rows, theta)
    return fields | by_rows(sample, rows, active, covariance, residual)


def is_constant(rows: Selection) -> bool:
    return not 0 < rows.total < rows.n


def constant_fit(sample: Sample, rows: Selection) -> Fit:
    """One kind of outcome gives only a bound on the risk, so half an event is added each way."""
    intercept = math.log((rows.total + 0.5) / (rows.n - rows.total + 0.5))
    loglik = rows.n * math.log((rows.n + 0.5) / (rows.n + 1))
    note = FitNote.ONE_CLASS(which="Every" if rows.total else "No")
    intercept -= _mean_offset(sample, rows)
    coef = np.isin(np.arange(sample.p), sample.offsets).astype(float)
    return Fit(intercept, coef, None, loglik, LogisticResponse(0.0), Optimiser("none"), notes=(note,))


def solve_plain(sample: Sample, rows: Selection, start: object = None) -> Plain:
    if isinstance(start, Plain) and start.fits(sample) and still_separating(sample, rows, start):
        prior = weak_prior(sample, rows, start.active, start.separating)
        if optimum := refit(Bernoulli(sample, start.active).evaluate, sample, rows, start, prior):
            return Plain(
                sample.origin, sample.version, rows.n, start.active, optimum, prior, start.separating, True
            )
    return _solve_cold(sample, rows)


def still_separating(sample: Sample, rows: Selection, start: Plain) -> bool:
    if not len(start.separating):
        return True
    subset = start.version == sample.version and start.rows == sample.n
    return start.alone and (subset or bool(separates_alone(sample, rows, start.separating).all()))


def _solve_cold(sample: Sample, rows: Selection) -> Plain:
    active = np.arange(sample.p + 1)
    origin = np.zeros(len(active))
    origin[0] = null_intercept(sample, rows)
    likelihood = Bernoulli(sample, active)
    first = likelihood.evaluate(rows, origin, True)
    # Without an offset all rows now weigh the same, so the information is a multiple of the Gram matrix.
    gram = first.information if sample.shift is None else sample.terms.gram(rows.weights)
    assert gram is not None
    if len(active := independent(gram)) <= sample.p:
        likelihood, origin = Bernoulli(sample, active), origin[active]
        first = likelihood.evaluate(rows, origin, True)
    assert first.information is not None
    least_pivots = COLLAPSE * pivots(first.information)

    optimum = maximise(partial(likelihood.evaluate, rows), origin, first=first, costly=sample.terms.is_large)
    found, prior = _NONE, None
    while not (optimum.converged and (pivots(optimum.information) > least_pivots).all()):
        free = ~np.isin(active, found)
        more = separating(
            sample, rows, active[free], optimum.theta[free], likelihood.risks(rows, optimum.theta)
        )
        if not len(more):
            break
        found = np.union1d(found, more)
        prior = weak_prior(sample, rows, active, found)
        optimum = maximise(penalised(likelihood.evaluate, rows, prior), origin)
    alone = prior is None or bool(separates_alone(sample, rows, found).all())
    return Plain(sample.origin, sample.version, rows.n, active, optimum, prior, found, alone)


def null_intercept(sample: Sample, rows: Selection) -> float:
    """Of the model without predictors, exactly so if there is no offset."""
    share = rows.total / rows.n if rows.sampling is None else rows.mean(sample.outcome)
    return math.log(share / (1 - share)) - _mean_offset(sample, rows)


def _mean_offset(sample: Sample, rows: Selection) -> float:
    return 0.0 if sample.shift is None else rows.mean(sample.shift)
