"""The logistic log-likelihood of independent rows."""

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.compiled import in_threads
from sitefold.models.kernels import bernoulli as kernels
from sitefold.models.kernels.columns import BLOCK, Columns, symmetric, tiled
from sitefold.models.kernels.memory import padded, padded_copy
from sitefold.models.kernels.sparse import MostlyZeros
from sitefold.models.newton import Point
from sitefold.models.sample import Sample, Selection

UNWEIGHTED = np.empty(0)


class Bernoulli:
    """The log-likelihood of a sample's rows as a function of the coefficients of its active terms.

    Other columns may stand in for the terms.
    """

    def __init__(self, sample: Sample, active: Ints | Columns) -> None:
        self._sample, self._size = sample, len(active)
        self._own = active if isinstance(active, Columns) else sample.terms.take(active)
        self._terms, self._coef = sample.with_offset(self._own, np.zeros(self._size))
        self._parts = sample.terms.parts()
        self._work = padded(2 * (len(self._parts) - 1), BLOCK)

    def evaluate(self, rows: Selection, coef: Floats, curvature: bool) -> Point:
        if (sparse := self._own.sparse) is not None:
            return self._from_predictor(sparse, rows, coef, curvature)
        size, parts = self._size, self._parts
        self._coef[:size] = coef
        sums = np.zeros((len(parts) - 1, tiled(size) * curvature + 2, tiled(size)))
        misfits, cases = [0.0] * len(sums), UNWEIGHTED if rows.sampling is None else rows.sampling

        def work(part: int) -> None:
            misfits[part] = kernels.add_rows(
                self._terms.addresses, size, self._coef, self._sample.outcome, rows.keep, cases,
                parts[part], parts[part + 1], curvature, self._work[2 * part], self._work[2 * part + 1],
                sums[part],
            )  # fmt: skip

        in_threads(work, range(len(sums)))
        summed = sums[0] if len(sums) == 1 else sums.sum(axis=0)
        information = symmetric(summed, size) if curvature else None
        return Point(float(summed[-1, 0]), summed[-2, :size], information, max(misfits))

    def _from_predictor(self, sparse: MostlyZeros, rows: Selection, coef: Floats, curvature: bool) -> Point:
        """With many categories, the kernels see only the linear predictor."""
        sample, one = self._sample, np.ones(1)
        alone = Bernoulli(sample, Columns([padded_copy(sparse.times(coef))], sample.n))
        risks, weights = alone.risks(rows, one), rows.weights
        return alone.evaluate(rows, one, False)._replace(
            gradient=sparse.dot(weights * (sample.outcome[: sample.n] - risks)),
            information=sparse.gram(weights * risks * (1 - risks)) if curvature else None,
        )

    def risks(self, rows: Selection, coef: Floats) -> Floats:
        """The risk of every arranged row; 0 where it is not selected."""
        self._coef[: self._size] = coef
        parts = self._parts
        out: Floats = padded(1, self._sample.n)[0]

        def work(part: int) -> None:
            kernels.fill_risks(
                self._terms.addresses, self._coef, rows.keep, parts[part], parts[part + 1], out
            )

        in_threads(work, range(len(parts) - 1))
        return out[: self._sample.n]

    def cluster_scores(self, rows: Selection, coef: Floats) -> tuple[Floats, Floats]:
        """Each cluster's observed less expected events, and the variance of that."""
        excess, variance = sums = np.zeros((2, len(rows.counts)))
        kernels.sum_scores(self.risks(rows, coef), self._sample.outcome, rows.keep, self._sample.starts, sums)
        return excess, variance
