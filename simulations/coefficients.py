"""Coverage of the final model's coefficient intervals, where sites and patients both matter.

    python simulations/coefficients.py [RUNS]

Each site has 40 patients of 6 visits. A coefficient's true value is its limit in a very large data set.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import sitefold as sf

TERMS = ["of_site", "of_patient", "of_visit"]
MODELS = [
    ("y", "logistic", None),
    ("y", "firth", None),
    ("y", "random-intercept", "site"),
    ("y", "random-intercept", "patient"),
    ("y", "gee", "patient"),
    ("value", "linear", None),
    ("value", "random-intercept", "site"),
    ("value", "random-intercept", "patient"),
    ("Surv(time, status)", "cox", None),
    ("Surv(time, status)", "frailty", "site"),
]


def draw(rng, sites):
    patient = np.repeat(np.arange(40 * sites), 6)
    site, normal = patient // 40, rng.standard_normal
    x = np.column_stack([normal(sites)[site], normal(40 * sites)[patient], normal(len(site))])
    eta = x @ [0.3, 0.5, 0.5] + 0.5 * normal(sites)[site] + normal(40 * sites)[patient]
    event, lost = rng.exponential(np.exp(-eta)), rng.exponential(2, len(site))
    outcomes = {"y": (rng.random(len(site)) < expit(eta - 1)) * 1, "value": eta + normal(len(site))}
    outcomes |= {"time": np.minimum(event, lost), "status": (event < lost) * 1}
    return pd.DataFrame(x, columns=TERMS).assign(site=site, patient=patient, **outcomes)


def coefficients(frame, outcome, model, cluster):
    horizon = 0.5 if "Surv" in outcome else None
    study = sf.Study(frame, outcome=outcome, site="site", patient="patient", horizon=horizon)
    return sf.fit(study, TERMS, model=model, cluster=cluster, jobs=1).tables["coefficients"].iloc[1:]


def main(runs=500):
    warnings.simplefilter("ignore")
    print(
        "| Outcome | Model | Sites | Covers, %: "
        + ", ".join(TERMS)
        + " | Width / (3.92 SD) |\n"
        + "| --- " * 5
        + "|"
    )
    large = draw(np.random.default_rng(1), 3000)
    for case in MODELS:
        truth = coefficients(large, *case)["estimate"].to_numpy()
        for sites in (15, 6):
            found = [
                coefficients(draw(np.random.default_rng([sites, run]), sites), *case) for run in range(runs)
            ]
            estimate, lower, upper = (
                np.array([each[name] for each in found]) for name in ("estimate", "lower", "upper")
            )
            covered = 100 * ((lower < truth) & (truth < upper)).mean(axis=0)
            ratio = (upper - lower).mean(axis=0) / 3.92 / estimate.std(axis=0)
            cells = case[0], case[1] + f" ({case[2]})" * bool(case[2]), sites
            cells += ", ".join(f"{each:.0f}" for each in covered), ", ".join(f"{each:.2f}" for each in ratio)
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
