"""Decision curves at only those thresholds that enough patients lie between."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sitefold.arrays import Bools, Floats, Ints
from sitefold.measures.scored import Scored

_MOST_SITES, _FEWEST_POINTS = 8, 3


def shared_decisions(
    tables: dict[str, pd.DataFrame],
    scored: Scored,
    fewest: int,
    small: frozenset[str],
    asked: Sequence[float],
) -> dict[str, pd.DataFrame]:
    """From one model's tables. Two thresholds with one row between them would show that row's outcome.

    The others give way to those that were `asked` for.
    """
    if (curve := tables.get("decision_curve")) is None:
        return {}
    observed, thresholds = scored.outcome.observed(scored).once, curve["threshold"].to_numpy()
    bands = np.searchsorted(thresholds, observed.prediction, side="right")
    ranks = np.cumsum(np.bincount(bands, minlength=len(thresholds) + 1))[:-1]
    elsewhere = np.concatenate(
        [tables[name]["n"].cumsum() for name in ("distribution", "calibration_groups")]
    )
    distance = np.abs(ranks[:, None] - elsewhere)
    allowed = ~((distance > 0) & (distance < fewest)).any(axis=1)

    sites, width = observed.sites, len(thresholds) + 1
    known = None if observed.weight is None else observed.weight > 0
    counts = np.bincount(sites.codes * width + bands, known, sites.count * width).reshape(-1, width)
    wanted = np.isin(thresholds, asked)
    kept = _apart(counts.sum(axis=0, keepdims=True), allowed, wanted, fewest)
    found = {"decision_curve": curve[kept]}
    if (by_site := tables.get("site_decision_curves")) is not None:
        names = set(by_site["site"]) - small
        shown = [
            code for code in np.argsort(-sites.sizes, kind="stable") if scored.site_labels[code] in names
        ]
        found["site_decision_curves"] = _of_sites(
            by_site, scored, counts, shown[:_MOST_SITES], thresholds, kept, wanted, fewest
        )
    return found


def _of_sites(
    table: pd.DataFrame,
    scored: Scored,
    counts: Floats | Ints,
    shown: list[int],
    thresholds: Floats,
    allowed: Bools,
    wanted: Bools,
    fewest: int,
) -> pd.DataFrame:
    """The other sites together are the difference between these and the whole, so they must pass too."""
    for last in range(len(shown), 0, -1):
        rest = counts.sum(axis=0) - counts[shown[:last]].sum(axis=0)
        kept = _apart(np.vstack([counts[shown[:last]], *[rest] * bool(rest.any())]), allowed, wanted, fewest)
        if kept.sum() >= min(_FEWEST_POINTS, len(thresholds)):
            names = [scored.site_labels[code] for code in shown[:last]]
            return table[table["site"].isin(names) & table["threshold"].isin(thresholds[kept])]
    return table[:0]


def _apart(counts: Floats | Ints, allowed: Bools, wanted: Bools, fewest: int) -> Bools:
    """`counts` has each group's (down) rows below, between and above the thresholds."""
    below, kept, last = np.cumsum(counts, axis=1), np.zeros(len(allowed), bool), np.zeros(len(counts))
    away = np.abs(below[:, :-1, None] - below[:, :-1][:, None, wanted])
    for index in np.flatnonzero(allowed & (wanted | ~((away > 0) & (away < fewest)).any(axis=(0, 2)))):
        between, above = below[:, index] - last, below[:, -1] - below[:, index]
        if ((between == 0) | (between >= fewest)).all() and (above >= fewest).all():
            kept[index], last = True, below[:, index].astype(np.float64)
    return kept
