"""Validation with multiple imputation, beside mice's imputations alone and beside the same run on complete data.

python benchmarks/imputation.py [mice] [hospitals] [million]      mice needs Rscript with that package
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from main_job import PREDICTORS, STROKE
from timing import best_time, print_header, print_row, run_command

import sitefold as sf

sys.path.append(str(Path(__file__).parents[1] / "simulations"))
from missing_data import PLAIN, patients, with_gaps

IMPUTATIONS = 20


def study_data(sites: int, rows: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Complete, and with gaps in a number, a binary column, a grade and a category: half the rows have one."""
    rng = np.random.default_rng(0)
    whole = patients(rng, "binary", "", sites, rows).drop(columns=["patient", "expected"])
    return whole, with_gaps(rng, whole, "predictors")


def validate(frame: pd.DataFrame, outcome: str, site: str, predictors: str, **options: int) -> sf.Result:
    return sf.validate(
        sf.Study(frame, outcome=outcome, site=site), predictors, model="random-intercept", **options
    )


def mice() -> None:
    frame = study_data(15, 734)[1]
    validate(frame[::10], "y", "site", PLAIN)
    seconds, _ = best_time(lambda: validate(frame, "y", "site", PLAIN, imputations=IMPUTATIONS), 3, 10)
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "data.csv", index=False)
        one_set = float(subprocess.check_output(["Rscript", Path(__file__).with_suffix(".R"), path]))
    peer = one_set * IMPUTATIONS * 15
    print_header(f"{len(frame):,} rows, 15 sites, {IMPUTATIONS} imputations", "seconds", "mice / this")
    print_row([f"mice's imputations alone, at {one_set:.2f} s a set", f"{peer:.0f}", ""])
    print_row(["sf.validate", f"{seconds:.2f}", f"{peer / seconds:.0f}"])


def beside_complete(title: str, whole: pd.DataFrame, gappy: pd.DataFrame, *roles: str) -> None:
    outcome, site, predictors = roles
    validate(gappy[:: len(gappy) // 2000], *roles)
    print_header(title, "Python, s", "command, s", "peak MB")
    found = []
    for name, frame in (("complete", whole), ("with gaps", gappy)):
        seconds, _ = best_time(lambda frame=frame: validate(frame, *roles), 3, 8)
        with tempfile.TemporaryDirectory() as folder:
            frame.to_parquet(path := Path(folder) / "data.parquet")
            options = ["--site", site, "--model", "random-intercept", "--out", Path(folder) / "out"]
            found.append(
                [seconds, *run_command("validate", path, "--formula", f"{outcome} ~ {predictors}", *options)]
            )
        print_row(
            [name, *(f"{value:,.{places}f}" for value, places in zip(found[-1], (2, 1, 0), strict=True))]
        )
    print_row(["ratio", *(f"{ratio:.1f}" for ratio in np.divide(found[1], found[0]))])


def hospitals() -> None:
    frame = pd.read_csv(STROKE)
    whole = frame.fillna({"RATRIAL": "N", "RASP3": "N"})
    beside_complete("466 hospitals", whole, frame, "dead14", "HOSPNUM", PREDICTORS)


def million() -> None:
    beside_complete("1,000,000 rows, 50 sites", *study_data(50, 20_000), "y", "site", PLAIN)


if __name__ == "__main__":
    for case in (mice, hospitals, million):
        if case.__name__ in sys.argv[1:] or not sys.argv[1:]:
            case()
            print()
