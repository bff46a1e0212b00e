"""What the terminal shows of a result."""

import pandas as pd
from rich.console import Console

from sitefold.validation.findings import Findings


def summary_text(findings: Findings) -> str:
    shown = findings.summary[findings.summary["scope"] != "two_stage"]
    return shown[["model", "metric", "scope", "estimate", "lower", "upper"]].to_string(index=False)


def print_summary(findings: Findings, console: Console) -> None:
    console.print(summary_text(findings), markup=False)


def print_table(frame: pd.DataFrame, console: Console, title: str) -> None:
    console.print(f"{title}\n{frame.to_string(index=False, max_rows=30)}", markup=False)
