"""Times from several zones on one clock, so that they compare as instants and keep their local dates."""

from datetime import tzinfo

import numpy as np
import pandas as pd

from sitefold.arrays import Floats

_EPOCH = np.datetime64(0, "us")


def days_since_1970(moments: pd.DatetimeIndex) -> Floats:
    days: Floats = (moments.as_unit("us").to_numpy() - _EPOCH) / np.timedelta64(1, "D")
    return days


def on_clock(instants: pd.DatetimeIndex, zone: tzinfo) -> Floats:
    """What the zone's clocks showed. The hour that they repeat in autumn runs at half speed, to keep the order."""
    local = instants.as_unit("us").tz_convert(zone)
    shown = local.tz_localize(None)
    days = days_since_1970(shown)
    twice = np.flatnonzero(np.asarray(shown.tz_localize(zone, ambiguous="NaT").isna()) & ~np.isnan(days))
    if len(twice):
        start = shown[twice].floor("h")
        began = start.tz_localize(zone, ambiguous=np.ones(len(twice), bool))
        passed = local[twice].tz_convert("UTC") - began.tz_convert("UTC")
        days[twice] = days_since_1970(start + passed / 2)
    return days


def instants_of(days: Floats) -> pd.DatetimeIndex:
    """From days since 1970 in UTC, to the millisecond."""
    return pd.DatetimeIndex(_EPOCH + np.round(days * 86_400_000).astype("m8[ms]"), tz="UTC")
