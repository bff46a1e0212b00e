"""A time to an event: follow-up, risks over time, further horizons, competing events, and proportional hazards."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from sitefold.errors import listed
from sitefold.models.survival.proportionality import ALL_TERMS
from sitefold.report.blocks import MOST_ROWS, Block, Cell, Heading, Paragraph, PrintedTable
from sitefold.report.drawing import INTERVAL, Drawing
from sitefold.report.plots import survival, trends
from sitefold.report.sections.effects import sized
from sitefold.report.view import View, records
from sitefold.report.wording import number, p_equals, p_value, percent

_MOST_PANELS = 9
_DOUBTFUL, _MATTERS = 0.05, 0.05  # a p-value, and a share of the mean risk or of its complement


def _clock(view: View) -> str:
    """A horizon with a unit means that follow-up is in days."""
    return "Days" if re.search("[a-z]", view.facts.horizon or "") else "Time"


def median_words(view: View) -> str:
    if view.facts.pooled or (median := view.own.median_follow_up) is None or math.isnan(median):
        return ""
    return f"Median follow-up was about {median:,g}{' days' * (_clock(view) == 'Days')}, by reverse Kaplan-Meier."


def _departures(view: View) -> list[dict[str, Any]]:
    """The terms whose effect clearly changes, allowing for their number, with whether that `matters` for the risks."""
    tests, groups = view.table("proportional_hazards"), view.table("calibration_groups")
    if not len(tests):
        return []
    mean = float((groups["predicted"] * groups["n"]).sum() / groups["n"].sum()) if len(groups) else 0.2
    tests = tests[(tests["term"] != ALL_TERMS) & (tests["p_value"] * (len(tests) - 1) < _DOUBTFUL)]
    tests = tests.assign(matters=tests["risk_shift"] > _MATTERS * min(mean, 1 - mean))
    return records(tests.sort_values("risk_shift", ascending=False))


def doubtful_hazards(view: View) -> str:
    if not (found := [row for row in _departures(view) if row["matters"]]):
        return ""
    worst, terms = found[0], [re.sub(r":?after\([^)]*\):?", "", row["term"]) for row in found]
    times = view.all_horizons.summary.get("horizon", pd.Series([view.own.horizon])).unique()
    remedy = " + ".join(f"{terms[0]}:after({time:g})" for time in sorted(times)[:2])
    return (
        f"The effect of {listed(dict.fromkeys(terms), most=3)} changes with time (p {p_equals(worst['p_value'])}), "
        f"which moves risks by about {100 * worst['risk_shift']:.1f} percentage points. Try adding {remedy} to the "
        "formula, and compare."
    )


def blocks(view: View, charts: Callable[..., list[Block]]) -> Iterator[Block]:
    if words := median_words(view):
        yield Paragraph(words)
    yield from charts("risk_curves")
    if "horizon" in (summary := view.all_horizons.summary):
        own = summary[(summary["model"] == view.model) & (summary["scope"] == "overall")].set_index(
            ["metric", "horizon"]
        )
        times = sorted(summary["horizon"].unique())
        names = dict(zip(summary["horizon"].unique(), view.plan.study.horizons, strict=False))
        shown = [
            view.metrics[name]
            for name in dict.fromkeys([view.primary.name, "auc", "brier_skill", "oe", "slope"])
        ]
        rows: list[list[Cell]] = [
            [
                names[time],
                *(view.read(metric.name, own.loc[(metric.name, time)].to_dict()) for metric in shown),
            ]
            for time in times
        ]
        note = (
            f"Over all tested rows, with {view.level} confidence intervals. The rest of this report is for "
            f"{view.facts.horizon}."
        )
        yield Heading("Horizons")
        yield PrintedTable(
            "Performance at each horizon",
            ["Horizon", *(metric.label for metric in shown)],
            rows,
            note,
            file="summary.csv",
        )
        yield from charts("horizons")


def competing_coefficients(view: View) -> PrintedTable:
    table = view.table("competing_coefficients")
    rows: list[list[Cell]] = [
        [row["cause"], row["term"], sized(*(row[name] for name in INTERVAL))]
        for row in records(table.head(MOST_ROWS))
    ]
    note = (
        "Log hazard ratios of each cause among those still free of all. What raises one of these lowers the risk of "
        "the event."
    )
    header = ["Competing event", "Term", "Coefficient"]
    return PrintedTable(
        "Coefficients for the competing events",
        header,
        rows,
        note,
        (0, 1),
        "tables/competing_coefficients.csv",
        len(table) - len(rows),
    )


def proportional_hazards(view: View, charts: list[Block]) -> Iterator[Block]:
    if not len(table := view.table("proportional_hazards")):
        return
    found = {
        row["term"]: "Changes, and matters" if row["matters"] else "Changes; risks hardly move"
        for row in _departures(view)
    }
    rows: list[list[Cell]] = [
        [
            row["term"].replace(ALL_TERMS, "All together"),
            number(row["chisq"], 1),
            f"{row['df']:.0f}",
            p_value(row["p_value"]),
            number(100 * row["risk_shift"], 1),
            found.get(row["term"], ""),
        ]
        for row in records(table.tail(MOST_ROWS))
    ]
    note = (
        "Score tests of the final model, for effects that move with the Kaplan-Meier curve. A finding allows for "
        "the number of terms. The shift is how many percentage points a risk would move on average, were the "
        "effect learnt only up to the horizon."
    )
    yield Heading("Proportional hazards")
    if words := doubtful_hazards(view):
        yield Paragraph(words)
    header = ["Term", "Chi-square", "df", "p", "Shift in risk", "Finding"]
    yield PrintedTable(
        "Do effects change with time?",
        header,
        rows,
        note,
        (0, 5),
        "tables/proportional_hazards.csv",
        len(table) - len(rows),
    )
    yield from charts


def drawings(view: View) -> Iterator[Drawing]:
    if len(curves := view.table("risk_curves")):
        method = "Aalen-Johansen" if view.facts.competing_events else "Kaplan-Meier"
        caption = (
            f"Groups are by the risk that was predicted for {view.facts.horizon}, and named by its mean. Observed "
            f"risks are {method}'s, drawn where enough patients have had the event."
        )
        groups = {
            f"Group {group}: {percent(rows['mean_risk'].iloc[0])} risk": rows
            for group, rows in curves.groupby("group")
        }
        risk = view.axis.noun.strip().capitalize()
        yield Drawing(
            "risk_curves",
            "Risk over time",
            caption,
            lambda: survival.risk_curves_plot(groups, risk, _clock(view)),
        )
    if "horizon" in view.all_horizons.summary and view.watched:
        yield Drawing(
            "horizons",
            "Performance by horizon",
            f"Over all tested rows, with {view.level} confidence intervals.",
            lambda: _by_horizon(view),
        )
    if len(paths := view.table("effects_over_time")):
        tests = view.table("proportional_hazards").sort_values("p_value", kind="stable")
        tests = tests[tests["term"].isin(paths["term"])].head(_MOST_PANELS)
        terms = {
            f"{row['term']}, p {p_equals(row['p_value'])}": paths[paths["term"] == row["term"]]
            for row in records(tests)
        }
        caption = (
            "From scaled Schoenfeld residuals, in periods with equal numbers of events, with 95% confidence "
            "intervals. The dashed line is the model's one effect. The terms with the smallest p-values come first."
        )
        yield Drawing(
            "effects_over_time",
            "Effects over time",
            caption,
            lambda: survival.effects_plot(terms, _clock(view)),
        )


def _by_horizon(view: View) -> Figure:
    summary = view.all_horizons.summary
    overall, shown = summary[summary["scope"] == "overall"].sort_values("horizon"), []
    for metric in view.watched:
        own = overall[overall["metric"] == metric.name]
        models = [view.model, *(name for name in view.models[:4] if name != view.model)]
        lines = {name: own[own["model"] == name][["horizon", *INTERVAL]].to_numpy(float) for name in models}
        shown.append((metric.label, 1.0 if metric.direction == "ideal" else None, lines))
    return trends.lines_plot(shown, f"Horizon{', days' * (_clock(view) == 'Days')}")
