"""Performance over all rows: the measures, what they mean, and net benefit."""

import math

from sitefold.errors import counted, listed
from sitefold.measures.curves.departures import CURVE_LABELS
from sitefold.measures.metric import Metric
from sitefold.report.blocks import MOST_ROWS, Cell, NoteList, PrintedTable
from sitefold.report.view import View, records
from sitefold.report.wording import (
    UNDEFINED,
    Estimate,
    in_sentence,
    percent,
)

_MOST_THRESHOLDS = 9
_MEANINGS = {
    "auc": "the area under the ROC curve (AUC), or the chance that a patient with the event has a higher "
    "predicted risk than one without.",
    "brier": "the mean squared difference between the risk and the outcome, 0 or 1.",
    "brier_skill": "the share of the baseline's squared error that the model removes. It can be negative.",
    "log_loss": "a mean error that punishes confident mistakes most.",
    "rmse": "the root of the mean squared error, in units of the outcome.",
    "mae": "the mean size of an error, in units of the outcome.",
    "r2_baseline": "the share of the baseline's squared error that the model removes. It can be negative.",
    "citl": "the shift that would make the predictions right on average. Above 0, they are too low.",
    "slope": "below 1, high predictions are too high and low ones too low; above 1, they are too alike.",
    "oe": "observed events over expected ones. Above 1, the risks are too low.",
}


def glossary(view: View) -> NoteList:
    meanings = [
        f"{metric.label}: {_MEANINGS[name]}" for name, metric in view.metrics.items() if name in _MEANINGS
    ]
    meanings.append(
        "ICI and E90: the mean, and the 90th percentile, of the gap between the calibration curve and the ideal."
    )
    return NoteList(meanings, "What the measures mean")


def _aim(metric: Metric) -> str:
    return f"{metric.ideal:g}" if metric.ideal is not None else metric.direction


def interval_words(view: View) -> str:
    unit, units = view.own.unit, view.own.units
    return f"Overall intervals take the {counted(units, unit)} as the independent units."


def summary_table(view: View) -> PrintedTable:
    """Every metric over all rows and within sites, with the range for one site."""
    beside = view.own.unit == "site" and "in_hand_lower" in view.row("slope")
    aims = {
        name: (each.label + " (primary)" * (each is view.primary), _aim(each))
        for name, each in view.metrics.items()
    }
    rows: list[list[Cell]] = []
    for name, (label, aim) in (aims | {name: (label, "0") for name, label in CURVE_LABELS.items()}).items():
        rows.append([label, aim, view.estimate(name), *[view.in_hand(name).interval or UNDEFINED] * beside])
        if view.has_sites:
            within: list[Cell] = [
                view.estimate(name, "within_site"),
                view.next_site(name).interval or UNDEFINED,
            ]
            rows[-1] += within if name in aims else ["", ""]
    header = ["Measure", "Best", "All rows", *["These sites"] * beside]
    header += ["Within sites", "Range for one site"] * view.has_sites
    notes = [f"Brackets hold {view.level} confidence intervals.", interval_words(view)]
    notes += ["The interval for these sites holds for more patients of the same sites only."] * beside
    if view.has_sites:
        notes.append(f"The range is a {view.level} prediction interval for a site's true value.")
    if stacked := [name for name in view.metrics if view.estimate(name, "stacked").defined]:
        plain = (
            f"{in_sentence(view.metrics[name].label)} {view.estimate(name, 'stacked').point}"
            for name in stacked
        )
        notes.append(
            f"Ranking and slope allow for the folds' different intercepts; without that, {listed(plain)}."
        )
    notes += row_notes(view, ["overall", "within_site"] if view.has_sites else ["overall"])
    return PrintedTable(f"Performance of {view.model}", header, rows, " ".join(notes), (0, 1))


def row_notes(view: View, scopes: list[str]) -> list[str]:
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


def benefit_table(view: View) -> PrintedTable:
    """The user's thresholds, or a few round ones."""
    curve = records(view.table("decision_curve"))
    if view.plan.threshold:
        curve = [row for row in curve if row["threshold"] in view.plan.threshold]
    else:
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
            Estimate.of((100 * row[name] for name in names), 1)
            for names in (
                ("net_benefit", "lower", "upper"),
                ("treat_all", "treat_all_lower", "treat_all_upper"),
                ("gain", "gain_lower", "gain_upper"),
            )
        ]
        useful = Estimate.of((100 * row[f"useful_{name}"] for name in ("share", "lower", "upper")), 0)
        rows.append(
            [f"{100 * row['threshold']:.4g}%", percent(row["flagged"]), *per_hundred, *[useful] * by_sites]
        )
    header = ["Threshold", "Rows flagged", "Model", "Treat all", "Gain", *["Sites that gain, %"] * by_sites]
    note = "The gain is over the better of treating all and treating none, whose net benefit is zero."
    return PrintedTable("Net benefit per 100 patients", header, rows, note)
