"""Cox's partial likelihood with Efron's rule for ties, as a function of the rows' linear predictor.

Rows are never sorted. Each holds a slot, 2k + status, where k counts the event times that it reached;
sums over risk sets are sums by slot, accumulated. Slot 0 is at risk at no event time, so moving a row
there masks it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.compiled import kernel

_SMALLEST_SIZE = 1e-140  # of a risk set, so that its inverse square is finite


@dataclass(frozen=True)
class RiskSets:
    times: Floats  # distinct event times, ascending, after a leading -inf
    slot: Ints
    events: Ints  # at each time
    longest: int  # a row that is in every risk set
    weight: Floats | None = None  # each row's

    @classmethod
    def arrange(cls, follow_up: Floats, status: Floats) -> "RiskSets":
        order = np.argsort(follow_up)
        ascending, is_event = follow_up[order], status[order] > 0
        starts = np.flatnonzero(np.concatenate([[True], ascending[1:] != ascending[:-1]]))
        events = np.add.reduceat(is_event, starts, dtype=np.intp)
        reached = np.repeat(np.cumsum(events > 0), np.diff(starts, append=len(order)))
        slot = np.empty(len(order), np.intp)
        slot[order] = 2 * reached + is_event
        times = np.append(-np.inf, ascending[starts[events > 0]])
        return cls(times, slot, np.append(0, events[events > 0]), int(slot.argmax()))

    @cached_property
    def status(self) -> Floats:
        """Weighted."""
        return (self.slot & 1) * (1.0 if self.weight is None else self.weight)

    @cached_property
    def weighted_events(self) -> Floats:
        if self.weight is None:
            return self.events.astype(np.float64)
        return np.bincount(self.slot // 2, self.status, len(self.times)).astype(np.float64)

    def without(self, dropped: Ints) -> "RiskSets":
        if not len(dropped):
            return self
        slot, lost = self.slot.copy(), self.slot[dropped]
        events = self.events - np.bincount(lost[lost & 1 == 1] // 2, minlength=len(self.times))
        slot[dropped] = 0
        # Rows that leave before the first of the remaining events are no longer at risk.
        slot[slot < 2 * np.argmax(events > 0)] = 0
        return RiskSets(self.times, slot, events, int(slot.argmax()))


class PartialLikelihood:
    """The log-likelihood at one linear predictor, with its first two derivatives in that predictor."""

    def __init__(self, sets: RiskSets, eta: Floats) -> None:
        self.sets = sets
        self.shift = float(_largest_at_risk(sets.slot, eta))
        # Only masked rows can exceed the shift.
        self.relative: Floats = np.minimum(eta - self.shift, 0.0)
        np.exp(self.relative, out=self.relative)
        if sets.weight is not None:
            self.relative *= sets.weight
        # `hazard` is cumulative, by slot: a tied event bears only its share of the jump at its own time.
        sizes, self.hazard, self.squares = _efron_sums(
            sets.slot, sets.events, sets.weighted_events, self.relative
        )
        self.residual, events_eta = _residuals(
            sets.slot, sets.status, self.hazard, self.relative, eta, self.shift
        )
        self.loglik = -np.inf
        if sizes.min() > _SMALLEST_SIZE:
            logs = np.log(sizes)
            if sets.weight is not None:
                logs *= np.repeat(sets.weighted_events / np.maximum(sets.events, 1), sets.events)
            self.loglik = float(events_eta - logs.sum())

    def expected(self) -> Floats:
        """Each row's expected number of events."""
        return self.relative * self.hazard[self.sets.slot]

    def curvature(self, column: Floats) -> Floats:
        """Minus the Hessian, which is rows x rows and never formed, times a column."""
        # The product ignores a constant, and centring keeps a far-off column from cancelling.
        centre = column[self.sets.longest]
        return _curvature(self.sets.slot, self.hazard, self.squares, self.relative, column - centre)

    def risk_set_means(self, column: Floats) -> Floats:
        """At each event time, the mean of a column among those at risk, by their hazards."""
        sets = self.sets
        sums = np.bincount(sets.slot, self.relative * column, len(self.hazard))
        at_risk, tied = np.cumsum(sums[::-1])[::-1][::2], sums[1::2]
        jumps, missed = np.diff(self.hazard[::2], prepend=0), self.hazard[::2] - self.hazard[1::2]
        return np.asarray((jumps * at_risk - missed * tied) / (sets.weighted_events + 1e-300))

    def scores(self, column: Floats) -> Floats:
        """Each row's part in the gradient for a column, with its weight."""
        column, sets = column - column[self.sets.longest], self.sets
        return np.asarray(
            sets.status * (column - self.risk_set_means(column)[sets.slot // 2]) - self.curvature(column)
        )

    def hazard_influence(self, time: int) -> Floats:
        """Each row's on the log cumulative baseline hazard, were the linear predictor known."""
        sets = self.sets
        per_event = (
            np.diff(self.hazard[::2], prepend=0) / (sets.weighted_events + 1e-300) / self.hazard[2 * time]
        )
        return np.asarray(
            sets.status * (sets.slot // 2 <= time) * per_event[sets.slot // 2] + self.log_hazard(time)[2]
        )

    def log_hazard(self, time: int) -> tuple[float, float, Floats]:
        """The log cumulative baseline hazard at the event time of this index.

        Also its variance if the linear predictor were known, and its gradient in that predictor.
        """
        squares = np.where(np.arange(len(self.squares))[:, None] <= time, self.squares, 0.0)
        by_slot = np.column_stack([squares[:, 0], squares[:, 0] - squares[:, 1]]).ravel()
        _accumulate(by_slot)
        total = self.hazard[2 * time]
        gradient = self.relative * (by_slot / -total)[self.sets.slot]
        return float(np.log(total) - self.shift), float(by_slot[-2] / total**2), gradient


@kernel
def _largest_at_risk(slot: Ints, eta: Floats) -> float:
    largest = -np.inf
    for row in range(len(slot)):
        if eta[row] > largest and slot[row] > 0:
            largest = eta[row]
    return largest


@kernel
def _efron_sums(
    slot: Ints, events: Ints, weighted: Floats, relative: Floats
) -> tuple[Floats, Floats, Floats]:
    """For the l-th of d tied events, f = l/d and size = (all at risk) - f * (the tied events).

    Each has their mean weight.
    Returns every size; the cumulative hazard by slot; and by time the sums of (1, f, f^2) / size^2.
    """
    total = np.zeros(2 * len(events))
    for row in range(len(slot)):
        total[slot[row]] += relative[row]
    remaining = 0
    for time in range(len(events)):
        remaining += events[time]
    sizes = np.empty(remaining)
    hazard = np.zeros(2 * len(events))
    squares = np.zeros((len(events), 3))
    at_risk = 0.0
    for time in range(len(events) - 1, 0, -1):
        tied = total[2 * time + 1]
        at_risk += total[2 * time] + tied
        remaining -= events[time]
        jump = missed = plain = linear = quadratic = 0.0
        for order in range(events[time]):
            share = order / events[time]
            size = at_risk - share * tied
            sizes[remaining + order] = size
            inverse = 1.0 / size
            jump += inverse
            missed += share * inverse
            plain += inverse * inverse
            linear += share * inverse * inverse
            quadratic += share * share * inverse * inverse
        mean = weighted[time] / max(events[time], 1)
        hazard[2 * time], hazard[2 * time + 1] = mean * jump, mean * (jump - missed)
        squares[time, 0], squares[time, 1], squares[time, 2] = mean * plain, mean * linear, mean * quadratic
    _accumulate(hazard)
    return sizes, hazard, squares


@kernel
def _accumulate(by_slot: Floats) -> None:
    """Turn each time's own amount into the amount up to and including that time."""
    earlier = 0.0
    for time in range(len(by_slot) // 2):
        by_slot[2 * time + 1] += earlier
        earlier += by_slot[2 * time]
        by_slot[2 * time] = earlier


@kernel
def _residuals(
    slot: Ints, status: Floats, hazard: Floats, relative: Floats, eta: Floats, shift: float
) -> tuple[Floats, float]:
    residual = np.empty(len(slot))
    events_eta = 0.0
    for row in range(len(slot)):
        residual[row] = status[row] - relative[row] * hazard[slot[row]]
        events_eta += status[row] * (eta[row] - shift)
    return residual, events_eta


@kernel
def _curvature(slot: Ints, hazard: Floats, squares: Floats, relative: Floats, column: Floats) -> Floats:
    """Overwrites `column` with the product."""
    sums = np.zeros(len(hazard))
    for row in range(len(slot)):
        sums[slot[row]] += relative[row] * column[row]
    sums[0] = at_risk = 0.0
    for time in range(len(squares) - 1, 0, -1):
        tied = sums[2 * time + 1]
        at_risk += sums[2 * time] + tied
        sums[2 * time] = squares[time, 0] * at_risk - squares[time, 1] * tied
        sums[2 * time + 1] = sums[2 * time] - squares[time, 1] * at_risk + squares[time, 2] * tied
    _accumulate(sums)
    for row in range(len(slot)):
        column[row] = relative[row] * (hazard[slot[row]] * column[row] - sums[slot[row]])
    return column
