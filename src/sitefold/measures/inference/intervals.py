"""The uncertainty of an estimate, with sites, patients or rows as the independent unit.

Arrays may have leading axes, for the points of a curve. The last axis is for sites, or for a mixture's parts.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from sitefold.arrays import Bools, Floats, Ints
from sitefold.measures.groups import Groups
from sitefold.measures.metric import Metric
from sitefold.measures.scored import Scored

# A unit that held all the information would have an infinite jackknife correction.
_LARGEST_SHARE = 0.99
_MIDPOINTS = (np.arange(20) + 0.5) / 20
Numbers = Any  # a float, or one for each point


def t_quantile(df: Numbers, level: float) -> Numbers:
    return stdtrit(df, (1 + level) / 2)


@dataclass(frozen=True, eq=False)
class Student:
    """An error that has a t distribution."""

    variance: Numbers
    df: Numbers

    def half_width(self, level: float) -> Numbers:
        return t_quantile(self.df, level) * np.sqrt(self.variance)

    def tail(self, distance: float) -> Numbers:
        return stdtr(self.df, -distance / np.sqrt(self.variance + 1e-300))

    def plus(self, extra: Numbers) -> "Student":
        return replace(self, variance=self.variance + extra)


@dataclass(frozen=True, eq=False)
class Mixture:
    """A normal error whose variance is uncertain."""

    variance: Floats
    chance: Floats

    def half_width(self, level: float) -> Numbers:
        sd = np.sqrt(self.variance + 1e-300)
        # The distribution function is concave here, so Newton's steps rise to the root without passing it.
        half_width = sd.min(axis=-1) * ndtri((1 + level) / 2)
        for _ in range(200):
            z = half_width[..., None] / sd
            density = (self.chance * np.exp(-(z**2) / 2) / sd).sum(axis=-1) / np.sqrt(2 * np.pi)
            step = ((self.chance * ndtr(-z)).sum(axis=-1) - (1 - level) / 2) / density
            half_width = half_width + step
            if not (step > 1e-6 * half_width).any():
                break
        return half_width

    def tail(self, distance: float) -> Numbers:
        return (self.chance * ndtr(-distance / np.sqrt(self.variance + 1e-300))).sum(axis=-1)

    def plus(self, extra: Numbers) -> "Mixture":
        return replace(self, variance=self.variance + np.asarray(extra)[..., None])


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Several accounts of an error, of which the widest decides. `people` takes people to be independent."""

    people: Student
    sites: tuple[Student | Mixture, ...] = ()

    def half_width(self, level: float) -> Numbers:
        """Half the width of the interval."""
        return np.max([account.half_width(level) for account in (self.people, *self.sites)], axis=0)

    def p_value(self, difference: float) -> float:
        return float(2 * np.max([account.tail(abs(difference)) for account in (self.people, *self.sites)]))

    def plus(self, extra: Numbers) -> "Uncertainty":
        return Uncertainty(self.people.plus(extra), tuple(account.plus(extra) for account in self.sites))

    def times(self, factor: float) -> "Uncertainty":
        sites = tuple(replace(account, variance=account.variance * factor) for account in self.sites)
        return Uncertainty(self.people, sites)

    def with_training(self, noise: float) -> "Uncertainty":
        return self.plus(noise * self.people.variance)


def _tail_df(squares: Floats) -> Numbers:
    """Satterthwaite's degrees of freedom for a sum of squares: few, if a few terms make up most of it."""
    count, total = squares.shape[-1], squares.sum(axis=-1)
    scatter = np.vecdot(squares, squares) - total**2 / count
    with np.errstate(all="ignore"):
        return np.fmin(count - 1, 2 * total**2 / np.maximum(scatter, 0))


def by_people(influence: Floats, leverage: Floats | None, people: Groups | None) -> Student:
    """The jackknife, with each person (or row) left out in turn."""
    if people is not None:
        influence = people.total(influence)
        leverage = people.sizes if leverage is None else people.total(leverage)
    if len(influence) < 2:
        return Student(np.nan, np.nan)
    share = 1 / len(influence) if leverage is None else np.minimum(leverage / leverage.sum(), _LARGEST_SHARE)
    squares = (influence / (1 - share)) ** 2
    return Student(squares.sum(), _tail_df(squares))


def between_sites(value: Floats, variance: Floats, *, heavy_tails: bool = False) -> Mixture:
    """What the sites say of tau2, the variance of their true values.

    This is the restricted likelihood times Jeffreys' prior, which for equal large sites is the exact
    chi-square distribution. With `heavy_tails`, the likelihood is flattened if a few sites make up most of the
    scatter. Plugging in an estimate of tau2 instead would give far too narrow an interval whenever that is zero.
    """
    unit = 1 / (1 / variance).mean(axis=-1, keepdims=True)
    value, variance = value / np.sqrt(unit), variance / unit
    value -= np.vecdot(value, 1 / variance)[..., None] / value.shape[-1]
    tau2 = np.ones_like(unit)
    for _ in range(4):  # Fisher scoring, only to find where the nodes should lie
        weight = 1 / (variance + tau2)
        total, trace, information = (each[..., None] for each in _traces(weight))
        squares = (weight * (value - np.vecdot(weight, value)[..., None] / total)) ** 2
        typical = np.maximum(trace / information - tau2, 1e-6 * variance.min(axis=-1, keepdims=True))
        tau2 = np.maximum(squares.sum(axis=-1, keepdims=True) / information - typical, 0)
    full_df = np.maximum(trace**2 / information, 1)
    df = np.minimum(full_df, _tail_df(squares)[..., None] + 2) if heavy_tails else full_df

    # The nodes are evenly spaced in log(tau2 + a typical sampling variance).
    centre, spread = np.log(tau2 + typical), np.sqrt(2 / df)
    first, last = np.maximum(centre - 5 * spread, np.log(typical)), centre + (5 + 9 / df) * spread
    nodes = np.exp(first + (last - first) * _MIDPOINTS)
    log_chance = np.empty_like(nodes)
    for node in range(len(_MIDPOINTS)):
        weight = 1 / (variance + (nodes[..., node, None] - typical))
        total, _, information = _traces(weight)
        misfit = np.vecdot(weight, value * value) - np.vecdot(weight, value) ** 2 / total
        loglik = (np.log(weight).sum(axis=-1) - np.log(total) - misfit) / 2
        log_chance[..., node] = loglik * (df / full_df)[..., 0] + np.log(information) / 2
    chance = nodes * np.exp(log_chance - log_chance.max(axis=-1, keepdims=True))
    return Mixture((nodes - typical) * unit, chance / chance.sum(axis=-1, keepdims=True))


def _traces(weight: Floats) -> tuple[Floats, Floats, Floats]:
    """The sum of the weights, and the traces of P and P^2, where P = diag(w) - w w' / sum(w)."""
    total, second, third = weight.sum(axis=-1), np.vecdot(weight, weight), np.vecdot(weight * weight, weight)
    squared = second - 2 * third / total + (second / total) ** 2
    return total, total - second / total, np.maximum(squared, 1e-15 * second)


def by_sites(value: Floats, variance: Floats, share: Floats, people: Student) -> Uncertainty:
    """The error of the mean of the sites' values by `share`, given their sampling variances.

    A random-effects account lets all sites say how much sites differ, which a sandwich cannot do when one site
    dominates; with equal large sites it is the t interval on k - 1 df. The bias-reduced sandwich stands
    beside it, in case the large sites differ more than the small ones.
    """
    spread = between_sites(value, variance)
    random_effects = replace(spread, variance=spread.variance * np.vecdot(share, share)[..., None])
    totals = share * (value - np.vecdot(value, share)[..., None])
    squares = totals**2 / (1 - np.minimum(share, _LARGEST_SHARE))
    sandwich = Student(squares.sum(axis=-1), np.minimum(_tail_df(squares) + 2, share.shape[-1] - 1))
    return Uncertainty(people, (random_effects.plus(people.variance), sandwich))


def by_unit(scored: Scored, people: Student, site_totals: Floats, site_size: Floats) -> Uncertainty:
    """By the unit of `scored`, from each site's total influence and its size."""
    kept = (site_size > 0).reshape(-1, site_size.shape[-1]).any(axis=0)
    if scored.unit != "site" or kept.sum() < 2 or not np.all(people.variance > 0):
        return Uncertainty(people)
    share = np.maximum(site_size[..., kept] / site_size.sum(axis=-1, keepdims=True), 1e-9)
    return by_sites(
        site_totals[..., kept] / share, np.asarray(people.variance)[..., None] / share, share, people
    )


def overall_uncertainty(scored: Scored, influence: Floats, leverage: Floats | None) -> Uncertainty:
    people = by_people(influence, leverage, scored.people)
    if scored.unit != "site":
        return Uncertainty(people)
    sites, ties = scored.sites, 0.0
    if scored.people_in_sites and (pairs := scored.people_in_sites[0]) is not scored.people:
        # Patients seen at several sites tie those sites together.
        ties = max(0.0, people.variance - by_people(influence, leverage, pairs).variance)
    size = sites.sizes if leverage is None else sites.total(leverage)
    return by_unit(scored, people.plus(-ties), sites.total(influence), size).plus(ties)


def training_noise(folds: Iterable[tuple[Bools, Ints]], final: Bools) -> float:
    """The variance that training adds to a measure of calibration, as a multiple of the test rows' own.

    `folds` holds each fold's training mask and test rows; `final` marks the rows that train the final model.
    To first order, a row's noise enters the estimate once through its test fold, with the opposite sign
    through each model that it trains, and enters the true value through the final model. The last two cancel
    when folds take turns, as in K-fold. They do not when the past predicts the future: one cut at the middle
    gives 1.5.
    """
    effect, tested = np.zeros(len(final)), np.zeros(len(final))
    for train, test in folds:
        tested[test] += 1
        effect -= train * (len(test) / train.sum())
    effect += tested + final * (tested.sum() / final.sum())
    return max(0.0, float(effect @ effect / (tested @ tested)) - 1)


def allow_for_fitting(metric: Metric, uncertainty: Uncertainty, scored: Scored) -> Uncertainty:
    """Add what cross-validation leaves unknown about the final model.

    Calibration moves in step with the noise in the coefficients. Other metrics are at their optimum and
    move with its square, which counts only when the model has learnt from few sites.
    """
    if metric.ideal is not None:
        return uncertainty.with_training(scored.training_noise)
    if not (scored.fitted and scored.unit == "site"):
        return uncertainty
    return uncertainty.times(1 + 2 / scored.site_count)
