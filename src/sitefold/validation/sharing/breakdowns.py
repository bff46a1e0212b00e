"""Subgroups, periods and alerts, without those that show a few patients, directly or by subtraction."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from sitefold.arrays import Bools, Floats
from sitefold.headcount import Headcount
from sitefold.measures.groups import Groups
from sitefold.measures.metrics.alerts import Alert
from sitefold.validation.breakdown.tables import Breakdown

Tables = dict[str, pd.DataFrame]
_TIME, _SITE = object(), object()


def shared_breakdowns(
    tables: Tables,
    models: Mapping[str, Breakdown],
    curves: Mapping[str, Tables],
    small_sites: frozenset[str],
    min_cell: int,
) -> Tables:
    """`curves` are each model's shareable curves, which say at which thresholds the rows may be cut."""
    first = next(iter(models.values()))
    scored, periods = first.scored, first.periods
    parts: dict[Any, tuple[Groups, list[str]]] = {
        name: (Groups(each.codes, len(each.levels)), list(each.levels))
        for name, each in first.subgroups.items()
    }
    if periods is not None:
        parts[_TIME] = periods.groups, [*periods.names, ""]
    if not (parts or "thresholds" in tables):
        return {}
    if scored.site_count > 1:
        parts[_SITE] = scored.sites, list(scored.site_labels)
    headcount = Headcount(min_cell, None if scored.people is None else scored.people.codes)
    allowed = {name: np.ones(groups.count, bool) for name, (groups, _) in parts.items()}
    fewest = min_cell * len(scored) // len(scored.once)
    for (name, (groups, _)), (other, (others, _)) in combinations(parts.items(), 2):
        both = Groups(groups.codes * others.count + others.codes, groups.count * others.count).sizes
        allowed[name] &= ~_like_others(both.reshape(groups.count, -1), fewest)
        allowed[other] &= ~_like_others(both.reshape(groups.count, -1).T, fewest)
    everyone = [np.ones(len(scored), bool)]
    shown = {
        name: np.array([label not in small_sites for label in labels])
        if name is _SITE
        else _hiding_enough(groups, everyone, allowed[name], headcount)
        for name, (groups, labels) in parts.items()
    }

    visible: set[tuple[Any, ...]] = set()
    for model, each in models.items():
        visible |= {
            (model, None, name, label)
            for name in parts
            for label in np.array(parts[name][1], object)[shown[name]]
        }
        cuts = set(curves[model]["decision_curve"]["threshold"] if "decision_curve" in curves[model] else ())
        below = np.zeros(len(scored), bool)
        for alert in each.alerts:
            flags, learnt = alert.flags(each.scored), alert.for_sensitivity > 0
            bands = [flags, ~flags] + [~flags & ~below] * (not learnt)
            below = below if learnt else ~flags
            whole = _hiding_enough(scored.whole, bands, np.ones(1, bool), headcount)
            if whole[0] and (learnt or alert.threshold in cuts or not flags.any()):
                visible.add((model, _key(alert), None, None))
                for name, (groups, labels) in parts.items():
                    kept = _hiding_enough(groups, bands, shown[name], headcount)
                    visible |= {(model, _key(alert), name, label) for label in np.array(labels, object)[kept]}

    def only_visible(table: pd.DataFrame, name: Any, label: Any) -> pd.DataFrame:
        keys = [None] * len(table)
        if "threshold" in table:
            keys = list(map(_key, map(Alert, table["threshold"], table["for_sensitivity"], strict=False)))
        names, labels = (
            each if isinstance(each, pd.Series) else [each] * len(table) for each in (name, label)
        )
        return table[[row in visible for row in zip(table["model"], keys, names, labels, strict=True)]]

    found = {"period_case_mix": pd.DataFrame()}
    for title, table in tables.items():
        if title in ("subgroups", "subgroup_calibration"):
            found[title] = only_visible(table, table["column"], table["level"])
        elif title == "periods":
            found[title] = only_visible(table, _TIME, table["period"])
        elif title == "site_thresholds":
            found[title] = only_visible(table, _SITE, table["site"])
        elif title == "thresholds":
            found[title] = only_visible(table, None, None)
        elif title == "drift" and not (shown[_TIME] | (parts[_TIME][0].sizes == 0)).all():
            # An exact mean over periods could be solved for one that is hidden.
            rounded = {
                name: [float(f"{value:.2g}") for value in table[name]]
                for name in ("before", "after", "p_value")
            }
            found[title] = table.assign(**rounded)
    return found


def _key(alert: Alert) -> Any:
    return "learnt" if alert.for_sensitivity > 0 else None if np.isnan(alert.threshold) else alert.threshold


def _like_others(both: Floats, fewest: int) -> Bools:
    """From the rows by two divisions: the groups (down) that are some of the others together, but for a few rows."""
    odd: Floats = np.minimum(both, both.sum(axis=0) - both).sum(axis=1)
    return (odd > 0) & (odd < fewest)


def _hiding_enough(groups: Groups, bands: list[Bools], allowed: Bools, headcount: Headcount) -> Bools:
    """The groups that have no or enough patients in each band. The smallest are hidden until the rest do too."""

    def few(codes: Any, count: int) -> Bools:
        found = np.zeros(count, bool)
        for band in bands:
            inside = codes if band.all() else np.where(band, codes, -1)
            sizes = np.bincount(inside + 1, minlength=count + 1)[1:]
            found |= (sizes > 0) & ~headcount.enough(inside, sizes)
        return found

    shown = allowed & ~few(groups.codes, groups.count)
    for code in np.argsort(groups.sizes, kind="stable"):
        if shown.all() or not few(np.where(shown[groups.codes], -1, 0), 1)[0]:
            break
        shown[code] = False
    return shown
