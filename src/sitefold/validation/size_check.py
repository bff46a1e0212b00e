"""Whether the smallest training set reaches Riley's minimum sample size."""

from typing import Any

import pandas as pd

from sitefold.measures.sample_size import sample_size
from sitefold.study.study import Study


def size_check(study: Study, parameters: int, folds: pd.DataFrame) -> dict[str, Any] | None:
    """None for a model without predictors, to which the criteria do not apply."""
    if not parameters:
        return None
    smallest = folds.sort_values("n_train", kind="stable").iloc[0]
    mean = float(study.y.mean())
    outcome: dict[str, Any] = {"prevalence": mean}
    if study.follow_up is not None:
        follow_up = float(study.follow_up.mean())
        outcome = {"rate": mean / follow_up, "follow_up": follow_up, "horizon": study.risk_horizon}
    elif study.kind == "continuous":
        outcome = {"sd": float(study.y.std()), "mean": mean if study.y.min() > 0 else None}
    needed = sample_size(parameters=parameters, **outcome)
    return {
        "parameters": parameters,
        "needed_rows": needed.rows,
        "needed_events": needed.events,
        "note": needed.note,
        "smallest_fold": smallest["fold"],
        "rows": smallest["n_train"],
        "events": smallest["events_train"],
    }
