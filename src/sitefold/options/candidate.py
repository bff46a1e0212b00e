"""A model with predictors of its own."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any


@dataclass(frozen=True)
class Candidate:
    """One entry of `model={...}`. All entries are validated on the same folds and rows.

    Parameters
    ----------
    predictors
        A formula, or a list of columns.
    model
        A model's name, or a scikit-learn estimator. The default is the outcome's plain regression.
    tune
        Settings to try for this model alone.

    Examples
    --------
    >>> models = {"core": sf.Candidate("age"), "more": sf.Candidate("age + gender", model="firth")}
    >>> sf.validate(sf.Study(sf.demo_data(), outcome="positive"), model=models, folds=3).models
    ['core', 'more']
    """

    predictors: str | Sequence[str]
    _: KW_ONLY
    model: Any = None
    tune: Any = None
