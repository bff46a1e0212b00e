"""What a scikit-learn estimator is handed."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import groupby
from typing import Any, Self

import numpy as np
import pandas as pd

from sitefold.arrays import Floats
from sitefold.columns.block import stacked
from sitefold.features.encoding import Encoding
from sitefold.features.formula import Formula, Term
from sitefold.features.formula_terms import Column
from sitefold.learners.scikit import abilities
from sitefold.learners.scikit.boosters import is_outside_booster
from sitefold.learners.scikit.parts import kinds, parts
from sitefold.study.rows import Predictors

MISSING = "(missing)"
_ILLEGAL = re.compile(r'[][<>{}:,"]')  # in a name, to XGBoost or LightGBM


@dataclass(frozen=True)
class Inputs:
    """Gaps and categories are left to an estimator that takes them, or has a step for them."""

    named: bool = False
    keeps_gaps: bool = False
    keeps_text: bool = False
    dtypes: tuple[tuple[str, str], ...] = ()  # of the categories that are not plain text
    as_they_are: bool = False
    """The model itself takes them. A gap then stays one in any term, and an unknown category becomes one."""
    encodes_gaps: bool = False  # of categories alone
    dtype: str | None = None  # of categories that `dtypes` does not name
    most_levels: int | None = None  # A category with more becomes indicators.
    strings: tuple[str | int, ...] | None = None
    """For CatBoost, which takes no gap among categories, and these further columns as categories only in text."""
    renames: str = ""  # "all" names, or only the "made" ones

    @classmethod
    def suiting(cls, estimator: Any, dtypes: Mapping[str, str], impute: str | None) -> Self:
        every, direct = list(parts(estimator)), abilities.fed_directly(estimator)
        native, free = all(map(abilities.takes_categories, direct)), impute not in ("simple", "iterative")
        own_gaps = free and abilities.takes_gaps(estimator)
        selects = any("ColumnTransformer" in kinds(part) for part in every)
        catboosts = [each.get_params().get("cat_features") for each in direct if "CatBoost" in kinds(each)]
        wants_category = any(map(abilities.takes_categories, every)) or _selects_category(every)
        limits = [
            getattr(each, "max_bins", 255)
            for each in direct
            if native and hasattr(each, "categorical_features")
        ]
        return cls(
            named=any(_uses_names(part) for part in every),
            keeps_gaps=own_gaps or impute == "none" or abilities.has_imputer(estimator),
            keeps_text=native or abilities.has_encoder(estimator),
            dtypes=() if native else tuple(dtypes.items()),
            as_they_are=own_gaps,
            encodes_gaps=free and abilities.encodes_gaps(estimator),
            dtype="category" if wants_category else None,
            most_levels=min(limits, default=None),
            strings=tuple(each for some in catboosts if some is not None for each in some)
            if catboosts and native
            else None,
            renames=("made" if selects else "all")
            * any(kinds(part) & {"XGBModel", "LGBMModel"} for part in every),
        )

    def leaves_unknown(self, name: str, encoding: Encoding) -> bool:
        """Whether a category that training lacked is handed over as a gap."""
        return self.as_they_are and name not in encoding.pooled and self.is_whole(name, encoding)

    def is_whole(self, name: str, encoding: Encoding) -> bool:
        """Whether a category is one column."""
        return self.keeps_text and len(encoding.levels[name]) <= (self.most_levels or np.inf)

    def build(self, encoding: Encoding, predictors: Predictors) -> Floats | pd.DataFrame:
        if not (self.named or self.keeps_gaps or self.keeps_text):
            return encoding.matrix(predictors)
        pieces = list(self._pieces(encoding, predictors))
        frame = pieces[0] if len(pieces) == 1 else pd.concat(pieces, axis=1)
        for name in self.strings or ():
            name = frame.columns[name] if not isinstance(name, str) and name < frame.shape[1] else name
            if name in frame and frame[name].dtype.kind == "f":
                frame[name] = frame[name].map("{:.15g}".format).where(frame[name].notna(), MISSING)
        if self.renames:
            own = set(encoding.parsed.columns) if self.renames == "made" else ()
            frame.columns = pd.Index(_legal(list(frame.columns), own))
        return frame

    def _pieces(self, encoding: Encoding, predictors: Predictors) -> Iterator[pd.DataFrame]:
        terms = zip(encoding.parsed.terms, encoding.numeric, strict=True)
        for is_plain, run in groupby(terms, lambda each: each[1] is not None):
            if not is_plain:
                yield pd.DataFrame(
                    {
                        name: x
                        for term, _ in run
                        for name, x in self._columns(term, encoding, predictors).items()
                    }
                )
                continue
            names = [str(name) for _, name in run]
            lines = (
                stacked(predictors.numbers, names)
                if self.keeps_gaps
                else encoding.filled_lines(names, predictors)
            )
            yield pd.DataFrame(lines.T, columns=names, copy=False)

    def _columns(self, term: Term, encoding: Encoding, predictors: Predictors) -> dict[str, Any]:
        bare = term[0].expression if len(term) == 1 and term[0].transform in (None, "C") else None
        name = bare.name if isinstance(bare, Column) else None
        if name and encoding.category(term[0]) and self.is_whole(name, encoding):
            return {name: self._category(name, encoding, predictors)}
        made = dict(zip(encoding.term_names(term), encoding.columns(term, predictors), strict=True))
        if not (self.as_they_are or (name and self.keeps_gaps)):
            return made
        gaps = reduce(np.logical_or, map(predictors.missing, Formula((term,)).columns))
        return {label: np.where(gaps, np.nan, values) for label, values in made.items()}

    def _category(self, name: str, encoding: Encoding, predictors: Predictors) -> pd.Series:
        codes, levels, column = (
            encoding.codes(name, predictors),
            list(encoding.levels[name]),
            predictors.categories[name],
        )
        if self.leaves_unknown(name, encoding):
            known = np.array([*(level in encoding.level_codes[name] for level in column.levels), False])
            codes = np.where(known[column.codes], codes, -1)
        if self.keeps_gaps or self.encodes_gaps:
            codes = np.where(column.missing, -1, codes)
        if self.strings is not None:
            codes, levels = (
                np.where(codes < 0, len(levels), codes),
                [*levels, MISSING + "." * (MISSING in levels)],
            )
        values = pd.Series(pd.Categorical.from_codes(codes, pd.Index(levels)))
        dtype = dict(self.dtypes).get(name, self.dtype)
        return values if dtype == "category" else values.astype(object if dtype == "object" else "str")


def _uses_names(part: Any) -> bool:
    foreign = not type(part).__module__.startswith(("sklearn.", "imblearn."))
    by_name = isinstance(getattr(part, "monotonic_cst", None), dict)
    return (
        by_name
        or is_outside_booster(part)
        or (hasattr(part, "transform") and (foreign or "FunctionTransformer" in kinds(part)))
    )


def _selects_category(every: list[Any]) -> bool:
    """Whether a ColumnTransformer finds the categories by that dtype, which columns from a file do not have."""
    wanted = " ".join(
        str(getattr(columns, "dtype_include", ""))
        for part in every
        for *_, columns in getattr(part, "transformers", ())
    )
    return "category" in wanted.lower()


def _legal(names: list[str], kept: Any) -> list[str]:
    taken, legal = set(names), []
    for name in names:
        if name not in kept and _ILLEGAL.search(name):
            name = _ILLEGAL.sub("_", name).rstrip("_")
            while name in taken:
                name += "_"
            taken.add(name)
        legal.append(name)
    return legal
