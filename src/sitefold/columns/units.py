"""Whether plain numbers can be taken for days, as `180d` or a column of dates beside them would have it."""

import re

import numpy as np

from sitefold.arrays import Floats

_NAMED = {
    "seconds": "sec secs seconds epoch unix 秒",
    "minutes": "mins minute minutes minuten",
    "hours": "hr hrs hour hours stunden heures horas",
    "weeks": "wk wks week weeks woche wochen semaines semanas 週 週数",
    "months": "mo mos mth mths month months monat monate mois meses 月数",
    "quarters": "quarter quarters",
    "years": "yr yrs year years jahr jahre années años 年 年数 年度",
}
_DAYS = {"d", "day", "days", "date", "tag", "tage", "jours", "días", "日数"}
# Three centuries, which leaves room for any program's count of days but the astronomers'.
_MOST_DAYS = 110_000


def why_not_days(name: str, values: Floats) -> str | None:
    """What speaks against days, in the column's name or in its numbers."""
    known = values[~np.isnan(values)]
    if (np.abs(known) > _MOST_DAYS).sum() > len(known) / 2:
        return "are too large to be days"
    # In 'time_5yr' and 'fu_12_months' the unit belongs to the horizon.
    unnumbered = re.sub(r"(?i)(\d+|(?<![a-z])(one|two|three|five|six|ten))[\W_]*[^\W\d_]+", " ", name)
    words = set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unnumbered).lower()))
    if words & _DAYS:
        return None
    for unit, spellings in _NAMED.items():
        if words.intersection(spellings.split()):
            return f"by their name are {unit}"
    if len(known) and known.min() > 1900 and (known < 2100).mean() > 0.5:
        return "look like calendar years"
    return None
