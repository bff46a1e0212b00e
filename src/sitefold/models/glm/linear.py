"""Linear regression by least squares, and the sums of products that all the linear models share."""

import math
from dataclasses import dataclass

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.models.fit import Fit, Optimiser, Parameter, uncentred
from sitefold.models.kernels.memory import padded
from sitefold.models.newton import ALIASED, independent, inverse, pivots, solve
from sitefold.models.response import LinearResponse
from sitefold.models.sample import Sample, Selection
from sitefold.models.weighting import by_rows


@dataclass(frozen=True, eq=False)
class Products:
    """Sums over some rows, of a sample's terms and then its outcome less the offset and `level`."""

    version: bytes
    rows: int
    level: float
    used: Ints  # the columns that are not aliased
    gram: Floats
    sums: Floats | None  # by cluster

    @property
    def active(self) -> Ints:
        return self.used[:-1]

    @property
    def used_gram(self) -> Floats:
        return self.gram[self.used][:, self.used]

    def coefficients(self, centred: Floats) -> Floats:
        return np.append(centred[0] + self.level, centred[1:])


def products(sample: Sample, rows: Selection, start: Fit | None, by_cluster: bool = False) -> Products:
    """Given the sums for all rows, those for most rows take a look at the others alone."""
    known = start.memory if start else None
    if (
        isinstance(known, Products)
        and (known.version, known.rows) == (sample.version, sample.n)
        and rows.sampling is None
        and 8 * len(rows.dropped) < sample.n
        and (known.sums is not None) == by_cluster
    ):
        dropped = np.sort(rows.dropped)
        lost = np.array(
            [*(term[dropped] for term in sample.terms.arrays), target(sample, dropped) - known.level]
        )
        gram = known.gram - lost @ lost.T
        # Subtraction keeps too few digits where the dropped rows held nearly all of a column's variation.
        used = known.used
        if (pivots(gram[used][:, used]) > 1e4 * ALIASED * known.gram.diagonal()[used]).all():
            sums = None
            if known.sums is not None:
                touched = np.flatnonzero(rows.counts < sample.sizes)
                sums = known.sums.copy()
                sums[touched] -= np.add.reduceat(
                    lost, np.searchsorted(dropped, sample.starts[touched]), axis=1
                ).T
            return Products(sample.version, rows.n, known.level, used, gram, sums)

    values, weights = target(sample, slice(sample.n)), rows.weights
    level = rows.mean(values)
    outcome = padded(1, sample.n)[0]
    outcome[: sample.n] = values - level
    columns = sample.terms.joined(outcome)
    gram = columns.gram(weights)
    used = np.append(independent(gram[:-1, :-1]), len(gram) - 1)
    sums = columns.cluster_sums(weights, sample.starts) if by_cluster else None
    return Products(sample.version, rows.n, level, used, gram, sums)


def target(sample: Sample, rows: Ints | slice) -> Floats:
    """The outcome less any offset, at these arranged rows."""
    return sample.outcome[rows] if sample.shift is None else sample.outcome[rows] - sample.shift[rows]


def least_squares(gram: Floats) -> tuple[Floats, float]:
    """The coefficients of the last column on the others, and the residual sum of squares."""
    coef = solve(gram[:-1, :-1], gram[:-1, -1])
    return coef, max(float(gram[-1, -1] - coef @ gram[:-1, -1]), 0.0)


def fit_linear(
    sample: Sample, *, rows: Bools | None = None, start: Fit | None = None, inference: bool = True
) -> Fit:
    """E[y] = intercept + X coef + offset, with independent rows of equal variance. Equals R's `lm`."""
    selection = sample.select(rows)
    sums = products(sample, selection, start)
    active, gram = sums.active, sums.used_gram
    coef, squares = least_squares(gram)
    degrees = sums.rows - len(active)
    variance = squares / max(degrees, 1)
    covariance = variance * inverse(gram[:-1, :-1]) if inference and degrees else None
    coef = sums.coefficients(coef)
    fields = uncentred(sample, active, coef, covariance)
    if covariance is not None and selection.sampling is not None:
        residual = target(sample, slice(sample.n)) - sample.terms.take(active).times(coef)
        fields |= by_rows(sample, selection, active, covariance, residual / (variance + 1e-300))
    return Fit(
        **fields,
        loglik=-sums.rows / 2 * (math.log(2 * math.pi * squares / sums.rows) + 1) if squares else math.inf,
        response=LinearResponse(0.0, math.sqrt(variance)),
        optimiser=Optimiser("least squares"),
        extras=(Parameter("residual_sd", math.sqrt(variance)),),
        degrees=np.full(sample.p + 1, float(degrees)),
        memory=sums,
    )
