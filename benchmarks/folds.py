"""Folds and their audit: python benchmarks/folds.py [grouped] [hospitals] [registry] [calendar]"""

import sys
import tracemalloc

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold
from timing import SHARED_DATA, best_time, print_header, print_row

from sitefold.designs.audit.audit import audit
from sitefold.designs.design import make_design
from sitefold.designs.splitters import NewPatientSplit
from sitefold.options.analysis import Splitting
from sitefold.study.rows import Predictors
from sitefold.study.study import Study


def grouped(n_rows=500_000, n_groups=100_000, folds=5):
    rng = np.random.default_rng(0)
    groups = rng.integers(n_groups, size=n_rows)
    risk = 1 / (1 + np.exp(2.5 - rng.normal(size=n_groups)))
    y = (rng.random(n_rows) < risk[groups]).astype(int)
    X = np.empty((n_rows, 0))
    print_header(f"{n_rows:,} rows, {n_groups:,} groups", "seconds", "spread of events", "spread of rows")
    for splitter, runs in ((NewPatientSplit(folds), 5), (StratifiedGroupKFold(folds), 1)):
        seconds, splits = best_time(lambda splitter=splitter: list(splitter.split(X, y, groups)), runs)
        events, sizes = np.array([(y[test].sum(), len(test)) for _, test in splits]).T
        print_row([type(splitter).__name__, f"{seconds:.3f}", np.ptp(events), np.ptp(sizes)])


def time_design(title, study, names, runs, target=None, **options):
    predictors = Predictors.of(study, names)
    making, design = best_time(lambda: make_design(study, Splitting(**options), target), runs)
    listing, _ = best_time(lambda: sum(len(fold.test) for fold in design), runs)
    auditing, _ = best_time(lambda: audit(study, design, predictors), runs)
    tracemalloc.start()
    audit(study, [design[0], design[-1]], predictors)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print_header(title, "folds", "design, s", "all folds, s", "audit, s", "audit's peak, MB")
    seconds = (f"{each:.3f}" for each in (making, listing, auditing))
    print_row([design.target, len(design), *seconds, f"{peak / 1e6:.0f}"])


def hospitals():
    study = Study(SHARED_DATA / "ist_tidy.csv.gz", outcome="dead14", site="HOSPNUM")
    names = ["AGE", "SEX", "RSBP", "RDELAY", "RCONSC", "STYPE", "RDEF1", "RDEF2", "RDEF3", "RDEF4", "RSLEEP"]
    time_design("stroke trial, 20 columns", study, names, 5)


def simulated(n_rows, n_sites, **roles):
    rng = np.random.default_rng(0)
    columns = {f"x{j}": rng.standard_normal(n_rows) for j in range(12)}
    names = list(columns)
    columns |= {"y": (rng.random(n_rows) < 0.1).astype(np.int8), "site": rng.integers(n_sites, size=n_rows)}
    columns["day"] = rng.integers(2000, size=n_rows, dtype=np.int16)
    return Study(pd.DataFrame(columns, copy=False), outcome="y", site="site", **roles), names


def registry():
    time_design("10,000,000 rows, 12 predictors", *simulated(10_000_000, 500), 1)


def calendar():
    study, names = simulated(1_000_000, 5_000, time="day", horizon=30)
    for target in ("new-site", "new-patient", "future", "new-site-future"):
        time_design("1,000,000 rows, 5,000 sites", study, names, 1, target=target)
        print()


def main():
    cases = {case.__name__: case for case in (grouped, hospitals, registry, calendar)}
    for name in sys.argv[1:] or cases:
        cases[name]()
        print()


if __name__ == "__main__":
    main()
