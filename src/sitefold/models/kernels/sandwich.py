"""Mancl and DeRouen's correction of a sandwich estimator: each cluster against all the others."""

from sitefold.arrays import Floats, Ints
from sitefold.models.kernels.columns import BLOCK, add_gram, copy_block
from sitefold.models.kernels.lanes import lane_kernel, pointer


@lane_kernel
def leave_out(
    terms: Ints,
    variances: Floats,
    starts: Ints,
    totals: Floats,
    shrink: Floats,
    bread: Floats,
    scores: Floats,
    work: Floats,
    block: Floats,
) -> None:
    """Replace each cluster's score by its solution against the bread of all other clusters."""
    size = len(bread)
    for cluster in range(len(scores)):
        score, total = scores[cluster], totals[cluster]
        for down in range(size):
            for across in range(down, size):
                work[down, across] = bread[down, across] + shrink[cluster] * total[down] * total[across]
        for first in range(starts[cluster], starts[cluster + 1], BLOCK):
            count = min(BLOCK, starts[cluster + 1] - first)
            copy_block(variances, first, count, block)
            for row in range(count):
                block[row] = -block[row]
            add_gram(terms, size, first, count, pointer(block), work)
        for pivot in range(size):
            # Where this cluster alone decides a coefficient, its score is zero and says nothing.
            work[pivot, pivot] = (
                1 / work[pivot, pivot] if work[pivot, pivot] > 1e-10 * bread[pivot, pivot] else 0.0
            )
            for down in range(pivot + 1, size):
                factor = work[pivot, down] * work[pivot, pivot]
                score[down] -= factor * score[pivot]
                for across in range(down, size):
                    work[down, across] -= factor * work[pivot, across]
        for pivot in range(size - 1, -1, -1):
            for across in range(pivot + 1, size):
                score[pivot] -= work[pivot, across] * score[across]
            score[pivot] *= work[pivot, pivot]
