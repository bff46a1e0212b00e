"""How high each fold's model predicts, from the same few rows. No outcome is read, and no prediction changed."""

from itertools import chain

import numpy as np

from sitefold.arrays import Ints, in_turn
from sitefold.columns.block import in_blocks
from sitefold.study.rows import Predictors

_REFERENCE_ROWS = 200


def reference_rows(predictors: Predictors, most: int = _REFERENCE_ROWS) -> Ints:
    """Rows spread evenly through the predictors' values, whatever the order of the file."""
    codes = {
        name: each.codes.astype(float)
        for name, each in predictors.categories.items()
        if name not in predictors.numbers
    }
    names = sorted([*codes, *predictors.numbers])
    factors = dict(zip(names, np.random.default_rng(0).normal(size=len(names)).tolist(), strict=True))
    key = np.zeros(len(predictors))
    for own, cells in chain(in_blocks(codes), in_blocks(predictors.numbers)):
        key += in_turn(
            np.array([factors[name] for name in own])[:, None] * np.where(np.isnan(cells), np.pi, cells)
        )
    places = (np.arange(count := min(len(key), most)) + 0.5) * len(key) / count
    return np.argsort(key)[places.astype(np.intp)]
