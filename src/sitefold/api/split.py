"""The folds that users hold."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from sitefold.api.folder import check_output, inputs_of, plan_bytes
from sitefold.arrays import Ints
from sitefold.designs.audit.audit import Audit
from sitefold.files.write import Content, csv_writer, write_folder
from sitefold.notes.note import Note
from sitefold.study.study import Study
from sitefold.validation.analysis import Analysis
from sitefold.validation.description.study import study_facts
from sitefold.validation.sharing.cells import SmallCells
from sitefold.validation.sharing.data import shared_facts, shared_notes
from sitefold.validation.sharing.folds import shared_audit

SPLIT_FILES = ("assignments.csv", "report.html")


class Split:
    """Folds and their audit. Iterating gives (train, test) positions, from 0, in the rows of the input.

    Examples
    --------
    >>> folds = sf.split(sf.Study(sf.demo_data(), outcome="positive", site="clinic"), "age", folds=3)
    >>> sum(len(test) for train, test in folds)
    15223
    """

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis

    @property
    def study(self) -> Study:
        """With the `readings` and `notes` of the columns that this analysis uses."""
        return self._analysis.study

    @property
    def description(self) -> str:
        return self._analysis.design.description

    @property
    def notes(self) -> list[Note]:
        """What the design could not give, and what it left out."""
        return self._analysis.design.notes

    @property
    def audit(self) -> Audit:
        return self._analysis.audit

    @property
    def folds(self) -> pd.DataFrame:
        return self.audit.folds

    @property
    def assignments(self) -> pd.DataFrame:
        """`fold`, `row` and `role` for every row that a fold trains on or tests."""
        design, rows = self._analysis.design, self.study.rows
        names, parts, roles = [], [], []
        for fold in design:
            role = fold.train.astype(np.int8) - 1
            role[fold.test] = 1
            used = role >= 0
            names.append(fold.name)
            parts.append(rows[used].astype(np.int32))
            roles.append(role[used])
        folds = np.repeat(np.arange(len(names), dtype=np.int32), [len(part) for part in parts])
        columns = {
            "fold": pd.Categorical.from_codes(folds, pd.Index(names)),
            "row": np.concatenate(parts),
            "role": pd.Categorical.from_codes(np.concatenate(roles), pd.Index(["train", "test"])),
        }
        return pd.DataFrame(columns, copy=False)

    def __iter__(self) -> Iterator[tuple[Ints, Ints]]:
        positions = self.study.rows - 1
        return ((positions[fold.train], positions[fold.test]) for fold in self._analysis.design)

    def __repr__(self) -> str:
        return "\n".join([self.description, *self.notes, repr(self.audit)])

    def save(self, folder: str | Path) -> None:
        """Write the assignments, the audit with its page, and the plan."""
        from sitefold.report.page import split_files

        folder, plan, audit = Path(folder), self._analysis.plan, self.audit
        check_output(folder, SPLIT_FILES, inputs_of(plan))
        contents: dict[str, Content] = {
            "folds.csv": csv_writer(audit.folds),
            "assignments.csv": csv_writer(self.assignments),
            "extrapolation.csv": csv_writer(audit.extrapolation),
            "plan.toml": plan_bytes(plan, folder),
        }
        cells, facts = SmallCells(self._analysis, np.ones(self.study.n, bool)), study_facts(self.study)
        notes = shared_notes([*self.study.notes, *self.notes], cells)
        page = split_files(
            shared_audit(audit, cells), self.description, notes, facts.model_copy(update=shared_facts(cells))
        )
        write_folder(folder, contents | page, inputs=inputs_of(plan))
