"""Tables that describe the data: the flow of rows, and each variable by site."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from sitefold.arrays import Floats
from sitefold.measures.scored import Groups, divide
from sitefold.study.columns import Categories, Numbers
from sitefold.study.study import Study

# A mean of fewer rows than this would come close to showing one patient's value.
FEWEST_SHOWN = 5
_COLUMNS = ["site", "variable", "level", "n", "missing", "mean", "sd"]


def characteristics(study: Study, predictors: dict[str, Numbers | Categories]) -> pd.DataFrame:
    """For all rows (`site` empty) and each site: a number's mean and SD, or a level's share as `mean`."""
    site = (
        Groups(np.zeros(study.n, np.intp), 1)
        if study.site is None
        else Groups(study.site.codes, len(study.site.levels))
    )
    labels = ["", *(() if study.site is None else study.site.levels)]
    sizes = _with_total(site.sizes, labels)
    outcome: dict[str, Numbers | Categories] = {study.outcome_name: Numbers(study.y)}
    if study.follow_up is not None:
        outcome["follow-up"] = Numbers(study.follow_up)
    parts = []
    for name, column in (outcome | predictors).items():
        for level, seen, mean, sd in _summaries(column, site, labels):
            mean, sd = (np.where(seen >= FEWEST_SHOWN, values, np.nan) for values in (mean, sd))
            cells = labels, name, level, sizes.astype(int), (sizes - seen).astype(int), mean, sd
            parts.append(pd.DataFrame(dict(zip(_COLUMNS, cells, strict=True))))
    return pd.concat(parts, ignore_index=True)


def _with_total(by_site: Floats, labels: list[str]) -> Floats:
    return np.concatenate([by_site.sum(axis=0, keepdims=True), by_site])[: len(labels)]


def _summaries(
    column: Numbers | Categories, site: Groups, labels: list[str]
) -> Iterator[tuple[str, Floats, Floats, Floats]]:
    if isinstance(column, Categories):
        width = len(column.levels) + 1
        cells = np.bincount(site.codes * width + column.codes + 1, minlength=site.count * width)
        counts = _with_total(cells.reshape(-1, width)[:, 1:].astype(float), labels)
        seen = counts.sum(axis=1)
        for code, level in enumerate(column.levels):
            yield level, seen, divide(counts[:, code], seen), np.full(len(seen), np.nan)
        return
    missing = column.missing
    centre = float(column.values[missing.argmin()])
    centred = column.values - centre
    centred[missing] = 0
    gaps = site.total(missing) if missing.any() else 0
    seen, total, squares = (
        _with_total(x, labels) for x in (site.sizes - gaps, site.total(centred), site.total(centred**2))
    )
    mean = divide(total, seen)
    yield "", seen, centre + mean, np.sqrt(np.maximum(divide(squares - total * mean, seen - 1), 0))


def flow(study: Study, steps: list[tuple[str, int]]) -> pd.DataFrame:
    """Rows in the input, each exclusion with its reason, and then `steps`."""
    left_out = [(f"left out: {reason}", rows) for reason, rows in study.excluded.items()]
    rows = [("in the input", len(study.table)), *left_out, ("analysed", study.n), *steps]
    return pd.DataFrame(rows, columns=["step", "rows"])


def study_facts(study: Study) -> dict[str, object]:
    times = (
        None if study.time is None else [study.format_time(end(study.time)) for end in (np.nanmin, np.nanmax)]
    )
    return {
        "data": study.table.name,
        "outcome": study.outcome_name,
        "outcome_kind": study.kind,
        "event_label": study.event_label,
        "horizon": study.horizon and str(study.horizon),
        "rows": study.n,
        "events": None if study.kind == "continuous" else int(study.y.sum()),
        "patients": study.patient and len(study.patient.levels),
        "sites": study.site and len(study.site.levels),
        "input_sites": study.site and len(study.input_sites),
        "time_span": times,
        "dated": study.dated,
    }
