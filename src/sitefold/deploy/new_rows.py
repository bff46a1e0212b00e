"""Rows that a saved model is to predict or learn from, read as its training rows were."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from sitefold.arrays import Bools, Floats
from sitefold.columns.block import in_blocks, joined
from sitefold.columns.labels import Categories
from sitefold.columns.numbers import Numbers
from sitefold.columns.plain import read_plain
from sitefold.columns.predictor import read_predictor
from sitefold.deploy.saved import SavedModel
from sitefold.deploy.waiting import ripeness
from sitefold.errors import InputError, counted, listed, option
from sitefold.features.cluster_facts import is_cluster_fact
from sitefold.features.predictors import with_indicators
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
_MOST_NOTED = 20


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
    names = [name for name in encoding.medians if name not in encoding.parsed.indicators]
    plain, notes = read_plain(table, [name for name in names if name not in model.codebook.value_labels])
    new.notes.extend(notes)
    numbers = joined(plain, {name: _numbers(new, model, name) for name in names if name not in plain})
    _check_numbers(new, model, numbers)
    categories = {name: _categories(new, model, name) for name in encoding.levels}
    predictors = replace(predictors, numbers=numbers, categories=categories)
    new = replace(
        new, predictors=with_indicators(encoding.parsed, predictors, lambda name: read_predictor(table, name))
    )
    return _with_outcomes(new, model) if outcomes else new


def _read_table(data: Any, reading: Reading, model: SavedModel, outcomes: bool) -> Table:
    roles = model.study
    needed = [
        *model.predictor.preparation.encoding.parsed.sources,
        *(outcome_columns(roles.outcome) if outcomes else ()),
    ]
    keys = {"", *map(name_key, needed)} if roles.na else ()
    inherited = [code for code in roles.na if name_key(split_code(code)[0] or "") in keys]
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
    numbers = read_predictor(model.codebook.governing(new.table, name, ()), name, categorical=False)
    assert isinstance(numbers, Numbers)
    new.notes.extend(numbers.notes)
    return numbers.values


def _check_numbers(new: NewRows, model: SavedModel, numbers: Mapping[str, Floats]) -> None:
    """Notes on the first few columns with gaps, or with values out of range, and a count of the others."""
    gappy, medians = list[str](), model.predictor.preparation.encoding.medians
    for names, cells in in_blocks(numbers):
        gappy += compress(names, np.isnan(cells).any(axis=1))
    for name in gappy[:_MOST_NOTED]:
        new.notes.append(
            _on_gaps(
                model,
                name,
                np.isnan(numbers[name]),
                f"{medians[name]:g}",
                bool(model.predictor.preparation.imputer),
            )
        )
    for name, codes in model.codebook.two_codes.items():
        if name in numbers and (strange := (numbers[name] < codes[0]) | (numbers[name] > codes[1])).any():
            found, known = (
                [f"{code:g}" for code in each] for each in (np.unique(numbers[name][strange]), codes)
            )
            _check_coding(new.table, name, strange, np.isnan(numbers[name]), found, known)
    strays = list(model.strays(numbers))
    for name in strays[:_MOST_NOTED]:
        (low, high), rows = model.ranges[name], _rows(model.outside(name, numbers[name]))
        new.surprises.append(NewRowsNote.OUT_OF_RANGE(column=name, low=low, high=high, rows=rows))
    if more := gappy[_MOST_NOTED:]:
        new.notes.append(NewRowsNote.MORE_GAPS(columns=len(more)))
    if more := strays[_MOST_NOTED:]:
        new.surprises.append(NewRowsNote.MORE_OUT_OF_RANGE(columns=len(more)))


def _on_gaps(model: SavedModel, name: str, gaps: Bools, value: str, imputed: bool) -> Note:
    if model.predictor.keeps_gaps(name):
        return NewRowsNote.LEFT_TO_ESTIMATOR(column=name, rows=_rows(gaps))
    if model.predictor.averages_over(name):
        return NewRowsNote.AVERAGED_OVER(column=name, rows=_rows(gaps))
    if imputed:
        return NewRowsNote.IMPUTED(column=name, rows=_rows(gaps))
    return NewRowsNote.FILLED_IN(column=name, rows=_rows(gaps), value=value)


def _categories(new: NewRows, model: SavedModel, name: str) -> Categories:
    encoding = model.predictor.preparation.encoding
    levels, common = encoding.levels[name], encoding.most_common[name]
    table = model.codebook.governing(new.table, name, levels)
    column = read_predictor(table, name, categorical=True, levels=levels)
    assert isinstance(column, Categories)
    new.notes.extend(column.notes)
    if column.missing.any():
        new.notes.append(
            _on_gaps(model, name, column.missing, repr(common), model.predictor.preparation.imputes(name))
        )
    if unseen := [
        code for code, level in enumerate(column.levels) if level not in encoding.level_codes[name]
    ]:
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
                taken=model.predictor.stand_in(name),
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
