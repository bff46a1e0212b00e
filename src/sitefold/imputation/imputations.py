"""Several completions of some rows, and what they teach about the gaps of new ones."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.features.encoding import Encoding
from sitefold.imputation.bands import Bands
from sitefold.imputation.chain import Chain
from sitefold.imputation.column import ChainedColumn, Places
from sitefold.imputation.gap_model import BandEquation, GapColumn, GapModel
from sitefold.models.rubin import rubin
from sitefold.study.rows import Predictors, Rows

_FEWEST, _MOST = 20, 100
_MOST_ROWS_IMPUTED, _FEWEST_OF_MANY_ROWS = 5_000_000, 5
_FOLD_SHARE = 1 / 4


@dataclass(frozen=True)
class Request:
    """`count` is the number of imputations, if the user has set it. New rows may lack any of the `wanted` columns.

    `inference` says whether intervals rest on the imputations. `cluster` is the level, and its role, that a model can
    know again.
    """

    seed: int
    min_cell: int
    count: int | None
    inference: bool
    wanted: Collection[str]
    cluster: tuple[str, str] | None


class Gaps(NamedTuple):
    """One column's: their places among the incomplete rows, and in each imputation the rows that give them values.

    `counts` are of the imputed values in each of the `bands`, which are the sample's where the model's are the
    population's.
    """

    places: Places
    donors: list[Places]
    counts: Ints
    bands: Bands


@dataclass(frozen=True, eq=False)
class Imputations:
    """`rows` are those of `source` that have a gap. `known` has the facts of each cluster, as in `Known`."""

    source: Predictors
    rows: Ints
    gaps: dict[str, Gaps]
    count: int
    model: GapModel
    known: Floats | None

    def completed(self, index: int, columns: Sequence[str]) -> Predictors:
        """Some columns of `rows`, as one imputation has them."""
        taken = {name: self.rows.copy() for name in columns if name in self.gaps}
        for name, rows in taken.items():
            rows[self.gaps[name].places] = self.gaps[name].donors[index]
        return self.source.only(columns).take_each(self.rows, taken)


def impute(rows: Rows, order: Ints, teach: Bools | None, encoding: Encoding, request: Request) -> Imputations:
    """Of the rows at `order`, which must not depend on the file's. `encoding` is that of those that `teach`."""
    order = _by_cluster(rows, order)
    taught = np.ones(len(order), bool) if teach is None else teach[order]
    chain = Chain(rows, order, taught, encoding, request.min_cell, request.seed)
    incomplete = np.zeros(len(rows), bool)
    for column in chain.gappy:
        incomplete[order[column.gaps]] = True
    place = np.cumsum(incomplete, dtype=np.int32) - 1
    gaps = {
        column.bands.name: Gaps(
            place[order[column.gaps]], [], np.zeros(len(column.bands), np.intp), column.bands
        )
        for column in chain.gappy
    }
    estimates, variances = [], []
    for outcome in chain.imputations(request.inference) if gaps else ():
        for column in chain.gappy:
            _, donors, counts, _ = gaps[column.bands.name]
            donors.append(order[column.donors[column.gaps]].astype(np.int32))
            counts += np.bincount(column.band[column.gaps], minlength=len(counts))
            column.remember()
        estimates.append(outcome.best.shared)
        variances.append(outcome.variances.shared)
        if len(estimates) >= (
            request.count or _needed(estimates, variances, int(taught.sum()), request.inference)
        ):
            break
    if rows.outcome.weight is not None:
        chain, order = _representative(chain, rows, order, taught, encoding, request)
    for column in chain.columns:
        if not len(column.gaps) and column.bands.name in request.wanted:
            chain.settle(column)
            column.remember()
    model = GapModel(tuple(_stored(column, chain) for column in chain.columns))
    known = None
    if request.cluster is not None and teach is None:
        level, role = request.cluster
        known = _known(chain, model, role, rows.clusters[level][order], len(rows.cluster_sizes[level]))
    return Imputations(rows.predictors, np.flatnonzero(incomplete), gaps, len(estimates), model, known)


def _representative(
    chain: Chain, rows: Rows, order: Ints, taught: Bools, encoding: Encoding, request: Request
) -> tuple[Chain, Ints]:
    """A chain on completed rows that are like the population, which new rows will come from; and their places.

    Each row is kept with a chance in proportion to its sampling weight, so that cases no longer count for too much.
    """
    assert rows.outcome.weight is not None
    weight, donors = rows.outcome.weight[order], {}
    heavy = np.quantile(weight[taught], 0.75, weights=weight[taught], method="inverted_cdf")
    kept = taught.copy()
    kept[taught] = np.random.default_rng([request.seed, 0, 1]).random(taught.sum()) < weight[taught] / heavy
    for column in chain.gappy:
        donors[column.bands.name] = own = np.arange(len(rows))
        own[order[column.gaps]] = order[column.donors[column.gaps]]
    completed = replace(rows, predictors=rows.predictors.take_each(np.arange(len(rows)), donors))
    return Chain(
        completed, order[kept], np.ones(kept.sum(), bool), encoding, request.min_cell, request.seed
    ), order[kept]


def learn_gaps(rows: Rows, encoding: Encoding, min_cell: int) -> GapModel | None:
    """From the values that are there, and no outcome. None if there are no gaps."""
    if not any(rows.predictors.missing(name).any() for name in encoding.parsed.columns):
        return None
    chain = Chain(
        rows, _by_cluster(rows, np.arange(len(rows))), np.ones(len(rows), bool), encoding, min_cell, 0
    )
    for column in chain.columns:
        chain.settle(column)
        column.remember()
    return GapModel(tuple(_stored(column, chain) for column in chain.columns))


def _by_cluster(rows: Rows, order: Ints) -> Ints:
    for level in ("patient", "site"):
        if level in rows.clusters:
            order = order[np.argsort(rows.clusters[level][order], kind="stable")]
    return order


def _needed(estimates: list[Floats], variances: list[Floats], rows: int, inference: bool) -> int:
    """100 times the largest fraction of missing information (White, Royston and Wood 2011), within limits.

    A fold needs no intervals, and a quarter of that adds under 4% to the variance of its coefficients.
    """
    fraction = 0.0
    if len(estimates) > 1:
        pooled = rubin(np.array(estimates), np.array(variances))
        fraction = float(pooled.missing_information[:-1].max(initial=0))
    most = min(_MOST, max(_MOST_ROWS_IMPUTED // rows, _FEWEST_OF_MANY_ROWS))
    return math.ceil(min(max(100 * fraction, _FEWEST), most) * (1 if inference else _FOLD_SHARE))


def _stored(column: ChainedColumn, chain: Chain) -> GapColumn:
    equations = []
    for equation in column.equations:
        shared, size = equation.mean.shared.tolist(), equation.size
        sds = {
            f"{tier.name}_sd": sd
            for tier, sd in zip(equation.nesting, equation.mean_sds.tolist(), strict=True)
        }
        equations.append(
            BandEquation(tuple(shared[:size]), tuple(equation.used.tolist()), tuple(shared[size:]), **sds)
        )
    return GapColumn(
        column.bands, tuple(equations), None if column.tier is None else chain.nesting[column.tier].name
    )


def _known(chain: Chain, model: GapModel, level: str, codes: Ints, count: int) -> Floats:
    facts, size = model.unknown(count), len(model.equations)
    told = "site", level
    first = np.flatnonzero(np.diff(codes, prepend=-1))
    for e, equation in enumerate(each for column in chain.columns for each in column.equations):
        effect, variance = np.zeros(len(first)), np.zeros(len(first))
        for place, tier in enumerate(equation.nesting):
            cluster = tier.codes[first]
            effect += equation.mean.effects[place][cluster] if tier.name in told else 0
            variance += (
                equation.variances.effects[place][cluster]
                if tier.name in told
                else equation.mean_sds[place] ** 2
            )
        facts[codes[first], e], facts[codes[first], size + e] = effect, np.sqrt(variance)
    for j, (column, stored) in enumerate(zip(chain.columns, model.columns, strict=True), 2 * size):
        if stored.constant_within in told:
            band = column.band.copy()
            band[column.drawn] = -1
            facts[codes[first], j] = band[first]
    return facts
