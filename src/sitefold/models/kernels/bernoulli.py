"""The logistic log-likelihood of independent rows, with its derivatives."""

from sitefold.arrays import Bools, Floats, Ints
from sitefold.models.kernels.columns import BLOCK, add_dot, add_gram, linear
from sitefold.models.kernels.lanes import (
    below,
    clip,
    counting,
    exp,
    filled,
    lane_kernel,
    larger,
    load,
    log,
    pointer,
    store,
    total,
)
from sitefold.models.kernels.memory import WIDTH

LARGEST_LOGIT = 300.0  # Two of these can be added before exp overflows.


@lane_kernel
def add_rows(
    terms: Ints,
    size: int,
    coef: Floats,
    outcome: Floats,
    keep: Bools,
    case_weights: Floats,
    start: int,
    stop: int,
    curvature: bool,
    residual: Floats,
    weight: Floats,
    sums: Floats,
) -> float:
    """Add to `sums` the information, then the gradient, then the log-likelihood. Returns the worst misfit.

    `case_weights` is empty if all rows count alike.
    """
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
            used = load(keep, first + row) * below(counting(row), count)
            sign = 1.0 - 2.0 * load(outcome, first + row)
            misfit = used * sign * linear(terms, coef, first + row)
            # With e = exp(-|misfit|), the row's loss is max(misfit, 0) + log(1 + e), free of cancellation.
            wrong = larger(misfit, 0.0)
            small = used * exp(clip(misfit - 2.0 * wrong, LARGEST_LOGIT))
            likelier = 1.0 / (1.0 + small)
            worst = larger(worst, wrong)
            if len(case_weights):
                cases = load(case_weights, first + row)
                excess += cases * (wrong + log(1.0 + small))
                weighted = cases * likelier
            else:
                excess += wrong
                product *= 1.0 + small  # One logarithm then serves the whole block.
                weighted = likelier
            store(residual, row, (0.0 - sign) * weighted * larger(small, below(0.0, misfit)))
            store(weight, row, small * weighted * likelier)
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
def add_clusters(
    terms: Ints,
    size: int,
    coef: Floats,
    outcome: Floats,
    keep: Bools,
    case_weights: Floats,
    starts: Ints,
    wanted: Bools,
    residual: Floats,
    weight: Floats,
    sums: Floats,
) -> None:
    """`add_rows` for each wanted cluster, with its own row of `coef` and its own `sums`."""
    for cluster in range(len(starts) - 1):
        if wanted[cluster]:
            start, stop = starts[cluster], starts[cluster + 1]
            add_rows(
                terms, size, coef[cluster], outcome, keep, case_weights, start, stop, bool(wanted[cluster]),
                residual, weight, sums[cluster],
            )  # fmt: skip


@lane_kernel
def fill_risks(terms: Ints, coef: Floats, keep: Bools, start: int, stop: int, out: Floats) -> None:
    for row in range(start, stop, WIDTH):
        store(out, row, load(keep, row) / (1.0 + exp(clip(0.0 - linear(terms, coef, row), LARGEST_LOGIT))))


@lane_kernel
def sum_scores(risks: Floats, outcome: Floats, keep: Bools, starts: Ints, sums: Floats) -> None:
    for cluster in range(len(starts) - 1):
        excess = variance = 0.0
        for row in range(starts[cluster], starts[cluster + 1]):
            excess += keep[row] * outcome[row] - risks[row]
            variance += risks[row] * (1 - risks[row])
        sums[0, cluster], sums[1, cluster] = excess, variance
