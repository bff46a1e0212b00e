"""What the terminal shows. Every text is literal: no markup, and no codes from a file."""

import io
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd
from rich import box
from rich import table as rich_table
from rich.console import Console
from rich.text import Text

from sitefold.errors import for_command_line
from sitefold.report.blocks import MOST_ROWS, PrintedTable
from sitefold.report.wording import MINUS, UNDEFINED, Estimate, printable

if TYPE_CHECKING:
    from sitefold.results.results import Results

_MOST_ROWS = 40
# A pipe or an old console may not have these signs.
_ASCII = str.maketrans(
    {
        MINUS: "-",
        UNDEFINED: "-",
        "²": "2",
        "\N{LEFT DOUBLE QUOTATION MARK}": "'",
        "\N{RIGHT DOUBLE QUOTATION MARK}": "'",
        "\N{INFINITY}": "inf",
    }
)
_RULED = box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)
_TONES = {"fine": "bold blue", "unsure": "bold yellow", "poor": "bold red"}


def summary_text(results: Results) -> str:
    """The summary as plain text, with the notes that the command line shows before it fits."""
    console = Console(file=(text := io.StringIO()), width=100, color_system=None, force_jupyter=False)
    _print_summary(results, console, audit=True)
    return "\n".join(line.rstrip() for line in text.getvalue().strip().splitlines())


def print_summary(results: Results, console: Console) -> None:
    _print_summary(results, console, audit=False)


def print_table(frame: pd.DataFrame, console: Console, title: str, most: int | None = None) -> None:
    _print(
        replace(PrintedTable.of(title, frame[:most]), left_off=max(len(frame) - (most or MOST_ROWS), 0)),
        console,
    )


def _print_summary(results: Results, console: Console, *, audit: bool) -> None:
    # Imported here, so that a command which only prints a table starts quickly.
    from sitefold.report import digest
    from sitefold.report.verdicts import answers
    from sitefold.report.view import View

    view = View(results)
    console.print()
    _say(console, _text(view.spoken(view.title), "bold"))
    _say(console, _text(view.spoken(view.subtitle)))
    for table in digest.tables(view):
        _print(view.spoken.table(table), console)
    console.print()
    for answer in map(view.spoken.answer, answers(view)):
        _say(console, _text(f"{answer.question} ") + _text(f"{answer.verdict}.", _TONES[answer.tone]))
        caveat = _text(f" {answer.caveat}" * bool(answer.caveat), _TONES["unsure"])
        _say(console, _text(f"  {answer.detail or answer.text}") + caveat)
    for note in map(view.spoken, digest.sentences(view, audit=audit)):
        _say(console, _text(f"- {note if audit else for_command_line(note)}"))


def _text(text: object, style: str = "") -> Text:
    return Text(printable(text).translate(_ASCII), style)


def _say(console: Console, text: Text) -> None:
    console.print(text, soft_wrap=not console.is_terminal)


def _print(table: PrintedTable, console: Console) -> None:
    shown = rich_table.Table(box=_RULED, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column, name in enumerate(table.header):
        shown.add_column(_text(name), justify="left" if column in table.words else "right", overflow="fold")
    for row in table.rows[:_MOST_ROWS]:
        # Commas keep three columns of intervals within 80 characters.
        shown.add_row(
            *(_text(str(cell).replace(" to ", ", ") if isinstance(cell, Estimate) else cell) for cell in row)
        )
    console.print()
    if table.title:
        _say(console, _text(table.title, "bold"))
    console.print(shown)
    if more := len(table.rows[_MOST_ROWS:]) + table.left_off:
        _say(console, _text(f"and {more:,} more rows"))
