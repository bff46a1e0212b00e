"""From a path or a frame to a Table."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from sitefold.errors import InputError, option
from sitefold.files.sources import ArrowSource, FrameSource, ParquetSource, WithArrays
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
        return Table(WithArrays.around(ParquetSource(path, _explained)))
    if suffix in _PACKAGES:
        from sitefold.files.packages import read_package

        frame, value_labels, labels = read_package(path, options.encoding)
        return replace(_from_frame(frame), value_labels=value_labels, labels=labels)
    if suffix in _WORKBOOKS:
        from sitefold.files.workbook import read_workbook as read_grid
    else:
        from sitefold.files.delimited import read_delimited as read_grid
    grid = read_grid(path, expected, options)
    comma = [FileNote.DECIMAL_COMMA_IN_FILE()] if grid.decimal == "," and not options.decimal else []
    return Table(ArrowSource(grid.names, grid.columns), notes=grid.notes + comma, decimal=grid.decimal)


def _from_frame(frame: Any) -> Table:
    if isinstance(frame, Mapping | pd.Series):
        columns = dict(frame)
        is_one_row = not any(map(pd.api.types.is_list_like, columns.values()))
        frame = pd.DataFrame([columns] if is_one_row else columns)
    if isinstance(frame, pd.DataFrame):
        in_index = [name for name in frame.index.names if name is not None and name not in frame.columns]
        frame = (frame.reset_index(in_index) if in_index else frame).reset_index(drop=True)
        return Table(WithArrays.around(FrameSource(frame)))
    if type(frame).__name__ == "LazyFrame":
        frame = frame.collect()
    if not hasattr(frame, "__arrow_c_stream__"):
        raise InputError(
            f"The data must be a path, or a pandas, Polars or Arrow table, not a {type(frame).__name__}."
        )
    table = pa.table(frame)
    return Table(WithArrays.around(ArrowSource(table.column_names, table.columns)))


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
