"""The tables that set each model against the first."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sitefold.measures.curves.decisions import net_benefit, round_thresholds
from sitefold.measures.curves.departures import CURVE_LABELS
from sitefold.measures.evaluate import Evaluation
from sitefold.measures.inference.compare import compare, compare_by_site
from sitefold.measures.scored import Scored
from sitefold.results.plan import Plan

_MOST_THRESHOLDS = 5
_NO_INTERVAL = "no interval, as noise alone makes this measure positive"


def comparisons(
    scored: Mapping[str, Scored], found: Mapping[str, Evaluation], plan: Plan
) -> dict[str, pd.DataFrame]:
    """A measure that a score does not allow is left out for it."""
    (reference, first), *others = found.items()
    curve = next(
        (each.tables["decision_curve"] for each in found.values() if "decision_curve" in each.tables), None
    )
    thresholds = np.empty(0) if curve is None else curve["threshold"].to_numpy()
    if len(thresholds):
        thresholds = np.unique(plan.threshold or round_thresholds(thresholds, _MOST_THRESHOLDS))
    options: dict[str, Any] = {
        "level": plan.level,
        "at": {float(each): net_benefit(each) for each in thresholds},
    }
    errors = {
        name: each.summary.query("scope == 'overall'").set_index("metric")["estimate"]
        for name, each in found.items()
    }
    of_curves = [
        {"model": name, "reference": reference, "metric": metric, "scope": "overall", "note": _NO_INTERVAL}
        | {"difference": errors[name][metric] - errors[reference][metric]}
        for name, _ in others
        for metric in CURVE_LABELS
    ]
    overall = pd.concat(
        [compare(scored, str(plan.primary), **options), pd.DataFrame(of_curves)], ignore_index=True
    )
    tables = {
        "comparison": overall.sort_values(
            "model", key=lambda names: names.map(list(found).index), kind="stable"
        )
    }
    if scored[reference].site_count > 1:
        tables["site_comparison"] = compare_by_site(scored, str(plan.primary), **options)

    def allowed(table: pd.DataFrame) -> pd.DataFrame:
        barred = {name: {*each.barred, *first.barred} for name, each in others}
        if any(barred.values()):
            table = table[
                [
                    metric not in barred[name]
                    for name, metric in zip(table["model"], table["metric"], strict=True)
                ]
            ]
        return table.reset_index(drop=True)

    return {name: allowed(table) for name, table in tables.items()}
