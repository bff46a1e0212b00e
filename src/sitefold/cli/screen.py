"""What the terminal shows while a command runs."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich.console import Console

from sitefold.errors import for_command_line
from sitefold.report.wording import printable

if TYPE_CHECKING:
    from sitefold.validation.analysis import Analysis
    from sitefold.validation.workers import Progress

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


def show_analysis(analysis: "Analysis", *, audited: bool = True) -> None:
    """How the data were read and will be split, before any fit."""
    from sitefold.report.terminal import print_table

    study, design = analysis.study, analysis.design
    print_table(study.readings, console, f"How {study.table.name} was read")
    show_notes([*study.notes, *([*design.notes, *analysis.audit.notes] if audited else [])])


@contextmanager
def working() -> Iterator["Progress"]:
    """Says when code is being compiled, and yields a callback that draws progress on long work."""
    from numba.core import event
    from rich import progress as bars

    class Compiling(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                self.said = True
                status.print("First use: compiling numerical code. Later runs reuse it.")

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
