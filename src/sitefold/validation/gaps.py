"""How a run deals with missing predictors, and how it does in rows with and without them."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
import pandas as pd

from sitefold.arrays import Bools
from sitefold.errors import InputError, listed, option
from sitefold.learners.learner import Contender
from sitefold.learners.penalised import PenalisedRegression
from sitefold.learners.regressions import MOST_COLUMNS, Regression
from sitefold.measures.scored import Scored
from sitefold.options.analysis import Filling, Learning
from sitefold.outcomes.outcome import Outcome
from sitefold.study.rows import Predictors
from sitefold.validation.description.study import counts

MOST_IMPUTED_COLUMNS = 300


def method(asked: Learning, candidates: Sequence[Contender], predictors: Predictors) -> Filling | None:
    """The choice of `impute`, checked. It stays open where there is nothing to choose for, or models differ."""
    gappy = predictors.gappy
    regressions = [
        each.name for each in candidates if isinstance(each.learner, Regression | PenalisedRegression)
    ]
    chosen = asked.impute
    if chosen is None and (gappy or asked.imputations):
        wide = (
            predictors.width > max(len(predictors), MOST_IMPUTED_COLUMNS) or predictors.width > MOST_COLUMNS
        )
        own = {takes for each in candidates for takes in each.learner.takes_gaps}
        single: Filling | None = None if len(own) > 1 else "none" if own == {True} else "simple"
        chosen = "multiple" if (regressions and not wide) or asked.imputations else single
    if asked.imputations and chosen != "multiple":
        raise InputError(
            f"{option('imputations')} is for multiple imputation, and {option('impute')} is {chosen}."
        )
    if chosen == "multiple" and not regressions:
        raise InputError(
            f"Multiple imputation is for sitefold's regressions. For other models, {option('impute')} can be "
            "simple, iterative or none."
        )
    if chosen == "multiple" and len(gappy) > MOST_IMPUTED_COLUMNS:
        raise InputError(
            f"{len(gappy):,} predictors have gaps, and multiple imputation takes at most {MOST_IMPUTED_COLUMNS}. "
            f"Use fewer, or set {option('impute')} to simple."
        )
    if chosen == "none" and gappy and regressions:
        raise InputError(
            f"{option('impute')} is none, but {listed(regressions)} cannot take the gaps in {listed(gappy)}. "
            "Leave the option out."
        )
    return chosen


def incomplete_rows(predictors: Predictors) -> Bools:
    incomplete = np.zeros(len(predictors), bool)
    for name in predictors.gappy:
        incomplete |= predictors.missing(name)
    return incomplete


def completeness(
    scored: Scored, incomplete: Bools, summary: Callable[[Scored], pd.DataFrame]
) -> pd.DataFrame:
    """The overall measures in complete and in incomplete rows."""
    parts = []
    for name, rows in (("complete", ~incomplete), ("incomplete", incomplete)):
        some = scored.take(rows)
        table, events = summary(some), counts(cast(Outcome, some.once.outcome), None)["events"]
        parts.append(
            table[table["scope"] == "overall"].assign(
                rows=name, n=len(some.once), events=np.nan if events is None else events
            )
        )
    columns = [
        "rows",
        "n",
        "events",
        "metric",
        "estimate",
        "lower",
        "upper",
        "in_hand_lower",
        "in_hand_upper",
    ]
    return pd.concat(parts, ignore_index=True).filter(columns)
