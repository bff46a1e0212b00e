"""Which folds share their imputations, so that 466 hospitals do not take 466 runs of the chained equations."""

import numpy as np

from sitefold.designs.folds import Design
from sitefold.learners.frame import Batch

_MANY_ROWS = 100_000
# The most folds that each impute for themselves, and the batches that more of them form.
_ALONE, _BATCHES, _BATCHES_OF_MANY_ROWS = 20, 10, 5


def batches(design: Design, rows: int) -> dict[int, Batch]:
    """By fold, where there are many that each hold out whole sites and train on all the rest."""
    count = _BATCHES_OF_MANY_ROWS if rows > _MANY_ROWS else _BATCHES
    few = len(design) <= (count if rows > _MANY_ROWS else _ALONE)
    if few or design.temporal or not design.holds_out_sites or design.repeats > 1:
        return {}
    found, members = [Batch(number, np.ones(rows, bool)) for number in range(count)], {}
    for index, fold in enumerate(design):
        if not any(fold.left_out.values()):
            members[index] = found[index % count]
            members[index].untested[fold.test] = False
    return members
