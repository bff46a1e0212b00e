"""The uncertainty of an estimate over all rows, with sites, patients or rows as the independent unit."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from sitefold.arrays import Bools, Floats, Ints
from sitefold.measures.scored import Groups, Scored

# A unit that holds all the information would have an infinite jackknife correction.
_LARGEST_SHARE = 0.99


def t_quantile(df: float, level: float) -> float:
    return float(stdtrit(df, (1 + level) / 2))


@dataclass(frozen=True)
class Uncertainty:
    """Pairs of a variance and its degrees of freedom. Whichever gives the widest interval decides."""

    candidates: tuple[tuple[float, float], ...]

    def reach(self, level: float) -> float:
        """Half the width of the interval."""
        return float(np.max([t_quantile(df, level) * np.sqrt(variance) for variance, df in self.candidates]))

    def p_value(self, difference: float) -> float:
        with np.errstate(all="ignore"):
            tails = [stdtr(df, -abs(difference) / np.sqrt(variance)) for variance, df in self.candidates]
        return float(2 * np.max(tails))

    def plus(self, extra: float) -> "Uncertainty":
        return Uncertainty(tuple((variance + extra, df) for variance, df in self.candidates))

    @property
    def floor(self) -> float:
        """The variance if the smallest units were independent."""
        return self.candidates[-1][0]


def _tail_df(squares: Floats) -> float:
    """Satterthwaite's degrees of freedom for a sum of squares: few, if a few terms make up most of it."""
    count, total = len(squares), squares.sum()
    scatter = float(squares @ squares) - total**2 / count
    return float(min(count - 1, 2 * total**2 / scatter)) if scatter > 0 else count - 1.0


def by_people(influence: Floats, leverage: Floats | None, people: Groups | None) -> tuple[float, float]:
    """The jackknife variance, and its degrees of freedom, with each person (or row) left out in turn."""
    if people is not None:
        influence = people.total(influence)
        leverage = people.sizes if leverage is None else people.total(leverage)
    if len(influence) < 2:
        return np.nan, np.nan
    share = 1 / len(influence) if leverage is None else np.minimum(leverage / leverage.sum(), _LARGEST_SHARE)
    squares = (influence / (1 - share)) ** 2
    return float(squares.sum()), _tail_df(squares)


def by_sites(totals: Floats, size: Floats, floor: float) -> tuple[float, float]:
    """The jackknife variance, and its degrees of freedom, from each site's total influence and size.

    With few or unequal sites the jackknife is too large on average, and is itself uncertain. Both are worked
    out as by Bell and McCaffrey, under a working model in which `floor` is the variance from sampling within
    sites and the rest comes from differences between them.
    """
    totals, size = totals[size > 0], size[size > 0]
    if (count := len(size)) < 2:
        return np.nan, np.nan
    share = size / size.sum()
    stretch = 1 / (1 - np.minimum(share, _LARGEST_SHARE)) ** 2
    squares = stretch * totals**2
    jackknife = float(squares.sum())
    if jackknife == 0:
        return 0.0, count - 1.0

    between = max(0.0, 1 - floor / jackknife)
    working = (1 - between) * share + between * share**2 / (share @ share)
    # The totals' covariance is diag(working) + share x' + x share', as each is measured from the common mean.
    x = share / 2 - working
    mean = stretch @ (working + 2 * share * x)
    half_variance = (
        (stretch * working) @ (stretch * (working + 4 * share * x))
        + 2 * (stretch @ (share * x)) ** 2
        + 2 * (stretch @ share**2) * (stretch @ x**2)
    )
    df = min(max(mean**2 / half_variance, 1.0), _tail_df(squares))
    # The jackknife's excess among equal sites stays: without it, skewed site values are covered too rarely.
    return float(jackknife / mean * count / (count - 1)), float(df)


def overall_uncertainty(scored: Scored, influence: Floats, leverage: Floats | None) -> Uncertainty:
    """By the unit of `scored`. Sites that happen to agree never give a narrower interval than people do."""
    people = by_people(influence, leverage, scored.people)
    if scored.unit != "site":
        return Uncertainty((people,))
    sites = scored.sites
    size = sites.sizes if leverage is None else sites.total(leverage)
    variance, df = by_sites(sites.total(influence), size, people[0])
    if scored.people_in_sites and (pairs := scored.people_in_sites[0]) is not scored.people:
        # Patients seen at several sites tie those sites together.
        variance += max(0.0, people[0] - by_people(influence, leverage, pairs)[0])
    return Uncertainty(((variance, df), people) if np.isfinite(variance) else (people,))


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
