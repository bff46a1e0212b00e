"""From the complete results to those that may be sent around."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from sitefold.measures.evaluate import site_table
from sitefold.results.facts import Facts
from sitefold.results.results import Results
from sitefold.results.tables import by_model, known_tables, stacked_tables
from sitefold.validation.gaps import incomplete_rows
from sitefold.validation.held_out import HeldOut
from sitefold.validation.measuring import Measurement
from sitefold.validation.sharing.breakdowns import shared_breakdowns
from sitefold.validation.sharing.cells import TOGETHER, SmallCells
from sitefold.validation.sharing.data import (
    shared_by_outcome,
    shared_characteristics,
    shared_facts,
    shared_notes,
    shared_readings,
)
from sitefold.validation.sharing.folds import shared_audit
from sitefold.validation.sharing.groups import for_pooling
from sitefold.validation.sharing.thresholds import shared_decisions

Tables = dict[str, pd.DataFrame]
_BY_SITE = {"site_calibration_curves", "site_comparison", "site_effects", "site_coefficients", "site_facts"}
_TOO_FEW = "too few patients to show; see summary.csv"


def shareable(results: Results, measured: Measurement) -> Results:
    analysis, cells = measured.analysis, SmallCells(measured.analysis, measured.held_out.tested)
    tables: dict[str, pd.DataFrame] = {str(name): table for name, table in results.tables.items()}
    tables = _measures(
        tables | {"summary": results.summary, "sites": results.sites},
        measured,
        cells,
        pooled=not analysis.job.learns,
    )
    summary, sites, folds = tables.pop("summary"), tables.pop("sites"), results.folds
    tables["readings"] = shared_readings(tables["readings"], cells)
    scored = sites.drop_duplicates("site").set_index("site")["n"]
    tables["characteristics"] = shared_characteristics(tables["characteristics"], cells, scored)
    if "characteristics_by_outcome" in tables:
        tables["characteristics_by_outcome"] = shared_by_outcome(tables["characteristics_by_outcome"], cells)
    if analysis.job.learns:
        audit = shared_audit(analysis.audit, cells)
        folds, small = audit.folds, set(folds["fold"]) - set(audit.folds["fold"])
        tables |= {"extrapolation": audit.extrapolation, "picture": audit.picture}
        tables |= {
            name: table[~table["fold"].isin(small)]
            for name in ("settings", "fit_notes")
            if (table := tables.get(name)) is not None
        }
    if "completeness" in tables and cells.sets_few_apart(incomplete_rows(analysis.predictors)):
        del tables["completeness"]
    if "site_facts" in tables:
        rare = tuple(f"site_mean_{name}" for name in cells.rare)
        tables["site_facts"] = tables["site_facts"].loc[:, lambda table: ~table.columns.str.startswith(rare)]
    shared = replace(
        results,
        summary=summary,
        sites=sites,
        folds=folds,
        tables=known_tables({name: _renumbered(table) for name, table in tables.items()}),
        facts=_facts(results.facts, cells, folds),
        notes={topic: shared_notes(notes, cells) for topic, notes in results.notes.items()},
    )
    return _emptied(shared) if cells.are_few(cells.tested) else shared


def shared_measures(measured: Measurement) -> Tables:
    """Of a further horizon."""
    cells = SmallCells(measured.analysis, measured.held_out.tested)
    return (
        {} if cells.are_few(cells.tested) else _measures(dict(measured.tables), measured, cells, pooled=False)
    )


def _measures(tables: Tables, measured: Measurement, cells: SmallCells, *, pooled: bool) -> Tables:
    """`pooled` adds what `pool` needs."""
    held_out, plan, fewest, curves = (
        measured.held_out,
        measured.analysis.plan,
        cells.headcount.fewest_rows,
        {},
    )
    for name, each in ((name, model.found) for name, model in measured.breakdowns.items()):
        scored = held_out.scored[name]
        curves[name] = shared_decisions(each.tables, scored, fewest, cells.small_sites, plan.threshold)
        if pooled and not (each.barred or scored.sampled):
            curves[name] |= for_pooling(scored, each.tables | curves[name], fewest, plan.level)
    tables |= stacked_tables(curves)
    tables |= shared_breakdowns(tables, measured.breakdowns, curves, cells.small_sites, plan.min_cell)
    if "comparison" in tables:
        tables["comparison"] = _at_shown_thresholds(tables["comparison"], curves)
    if "site_comparison" in tables:
        tables["site_comparison"] = tables["site_comparison"][tables["site_comparison"]["threshold"].isna()]
    if cells.small_sites:
        for name in _BY_SITE & {name for name, table in tables.items() if "site" in table}:
            tables[name] = tables[name][~tables[name]["site"].isin(cells.small_sites)]
        if "concordance" in tables:
            # The exact number of pairs within sites would give a small site's events.
            tables["concordance"] = tables["concordance"].round({"share": 2})
    summary = _rounded_means(tables["summary"]) if cells.borrowed else tables["summary"]
    return tables | {"summary": summary, "sites": _sites(tables["sites"], cells, held_out)}


def _at_shown_thresholds(
    comparison: pd.DataFrame, curves: Mapping[str, Mapping[str, pd.DataFrame]]
) -> pd.DataFrame:
    shown = [set(each["decision_curve"]["threshold"]) for each in curves.values() if "decision_curve" in each]
    threshold = comparison["threshold"]
    return comparison[threshold.isna() | threshold.isin(set.intersection(*shown) if shown else set())]


def _renumbered(table: pd.DataFrame) -> pd.DataFrame:
    """The table itself if nothing was taken out, which is how a saved folder knows to hold it once."""
    return table if table.index.equals(pd.RangeIndex(len(table))) else table.reset_index(drop=True)


def _rounded_means(summary: pd.DataFrame) -> pd.DataFrame:
    """An exact mean over sites could be solved for the site that joined the small ones, and so for them."""
    of_sites, summary = summary["scope"].isin(["within_site", "two_stage"]), summary.copy()
    numbers = summary.select_dtypes("float").columns
    summary.loc[of_sites, numbers] = summary.loc[of_sites, numbers].map(lambda value: float(f"{value:.3g}"))
    return summary


def _sites(sites: pd.DataFrame, cells: SmallCells, held_out: HeldOut) -> pd.DataFrame:
    if not cells.small_sites:
        return sites
    parts = {}
    for model, scored in held_out.scored.items():
        kept = sites[(sites["model"] == model) & ~sites["site"].isin(cells.small_sites)].drop(columns="model")
        together = []
        if (rows := cells.small[scored.sites.codes]).any():
            one_site = replace(scored.take(rows), site=np.zeros(rows.sum(), np.intp), site_labels=[TOGETHER])
            together.append(site_table(one_site, held_out.job.plan.level))
        parts[model] = pd.concat([each for each in (kept, *together) if len(each)], ignore_index=True)
    return by_model(parts)


def _facts(facts: Facts, cells: SmallCells, folds: pd.DataFrame) -> Facts:
    changes = shared_facts(cells)
    if (size := facts.sample_size) and folds["events_train"].isna().all():
        fold = TOGETHER if size.smallest_fold not in set(folds["fold"]) else size.smallest_fold
        changes["sample_size"] = size.model_copy(update={"events": None, "smallest_fold": fold})
    return facts.model_copy(update=changes)


def _emptied(results: Results) -> Results:
    """Where even the whole is too few patients."""
    numbers = dict.fromkeys(results.summary.select_dtypes("float").columns, np.nan)
    blank: dict[str, object] = {
        "events": None,
        "event_patients": None,
        "baseline": {},
        "verdicts": {},
        "site_sd": None,
        "site_icc": None,
        "expected_auc": None,
        "instability": None,
        "median_follow_up": None,
    }
    models = {name: own.model_copy(update=blank) for name, own in results.facts.models.items()}
    kept = {name: results.tables[name] for name in ("flow", "readings")}
    return replace(
        results,
        summary=results.summary.assign(**numbers, note=_TOO_FEW),
        sites=results.sites[:0],
        tables=known_tables(
            {**kept, "characteristics": results.tables["characteristics"].assign(mean=np.nan, sd=np.nan)}
        ),
        facts=results.facts.model_copy(update={"models": models}),
        notes={topic: [] for topic in results.notes},
    )
