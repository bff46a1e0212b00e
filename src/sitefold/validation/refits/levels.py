"""How high each fold's model predicts, from the same few rows. No outcome is read, and no prediction changed."""

import numpy as np

from sitefold.arrays import Ints
from sitefold.study.rows import Predictors

_REFERENCE_ROWS = 200


def reference_rows(predictors: Predictors, most: int = _REFERENCE_ROWS) -> Ints:
    """Rows spread evenly through the predictors' values, whatever the order of the file."""
    columns = {
        name: each.codes.astype(float) for name, each in predictors.categories.items()
    } | predictors.numbers
    key = np.zeros(len(predictors))
    for factor, name in zip(np.random.default_rng(0).normal(size=len(columns)), sorted(columns), strict=True):
        key += factor * np.where(np.isnan(columns[name]), np.pi, columns[name])
    places = (np.arange(count := min(len(key), most)) + 0.5) * len(key) / count
    return np.argsort(key)[places.astype(np.intp)]
