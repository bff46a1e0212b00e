"""The data: the flow of rows and sites, and their characteristics."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import Any

from sitefold.errors import counted
from sitefold.report.blocks import MOST_ROWS, Block, Cell, NoteList, Paragraph, PrintedTable
from sitefold.report.drawing import Drawing
from sitefold.report.plots.flow import Station, flow_plot
from sitefold.report.view import View, records, size_words
from sitefold.report.wording import UNDEFINED, capital, number, percent, places_for

_SITES_A_TABLE, _MOST_SITES = 6, 24
_FILE = "tables/characteristics.csv"
_KEY = (
    "Mean (SD), or count (percent), of the values that are known. "
    "A dash hides a value that would show a few patients."
)
_STATIONS = {"input": "In the data", "analysed": "Analysed", "tested": "Predicted and scored"}
Row = dict[Any, Any]


def blocks(view: View, flow: Iterable[Block], missing: Iterable[Block]) -> Iterator[Block]:
    times = view.facts.time_span
    period = f" Their times run from about {times[0]} to {times[1]}." if times else ""
    yield Paragraph(f"The analysis has {size_words(view.facts, view.words)}.{period}")
    yield from flow
    yield NoteList(view.notes("data"))
    lines = _lines(view)
    yield _by_outcome(view, lines)
    yield from _by_site(view, lines)
    readings = view.whole("readings").rename(columns=lambda name: capital(name.replace("_", " ")))
    yield PrintedTable.of("How each column was read", readings)
    yield from missing


def drawings(view: View) -> Iterator[Drawing]:
    final = (
        f"The final model was fitted to {counted(view.facts.rows_at('final'), 'row')}." if view.fitted else ""
    )
    caption = f"Each row that was left out is counted under its reason. {final}".strip()
    yield Drawing("flow", "Flow of rows", caption, lambda: flow_plot(_stations(view)))


def _stations(view: View) -> list[Station]:
    facts, stations, lost = view.facts, [], list[tuple[int, str]]()
    given = counted(facts.rows_at("input"), "row") + (
        f" at {counted(facts.input_sites, 'site')}" if facts.input_sites else ""
    )
    sizes = {
        "input": given,
        "analysed": size_words(facts, view.words),
        "tested": size_words(view.own, view.words),
    }
    heading = "Left out"
    for step in facts.flow:
        if step.reason:
            lost.append((step.rows, step.reason))
            heading = "Left out" if step.stage == "left_out" else "Never tested"
        elif step.stage in _STATIONS:
            total = f"{heading}: {counted(sum(rows for rows, _ in lost), 'row')}"
            reasons = [total, *(f"{capital(reason)}: {rows:,}" for rows, reason in lost)] * bool(lost)
            stations.append(
                Station(
                    [_STATIONS[step.stage], view.spoken(sizes[step.stage])], list(map(view.spoken, reasons))
                )
            )
            lost = []
    return stations


class _Characteristic:
    """A variable, or one of its levels, with its row of `characteristics` for each site."""

    def __init__(self, view: View, by_site: dict[str, Row], is_outcome: bool) -> None:
        self.by_site, overall, self._fewest = by_site, by_site[""], 1 if is_outcome else view.plan.min_cell
        self.key = variable, level = overall["variable"], overall["level"]
        self.is_share = bool(level) or is_outcome or _is_indicator(overall)
        self.places = places_for(overall["sd"] if overall["sd"] > 0 else overall["mean"], 2)
        name = view.label(variable)
        self.label = f"{name}: {level}" if level else "Events" if is_outcome else name + ": 1" * self.is_share

    def mean(self, value: float) -> str:
        return percent(value, 1) if self.is_share else number(value, self.places)

    def cell(self, row: Row | None) -> str:
        if row is None or math.isnan(row["mean"]):
            return UNDEFINED
        if not self.is_share:
            return self.mean(row["mean"]) + f" ({number(row['sd'], self.places)})" * (
                not math.isnan(row["sd"])
            )
        count = row["count"] if "count" in row else row["mean"] * (row["n"] - row["missing"])
        return (
            f"<{self._fewest}"
            if 0 < round(count) < self._fewest
            else f"{number(count, 0)} ({self.mean(row['mean'])})"
        )


def _lines(view: View) -> list[_Characteristic]:
    table, found = view.whole("characteristics"), dict[tuple[str, str], dict[str, Row]]()
    for row in records(table):
        found.setdefault((row["variable"], row["level"]), {})[row["site"]] = row
    return [
        _Characteristic(view, each, view.has_events and not place)
        for place, each in enumerate(found.values())
    ]


def _by_outcome(view: View, lines: Sequence[_Characteristic]) -> PrintedTable:
    split = {
        (row["variable"], row["level"], row["event"]): row
        for row in records(view.whole("characteristics_by_outcome"))
    }
    sizes = {event: row["n"] for (*_, event), row in split.items()}
    gaps = any(line.by_site[""]["missing"] for line in lines)
    rows: list[list[Cell]] = [
        ["Rows", number(view.facts.rows, 0), *(number(size, 0) for size in sizes.values()), *[""] * gaps]
    ]
    for place, line in enumerate(lines):
        overall, is_first = line.by_site[""], not place or lines[place - 1].key[0] != line.key[0]
        groups = [
            line.cell(split[*line.key, event]) if (*line.key, event) in split else "" for event in sizes
        ]
        missing = number(overall["missing"], 0) * bool(is_first and overall["missing"])
        rows.append([line.label, line.cell(overall), *groups, *[missing] * gaps])
    names = {
        False: "No event" + " seen" * (view.facts.horizon is not None and view.own.horizon is not None),
        True: "Event",
    }
    header = ["", "All", *(names[event] for event in sizes), *["Missing"] * gaps]
    note = (
        _KEY
        + view.words.counted_until
        + f" The last {view.undescribed:,} predictors are not described." * bool(view.undescribed)
    )
    title = "Characteristics" + ", overall and by outcome" * bool(sizes)
    return PrintedTable(
        title,
        header,
        rows[:MOST_ROWS],
        note,
        file=_FILE * (len(rows) > 40),
        left_off=max(len(rows) - MOST_ROWS, 0),
    )


def _by_site(view: View, lines: Sequence[_Characteristic]) -> Iterator[PrintedTable]:
    """A few sites to a table. Of very many, the largest, and the range over all."""
    sizes = {site: row["n"] for site, row in lines[0].by_site.items() if site}
    many = len(sizes) > _MOST_SITES or len(sizes) * len(lines) > 2 * MOST_ROWS
    many &= len(sizes) > _SITES_A_TABLE
    shown = sorted(sizes, key=lambda site: -sizes[site])[: 2 * _SITES_A_TABLE - 1] if many else list(sizes)
    columns = [
        [view.site_name(site), number(sizes[site], 0), *(line.cell(line.by_site.get(site)) for line in lines)]
        for site in shown
    ]
    note = _KEY
    if many:
        columns.append(
            ["Range over sites", f"{min(sizes.values()):,} to {max(sizes.values()):,}", *map(_range, lines)]
        )
        note += f" The {len(shown)} largest sites are shown; {_FILE} has them all."
    tables = -(-len(columns) // _SITES_A_TABLE)
    for index, some in enumerate(
        batched(columns, -(-len(columns) // tables), strict=False) if len(sizes) > 1 else ()
    ):
        header, *rows = zip(["", "Rows", *(line.label for line in lines)], *some, strict=True)
        title = "Characteristics by site" + f" ({index + 1} of {tables})" * (tables > 1)
        yield PrintedTable(
            title,
            header,
            rows[:MOST_ROWS],
            note * (index == tables - 1),
            file=_FILE * (len(rows) > 40),
            left_off=max(len(rows) - MOST_ROWS, 0),
        )


def _range(line: _Characteristic) -> str:
    means = [row["mean"] for site, row in line.by_site.items() if site and not math.isnan(row["mean"])]
    return f"{line.mean(min(means))} to {line.mean(max(means))}" if means else UNDEFINED


def _is_indicator(overall: Row) -> bool:
    """A column of zeros and ones has the variance of a proportion."""
    mean, known = float(overall["mean"]), overall["n"] - overall["missing"]
    return 0 < mean < 1 and math.isclose(overall["sd"] ** 2 * (known - 1), mean * (1 - mean) * known)
