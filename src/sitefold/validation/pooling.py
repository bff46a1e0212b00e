"""Meta-analysis of a table of published results."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sitefold.files.read import read_table
from sitefold.measures import published
from sitefold.study.columns import read_numbers


@dataclass(frozen=True, eq=False)
class Pooled:
    """`summary` is laid out as summary.csv; `studies` has each study's standard error, its source and its weight."""

    summary: pd.DataFrame
    studies: pd.DataFrame
    level: float
    notes: list[str]


def pool(
    data: Any,
    *,
    metric: str,
    estimate: str,
    se: str | None = None,
    lower: str | None = None,
    upper: str | None = None,
    n: str | None = None,
    events: str | None = None,
    study: str | None = None,
    level: float = 0.95,
    **reading: Any,
) -> Pooled:
    """Pool one study a row, in the scope `two_stage`. All but `metric` and `level` name columns of a file or frame.

    A missing standard error is rebuilt from the 95% interval, or else from the counts.
    """
    roles = {"se": se, "lower": lower, "upper": upper, "n": n, "events": events}
    names = [estimate, *filter(None, roles.values())]
    table = read_table(data, expected=names, **reading)
    columns = {name: read_numbers(table, name) for name in names}
    rows = pd.Series(np.arange(1, len(table) + 1)).astype("str").radd("Row ")
    labels = rows if study is None else table.column(study).astype("str").fillna(rows)
    frame = pd.DataFrame({name: column.values for name, column in columns.items()}, index=pd.Index(labels))
    summary, studies = published.pool(frame, metric, estimate=estimate, level=level, **roles)
    summary.insert(0, "model", estimate)
    return Pooled(
        summary, studies, level, [*table.notes, *(note for c in columns.values() for note in c.notes)]
    )
