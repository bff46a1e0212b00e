"""From a path or a frame to a Table."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from sitefold.errors import InputError, option
from sitefold.files.table import Table, split_code
from sitefold.notes.data import FileNote
from sitefold.options.data import Reading, TableOptions
from sitefold.options.option import keywords, stated

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PACKAGES = (".sav", ".zsav", ".dta", ".sas7bdat", ".xpt")


@keywords(TableOptions)
def read_table(source: Any, options: TableOptions) -> Table:
    """Read a file, or take a pandas, Polars or Arrow table.

    The extension gives the format: Excel, Parquet, SPSS, Stata, SAS, or else delimited text, which may be
    compressed. Cells of text stay text, until a `Study` reads each column for its role.

    Parameters
    ----------
    source
        A path, or a table in memory.
    {options}

    Returns
    -------
    Table
        `frame` has the columns, and `notes` what was not read as data. A `Study` takes it in place of the file.

    Examples
    --------
    >>> table = sf.read_table(sf.demo_data())
    >>> len(table), "clinic" in table
    (15524, True)
    """
    given, expected = Reading(**stated(options, Reading)), options.expected
    if isinstance(source, Table):
        table = replace(source, options=replace(source.options, **stated(given)))
    elif isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        with _explained(path):
            table = replace(_read_file(path, expected, given), path=path, options=given)
    else:
        table = replace(_from_frame(source), options=given)
    if not len(table) or not table.columns:
        raise InputError(f"There are no rows of data in {table.name}: it is empty, or holds only a header.")
    for column, _ in map(split_code, table.options.na):
        if column is not None:
            table.find(column)
    return replace(table, decimal=table.options.decimal or table.decimal)


def _read_file(path: Path, expected: Sequence[str], options: Reading) -> Table:
    if path.is_dir():
        raise InputError("it is a folder. Name a file of data")
    if not path.stat().st_size and path.is_file():
        raise InputError("it is empty")
    suffix = path.suffix.lower()
    if options.sheet is not None and suffix not in _WORKBOOKS:
        raise InputError(f"it is not a workbook, so {option('sheet')} does not apply")
    # Each format's library is loaded only when it is needed, to start quickly.
    if suffix in (".parquet", ".pq"):
        columns = _ParquetColumns(path)
        return Table(columns, columns.n_rows, repeated=_repeated(columns.names))
    if suffix in _PACKAGES:
        from sitefold.files.packages import read_package

        frame, value_labels = read_package(path, options.encoding)
        return replace(_from_frame(frame), value_labels=value_labels)
    if suffix in _WORKBOOKS:
        from sitefold.files.workbook import read_workbook as read_grid
    else:
        from sitefold.files.delimited import read_delimited as read_grid
    grid = read_grid(path, expected, options)
    comma = [FileNote.DECIMAL_COMMA_IN_FILE()] if grid.decimal == "," and not options.decimal else []
    return replace(_table(grid.names, grid.columns), notes=grid.notes + comma, decimal=grid.decimal)


def _from_frame(frame: Any) -> Table:
    if isinstance(frame, Mapping | pd.Series):
        columns = dict(frame)
        is_one_row = not any(map(pd.api.types.is_list_like, columns.values()))
        frame = pd.DataFrame([columns] if is_one_row else columns)
    if isinstance(frame, pd.DataFrame):
        in_index = [name for name in frame.index.names if name is not None and name not in frame.columns]
        frame = (frame.reset_index(in_index) if in_index else frame).reset_index(drop=True)
        return _table([str(name) for name in frame.columns], [column for _, column in frame.items()])
    if not hasattr(frame, "__arrow_c_stream__"):
        raise InputError(
            f"The data must be a path, or a pandas, Polars or Arrow table, not a {type(frame).__name__}."
        )
    table = pa.table(frame)
    return _table(table.column_names, [_series(column) for column in table.columns])


def _table(names: list[str], columns: list[pd.Series]) -> Table:
    n_rows = len(columns[0]) if columns else 0
    return Table(dict(zip(names, columns, strict=True)), n_rows, repeated=_repeated(names))


def _repeated(names: Iterable[str]) -> frozenset[str]:
    return frozenset(name for name, count in Counter(names).items() if count > 1)


def _series(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_decimal(column.type) or (pa.types.is_integer(column.type) and column.null_count):
        # As floats, long ids would lose their last digits.
        return pd.Series(pd.arrays.ArrowExtensionArray(column))
    series: pd.Series = column.to_pandas(date_as_object=False)
    return series


class _ParquetColumns(Mapping[str, pd.Series]):
    """Reads a column when it is asked for and keeps only the last, so that memory holds each once."""

    def __init__(self, path: Path) -> None:
        import pyarrow.parquet

        self._path = path.absolute()
        with pyarrow.parquet.ParquetFile(path) as file:
            self.names: list[str] = file.schema_arrow.names
            self.n_rows: int = file.metadata.num_rows
        self._version = self._path.stat().st_mtime_ns
        self._last: dict[str, pd.Series] = {}

    def __getitem__(self, name: str) -> pd.Series:
        import pyarrow.parquet

        if (column := self._last.get(name)) is None:
            with _explained(self._path), pyarrow.parquet.ParquetFile(self._path) as file:
                if self._path.stat().st_mtime_ns != self._version:
                    raise InputError("it has changed since it was opened. Read it again")
                column = _series(file.read([name])[name])
            self._last = {name: column}
            pa.default_memory_pool().release_unused()
        return column

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}{'' if str(error)[-1] in '.?' else '.'}") from None
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None
    except MemoryError:
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise InputError(
            f"Cannot read {path}: {str(error).rstrip('.')}. It may be damaged, or not of the format that its "
            f"extension says: save it again. If its text is at fault, give {option('encoding')}."
        ) from error
