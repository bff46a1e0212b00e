"""A formula held against the roles of a study's columns."""

import re
from collections.abc import Sequence

from sitefold.designs.order import ROW_NUMBERS
from sitefold.errors import InputError
from sitefold.features.encoder import check_cells
from sitefold.features.formula import Formula, of_columns, parse_formula, split_formula
from sitefold.features.formula_terms import quoted
from sitefold.features.random_effects import RandomEffects, split_effects
from sitefold.files.table import name_key
from sitefold.options.data import column_name
from sitefold.outcomes.reading import outcome_columns
from sitefold.study.study import Study


def outcome_text(study: Study) -> str:
    names = [quoted(name) for name in study.outcome_columns]
    return names[0] if len(names) == 1 else f"Surv({', '.join(names)})"


def swept_in(formula: Formula, predictors: str | Sequence[str]) -> list[str]:
    """The columns that are in the formula only because of a `.`."""
    if not isinstance(predictors, str) or not re.search(r"(?<!\w)\.(?!\w)", predictors):
        return []
    written = name_key(predictors)
    return [
        name
        for name in formula.sources
        if (key := name_key(name)) not in written or not re.search(rf"(?<!\w){re.escape(key)}(?!\w)", written)
    ]


def study_formula(
    study: Study, predictors: str | Sequence[str], fold_column: str | None
) -> tuple[Formula, RandomEffects | None]:
    """From a formula or a list of columns. A `.` stands for the columns that have no role."""
    table, roles = study.table, study.roles
    outcomes = [table.find(name) for name in study.outcome_columns]
    outcome, right = split_formula(predictors) if isinstance(predictors, str) else (None, "1")
    if outcome is not None and [table.find(name) for name in outcome_columns(outcome, table)] != outcomes:
        raise InputError(
            f"The formula predicts {outcome!r}, but the study's outcome is {study.outcome_name!r}. "
            "Make them agree, or leave out the formula's left-hand side."
        )
    times = [roles.time, roles.label_time and roles.label_time.removeprefix("+"), *roles.available.values()]
    right, effects = split_effects(right, table)
    others = [
        roles.site,
        roles.patient,
        roles.weights,
        fold_column,
        *times,
        *(effects.groups if effects else ()),
    ]
    used = {*outcomes, *(table.find(name) for name in others if name and name in table)}
    # In a file sorted by outcome, its row numbers would give the outcome away.
    spare = [name for name in table.columns if name not in used and not ROW_NUMBERS.fullmatch(name)]
    if isinstance(predictors, str):
        formula = parse_formula(right, table, spare)
    else:
        formula = of_columns(tuple(each for name in predictors for each in table.elements(column_name(name))))
    check_cells(study.n, len(formula.terms))
    if times[1] and times[1] in table and times[1] != roles.time and table.find(times[1]) in formula.sources:
        raise InputError(
            f"{times[1]!r} says when the outcome became known, so it cannot be a predictor. Leave it out."
        )
    if effects is not None:
        effects.check_against(formula)
    return formula, effects
