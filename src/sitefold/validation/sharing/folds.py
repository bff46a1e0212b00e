"""The tables of folds, without single patients."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sitefold.designs.audit.audit import Audit
from sitefold.validation.sharing.cells import TOGETHER, SmallCells
from sitefold.validation.sharing.data import shared_notes


def shared_audit(audit: Audit, cells: SmallCells) -> Audit:
    small = _small_folds(audit.folds, cells)
    return replace(
        audit,
        folds=_folds(audit.folds, cells, small),
        extrapolation=_extrapolation(audit.extrapolation, cells, small)
        if len(audit.extrapolation)
        else audit.extrapolation,
        picture=_picture(audit.picture, cells, small),
        notes=shared_notes(audit.notes, cells),
    )


def _small_folds(folds: pd.DataFrame, cells: SmallCells) -> pd.Series[str]:
    """The names of the folds that hold out a small site, and no other."""
    names = folds["fold"].astype(str)
    if not (cells.small_sites and cells.analysis.design.holds_out_sites):
        return names[:0]
    design, site = cells.analysis.design, cells.analysis.job.rows.clusters["site"]
    small = [bool(cells.small[site[fold.test]].all()) for fold in design]
    return names[small]


def _folds(folds: pd.DataFrame, cells: SmallCells, small: pd.Series[str]) -> pd.DataFrame:
    """Counts of events go wherever a difference of two of them, or of one and a site's, could be a few rows."""
    fewest, events = cells.headcount.fewest_rows, ["events_train", "events_test"]
    steps = np.abs(np.diff(folds["n_train"])) * ("cut" in folds)
    sizes = np.concatenate([folds["n_test"], folds.get("n_left_out", []), steps])
    if not (cells.small_sites or ((sizes > 0) & (sizes < fewest)).any()):
        return folds
    shown = folds.assign(**dict.fromkeys(events, np.nan))
    hidden = shown["fold"].isin(small)
    return shown.assign(fold=shown["fold"].mask(hidden, TOGETHER))


def _extrapolation(table: pd.DataFrame, cells: SmallCells, small: pd.Series[str]) -> pd.DataFrame:
    """It keeps a row for each fold. `outside` says in which way single patients are extreme."""
    hidden = table["fold"].isin(small) | (table["n_test"] < cells.headcount.min_cell)
    return table.assign(
        fold=table["fold"].mask(table["fold"].isin(small), TOGETHER),
        membership_auc=table["membership_auc"].mask(hidden),
        most_different=table["most_different"].mask(hidden, ""),
        n_outside=table["n_outside"].mask(hidden),
        outside="",
        flagged=table["flagged"] & ~hidden,
    )


def _picture(picture: pd.DataFrame, cells: SmallCells, small: pd.Series[str]) -> pd.DataFrame:
    picture = picture.assign(fold=picture["fold"].mask(picture["fold"].isin(small), TOGETHER))
    if picture["axis"].iloc[0] == "site":
        labels = picture["label"]
        naming = [each for each in labels.unique() if cells.small_sites & {each, *each.split(" to ", 1)}]
        return picture.assign(label=labels.mask(labels.isin(naming), ""))
    if picture["axis"].iloc[0] != "time" or cells.headcount.min_cell == 1:
        return picture
    # A bin is named by its first time, which may be one patient's.
    sparse = picture[["n_train", "n_test", "n_left_out"]].sum(axis=1) < cells.headcount.fewest_rows
    return picture.assign(label=picture["label"].mask(sparse | (picture["position"] == 0), ""))
