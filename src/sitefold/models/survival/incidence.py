"""From cause-specific hazards, which may differ by stratum and by period, to the cumulative incidence."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError
from sitefold.models.sample import SIMPLE, Course
from sitefold.models.survival.episodes import split
from sitefold.models.survival.response import LARGEST_RISK, HazardResponse, by_cluster

_SMALLEST_RISK = 1e-16  # A stratum without events has a risk of 0, by which measures divide.
_STEPS, _BLOCK = 64, 8_192
_LARGEST_ETA, _LEAST_VARIANCE = 300.0, 0.04


@dataclass(frozen=True)
class IncidenceResponse:
    """`parts` has a baseline for each cause and, within that, each stratum. The event comes first; `causes` compete.

    `eta` has the event's linear predictor, and then one column for each of the `forms`: a constant, and a coefficient
    for each of the model's columns. For each cause these are its linear predictor after the last of the `cuts`, and
    what to add to that in each earlier period. With strata, the last column is the row's stratum.
    """

    horizon: float
    parts: tuple[HazardResponse, ...]
    causes: tuple[str, ...] = ()
    cuts: tuple[float, ...] = ()
    forms: tuple[tuple[float, ...], ...] = ()
    inestimable: str | None = None
    family: Literal["incidence"] = "incidence"

    @property
    def strata(self) -> int:
        return len(self.parts) // (len(self.causes) + 1)

    @property
    def variances(self) -> Floats:
        return np.array([part.variance for part in self.parts[:: self.strata]])

    @property
    def variance(self) -> float:
        return self.parts[0].variance

    @property
    def clustered(self) -> bool:
        return bool(self.variances.any())

    @property
    def shortcuts(self) -> dict[str, Callable[[Floats], Floats]]:
        return {"zero": lambda eta: self._risk(eta, np.ones((1, 1)), np.zeros((1, 1)))}

    def at(self, horizon: float) -> Self:
        self._check()
        self.parts[0].at(horizon)
        return replace(self, horizon=horizon)

    def marginal(self, eta: Floats) -> Floats:
        """In an unknown cluster, whose frailties for the causes are independent."""
        return self._risk(eta, np.ones((1, 1)), self.variances[:, None])

    def conditional(self, eta: Floats, posterior: Floats, groups: Ints) -> Floats:
        found = [
            part.frailties(posterior[:, 2 * k : 2 * k + 2])
            for k, part in enumerate(self.parts[:: self.strata])
        ]
        mean, spread = np.array(found).swapaxes(0, 1)[..., groups]
        return self._risk(eta, mean, spread)

    def posterior(
        self,
        eta: Floats,
        y: Floats,
        groups: Ints,
        n_groups: int,
        follow_up: Floats,
        weight: Floats | None = None,
        course: Course = SIMPLE,
    ) -> Floats:
        """For each cause in turn, each cluster's observed events, and those expected at frailty 1."""
        self._check()
        source, period, entry, end, last = split(course.entry, follow_up, self.cuts)
        stratum, found = self._stratum(eta)[source], []
        for cause, own in enumerate(self._by_period(eta)[:, period, source]):
            status = (course.ended_by(cause) if cause else y)[source] * last
            events = np.zeros((2, len(source)))
            for code in np.unique(stratum):
                rows, part = stratum == code, self.parts[cause * self.strata + code]
                events[:, rows] = part.events(own[rows], status[rows], end[rows], entry[rows])
            observed, expected = (np.bincount(source, each, len(y)).astype(np.float64) for each in events)
            found.append(by_cluster(observed, expected, groups, n_groups, weight))
        return np.hstack(found)

    def effects(self, posterior: Floats) -> tuple[Floats, Floats]:
        return self.parts[0].effects(posterior[:, :2])

    def merged(self, posteriors: Sequence[Floats]) -> Floats:
        return self.parts[0].merged(posteriors)

    def widened(self, sites: int, outer: bool = False) -> Self:
        """For learning a new site's frailties, given how little this many training sites tell of their variance."""
        growth = (sites + 1) / max(sites - 3, 2)
        parts = (replace(part, variance=max(growth * part.variance, _LEAST_VARIANCE)) for part in self.parts)
        return replace(self, parts=tuple(parts))

    def coarsened(
        self,
        cause: Floats,
        follow_up: Floats,
        people: Ints,
        least: int,
        fixed: Collection[float],
        eta: Floats,
    ) -> Self:
        """As a `HazardResponse` is, for each part. `cause` is 0 for censoring, 1 for the event, and so on."""
        place = np.where(cause > 0, (cause - 1) * self.strata + self._stratum(eta), -1)
        fixed = [*fixed, *(cut for cut in self.cuts if cut < follow_up.max())]
        parts = (
            part.coarsened(1.0 * (place == j), follow_up, people, least, fixed)
            for j, part in enumerate(self.parts)
        )
        return replace(self, parts=tuple(parts))

    def steps(self, also: Sequence[float] = ()) -> tuple[Floats, Floats]:
        """The ends of the steps up to the horizon, and each baseline's rise in them: (steps, causes, strata).

        Within a step the causes' hazards are taken to keep their ratio. One cause needs a step for each period only.
        """
        ends = np.array([self.horizon, *self.cuts, *also])
        if self.causes:
            times = np.unique(np.concatenate([part.times for part in self.parts]))
            progress = np.mean([_progress(part, times) for part in self.parts], axis=0)
            rising = np.flatnonzero(np.diff(np.floor(_STEPS * progress), prepend=0))
            ends = np.append(ends, times[rising])
        ends = np.unique(ends[ends <= self.horizon])
        reached = np.array([np.interp(ends, part.times, part.baseline) for part in self.parts])
        return ends, np.diff(reached, prepend=0).T.reshape(len(ends), -1, self.strata)

    def incidences(self, eta: Floats, mean: Floats, spread: Floats) -> Floats:
        """Each cause's risk (down), and last the chance of no event, given each cause's gamma frailty."""
        self._check()
        (ends, rises), relative = (
            self.steps(),
            mean[:, None] * np.exp(self._by_period(eta).clip(max=_LARGEST_ETA)),
        )
        stratum, varies = self._stratum(eta) if self.strata > 1 else [0], spread.any()
        spread, survival = np.maximum(spread, 1e-12), np.ones(len(eta))
        total, before, risks = np.zeros((3, len(relative), len(eta)))
        for rise, period in zip(rises, np.searchsorted(self.cuts, ends), strict=True):
            step = relative[:, period] * rise[:, stratum]
            if varies:
                total += step
                marginal = np.log1p(spread * total) / spread
                step, before = marginal - before, marginal
            hazard = step.sum(axis=0) + 1e-300
            lost = -survival * np.expm1(-hazard)
            risks += step * (lost / hazard)
            survival -= lost
        return np.vstack([risks, survival])

    def _risk(self, eta: Floats, mean: Floats, spread: Floats) -> Floats:
        risk = np.empty(len(eta))
        for first in range(0, len(eta), _BLOCK):
            rows = slice(first, first + _BLOCK)
            frailty = (each[:, rows] if each.shape[1] > 1 else each for each in (mean, spread))
            risk[rows] = self.incidences(eta[rows], *frailty)[0]
        return risk.clip(_SMALLEST_RISK, LARGEST_RISK)

    def _by_period(self, eta: Floats) -> Floats:
        """The linear predictors: (causes, periods, rows)."""
        shape = len(self.causes) + 1, len(self.cuts) + 1
        own = np.ascontiguousarray(eta[:, : shape[0] * shape[1]].T).reshape(*shape, len(eta))
        return np.concatenate([own[:, :1] + own[:, 1:], own[:, :1]], axis=1)

    def _stratum(self, eta: Floats) -> Ints:
        if self.strata == 1:
            return np.zeros(len(eta), np.intp)
        return np.rint(eta[:, -1]).astype(np.intp).clip(0, self.strata - 1)

    def _check(self) -> None:
        if self.inestimable:
            raise InputError(self.inestimable)


def _progress(part: HazardResponse, times: Floats) -> Floats:
    """From 0 towards 1, and a half at the first horizon."""
    hazard = np.interp(times, part.times, part.baseline)
    return np.asarray(
        hazard / (hazard + (np.interp(part.horizon, part.times, part.baseline) or hazard[-1] or 1))
    )
