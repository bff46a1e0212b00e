"""What a scikit-learn estimator is handed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from sitefold.arrays import Floats
from sitefold.features.encoding import Encoding
from sitefold.features.formula_terms import Column
from sitefold.study.rows import Predictors

_READS_TEXT = ("ColumnTransformer", "OneHotEncoder", "OrdinalEncoder", "TargetEncoder")


def parts(estimator: Any) -> Iterator[Any]:
    yield estimator
    yield from (part for part in estimator.get_params(deep=True).values() if hasattr(part, "get_params"))


def last_step(estimator: Any) -> tuple[str, Any]:
    """The step that predicts, and the prefix of its parameters."""
    if not isinstance(estimator, Pipeline):
        return "", estimator
    name, step = estimator.steps[-1]
    prefix, last = last_step(step)
    return f"{name}__{prefix}", last


@dataclass(frozen=True)
class Inputs:
    """What an estimator is handed. Gaps and categories are left to a pipeline that has a step for them."""

    named: bool = False
    keeps_gaps: bool = False
    keeps_text: bool = False
    dtypes: tuple[tuple[str, str], ...] = ()  # of the categories that are not plain text

    @classmethod
    def suiting(cls, estimator: Any, dtypes: Mapping[str, str]) -> Inputs:
        steps = [type(part) for part in parts(estimator)]
        return cls(
            named=any(hasattr(step, "transform") and _may_use_names(step) for step in steps),
            keeps_gaps=any("Imputer" in step.__name__ for step in steps),
            keeps_text=any(map(_reads_text, parts(estimator))),
            dtypes=tuple(dtypes.items()),
        )

    def build(self, encoding: Encoding, predictors: Predictors) -> Floats | pd.DataFrame:
        if not (self.named or self.keeps_gaps or self.keeps_text):
            return encoding.matrix(predictors)
        columns: dict[str, Any] = {}
        for term in encoding.parsed.terms:
            bare = term[0].expression if len(term) == 1 and term[0].transform in (None, "C") else None
            name = bare.name if isinstance(bare, Column) else None
            if name and self.keeps_text and encoding.category(term[0]):
                made = {name: np.array(encoding.levels[name], dtype=object)[encoding.codes(name, predictors)]}
            else:
                made = dict(zip(encoding.term_names(term), encoding.columns(term, predictors), strict=True))
            if name and self.keeps_gaps:
                made = {
                    label: np.where(predictors.missing(name), np.nan, values)
                    for label, values in made.items()
                }
            columns |= made
        frame = pd.DataFrame(columns)
        for name, dtype in self.dtypes:
            if self.keeps_text and name in frame and name in encoding.levels:
                levels = pd.CategoricalDtype(list(encoding.levels[name]))
                frame[name] = frame[name].astype(levels if dtype == "category" else object)
        return frame


def _reads_text(part: Any) -> bool:
    told_which = pd.api.types.is_list_like(getattr(part, "categorical_features", None))
    return told_which or type(part).__name__ in _READS_TEXT


def _may_use_names(step: type) -> bool:
    return step.__name__ == "FunctionTransformer" or not step.__module__.startswith(("sklearn.", "imblearn."))
