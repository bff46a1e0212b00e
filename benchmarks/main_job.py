"""Leaving out each of the stroke trial's 466 hospitals, beside GPBoost's fits alone; and start-up times.

python benchmarks/main_job.py [hospitals] [start] [nested]
"""

import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
from fits import gpboost_fit
from timing import SHARED_DATA, best_time, print_header, print_row, run_command

import sitefold as sf

STROKE = SHARED_DATA / "ist_tidy.csv.gz"
PREDICTORS = (
    "AGE + SEX + RSBP + RDELAY + RCONSC + STYPE + RSLEEP + RATRIAL + RCT + RVISINF"
    " + RASP3 + RDEF1 + RDEF2 + RXASP"
)
PEER_FOLDS = 40


def hospitals() -> None:
    frame = pd.read_csv(STROKE)

    def validate(model: str) -> sf.Result:
        """Gaps are filled once, as they are for the peer. imputation.py times the default."""
        study = sf.Study(frame, outcome="dead14", site="HOSPNUM")
        return sf.validate(study, PREDICTORS, model=model, impute="simple")

    validate("random-intercept")
    seconds, result = best_time(lambda: validate("random-intercept"), runs=3, budget=5)
    plain, _ = best_time(lambda: validate("logistic"), runs=3)

    known = frame.dropna(subset="dead14")
    columns = pd.get_dummies(known[PREDICTORS.split(" + ")], drop_first=True, dtype=float)
    X, y, sites = columns.to_numpy(), known["dead14"].to_numpy(), known["HOSPNUM"].to_numpy()
    loglik = gpboost_fit(X, y, sites)()
    chosen = np.random.default_rng(0).choice(np.unique(sites), PEER_FOLDS, replace=False)
    start = time.perf_counter()
    for site in chosen:
        gpboost_fit(X[sites != site], y[sites != site], sites[sites != site])()
    peer = (time.perf_counter() - start) * len(result.folds) / PEER_FOLDS

    print_header(
        f"{len(result.folds)} hospitals, {X.shape[1]} columns", "seconds", "GPBoost / this", "log-likelihood"
    )
    print_row([f"GPBoost's fits alone, scaled from {PEER_FOLDS}", f"{peer:.1f}", "", f"{loglik:.2f}"])
    ours = result.facts["models"]["random-intercept"]["loglik"]
    print_row(["sf.validate, random-intercept", f"{seconds:.2f}", f"{peer / seconds:.0f}", f"{ours:.2f}"])
    print_row(["sf.validate, logistic", f"{plain:.2f}", "", ""])


def start() -> None:
    heart = [SHARED_DATA / "heart_uci.csv", "--formula", "disease ~ age + sex + C(cp)", "--site", "site"]
    stroke = [STROKE, "--formula", f"dead14 ~ {PREDICTORS}", "--site", "HOSPNUM", "--impute", "simple"]
    pandas = best_time(lambda: subprocess.run([sys.executable, "-c", "import pandas"], check=True), 9, 9)[0]
    print_header("command", "seconds", f"times `import pandas` ({pandas:.2f} s)", "peak MB")
    with tempfile.TemporaryDirectory() as folder:
        mixed, cache = (
            ["--model", "random-intercept", "--out", f"{folder}/out"],
            {"NUMBA_CACHE_DIR": f"{folder}/cache"},
        )
        for name, arguments, runs in (
            ("heart, first run (compiles)", ["validate", *heart, *mixed], 1),
            ("--help", ["--help"], 5),
            ("heart, later runs", ["validate", *heart, *mixed], 5),
            ("heart, predict", ["predict", f"{folder}/out", heart[0], "--out", f"{folder}/risks.csv"], 5),
            ("466 hospitals", ["validate", *stroke, *mixed], 2),
        ):
            seconds, peak = min(run_command(*arguments, **cache) for _ in range(runs))
            print_row([name, f"{seconds:.2f}", f"{seconds / pandas:.1f}", f"{peak:.0f}"])


def nested() -> None:
    """Each country left out, C tuned on 5 inner folds of countries, and the final model."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneGroupOut, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    frame, columns = pd.read_csv(STROKE).dropna(subset="dead14"), ["AGE", "RSBP", "RDELAY", "EXPD14"]
    pipeline, grid = (
        make_pipeline(StandardScaler(), LogisticRegression()),
        {"logisticregression__C": [0.01, 0.1, 1, 10]},
    )

    def by_hand() -> None:
        X, y, groups = (
            frame[columns].to_numpy(),
            frame["dead14"].to_numpy(),
            pd.factorize(frame["COUNTRY"])[0],
        )
        search = GridSearchCV(pipeline, grid, cv=GroupKFold(5), scoring="neg_log_loss")
        options = {
            "cv": LeaveOneGroupOut(),
            "params": {"groups": groups},
            "method": "predict_proba",
            "n_jobs": 2,
        }
        cross_val_predict(search, X, y, groups=groups, **options)
        search.set_params(n_jobs=2).fit(X, y, groups=groups)

    def ours() -> None:
        sf.validate(
            sf.Study(frame, outcome="dead14", site="COUNTRY"), columns, model=pipeline, tune=grid, jobs=2
        )

    print_header("nested pipeline, 36 countries", "seconds")
    for name, work in (("by hand, n_jobs=2", by_hand), ("sf.validate", ours)):
        print_row([name, f"{best_time(work, runs=3, budget=20)[0]:.2f}"])


def main(cases: list[str]) -> None:
    for case in (hospitals, start, nested):
        if case.__name__ in cases or not cases:
            case()
            print()


if __name__ == "__main__":
    main(sys.argv[1:])
