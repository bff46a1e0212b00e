"""Damaged stored files must end in a result or an InputError.

python simulations/fuzz_stored.py [CASES [SEED]]

Each case changes values, keys or types in a model.json, plan.toml or results.json, or cuts it short. The file is
then loaded and used: a model predicts and is updated, a plan is run, and results are printed.
"""

import json
import math
import random
import shutil
import sys
import tempfile
import tomllib
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w

import sitefold as sf

FROZEN = Path(__file__).resolve().parents[1] / "tests/format_1"
NUMBERS = [0, 1, -1, 2, 0.5, -0.5, 1e-320, 1e9, 1e100, -1e100, 1e308, 10**30, 10**400, math.nan, math.inf]
TEXTS = [
    "",
    " ",
    "NaN",
    "inf",
    "1e308",
    "x",
    "age",
    "site",
    "zeger",
    "linear",
    "hazard",
    "\0",
    "\ud800",
    "a ~ (",
]
OTHERS = [None, True, False, [], {}, [[]], [None], {"": 1}, [1, "a"]]


def samples(folder: Path) -> list[Path]:
    """The frozen files of format 1, and files of today's format with most of their parts in use."""
    shutil.copytree(FROZEN, folder, dirs_exist_ok=True)
    data = folder / "data.csv"
    for name, roles, options in [
        ("logistic", {"outcome": "y"}, {"model": "random-intercept", "impute": "iterative"}),
        ("linear", {"outcome": "value"}, {"model": "random-intercept"}),
        ("hazard", {"outcome": "Surv(days, status)", "horizon": 200}, {"model": "frailty"}),
    ]:
        study = sf.Study(data, site="site", **roles)
        model = sf.validate(study, "rcs(age, 3) + marker + stage", out=folder / name, jobs=1, **options).model
        model.update(pd.read_csv(data).assign(site="new"), out=folder / name / "updated.json")
    return sorted(path for path in folder.glob("*/*") if path.suffix in (".json", ".toml"))


def mutate(content, rng: random.Random) -> None:
    """Change one place, found by a walk from the top, so that long arrays do not get all the attention."""
    parent = content
    while parent:
        key = rng.choice(list(parent)) if isinstance(parent, dict) else rng.randrange(len(parent))
        value = parent[key]
        if not (isinstance(value, dict | list) and value and rng.random() < 0.85):
            break
        parent = value
    else:
        return
    how = rng.random()
    if how < 0.15:
        del parent[key]
    elif how < 0.25 and isinstance(parent, dict):
        parent[rng.choice(TEXTS)] = parent.pop(key)
    elif how < 0.25:
        parent.append(value)
    elif how < 0.35:
        parent[key] = json.loads(
            json.dumps(rng.choice(list(parent.values()) if isinstance(parent, dict) else parent))
        )
    elif how < 0.75:
        parent[key] = rng.choice(TEXTS if isinstance(value, str) else NUMBERS)
    else:
        parent[key] = json.loads(json.dumps(rng.choice(NUMBERS + TEXTS + OTHERS)))


def damaged(path: Path, rng: random.Random) -> bytes:
    written, is_plan = path.read_bytes(), path.suffix == ".toml"
    at, how = rng.randrange(len(written)), rng.random()
    if how < 0.05:
        return written[:at]
    if how < 0.1:
        return written[:at] + rng.randbytes(1) + written[at + 1 :]
    content = (tomllib.loads if is_plan else json.loads)(written.decode())
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        mutate(content, rng)
    try:
        return (tomli_w.dumps if is_plan else json.dumps)(content).encode()
    except TypeError, UnicodeError:  # TOML has no null
        return damaged(path, rng)


def use(path: Path, rows: pd.DataFrame) -> None:
    if path.suffix == ".toml":
        repr(sf.run_plan(path, jobs=1))
    elif path.name == "results.json":
        result = sf.load_result(path)
        repr(result), result.facts
    else:
        model = sf.load_model(path)
        repr(model)
        assert np.isfinite(model.predict(rows)["prediction"]).all()
        updated = model.update(rows)
        assert np.isfinite(updated.predict(rows)["prediction"]).all()
        [str(each.change) for each in (*model.adaptations, *updated.adaptations)], updated.files()


def fuzz(folder: Path, cases: int, seed: int = 0) -> tuple[Counter, list[str]]:
    """How the cases ended, by kind of file, and each failure with its case's seed."""
    ends, failures = Counter(), []
    with warnings.catch_warnings(action="ignore"):
        paths, rows = samples(folder), pd.read_csv(folder / "data.csv")
        kinds = {
            name: [path for path in paths if path.name == name] for name in ("plan.toml", "results.json")
        }
        kinds["model.json"] = [path for path in paths if path.name not in kinds]
        for case in range(seed, seed + cases):
            rng = random.Random(case)
            kind = rng.choices(list(kinds), [1, 3, 6])[0]
            path = rng.choice(kinds[kind])
            whole = path.read_bytes()
            path.write_bytes(damaged(path, rng))
            try:
                use(path, rows)
                ends[kind, "result"] += 1
            except sf.InputError:
                ends[kind, "InputError"] += 1
            except Exception:
                failures.append(f"Case {case}, {path.relative_to(folder)}: {traceback.format_exc(limit=-3)}")
            path.write_bytes(whole)
    return ends, failures


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        ends, failures = fuzz(Path(temporary), *map(int, sys.argv[1:] or [5000]))
    print(*failures, *(f"{kind}: {count} {end}" for (kind, end), count in sorted(ends.items())), sep="\n")
    sys.exit(f"{len(failures)} failures" if failures else 0)
