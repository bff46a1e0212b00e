"""Columns of text."""

import pandas as pd


def with_text_typed(column: pd.Series) -> pd.Series:
    """The readers of columns would take text that is held as Python objects for a mixture."""
    if column.dtype == object and pd.api.types.infer_dtype(column) == "string":
        return column.astype("string[pyarrow]")
    return column
