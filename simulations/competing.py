"""Competing risks, late entry and the check of proportional hazards: `python simulations/competing.py [RUNS]`."""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from weights import measured, show

import sitefold as sf

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from competing_causes import COEF, patients, true_risk

VARIANCE, HORIZON = 0.3, 10
# Sites, their rows, and whether patients enter late.
DESIGNS = {
    "1,000 rows": (1, 1_000, False),
    "20 sites of 150": (20, 150, False),
    "late entry, 1,000 rows": (1, 1_000, True),
    "late entry, 20 sites of 150": (20, 150, True),
}


def study(frame, sites=True, **roles):
    return sf.Study(
        frame,
        outcome=("entry", "time", "status"),
        event=1,
        horizon=HORIZON,
        site="site" if sites else None,
        **roles,
    )


def scored(seed, sites, rows, late):
    variance = VARIANCE * (sites > 1)
    frame = patients(seed, sites, rows, variance, late)
    table = measured(
        sf.score(
            study(frame.assign(risk=true_risk(frame, HORIZON, variance)), sites > 1), "risk", baseline=0.3
        )
    )
    return table[table["metric"] != "harrell_c"]


def fitted(seed, late):
    tables = sf.fit(study(patients(seed, 20, 150, VARIANCE, late)), "x + z", model="frailty").tables
    parts = [tables["coefficients"][1:], tables["competing_coefficients"][1:], tables["parameters"][::2]]
    names = ["x", "z", "x, death", "z, death", "variance", "variance, death"]
    return pd.concat(parts).assign(name=names, truth=[*COEF.ravel(), VARIANCE, VARIANCE])


def calibration(seed):
    """The true risks stand in for outcomes at new sites."""
    train, new, found = (
        patients(seed, 40, 100, 0.5),
        patients(seed + 10**6, 1, 2_000).drop(columns="site"),
        {},
    )
    truth = true_risk(new, HORIZON, 0.5)
    warnings.filterwarnings("ignore", ".*outside the training range")
    for name, model, roles in (
        ("marginal", "frailty", {}),
        ("zero", "frailty:zero", {}),
        ("cox", "cox", {}),
        ("censor", "frailty", {"competing": "censor"}),
    ):
        risk = sf.fit(study(train, **roles), "x + z", model=model).predict(new)["prediction"].to_numpy()
        top = risk > np.quantile(risk, 0.9)
        found[name] = (
            truth.mean() / risk.mean(),
            truth[top].mean() / risk[top].mean(),
            np.abs(risk - truth).mean(),
        )
    return pd.DataFrame(found, index=["O:E", "O:E, top tenth", "mean error"]).T


def proportional(seed, fall):
    """Whether the test rejects, where x's log hazard ratio falls by this much after time 3."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, 1_000))
    early, later = (rng.exponential(20 * np.exp(-slope * x - 0.4 * z)) for slope in (0.6, 0.6 - fall))
    time, end = np.where(early < 3, early, 3 + later), rng.uniform(5, 40, len(x))
    frame = pd.DataFrame({"x": x, "z": z, "time": np.minimum(time, end), "status": 1 * (time < end)})
    result = sf.validate(sf.Study(frame, outcome=("time", "status"), horizon=3), "x + z", folds=2)
    return result.tables["proportional_hazards"]["p_value"][0] < 0.05, "changes with time" in str(result)


def main(runs=500):
    with Parallel(-1) as parallel:
        found = pd.concat(parallel(delayed(calibration)(seed) for seed in range(runs)))
        print(found.groupby(level=0, sort=False).agg(["mean", "sem"]).round(3))
        for late in (False, True):
            show(
                "frailty fit" + ", late entry" * late,
                pd.concat(parallel(delayed(fitted)(seed, late) for seed in range(runs))),
            )
        truths = {
            many: scored(10**6, *((4_000, 250) if many else (1, 1_000_000)), False).set_index("name")[
                "estimate"
            ]
            for many in (False, True)
        }
        for name, design in DESIGNS.items():
            table = pd.concat(parallel(delayed(scored)(seed, *design) for seed in range(runs)))
            show(name, table.assign(truth=table["name"].map(truths[design[0] > 1])))
        for fall in (0, 0.3, 0.6):
            rejected, said = 100 * np.mean(
                parallel(delayed(proportional)(seed, fall) for seed in range(runs)), axis=0
            )
            print(f"A fall of {fall}: p < 0.05 in {rejected:.1f}%, a finding in {said:.1f}%")


if __name__ == "__main__":
    pd.set_option("display.width", 250, "display.max_columns", 20)
    main(*map(int, sys.argv[1:]))
