"""The uncertainty of an estimate, with sites, patients or rows as the independent unit.

Arrays may have leading axes, for the points of a curve. The last axis is for sites.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from sitefold.arrays import Bools, Floats, Ints
from sitefold.measures.groups import Groups
from sitefold.measures.inference.spread import GUARD, Spread
from sitefold.measures.metric import Metric
from sitefold.measures.scored import Scored

# A unit that held all the information would have an infinite jackknife correction.
LARGEST_SHARE = 0.99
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

    def tail(self, distance: Numbers) -> Numbers:
        return stdtr(self.df, -distance / np.sqrt(self.variance + 1e-300))

    def plus(self, extra: Numbers) -> Student:
        return replace(self, variance=self.variance + extra)


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The error as an estimate for the sites in hand, and for all sites. The second is never taken to be less."""

    in_hand: Student
    sites: Student | None = None

    @property
    def _accounts(self) -> list[Student]:
        return [self.in_hand] if self.sites is None else [self.in_hand, self.sites]

    def half_width(self, level: float) -> Numbers:
        return np.max([account.half_width(level) for account in self._accounts], axis=0)

    def p_value(self, difference: float) -> float:
        return float(2 * np.max([account.tail(abs(difference)) for account in self._accounts]))

    def plus(self, extra: Numbers) -> Uncertainty:
        return Uncertainty(*(account.plus(extra) for account in self._accounts))

    def with_training(self, noise: float) -> Uncertainty:
        return self.plus(noise * self.in_hand.variance)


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
    share = 1 / len(influence) if leverage is None else np.minimum(leverage / leverage.sum(), LARGEST_SHARE)
    squares = (influence / (1 - share)) ** 2
    return Student(squares.sum(), _tail_df(squares))


def by_sites(value: Floats, variance: Floats, share: Floats, spread: Spread) -> Student:
    """The error of the mean of the sites' values by `share`, as an estimate for all sites.

    It is the error of their random-effects mean, plus the independent error of weighing them otherwise. For
    equal sites this is the t interval of Hartung and Knapp.
    """
    best, count = spread.shares(variance), value.shape[-1]
    squares = (value - np.vecdot(value, best)[..., None]) ** 2
    rest = 1 - np.minimum(best, LARGEST_SHARE)
    # Each site's best x square / rest estimates the variance of the mean. A tiny site's does so poorly.
    say = np.minimum(best, 1 / count)
    of_best = np.vecdot(say, best * squares) / np.vecdot(say, rest)
    df = np.maximum(say.sum(axis=-1) ** 2 / np.vecdot(say, say) - 1, 1)
    return Student(of_best + np.vecdot((share - best) ** 2, squares / rest), df)


def by_unit(
    scored: Scored, people: Student, site_totals: Floats, site_size: Floats, guard: float = GUARD
) -> Uncertainty:
    """By the unit of `scored`, from each site's total influence and its size."""
    kept = (site_size > 0).reshape(-1, site_size.shape[-1]).any(axis=0)
    if scored.unit != "site" or kept.sum() < 2 or not np.all(people.variance > 0):
        return Uncertainty(people)
    share = np.maximum(site_size[..., kept] / site_size.sum(axis=-1, keepdims=True), 1e-9)
    value, variance = site_totals[..., kept] / share, np.asarray(people.variance)[..., None] / share
    if scored.sampled:
        sampling = scored.design_effects(scored.sites)[kept]
        variance = variance * sampling / (share @ sampling)[..., None]
    return Uncertainty(
        people, by_sites(value, variance, share, replace(Spread.of(value, variance), guard=guard))
    )


def overall_uncertainty(
    scored: Scored, influence: Floats, leverage: Floats | None, guard: float = GUARD
) -> Uncertainty:
    people = by_people(influence, leverage, scored.people)
    if scored.unit != "site":
        return Uncertainty(people)
    sites, ties = scored.sites, 0.0
    if scored.people_in_sites and (pairs := scored.people_in_sites[0]) is not scored.people:
        # Patients seen at several sites tie those sites together.
        ties = max(0.0, people.variance - by_people(influence, leverage, pairs).variance)
    size = sites.sizes if leverage is None else sites.total(leverage)
    return by_unit(scored, people.plus(-ties), sites.total(influence), size, guard).plus(ties)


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


def with_fitting(metric: Metric, uncertainty: Uncertainty, scored: Scored) -> Uncertainty:
    """Add what cross-validation leaves unknown about the final model. docs/methods/intervals.md derives both terms.

    Calibration moves in step with the noise in the coefficients. A loss is at its least, and moves with the square
    of that noise, which counts when the level is learnt from few sites. Levelled metrics are free of it.
    """
    if metric.ideal is not None:
        return uncertainty.with_training(scored.training_noise)
    if (
        (sites := uncertainty.sites) is None
        or metric.compares_folds
        or not (scored.fitted and scored.new_sites)
    ):
        return uncertainty
    return replace(
        uncertainty,
        sites=sites.plus(2 * max(sites.variance, uncertainty.in_hand.variance) / scored.site_count),
    )
