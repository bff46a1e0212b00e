"""Which sites, categories and times have too few patients to be shown."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sitefold.arrays import Bools, Ints
from sitefold.columns.labels import Categories
from sitefold.columns.numbers import Numbers
from sitefold.deploy.disclosure import inner_range
from sitefold.headcount import Headcount
from sitefold.validation.analysis import Analysis

TOGETHER = "(small sites)"


@dataclass(frozen=True, eq=False)
class SmallCells:
    """`tested` marks the rows that were scored."""

    analysis: Analysis
    tested: Bools

    @property
    def headcount(self) -> Headcount:
        return self.analysis.job.headcount

    def enough(self, codes: Ints, count: int) -> Bools:
        """For each code, whether enough patients have it. -1 is no code."""
        return self.headcount.enough(codes, np.bincount(codes + 1, minlength=count + 1)[1:])

    def are_few(self, rows: Bools) -> bool:
        """Whether there are such rows, and they belong to too few patients."""
        return bool(rows.any() and not self.enough(rows - 1, 1)[0])

    def sets_few_apart(self, group: Bools) -> bool:
        """Whether figures for these scored rows and for the rest would show a few, alone or beside the sites' own."""
        if self.are_few(group & self.tested) or self.are_few(~group & self.tested):
            return True
        if (site := self.analysis.job.rows.clusters.get("site")) is None:
            return False
        mostly_in = np.bincount(site, np.where(group, 1, -1) * self.tested) > 0
        return self.are_few((group != mostly_in[site]) & self.tested)

    @cached_property
    def small(self) -> Bools:
        """The sites that appear only together. If they are too few even so, the next smallest joins them."""
        rows = self.analysis.job.rows
        if (site := rows.clusters.get("site")) is None:
            return np.zeros(0, bool)
        count, scored = len(rows.site_labels), np.where(self.tested, site, -1)
        sizes = np.bincount(scored + 1, minlength=count + 1)[1:]
        small = ~self.enough(site, count) | ((sizes > 0) & ~self.enough(scored, count))
        for code in np.argsort(np.where(sizes > 0, sizes, len(site)), kind="stable") if small.any() else ():
            if not (self.are_few(small[site]) or self.are_few(small[site] & self.tested)):
                break
            small[code] = True
        return small

    @property
    def borrowed(self) -> bool:
        """Whether a site that is not itself small had to join them."""
        site = self.analysis.job.rows.clusters.get("site")
        return site is not None and bool(
            self.small.any() and (self.small & self.enough(site, len(self.small))).any()
        )

    @cached_property
    def small_sites(self) -> frozenset[str]:
        return frozenset(self.analysis.job.rows.site_labels[code] for code in np.flatnonzero(self.small))

    @cached_property
    def rare(self) -> dict[str, frozenset[str]]:
        """For each column in which a few patients stand apart from the rest, the categories that are theirs."""
        study, predictors = self.analysis.study, self.analysis.predictors
        columns = (
            predictors if self.analysis.site_facts is not None else predictors.described()
        ).columns() | predictors.categories
        if study.outcome.events() is None:
            columns[study.outcome_name] = Numbers(study.y)
        found = {}
        for name, column in columns.items():
            if isinstance(column, Categories):
                few = np.flatnonzero(~self.enough(column.codes, len(column.levels)))
                if len(few):
                    found[name] = frozenset(column.levels[code] for code in few.tolist())
            elif not column.missing.all():
                glance = column.values[~column.missing][: 10 * self.headcount.fewest_rows]
                values, counts = np.unique(glance, return_counts=True)
                if self.are_few((column.values != values[counts.argmax()]) & ~column.missing):
                    found[name] = frozenset()
        return found

    @cached_property
    def time_span(self) -> tuple[float, float] | None:
        """Round limits inside the earliest and the latest few patients."""
        rows = self.analysis.job.rows
        if rows.time is None:
            return None
        found = inner_range(rows.time, rows.clusters.get("patient", rows.origin), self.headcount.min_cell)
        return None if found is None else found.ends
