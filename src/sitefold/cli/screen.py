"""What the terminal shows."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console

import sitefold as sf
from sitefold.errors import counted, for_command_line, listed
from sitefold.options.jobs import Progress
from sitefold.report.terminal import print_table
from sitefold.report.wording import printable

_MOST_FOLDS_SHOWN, _MOST_COLUMNS_SHOWN = 15, 20
_COMPILING = "First use: compiling numerical code. Later runs reuse it."
_COMPILING_EACH_RUN = (
    "Compiling numerical code. To reuse it, set NUMBA_CACHE_DIR to a folder that you can write in."
)
console = Console(markup=False, emoji=False, highlight=False)
status = Console(markup=False, emoji=False, highlight=False, stderr=True)


def _printable(text: str) -> str:
    return "\n".join(map(printable, for_command_line(text).split("\n")))


def show(*lines: str) -> None:
    for line in lines:
        console.print(_printable(line), soft_wrap=not console.is_terminal)


def show_notes(notes: Iterable[str]) -> None:
    show(*(f"- {note}" for note in notes))


def show_error(message: str) -> None:
    status.print(f"Error: {_printable(message)}", soft_wrap=True)


def show_table(table: pd.DataFrame, title: str) -> None:
    print_table(table, console, title)


def show_readings(study: sf.Study, readings: pd.DataFrame, notes: Iterable[str]) -> None:
    print_table(readings, console, f"How {study.table.name} was read", _MOST_COLUMNS_SHOWN)
    show_notes(notes)


def show_study(split: sf.Split) -> None:
    show_readings(split.study, split.study.readings, split.study.notes)


def show_preview(split: sf.Split) -> None:
    """How the data were read and will be split, before any fit."""
    show_study(split)
    show_notes([*split.notes, *split.audit.notes])


def show_split(split: sf.Split, out: Path) -> None:
    show_preview(split)
    show(split.description)
    shown = split.folds.iloc[:_MOST_FOLDS_SHOWN, :5].dropna(axis=1, how="all")
    show_table(shown, f"{len(shown)} of {len(split.folds):,} folds")
    show(f"Folds: {out / 'assignments.csv'}", f"Audit: {out / 'report.html'}")


def show_result(result: sf.Result, out: Path) -> None:
    result.show(console)
    show(f"Report: {out / 'report.html'}")


def show_model(model: sf.Model, study: sf.Study, out: Path) -> None:
    for name in ("coefficients", "parameters", "optimism"):
        if name in model.tables and len(table := model.tables[name]):
            show_table(table.drop(columns=["definition", "model"], errors="ignore"), name.capitalize())
    show_notes([*(f"Chosen: {name} = {value}" for name, value in model.settings.items()), *model.notes])
    show(f"{model.name}, fitted to {model.n:,} of {len(study.table):,} rows: {out / 'model.json'}")


def show_predictions(predictions: pd.DataFrame, out: Path) -> None:
    show_notes(predictions.attrs["notes"])
    kinds = listed(f"{count:,} {kind}" for kind, count in predictions["kind"].value_counts().items())
    show(f"{counted(len(predictions), 'prediction')} ({kinds}): {out}")


def show_update(before: sf.Model, after: sf.Model, out: Path) -> None:
    show_notes(after.notes[len(before.notes) :])
    for each in after.adaptations:
        where = "every row" if each.site is None else f"site {each.site}"
        show(f"Adapted for {where} from {counted(each.n, 'row')}: {each.change}.")
    show(f"Model: {out}")


@contextmanager
def working() -> Iterator[Progress]:
    """Says when code is being compiled, and yields a callback that draws progress on long work."""
    from numba.core import event
    from rich import progress as bars

    from sitefold.kernel_cache import uncached

    class Compiling(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                self.said = True
                status.print(_COMPILING_EACH_RUN if uncached else _COMPILING)

        def on_end(self, _: Any) -> None:
            """Nothing to say."""

    columns = (
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
    )
    bar = bars.Progress(
        *columns, console=status, transient=True, disable=not status.is_terminal, redirect_stdout=False
    )
    task = bar.add_task("", visible=False)
    last_logged = bar.get_time()

    def advance(stage: str, done: int, total: int) -> None:
        nonlocal last_logged
        if done == 1:
            bar.reset(task)
        bar.update(task, description=stage, completed=done, total=total, visible=done < total)
        if bar.disable and bar.get_time() - last_logged > 10:
            last_logged = bar.get_time()
            status.print(f"{stage}: {done:,} of {total:,}")

    with event.install_listener("numba:compile", Compiling()), bar:
        yield advance
