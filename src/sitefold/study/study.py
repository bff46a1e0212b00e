"""A table, the roles of its columns, and the checks that must pass before anything is fitted."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from datetime import timedelta
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sitefold.arrays import Bools, Floats, Ints, nested_codes, spanning
from sitefold.columns.block import NumberBlock
from sitefold.columns.cells import rows_phrase
from sitefold.columns.durations import Duration
from sitefold.columns.labels import Categories, Ids, Role, read_ids, read_labels
from sitefold.columns.numbers import Numbers, read_numbers, try_numbers
from sitefold.columns.plain import read_plain
from sitefold.columns.predictor import read_predictor
from sitefold.columns.times import Times, format_time, parse_time, read_times
from sitefold.errors import InputError, counted, listed, option
from sitefold.files.read import read_table
from sitefold.notes.data import ColumnNote, StudyNote
from sitefold.notes.design import Unused
from sitefold.notes.note import Note
from sitefold.options.data import Reading, Roles
from sitefold.options.option import documented, keywords, stated
from sitefold.outcomes.outcome import Kind
from sitefold.outcomes.reading import constant_outcome, outcome_columns, read_outcome, read_weights
from sitefold.outcomes.time_columns import check_one_spell
from sitefold.study.clock import check_real_dates, in_units, is_delay


class Study:
    """Data with the roles of its columns, checked. Rows without an outcome are left out, and counted.

    One patient id is one patient at any site, unless `ids_restart`. A `label_time` of numbers beside a `time`
    of dates is a delay in days. A time to an event is `outcome=(time, status)` or `(entry, exit, status)`, and needs
    one `horizon` or more.

    Parameters
    ----------
    data
        A path, or a pandas, Polars or Arrow table.
    {options}

    Attributes
    ----------
    kind
        "binary", "continuous" or "time-to-event".
    n, rows
        How many rows were kept, and their 1-based numbers in the input.
    y, follow_up, site, patient, time, label_time
        The roles, over the rows kept. Dates are days since 1970.
    readings, notes
        How each column was read, and what was not taken at face value.

    Examples
    --------
    >>> sf.Study(sf.demo_data(), outcome="positive", site="clinic")
    Study(binary outcome 'positive'; 15,223 rows, 88 sites)
    """

    @keywords(Roles)
    def __init__(self, data: Any, roles: Roles) -> None:
        expected = [*outcome_columns(roles.outcome), *filter(None, [roles.site, roles.patient, roles.time])]
        self.table = read_table(data, expected=expected, **stated(roles, Reading))
        horizon = [str(Duration.parse(each)) for each in roles.horizons]
        self.roles = replace(roles, horizon=horizon, **stated(self.table.options))
        self.column_labels = {
            **self.table.labels,
            **{self.table.find(name): text for name, text in roles.label.items()},
        }
        self._read(np.zeros(len(self.table), bool))

    def _read(self, too_recent: Bools) -> None:
        self.notes = list(self.table.notes)
        self._readings: dict[tuple[str, str], tuple[str, int]] = {}
        self._predictors: dict[tuple[str, bool | None], Numbers | Categories] = {}
        self._read_outcome(too_recent)
        self._read_ids()
        self._read_times()

    def __repr__(self) -> str:
        sizes = [
            counted(self.n, "row"),
            *(counted(len(ids.levels), level) for level, ids in self.clusters.items()),
        ]
        return f"Study({self.kind} outcome {self.outcome_name!r}; {', '.join(sizes)})"

    def for_one_run(self) -> Self:
        """The same data with its own notes and readings, so that no run reports the columns of another."""
        study = copy(self)
        study.notes, study._readings = list(self.notes), dict(self._readings)
        return study

    def at(self, horizon: Duration) -> Self:
        """The same study, for the risk by another of its horizons."""
        study = copy(self)
        study.horizon, study.outcome = horizon, self.outcome.at(horizon.length)
        return study

    def without_recent(self, recent: Bools) -> Self:
        """The study without these of its rows, which have an outcome only because it came quickly."""
        study = copy(self)
        study._read(self._in_input(recent))
        return study

    @property
    def kind(self) -> Kind:
        return self.outcome.kind

    @property
    def y(self) -> Floats:
        return self.outcome.y

    @property
    def follow_up(self) -> Floats | None:
        return self.outcome.arrays().get("follow_up")

    @property
    def clusters(self) -> dict[str, Categories]:
        """The declared levels of clustering, the outer first."""
        return {level: ids for level, ids in (("site", self.site), ("patient", self.patient)) if ids}

    @property
    def readings(self) -> pd.DataFrame:
        """How each column used so far was read, and in how many rows it is missing."""
        rows = [(*column, *reading) for column, reading in self._readings.items()]
        return pd.DataFrame(rows, columns=["column", "role", "read_as", "missing"])

    def predictor(self, name: str, categorical: bool | None = None) -> Numbers | Categories:
        """A predictor over the rows kept."""
        if (name, categorical) not in self._predictors:
            self._check_predictor(name)
            found = read_predictor(self.table, name, categorical=categorical)
            self._predictors[name, categorical] = found.take(self._kept) if self.excluded else found
        return self.as_predictor(name, self._predictors[name, categorical])

    def plain_predictors(self, names: Sequence[str]) -> NumberBlock:
        """Over the rows kept, those of many predictors that can be read together."""
        roles = self.roles
        taken = set(map(self.table.find, filter(None, [*self.outcome_columns, roles.patient, roles.weights])))
        block, notes = read_plain(self.table, [name for name in names if name not in taken])
        block = block.take(self.rows - 1) if self.excluded else block
        gaps = np.isnan(block.cells).sum(axis=1).tolist()
        self._readings |= {
            (name, "predictor"): ("numbers", count) for name, count in zip(block, gaps, strict=True)
        }
        self.notes += [note for note in notes if note not in self.notes]
        return block

    def as_predictor[Read: Numbers | Categories](self, name: str, found: Read) -> Read:
        """Put on record a column that was read as a predictor."""
        self._check_predictor(name)
        self._record(name, "predictor", _described(found), int(found.missing.sum()), found.notes)
        return found

    def prediction(self, name: str) -> Floats:
        """A column of predictions made elsewhere, over the rows kept."""
        if self.table.find(name) in map(self.table.find, self.outcome_columns):
            raise InputError(f"{name!r} is the outcome. Name the column that holds the predictions.")
        found = read_numbers(self.table, name)
        values = self._keep(found.values)
        self._record(name, "prediction", "numbers", int(np.isnan(values).sum()), found.notes)
        return values

    def labels(self, name: str) -> Categories:
        """A column of fold labels over the rows kept; -1 where there is none."""
        found = read_labels(self.table, name)
        found = found.take(self._kept) if self.excluded else found
        # Neither labels nor notes on their spelling are recorded: a fold may be named after a patient.
        self._record(name, "fold", counted(len(found.levels), "fold"), int(found.missing.sum()))
        return found

    def grouping(self, name: str, *, banded: bool) -> Numbers | Categories:
        """A column that divides the rows kept into subgroups: numbers if it is to be `banded`, or holds many."""
        if self.table.find(name) in map(
            self.table.find, filter(None, [*self.outcome_columns, self.roles.patient])
        ):
            raise InputError(
                f"{name!r} is the outcome or the patient id, so it cannot be a {option('subgroup')}."
            )
        found = read_predictor(self.table, name, categorical=False if banded else None)
        found = found.take(self._kept) if self.excluded else found
        # Labels are not recorded: a rare one may stand for a patient.
        notes = found.notes if isinstance(found, Numbers) else ()
        self._record(
            name,
            "subgroup",
            "numbers" if isinstance(found, Numbers) else "categories",
            int(found.missing.sum()),
            notes,
        )
        return found

    def groups(self, name: str) -> Categories:
        """A column whose values have random effects, over the rows kept."""
        self._check_predictor(name)
        found = read_labels(self.table, name)
        found = found.take(self._kept) if self.excluded else found
        if found.missing.any():
            raise InputError(
                f"{self.table.where(name)} is missing in {rows_phrase(self._in_input(found.missing))}, and each "
                "row needs a group for its random effect. Fill it in, or leave those rows out."
            )
        # Labels are not recorded: a rare one may stand for a patient.
        self._record(name, "random effect", counted(len(found.levels), "group"), 0)
        return found

    def check_available(self, predictors: Iterable[str]) -> None:
        """Refuse a predictor that, in any row, became known only after the prediction was due."""
        used = {self.table.find(name) for name in predictors} if self._available else ()
        for name, known_at in self._available.items():
            if name not in used or self.time is None:
                continue
            late = known_at > self.time
            if late.any():
                found = try_numbers(self.table, name)
                values = (
                    found
                    if isinstance(found, Numbers)
                    else read_predictor(self.table, name, categorical=True)
                )
                late &= ~values.missing[self._kept]
            if late.any():
                first = int(late.argmax())
                raise InputError(
                    f"The predictor {name!r} was known only after the prediction time in "
                    f"{rows_phrase(self._in_input(late))} of {self.table.name}: in row {self.rows[first]}, "
                    f"{self.roles.time!r} is {self.format_time(self.time[first])} and the value came at "
                    f"{self.format_time(known_at[first])}. Leave the predictor out, empty it in those rows, "
                    f"or predict later, with another {option('time')}."
                )

    def parse_time(self, value: object) -> float:
        """A time given as an option, such as a cut, on the scale of `time`."""
        return parse_time(
            value, self.dated, self.table.options.date_order or self._times.order, self._times.zone
        )

    def format_time(self, time: float) -> str:
        return format_time(time, self.dated)

    def duration(self, value: str | float | timedelta | Duration, name: str) -> Duration:
        """The duration given as the option `name`, checked against the units of the data."""
        return in_units(
            Duration.parse(value), name, self.table, self.roles.time, self._times, self.outcome_columns[:-1]
        )

    def _read_outcome(self, too_recent: Bools) -> None:
        roles, table = self.roles, self.table
        self.outcome_columns = outcome_columns(roles.outcome, table)
        name = self.outcome_columns[-1]
        for role in ("site", "patient", "time", "weights"):
            if (other := getattr(roles, role)) and table.find(other) in map(table.find, self.outcome_columns):
                raise InputError(
                    f"{other!r} cannot be both the outcome and the {role}. Check {option(role)}."
                )
        outcome, self.event_label, notes, _ = read_outcome(table, roles)
        *durations, _ = columns = self.outcome_columns
        self.outcome_name = f"Surv({', '.join(columns)})" if durations else name
        self._kept, unsampled = ~outcome.missing & ~too_recent, 0
        if roles.weights and self._kept.any():
            weights = read_weights(table, roles.weights, self._kept)
            outcome, unsampled = (
                replace(outcome, weight=weights.values),
                int((weights.values[self._kept] == 0).sum()),
            )
            self._kept &= weights.values > 0
            self._record(
                roles.weights,
                "weights",
                "numbers",
                0,
                [*weights.notes, StudyNote.WEIGHTED(column=roles.weights)],
            )
            self.notes += [StudyNote.NO_WEIGHT(rows=unsampled)] * bool(unsampled)
        self.rows: Ints = np.flatnonzero(self._kept) + 1
        self.n = len(self.rows)
        lost = int(outcome.missing.sum())
        counts = {
            Unused.NO_OUTCOME: lost,
            Unused.TOO_RECENT: int(too_recent.sum()),
            Unused.NO_WEIGHT: unsampled,
        }
        self.excluded = {reason: rows for reason, rows in counts.items() if rows}
        self.outcome = outcome.take(self._kept) if self.excluded else outcome
        if not self.n:
            raise InputError(
                f"No row of {table.name} has an outcome: {self.outcome_name!r} is always missing."
            )
        if self.outcome.is_constant:
            raise constant_outcome(table, name, f"{self.y[0]:g}" if roles.event is None else "the same")
        read_as = "numbers" if self.event_label is None else f"event: {self.event_label}"
        self._record(name, "outcome", read_as, lost, notes)
        for column, role in zip(reversed(durations), ("follow-up", "entry"), strict=False):
            self._record(
                column, role, "numbers", int(read_numbers(table, column).missing.sum()) if lost else 0
            )
        if lost:
            self.notes.append(StudyNote.NO_OUTCOME(rows=lost, of=len(table)))

    def _read_ids(self) -> None:
        roles = self.roles
        if roles.ids_restart and not (roles.site and roles.patient):
            raise InputError(f"{option('ids_restart')} needs both {option('site')} and {option('patient')}.")
        if roles.site and roles.patient and self.table.find(roles.site) == self.table.find(roles.patient):
            raise InputError(
                f"{roles.site!r} cannot be both the site and the patient: a report names every site. If it "
                f"holds patient ids, leave out {option('site')}; patients are then the clusters."
            )
        self.site: Categories | None = None
        self.patient: Categories | None = None
        self.input_sites: tuple[str, ...] = ()
        if roles.site:
            every_row, self.site = self._ids(roles.site, "site")
            self.input_sites = tuple(every_row.levels)
            kept = set(self.site.levels)
            if gone := [repr(site) for site in self.input_sites if site not in kept]:
                self.notes.append(StudyNote.SITES_WITHOUT_OUTCOME(sites=listed(gone)))
        if roles.patient:
            _, self.patient = self._ids(roles.patient, "patient")
        if self.site and self.patient:
            self._match_patients(self.site, self.patient)

    def _ids(self, name: str, role: Role) -> tuple[Categories, Categories]:
        """Over every input row, and over the rows kept."""
        ids = read_ids(self.table, name, role, self._kept)
        kept = ids.take(self._kept) if self.excluded else ids
        self._record(name, role, counted(len(kept.levels), "id"), 0, ids.notes)
        return ids, kept

    def _match_patients(self, site: Categories, patient: Categories) -> None:
        if self.roles.ids_restart:
            assert isinstance(patient.levels, Ids)
            codes, sites, patients = nested_codes(site.codes, patient.codes)
            names = pc.binary_join_element_wise(
                pa.array(site.levels).take(sites), patient.levels.texts.take(patients), "/"
            )
            self.patient = Categories(codes, Ids(names))
            self.notes.append(StudyNote.IDS_RESTART(patients=len(sites)))
        elif crossing := np.count_nonzero(spanning(patient.codes, site.codes)):
            self.notes.append(StudyNote.PATIENTS_AT_SEVERAL_SITES(crossing=crossing, ids=len(patient.levels)))

    def _read_times(self) -> None:
        roles = self.roles
        self.dated = False
        self._times = Times(np.empty(0), dated=False)
        self.time: Floats | None = None
        self.last_time = -np.inf  # of any time in the input, with or without an outcome
        if roles.time:
            times = read_times(self.table, roles.time)
            self.time = self._kept_times(roles.time, "time", times)
            self.dated, self._times = times.dated, replace(times, values=self.time)
            check_real_dates(self.table, roles.time, self._times, self.rows)
        elif roles.label_time or roles.available:
            needing = option("label_time" if roles.label_time else "available")
            raise InputError(f"{needing} needs {option('time')}, the column of the times of prediction.")
        self.label_time = self._more_times(roles.label_time, "label time") if roles.label_time else None
        self._available = {
            self.table.find(name): self._more_times(column, "available")
            for name, column in roles.available.items()
        }
        self.horizons = [self.duration(each, "horizon") for each in roles.horizons]
        self.horizon, column = next(iter(self.horizons), None), self.outcome_columns[-2:][0]
        self.outcome = self.outcome.with_horizons(self.horizons, column)
        if self.patient and len(self.outcome_columns) > 2:
            check_one_spell(self.outcome, self.patient.codes, column)
        if self.patient and (fault := self.outcome.origin_fault(self.patient.codes, self.time, column)):
            if self.time is not None:
                raise InputError(fault)
            self.notes.append(StudyNote.FOLLOW_UP_FROM_ENTRY(finding=fault))

    def _more_times(self, name: str, role: str) -> Floats:
        """A column of times on the scale of `time`, or of delays after it."""
        assert self.time is not None
        delay = name.startswith("+") and name not in self.table
        name = name[1:] if delay else name
        times = read_times(self.table, name, self._times.zone)
        values = self._kept_times(name, role, times)
        if not is_delay(
            self.table, name, replace(times, values=values), str(self.roles.time), self._times, delay
        ):
            return values
        unit = "days" if self.dated else "time"
        self.notes.append(ColumnNote.DELAY(column=name, unit=unit, time=self.roles.time))
        read_as, missing = self._readings[name, role]
        self._record(name, role, read_as.replace("numbers", "a delay"), missing)
        return self.time + values

    def _kept_times(self, name: str, role: str, times: Times) -> Floats:
        values = self._keep(times.values)
        if role == "time":
            self.last_time = float(np.fmax.reduce(times.values))
        missing = int(np.isnan(values).sum())
        if missing == self.n:
            raise InputError(f"{self.table.where(name)} is empty in every row that has an outcome.")
        span = " to ".join(format_time(end, times.dated) for end in (np.nanmin(values), np.nanmax(values)))
        self._record(name, role, f"{'dates' if times.dated else 'numbers'}, {span}", missing, times.notes)
        return values

    def _check_predictor(self, name: str) -> None:
        column = self.table.find(name)
        if self.roles.patient and column == self.table.find(self.roles.patient):
            raise InputError(
                f"{name!r} is the patient id, which cannot be a predictor. Leave it out; a random-intercept "
                "model gives each patient an effect."
            )
        if column in map(self.table.find, self.outcome_columns):
            raise InputError(f"{name!r} is the outcome, so it cannot also be a predictor. Leave it out.")
        if self.roles.weights and column == self.table.find(self.roles.weights):
            raise InputError(
                f"{name!r} holds the sampling weights, which may give the outcome away. Leave it out."
            )

    def _keep(self, values: Floats) -> Floats:
        return values[self._kept] if self.excluded else values

    def _in_input(self, chosen: Bools) -> Bools:
        in_input = np.zeros(len(self.table), bool)
        in_input[self._kept] = chosen
        return in_input

    def _record(self, name: str, role: str, read_as: str, missing: int, notes: Iterable[Note] = ()) -> None:
        self._readings[name, role] = read_as, missing
        self.notes += [note for note in notes if note not in self.notes]


Study.__doc__ = documented(Study.__doc__, Roles)


def _described(column: Numbers | Categories) -> str:
    if isinstance(column, Numbers):
        return "numbers"
    if len(column.levels) > len(column.codes) / 2:
        return counted(len(column.levels), "category", "categories")  # These might be ids.
    return f"{counted(len(column.levels), 'category', 'categories')}: {listed(column.levels)}"
