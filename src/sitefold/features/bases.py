"""Splines and other transforms whose constants are learnt from the training rows and then frozen."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.errors import InputError
from sitefold.features.arithmetic import Arithmetic
from sitefold.features.formula_terms import Factor
from sitefold.models.splines import knot_shares, restricted_cubic

MAX_KNOTS = 30
MAX_DEGREE = 10


class RankedColumn:
    """A column's observed values, ranked once, so that leaving rows out needs no new sort."""

    def __init__(self, values: Floats) -> None:
        self.values = values

    @cached_property
    def _ranked(self) -> tuple[Floats, Ints]:
        order = np.argsort(self.values)
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        return self.values[order[: self._count]], ranks

    def observed(self, without: Ints) -> Floats:
        values = np.delete(self.values, without)
        return values[~np.isnan(values)]

    @cached_property
    def _count(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.values)))

    def is_empty(self, without: Ints) -> bool:
        """Whether none of the other rows has a value."""
        return len(without) >= self._count and not len(self.observed(without))

    def quantiles(self, shares: Sequence[float] | Floats, without: Ints) -> Floats:
        """Linearly interpolated quantiles of the other rows; 0 where none has a value."""
        if len(without) == 0 and len(observed := self.observed(without)):
            return np.asarray(np.quantile(observed, shares))
        ordered, ranks = self._ranked
        gone = np.sort(ranks[without])
        gone = gone[gone < len(ordered)]
        if len(gone) == len(ordered):
            return np.zeros(len(shares))
        place = np.asarray(shares) * (len(ordered) - len(gone) - 1)
        sides = np.stack([np.floor(place), np.ceil(place)]).astype(np.intp)
        below, above = ordered[sides + np.searchsorted(gone - np.arange(len(gone)), sides, side="right")]
        return np.asarray(below + (above - below) * (place - sides[0]))


def learn_constants(factor: Factor, column: RankedColumn, without: Ints) -> tuple[float, ...]:
    """A spline's knots, boundaries included; or the mean and SD that other transforms standardise by."""
    if factor.transform in ("center", "scale", "poly"):
        values = column.observed(without)
        if len(values) < 2:
            return 0.0, 1.0
        return float(values.mean()), 1.0 if factor.transform == "center" else float(values.std(ddof=1)) or 1.0
    given = dict(factor.settings).get("knots")
    if isinstance(given, tuple):
        boundaries = [] if factor.transform == "rcs" else column.quantiles([0, 1], without).tolist()
        _whole(factor, "number of knots", len(set(given)), 1 if boundaries else 3, MAX_KNOTS)
        return tuple(sorted({*given, *boundaries}))
    shares = _knot_shares(factor)
    knots = np.unique(column.quantiles(shares, without))
    if factor.transform == "cr" or len(knots) < len(shares):
        # Heavy ties would stack the knots, so spread them over the distinct values.
        distinct = np.unique(column.observed(without))
        knots = np.quantile(distinct, shares) if len(distinct) > len(shares) else distinct
    return tuple(knots.tolist())


def _knot_shares(factor: Factor) -> Floats:
    settings = dict(factor.settings)
    if factor.transform == "rcs":
        return knot_shares(_whole(factor, "number of knots", settings.get("knots", 5), 3, MAX_KNOTS))
    if factor.transform == "bs":
        degree = _degree(factor)
        return np.linspace(
            0, 1, _whole(factor, "df", settings.get("df", degree), degree, MAX_KNOTS) - degree + 2
        )
    counts_intercept = factor.transform == "cr" and settings.get("constraints") is None
    df = _whole(factor, "df", settings.get("df"), 1 + counts_intercept, MAX_KNOTS)
    return np.linspace(0, 1, df if counts_intercept else df + 1)


def _degree(factor: Factor) -> int:
    default = 3 if factor.transform == "bs" else 1
    return _whole(factor, "degree", dict(factor.settings).get("degree", default), 1, MAX_DEGREE)


def _whole(factor: Factor, name: str, value: Any, least: int, most: int) -> int:
    if not isinstance(value, int) or not least <= value <= most:
        raise InputError(f"In {factor.label}, the {name} must be a whole number from {least} to {most}.")
    return value


def basis(factor: Factor, constants: tuple[float, ...], x: Any) -> list[Any]:
    """The transform's columns, of an array or of an `Arithmetic`."""
    if factor.transform in ("center", "scale", "poly"):
        mean, scale = constants
        return [((x - mean) / scale) ** degree for degree in range(1, _degree(factor) + 1)]
    if factor.transform == "bs" and len(constants) > 1:
        low, *_, high = constants
        inside = np.minimum(np.maximum(x, low), high)
        columns = []
        for start, degree in _truncated_powers(factor, constants):
            past = np.maximum(inside - start, 0) / (high - low)
            slope = degree * past ** (degree - 1) * (inside >= start)
            columns.append(past**degree + slope * (x - inside) / (high - low))
        return columns
    if len(constants) < 3:
        return [x]
    return [x, *restricted_cubic(x, constants)]


def _truncated_powers(factor: Factor, knots: tuple[float, ...]) -> list[tuple[float, int]]:
    """Where each column of `bs` starts to rise, and its power. They span the same curves as B-splines."""
    degree = _degree(factor)
    return [(knots[0], power) for power in range(1, degree + 1)] + [(knot, degree) for knot in knots[1:-1]]


@lru_cache(maxsize=256)
def describe_basis(factor: Factor, constants: tuple[float, ...], x: str) -> tuple[str, ...]:
    """Each column as arithmetic on `x` that a reader can work by hand."""
    return tuple(column.text for column in basis(factor, constants, Arithmetic(x)))


def basis_width(factor: Factor, constants: tuple[float, ...]) -> int:
    # The width depends only on how many constants there are, so all folds share one entry of the cache.
    return len(describe_basis(factor, tuple(map(float, range(1, len(constants) + 1))), "x"))
