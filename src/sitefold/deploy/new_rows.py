"""Rows that a saved model is to predict or learn from, read as its training rows were."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sitefold.arrays import Bools
from sitefold.columns.labels import Categories
from sitefold.columns.numbers import Numbers
from sitefold.columns.predictor import read_predictor
from sitefold.errors import InputError, counted, listed
from sitefold.features.cluster_facts import is_cluster_fact
from sitefold.files.read import read_table
from sitefold.files.table import Table, name_key, split_code
from sitefold.learners.predictor import Predictor
from sitefold.notes.new_rows import NewRowsNote
from sitefold.notes.note import Note
from sitefold.options.data import Reading, Roles
from sitefold.options.option import stated
from sitefold.outcomes.outcome import Outcome
from sitefold.outcomes.reading import outcome_columns, read_outcome
from sitefold.study.rows import Predictors


@dataclass(frozen=True)
class NewRows:
    """`notes` say how the rows were read; `surprises`, where they lie outside what the model has seen."""

    table: Table
    predictors: Predictors
    outcome: Outcome
    notes: list[Note]
    surprises: list[Note]


def read_new_rows(
    data: Any,
    reading: Reading,
    roles: Roles,
    predictor: Predictor,
    ranges: Mapping[str, tuple[float, float]],
    *,
    outcomes: bool = False,
) -> NewRows:
    """Without `outcomes`, the outcome has no rows."""
    encoding, outcome = predictor.preparation.encoding, predictor.outcome
    needed = [*encoding.parsed.columns, *(outcome_columns(roles.outcome) if outcomes else ())]
    inherited = [
        code for code in roles.na if name_key(split_code(code)[0] or "") in ("", *map(name_key, needed))
    ]
    table = read_table(
        data, expected=needed, **stated(replace(reading, na=(*inherited, *reading.na)), Reading)
    )
    absent = [name for name in needed if name not in table]
    derived = any(map(is_cluster_fact, absent))
    if len(absent) > 1 or derived:
        raise InputError(
            f"The model needs {listed(map(repr, absent), most=20)}, which {table.name} lacks. Add or rename "
            "columns to match."
            + " A size is the cluster's number of rows, and a mean is over those rows; for known sites, see "
            "the table site_facts." * derived
        )

    notes, surprises = list(table.notes), []
    predictors = Predictors({}, {}, np.arange(1, len(table) + 1))

    def rows(chosen: Bools) -> str:
        return (
            f"{counted(int(chosen.sum()), 'row')} ({listed(predictors.rows[chosen][:7].tolist(), most=7)}"
            + (", ...)" if chosen.sum() > 7 else ")")
        )

    for name, median in encoding.medians.items():
        numbers = read_predictor(table, name, categorical=False)
        assert isinstance(numbers, Numbers)
        predictors.numbers[name], (low, high) = numbers.values, ranges.get(name, (-np.inf, np.inf))
        notes += numbers.notes
        if numbers.missing.any() and predictor.preparation.imputer:
            notes.append(NewRowsNote.IMPUTED(column=name, rows=rows(numbers.missing)))
        elif numbers.missing.any():
            notes.append(NewRowsNote.FILLED_IN(column=name, rows=rows(numbers.missing), value=f"{median:g}"))
        if (outside := (numbers.values < low) | (numbers.values > high)).any():
            surprises.append(NewRowsNote.OUT_OF_RANGE(column=name, low=low, high=high, rows=rows(outside)))
    for name, levels in encoding.levels.items():
        column = read_predictor(table, name, categorical=True, levels=levels)
        assert isinstance(column, Categories)
        predictors.categories[name], common = column, encoding.most_common[name]
        notes += column.notes
        if column.missing.any() and predictor.preparation.imputes(name):
            notes.append(NewRowsNote.IMPUTED(column=name, rows=rows(column.missing)))
        elif column.missing.any():
            notes.append(NewRowsNote.FILLED_IN(column=name, rows=rows(column.missing), value=repr(common)))
        if unseen := [code for code, level in enumerate(column.levels) if level not in levels]:
            names, where = (
                listed(repr(column.levels[code]) for code in unseen),
                rows(np.isin(column.codes, unseen)),
            )
            surprises.append(
                NewRowsNote.NEW_CATEGORY(column=name, levels=names, rows=where, taken=encoding.stand_in(name))
            )

    if outcomes:
        outcome = read_outcome(table, roles, like=outcome).outcome
        if outcome.missing.all():
            raise InputError(f"No row of {table.name} has an outcome, so there is nothing to learn from.")
        if outcome.missing.any():
            notes.append(NewRowsNote.NOTHING_TO_LEARN(rows=rows(outcome.missing)))
    return NewRows(table, predictors, outcome, notes, surprises)
