"""Performance over time: each period, drift, and whether retraining pays."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from sitefold.errors import counted
from sitefold.measures.metric import Metric
from sitefold.measures.metrics.means import means
from sitefold.report.blocks import Block, Cell, Paragraph, PrintedTable
from sitefold.report.drawing import INTERVAL, Drawing, metric_panel
from sitefold.report.plots.calendar import Track, calendar_plot
from sitefold.report.sections.alerts import by_metric, by_threshold
from sitefold.report.view import View, records
from sitefold.report.wording import in_sentence, number

_LATEST, _MOST_LINES = 24, 4


def _plain(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["threshold"].isna()] if len(table) else table


def drift_words(view: View, *, quiet: bool) -> Iterator[str]:
    """With `quiet`, nothing is said unless there is a drift."""
    tests, periods = view.table("drift"), view.table("periods")
    if drifts := [row for row in records(tests) if row["drifted"]]:
        for row in sorted(drifts, key=lambda row: row["p_value"]):
            before, after = (number(row[side], view.places[row["metric"]]) for side in ("before", "after"))
            moved = "rose" if row["after"] > row["before"] else "fell"
            yield (
                f"Drift: the {in_sentence(view.metrics[row['metric']].label)} {moved} "
                f"from {before} to {after}, most likely in the period from {row['began']}. It was first clear with the "
                f"period from {row['found']}."
            )
    elif len(periods) and not quiet:
        count = counted(periods["period"].nunique(), "period")
        yield (
            f"No drift was found over {count}."
            if len(tests)
            else f"With {count}, there is too little to test for drift."
        )


def retraining_words(view: View) -> Iterator[str]:
    for row in records(view.whole("comparison")) if view.plan.retraining else ():
        how = row["model"].removeprefix(row["reference"])
        if (row["metric"], row["scope"]) != (view.primary.name, "overall") or how not in (
            "+frozen",
            "+sliding",
        ):
            continue
        own, other = (view.estimate(view.primary.name, model=row[side]) for side in ("reference", "model"))
        if how == "+sliding":
            own, other = other, own
        better = view.primary.badness(own.value) < view.primary.badness(other.value)
        answer = (
            ("pays" if better else "does harm") if view.difference(row).excludes(0) else "is not shown to pay"
        )
        what, rival = (
            ("Retraining", "frozen") if how == "+frozen" else ("A sliding window", "on all the past")
        )
        yield f"{what} {answer}: {in_sentence(view.primary.label)} {own.point}, against {other.point} {rival}."


def blocks(view: View, charts: list[Block]) -> Iterator[Block]:
    if not len(table := view.table("periods")) or table["period"].nunique() < 2:
        return
    yield Paragraph(
        " ".join([*drift_words(view, quiet=False), *retraining_words(view)])
        + " Drift is a change from the earlier periods at these sites, beyond what chance and repeated looks explain."
    )
    yield from charts
    rows: list[list[Cell]] = []
    periods = list(_plain(table).groupby("period", sort=False))
    for period, own in periods[-_LATEST:]:
        found, (first, *_) = by_metric(own), records(own)
        size = f"{first['events']:,.0f} / " * view.has_events + f"{first['n']:,}"
        rows.append([str(period), size, *(view.read(each.name, found[each.name]) for each in view.watched)])
    header = ["From", "Events / rows" if view.has_events else "Rows", *(each.label for each in view.watched)]
    note = (
        "A period is left out here if it would show a few patients. The predictors' means by period are in "
    )
    note += "tables/period_case_mix.csv."
    title = f"The latest {_LATEST} periods" if len(periods) > _LATEST else "Each period"
    yield PrintedTable(
        title, header, rows, note, file="tables/periods.csv", left_off=len(periods) - len(rows)
    )


def drawings(view: View) -> Iterator[Drawing]:
    if not len(table := view.table("periods")) or len(starts := table.drop_duplicates("period")) < 2:
        return
    names, described = starts["period"].tolist(), means(view.kind.family)
    drifts = {row["metric"]: row for row in records(view.table("drift")) if row["drifted"]}

    def values(rows: pd.DataFrame, metric: str) -> pd.DataFrame:
        return rows[rows["metric"] == metric].set_index("period").reindex(names)[INTERVAL]

    def performance(metric: Metric) -> Track:
        others = list(view.by_model("periods", _MOST_LINES).items())[1:]
        lines = {name: values(rows, metric.name)["estimate"].to_numpy() for name, rows in others}
        ends = [drifts.get(metric.name, {}).get(end) for end in ("began", "until")]
        change = None
        if ends[0] in names:
            change = names.index(ends[0]), names.index(ends[1]) if ends[1] in names else len(names) - 1
        panel = metric_panel(metric, values(table, metric.name))._replace(label=view.model)
        return Track(panel._replace(reference=metric.ideal), lines, change=change)

    def plot(tracks: list[Track]) -> Figure:
        return calendar_plot(starts["start"].to_numpy(float), names, tracks)

    def case_mix() -> Figure:
        outcome, predicted, spread = described.values()
        panel = metric_panel(outcome, values(table, outcome.name))._replace(label="Observed")
        lines = {"Predicted": values(table, predicted.name)["estimate"].to_numpy()}
        tracks = [Track(panel, lines if view.estimate(view.key.shift).defined else {}, view.axis.percent)]
        tracks += [Track(metric_panel(spread, values(table, spread.name)), {})] * view.estimate(
            view.key.shift
        ).defined
        for name, rows in list(by_threshold(table).items())[:1]:
            shares = (("flagged", "Flagged"), ("sensitivity", "Sensitivity"))
            for metric, label in shares:
                panel = metric_panel(outcome, values(rows, metric))._replace(title=f"{label} at {name}")
                tracks.append(Track(panel, {}, percent=True))
        return plot(tracks)

    caption = f"With {view.level} confidence intervals. Triangles mark values beyond the axis."
    yield Drawing(
        "periods",
        "Performance over time",
        caption + " Amber marks the periods that clearly differ from all before them." * bool(drifts),
        lambda: plot([performance(metric) for metric in view.watched]),
    )
    caption += " A smaller SD means that the patients are more alike, and so harder to rank."
    yield Drawing("case_mix_by_period", "Outcomes and case mix over time", caption, case_mix)
