"""An order of the rows that comes from what they hold, so that no random draw depends on their place in the file.

Which of two rows comes first depends on those two alone. So the order of a training set owes nothing to the test
rows. It owes nothing to the formula either, so two runs with one seed have the same folds.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np

from sitefold.arrays import Floats, Ints, renumbered
from sitefold.columns.labels import Categories
from sitefold.columns.numbers import Numbers
from sitefold.columns.predictor import read_predictor
from sitefold.errors import InputError
from sitefold.study.study import Study

ROW_NUMBERS = re.compile(r"column 1|Unnamed: 0|__index_level_\d+__")
"""What R and pandas leave of a saved index."""


class RowOrder:
    """Worked out when first needed, as it takes a sort and many runs draw nothing."""

    def __init__(self, ranks: Ints | Callable[[], Ints], by_content: bool = True) -> None:
        self._ranks, self.by_content = ranks, by_content

    @classmethod
    def of(cls, study: Study) -> Self:
        return cls(partial(_ranks, study))

    @classmethod
    def as_given(cls, n_rows: int) -> Self:
        return cls(partial(np.arange, n_rows), by_content=False)

    @property
    def ranks(self) -> Ints:
        """Each row's place, from 0 and without gaps. Copies of a row in a resample share one."""
        ranks = self._ranks
        if not isinstance(ranks, np.ndarray):
            ranks = self._ranks = ranks()
        return ranks

    def subset(self, positions: Ints) -> Self:
        return type(self)(lambda: renumbered(self.ranks[positions]), self.by_content)

    def __reduce__(self) -> tuple[Any, ...]:
        """Workers get the ranks, and never the table."""
        return type(self), (self.ranks, self.by_content)


def _ranks(study: Study) -> Ints:
    """Sorts by one key after another, each time only the rows that are still tied."""
    order, tied, group = np.arange(study.n), np.arange(study.n), np.zeros(study.n, np.intp)
    for key in _keys(study):
        values = np.nan_to_num(key[order[tied]], nan=np.inf, posinf=np.inf, neginf=-np.inf)
        by_value = np.lexsort((values, group))
        order[tied], values = order[tied[by_value]], values[by_value]
        first = np.append(True, (group[1:] != group[:-1]) | (values[1:] != values[:-1]))
        shared = ~(first & np.append(first[1:], True))
        tied, group = tied[shared], np.cumsum(first)[shared]
        if not len(tied):
            break
    ranks = np.empty_like(order)
    ranks[order] = np.arange(study.n)
    return ranks


def _keys(study: Study) -> Iterator[Floats | Ints]:
    """The roles, the other columns, and last the outcome. Numbers precede text, as all formats agree on them."""
    table, kept, roles = study.table, study.rows - 1, study.roles
    yield from (ids.codes for ids in study.clusters.values())
    if study.time is not None:
        yield study.time
    roled = {
        table.find(name)
        for name in (*study.outcome_columns, roles.site, roles.patient, roles.time, roles.weights)
        if name
    }
    labelled: list[Categories] = []
    unreadable: list[str] = []
    for name in (name for name in table.columns if name not in roled and not ROW_NUMBERS.fullmatch(name)):
        try:
            column = read_predictor(table, name)
        except InputError:
            unreadable.append(name)
            continue
        if isinstance(column, Numbers):
            yield column.values[kept]
        else:
            labelled.append(column)
    for column in labelled:
        yield np.append(np.argsort(np.argsort(list(column.levels))), -1)[column.codes[kept]]
    for name in unreadable:
        yield table.column(name).map(str).factorize(sort=True)[0][kept]
    # Follow-up before status: of two rows that are otherwise alike, what a cut hides then decides nothing.
    yield from reversed(study.outcome.arrays().values())
    if study.outcome.weight is not None:
        yield study.outcome.weight
