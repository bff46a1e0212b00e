"""Splits made by another tool, as folds over a study's rows."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from sitefold.arrays import Bools
from sitefold.designs.folds import Fold
from sitefold.errors import InputError
from sitefold.notes.design import Unused
from sitefold.study.study import Study


def read_splits(study: Study, splits: Iterable[tuple[ArrayLike, ArrayLike]]) -> list[Fold]:
    """Rows without an outcome are in no study, so they drop out of each side."""
    if hasattr(splits, "split"):
        raise InputError("The audit takes the splits, not the splitter: pass splitter.split(X, y, groups).")
    n_rows, folds = len(study.table), []
    for number, split in enumerate(splits, 1):
        if not hasattr(split, "__len__") or len(split) != 2:
            raise InputError(f"Split {number} is not a pair of training rows and test rows.")
        train, test = (
            _mask(rows, n_rows, f"The {side} rows of split {number}")[study.rows - 1]
            for side, rows in zip(("training", "test"), split, strict=True)
        )
        unused = int(np.count_nonzero(~(train | test)))
        folds.append(
            Fold(
                str(number),
                0,
                train,
                np.flatnonzero(test),
                {Unused.ON_NEITHER_SIDE: unused} if unused else {},
            )
        )
    if not folds:
        raise InputError("There are no splits to audit. If they come from a generator, it may be used up.")
    return folds


def _mask(given: ArrayLike, n_rows: int, subject: str) -> Bools:
    rows = np.asarray(given)
    if rows.dtype == bool:
        if rows.shape != (n_rows,):
            raise InputError(
                f"{subject} are a mask of {rows.size:,} values, but the data have {n_rows:,} rows."
            )
        return rows
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise InputError(f"{subject} must be a list of row positions or a mask of True and False.")
    if len(wrong := rows[(rows < 0) | (rows >= n_rows)]):
        raise InputError(
            f"{subject} include {wrong[0]}, but positions run from 0 to {n_rows - 1:,}. Use positions, not "
            "index labels; subtract 1 from those made in R."
        )
    mask = np.zeros(n_rows, bool)
    mask[rows.astype(np.intp)] = True
    return mask
