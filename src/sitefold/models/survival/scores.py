"""The score residuals of a proportional hazards model, with Breslow's rule for ties."""

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.models.robust import Working
from sitefold.models.weighting import as_fitted


def hazard_working(
    X: Floats,
    status: Floats,
    follow_up: Floats,
    relative: Floats,
    weight: Floats | None,
    cluster: Ints | None,
) -> Working:
    """`relative` is each row's relative hazard, times the mean frailty of its cluster."""
    if weight is not None:
        plain = hazard_working(X[:, :0], status * weight, follow_up, relative * weight, None, None)
        weight = as_fitted(weight, plain.residual / weight, cluster)
        status, relative = status * weight, relative * weight
    place = np.unique(follow_up, return_inverse=True)[1]

    def at_risk(values: Floats) -> Floats:
        return np.cumsum(np.bincount(place, values)[::-1], dtype=np.float64)[::-1]

    size = np.maximum(at_risk(relative), 1e-300)
    jumps = np.bincount(place, status) / size
    expected = relative * np.cumsum(jumps)[place]
    centring = np.empty(X.shape[::-1])
    for j, centre in enumerate(expected @ X / expected.sum()):
        # A score is measured from the mean of those at risk, which moves with time.
        mean = at_risk(relative * (X[:, j] - centre)) / size
        centring[j] = status * mean[place] - relative * np.cumsum(mean * jumps)[place]
    return Working(status - expected, expected, centring=centring)
