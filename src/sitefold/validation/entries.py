"""From the formulas and models that a user gives to the contenders of a run, and their record in the plan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sitefold.errors import InputError, listed, option
from sitefold.features.formula import Formula, formula_name
from sitefold.features.formula_roles import outcome_text, study_formula, swept_in
from sitefold.features.random_effects import RandomEffects
from sitefold.learners.catalogue import default_model, named_models
from sitefold.options.candidate import Candidate
from sitefold.options.described import described
from sitefold.results.plan import Plan, holds_objects, written_grids
from sitefold.study.study import Study

TUNE = "tune="
_DRAWS = 20
Terms = str | Sequence[str]
Asked = Terms | Mapping[str, Terms] | None


class Entry(NamedTuple):
    """A formula with its models, by the names that results will use. `swept` are the columns that a `.` brought in."""

    formula: Formula
    swept: list[str]
    models: dict[str, Any]
    tune: Any
    effects: RandomEffects | None


class Entries(NamedTuple):
    """`order` has all the names. The first is the final model's."""

    entries: list[Entry]
    order: list[str]
    plan: Plan


def read_entries(study: Study, predictors: Asked, model: Any, tune: Any, plan: Plan) -> Entries:
    formulas, models = _named(predictors), named_models(model)
    tune = _drawn(tune, plan)
    own = {
        name: replace(each, tune=_drawn(each.tune, plan))
        for name, each in models.items()
        if isinstance(each, Candidate)
    }
    shared = {name: each for name, each in models.items() if name not in own}
    if (shared or tune) and not formulas:
        raise InputError(
            f"Give predictors for {listed(shared) or 'tune='}, or wrap each model in sf.Candidate."
        )
    if own and formulas and not shared and None in formulas:
        formulas = {}  # Each candidate has its own, so these would only add a model that nobody named.

    def entry(terms: Terms, title: str | None, models: dict[str, Any], tune: Any) -> Entry:
        """Without models, it has the formula's default."""
        formula, effects = study_formula(study, terms, plan.fold_column)
        study.check_available(formula.sources)
        default = default_model(study.outcome, effects)
        models = models or {default: default}
        if title is not None:
            models = {title if len(models) == 1 else f"{title}/{name}": each for name, each in models.items()}
        return Entry(formula, swept_in(formula, terms), models, tune, effects)

    entries = {key: entry(terms, key, shared, tune) for key, terms in formulas.items()}
    apart = {
        name: entry(c.predictors, name, {} if c.model is None else {name: c.model}, c.tune)
        for name, c in own.items()
    }
    if (
        not shared
        and len(defaults := {name for each in entries.values() for name in each.models.values()}) == 1
    ):
        shared = {name: name for name in defaults}
    order = [name for each in (*entries.values(), *apart.values()) for name in each.models]
    if twice := [name for name in order if order.count(name) > 1]:
        raise InputError(f"Two models are both called {twice[0]!r}. Rename one.")
    if None in formulas and own:
        order = list(models)

    def text(each: Entry) -> str:
        return f"{outcome_text(study)} ~ {each.formula.text}" + (
            f" + {each.effects.text}" if each.effects else ""
        )

    written = tuple(text(each) if key is None else f"{key}: {text(each)}" for key, each in entries.items())
    used = shared | {name: each.models[name] for name, each in apart.items()}
    grids = {TUNE: tune} | {f"{TUNE} of {name}": each.tune for name, each in apart.items()}
    objects = {
        name: described(grid) for name, grid in grids.items() if written_grids(grid) and holds_objects(grid)
    }
    plan = replace(
        plan,
        formula=written[0] if None in entries else written or None,
        model=[each if isinstance(each, str) else name for name, each in (models if own else shared).items()],
        candidates={name: _written(text(each), each.models[name], each.tune) for name, each in apart.items()},
        estimators={name: described(each) for name, each in used.items() if not isinstance(each, str)}
        | objects,
        tune=written_grids(tune),
    )
    return Entries([*entries.values(), *apart.values()], order, plan)


def _drawn(tune: Any, plan: Plan) -> Any:
    """With distributions, the settings that are drawn from them: the same for all folds, and so fit for the plan."""
    grids = [tune] if isinstance(tune, Mapping) else tune if isinstance(tune, list | tuple) else []
    random = any(
        hasattr(each, "rvs") for grid in grids if isinstance(grid, Mapping) for each in grid.values()
    )
    if not (random or (grids and plan.draws)):
        return tune
    from sitefold.learners.scikit.grids import drawn

    return drawn(grids, plan.draws or _DRAWS, plan.seed)


def _written(formula: str, model: Any, tune: Any) -> dict[str, Any]:
    return {"formula": formula, "tune": written_grids(tune)} | (
        {"model": model} if isinstance(model, str) else {}
    )


def _named(predictors: Asked) -> dict[str | None, Terms]:
    """A single formula may go without a name, which is None."""
    if predictors is None:
        return {}
    if isinstance(predictors, Mapping):
        pairs: list[tuple[str | None, Terms]] = [(str(name), terms) for name, terms in predictors.items()]
        if odd := [name for name, _ in pairs if formula_name(f"{name}: y ~ x")[0] != name]:
            raise InputError(
                f"{odd[0]!r} cannot name a formula. Start with a letter, and leave out : ~ ` and (."
            )
    elif isinstance(predictors, str):
        pairs = [formula_name(predictors)]
    elif len(predictors) and all(isinstance(each, str) and "~" in each for each in predictors):
        pairs = list(map(formula_name, predictors))
    else:
        pairs = [(None, predictors)]
    if len(pairs) > 1 and (len(dict(pairs)) < len(pairs) or None in dict(pairs)):
        raise InputError(
            f"Each {option('formula')} needs a name of its own where there are several, as in 'core: dead ~ age'."
        )
    return dict(pairs)
