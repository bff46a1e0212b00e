"""Methods and Results paragraphs, written from what was run, and the record of the run."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from sitefold.errors import counted, listed
from sitefold.report.blocks import Block, Code, Heading, Paragraph
from sitefold.report.headline import further_words, stated
from sitefold.report.sections import follow_up, periods, subgroups
from sitefold.report.sections.comparisons import oversampling_words
from sitefold.report.sections.design import sample_size_words
from sitefold.report.sections.effects import heterogeneity_words
from sitefold.report.sections.missing import gaps, imputation_words
from sitefold.report.sections.model import formulas, method_words
from sitefold.report.sections.performance import interval_words
from sitefold.report.sections.stability import instability_words
from sitefold.report.view import TARGETS, UPDATES, View, size_words
from sitefold.report.wording import in_sentence, percent

_DESIGNS = {
    "new-site": "internal-external cross-validation",
    "new-patient": "cross-validation by patient",
    "future": "temporal validation",
    "future-all": "temporal validation",
    "next-visit": "temporal validation",
    "new-site-future": "internal-external cross-validation forward in time",
    "random": "ordinary cross-validation",
}


def blocks(view: View) -> Iterator[Block]:
    yield Paragraph(
        "These paragraphs describe what was run. They are a draft for the authors to check and edit."
    )
    yield Heading("Methods")
    yield Paragraph(" ".join(filter(None, _development(view) if view.fitted else _given(view))))
    yield Paragraph(" ".join(_measurement(view)))
    yield Heading("Results")
    yield Paragraph(" ".join(filter(None, _results(view))))


def record(view: View) -> Iterator[Block]:
    if sites := view.facts.pooled:
        yield Paragraph(f"Pooled from the results of {listed(sites, most=len(sites))}.")
        return
    yield Paragraph(
        "These choices were fixed before this run fitted or measured anything. To run them again: sitefold validate "
        "--plan plan.toml --out DIR."
    )
    yield Code(view.plan.with_paths(lambda path: Path(path).name).toml().decode().strip())


def _outcome_words(view: View) -> str:
    return f"We studied the {view.facts.outcome_kind} outcome {view.outcome}."


def _given(view: View) -> Iterator[str]:
    existing = any(each.existing for each in view.facts.models.values())
    what = "predictions made elsewhere"
    if existing:
        what = "existing models" if len(view.models) > 1 else "an existing model"
    yield f"We validated {what} ({listed(view.models)}), without refitting."
    yield _outcome_words(view)
    yield "Rows that lacked the outcome or a prediction were left out."
    yield imputation_words(view) * bool(len(gaps(view)))
    if view.own.expected_auc is not None:
        yield "The AUC expected from the case mix alone was the model-based concordance."
    if sites := view.facts.pooled:
        yield (
            f"Each of {counted(len(sites), 'site')} scored its own patients, and shared its estimates and its outcomes "
            "in narrow groups of predictions. Curves, and all but the two-stage results, were computed from "
            "those groups."
        )


def _named(view: View, name: str) -> str:
    words = method_words(view, name)
    return f"{name} ({words})" if len(formulas(view)) > 1 and name not in words else words


def _development(view: View) -> Iterator[str]:
    plan = view.plan
    written = formulas(view)
    terms = (
        f", with the formula {written[0]}"
        if len(written) == 1
        else f". The formulas were {'; '.join(written)}" * bool(written)
    )
    yield _outcome_words(view)
    yield f"The model was {method_words(view, view.model)}{terms}."
    if added := ["log size"] * plan.add_size + ["mean predictors"] * plan.add_means:
        yield f"Each {plan.cluster}'s {listed(added)}, derived without outcomes, joined the predictors."
    if others := [_named(view, name) for name in view.models[1:]]:
        yield f"On the same folds we compared it with {'; '.join(others)}."
    yield f"We estimated performance {TARGETS[view.target][0]} by {_DESIGNS[view.target]}."
    yield view.design_words
    if len(missing := gaps(view)):
        shares = (f"{name} ({percent(row['missing'] / row['n'], 1)})" for name, row in missing.iterrows())
        yield f"Values were missing for {listed(shares, most=12)}. {imputation_words(view)}"
    else:
        yield "No predictor value was missing."
    yield "Everything learnt from the data, such as category levels and any spline knots, came from the training rows."
    settings = view.whole("settings").get("setting", pd.Series()).unique()
    if tuned := [name for name in settings if name not in ("shrinkage", "intercept", "slope", "threshold")]:
        yield (
            f"Settings ({listed(tuned)}) were chosen by the primary metric, on inner folds that "
            "followed the same rule as the outer ones."
        )
    if (method := view.kind.methods.get(view.own.method)) and method.integrates_effects:
        cluster = view.levels[0]
        if view.new_sites and cluster == "site":
            yield "Predictions for a held-out site were marginal, that is, averaged over all the random effects."
        elif len(view.levels) > 1:
            yield (
                f"Predictions were averaged over the effects of the {cluster} and the {view.levels[1]}, given what "
                "their training rows, if any, said of them."
            )
        else:
            yield f"Predictions were conditional for a {cluster} with training rows, and marginal otherwise."
    yield "The final model was fitted by the same procedure."


def _measurement(view: View) -> Iterator[str]:
    plan = view.plan
    others = [in_sentence(metric.label) for metric in view.metrics.values() if metric is not view.primary]
    yield f"The primary metric was {in_sentence(view.primary.label)}; we also measured {listed(others, most=12)}."
    if view.facts.earlier_primaries:
        yield f"Earlier runs had {listed(view.facts.earlier_primaries)} as the primary metric."
    yield from follow_up.methods_words(view)
    if plan.study.weights:
        yield "Rows were weighted by the inverse of their chance of being sampled, with sandwich errors."
    curves = ["smooth calibration curves"] * bool(len(view.table("calibration_curve")))
    curves += ["decision curves"] * bool(len(view.table("decision_curve")))
    if curves:
        yield f"We drew {listed(curves)}."
    yield f"We give {view.level} confidence intervals (CI). {interval_words(view)}"
    if view.row("slope", "stacked"):
        yield "For overall ranking, slope and calibration curves, the folds' models were brought to a common level."
    if view.has_sites:
        yield (
            "Performance within sites is a random-effects mean (REML) that keeps small sites, with a t interval of the "
            "Hartung-Knapp type that is no narrower than the fixed-effect one. Its heterogeneity is given as the SD "
            "between sites and a prediction interval for one site."
        )
    if view.two_stage_shown:
        yield "We also pooled the sites' estimates by random-effects meta-analysis (REML, Hartung-Knapp)."
    if plan.per_patient:
        yield f"Each patient was scored once, by the {plan.per_patient} of their predictions."
    if plan.sensitivity:
        yield f"The threshold for {100 * plan.sensitivity:g}% sensitivity was learnt on inner folds."
    yield from subgroups.methods_words(view)
    yield from periods.methods_words(view)
    if len(view.whole("comparison")):
        yield "Models were compared by paired differences on the same rows."
    if len(targets := view.whole("targets")):
        yield f"We also estimated performance {listed(TARGETS[name][0] for name in targets['target'].unique()[1:])}."
    if len(optimism := view.whole("optimism")):
        yield f"We also drew {plan.bootstrap:,} bootstrap resamples of the {optimism['unit'].iloc[0]}s."
    if len(updates := view.whole("local_updates")):
        methods = "; ".join(UPDATES[name].lower() for name in updates["method"].unique() if name != "none")
        yield (
            f"At each held-out site we updated the model ({methods}) on {listed(sorted(plan.local_patients))} "
            "patients, and scored it on others."
        )
    yield f"The analysis used sitefold {plan.versions.get('sitefold', '')}".strip() + "."


def _results(view: View) -> Iterator[str]:
    given = view.facts.rows_at("input")
    if lost := given - view.facts.rows:
        yield f"Of {counted(given, 'row')}, {lost:,} could not be analysed."
    yield f"We analysed {size_words(view.facts, view.words)}."
    if view.own.rows != view.facts.rows:
        yield f"We scored {size_words(view.own, view.words)}."
    yield follow_up.median_words(view)
    yield sample_size_words(view)
    overall = [
        f"{in_sentence(metric.label)} {stated(view, view.estimate(metric.name))}"
        for metric in view.compared_metrics
    ]
    yield f"Over all tested rows, the model had {listed(overall)}."
    if view.has_sites:
        ranking = view.key_metrics[0]
        within = stated(view, view.estimate(ranking.name, "within_site"))
        yield f"Within sites, the {in_sentence(ranking.label)} was {within}."
        ranges = [
            f"{view.next_site(metric.name).interval} for the {in_sentence(metric.label)}"
            for metric in view.key_metrics
            if view.next_site(metric.name).interval
        ]
        if ranges:
            yield f"The {view.level} prediction intervals for one site were {listed(ranges)}."
    yield from further_words(view)
    yield from heterogeneity_words(view)
    yield from instability_words(view) if view.own.instability_from != "folds" else ()
    if view.plan.oversample:
        yield from oversampling_words(view)
