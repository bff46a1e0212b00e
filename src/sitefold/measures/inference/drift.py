"""A test for a change over periods that may be repeated as each period comes in.

docs/methods/monitoring.md derives it.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from sitefold.arrays import Floats
from sitefold.measures.groups import divide
from sitefold.measures.inference.parts import InParts

# The 666 splits of 37 periods are correlated: far out in the tail they behave like this many separate tests.
_PERIODS, _SEPARATE_TESTS = 37, 120
# Of `Family.evidence`, on each side of a split.
_FEWEST = 20


class Drift(NamedTuple):
    """The clearest split: periods before `began` against those from it to `until`. Periods are positions.

    `p_value` allows for all splits and looks. `found` is the first period by which it was below the level, or -1.
    """

    began: int
    until: int
    found: int
    before: float
    after: float
    p_value: float


def find_change(parts: InParts, evidence: Floats, alpha: float, *, repeated: bool) -> Drift | None:
    """At each look, every earlier period is tried as the start of a change. None if no split can be tested.

    With `repeated`, more looks are expected, and a look's result does not depend on the periods that follow it.
    """
    size, count = parts.size, len(parts.size)

    def sides(values: Floats) -> tuple[Floats, Floats]:
        """Sums before each split (down), and from it up to each look (across)."""
        total = np.cumsum(values)
        return (total - values)[:, None], total - (total - values)[:, None]

    (size_before, size_after), sums = sides(size), sides(size * np.nan_to_num(parts.value))
    before, after = divide(sums[0], size_before), divide(sums[1], size_after)

    products = parts.covariance * np.outer(size, size)
    square = np.pad(products.cumsum(axis=0).cumsum(axis=1), (1, 0))
    first, whole, across = square.diagonal()[:-1, None], square.diagonal()[1:], square[:-1, 1:]
    variance = divide(first, size_before**2) + divide(whole - 2 * across + first, size_after**2)
    variance -= 2 * divide(across - first, size_before * size_after)
    # Without a change, each side's variance follows from its size. A side that is extreme by luck looks too precise.
    own_before, own_after = sides(products.diagonal())
    own = divide(own_before, size_before**2) + divide(own_after, size_after**2)
    variance *= np.fmax(divide(divide(own_before + own_after, size_before * size_after), own), 1)
    variance *= 1 + parts.scored.training_noise * (parts.metric.ideal is not None)

    enough, people = (np.minimum(*sides(each * (size > 0))) for each in (evidence, parts.people))
    tested = (enough >= _FEWEST) & (variance > 0)
    if not tested.any():
        return None
    z = np.where(tested, np.abs(after - before) / np.sqrt(np.where(tested, variance, 1)), 0)
    looks, split = np.arange(count), z.argmax(axis=0)
    tests = _SEPARATE_TESTS if repeated else min(_SEPARATE_TESTS, int(tested.sum()))
    tests *= np.maximum((looks + 1) / _PERIODS, 1) ** 4
    p_values = 2 * stdtr(np.maximum(people[split, looks] - 1, 1), -z[split, looks]) * tests
    until = int(np.lexsort((-z[split, looks], np.where(tested.any(axis=0), p_values, np.inf)))[0])
    began, alarms = int(split[until]), np.flatnonzero(p_values < alpha)
    found = int(alarms[0]) if len(alarms) else -1
    return Drift(began, until, found, before[began, 0], after[began, until], float(p_values[until]))
