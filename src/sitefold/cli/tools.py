"""The commands that need no rows of patients."""

from pathlib import Path
from typing import Any

from sitefold.cli.screen import console, show, show_notes, working
from sitefold.files.write import csv_writer, write_folder
from sitefold.outputs import check_output
from sitefold.report.terminal import print_table


def pool(data: Path, metric: str, estimate: str, out: Path, options: dict[str, Any]) -> None:
    from sitefold.report.pooling import pool_files
    from sitefold.validation.pooling import pool

    check_output(out, ["summary.csv", "report.html"], [data])
    pooled = pool(data, metric=metric, estimate=estimate, **options)
    tables = {"summary.csv": csv_writer(pooled.summary), "sites.csv": csv_writer(pooled.studies)}
    write_folder(
        out, tables | pool_files(pooled.summary, pooled.studies, metric, pooled.level), inputs=[data]
    )
    print_table(pooled.summary.drop(columns=["model", "scope", "note"]), console, "Pooled")
    show_notes([*pooled.notes, *filter(None, pooled.summary["note"])])
    show(f"Report: {out / 'report.html'}")


def simulate(out: Path, settings: dict[str, Any]) -> None:
    from sitefold.report.simulation import simulation_files
    from sitefold.validation.simulation import simulate

    check_output(out, ["simulation.csv", "report.html"])
    with working() as progress:
        found = simulate(progress=progress, **settings)
    tables = {"simulation.csv": found.table, "conditional.csv": found.conditional, "curves.csv": found.curves}
    write_folder(out, {name: csv_writer(table) for name, table in tables.items()} | simulation_files(found))
    print_table(found.table, console, "Calibration in new clusters (ideal: citl 0, slope 1)")
    show_notes(found.notes)
    show(f"Report: {out / 'report.html'}")
