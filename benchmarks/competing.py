"""Competing risks and several horizons, beside riskRegression: `python benchmarks/competing.py`."""

import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from timing import best_time, print_header, print_row, run_command

import sitefold as sf
from sitefold.measures.inference.scopes import at_sites
from sitefold.measures.scored import Scored

HORIZONS, TERMS = [1000, 200, 400, 600, 800], "x0 + x1 + x2 + x3 + x4 + x5"
ROWS, PREDICTED_IN_R = 100_000, 10_000  # predictRisk holds a matrix of rows by event times


def simulate(rows):
    rng = np.random.default_rng(0)
    X, site = rng.normal(size=(rows, 6)), rng.integers(20, size=rows)
    rates = rng.gamma(4, 1 / 4, (20, 2))[site] * np.exp(X @ rng.normal(0, 0.3, (6, 2))) / 2500
    times = np.column_stack([rng.uniform(0, 3650, rows), rng.exponential(1 / rates)])
    frame = (
        pd.DataFrame(X)
        .add_prefix("x")
        .assign(site=site, time=np.ceil(times.min(axis=1)), status=times.argmin(axis=1))
    )
    return frame.assign(**{f"by_{each}": -np.expm1(-0.8 * rates[:, 0] * each) for each in HORIZONS})


def tasks(frame):
    def study(count, **roles):
        return sf.Study(frame, outcome=("time", "status"), event=1, horizon=HORIZONS[:count], **roles)

    def score(count):
        return sf.score(study(count), [f"by_{each}" for each in HORIZONS[:count]], censoring="km")

    def as_in_r():
        outcome = study(5).outcome
        for horizon in HORIZONS:
            risk = frame[f"by_{horizon}"].to_numpy()
            scored = Scored(outcome.at(horizon), risk, risk)
            for name in ("auc", "brier"):
                at_sites(outcome.metrics[name], scored, 0.95)

    return {
        "AUC and Brier score alone, 5 horizons": as_in_r,
        "fit and predict": lambda: sf.fit(study(1), TERMS).predict(frame),
        "score, 1 horizon": lambda: score(1),
        "score, 5 horizons": lambda: score(5),
        "validate a frailty, 1 horizon": lambda: sf.validate(study(1, site="site"), TERMS, model="frailty"),
        "validate a frailty, 5 horizons": lambda: sf.validate(study(5, site="site"), TERMS, model="frailty"),
    }


def main():
    warnings.filterwarnings("ignore", ".*outside the training range")
    for work in tasks(simulate(2_000)).values():
        work()
    frame, large = simulate(ROWS), tasks(simulate(10 * ROWS))
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "data.csv"), index=False)
        command = ["Rscript", Path(__file__).with_suffix(".R"), path, str(PREDICTED_IN_R)]
        fitting, predicting, scoring = map(float, subprocess.check_output(command, text=True).split())
        theirs = {
            "fit and predict": fitting + predicting * ROWS / PREDICTED_IN_R,
            "score, 5 horizons": scoring,
        }
        theirs["AUC and Brier score alone, 5 horizons"] = scoring
        print_header("task", "100,000 rows, s", "R, s", "ratio", "1,000,000 rows, s", "growth")
        for name, work in tasks(frame).items():
            ours, big, peer = (
                best_time(work)[0],
                best_time(large[name], runs=2, budget=2)[0],
                theirs.get(name, np.nan),
            )
            print_row(
                [name, f"{ours:.3f}", f"{peer:.1f}", f"{peer / ours:.0f}", f"{big:.2f}", f"{big / ours:.1f}"]
            )
        given = (
            "validate",
            path,
            "--formula",
            f"Surv(time, status) ~ {TERMS}",
            "--event",
            1,
            "--site",
            "site",
            "--model",
            "frailty",
        )
        for count in (1, 5):
            horizons = [word for each in HORIZONS[:count] for word in ("--horizon", each)]
            seconds, peak = run_command(*given, *horizons, "--out", Path(folder, f"out{count}"))
            print(f"The command, with {count} of the horizons: {seconds:.1f} s, {peak:.0f} MB")


if __name__ == "__main__":
    main()
