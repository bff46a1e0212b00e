"""The regression of the outcome on the formula's own terms, by which imputed values are weighed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.features.encoding import Encoding
from sitefold.features.formula import Term
from sitefold.imputation.kernels import add_products
from sitefold.imputation.multilevel import Multilevel, Tier
from sitefold.study.rows import Predictors, Rows


class OutcomeModel(Multilevel):
    """Its inputs are the standardised columns of the model, and then a constant. `now` is the drawn eta of all rows.

    Each competing event has a model of its own among the `rivals`, which follow this one's terms.
    """

    def __init__(
        self, rows: Rows, encoding: Encoding, nesting: Sequence[Tier], teach: Bools, rng: np.random.Generator
    ) -> None:
        self.encoding, self.likelihood = encoding, rows.outcome.row_likelihood(teach)
        width = sum(map(len, encoding.spans.values()))
        inputs = np.ones((width + 1, len(rows)), np.float32)
        self._means, self._scales = np.zeros(width), np.ones(width)
        for term, span in encoding.spans.items():
            for j, column in zip(span, encoding.columns(term, rows.predictors), strict=True):
                taught = column[teach]
                self._means[j], self._scales[j] = taught.mean(), taught.std() if np.ptp(taught) else 1
                inputs[j] = self._standard(j, column)
        super().__init__(inputs, np.arange(width + 1), np.empty(0), nesting, teach, rng)
        self.now = np.zeros(len(rows))
        self.rivals = [
            OutcomeModel(replace(rows, outcome=each), encoding, nesting, teach, rng)
            for each in rows.outcome.rivals(teach)
        ]

    def refit(self) -> float:
        moved = self.step(*self.equations(*self.likelihood.derivatives(self.eta(self.best), slice(None))))
        self.now = self.eta(self.drawn)
        self.likelihood.learn(self.eta(self.best), self.now, self.rng)
        return max([moved, *(rival.refit() for rival in self.rivals)])

    def of_rivals(self, terms: Sequence[Term], rows: Ints, cases: Predictors) -> Floats | float:
        """The log-likelihood of what competes, if these rows' terms were those of each case (down)."""
        etas = (
            rival.now[rows].astype(np.float32) + rival.changes(terms, rows, cases) for rival in self.rivals
        )
        return sum(
            (rival.likelihood.log(eta, rows) for rival, eta in zip(self.rivals, etas, strict=True)), 0.0
        )

    def changes(self, terms: Sequence[Term], rows: Ints, cases: Predictors) -> Floats:
        """How eta would change if these rows' terms were those of each case (down)."""
        columns, slopes = self._columns(terms), self.drawn.shared[:-1] / self._scales
        # Large means cancel here, so single precision comes only after.
        possible = self.encoding.product(cases, slopes, terms) - slopes[columns] @ self._means[columns]
        return np.asarray(possible.astype(np.float32) - self._part(columns, rows).astype(np.float32))

    def set_terms(self, terms: Sequence[Term], rows: Ints, predictors: Predictors) -> Bools:
        """Returns the rows that were left as they were, since a term would be undefined."""
        columns = self._columns(terms)
        found = [column for term in terms for column in self.encoding.unchecked(term, predictors)]
        values = np.array([self._standard(j, each) for j, each in zip(columns, found, strict=True)])
        undefined = ~np.isfinite(found).reshape(-1, len(rows)).all(axis=0)
        before = self._part(columns, rows)
        for j, column in zip(columns, values, strict=True):
            self.inputs[j, rows] = (
                np.where(undefined, self.inputs[j, rows], column) if undefined.any() else column
            )
        self.now[rows] += self._part(columns, rows) - before
        for rival in self.rivals:
            rival.set_terms(terms, rows, predictors)
        return np.asarray(undefined)

    def shift(self, tier: int, clusters: Ints, by: Floats) -> None:
        super().shift(tier, clusters, by)
        self.now += np.bincount(clusters, by, len(self.nesting[tier].teach))[self.nesting[tier].codes]

    def _standard(self, j: int, column: Floats) -> Floats:
        return np.asarray(np.clip((column - self._means[j]) / self._scales[j], -1e6, 1e6))

    def _columns(self, terms: Sequence[Term]) -> Ints:
        return np.array([j for term in terms for j in self.encoding.spans[term]], np.intp)

    def _part(self, columns: Ints, rows: Ints) -> Floats:
        part = np.zeros(len(rows))
        add_products(self.inputs, columns, self.drawn.shared[columns], rows, part)
        return part
