"""Patients' earlier outcomes, which make their later predictions conditional."""

from typing import Literal

import numpy as np
import pandas as pd

from sitefold.arrays import Floats, Ints
from sitefold.columns.cells import rows_phrase
from sitefold.columns.durations import Duration
from sitefold.columns.labels import read_labels
from sitefold.columns.times import read_times
from sitefold.deploy.new_rows import NewRows
from sitefold.errors import InputError, option
from sitefold.files.table import Table
from sitefold.files.text import as_text
from sitefold.learners.equation import Equation
from sitefold.notes.new_rows import NewRowsNote
from sitefold.notes.note import Note
from sitefold.options.data import Roles


def knowing_patients(
    equation: Equation, roles: Roles, history: NewRows, table: Table
) -> tuple[Equation, Ints, list[Note]]:
    """The equation with the effects that `history` shows, each row's place among them, and what was left out."""
    before, now = (_patient_keys(each, roles) for each in (history.table, table))
    rows = np.flatnonzero(~history.outcome.missing & before.notna().to_numpy())
    codes, patients = pd.factorize(before.iloc[rows])
    places, count = pd.Index(patients).get_indexer(pd.Index(now)), len(patients)
    notes = [*history.counts, *history.surprises]
    if (time := roles.time) and time in table and time in history.table:
        past = read_times(history.table, time)
        times, then = read_times(table, time, past.zone).values, past.values
        horizon = Duration.parse(roles.horizon) if roles.horizon else None
        known = history.outcome.known_from(then, history.known, horizon)

        def latest(values: Floats) -> Floats:
            by_patient = np.full(count + 1, np.nan)
            np.fmax.at(by_patient, codes, values[rows])
            return np.asarray(by_patient[places])

        if (leaking := latest(then) >= times).any():
            raise InputError(
                f"For {rows_phrase(leaking)} of {table.name}, {option('history')} has an outcome of that "
                f"patient that is not earlier, by {time!r}. Keep only earlier rows in the history."
            )
        if known is not None and (early := np.flatnonzero(latest(known) > times)).size:
            # Each such row gets an effect of its own, from the outcomes that were known by its time.
            pairs = pd.DataFrame({"patient": places[early], "now": early}).merge(
                pd.DataFrame({"patient": codes, "before": rows})
            )
            late = known[pairs["before"]] > times[pairs["now"]]
            notes.append(NewRowsNote.NOT_YET_KNOWN(rows=pairs["before"][late].nunique()))
            own, served = pd.factorize(pairs["now"][~late])
            places[early] = -1
            places[served] = count + np.arange(len(served))
            rows, codes = np.append(rows, pairs["before"][~late]), np.append(codes, count + own)
            count += len(served)
    eta = equation.linear_predictor(history.predictors)[rows]
    posterior = history.outcome.take(rows).posterior(equation.response, eta, codes, count)
    gaps, encoding = equation.gap_model, equation.preparation.encoding
    facts = (
        None if gaps is None else gaps.learn_patients(history.predictors.take(rows), encoding, codes, count)
    )
    return (
        equation.knowing(posterior, facts),
        places,
        [NewRowsNote.IN_HISTORY(note=str(each)) for each in notes],
    )


def patient_codes(table: Table, roles: Roles) -> Ints:
    """Each row stands for a patient of its own, unless the file has the model's column of patients."""
    if roles.patient is None or roles.patient not in table:
        return np.arange(len(table))
    return read_labels(table, roles.patient, role="patient").codes


def _patient_keys(table: Table, roles: Roles) -> "pd.Series[str]":
    def keys(name: str | None, role: Literal["site", "patient"]) -> "pd.Series[str]":
        ids = read_labels(table, str(name), role=role)
        return as_text(
            pd.Series(pd.Categorical.from_codes(ids.codes, pd.Index(list(ids.levels))))
        ).str.lower()

    patient = keys(roles.patient, "patient")
    return keys(roles.site, "site") + "/" + patient if roles.ids_restart else patient
