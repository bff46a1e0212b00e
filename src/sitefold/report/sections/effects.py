"""A mixed model's effects: their spread, each site's own, and how much a predictor's effect differs between sites."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sitefold.errors import listed
from sitefold.report.blocks import MOST_ROWS, Block, Cell, Heading, Paragraph, PrintedTable
from sitefold.report.drawing import ARROWS, INTERVAL, MOST_NAMED_SITES, Drawing
from sitefold.report.plots import intervals
from sitefold.report.view import View, records
from sitefold.report.wording import Estimate, number, places_for
from sitefold.results.facts import ModelFacts

_PARAMETERS = {
    "sigma": "SD of the {cluster} effects",
    "sigma_outer": "SD of the {outer} effects",
    "icc": "Intraclass correlation",
    "alpha": "Correlation within a {cluster}",
    "residual_sd": "Residual SD",
    "frailty_variance": "Variance of the frailty",
    "kendall_tau": "Kendall's tau within a {cluster}",
    "penalty": "Penalty",
}


def effects_words(facts: ModelFacts, cluster: str) -> str:
    """To follow 'with'."""
    *outer, inner = facts.groups or (cluster,)
    if outer:
        return f"normal random intercepts for each {outer[0]} and for each {inner} within it"
    if facts.slopes:
        return f"a normal random intercept for each {inner}, and correlated random slopes for {listed(facts.slopes)}"
    return f"a normal random intercept for each {inner}"


def sized(estimate: float, lower: float, upper: float) -> Estimate:
    """With the decimal places that its size and its interval need."""
    return Estimate(estimate, lower, upper, places_for(max(abs(estimate), (upper - lower) / 4)))


def parameters(view: View) -> PrintedTable:
    def label(name: str) -> str:
        if found := re.fullmatch(r"sigma\[(.*)\]", name, re.DOTALL):
            return f"SD of the slope of {found[1]}"
        if found := re.fullmatch(r"frailty_variance\[(.*)\]", name, re.DOTALL):
            return f"Variance of the frailty for the competing event {found[1]!r}"
        if found := re.fullmatch(r"correlation\[(.*)\]", name, re.DOTALL):
            return f"Correlation of effects: {found[1]}"
        words = _PARAMETERS.get(name, name).format(cluster=view.levels[-1], outer=view.levels[0])
        return words + f", where {listed(view.own.slopes)} = 0" * (name == "sigma" and bool(view.own.slopes))

    rows: list[list[Cell]] = [
        [label(row["name"]), sized(*(row[name] for name in INTERVAL))]
        for row in records(view.table("parameters"))
    ]
    return PrintedTable("Other parameters", ["Parameter", "Estimate (95% CI)"], rows)


def _labels(table: pd.DataFrame) -> pd.Series[str]:
    """A table has `site`, `group`, or both if its models differ."""
    return table.filter(["site", "group"]).astype(object).bfill(axis=1).iloc[:, 0]


def site_effects(view: View) -> PrintedTable:
    table = view.table("site_effects")
    places, shown = places_for(table["sd"].median(), 2) if len(table) else 2, table.head(MOST_ROWS)
    rows = [
        [name, number(row["effect"], places), number(row["sd"], places)]
        for name, row in zip(_labels(shown) if len(shown) else (), records(shown), strict=True)
    ]
    level = view.levels[0]
    note = (
        f"What each {level}'s rows say of its effect, on the scale of LP. A small one's effect is drawn towards "
        "zero."
    )
    note += " These are for a patient with average predictors." * bool(view.own.slopes)
    if len(view.levels) > 1 and "patient" not in view.levels:
        note += f" The effect of a {view.levels[1]} includes that of its {level}."
    title, header = level[:1].upper() + level[1:], ["Posterior mean", "Posterior SD"]
    return PrintedTable(
        f"{title} effects",
        [title, *header],
        rows,
        note,
        file="tables/site_effects.csv",
        left_off=len(table) - len(rows),
    )


def _estimates(row: dict[str, float]) -> tuple[Estimate, Estimate, Estimate]:
    mean = sized(*(row[name] for name in INTERVAL))
    spread, coming = (
        (row["sd"], row["sd_lower"], row["sd_upper"]),
        (row["estimate"], row["pi_lower"], row["pi_upper"]),
    )
    return mean, Estimate(*spread, mean.places), Estimate(*coming, mean.places)


def heterogeneity_words(view: View) -> Iterator[str]:
    level = view.levels[0]
    for row in records(view.table("heterogeneity")):
        mean, spread, coming = _estimates(row)
        words = f"The coefficient of {row['term']} was {number(mean.value, mean.places)} on average"
        words += f", with an SD of {number(spread.value, mean.places)} from one {level} to another"
        yield words + f" (95% prediction interval {coming.interval})" * bool(coming.interval) + "."


def heterogeneity(view: View, charts: list[Block]) -> Iterator[Block]:
    if not len(table := view.table("heterogeneity")):
        return
    level = view.levels[0]
    yield Heading(f"Effects that differ by {level}")
    yield Paragraph(" ".join(heterogeneity_words(view)))
    rows: list[list[Cell]] = []
    for row in records(table):
        mean, spread, coming = _estimates(row)
        rows.append([row["term"], mean, spread, coming.interval])
    note = (
        f"In {view.words.coefficients}. The prediction interval holds the coefficient of a new {level} with a "
        "chance of 95%, and allows for the doubt about the SD."
    )
    header = ["Term", "Mean coefficient", "SD", f"A new {level}"]
    yield PrintedTable(
        "Heterogeneity of the predictors' effects", header, rows, note, file="tables/heterogeneity.csv"
    )
    yield from charts


def drawings(view: View) -> Iterator[Drawing]:
    if not len(table := view.table("site_coefficients")):
        return
    level = view.levels[0]
    caption = (
        f"Each {level}'s coefficient from its own rows, with its own intercept and the model's other coefficients. "
        "Lines and diamonds are 95% confidence intervals; the amber bar is the prediction interval for a new "
        f"{level}. One whose rows give no finite estimate has no mark. {ARROWS}"
    )
    yield Drawing("site_coefficients", f"Coefficients by {level}", caption, lambda: _forest(view, table))


def _forest(view: View, table: pd.DataFrame) -> Figure:
    many = _labels(table).nunique() > MOST_NAMED_SITES
    table, shown = table.sort_values("n", ascending=False, kind="stable") if many else table, []
    for row in records(view.table("heterogeneity")):
        own = table[table["term"] == row["term"]]
        pooled = np.array([[row[name] for name in INTERVAL], [np.nan, row["pi_lower"], row["pi_upper"]]])
        # Tiny sites would stretch the axis until nothing else could be seen.
        reach = (
            3 * (row["pi_upper"] - row["pi_lower"]) if many and row["pi_upper"] > row["pi_lower"] else np.inf
        )
        window = row["estimate"] - reach, row["estimate"] + reach
        label = view.words.coefficients.capitalize()
        shown.append(
            intervals.Panel(
                row["term"], own[INTERVAL].to_numpy(float), pooled, 0.0, window=window, label=label
            )
        )
    names = ["Mean", f"A new {view.levels[0]}"]
    if many:
        return intervals.crowded_rows(own["n"].astype(int).tolist(), names, shown)
    return intervals.labelled_rows(
        _labels(own).tolist(), names, shown, ("Rows", [f"{n:,.0f}" for n in own["n"]])
    )
