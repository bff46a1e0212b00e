"""A regression as clinicians read it: the effect of each predictor as a whole, whatever terms it has."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from sitefold.arrays import Floats, Ints
from sitefold.columns.block import selected
from sitefold.columns.labels import Categories
from sitefold.deploy.disclosure import InnerRange, inner_ranges
from sitefold.features.encoding import Encoding
from sitefold.features.formula import Formula
from sitefold.learners.regressions import TrainedRegression
from sitefold.models.fit import LEVEL, Fit
from sitefold.study.rows import MOST_DESCRIBED, Predictors

_POINTS, _MOST_CURVES = 41, 24
_LIMITS = ["estimate", "lower", "upper"]


def effect_tables(trained: TrainedRegression, people: Ints, min_cell: int) -> dict[str, pd.DataFrame]:
    """`effects` sets each category against the reference, and a number's upper quartile against its lower one.

    `effect_curves` sets a number's values against its median. Both hold ratios where the model gives risks.
    """
    encoding, fit = trained.frame.preparation.encoding, trained.reported
    predictors, rows, curves = trained.frame.training.rows.predictors, list[Any](), list[Any]()
    if fit.covariance is None and np.count_nonzero(fit.coef) > MOST_DESCRIBED:
        return {}
    contrasts = _Contrasts(encoding, fit, trained.predictor.outcome.family.gives_risks)
    used = contrasts.used()
    shown = inner_ranges(
        selected(predictors.numbers, [name for name in used if name in encoding.medians]), people, min_cell
    )
    for name in used:
        if name in encoding.levels:
            levels = _reference_first(encoding, name)
            for after, found in contrasts.between(name, Categories(np.arange(len(levels)), levels)):
                rows += [
                    (name, level, levels[0], after, *each)
                    for level, each in zip(levels[1:], found, strict=True)
                ]
        elif name in shown and (probe := _probe(predictors.numbers[name], shown[name])) is not None:
            (low, high), line = probe
            rows += [
                (name, f"{high:.10g}", f"{low:.10g}", after, *found[0])
                for after, found in contrasts.between(name, np.array([low, high]))
            ]
            for after, found in (
                contrasts.between(name, line) if len(line) and name in used[:_MOST_CURVES] else ()
            ):
                curves += [
                    (name, x, line[0], after, *each) for x, each in zip(line[1:].tolist(), found, strict=True)
                ]
    columns = ["predictor", "value", "reference", "after", *_LIMITS]
    tables = {"effects": rows, "effect_curves": curves}
    return {name: pd.DataFrame(found, columns=columns) for name, found in tables.items() if found}


@dataclass(frozen=True)
class _Contrasts:
    encoding: Encoding
    fit: Fit
    ratios: bool

    def used(self) -> list[str]:
        """Those with an estimated coefficient; none, if they are too many to read."""
        encoding, coef = self.encoding, self.fit.coef.copy()
        coef[[*encoding.offsets, *encoding.strata]] = 0
        terms = np.unique(np.searchsorted(encoding.starts, np.flatnonzero(coef), "right") - 1).tolist()
        names = (
            Formula(tuple(encoding.parsed.terms[j] for j in terms)).columns
            if len(terms) <= 5 * MOST_DESCRIBED
            else []
        )
        return [name for name in names if (name in encoding.levels) != (name in encoding.medians)] * (
            len(names) <= MOST_DESCRIBED
        )

    def between(self, name: str, values: Floats | Categories) -> Iterator[tuple[float, list[list[float]]]]:
        """Each later value against the first, with the other predictors typical, for each period of after()."""
        encoding, count = self.encoding, len(values.codes if isinstance(values, Categories) else values)
        terms = encoding.parsed.terms_of([name])
        probe = _typical(encoding, Formula(tuple(terms)).columns, count, {name: values})
        places = np.array([j for term in terms for j in encoding.spans[term]])
        lines = np.array(
            [np.broadcast_to(each, count) for term in terms for each in encoding.unchecked(term, probe)]
        )
        later = dict(encoding.later)
        starts = np.array([later.get(j, 0.0) for j in places.tolist()])
        for after in np.unique(np.append(starts, 0)).tolist():
            acting = starts <= after
            yield after, self._estimates(places[acting], (lines[:, 1:] - lines[:, :1])[acting].T).tolist()

    def _estimates(self, places: Ints, differences: Floats) -> Floats:
        """An interval has the fewest degrees of freedom among the coefficients that it rests on."""
        fit, own = self.fit, places + 1
        estimate, half_width = differences @ fit.coef[places], np.full(len(differences), np.nan)
        if fit.covariance is not None:
            degrees = np.full(len(own), np.inf) if fit.degrees is None else fit.degrees[own]
            factors = (
                stdtrit(degrees, (1 + LEVEL) / 2) * np.broadcast_to(fit.widening, len(fit.covariance))[own]
            )
            variance = np.vecdot(differences @ np.nan_to_num(fit.covariance[np.ix_(own, own)]), differences)
            half_width = np.sqrt(variance.clip(0)) * np.where(differences != 0, factors, 0).max(
                axis=1, initial=0
            )
        found = np.column_stack([estimate, estimate - half_width, estimate + half_width])
        found[~differences[:, ~np.isin(places, fit.aliased)].any(axis=1) & differences.any(axis=1)] = np.nan
        return np.exp(found.clip(max=700)) if self.ratios else found


def _typical(encoding: Encoding, names: Sequence[str], count: int, given: Mapping[str, Any]) -> Predictors:
    numbers = {
        name: given.get(name, np.full(count, encoding.medians[name]))
        for name in names
        if name in encoding.medians
    }
    categories = {
        name: given.get(name, Categories(np.zeros(count, np.intp), (encoding.most_common[name],)))
        for name in names
        if name in encoding.levels
    }
    return Predictors(numbers, categories, np.arange(count))


def _reference_first(encoding: Encoding, name: str) -> tuple[str, ...]:
    chosen = [
        dict(factor.settings).get("reference")
        for factor in encoding.parsed.derived_factors
        if encoding.category(factor) == name
    ]
    return tuple(sorted(encoding.levels[name], key=lambda level: level not in chosen))


def _probe(values: Floats, shown: InnerRange) -> tuple[tuple[float, float], Floats] | None:
    """The two values to compare; and, unless there are no others, the median followed by the points of a curve.

    All are round, and lie within the range that may be shown.
    """
    if shown.ends[0] >= shown.ends[1]:
        return None
    seen = values[~np.isnan(values)]
    low, lower, median, upper, high = (
        np.quantile(seen, [0.01, 0.25, 0.5, 0.75, 0.99], method="inverted_cdf").clip(*shown.ends).tolist()
    )
    low, high = (low, high) if low < high else shown.ends
    if not ((seen > low) & (seen < high)).any():
        return (low, high), np.empty(0)
    lower, upper = (lower, upper) if lower < upper else (low, high)
    digits = 1 - math.floor(math.log10(upper - lower))
    lower, median, upper = np.clip(np.round([lower, median, upper], digits), *shown.ends).tolist()
    low, high = np.clip(np.round([low, high], digits), *shown.ends).tolist()
    return (lower, upper), np.append(median, np.linspace(low, high, _POINTS))
