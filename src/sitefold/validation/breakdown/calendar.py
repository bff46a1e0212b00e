"""When each period starts."""

from dataclasses import replace

import numpy as np

from sitefold.arrays import Floats
from sitefold.columns.durations import Duration
from sitefold.designs.folds import Design
from sitefold.errors import InputError, option
from sitefold.measures.curves.histogram import round_step
from sitefold.notes.data import StudyNote
from sitefold.study.study import Study

MOST_PERIODS, _USUAL_PERIODS = 1_000, 12
_ROUND = [Duration.parse(each) for each in ("1d", "1w", "1mo", "3mo", "6mo", "1y", "2y", "5y", "20y")]
_A_MONDAY = 4.0


def periods_of_study(study: Study, written: str) -> Floats:
    if study.time is None:
        raise InputError(f"{option('every')} needs {option('time')}, the column of the times of prediction.")
    every, first, last = study.duration(written, "every"), np.nanmin(study.time), np.nanmax(study.time)
    if not last - first < MOST_PERIODS * every.length:
        raise InputError(
            f"Periods of {every} would be over {MOST_PERIODS:,}. Give a longer {option('every')}."
        )
    if study.horizon is None and study.label_time is None:
        study.notes.append(StudyNote.TAKEN_AS_FINAL())
    if untimed := np.count_nonzero(np.isnan(study.time)):
        study.notes.append(StudyNote.NO_PERIOD(rows=untimed))
    return _regular(every, first, last, study.dated)


def periods_of_design(design: Design) -> Floats | None:
    """From cut to cut. The time after a single cut is divided by the calendar."""
    if (timeline := design.timeline) is None:
        return None
    if len(cuts := np.array(timeline.cuts)) > 1:
        return cuts[:: -(-len(cuts) // MOST_PERIODS)]
    if not (span := float(np.nanmax(design.times[0])) - cuts[0]) > 0:
        return None
    every = Duration(round_step(span, _USUAL_PERIODS))
    if timeline.dated:
        every = next((each for each in _ROUND if span <= _USUAL_PERIODS * each.length), _ROUND[-1])
    return _regular(every, cuts[0], cuts[0] + span, timeline.dated).clip(cuts[0])


def _regular(every: Duration, first: float, last: float, dated: bool) -> Floats:
    """Months, quarters, years and weeks start as in the calendar, so that next month's run has the same periods."""
    months = every.amount * {"mo": 1, "y": 12}.get(every.unit, np.nan)
    if dated and months.is_integer():
        month = (
            np.datetime64(int(np.floor(first)), "D").astype("M8[M]").astype(int) // int(months) * int(months)
        )
        start = float(np.datetime64(int(month), "M").astype("M8[D]").astype(int))
    elif dated:
        start = first - (first - _A_MONDAY) % 7 if every.unit == "w" else np.floor(first)
    else:
        start = np.floor(first / every.length) * every.length
    steps = range(int((last - start) / every.length) + 2)
    starts = np.round([replace(every, amount=every.amount * step).after(start) for step in steps], 10)
    return starts[starts <= last]
