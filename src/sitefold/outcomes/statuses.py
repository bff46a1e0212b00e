"""What the status beside a follow-up time means, and gaps in either that would distort the risk."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from sitefold.arrays import Bools, Floats
from sitefold.columns.labels import Categories
from sitefold.columns.spellings import match_labels
from sitefold.errors import InputError, listed, option
from sitefold.files.table import Table
from sitefold.models.survival.causes import FEWEST_EVENTS

# Not the short "cens", which by R's custom is 1 for an event.
_NAMES_CENSORING = re.compile(r"cnsr|censor|censur|zensi|打ち?切|(?<![a-z])(alive|survived|survivor)")
_MEANS_CENSORED = re.compile(
    r"(0|no|none|false|living|survived|生存|(censor|lost\b|withdr|打ち?切).*|(0:)?alive|no event|event.free|ltfu)"
)
OTHER_CAUSES = "other causes"  # those too rare to be named or fitted alone
_FEWEST_GAPS = 3
_SMALLEST_CLEAR_GAP = 0.05
_FALSE_ALARM_RATE = 0.001


def may_mark_censoring(table: Table, name: str) -> bool:
    """Whether the column's name or its value labels suggest that 1 is no event."""
    one = table.value_labels.get(table.find(name), {}).get(1, "")
    return _named_for_censoring(name) or bool(_MEANS_CENSORED.fullmatch(one.strip().lower()))


def _named_for_censoring(name: str) -> bool:
    return bool(_NAMES_CENSORING.search(unicodedata.normalize("NFKC", name).lower()))


def censoring_levels(labels: Categories, table: Table, name: str, *, must_occur: bool = True) -> Bools:
    """The levels that are no event of any cause."""
    zero = table.value_labels.get(table.find(name), {}).get(0, "0").lower()
    words = [level.lower() for level in labels.levels]
    censored = np.array([bool(_MEANS_CENSORED.fullmatch(word)) for word in words], dtype=bool)
    is_zero = np.array([word == zero for word in words], dtype=bool)
    # Where another code is labelled as censoring, 0 may well be an event.
    unclear = (is_zero & ~censored).any() and any(word.startswith(("censor", "alive")) for word in words)
    if (
        unclear
        or (must_occur and not (censored | is_zero).any())
        or (_named_for_censoring(name) and "0" in words)
    ):
        raise InputError(
            f"{table.where(name)} has the values {listed(map(repr, labels.levels))}, and competing or composite events "
            "need to know which is censoring. Code censoring as 0 or 'censored', in a column such as "
            f"'status'; or name the one event with {option('event')} and give --competing censor."
        )
    return np.asarray(censored | is_zero)


def competing_events(
    labels: Categories, table: Table, name: str, y: Floats, known: Sequence[str]
) -> tuple[Floats, tuple[str, ...]]:
    """Each row's competing event, from 1, and their names: a model's `known` ones, if it has any."""
    counts = np.bincount(labels.codes[y == 0], minlength=len(labels.levels))
    censoring = censoring_levels(labels, table, name, must_occur=not known)
    if not known and not (censoring & (counts > 0)).any():
        raise InputError(
            f"In {table.where(name)}, {option('event')} names the value that means censoring. Name an event."
        )
    counts[censoring] = 0
    names = (
        match_labels(labels.levels, known)
        if known
        else [
            level if count >= FEWEST_EVENTS else None
            for level, count in zip(labels.levels, counts, strict=True)
        ]
    )
    own = [(each or OTHER_CAUSES) if count else None for each, count in zip(names, counts, strict=True)]
    causes = tuple(known) or tuple(dict.fromkeys(filter(None, own)))
    codes = np.array([*(causes.index(each) + 1 if each in causes else 0 for each in own), 0], float)
    return codes[labels.codes], causes


def check_follow_up(
    table: Table, time: str, status: Floats, follow_up: Floats, *, zeros_count: bool = True
) -> None:
    """Rows without a time are left out, which is harmless only if the status has no say in which they are."""
    by_status = [follow_up[status == value] for value in (0, 1)]
    sizes = [len(times) for times in by_status]
    if not all(sizes):
        return
    gaps = [int(np.isnan(times).sum()) for times in by_status]
    if zeros_count and sizes[0] >= _FEWEST_GAPS and not (by_status[0] > 0).any() and (by_status[1] > 0).any():
        gaps[0] = sizes[0]  # A time of 0 for every survivor stands for none.
    if abs(gaps[0] / sizes[0] - gaps[1] / sizes[1]) < _SMALLEST_CLEAR_GAP:
        return
    from scipy.stats import fisher_exact

    whole = any(gap == size >= _FEWEST_GAPS for gap, size in zip(gaps, sizes, strict=True))
    if whole or fisher_exact(np.array([gaps, np.subtract(sizes, gaps)])).pvalue < _FALSE_ALARM_RATE:
        raise InputError(
            f"{table.where(time)} has no follow-up time in {gaps[0]:,} of {sizes[0]:,} rows without the event, "
            f"and in {gaps[1]:,} of {sizes[1]:,} with it. The time is missing because of the status, so leaving "
            "those rows out would distort the risk. Give every row its time: to the event, or to the last contact."
        )


def check_blank_statuses(table: Table, name: str, status: Floats, counted: Bools | bool = True) -> None:
    """Refuse a column that is filled in only for events. `counted` are the rows that could have been used."""
    blank, known = int((np.isnan(status) & counted).sum()), status[~np.isnan(status)]
    if len(known) and known.all() and blank >= max(_FEWEST_GAPS, _SMALLEST_CLEAR_GAP * len(status)):
        raise InputError(
            f"{table.where(name)} is the event wherever it is filled in, and missing in {blank:,} rows. Leaving "
            "those out would make every patient an event. Give the rows without the event a value, such as 0."
        )
