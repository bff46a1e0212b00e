"""Patients' earlier outcomes, which make their later predictions conditional."""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from sitefold.arrays import Floats, Ints
from sitefold.columns.cells import rows_phrase
from sitefold.columns.durations import Duration
from sitefold.columns.labels import Categories, read_labels
from sitefold.columns.times import read_times
from sitefold.deploy.groups import places
from sitefold.deploy.new_rows import NewRows
from sitefold.errors import InputError, option
from sitefold.files.table import Table
from sitefold.learners.equation import Equation
from sitefold.models.integration.posteriors import Nesting
from sitefold.notes.new_rows import NewRowsNote
from sitefold.notes.note import Note
from sitefold.options.data import Roles


class AtSites(NamedTuple):
    """Where patients lie within sites: the history's and the new rows' sites, and each known site's posterior."""

    before: Categories | None
    now: Categories | None
    known: Mapping[str | None, Floats]

    def places(self, sites: Categories | None, rows: int) -> Ints:
        """Among the known ones. Under None stands what an update learnt for every row."""
        everywhere = list(self.known).index(None) if None in self.known else -1
        found = (
            np.full(rows, -1)
            if sites is None
            else places(sites, [each or "" for each in self.known], nested=False)
        )
        return np.where(found < 0, everywhere, found)


def knowing_patients(
    equation: Equation, roles: Roles, history: NewRows, table: Table, sites: AtSites | None = None
) -> tuple[Equation, Ints, list[Note]]:
    """The equation with the effects that `history` shows, each row's place among them, and what was left out."""
    before, now = (_patient_keys(each, roles) for each in (history.table, table))
    if sites is not None and sites.before is not None and sites.now is not None:
        before, now = _texts(sites.before) + "/" + before, _texts(sites.now) + "/" + now
    rows = np.flatnonzero(~history.outcome.missing & before.notna().to_numpy())
    codes, patients = pd.factorize(before.iloc[rows])
    place, count = pd.Index(patients).get_indexer(pd.Index(now)), len(patients)
    notes = [*history.counts, *history.surprises]
    if (time := roles.time) and time in table and time in history.table:
        past = read_times(history.table, time)
        times, then = read_times(table, time, past.zone).values, past.values
        horizon = Duration.parse(roles.horizons[0]) if roles.horizon else None
        known = history.outcome.known_from(then, history.known, horizon)

        def latest(values: Floats) -> Floats:
            by_patient = np.full(count + 1, np.nan)
            np.fmax.at(by_patient, codes, values[rows])
            return np.asarray(by_patient[place])

        if (leaking := latest(then) >= times).any():
            raise InputError(
                f"For {rows_phrase(leaking)} of {table.name}, {option('history')} has an outcome of that "
                f"patient that is not earlier, by {time!r}. Keep only earlier rows in the history."
            )
        if known is not None and (early := np.flatnonzero(latest(known) > times)).size:
            # Each such row gets an effect of its own, from the outcomes that were known by its time.
            pairs = pd.DataFrame({"patient": place[early], "now": early}).merge(
                pd.DataFrame({"patient": codes, "before": rows})
            )
            late = known[pairs["before"]] > times[pairs["now"]]
            notes.append(NewRowsNote.NOT_YET_KNOWN(rows=pairs["before"][late].nunique()))
            own, served = pd.factorize(pairs["now"][~late])
            place[early] = -1
            place[served] = count + np.arange(len(served))
            rows, codes = np.append(rows, pairs["before"][~late]), np.append(codes, count + own)
            count += len(served)
    eta = equation.effects.linear_predictor(equation.predict(history.predictors))[rows]
    response, known, nesting = cast(Any, equation.response), None, None
    if sites is not None and sites.known:
        known, home = response.stacked(list(sites.known.values())), np.full(count, -1)
        home[codes] = sites.places(sites.before, len(history.table))[rows]
        nesting = Nesting(np.arange(count), np.vstack([known, 0 * known[:1]])[home])
    if not count:
        posterior = known
    else:
        posterior = history.outcome.take(rows).posterior(response, eta, codes, count, nesting)
        posterior = posterior if known is None else response.stacked([posterior, known])
    gaps, encoding, size = (
        equation.gap_model,
        equation.preparation.encoding,
        0 if posterior is None else len(posterior),
    )
    facts = (
        None if gaps is None else gaps.learn_patients(history.predictors.take(rows), encoding, codes, size)
    )
    if sites is not None and known is not None:
        at_site = sites.places(sites.now, len(table))
        place = np.where((place < 0) & (at_site >= 0), count + at_site, place)
    return (
        equation.knowing(posterior, facts),
        place,
        [NewRowsNote.IN_HISTORY(note=str(each)) for each in notes],
    )


def patient_codes(table: Table, roles: Roles) -> Ints:
    """Each row stands for a patient of its own, unless the file has the model's column of patients."""
    if roles.patient is None or roles.patient not in table:
        return np.arange(len(table))
    return read_labels(table, roles.patient, role="patient").codes


def _texts(ids: Categories) -> pd.Series[str]:
    return (
        pd.Series(pd.Categorical.from_codes(ids.codes, pd.Index(list(ids.levels)))).astype("str").str.lower()
    )


def _patient_keys(table: Table, roles: Roles) -> pd.Series[str]:
    patient = _texts(read_labels(table, str(roles.patient), role="patient"))
    return (
        _texts(read_labels(table, str(roles.site), role="site")) + "/" + patient
        if roles.ids_restart
        else patient
    )
