"""Rows as arrays: all that fits and measures know of the data. No table or patient id goes further than this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, groupby, islice
from typing import NamedTuple, Self

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.columns.block import NumberBlock, in_blocks, joined, selected
from sitefold.columns.labels import Categories
from sitefold.columns.numbers import Numbers
from sitefold.outcomes.outcome import Outcome
from sitefold.study.study import Study

MOST_DESCRIBED = 200


class Encoded(NamedTuple):
    """A model's matrix for some rows, where it is at hand, and what made it."""

    encoding: object
    matrix: Floats


@dataclass(frozen=True)
class Predictors:
    """A column stands in both mappings where a formula uses it both ways."""

    numbers: Mapping[str, Floats]
    categories: dict[str, Categories]
    rows: Ints  # 1-based input rows, for messages
    encoded: Encoded | None = None

    @classmethod
    def of(cls, study: Study, names: Sequence[str]) -> Self:
        """Each column as its content decides."""
        plain = study.plain_predictors(names)
        others = {name: study.predictor(name) for name in names if name not in plain}
        numbers = {name: each.values for name, each in others.items() if isinstance(each, Numbers)}
        categories = {name: each for name, each in others.items() if isinstance(each, Categories)}
        return cls(joined(plain, numbers), categories, study.rows)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        return len(self.numbers) + sum(name not in self.numbers for name in self.categories)

    def take(self, rows: Ints) -> Self:
        return self.take_each(rows, {})

    def take_each(self, rows: Ints, instead: Mapping[str, Ints]) -> Self:
        """As `take`, but some columns have the values of other rows."""
        numbers: Mapping[str, Floats]
        if isinstance(self.numbers, NumberBlock):
            numbers = block = self.numbers.take(rows)
            for _, alike in groupby(filter(block.__contains__, instead), lambda name: id(instead[name])):
                names = list(alike)
                places = [block.places[name] for name in names]
                block.cells[places] = self.numbers.cells[places].take(instead[names[0]], axis=1)
        else:
            numbers = {name: values[instead.get(name, rows)] for name, values in self.numbers.items()}
        return type(self)(
            numbers,
            {
                name: replace(each, codes=each.codes[instead.get(name, rows)])
                for name, each in self.categories.items()
            },
            self.rows[rows],
        )

    def only(self, names: Sequence[str]) -> Self:
        wanted = set(names)
        if (
            type(self) is Predictors
            and self.encoded is None
            and wanted.issuperset([*self.numbers, *self.categories])
        ):
            return self
        return type(self)(
            selected(self.numbers, [name for name in self.numbers if name in wanted]),
            {name: column for name, column in self.categories.items() if name in wanted},
            self.rows,
        )

    def columns(self) -> dict[str, Numbers | Categories]:
        return {**{name: Numbers(values) for name, values in self.numbers.items()}, **self.categories}

    def described(self) -> Self:
        """Those that a table of the patients has room for: categories before numbers."""
        return self.only(list(islice([*self.categories, *self.numbers], MOST_DESCRIBED)))

    @cached_property
    def gappy(self) -> list[str]:
        """The columns that have gaps."""
        numbers = (compress(names, np.isnan(cells).any(axis=1)) for names, cells in in_blocks(self.numbers))
        categories = [
            name for name, each in self.categories.items() if name not in self.numbers and each.missing.any()
        ]
        return [*(name for some in numbers for name in some), *categories]

    def missing(self, name: str) -> Bools:
        return np.isnan(self.numbers[name]) if name in self.numbers else self.categories[name].codes < 0


@dataclass(frozen=True, eq=False)
class Rows:
    """A study, or a resample of it.

    `clusters` has each row's code at each declared level ("site", "patient"), and `origin` its place in the study.
    A formula's random effects add other levels, whose labels are in `group_labels` unless they lie within patients.
    """

    outcome: Outcome
    predictors: Predictors
    clusters: Mapping[str, Ints]
    origin: Ints
    time: Floats | None = None
    site_labels: tuple[str, ...] = ()
    group_labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, study: Study, predictors: Predictors) -> Self:
        clusters = {level: ids.codes for level, ids in study.clusters.items()}
        labels = () if study.site is None else tuple(study.site.levels)
        return cls(study.outcome, predictors, clusters, np.arange(study.n), study.time, labels)

    def __len__(self) -> int:
        return len(self.origin)

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            outcome=self.outcome.take(rows),
            predictors=self.predictors.take(rows),
            clusters={level: codes[rows] for level, codes in self.clusters.items()},
            origin=self.origin[rows],
            time=None if self.time is None else self.time[rows],
        )

    def codes(self, level: str | None, rows: Ints | slice = slice(None)) -> Ints | None:
        """Some rows' clusters; None if there is no such level."""
        return self.clusters[level][rows] if level in self.clusters and level is not None else None

    def labels(self, level: str) -> tuple[str, ...]:
        return self.site_labels if level == "site" else self.group_labels[level]

    def parents(self, level: str, outer: str) -> Ints:
        """Each cluster's outer cluster."""
        parents = np.zeros(len(self.cluster_sizes[level]), np.intp)
        parents[self.clusters[level]] = self.clusters[outer]
        return parents

    @cached_property
    def cluster_sizes(self) -> dict[str, Ints]:
        return {level: np.bincount(codes) for level, codes in self.clusters.items()}
