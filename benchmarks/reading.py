"""Reading and checking a file, and writing a table, beside pandas.

python benchmarks/reading.py [CASE ...] [--rows N]

csv-roles checks the outcome and the site; the other reading cases check all 15 columns.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import best_time, print_header, print_row

from sitefold.files.write import csv_writer
from sitefold.study.study import Study

ROLES = {"outcome": "died", "site": "site", "patient": "patient", "time": "date"}
CASES = ("csv-roles", "csv", "csv-quoted-na", "csv-decimal-comma", "parquet", "write")


def registry(n: int) -> pd.DataFrame:
    """15 columns: the four roles, nine numbers (three with missing values) and two categories."""
    rng = np.random.default_rng(0)
    numbers = {f"x{i}": rng.normal(50, 10, n).round(1 + i % 3) for i in range(9)}
    for name in ("x0", "x1", "x2"):
        numbers[name][rng.random(n) < 0.05] = np.nan
    return pd.DataFrame(
        {
            "died": (rng.random(n) < 0.1).astype(int),
            "site": pd.Categorical.from_codes(rng.integers(500, size=n), [f"H{i}" for i in range(500)]),
            "patient": rng.integers(n // 4, size=n),
            "date": np.datetime64("2015-01-01") + rng.integers(3000, size=n),
            "sex": pd.Categorical.from_codes(rng.integers(2, size=n), ["F", "M"]),
            "stage": pd.Categorical.from_codes(rng.integers(4, size=n), ["I", "II", "III", "IV"]),
            **numbers,
        }
    )


def read_and_check(path: Path) -> Study:
    study = Study(path, **ROLES)
    for name in study.table.columns.keys() - ROLES.values():
        study.predictor(name)
    return study


def save(frame: pd.DataFrame, case: str, folder: Path) -> Path:
    path = folder / f"{case}.{'parquet' if case == 'parquet' else 'csv'}"
    if case == "parquet":
        frame.to_parquet(path)
        return path
    csv_writer(frame)(path)
    text = path.read_bytes().replace(b" 00:00:00", b"")
    if case == "csv-quoted-na":  # As R writes it.
        for _ in range(2):
            text = text.replace(b",,", b",NA,")
        text = text.replace(b",F,", b',"F",').replace(b",M,", b',"M",')
    if case == "csv-decimal-comma":
        text = text.replace(b",", b";").replace(b".", b",")
    path.write_bytes(text)
    return path


def compare(frame: pd.DataFrame, case: str, folder: Path) -> tuple[float, float]:
    """Seconds for sitefold and for pandas, which reads and checks nothing more."""
    if case == "write":
        risks, path = (
            frame.assign(risk=frame["x3"] / 103)[["patient", "site", "died", "risk"]],
            folder / "out.csv",
        )
        return best_time(lambda: csv_writer(risks)(path))[0], best_time(
            lambda: risks.to_csv(path, index=False)
        )[0]
    path = save(frame, case, folder)
    peer = pd.read_parquet if case == "parquet" else pd.read_csv
    dialect = {"sep": ";", "decimal": ","} if case == "csv-decimal-comma" else {}
    ours = partial(Study, outcome="died", site="site") if case == "csv-roles" else read_and_check
    return best_time(lambda: ours(path), 3)[0], best_time(lambda: peer(path, **dialect), 3)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    frame = registry(arguments.rows)
    print_header("Case", "Rows", "sitefold (s)", "pandas (s)", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        for case in arguments.cases or CASES:
            ours, theirs = compare(frame, case, Path(folder))
            print_row([case, f"{len(frame):,}", f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.1f}x"])


if __name__ == "__main__":
    main()
