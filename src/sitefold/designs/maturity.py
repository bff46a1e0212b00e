"""When a row's outcome may first be used in training."""

from dataclasses import dataclass

import numpy as np

from sitefold.arrays import Bools, Floats, Ints, count_codes
from sitefold.columns.durations import Duration
from sitefold.errors import InputError, option
from sitefold.notes.design import DesignNote
from sitefold.notes.note import Note
from sitefold.outcomes.outcome import Outcome

_NEARLY_ALL = 0.95
_SMALLEST_CLEAR_DISTANCE = 0.05
_FALSE_ALARM_RATE = 0.01


@dataclass(frozen=True)
class Wait:
    """How long rows wait for their labels."""

    horizon: Duration | None = None
    by_label_time: bool = False
    hold_back: float = 0.0
    """The delay by which nearly all labels are in; 0 unless the delay depends on the outcome."""
    last_label: float = np.inf
    censored: bool = False
    """Time-to-event rows do not wait: their follow-up is cut short instead."""

    def last_usable_time(self, cut: float) -> float:
        """The latest time of a row that can have waited long enough by `cut`."""
        if self.censored or self.horizon is None:
            return cut
        return min(float(self.horizon.before(cut)), cut - self.hold_back)

    def too_recent(self, time: Floats) -> Bools:
        """Rows so close to the end of the data that they have a label only if it came quickly."""
        return time > self.last_label - self.hold_back


def label_wait(
    strata: Ints, time: Floats, label_time: Floats | None, horizon: Duration | None, *, dated: bool
) -> tuple[Wait, Floats, list[Note]]:
    """The rule for waiting, each row's time of first use under it (NaN: never), and notes."""
    if label_time is None:
        if horizon is None:
            raise InputError(
                "A design in time must know when each outcome became known, or it would train on the "
                f"future. Give {option('horizon')}, which may be 0 for outcomes known at once, or a column "
                f"with {option('label_time')}."
            )
        return Wait(horizon), horizon.after(time), []

    timed = ~np.isnan(time)
    delay, strata = (label_time - time)[timed], strata[timed]
    notes = _notes_on_delays(delay, horizon)
    hold_back = 0.0
    if dependence := _dependence(delay, strata, dated):
        if horizon is None:
            raise InputError(
                f"{dependence} Training on the labels known at a cut would distort the outcome rate. Add "
                f"{option('horizon')}, the follow-up that defines the outcome (0 if there is none), and all "
                "rows will wait equally long."
            )
        hold_back = _delay_of_nearly_all(delay, strata)
        notes.append(dependence)

    known = label_time
    if horizon is not None:
        known = np.fmax(label_time, np.maximum(horizon.after(time), time + hold_back))
    last_label = float(np.nanmax(label_time)) if hold_back else np.inf
    return Wait(horizon, True, hold_back, last_label), known, notes


def extract_wait(
    outcome: Outcome,
    time: Floats | None,
    label_time: Floats | None,
    horizon: Duration | None,
    *,
    dated: bool,
    least: float = 0.0,
) -> tuple[Wait, list[Note]]:
    """The same rule for rows that are used all at once, where only `too_recent` matters.

    `least` is a delay that is known from other rows to be needed.
    """
    if time is None or label_time is None or outcome.censored_at_cuts or np.isnan(time).all():
        return Wait(horizon), []
    wait, _, notes = label_wait(outcome.strata(), time, label_time, horizon, dated=dated)
    if least > wait.hold_back:
        last = float(np.fmax.reduce(label_time, initial=np.nanmax(time)))
        wait = Wait(horizon, True, least, last)
    return wait, notes


def _notes_on_delays(delay: Floats, horizon: Duration | None) -> list[Note]:
    early, missing = int((delay < 0).sum()), int(np.isnan(delay).sum())
    if 2 * early > len(delay) - missing:
        raise InputError(
            f"In {early:,} of {len(delay):,} rows the label time is before the row's own time. "
            f"{option('label_time')} is the time at which the outcome became known; if the column holds "
            "a delay, put + before its name."
        )
    notes = []
    if early:
        notes.append(DesignNote.EARLY_LABELS(rows=early))
    if missing:
        notes.append(
            (DesignNote.NO_LABEL_TIME if horizon is None else DesignNote.HORIZON_AS_LABEL_TIME)(rows=missing)
        )
    return notes


def _dependence(delay: Floats, strata: Ints, dated: bool) -> Note | None:
    """How some stratum's delays clearly differ from the others', by a Kolmogorov-Smirnov test.

    The distance between the two distributions is the most by which a cut can favour one outcome. A
    missing delay counts as endless, so a column that is filled in only for events differs most of all.
    """
    finite = delay[~np.isnan(delay)]
    if not len(finite):
        return None
    edges = np.unique(np.quantile(finite, np.linspace(0, 1, 201), method="lower"))
    n_strata, n_bins = count_codes(strata), len(edges) + 1
    cells = strata * n_bins + np.searchsorted(edges, delay)
    inside = np.bincount(cells, minlength=n_strata * n_bins).reshape(n_strata, -1).cumsum(axis=1)
    outside = inside.sum(axis=0) - inside
    tests = 1 if n_strata == 2 else n_strata
    with np.errstate(divide="ignore", invalid="ignore"):
        share, other_share = inside / inside[:, -1:], outside / outside[:, -1:]
        noise = 1 / inside[:, -1] + 1 / outside[:, -1]
    distance = np.abs(share - other_share)
    by_chance = np.sqrt(np.log(2 * tests / _FALSE_ALARM_RATE) / 2 * noise)
    clear = np.flatnonzero(distance.max(axis=1) > np.maximum(by_chance, _SMALLEST_CLEAR_DISTANCE))
    if not len(clear):
        return None
    stratum = clear[-1]
    at = distance[stratum].argmax()
    return DesignNote.DELAY_DEPENDS_ON_OUTCOME(
        delay=span(edges[at], dated),
        stratum="events" if n_strata == 2 else "one band of outcomes",
        share=share[stratum, at],
        other_share=other_share[stratum, at],
    )


def _delay_of_nearly_all(delay: Floats, strata: Ints) -> float:
    """Taken in the slowest stratum: an overall quantile would overlook rare events that are slow."""
    recorded = ~np.isnan(delay)
    delay, strata = np.maximum(delay[recorded], 0), strata[recorded]
    present = np.flatnonzero(np.bincount(strata))
    return max(float(np.quantile(delay[strata == each], _NEARLY_ALL, method="higher")) for each in present)


def span(length: float, dated: bool) -> str:
    """A length of time in words."""
    figure = f"{length:,.0f}" if length >= 100 else f"{length:.3g}"
    return figure if not dated else f"{figure} {'day' if figure == '1' else 'days'}"
