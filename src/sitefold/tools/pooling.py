"""Meta-analysis of a table of published results."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sitefold.columns.numbers import read_numbers
from sitefold.errors import InputError, option
from sitefold.files.read import read_table
from sitefold.notes.note import Note
from sitefold.options.data import Reading
from sitefold.options.option import stated
from sitefold.options.tools import PoolOptions
from sitefold.tools import published


@dataclass(frozen=True, eq=False)
class Pooled:
    """What `pool` returns.

    Attributes
    ----------
    summary
        One row, laid out as summary.csv.
    studies
        Each study's estimate, its standard error and where that came from, and its weight.

    Examples
    --------
    >>> studies = {"oe": [0.9, 1.1, 1.3], "deaths": [40, 90, 60]}
    >>> sf.pool(studies, metric="oe", estimate="oe", events="deaths").studies["se_from"].tolist()
    ['counts', 'counts', 'counts']
    """

    summary: pd.DataFrame
    studies: pd.DataFrame
    level: float
    notes: list[Note]


def pool_studies(data: Any, options: PoolOptions) -> Pooled:
    estimate, study, level = options.estimate, options.study, options.level
    if estimate is None or options.metric is None or options.figures:
        raise InputError(
            f"A table of studies needs {option('metric')} and {option('estimate')}, and takes no figures."
        )
    roles = {role: getattr(options, role) for role in ("se", "lower", "upper", "n", "events")}
    names = [estimate, *filter(None, roles.values())]
    table = read_table(data, expected=names, **stated(options, Reading))
    columns = {name: read_numbers(table, name) for name in names}
    rows = pd.Series(np.arange(1, len(table) + 1)).astype("str").radd("Row ")
    labels = rows if study is None else table.column(study).astype("str").fillna(rows)
    frame = pd.DataFrame({name: column.values for name, column in columns.items()}, index=pd.Index(labels))
    summary, studies = published.pool(frame, options.metric, estimate=estimate, level=level, **roles)
    summary.insert(0, "model", estimate)
    return Pooled(
        summary, studies, level, [*table.notes, *(note for c in columns.values() for note in c.notes)]
    )
