"""Fits to awkward data, beside glmm with 25 nodes: `python simulations/awkward_fits.py [DATA_SETS]`.

Both fits are judged by one accurate integral. Needs the bench extra, and takes a few minutes.
"""

import sys
import warnings
from collections import Counter
from pathlib import Path

import glmm
import numpy as np
import pandas as pd

from sitefold.models.mixed.random_intercept import fit_random_intercept
from sitefold.models.sample import Sample

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from awkward import accurate_loglik, awkward_data

TOLERANCE = 1e-3


def peer_loglik(X, y, groups):
    """glmm gets standardised columns, which can only help it. None if it fails."""
    X = (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 1e-300)
    data = {f"x{index}": values for index, values in enumerate(X.T.copy())}
    formula = f"y ~ {' + '.join(data)} + (1 | g)"
    try:
        fit = glmm.fit(data | {"y": y, "g": pd.Categorical(groups.astype(str))}, formula, "binomial", nagq=25)
    except ValueError, RuntimeError:
        return None
    coef = np.nan_to_num(fit.beta)
    sigma = np.sqrt(np.ravel(fit.varcorr)[0]) if len(fit.varcorr) else 0.0
    return accurate_loglik(coef[0] + X @ coef[1:], y, groups, sigma) if np.isfinite(sigma) else None


def main(data_sets=1000):
    warnings.simplefilter("ignore")
    counts, worst_error, worst_shortfall = Counter(), 0.0, 0.0
    for seed in range(data_sets):
        X, y, groups = awkward_data(seed)
        fit = fit_random_intercept(Sample(X, y, groups))
        ours = accurate_loglik(fit.linear_predictor(X), y, groups, fit.response.sigma)
        worst_error = max(worst_error, abs(ours - fit.loglik))
        counts["did not converge"] += not fit.optimiser.converged
        if fit.separating or any("no finite estimate" in note for note in fit.notes):
            counts["separated by a predictor or by the clusters"] += 1
        elif (theirs := peer_loglik(X, y, groups)) is None:
            counts["glmm gave no fit"] += 1
        else:
            counts["compared"] += 1
            counts["ours below glmm's by over 1e-3"] += ours < theirs - TOLERANCE
            counts["ours above glmm's by over 1e-3"] += ours > theirs + TOLERANCE
            worst_shortfall = max(worst_shortfall, theirs - ours)
    print(f"{data_sets} data sets")
    for outcome, count in counts.items():
        print(f"{outcome}: {count}")
    print(f"largest shortfall in log-likelihood: {worst_shortfall:.1e}")
    print(f"largest error of our reported log-likelihood: {worst_error:.1e}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
