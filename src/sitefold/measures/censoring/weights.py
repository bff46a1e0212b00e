"""Inverse probability of censoring weights at a horizon, and the noise that estimating them adds."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from sitefold.arrays import Bools, Floats, Ints
from sitefold.compiled import kernel
from sitefold.measures.groups import Groups
from sitefold.measures.measurable import Followed
from sitefold.measures.scored import Scored
from sitefold.models.survival.horizon import event_by

# A site that expects fewer patients than this to reach the horizon may have none by chance.
_FEWEST_FOLLOWED = 10
# So may a site where nearly all have had their event. Leaving it out of the whole would favour low risks.
_NEARLY_EXHAUSTED = 0.1


@dataclass(frozen=True, eq=False)
class Censoring:
    """The reverse Kaplan-Meier estimate G in each stratum, with riskRegression's conventions.

    A case has its event by the horizon and weighs 1/G(T-). A control is followed beyond the horizon and
    weighs 1/G(horizon). Other rows weigh 0. At a tied time, events come before censorings.

    Where follow-up was designed to end at the horizon, that rule would leave few controls or none. So if more
    rows are censored exactly at the horizon than are followed beyond it, they are controls too.

    A stratum is `short`, and all its rows weigh 0, if its follow-up ends before the horizon with some outcome
    unknown, unless the Kaplan-Meier curve has by then fallen to `tolerance` and can be carried forward.
    """

    strata: Groups
    time: Floats  # infinite for controls
    case: Bools
    order: Ints  # by time; events first
    weight: Floats
    short: Bools  # for each stratum

    @classmethod
    def estimate(
        cls, status: Floats, follow_up: Floats, horizon: float, strata: Groups, tolerance: float
    ) -> "Censoring":
        case, control = event_by(status, follow_up, horizon), follow_up > horizon
        end = np.minimum(strata.span(follow_up)[1], horizon)
        last = follow_up == end[strata.codes]
        control |= last & ~case & (strata.total(last & ~case) > strata.total(control))[strata.codes]
        time = np.where(control, np.inf, follow_up)
        early = np.flatnonzero(~control)
        order = early[np.argsort(time_keys(time[early], case[early]))]
        weight, final = _weights(order, case, strata.codes, strata.sizes)
        weight[control] = final[strata.codes[control]]
        unknown = (end < horizon) & (strata.total(case) < strata.sizes)
        short = unknown & (strata.total(weight * last) > tolerance * strata.sizes)
        weight[short[strata.codes]] = 0
        return cls(strata, time, case, order, weight, short)

    @cached_property
    def y(self) -> Floats:
        return self.case.astype(np.float64)

    @cached_property
    def included(self) -> Floats:
        """1 for the rows of strata that are followed to the horizon, else 0."""
        return (~self.short).astype(np.float64)[self.strata.codes]

    def with_noise(self, influence: Floats, through_weight: Floats | None = None) -> Floats:
        """Add to influence values the part that comes from estimating G.

        `through_weight` is the statistic's derivative in each row's log weight. By default that is the
        influence itself, as it is for any statistic of the weighted rows alone.
        """
        terms = influence if through_weight is None else through_weight
        strata = self.strata
        noise = _noise(
            self.order, self.time, self.case, strata.codes, strata.sizes, terms, strata.total(terms)
        )
        return influence + noise


def time_keys(time: Floats, is_event: Bools) -> NDArray[np.uint64]:
    """Keys that sort by time with events first; an event's is even."""
    # Non-negative floats sort as their bits do, and the sign bit makes room for the status.
    return np.asarray(time.view(np.uint64) << np.uint64(1) | ~is_event)


@kernel
def _weights(order: Ints, case: Bools, codes: Ints, sizes: Floats) -> tuple[Floats, Floats]:
    """Each censored row hands its weight to those of its stratum that are still at risk.

    Returns the cases' weights, and each stratum's weight at the horizon.
    """
    weight, current, at_risk = np.zeros(len(case)), np.ones(len(sizes)), sizes.copy()
    for row in order:
        stratum = codes[row]
        at_risk[stratum] -= 1
        if case[row]:
            weight[row] = current[stratum]
        else:
            current[stratum] *= (at_risk[stratum] + 1) / at_risk[stratum]
    return weight, current


@kernel
def _noise(
    order: Ints, time: Floats, case: Bools, codes: Ints, sizes: Floats, terms: Floats, later: Floats
) -> Floats:
    """The derivative, in each row's count, of sum(terms x log weight). `later` starts as the terms' totals.

    A censoring multiplies all later weights by (at risk) / (at risk - 1). Tied censorings need no rule of
    their own, as their factors telescope.
    """
    noise, passed, at_risk = np.zeros(len(case)), np.zeros(len(sizes)), sizes.copy()
    for row in order:
        stratum = codes[row]
        at_risk[stratum] -= 1
        later[stratum] -= terms[row]
        noise[row] = -passed[stratum]
        if not case[row]:
            noise[row] += later[stratum] / (at_risk[stratum] + 1)
            passed[stratum] += later[stratum] / (at_risk[stratum] * (at_risk[stratum] + 1))
    for row in range(len(case)):
        if time[row] == np.inf:
            noise[row] = -passed[codes[row]]
    return noise


_KNOWN: WeakKeyDictionary[Scored, dict[bool, Censoring]] = WeakKeyDictionary()


def censoring(scored: Scored, groups: Groups) -> Censoring:
    """For estimates by site, each site is a stratum. For all rows together, small sites share one."""
    outcome = cast(Followed, scored.outcome)
    by_site, known = groups is scored.sites, _KNOWN.setdefault(scored, {})
    if by_site not in known:
        strata = groups if by_site else _shared_strata(scored, outcome.follow_up >= outcome.horizon)
        tolerance = 0.0 if by_site else _NEARLY_EXHAUSTED
        known[by_site] = Censoring.estimate(scored.y, outcome.follow_up, outcome.horizon, strata, tolerance)
    return known[by_site]


def _shared_strata(scored: Scored, followed: Bools) -> Groups:
    """Whether a small site has anyone left at the horizon depends on its outcomes, so leaving it out when it
    has not would bias the rest. Its size does not depend on them."""
    sites = scored.sites
    small = scored.once.sites.sizes * followed.mean() < _FEWEST_FOLLOWED
    return Groups(np.where(small, sites.count, np.arange(sites.count))[sites.codes], sites.count + 1)


def kaplan_meier_risk(status: Floats, follow_up: Floats, horizon: float) -> float:
    """NaN if follow-up ends before the horizon with some outcome unknown."""
    early = follow_up <= horizon
    if follow_up.max() < horizon and not status.all():
        return np.nan
    is_event = np.sort(time_keys(follow_up[early], status[early] > 0)) % 2 == 0
    return float(1 - np.prod(1 - is_event / np.arange(len(status), len(status) - len(is_event), -1)))
