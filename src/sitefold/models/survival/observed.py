"""Observed risks over time, without a model: Aalen-Johansen's estimate, which is Kaplan-Meier's for one cause."""

from typing import NamedTuple

import numpy as np

from sitefold.arrays import Floats

# While others have yet to enter, a risk set counts as at least this many rows. One early event would else end the
# curve.
SMALLEST_RISK_SET = 5


class Incidence(NamedTuple):
    """The risk from each of the `times` on. The first is -inf."""

    times: Floats
    risks: Floats

    def by(self, times: Floats | float) -> Floats:
        return np.asarray(self.risks[np.searchsorted(self.times, times, side="right") - 1])

    def before(self, times: Floats) -> Floats:
        return np.asarray(self.risks[np.maximum(np.searchsorted(self.times, times) - 1, 0)])


def incidence(
    status: Floats,
    follow_up: Floats,
    weight: Floats | None = None,
    entry: Floats | None = None,
    competing: Floats | None = None,
) -> Incidence:
    weight = np.ones(len(status)) if weight is None else weight
    if entry is not None:
        weight = weight * ((entry < follow_up) | (entry <= 0))
    times, place = np.unique(follow_up, return_inverse=True)
    at_risk = np.cumsum(np.bincount(place, weight)[::-1])[::-1]
    if entry is not None:
        absent = np.bincount(
            np.searchsorted(times, entry, side="right") * (entry > 0), weight, len(times) + 1
        )
        least = np.minimum(SMALLEST_RISK_SET * weight.mean(), at_risk)
        at_risk = np.maximum(at_risk - np.cumsum(absent[:0:-1])[::-1], least)
    own = np.bincount(place, weight * status) / np.maximum(at_risk, 1e-300)
    others = (
        0 if competing is None else np.bincount(place, weight * (competing > 0)) / np.maximum(at_risk, 1e-300)
    )
    free = np.cumprod(np.append(1, 1 - own - others))[:-1]
    return Incidence(np.append(-np.inf, times), np.append(0, np.cumsum(free * own)))
