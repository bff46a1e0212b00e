"""Cox's partial likelihood with Efron's rule for ties, as a function of the rows' linear predictor.

Rows are never sorted. Each holds a slot, 2k + status, where k counts the event times that it reached;
sums over risk sets are sums by slot, accumulated. Slot 0 is at risk at no event time, so moving a row
there masks it.

A row that enters late is taken out again at its `entry`, the slot of a row censored then. Strata follow one another
on one axis of time, and each row enters at the start of its own.
"""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.compiled import kernel

_SMALLEST_SIZE = 1e-140  # of a risk set, so that its inverse square is finite


@dataclass(frozen=True)
class RiskSets:
    times: Floats  # distinct event times, ascending, after a leading -inf
    slot: Ints
    events: Ints  # at each time
    longest: int  # a row that is in the last risk set
    weight: Floats | None = None  # each row's
    entry: Ints = field(default_factory=lambda: np.empty(0, np.intp))  # empty if all are there from the start
    strata: Ints | None = None  # of the times, which then ascend within each

    @classmethod
    def arrange(
        cls, follow_up: Floats, status: Floats, entry: Floats | None = None, stratum: Ints | None = None
    ) -> RiskSets:
        plain = cls._from_the_start(follow_up, status)
        if entry is None and stratum is None:
            return plain
        width = len(plain.times)
        first = np.zeros(len(status), np.intp) if stratum is None else stratum * width
        reached, entered = first + plain.slot // 2, first
        if entry is not None:
            entered = first + (np.searchsorted(plain.times, entry, side="right") - 1) * (entry > 0)
        keys, events = np.unique(reached[status > 0], return_counts=True)
        slot, start = (2 * np.searchsorted(keys, each, side="right") for each in (reached, entered))
        slot += status > 0
        times, strata = np.append(-np.inf, plain.times[keys % width]), np.append(0, keys // width)
        return cls(
            times,
            slot,
            np.append(0, events),
            int(slot.argmax()),
            None,
            start,
            None if stratum is None else strata,
        )

    @classmethod
    def _from_the_start(cls, follow_up: Floats, status: Floats) -> RiskSets:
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

    @property
    def at_risk(self) -> Bools:
        """The rows that are in some risk set."""
        if not len(self.entry):
            return self.slot > 0
        return np.asarray(self.borne(np.cumsum(self.events).repeat(2).astype(np.float64)) > 0)

    def borne(self, by_slot: Floats) -> Floats:
        """How much of a cumulative amount falls within each row's follow-up."""
        return by_slot[self.slot] - by_slot[self.entry] if len(self.entry) else by_slot[self.slot]

    def among_those_at_risk(self, values: Floats) -> tuple[Floats, Floats]:
        """At each time, the sum over the rows at risk; and over those with their event then."""
        sums = np.bincount(self.slot, values, 2 * len(self.times)).astype(np.float64)
        tied = sums[1::2].copy()
        if len(self.entry):
            sums -= np.bincount(self.entry, values, len(sums))
        return np.cumsum(sums[::-1])[::-1][::2], tied

    def without(self, dropped: Ints) -> RiskSets:
        if not len(dropped):
            return self
        slot, lost = self.slot.copy(), self.slot[dropped]
        events = self.events - np.bincount(lost[lost & 1 == 1] // 2, minlength=len(self.times))
        slot[dropped] = 0
        # Rows that leave before the first of the remaining events are no longer at risk.
        slot[slot < 2 * np.argmax(events > 0)] = 0
        entry = np.minimum(self.entry, slot) if len(self.entry) else self.entry
        return replace(self, slot=slot, events=events, longest=int(slot.argmax()), entry=entry)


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
            sets.slot, sets.entry, sets.events, sets.weighted_events, self.relative
        )
        self.residual, events_eta = _residuals(
            sets.slot, sets.status, self.hazard, self.relative, eta, self.shift
        )
        self.loglik = -np.inf
        if sizes.min() > _SMALLEST_SIZE:
            if len(sets.entry):
                self.residual += self.relative * self.hazard[sets.entry]
            logs = np.log(sizes)
            if sets.weight is not None:
                logs *= np.repeat(sets.weighted_events / np.maximum(sets.events, 1), sets.events)
            self.loglik = float(events_eta - logs.sum())

    def expected(self) -> Floats:
        """Each row's expected number of events."""
        return self.relative * self.sets.borne(self.hazard)

    def curvature(self, column: Floats) -> Floats:
        """Minus the Hessian, which is rows x rows and never formed, times a column."""
        # The product ignores a constant, and centring keeps a far-off column from cancelling.
        centre = column[self.sets.longest]
        return _curvature(
            self.sets.slot, self.sets.entry, self.hazard, self.squares, self.relative, column - centre
        )

    def risk_set_means(self, column: Floats) -> Floats:
        """At each event time, the mean of a column among those at risk, by their hazards."""
        sets = self.sets
        at_risk, tied = sets.among_those_at_risk(self.relative * column)
        jumps, missed = np.diff(self.hazard[::2], prepend=0), self.hazard[::2] - self.hazard[1::2]
        return np.asarray((jumps * at_risk - missed * tied) / (sets.weighted_events + 1e-300))

    def scores(self, column: Floats) -> Floats:
        """Each row's part in the gradient for a column, with its weight."""
        column, sets = column - column[self.sets.longest], self.sets
        return np.asarray(
            sets.status * (column - self.risk_set_means(column)[sets.slot // 2]) - self.curvature(column)
        )

    def scaled(self, by_time: Floats) -> PartialLikelihood:
        """Whose `expected` and `curvature` count each event time so many times."""
        scaled, earlier = copy(self), np.append(0, self.hazard[:-2:2])
        scaled.hazard = ((self.hazard.reshape(-1, 2) - earlier[:, None]) * by_time[:, None]).ravel()
        _accumulate(scaled.hazard)
        scaled.squares = self.squares * by_time[:, None]
        return scaled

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
        gradient = self.relative * self.sets.borne(by_slot / -total)
        return float(np.log(total) - self.shift), float(by_slot[-2] / total**2), gradient


def shared_hazard(sets: RiskSets, own_events: Floats, relative: Floats) -> Floats:
    """By slot, one cause's cumulative hazard.

    The `sets` are of all causes, so that ties between causes count as ties.
    """
    return _efron_sums(sets.slot, sets.entry, sets.events, own_events, relative)[1]


@kernel
def _largest_at_risk(slot: Ints, eta: Floats) -> float:
    largest = -np.inf
    for row in range(len(slot)):
        if eta[row] > largest and slot[row] > 0:
            largest = eta[row]
    return largest


@kernel
def _efron_sums(
    slot: Ints, entry: Ints, events: Ints, weighted: Floats, relative: Floats
) -> tuple[Floats, Floats, Floats]:
    """For the l-th of d tied events, f = l/d and size = (all at risk) - f * (the tied events).

    Each has their mean weight.
    Returns every size; the cumulative hazard by slot; and by time the sums of (1, f, f^2) / size^2.
    """
    total = np.zeros(2 * len(events))
    for row in range(len(slot)):
        total[slot[row]] += relative[row]
    for row in range(len(entry)):
        total[entry[row]] -= relative[row]
    remaining = 0
    for time in range(len(events)):
        remaining += events[time]
    sizes = np.empty(remaining)
    hazard = np.zeros(2 * len(events))
    squares = np.zeros((len(events), 3))
    at_risk = 0.0
    for time in range(len(events) - 1, 0, -1):
        tied = total[2 * time + 1]
        at_risk = max(at_risk + total[2 * time] + tied, tied)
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
def _curvature(
    slot: Ints, entry: Ints, hazard: Floats, squares: Floats, relative: Floats, column: Floats
) -> Floats:
    """Overwrites `column` with the product."""
    sums = np.zeros(len(hazard))
    for row in range(len(slot)):
        sums[slot[row]] += relative[row] * column[row]
    for row in range(len(entry)):
        sums[entry[row]] -= relative[row] * column[row]
    sums[0] = at_risk = 0.0
    for time in range(len(squares) - 1, 0, -1):
        tied = sums[2 * time + 1]
        at_risk += sums[2 * time] + tied
        sums[2 * time] = squares[time, 0] * at_risk - squares[time, 1] * tied
        sums[2 * time + 1] = sums[2 * time] - squares[time, 1] * at_risk + squares[time, 2] * tied
    _accumulate(sums)
    if len(entry):
        for row in range(len(slot)):
            last, first = slot[row], entry[row]
            column[row] = relative[row] * (
                (hazard[last] - hazard[first]) * column[row] - (sums[last] - sums[first])
            )
        return column
    for row in range(len(slot)):
        column[row] = relative[row] * (hazard[slot[row]] * column[row] - sums[slot[row]])
    return column
