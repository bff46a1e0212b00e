"""Every output of some varied runs, to show that a change moves no number or word.

python simulations/frozen_runs.py write DIR [RUN ...]    before the change, and again after it into another folder
python simulations/frozen_runs.py compare DIR DIR        lists what differs; numbers may differ by rounding
"""

import contextlib
import json
import re
import subprocess
import sys
import tomllib
import warnings
from difflib import unified_diff
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import sitefold as sf

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
HEART = "rcs(age, 4) + sex + C(cp) + chol + thalach"
TOLERANCE = 1e-7


def heart(**roles):
    return sf.Study(DATA / "heart_uci.csv", outcome="disease", site="site", na="chol=0", **roles)


def stroke(site, outcome="dead14", **roles):
    return sf.Study(DATA / "ist_tidy.csv.gz", outcome=outcome, site=site, **roles)


def exam(**roles):
    return sf.Study(DATA / "exam.csv", outcome="normexam", site="school", **roles)


def bladder():
    roles = {"site": "center", "event": 1, "competing": "censor", "horizon": 730}
    return sf.Study(DATA / "bladder_eortc.csv", outcome=("surtime", "status"), **roles)


def covid():
    roles = {"site": "clinic", "patient": "patient", "time": "day", "label_time": "result_day", "horizon": 2}
    return sf.Study(sf.demo_data(), outcome="positive", **roles)


def rotterdam(**roles):
    frame = pd.read_csv(DATA / "rotterdam.csv")
    frame = frame.assign(day=(frame["year"] - 1978) * 365, risk=1 - np.exp(-0.15 - frame["nodes"] / 15))
    frame.loc[::50, "risk"] = np.nan
    return sf.Study(frame, outcome=("dtime", "death"), horizon=1000, **roles)


def pipeline():
    columns = make_column_transformer((OneHotEncoder(), ["cp"]), remainder=SimpleImputer())
    return make_pipeline(columns, StandardScaler(), LogisticRegression())


RUNS = {
    "mixed": lambda: sf.validate(
        heart(),
        HEART,
        model=["random-intercept", "random-intercept:zero", "random-intercept:zeger", "gee", "firth"],
        local_patients=[20, 50],
        compare_random=True,
    ),
    "known-sites": lambda: sf.validate(
        heart(),
        HEART,
        model=["random-intercept", "random-intercept:zero", "logistic"],
        target="new-patient",
        folds=4,
        repeats=2,
        bootstrap=20,
    ),
    "imputed": lambda: sf.validate(
        heart(), "bs(age, df=5) + poly(thalach, 2) + scale(chol) * sex + ca", impute="iterative", level=0.9
    ),
    "best": lambda: sf.validate(
        heart(),
        HEART,
        model=["lasso", "ridge", "logistic"],
        choose_best=True,
        oversample=True,
        primary="brier",
    ),
    "pipeline": lambda: sf.validate(
        heart(), "age + C(cp) + chol", model=pipeline(), tune={"C": [0.01, 1]}, local_patients=30, jobs=1
    ),
    "own-estimator": lambda: sf.validate(
        heart(), "age + sex + chol", model=sf.RandomInterceptLogistic(), target="new-patient", folds=3
    ),
    "stopping": lambda: sf.validate(
        heart(), "age + sex + chol", model=HistGradientBoostingClassifier(early_stopping=True, max_iter=20)
    ),
    "hospitals": lambda: sf.validate(
        stroke("HOSPNUM"), "AGE + SEX + RSBP + RCONSC + RATRIAL", model="random-intercept"
    ),
    "countries": lambda: sf.validate(
        stroke("COUNTRY"), "AGE + RCONSC", model="random-intercept", add_size=True, add_means=True, folds=6
    ),
    "months": lambda: sf.validate(
        stroke("COUNTRY", "dead6m", time="rand_month", label_time="+FU2_DONE", horizon="6mo"),
        "AGE + RCONSC",
        target="future",
        every="6mo",
        window="2y",
        gap="1mo",
        threshold=[0.1, 0.3],
    ),
    "targets": lambda: sf.validate(
        covid(),
        "rcs(age, 4) + gender + order_set",
        model=["random-intercept", "logistic"],
        compare_target=["new-patient", "future", "new-site-future"],
    ),
    "visits": lambda: sf.validate(covid(), "age + gender", model="random-intercept", target="next-visit"),
    "patients": lambda: sf.validate(
        sf.Study(DATA / "toenail.csv", outcome="outcome", event="moderate or severe", patient="patientID"),
        "treatment * time",
        model=["random-intercept", "gee"],
    ),
    "linear": lambda: sf.validate(
        exam(),
        "ns(standLRT, 3) + sex + vr",
        model=["random-intercept", "linear", "gee", "ridge"],
        folds=5,
        local_patients=10,
    ),
    "linear-known": lambda: sf.validate(
        exam(), "standLRT + sex", model=["random-intercept", Ridge()], target="new-patient", bootstrap=20
    ),
    "frailty": lambda: sf.validate(
        bladder(), "CHEMO + AGE + PRIORREC", model=["frailty", "frailty:zero", "cox"], local_patients=10
    ),
    "frailty-known": lambda: sf.validate(
        bladder(),
        "CHEMO + AGE",
        model=["frailty", sf.GammaFrailty(), sf.Cox()],
        target="new-patient",
        folds=3,
    ),
    "cox-future": lambda: sf.validate(rotterdam(time="day"), "rcs(age, 3) + size + log(nodes + 1)"),
    "score": lambda: sf.score(stroke("COUNTRY"), ["EXPD14", "EXPD6"], baseline=0.1),
    "score-linear": lambda: sf.score(exam(), "standLRT", target="new-patient", baseline="schavg"),
    "score-censored": lambda: sf.score(rotterdam(site="year"), "risk"),
}
_HEART = [DATA / "heart_uci.csv", "--formula", "disease ~ age + sex + C(cp) + chol", "--site", "site"]
_VALIDATIONS = [
    "--metric",
    "auc",
    "--estimate",
    "c.index",
    "--se",
    "se.c.index",
    "--n",
    "n",
    "--events",
    "n.events",
]
COMMANDS = {
    "validate": ["validate", *_HEART, "--model", "random-intercept", "--na", "chol=0", "--out", "out"],
    "plan": ["validate", "--plan", "../validate/out/plan.toml", "--out", "out"],
    "predict": ["predict", "../validate/out", _HEART[0], "--out", "risks.csv"],
    "update": ["update", "../validate/out", _HEART[0], "--method", "slope", "--out", "local.json"],
    "split": ["split", *_HEART, "--target", "new-patient", "--out", "out"],
    "fit": ["fit", *_HEART, "--model", "lasso", "--bootstrap", "20", "--out", "out"],
    "given": [
        "score",
        DATA / "ist_tidy.csv.gz",
        "--outcome",
        "dead14",
        "--prediction",
        "EXPD14",
        "--out",
        "out",
    ],
    "pool": ["pool", DATA / "euroscore.csv", *_VALIDATIONS, "--out", "out"],
    "simulate": ["simulate", "--runs", "3", "--out", "out"],
    "size": ["size", "--parameters", "10", "--prevalence", "0.2", "--auc", "0.75"],
}


def write_run(folder, result):
    result.save(folder)
    for name, table in result.tables.items():
        if len(table):
            table.to_csv(folder / f"table_{name}.csv", index=False)
    (folder / "screen.txt").write_text(str(result))
    (folder / "notes.txt").write_text("\n".join(note for notes in result.notes.values() for note in notes))
    if result.model is not None and result.plan.data and not result.plan.add_size:
        write_uses(folder, sf.load_model(folder), result.plan.data)


def write_uses(folder, model, data):
    """The saved model's predictions, as it stands and after each kind of update."""
    model.predict(data).to_csv(folder / "predicted.csv", index=False)
    for method in ("site-effect", "intercept", "slope"):
        with contextlib.suppress(sf.InputError):
            updated = model.update(pd.read_csv(data).iloc[::3], method=method)
            updated.predict(data).to_csv(folder / f"after_{method}.csv", index=False)


def write(root, names):
    warnings.simplefilter("ignore")
    for name in names or [*RUNS, *COMMANDS]:
        (folder := root / name).mkdir(parents=True)
        if name in RUNS:
            write_run(folder, RUNS[name]())
        else:
            command = [sys.executable, "-m", "sitefold", *map(str, COMMANDS[name])]
            (folder / "screen.txt").write_bytes(subprocess.check_output(command, cwd=folder))


def lines_of(path):
    if path.suffix == ".toml":
        plan = tomllib.loads(path.read_text())
        return json.dumps(plan | {"format": None}, indent=0, sort_keys=True).splitlines()
    # Figures are drawn from the tables, and their coordinates would differ by rounding. The plan has its own file.
    return re.sub(r'(?s) (d|id|xlink:href)="[^"]*"|<pre>.*?</pre>', "", path.read_text()).splitlines()


def differences(before, after):
    if before.suffix == ".csv":
        try:
            tables = (pd.read_csv(path, low_memory=False) for path in (before, after))
            pd.testing.assert_frame_equal(*tables, rtol=TOLERANCE, atol=TOLERANCE / 100)
        except AssertionError as error:
            return [line[:200] for line in str(error).splitlines()]
        return []
    return [line[:300] for line in unified_diff(lines_of(before), lines_of(after), n=0, lineterm="")][2:14]


def compare(before, after):
    kinds = (".csv", ".txt", ".html", ".toml")
    names = {
        path.relative_to(root) for root in (before, after) for path in root.rglob("*") if path.suffix in kinds
    }
    differing = 0
    for name in sorted(names):
        both = (before / name).exists() and (after / name).exists()
        if found := differences(before / name, after / name) if both else ["on one side only"]:
            differing += 1
            print(name, *found, sep="\n    ")
    print(f"{len(names) - differing} of {len(names)} files are the same")


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(Path(sys.argv[2]), sys.argv[3:])
    else:
        compare(Path(sys.argv[2]), Path(sys.argv[3]))
