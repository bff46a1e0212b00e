"""The effects of a mixed model as its optimiser sees them, and the search for their maximum."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.models.mixed.variance import identifiable
from sitefold.models.newton import Evaluate, Optimum, Point, pivots, solve
from sitefold.models.sample import Sample, Selection
from sitefold.notes.fits import FitNote
from sitefold.notes.note import Note

_MOST_STEPS = 100
_NEGLIGIBLE = 1e-8  # of log-likelihood


@dataclass(frozen=True, eq=False)
class Structure:
    """The parameters are the lower triangle of a Cholesky factor, and then the outer SD where clusters nest.

    Their signs are free, so a variance of 0 and a correlation of 1 are ordinary points. `places` are the intercept's
    and the estimable slopes' among the `active` terms; `free` marks the parameters that the rows can tell.
    """

    sample: Sample
    rows: Selection
    active: Ints
    places: Ints
    free: Bools
    moments: Floats  # the mean and SD (down) of each of the sample's slopes

    @classmethod
    def of(cls, sample: Sample, rows: Selection, active: Ints) -> Self:
        terms = np.array([0, *(index + 1 for index in sample.slopes)])
        varies = ~sample.between_clusters(rows, terms) & np.isin(terms, active)
        places = np.searchsorted(active, terms[varies | (terms == 0)])
        free = [identifiable(rows.counts)] * (len(places) * (len(places) + 1) // 2)
        if sample.parent is not None:
            members = np.bincount(sample.parent, rows.counts > 0)
            outer = identifiable(np.bincount(sample.parent, rows.counts).astype(np.intp))
            free = [free[0] and bool(members.max() > 1), outer]
        values = (sample.terms.arrays[term][: len(rows.keep)][rows.keep] for term in terms[1:])
        moments = np.array([(each.mean(), each.std() or 1.0) for each in values]).reshape(-1, 2).T
        moments[0] += sample.centre[list(sample.slopes)]
        return cls(sample, rows, active, places, np.array(free), moments)

    @property
    def nested(self) -> bool:
        return self.sample.parent is not None

    @cached_property
    def triangle(self) -> tuple[Ints, ...]:
        return np.tril_indices(len(self.places))

    @cached_property
    def to_own(self) -> Floats:
        """From the effects of the centred terms at `places` to those of the intercept and all the slopes."""
        slopes = np.array(self.sample.slopes, np.intp)
        change = np.eye(len(slopes) + 1)
        change[0, 1:] = -self.sample.centre[slopes]
        return change[:, np.isin(np.append(0, slopes + 1), self.active[self.places])]

    @cached_property
    def scales(self) -> Floats:
        """Of each effect's term."""
        return np.append(1.0, self.moments[1] @ self.to_own[1:, 1:])

    def factor(self, parameters: Floats) -> Floats:
        factor = np.zeros((len(self.places),) * 2)
        factor[self.triangle] = parameters[: len(self.triangle[0])]
        return factor

    def from_sds(self, sds: Floats) -> Floats:
        """Uncorrelated effects. `sds` has the outer one last."""
        return np.append(np.diag(sds[: len(self.places)])[self.triangle], sds[len(self.places) :]) * self.free

    def by_row(self, values: Floats) -> Floats:
        """For each parameter, its effect's value."""
        return np.append(values[self.triangle[0]], values[len(self.places) :])

    def for_all_terms(self, values: Floats, others: float) -> Floats:
        """From one value for each active term."""
        whole = np.full(self.sample.p + 1, others)
        whole[self.active] = values
        return whole

    def described(self, parameters: Floats, unit: float = 1.0) -> tuple[Floats, Floats]:
        """The SDs and correlations, as a response has them."""
        factor = self.to_own @ self.factor(parameters)
        sds = np.sqrt((factor**2).sum(axis=1))
        directions = factor / np.where(sds > 0, sds, 1)[:, None]
        correlations = (directions @ directions.T)[np.tril_indices(len(sds), -1)].clip(-1, 1)
        return unit * np.append(np.abs(parameters[len(self.triangle[0]) :]), sds), correlations

    def response_fields(self, parameters: Floats, unit: float = 1.0) -> dict[str, Any]:
        found = (*self.described(parameters, unit), *self.moments)
        names = "sigmas", "correlations", "centres", "scales"
        return {name: tuple(each.tolist()) for name, each in zip(names, found, strict=True)} | {
            "slopes": self.sample.slopes
        }

    def notes(self, parameters: Floats) -> tuple[Note, ...]:
        sds = self.described(parameters)[0]
        if not self.free.all():
            return (FitNote.SOME_SIGMA_UNIDENTIFIED() if self.free.any() else FitNote.SIGMA_UNIDENTIFIED(),)
        if len(self.places) <= len(self.sample.slopes):
            return (FitNote.SLOPE_UNIDENTIFIED(),)
        if not sds.all():
            return (FitNote.SOME_SIGMA_ZERO() if sds.any() else FitNote.SIGMA_ZERO(),)
        return () if self.factor(parameters).diagonal().all() else (FitNote.EFFECTS_SINGULAR(),)


@dataclass(frozen=True, eq=False)
class Search:
    """Newton's method over some coefficients and then the parameters of a `Structure`.

    Steps are taken in asinh(parameter / `units`): on the log scale that suits a clear SD, and a linear one near 0.
    """

    free: Bools
    units: Floats
    largest: Floats

    def climb(
        self, evaluate: Evaluate, theta: Floats, enough: float, slack: float, known: Floats | None = None
    ) -> Optimum:
        """Until a step's squared length, in standard errors, is below `enough`. `slack` is the noise of `evaluate`.

        Information that is `known` from nearby serves for the first step, which may then be the only one.
        """
        point, stalled = evaluate(theta, known is None), 0
        if point.information is None:
            point = point._replace(information=known)
        for steps in range(1, _MOST_STEPS + 1):  # noqa: B007
            step, decrement = self._step(theta, point)
            # Where an SD has no finite estimate, the integral is rough and the likelihood nearly flat.
            capped = self.capped(theta).any()
            stalled = stalled + 1 if decrement < max(enough, 0.05 if capped else 1e-4) else 0
            if converged := decrement < enough or stalled > 8:
                theta, point = self._moved(theta, step), point._replace(loglik=point.loglik + decrement / 2)
                break
            for _ in range(20):
                if (trial := evaluate(self._moved(theta, step), True)).loglik >= point.loglik - slack:
                    break
                step /= 3
            else:
                converged = decrement < 10 * slack
                break
            theta, point = self._moved(theta, step), trial
        assert point.information is not None
        return Optimum(theta, point.loglik, point.information, converged, steps, math.sqrt(decrement), 0.0)

    def capped(self, theta: Floats) -> Bools:
        """Which of the structure's parameters are held at their largest."""
        return np.asarray(np.abs(theta[-len(self.free) :]) > self.largest * (1 - 1e-9))

    def tidied(self, optimum: Optimum) -> Optimum:
        """With exact zeros where they cost nothing."""
        theta, count = optimum.theta.copy(), len(self.free)
        own, information = theta[-count:], np.abs(optimum.information.diagonal()[-count:])
        own[(own**2 * information < _NEGLIGIBLE) & (np.abs(own) < 0.03 * self.units)] = 0
        return optimum._replace(theta=theta)

    def _moved(self, theta: Floats, step: Floats) -> Floats:
        moved, count = theta + step, len(self.free)
        own = self.units * np.sinh(np.arcsinh(theta[-count:] / self.units) + step[-count:])
        moved[-count:] = own.clip(-self.largest, self.largest)
        return moved

    def _step(self, theta: Floats, point: Point) -> tuple[Floats, float]:
        assert point.information is not None
        first = len(theta) - len(self.free)
        own, pull = theta[first:], point.gradient[first:]
        stretch = np.append(np.ones(first), np.hypot(own, self.units))
        information = point.information * stretch * stretch[:, None]
        information[range(first, len(theta)), range(first, len(theta))] += 1e-6 - own * pull
        at_cap = np.append(np.zeros(first, bool), self.capped(theta))
        moving, whole = np.append(np.ones(first, bool), self.free), information
        while True:
            information, gradient = whole[moving][:, moving], (point.gradient * stretch)[moving]
            step = np.zeros(len(theta))
            step[moving] = solve(information, gradient)
            if not (outwards := at_cap & (step * theta > 0)).any():
                break
            moving &= ~outwards
        decrement = abs(float(step[moving] @ gradient))
        if decrement < 0.01 and moving[first:].any() and not pivots(information).all():
            # Near a saddle, such as a variance of 0 that should not be, the gradient shows no way out.
            drag = solve(information[:first, :first], information[:first, first:])
            values, vectors = np.linalg.eigh(information[first:, first:] - information[first:, :first] @ drag)
            if values[0] < -1e-3:
                way = np.append(-drag @ vectors[:, 0], vectors[:, 0])
                step[moving] += math.copysign(0.3, way @ gradient) * way
                decrement -= 0.09 * values[0]
        ahead = np.arcsinh(self.largest / self.units) - np.sign(step[first:]) * np.arcsinh(own / self.units)
        return step / max((np.abs(step[first:]) / np.clip(1.001 * ahead, 1e-9, 1)).max(), 1.0), decrement
