"""Patients' earlier outcomes, which make their later predictions conditional."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from sitefold.arrays import Ints
from sitefold.columns.cells import rows_phrase
from sitefold.columns.labels import read_labels
from sitefold.columns.times import read_times
from sitefold.deploy.new_rows import NewRows
from sitefold.errors import InputError, option
from sitefold.files.table import Table
from sitefold.files.text import as_text
from sitefold.learners.equation import Equation
from sitefold.options.data import Roles


def knowing_patients(
    equation: Equation, roles: Roles, history: NewRows, table: Table
) -> tuple[Equation, Ints]:
    """The equation with the effects of the patients in `history`, and the place among them of each row of `table`."""
    before, now = (_patient_keys(each, roles) for each in (history.table, table))
    rows = np.flatnonzero(~history.outcome.missing & before.notna().to_numpy())
    codes, patients = pd.factorize(before.iloc[rows])
    places = pd.Index(patients).get_indexer(pd.Index(now))
    if (time := roles.time) and time in table and time in history.table:
        latest = np.full(len(patients) + 1, np.nan)
        np.fmax.at(latest, codes, read_times(history.table, time).values[rows])
        if (leaking := latest[places] >= read_times(table, time).values).any():
            raise InputError(
                f"For {rows_phrase(leaking)} of {table.name}, {option('history')} has an outcome of that "
                f"patient that is not earlier, by {time!r}. Keep only earlier rows in the history."
            )
    eta = equation.linear_predictor(history.predictors)[rows]
    posterior = history.outcome.take(rows).posterior(equation.response, eta, codes, len(patients))
    return replace(equation, posterior=posterior), places


def _patient_keys(table: Table, roles: Roles) -> "pd.Series[str]":
    def keys(name: str | None, role: Literal["site", "patient"]) -> "pd.Series[str]":
        ids = read_labels(table, str(name), role=role)
        return as_text(
            pd.Series(pd.Categorical.from_codes(ids.codes, pd.Index(list(ids.levels))))
        ).str.lower()

    patient = keys(roles.patient, "patient")
    return keys(roles.site, "site") + "/" + patient if roles.ids_restart else patient
