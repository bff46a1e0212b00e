"""The design and its audit, for a validation and for `split` alike."""

from collections.abc import Iterator, Sequence

import pandas as pd

from sitefold.errors import counted
from sitefold.notes.note import Note
from sitefold.report.blocks import MOST_ROWS, Block, Heading, NoteList, Paragraph, PrintedTable
from sitefold.report.view import View
from sitefold.report.wording import number, plain_cells

# Each count of the audit. Where it is a fault, the audit has a note with the same code.
CHECKS = {
    "shared_rows": "The same row in training and test",
    "shared_patients": "Patients in both training and test",
    "shared_sites": "Sites in both training and test",
    "future_rows": "Training rows from the cut or later",
    "labels_not_known": "Training outcomes not yet known at the cut",
    "identical_rows": "Test rows equal to a training row in every value",
}
_FOLD_COLUMNS = {
    "fold": "Fold",
    "cut": "Built at",
    "n_train": "Training rows",
    "events_train": "Training events",
    "n_test": "Test rows",
    "events_test": "Test events",
    "membership_auc": "Case-mix difference",
    "n_outside": "Test rows out of range",
    "left_out": "Left out",
}


def blocks(view: View, picture: Sequence[Block], extrapolation: Sequence[Block]) -> Iterator[Block]:
    yield Paragraph(view.design_words)
    yield NoteList(view.notes("design"))
    yield from picture
    yield from audit_blocks(view.results.folds, view.whole("extrapolation"), view.notes("audit"))
    yield from extrapolation
    if size := view.facts.sample_size:
        yield Heading("Sample size")
        yield Paragraph(f"{sample_size_words(view)} {size.note}")


def audit_blocks(folds: pd.DataFrame, extrapolation: pd.DataFrame, notes: Sequence[Note]) -> Iterator[Block]:
    yield _fold_table(folds, extrapolation)
    yield Heading("Audit")
    yield NoteList(notes) if notes else Paragraph("The audit found no leak between training and test rows.")
    rows = []
    for column, check in CHECKS.items():
        if column in folds:
            found = int((folds[column] > 0).sum())
            harmless = "No sign of copying" if column == "identical_rows" else "Intended by the design"
            reading = (
                "None" if not found else "A leak" if any(note.code == column for note in notes) else harmless
            )
            rows.append([check, f"{found:,} of {len(folds):,}", number(folds[column].max(), 0), reading])
    yield PrintedTable(
        "Checks for leaks", ["Check", "Folds", "Most in a fold", "Finding"], rows, words=(0, 3)
    )


def _fold_table(folds: pd.DataFrame, extrapolation: pd.DataFrame) -> PrintedTable:
    table, notes = folds.head(MOST_ROWS).reset_index(drop=True), []
    if len(extrapolation):
        apart = extrapolation.head(MOST_ROWS).reset_index(drop=True)
        marks = apart["flagged"].map({True: "\N{DAGGER}", False: ""})
        table = table.assign(
            fold=table["fold"] + marks,
            membership_auc=[number(auc) for auc in apart["membership_auc"]],
            n_outside=apart["n_outside"],
        )
        notes.append(
            "The case-mix difference is a C-statistic for telling a fold's test rows from its training rows by their "
            "predictors: 0.5 if not at all, 1 if wholly. A row is out of range if it has a number or category "
            "beyond those of the training rows."
        )
        if marks.any():
            notes.append("\N{DAGGER} The model is extrapolating in this fold.")
    cells = {name: plain_cells(table[name]) for name in _FOLD_COLUMNS if name in table}
    cells = {name: column for name, column in cells.items() if any(column)}
    labels = dict(_FOLD_COLUMNS)
    if "cut" in folds and folds["cut"].equals(folds["fold"]):
        labels["fold"] = labels["cut"]
        del cells["cut"]
    return PrintedTable(
        "The folds",
        [labels[name] for name in cells],
        list(zip(*cells.values(), strict=True)),
        " ".join(notes),
        [j for j, name in enumerate(cells) if name in ("fold", "cut", "left_out")],
        "folds.csv",
        len(folds) - len(table),
    )


def is_too_small(view: View) -> bool:
    size = view.facts.sample_size
    return bool(size and size.rows < size.needed_rows)


def sample_size_words(view: View) -> str:
    if not (size := view.facts.sample_size):
        return ""

    def rows(count: int, events: float | None) -> str:
        return counted(int(count), size.unit) + (
            "" if events is None else f" ({counted(int(events), 'event')})"
        )

    verdict = "so the model may overfit" if is_too_small(view) else "which meets them"
    return (
        f"For {counted(size.parameters, 'parameter')} and modest predictors, Riley's criteria ask for at least "
        f"{rows(size.needed_rows, size.needed_events)}. The smallest training set has "
        f"{rows(size.rows, size.events)}, {verdict}."
    )
