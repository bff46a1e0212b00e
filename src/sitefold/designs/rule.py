"""What the user asked of a split, checked before any row is looked at."""

from dataclasses import dataclass
from numbers import Integral

from sitefold.designs.timeline import Timeline
from sitefold.errors import InputError, choices, option

NEEDED_ROLES = {
    "new-site": ("site",),
    "new-patient": (),
    "future": ("time",),
    "future-all": ("time",),
    "next-visit": ("patient", "time"),
    "new-site-future": ("site", "time"),
    "random": (),
}
TARGETS = tuple(NEEDED_ROLES)
MOST_FOLDS = 100_000
MOST_PREDICTIONS = 200_000_000


def is_temporal(target: str) -> bool:
    return "time" in NEEDED_ROLES[target]


def holds_out_sites(target: str) -> bool:
    return "site" in NEEDED_ROLES[target]


def holds_out_groups(target: str) -> bool:
    return holds_out_sites(target) or not is_temporal(target)


def check_roles(target: str, declared: set[str]) -> None:
    if target not in NEEDED_ROLES:
        raise InputError(f"There is no target {target!r}. {choices(target, TARGETS)}")
    for role in NEEDED_ROLES[target]:
        if role not in declared:
            raise InputError(f"The target {target} needs each row's {role}. Name it with {option(role)}.")


def check_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{option(name)} must be a whole number of at least {least}, not {value!r}.")


@dataclass(frozen=True)
class Rule:
    target: str
    folds: int | None = None
    """Folds of sites or patients; for the other designs in time, test periods."""
    repeats: int = 1
    seed: int = 0
    timeline: Timeline | None = None

    def __post_init__(self) -> None:
        if self.folds is not None:
            check_count("folds", self.folds, 2 if holds_out_groups(self.target) else 1)
        check_count("repeats", self.repeats, 1)
        check_count("seed", self.seed, 0)
        if self.timeline is None:
            return
        if self.timeline.every is not None and len(self.timeline.cuts) > 1:
            raise InputError(f"With {option('every')}, give at most one {option('cut')}: the first.")
        for name, duration in (("every", self.timeline.every), ("window", self.timeline.window)):
            if duration is not None and duration.length == 0:
                raise InputError(f"{option(name)} must be longer than 0.")
        if holds_out_groups(self.target):
            return
        if self.repeats > 1:
            raise InputError(
                f"The folds of the target {self.target} are fixed by the calendar, so repeats would be "
                f"identical. Leave out {option('repeats')}."
            )
        if self.folds is not None and (self.timeline.cuts or self.timeline.every is not None):
            raise InputError(f"The cuts already fix the number of folds. Leave out {option('folds')}.")


def check_size(n_folds: int, repeats: int, n_rows: int) -> None:
    remedy = f"Ask for fewer with {option('folds')} or {option('repeats')}."
    if n_folds * repeats > MOST_FOLDS:
        raise InputError(f"The design has {n_folds * repeats:,} folds; the limit is {MOST_FOLDS:,}. {remedy}")
    if repeats > 1 and n_rows * repeats > MOST_PREDICTIONS:
        raise InputError(
            f"{repeats:,} repeats of {n_rows:,} rows make over {MOST_PREDICTIONS:,} predictions, the limit. "
            f"Give fewer {option('repeats')}."
        )
