"""Whether weighted samples of cases and controls recover their cohorts: `python simulations/weights.py [RUNS]`."""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from mixed_effects import summary
from scipy import special

import sitefold as sf

COEF, SIGMA, VARIANCE = np.array([0.8, 0.5]), 0.6, 0.3
BINARY, TIMED = {"outcome": "y"}, {"outcome": ("days", "dead"), "horizon": 10}
# The roles, the model, the sites and their rows, and the true spread between them.
FITS = {
    "logistic": (BINARY, "logistic", 1, 20_000, 0),
    "random intercept, 15 sites": (BINARY, "random-intercept", 15, 1_400, SIGMA),
    "random intercept, 200 sites": (BINARY, "random-intercept", 200, 100, SIGMA),
    "random intercept, 1,000 sites": (BINARY, "random-intercept", 1_000, 20, SIGMA),
    "Cox": (TIMED, "cox", 1, 20_000, 0),
    "frailty, 15 sites": (TIMED, "frailty", 15, 1_400, VARIANCE),
    "frailty, 200 sites": (TIMED, "frailty", 200, 100, VARIANCE),
}
MEASURES = {
    "binary": (BINARY, 1),
    "binary, 15 sites": (BINARY, 15),
    "censored": (TIMED, 1),
    "censored, 15 sites": (TIMED, 15),
}


def cohort(rng, sites, rows):
    """About 5% have the event. Sites differ only if there are several."""
    site, X = np.repeat(np.arange(sites), rows), rng.normal(size=(sites * rows, 2))
    eta, differ = -3.5 + X @ COEF, sites > 1
    frailty = rng.gamma(1 / VARIANCE, VARIANCE, sites)[site] if differ else 1
    time, end = rng.exponential(10 * np.exp(-eta) / frailty), rng.uniform(3, 20, len(site))
    y = rng.random(len(site)) < special.expit(eta + differ * rng.normal(0, SIGMA, sites)[site])
    columns = {"site": site, "x": X[:, 0], "z": X[:, 1], "y": 1 * y, "risk": special.expit(0.9 * eta - 0.2)}
    return pd.DataFrame(columns | {"days": np.minimum(time, end), "dead": 1 * (time < end)})


def study(rng, roles, sites, rows):
    """All cases, and of the others 10% at even sites and 20% at odd ones."""
    frame = cohort(rng, sites, rows)
    chance = np.where(frame["y" if roles is BINARY else "dead"] == 1, 1, 0.1 + 0.1 * (frame["site"] % 2))
    sample = frame.assign(w=1 / chance)[rng.random(len(frame)) < chance]
    return sf.Study(sample, weights="w", site="site" if sites > 1 else None, **roles)


def fitted(name, seed):
    roles, model, sites, rows, spread = FITS[name]
    tables = sf.fit(study(np.random.default_rng(seed), roles, sites, rows), "x + z", model=model).tables
    found = tables["coefficients"].assign(name=["intercept", "x", "z"], truth=[-3.5, *COEF])
    return pd.concat([found, tables["parameters"][:1].assign(name="spread", truth=spread)][: 1 + (sites > 1)])


def measured(result):
    table = result.summary.query("scope in ('overall', 'within_site') and metric not in ('ici', 'e90')")
    return table.assign(name=table["metric"] + np.where(table["scope"] == "overall", "", " within"))


def scored(name, seed):
    roles, sites = MEASURES[name]
    return measured(
        sf.score(study(np.random.default_rng(seed), roles, sites, 21_000 // sites), "risk", baseline=0.05)
    )


def truth(name):
    """From a very large cohort, without sampling."""
    roles, sites = MEASURES[name]
    frame = cohort(np.random.default_rng(10**6), *((4_000, 1_400) if sites > 1 else (1, 4_000_000)))
    result = sf.score(sf.Study(frame, site="site" if sites > 1 else None, **roles), "risk", baseline=0.05)
    return measured(result).set_index("name")["estimate"]


def show(name, table):
    found = table.groupby("name", sort=False)[["estimate", "lower", "upper", "truth"]].apply(summary)
    print(f"\n{name}\n{found.T.round(3)}", flush=True)


def main(runs=500):
    with Parallel(-1) as parallel:
        for name in FITS:
            show(name, pd.concat(parallel(delayed(fitted)(name, seed) for seed in range(runs))))
        for name in MEASURES:
            table = pd.concat(parallel(delayed(scored)(name, seed) for seed in range(runs)))
            show(name, table.assign(truth=table["name"].map(truth(name))))


if __name__ == "__main__":
    pd.set_option("display.width", 200, "display.max_columns", 20)
    main(*map(int, sys.argv[1:]))
