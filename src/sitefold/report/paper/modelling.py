"""Methods: the models, how their settings were chosen, and how they predict."""

import math
from collections.abc import Iterator
from typing import Any

from sitefold.errors import counted, listed
from sitefold.notes.fits import FitNote
from sitefold.outcomes.methods import Ensemble, Penalised, Unpenalised
from sitefold.report.paper.phrases import all_of, ask, measure, quoted
from sitefold.report.paper.references import REFERENCES, Citations
from sitefold.report.sections.model import method_words
from sitefold.report.view import View, records

_LONGEST_DESCRIPTION, _MOST_VALUES, _USUAL_DRAWS = 240, 6, 20
# What the table of settings holds besides those of an estimator.
_OTHERWISE_LEARNT = "shrinkage", "intercept", "slope", "threshold", "model", "rounds"
_SCALES = {
    "log-odds": "They were given as log odds, and converted to risks.",
    "lp": "They were linear predictors without an intercept, so absolute risks could not be assessed.",
    "points": "They were scores and not risks, so only discrimination could be assessed.",
}


def models(view: View, cite: Citations) -> Iterator[str]:
    if not view.fitted:
        yield from _given(view, cite)
        return
    several = len(view.models) > 1
    subject = f"The main model, {quoted(view.model)}, was" if several else "The model was"
    yield f"{subject} {_described(view, view.model, cite)}."
    if several:
        others = (f"{quoted(name)}, which was {_described(view, name, cite)}" for name in view.models[1:])
        yield f"We compared it with {all_of(others)}."
    methods = [view.kind.methods.get(each.method) for each in view.facts.models.values()]
    if len(view.whole("competing_coefficients")):
        yield (
            "The cause-specific hazards had the same predictors, and were combined to give the cumulative "
            f"incidence{cite('cause-specific')}."
        )
    if view.own.horizon is not None and any(methods):
        yield "Tied times were handled by Efron's method."
    if view.plan.select and any(isinstance(each, Unpenalised) for each in methods):
        yield f"Backward selection used Wald tests{cite('strategies')}, and kept the main effects of any interaction."
    if view.plan.oversample:
        yield (
            "To oversample, we copied training rows with the rarer outcome at random until the two outcomes were "
            "equally common; test rows were never copied, and the risks were not recalibrated."
        )
    if any(note.code == FitNote.SEPARATION.code for note in view.notes("fits")):
        yield "Where predictors separated the outcomes, their coefficients had a weakly informative normal prior."
    yield from _tuning(view)
    yield from _effects(view, cite)
    if any(each.method == "estimator" for each in view.facts.models.values()):
        yield ask("describe each estimator in words; plan.toml has all its settings")
    if any(each.existing for each in view.facts.models.values()):
        yield ask("cite each existing model, and say whether any of these patients were used to develop it")


def _given(view: View, cite: Citations) -> Iterator[str]:
    existing = [name for name, each in view.facts.models.items() if each.existing]
    given = [name for name in view.models if name not in existing]
    parts = [
        f"the {noun}{'s' * (len(names) > 1)} {listed(map(quoted, names), most=12)}"
        for noun, names in (("existing model", existing), ("predictions in the column", given))
        if names
    ]
    yield f"We evaluated {' and '.join(parts)}, without refitting or recalibration."
    if given and view.plan.scale in _SCALES:
        yield _SCALES[view.plan.scale]
    for name in existing:
        if (own := view.facts.models[name].existing) and own.rows:
            yield f"The model {quoted(name)} had been developed on {counted(own.rows, 'row')}."
    yield ask("cite each model, list its predictors, and say how and when they were measured here")


def _described(view: View, name: str, cite: Citations) -> str:
    facts = view.facts.models[name]
    if facts.existing:
        return "an existing model, applied without refitting"
    words, method = method_words(view, name), facts.method.partition(":")[0]
    if written := view.plan.estimators.get(facts.oversamples or name.rpartition("/")[2]):
        shown = written if len(written) <= _LONGEST_DESCRIPTION else written.partition("(")[0]
        return words.replace(
            f"the estimator {facts.oversamples or name}", f"the estimator {shown.removesuffix('()')}"
        )
    if words.startswith("Cox") and ", for each cause" in words:
        words = "cause-specific " + words.replace(", for each cause", "")
    is_cox = facts.horizon is not None and method in view.kind.methods
    return words + cite(*["cox"] * is_cox, *[method] * (method in REFERENCES))


def _tuning(view: View) -> Iterator[str]:
    chosen: dict[str, list[str]] = {}
    for row in records(view.whole("settings").filter(["model", "setting"]).drop_duplicates()):
        chosen.setdefault(row["model"], []).append(row["setting"])
    primary, inner = measure(view, view.primary.name), view.plan.shrink or view.plan.choose_best
    # Variants of a model, such as its oversampled twin, are tuned as it is.
    for name in (name for name in view.models if name in chosen and name != "best" and "+" not in name):
        whose = f" of {quoted(name)}" * (len(view.models) > 1)
        method = view.kind.methods.get(view.facts.models[name].method)
        grids = _grids(view, name)
        tried = {_short(key) for grid in grids for key in grid}
        settings = [_short(each) for each in chosen[name] if _short(each) not in _OTHERWISE_LEARNT]
        stops = "rounds" in map(_short, chosen[name])
        inner |= bool(settings) or stops
        if isinstance(method, Penalised):
            yield f"The predictors{whose} were standardised, and the penalty was chosen by {primary} on inner folds."
            continue
        if tuned := [each for each in settings if each in tried]:
            yield f"The hyperparameters{whose} were chosen by {primary} on inner folds, {_tried(view, grids, tuned)}."
        if own := [each for each in settings if each not in tried]:
            yield f"The estimator{whose} chose {listed(own)} by its own search within the training rows."
        if stops:
            yield (
                f"The number of boosting rounds{whose} was found by early stopping on inner folds, and the median "
                "was then fitted to all training rows."
            )
    if inner:
        yield "Inner folds divided each training set by the same rule as the validation itself."


def _short(setting: str) -> str:
    """Without the steps of a pipeline that lead to it."""
    return setting.rpartition("__")[2]


def _grids(view: View, name: str) -> list[dict[str, list[Any]]]:
    own = view.plan.models().get(name) if name in view.plan.candidates else None
    asked = view.plan.grids() if own is None else own.tune or []
    method = view.kind.methods.get(view.facts.models[name].method)
    return asked or ([method.grid] if isinstance(method, Ensemble) else [])


def _tried(view: View, grids: list[dict[str, list[Any]]], tuned: list[str]) -> str:
    grids = [{_short(key): grid[key] for key in grid if _short(key) in tuned} for grid in grids]
    if len(grids) == 1:
        values = (
            f"{key}: {', '.join(map(str, values))}"
            if len(values) <= _MOST_VALUES and all(isinstance(each, int | float) for each in values)
            else f"{key}: {counted(len(values), 'value')}"
            for key, values in grids[0].items()
        )
        return f"over a grid ({'; '.join(values)})"
    count = sum(math.prod(map(len, grid.values())) for grid in grids)
    # A plan holds drawn settings as one grid for each draw.
    drawn = ", drawn at random" * bool(view.plan.draws or count == len(grids) == _USUAL_DRAWS)
    return f"from {counted(count, 'setting')} of {listed(tuned, most=12)}{drawn}"


def _effects(view: View, cite: Citations) -> Iterator[str]:
    """How the first model with effects to integrate over deals with them."""
    for name, facts in view.facts.models.items():
        method = view.kind.methods.get(facts.method)
        if not method or not (method.integrates_effects or (facts.groups and isinstance(method, Penalised))):
            continue
        outer, *inner = facts.groups or (str(view.plan.cluster),)
        whose = f" of {quoted(name)}" * (name != view.model)
        effect = "random effects" if facts.horizon is None else "frailty"
        source = cite("marginal") if view.facts.outcome_kind == "binary" else ""
        marginal = f"marginal, that is, averaged over the distribution of the {effect}{source}"
        if view.new_sites and outer == "site":
            yield f"Predictions{whose} for a held-out site were {marginal}."
        else:
            levels = " or ".join([outer, *inner])
            yield (
                f"Predictions{whose} for a {levels} with training rows were conditional on those rows' outcomes; "
                f"for any other they were {marginal}."
            )
        return
