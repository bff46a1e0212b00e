"""A column as a few bands: its categories, or ranges of its numbers. Imputation draws a band, then a value in it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from sitefold.arrays import Bools, Floats, Ints
from sitefold.columns.labels import Categories
from sitefold.features.encoding import Encoding
from sitefold.headcount import Headcount
from sitefold.imputation.kernels import Codes
from sitefold.study.rows import Predictors

MOST_BANDS = 32
MOST_NAMED = 8
"""The commonest categories of a column, which alone predict other columns and are predicted from them."""
_FEWEST_ROWS = 5
_FARTHEST_SCORE = 3.3


@dataclass(frozen=True)
class Bands:
    """`values` stand for the bands of a number, and `labels` for those of a category; a column can have both.

    Categories that are not `ordered` come commonest first. Each band holds enough patients to be saved.
    """

    name: str
    values: tuple[float, ...]
    labels: tuple[str, ...]
    shares: tuple[float, ...]
    ordered: bool

    def __len__(self) -> int:
        return len(self.shares)

    @cached_property
    def scores(self) -> Floats:
        """What each band (across) is as an input for other columns: a normal score, or indicators. All have mean 0."""
        shares = np.array(self.shares)
        if not self.ordered or len(self) == 1:
            return np.asarray((np.eye(len(self)) - shares[:, None])[1 : MOST_NAMED + 1])
        density = np.exp(-(ndtri(np.cumsum(shares)[:-1]) ** 2) / 2) / np.sqrt(2 * np.pi)
        return np.asarray(-np.diff(density, prepend=0, append=0)[None] / shares)

    def of(self, predictors: Predictors, encoding: Encoding) -> Codes:
        """Each row's band, or for a number the nearest; -1 in a gap."""
        if self.labels:
            place = np.array([*map(self.labels.index, encoding.levels[self.name])])
            found = place[encoding.codes(self.name, predictors)]
        else:
            values = np.array(self.values)
            found = np.searchsorted(values[1:] / 2 + values[:-1] / 2, predictors.numbers[self.name])
        return np.where(predictors.missing(self.name), -1, found).astype(np.int16)

    def inputs(self, predictors: Predictors, encoding: Encoding) -> Floats:
        """`scores` for these rows, smooth in a number, and 0 in a gap."""
        if self.labels or len(self) == 1:
            return self.inputs_of(self.of(predictors, encoding))
        return np.array(
            [np.nan_to_num(np.interp(predictors.numbers[self.name], self.values, self.scores[0]))]
        )

    def inputs_of(self, band: Codes) -> Floats:
        return np.column_stack([self.scores, np.zeros(len(self.scores))]).take(band, axis=1)

    def put(self, predictors: Predictors, band: Ints) -> Predictors:
        """With these bands in the column, but where they are -1. They may have any shape that broadcasts."""
        name, numbers, categories = self.name, dict(predictors.numbers), dict(predictors.categories)
        everywhere = band.min(initial=0) >= 0
        if self.values:
            values = np.array(self.values)[band]
            numbers[name] = values if everywhere else np.where(band < 0, numbers[name], values)
        if self.labels:
            own = categories[name]
            codes = band + len(own.levels)
            codes = codes if everywhere else np.where(band < 0, own.codes, codes)
            categories[name] = Categories(codes, (*own.levels, *self.labels))
        return replace(predictors, numbers=numbers, categories=categories, encoded=None)

    def each(self, predictors: Predictors) -> Predictors:
        """With every band in turn, along a first axis."""
        return self.put(predictors, np.arange(len(self))[:, None])


class Banded(NamedTuple):
    """`band` has each row's, or -1 in a gap."""

    bands: Bands
    band: Codes


def learn_bands(
    name: str, predictors: Predictors, teach: Bools, encoding: Encoding, headcount: Headcount
) -> Banded | None:
    """From the rows that `teach`, whose encoding and headcount these are. None if they have no value."""
    missing = predictors.missing(name)
    if not (seen := teach & ~missing).any():
        return None
    numbers = predictors.numbers.get(name)
    if (column := predictors.categories.get(name)) is None:
        assert numbers is not None
        ranked = np.sort(numbers[seen])
        ends = _ends(ranked, max(headcount.fewest_rows, _FEWEST_ROWS))
        band, labels, ordered = np.searchsorted(ranked[ends[:-1] - 1], numbers), tuple[str, ...](), True
        values = [_typical(part, headcount.fewest_rows) for part in np.split(ranked, ends[:-1])]
    else:
        band, levels = encoding.codes(name, predictors), encoding.levels[name]
        counts = np.bincount(band[seen], minlength=len(levels))
        ordered = len(levels) <= 2 or (column.ordered and name not in encoding.pooled)
        order = np.arange(len(levels)) if ordered else np.argsort(-counts, kind="stable")
        band, labels = np.argsort(order)[band], tuple(levels[j] for j in order)
        kept = [] if numbers is None else range(len(levels))
        values = [
            _typical(np.sort(np.asarray(numbers)[seen & (band == j)]), headcount.fewest_rows) for j in kept
        ]
    if len(values) == 1:
        values = [encoding.medians[name]]
    shares = np.bincount(band[seen]) / np.count_nonzero(seen)
    return Banded(
        Bands(name, tuple(values), labels, tuple(shares.tolist()), ordered),
        np.where(missing, -1, band).astype(np.int16),
    )


def _ends(ranked: Floats, least: int) -> Ints:
    """Where each band ends. They are evenly spaced in normal scores, so the tails are cut finely."""
    count = len(ranked)
    ends = np.flatnonzero(ranked[1:] != ranked[:-1]) + 1
    if len(ends) >= MOST_BANDS:
        reach = min(-ndtri(min(least / count, 0.5)), _FARTHEST_SCORE)
        places = np.round(ndtr(np.linspace(-reach, reach, MOST_BANDS - 1)) * count)
        ends = np.unique(ends[np.minimum(np.searchsorted(ends, places), len(ends) - 1)])
    kept = [0]
    for end in ends.tolist():
        if end - kept[-1] >= least <= count - end:
            kept.append(end)
    return np.array([*kept[1:], count])


def _typical(ranked: Floats, least: int) -> float:
    """The value that most of a band has, which keeps a code exact; or else its mean."""
    middle = ranked[len(ranked) // 2]
    shared = np.count_nonzero(ranked == middle)
    return float(middle if shared >= max(least, len(ranked) / 2) else ranked.mean())
