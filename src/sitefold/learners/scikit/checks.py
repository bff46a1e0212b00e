"""Refusing, before any fit, an estimator that could not do what was meant."""

from collections.abc import Mapping, Sequence
from typing import Any

from sitefold.errors import InputError, listed
from sitefold.features.encoding import Encoding
from sitefold.learners.scikit.abilities import has_encoder
from sitefold.learners.scikit.parts import kinds, last_step, parts
from sitefold.outcomes.outcome import Outcome

_BY_PLACE = ("monotone_constraints", "monotonic_cst", "feature_weights", "feature_contri")


def check_suits(estimator: Any, outcome: Outcome) -> None:
    last = last_step(estimator)[1]
    searched = last_step(last.estimator)[1] if "BaseSearchCV" in kinds(last) else last
    suits = any(
        hasattr(part, name) for part in (estimator, last, searched) for name in outcome.estimator_methods
    )
    if not suits or any(hasattr(estimator, name) for name in outcome.foreign_methods):
        raise InputError(
            f"{type(last).__name__} does not suit a {outcome.kind} outcome, which needs an estimator for that kind "
            f"of outcome with the method {outcome.estimator_methods[0]}. Choose another estimator."
        )


def check_constraints(estimator: Any, spread: Sequence[str], encoding: Encoding) -> None:
    """Settings that go by a column's place would fall on the indicators of these categories."""
    for part in parts(estimator) if spread and not has_encoder(estimator) else ():
        for name, value in part.get_params(deep=False).items():
            if (
                name in _BY_PLACE
                and value is not None
                and not isinstance(value, Mapping)
                and (isinstance(value, str) or len(value) != encoding.starts[-1])
            ):
                raise InputError(
                    f"{type(part).__name__} has {name} by the columns' places, but here it cannot take categories, and "
                    f"{listed(map(repr, spread))} would become several columns. Give one for each of "
                    f"{listed(encoding.names(), most=12)}; or encode the categories in a ColumnTransformer."
                )
