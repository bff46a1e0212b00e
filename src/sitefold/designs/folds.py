"""The folds of a design, made on demand from a rule and a few arrays."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sitefold.arrays import Bools, Floats, Ints, among, count_codes, spanning
from sitefold.designs.keys import SplitKeys
from sitefold.designs.partitions import Partitions, numbered
from sitefold.designs.rule import Rule, check_size, holds_out_groups, holds_out_sites
from sitefold.designs.timeline import Period, Timeline
from sitefold.errors import InputError, counted, option
from sitefold.notes.design import Lack, Unused
from sitefold.notes.note import Note

_WRONG_PATIENTS = {"future": Unused.RETURNING_PATIENT, "next-visit": Unused.NEW_PATIENT}

_DEFAULT_FOLDS, _DEFAULT_PERIODS = 10, 5
_INNER_FOLDS, _INNER_PERIODS = 5, 3


@dataclass(frozen=True, eq=False)
class Fold:
    """Every row trains, is tested, or is counted in `left_out` under its reason."""

    name: str
    repeat: int
    """Counted from 0."""
    train: Bools
    test: Ints
    left_out: dict[Unused, int]
    cut: float | None = None


class Design:
    """A sequence of folds. It holds no fold and no frame, so it is cheap to keep and to send."""

    def __init__(
        self, rows: SplitKeys, rule: Rule, *, given: Partitions | None = None, is_inner: bool = False
    ) -> None:
        self.rows, self.rule = rows, rule
        self.description = ""
        self.notes: list[Note] = []
        self.skipped: dict[str, Lack] = {}
        """The folds that cannot be used, by name, with the reason."""
        self.untested: dict[Unused | Lack, int] = {}
        """How many rows no fold tests, by their own reason or their fold's lack."""

        self.timeline = self._place_cuts(is_inner)
        n_periods = 1 if self.timeline is None else len(self.timeline.cuts)
        self.partitions = given or self._partition(n_periods, is_inner)
        n_parts = 1 if self.partitions is None else len(self.partitions.names)
        check_size(n_periods * n_parts, rule.repeats, len(rows))

        self._travellers = np.empty(0, np.intp)
        if self.holds_out_sites and rows.patient is not None and rows.site is not None:
            self._travellers = np.flatnonzero(spanning(rows.patient, rows.site)[rows.patient])
        self._inner_checked = 0
        self._latest_period: tuple[int, Period] | None = None
        self._keys = list(np.ndindex(rule.repeats, n_periods, n_parts))
        if self.temporal or len(self._travellers) or rows.evidence:
            self._skip_unusable_folds()

    @property
    def target(self) -> str:
        return self.rule.target

    @property
    def repeats(self) -> int:
        return self.rule.repeats

    @property
    def holds_out_sites(self) -> bool:
        return holds_out_sites(self.target)

    @property
    def temporal(self) -> bool:
        return self.timeline is not None

    @property
    def is_structured(self) -> bool:
        """Whether the rule keeps anything together, so that a row-wise split would break it."""
        by_patient = self.target == "new-patient" and self.rows.patient is not None
        return self.temporal or self.holds_out_sites or by_patient

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Fold]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<Design {self.target}: {counted(len(self), 'fold')} of {counted(len(self.rows), 'row')}>"

    def __getitem__(self, index: int) -> Fold:
        repeat, period_index, part = self._keys[index]
        if self.partitions is None:
            return self._fold_in_time(self._period(period_index))

        held_out = self.partitions.folds[repeat] == part
        name, train, cut, left_out = self.partitions.names[part], ~held_out, None, {}
        tested = held_out
        if self.timeline is not None:
            period = self._period(period_index)
            name, cut = f"{name} from {self.timeline.format(period.cut)}", period.cut
            train, tested = train & period.earlier, held_out & period.later
            left_out = period.left_out | {
                Unused.EARLIER_AT_HELD_OUT_SITE: _count(period.earlier) - _count(train),
                Unused.LATER_AT_TRAINING_SITE: _count(period.later) - _count(tested),
            }
        if self.rows.patient is not None and len(self._travellers):
            patients = self.rows.patient[self._travellers]
            seen = among(patients, patients[held_out[self._travellers]], count_codes(patients))
            left_out[Unused.SEEN_AT_HELD_OUT_SITE] = _count(train[self._travellers[seen]])
            train[self._travellers[seen]] = False
        if self.repeats > 1:
            name = f"{name} (repeat {repeat + 1})"
        return Fold(name, repeat, train, np.flatnonzero(tested), _without_zeros(left_out), cut)

    def final_rows(self) -> Bools:
        """The rows that may train the final model."""
        if self.timeline is None:
            return np.ones(len(self.rows), bool)
        return self.timeline.final_rows(self.times[0])

    def inner(self, rows: Ints, cut: float | None = None, *, folds: int | None = None) -> Design:
        """A design of the same rule over positions in `rows`, the training rows of the fold cut at `cut`.

        SplitKeys may repeat, as in a bootstrap sample; copies stay together. There are `folds` folds, or
        fewer if the rows do not allow that many.
        """
        timeline = None if self.timeline is None else self.timeline.within(cut)
        rule = Rule(self.target, folds, 1, self.rule.seed, timeline)
        design = Design(self.rows.subset(rows), rule, is_inner=True)
        if not len(design):
            lacks = dict.fromkeys(design.skipped.values()) or [Lack.TRAINING_ROWS]
            raise self._too_few_for_inner(f"every inner fold has {' or '.join(lacks)}")
        return design

    def check_inner(self, depth: int = 1) -> None:
        """Refuse now if the training rows of some fold cannot be split again, so many times in a row."""
        # Each learner and each candidate asks, and the answer takes a pass over the rows for every fold.
        if depth <= self._inner_checked:
            return
        for fold in self:
            try:
                self.inner(np.flatnonzero(fold.train), fold.cut).check_inner(depth - 1)
            except InputError as error:
                raise InputError(f"Fold {fold.name}: {error}") from None
        self._inner_checked = depth

    def _too_few_for_inner(self, cause: str) -> InputError:
        if self.temporal:
            remedy = f"Give a later {option('cut')}, a longer window or a shorter horizon"
        elif self.holds_out_sites:
            remedy = "Every fold needs 2 training sites. Hold out fewer at a time, or choose the target new-patient"
        else:
            remedy = f"Give more {option('folds')}"
        return InputError(
            f"Tuning and the like split the training rows again by the {self.target} rule, but {cause}. "
            f"{remedy}, or use a model with fixed settings."
        )

    @property
    def times(self) -> tuple[Floats, Floats]:
        assert self.rows.time is not None
        assert self.rows.known is not None
        return self.rows.time, self.rows.known

    def _place_cuts(self, is_inner: bool) -> Timeline | None:
        if self.rule.timeline is None:
            return None
        time, known = self.times
        if self.rows.evidence:
            # All earlier rows train, but a cut is sound only after enough of them could reach the horizon.
            assert self.rule.timeline.wait.horizon is not None
            shown = max(
                np.fmin.reduce(time + needed, initial=np.inf) for needed in self.rows.evidence.values()
            )
            known = np.maximum(time + self.rule.timeline.wait.horizon.length, shown)
        if self.target == "future" and self.rows.patient is not None:
            # Only new patients are tested, so it is their arrivals that the cuts should share out.
            arrival = np.full(count_codes(self.rows.patient), np.nan)
            np.fmin.at(arrival, self.rows.patient, time)
            arriving = time == arrival[self.rows.patient]
            time, known = time[arriving], known[arriving]
        count = self.rule.folds or (_INNER_PERIODS if is_inner else _DEFAULT_PERIODS)
        return self.rule.timeline.with_cuts(time, known, 1 if self.holds_out_sites else count)

    def _partition(self, n_periods: int, is_inner: bool) -> Partitions | None:
        rows, rule = self.rows, self.rule
        if not holds_out_groups(rule.target):
            return None
        if self.holds_out_sites:
            groups, noun = rows.site, "site"
        elif rule.target == "new-patient" and rows.patient is not None:
            groups, noun = rows.patient, "patient"
        else:
            groups, noun = rows.order.ranks, "row"
        assert groups is not None
        n_groups = count_codes(groups)
        if n_groups < 2:
            cause = f"they hold only {counted(n_groups, noun)}"
            raise self._too_few_for_inner(cause) if is_inner else _too_few(noun)

        usual = _INNER_FOLDS if is_inner else n_groups if noun == "site" else _DEFAULT_FOLDS
        n_folds = rule.folds or usual
        if is_inner or rule.folds is None:
            n_folds = min(n_folds, n_groups)
        check_size(n_folds * n_periods, rule.repeats, len(rows))
        if noun == "site" and n_folds == n_groups and rule.repeats == 1:
            return Partitions.given(groups, rows.site_names or numbered(n_groups))
        if n_groups == len(rows) and not rows.order.by_content:
            groups = rows.order.ranks
        return Partitions.drawn(
            groups, rows.strata, noun, n_folds=n_folds, repeats=rule.repeats, seed=rule.seed
        )

    def _period(self, index: int) -> Period:
        """Kept from one fold to the next, as all sites share it."""
        assert self.timeline is not None
        latest = self._latest_period
        if latest is None or latest[0] != index:
            self._latest_period = latest = index, self.timeline.period(index, *self.times)
        return latest[1]

    def _fold_in_time(self, period: Period) -> Fold:
        assert self.timeline is not None
        test, left_out = np.flatnonzero(period.later), period.left_out
        if (patient := self.rows.patient) is not None and self.target in _WRONG_PATIENTS:
            seen = among(patient[test], patient[period.earlier], count_codes(patient))
            wanted = seen if self.target == "next-visit" else ~seen
            test, left_out = test[wanted], left_out | {_WRONG_PATIENTS[self.target]: _count(~wanted)}
        name = self.timeline.format(period.cut)
        return Fold(name, 0, period.earlier.copy(), test, _without_zeros(left_out), period.cut)

    def lacks(self, train: Bools, cut: float | None) -> list[Lack]:
        """Why these rows could not train at the cut."""
        return _lacks(train, self._needs(cut), tests=True)

    def _needs(self, cut: float | None) -> dict[Lack, Bools]:
        """The kinds of row that a training set must hold, each under its lack."""
        if not self.rows.evidence:
            return {}
        elapsed = np.inf if cut is None else cut - self.times[0]
        return {lack: needed <= elapsed for lack, needed in self.rows.evidence.items()}

    def _skip_unusable_folds(self) -> None:
        tested = np.zeros(len(self.rows), bool)
        reasons: dict[Unused | Lack, Bools] = defaultdict(lambda: np.zeros_like(tested))
        usable, needs = [], lru_cache(maxsize=1)(self._needs)
        for key, fold in zip(self._keys, self, strict=True):
            lacks = _lacks(fold.train, needs(fold.cut), tests=len(fold.test) > 0)
            if lacks:
                self.skipped[fold.name] = lacks[0]
                reasons[lacks[0]][fold.test] = True
            else:
                usable.append(key)
                tested[fold.test] = True
        self._keys = usable

        if self.timeline is not None and self.timeline.cuts:
            time = self.times[0]
            reasons[Unused.NO_TIME] = np.isnan(time)
            reasons[Unused.BEFORE_FIRST_CUT] = time < self.timeline.cuts[0]
            reasons[Unused.TOO_RECENT] = self.timeline.wait.too_recent(time)
            if self.target in _WRONG_PATIENTS:
                reasons[_WRONG_PATIENTS[self.target]] = time < self.timeline.end
        for reason, rows in reasons.items():
            if count := _count(rows & ~tested):
                self.untested[reason] = count
            tested |= rows


def _lacks(train: Bools, needs: dict[Lack, Bools], *, tests: bool) -> list[Lack]:
    lacks = [Lack.TRAINING_ROWS] * (not train.any()) + [Lack.TEST_ROWS] * (not tests)
    return lacks + [lack for lack, rows in needs.items() if not (rows & train).any()]


def _too_few(noun: str) -> InputError:
    if noun == "site":
        return InputError(
            f"The data hold only one site, so none can be held out. Check the column given as "
            f"{option('site')}, or choose new-patient or future as the {option('target')}."
        )
    return InputError(f"The data hold only one {noun}, so none can be held out. At least 2 are needed.")


def _count(rows: Bools) -> int:
    return int(np.count_nonzero(rows))


def _without_zeros(counts: dict[Unused, int]) -> dict[Unused, int]:
    return {reason: count for reason, count in counts.items() if count}
