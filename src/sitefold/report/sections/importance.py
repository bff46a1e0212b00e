"""What each predictor adds in held-out rows, beside how far it marks the site."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sitefold.errors import listed
from sitefold.report.blocks import Block, Cell, Heading, Paragraph, PrintedTable
from sitefold.report.drawing import Drawing
from sitefold.report.plots.intervals import Panel, labelled_rows
from sitefold.report.view import View, records
from sitefold.report.wording import in_sentence, percent

_MOST_SHOWN = 20
_MARKS_THE_SITE = 0.25


def blocks(view: View, charts: list[Block]) -> Iterator[Block]:
    if not len(table := view.table("importance")):
        return
    yield Heading("What the predictors add")
    yield from map(Paragraph, filter(None, [site_marker_words(view)]))
    yield from charts
    shown, by_site = _shown(view), table["site_share"].notna().any()
    rows: list[list[Cell]] = [
        [
            view.label(row["predictor"]),
            view.difference(row | {"difference": row["importance"]}),
            *[percent(row["site_share"])] * int(by_site),
        ]
        for row in records(shown)
    ]
    header = ["Predictor", _loss_words(view), *["Variance between sites"] * int(by_site)]
    yield PrintedTable(
        "Permutation importance",
        header,
        rows,
        _key(view),
        file="tables/importance.csv",
        left_off=len(table) - len(rows),
    )


def site_marker_words(view: View) -> str:
    table = view.table("importance")
    if not len(table) or not len(
        both := table[(table["lower"] > 0) & (table["site_share"] >= _MARKS_THE_SITE)]
    ):
        return ""
    advice = (
        "It helped at held-out sites too, but may be measured or recorded otherwise at the next."
        if view.new_sites
        else "That gain may be no more than knowing the site. Check it with --compare-target new-site."
    )
    names = listed(map(view.label, both["predictor"]))
    return f"The model relies on what largely tells the sites apart: {names}. {advice}"


def drawings(view: View) -> Iterator[Drawing]:
    if len(view.table("importance")):
        yield Drawing("importance", "What the predictors add", _key(view), lambda: _plot(view))


def _shown(view: View) -> pd.DataFrame:
    return view.table("importance").head(_MOST_SHOWN)


def _loss_words(view: View) -> str:
    metric = view.metrics[view.table("importance")["metric"].iloc[0]]
    return f"{'Fall' if metric.direction == 'higher' else 'Rise'} in {in_sentence(metric.label)}"


def _key(view: View) -> str:
    return (
        "How much worse the held-out predictions get when a predictor's values are shuffled among all rows, with "
        f"{view.level} confidence intervals. It shows what this model relies on, not what causes the outcome."
        + " A predictor that is high on both measures may stand in for the site."
        * bool(view.facts.sites)
    )


def _plot(view: View) -> Figure:
    table, none = _shown(view), np.empty((0, 3))
    shown = [
        Panel(
            "Importance",
            table[["importance", "lower", "upper"]].to_numpy(float),
            none,
            0.0,
            label=_loss_words(view),
            alike=False,
        )
    ]
    if table["site_share"].notna().any():
        shares = np.column_stack([table["site_share"], np.full((len(table), 2), np.nan)])
        shown.append(
            Panel(
                "Marks the site",
                shares,
                none,
                _MARKS_THE_SITE,
                window=(0.0, 1.0),
                label="Share of variance between sites",
                alike=False,
            )
        )
    return labelled_rows(list(map(view.label, table["predictor"])), [], shown)
