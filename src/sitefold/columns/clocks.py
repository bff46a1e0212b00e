"""A written moment as its date, its clock time and its zone."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sitefold.arrays import Bools, Floats
from sitefold.columns.dates import ORDERS, date_readings

_CLOCK = (
    r"(?is)^(?P<day>.*?)(?:(?:T|,? |:)(?P<hour>\d{1,2})[:時](?P<minute>\d\d)分?"
    r"(?::?(?P<second>\d\d(?:\.\d+)?)秒?)?"
    r" ?(?P<half>[ap])?(?:\.?m\.?)? ?(?P<zone>Z|UTC|GMT|JST)?"
    r"(?:(?P<sign>[-+])(?P<zone_hour>\d\d)(?::?(?P<zone_minute>\d\d))?)?)?$"
)


class MomentReadings(NamedTuple):
    """In days: each text under each of ORDERS, and how far its zone is ahead of UTC. NaN where it has none."""

    readings: Floats
    offsets: Floats


def read_moments(texts: pa.Array) -> MomentReadings:
    """Each distinct day is parsed once."""
    if pc.any(pc.match_substring_regex(texts, r"^\d{8}[T _]?\d{4}")).as_py():
        texts = pc.replace_substring_regex(texts, r"^(\d{8})[T _]?(\d\d)(\d\d)", r"\1 \2:\3")
    parts = pc.extract_regex(texts, _CLOCK)
    hour, minute, second, zone_hour, zone_minute = (
        np.asarray(pc.cast(pc.utf8_lpad(parts.field(name), 1, "0"), pa.float64()))
        for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )

    def has(name: str, text: str) -> Bools:
        return np.asarray(pc.equal(pc.utf8_lower(parts.field(name)), text))

    hour = np.where(has("half", "") | (hour > 12), hour, hour % 12 + 12 * has("half", "p"))
    real = (hour <= 24) & (minute < 60) & (second < 61) & (zone_hour <= 14) & (zone_minute < 60)
    clock = np.where(real, (hour * 3600 + minute * 60 + second) / 86_400, np.nan)
    minutes_ahead = np.where(has("sign", "-"), -1, 1) * (zone_hour * 60 + zone_minute) + 540 * has(
        "zone", "jst"
    )
    offsets = np.where(has("zone", "") & has("sign", ""), np.nan, minutes_ahead / 1440)
    days = pc.dictionary_encode(parts.field("day"))
    by_day = np.array([date_readings(text) for text in days.dictionary.to_pylist()]).reshape(-1, len(ORDERS))
    return MomentReadings(by_day[np.asarray(days.indices)] + clock[:, None], offsets)
