"""A saved model is sent around, so nothing in it may rest on fewer than `min_cell` patients."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from sitefold.arrays import Floats, Ints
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
    by_patient = np.full(int(people.max(initial=0)) + 1, np.nan)
    np.fmax.at(by_patient, people, values)
    known = -by_patient[~np.isnan(by_patient)]
    return -np.sort(np.partition(known, count - 1)[:count] if count < len(known) else known)


def inner_range(values: Floats, people: Ints, min_cell: int) -> InnerRange | None:
    """None if too few patients have a value."""
    tails = [largest(sign * values, people, 2 * _TAIL * min_cell) for sign in (-1, 1)]
    if len(tails[0]) < 2 * min_cell - 1:
        return None
    low, high = -float(tails[0][min_cell - 1]), float(tails[1][min_cell - 1])
    if min_cell == 1:
        return InnerRange((low, high), (0.0, 0.0))
    if low >= high:
        return InnerRange((low, high), (0.0, 0.0)) if tails[1][min_cell - 1] in tails[1][min_cell:] else None
    if len(tails[0]) < 2 * _TAIL * min_cell:
        margins = [_SMALL_SAMPLE_MARGIN * float(np.nanstd(values))] * 2
    else:
        # In an exponential tail the value of rank r falls with log r. This reaches rank 1 / e^2.
        reach = (math.log(min_cell) + 2) / math.log(_TAIL)
        margins = [reach * float(tail[min_cell - 1] - tail[_TAIL * min_cell - 1]) for tail in tails]
    digits = -math.floor(math.log10(high - low) - math.log10(20))

    def up(value: float) -> float:
        return round(math.ceil(round(value * 10.0**digits, 6)) / 10.0**digits, digits)

    ends = up(low), -up(-high) + 0.0
    # The margins make up for the rounding, and for its error: many patients may lie at an end itself.
    slack = 1e-3 / 10.0**digits
    return InnerRange(ends, (up(margins[0] + ends[0] - low + slack), up(margins[1] + high - ends[1] + slack)))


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
