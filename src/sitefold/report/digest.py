"""A result in brief: narrow tables and a few sentences, for the terminal."""

from collections.abc import Iterator

from sitefold.report.blocks import Cell, PrintedTable
from sitefold.report.cautions import cautions
from sitefold.report.headline import findings_words
from sitefold.report.sections.comparisons import model_table, target_table
from sitefold.report.view import View
from sitefold.report.wording import UNDEFINED

_MOST_CAUTIONS = 4
_SHORT = {"citl": "Cal. in the large", "slope": "Cal. slope", "r2_baseline": "R² vs baseline"}


def tables(view: View) -> Iterator[PrintedTable]:
    """The first model's metrics; then the primary metric of each model, and under each target."""
    rows: list[list[Cell]] = []
    for name, metric in view.metrics.items():
        rows.append([_SHORT.get(name, metric.label), view.estimate(name)])
        if view.has_sites:
            rows[-1] += [view.estimate(name, "within_site"), view.next_site(name).interval or UNDEFINED]
    yield PrintedTable(
        "", ["", f"All rows ({view.level} CI)", *["Within sites", "One site"] * view.has_sites], rows
    )
    if len(view.models) > 2:
        yield _columns(model_table(view), (0, 1, 3))
    if len(view.whole("targets")):
        yield _columns(target_table(view), (0, 1, 2))


def _columns(table: PrintedTable, kept: tuple[int, ...]) -> PrintedTable:
    return PrintedTable("", [table.header[j] for j in kept], [[row[j] for j in kept] for row in table.rows])


def sentences(view: View, *, audit: bool) -> list[str]:
    care = cautions(view, audit=audit)
    if len(care) > _MOST_CAUTIONS + 1:
        care = [*care[:_MOST_CAUTIONS], f"The report has {len(care) - _MOST_CAUTIONS} more reasons for care."]
    return [*findings_words(view, brief=True), *care]
