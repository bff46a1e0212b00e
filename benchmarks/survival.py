"""Cox and frailty fits, and concordance, beside R's survival package.

    python benchmarks/survival.py [CASE ...]

R runs with its defaults, so its frailty fit is the quicker sparse one. Our times include arranging the rows,
standard errors, the baseline hazard and the interval for the frailty variance.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import best_time, print_header, print_row

from sitefold.measures.scored import Scored
from sitefold.models.sample import Sample
from sitefold.models.survival.cox import fit_cox
from sitefold.models.survival.frailty import fit_frailty
from sitefold.outcomes.time_to_event import TimeToEvent

# Rows, sites, predictors, and whether times are whole days.
CASES = {
    "small": (1_000, 20, 6, True),
    "medium": (100_000, 100, 6, True),
    "untied": (100_000, 100, 6, False),
    "wide": (100_000, 100, 30, True),
    "large": (1_000_000, 5_000, 12, True),
}
HORIZON = 1000.0


def simulate(rows, sites, predictors, days):
    rng = np.random.default_rng(0)
    X, site = np.asfortranarray(rng.normal(size=(rows, predictors))), rng.integers(sites, size=rows)
    hazard = rng.gamma(4, 1 / 4, sites)[site] * np.exp(X.sum(axis=1) / np.sqrt(predictors)) / 1500
    event, end = rng.exponential(size=rows) / hazard, rng.uniform(0, 3650, rows)
    time = np.minimum(event, end)
    return X, (event < end) * 1.0, site, np.ceil(time) if days else time


def in_r(task, X, status, site, time):
    names = ",".join(["time", "status", "site", *(f"x{index}" for index in range(X.shape[1]))])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data"
        np.vstack([time, status, site, X.T]).tofile(path)
        command = ["Rscript", Path(__file__).with_suffix(".R"), path, task, names]
        return map(float, subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def tasks(X, status, site, time):
    def concordance():
        scored = Scored(TimeToEvent(status, time, time.max()), X[:, 0], X[:, 0])
        return TimeToEvent.metrics["harrell_c"].value(scored)

    return {
        "cox": lambda: fit_cox(Sample(X, status, follow_up=time), horizon=HORIZON).loglik,
        "frailty": lambda: fit_frailty(Sample(X, status, site, follow_up=time), horizon=HORIZON).loglik,
        "concordance": concordance,
    }


def main(names=()):
    for work in tasks(*simulate(*CASES["small"])).values():
        work()
    print_header("rows x sites x predictors", "task", "sitefold, ms", "R, ms", "ratio", "value", "R's value")
    for name in names or CASES:
        data, shape = simulate(*CASES[name]), " x ".join(f"{size:,}" for size in CASES[name][:3])
        for task, work in tasks(*data).items():
            (ours, value), (theirs, their_value) = best_time(work, budget=1.0), in_r(task, *data)
            times = f"{ours * 1e3:.1f}", f"{theirs * 1e3:.0f}", f"{theirs / ours:.0f}x"
            print_row([f"{name}: {shape}", task, *times, f"{value:.4f}", f"{their_value:.4f}"])


if __name__ == "__main__":
    main(sys.argv[1:])
