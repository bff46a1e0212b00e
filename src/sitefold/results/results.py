"""Everything that a run found, and its way to and from results.json."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from sitefold.deploy.model import Model
from sitefold.notes.note import Note
from sitefold.results.facts import Facts
from sitefold.results.plan import Plan
from sitefold.results.tables import TableName, by_model, known_tables
from sitefold.storage.migrations import FORMAT
from sitefold.storage.reading import read_stored
from sitefold.storage.values import Frame, Record, StoredNote

Topic = Literal["data", "design", "audit", "fits"]


class ResultsRecord(Record):
    """results.json. docs/reference/formats.md describes it. Rows and the final model have files of their own."""

    format: int = FORMAT
    plan: dict[str, Any]
    summary: Frame
    sites: Frame
    folds: Frame
    tables: dict[TableName, Frame]
    facts: Facts
    notes: dict[Topic, list[StoredNote]]


class PrivateRecord(Record):
    """private.json: the complete results, with null for each table that results.json has whole."""

    format: int = FORMAT
    completes: str
    summary: Frame | None
    sites: Frame | None
    folds: Frame | None
    tables: dict[TableName, Frame | None]
    facts: Facts
    notes: dict[Topic, list[StoredNote]]


_MAIN = ("summary", "sites", "predictions")
_AS_THEY_ARE = ("summary", "sites", "folds", "tables", "facts", "notes")


@dataclass(frozen=True, kw_only=True, eq=False)
class Results:
    plan: Plan
    summary: pd.DataFrame
    sites: pd.DataFrame
    folds: pd.DataFrame
    tables: dict[TableName, pd.DataFrame]
    fold_models: dict[str, dict[str, Model]] = field(default_factory=dict)
    facts: Facts
    notes: dict[Topic, list[Note]]
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame)
    model: Model | None = None
    shared: Results | None = None
    """What of them may be sent around; None if that is all of them."""

    @classmethod
    def read(cls, path: Path) -> Results:
        def load(content: dict[str, Any]) -> Results:
            record = ResultsRecord.model_validate(content)
            return cls(
                plan=Plan.from_record(record.plan), **{name: getattr(record, name) for name in _AS_THEY_ARE}
            )

        return read_stored(path, "results", load)

    def completed(self, content: bytes, path: Path) -> Results:
        """These results, read from `content`, with what the private file at `path` adds to them."""
        record = read_stored(path, "results", PrivateRecord.model_validate)
        if record.completes != sha256(content).hexdigest():
            return self
        parts: dict[str, Any] = {
            name: part for name in _AS_THEY_ARE if (part := getattr(record, name)) is not None
        }
        tables = {
            name: self.tables[name] if table is None else table for name, table in record.tables.items()
        }
        parts["tables"] = tables
        return replace(self, **parts, shared=self)

    def with_horizons(
        self, horizons: Sequence[float], names: Collection[str], later: Sequence[Mapping[str, pd.DataFrame]]
    ) -> Results:
        """These are for the first horizon.

        The tables of these `names` gain a column `horizon`, and the `later` ones' rows.
        """
        own = self._frames
        for name in sorted(names):
            parts = {
                horizon: each[name]
                for horizon, each in zip(horizons, [own, *later], strict=True)
                if name in each
            }
            if parts:
                table = own[name] = by_model(parts, "horizon")
                table.insert(
                    list(table).index("model") if "model" in table else 0, "horizon", table.pop("horizon")
                )
        return self._with_frames(own)

    @property
    def at_first_horizon(self) -> Results:
        """As if there were no other."""
        if "horizon" not in self.summary:
            return self
        first = self.summary["horizon"].iloc[0]
        frames = {name: table for name, table in self._frames.items() if name != "predictions"}
        own = {
            name: table[table["horizon"] == first].drop(columns="horizon").reset_index(drop=True)
            for name, table in frames.items()
            if "horizon" in table
        }
        return self._with_frames(frames | own | {"predictions": pd.DataFrame()})

    @property
    def _frames(self) -> dict[str, pd.DataFrame]:
        return {name: getattr(self, name) for name in _MAIN} | {
            str(name): table for name, table in self.tables.items()
        }

    def _with_frames(self, frames: dict[str, pd.DataFrame]) -> Results:
        main: dict[str, Any] = {name: frames.pop(name) for name in _MAIN}
        return replace(self, **main, tables=known_tables(frames))

    def private_json(self, shared: Results, content: bytes) -> bytes:
        """What `shared`, which was written as `content`, lacks."""
        frames = {
            name: None if getattr(self, name) is getattr(shared, name) else getattr(self, name)
            for name in _AS_THEY_ARE[:3]
        }
        tables = {
            name: None if table is shared.tables.get(name) else table for name, table in self.tables.items()
        }
        record = PrivateRecord(
            format=FORMAT,
            completes=sha256(content).hexdigest(),
            tables=tables,
            facts=self.facts,
            notes=self.notes,
            **frames,
        )
        return record.model_dump_json(exclude_unset=True).encode()

    def json(self) -> bytes:
        fields = {name: getattr(self, name) for name in _AS_THEY_ARE}
        record = ResultsRecord(format=FORMAT, plan=self.plan.to_record(), **fields)
        return record.model_dump_json(exclude_unset=True).encode()
