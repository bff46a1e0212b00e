"""A metric in each part of the rows, such as subgroups or periods, which sites and patients may span."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.compiled import kernel
from sitefold.measures.groups import Groups, divide
from sitefold.measures.inference.intervals import LARGEST_SHARE, Student, Uncertainty, by_unit, with_fitting
from sitefold.measures.inference.scopes import over_all
from sitefold.measures.inference.sites import pooled_variance
from sitefold.measures.inference.summary import Summary, interval
from sitefold.measures.metric import Estimates, Metric
from sitefold.measures.scored import Scored

_ONE_SITE = "all at one site, so the interval is for that site"


@kernel
def _add_people(
    person: Ints,
    part: Ints,
    influence: Floats,
    leverage: Floats,
    scale: Floats,
    covariance: Floats,
    moments: Floats,
) -> None:
    """The jackknife's covariance between parts, from entries in order of person. It overwrites `influence`.

    `moments` gets each part's sums of fourth powers, and of its people's squared shares.
    """
    first = 0
    for entry in range(len(part)):
        here = part[entry]
        share = leverage[entry] * scale[here]
        own = influence[entry] = influence[entry] / (1 - min(share, LARGEST_SHARE))
        covariance[here, here] += own * own
        moments[0, here] += (own * own) ** 2
        moments[1, here] += share * share
        if person[entry] != person[first]:
            first = entry
        for other in range(first, entry):
            covariance[here, part[other]] += own * influence[other]
            covariance[part[other], here] += own * influence[other]


class Parts:
    """A division of some rows, with what every metric needs to know of it. An entry is a person within a part."""

    def __init__(self, scored: Scored, groups: Groups) -> None:
        self.scored, self.groups, self._entries = scored, groups, scored.people
        if (people := scored.people) is None:
            self._person, self._part = np.arange(len(scored)), groups.codes
        else:
            self._person, self._part = np.arange(people.count), np.empty(people.count, np.intp)
            self._part[people.codes] = groups.codes
            if not np.array_equal(self._part[people.codes], groups.codes):
                pairs, codes = np.unique(people.codes * groups.count + groups.codes, return_inverse=True)
                self._entries, (self._person, self._part) = (
                    Groups(codes, len(pairs)),
                    np.divmod(pairs, groups.count),
                )
        self._people = Groups(self._part, groups.count).sizes
        self._at_sites = None
        if scored.unit == "site":
            self._at_sites = Groups(
                groups.codes * scored.sites.count + scored.sites.codes, groups.count * scored.sites.count
            )

    def measure(self, metric: Metric) -> InParts:
        groups, count, entries = self.groups, self.groups.count, self._entries
        found = metric.estimate(over_all(metric, self.scored), groups)

        def leverage(by: Groups) -> Floats:
            return by.sizes if found.leverage is None else by.total(found.leverage)

        totals = shares = np.zeros((count, 1))
        if (cells := self._at_sites) is None:
            scale = np.nan_to_num(divide(1, leverage(groups)))
        else:
            totals, shares = (
                each.reshape(count, -1) for each in (cells.total(found.influence), leverage(cells))
            )
            scale = np.nan_to_num(divide(1, shares.sum(axis=1)))
            shares = shares * scale[:, None]
        if entries is None:
            own = found.influence, np.ones(len(self.scored)) if found.leverage is None else found.leverage
        else:
            own = entries.total(found.influence), leverage(entries)
        covariance, moments, people = np.zeros((count, count)), np.zeros((2, count)), self._people
        _add_people(self._person, self._part, *own, scale, covariance, moments)
        squares, (fourths, size_noise) = covariance.diagonal(), moments
        df = np.fmin(people - 1, divide(2 * squares**2, fourths - divide(squares**2, people)))
        slim = replace(found, influence=np.empty(0), leverage=None)
        return InParts(
            metric, self.scored, groups.sizes, slim, covariance, people, df, size_noise, totals, shares
        )


@dataclass(frozen=True, eq=False)
class InParts:
    """`covariance` has people as the unit, and `size_noise` is the relative variance of each part's size.

    `site_totals` and `site_shares` are (parts, sites).
    """

    metric: Metric
    scored: Scored
    rows: Floats
    estimates: Estimates
    covariance: Floats
    people: Floats
    df: Floats
    size_noise: Floats
    site_totals: Floats
    site_shares: Floats

    def first(self, count: int) -> InParts:
        """Without the later parts."""
        estimates = replace(self.estimates, value=self.value[:count], size=self.estimates.size[:count])
        each = {
            name: getattr(self, name)[:count]
            for name in ("rows", "people", "df", "size_noise", "site_totals", "site_shares")
        }
        return replace(self, estimates=estimates, covariance=self.covariance[:count, :count], **each)

    @property
    def value(self) -> Floats:
        return self.estimates.value

    @cached_property
    def size(self) -> Floats:
        """0 where the metric is undefined."""
        return np.where(np.isfinite(self.value) & (self.estimates.size > 0), self.estimates.size, 0)

    @cached_property
    def _spans_sites(self) -> Bools:
        return np.asarray((self.site_shares > 0).sum(axis=1) > 1)

    def summaries(self, level: float) -> list[Summary]:
        """Each part with the intervals that it would have alone."""
        variance = self.covariance.diagonal()
        wide = np.flatnonzero(self._spans_sites & (variance > 0) & (self.df > 0))
        over_sites: dict[int, Student] = {}
        if len(wide):
            in_hand = Student(variance[wide], self.df[wide])
            if sites := by_unit(self.scored, in_hand, self.site_totals[wide], self.site_shares[wide]).sites:
                over_sites = dict(
                    zip(wide.tolist(), map(Student, sites.variance, sites.df, strict=False), strict=True)
                )
        found, sampling = [], self.scored.design_effects(self.scored.whole)[0]
        for part, value in enumerate(self.value.tolist()):
            if np.isnan(value) or self.people[part] < 2:
                why = "" if self.estimates.note is None else self.estimates.note[part]
                found.append(Summary(value, note=why or "too few patients"))
                continue
            error = Uncertainty(Student(variance[part], self.df[part]), over_sites.get(part))
            people = self.size[part] * self.people[part] / self.rows[part] / sampling
            row = interval(self.metric, value, with_fitting(self.metric, error, self.scored), level, people)
            found.append(row.noted(_ONE_SITE * (self.scored.unit == "site" and not self._spans_sites[part])))
        return found

    def against_the_rest(self, level: float) -> Floats:
        """Rows of: each part less the mean of the others by size, the half width of that, and its p-value.

        For the p-value, the variance is at least what the parts' sizes imply. A part that is extreme by luck tends
        to look precise too, which matters far out in the tail.
        """
        others = self.size * ~np.eye(len(self.size), dtype=bool)
        others = divide(others, others.sum(axis=1, keepdims=True))
        contrast, own = np.eye(len(others)) - others, self.covariance.diagonal()
        rest = others @ np.nan_to_num(self.value)
        # Where the others differ among themselves, their mean also moves with their sizes.
        by_size = others * np.nan_to_num(self.value - rest[:, None])
        variance = (
            np.maximum(((contrast @ self.covariance) * contrast).sum(axis=1), 0)
            + by_size**2 @ self.size_noise
        )
        implied = np.nan_to_num(pooled_variance(np.sqrt(own), self.size))
        floor = variance * np.fmax(divide(contrast**2 @ implied, contrast**2 @ own), 1)
        df = divide((contrast**2 @ own) ** 2, contrast**4 @ np.nan_to_num(divide(own**2, self.df)))
        usable = (variance > 0) & (self.people > 1)
        sites = None
        if self.scored.unit == "site":
            usable &= self._spans_sites & ((others @ self.site_shares > 0).sum(axis=1) > 1)
            sites = self._contrast_by_sites(
                contrast, by_size, contrast**2 @ (implied[:, None] * self.site_shares)
            )
        difference = self.value - rest
        half_width = Uncertainty(Student(variance, df), sites).half_width(level)
        tails = [each.tail(np.abs(difference)) for each in (Student(floor, df), sites) if each]
        return np.array([difference, *np.where(usable, [half_width, 2 * np.max(tails, axis=0)], np.nan)])

    def _contrast_by_sites(self, contrast: Floats, by_size: Floats, expected: Floats) -> Student:
        """The bias-reduced sandwich, with Bell and McCaffrey's degrees of freedom from each site's `expected` part."""
        adjusted = self.site_totals / np.sqrt(1 - np.minimum(self.site_shares, LARGEST_SHARE))
        share = np.minimum(divide(expected, expected.sum(axis=1, keepdims=True)), LARGEST_SHARE)
        cross = share**2 / (1 - share)
        spread = (share**2 - cross**2).sum(axis=1) + cross.sum(axis=1) ** 2
        totals = contrast @ adjusted - by_size @ self.site_shares
        return Student((totals**2).sum(axis=1), np.fmax(divide(1, spread), 1))
