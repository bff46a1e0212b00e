"""Results: the participants, the final model, and its performance."""

import math
import re
from collections.abc import Iterator

from sitefold.errors import counted, listed
from sitefold.report.paper.imputation import incomplete_predictors
from sitefold.report.paper.measuring import baseline_words, measured
from sitefold.report.paper.phrases import (
    all_of,
    ask,
    by_horizon,
    measure,
    named,
    quoted,
    values_of,
    with_interval,
)
from sitefold.report.sections.alerts import by_metric, by_threshold, in_percent
from sitefold.report.sections.effects import sized
from sitefold.report.sections.missing import gaps, lacking
from sitefold.report.view import View, records, size_words
from sitefold.report.wording import Estimate, capital, number, p_equals, percent, significant

_MOST_NAMED, _DOUBTFUL = 6, 0.05
_LONG_DECIMAL = re.compile(r"\d+\.\d{7,}")
_PARAMETERS = {
    "sigma": "the SD of the {inner} effects{where}",
    "sigma_outer": "the SD of the {outer} effects",
    "icc": "the intraclass correlation",
    "frailty_variance": "the variance of the frailty",
}
_RELATED_TO = {"cluster_size": "its size", "cluster_means": "its mean predictor values"}


def participants(view: View) -> Iterator[str]:
    facts = view.facts
    if left_out := [f"{step.reason}: {step.rows:,}" for step in facts.flow if step.stage == "left_out"]:
        why = left_out[0].rpartition(": ")[0] if len(left_out) == 1 else "; ".join(left_out)
        yield f"Of {counted(facts.rows_at('input'), 'row')}, we excluded {facts.rows_at('left_out'):,} ({why})."
    # Format 1 counted the rows without a prediction as both left out and analysed.
    analysed = (
        view.own
        if facts.rows_at("input") - facts.rows_at("left_out") == view.own.rows != facts.rows
        else facts
    )
    yield f"We analysed {size_words(analysed, view.words)}."
    if view.own.rows != analysed.rows:
        yield f"Performance was assessed in {size_words(view.own, view.words)}."
    if untested := [f"{step.reason}: {step.rows:,}" for step in facts.flow if step.stage == "untested"]:
        yield f"The others were never tested ({'; '.join(untested)})."
    # Small sites may be hidden in results that are sent around.
    if view.has_sites and len(sizes := view.sites["n"].dropna()) == view.tested_sites and sizes.nunique() > 1:
        low, middle, high = (number(each, 0) for each in sizes.quantile([0, 0.5, 1]))
        yield f"The number of rows assessed per site ranged from {low} to {high} (median {middle})."
    if not facts.pooled and (median := view.own.median_follow_up) is not None and not math.isnan(median):
        unit = "days" if any(map(str.isalpha, facts.horizon or "")) else "units of time"
        yield f"Median follow-up was about {median:,g} {unit}, by the reverse Kaplan-Meier method."
    if censored := view.own.censored_before_horizon:
        yield f"Follow-up was censored before the horizon in {counted(censored, 'row')}."
    if short := view.own.short_follow_up_sites:
        yield f"Pooled estimates omit {counted(short, 'site')} where follow-up ended before the horizon."
    if view.undescribed and (count := incomplete_predictors(view)):
        yield f"Values were missing for {counted(count, 'predictor')}."
    elif len(missing := gaps(view)):
        shares = (
            f"{named(view, str(name))} ({percent(row['missing'] / row['n'], 1)})"
            for name, row in missing.iterrows()
        )
        yield f"Values were missing for {listed(shares, most=12)}."
        if len(absent := lacking(view)):
            names = listed(named(view, name) for name in absent["variable"].unique())
            yield f"At one or more sites, all or nearly all values were missing for {names}."


def final_model(view: View) -> Iterator[str]:
    if not view.fitted or view.own.existing:
        return
    settings, level = dict(view.own.settings), view.levels[0]
    if chosen := settings.pop("model", None):
        yield f"On all the data, the inner folds chose {quoted(chosen)}."
    if len(selection := view.table("selection")):
        kept = [named(view, row["term"]) for row in records(selection) if row["final"]]
        yield (
            f"The final model kept {len(kept):,} of {counted(len(selection), 'term')}"
            + f": {listed(kept, most=12)}" * bool(kept)
            + "."
        )
    if factor := settings.pop("shrinkage", None):
        yield f"The shrinkage factor was {factor}."
    if settings:
        rounded = (
            f"{key} = {_LONG_DECIMAL.sub(lambda x: f'{float(x[0]):.4g}', value)}"
            for key, value in settings.items()
        )
        yield f"The final model had {listed(rounded, most=12)}."
    where = f" at a value of 0 for {listed(named(view, each) for each in view.own.slopes)}" * bool(
        view.own.slopes
    )
    spreads = [
        f"{_PARAMETERS[row['name']].format(outer=level, inner=view.levels[-1], where=where)} was "
        + _at_95(sized(row["estimate"], row["lower"], row["upper"]))
        for row in records(view.table("parameters"))
        if row["name"] in _PARAMETERS
    ]
    if spreads:
        scale = " on the log odds scale," * (view.facts.outcome_kind == "binary")
        yield f"In the final model,{scale} {all_of(spreads)}."
    for row in records(view.table("heterogeneity")):
        coming = sized(row["estimate"], row["pi_lower"], row["pi_upper"])
        yield (
            f"The coefficient of {named(view, row['term'])} was {coming.point} on average, with an SD of "
            f"{number(row['sd'], coming.places)} between {level}s"
            + f" (95% prediction interval {coming.interval})" * bool(coming.interval)
            + "."
        )
    for row in records(view.table("assumptions")):
        if row["p_value"] < _DOUBTFUL:
            yield (
                f"Contrary to the model's assumption, a {level}'s effect was related to {_RELATED_TO[row['test']]} "
                f"(p {p_equals(row['p_value'])})."
            )
    if tests := records(view.table("proportional_hazards")):
        which = "global test" if len(tests) > 1 else "test"
        yield f"The {which} of proportional hazards gave p {p_equals(tests[-1]['p_value'])}."
    if (index := view.own.instability) is not None and view.own.instability_from != "folds":
        size = (
            f"{significant(100 * index, 2)} percentage points"
            if view.kind.family.gives_risks
            else significant(index, 2)
        )
        yield f"Development on another sample of this size would change a prediction by {size} on average."
    yield from _importance(view)
    if len(view.table("effects")):
        yield ask(f"refer to the table of {view.words.effect}s, and give the full equation in a supplement")


def _at_95(estimate: Estimate) -> str:
    """A model's own intervals do not follow the plan's level."""
    return estimate.point + f" (95% CI {estimate.interval})" * bool(estimate.interval)


def _importance(view: View) -> Iterator[str]:
    if not (rows := records(view.table("importance"))):
        return
    what = measure(view, rows[0]["metric"])
    sizes = [
        f"{with_interval(view, view.difference(row | {'difference': row['importance']}))} for "
        + named(view, row["predictor"])
        for row in rows[:3]
    ]
    if any(row["lower"] > 0 for row in rows):
        yield f"The largest deterioration in {what} after permuting a predictor was {listed(sizes)}."
    else:
        yield f"No single predictor clearly worsened {what} when permuted."


def performance(view: View) -> Iterator[str]:
    where = "In the held-out rows" if view.fitted else "In the validation data"
    where += f", for {quoted(view.model)}" * (len(view.models) > 1)
    for place, names in enumerate(measured(view).values()):
        words = values_of(view, {name: view.estimate(name) for name in names})
        yield f"{capital(words) if place else f'{where}, {words}'}."
        if "slope" in names and (ici := view.estimate("ici")).defined:
            yield f"The ICI was {with_interval(view, ici)}."
    if (baseline := view.own.baseline.get(view.primary.name)) is not None and not math.isnan(baseline):
        yield (
            f"By comparison, {baseline_words(view)} gave a value of "
            f"{number(baseline, view.places[view.primary.name])} for {measure(view, view.primary.name)}."
        )
    if (expected := view.own.expected_auc) is not None and (found := view.estimate("auc")).defined:
        before = view.own.existing.expected_auc if view.own.existing else None
        yield (
            f"The model-based concordance was {number(expected, found.places)}"
            + ("" if before is None else f", against {number(before, found.places)} in the development data")
            + "."
        )
    yield from _further_horizons(view)


def _further_horizons(view: View) -> Iterator[str]:
    if "horizon" not in (summary := view.all_horizons.summary):
        return
    own = summary[(summary["model"] == view.model) & (summary["scope"] == "overall")]
    for time, name in list(zip(summary["horizon"].unique(), view.plan.study.horizons, strict=False))[1:]:
        rows = by_metric(own[own["horizon"] == time])
        if words := values_of(
            view, {each.name: view.read(each.name, rows[each.name]) for each in view.watched}
        ):
            yield f"For risks {by_horizon(name)}, {words}."


def utility(view: View) -> Iterator[str]:
    if curve := records(view.table("decision_curve")):
        runs: list[list[float]] = [[]]
        for row in curve:
            if row["gain_lower"] > 0:
                runs[-1].append(100 * row["threshold"])
            elif runs[-1]:
                runs.append([])
        spans = [f"{run[0]:.4g}%" + f" to {run[-1]:.4g}%" * (len(run) > 1) for run in runs if run]
        examined = f"{100 * curve[0]['threshold']:.4g}% to {100 * curve[-1]['threshold']:.4g}%"
        yield (
            f"Decision curves covered thresholds from {examined}. The model's net benefit clearly exceeded that of "
            f"both treating all and treating none (by the pointwise {view.level} CI) at "
            + (f"thresholds of {listed(spans, most=12)}." if spans else "none of them.")
        )
    for name, table in list(by_threshold(view.table("thresholds")).items())[:_MOST_NAMED]:
        rows = by_metric(table)
        shares = [
            f"{words} {with_interval(view, found, '%')}"
            for key, words in (
                ("sensitivity", "sensitivity was"),
                ("specificity", "specificity"),
                ("ppv", "the positive predictive value"),
            )
            if (found := in_percent(rows[key])).defined
        ]
        flagged = in_percent(rows["flagged"]).point
        yield (
            f"At a threshold of {name}, {flagged}% of rows were flagged"
            + f"; {listed(shares)}" * bool(shares)
            + "."
        )


def between_sites(view: View) -> Iterator[str]:
    if not view.has_sites:
        return
    names = [metric.name for metric in view.watched]
    if words := values_of(view, {name: view.estimate(name, "within_site") for name in names}):
        yield f"On average within sites, {words}."
    if ranges := [
        f"{span} for {measure(view, name)}" for name in names if (span := view.next_site(name).interval)
    ]:
        yield f"The {view.level} prediction interval for a new site was {listed(ranges)}."
    if view.two_stage_shown and (
        words := values_of(view, {name: view.estimate(name, "two_stage") for name in names})
    ):
        yield f"By two-stage meta-analysis, {words}."
    if view.tested_sites < 5:
        yield f"With only {view.tested_sites} sites, the variation between sites was estimated imprecisely."
