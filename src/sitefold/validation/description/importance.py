"""What each predictor adds in held-out rows, beside how far it gives the site away."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sitefold.arrays import Floats, Ints, places_among
from sitefold.columns.block import in_blocks
from sitefold.measures.inference.compare import worsening
from sitefold.study.rows import Predictors
from sitefold.validation.held_out import HeldOut
from sitefold.validation.refits.shuffling import shuffled_together

_COLUMNS = ["predictor", "metric", "importance", "lower", "upper", "site_share"]


def importance(held_out: HeldOut) -> dict[str, pd.DataFrame]:
    """By model, from the most important predictor down."""
    job, tables = held_out.job, {}
    metrics = job.rows.outcome.metrics
    metric = (
        metrics[job.rules.primary]
        if metrics[job.rules.primary].ideal is None
        else metrics[job.rows.outcome.key.primary]
    )
    site = job.rows.codes("site")
    shares = {} if site is None else site_shares(job.rows.predictors, site, job.rows.codes("patient"))
    donors = places_among(job.donors[:, held_out.rows], held_out.rows, len(job.rows))
    # One row stands for a patient there, and which does is arbitrary.
    donors = np.full_like(donors, -1) if job.plan.per_patient else donors
    for candidate in filter(lambda each: each.is_fitted_here, job.candidates):
        name, rows = candidate.name, []
        scored, used = (
            held_out.scored[name],
            {each for result in held_out.results for each in result.permuted[name]},
        )
        against = worsening(scored, metric, job.plan.level)
        for predictor, columns in shuffled_together(candidate.specification.formula, job.arrays).items():
            found, share = (0.0, np.nan, np.nan), max(shares.get(each, np.nan) for each in columns)
            if predictor in used:
                shuffled = [replace(scored, prediction=each) for each in held_out.shuffled(name, predictor)]
                found = against(
                    shuffled, donors, share if share > 0 and job.rules.design.holds_out_sites else 0
                )
            rows.append((predictor, metric.name, *found, share))
        tables[name] = pd.DataFrame(rows, columns=_COLUMNS).sort_values(
            "importance", ascending=False, kind="stable"
        )
    return tables


def site_shares(predictors: Predictors, site: Ints, patient: Ints | None) -> dict[str, float]:
    """The share of each predictor's variance that lies between sites, beyond chance (epsilon squared).

    A category's indicators are taken together, with missing as a level. A number has the larger of the shares of its
    values and of its gaps.
    """
    order, sizes = np.argsort(site, kind="stable"), np.bincount(site)
    starts = (np.cumsum(sizes) - sizes)[sizes > 0]
    rows_each = 1.0 if patient is None else len(site) / np.count_nonzero(np.bincount(patient))

    def beyond_chance(between: Floats, total: Floats, counts: Floats) -> Floats:
        chance = (np.count_nonzero(counts, axis=-1) - 1) / np.maximum(counts.sum(axis=-1) / rows_each - 1, 1)
        return np.asarray((between / np.maximum(total, 1e-300) - chance) / np.maximum(1 - chance, 1e-9)).clip(
            0, 1
        )

    def of_lines(cells: Floats) -> Floats:
        seen = ~np.isnan(cells)
        cells = np.where(seen, cells - np.nanmean(cells, axis=1, keepdims=True), 0)
        counts, sums = (np.add.reduceat(each, starts, axis=1) for each in (seen.astype(float), cells))
        return beyond_chance((sums**2 / np.maximum(counts, 1)).sum(axis=1), np.vecdot(cells, cells), counts)

    shares: dict[str, float] = {}
    for names, cells in in_blocks(predictors.numbers):
        cells = cells.take(order, axis=1)
        found = np.maximum(of_lines(cells), of_lines(np.isnan(cells).astype(float)))
        shares.update(zip(names, found.tolist(), strict=True))
    for name, column in predictors.categories.items():
        pairs, counts = np.unique((column.codes + 1) * len(sizes) + site, return_counts=True)
        overall = np.square(np.bincount(column.codes + 1)).sum() / len(site)
        between = (counts**2 / sizes[pairs % len(sizes)]).sum() - overall
        shares[name] = float(beyond_chance(between, len(site) - overall, sizes.astype(float)))
    return shares
