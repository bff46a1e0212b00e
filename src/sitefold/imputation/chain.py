"""The chained equations: each column in turn is refitted and its gaps are drawn, and then the outcome is refitted."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from sitefold.arrays import Bools, Ints
from sitefold.features.encoding import Encoding
from sitefold.headcount import Headcount
from sitefold.imputation.bands import learn_bands
from sitefold.imputation.column import ChainedColumn, Completed
from sitefold.imputation.lacking import LackingSites
from sitefold.imputation.multilevel import tiers
from sitefold.imputation.outcome_model import OutcomeModel
from sitefold.study.rows import Rows

_MOST_STEPS = 12
_SETTLED = 2.0  # standard errors. Newton's next step is then far smaller, and the chain takes it.
# What may be left of the start after the burn-in, and of one imputation in the next; and the most sweeps for each.
_BURN_IN, _THINNING = (0.01, 30), (0.25, 10)


class Chain:
    """Its rows are those at `order`, which sorts them by site and patient.

    Only the rows that `teach` inform what all rows share, and only they are donors. `encoding` is theirs.
    """

    def __init__(
        self, source: Rows, order: Ints, teach: Bools, encoding: Encoding, min_cell: int, seed: int
    ) -> None:
        rows = source.take(order)
        self.nesting, self._teach, self._formula = tiers(rows, teach), teach, encoding.parsed
        headcount = Headcount(min_cell, rows.codes("patient")).take(teach)
        found = [
            learn_bands(name, rows.predictors, teach, encoding, headcount) for name in encoding.parsed.columns
        ]
        banded = [each for each in found if each is not None]
        ends = np.cumsum([0, *(len(each.bands.scores) for each in banded)]).tolist()
        inputs, self._spans = (
            np.empty((ends[-1], len(rows)), np.float32),
            list(map(range, ends, ends[1:], strict=False)),
        )
        self.columns = []
        for place, (each, span) in enumerate(zip(banded, self._spans, strict=True)):
            inputs[span.start : span.stop] = each.bands.inputs_of(each.band)
            rng = np.random.default_rng([seed, place + 1])
            self.columns.append(ChainedColumn(each, rows.predictors, inputs, span, self.nesting, teach, rng))
        self.gappy = [column for column in self.columns if len(column.gaps)]
        self._completed = Completed(source.predictors, order, self.gappy)
        if self.gappy:
            self._outcome = OutcomeModel(
                rows, encoding, self.nesting, teach, np.random.default_rng([seed, 0])
            )

    def imputations(self, inference: bool) -> Iterator[OutcomeModel]:
        """Stops at each imputation, which is then in the columns. Yields the outcome's model, refitted to it.

        They need to be nearly independent only for `inference`.
        """
        outcome, completed = self._outcome, self._completed
        has_sites = bool(self.nesting) and self.nesting[0].name == "site"
        lacking = {
            column: LackingSites(column, self.nesting[0])
            for column in self.gappy
            if has_sites and column.tier != 0
        }
        # The first draws heed only the other predictors, and the equations only the rows that have a value.
        for column in self.gappy:
            if len(copied := np.setdiff1d(column.gaps, column.drawn, assume_unique=True)):
                column.give(copied, column.donors[copied], outcome, completed)
        for column in self.gappy:
            self.settle(column)
            column.draw(outcome, completed)
        _settle(outcome.refit)

        burn_in, thinning = self._sweeps()
        thinning = thinning if inference else math.ceil(thinning / 3)
        for sweep in itertools.count(1 - burn_in):
            for column in self.gappy:
                column.refit()
                if column in lacking:
                    lacking[column].move(outcome, completed)
                column.draw(outcome, completed)
            outcome.refit()
            if sweep >= 0 and sweep % thinning == 0:
                yield outcome

    def settle(self, column: ChainedColumn) -> None:
        """Learn a column's equations from the data as they stand."""
        column.learn_equations(self._allowed(column))
        _settle(column.refit)

    def _allowed(self, column: ChainedColumn) -> Ints:
        """The inputs of a column: all others, but for the marker of its own gaps. A site's column gets none."""
        name = column.bands.name
        if column.tier is not None and self.nesting[column.tier].name == "site":
            return np.empty(0, np.intp)
        spans = (
            span
            for other, span in zip(self.columns, self._spans, strict=True)
            if other is not column and self._formula.indicators.get(other.bands.name) != name
        )
        return np.array([j for span in spans for j in span], np.intp)

    def _sweeps(self) -> tuple[int, int]:
        """The chain forgets at the rate of the missing information, which can exceed the share of gaps."""
        incomplete, taught = np.zeros(len(self._teach), bool), np.count_nonzero(self._teach)
        for column in self.gappy:
            incomplete[column.drawn] = True
        most = max(np.count_nonzero(self._teach[column.drawn]) for column in self.gappy)
        shares = np.count_nonzero(incomplete & self._teach) / taught, most / taught
        burn_in, thinning = (
            min(math.ceil(math.log(left) / math.log(min(max(share, 1e-3), 0.999) ** 0.75)), sweeps)
            for share, (left, sweeps) in zip(shares, (_BURN_IN, _THINNING), strict=True)
        )
        return max(burn_in, 3), thinning


def _settle(refit: Callable[[], float]) -> None:
    for step in range(_MOST_STEPS):
        if refit() < _SETTLED and step > 1:
            break
