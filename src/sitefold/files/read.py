"""From a path or a frame to a Table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from sitefold.errors import InputError
from sitefold.files.table import ReadOptions, Table


def read_table(source: Any, *, expected: Sequence[str] = (), **options: Any) -> Table:
    """Read a file or a frame. The keywords are those of `ReadOptions`."""
    if isinstance(source, Table):
        return source
    path = None
    if isinstance(source, str | Path):
        path = Path(source)
        try:
            if path.suffix == ".parquet":
                source = pd.read_parquet(path)
            else:
                source = pd.read_csv(path, dtype=str, keep_default_na=False)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {path}: {error}") from error
    frame = source.reset_index(drop=True)
    table = Table({str(name): frame[name] for name in frame}, len(frame), path, ReadOptions(**options))
    if not len(table):
        raise InputError(f"There are no rows in {table.name}.")
    return table
