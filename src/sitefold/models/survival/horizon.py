"""What follow-up shows of the risk by a horizon."""

import numpy as np

from sitefold.arrays import Bools, Floats
from sitefold.notes.fits import FitNote
from sitefold.notes.note import Note


def event_by(status: Floats, follow_up: Floats, horizon: float) -> Bools:
    """The cases. An event at the horizon itself counts."""
    return (status > 0) & (follow_up <= horizon)


def evidence(status: Floats, follow_up: Floats, horizon: float) -> tuple[Bools, Bools]:
    """The two kinds of row that a risk by the horizon needs: cases, and rows that are followed that long."""
    return event_by(status, follow_up, horizon), follow_up >= horizon


def missing_evidence(status: Floats, follow_up: Floats, horizon: float) -> Note | None:
    """Why no model can learn the risk by the horizon from these rows; None if one can."""
    cases, followed = evidence(status, follow_up, horizon)
    if not status.any():
        return FitNote.NO_EVENTS()
    if not followed.any():
        return FitNote.SHORT_FOLLOW_UP(last=np.max(follow_up), horizon=horizon)
    return None if cases.any() else FitNote.NO_EVENT_BY_HORIZON(horizon=horizon)


def without_rounding_errors(follow_up: Floats, *horizons: float) -> Floats:
    """Times to ten digits of the first horizon, so that exit less entry ties where it should, with the horizons too."""
    digits = 10 - int(np.ceil(np.log10(horizons[0])))
    rounded = np.round(follow_up, digits)
    for horizon in horizons:
        rounded = np.where(rounded == np.round(horizon, digits), horizon, rounded)
    return rounded
