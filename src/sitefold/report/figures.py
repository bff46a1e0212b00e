"""The figures of a result."""

from matplotlib.figure import Figure

from sitefold.validation.findings import Findings


def figure_names(findings: Findings) -> list[str]:
    return []


def figure(findings: Findings, name: str, model: str | None = None) -> Figure:
    return Figure()
