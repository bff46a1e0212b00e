"""Concordance for censored outcomes, in O(n log n) for all groups at once."""

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.compiled import kernel
from sitefold.measures.censored_weights import Censoring
from sitefold.measures.scored import Groups, Scored


def compare_pairs(
    scored: Scored, groups: Groups, rows: Censoring, first: Floats, second: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Compare each case with the rows of its group that outlast it, at weight first[case] * second[other].

    A row censored at a case's time outlasts it, and tied predictions count half. Returns, for each row, the
    weight of its concordant pairs and of all its pairs as the case; and the same as the other.
    """
    ranks, starts = _ranks(scored.order, scored.prediction, groups.codes, groups.count)
    order = np.concatenate([rows.order, np.flatnonzero(np.isinf(rows.time))])
    sums = np.zeros((4, len(order)))
    _sweep(order, rows.time, rows.case, ranks, groups.codes, starts, first, second, sums)
    return sums[0], sums[1], sums[2], sums[3]


@kernel
def _ranks(order: Ints, prediction: Floats, codes: Ints, count: int) -> tuple[Ints, Ints]:
    """Each row's dense rank in its group, from 1; and where each group's stretch of ranks starts."""
    ranks, starts, latest = (
        np.empty(len(order), np.intp),
        np.zeros(count + 1, np.intp),
        np.full(count, np.nan),
    )
    for row in order:
        group = codes[row]
        starts[group + 1] += prediction[row] != latest[group]
        ranks[row], latest[group] = starts[group + 1], prediction[row]
    for group in range(count):
        starts[group + 1] += starts[group] + 1
    return ranks, starts


@kernel
def _add(tree: Floats, level: Floats, start: int, stop: int, rank: int, weight: float) -> None:
    """Each group has a Fenwick tree in tree[start:stop], with its total at `start`."""
    tree[start] += weight
    level[start + rank] += weight
    while start + rank < stop:
        tree[start + rank] += weight
        rank += rank & -rank


@kernel
def _below(tree: Floats, level: Floats, start: int, rank: int) -> float:
    total = -level[start + rank] / 2
    while rank:
        total += tree[start + rank]
        rank &= rank - 1
    return float(total)


@kernel
def _sweep(
    order: Ints,
    time: Floats,
    case: Bools,
    ranks: Ints,
    codes: Ints,
    starts: Ints,
    first: Floats,
    second: Floats,
    sums: Floats,
) -> None:
    """Forwards, each row meets the cases before it; backwards, each case meets the rows after it."""
    for backwards in (False, True):
        tree, level = np.zeros(starts[-1]), np.zeros(starts[-1])
        rows = order[::-1] if backwards else order[::1]
        waiting = 0
        for position, row in enumerate(rows):
            # Cases at one time are not compared with each other, so they enter the tree together.
            if not (case[row] and case[rows[waiting]] and time[row] == time[rows[waiting]]):
                for other in rows[waiting:position]:
                    weight = second[other] if backwards else first[other] * case[other]
                    if weight:
                        _add(
                            tree, level, starts[codes[other]], starts[codes[other] + 1], ranks[other], weight
                        )
                waiting = position
            start = starts[codes[row]]
            if backwards and case[row]:
                sums[0, row] = first[row] * _below(tree, level, start, ranks[row])
                sums[1, row] = first[row] * tree[start]
            elif not backwards and second[row]:
                sums[2, row] = second[row] * (tree[start] - _below(tree, level, start, ranks[row]))
                sums[3, row] = second[row] * tree[start]
