"""Everything that is measured of one model's predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sitefold.arrays import Bools
from sitefold.compiled import all_done
from sitefold.measures.curves import calibration, decisions, histogram
from sitefold.measures.curves.departures import CURVE_LABELS, curve_errors
from sitefold.measures.curves.marginal import correct_marginal
from sitefold.measures.groups import whole_numbers
from sitefold.measures.inference.meta import two_stage_warning
from sitefold.measures.inference.scopes import STACKED, Measured, SiteColumns, at_sites, measure
from sitefold.measures.inference.summary import Summary
from sitefold.measures.scored import Scored
from sitefold.measures.verdicts import decide
from sitefold.notes.fits import MeasureNote
from sitefold.notes.note import Note

_SITE_COLUMNS = ["site", "n", "events", "metric", "estimate", "se", "lower", "upper", "note"]
_WITH_BASELINE = ("brier", "log_loss", "rmse", "mae")
_FEWEST_FOR_CURVE, _MOST_SITE_CURVES = 10, 500
_DOMINANT_SHARE = 1 / 3
ROWS_FOR_THREADS = 50_000
_NO_CURVE = "too few outcomes, or predictions that do not vary or that separate them"
Tables = dict[str, pd.DataFrame]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """docs/reference/tables.md lists the tables and facts. None holds data of single rows."""

    summary: pd.DataFrame
    sites: pd.DataFrame
    tables: Tables
    facts: dict[str, Any]
    barred: frozenset[str] = frozenset()
    """The measures that the predictions do not allow, as they are no risks."""


class _Core(NamedTuple):
    """What the summary is made from."""

    observed: Scored
    measured: dict[str, Measured]
    curve: calibration.Curve | None
    rows: dict[tuple[str, str], Summary]  # by metric and scope


def summary_of(scored: Scored, *, level: float = 0.95, seed: int = 0) -> pd.DataFrame:
    """The summary of `evaluate` alone."""
    return _summary(scored, _measure(scored, level, seed)[0])


def evaluate(
    scored: Scored, *, level: float = 0.95, seed: int = 0, thresholds: Sequence[float] = (), min_cell: int = 1
) -> Evaluation:
    """Every metric in every scope and at every site, with calibration and decision curves.

    Calibration curves, groups and bars rest on at least `min_cell` patients.
    """
    core, tables = _measure(
        scored,
        level,
        seed,
        partial(_calibration_tables, thresholds, level, min_cell),
        partial(_decisions, thresholds, level),
    )
    observed, curve, facts = core.observed, core.curve, _facts(scored, core.observed, level)
    facts["verdicts"] = decide(scored, observed, curve, core.rows, level)
    if curve is None:
        facts["notes"].append(MeasureNote.NO_CURVE(reason=_NO_CURVE))
    else:
        tables["calibration_curve"] = calibration.curve_table(curve, level, core.rows, min_cell)
    if concordance := [row for result in core.measured.values() for row in result.concordance]:
        tables["concordance"] = pd.DataFrame(concordance)
    citl = core.rows.get(("citl", "within_site"), Summary())
    if observed.outcome.family.gives_risks and np.isfinite(citl.pi_upper):
        correct = correct_marginal(observed, citl.tau2, level)
        tables["correct_marginal"] = correct.table
        facts |= {"site_sd": correct.sigma, "site_icc": correct.icc}
    site_curves = tables.get("site_calibration_curves")
    facts["sites_with_curves"] = 0 if site_curves is None else site_curves["site"].nunique()
    if facts["sites_with_curves"] == _MOST_SITE_CURVES < scored.site_count:
        facts["notes"].append(MeasureNote.SITE_CURVES_LIMITED(sites=_MOST_SITE_CURVES))
    return Evaluation(
        _summary(scored, core),
        _site_table(observed, {name: each.sites for name, each in core.measured.items()}),
        tables,
        facts,
    )


def _measure(
    scored: Scored,
    level: float,
    seed: int,
    with_curve: Callable[[Scored, Scored, calibration.Curve | None], Tables] = lambda *_: {},
    beside: Callable[[Scored], Tables] = lambda _: {},
) -> tuple[_Core, Tables]:
    """The two functions make further tables, in the same threads."""
    levelled, metrics = scored.levelled, scored.outcome.metrics
    observed, on_level = (each.outcome.observed(each) for each in (scored, levelled))
    for each in (scored, levelled, observed, on_level):
        each.prepare()

    def curves() -> tuple[calibration.Curve | None, Tables]:
        curve = calibration.fit_curve(on_level)
        return curve, with_curve(observed, on_level, curve)

    def stacked() -> dict[str, float]:
        return (
            {}
            if levelled is scored
            else dict(zip(CURVE_LABELS, calibration.plain_errors(observed), strict=True))
        )

    jobs: list[Callable[[], Any]] = [curves, partial(beside, observed), stacked]
    jobs += [partial(measure, metric, scored, level) for metric in metrics.values()]
    (curve, tables), others, plain, *results = all_done(jobs, threaded=len(scored) >= ROWS_FOR_THREADS)
    measured = dict(zip(metrics, results, strict=True))
    rows = {(name, scope): row for name, result in measured.items() for scope, row in result.scopes.items()}
    errors = dict.fromkeys(CURVE_LABELS, Summary(note=f"no calibration curve: {_NO_CURVE}"))
    for name, row in (errors if curve is None else curve_errors(curve, level, seed)).items():
        rows[name, "overall"] = row
        if plain:
            rows[name, "stacked"] = Summary(plain[name], note=STACKED)
    return _Core(observed, measured, curve, rows), tables | others


def _large_sites(observed: Scored) -> Bools:
    """The sites that get curves. Choosing them by their own events would pick those with bad luck."""
    once = observed.once
    expected = once.sites.sizes * once.outcome.family.evidence(once, once.whole) / len(once)
    wanted: Bools = (expected >= _FEWEST_FOR_CURVE) & (observed.site is not None)
    wanted &= observed.weight_of(observed.sites) > 0
    wanted[np.argsort(-expected, kind="stable")[_MOST_SITE_CURVES:]] = False
    return wanted


def _calibration_tables(
    thresholds: Sequence[float],
    level: float,
    min_cell: int,
    observed: Scored,
    on_level: Scored,
    curve: calibration.Curve | None,
) -> Tables:
    ranks = np.array([np.count_nonzero(observed.once.prediction < each) for each in thresholds], np.intp)
    bars = histogram.distribution(observed.once, min_cell, ranks)
    groups = histogram.calibration_groups(on_level, level, min_cell, np.append(ranks, bars["n"].cumsum()))
    tables = {"distribution": bars, "calibration_groups": groups}
    if curve is not None and (wanted := _large_sites(observed)).any():
        by_site = calibration.site_curves(curve, observed, wanted, level, min_cell)
        if len(by_site):
            tables["site_calibration_curves"] = by_site
    return tables


def _decisions(thresholds: Sequence[float], level: float, observed: Scored) -> Tables:
    family = observed.outcome.family
    if not family.gives_risks or family.evidence(observed, observed.whole)[0] == 0:
        return {}
    counts = decisions.count_flagged(observed, np.union1d(thresholds, decisions.default_thresholds(observed)))
    tables = {"decision_curve": decisions.decision_curve(observed, counts, level)}
    if (wanted := _large_sites(observed)).any():
        tables["site_decision_curves"] = decisions.site_decision_curves(observed, counts, wanted, level)
    return tables


def _two_stage_warning(observed: Scored) -> str:
    once, family = observed.once, observed.outcome.family
    return two_stage_warning(family.evidence(once, once.sites)[once.sites.sizes > 0], family)


def site_table(scored: Scored, level: float) -> pd.DataFrame:
    """The table of sites of `evaluate` alone."""
    observed, metrics = scored.outcome.observed(scored), scored.outcome.metrics
    scored.prepare()
    found = all_done(
        [partial(at_sites, metric, scored, level) for metric in metrics.values()],
        threaded=len(scored) >= ROWS_FOR_THREADS,
    )
    return _site_table(observed, {name: each[2] for name, each in zip(metrics, found, strict=True)})


def _facts(scored: Scored, observed: Scored, level: float) -> dict[str, Any]:
    once, outcome, warning = observed.once, scored.outcome, _two_stage_warning(observed)
    baseline = replace(scored, prediction=scored.baseline)
    return {
        "level": level,
        "unit": scored.unit,
        "units": scored.site_count if scored.unit == "site" else scored.people_count,
        "sites": 0 if scored.site is None else scored.site_count,
        "two_stage_shown": scored.site_count > 1 and not warning,
        "two_stage_note": warning,
        "baseline": {
            name: outcome.metrics[name].value(baseline) for name in _WITH_BASELINE if name in outcome.metrics
        },
        "rows_without_link": int(np.count_nonzero(~outcome.family.has_link(once))),
        "notes": _dominant_site(once),
    } | outcome.facts(scored)


def _dominant_site(scored: Scored) -> list[Note]:
    sizes = scored.sites.sizes
    share = sizes.max() / sizes.sum()
    if scored.unit != "site" or share < max(_DOMINANT_SHARE, 2 / scored.site_count):
        return []
    return [MeasureNote.DOMINANT_SITE(share=share, equivalent=sizes.sum() ** 2 / (sizes @ sizes))]


def _summary(scored: Scored, core: _Core) -> pd.DataFrame:
    remarks = dict.fromkeys(("overall", "within_site", "stacked"), scored.outcome.caveat(scored))
    remarks["two_stage"] = _two_stage_warning(core.observed)
    records = [
        {"metric": name, "scope": scope, **vars(row.noted(remarks[scope]))}
        for (name, scope), row in core.rows.items()
    ]
    return pd.DataFrame(records).astype({"k": "Int64"})


def _site_table(observed: Scored, measured: dict[str, SiteColumns]) -> pd.DataFrame:
    if observed.site is None:
        return pd.DataFrame(columns=_SITE_COLUMNS)
    once, metrics = observed.once, len(measured)
    columns = {
        "site": np.repeat(np.array(observed.site_labels, object), metrics),
        "n": np.repeat(whole_numbers(once.sites.sizes), metrics),
        "events": np.repeat(whole_numbers(once.outcome.family.events(once, once.sites)), metrics),
        "metric": np.tile(list(measured), once.sites.count),
    }
    for name in _SITE_COLUMNS[4:]:
        columns[name] = np.column_stack([result[name] for result in measured.values()]).ravel()
    return pd.DataFrame(columns)
