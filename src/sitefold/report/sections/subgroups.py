"""Performance in each subgroup, and which groups clearly differ from the rest."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sitefold.errors import counted
from sitefold.measures.metrics.alerts import ALERT_LABELS
from sitefold.report.blocks import MOST_ROWS, Block, Cell, Paragraph, PrintedTable
from sitefold.report.drawing import ARROWS, INTERVAL, Drawing, metric_panel
from sitefold.report.plots import curves, intervals
from sitefold.report.sections.alerts import SHARES, Row, by_metric, by_threshold, in_percent
from sitefold.report.view import View, records
from sitefold.report.wording import UNDEFINED, Estimate, in_sentence, number, percent

_MOST_NAMED, _MOST_DRAWN, _MOST_CURVES = 3, 50, 16
_DIFFERENCE = ["difference", "difference_lower", "difference_upper"]


def _name(view: View, column: str, level: str) -> str:
    return f"{level} patients" if column == "(patient)" else f"{view.label(column)}: {level}"


def _groups(view: View, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    groups = table.groupby(["column", "level"], sort=False) if len(table) else ()
    return {_name(view, str(column), str(level)): rows for (column, level), rows in groups}


def _plain(view: View) -> dict[str, dict[str, Row]]:
    """By group and metric, without the thresholds' rows."""
    table = view.table("subgroups")
    return {name: by_metric(rows[rows["threshold"].isna()]) for name, rows in _groups(view, table).items()}


def _differs(view: View, row: Row) -> bool:
    return bool(row.get("p_adjusted", 1) < 1 - view.plan.level)


def subgroup_words(view: View) -> Iterator[str]:
    """For each column and measure, the group with the clearest difference. Calibration comes first."""
    if not len(table := view.table("subgroups")):
        return
    count = counted(len(_groups(view, table)), "subgroup")
    clear = table[table["p_adjusted"] < 1 - view.plan.level].sort_values("p_adjusted", kind="stable")
    if not len(clear):
        tested = table["p_adjusted"].notna().any()
        yield (
            f"None of the {count} clearly differs from the rest, allowing for their number."
            if tested
            else f"The {count} hold too little to be compared."
        )
        return
    order = [view.key.shift, "slope", view.key.accuracy, "sensitivity"]
    found = sorted(
        records(clear.drop_duplicates(["column", "metric"])), key=lambda row: order.index(row["metric"])
    )
    named = []
    for row in found[:_MOST_NAMED]:
        own, rest = row["estimate"], row["estimate"] - row["difference"]
        if (metric := row["metric"]) in view.metrics:
            words = in_sentence(view.metrics[metric].label) + " {} against {}".format(
                *(number(each, view.places[metric]) for each in (own, rest))
            )
        else:
            words = f"sensitivity {percent(own)} against {percent(rest)} at {100 * row['threshold']:.4g}%"
        named.append(f"{_name(view, row['column'], row['level'])} ({words})")
    more = f"; and {len(found) - _MOST_NAMED} more" * (len(found) > _MOST_NAMED)
    yield f"Clearly unlike the rest, allowing for {count}: {'; '.join(named)}{more}."


def blocks(view: View, charts: list[Block]) -> Iterator[Block]:
    if view.facts.pooled or not (view.plan.subgroup or len(view.table("subgroups"))):
        return
    yield Paragraph(
        " ".join(subgroup_words(view))
        + " A group is left out here if it would show a few patients; tables/subgroups.csv has them all."
    )
    yield from charts[:1]
    groups, mean = _plain(view), "prevalence" if view.has_events else "mean_outcome"
    rows: list[list[Cell]] = []
    for name, found in list(groups.items())[:MOST_ROWS]:
        size = f"{found[mean]['events']:,.0f} / " * view.has_events + f"{found[mean]['n']:,}"
        rows.append([name, size, *(view.read(each.name, found[each.name]) for each in view.watched)])
    labels = [each.label for each in view.watched]
    note = f"Brackets hold {view.level} confidence intervals."
    if "auc" in view.metrics:
        note += " A group with a narrow range of risks has a lower C-statistic, even if its risks are right."
    yield PrintedTable(
        "Each subgroup", ["Group", "Events / rows" if view.has_events else "Rows", *labels], rows, note
    )
    rows = [
        [name, *(_difference(view, found[each.name], view.places[each.name]) for each in view.watched)]
        for name, found in list(groups.items())[:MOST_ROWS]
    ]
    note = "The rest is the mean of the column's other groups, by size. A star marks what survives the number of tests."
    yield PrintedTable("Each subgroup less the rest", ["Group", *labels], rows, note)
    for threshold, table in by_threshold(view.table("subgroups")).items():
        rows = []
        for name, own in list(_groups(view, table).items())[:MOST_ROWS]:
            found = by_metric(own)
            points = found["sensitivity"] | {key: 100 * found["sensitivity"][key] for key in _DIFFERENCE}
            rows.append([name, *(in_percent(found[each]) for each in SHARES), _difference(view, points, 0)])
        header = ["Group", *(f"{ALERT_LABELS[each]}, %" for each in SHARES), "Sensitivity less the rest"]
        yield PrintedTable(f"Alerts in each subgroup at {threshold}", header, rows)
    yield from charts[1:]


def _difference(view: View, row: Row, places: int) -> Cell:
    found = Estimate.of((row[name] for name in _DIFFERENCE), places)
    return UNDEFINED if not found.defined else f"* {found}" if _differs(view, row) else found


def drawings(view: View) -> Iterator[Drawing]:
    if groups := dict(list(_plain(view).items())[:_MOST_DRAWN]):

        def forest() -> Figure:
            shown = [
                metric_panel(
                    metric,
                    [[found[metric.name][key] for key in INTERVAL] for found in groups.values()],
                    np.array(view.estimate(metric.name)[:3]),
                )._replace(alike=False)
                for metric in view.watched
            ]
            sizes = [f"{next(iter(found.values()))['n']:,}" for found in groups.values()]
            return intervals.labelled_rows(list(groups), ["All rows"], shown, ("Rows", sizes))

        caption = f"With {view.level} confidence intervals. {ARROWS}"
        caption += f" The first {_MOST_DRAWN} groups are drawn." * (len(groups) == _MOST_DRAWN)
        yield Drawing("subgroups", "Performance in each subgroup", caption, forest)
    if lines := _groups(view, view.table("subgroup_calibration")):
        caption = f"For the groups with enough outcomes. Bands are {view.level} confidence intervals."
        caption += f" The first {_MOST_CURVES} are drawn." * (len(lines) > _MOST_CURVES)
        yield Drawing(
            "subgroup_calibration",
            "Calibration in each subgroup",
            caption,
            lambda: curves.site_calibration_plot(dict(list(lines.items())[:_MOST_CURVES]), view.axis),
        )
