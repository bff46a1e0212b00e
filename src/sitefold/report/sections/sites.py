"""How performance differs between sites, and each site's own results."""

import math
from collections.abc import Iterator

from sitefold.errors import listed
from sitefold.report.blocks import MOST_ROWS, Block, Cell, Paragraph, PrintedTable
from sitefold.report.sections.performance import row_notes
from sitefold.report.view import View, records, spread_label
from sitefold.report.wording import (
    UNDEFINED,
    Estimate,
    capital,
    number,
    percent,
)

_MOST_IN_ORDER = 40


def heterogeneity(view: View) -> Iterator[Block]:
    correct = {row["metric"]: row for row in records(view.table("correct_marginal"))}
    rows = _spread_rows(view, "within_site")
    for row, metric in zip(rows, view.metrics.values(), strict=True):
        if known := correct.get(metric.name):
            places = view.places[metric.name]
            row.append(Estimate(known["estimate"], known["pi_lower"], known["pi_upper"], places))
        elif correct:
            row.append("")
    header = ["Measure", "Mean over sites", "Range for one site", "SD between sites", "I²", "Sites"]
    scales = [spread_label(each) for each in view.metrics.values() if each.pooling_scale.name != "identity"]
    note = "One-stage methods, which keep small sites. I² is the share of the scatter that chance does not explain."
    note += f" SDs are of {listed(scales)}." * bool(scales)
    if correct:
        note += (
            " The last column is the mean, and the range, that a correct model for an unknown site would show with "
            "sites this different. Its risks are averaged over sites, so it cannot be ideal within each one; do not "
            "rank models by their calibration within sites."
        )
    yield PrintedTable(
        "Differences between sites", [*header, *["A correct model"] * bool(correct)], rows, note
    )
    if view.two_stage_shown:
        note = (
            "Random-effects meta-analysis of the sites' own estimates: REML, Hartung-Knapp intervals, and prediction "
            "intervals on k - 2 degrees of freedom. Sites without an estimate and a standard error are not counted."
        )
        yield PrintedTable(
            "Two-stage meta-analysis",
            header,
            _spread_rows(view, "two_stage"),
            " ".join([note, *row_notes(view, ["two_stage"])]),
        )
    else:
        yield Paragraph(
            "The usual two-stage meta-analysis is not shown, because sites as small as these bias it. It is in "
            "summary.csv, with the reason."
        )


def _spread_rows(view: View, scope: str) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    for name, metric in view.metrics.items():
        row = view.row(name, scope)
        next_site = view.next_site(name, scope).interval or UNDEFINED
        spread = number(math.sqrt(row["tau2"]), view.places[name])
        rows.append(
            [
                metric.label,
                view.estimate(name, scope),
                next_site,
                spread,
                percent(row["i2"] / 100),
                number(row["k"], 0),
            ]
        )
    return rows


def site_tables(view: View) -> Iterator[PrintedTable]:
    """The key metrics with their intervals, and then the others."""
    key = view.key_metrics
    rest = [metric for metric in view.metrics.values() if metric not in key]
    sites = view.sites
    if many := len(sites) > _MOST_IN_ORDER:
        sites = sites.sort_values("n", ascending=False, kind="stable").head(MOST_ROWS)
    for metrics, title in ((key, "Results at each site"), (rest, "Other measures at each site")):
        columns = [view.by_site(metric.name).loc[sites.index] for metric in metrics]
        cells = [
            [
                Estimate.of(values, view.places[metric.name])
                for values in column[["estimate", "lower", "upper"]].to_numpy().tolist()
            ]
            for metric, column in zip(metrics, columns, strict=True)
        ]
        reasons = [
            capital("; ".join(dict.fromkeys(note for note in notes if isinstance(note, str) and note)))
            for notes in zip(*(column["note"].tolist() for column in columns), strict=True)
        ]
        counts = {"Rows": "n", "Events": "events"} if view.has_events else {"Rows": "n"}
        sizes = {
            label: [number(count, 0) for count in sites[name].tolist()]
            for label, name in counts.items()
            if metrics is key
        }
        shown = [sites["site"].tolist(), *sizes.values(), *cells, *[reasons] * any(reasons)]
        header = ["Site", *sizes, *(metric.label for metric in metrics), *["Note"] * any(reasons)]
        yield PrintedTable(
            title + ", largest first" * many,
            header,
            list(zip(*shown, strict=True)),
            f"Brackets hold {view.level} confidence intervals."
            + f" Sites with fewer than {view.plan.min_cell} patients appear together."
            * (len(view.sites) < (view.facts.sites or 0))
            + " A dash is an undefined value." * any(reasons)
            + view.words.counted_until * (metrics is key),
            (0, len(header) - 1) if any(reasons) else (0,),
            "sites.csv",
            len(view.sites) - len(sites),
        )


def concordance_table(view: View) -> PrintedTable:
    pairs = {"within_site": "From the same site", "between_site": "From different sites"}
    rows: list[list[Cell]] = [
        [
            view.metrics[row["metric"]].label,
            pairs[row["pairs"]],
            percent(row["share"], 1),
            view.read(row["metric"], row),
        ]
        for row in records(view.table("concordance"))
    ]
    note = "Only pairs from the same site show how the model ranks the patients that one clinician sees."
    return PrintedTable(
        "Ranking within and between sites",
        ["Measure", "Pairs of rows", "Share of pairs", "Estimate"],
        rows,
        note,
        (0, 1),
    )
