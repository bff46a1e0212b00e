"""The logistic log-likelihood of independent rows."""

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.compiled import in_threads
from sitefold.models.columns import BLOCK, add_dot, add_gram, linear, symmetric, tiled
from sitefold.models.lanes import (
    WIDTH,
    below,
    clip,
    exp,
    filled,
    lane_kernel,
    larger,
    load,
    log,
    padded,
    pointer,
    store,
    total,
)
from sitefold.models.newton import Point
from sitefold.models.sample import Sample, Selection

LARGEST_LOGIT = 300.0  # Two of these can be added before exp overflows.


class Bernoulli:
    """The log-likelihood of a sample's rows as a function of the coefficients of its active terms."""

    def __init__(self, sample: Sample, active: Ints) -> None:
        self._sample = sample
        self._size = len(active)
        self._terms, self._coef = sample.with_offset(active, np.zeros(self._size))
        self._parts = sample.terms.parts()
        self._work = padded(2 * (len(self._parts) - 1), BLOCK)

    def evaluate(self, rows: Selection, coef: Floats, curvature: bool) -> Point:
        size, parts = self._size, self._parts
        self._coef[:size] = coef
        sums = np.zeros((len(parts) - 1, tiled(size) + 2, tiled(size)))
        misfits = [0.0] * len(sums)

        def work(part: int) -> None:
            misfits[part] = _add_rows(
                self._terms.addresses, size, self._coef, self._sample.outcome, rows.keep, parts[part],
                parts[part + 1], curvature, self._work[2 * part], self._work[2 * part + 1], sums[part],
            )  # fmt: skip

        in_threads(work, range(len(sums)))
        summed = sums[0] if len(sums) == 1 else sums.sum(axis=0)
        information = symmetric(summed, size) if curvature else None
        return Point(float(summed[-1, 0]), summed[-2, :size], information, max(misfits))

    def risks(self, rows: Selection, coef: Floats) -> Floats:
        """The risk of every arranged row; 0 where it is not selected."""
        self._coef[: self._size] = coef
        parts = self._parts
        out: Floats = padded(1, self._sample.n)[0]

        def work(part: int) -> None:
            _risks(self._terms.addresses, self._coef, rows.keep, parts[part], parts[part + 1], out)

        in_threads(work, range(len(parts) - 1))
        return out[: self._sample.n]

    def cluster_scores(self, rows: Selection, coef: Floats) -> tuple[Floats, Floats]:
        """Each cluster's observed less expected events, and the variance of that."""
        excess, variance = sums = np.zeros((2, len(rows.counts)))
        _sum_scores(self.risks(rows, coef), self._sample.outcome, rows.keep, self._sample.starts, sums)
        return excess, variance


@lane_kernel
def _add_rows(
    terms: Ints,
    size: int,
    coef: Floats,
    outcome: Floats,
    keep: Bools,
    start: int,
    stop: int,
    curvature: bool,
    residual: Floats,
    weight: Floats,
    sums: Floats,
) -> float:
    """Add to `sums` the information, then the gradient, then the log-likelihood. Returns the worst misfit."""
    worst = filled(0.0)
    for first in range(start, stop, BLOCK):
        count = min(BLOCK, stop - first)
        selected = filled(0.0)
        for row in range(first, first + count, WIDTH):
            selected += load(keep, row)
        if total(selected) == 0:
            continue
        excess, product = filled(0.0), filled(1.0)
        for row in range(0, count, WIDTH):
            used, sign = load(keep, first + row), 1.0 - 2.0 * load(outcome, first + row)
            misfit = used * sign * linear(terms, coef, first + row)
            # With e = exp(-|misfit|), the row's loss is max(misfit, 0) + log(1 + e), free of cancellation.
            wrong = larger(misfit, 0.0)
            small = used * exp(clip(misfit - 2.0 * wrong, LARGEST_LOGIT))
            likelier = 1.0 / (1.0 + small)
            worst = larger(worst, wrong)
            excess += wrong
            product *= 1.0 + small
            store(residual, row, (0.0 - sign) * likelier * larger(small, below(0.0, misfit)))
            store(weight, row, small * likelier * likelier)
        sums[-1, 0] -= total(excess + log(product))
        add_dot(terms, size, first, count, pointer(residual), sums[-2])
        if curvature:
            add_gram(terms, size, first, count, pointer(weight), sums)
    store(residual, 0, worst)
    largest = 0.0
    for lane in range(WIDTH):
        largest = max(largest, residual[lane])
    return largest


@lane_kernel
def _risks(terms: Ints, coef: Floats, keep: Bools, start: int, stop: int, out: Floats) -> None:
    for row in range(start, stop, WIDTH):
        store(out, row, load(keep, row) / (1.0 + exp(clip(0.0 - linear(terms, coef, row), LARGEST_LOGIT))))


@lane_kernel
def _sum_scores(risks: Floats, outcome: Floats, keep: Bools, starts: Ints, sums: Floats) -> None:
    for cluster in range(len(starts) - 1):
        excess = variance = 0.0
        for row in range(starts[cluster], starts[cluster + 1]):
            excess += keep[row] * outcome[row] - risks[row]
            variance += risks[row] * (1 - risks[row])
        sums[0, cluster], sums[1, cluster] = excess, variance
