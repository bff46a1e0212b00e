"""Rows that a saved model is to predict or learn from, read as its training rows were."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sitefold.arrays import Bools, Floats
from sitefold.columns.labels import Categories
from sitefold.columns.numbers import Numbers
from sitefold.columns.predictor import read_predictor
from sitefold.deploy.saved import SavedModel
from sitefold.deploy.waiting import ripeness
from sitefold.errors import InputError, counted, listed, option
from sitefold.features.cluster_facts import is_cluster_fact
from sitefold.features.predictors import add_indicators
from sitefold.files.read import read_table
from sitefold.files.table import Table, name_key, split_code
from sitefold.notes.data import StudyNote
from sitefold.notes.new_rows import NewRowsNote
from sitefold.notes.note import Note
from sitefold.options.data import Reading
from sitefold.options.option import stated
from sitefold.outcomes.outcome import Outcome
from sitefold.outcomes.reading import outcome_columns, read_outcome, read_weights
from sitefold.study.rows import Predictors

# Unknown values in this many rows, and this share of them, are another coding and no rare category.
_MANY_UNKNOWN, _LARGE_SHARE = 5, 0.2


@dataclass(frozen=True)
class NewRows:
    """`notes` say how the rows were read; `surprises`, where they lie outside what the model has seen.

    `outcome` is missing in rows that may not be learnt from, and `counts` says why without naming any. `known` is
    when each label counts as in, where the file has label times.
    """

    table: Table
    predictors: Predictors
    outcome: Outcome
    notes: list[Note]
    surprises: list[Note]
    counts: tuple[Note, ...] = ()
    known: Floats | None = None


def read_new_rows(data: Any, reading: Reading, model: SavedModel, *, outcomes: bool = False) -> NewRows:
    """Without `outcomes`, the outcome has no rows."""
    table = _read_table(data, reading, model, outcomes)
    predictors = Predictors({}, {}, np.arange(1, len(table) + 1))
    new = NewRows(table, predictors, model.predictor.outcome, list(table.notes), [])
    encoding = model.predictor.preparation.encoding
    for name in encoding.medians:
        if name not in encoding.parsed.indicators:
            predictors.numbers[name] = _numbers(new, model, name)
    for name in encoding.levels:
        predictors.categories[name] = _categories(new, model, name)
    add_indicators(encoding.parsed, predictors, lambda name: read_predictor(table, name))
    return _with_outcomes(new, model) if outcomes else new


def _read_table(data: Any, reading: Reading, model: SavedModel, outcomes: bool) -> Table:
    roles = model.study
    needed = [
        *model.predictor.preparation.encoding.parsed.sources,
        *(outcome_columns(roles.outcome) if outcomes else ()),
    ]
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
    # Codes for missing sites and times still count, where the file has those columns.
    others = [code for code in roles.na if code not in inherited and str(split_code(code)[0]) in table]
    return replace(table, options=replace(table.options, na=(*table.options.na, *others)))


def _rows(chosen: Bools) -> str:
    first = listed((np.flatnonzero(chosen)[:7] + 1).tolist(), most=7)
    return f"{counted(int(chosen.sum()), 'row')} ({first}" + (", ...)" if chosen.sum() > 7 else ")")


def _numbers(new: NewRows, model: SavedModel, name: str) -> Floats:
    preparation = model.predictor.preparation
    numbers = read_predictor(model.codebook.governing(new.table, name, ()), name, categorical=False)
    assert isinstance(numbers, Numbers)
    values, gaps = numbers.values, numbers.missing
    new.notes.extend(numbers.notes)
    if gaps.any() and model.predictor.averages_over(name):
        new.notes.append(NewRowsNote.AVERAGED_OVER(column=name, rows=_rows(gaps)))
    elif gaps.any() and preparation.imputer:
        new.notes.append(NewRowsNote.IMPUTED(column=name, rows=_rows(gaps)))
    elif gaps.any():
        median = preparation.encoding.medians[name]
        new.notes.append(NewRowsNote.FILLED_IN(column=name, rows=_rows(gaps), value=f"{median:g}"))
    if codes := model.codebook.two_codes.get(name):
        strange = (values < codes[0]) | (values > codes[1])
        found, known = ([f"{code:g}" for code in each] for each in (np.unique(values[strange]), codes))
        _check_coding(new.table, name, strange, gaps, found, known)
    if (outside := model.outside(name, values)).any():
        low, high = model.ranges[name]
        new.surprises.append(NewRowsNote.OUT_OF_RANGE(column=name, low=low, high=high, rows=_rows(outside)))
    return values


def _categories(new: NewRows, model: SavedModel, name: str) -> Categories:
    encoding = model.predictor.preparation.encoding
    levels, common = encoding.levels[name], encoding.most_common[name]
    table = model.codebook.governing(new.table, name, levels)
    column = read_predictor(table, name, categorical=True, levels=levels)
    assert isinstance(column, Categories)
    new.notes.extend(column.notes)
    if column.missing.any() and model.predictor.averages_over(name):
        new.notes.append(NewRowsNote.AVERAGED_OVER(column=name, rows=_rows(column.missing)))
    elif column.missing.any() and model.predictor.preparation.imputes(name):
        new.notes.append(NewRowsNote.IMPUTED(column=name, rows=_rows(column.missing)))
    elif column.missing.any():
        new.notes.append(NewRowsNote.FILLED_IN(column=name, rows=_rows(column.missing), value=repr(common)))
    if unseen := [code for code, level in enumerate(column.levels) if level not in levels]:
        found, strange = [column.levels[code] for code in unseen], np.isin(column.codes, unseen)
        # A model that pooled its rare categories expects unknown ones, though not those alone.
        if name not in encoding.pooled or (
            strange.sum() >= _MANY_UNKNOWN and (strange | column.missing).all() and len(levels) > 1
        ):
            _check_coding(table, name, strange, column.missing, found, list(levels))
        new.surprises.append(
            NewRowsNote.NEW_CATEGORY(
                column=name,
                levels=listed(map(repr, found)),
                rows=_rows(strange),
                taken=encoding.stand_in(name),
            )
        )
    return column


def _check_coding(
    table: Table, name: str, strange: Bools, gaps: Bools, found: list[str], known: list[str]
) -> None:
    count, filled = int(strange.sum()), int((~gaps).sum())
    if 2 * count > filled or (count >= _MANY_UNKNOWN and count > _LARGE_SHARE * filled):
        raise InputError(
            f"{table.where(name)} has {listed(map(repr, found))}, which training never saw, in {count:,} of "
            f"{counted(filled, 'row')}. The model knows {listed(map(repr, known), most=15)}. Recode the column to "
            f"match, or have those values filled in as gaps are, with {option('na')}, as in "
            f"--na {f'{name}={found[0]}'!r}."
        )


def _with_outcomes(new: NewRows, model: SavedModel) -> NewRows:
    codebook, roles = model.codebook, model.study
    values = codebook.outcome_values
    table = codebook.governing(new.table, outcome_columns(roles.outcome, new.table)[-1], list(values))
    outcome = read_outcome(table, roles, like=new.outcome, known=values).outcome
    if outcome.missing.all():
        raise InputError(f"No row of {table.name} has an outcome, so there is nothing to learn from.")
    counts = []
    if outcome.missing.any():
        counts.append(NewRowsNote.NOTHING_TO_LEARN(rows=counted(int(outcome.missing.sum()), "row")))
    if roles.weights and roles.weights in table:
        weight = read_weights(table, roles.weights, ~outcome.missing).values
        if unsampled := np.count_nonzero(weight[~outcome.missing] == 0):
            counts.append(StudyNote.NO_WEIGHT(rows=unsampled))
        outcome = replace(outcome, y=np.where(weight > 0, outcome.y, np.nan), weight=weight)
    elif roles.weights:
        counts.append(NewRowsNote.NO_WEIGHTS(column=roles.weights))
    ripe = ripeness(table, roles, outcome, codebook.label_delay)
    new.notes.extend(ripe.notes)
    if ripe.too_recent.any():
        counts.append(NewRowsNote.TOO_RECENT(rows=ripe.too_recent.sum()))
        outcome = replace(outcome, y=np.where(ripe.too_recent, np.nan, outcome.y))
    return replace(new, outcome=outcome, counts=tuple(counts), known=ripe.known)
