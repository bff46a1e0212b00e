"""Cox's proportional hazards model, and the parts of its fit that the frailty model shares."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.models.fit import Fit, Optimiser, uncentred, uncentring
from sitefold.models.glm.separation import PRIOR_SD, weak_prior
from sitefold.models.kernels.columns import Columns
from sitefold.models.newton import Optimum, Point, independent, inverse, maximise, solve
from sitefold.models.sample import Sample
from sitefold.models.survival.cox_likelihood import PartialLikelihood, RiskSets
from sitefold.models.survival.horizon import missing_evidence
from sitefold.models.survival.response import HazardResponse, round_times
from sitefold.notes.fits import FitNote

MOST_STEPS = 60


@dataclass(frozen=True, eq=False)
class Memory:
    """What a refit can start from, and the baseline at every event time (1 at the horizon)."""

    origin: bytes
    sets: RiskSets  # of all the sample's rows
    active: Ints
    information: Floats  # per event
    baseline: Floats
    frailties: tuple[Floats, Floats] | None  # their logarithms, and minus the derivative of those
    ended: RiskSets | None = None  # of the events of all causes


class CoxRows:
    """The training rows of a sample, and the columns that they can estimate.

    A penalty makes any columns so, and gives the `terms` itself, with their SDs.
    """

    def __init__(
        self,
        sample: Sample,
        rows: Bools | None,
        start: Fit | None,
        horizon: float | None,
        terms: tuple[Ints, Floats] | None = None,
    ) -> None:
        assert sample.follow_up is not None
        self.sample = sample
        if start and start.memory and start.memory.origin == sample.origin:
            self.all_sets: RiskSets = start.memory.sets
        else:
            self.all_sets = risk_sets(sample, sample.y)
        self.rows = sample.select(rows)
        self.sets = self.all_sets.without(self.rows.dropped)
        if self.rows.sampling is not None:
            self.sets = replace(self.sets, weight=self.rows.weights)
        self.events = int(self.sets.events.sum())
        kept = slice(None) if rows is None else rows
        self.last = float(sample.follow_up[kept].max(initial=0.0))
        self.horizon = self.last if horizon is None else horizon
        self.inestimable = missing_evidence(sample.y[kept], sample.follow_up[kept], self.horizon)
        active, self.sd = terms or _estimable(sample, self.sets.at_risk.astype(np.float64))
        self.use(active)

    def usable(self, start: Fit | None) -> Fit | None:
        """`start`, if it is an ordinary maximum on the same columns."""
        if start and start.memory and not start.separating and start.optimiser.converged:
            return start if np.array_equal(start.memory.active, self.active) else None
        return None

    def eta(self, coef: Floats) -> Floats:
        eta, shift = self.columns.times(coef), self.sample.shift
        return eta if shift is None else eta + shift[: self.sample.n]

    def use(self, active: Ints) -> None:
        """Fit these terms, of which the first is the intercept."""
        self.active, self.columns = active, self.sample.terms.take(active[1:])
        self.precision = np.zeros(len(self.columns))  # of the prior, which only separating columns have ...
        self.has_ridge = False  # ... unless all have a penalty

    def column(self, index: int) -> Floats:
        return self.columns.arrays[index][: self.sample.n]

    def penalised(self, likelihood: PartialLikelihood, coef: Floats) -> tuple[float, Floats]:
        """The log-likelihood and its gradient in the coefficients, with the prior."""
        pull = self.precision * coef
        return likelihood.loglik - float(pull @ coef) / 2, self.columns.dot(likelihood.residual) - pull

    def running_off(self, optimum: Optimum, gradient: Floats) -> Bools:
        """The coefficients that another step would still move, although the likelihood has stopped rising."""
        step = solve(optimum.information, gradient)[: len(self.sd)]
        return np.asarray(~(np.abs(step) * self.sd < 1e-4) & (self.precision == 0))

    def by_source(self, influence: Floats) -> Floats:
        """The influences (across) of the parts of a row that was split, added up."""
        if (source := self.sample.arranged(self.sample.course.source)) is None:
            return influence
        return np.array([np.bincount(source, each) for each in influence])

    def without_events(self) -> Fit:
        p, response = self.sample.p, HazardResponse(0.0, self.horizon, inestimable=self.inestimable)
        posterior, notes = np.zeros((len(self.sample.sizes), 2)), (FitNote.NO_EVENTS(),)
        return Fit(0.0, np.zeros(p), None, 0.0, response, Optimiser("none"), notes=notes, posterior=posterior)


def risk_sets(sample: Sample, status: Floats) -> RiskSets:
    """Of all the arranged rows."""
    return RiskSets.arrange(
        *map(sample.arranged, (sample.follow_up, status, sample.course.entry, sample.course.stratum))
    )


def _estimable(sample: Sample, at_risk: Floats) -> tuple[Ints, Floats]:
    gram = sample.terms.gram(at_risk)
    active = independent(_within_baselines(sample, gram, at_risk))
    moments = np.stack([gram[0], gram.diagonal()])[:, active[1:]] / max(gram[0, 0], 1)
    return active, np.sqrt(np.maximum(moments[1] - moments[0] ** 2, 0))


def _within_baselines(sample: Sample, gram: Floats, at_risk: Floats) -> Floats:
    """Without the part of the terms that the baselines of strata and periods would absorb."""
    if not (parts := [each for each in (sample.course.stratum, sample.course.period) if each is not None]):
        return gram
    cell = sample.arranged(parts[0] * (parts[-1].max() + 1) + parts[-1] if len(parts) > 1 else parts[0])
    sums = np.array([np.bincount(cell, at_risk * term[: sample.n]) for term in sample.terms.arrays])
    within = gram - (sums / np.maximum(sums[0], 1)) @ sums.T
    varies = within.diagonal() > 1e-10 * gram.diagonal()
    within *= np.outer(varies, varies)
    within[0, 0] = 1
    return np.asarray(within)


class CoxMaximum(NamedTuple):
    optimum: Optimum
    likelihood: PartialLikelihood


def fit_cox(
    sample: Sample,
    *,
    rows: Bools | None = None,
    start: Fit | None = None,
    inference: bool = True,
    horizon: float | None = None,
) -> Fit:
    """Cox regression by maximum partial likelihood, with Efron's rule for ties, as in R's coxph.

    The intercept is the log cumulative baseline hazard at the horizon (by default, the end of follow-up), so
    the risk by then is 1 - exp(-exp(eta)), as from survfit. Hazards are assumed proportional over all of
    follow-up, and censoring independent of the outcome given the predictors. Unlike coxph, a coefficient that
    would be infinite is held back by a weak prior. See `HazardResponse.inestimable` for rows that give no risk.
    """
    training = CoxRows(sample, rows, start, horizon)
    if not training.events:
        return training.without_events()
    return cox_fit(training, solve_cox(training, training.usable(start)), inference)


def solve_cox(training: CoxRows, start: Fit | None) -> CoxMaximum:
    """The maximum; any coefficient found to be running off to infinity is given its prior in `training`."""
    size = len(training.columns)

    def evaluate(coef: Floats, curvature: bool) -> Point:
        likelihood = PartialLikelihood(training.sets, training.eta(coef))
        if np.isinf(likelihood.loglik):
            return Point(-np.inf, np.zeros(size), None)
        information = cox_information(training, likelihood) if curvature else None
        return Point(*training.penalised(likelihood, coef), information)

    while True:
        coef, first = np.zeros(size), None
        if start:
            coef = start.coef[training.active[1:] - 1]
            information = start.memory.information[:size, :size] * training.events
            first = evaluate(coef, False)._replace(information=information)
            if np.isinf(first.loglik):
                return solve_cox(training, None)
        optimum = maximise(evaluate, coef, first=first, trusted=bool(start), most_steps=MOST_STEPS)
        likelihood = PartialLikelihood(training.sets, training.eta(optimum.theta))
        running = training.running_off(optimum, training.penalised(likelihood, optimum.theta)[1])
        if optimum.converged and not running.any():
            return CoxMaximum(optimum, likelihood)
        if start:
            return solve_cox(training, None)
        if not running.any():
            return CoxMaximum(optimum, likelihood)
        terms = training.active[1:]
        precision = weak_prior(training.sample, training.rows, terms, terms[running])
        assert precision is not None
        training.precision += precision


def cox_information(training: CoxRows, likelihood: PartialLikelihood) -> Floats:
    return np.diag(training.precision) + information_of(training.columns, likelihood)


def information_of(columns: Columns, likelihood: PartialLikelihood) -> Floats:
    information = np.empty((len(columns), len(columns)))
    for index, values in enumerate(columns.arrays):
        later = Columns(columns.arrays[index:], columns.n, columns.addresses[index:])
        information[index:, index] = information[index, index:] = later.dot(
            likelihood.curvature(values[: columns.n])
        )
    return information


def cox_fit(training: CoxRows, solution: CoxMaximum, inference: bool) -> Fit:
    likelihood = solution.likelihood
    log_hazard, own_variance, gradient = likelihood.log_hazard(reference_time(training))
    covariance = None
    if inference:
        information = cox_information(training, likelihood)
        covariance = with_intercept(information, training.columns.dot(gradient), own_variance)
    fit = hazard_fit(training, solution, log_hazard, covariance, 0.0)
    if covariance is None or training.sets.weight is None:
        return fit
    scores = np.array([likelihood.scores(training.column(j)) for j in range(len(information))]).reshape(
        -1, training.sample.n
    )
    influence = influences(
        training, likelihood, inverse(information) @ scores, training.columns.dot(gradient)
    )
    influence = training.by_source(influence)
    return with_sandwich(training, fit, influence @ influence.T)


def influences(training: CoxRows, likelihood: PartialLikelihood, on_coef: Floats, gradient: Floats) -> Floats:
    """Each row's (across) on the log baseline hazard, which has this gradient, and then on the coefficients."""
    return np.vstack([likelihood.hazard_influence(reference_time(training)) + gradient @ on_coef, on_coef])


def with_sandwich(training: CoxRows, fit: Fit, covariance: Floats) -> Fit:
    change = uncentring(training.sample, training.active)
    return replace(fit, covariance=change @ covariance @ change.T, bread=fit.covariance)


def reference_time(training: CoxRows) -> int:
    """The index of the last event time by the horizon, in the first stratum with one; without any, of the very last."""
    sets = training.sets
    if not len(early := np.flatnonzero((sets.times <= training.horizon) & (sets.events > 0))):
        return len(sets.times) - 1
    return int(early[-1] if sets.strata is None else early[sets.strata[early] == sets.strata[early[0]]][-1])


def with_intercept(information: Floats, gradient: Floats, own_variance: float) -> Floats:
    """The covariance of the log baseline hazard, which has this gradient, and the coefficients."""
    change = np.vstack([gradient, np.eye(len(gradient))])
    covariance: Floats = change @ inverse(information) @ change.T
    covariance[0, 0] += own_variance
    return covariance


def hazard_fit(
    training: CoxRows,
    solution: CoxMaximum,
    log_hazard: float,
    covariance: Floats | None,
    variance: float,
    frailties: tuple[Floats, Floats] | None = None,
) -> Fit:
    optimum, likelihood = solution
    size = len(training.columns)
    coef = optimum.theta[:size]
    baseline = likelihood.hazard / likelihood.hazard[2 * reference_time(training)]
    response = HazardResponse(variance, training.horizon, inestimable=training.inestimable)
    if not response.inestimable and training.sets.strata is None:
        # A horizon of 0 has no scale of its own.
        grid = round_times(training.horizon or training.last or 1.0, training.last or 1.0)
        response = response.on_grid(grid, training.sets.times, training.sets.events, baseline)
    separating = tuple(
        (training.active[1:][(training.precision > 0) & (not training.has_ridge)] - 1).tolist()
    )
    separation = FitNote.SEPARATION(others="those at risk", sd=PRIOR_SD, ratio="hazard")
    notes = separation if separating else None, *optimum.notes, training.inestimable
    return Fit(
        **uncentred(training.sample, training.active, np.append(log_hazard, coef), covariance),
        loglik=optimum.loglik + float(training.precision @ coef**2) / 2,
        response=response,
        optimiser=optimum.record("Newton"),
        separating=separating,
        notes=tuple(filter(None, notes)),
        memory=Memory(
            training.sample.origin,
            training.all_sets,
            training.active,
            optimum.information / training.events,
            baseline[::2],
            frailties,
        ),
    )
