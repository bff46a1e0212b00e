"""Wide data, many categories and boosters, each beside the same fits by hand or in R.

    python benchmarks/wide.py [pipeline] [lasso] [ridge] [categories] [boosters] [files]

`lasso` and `ridge` need Rscript with glmnet.
"""

import itertools
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from timing import best_time, print_header, print_row, run_command

import sitefold as sf

SITES = 6
_PREFIXES = (f"g{number}_" for number in itertools.count())


def genes(rows, columns, seed=0):
    """Correlated in blocks of ten, with ten that matter. Each call has new names, so that nothing is remembered."""
    random, prefix = np.random.default_rng(seed), next(_PREFIXES)
    X = 0.8 * random.normal(size=(rows, columns))
    X += 0.6 * random.normal(size=(rows, columns // 10 + 1)).repeat(10, axis=1)[:, :columns]
    site = np.arange(rows) % SITES
    eta = X[:, :: columns // 10][:, :10] @ np.linspace(1.2, 0.3, 10) + random.normal(0, 0.3, SITES)[site]
    names = [f"{prefix}{j}" for j in range(columns)]
    roles = pd.DataFrame({"y": random.binomial(1, expit(eta - 0.5)), "site": site})
    return pd.concat([roles, pd.DataFrame(X, columns=names)], axis=1), names


def validated(frame, names, model, **options):
    return sf.validate(sf.Study(frame, outcome="y", site="site"), names, model=model, **options)


def by_hand(frame, names, model, form=lambda columns: columns):
    X, y, site = form(frame[names]), frame["y"], frame["site"]
    for held in range(SITES):
        clone(model).fit(X[site != held], y[site != held]).predict_proba(X[site == held])
    clone(model).fit(X, y)


def on_new_data(work, make, model, runs=5):
    times = []
    for _ in range(runs):
        data, start = make(), time.perf_counter()
        work(*data, model)
        times.append(time.perf_counter() - start)
    return min(times)


def pipeline():
    model = make_pipeline(SelectKBest(k=20), LogisticRegression())
    print_header("Selection pipeline", "sitefold, s", "By hand, s", "By hand on an array, s")
    for shape in (300, 2_000), (300, 20_000), (300, 50_000), (5_000, 1_500):
        ways = validated, by_hand, partial(by_hand, form=np.array)
        print_row([shape, *(f"{on_new_data(work, partial(genes, *shape), model):.2f}" for work in ways)])


def penalised(model, shapes):
    print_header(
        model,
        "sitefold, s",
        "cv.glmnet, s",
        "Ratio",
        "Log loss",
        "glmnet's",
        "Ratio of penalties",
    )
    for shape in shapes:
        frame, names = genes(*shape)
        seconds = on_new_data(validated, lambda shape=shape: genes(*shape), model, runs=3)
        result = validated(frame, names, model)
        with tempfile.NamedTemporaryFile() as file:
            frame.to_numpy(float).T.tofile(file.name)
            command = [
                "Rscript",
                Path(__file__).with_suffix(".R"),
                file.name,
                str(shape[0]),
                str(int(model == "lasso")),
            ]
            theirs, loss, *penalties = map(float, subprocess.check_output(command).split())
        ratios = result.tables["settings"]["value"].astype(float) / penalties
        ours = sf.log_loss(result.predictions["outcome"], result.predictions["prediction"])
        times = f"{seconds:.2f}", f"{theirs:.2f}", f"{theirs / seconds:.1f}"
        print_row([shape, *times, f"{ours:.4f}", f"{loss:.4f}", f"{ratios.min():.2f} to {ratios.max():.2f}"])


def lasso():
    penalised("lasso", [(300, 700), (300, 20_000), (40_000, 20), (2_000, 1_000)])


def ridge():
    penalised("ridge", [(300, 700), (300, 20_000), (40_000, 20)])


def coded(rows, levels):
    frame, names = genes(rows, 10)
    return frame.assign(code=[f"c{each}" for each in np.random.default_rng(1).integers(levels, size=rows)]), [
        *names[:3],
        "code",
    ]


def categories():
    print_header("Rows, categories", "Model", "min_cell", "sitefold, s")
    for rows, model, least in (
        (5_000, "logistic", 5),
        (5_000, "logistic", 1),
        (50_000, "logistic", 5),
        (50_000, "ridge", 5),
    ):
        seconds = on_new_data(
            partial(validated, min_cell=least), partial(coded, rows, 1_000), model, runs=1 + (rows < 10_000)
        )
        print_row([(rows, 1_000), model, least, f"{seconds:.2f}"])


def boosters():
    from lightgbm import LGBMClassifier
    from xgboost import XGBClassifier

    print_header("Booster", "Rows", "sitefold, s", "By hand, s")
    for model, rows in itertools.product((XGBClassifier(), LGBMClassifier(verbose=-1)), (3_000, 200_000)):
        frame, names = genes(rows, 30)
        times = (best_time(lambda: work(frame, names, model))[0] for work in (validated, by_hand))  # noqa: B023
        print_row([type(model).__name__, rows, *(f"{each:.2f}" for each in times)])


def files():
    print_header("Lasso as a command", "File", "validate, s", "MB", "predict, s")
    for shape, kind in itertools.product([(300, 5_000), (300, 20_000)], ["csv", "parquet"]):
        with tempfile.TemporaryDirectory() as folder:
            path, out = Path(folder, f"genes.{kind}"), Path(folder, "out")
            getattr(genes(*shape)[0].round(4), f"to_{kind}")(path, index=False)
            seconds, peak = run_command(
                "validate", path, "--formula", "y ~ .", "--site", "site", "--model", "lasso", "--out", out
            )
            predicting, _ = run_command("predict", out, path, "--out", Path(folder, "risks.csv"))
            print_row([shape, kind, f"{seconds:.1f}", f"{peak:.0f}", f"{predicting:.1f}"])


if __name__ == "__main__":
    for part in sys.argv[1:] or ["pipeline", "lasso", "ridge", "categories", "boosters", "files"]:
        globals()[part]()
        print()
