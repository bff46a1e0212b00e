"""Each predictor's effect as a whole: odds ratios, hazard ratios or differences, and their plot."""

from collections.abc import Iterator
from itertools import islice

import pandas as pd

from sitefold.report.blocks import MOST_ROWS, Cell, PrintedTable
from sitefold.report.drawing import INTERVAL, Drawing
from sitefold.report.plots.effects import MOST_LEVELS, MOST_PANELS, effects_plot
from sitefold.report.sections.effects import sized
from sitefold.report.view import View, records
from sitefold.report.wording import Estimate, capital, places_for

_OTHERS = "with the other predictors at their median or most common value"


def table(view: View) -> PrintedTable:
    found, rows, last = view.table("effects"), list[list[Cell]](), None
    for row in records(found.head(MOST_ROWS)):
        comparison = f"{row['value']} v {row['reference']}"
        if (found["after"][found["predictor"] == row["predictor"]] > 0).any():
            comparison += f", from time {row['after']:g}" if row["after"] else ", at first"
        value, lower, upper = (row[name] for name in INTERVAL)
        shown = (
            Estimate(value, lower, upper, max(2, places_for(min(value, 1), 1)))
            if _are_ratios(view)
            else sized(value, lower, upper)
        )
        rows.append([view.label(row["predictor"]) * (row["predictor"] != last), comparison, shown])
        last = row["predictor"]
    note = f"A number's upper quartile is set against its lower one, {_OTHERS}."
    if len(found) and found["lower"].notna().any():
        note += " Brackets hold 95% confidence intervals."
    if view.own.groups or getattr(view.kind.methods.get(view.own.method), "has_effects", False):
        note += f" The effects hold within a {view.levels[-1]}."
    note += " They are adjusted associations, not the effects of a treatment."
    header = ["Predictor", "Comparison", capital(_noun(view))]
    return PrintedTable(
        f"{capital(_noun(view))}s", header, rows, note, (0, 1), "tables/effects.csv", len(found) - len(rows)
    )


def drawings(view: View) -> Iterator[Drawing]:
    found, curves = view.table("effects"), view.table("effect_curves")
    if not (len(found) and view.fitted and not view.own.existing):
        return
    tables: dict[str, pd.DataFrame] = {}
    for name, part in islice(found.groupby("predictor", sort=False), 2 * MOST_PANELS):
        curve = curves[curves["predictor"] == name] if len(curves) else curves
        if part["estimate"].notna().any() and (len(curve) or part["value"].nunique() < MOST_LEVELS):
            label = view.label(str(name))
            tables[label if label not in tables else str(name)] = curve if len(curve) else part
    shown, count = dict(list(tables.items())[:MOST_PANELS]), found["predictor"].nunique()
    caption = f"Each value against the median, or against the open circle, {_OTHERS}."
    caption += " Bands and bars are 95% confidence intervals." * bool(found["lower"].notna().any())
    caption += f" {len(shown)} of the {count} predictors are drawn." * (len(shown) < count)
    if shown:
        label = capital(view.words.effect)
        yield Drawing(
            "effects",
            "Each predictor's effect",
            caption,
            lambda: effects_plot(shown, label, ratios=_are_ratios(view)),
        )


def _are_ratios(view: View) -> bool:
    return view.kind.family.gives_risks


def _noun(view: View) -> str:
    return "cause-specific " * bool(view.facts.competing_events) + view.words.effect
