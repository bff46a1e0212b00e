"""The figures of a result by name: when each applies, what it draws, and its caption."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sitefold.arrays import Floats
from sitefold.errors import InputError, choices, counted
from sitefold.measures.metric import Metric
from sitefold.report.drawing import ARROWS, INTERVAL, MOST_NAMED_SITES, Drawing, metric_panel
from sitefold.report.plots import curves, folds, imputed, intervals, stability, trends
from sitefold.report.plots.intervals import Panel
from sitefold.report.sections import alerts, data, effects, follow_up, importance, periods, ratios, subgroups
from sitefold.report.view import TARGETS, UPDATES, View, records
from sitefold.report.wording import in_sentence
from sitefold.results.results import Results

_LARGEST_SITES, _WORST_SITES = 20, 10
_MOST_SITE_PANELS = 12


def figure_names(results: Results) -> list[str]:
    return list(drawings(View(results)))


def figure(results: Results, name: str, model: str | None = None) -> Figure:
    if model is not None and model not in results.facts.models:
        raise InputError(f"This result has no model {model!r}. {choices(model, results.facts.models)}")
    known = drawings(View(results, model))
    if name not in known:
        raise InputError(f"This result has no figure {name!r}. {choices(name, known)}")
    return known[name].figure()


def drawings(view: View) -> dict[str, Drawing]:
    """Every figure that this result has the tables for. Nothing is drawn yet."""
    design = design_drawings(view.whole("picture"), view.whole("extrapolation"), len(view.results.folds))
    return {
        each.name: each._replace(spoken=view.spoken)
        for each in (
            *_of_curves(view),
            *follow_up.drawings(view),
            *_of_sites(view),
            *alerts.drawings(view),
            *subgroups.drawings(view),
            *periods.drawings(view),
            *_of_comparisons(view),
            *data.drawings(view),
            *_of_gaps(view),
            *ratios.drawings(view),
            *effects.drawings(view),
            *importance.drawings(view),
            *_of_refits(view),
            *design,
        )
    }


def _of_curves(view: View) -> Iterator[Drawing]:
    curve, groups = view.table("calibration_curve"), view.table("calibration_groups")
    if len(curve) or len(groups):
        caption = (
            f"Observed against predicted, with {view.level} confidence intervals. Where the curve lies above the "
            "dashed line, the predictions are too low."
        )
        if len(curve) and curve["pi_lower"].notna().any():
            caption += " The amber band is where a single site's curve can be expected to lie."
        caption += " The bars count the sample's rows, without weights." * bool(view.plan.study.weights)
        yield Drawing(
            "calibration",
            "Calibration",
            caption,
            lambda: curves.calibration_plot(curve, groups, view.table("distribution"), view.axis),
        )
        if view.has_sites:
            caption = (
                "At left and right, each mark is a site, the black line is the mean over sites, and the amber band is "
                f"the {view.level} prediction interval for a site's true value."
            )
            if len(view.sites) > trends.MOST_NAMED:
                caption += f" Small sites scatter more, by chance. {ARROWS}"
            yield Drawing("overview", "The three answers", caption, lambda: _overview(view, curve, groups))
    if len(decisions := view.table("decision_curve")):
        others = {
            name: table for name, table in view.by_model("decision_curve").items() if name != view.model
        }
        caption = (
            "Net benefit counts true positives per patient, less false positives weighted by the odds of the "
            "threshold. The model is useful at thresholds where it lies above both defaults, treating all and "
            f"treating none. Intervals are {view.level}."
        )
        yield Drawing(
            "decision_curve",
            "Decision curve",
            caption,
            lambda: curves.decision_plot(decisions, others, view.model),
        )


def _site_panel(view: View, metric: Metric, rows: Any) -> Panel:
    scopes = ["within_site", *["two_stage"] * view.two_stage_shown]
    pooled = [view.estimate(metric.name, scope)[:3] for scope in scopes]
    pooled.append((np.nan, *view.next_site(metric.name)[1:3]))
    panel = metric_panel(metric, view.by_site(metric.name)[INTERVAL].to_numpy()[rows], pooled)
    return panel._replace(places=view.places[metric.name])


def _overview(view: View, curve: pd.DataFrame, groups: pd.DataFrame) -> Figure:
    ranking, shift = (
        _site_panel(view, view.metrics[name], slice(None)) for name in (view.key.ranking, view.key.shift)
    )
    ranking = ranking._replace(title="Ranking at each site", label=ranking.title)
    shift = shift._replace(title="Average error at each site", label=shift.title)
    return trends.overview_plot(ranking, shift, view.sites, curve, groups, view.axis)


def _of_sites(view: View) -> Iterator[Drawing]:
    if not view.has_sites:
        return
    sites = view.sites[view.sites["n"] > 0]
    by_size = sites.sort_values("n", ascending=False, kind="stable")
    many = len(sites) > MOST_NAMED_SITES
    named = (
        by_size.loc[
            _largest_and_worst(by_size.index, _surprise(view), _LARGEST_SITES + _WORST_SITES, _WORST_SITES)
        ]
        if many
        else sites
    )
    pooled = [
        "Mean over sites",
        *["Two-stage mean"] * view.two_stage_shown,
        "Next site" if view.new_sites else "Any one site",
    ]
    pooled = list(map(view.spoken, pooled))
    chance = "chance for the C-statistic, and otherwise " * ("auc" in view.metrics)
    key = (
        f"Lines and diamonds are {view.level} confidence intervals; the amber bar is the prediction interval for a "
        f"site. The dashed line marks {chance}the ideal. {ARROWS}"
    )

    def shown(rows: pd.DataFrame) -> list[Panel]:
        return [_site_panel(view, metric, rows.index.to_numpy()) for metric in view.key_metrics]

    def forest() -> Figure:
        counts = [f"{row['events']:,.0f} / " * view.has_events + f"{row['n']:,}" for row in records(named)]
        beside = "Events / rows" if view.has_events else "Rows", counts
        return intervals.labelled_rows(named["site"].tolist(), pooled, shown(named), beside)

    title = (
        f"Performance at the {_LARGEST_SITES} largest sites, and the {_WORST_SITES} others most clearly off"
        if many
        else "Performance at each site"
    )
    yield Drawing(
        "forest", title, key + f" The summaries are over all {view.tested_sites:,} sites." * many, forest
    )
    if many:
        yield Drawing(
            "forest_all",
            f"Performance at all {view.tested_sites:,} sites",
            "A line for each site, from the largest down. Smaller sites scatter more by chance, and the smallest "
            f"often have no estimate. {ARROWS}",
            lambda: intervals.crowded_rows(
                [view.spoken(counted(n, "row")) for n in by_size["n"].tolist()], pooled, shown(by_size)
            ),
        )
    yield from _of_site_curves(view, by_size["site"])


def _surprise(view: View) -> pd.Series[float]:
    """Each site's average error against the width of its interval, as chance alone puts small sites far out."""
    found = view.by_site("citl")
    return (found["estimate"].abs() / (found["upper"] - found["lower"])).fillna(0)


def _largest_and_worst(by_size: pd.Index[int], badness: pd.Series[float], most: int, worst: int) -> list[int]:
    if len(by_size) <= most:
        return list(by_size)
    return [*by_size[: most - worst], *badness[by_size[most - worst :]].nlargest(worst).index]


def _of_site_curves(view: View, by_size: pd.Series[str]) -> Iterator[Drawing]:
    def largest(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
        able = by_size.index[by_size.isin(table["site"].unique())]
        chosen = _largest_and_worst(able, _surprise(view), _MOST_SITE_PANELS, _MOST_SITE_PANELS // 2)
        names = by_size[sorted(chosen) if len(chosen) == len(able) else chosen]
        return {view.site_name(name): table[table["site"] == name] for name in names}

    def which(table: pd.DataFrame) -> str:
        count = table["site"].nunique()
        words = f"Bands are {view.level} confidence intervals."
        if count < len(by_size):
            words += f" Of the {view.tested_sites:,} sites, {count:,} had enough data for a curve."
        if count > _MOST_SITE_PANELS:
            words += f" The {_MOST_SITE_PANELS // 2} largest come first, then the others most clearly miscalibrated."
        return words

    if len(calibration := view.table("site_calibration_curves")):
        yield Drawing(
            "site_calibration",
            "Calibration by site",
            which(calibration),
            lambda: curves.site_calibration_plot(largest(calibration), view.axis),
        )
    if len(decisions := view.table("site_decision_curves")):
        yield Drawing(
            "site_decision_curves",
            "Decision curves by site",
            f"The solid line is the model, the dashed one treats all, and zero treats none. {which(decisions)}",
            lambda: curves.site_decision_plot(largest(decisions)),
        )


def _of_comparisons(view: View) -> Iterator[Drawing]:
    if len(comparison := view.whole("comparison")):
        caption = (
            f"Each model less {view.models[0]}, on the same rows, with {view.level} confidence intervals."
        )
        yield Drawing(
            "comparison", "Differences between the models", caption, lambda: _differences(view, comparison)
        )
    if len(view.models) > 1 and len(view.whole("calibration_curve")):
        yield Drawing(
            "calibration_by_model",
            "Calibration of each model",
            "Smooth curves over all tested rows. Below the dashed line, predictions are too high.",
            lambda: curves.calibration_of_models(view.by_model("calibration_curve"), view.axis),
        )
    if len(targets := view.whole("targets")):
        caption = f"The model {view.models[0]}, over all tested rows, with {view.level} confidence intervals. {ARROWS}"
        yield Drawing("targets", "The same model under each target", caption, lambda: _targets(view, targets))
    if len(updates := view.whole("local_updates")):
        caption = (
            f"The {in_sentence(view.primary.label)} over all scored rows, and the SD between sites of what is left of "
            "their average error. Zero local patients is the model as it stands."
        )
        yield Drawing(
            "local_updates", "Adapting the model to a new site", caption, lambda: _updates(view, updates)
        )


def _differences(view: View, comparison: pd.DataFrame) -> Figure:
    overall, shown = comparison[comparison["scope"] == "overall"], []
    for metric in view.compared_metrics[:3]:
        own = overall[overall["metric"] == metric.name].set_index("model").reindex(view.models[1:])
        rows = own[["difference", "lower", "upper"]].to_numpy(float)
        label = "Difference" if metric.direction == "ideal" else f"{metric.direction.capitalize()} is better"
        shown.append(Panel(metric.label, rows, np.empty((0, 3)), 0.0, label=label, alike=False))
    return intervals.labelled_rows(view.models[1:], [], shown)


def _targets(view: View, targets: pd.DataFrame) -> Figure:
    overall = targets[targets["scope"] == "overall"]
    shown = [
        metric_panel(metric, overall[overall["metric"] == metric.name][INTERVAL])
        for metric in view.compared_metrics[:4]
    ]
    return intervals.labelled_rows([TARGETS[name][1] for name in overall["target"].unique()], [], shown)


def _updates(view: View, updates: pd.DataFrame) -> Figure:
    def lines(metric: str, scope: str, column: str) -> dict[str, Floats]:
        rows = updates[(updates["metric"] == metric) & (updates["scope"] == scope)]
        return {
            UPDATES[method]: rows[rows["method"].isin(["none", method])][["patients", column]].to_numpy(float)
            for method in rows["method"].unique()
            if method != "none"
        }

    spread = {
        name: np.column_stack([line[:, 0], np.sqrt(line[:, 1])])
        for name, line in lines("citl", "within_site", "tau2").items()
    }
    shown = [
        (view.primary.label, None, lines(view.primary.name, "overall", "estimate")),
        (f"SD of {in_sentence(view.metrics['citl'].label)}", 0.0, spread),
    ]
    return trends.lines_plot(shown, "Local patients used for the update")


def _of_gaps(view: View) -> Iterator[Drawing]:
    if len(bands := view.table("imputed_bands").dropna()):
        caption = (
            "Where the imputed line lies to the right of the observed one, the imputed values are larger."
        )
        if bands["variable"].nunique() > imputed.MOST_PANELS:
            caption += f" The first {imputed.MOST_PANELS} numbers with gaps are drawn."
        yield Drawing(
            "imputed",
            "Imputed and observed numbers",
            caption,
            lambda: imputed.imputed_plot(bands.assign(variable=bands["variable"].map(view.label))),
        )


def _of_refits(view: View) -> Iterator[Drawing]:
    if len(table := view.table("instability")):
        caption = (
            "The bands hold the middle 50% and 95% of what refitted models predict for patients like these."
        )
        yield Drawing(
            "instability", "Instability", caption, lambda: stability.instability_plot(table, view.axis)
        )


def design_drawings(picture: pd.DataFrame, extrapolation: pd.DataFrame, count: int) -> Iterator[Drawing]:
    if len(picture):
        drawn = int((picture["position"] == 0).sum())
        caption = "Each band is a fold, and shows where its training and test rows lie."
        caption += f" {drawn} of the {count:,} folds are drawn." * (drawn < count)
        yield Drawing("folds", "The folds", caption, lambda: folds.fold_picture(picture))
    if len(extrapolation) and extrapolation["membership_auc"].count() > 1:
        caption = (
            "How well the predictors tell each fold's test rows from its training rows. At 0.5 they look alike; near "
            "1, the model is tested on patients unlike those it learnt from. Small folds scatter by chance."
        )
        yield Drawing(
            "extrapolation", "Extrapolation", caption, lambda: folds.extrapolation_plot(extrapolation)
        )
