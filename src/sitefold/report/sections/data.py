"""The data: the flow of rows and sites, and their characteristics."""

import math
from collections.abc import Iterable, Iterator

import pandas as pd

from sitefold.report.blocks import MOST_ROWS, Block, Cell, NoteList, Paragraph, PrintedTable
from sitefold.report.view import View, size_words
from sitefold.report.wording import UNDEFINED, capital, number, percent, places_for

_MOST_SITE_COLUMNS = 6
_FILE = "tables/characteristics.csv"


def blocks(view: View, missing: Iterable[Block]) -> Iterator[Block]:
    times = view.facts.time_span
    period = f" Their times run from about {times[0]} to {times[1]}." if times else ""
    yield Paragraph(f"The analysis has {size_words(view.facts, view.words)}.{period}")
    yield _flow(view)
    yield NoteList(view.notes("data"))
    yield _characteristics(view)
    yield PrintedTable.of(
        "How each column was read",
        view.whole("readings").rename(columns=lambda name: capital(name.replace("_", " "))),
    )
    yield from missing


def _flow(view: View) -> PrintedTable:
    facts = view.facts
    sites = {"input": facts.input_sites, "analysed": facts.sites, "tested": view.tested_sites}
    rows = []
    for step in facts.flow:
        row = ["\N{EM SPACE}" * bool(step.reason) + capital(step.words), number(step.rows, 0)]
        if facts.patients:
            row.append(number(facts.patients, 0) if step.stage == "analysed" else "")
        if facts.sites:
            row.append(number(sites[step.stage], 0) if step.stage in sites else "")
        rows.append(row)
    header = ["Step", "Rows", *["Patients"] * bool(facts.patients), *["Sites"] * bool(facts.sites)]
    return PrintedTable("Flow of rows and sites", header, rows)


def _characteristics(view: View) -> PrintedTable:
    table = view.whole("characteristics")
    sizes = table.drop_duplicates("site").set_index("site")["n"].iloc[1:]
    many = len(sizes) > _MOST_SITE_COLUMNS
    shown = ["", *(sizes.nlargest(3).index if many else sizes.index)]
    outcome = table["variable"].iloc[0] if view.has_events else None
    header = ["", "All", *map(view.site_name, shown[1:]), *["Range over sites"] * many]
    counts = [number(count, 0) for count in [view.facts.rows, *sizes[shown[1:]]]]
    rows: list[list[Cell]] = [["Rows", *counts, *[f"{sizes.min():,} to {sizes.max():,}"] * many]]
    for (variable, level), part in table.groupby(["variable", "level"], sort=False):
        means, sds = (part.set_index("site")[name] for name in ("mean", "sd"))
        is_share = bool(level) or variable == outcome or _is_indicator(part.iloc[0])
        places = places_for(sds.iloc[0] if sds.iloc[0] > 0 else means.iloc[0], 2)

        def mean(value: float, is_share: bool = is_share, places: int = places) -> str:
            return percent(value, 1) if is_share else number(value, places)

        cells = [
            mean(means[site])
            + ("" if is_share or math.isnan(sds[site]) else f" ({number(sds[site], places)})")
            for site in shown
        ]
        if many:
            low, high = means.iloc[1:].min(), means.iloc[1:].max()
            cells.append(UNDEFINED if math.isnan(low) else f"{mean(low)} to {mean(high)}")
        rows.append(
            [
                f"{variable}: {level}"
                if level
                else "Events"
                if variable == outcome
                else f"{variable}{': 1' * is_share}",
                *cells,
            ]
        )
    note = "Mean (SD), or percent, of the values that are known. A dash hides a value that would show a few patients."
    if many:
        note += f" The three largest sites are shown; {_FILE} has all {len(sizes):,}."
    note += f" The last {view.undescribed:,} predictors are not described." * bool(view.undescribed)
    title = "Characteristics, overall and by site" if len(sizes) else "Characteristics"
    return PrintedTable(
        title, header, rows[:MOST_ROWS], note, file=_FILE, left_off=max(len(rows) - MOST_ROWS, 0)
    )


def _is_indicator(overall: pd.Series[float]) -> bool:
    """A column of zeros and ones has the variance of a proportion."""
    mean, known = float(overall["mean"]), overall["n"] - overall["missing"]
    return 0 < mean < 1 and math.isclose(overall["sd"] ** 2 * (known - 1), mean * (1 - mean) * known)
