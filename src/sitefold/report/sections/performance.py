"""Performance over all rows, and how it differs between sites."""

import math
from collections.abc import Iterator

from sitefold.errors import counted, listed
from sitefold.measures.curves import CURVE_LABELS
from sitefold.measures.metric import Metric
from sitefold.report.blocks import MOST_ROWS, Block, Cell, Paragraph, Table
from sitefold.report.sections.comparisons import target_table
from sitefold.report.view import View, records, spread_label
from sitefold.report.wording import (
    UNDEFINED,
    Estimate,
    capital,
    in_sentence,
    number,
    percent,
)

_MOST_IN_ORDER = 40
_MOST_THRESHOLDS = 9


def aim(metric: Metric) -> str:
    return f"{metric.ideal:g}" if metric.ideal is not None else metric.direction


def interval_words(view: View) -> str:
    unit, units = view.own["unit"], view.own["units"]
    return f"Overall intervals take the {counted(units, unit)} as the independent units."


def summary_table(view: View) -> Table:
    """Every metric over all rows and within sites, with the range for one site."""
    rows: list[list[Cell]] = []
    for metric in view.metrics.values():
        label = metric.label + " (primary)" * (metric is view.primary)
        rows.append([label, aim(metric), view.estimate(metric.name)])
        if view.has_sites:
            rows[-1] += [
                view.estimate(metric.name, "within_site"),
                view.next_site(metric.name).interval or UNDEFINED,
            ]
    for name, label in CURVE_LABELS.items():
        if row := view.row(name):
            places = 3 if view.kind.risks else view.places["rmse"]
            rows.append(
                [
                    label,
                    "0",
                    Estimate(row["estimate"], row["lower"], row["upper"], places),
                    *[""] * 2 * view.has_sites,
                ]
            )
    header = ["Measure", "Best", "All rows", *["Within sites", "Range for one site"] * view.has_sites]
    notes = [f"Brackets hold {view.level} confidence intervals.", interval_words(view)]
    if view.has_sites:
        notes.append(f"The range is a {view.level} prediction interval for a site's true value.")
    notes += _row_notes(view, ["overall", "within_site"] if view.has_sites else ["overall"])
    return Table(f"Performance of {view.model}", header, rows, " ".join(notes), (0, 1))


def _row_notes(view: View, scopes: list[str]) -> list[str]:
    """Each note of the summary once, after the values that it holds for."""
    notes = []
    for scope in scopes:
        by_note: dict[str, list[str]] = {}
        for metric in view.metrics.values():
            if isinstance(note := view.row(metric.name, scope).get("note"), str) and note:
                by_note.setdefault(note, []).append(in_sentence(metric.label))
        where = {"overall": "All rows", "within_site": "Within sites", "two_stage": "Two-stage"}[scope]
        for note, labels in by_note.items():
            which = "" if len(labels) == len(view.metrics) else f", {listed(labels)}"
            notes.append(f"{where}{which}: {note.rstrip('.')}.")
    return notes


def concordance_table(view: View) -> Table:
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
    return Table(
        "Ranking within and between sites",
        ["Measure", "Pairs of rows", "Share of pairs", "Estimate"],
        rows,
        note,
        (0, 1),
    )


def benefit_table(view: View) -> Table:
    """The user's thresholds, or a few round ones."""
    curve = records(view.table("decision_curve"))
    if not view.plan.threshold:
        for step in (0.005, 0.01, 0.02, 0.05, 0.1, 0.2):
            shown = [
                row for row in curve if abs(row["threshold"] / step - round(row["threshold"] / step)) < 1e-6
            ]
            if len(shown) <= _MOST_THRESHOLDS:
                break
        curve = shown or curve[:: len(curve) // _MOST_THRESHOLDS + 1]
    by_sites = any(not math.isnan(row["useful_share"]) for row in curve)
    rows: list[list[Cell]] = []
    for row in curve[:MOST_ROWS]:
        per_hundred = [
            Estimate(*(100 * row[name] for name in names), 1)
            for names in (
                ("net_benefit", "lower", "upper"),
                ("treat_all", "treat_all_lower", "treat_all_upper"),
                ("gain", "gain_lower", "gain_upper"),
            )
        ]
        useful = Estimate(*(100 * row[f"useful_{name}"] for name in ("share", "lower", "upper")), 0)
        rows.append(
            [f"{100 * row['threshold']:.4g}%", percent(row["flagged"]), *per_hundred, *[useful] * by_sites]
        )
    header = ["Threshold", "Rows flagged", "Model", "Treat all", "Gain", *["Sites that gain, %"] * by_sites]
    note = "The gain is over the better of treating all and treating none, whose net benefit is zero."
    return Table("Net benefit per 100 patients", header, rows, note)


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
    yield Table("Differences between sites", [*header, *["A correct model"] * bool(correct)], rows, note)
    if view.two_stage_shown:
        note = (
            "Random-effects meta-analysis of the sites' own estimates: REML, Hartung-Knapp intervals, and prediction "
            "intervals on k - 2 degrees of freedom. Sites without an estimate and a standard error are not counted."
        )
        yield Table(
            "Two-stage meta-analysis",
            header,
            _spread_rows(view, "two_stage"),
            " ".join([note, *_row_notes(view, ["two_stage"])]),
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
        reach = view.next_site(name, scope).interval or UNDEFINED
        spread = number(math.sqrt(row["tau2"]), view.places[name])
        rows.append(
            [
                metric.label,
                view.estimate(name, scope),
                reach,
                spread,
                percent(row["i2"] / 100),
                number(row["k"], 0),
            ]
        )
    return rows


def site_tables(view: View) -> Iterator[Table]:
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
                Estimate(*values, view.places[metric.name])
                for values in column[["estimate", "lower", "upper"]].to_numpy().tolist()
            ]
            for metric, column in zip(metrics, columns, strict=True)
        ]
        reasons = [
            capital("; ".join(dict.fromkeys(note for note in notes if isinstance(note, str) and note)))
            for notes in zip(*(column["note"].tolist() for column in columns), strict=True)
        ]
        counts = {"Rows": "n", "Events": "events"} if view.kind.risks else {"Rows": "n"}
        sizes = {
            label: [number(count, 0) for count in sites[name].tolist()]
            for label, name in counts.items()
            if metrics is key
        }
        shown = [sites["site"].tolist(), *sizes.values(), *cells, *[reasons] * any(reasons)]
        header = ["Site", *sizes, *(metric.label for metric in metrics), *["Note"] * any(reasons)]
        yield Table(
            title + ", largest first" * many,
            header,
            list(zip(*shown, strict=True)),
            f"Brackets hold {view.level} confidence intervals."
            + " A dash is an undefined value." * any(reasons)
            + " Events are counted up to the horizon."
            * (view.kind.name == "time-to-event" and metrics is key),
            (0, len(header) - 1) if any(reasons) else (0,),
            "sites.csv",
            len(view.sites) - len(sites),
        )


def terminal_tables(view: View) -> Iterator[Table]:
    """Narrow tables, without notes: the metrics, and the primary one under each target."""
    short = {"citl": "Cal. in the large", "slope": "Cal. slope", "r2_baseline": "R² vs baseline"}
    rows: list[list[Cell]] = []
    for name, metric in view.metrics.items():
        rows.append([short.get(name, metric.label), view.estimate(name)])
        if view.has_sites:
            rows[-1] += [view.estimate(name, "within_site"), view.next_site(name).interval or UNDEFINED]
    header = [view.model, f"All rows ({view.level} CI)", *["Within sites", "One site"] * view.has_sites]
    yield Table("", header, rows)
    if len(view.whole("targets")):
        targets = target_table(view)
        yield Table("", targets.header[:3], [row[:3] for row in targets.rows])
