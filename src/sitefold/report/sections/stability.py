"""How far the model moves between refits, and what to do where it overfits."""

import math
import re
from collections.abc import Iterator

from sitefold.errors import counted
from sitefold.outcomes.methods import Penalised, Unpenalised
from sitefold.report.blocks import MOST_ROWS, Block, Cell, Heading, Paragraph, PrintedTable
from sitefold.report.sections.design import is_too_small
from sitefold.report.view import View, records
from sitefold.report.wording import number, percent, significant

_OVERFITTED = 0.9  # a calibration slope
_GROSSLY = 0.7


def blocks(view: View, charts: list[Block]) -> Iterator[Block]:
    if view.own.instability is not None or len(view.table("selection")):
        yield Heading("Stability")
        yield from map(Paragraph, instability_words(view))
        yield from charts
        yield _selection(view)


def instability_words(view: View) -> Iterator[str]:
    if (index := view.own.instability) is None:
        return
    size = (
        f"{significant(100 * index, 2)} percentage points"
        if view.kind.family.gives_risks
        else significant(index, 2)
    )
    moved = f"a patient's {view.words.prediction} by {size} on average"
    if view.own.instability_from == "folds":
        yield (
            f"The folds' models move {moved}. They share most of their rows, so another sample would move it "
            "further; --bootstrap shows how far."
        )
        return
    source = (
        counted(view.plan.bootstrap, "resample") if view.plan.bootstrap else "the folds, by the jackknife"
    )
    yield f"Another sample of this size would move {moved} (the instability index, from {source})."


def overfitting_words(view: View) -> str:
    """Only where the slope is clearly low, or low in a sample that is too small."""
    slope, method = view.estimate("slope"), view.kind.methods.get(view.own.method)
    if not (view.fitted and slope.value < _OVERFITTED and (slope.upper < 1 or is_too_small(view))):
        return ""
    if not isinstance(method, Unpenalised | Penalised) or view.own.zero_effects or view.own.oversamples:
        return ""
    if isinstance(method, Penalised) or view.plan.shrink:
        remedy = "Shrinkage has not cured that, so use fewer terms, chosen without the outcome, or more data."
    elif view.facts.competing_events or re.search(r"\b(strata|after)\(", view.own.formula or ""):
        remedy = "Use --model ridge, or fewer terms."
    elif view.plan.select:
        remedy = "Selection adds to that: add --shrink, or use --model ridge in its place."
    elif slope.value < _GROSSLY:
        remedy = "Use --shrink or --model ridge, and fewer terms if you can; --select alone will not cure it."
    else:
        remedy = "Use --shrink, or --model ridge."
    return f"The model seems to overfit: its calibration slope is {number(slope.value)}. {remedy}"


def _selection(view: View) -> PrintedTable:
    table = view.table("selection")
    sources = [name for name in ("folds", "resamples") if len(table) and not math.isnan(table[name].iloc[0])]
    rows: list[list[Cell]] = [
        [row["term"], "Yes" if row["final"] else "No", *(percent(row[name]) for name in sources)]
        for row in records(table.head(MOST_ROWS))
    ]
    note = "Folds share most of their rows, and so agree more than resamples do." * ("folds" in sources)
    header = ["Term", "In the final model", *(f"Kept in {name}" for name in sources)]
    return PrintedTable(
        "How often each term was selected", header, rows, note, (0, 1), "tables/selection.csv"
    )
