"""The tables by subgroup and by period, and the findings in them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sitefold.arrays import Floats
from sitefold.columns.labels import Categories
from sitefold.compiled import all_done
from sitefold.measures.curves import calibration
from sitefold.measures.curves.decisions import net_benefit
from sitefold.measures.curves.departures import curve_errors
from sitefold.measures.evaluate import ROWS_FOR_THREADS, Evaluation
from sitefold.measures.groups import Groups, whole_numbers
from sitefold.measures.inference.drift import find_change
from sitefold.measures.inference.parts import InParts, Parts
from sitefold.measures.metric import Metric
from sitefold.measures.metrics.alerts import Alert, with_number_to_evaluate
from sitefold.measures.metrics.means import means
from sitefold.measures.scored import Scored
from sitefold.outcomes.words import KeyMetrics
from sitefold.results.plan import Plan
from sitefold.validation.breakdown.alerts import alert_tables, alerts_of

Tables = dict[str, pd.DataFrame]
_NO_ALERT = Alert(np.nan)
_FEWEST_FOR_FINDING, _FEWEST_FOR_CURVE = 10, 20
# The part of the false-alarm rate that goes to the average error, which is what drifts first.
_FOR_SHIFT = 0.6


class Periods(NamedTuple):
    """Rows without a time are in one more group, after those that have `starts`."""

    groups: Groups
    starts: Floats
    names: list[str]


@dataclass(frozen=True, eq=False)
class Breakdown:
    """Of one model. `subgroups` and `periods` are over the rows of `scored`."""

    scored: Scored
    found: Evaluation
    plan: Plan
    key: KeyMetrics
    subgroups: Mapping[str, Categories]
    periods: Periods | None

    @cached_property
    def alerts(self) -> list[Alert]:
        return [] if self.found.barred else alerts_of(self.scored, self.plan)

    @cached_property
    def _ranked(self) -> Scored:
        """In order of prediction, so that no pass over a part has to jump about in memory."""
        ranked = self.scored.take(self.scored.order)
        for each in (ranked, ranked.levelled):
            each.prepare()
        return ranked

    def tables(self) -> Tables:
        jobs: list[Callable[[], Tables]] = [partial(self._subgroup, name) for name in self.subgroups]
        if self.periods is not None:
            jobs.insert(0, partial(self._over_time, self.periods))
        if self.alerts:
            jobs.append(partial(alert_tables, self.scored, self.alerts, self.found, self.plan.level))
        parts = all_done(jobs, threaded=len(self.scored) >= ROWS_FOR_THREADS)
        names = dict.fromkeys(name for each in parts for name in each)
        tables = {
            name: pd.concat([each[name] for each in parts if name in each], ignore_index=True)
            for name in names
        }
        if (table := tables.get("subgroups")) is not None:
            tests = table.pop("tests")[table["p_value"].notna()].sum()
            table["p_adjusted"] = np.minimum(table.pop("p_value") * tests, 1)
        return tables

    @cached_property
    def _metrics(self) -> list[tuple[Alert, Metric]]:
        outcome, barred = self.scored.outcome, self.found.barred
        described = list(means(outcome.family).values())[: 1 if barred else None]
        found = [
            (_NO_ALERT, each) for each in (*outcome.metrics.values(), *described) if each.name not in barred
        ]
        for alert in self.alerts:
            benefit = [] if alert.for_sensitivity > 0 else [net_benefit(alert.threshold)]
            found += [(alert, each) for each in (*alert.metrics().values(), *benefit)]
        return found

    @cached_property
    def _watched(self) -> list[str]:
        """The metrics that findings rest on."""
        return [
            name for name in (self.key.shift, "slope", self.key.accuracy) if name not in self.found.barred
        ]

    def _counts(self, groups: Groups) -> tuple[dict[str, Any], Floats]:
        """The columns `n` and `events`, and each group's evidence."""
        observed, copies = (
            self._ranked.outcome.observed(self._ranked, groups),
            len(self.scored) / len(self.scored.once),
        )
        family = observed.outcome.family
        counts = {"n": groups.sizes, "events": family.events(observed, groups)}
        columns = {name: whole_numbers(np.rint(each / copies)) for name, each in counts.items()}
        return columns, family.evidence(observed, groups) / copies

    def _rows(self, alert: Alert, parts: InParts) -> dict[str, Any]:
        rows = parts.summaries(self.plan.level)
        numbers = {name: [getattr(row, name) for row in rows] for name in ("estimate", "lower", "upper")}
        return {"metric": parts.metric.name, **numbers, **alert._asdict(), "note": [row.note for row in rows]}

    def _subgroup(self, name: str) -> Tables:
        column = self.subgroups[name]
        groups = Groups(column.codes[self.scored.order], len(column.levels))
        counts, evidence = self._counts(groups)
        named = {"column": name, "level": list(column.levels), **counts}
        telling = np.minimum(evidence, evidence.sum() - evidence) >= _FEWEST_FOR_FINDING
        frames, division = [], Parts(self._ranked, groups)
        for alert, metric in self._metrics:
            parts = division.measure(metric)
            difference, half_width, p_value = parts.against_the_rest(self.plan.level)
            tested = telling & (metric.name in (*self._watched, "sensitivity"))
            rows = self._rows(alert, parts)
            last = {key: rows.pop(key) for key in (*alert._fields, "note")}
            rows |= {"difference": difference}
            rows |= {"difference_lower": difference - half_width, "difference_upper": difference + half_width}
            # With two groups, both rows are the same test.
            rows |= {"p_value": np.where(tested, p_value, np.nan), "tests": 0.5 if groups.count == 2 else 1.0}
            frames.append(pd.DataFrame(named | rows | last))
        curves = []
        for code in np.flatnonzero((evidence >= _FEWEST_FOR_CURVE) & (not self.found.barred)).tolist():
            part = self._ranked.levelled.take(np.flatnonzero(groups.codes == code))
            if (curve := calibration.fit_curve(part.outcome.observed(part))) is None:
                continue
            line = calibration.curve_table(curve, self.plan.level, {}, self.plan.min_cell).dropna(axis=1)
            own = {"column": name, "level": column.levels[code]}
            curves += [pd.DataFrame(own | dict(line.items()))] * (len(line) > 0)
            own |= {key: values[code] for key, values in counts.items()}
            for metric_name, row in curve_errors(curve, self.plan.level, self.plan.seed).items():
                numbers = {key: getattr(row, key) for key in ("estimate", "lower", "upper", "note")}
                frames.append(pd.DataFrame(own | {"metric": metric_name} | numbers, index=[code]))
        table = {"subgroups": _in_order(frames)}
        return table | ({"subgroup_calibration": pd.concat(curves)} if curves else {})

    def _over_time(self, periods: Periods) -> Tables:
        groups, timed = (
            replace(periods.groups, codes=periods.groups.codes[self.scored.order]),
            len(periods.starts),
        )
        counts, evidence = self._counts(groups)
        evidence[timed:] = 0
        named = {"period": [*periods.names, ""], **counts}
        frames, changes, alpha, division = [], [], 1 - self.plan.level, Parts(self._ranked, groups)
        for alert, metric in self._metrics:
            parts = division.measure(metric)
            frame = pd.DataFrame(named | self._rows(alert, parts) | {"start": [*periods.starts, np.nan]})
            frames.append(frame[:timed])
            if metric.name not in self._watched:
                continue
            share = _FOR_SHIFT if metric.name == self.key.shift else (1 - _FOR_SHIFT) / 2
            if change := find_change(
                parts.first(timed), evidence[:timed], alpha * share, repeated=not self.plan.fits
            ):
                names = {
                    key: [*periods.names, ""][getattr(change, key)] for key in ("began", "until", "found")
                }
                verdict = {"p_value": min(change.p_value / share, 1), "drifted": change.found >= 0}
                changes.append({"metric": metric.name} | change._asdict() | names | verdict)
        return {"periods": _in_order(frames)} | ({"drift": pd.DataFrame(changes)} if changes else {})


def _in_order(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Group by group, from frames whose index is the group. Groups without rows are left out."""
    table = pd.concat(frames).sort_index(kind="stable")
    return with_number_to_evaluate(table[table["n"] > 0].reset_index(drop=True))
