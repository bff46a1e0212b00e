"""Cuts in the calendar, and which rows lie on each side of one."""

from dataclasses import dataclass, replace

import numpy as np

from sitefold.arrays import Bools, Floats
from sitefold.columns.durations import Duration
from sitefold.columns.times import format_time
from sitefold.designs.maturity import Wait
from sitefold.errors import InputError, option
from sitefold.notes.design import Unused

MOST_CUTS = 10_000


@dataclass(frozen=True, eq=False)
class Period:
    """The rows that may train at a cut, those that follow it, and why the rest do neither."""

    cut: float
    earlier: Bools
    later: Bools
    left_out: dict[Unused, int]


@dataclass(frozen=True)
class Timeline:
    wait: Wait
    dated: bool
    cuts: tuple[float, ...] = ()
    every: Duration | None = None
    gap: Duration | None = None
    window: Duration | None = None
    end: float = np.inf
    """No row from this time on is tested."""

    def format(self, time: float) -> str:
        return format_time(time, self.dated)

    def period(self, index: int, time: Floats, known: Floats) -> Period:
        cut, end = self.cuts[index], (*self.cuts, self.end)[index + 1]
        past, started = time < cut, time < end
        before_gap = time < _before(self.gap, cut)
        labelled = before_gap & (known <= cut)
        earlier = labelled & self._in_window(time, cut)
        later = started & ~past & ~self.wait.too_recent(time)
        timed, n_started, n_past, n_before_gap, n_labelled, n_earlier, n_later = (
            int(np.count_nonzero(rows))
            for rows in (~np.isnan(time), started, past, before_gap, labelled, earlier, later)
        )
        left_out = {
            Unused.NO_TIME: len(time) - timed,
            Unused.BEFORE_WINDOW: n_labelled - n_earlier,
            Unused.LABEL_NOT_KNOWN: n_before_gap - n_labelled,
            Unused.IN_GAP: n_past - n_before_gap,
            Unused.TOO_RECENT: n_started - n_past - n_later,
            Unused.AFTER_PERIOD: timed - n_started,
        }
        return Period(cut, earlier, later, left_out)

    def _in_window(self, time: Floats, cut: float) -> Bools:
        """The window ends where usable rows end, so waiting for labels does not shorten it."""
        if self.window is None:
            return np.ones(len(time), bool)
        gap_start, last_usable = _before(self.gap, cut), self.wait.last_usable_time(cut)
        if last_usable < gap_start:
            return time > _before(self.window, last_usable)
        return time >= _before(self.window, gap_start)

    def final_rows(self, time: Floats) -> Bools:
        """The rows for a model built once the data end."""
        usable = ~self.wait.too_recent(time)
        if self.window is not None:
            usable &= time > _before(self.window, float(np.nanmax(time[usable])))
        return usable

    def with_cuts(self, time: Floats, known: Floats, count: int) -> Timeline:
        """Fill in the cuts that were not given: up to `count` of them, or one `every` so often."""
        cuts = self.cuts or self._automatic_cuts(time, known, 1 if self.every else count)
        if self.every is not None and cuts:
            cuts = self._regular_cuts(self.every, cuts[0], float(np.nanmax(time)))
        return replace(self, cuts=cuts)

    def _automatic_cuts(self, time: Floats, known: Floats, count: int) -> tuple[float, ...]:
        """The first cut has as many rows to train on as follow it; the others share those equally."""
        testable = np.sort(time[(time < self.end) & ~self.wait.too_recent(time)])
        candidates = np.unique(np.floor(testable))
        if len(candidates) < 20 * count or np.ptp(testable % 1) < 1e-6:
            candidates = np.unique(testable)
        past_gap = np.nextafter(time if self.gap is None else self.gap.after(time), np.inf)
        n_training = np.searchsorted(np.sort(np.maximum(past_gap, known)), candidates, side="right")
        candidates, n_training = candidates[n_training > 0], n_training[n_training > 0]
        count = min(count, len(candidates))
        if not count:
            return ()
        n_later = len(testable) - np.searchsorted(testable, candidates)
        first = np.abs(n_training - n_later).argmin()
        steps = np.arange(count)
        wanted = n_later[first] * (1 - steps / count)
        nearest = np.rint(np.interp(-wanted, -n_later, np.arange(len(candidates)))).astype(np.intp)
        # Many rows at one time can put two cuts in one place: push them apart.
        apart = np.minimum(np.maximum.accumulate(nearest - steps), len(candidates) - count) + steps
        return tuple(candidates[apart].tolist())

    def _regular_cuts(self, every: Duration, first: float, last: float) -> tuple[float, ...]:
        if last - first > MOST_CUTS * every.length:
            raise InputError(
                f"A cut every {every} makes over {MOST_CUTS:,} periods. Give a longer {option('every')}."
            )
        cuts = [first]
        while (following := float(replace(every, amount=every.amount * len(cuts)).after(first))) <= last:
            cuts.append(following)
        return tuple(cuts)

    def within(self, cut: float | None) -> Timeline:
        """The rule for splitting the training rows of `cut` again."""
        end = np.inf
        if self.wait.censored and cut is not None:
            # Later rows cannot have reached the horizon by the cut, so nothing could score them.
            end = _before(self.wait.horizon, cut)
        return replace(self, cuts=(), every=None, end=end)


def _before(duration: Duration | None, time: float) -> float:
    return time if duration is None else float(duration.before(time))
