"""CSV at full precision, that a spreadsheet shows as it is and never runs."""

import codecs
import csv
import io
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

# Where a cell starts, also for a spreadsheet that splits at semicolons or tabs.
_FORMULA_START = re.compile(r"^(?=\s*[-+=@\uff0d\uff0b\uff1d\uff20]|[\t\r])|(?<=[;\t\r\n])(?=[-+=@])")
_SIGNED_NUMBER = re.compile(r"[-+]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_BATCH_ROWS = 100_000


def csv_writer(frame: pd.DataFrame) -> Callable[[Path], None]:
    """A function that writes the frame to a path. Undefined values are empty.

    Text that a spreadsheet would take for a formula gets an apostrophe in front. A file that is not all
    ASCII starts with a byte-order mark, without which Excel garbles it.
    """

    def write(path: Path) -> None:
        columns = [_as_arrow(column) for _, column in frame.items()]
        names = [_defused(str(name)) for name in frame.columns]
        texts = "".join(text for column in columns for text in _distinct_texts(column))
        options = pyarrow.csv.WriteOptions(
            include_header=False, quoting_style="needed" if re.search(r'[",\r\n]', texts) else "none"
        )
        table = pa.table(columns, names=names)

        def rows_from(start: int) -> pa.Buffer:
            sink = pa.BufferOutputStream()
            pyarrow.csv.write_csv(table.slice(start, _BATCH_ROWS), sink, options)
            return sink.getvalue()

        header = io.StringIO()
        csv.writer(header, lineterminator="\n").writerow(names)
        starts, threads = range(0, len(frame), _BATCH_ROWS), pa.cpu_count()
        with path.open("wb") as file, ThreadPoolExecutor(threads) as pool:
            file.write(b"" if (texts + header.getvalue()).isascii() else codecs.BOM_UTF8)
            file.write(header.getvalue().encode())
            for first in range(0, len(starts), threads):
                file.writelines(pool.map(rows_from, starts[first : first + threads]))

    return write


def _as_arrow(column: pd.Series) -> pa.Array:
    if pd.api.types.is_numeric_dtype(column):
        return pa.array(column, from_pandas=True)
    labels = pd.Categorical(column.astype("str") if column.dtype == object else column)
    texts = pa.array([_defused(str(label)) for label in labels.categories], pa.string())
    return pa.DictionaryArray.from_arrays(pa.array(labels.codes, mask=labels.codes < 0), texts)


def _distinct_texts(column: pa.Array) -> list[str]:
    return list(column.dictionary.to_pylist()) if pa.types.is_dictionary(column.type) else []


def _defused(text: str) -> str:
    return text if _SIGNED_NUMBER.fullmatch(text) else _FORMULA_START.sub("'", text)
