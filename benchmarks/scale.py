"""Every command and its Python equivalent, by outcome kind, target and size, with peak memory and peers.

python benchmarks/scale.py [WORD ...]   only the rows whose command, outcome, target and shape hold every word
python benchmarks/scale.py registry     10,000,000 rows in 500 sites, from Parquet to report
"""

import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from fits import gpboost_fit
from scipy.special import expit
from timing import SHARED_DATA, best_time, print_header, print_row, run_command

import sitefold as sf

SHAPES = {
    "1k-5": (1_000, 5),
    "100k-50": (100_000, 50),
    "1m-50": (1_000_000, 50),
    "1m-5000": (1_000_000, 5_000),
}
OUTCOMES = {
    "binary": ("dead", "random-intercept", {}),
    "continuous": ("value", "random-intercept", {}),
    "time-to-event": ("Surv(days, status)", "frailty", {"horizon": 180}),
}
TARGETS = ("new-site", "new-patient", "future", "next-visit", "new-site-future")
PREDICTORS = "rcs(x0, 4) + x1 + x2 + x3 + x4 + stage"
MOST_SITES_LEFT_OUT_SINGLY = 500
SIMPLE = {"impute": "simple"}  # imputation.py times multiple imputation


def registry(rows: int, sites: int, columns: int = 5) -> pd.DataFrame:
    """Sites of unequal size, two rows a patient, three years, and a predictor with gaps, in random order."""
    rng = np.random.default_rng(rows + sites)
    weights = rng.lognormal(0, 0.7, sites)
    patient = rng.permutation(rows) // 2
    site = rng.choice(sites, rows // 2 + 1, p=weights / weights.sum())[patient]
    frame = pd.DataFrame({f"x{j}": rng.normal(size=rows).round(3) for j in range(columns)})
    stage = rng.integers(0, 3, rows)
    known = frame.to_numpy() @ np.linspace(0.7, -0.3, columns) + 0.3 * stage - 2
    eta = known + rng.normal(0, 0.6, sites)[site]
    event, censored = rng.exponential(300 * np.exp(-eta)), rng.uniform(30, 900, rows)
    frame.loc[rng.random(rows) < 0.03, "x1"] = np.nan
    return frame.assign(
        stage=pd.Categorical.from_codes(stage, ["I", "II", "III"]),
        site=site,
        patient=patient,
        day=rng.integers(0, 1095, rows),
        dead=rng.binomial(1, expit(eta)),
        value=(eta + rng.normal(size=rows)).round(3),
        days=np.ceil(np.minimum(event, censored)),
        status=(event <= censored).astype(int),
        risk=expit(known),
    )


@dataclass
class Case:
    command: str
    outcome: str
    target: str
    python: Callable[[], object]
    arguments: list[object]
    peers: dict[str, Callable[[], float]] = field(default_factory=dict)


def flags(options: dict[str, object]) -> list[object]:
    return [part for name, value in options.items() for part in (f"--{name}", value)]


def gpboost_folds(frame: pd.DataFrame, columns: list[str], folds: int, timed: int = 1) -> float:
    """Seconds for GPBoost's fits alone, scaled up from `timed` of them."""
    X, y, site = frame[columns].fillna(0).to_numpy(), frame["dead"].to_numpy(), frame["site"].to_numpy()
    gpboost_fit(X[:500], y[:500], site[:500])()
    masks = [site % folds != fold if folds > 1 else slice(None) for fold in range(timed)]
    return folds * float(np.mean([best_time(gpboost_fit(X[m], y[m], site[m]), runs=1)[0] for m in masks]))


def site_aucs(frame: pd.DataFrame) -> float:
    """Seconds for scikit-learn's AUC, Brier score and log loss, overall and by site, with no intervals."""
    from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

    def score() -> None:
        for rows in (frame, *(rows for _, rows in frame.groupby("site"))):
            if rows["dead"].nunique() == 2:
                for metric in (roc_auc_score, brier_score_loss, log_loss):
                    metric(rows["dead"], rows["risk"])

    return best_time(score, runs=1)[0]


def cases(frame: pd.DataFrame, data: Path, folder: Path, outcome: str) -> Iterator[Case]:
    column, model, horizon = OUTCOMES[outcome]
    sites, numbers = frame["site"].nunique(), [f"x{j}" for j in range(5)]
    roles = {"site": "site", "patient": "patient", **horizon}
    formula, out = ["--formula", f"{column} ~ {PREDICTORS}"], ["--out", folder / "out"]

    def study(**more: object) -> sf.Study:
        return sf.Study(frame, outcome=column, **roles | more)

    def if_binary(name: str, seconds: Callable[[], float]) -> dict[str, Callable[[], float]]:
        return {name: seconds} if outcome == "binary" else {}

    for target in TARGETS:
        timing = {} if target in TARGETS[:2] else {"time": "day", "horizon": 30} | horizon
        options = {"target": target, "model": model, **SIMPLE}
        if target == "new-site-future" or (target == "new-site" and sites > MOST_SITES_LEFT_OUT_SINGLY):
            options["folds"] = min(sites, 10)
        folds = int(options.get("folds", sites))
        yield Case(
            "validate",
            outcome,
            target,
            lambda timing=timing, options=options: sf.validate(study(**timing), PREDICTORS, **options),
            [data, *formula, *flags(roles | timing | options), *out],
            if_binary("GPBoost's fits", lambda folds=folds: gpboost_folds(frame, numbers, folds))
            if target == "new-site"
            else {},
        )
    grouped = {"target": "new-patient", "folds": 5}
    yield Case(
        "split",
        outcome,
        "new-patient",
        lambda: sf.split(study(), PREDICTORS, **grouped).folds,
        [data, *formula, *flags(roles | grouped), *out],
    )
    scoring = [data, "--outcome", column, "--prediction", "risk", *flags(roles), *out]
    yield Case(
        "score",
        outcome,
        "",
        lambda: sf.score(study(), "risk"),
        scoring,
        if_binary("3 scikit-learn metrics", lambda: site_aucs(frame)),
    )

    def fit() -> sf.Model:
        return sf.fit(study(), PREDICTORS, model=model, **SIMPLE)

    yield Case(
        "fit",
        outcome,
        "",
        fit,
        [data, *formula, *flags(roles), "--model", model, *flags(SIMPLE), *out],
        if_binary("GPBoost's fit", lambda: gpboost_folds(frame, numbers, 1)),
    )
    saved = folder / f"{outcome}.json"

    def loaded() -> sf.Model:
        if not saved.exists():
            fit().save(saved)
        return sf.load_model(saved)

    yield Case(
        "predict", outcome, "", lambda: loaded().predict(frame), [saved, data, "--out", folder / "risks.csv"]
    )
    yield Case(
        "update", outcome, "", lambda: loaded().update(frame), [saved, data, "--out", folder / "local.json"]
    )


def small_cases(folder: Path) -> Iterator[Case]:
    out, published = (
        ["--out", folder / "out"],
        {"metric": "auc", "estimate": "c.index", "n": "n", "events": "n.events"},
    )
    studies, size = SHARED_DATA / "euroscore.csv", {"parameters": 20, "prevalence": 0.1, "auc": 0.75}
    yield Case("pool", "", "", lambda: sf.pool(studies, **published), [studies, *flags(published), *out])
    yield Case("size", "", "", lambda: sf.sample_size(**size), flags(size))
    yield Case("simulate", "", "", sf.simulate, out)


def measure(case: Case, folder: Path, shape: str, words: list[str]) -> None:
    if not set(words) <= {case.command, case.outcome, case.target, shape}:
        return
    if case.command in ("predict", "update"):
        case.python()  # The first call fits the model.
    python = best_time(case.python, runs=3, budget=1.5)[0]
    seconds, peak = run_command(case.command, *case.arguments)
    shutil.rmtree(folder / "out", ignore_errors=True)
    peers = "".join(f"{name}: {work():.2f}" for name, work in case.peers.items())
    print_row(
        [
            case.command,
            case.outcome,
            case.target,
            shape,
            f"{python:.2f}",
            f"{seconds:.1f}",
            f"{peak:,.0f}",
            peers,
        ]
    )


def ten_million(folder: Path) -> None:
    frame, columns = registry(10_000_000, 500, 12), [f"x{j}" for j in range(12)]
    frame = frame[[*columns, "site", "dead"]]
    frame.to_parquet(folder / "data.parquet")
    options = {
        "formula": "dead ~ " + " + ".join(columns),
        "site": "site",
        "model": "random-intercept",
    } | SIMPLE
    seconds, peak = run_command("validate", folder / "data.parquet", *flags(options), "--out", folder / "out")
    print_header("10,000,000 rows, 12 predictors, 500 sites", "seconds", "peak MB")
    print_row(["sitefold validate, from Parquet to report", f"{seconds:.0f}", f"{peak:,.0f}"])
    print_row(
        ["GPBoost's 500 fits alone, scaled from 2", f"{gpboost_folds(frame, columns, 500, timed=2):.0f}", ""]
    )


def main(words: list[str]) -> None:
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        if words == ["registry"]:
            return ten_million(Path(scratch))
        print_header(
            "command", "outcome", "target", "rows-sites", "Python, s", "command, s", "peak MB", "peer, s"
        )
        for case in small_cases(Path(scratch)):
            measure(case, Path(scratch), "", words)
        for shape in [shape for shape in SHAPES if shape in words] or SHAPES:
            frame, folder = registry(*SHAPES[shape]), Path(scratch, shape)
            folder.mkdir()
            frame.to_csv(folder / "data.csv", index=False)
            for outcome in OUTCOMES:
                for case in cases(frame, folder / "data.csv", folder, outcome):
                    measure(case, folder, shape, words)
    return None


if __name__ == "__main__":
    main(sys.argv[1:])
