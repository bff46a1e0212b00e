"""From the linear predictor of a proportional hazards model to the risk by the horizon."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import digamma, polygamma

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError, option

_SMALLEST_RISK, _LARGEST_RISK = 1e-300, 1 - 2**-53


@dataclass(frozen=True)
class HazardResponse:
    """A row's cumulative hazard is frailty * baseline(t) * exp(eta), and the baseline is 1 at the horizon.

    Frailties are gamma with mean 1 and this `variance`; a Cox model has variance 0. `baseline` is linear
    between `times`, which are round numbers, and is needed only to learn from a cluster's outcomes.
    `baseline_at_event` is what a row with an event at that time has borne: less, where events are tied.

    `obstacle` is empty, or says why the training rows hold no information on the risk by the horizon.
    Asking for a risk is then an error.
    """

    variance: float
    horizon: float
    times: tuple[float, ...] = ()
    baseline: tuple[float, ...] = ()
    baseline_at_event: tuple[float, ...] = ()
    obstacle: str = ""
    family: Literal["hazard"] = "hazard"

    @property
    def clustered(self) -> bool:
        return self.variance > 0

    def marginal(self, eta: Floats) -> Floats:
        """The risk in an unknown cluster: 1 - (1 + variance * exp(eta)) ** (-1 / variance)."""
        return self._risk(eta, 1.0, self.variance)

    def at_zero(self, eta: Floats) -> Floats:
        """The risk at frailty 1: 1 - exp(-exp(eta)). It exceeds the marginal risk."""
        return self._risk(eta, 1.0, 0.0)

    def posterior(
        self, eta: Floats, y: Floats, groups: Ints, n_groups: int, follow_up: Floats | None = None
    ) -> Floats:
        """Each cluster's observed events, and those expected at frailty 1.

        Follow-up is censored where the baseline ends, as nothing is known of the hazard after that.
        """
        assert follow_up is not None
        self._check()
        event = (y > 0) & (follow_up <= self.times[-1])
        borne = np.interp(follow_up, self.times, self.baseline)
        borne[event] = np.interp(follow_up[event], self.times, self.baseline_at_event)
        expected = borne * np.exp(np.minimum(eta, 600.0))
        return np.column_stack([np.bincount(groups, each, n_groups) for each in (event, expected)])

    def conditional(self, eta: Floats, posterior: Floats, groups: Ints) -> Floats:
        """The posterior mean of the risk in a known cluster, whose frailty is again gamma."""
        mean, spread = self._frailties(posterior)
        return self._risk(eta, mean[groups], spread[groups])

    def effects(self, posterior: Floats) -> tuple[Floats, Floats]:
        """The posterior mean and SD of each cluster's log frailty."""
        if not self.clustered:
            return np.zeros(len(posterior)), np.zeros(len(posterior))
        mean, spread = self._frailties(posterior)
        return np.log(mean * spread) + digamma(1 / spread), np.sqrt(polygamma(1, 1 / spread))

    def _frailties(self, posterior: Floats) -> tuple[Floats, Floats]:
        """Each cluster's mean frailty, and its squared coefficient of variation."""
        observed, expected = 1 + self.variance * posterior.T
        return observed / expected, self.variance / observed

    def _risk(self, eta: Floats, mean: Floats | float, spread: Floats | float) -> Floats:
        self._check()
        hazard = mean * np.exp(np.minimum(eta, 600.0))
        if np.any(spread):
            hazard = np.log1p(spread * hazard) / spread
        risk: Floats = np.clip(-np.expm1(-hazard), _SMALLEST_RISK, _LARGEST_RISK)
        return risk

    def _check(self) -> None:
        if self.obstacle:
            raise InputError(self.obstacle)


def obstacle(status: Floats, follow_up: Floats, horizon: float) -> str:
    """Why no model can learn the risk by the horizon from these training rows; empty if one can."""
    if not status.any():
        return "The training rows have no events, so no risk can be estimated. Train on more rows."
    if (last := follow_up.max()) < horizon:
        return (
            f"Follow-up in the training rows ends at {last:g}, before the horizon of {horizon:g}, so the "
            f"risk by then is unknown. Choose a shorter {option('horizon')}, or train on longer follow-up."
        )
    if not np.any((status > 0) & (follow_up <= horizon)):
        return (
            f"The training rows have no events by the horizon of {horizon:g}, so no risk can be estimated. "
            f"Choose a longer {option('horizon')}, or train on more rows."
        )
    return ""


def round_times(horizon: float, last: float) -> Floats:
    """Zero, the horizon, and the numbers of two significant digits from well below it until `last`."""
    powers = range(int(np.floor(np.log10(horizon))) - 3, int(np.log10(last) + 1) + 1)
    digits = np.arange(10.0, 100.0)
    # Dividing gives the same float as reading the decimal does, so tied times land on their grid point.
    grid = np.concatenate([digits * 10**power if power > 0 else digits / 10**-power for power in powers])
    return np.union1d(grid[: np.searchsorted(grid, last) + 1], [0.0, horizon])
