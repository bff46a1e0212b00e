"""Alerts and misses at each threshold."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from sitefold.measures.metrics.alerts import ALERT_LABELS
from sitefold.report.blocks import MOST_ROWS, Block, Cell, Paragraph, PrintedTable
from sitefold.report.drawing import INTERVAL, Drawing
from sitefold.report.plots.curves import roc_plot
from sitefold.report.view import View, records
from sitefold.report.wording import UNDEFINED, Estimate, number, percent

Row = dict[Any, Any]
SHARES = [name for name in ALERT_LABELS if name != "nne"]
_MOST_IN_WORDS, _MOST_SITES = 3, 40
_MEANINGS = {
    "sensitivity": "Events that are flagged",
    "specificity": "Non-events that are not",
    "ppv": "Alerts that are right",
    "npv": "Unflagged who have no event",
    "flagged": "Patients who get an alert",
    "nne": "Alerts for each event found",
}


def by_threshold(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The rows of each threshold, under its name."""
    if not len(table):
        return {}
    groups = table[table["threshold"].notna()].groupby(
        ["threshold", "for_sensitivity"], dropna=False, sort=False
    )
    return {_name(records(rows[:1])[0]): rows for _, rows in groups}


def _name(row: Row) -> str:
    wanted = float(row["for_sensitivity"])
    return f"{100 * row['threshold']:.4g}%" + f" (learnt for {100 * wanted:g}% sensitivity)" * (wanted > 0)


def by_metric(table: pd.DataFrame) -> dict[str, Row]:
    return {row["metric"]: row for row in records(table)}


def in_percent(row: Row, columns: list[str] = INTERVAL) -> Estimate:
    """With a decimal where whole numbers would hide most of it. The number to evaluate is no share."""
    values = [row.get(name, math.nan) for name in columns]
    if row.get("metric") == "nne":
        return Estimate.of(values, 1)
    return Estimate.of((100 * value for value in values), int(not 0.1 <= row.get("estimate", 0) <= 0.9))


def alert_words(view: View) -> Iterator[str]:
    for name, rows in list(by_threshold(view.table("thresholds")).items())[:_MOST_IN_WORDS]:
        flagged, found, nne = (by_metric(rows)[each] for each in ("flagged", "sensitivity", "nne"))
        if not flagged["estimate"]:
            yield f"At a threshold of {name}, nobody is flagged."
            continue
        words = f"At a threshold of {name}, {percent(flagged['estimate'], in_percent(flagged).places)} are flagged"
        if (sensitivity := in_percent(found)).defined:
            words += (
                f", which finds {sensitivity.point}% of the events ({view.level} CI {sensitivity.interval})"
            )
        yield (
            words
            + f", with {number(nne['estimate'], 1)} alerts for each one found"
            * math.isfinite(nne["estimate"])
            + "."
        )


def blocks(view: View, charts: list[Block]) -> Iterator[Block]:
    if not (view.plan.threshold or view.plan.sensitivity) or view.facts.pooled:
        return
    shown = by_threshold(view.table("thresholds"))
    if len(shown) < len(set(view.plan.threshold)) + bool(view.plan.sensitivity):
        yield Paragraph(
            "A threshold is left out here if it would set a few patients apart, or if the predictions are no risks. "
            "tables/thresholds.csv has all that were measured."
        )
    for name, rows in shown.items():
        yield _at_threshold(view, name, by_metric(rows))
    yield from charts
    if len(view.models) > 1:
        yield _by_model(view)
    for name, rows in by_threshold(view.table("site_thresholds")).items():
        largest = rows.drop_duplicates("site").nlargest(_MOST_SITES, "n")["site"]
        cells: list[list[Cell]] = [
            [site, f"{own['n'].iloc[0]:,}", *(in_percent(by_metric(own)[each]) for each in SHARES)]
            for site in largest
            if len(own := rows[rows["site"] == site])
        ]
        header = ["Site", "Rows", *(f"{ALERT_LABELS[each]}, %" for each in SHARES)]
        left_off = max(view.tested_sites - len(cells), 0)
        yield PrintedTable(
            f"Each site at {name}", header, cells, file="tables/site_thresholds.csv", left_off=left_off
        )


def _at_threshold(view: View, name: str, found: dict[str, Row]) -> PrintedTable:
    rows: list[list[Cell]] = []
    for metric, label in ALERT_LABELS.items():
        one_site = in_percent(found[metric], ["estimate", "pi_lower", "pi_upper"]).interval or UNDEFINED
        rows.append([label + ", %" * (metric != "nne"), _MEANINGS[metric], in_percent(found[metric])])
        rows[-1] += [one_site] * view.has_sites
    flagged, ppv, npv = (found[each]["estimate"] for each in ("flagged", "ppv", "npv"))
    true, missed = (
        0 if math.isnan(each) else round(1000 * each) for each in (flagged * ppv, (1 - flagged) * (1 - npv))
    )
    note = (
        f"In 1,000 patients, about {1000 * flagged:.0f} are flagged, {true} of them rightly, and {missed} events are "
        f"missed. Brackets hold {view.level} confidence intervals."
    )
    if found["ppv"]["for_sensitivity"] > 0:
        note += " Each fold learnt its own threshold from its training rows. The one named is for the final model."
    header = ["Measure", "Meaning", "All rows", *["Range for one site"] * view.has_sites]
    return PrintedTable(f"Flagging risks at or above {name}", header, rows, note, (0, 1))


def _by_model(view: View) -> PrintedTable:
    rows: list[list[Cell]] = [
        [model, name, *(in_percent(by_metric(own)[each]) for each in SHARES)]
        for model, table in (
            view.by_model("thresholds", MOST_ROWS) if len(view.whole("thresholds")) else {}
        ).items()
        for name, own in by_threshold(table).items()
    ]
    header = ["Model", "Threshold", *(f"{ALERT_LABELS[each]}, %" for each in SHARES)]
    return PrintedTable("Alerts of each model", header, rows, words=(0, 1))


def drawings(view: View) -> Iterator[Drawing]:
    if not len(view.table("roc_curve")):
        return
    marks = {}
    for name, rows in by_threshold(view.table("thresholds")).items():
        found = by_metric(rows)
        marks[name.split()[0]] = (
            found["sensitivity"]["estimate"],
            found["specificity"]["estimate"],
            found["ppv"]["estimate"],
        )
    precision = Estimate.of(view.table("average_precision")[INTERVAL].iloc[0], 2)
    caption = f"Dots mark the thresholds, and dashed lines chance. The average precision is {precision}."
    yield Drawing(
        "roc", "ROC and precision-recall curves", caption, lambda: roc_plot(view.by_model("roc_curve"), marks)
    )
