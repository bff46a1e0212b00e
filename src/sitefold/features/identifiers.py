"""Refusing predictors that identify patients, or that would name a few of them in a shared file."""

import re
from collections.abc import Collection
from itertools import chain, compress

import numpy as np
import pandas as pd

from sitefold.arrays import Floats, Ints
from sitefold.columns.block import in_blocks
from sitefold.columns.labels import Categories
from sitefold.errors import InputError, counted, option
from sitefold.features.formula import Formula
from sitefold.features.formula_terms import IsLevel, leaves, quoted
from sitefold.features.levels import count_levels
from sitefold.headcount import Headcount
from sitefold.study.rows import Predictors

# With fewer values, an id cannot be told from a category. Rare categories go unnamed in any case.
_FEWEST_VALUES = 10
_MANY_VALUES = 20
_GLIMPSE, _GLANCE = 4, 1000
_PERSON = r"(patient|pat|pt|subject|subj|usubj|person|participant|record|case|chart|nhs)"
_PERSONAL_NAME = re.compile(
    rf"{_PERSON}(id|no|nr|num|number|name)|patient|subject|p?id|mrn|ssn|(sur|first|last|full)?name"
    r"|患者(id|番号|名)|氏名"
)
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|no|nr|number|key|mrn)\d*$)|[a-z]I[dD]$")


def check_identifiers(
    formula: Formula, predictors: Predictors, headcount: Headcount, swept_in: Collection[str] = ()
) -> None:
    """`swept_in` are the columns that only a `.` brought in. Numbers that the user named get more trust."""
    patient = headcount.patient
    for name, column in predictors.categories.items():
        if _identifies(name, column, headcount):
            people = counted(len(predictors), "row")
            if patient is not None:
                people = counted(int(patient.max()) + 1, "patient")
            found = f"has {counted(len(column.levels), 'category', 'categories')} for {people}"
            raise _refusal(name, f"{found}, like an id or free text", "merge its categories", patient)
    swept = set(swept_in)
    whole = (
        compress(names, ~(cells[:, :_GLIMPSE] % 1 > 0).any(axis=1))
        for names, cells in in_blocks(predictors.numbers)
    )
    for name in chain(*whole):
        if _numbers_patients(name, predictors.numbers[name], patient, name in swept):
            remedy = "rename it" if _is_personal(name) else "name it in the formula"
            found = "holds whole numbers that tell patients apart, like an id"
            raise _refusal(name, found, f"{remedy} if it is a measurement", patient)
    _check_named_levels(formula, predictors, headcount)


def check_grouping(name: str, headcount: Headcount) -> None:
    """A column with random effects must not be the patient id in disguise."""
    if headcount.patient is None and _is_personal(name):
        raise InputError(
            f"{name!r} has a random effect and looks like a patient id. Give it as {option('patient')}, so that the "
            "folds respect it and no file names a patient; or rename it."
        )


def _refusal(name: str, found: str, remedy: str, patient: Ints | None) -> InputError:
    declare = f" If it is the patient id, give it as {option('patient')}." * (patient is None)
    return InputError(
        f"Predictor {name!r} {found}. Remove it from the formula (after a '.', write '- {quoted(name)}'), "
        f"or {remedy}.{declare}"
    )


def _is_personal(name: str) -> bool:
    return bool(_PERSONAL_NAME.fullmatch(re.sub(r"[\W_]", "", name.casefold())))


def _identifies(name: str, column: Categories, headcount: Headcount) -> bool:
    levels = len(column.levels)
    if levels < _FEWEST_VALUES:
        return False
    # Without declared patients, only its name tells an id with repeated rows from a category.
    if headcount.patient is None and _is_personal(name):
        return True
    shared = Headcount(3, headcount.patient).enough(column.codes, count_levels(column.codes, levels))
    if shared.mean() > 0.75:
        return False
    patients = headcount.patients(column.codes, levels)
    alone = np.count_nonzero(patients == 1)
    return bool(patients.mean() < 2 or (alone >= _MANY_VALUES and alone > 0.9 * levels))


def _numbers_patients(name: str, values: Floats, patient: Ints | None, swept_in: bool) -> bool:
    personal = _is_personal(name)
    if not (personal or swept_in) or (values[:_GLANCE] % 1 > 0).any():
        return False
    seen = ~np.isnan(values)
    codes, distinct = pd.factorize(values[seen])
    if len(distinct) < _MANY_VALUES or (distinct % 1 > 0).any():
        return False
    if patient is None:
        if personal:
            return True
        one_each = len(distinct) == len(codes)
    else:
        one_each = Headcount(1, patient[seen]).patients(codes, len(distinct)).max() == 1
    low, high = distinct.min(), distinct.max()
    # A measurement would have ties in so narrow a range, and would seldom keep to one number of digits.
    serial = high - low < len(distinct) ** 2 / 20 or high - low < 2 * len(distinct)
    fixed_width = low >= 1e5 and len(f"{low:.0f}") == len(f"{high:.0f}")
    return bool(one_each and (personal or serial or fixed_width or _ID_NAME.search(name)))


def _check_named_levels(formula: Formula, predictors: Predictors, headcount: Headcount) -> None:
    for factor in formula.derived_factors:
        for leaf in leaves(factor.expression):
            level = leaf.level if isinstance(leaf, IsLevel) else dict(factor.settings).get("reference")
            if level is None:
                continue
            column = predictors.categories[leaf.name]
            enough = headcount.enough(column.codes, count_levels(column.codes, len(column.levels)))
            if not enough[column.levels.index(level)]:
                raise InputError(
                    f"The term {factor.label} names a category that fewer than {headcount.min_cell} patients "
                    f"have, and the formula goes into the report. Name another, or lower {option('min_cell')}."
                )
