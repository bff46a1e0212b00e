"""Everything that a validation found, as plain tables: the content of results.json."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from sitefold.arrays import Ints
from sitefold.measures.compare import compare
from sitefold.measures.evaluate import evaluate
from sitefold.measures.outcome import OutcomeKind
from sitefold.measures.scored import Scored
from sitefold.validation.equation import Predicted
from sitefold.validation.model import Model
from sitefold.validation.plan import Plan
from sitefold.validation.stored import Frame, Stored
from sitefold.validation.workers import Workers, run_all

FOLD_COLUMNS = ["fold", "n_train", "n_test", "events_train", "events_test"]


class Findings(Stored):
    """docs/formats.md lists the tables, facts and notes. Rows and the final model have files of their own."""

    NOUN: ClassVar[str] = "results"

    plan: Plan
    summary: Frame
    sites: Frame
    folds: Frame
    tables: dict[str, Frame]
    facts: dict[str, Any]
    notes: dict[str, list[str]]
    predictions: Frame = Field(default_factory=pd.DataFrame, exclude=True)
    model: Model | None = Field(default=None, exclude=True)

    @property
    def models(self) -> list[str]:
        """The names in the tables' `model` column. The first leads the report, and is the final model."""
        return list(self.facts["models"])


def by_model(frames: Mapping[str, pd.DataFrame], column: str = "model") -> pd.DataFrame:
    stacked = pd.concat([frame.assign(**{column: name}) for name, frame in frames.items()], ignore_index=True)
    return stacked[[column, *stacked.columns.drop(column)]]


def stacked_tables(tables: Mapping[str, Mapping[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    """From tables by model and name to one table for each name."""
    names = dict.fromkeys(name for some in tables.values() for name in some)
    return {
        name: by_model({model: some[name] for model, some in tables.items() if name in some})
        for name in names
    }


def measure(
    kind: OutcomeKind, scored: Mapping[str, Scored], plan: Plan, workers: Workers
) -> tuple[dict[str, pd.DataFrame], dict[str, dict[str, Any]]]:
    """The tables of all measures, `summary` and `sites` among them, and each model's facts."""

    def one(_: None, name: str) -> Any:
        return evaluate(
            kind, scored[name], level=plan.level, seed=plan.seed, thresholds=plan.threshold or None
        )

    here = Workers(1, progress=workers.progress)
    found = dict(zip(scored, run_all(one, None, list(scored), here, stage="Measuring"), strict=True))
    tables = stacked_tables(
        {name: {"summary": e.summary, "sites": e.sites, **e.tables} for name, e in found.items()}
    )
    if len(scored) > 1:
        tables["comparison"] = compare(kind, scored, str(plan.primary), level=plan.level)
    return tables, {name: each.facts for name, each in found.items()}


def prediction_rows(
    rows: Ints, folds: "pd.Categorical[str]", scored: Mapping[str, Scored], kinds: Mapping[str, Any]
) -> pd.DataFrame:
    """predictions.csv: one block of rows for each model."""
    first, count = next(iter(scored.values())), len(scored)
    joined = Predicted(
        np.concatenate([each.prediction for each in scored.values()]), np.concatenate(list(kinds.values()))
    )
    columns = {
        "row": np.tile(rows, count),
        "fold": pd.Categorical.from_codes(np.tile(folds.codes, count), folds.categories),
        "model": pd.Categorical.from_codes(
            np.repeat(np.arange(count, dtype=np.int16), len(rows)), pd.Index(list(scored))
        ),
        "outcome": np.tile(first.y, count),
        "prediction": joined.values,
        "kind": joined.kind_names(),
    }
    if first.follow_up is not None:
        columns["follow_up"] = np.tile(first.follow_up, count)
    return pd.DataFrame(columns, copy=False)
