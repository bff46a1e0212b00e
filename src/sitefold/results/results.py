"""Everything that a run found, and its way to and from results.json."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from sitefold.deploy.model import Model
from sitefold.notes.note import Note
from sitefold.results.facts import Facts
from sitefold.results.plan import Plan
from sitefold.results.tables import TableName
from sitefold.storage.migrations import FORMAT
from sitefold.storage.reading import read_stored
from sitefold.storage.values import Frame, Record, StoredNote

Topic = Literal["data", "design", "audit", "fits"]


class ResultsRecord(Record):
    """results.json. docs/formats.md describes it. Rows and the final model have files of their own."""

    format: int = FORMAT
    plan: dict[str, Any]
    summary: Frame
    sites: Frame
    folds: Frame
    tables: dict[TableName, Frame]
    facts: Facts
    notes: dict[Topic, list[StoredNote]]


_AS_THEY_ARE = ("summary", "sites", "folds", "tables", "facts", "notes")


@dataclass(frozen=True, kw_only=True, eq=False)
class Results:
    plan: Plan
    summary: pd.DataFrame
    sites: pd.DataFrame
    folds: pd.DataFrame
    tables: dict[TableName, pd.DataFrame]
    facts: Facts
    notes: dict[Topic, list[Note]]
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame)
    model: Model | None = None

    @classmethod
    def read(cls, path: Path) -> "Results":
        def load(content: dict[str, Any]) -> "Results":
            record = ResultsRecord.model_validate(content)
            return cls(
                plan=Plan.from_record(record.plan), **{name: getattr(record, name) for name in _AS_THEY_ARE}
            )

        return read_stored(path, "results", load)

    def json(self) -> bytes:
        fields = {name: getattr(self, name) for name in _AS_THEY_ARE}
        record = ResultsRecord(format=FORMAT, plan=self.plan.to_record(), **fields)
        return record.model_dump_json(exclude_unset=True).encode()
