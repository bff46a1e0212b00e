"""The page and forest plot of `sitefold pool`."""

import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sitefold.errors import counted
from sitefold.measures.metric import Metric
from sitefold.outcomes.kinds import METRICS
from sitefold.report.blocks import MOST_ROWS, Block, Cell, Paragraph, PrintedTable, section
from sitefold.report.drawing import INTERVAL, MOST_NAMED_SITES, Drawing, metric_panel
from sitefold.report.html import page
from sitefold.report.plots.intervals import labelled_rows
from sitefold.report.view import records, spread_label
from sitefold.report.wording import Estimate, capital, in_sentence, number, percent, places_for, span

_MOST_DRAWN = 2 * MOST_NAMED_SITES


def pool_figure(summary: pd.DataFrame, studies: pd.DataFrame, metric: str) -> Figure:
    """The forest plot of a `Pooled`'s `summary` and `studies`, for the `metric` that was pooled.

    Returns
    -------
    Figure
        Each study with its 95% interval, the pooled estimate, and the prediction interval.

    Examples
    --------
    >>> pooled = sf.pool({"c": [0.71, 0.78, 0.74], "se": [0.02, 0.01, 0.03]}, metric="auc", estimate="c", se="se")
    >>> sf.pool_figure(pooled.summary, pooled.studies, "auc").savefig("forest.svg")
    """
    return _forest(summary, studies, METRICS[metric], 0.95).figure()


def pool_files(
    summary: pd.DataFrame, studies: pd.DataFrame, metric: str, level: float = 0.95
) -> dict[str, bytes]:
    measure, (row,) = METRICS[metric], records(summary)
    pooled, label = _pooled(summary), in_sentence(measure.label)
    words = [f"There is no pooled {label}: {row['note']}."]
    if pooled.defined:
        words = [f"The pooled {label} is {pooled.point} ({100 * level:g}% CI {pooled.interval})."]
        if next_site := span(row["pi_lower"], row["pi_upper"], pooled.places):
            words.append(f"In a new study its true value could lie from {next_site} (prediction interval).")
        words.append(
            f"The SD of the {spread_label(measure)} between studies is {number(math.sqrt(row['tau2']))}, and I² is "
            f"{percent(row['i2'] / 100)}."
        )
        words += [f"{capital(row['note'])}."] * bool(row["note"])
    rows: list[list[Cell]] = [
        [
            str(study["study"]),
            Estimate(study["estimate"], study["lower"], study["upper"], pooled.places),
            number(study["se"], pooled.places + 1),
            percent(study["weight"] / 100, 1),
            *(capital(text) if isinstance(text, str) else "" for text in (study["se_from"], study["note"])),
        ]
        for study in records(studies.head(MOST_ROWS))
    ]
    header = ["Study", measure.label, "Standard error", "Weight", "Standard error from", "Note"]
    method = (
        "Random-effects meta-analysis by REML, with a Hartung-Knapp interval and a prediction interval on k - 2 "
        "degrees of freedom."
    )
    blocks: list[Block] = [
        Paragraph(" ".join(words)),
        _forest(summary, studies, measure, level).chart(),
        PrintedTable("The studies", header, rows, method, (0, 4, 5), "sites.csv", len(studies) - len(rows)),
    ]
    subtitle = f"{row['k']:,.0f} of {counted(len(studies), 'study', 'studies')} could be pooled."
    html = page("Meta-analysis", f"Pooled {label}", subtitle, section("findings", "Findings", blocks))
    return {"report.html": html.encode()}


def _pooled(summary: pd.DataFrame) -> Estimate:
    estimate, lower, upper = summary[INTERVAL].to_numpy(float)[0].tolist()
    return Estimate(estimate, lower, upper, max(2, min(places_for((upper - lower) / 2, 1), 5)))


def _forest(summary: pd.DataFrame, studies: pd.DataFrame, metric: Metric, level: float) -> Drawing:
    shown = studies.nlargest(_MOST_DRAWN, "weight").sort_index() if len(studies) > _MOST_DRAWN else studies
    pooled, rows = _pooled(summary), shown[INTERVAL].to_numpy(float)
    next_site = summary[["pi_lower", "pi_upper"]].to_numpy(float)[0].tolist()
    texts = [
        *(str(Estimate.of(row, pooled.places)) for row in rows.tolist()),
        str(pooled),
        span(next_site[0], next_site[1], pooled.places),
    ]
    panel = metric_panel(metric, rows, [pooled[:3], (np.nan, *next_site)], windowed=False)
    caption = (
        f"Lines and the diamond are {100 * level:g}% confidence intervals; the amber bar is the prediction interval."
        + f" The {_MOST_DRAWN} studies with most weight are drawn." * (len(shown) < len(studies))
    )
    names = [str(name) for name in shown["study"]]
    return Drawing(
        "forest",
        "Forest plot",
        caption,
        lambda: labelled_rows(names, ["Pooled", "New study"], [panel], ("Estimate (CI)", texts)),
    )
