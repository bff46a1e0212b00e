"""What a result says of the data: its size, the flow of rows, and each variable by site."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sitefold.arrays import Floats, Ints
from sitefold.columns.labels import Categories
from sitefold.columns.numbers import Numbers
from sitefold.files.table import plain
from sitefold.measures.groups import Groups, divide
from sitefold.notes.design import Lack, Unused
from sitefold.outcomes.outcome import Outcome
from sitefold.outcomes.sample_size import sample_size
from sitefold.results.facts import SizeFacts, Stage, Step, StudyFacts
from sitefold.study.rows import MOST_DESCRIBED
from sitefold.study.study import Study
from sitefold.validation.job import Job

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
    outcome: dict[str, Numbers | Categories] = {
        study.outcome_name if name == "y" else name.replace("_", "-"): Numbers(values)
        for name, values in study.outcome.arrays().items()
    }
    outcome[study.outcome_name] = Numbers(study.outcome.by_horizon)
    if study.outcome.competing_events:
        del outcome["competing"]
        outcome["any competing event"] = Numbers(np.minimum(study.outcome.arrays()["competing"], 1))
    found = [
        (name, *each)
        for name, column in (outcome | predictors).items()
        for each in summaries(column, site, labels)
    ]
    names, levels, seen, mean, sd = zip(*found, strict=True)
    cells = (
        labels * len(found),
        *(np.repeat(np.array(each, object), len(labels)) for each in (names, levels)),
        np.tile(sizes.astype(int), len(found)),
        (sizes - np.array(seen)).astype(int).ravel(),
        *map(np.concatenate, (mean, sd)),
    )
    return pd.DataFrame(dict(zip(_COLUMNS, cells, strict=True)))


def by_outcome(study: Study, predictors: dict[str, Numbers | Categories]) -> pd.DataFrame:
    """Among the rows with and without the event. A level, or the 1 of a column of 0 and 1, has its `count`."""
    if (events := study.outcome.events()) is None:
        return pd.DataFrame()
    groups, rows = Groups(events.astype(np.intp), 2), []
    for name, column in predictors.items():
        counts = isinstance(column, Categories) or bool(
            (np.isin(column.values, (0, 1)) | column.missing).all()
        )
        for level, seen, mean, sd in summaries(column, groups, ["", "", ""]):
            count = np.rint(seen * mean) if counts else mean * np.nan
            rows += [
                (
                    bool(j),
                    name,
                    level,
                    int(groups.sizes[j]),
                    seen[j + 1],
                    count[j + 1],
                    mean[j + 1],
                    sd[j + 1],
                )
                for j in (0, 1)
            ]
    return pd.DataFrame(rows, columns=["event", "variable", "level", "n", "known", "count", "mean", "sd"])


def _with_total(by_site: Floats, labels: list[str]) -> Floats:
    return np.concatenate([by_site.sum(axis=0, keepdims=True), by_site])[: len(labels)]


def summaries(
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


def flow(study: Study, untested: Mapping[Unused | Lack, int], final: int | None) -> tuple[Step, ...]:
    """Rows in the input, each exclusion with its reason, and those that were tested and that trained the model."""
    steps = [Step(stage="input", rows=len(study.table))]
    steps += [Step(stage="left_out", reason=reason, rows=rows) for reason, rows in study.excluded.items()]
    steps.append(Step(stage="analysed", rows=study.n))
    for reason, rows in untested.items():
        stage: Stage = "left_out" if reason is Unused.NO_PREDICTION else "untested"
        steps.append(
            Step(stage=stage, reason="in a fold with " * isinstance(reason, Lack) + reason, rows=rows)
        )
    steps.append(Step(stage="tested", rows=study.n - sum(untested.values())))
    return tuple(steps if final is None else [*steps, Step(stage="final", rows=final)])


def counts(outcome: Outcome, patient: Ints | None) -> dict[str, int | None]:
    """The fields of `Sizes`, but for the sites."""
    events = outcome.events()

    def distinct(codes: Ints) -> int:
        return int(np.count_nonzero(np.bincount(codes)))

    return {
        "rows": len(outcome),
        "events": None if events is None else int(events.sum()),
        "patients": None if patient is None else distinct(patient),
        "event_patients": None if patient is None or events is None else distinct(patient[events]),
    }


def study_facts(study: Study) -> StudyFacts:
    time = study.time
    sizes: dict[str, Any] = counts(study.outcome, None if study.patient is None else study.patient.codes)
    return StudyFacts(
        data=study.table.name,
        outcome=study.outcome_name,
        outcome_column=study.outcome_columns[-1],
        outcome_kind=study.kind,
        event_label=study.event_label,
        horizon=None if study.horizon is None else str(study.horizon),
        competing_events=study.outcome.competing_events,
        **sizes,
        sites=None if study.site is None else len(study.site.levels),
        input_sites=None if study.site is None else len(study.input_sites),
        time_span=None
        if time is None
        else (study.format_time(np.nanmin(time)), study.format_time(np.nanmax(time))),
        dated=study.dated,
        labels={
            name: plain(text)
            for name in study.readings["column"][: 2 * MOST_DESCRIBED]
            if name in study.table and (text := study.column_labels.get(study.table.find(name)))
        },
    )


def size_facts(job: Job, parameters: int, folds: pd.DataFrame) -> SizeFacts | None:
    """Whether the smallest training set reaches Riley's minimum. His criteria need a model with predictors."""
    if not parameters:
        return None
    fold = job.rules.design[int(folds["n_train"].to_numpy().argmin())]
    training = job.frame(fold.train, fold.cut).training
    has = counts(training.outcome.take(fold.train), job.rows.codes("patient", training.positions))
    repeated = has["patients"] not in (None, has["rows"])
    needed = sample_size(parameters=parameters, **replace(job.rows.outcome, weight=None).size_inputs())
    return SizeFacts(
        parameters=parameters,
        needed_rows=needed.rows,
        needed_events=needed.events,
        note=needed.note,
        smallest_fold=fold.name,
        unit="patient" if repeated else "row",
        rows=has["patients" if repeated else "rows"] or 0,
        events=has["event_patients" if repeated else "events"],
    )
