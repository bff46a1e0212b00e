"""From the linear predictor of a proportional hazards model to the risk by the horizon."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy.special import digamma, polygamma

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError, option
from sitefold.models.sample import SIMPLE, Course
from sitefold.models.survival.horizon import event_by
from sitefold.models.weighting import within_clusters

_SMALLEST_RISK, LARGEST_RISK = 1e-300, 1 - 2**-53


@dataclass(frozen=True)
class HazardResponse:
    """A row's cumulative hazard is frailty * baseline(t) * exp(eta), and the baseline is 1 at the first horizon.

    Frailties are gamma with mean 1 and this `variance`; a Cox model has variance 0. `baseline` is linear
    between `times` and is needed only for other horizons, and to learn from a cluster's outcomes.
    `baseline_at_event` is what a row with an event at that time has borne: less, where events are tied.

    `inestimable` is None, or says why the training rows hold no information on the risk by the horizon.
    Asking for a risk is then an error.
    """

    variance: float
    horizon: float
    times: tuple[float, ...] = ()
    baseline: tuple[float, ...] = ()
    baseline_at_event: tuple[float, ...] = ()
    inestimable: str | None = None
    family: Literal["hazard"] = "hazard"

    @property
    def clustered(self) -> bool:
        return self.variance > 0

    @property
    def shortcuts(self) -> dict[str, Callable[[Floats], Floats]]:
        return {"zero": self.at_zero}

    def at(self, horizon: float) -> Self:
        self._check()
        if horizon > self.times[-1]:
            raise InputError(
                f"The model knows the hazard only up to {self.times[-1]:g}, so it gives no risk by {horizon:g}. "
                f"Choose a shorter {option('horizon')}, or fit it again with this one."
            )
        return replace(self, horizon=horizon)

    def on_grid(self, grid: Floats, times: Floats, events: Ints, by_slot: Floats) -> Self:
        """With this cumulative baseline, which is by the slots of the event `times`."""
        reached = np.searchsorted(times, grid, side="right") - 1
        baseline = by_slot[2 * reached]
        at_event = by_slot[2 * reached + ((times[reached] == grid) & (events[reached] > 0))]
        # Points inside a flat stretch add nothing.
        needed = np.ones(len(grid), bool)
        needed[1:-1] = baseline[2:] > baseline[:-2]
        times_kept, kept, kept_at_event = (
            tuple(each[needed].tolist()) for each in (grid, baseline, at_event)
        )
        return replace(self, times=times_kept, baseline=kept, baseline_at_event=kept_at_event)

    def at_times(self, times: Floats) -> Self:
        """The same baseline, written at more times."""
        baseline, at_event = (
            tuple(np.interp(times, self.times, each).tolist())
            for each in (self.baseline, self.baseline_at_event)
        )
        return replace(self, times=tuple(times.tolist()), baseline=baseline, baseline_at_event=at_event)

    def marginal(self, eta: Floats) -> Floats:
        """The risk in an unknown cluster: 1 - (1 + variance * exp(eta)) ** (-1 / variance)."""
        return self._risk(eta, 1.0, self.variance)

    def at_zero(self, eta: Floats) -> Floats:
        """The risk at frailty 1: 1 - exp(-exp(eta)). It exceeds the marginal risk."""
        return self._risk(eta, 1.0, 0.0)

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
        """Each cluster's observed events, and those expected at frailty 1."""
        self._check()
        observed, expected = self.events(eta, y, follow_up, course.entry)
        return by_cluster(observed, expected, groups, n_groups, weight)

    def events(self, eta: Floats, y: Floats, follow_up: Floats, entry: Floats | None) -> Floats:
        """Each row's, observed and expected. Follow-up ends where the baseline does, as nothing is known after that."""
        event = event_by(y, follow_up, self.times[-1])
        borne = np.interp(follow_up, self.times, self.baseline)
        borne[event] = np.interp(follow_up[event], self.times, self.baseline_at_event)
        if entry is not None:
            borne = np.maximum(borne - np.interp(entry, self.times, self.baseline) * (entry > 0), 0)
        return np.array([event, borne * np.exp(np.minimum(eta, 600.0))])

    def conditional(self, eta: Floats, posterior: Floats, groups: Ints) -> Floats:
        """The posterior mean of the risk in a known cluster, whose frailty is again gamma."""
        mean, spread = self.frailties(posterior)
        return self._risk(eta, mean[groups], spread[groups])

    def effects(self, posterior: Floats) -> tuple[Floats, Floats]:
        """The posterior mean and SD of each cluster's log frailty."""
        if not self.clustered:
            return np.zeros(len(posterior)), np.zeros(len(posterior))
        mean, spread = self.frailties(posterior)
        return np.log(mean * spread) + digamma(1 / spread), np.sqrt(polygamma(1, 1 / spread))

    def merged(self, posteriors: Sequence[Floats]) -> Floats:
        return np.asarray(np.mean(posteriors, axis=0))

    def coarsened(
        self, status: Floats, follow_up: Floats, people: Ints, least: int, fixed: Collection[float] = ()
    ) -> Self:
        """With events of at least `least` patients in each rise of the baseline.

        It stays at the horizon and `fixed` times.
        The times are fixed multiples of the horizon, so that none is a patient's own. The exception is a time
        that `least` patients share, as with yearly visits, where a straight line would misplace the rise.
        """
        if least == 1 or not self.times:
            return self
        order = np.argsort(follow_up[status > 0])
        at, whose, fine = follow_up[status > 0][order], people[status > 0][order], np.array(self.times)

        def enough(start: float, stop: float) -> bool:
            first, last = np.searchsorted(at, [start, stop], side="right")
            return len(np.unique(whose[first:last])) >= least

        shared = np.array([enough(np.nextafter(time, -np.inf), time) for time in fine])
        multiples = self.horizon * 2 ** (np.arange(-40.5, 40) / 4)
        multiples = multiples[multiples < min(fine[-1], follow_up.max())]
        before_shared = set(fine[:-1][shared[1:]].tolist())
        times, fixed = [0.0], {self.horizon, *fixed}
        for time in sorted({*multiples.tolist(), *fine[shared].tolist(), *before_shared, *fixed} - {0.0}):
            if time in fixed:
                while (
                    times[-1] not in {0, *fixed}
                    and not enough(times[-1], time)
                    and ((at > times[-1]) & (at <= time)).any()
                ):
                    times.pop()
                times.append(time)
            elif time in before_shared and time not in fine[shared]:
                times += [time] * (not ((at > times[-1]) & (at <= time)).any())
            elif enough(times[-1], time):
                times.append(time)
        baseline = np.interp(times, fine, self.baseline)
        at_event = np.where(
            np.isin(times, fine[shared]), np.interp(times, fine, self.baseline_at_event), baseline
        )
        if not shared[0]:
            baseline[0] = at_event[0] = 0
        return replace(
            self,
            times=tuple(times),
            baseline=tuple(baseline.tolist()),
            baseline_at_event=tuple(at_event.tolist()),
        )

    def frailties(self, posterior: Floats) -> tuple[Floats, Floats]:
        """Each cluster's mean frailty, and its squared coefficient of variation."""
        observed, expected = 1 + self.variance * posterior.T
        return observed / expected, self.variance / observed

    def _risk(self, eta: Floats, mean: Floats | float, spread: Floats | float) -> Floats:
        self._check()
        level = np.interp(self.horizon, self.times, self.baseline) if self.times else 1.0
        hazard = mean * level * np.exp(np.minimum(eta, 600.0))
        if np.any(spread):
            hazard = np.log1p(spread * hazard) / spread
        risk: Floats = np.clip(-np.expm1(-hazard), _SMALLEST_RISK, LARGEST_RISK)
        return risk

    def _check(self) -> None:
        if self.inestimable:
            raise InputError(self.inestimable)


def by_cluster(observed: Floats, expected: Floats, groups: Ints, count: int, weight: Floats | None) -> Floats:
    weight = within_clusters(weight, observed - expected, groups)
    return np.column_stack([np.bincount(groups, weight * each, count) for each in (observed, expected)])


def round_times(horizon: float, last: float) -> Floats:
    """Zero, the horizon, and the numbers of two significant digits from well below it until `last`."""
    powers = range(int(np.floor(np.log10(horizon))) - 3, int(np.log10(last) + 1) + 1)
    digits = np.arange(10.0, 100.0)
    # Dividing gives the same float as reading the decimal does, so tied times land on their grid point.
    grid = np.concatenate([digits * 10**power if power > 0 else digits / 10**-power for power in powers])
    return np.union1d(grid[: np.searchsorted(grid, last) + 1], [0.0, horizon])
