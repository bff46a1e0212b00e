"""The description of the data, without single patients."""

import re

import numpy as np
import pandas as pd

from sitefold.notes.note import Note
from sitefold.validation.sharing.cells import TOGETHER, SmallCells

# The values of notes that can name sites or categories, and what stands in for them.
_NAMING = {
    "fold": "(unnamed)",
    "folds": "some folds",
    "sites": " (unnamed)",
    "examples": "see extrapolation.csv",
    "labels": "(unnamed)",
    "level": "a rare value",
    "levels": "(unnamed)",
    "others": "the other values",
}


def shared_notes(notes: list[Note], cells: SmallCells) -> list[Note]:
    study = cells.analysis.study
    absent = set(study.input_sites) - set(cells.analysis.job.rows.site_labels)
    names = cells.small_sites.union(absent if cells.headcount.min_cell > 1 else (), *cells.rare.values())

    def shared(note: Note) -> Note:
        text, values = str(note), dict(note.values)
        for key, stand_in in _NAMING.items():
            if isinstance(value := values.get(key), str) and any(_names(value, name) for name in names):
                text, values[key] = text.replace(value, stand_in), stand_in
        return Note(text, note.code, values)

    return list({str(each): each for each in map(shared, notes)}.values()) if names else notes


def _names(text: str, name: str) -> bool:
    return name in text and bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))


def shared_facts(cells: SmallCells) -> dict[str, object]:
    """The facts that change. The events of a few unscored rows would be the difference of two totals."""
    span, study = cells.time_span, cells.analysis.study
    changes: dict[str, object] = {
        "time_span": span and (study.format_time(span[0]), study.format_time(span[1]))
    }
    if cells.are_few(~cells.tested) or cells.are_few(cells.tested):
        changes |= {"events": None, "event_patients": None}
    return changes


def shared_readings(readings: pd.DataFrame, cells: SmallCells) -> pd.DataFrame:
    """Without the ranges of times, or lists that hold a rare category."""
    whole = readings["role"].isin(["outcome", "predictor"]) & ~readings["column"].isin(list(cells.rare))
    return readings.assign(
        read_as=readings["read_as"].where(whole, readings["read_as"].str.replace(r"[,:] .*", "", regex=True))
    )


def shared_characteristics(table: pd.DataFrame, cells: SmallCells, scored: pd.Series[int]) -> pd.DataFrame:
    """`scored` has the scored rows by site, with the small sites together."""
    fewest, outcome = cells.headcount.fewest_rows, table["variable"].iloc[0]
    for name, levels in cells.rare.items():
        table = table[(table["variable"] != name) | ~table["level"].isin(levels)]
    table = _together(table.reset_index(drop=True), cells.small_sites)
    seen, by_site = table["n"] - table["missing"], table["site"] != ""
    hidden = (seen > 0) & ((seen < cells.headcount.min_cell) | ((table["missing"] > 0) & (seen < fewest)))
    hidden |= table["variable"].isin(list(cells.rare)) & (by_site | (table["level"] == ""))
    unscored = table["n"] - table["site"].map(scored).fillna(
        scored.sum() if len(scored) else cells.tested.sum()
    )
    hidden |= (table["variable"] == outcome) & unscored.between(1, fewest - 1)

    # What is hidden at a few sites would come back from the total, so the next smallest is hidden with it.
    column = table.groupby(["variable", "level"], sort=False).ngroup()
    behind = (
        (seen.where(table["variable"] != outcome, unscored) * (hidden & by_site))
        .groupby(column)
        .transform("sum")
    )
    spare = seen[by_site & ~hidden & (seen > 0) & behind.between(1, fewest - 1)]
    hidden[spare.groupby(column).idxmin().to_numpy()] = True
    return table.assign(mean=table["mean"].mask(hidden), sd=table["sd"].mask(hidden))


def shared_by_outcome(table: pd.DataFrame, cells: SmallCells) -> pd.DataFrame:
    """Without any count of a few patients that have one outcome, or what would give it away."""
    fewest = cells.headcount.fewest_rows
    if table["n"].min() < fewest or cells.are_few(~cells.tested):
        return table[:0]
    for name, levels in cells.rare.items():
        table = table[(table["variable"] != name) | ~table["level"].isin(levels)]

    def few(counts: pd.Series[float]) -> pd.Series[bool]:
        return counts.between(1, fewest - 1)

    variable, line = table["variable"], table.groupby(["variable", "level"], sort=False).ngroup()
    hidden = (few(table["count"]) | few(table["known"] - table["count"])).groupby(line).transform("any")
    # One hidden level would come back from the others, so the next smallest is hidden with it.
    alone = (hidden.groupby(variable).transform("sum") == 2) & ~hidden
    sizes = table["count"].groupby(line).transform("sum")[alone]
    hidden |= line.isin(line[sizes.groupby(variable).idxmin()])
    gaps = few(table["n"] - table["known"]) & table["count"].notna()
    hidden |= (
        (gaps | few(table["known"]) | variable.isin(list(cells.rare))).groupby(variable).transform("any")
    )
    return table.assign(**{name: table[name].mask(hidden) for name in ("count", "mean", "sd")}, known=np.nan)


def _together(table: pd.DataFrame, sites: frozenset[str]) -> pd.DataFrame:
    if not (small := table["site"].isin(sites)).any():
        return table
    part = table[small].assign(seen=lambda rows: rows["n"] - rows["missing"])
    part = part.assign(total=part["seen"] * part["mean"].fillna(0))
    groups = part.groupby(["variable", "level"], sort=False)
    away = part["mean"] - groups["total"].transform("sum") / groups["seen"].transform("sum")
    squares = (part["seen"] - 1).clip(lower=0) * part["sd"].fillna(0) ** 2 + part["seen"] * away.fillna(
        0
    ) ** 2
    sums = (
        part.assign(squares=squares)
        .groupby(["variable", "level"], sort=False)[["n", "missing", "seen", "total", "squares"]]
        .sum()
        .reset_index()
    )
    sd = np.sqrt(sums["squares"] / (sums["seen"] - 1).where((sums["seen"] > 1) & (sums["level"] == "")))
    merged = sums.assign(site=TOGETHER, mean=sums["total"] / sums["seen"].where(sums["seen"] > 0), sd=sd)
    joined = pd.concat([table[~small], merged[table.columns]], ignore_index=True)
    order = joined.groupby(["variable", "level"], sort=False).ngroup().to_numpy().argsort(kind="stable")
    return joined.iloc[order].reset_index(drop=True)
