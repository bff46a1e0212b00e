"""Columns of text, the same in pandas 2 and 3."""

import numpy as np
import pandas as pd


def as_text(column: pd.Series) -> "pd.Series[str]":
    """Gaps stay gaps. In pandas 2, `astype("str")` alone spells them "nan", "None" or "NaT"."""
    text: pd.Series = column.astype("str")
    text.iloc[np.flatnonzero(column.isna())] = np.nan
    return text


def with_text_typed(column: pd.Series) -> pd.Series:
    """pandas 2 holds text as Python objects, which the readers of columns would take for a mixture."""
    if column.dtype == object and pd.api.types.infer_dtype(column) == "string":
        return column.astype("string[pyarrow]")
    return column
