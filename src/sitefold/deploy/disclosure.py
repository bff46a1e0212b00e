"""A saved model is sent around, so nothing in it may rest on fewer than `min_cell` patients."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from sitefold.arrays import Bools, Floats, Ints
from sitefold.columns.block import in_blocks
from sitefold.headcount import Headcount
from sitefold.learners.equation import Equation
from sitefold.learners.predictor import Predictor
from sitefold.models.prediction import response_input
from sitefold.models.survival.incidence import IncidenceResponse
from sitefold.models.survival.response import HazardResponse
from sitefold.outcomes.time_to_event import TimeToEvent
from sitefold.study.rows import Predictors, Rows

Pair = tuple[float, float]
_TAIL = 4  # times min_cell: the patients whose spacing shows how far a tail goes on
_SMALL_SAMPLE_MARGIN = 1.5  # SDs


class InnerRange(NamedTuple):
    """At least `min_cell` patients lie at or beyond each of the `ends`. Values within `margins` of them are usual."""

    ends: Pair
    margins: Pair


def patients_in(people: Ints) -> int:
    return len(pd.unique(people))


def largest(values: Floats, people: Ints, count: int) -> Floats:
    """Patients' largest values, of the `count` patients with the largest, in falling order."""
    found = _tails(values[None], people, count)[0]
    return np.asarray(found[~np.isnan(found)])


def _tails(cells: Floats, people: Ints, count: int) -> Floats:
    """`largest` for each line, filled up with NaN."""
    by_patient = np.full((len(cells), max(int(people.max(initial=0)) + 1, count)), np.nan)
    if np.bincount(people).max(initial=0) < 2:
        by_patient[:, : len(people)] = -cells
    else:
        for line, values in zip(by_patient, -cells, strict=True):
            np.fmin.at(line, people, values)
    return -np.sort(np.partition(by_patient, count - 1)[:, :count])


def inner_range(values: Floats, people: Ints, min_cell: int) -> InnerRange | None:
    """None if too few patients have a value."""
    return inner_ranges({"": values}, people, min_cell).get("")


def inner_ranges(numbers: Mapping[str, Floats], people: Ints, min_cell: int) -> dict[str, InnerRange]:
    """Of the columns in which enough patients have a value."""
    found = {}
    for names, cells in in_blocks(numbers):
        with np.errstate(all="ignore"):
            limits, shown = _limits(cells, people, min_cell)
        for name, (low, high, below, above) in compress(zip(names, limits.T.tolist(), strict=True), shown):
            found[name] = InnerRange((low, high), (below, above))
    return found


def _limits(cells: Floats, people: Ints, min_cell: int) -> tuple[Floats, Bools]:
    """The two ends and the two margins (down) of each line, and whether they may be shown."""
    tails = np.array([_tails(sign * cells, people, 2 * _TAIL * min_cell) for sign in (-1, 1)])
    known, ends = np.count_nonzero(~np.isnan(tails[0]), axis=1), tails[:, :, min_cell - 1]
    low, high = -ends[0], ends[1]
    exact = (low >= high) | (min_cell == 1)
    shown = (known >= 2 * min_cell - 1) & ((low < high) | (min_cell == 1) | (tails[1, :, min_cell] == high))
    # In an exponential tail the value of rank r falls with log r. This reaches rank 1 / e^2.
    margins = (math.log(min_cell) + 2) / math.log(_TAIL) * (ends - tails[:, :, _TAIL * min_cell - 1])
    if (few := shown & (known < 2 * _TAIL * min_cell)).any():
        margins[:, few] = _SMALL_SAMPLE_MARGIN * np.nanstd(cells[few], axis=1)
    digits = -np.floor(np.log10(high - low) - math.log10(20))
    over, times = 10.0 ** np.maximum(digits, 0), 10.0 ** np.maximum(-digits, 0)

    def up(values: Floats) -> Floats:
        return np.asarray(np.ceil(np.round(values * over / times, 6)) * times / over + 0.0)

    inner = up(low), -up(-high) + 0.0
    # The margins make up for the rounding, and for its error: many patients may lie at an end itself.
    margins = up(margins + np.array([inner[0] - low, high - inner[1]]) + 1e-3 * times / over)
    return np.where(exact, [low, high, np.zeros(len(low)), np.zeros(len(low))], [*inner, *margins]), shown


def discreet(
    predictor: Predictor,
    sites: tuple[str, ...],
    rows: Rows,
    ranges: dict[str, Pair],
    min_cell: int,
    levels: Sequence[str],
) -> tuple[Predictor, tuple[str, ...]]:
    """The predictor and its sites, without small sites, single event times or extreme values.

    The sites are clusters of these `levels`. Small ones of any but the declared sites are already gone.
    """
    people, changes = rows.clusters.get("patient", rows.origin), {}
    if (imputer := predictor.preparation.imputer) is not None:
        steps = []
        for step in imputer.steps:
            if step.target < len(imputer.numbers):
                low, high = ranges.get(imputer.numbers[step.target], (imputer.starts[step.target],) * 2)
                step = replace(step, low=low, high=high)
            steps.append(step)
        changes["preparation"] = replace(predictor.preparation, imputer=replace(imputer, steps=tuple(steps)))
    predictor = replace(predictor, **changes)  # type: ignore[type-var]
    large = set(sites)
    if sites and "site" in levels:
        large -= set(rows.site_labels) - large_sites(rows, min_cell)
    if not isinstance(predictor, Equation):
        # An estimator knows its sites by their places, so a small one keeps its place without a name.
        return predictor, tuple(site if site in large else "" for site in sites)
    if sites and predictor.posterior is not None:
        kept = [place for place, site in enumerate(sites) if site in large]
        known = predictor.posterior, predictor.cluster_gaps
        predictor = predictor.knowing(*(each[kept] if kept and each is not None else None for each in known))
    if isinstance(outcome := rows.outcome, TimeToEvent):
        predictor = _coarsened(predictor, outcome, rows.predictors, people, min_cell)
    return predictor, tuple(site for site in sites if site in large)


def _coarsened(
    equation: Equation, outcome: TimeToEvent, predictors: Predictors, people: Ints, least: int
) -> Equation:
    seen, response = (outcome.follow_up, people, least, outcome.risk_horizons), equation.response
    if isinstance(response, HazardResponse):
        return replace(equation, response=response.coarsened(outcome.y, *seen))
    assert isinstance(response, IncidenceResponse)
    cause = (
        outcome.y if outcome.competing is None else outcome.y + outcome.competing + (outcome.competing > 0)
    )
    X = equation.preparation.matrix(predictors)
    coarse = response.coarsened(cause, *seen, response_input(response, cause, X))
    if not isinstance(wide := equation.site_response, IncidenceResponse):
        return replace(equation, response=coarse)
    parts = (replace(part, variance=own.variance) for part, own in zip(coarse.parts, wide.parts, strict=True))
    return replace(equation, response=coarse, site_response=replace(coarse, parts=tuple(parts)))


def large_sites(rows: Rows, min_cell: int) -> set[str]:
    enough = Headcount(min_cell, rows.clusters.get("patient")).enough(
        rows.clusters["site"], rows.cluster_sizes["site"]
    )
    return {rows.site_labels[code] for code in np.flatnonzero(enough)}


def without_small_sites(
    tables: dict[str, pd.DataFrame], rows: Rows, min_cell: int
) -> dict[str, pd.DataFrame]:
    return {
        name: table[table["site"].isin(large_sites(rows, min_cell))].reset_index(drop=True)
        if "site" in table
        else table
        for name, table in tables.items()
    }
