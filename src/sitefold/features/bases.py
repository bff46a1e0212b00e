"""Splines and other transforms whose constants are learnt from the training rows and then frozen."""

import math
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


def learn_constants(
    factor: Factor, column: RankedColumn, without: Ints, anchored: bool = False
) -> tuple[float, ...]:
    """A spline's knots, boundaries included; or the mean and SD that other transforms standardise by.

    An `anchored` factor's zero point shapes the fit, so it must be R's: see `Formula.anchored`.
    """
    if factor.transform in ("center", "scale", "poly"):
        return _moments(factor, column.observed(without), anchored)
    if "boundary" in dict(factor.settings):
        return _within_boundary(factor, column.observed(without))
    knots = _knots(factor, column, without)
    # The outer knots are two patients' own values. A natural spline's shape depends on them; these do not.
    ends_are_free = factor.transform == "bs" or (factor.transform != "rcs" and len(knots) == 2)
    return _widened(knots) if ends_are_free and len(knots) > 1 and not anchored else knots


def _moments(factor: Factor, values: Floats, anchored: bool) -> tuple[float, ...]:
    """R's polynomials each have mean 0, so an anchored one also keeps the means of its higher powers."""
    if len(values) < 2 or dict(factor.settings).get("raw"):
        return 0.0, 1.0
    mean, scale = (
        float(values.mean()),
        1.0 if factor.transform == "center" else float(values.std(ddof=1)) or 1.0,
    )
    powers = range(2, _degree(factor) + 1) if anchored else ()
    return mean, scale, *(float(np.mean(((values - mean) / scale) ** power)) for power in powers)


def _knots(factor: Factor, column: RankedColumn, without: Ints) -> tuple[float, ...]:
    given = dict(factor.settings).get("knots")
    if isinstance(given, tuple):
        boundaries = [] if factor.transform == "rcs" else column.quantiles([0, 1], without).tolist()
        _whole(factor, "number of knots", len(set(given)), 1 if boundaries else 3, MAX_KNOTS)
        return tuple(sorted({*map(float, given), *boundaries}))
    shares = _knot_shares(factor)
    knots = np.unique(column.quantiles(shares, without))
    if factor.transform == "cr" or len(knots) < len(shares):
        # Heavy ties would stack the knots, so spread them over the distinct values.
        distinct = np.unique(column.observed(without))
        knots = np.quantile(distinct, shares) if len(distinct) > len(shares) else distinct
    return tuple(knots.tolist())


def _within_boundary(factor: Factor, values: Floats) -> tuple[float, ...]:
    """The knots of a spline whose outer ones are given. As in R, only the values between them place the others."""
    settings = dict(factor.settings)
    low, high = sorted(settings["boundary"])
    inner = settings.get("knots")
    if inner is None:
        inside, shares = values[(values >= low) & (values <= high)], _knot_shares(factor)[1:-1]
        inner = np.quantile(inside, shares).tolist() if len(inside) else []
    elif len(inner) > MAX_KNOTS or not all(low < knot < high for knot in inner):
        raise InputError(f"In {factor.label}, give at most {MAX_KNOTS} knots, between the boundary knots.")
    return tuple(sorted(map(float, {low, *inner, high})))


def _widened(knots: tuple[float, ...]) -> tuple[float, ...]:
    """With the outer two moved out to round numbers, on a grid of at most eight steps."""
    low, *inner, high = knots
    least = (high - low) / 8
    if not 1e-300 < least < 1e300:
        return knots
    power = math.floor(math.log10(least))
    step = next(size * 10.0**power for size in (1, 2, 5, 10, 20) if size * 10.0**power >= least)
    ends = (round(side(end / step) * step, -power) for side, end in ((math.floor, low), (math.ceil, high)))
    return min(next(ends), low), *inner, max(next(ends), high)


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


def basis(factor: Factor, constants: tuple[float, ...], x: Any, anchored: bool = False) -> list[Any]:
    """The transform's columns, of an array or of an `Arithmetic`."""
    if factor.transform in ("center", "scale", "poly"):
        mean, scale, *means = constants
        standard = x if dict(factor.settings).get("raw") else (x - mean) / scale
        powers = [standard**degree for degree in range(1, _degree(factor) + 1)]
        powers[1 : len(means) + 1] = (
            power - centre for power, centre in zip(powers[1:], means, strict=False)
        )
        return powers
    if factor.transform == "bs" and len(constants) > 1:
        low, *_, high = constants
        inside = np.minimum(np.maximum(x, low), high)
        columns = []
        for start, degree in _truncated_powers(factor, constants):
            past = np.maximum(inside - start, 0) / (high - low)
            slope = degree * past ** (degree - 1) * (inside >= start)
            columns.append(past**degree + slope * (x - inside) / (high - low))
        return columns
    # R's natural splines are all 0 at the first knot.
    line = x - constants[0] if anchored and factor.transform == "ns" and constants else x
    return [line] if len(constants) < 3 else [line, *restricted_cubic(x, constants)]


def _truncated_powers(factor: Factor, knots: tuple[float, ...]) -> list[tuple[float, int]]:
    """Where each column of `bs` starts to rise, and its power. They span the same curves as B-splines."""
    degree = _degree(factor)
    return [(knots[0], power) for power in range(1, degree + 1)] + [(knot, degree) for knot in knots[1:-1]]


@lru_cache(maxsize=256)
def describe_basis(
    factor: Factor, constants: tuple[float, ...], x: str, anchored: bool = False
) -> tuple[str, ...]:
    """Each column as arithmetic on `x` that a reader can work by hand."""
    return tuple(column.text for column in basis(factor, constants, Arithmetic(x), anchored))


def basis_width(factor: Factor, constants: tuple[float, ...]) -> int:
    # The width depends only on how many constants there are, so all folds share one entry of the cache.
    return len(describe_basis(factor, tuple(map(float, range(1, len(constants) + 1))), "x"))
