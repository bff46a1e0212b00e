"""Inverse probability of censoring weights at a horizon, and the noise that estimating them adds."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from sitefold.arrays import Bools, Floats, Ints
from sitefold.compiled import kernel
from sitefold.measures.censoring.late_entry import LateEntry
from sitefold.measures.groups import Groups, divide
from sitefold.measures.measurable import Followed
from sitefold.measures.scored import Scored
from sitefold.models.sample import SIMPLE, Course
from sitefold.models.survival.horizon import event_by
from sitefold.models.survival.observed import incidence

# A site that expects fewer patients than this to reach the horizon may have none by chance.
_FEWEST_FOLLOWED = 10
# So may a site where nearly all have had their event. Leaving it out of the whole would favour low risks.
_NEARLY_EXHAUSTED = 0.1
# No row weighs more than this many times a row of average dropout.
_HEAVIEST = 20


@dataclass(frozen=True, eq=False)
class Censoring:
    """The chance G of staying uncensored, in each stratum, with riskRegression's conventions.

    It is Kalbfleisch and Prentice's estimate given each row's `dropout`, or relative hazard of censoring. Where
    that is 1 for all, it is the reverse Kaplan-Meier estimate.

    A case has its event by the horizon and weighs 1/G(T-). A control is followed beyond the horizon and
    weighs 1/G(horizon). Other rows weigh 0. Sampling weights count in G, and multiply these. At a tied time, events
    come before censorings. A `rival` has a competing event by the horizon: it is a control that weighs 1/G(T-).

    Where follow-up was designed to end at the horizon, that rule would leave few controls or none. So if more
    rows are censored exactly at the horizon than are followed beyond it, they are controls too.

    A stratum is `short`, and all its rows weigh 0, if its follow-up ends before the horizon with some outcome
    unknown, unless the Kaplan-Meier curve has by then fallen to `tolerance` and can be carried forward.
    """

    strata: Groups
    time: Floats  # infinite for controls
    case: Bools
    order: Ints  # by time; events first
    inverse_chance: Floats
    short: Bools  # for each stratum
    dropout: Floats
    sampling: Floats
    rival: Bools
    late: LateEntry | None = None

    @classmethod
    def estimate(
        cls,
        status: Floats,
        follow_up: Floats,
        horizon: float,
        strata: Groups,
        tolerance: float,
        dropout: Floats | None,
        sampling: Floats | None = None,
        course: Course = SIMPLE,
    ) -> Censoring:
        case, control = event_by(status, follow_up, horizon), follow_up > horizon
        rival = (
            np.zeros(len(case), bool)
            if course.competing is None
            else event_by(course.competing, follow_up, horizon)
        )
        ended, end = case | rival, np.minimum(strata.span(follow_up)[1], horizon)
        last = follow_up == end[strata.codes]
        control |= last & ~ended & (strata.total(last & ~ended) > strata.total(control))[strata.codes]
        time = np.where(control, np.inf, follow_up)
        early = np.flatnonzero(~control)
        keys = time_keys(time[early], ended[early])
        ties = [each[early] for each in (sampling, dropout) if each is not None]
        order = early[np.lexsort((*ties, keys)) if ties else np.argsort(keys)]
        dropout, sampling = (np.ones(len(time)) if each is None else each for each in (dropout, sampling))
        late = None
        if course.entry is None:
            hazard, final = _hazards(
                order, ended, strata.codes, dropout, sampling, strata.total(dropout * sampling)
            )
            hazard[control] = final[strata.codes[control]]
            weight = np.exp(np.minimum(dropout * hazard, hazard + np.log(_HEAVIEST))) * (ended | control)
        else:
            late = LateEntry(course.entry, time, horizon, ended, strata, sampling)
            weight = late.inverse_chance()
        unknown = (end < horizon) & (strata.total(ended) < strata.sizes)
        short = unknown & (strata.total(weight * sampling * last) > tolerance * strata.total(sampling))
        if late is not None:
            short |= (strata.total(weight) == 0) & (strata.sizes > 0)
        weight[short[strata.codes]] = 0
        return cls(strata, time, case, order, weight, short, dropout, sampling, rival, late)

    @cached_property
    def ended(self) -> Bools:
        """Which rows had an event of any cause by the horizon."""
        return self.case | self.rival

    @property
    def censored(self) -> Bools:
        return np.asarray(~self.ended & np.isfinite(self.time))

    @cached_property
    def y(self) -> Floats:
        return self.case.astype(np.float64)

    @cached_property
    def included(self) -> Floats:
        """1 for the rows of strata that are followed to the horizon, else 0."""
        return (~self.short).astype(np.float64)[self.strata.codes]

    @cached_property
    def counted(self) -> Floats:
        """The sampling weights of those rows."""
        return self.included * self.sampling

    @cached_property
    def weight(self) -> Floats:
        return self.inverse_chance * self.sampling

    def with_noise(self, influence: Floats, through_weight: Floats | None = None) -> Floats:
        """Add to influence values the part that comes from estimating G.

        `through_weight` is the statistic's derivative in each row's log weight. By default that is the
        influence itself, as it is for any statistic of the weighted rows alone.
        """
        terms = influence if through_weight is None else through_weight
        if self.late is not None:
            return influence + self.late.noise(terms)
        strata = self.strata
        terms, at_risk = terms * self.dropout, strata.total(self.dropout * self.sampling)
        noise = _noise(
            self.order,
            self.time,
            self.ended,
            strata.codes,
            self.dropout,
            self.sampling,
            at_risk,
            terms,
            strata.total(terms),
        )
        return influence + noise


def time_keys(time: Floats, is_event: Bools) -> NDArray[np.uint64]:
    """Keys that sort by time with events first; an event's is even."""
    # Non-negative floats sort as their bits do, and the sign bit makes room for the status.
    return np.asarray(time.view(np.uint64) << np.uint64(1) | ~is_event)


@kernel
def _hazards(
    order: Ints, case: Bools, codes: Ints, dropout: Floats, sampling: Floats, at_risk: Floats
) -> tuple[Floats, Floats]:
    """The cumulative hazard of censoring at a dropout of 1: just before each case, and at each stratum's end."""
    hazard, current = np.zeros(len(case)), np.zeros(len(at_risk))
    for row in order:
        stratum, own = codes[row], dropout[row] * sampling[row]
        at_risk[stratum] -= own
        if case[row]:
            hazard[row] = current[stratum]
        else:
            current[stratum] += np.log1p(own / max(at_risk[stratum], 1e-9)) / dropout[row]
    return hazard, current


@kernel
def _noise(
    order: Ints,
    time: Floats,
    case: Bools,
    codes: Ints,
    dropout: Floats,
    sampling: Floats,
    at_risk: Floats,
    terms: Floats,
    later: Floats,
) -> Floats:
    """The derivative, in each row's count, of sum(terms x cumulative hazard). `later` starts as the terms' totals.

    The dropouts are taken as known, which errs on the wide side.
    """
    noise, passed = np.zeros(len(case)), np.zeros(len(at_risk))
    for row in order:
        stratum, own = codes[row], dropout[row] * sampling[row]
        at_risk[stratum] -= own
        later[stratum] -= terms[row]
        noise[row] = -own * passed[stratum]
        rest = at_risk[stratum]
        if not case[row] and rest > 1e-6:
            noise[row] += sampling[row] * later[stratum] / (rest + own)
            passed[stratum] += sampling[row] * later[stratum] / (rest * (rest + own))
    for row in range(len(case)):
        if time[row] == np.inf:
            noise[row] = -dropout[row] * sampling[row] * passed[codes[row]]
    return noise


# Each entry holds the arrays whose ids are its key, so that no id is used again.
_KNOWN: WeakKeyDictionary[object, dict[tuple[int, ...], tuple[Censoring, object]]] = WeakKeyDictionary()


def censoring(scored: Scored, groups: Groups) -> Censoring:
    """For estimates by site, each site is a stratum. In any other group of rows, small sites share one."""
    outcome, by_site = cast(Followed, scored.outcome), groups is scored.sites
    parts = None if by_site or groups.count == 1 else groups
    known, key = _KNOWN.setdefault(outcome, {}), (by_site, id(scored.site), id(scored.dropout), id(parts))
    if key not in known:
        strata = groups if by_site else _shared_strata(scored, groups, outcome.follow_up >= outcome.horizon)
        tolerance = 0.0 if by_site else _NEARLY_EXHAUSTED
        found = Censoring.estimate(
            scored.y,
            outcome.follow_up,
            outcome.horizon,
            strata,
            tolerance,
            scored.dropout,
            outcome.weight,
            outcome.course,
        )
        known[key] = found, (scored.site, parts)
    return known[key][0]


def _shared_strata(scored: Scored, groups: Groups, followed: Bools) -> Groups:
    """Whether a small site has anyone left at the horizon depends on its outcomes, so leaving it out when it
    has not would bias the rest. Its size does not depend on them."""
    width = scored.sites.count + 1
    cells = Groups(groups.codes * width + scored.sites.codes, groups.count * width)
    share = groups.each_row(divide(groups.total(followed), groups.sizes))
    expected = cells.sizes[cells.codes] * (len(scored.once) / len(scored)) * share
    return Groups(
        np.where(expected < _FEWEST_FOLLOWED, (groups.codes + 1) * width - 1, cells.codes), cells.count
    )


def observed_risk(
    status: Floats, follow_up: Floats, horizon: float, weight: Floats | None = None, course: Course = SIMPLE
) -> float:
    """By Kaplan and Meier, or Aalen and Johansen.

    NaN if follow-up ends before the horizon with some outcome unknown.
    """
    early = follow_up <= horizon
    if (
        follow_up.max() < horizon
        and not (status if course.competing is None else status + course.competing).all()
    ):
        return np.nan
    if any(each is not None for each in (weight, *course)):
        return float(incidence(status, follow_up, weight, course.entry, course.competing).by(horizon))
    is_event = np.sort(time_keys(follow_up[early], status[early] > 0)) % 2 == 0
    return float(1 - np.prod(1 - is_event / np.arange(len(status), len(status) - len(is_event), -1)))
