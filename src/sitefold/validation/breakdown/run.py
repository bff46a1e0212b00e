"""Each model's breakdown, from the rows that the folds tested."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from sitefold.columns.labels import Categories
from sitefold.columns.numbers import Numbers
from sitefold.measures.evaluate import Evaluation
from sitefold.measures.groups import Groups
from sitefold.validation.analysis import Analysis
from sitefold.validation.breakdown.tables import Breakdown, Periods
from sitefold.validation.description.study import summaries
from sitefold.validation.held_out import HeldOut

RETURNING = "(patient)"


def breakdowns(
    analysis: Analysis, held_out: HeldOut, found: Mapping[str, Evaluation]
) -> dict[str, Breakdown]:
    subgroups = {}
    if held_out.returning is not None:
        subgroups[RETURNING] = Categories(held_out.returning.astype(np.intp), ("new", "returning"))
    subgroups |= {
        name: replace(each, codes=each.codes[held_out.rows]) for name, each in analysis.subgroups.items()
    }
    subgroups = {name: each.take(each.codes >= 0) for name, each in subgroups.items()}
    periods, key = _periods(analysis, held_out), analysis.study.outcome.key
    return {
        name: Breakdown(scored, found[name], analysis.plan, key, subgroups, periods)
        for name, scored in held_out.scored.items()
    }


def _periods(analysis: Analysis, held_out: HeldOut) -> Periods | None:
    study, starts = analysis.study, analysis.period_starts
    if starts is None or study.time is None:
        return None
    time = study.time[held_out.rows]
    codes = np.where(np.isnan(time), len(starts), np.maximum(np.searchsorted(starts, time, "right") - 1, 0))
    return Periods(
        Groups(codes, len(starts) + 1), starts, [study.format_time(start) for start in starts.tolist()]
    )


def period_case_mix(analysis: Analysis, held_out: HeldOut, periods: Periods) -> pd.DataFrame:
    """Each predictor's mean, or the share of each of its levels, in each period."""
    groups, names, parts = periods.groups, ["", *periods.names], []
    rows = groups.sizes[:-1].astype(int)
    for name, column in analysis.predictors.described().columns().items():
        tested = (
            Numbers(column.values[held_out.rows])
            if isinstance(column, Numbers)
            else replace(column, codes=column.codes[held_out.rows])
        )
        for level, seen, mean, sd in summaries(tested, groups, names):
            cells = {"period": periods.names, "variable": name, "level": level, "n": rows}
            parts.append(
                pd.DataFrame(cells | {"missing": rows - seen[1:].astype(int), "mean": mean[1:], "sd": sd[1:]})
            )
    return (
        pd.concat(parts).query("n > 0").sort_index(kind="stable").reset_index(drop=True)
        if parts
        else pd.DataFrame()
    )
