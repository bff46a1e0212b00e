"""One column in the chain: its equations, and the draws for its gaps."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from sitefold.arrays import Bools, Floats, Ints
from sitefold.features.formula import Formula, Term
from sitefold.imputation.bands import Banded
from sitefold.imputation.kernels import Codes, Inputs, pick, uniforms
from sitefold.imputation.multilevel import Tier
from sitefold.imputation.ordinal import Ordinal, chances, divisions
from sitefold.imputation.outcome_model import OutcomeModel
from sitefold.study.rows import Predictors

Places = NDArray[np.int32]
_CELLS_AT_ONCE = 1 << 16
_FEWEST_REPEATS = {"site": 1, "patient": 5}


class ChainedColumn:
    """A column that never varies within a site, or a patient, has that `tier`, and one value for each cluster.

    `gaps` are the rows without a value, and `donors` the rows whose values they now have. Those in `drawn` need a draw;
    the rest have a donor in their own cluster.
    """

    def __init__(
        self,
        banded: Banded,
        observed: Predictors,
        inputs: Inputs,
        own: range,
        nesting: Sequence[Tier],
        teach: Bools,
        rng: np.random.Generator,
    ) -> None:
        self.bands, self.band, self.rng = banded.bands, banded.band, rng
        self._inputs, self._own, self._teach = inputs, own, teach
        self.gaps = self.drawn = np.flatnonzero(self.band < 0)
        self.donors = np.full(len(self.band) if len(self.gaps) else 0, -1, np.int32)
        self.tier = next(
            (place for place, tier in enumerate(nesting) if self._is_constant(tier, observed)), None
        )
        self._nesting = nesting
        self._starts = np.arange(len(self.drawn))
        if self.tier is not None and len(self.gaps):
            self._copy_within(nesting[self.tier])
        seen = np.flatnonzero(teach & (banded.band >= 0))[: len(self.donors)]
        self._pool = seen[np.argsort(self.band[seen], kind="stable")].astype(np.int32)
        self._pool_ends = np.append(0, np.cumsum(np.bincount(self.band[seen])))
        self.equations: list[Ordinal] = []

    def learn_equations(self, allowed: Ints) -> None:
        nesting, band = self._nesting[: self.tier], self._fitted_bands()
        self.equations = [
            Ordinal(division, band, self._inputs, allowed, nesting, self._teach, self.rng)
            for division in divisions(self.bands)
        ]

    def refit(self) -> float:
        band = self._fitted_bands()
        return max((equation.refit(band) for equation in self.equations), default=0.0)

    def remember(self) -> None:
        for equation in self.equations:
            equation.remember()

    def chances(self, rows: Ints, nudged: Ordinal | None = None, by: float = 0.0) -> Floats:
        """Of each band, before the outcome is heeded."""
        if not self.equations:
            return np.ones((1, len(rows)))
        etas = [each.eta(each.drawn, rows) + by * (each is nudged) for each in self.equations]
        return chances([each.drawn_thresholds for each in self.equations], np.array(etas))

    def draw(self, outcome: OutcomeModel, completed: Completed) -> None:
        """Each gap's band, by its chance times the likelihood of the row's outcome; then a donor in that band."""
        terms = outcome.encoding.parsed.terms_of([self.bands.name])
        seeds, moves = self.rng.integers(2**63, size=2, dtype=np.uint64), []
        for rows, starts in self._batches():
            first = rows[starts]
            cases = self.bands.each(completed.at(rows, terms))
            changes = np.broadcast_to(outcome.changes(terms, rows, cases), (len(self.bands), len(rows)))
            with np.errstate(all="ignore"):
                fit, absorbed = self._log_likelihood(outcome, rows, starts, changes)
                if outcome.rivals:
                    fit += np.add.reduceat(
                        np.broadcast_to(outcome.of_rivals(terms, rows, cases), changes.shape), starts, axis=1
                    )
                likelihood = np.exp(fit - np.fmax.reduce(fit, axis=0), dtype=np.float32)
            band = np.empty(len(first), np.intp)
            pick(self.chances(first), likelihood, _uniforms(seeds[0], first), band)
            low, high = self._pool_ends[band], self._pool_ends[band + 1]
            donors = self._pool[low + (_uniforms(seeds[1], first) * (high - low)).astype(np.intp)]
            if absorbed is not None:
                moves.append((first, np.nan_to_num(absorbed[band, np.arange(len(band))], posinf=0, neginf=0)))
                donors = np.repeat(donors, np.diff(starts, append=len(rows)))
            self.give(rows, donors, outcome, completed)
        if self.tier is not None and moves:
            first, absorbed = map(np.concatenate, zip(*moves, strict=True))
            outcome.shift(self.tier, self._nesting[self.tier].codes[first], -absorbed)

    def give(self, rows: Ints, donors: Places, outcome: OutcomeModel, completed: Completed) -> None:
        """A row keeps its last donor where the new one would leave a term undefined, as in log(a - b)."""
        terms, last = outcome.encoding.parsed.terms_of([self.bands.name]), self.donors[rows]
        self.donors[rows] = donors
        undefined = outcome.set_terms(terms, rows, completed.at(rows, terms))
        self.donors[rows] = donors = np.where(undefined & (last >= 0), last, donors)
        self.band[rows] = self.band[donors]
        self._inputs[self._own.start : self._own.stop, rows] = self.bands.inputs_of(self.band[rows])

    def _log_likelihood(
        self, outcome: OutcomeModel, rows: Ints, starts: Ints, changes: Floats
    ) -> tuple[Floats, Floats | None]:
        """For a whole cluster, its effect absorbs the mean change. Else that effect would hold the value in place."""
        now = outcome.now[rows].astype(np.float32)
        if self.tier is None:
            return outcome.likelihood.log(now + changes, rows), None
        sizes = np.diff(starts, append=len(rows))
        absorbed = np.add.reduceat(changes, starts, axis=1, dtype=np.float64) / sizes
        fit = outcome.likelihood.log(now + changes - np.repeat(absorbed, sizes, axis=1), rows)
        effect = outcome.drawn.effects[self.tier][self._nesting[self.tier].codes[rows[starts]]]
        prior = ((effect - absorbed) / (outcome.sds[self.tier] or np.inf)) ** 2 / 2
        return np.add.reduceat(fit, starts, axis=1) - prior, absorbed

    def _batches(self) -> Iterator[tuple[Ints, Ints]]:
        """Some rows that need a draw, and where each draw's rows start among them."""
        wanted = np.arange(0, len(self.drawn), _CELLS_AT_ONCE // len(self.bands))
        cuts = np.unique(np.append(np.searchsorted(self._starts, wanted), len(self._starts)))
        bounds = np.append(self._starts, len(self.drawn))
        for low, high in pairwise(cuts.tolist()):
            yield self.drawn[bounds[low] : bounds[high]], bounds[low:high] - bounds[low]

    def _fitted_bands(self) -> Codes:
        """A cluster with one value counts once."""
        if self.tier is None:
            return self.band
        band, first = np.full_like(self.band, -1), self._nesting[self.tier].first_rows
        band[first] = self.band[first]
        return band

    def _is_constant(self, tier: Tier, observed: Predictors) -> bool:
        rows, name = np.flatnonzero(self._teach & (self.band >= 0)), self.bands.name
        values = self.band if self.bands.labels else observed.numbers[name]
        repeats = np.diff(tier.codes[rows]) == 0
        enough = len(np.unique(tier.codes[rows[1:][repeats]][:10_000])) >= _FEWEST_REPEATS[tier.name]
        return enough and len(self.bands) > 1 and not np.diff(values[rows])[repeats].any()

    def _copy_within(self, tier: Tier) -> None:
        source, seen = np.full(len(tier.teach), -1), np.flatnonzero(self.band >= 0)
        source[tier.codes[seen]] = seen
        self.donors[self.gaps] = source[tier.codes[self.gaps]]
        self.drawn = self.gaps[self.donors[self.gaps] < 0]
        self._starts = np.flatnonzero(np.diff(tier.codes[self.drawn], prepend=-1))


class Completed:
    """The predictors as they now stand: each gap has its donor's value. Row i is at `order[i]` in `source`."""

    def __init__(self, source: Predictors, order: Ints, gappy: Sequence[ChainedColumn]) -> None:
        self._source, self._order = source, order
        self._donors = {column.bands.name: column.donors for column in gappy}

    def at(self, rows: Ints, terms: Sequence[Term]) -> Predictors:
        names = Formula(tuple(terms)).columns
        donors = {name: self._donors[name][rows] for name in names if name in self._donors}
        taken = {name: self._order[np.where(each < 0, rows, each)] for name, each in donors.items()}
        return self._source.only(names).take_each(self._order[rows], taken)


def _uniforms(seed: np.uint64, keys: Ints) -> Floats:
    found = np.empty(len(keys))
    uniforms(seed, keys, found)
    return found
