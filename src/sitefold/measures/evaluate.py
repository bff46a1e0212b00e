"""Everything that is measured of one model's predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sitefold.arrays import Bools, Floats
from sitefold.compiled import in_threads
from sitefold.measures import curves, decisions, histogram
from sitefold.measures.checks import check_level
from sitefold.measures.marginal import correct_marginal
from sitefold.measures.meta import Summary, two_stage_warning
from sitefold.measures.outcome import OutcomeKind
from sitefold.measures.scopes import Measured, level_folds, measure
from sitefold.measures.scored import Scored

_SITE_COLUMNS = ["site", "n", "events", "metric", "estimate", "se", "lower", "upper", "note"]
_WITH_BASELINE = ("brier", "log_loss", "rmse", "mae")
_FEWEST_FOR_CURVE, _MOST_SITE_CURVES = 10, 500
_DOMINANT_SHARE = 1 / 3
_ROWS_FOR_THREADS = 50_000
Rows = dict[tuple[str, str], Summary]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """docs/measures.md lists the tables and facts. None holds data of single rows."""

    summary: pd.DataFrame
    sites: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    facts: dict[str, Any]


def evaluate(
    kind: OutcomeKind,
    scored: Scored,
    *,
    level: float = 0.95,
    seed: int = 0,
    thresholds: Sequence[float] | None = None,
) -> Evaluation:
    """Every metric in every scope and at every site, with calibration and decision curves."""
    check_level(level)
    cuts = None if thresholds is None else decisions.check_thresholds(thresholds)
    scored.prepare()
    observed = kind.observed(scored)
    observed.prepare()
    if (levelled := level_folds(kind, scored)) is not None:
        levelled.prepare()
    jobs: list[Callable[[], Any]] = [
        partial(_curves, kind, observed, level),
        partial(_decisions, kind, observed, cuts, level),
        *(partial(measure, metric, scored, levelled, level) for metric in kind.metrics.values()),
    ]
    (curve, tables), decided, *results = _run(jobs, len(scored) >= _ROWS_FOR_THREADS)
    measured: dict[str, Measured] = dict(zip(kind.metrics, results, strict=True))

    facts = _facts(kind, scored, observed, level)
    remarks = dict.fromkeys(("overall", "within_site"), kind.caveat(scored))
    remarks["two_stage"] = facts["two_stage_note"]
    rows = {(name, scope): row for name, result in measured.items() for scope, row in result.scopes.items()}
    if curve is None:
        reason = "too few outcomes, or predictions that do not vary or that separate them"
        facts["notes"].append(f"No calibration curve could be fitted: {reason}.")
        errors = dict.fromkeys(curves.CURVE_LABELS, Summary(note=f"no calibration curve: {reason}"))
    else:
        tables["calibration_curve"] = curves.curve_table(curve, level, rows)
        errors = curves.curve_errors(curve, level, seed)
    rows |= {(name, "overall"): row for name, row in errors.items()}
    tables |= decided
    if concordance := [row for result in measured.values() for row in result.concordance]:
        tables["concordance"] = pd.DataFrame(concordance)
    citl = rows.get(("citl", "within_site"), Summary())
    if kind.risks and np.isfinite(citl.pi_upper):
        correct = correct_marginal(observed, citl.tau2, level)
        tables["correct_marginal"] = correct.table
        facts |= {"site_sd": correct.sigma, "site_icc": correct.icc}
    site_curves = tables.get("site_calibration_curves")
    facts["sites_with_curves"] = 0 if site_curves is None else site_curves["site"].nunique()
    if facts["sites_with_curves"] == _MOST_SITE_CURVES < scored.site_count:
        facts["notes"].append(f"Curves for single sites are kept for the {_MOST_SITE_CURVES} largest only.")
    return Evaluation(_summary(rows, remarks), _site_table(kind, observed, measured), tables, facts)


def _run(jobs: list[Callable[[], Any]], threaded: bool) -> list[Any]:
    if not threaded:
        return [job() for job in jobs]
    results: dict[int, Any] = {}
    in_threads(lambda index: results.update({index: jobs[index]()}), range(len(jobs)))
    return [results[index] for index in range(len(jobs))]


def _large_sites(kind: OutcomeKind, observed: Scored) -> Bools:
    """The sites that get curves. Choosing them by their own events would pick those with bad luck."""
    once = observed.once
    expected = once.sites.sizes * curves.rarer_class(kind, once, once.whole) / len(once)
    wanted: Bools = (expected >= _FEWEST_FOR_CURVE) & (observed.site is not None)
    wanted &= observed.weight_of(observed.sites) > 0
    wanted[np.argsort(-expected, kind="stable")[_MOST_SITE_CURVES:]] = False
    return wanted


def _curves(
    kind: OutcomeKind, observed: Scored, level: float
) -> tuple[curves.Curve | None, dict[str, pd.DataFrame]]:
    tables = {
        "distribution": histogram.distribution(observed.once, kind.risks),
        "calibration_groups": histogram.calibration_groups(observed, kind.risks, level),
    }
    curve = curves.fit_curve(kind, observed)
    if curve is not None and (wanted := _large_sites(kind, observed)).any():
        by_site = curves.site_curves(curve, wanted, level)
        if len(by_site):
            tables["site_calibration_curves"] = by_site
    return curve, tables


def _decisions(
    kind: OutcomeKind, observed: Scored, thresholds: Floats | None, level: float
) -> dict[str, pd.DataFrame]:
    if not kind.risks or curves.rarer_class(kind, observed, observed.whole)[0] == 0:
        return {}
    thresholds = decisions.default_thresholds(observed) if thresholds is None else thresholds
    counts = decisions.count_flagged(observed, thresholds)
    tables = {"decision_curve": decisions.decision_curve(observed, counts, level)}
    if (wanted := _large_sites(kind, observed)).any():
        tables["site_decision_curves"] = decisions.site_decision_curves(observed, counts, wanted, level)
    return tables


def _facts(kind: OutcomeKind, scored: Scored, observed: Scored, level: float) -> dict[str, Any]:
    once = observed.once
    people = scored.people_count
    warning = ""
    if scored.site is not None:
        warning = two_stage_warning(
            curves.rarer_class(kind, once, once.sites)[once.sites.sizes > 0], kind.risks
        )
    baseline = replace(scored, prediction=scored.baseline)
    return {
        "level": level,
        "unit": scored.unit,
        "units": scored.site_count if scored.unit == "site" else people,
        "rows": len(once),
        "events": int(once.y.sum()) if kind.risks else None,
        "sites": 0 if scored.site is None else scored.site_count,
        "two_stage_shown": scored.site_count > 1 and not warning,
        "two_stage_note": warning,
        "baseline": {
            name: kind.metrics[name].value(baseline) for name in _WITH_BASELINE if name in kind.metrics
        },
        "notes": _dominant_site(once),
    } | kind.facts(scored)


def _dominant_site(scored: Scored) -> list[str]:
    sizes = scored.sites.sizes
    share = sizes.max() / sizes.sum()
    if scored.unit != "site" or share < max(_DOMINANT_SHARE, 2 / scored.site_count):
        return []
    return [
        f"One site holds {share:.0%} of the rows, so the overall figures say much about that site, and their "
        f"intervals are about as wide as {sizes.sum() ** 2 / (sizes @ sizes):.0f} sites of equal size would give."
    ]


def _summary(rows: Rows, remarks: dict[str, str]) -> pd.DataFrame:
    records = [
        {"metric": name, "scope": scope, **vars(row.noted(remarks[scope]))}
        for (name, scope), row in rows.items()
    ]
    return pd.DataFrame(records).astype({"k": "Int64"})


def _site_table(kind: OutcomeKind, observed: Scored, measured: dict[str, Measured]) -> pd.DataFrame:
    if observed.site is None:
        return pd.DataFrame(columns=_SITE_COLUMNS)
    sites, metrics = observed.once.sites, len(measured)
    columns = {
        "site": np.repeat(np.array(observed.site_labels, object), metrics),
        "n": np.repeat(sites.sizes.astype(int), metrics),
        "events": np.repeat(sites.total(observed.once.y).astype(int), metrics) if kind.risks else np.nan,
        "metric": np.tile(list(measured), sites.count),
    }
    for name in _SITE_COLUMNS[4:]:
        columns[name] = np.column_stack([result.sites[name] for result in measured.values()]).ravel()
    return pd.DataFrame(columns)
