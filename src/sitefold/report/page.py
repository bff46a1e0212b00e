"""The pages."""

from typing import Any

import pandas as pd

from sitefold.designs.audit import Audit
from sitefold.validation.findings import Findings


def report_html(findings: Findings) -> str:
    return f"<!doctype html><meta charset=utf-8>{notebook_html(findings)}"


def notebook_html(findings: Findings) -> str:
    return findings.summary.to_html()


def split_files(audit: Audit, description: str, notes: list[str], facts: dict[str, Any]) -> dict[str, bytes]:
    return {"report.html": audit.folds.to_html().encode()}


def pool_files(summary: pd.DataFrame, studies: pd.DataFrame, metric: str) -> dict[str, bytes]:
    return {"report.html": summary.to_html().encode()}


def simulation_files(simulation: Any) -> dict[str, bytes]:
    return {"report.html": b"<!doctype html>"}
