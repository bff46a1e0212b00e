"""Missing predictor values: where they are, what was done about them, and how the model does in such rows."""

import math
from collections.abc import Iterator

import pandas as pd

from sitefold.errors import counted, listed
from sitefold.outcomes.methods import Ensemble
from sitefold.report.blocks import MOST_ROWS, Block, Cell, Heading, NoteList, Paragraph, PrintedTable, Shaded
from sitefold.report.view import View, records
from sitefold.report.wording import UNDEFINED, number, percent, places_for

_MOST_GAP_COLUMNS = 10
_NEARLY_ALL = 0.95
_FILE = "tables/characteristics.csv"
_FILLING = {
    "simple": "a number by the median, and a category by the most common one",
    "iterative": "a number by chained regressions on the other predictors, and a category by the most common one",
}


def blocks(view: View, charts: list[Block]) -> Iterator[Block]:
    if not len(gaps(view)):
        if view.fitted and not view.undescribed:
            yield Paragraph("No predictor value is missing.")
        elif view.fitted and view.whole("readings").query("role == 'predictor'")["missing"].any():
            yield Paragraph(imputation_words(view))
        return
    yield Heading("Missing values")
    yield Paragraph(imputation_words(view))
    yield _by_site(view)
    yield NoteList(
        [
            _lacking_words(view.label(str(name)), sites)
            for name, sites in lacking(view).groupby("variable", sort=False)
        ]
    )
    yield _imputed(view)
    yield from charts
    yield _completeness(view)


def gaps(view: View) -> pd.DataFrame:
    """`missing` and `n` over all sites for each variable that has gaps, most first."""
    table = view.whole("characteristics")
    overall = table[(table["site"] == "") & (table["missing"] > 0)].drop_duplicates("variable")
    return overall.sort_values("missing", ascending=False, kind="stable").set_index("variable")[
        ["missing", "n"]
    ]


def lacking(view: View) -> pd.DataFrame:
    """The sites and predictors where all values are missing, or nearly all."""
    table = view.whole("characteristics").drop_duplicates(["site", "variable"])
    return table[(table["site"] != "") & (table["missing"] >= _NEARLY_ALL * table["n"])]


def _lacking_words(name: str, sites: pd.DataFrame) -> str:
    whole = sites["missing"] == sites["n"]
    parts = [
        f"{extent} at {counted(len(part), 'site')} ({listed(part['site'], most=6)})"
        for extent, part in (
            ("wholly", sites[whole]),
            (f"in {percent(_NEARLY_ALL)} of rows or more", sites[~whole]),
        )
        if len(part)
    ]
    return f"{name} is missing {', and '.join(parts)}."


def imputation_words(view: View) -> str:
    plan = view.plan
    native = [name for name, each in view.facts.models.items() if each.keeps_gaps]
    left = (
        f" {listed(native)} dealt with gaps {'itself' if len(native) == 1 else 'themselves'}, unfilled."
        * bool(native)
    )
    if not (plan.formula or plan.candidates):
        return (
            "A saved model dealt with missing predictor values as it does in use. For a typed equation, the "
            "prediction was the mean over what they could hold, given the other predictors."
        )
    if plan.impute == "none" or len(native) == len(view.models):
        return "Missing predictor values were passed to the model as they were."
    if plan.impute != "multiple":
        how = _FILLING[plan.impute or "simple"]
        return f"Missing predictor values were filled in from the training rows of each fold: {how}.{left}"
    count = max(each.imputations for each in view.facts.models.values())
    levels = ["site"] * bool(view.facts.sites) + ["patient"] * (
        view.facts.patients not in (None, view.facts.rows)
    )
    effects = f", with random effects for {listed(levels)}" * bool(levels)
    words = [
        "Missing predictor values were taken to be missing at random, and were multiply imputed by chained equations "
        f"within the training rows of each fold. Each predictor had an ordinal or logistic regression on the "
        f"others{effects}. Draws were weighted by the likelihood of the outcome under the model's own terms "
        "(substantive-model-compatible imputation), and matched to observed values."
    ]
    if count:
        rule = (
            "" if plan.imputations else " and the folds fewer, as set by the fraction of missing information"
        )
        words.append(
            f"The final model had {count} imputations{rule}. Estimates were pooled by Rubin's rules."
        )
    words.append(
        "A test row with gaps was given its mean prediction over what they could hold, given its other predictors "
        "and not its outcome."
    )
    if others := [
        name
        for name, each in view.facts.models.items()
        if name not in native
        and (each.method == "estimator" or isinstance(view.kind.methods.get(each.method), Ensemble))
    ]:
        words.append(
            f"For {listed(others)}, {_FILLING['simple'].replace('a number', 'a number was filled in')}."
        )
    return " ".join(words) + left


def _by_site(view: View) -> PrintedTable:
    variables = gaps(view).index
    table = view.whole("characteristics").drop_duplicates(["site", "variable"])
    shown = list(variables[:_MOST_GAP_COLUMNS])
    missing = table.pivot(index="site", columns="variable", values="missing")[shown]
    sizes = table.drop_duplicates("site").set_index("site")["n"]
    missing = missing.loc[sizes.index]
    whole = int((missing.sum(axis=1) == 0).sum()) if len(sizes) > 20 else 0
    if len(sizes) > 20:
        totals = missing.sum(axis=1)
        missing = missing.loc[totals[totals > 0].sort_values(ascending=False, kind="stable").index]
    rows: list[list[Cell]] = [
        [
            site or "All",
            number(size, 0),
            *(
                Shaded(f"{count:,} ({percent(count / size)})", count / size) if count else "0"
                for count in counts
            ),
        ]
        for site, size, counts in zip(
            missing.index[:MOST_ROWS], sizes[missing.index], missing.to_numpy().tolist(), strict=False
        )
    ]
    notes = []
    if whole:
        notes.append(f"Not listed: {counted(whole, 'site')} with none of these missing.")
    if len(variables) > len(shown):
        notes.append(f"{_FILE} has {counted(len(variables) - len(shown), 'more predictor')} with fewer gaps.")
    return PrintedTable(
        "Missing predictor values" + " by site" * (len(sizes) > 1),
        ["Site" * (len(sizes) > 1), "Rows", *map(view.label, shown)],
        rows,
        " ".join(notes),
        file=_FILE,
        left_off=len(missing) - len(rows),
    )


def _imputed(view: View) -> PrintedTable:
    table, rows = view.table("imputed"), list[list[Cell]]()
    for row in records(table.head(MOST_ROWS)):
        places = places_for(row["observed_sd"], 2) if row["observed_sd"] > 0 else 2
        cells = [
            UNDEFINED
            if math.isnan(mean := row[f"{side}_mean"])
            else percent(mean, 1)
            if row["level"]
            else f"{number(mean, places)} ({number(row[f'{side}_sd'], places)})"
            for side in ("observed", "imputed")
        ]
        name = ": ".join(filter(None, [view.label(row["variable"]), row["level"]]))
        rows.append([name, number(row["observed"], 0), cells[0], number(row["missing"], 0), cells[1]])
    note = (
        "Mean (SD), or percent, over all imputations of the final model. The two differ where the rows with gaps "
        "differ in site, other predictors or outcome; a difference is a fault only if it is not plausible."
    )
    header = ["", "Rows with a value", "Observed", "Rows without", "Imputed"]
    return PrintedTable(
        "Imputed beside observed values",
        header,
        rows,
        note,
        file="tables/imputed.csv",
        left_off=len(table) - len(rows),
    )


def _completeness(view: View) -> PrintedTable:
    table, title = view.table("completeness"), "Performance in rows with and without gaps"
    if not len(table):
        return PrintedTable(title, [], [])
    if in_hand := view.own.unit == "site" and "in_hand_lower" in table:
        table = table.assign(lower=table["in_hand_lower"], upper=table["in_hand_upper"])
    parts = [
        {row["metric"]: row for row in records(table[table["rows"] == name])}
        for name in ("complete", "incomplete")
    ]
    sizes = [next(iter(part.values())) for part in parts]
    rows: list[list[Cell]] = [["Rows", *(number(each["n"], 0) for each in sizes)]]
    if view.has_events:
        rows.append(["Events", *(number(each["events"], 0) for each in sizes)])
    rows += [
        [each.label, *(view.read(name, part[name]) for part in parts)] for name, each in view.metrics.items()
    ]
    note = f"Brackets hold {view.level} confidence intervals{' for these sites' * in_hand}."
    return PrintedTable(title, ["Measure", "Rows without a gap", "Rows with a gap"], rows, note)
