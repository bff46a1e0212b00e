"""One written date, read under each order of day, month and year, so that ambiguity can be seen."""

import math
import re
from datetime import date

ORDERS = ("dmy", "mdy", "ymd")

# How month names start in English, German, French, Spanish, Italian, Portuguese, Dutch and Polish.
_MONTH_STARTS = (
    "jan jän ene gen sty",
    "feb fév fev lut",
    "mar mär mrz maa mrt",
    "apr avr abr kwi",
    "may mai mag mei maj",
    "jun juin giu cze",
    "jul juil lug lip",
    "aug aoû aou ago sie",
    "sep set wrz",
    "oct okt ott out paź paz",
    "nov lis",
    "dec dez déc dic gru",
)
_MONTHS = {start: month for month, starts in enumerate(_MONTH_STARTS, 1) for start in starts.split()}
_ERAS = {"令和": 2018, "r": 2018, "平成": 1988, "h": 1988, "昭和": 1925, "s": 1925, "大正": 1911, "t": 1911}
_ERA_YEAR = re.compile(rf"^({'|'.join(_ERAS)})\.? ?(\d\d?|元)(?=\D)")
_FILLER = re.compile(
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|\(\w\)|(?<=\d)(st|nd|rd|th|er)\b|\b(of|de)\b|[年月日년월일]"
)
_EPOCH = date(1970, 1, 1).toordinal()


def date_readings(text: str) -> list[float]:
    """Days since 1970 under each of ORDERS, NaN where that order gives no date.

    A four-digit year at the front, or a month's name, settles the order. A month alone is its first day.
    """
    text = _ERA_YEAR.sub(lambda era: str(_ERAS[era[1]] + int(era[2].replace("元", "1"))), text.lower())
    year_first = "年" in text
    parts = re.findall(r"[0-9]+|[^\W\d_]+|[^-/., ]", _FILLER.sub(" ", text))
    numbers = [part for part in parts if part.isascii() and part.isdigit()]
    names = [part for part in parts if part not in numbers]
    if len(names) == 1 and len(numbers) in (1, 2):
        month = str(_MONTHS.get(names[0][:4]) or _MONTHS.get(names[0][:3], 0))
        if len(numbers) == 1 and parts[0] in numbers and len(parts[0]) < 3 and int(parts[0]) <= 31:
            return [math.nan] * 3  # 12-Jan has no year.
        day, year = ["1", *numbers][-2:]
        if len(day) == 4:
            day, year = year, day
        return [_days(year, month, day)] * 3
    if names:
        return [math.nan] * 3
    if len(numbers) == 1 and len(numbers[0]) == 8:
        digits = numbers[0]
        cut = 2 if digits[4:6] in ("19", "20") else 4
        numbers = [digits[:cut], digits[cut : cut + 2], digits[cut + 2 :]]
    elif len(numbers) == 2 and 4 in map(len, numbers):
        numbers = [*sorted(numbers, key=len, reverse=True), "1"]
    if len(numbers) != 3:
        return [math.nan] * 3
    first, second, third = numbers
    if year_first or len(first) == 4:
        return [_days(first, second, third)] * 3
    return [_days(third, second, first), _days(third, first, second), _days(first, second, third)]


def _days(year: str, month: str, day: str) -> float:
    if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        return math.nan
    full_year = int(year)
    if len(year) == 2:
        # Data are from the past; a planned visit may be next year.
        latest = date.today().year + 1
        full_year = latest - (latest - full_year) % 100
    try:
        return date(full_year, int(month), int(day)).toordinal() - _EPOCH
    except ValueError:
        return math.nan
