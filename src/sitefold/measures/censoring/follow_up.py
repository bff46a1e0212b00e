"""What a paper says of follow-up: its median, and observed against predicted risks over time in groups by risk."""

from typing import cast

import numpy as np
import pandas as pd

from sitefold.arrays import Bools, Floats, Ints
from sitefold.headcount import Headcount
from sitefold.measures.measurable import Followed
from sitefold.measures.scored import Scored
from sitefold.models.survival.observed import incidence

_MOST_GROUPS, _EVENTS_A_GROUP = 4, 25
_OBSERVED_POINTS, _PREDICTED_POINTS = 6, 2  # between two ticks


def median_follow_up(outcome: Followed) -> float:
    """By reverse Kaplan-Meier, to two digits so that it is no patient's own time. NaN if half are never censored."""
    entry, competing, *_ = outcome.course
    censored = (outcome.y if competing is None else outcome.y + competing) == 0
    times, shares = incidence(1.0 * censored, outcome.follow_up, outcome.weight, entry)
    return float(f"{times[shares >= 0.5 - 1e-12][0]:.2g}") if shares[-1] >= 0.5 - 1e-12 else np.nan


def curve_times(end: float, points: int = _PREDICTED_POINTS) -> Floats:
    """After 0, with so many points for each of a few intervals, which are whole numbers long if they can be."""
    intervals = next((count for count in (5, 4, 6, 3) if end % count == 0), 5)
    return np.arange(1, intervals * points + 1) / (intervals * points) * end


def risk_curves(
    scored: Scored, end: float, shares: Floats, known: Ints, curves: Floats | None, min_cell: int
) -> pd.DataFrame:
    """Groups end at some of the `shares` of the rows.

    `curves` has the predictions of the `known` rows at `curve_times`.
    An observed risk is given only once `min_cell` more patients have had the event.
    """
    outcome, order = cast(Followed, scored.outcome), scored.levelled.order
    count = int(np.clip(outcome.by_horizon.sum() // _EVENTS_A_GROUP, 1, _MOST_GROUPS))
    wanted = np.arange(1, count) / count
    if outcome.weight is not None:
        wanted = np.searchsorted(np.cumsum(outcome.weight[order]), wanted * outcome.weight.sum()) / len(order)
    ends = np.unique(np.rint(len(order) * shares[np.abs(shares[:, None] - wanted).argmin(axis=0)])).astype(
        np.intp
    )
    times, parts = np.append(0, curve_times(end, _OBSERVED_POINTS)), []
    place = np.full(len(order), -1)
    place[known] = np.arange(len(known))
    for number, rows in enumerate(filter(len, np.split(order, ends)), 1):
        own, people = outcome.take(rows), Headcount(min_cell, scored.patient).take(rows)
        entry, competing, *_ = own.course
        present = [
            (own.follow_up >= time) & (True if entry is None else (entry < time) | (entry <= 0))
            for time in times[::_OBSERVED_POINTS]
        ]
        columns = np.full((3, len(times)), np.nan)
        columns[0, ::_OBSERVED_POINTS] = [
            each.sum() if people.patients(each - 1, 1)[0] >= min_cell else np.nan for each in present
        ]
        columns[1] = np.append(0, incidence(own.y, own.follow_up, own.weight, entry, competing).by(times[1:]))
        columns[1, 1:][_too_soon(own, times[1:], people) | (times[1:] > own.follow_up.max())] = np.nan
        if curves is not None and len(some := rows[place[rows] >= 0]):
            weight = np.ones(len(some)) if outcome.weight is None else outcome.weight[some]
            columns[2, :: _OBSERVED_POINTS // _PREDICTED_POINTS] = np.append(
                0, curves[:, place[some]] @ weight / weight.sum()
            )
        head = {
            "group": number,
            "n": len(rows),
            "mean_risk": np.average(scored.prediction[rows], weights=own.weight),
            "time": times,
        }
        parts.append(
            pd.DataFrame(head | dict(zip(("at_risk", "observed", "predicted"), columns, strict=True)))
        )
    return pd.concat(parts, ignore_index=True).dropna(how="all", subset=["at_risk", "observed", "predicted"])


def _too_soon(outcome: Followed, times: Floats, people: Headcount) -> Bools:
    events = np.flatnonzero(outcome.y > 0)
    period, people = np.searchsorted(times, outcome.follow_up[events]), people.take(events)
    hidden, since = np.ones(len(times), bool), 0
    for now in range(len(times)):
        if people.patients(((period >= since) & (period <= now)) - 1, 1)[0] >= people.min_cell:
            hidden[now], since = False, now + 1
    return hidden
