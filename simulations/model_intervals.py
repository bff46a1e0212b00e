"""Coverage of the models' 95% intervals, and size of the assumption checks at 5%.

`python simulations/model_intervals.py [DATA_SETS]`
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

from sitefold.models.glm.gee import fit_gee_linear
from sitefold.models.mixed.assumptions import check_assumptions
from sitefold.models.mixed.linear_mixed import fit_linear_mixed
from sitefold.models.mixed.random_intercept import fit_random_intercept
from sitefold.models.sample import Sample

# Clusters, their mean size, and sigma.
DESIGNS = [(5, 200, 0.7), (10, 50, 0.3), (20, 50, 1.0), (100, 20, 0.5), (300, 4, 2.0), (30, 30, 0.0)]
INTERCEPT, COEF = -1.0, np.array([0.5, 0.3])


def covers(table, truth):
    return (table["lower"].to_numpy() <= truth) & (truth <= table["upper"].to_numpy())


def one_data_set(clusters, size, sigma, rng):
    """One predictor varies within clusters and one only between them."""
    groups = np.repeat(np.arange(clusters), np.ceil(size * rng.uniform(0.3, 1.7, clusters)).astype(int))
    within = rng.standard_normal(len(groups)) + 0.5 * rng.standard_normal(clusters)[groups]
    X = np.column_stack([within, rng.standard_normal(clusters)[groups]])
    eta = INTERCEPT + X @ COEF + sigma * rng.standard_normal(clusters)[groups]
    binary = Sample(X, (rng.random(len(eta)) < expit(eta)).astype(float), groups)
    continuous = Sample(X, eta + 1.5 * rng.standard_normal(len(eta)), groups)
    fits = {
        "logistic": (binary, fit_random_intercept(binary), np.pi**2 / 3),
        "linear": (continuous, fit_linear_mixed(continuous), 1.5**2),
        "linear GEE": (continuous, fit_gee_linear(continuous), None),
        "linear GEE, uncorrected": (continuous, fit_gee_linear(continuous, corrected=False), None),
    }
    for model, (sample, fit, residual) in fits.items():
        terms = fit.table(["within", "between"])
        results = dict(zip(terms["term"], covers(terms, np.append(INTERCEPT, COEF)), strict=True))
        if residual:
            truth = [sigma, sigma**2 / (sigma**2 + residual)]
            results["sigma"], results["ICC"] = covers(fit.parameters()[:2], truth)
            results["size check"], results["means check"] = check_assumptions(sample, fit)["p_value"] < 0.05
        yield {"model": model, "design": f"{clusters} x {size}, sigma {sigma}", **results}


def main(data_sets=1000):
    rng = np.random.default_rng(0)
    rows = [row for design in DESIGNS for _ in range(data_sets) for row in one_data_set(*design, rng)]
    shares = pd.DataFrame(rows).set_index(["model", "design"]).astype(float)
    print(
        (100 * shares.groupby(["model", "design"], sort=False).mean())
        .round(1)
        .sort_index(level=0, sort_remaining=False)
        .to_string(na_rep="")
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
