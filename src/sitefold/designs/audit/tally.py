"""Running totals over a training set that changes little from one fold to the next."""

import numpy as np

from sitefold.arrays import Bools, Ints


class Changes:
    """The rows that join and leave the training set, which starts as all rows."""

    def __init__(self, n_rows: int) -> None:
        self._train = np.ones(n_rows, bool)

    def move_to(self, train: Bools) -> tuple[Ints, Ints]:
        changed = np.flatnonzero(train != self._train)
        self._train, joins = train, train[changed]
        return changed[joins], changed[~joins]


class Tally:
    """How many training rows hold each code."""

    def __init__(self, codes: Ints) -> None:
        self.totals = np.bincount(codes)
        self.codes = codes.astype(np.min_scalar_type(len(self.totals)))
        self.training = self.totals.copy()

    def update(self, joined: Ints, left: Ints) -> None:
        np.add.at(self.training, self.codes[joined], 1)
        np.subtract.at(self.training, self.codes[left], 1)

    def in_training(self, rows: Ints) -> Bools:
        """Whether each row's code is also that of a training row."""
        counts: Ints = self.training[self.codes[rows]]
        return counts > 0

    def count(self, rows: Ints) -> Ints:
        return np.bincount(self.codes[rows], minlength=len(self.totals))
