"""Bias, coverage, width and power of held-out permutation importance: python simulations/importance.py [RUNS]

The truth is the importance of each run's final model in 400,000 patients at 4,000 new sites.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import sitefold as sf

NAMES = ["strong", "weak", "noise", "marker"]


def cohort(rng, sites, size):
    """Half of the marker's variance lies between sites, and that half goes with their risk."""
    site, (effect, own) = np.arange(sites).repeat(size), rng.normal(size=(2, sites))
    data = pd.DataFrame(rng.normal(size=(len(site), 4)), columns=NAMES).assign(site=site)
    data["marker"] += own[site]
    eta = -1 + data["strong"] + 0.25 * data["weak"] + 0.4 * (effect + own)[site]
    return data.assign(y=rng.binomial(1, 1 / (1 + np.exp(-eta))))


def run(seed, sites, size):
    rng = np.random.default_rng(seed)
    result = sf.validate(
        sf.Study(cohort(rng, sites, size), outcome="y", site="site"), NAMES, importance=True, jobs=1
    )
    new = cohort(rng, 4_000, 100)

    def loss(data):
        return sf.log_loss(data["y"], result.model.predict(data[NAMES])["prediction"])

    with warnings.catch_warnings(action="ignore"):
        truth = {name: loss(new.assign(**{name: rng.permutation(new[name])})) - loss(new) for name in NAMES}
    return result.tables["importance"].assign(truth=lambda table: table["predictor"].map(truth))


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 400
    for shape in (6, 300), (30, 100):
        found = pd.concat(Parallel(-1)(delayed(run)(seed, *shape) for seed in range(runs)))
        found = found.assign(
            bias=found["importance"] - found["truth"],
            covered=found["truth"].between(found["lower"], found["upper"]),
            width=found["upper"] - found["lower"],
            above_0=found["lower"] > 0,
        )
        groups = found.groupby("predictor")
        table = groups[["truth", "bias", "covered", "above_0", "site_share"]].mean()
        table["width / needed"] = groups["width"].mean() / (2 * 1.96 * groups["bias"].std())
        print(f"{shape[0]} sites of {shape[1]}", table.round(4), sep="\n")
