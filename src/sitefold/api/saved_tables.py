"""The CSV files of a results folder, read only while they are as they were saved."""

from collections.abc import Collection, Mapping
from hashlib import sha256
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from sitefold.errors import InputError
from sitefold.files.write import recorded


class SavedTables:
    """Make this before reading anything else in the folder: a save that comes between is then noticed."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._digests = folder, recorded(folder)

    def read(
        self, name: str, types: Mapping[str, str], *, least_rows: int = 0, optional: Collection[str] = ()
    ) -> pd.DataFrame:
        """The table in the file `name`, which must have the columns in `types`. Labels are "category".

        A copy of the folder may lack the hidden manifest, so the file's shape is checked as well as its digest.
        """
        path = self._folder / name
        try:
            content = path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        refusal = InputError(
            f"{path} is not as sitefold saved it: it has been cut short, edited or replaced. Copy it again or "
            "rerun the analysis; or move it away, to load the results without it."
        )
        digest = sha256(content).hexdigest()
        if self._digests.get(name, digest) != digest or not content.endswith(b"\n"):
            raise refusal
        # Arrow reads every digit back, and refuses a short line.
        cells = csv.ConvertOptions(
            column_types={column: pa.string() for column, kind in types.items() if kind == "category"},
            null_values=[""],
            strings_can_be_null=True,
        )
        lines = csv.ParseOptions(newlines_in_values=True)
        try:
            found = csv.read_csv(pa.BufferReader(content), parse_options=lines, convert_options=cells)
            table: pd.DataFrame = found.to_pandas().astype(
                {
                    name: kind
                    for name, kind in types.items()
                    if name in found.column_names or name not in optional
                }
            )
        except (ValueError, KeyError) as error:
            raise refusal from error
        if len(table) < least_rows:
            raise refusal
        return table
