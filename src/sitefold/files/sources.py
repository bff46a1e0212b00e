"""Where a table's columns are held. Each is handed out when asked for, or many of one type at once."""

from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sitefold.errors import InputError

Batch = tuple[list[str], Any]
"""Some columns of one type, and their cells: numbers in an array with a line for each, or text from end to end."""
_BATCH_CELLS = 1 << 20


class ColumnSource(Mapping[str, pd.Series]):
    def __init__(self, names: Sequence[str], n_rows: int) -> None:
        self.places, self.n_rows = {name: place for place, name in enumerate(names)}, n_rows
        self.repeated = frozenset(name for name, count in Counter(names).items() if count > 1)
        self.arrays: dict[str, list[str]] = {}

    def __contains__(self, name: object) -> bool:
        return name in self.places

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)

    @abstractmethod
    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """Those of the columns that are stored as plain numbers or text."""

    def nested(self) -> list[str]:
        """The columns whose cells may be lists."""
        return []

    def _by_type(self, names: Sequence[str], types: Sequence[Any]) -> Iterator[tuple[Any, list[str]]]:
        alike, step = defaultdict(list), max(_BATCH_CELLS // max(self.n_rows, 1), 1)
        for name, kind in zip(names, types, strict=True):
            alike[kind].append(name)
        return ((kind, own[at : at + step]) for kind, own in alike.items() for at in range(0, len(own), step))


class FrameSource(ColumnSource):
    def __init__(self, frame: pd.DataFrame) -> None:
        super().__init__([str(name) for name in frame.columns.tolist()], len(frame))
        self._frame, self._types = frame, frame.dtypes.tolist()

    def __getitem__(self, name: str) -> pd.Series:
        return self._frame.iloc[:, self.places[name]]

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        for kind, own in self._by_type(names, [self._types[self.places[name]] for name in names]):
            if isinstance(kind, np.dtype) and kind.kind in "biuf":
                yield own, self._frame.take([self.places[name] for name in own], axis=1).to_numpy().T

    def nested(self) -> list[str]:
        kinds = {
            kind
            for kind in set(self._types)
            if kind == np.object_ or _is_list(getattr(kind, "pyarrow_dtype", None))
        }
        return [name for name, place in self.places.items() if self._types[place] in kinds] if kinds else []


class ArrowSource(ColumnSource):
    def __init__(self, names: Sequence[str], columns: Sequence[pa.ChunkedArray]) -> None:
        super().__init__(names, len(columns[0]) if columns else 0)
        self._columns = columns

    def __getitem__(self, name: str) -> pd.Series:
        column = self._columns[self.places[name]]
        # As floats, long ids would lose their last digits.
        exact = pa.types.is_decimal(column.type) or (pa.types.is_integer(column.type) and column.null_count)
        if exact or _is_text(column.type) or _is_list(column.type):
            return pd.Series(pd.arrays.ArrowExtensionArray(column), copy=False)
        series: pd.Series = column.to_pandas(date_as_object=False)
        return series

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        for kind, own in self._by_type(names, [self._columns[self.places[name]].type for name in names]):
            if _is_text(kind) or _is_number(kind):
                cells = pa.concat_arrays(
                    [part for name in own for part in self._columns[self.places[name]].chunks]
                )
                yield own, cells if _is_text(kind) else np.asarray(cells).reshape(len(own), -1)

    def nested(self) -> list[str]:
        return [name for name, place in self.places.items() if _is_list(self._columns[place].type)]


class ParquetSource(ColumnSource):
    """Reads a column when it is asked for and keeps only the last, so that memory holds each once."""

    def __init__(self, path: Path, explained: Callable[[Path], AbstractContextManager[None]]) -> None:
        import pyarrow.parquet

        self._path, self._explained = path.absolute(), explained
        with pyarrow.parquet.ParquetFile(path) as file:
            self._schema, self._metadata = file.schema_arrow, file.metadata
        super().__init__(self._schema.names, self._metadata.num_rows)
        self._version = self._path.stat().st_mtime_ns
        self._last: dict[str, pd.Series] = {}

    def __getitem__(self, name: str) -> pd.Series:
        if (column := self._last.get(name)) is None:
            self._last = {name: (column := self._read([name])[name])}
            pa.default_memory_pool().release_unused()
        return column

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        types = self._schema.types
        for kind, own in self._by_type(names, [types[self.places[name]] for name in names]):
            if _is_text(kind) or _is_number(kind):
                yield from self._read(own).batches(own)

    def nested(self) -> list[str]:
        return [field.name for field in self._schema if _is_list(field.type)]

    def _read(self, names: list[str]) -> ArrowSource:
        import pyarrow.parquet

        with self._explained(self._path):
            if self._path.stat().st_mtime_ns != self._version:
                raise InputError("it has changed since it was opened. Read it again")
            with pyarrow.parquet.ParquetFile(self._path, metadata=self._metadata) as file:
                table = file.read(names)
        return ArrowSource(table.column_names, table.columns)


class WithArrays(ColumnSource):
    """A column `note` of equally long lists of numbers, such as embeddings, stands as `note.0`, `note.1` and so on."""

    def __init__(self, source: ColumnSource, widths: Mapping[str, int]) -> None:
        arrays = {name: [f"{name}.{j}" for j in range(width)] for name, width in widths.items()}
        super().__init__([each for name in source for each in arrays.get(name, [name])], source.n_rows)
        self._source, self.arrays, self.repeated = source, arrays, self.repeated | source.repeated
        self._elements = {each: (name, j) for name, own in arrays.items() for j, each in enumerate(own)}

    @classmethod
    def around(cls, source: ColumnSource) -> ColumnSource:
        found = ((name, _as_matrix(source[name])) for name in source.nested() if name not in source.repeated)
        widths = {name: len(matrix) for name, matrix in found if matrix is not None}
        return cls(source, widths) if widths else source

    def __getitem__(self, name: str) -> pd.Series:
        if name not in self._elements:
            return self._source[name]
        array, place = self._elements[name]
        return pd.Series(self._matrices[array][place], copy=False)

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        yield from self._source.batches([name for name in names if name not in self._elements])
        inside = [name for name in names if name in self._elements]
        for array, own in self._by_type(inside, [self._elements[name][0] for name in inside]):
            yield own, self._matrices[array][[self._elements[name][1] for name in own]]

    @cached_property
    def _matrices(self) -> dict[str, Any]:
        return {name: _as_matrix(self._source[name]) for name in self.arrays}


def _as_matrix(column: pd.Series) -> Any:
    """A line for each element, with gaps where a row has no list; None for any other kind of column."""
    present = column.notna().to_numpy()
    if not isinstance(column.iloc[present.argmax()] if present.any() else None, list | tuple | np.ndarray):
        return None
    try:
        lists = pa.chunked_array([pa.array(column[present])])
    except pa.ArrowException:
        return None
    widths, cells = pc.unique(pc.list_value_length(lists)).to_pylist(), pc.list_flatten(lists)
    if len(widths) > 1 or not (widths[0] and _is_number(cells.type)):
        return None
    values = np.asarray(cells).reshape(-1, widths[0])
    matrix = np.full(
        (widths[0], len(column)), np.nan, values.dtype if values.dtype.kind == "f" else np.float64
    )
    matrix[:, present] = values.T
    return matrix


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _is_list(kind: pa.DataType | None) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
