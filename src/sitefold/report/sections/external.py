"""An existing model: its equation, and these patients beside those that it was developed on."""

import math
from collections.abc import Iterator

from sitefold.errors import counted, listed
from sitefold.report.blocks import MOST_ROWS, Block, Cell, Heading, Paragraph, PrintedTable
from sitefold.report.sections import equation, ratios
from sitefold.report.view import View, records
from sitefold.report.wording import UNDEFINED, number, percent, places_for
from sitefold.validation.external.case_mix import LINEAR_PREDICTOR, OUTCOME

_NOTABLE = 0.2  # SDs


def blocks(view: View) -> Iterator[Block]:
    for name, facts in view.facts.models.items():
        if (existing := facts.existing) is None:
            continue
        own = View(view.results, name)
        yield Heading(name)
        fitted = f", and was developed on {counted(existing.rows, 'row')}" if existing.rows else ""
        yield Paragraph(
            f"It was read from {existing.source}{fitted}. Its fingerprint is {existing.sha256[:12]}."
        )
        yield Paragraph(" ".join(filter(None, [case_mix_words(own), expected_words(own)])))
        yield _patients(own)
        yield ratios.table(own)
        if existing.equation:
            yield from equation.written(existing.words, existing.equation)


def expected_words(view: View) -> str:
    if (expected := view.own.expected_auc) is None or not (found := view.estimate("auc")).defined:
        return ""
    words = f"If all the risks of {view.model} were right, this case mix would give a C-statistic of "
    words += number(expected, found.places)
    if view.own.existing and (before := view.own.existing.expected_auc) is not None:
        words += f" (in development, {number(before, found.places)})"
    words += f"; it has {found.point}"
    short = ", so its predictors act differently here" * (view.in_hand("auc").upper < expected)
    return f"{words}{short}."


def case_mix_words(view: View) -> str:
    rows = [row for row in records(view.table("case_mix")) if not math.isnan(row["difference"])]
    if not rows:
        return "The development patients are not on record, so they cannot be set beside these."
    words = ""
    for row in (row for row in rows if row["variable"] == LINEAR_PREDICTOR and row["development_sd"] > 0):
        shift, spread = row["mean"] - row["development_mean"], row["sd"] / row["development_sd"]
        words = (
            f"Against development, the {_predicted(view).lower()} is {number(abs(shift))} "
            f"{'higher' if shift > 0 else 'lower'} on average, and its SD is {number(spread)} times as large. "
        )
    rows = [row for row in rows if row["variable"] not in (OUTCOME, LINEAR_PREDICTOR)]
    apart = sorted(
        (row for row in rows if abs(row["difference"]) > _NOTABLE), key=lambda row: -abs(row["difference"])
    )
    names = listed(dict.fromkeys(view.label(row["variable"]) for row in apart), most=6)
    return words + (
        f"These differ by over {_NOTABLE} SD: {names}."
        if names
        else f"No predictor differs by {_NOTABLE} SD."
    )


def _predicted(view: View) -> str:
    return "Logit of the risk" if view.kind.family.gives_risks else "Prediction"


def _patients(view: View) -> PrintedTable:
    table, rows = view.table("case_mix"), list[list[Cell]]()
    sides = ["development_"] * bool(len(table) and table["development_mean"].notna().any()) + [""]
    for row in records(table.head(MOST_ROWS)):
        is_share = bool(row["level"]) or (row["variable"] == OUTCOME and view.has_events)
        places = places_for(row["sd"], 2) if row["sd"] > 0 else 2
        cells = [
            UNDEFINED
            if math.isnan(mean := row[f"{side}mean"])
            else percent(mean, 1)
            if is_share
            else f"{number(mean, places)} ({number(row[f'{side}sd'], places)})"
            for side in sides
        ]
        name = {
            OUTCOME: "Outcome" + ", allowing for censoring" * (view.own.horizon is not None),
            LINEAR_PREDICTOR: _predicted(view),
        }.get(row["variable"], view.label(row["variable"]))
        rows.append(
            [
                ": ".join(filter(None, [name, row["level"]])),
                *cells,
                *[number(row["difference"])] * (len(sides) > 1),
            ]
        )
    header = (
        ["", "Development", "These patients", "Difference, in SDs"]
        if len(sides) > 1
        else ["", "These patients"]
    )
    note = "Mean (SD), or percent, of the values that are known. A dash hides a value that would show a few patients."
    title = f"The patients, as {view.model} sees them"
    return PrintedTable(
        title, header, rows, note, file="tables/case_mix.csv", left_off=len(table) - len(rows)
    )
