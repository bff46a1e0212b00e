"""A result in brief: narrow tables and a few sentences, for the terminal."""

from collections.abc import Iterator

from sitefold.errors import counted, listed
from sitefold.report.blocks import Cell, PrintedTable
from sitefold.report.cautions import cautions
from sitefold.report.headline import findings_words
from sitefold.report.sections.comparisons import model_table, target_table
from sitefold.report.view import View
from sitefold.report.wording import UNDEFINED

_MOST_FINDINGS, _MOST_CAUTIONS, _MOST_COMPARED = 3, 3, 5
_SHORT = {"citl": "Cal. in the large", "slope": "Cal. slope", "r2_baseline": "R² vs baseline"}


def tables(view: View) -> Iterator[PrintedTable]:
    """The first model's metrics; then the primary metric under each target, or else of each model."""
    rows: list[list[Cell]] = []
    for name, metric in view.metrics.items():
        rows.append([_SHORT.get(name, metric.label), view.estimate(name)])
        if view.has_sites:
            rows[-1] += [view.estimate(name, "within_site"), view.next_site(name).interval or UNDEFINED]
    yield PrintedTable(
        "", ["", f"All rows ({view.level} CI)", *["Within sites", "One site"] * view.has_sites], rows
    )
    if len(view.whole("targets")):
        yield _columns(target_table(view), (0, 1, 2))
    elif len(view.models) > 2:
        yield _columns(model_table(view), (0, 1, 3))


def _columns(table: PrintedTable, kept: tuple[int, ...]) -> PrintedTable:
    rows = [[row[j] for j in kept] for row in table.rows[:_MOST_COMPARED]]
    return PrintedTable("", [table.header[j] for j in kept], rows, left_off=len(table.rows) - len(rows))


def sentences(view: View, *, audit: bool) -> list[str]:
    """As many as one screen holds."""
    found, care = findings_words(view, brief=True), cautions(view, audit=audit)
    rest = {"more finding": len(found) - _MOST_FINDINGS, "more caution": len(care) - _MOST_CAUTIONS}
    more = listed(counted(count, noun) for noun, count in rest.items() if count > 0)
    return [*found[:_MOST_FINDINGS], *care[:_MOST_CAUTIONS], *[f"The report has {more}."] * bool(more)]
