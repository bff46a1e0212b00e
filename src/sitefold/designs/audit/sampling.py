"""Samples of rows that are drawn by what the rows hold, and not by where they stand. They need no sort of all rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sitefold.arrays import Floats, Ints
from sitefold.compiled import kernel
from sitefold.designs.audit.copies import Hashes, hashed, row_hashes


class Lottery:
    """Gives each row a ticket. Rows that differ in nothing that the audit sees may swap theirs, to no effect."""

    def __init__(self, content: Hashes, roles: Sequence[Floats | Ints]) -> None:
        """`content` are the rows' hashes, and `roles` all else that decides their sides; none if no two hashes tie."""
        self._tickets = content
        if roles:
            tickets = content + row_hashes(roles, first=-1 - len(roles))
            # Identical rows must not be drawn all together or not at all.
            classes, distinct = pd.factorize(tickets)
            self._tickets = tickets + hashed(_occurrences(classes, len(distinct)), -1)

    def draw(self, count: int, among: Ints | None = None) -> Ints:
        """At most `count` rows, such that the first few of them are a sample too."""
        tickets = self._tickets if among is None else self._tickets[among]
        drawn = np.argpartition(tickets, count)[:count] if len(tickets) > count else np.arange(len(tickets))
        drawn = drawn[np.argsort(tickets[drawn])]
        return drawn if among is None else among[drawn]


@kernel
def _occurrences(classes: Ints, n_classes: int) -> Ints:
    """How many earlier rows have each row's class."""
    seen, earlier = np.zeros(n_classes, np.intp), np.empty(len(classes), np.intp)
    for row in range(len(classes)):
        earlier[row] = seen[classes[row]]
        seen[classes[row]] += 1
    return earlier
