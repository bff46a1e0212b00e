"""`score` on a million rows with 5 subgroup columns and 60 periods, beside its plain time and Fairlearn.

python benchmarks/breakdowns.py
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame
from scale import flags, registry
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score
from timing import best_time, print_header, print_row, run_command

import sitefold as sf

GROUPS = {"sex": 2, "age": 4, "ethnicity": 5, "payer": 3, "region": 8}
RESAMPLES = 200


def main() -> None:
    frame, rng = registry(1_000_000, 50)[["site", "patient", "dead", "risk"]], np.random.default_rng(0)
    for name, count in GROUPS.items():
        frame[name] = pd.Categorical.from_codes(
            rng.integers(0, count, len(frame))[frame["patient"]], list("ABCDEFGH")
        )
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1826, len(frame)), "D")
    print_header("1,000,000 rows", "plain, s", "with 22 groups and 60 periods, s", "ratio")
    seconds = 0.0
    for title, roles in (
        ("independent rows", {}),
        ("50 sites, 500,000 patients", {"site": "site", "patient": "patient"}),
    ):

        def score(roles: dict[str, str] = roles, **options: object) -> sf.Result:
            return sf.score(sf.Study(frame, outcome="dead", time="day", **roles), "risk", **options)

        plain = best_time(score, runs=3)[0]
        seconds = best_time(lambda: score(subgroup=list(GROUPS), every="1mo"), runs=3)[0]
        print_row([f"Python, {title}", f"{plain:.2f}", f"{seconds:.2f}", f"{seconds / plain:.1f}"])
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(data := Path(folder, "data.csv"), index=False)
        options = flags(roles | {"outcome": "dead", "prediction": "risk", "time": "day"})
        more = ["--every", "1mo", *(part for name in GROUPS for part in ("--subgroup", name))]
        plain, full = (
            run_command("score", data, *options, *extra, "--out", Path(folder, str(len(extra))))[0]
            for extra in ([], more)
        )
        print_row(["Command, from CSV to report", f"{plain:.1f}", f"{full:.1f}", f"{full / plain:.1f}"])

    metrics = {"auc": roc_auc_score, "brier": brier_score_loss, "log_loss": log_loss}
    rows = {"y_true": frame["dead"], "y_pred": frame["risk"], "sensitive_features": frame["age"]}
    none, two = (
        best_time(lambda n=n: MetricFrame(metrics=metrics, **rows, **n), runs=1)[0]
        for n in ({}, {"n_boot": 2, "ci_quantiles": [0.5]})
    )
    peer = none + (two - none) / 2 * RESAMPLES
    print(
        f"Fairlearn, 3 measures, 1 column, scaled from 2 resamples: {peer:.0f} s, or {peer / seconds:.0f} times as long"
    )


if __name__ == "__main__":
    main()
