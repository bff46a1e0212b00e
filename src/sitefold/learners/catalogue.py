"""From the models that a user names, or hands over, to candidates."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sitefold.errors import InputError, choices, listed, option
from sitefold.features.formula import Formula
from sitefold.features.random_effects import RandomEffects
from sitefold.learners.cache import Specification
from sitefold.learners.learner import Contender, Learner
from sitefold.learners.penalised import PenalisedRegression
from sitefold.learners.regressions import Regression
from sitefold.learners.selection import Selected
from sitefold.learners.shrinkage import Shrunk
from sitefold.learners.wrappers import Best, Oversampled
from sitefold.options.analysis import Learning
from sitefold.outcomes.kinds import KINDS
from sitefold.outcomes.methods import Ensemble, Method, Penalised, Unpenalised
from sitefold.outcomes.outcome import Outcome


def named_models(model: Any) -> dict[str, Any]:
    """Names or estimators, given singly, in a list or in a mapping, by the name that results will use."""
    if isinstance(model, Mapping):
        return {str(name): one for name, one in model.items()}
    named: dict[str, Any] = {}
    for one in model if isinstance(model, list | tuple) else [] if model is None else [model]:
        if isinstance(one, str):
            named[one] = one
            continue
        name = first = type(one.steps[-1][1] if hasattr(one, "steps") else one).__name__
        while name in named:
            name = f"{first} {len(named) + 1}"
        named[name] = one
    return named


def make_candidates(
    models: Mapping[str, Any],
    tune: Any,
    outcome: Outcome,
    specification: Specification,
    no_clusters: str,
    seed: int,
    dtypes: Mapping[str, str],
    with_effects: Specification | None = None,
) -> list[Contender]:
    """`no_clusters` is the remedy, where a model needs clusters and there are none.

    The models that can fit a formula's random effects do so, under `with_effects`.
    """
    outcome.check_terms(special := specification.formula.of_follow_up)
    default = next(iter(outcome.methods))
    models = models or {default: default}
    learners: dict[str, Learner] = {}
    estimators: dict[str, Any] = {}
    own = dict.fromkeys(models, specification)
    for name, model in models.items():
        found = _look_up(model, outcome) if isinstance(model, str) else model
        if with_effects is not None and _fits_effects(found, with_effects):
            own[name] = with_effects
        match found:
            case Unpenalised(needs_clusters=True) if own[name].cluster is None:
                raise InputError(f"The model {name} needs clusters. {no_clusters}")
            case Unpenalised() as method:
                learners[name] = Regression(method)
            case Penalised() as method:
                learners[name] = PenalisedRegression(method)
            case other if isinstance(other, Ensemble) or (
                hasattr(other, "get_params") and not isinstance(other, type)
            ):
                estimators[name] = other
            case other:
                raise InputError(
                    f"model= got {other!r}. Give a model's name, or an instance of a scikit-learn estimator."
                )
    if with_effects is not None and with_effects not in own.values():
        able = [
            name
            for name, method in outcome.methods.items()
            if _fits_effects(method, with_effects) and ":" not in name
        ]
        raise InputError(
            f"The formula has random effects, which {listed(models)} cannot fit. Take them out, or choose from "
            f"{listed(able)} with {option('model')}."
        )
    if estimators and specification.formula.offsets:
        raise InputError(
            f"An offset is for regressions, and {listed(estimators)} cannot take one. Make it a plain term."
        )
    if estimators and special:
        raise InputError(
            f"{special[0]} is for regressions, and {listed(estimators)} cannot take it. Make it a plain term."
        )
    if estimators:
        outcome.take(np.arange(1)).estimator_target()
        from sitefold.learners.scikit.learner import estimator_learners

        fallback = outcome.methods[default]
        assert isinstance(fallback, Unpenalised)
        learners |= estimator_learners(estimators, tune, outcome, seed, Regression(fallback), dtypes)
    elif tune:
        raise InputError("tune= applies to scikit-learn estimators, forest and the boosters. Leave it out.")
    return [
        Contender(name, own[name], learners[name], model if isinstance(model, str) else "estimator")
        for name, model in models.items()
    ]


def _fits_effects(method: Any, specification: Specification) -> bool:
    if isinstance(method, Unpenalised):
        return method.has_effects or (
            method.needs_clusters and not (specification.slopes or specification.outer)
        )
    return isinstance(method, Penalised) and method.with_effects is not None


def default_model(outcome: Outcome, effects: RandomEffects | None) -> str:
    """The outcome's plain regression; or the one that fits these random effects."""
    if effects is None:
        return next(iter(outcome.methods))
    simplest, *others = (name for name, method in outcome.methods.items() if method.integrates_effects)
    if not (effects.is_one_intercept or others):
        nearest = RandomEffects(effects.groups[:1], Formula(())).text
        raise InputError(
            f"A {outcome.kind} outcome can have one random effect, and not {effects.text}. The nearest is {nearest}."
        )
    return simplest if effects.is_one_intercept else others[0]


def refined(contenders: list[Contender], learning: Learning, outcome: Outcome) -> list[Contender]:
    """With the regressions' terms selected and their coefficients shrunk, where that is asked for."""
    default = next(iter(outcome.methods.values()))
    mixed = next(method for method in outcome.methods.values() if method.integrates_effects)
    assert isinstance(default, Unpenalised)
    assert isinstance(mixed, Unpenalised)

    def refine(learner: Learner, specification: Specification) -> Learner:
        if not isinstance(learner, Regression | PenalisedRegression):
            return learner
        fitter = (
            learner.method if isinstance(learner, Regression) else mixed if specification.levels else default
        ).fitter
        if learning.shrink and specification.slopes:
            raise InputError(
                f"{option('shrink')} cannot scale random slopes. Use the model ridge, which keeps them."
            )
        if learning.shrink and (outcome.competing_events or specification.formula.of_follow_up):
            raise InputError(
                f"{option('shrink')} scales one linear predictor, and competing events, strata() and after() need "
                "more. Use the model ridge."
            )
        chosen = (
            Selected(learner, learning.select)
            if learning.select and isinstance(learner, Regression)
            else learner
        )
        return Shrunk(chosen, fitter) if learning.shrink else chosen

    learners = [each.learner for each in contenders]
    if learning.select and not any(isinstance(each, Regression) for each in learners):
        raise InputError(f"{option('select')} is for regressions without a penalty, and this run has none.")
    if learning.shrink and not any(isinstance(each, Regression | PenalisedRegression) for each in learners):
        raise InputError(f"{option('shrink')} is for sitefold's regressions, and this run has none.")
    return [replace(each, learner=refine(each.learner, each.specification)) for each in contenders]


def wrapped(
    candidates: list[Contender], existing: list[Contender], learning: Learning, outcome: Outcome
) -> list[Contender]:
    """With the oversampled ones and the choice among them in front, where those are asked for."""
    asked, others = candidates, []
    if learning.oversample:
        if not outcome.can_oversample:
            raise InputError(
                f"{option('oversample')} is for a binary outcome, and this one is {outcome.kind}."
            )
        if outcome.weight is not None:
            raise InputError(
                f"{option('oversample')} would undo what {option('weights')} are for. Leave one out."
            )
        others = candidates
        asked = [
            replace(
                each, name=f"{each.name}+oversample", learner=Oversampled(each.learner), oversamples=each.name
            )
            for each in candidates
        ]
    asked = asked + existing
    if not learning.choose_best:
        return asked + others
    if len(asked) < 2:
        raise InputError(f"{option('choose_best')} needs two or more models to choose from.")
    if any(each.name == "best" for each in asked):
        raise InputError(f"{option('choose_best')} adds a model called 'best'. Give yours another name.")
    return [Contender("best", asked[0].specification, Best(asked), "best"), *asked, *others]


def _look_up(name: str, outcome: Outcome) -> Method:
    if name in outcome.methods:
        return outcome.methods[name]
    if kinds := [kind for kind, other in KINDS.items() if name in other.methods]:
        raise InputError(
            f"The model {name} is for {listed(kinds)} outcomes, but this outcome is {outcome.kind}. "
            f"Choose from {listed(outcome.methods, most=99)}."
        )
    raise InputError(
        f"There is no model {name!r}. {choices(name, outcome.methods)} An estimator of your own is given in Python."
    )
