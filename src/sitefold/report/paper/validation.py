"""Methods: which rows tested the model, and the further analyses that refit it."""

from collections.abc import Iterator

from sitefold.errors import counted, listed
from sitefold.report.paper.phrases import all_of, ask, measure, quoted, time_words
from sitefold.report.paper.references import Citations
from sitefold.report.view import TARGETS, UPDATES, View, records

_TESTED_LATER = {
    "future": "Patients who had contributed training rows were not tested.",
    "future-all": "Both new and returning patients were tested.",
    "next-visit": "Only patients who had contributed training rows were tested.",
}


def design(view: View, cite: Citations) -> Iterator[str]:
    if view.facts.design is None:
        if view.plan.split:
            yield "Each prediction was for a row of a test fold, and we checked the predictions against those folds."
            yield ask("describe the folds, and how the model was trained in each")
        else:
            yield f"We used the data as an external validation sample{cite('external')}."
            yield ask(
                "confirm that none of these patients were used in development, and compare the settings"
            )
        return
    plan, target = view.plan, view.target
    aim = f"To estimate performance {TARGETS[target][0]}, we used"
    if view.new_sites:
        later = " forward in time" * (target == "new-site-future")
        yield f"{aim} internal-external cross-validation{cite('internal-external')}{later}."
    elif target in _TESTED_LATER:
        yield f"{aim} temporal validation."
    else:
        yield f"{aim} cross-validation."
    if target not in _TESTED_LATER:
        yield from _held_out(view, view.facts.design.folds // plan.repeats)
    if target in (*_TESTED_LATER, "new-site-future"):
        yield from _in_time(view)
    yield (
        "Every step that learns from data, from the coding of predictors to the fit, was repeated within each "
        "training set."
    )
    if not view.own.existing:
        yield (
            f"The final model was fitted to {'all ' * (view.facts.rows_at('final') == view.facts.rows)}"
            f"{counted(view.facts.rows_at('final'), 'row')} by the same procedure."
        )


def _held_out(view: View, folds: int) -> Iterator[str]:
    plan, facts = view.plan, view.facts
    repeated = facts.patients not in (None, facts.rows)
    unit = "site" if view.new_sites else "patient" if repeated and view.target != "random" else "row"
    made = (
        f"given by the variable {quoted(plan.fold_column)}" if plan.fold_column else "balanced on the outcome"
    )
    if view.target == "new-site-future":
        yield f"Each {'group of sites' if plan.folds else 'site'} was held out in turn."
    elif unit == "site" and not plan.fold_column and (plan.folds or facts.sites or 0) >= (facts.sites or 0):
        yield "Each site in turn was held out, and predicted by a model developed on the other sites."
    else:
        yield (
            f"The {unit}s were divided into {counted(plan.folds or folds, 'fold')}, {made}. Each fold in turn was "
            "held out, and predicted by a model developed on the others."
        )
    if plan.repeats > 1:
        yield f"We did this {plan.repeats} times, with different folds."
    if unit == "site" and repeated:
        yield "Any patient who had been seen at a held-out site was removed from the training set."
    if view.target == "random" and (repeated or facts.sites):
        yield "This split ignored the clustering of the data, and so may overstate performance."


def _length(time: str) -> str:
    return time_words(time) + " units of time" * time.replace(".", "").isdigit()


def _in_time(view: View) -> Iterator[str]:
    plan, folds = view.plan, view.results.folds
    cuts = [str(each) for each in folds["cut"].dropna().unique()] if "cut" in folds else []
    when = listed(cuts) if len(cuts) <= 6 else f"{cuts[0]} to {cuts[-1]}"
    others = " from the other sites" * view.new_sites
    past = f"the most recent {_length(plan.window)} of" if plan.window and not plan.retraining else "all"
    if len(cuts) == 1:
        yield f"At one cut-off time ({when}), a model was developed on {past} earlier data{others}."
        yield f"It was tested on later data{' from the held-out site' * view.new_sites}."
    else:
        yield (
            f"At each cut-off time{f' ({when})' * bool(cuts)}, a model was developed on {past} earlier data{others}, "
            "and tested on the period up to the next."
        )
    if plan.retraining:
        length = _length(plan.window) if plan.window else "the length of the first training period"
        yield f"The frozen model was developed at the first cut-off only, and the sliding window was {length}."
    if view.own.horizon is None:
        yield "A row was used for training only if its outcome would have been known by the cut-off."
    else:
        yield "Follow-up in the training rows was censored at the cut-off."
    if plan.gap:
        yield f"A gap of {_length(plan.gap)} was left between the training rows and the cut-off."
    if view.facts.patients not in (None, view.facts.rows) and view.target in _TESTED_LATER:
        yield _TESTED_LATER[view.target]


def further(view: View, cite: Citations) -> Iterator[str]:
    plan = view.plan
    if len(targets := view.whole("targets")):
        others = (TARGETS[name][0] for name in targets["target"].unique() if name != view.target)
        yield f"For comparison, we also estimated performance {listed(others)}."
    if optimism := records(view.whole("optimism")):
        unit = optimism[0]["unit"]
        yield f"We repeated the whole development in {plan.bootstrap:,} bootstrap resamples of the {unit}s."
        unseen = list(dict.fromkeys(row["model"] for row in optimism if row.get("method") == "out-of-bag"))
        if len(unseen) < len({row["model"] for row in optimism}):
            yield f"Apparent performance was corrected for the optimism seen in them{cite('harrell')}."
        if unseen:
            yield f"For {listed(map(quoted, unseen))}, performance was measured in the {unit}s that had not been drawn."
    if view.own.instability is not None and view.own.instability_from != "folds":
        source = (
            "the resamples" if view.own.instability_from == "resamples" else "the folds, by the jackknife"
        )
        yield f"The instability of individual predictions{cite('instability')} was estimated from {source}."
    if len(updates := view.whole("local_updates")):
        ways = (f"the {UPDATES[name].lower()}" for name in updates["method"].unique() if name != "none")
        yield (
            f"To assess local updating, we re-estimated part of the model ({all_of(ways)}, in turn) in "
            f"{listed(sorted(plan.local_patients), most=12)} patients of each held-out site, and tested it in others."
        )
    if len(importance := view.table("importance")):
        yield (
            f"The importance of each predictor was the deterioration in {measure(view, importance['metric'].iloc[0])} "
            f"in held-out rows when its values were permuted{cite('forest')}."
        )
    if len(view.table("proportional_hazards")):
        yield (
            f"We tested proportional hazards{' for the event of interest' * bool(view.facts.competing_events)} in "
            f"the final model with scaled Schoenfeld residuals{cite('proportional-hazards')}."
        )
    if len(view.table("assumptions")):
        level = view.levels[0]
        yield f"Score tests checked whether a {level}'s effect was related to its size or to its mean predictor values."
