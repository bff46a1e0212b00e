"""A table, the roles of its columns, and the checks that must pass before anything is fitted."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import asdict
from datetime import timedelta
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sitefold.arrays import Bools, Floats, Ints
from sitefold.errors import InputError, counted, listed, option
from sitefold.files.read import read_table
from sitefold.files.table import column_name
from sitefold.study.cells import rows_phrase
from sitefold.study.columns import read_predictor
from sitefold.study.durations import Duration
from sitefold.study.labels import Categories, Ids, Role, read_ids, read_labels
from sitefold.study.numbers import Numbers, read_numbers
from sitefold.study.outcome import Kind, constant_outcome, outcome_columns, read_outcome
from sitefold.study.roles import Roles
from sitefold.study.times import Times, format_time, parse_time, read_times

# In days. Anything longer is more likely a date that a spreadsheet has turned into a number.
_LONGEST_DELAY = 15_000
_FEW_REVISITS = 10


class Study:
    """Data with the roles of its columns. Rows without an outcome are left out, and counted.

    Parameters
    ----------
    data
        A path, or a pandas, Polars or Arrow table.
    outcome
        A column, or for a time to an event `(time, status)` or "Surv(time, status)".
    site, patient
        Columns of ids. One patient id is one patient at any site, unless `ids_restart`.
    time, label_time
        Columns of dates or numbers: when the prediction is made, and when the outcome became known.
        "+COLUMN" is a delay after `time`, and so are numbers (days) beside a `time` of dates.
    horizon
        How far ahead the outcome lies: "180d", "6mo", or a number in the units of the data.
    event
        The outcome's value that is the event, unless it is 0/1 or boolean.
    competing
        For a status with a competing event: "censor" or "composite".
    continuous
        Take an outcome with very few values as a measurement.
    available
        For a predictor, the column that says when it became known.
    **reading
        `na`, `sheet`, `header_row`, `encoding`, `delimiter`, `decimal`, `date_order`: see `ReadOptions`.

    The arrays (`y`, `follow_up`, `site`, `patient`, `time`, `label_time`) cover the `n` rows kept, whose
    1-based numbers in the input are `rows`. Dates are days since 1970.
    """

    def __init__(
        self,
        data: Any,
        *,
        outcome: str | tuple[str, str],
        site: str | None = None,
        patient: str | None = None,
        time: str | None = None,
        label_time: str | None = None,
        horizon: str | float | timedelta | Duration | None = None,
        event: str | float | None = None,
        competing: str | None = None,
        continuous: bool = False,
        available: Mapping[str, str] | None = None,
        ids_restart: bool = False,
        **reading: Any,
    ) -> None:
        outcomes = outcome_columns(outcome)
        site, patient, time, label_time = (
            None if name is None else column_name(name) for name in (site, patient, time, label_time)
        )
        self.table = read_table(data, expected=[*outcomes, *filter(None, [site, patient, time])], **reading)
        self.roles = Roles(
            outcome=(outcomes[0], outcomes[1]) if isinstance(outcome, tuple | list) else str(outcome),
            site=site,
            patient=patient,
            time=time,
            label_time=label_time,
            horizon=None if horizon is None else str(Duration.parse(horizon)),
            event=None if event is None else str(event),
            competing=competing,
            continuous=continuous,
            available={column_name(name): column_name(at) for name, at in (available or {}).items()},
            ids_restart=ids_restart,
            **asdict(self.table.options),
        )
        self.notes = list(self.table.notes)
        self._readings: dict[tuple[str, str], tuple[str, int]] = {}
        self._predictors: dict[tuple[str, bool | None], Numbers | Categories] = {}
        self._read_outcome()
        self._read_ids()
        self._read_times()

    def __repr__(self) -> str:
        groups = [(self.site, "site"), (self.patient, "patient")]
        sizes = [counted(self.n, "row"), *(counted(len(ids.levels), noun) for ids, noun in groups if ids)]
        return f"Study({self.kind} outcome {self.outcome_name!r}; {', '.join(sizes)})"

    def for_one_run(self) -> Self:
        """The same data with its own notes and readings, so that no run reports the columns of another."""
        study = copy(self)
        study.notes, study._readings = list(self.notes), dict(self._readings)
        return study

    @property
    def risk_horizon(self) -> float | None:
        """For a time to an event, the follow-up by which the risk is predicted."""
        return None if self.follow_up is None or self.horizon is None else self.horizon.length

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
        found = self._predictors[name, categorical]
        self._record(name, "predictor", _described(found), int(found.missing.sum()), found.notes)
        return found

    def prediction(self, name: str) -> Floats:
        """A column of predictions made elsewhere, over the rows kept."""
        if self.table.find(name) in map(self.table.find, self._outcome_columns):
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

    def check_available(self, predictors: Iterable[str]) -> None:
        """Refuse a predictor that, in any row, became known only after the prediction was due."""
        used = {self.table.find(name) for name in predictors}
        for name, known_at in self._available.items():
            if name not in used or self.time is None:
                continue
            late = known_at > self.time
            if late.any():
                late &= ~read_labels(self.table, name, role="patient").missing[self._kept]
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
        return parse_time(value, self.dated, self.table.options.date_order or self._date_order)

    def format_time(self, time: float) -> str:
        return format_time(time, self.dated)

    def duration(self, value: str | float | timedelta | Duration, name: str) -> Duration:
        """The duration given as the option `name`, checked against the units of the data."""
        duration = Duration.parse(value)
        if self.dated:
            return Duration(duration.amount, duration.unit or "d")
        numbers = self.roles.time if self.follow_up is None else self._outcome_columns[0]
        if numbers and duration.unit not in ("", "d"):
            raise InputError(
                f"{option(name)} is {duration}, but {numbers!r} holds plain numbers, whose unit is not "
                f"known. Give a plain number in that column's units: {duration.length:.0f} if they are days."
            )
        return duration

    def _read_outcome(self) -> None:
        roles, table = self.roles, self.table
        self._outcome_columns = outcome_columns(roles.outcome, table)
        name = self._outcome_columns[-1]
        for role in ("site", "patient", "time"):
            if (other := getattr(roles, role)) and table.find(other) in map(
                table.find, self._outcome_columns
            ):
                raise InputError(
                    f"{other!r} cannot be both the outcome and the {role}. Check {option(role)}."
                )
        kind: Kind | None = "continuous" if roles.continuous else None
        outcome = read_outcome(table, roles.outcome, event=roles.event, competing=roles.competing, kind=kind)
        self._kept = ~np.isnan(outcome.y)
        self.kind, self.event_label = outcome.kind, outcome.event_label
        self.outcome_name = name if outcome.follow_up is None else f"Surv({', '.join(self._outcome_columns)})"
        self.rows: Ints = np.flatnonzero(self._kept) + 1
        self.n = len(self.rows)
        lost = len(table) - self.n
        self.excluded = {"no outcome": lost} if lost else {}
        self.y = self._keep(outcome.y)
        self.follow_up = None if outcome.follow_up is None else self._keep(outcome.follow_up)
        if not self.n:
            raise InputError(
                f"No row of {table.name} has an outcome: {self.outcome_name!r} is always missing."
            )
        if self.y.min() == self.y.max() and (self.follow_up is None or not self.y[0]):
            raise constant_outcome(table, name, f"{self.y[0]:g}" if roles.event is None else "the same")
        read_as = "numbers" if self.event_label is None else f"event: {self.event_label}"
        self._record(name, "outcome", read_as, lost, outcome.notes)
        if outcome.follow_up is not None:
            self._record(
                self._outcome_columns[0], "follow-up", "numbers", int(np.isnan(outcome.follow_up).sum())
            )
        if lost:
            self.notes.append(f"Left out for lack of an outcome: {counted(lost, 'row')} of {len(table):,}.")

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
        self.excluded_by_site: Ints = np.zeros(0, np.intp)
        if roles.site:
            every_row, self.site = self._ids(roles.site, "site")
            self.input_sites = tuple(every_row.levels)
            left_out = every_row.codes[~self._kept]
            self.excluded_by_site = np.bincount(left_out[left_out >= 0], minlength=len(self.input_sites))
            kept = set(self.site.levels)
            if gone := [repr(site) for site in self.input_sites if site not in kept]:
                self.notes.append(f"Left out, as no row there has an outcome: site {listed(gone)}.")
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
        some_site = np.empty(len(patient.levels), np.intp)
        some_site[patient.codes] = site.codes
        crossing = len(pd.unique(patient.codes[some_site[patient.codes] != site.codes]))
        if self.roles.ids_restart:
            assert isinstance(patient.levels, Ids)
            codes, pairs = pd.factorize(site.codes * len(patient.levels) + patient.codes, sort=True)
            sites, patients = np.divmod(pairs, len(patient.levels))
            names = pc.binary_join_element_wise(
                pa.array(site.levels).take(sites), patient.levels.texts.take(patients), "/"
            )
            self.patient = Categories(codes, Ids(names))
            self.notes.append(
                f"Patient ids restart in each site, which makes {counted(len(pairs), 'patient')}."
            )
        elif crossing:
            self.notes.append(
                f"{crossing:,} of {counted(len(patient.levels), 'patient id')} occur at more than one site, "
                "and each is taken as one patient. If ids restart in each site, say so with "
                f"{option('ids_restart')}."
            )

    def _read_times(self) -> None:
        roles = self.roles
        self.dated = False
        self._date_order: str | None = None
        self.time: Floats | None = None
        if roles.time:
            times = read_times(self.table, roles.time)
            self.dated, self._date_order = times.dated, times.order
            self.time = self._kept_times(roles.time, "time", times)
        elif roles.label_time or roles.available:
            needing = option("label_time" if roles.label_time else "available")
            raise InputError(f"{needing} needs {option('time')}, the column of the times of prediction.")
        self.label_time = self._more_times(roles.label_time, "label time") if roles.label_time else None
        self._available = {
            self.table.find(name): self._more_times(column, "available")
            for name, column in roles.available.items()
        }
        self.horizon = None if roles.horizon is None else self.duration(roles.horizon, "horizon")
        if self.follow_up is not None:
            self._check_horizon(self.follow_up)
            self._check_origin(self.follow_up)

    def _more_times(self, name: str, role: str) -> Floats:
        """A column of times on the scale of `time`, or of delays after it."""
        assert self.time is not None
        delay = name.startswith("+") and name not in self.table
        name = name[1:] if delay else name
        times = read_times(self.table, name)
        values = self._kept_times(name, role, times)
        if not times.dated and (delay or (self.dated and np.nanmedian(values) < _LONGEST_DELAY)):
            unit = "days" if self.dated else "time"
            self.notes.append(f"{name!r} was read as a delay: the {unit} after {self.roles.time!r}.")
            read_as, missing = self._readings[name, role]
            self._record(name, role, read_as.replace("numbers", "a delay"), missing)
            return self.time + values
        if delay:
            raise InputError(f"{self.table.where(name)} holds dates, not delays. Leave out the '+'.")
        if times.dated != self.dated:
            dates, numbers = (name, self.roles.time) if times.dated else (self.roles.time, name)
            raise InputError(
                f"In {self.table.name}, {dates!r} holds dates and {numbers!r} holds numbers. "
                "Write both as dates, or both as numbers."
            )
        return values

    def _kept_times(self, name: str, role: str, times: Times) -> Floats:
        values = self._keep(times.values)
        missing = int(np.isnan(values).sum())
        if missing == self.n:
            raise InputError(f"{self.table.where(name)} is empty in every row that has an outcome.")
        span = " to ".join(format_time(end, times.dated) for end in (np.nanmin(values), np.nanmax(values)))
        self._record(name, role, f"{'dates' if times.dated else 'numbers'}, {span}", missing, times.notes)
        return values

    def _check_horizon(self, follow_up: Floats) -> None:
        span = f"Follow-up in {self._outcome_columns[0]!r} runs to {follow_up.max():g}"
        if self.horizon is None or not self.horizon.length:
            raise InputError(
                f"A time-to-event outcome needs {option('horizon')}: the time, above 0, by which the risk "
                f"is predicted. {span}."
            )
        if self.horizon.length > follow_up.max():
            raise InputError(
                f"{option('horizon')} is {self.horizon}, and nobody is followed that long. {span}."
            )
        first = follow_up[self.y == 1].min()
        if self.horizon.length < first:
            raise InputError(
                f"{option('horizon')} is {self.horizon}, before the first event, at {first:g}. {span}."
            )

    def _check_origin(self, follow_up: Floats) -> None:
        """Follow-up that is counted from entry at every visit lets a later visit show that the patient lived."""
        if self.patient is None:
            return
        rows = np.flatnonzero(self.y == 1)
        rows = rows[np.argsort(self.patient.codes[rows], kind="stable")]
        revisits = np.diff(self.patient.codes[rows]) == 0
        if self.time is not None:
            revisits &= np.abs(np.diff(self.time[rows])) > 0
        if revisits.sum() < _FEW_REVISITS or np.diff(follow_up[rows])[revisits].any():
            return
        finding = (
            f"{self._outcome_columns[0]!r} is the same in all of a patient's rows, but follow-up must be "
            "counted from each row's own visit, or later visits give away who lived to have them. Subtract "
            "the time since entry from it, or keep only each patient's first row."
        )
        if self.time is not None:
            raise InputError(finding)
        self.notes.append(f"If the rows are visits: {finding}")

    def _check_predictor(self, name: str) -> None:
        column = self.table.find(name)
        if self.roles.patient and column == self.table.find(self.roles.patient):
            raise InputError(
                f"{name!r} is the patient id, which cannot be a predictor. Leave it out; a random-intercept "
                "model gives each patient an effect."
            )
        if column in map(self.table.find, self._outcome_columns):
            raise InputError(f"{name!r} is the outcome, so it cannot also be a predictor. Leave it out.")

    def _keep(self, values: Floats) -> Floats:
        return values[self._kept] if self.excluded else values

    def _in_input(self, chosen: Bools) -> Bools:
        in_input = np.zeros(len(self.table), bool)
        in_input[self._kept] = chosen
        return in_input

    def _record(self, name: str, role: str, read_as: str, missing: int, notes: Iterable[str] = ()) -> None:
        self._readings[name, role] = read_as, missing
        self.notes += [note for note in notes if note not in self.notes]


def _described(column: Numbers | Categories) -> str:
    if isinstance(column, Numbers):
        return "numbers"
    if len(column.levels) > len(column.codes) / 2:
        return counted(len(column.levels), "category", "categories")  # These might be ids.
    return f"{counted(len(column.levels), 'category', 'categories')}: {listed(column.levels)}"
