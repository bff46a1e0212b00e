"""Rows that a saved model is to predict or learn from, read as its training rows were."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sitefold.arrays import Bools, Floats
from sitefold.errors import InputError, counted, listed
from sitefold.files.read import read_table
from sitefold.files.table import ReadOptions, Table, name_key, split_code
from sitefold.study.columns import Categories, Numbers, read_predictor
from sitefold.study.outcome import Kind, outcome_columns, read_outcome
from sitefold.study.roles import Roles
from sitefold.validation.clusters import is_cluster_fact
from sitefold.validation.encoding import Encoding
from sitefold.validation.imputation import Imputer
from sitefold.validation.predictors import Predictors


@dataclass(frozen=True)
class NewRows:
    """`notes` say how the rows were read; `surprises`, where they lie outside what the model has seen."""

    table: Table
    predictors: Predictors
    y: Floats
    follow_up: Floats | None
    notes: list[str]
    surprises: list[str]

    @property
    def has_outcome(self) -> Bools:
        return ~np.isnan(self.y)


def read_new_rows(
    data: Any,
    reading: Mapping[str, Any],
    roles: Roles,
    encoding: Encoding,
    ranges: Mapping[str, tuple[float, float]],
    imputer: Imputer | None,
    outcome_kind: Kind | None,
) -> NewRows:
    """The outcome is read only if `outcome_kind` is given."""
    needed = [*encoding.parsed.columns, *(outcome_columns(roles.outcome) if outcome_kind else ())]
    inherited = [
        code for code in roles.na if name_key(split_code(code)[0] or "") in ("", *map(name_key, needed))
    ]
    codes = (*inherited, *ReadOptions(na=reading.get("na") or ()).na)
    table = read_table(data, expected=needed, **{**reading, "na": codes})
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
        if numbers.missing.any():
            fill = "estimated from the other predictors" if imputer else f"taken as {median:g}"
            notes.append(f"{name!r} is missing in {rows(numbers.missing)}, and {fill}.")
        if (outside := (numbers.values < low) | (numbers.values > high)).any():
            surprises.append(
                f"{name!r} is outside the training range, {low:g} to {high:g}, in {rows(outside)}."
            )
    for name, levels in encoding.levels.items():
        column = read_predictor(table, name, categorical=True, levels=levels)
        assert isinstance(column, Categories)
        predictors.categories[name], fill = column, f"taken as {encoding.most_common[name]!r}"
        notes += column.notes
        if column.missing.any():
            notes.append(f"{name!r} is missing in {rows(column.missing)}, and {fill}.")
        if unseen := [code for code, level in enumerate(column.levels) if level not in levels]:
            names = listed(repr(column.levels[code]) for code in unseen)
            where = rows(np.isin(column.codes, unseen))
            surprises.append(f"{name!r} is {names}, which training never saw, in {where}, and {fill}.")

    y, follow_up = np.full(len(table), np.nan), None
    if outcome_kind:
        outcome = read_outcome(
            table, roles.outcome, event=roles.event, competing=roles.competing, kind=outcome_kind
        )
        y, follow_up = outcome.y, outcome.follow_up
        if np.isnan(y).all():
            raise InputError(f"No row of {table.name} has an outcome, so there is nothing to learn from.")
        if np.isnan(y).any():
            notes.append(f"Left out for lack of an outcome: {rows(np.isnan(y))}.")
    return NewRows(
        table, imputer.apply(predictors) if imputer else predictors, y, follow_up, notes, surprises
    )
