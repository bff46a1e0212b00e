"""Figures and tables as files of their own."""

from collections.abc import Callable
from pathlib import Path

from sitefold.files.write import csv_writer
from sitefold.validation.findings import Findings


def journal_files(findings: Findings, formats: list[str]) -> dict[str, bytes | Callable[[Path], None]]:
    return {f"tables/{name}.csv": csv_writer(table) for name, table in findings.tables.items()}
