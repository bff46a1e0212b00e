"""Counts from which to draw the folds: a band for each fold, across time, sites or patients."""

from typing import Any

import numpy as np
import pandas as pd

from sitefold.arrays import Floats, Ints, count_codes
from sitefold.designs.audit.tally import Changes, Tally
from sitefold.designs.folds import Fold
from sitefold.designs.order import RowOrder
from sitefold.study.study import Study

_MOST_FOLDS = 40
_MOST_BINS = 60
_COLUMNS = ["fold", "axis", "position", "label", "n_train", "n_test", "n_left_out"]


class Picture:
    def __init__(self, study: Study, order: RowOrder, n_folds: int, *, by_time: bool) -> None:
        if by_time and study.time is not None:
            self._axis = "time"
            bins, times = _time_bins(study.time)
            self._labels = [study.format_time(time) for time in times]
        else:
            groups = study.site or study.patient
            self._axis = "site" if study.site else "patient" if study.patient else "row"
            bins, starts, ends = _group_bins(order.ranks if groups is None else groups.codes)
            # Patients and rows go by their rank, as their ids must not reach the report.
            name = study.site.levels.__getitem__ if study.site else lambda code: f"{code + 1:,}"
            self._labels = [
                name(start) if start == end else f"{name(start)} to {name(end)}"
                for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
            ]
        self._tally, self._changes = Tally(bins), Changes(study.n)
        self._drawn = set(np.linspace(0, n_folds - 1, _MOST_FOLDS).round().astype(int).tolist())
        self._records: list[tuple[Any, ...]] = []

    def add(self, index: int, fold: Fold) -> None:
        if index in self._drawn:
            self._tally.update(*self._changes.move_to(fold.train))
            train, test = self._tally.training, self._tally.count(fold.test)
            counts = np.column_stack([train, test, np.maximum(self._tally.totals - train - test, 0)]).tolist()
            self._records += [
                (fold.name, self._axis, position, label, *count)
                for position, (label, count) in enumerate(zip(self._labels, counts, strict=False))
            ]

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self._records, columns=_COLUMNS)


def _group_bins(codes: Ints) -> tuple[Ints, Ints, Ints]:
    """Each row's bin, and each bin's first and last code."""
    n_groups = count_codes(codes)
    n_bins = min(n_groups, _MOST_BINS)
    edges = -(-np.arange(n_bins + 1) * n_groups // n_bins)
    return codes * n_bins // n_groups, edges[:-1], edges[1:] - 1


def _time_bins(time: Floats) -> tuple[Ints, Floats]:
    """Each row's bin, and each bin's start. Rows without a time fall in one more bin, which is not drawn."""
    starts = np.unique(time[~np.isnan(time)])
    if len(starts) > 2 * _MOST_BINS:
        # A stray date a century early should not squeeze all the others into one bin.
        low, high = np.nanquantile(time, [0.002, 1])
        edges = np.linspace(low, high, _MOST_BINS, endpoint=False)
        starts = np.append(starts[0], np.unique(np.floor(edges) if high - low > _MOST_BINS else edges)[1:])
    return np.searchsorted(np.append(starts, np.inf), time, side="right") - 1, starts
