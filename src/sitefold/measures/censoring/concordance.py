"""Concordance for censored outcomes, in O(n log n) for all groups at once."""

from typing import Any

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.compiled import kernel
from sitefold.measures.censoring.weights import Censoring
from sitefold.measures.groups import Groups
from sitefold.measures.scored import Scored


def compare_pairs(
    scored: Scored, groups: Groups, rows: Censoring, first: Floats, second: Floats, at_risk: bool = False
) -> Floats:
    """Compare each case with the rows of its group that outlast it, at weight first[case] * second[other].

    A row censored at a case's time outlasts it, and tied predictions count half. Returns, for each row, the
    weight of its concordant pairs and of all its pairs as the case; and the same as the other.

    A competing event outlasts every case (Wolbers and others 2014). With `at_risk`, a row meets only the cases that
    come after its entry.
    """
    ranks, starts = _ranks(scored.order, scored.prediction, groups.codes, groups.count)
    order = np.concatenate(
        [rows.order[~rows.rival[rows.order]], np.flatnonzero(np.isinf(rows.time) | rows.rival)]
    )
    sums = _in_order(order, rows.time, rows.case, starts, ranks, groups.codes, first, second)
    if at_risk and rows.late is not None:
        # Those who would outlast a case had they been censored at their entry were not yet there.
        n, cases = len(ranks), np.flatnonzero(rows.case)
        whose, is_case = np.append(np.arange(n), cases), np.arange(n + len(cases)) >= n
        time = np.append(rows.late.entry, rows.time[cases])
        own = ranks[whose], groups.codes[whose], first[whose], second[whose] * ~is_case
        early = _in_order(np.lexsort((~is_case, time)), time, is_case, starts, *own)
        sums[:2, cases] -= early[:2, n:]
        sums[2:] -= early[2:, :n]
        sums[np.abs(sums) < 1e-7] = 0
    return sums


def compare_classes(scored: Scored, groups: Groups, first: Floats, second: Floats) -> Floats:
    """As `compare_pairs`, where every row with a `second` weight outlasts every row with a `first` one."""
    sums = np.empty((4, len(scored)))
    _against(scored.order, scored.prediction, groups.codes, groups.count, first, second, sums)
    sums[1], sums[3] = (
        first * groups.each_row(groups.total(second)),
        second * groups.each_row(groups.total(first)),
    )
    sums[2] = sums[3] - sums[2]
    return sums


@kernel
def _against(
    order: Ints, prediction: Floats, codes: Ints, count: int, first: Floats, second: Floats, sums: Floats
) -> None:
    """Into sums[0] and sums[2], the weight of each row's pairs with lower predictions of the other class; ties half."""
    firsts, seconds, start = np.zeros(count), np.zeros(count), 0
    while start < len(order):
        stop = start + 1
        while stop < len(order) and prediction[order[stop]] == prediction[order[start]]:
            stop += 1
        for row in order[start:stop]:
            sums[0, row], sums[2, row] = seconds[codes[row]], firsts[codes[row]]
        for row in order[start:stop]:
            firsts[codes[row]] += first[row]
            seconds[codes[row]] += second[row]
        for row in order[start:stop]:
            sums[0, row] = first[row] * (sums[0, row] + seconds[codes[row]]) / 2
            sums[2, row] = second[row] * (sums[2, row] + firsts[codes[row]]) / 2
        start = stop


def _in_order(
    order: Ints,
    time: Floats,
    case: Bools,
    starts: Ints,
    ranks: Ints,
    codes: Ints,
    first: Floats,
    second: Floats,
) -> Floats:
    time, case, codes = time[order], case[order], codes[order]
    # Cases at one time are not compared with each other.
    batch = np.cumsum(np.append(True, ~(case[1:] & case[:-1] & (time[1:] == time[:-1]))))
    places = batch, ranks[order], codes
    first, second = first[order] * case, second[order]
    sums = np.empty((4, len(order)))
    backwards: list[Any] = [values[::-1].copy() for values in (*places, second, first)]
    below, total = _sweep(starts, *backwards)
    sums[0, order], sums[1, order] = below[::-1], total[::-1]
    below, total = _sweep(starts, *places, first, second)
    sums[2, order], sums[3, order] = total - below, total
    return sums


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
def _sweep(
    starts: Ints, batch: Ints, ranks: Ints, codes: Ints, offered: Floats, asking: Floats
) -> tuple[Floats, Floats]:
    """Each row meets those of earlier batches in its group, at weight asking[row] * offered[other].

    Returns the weight of those that rank below it (ties half), and of them all. Each group has a Fenwick tree
    in its stretch of `tree`, with the total in front.
    """
    both = np.zeros((starts[-1], 2))  # side by side, so that one fetch from memory brings the two
    tree, level = both[:, 0], both[:, 1]
    below, total, waiting = np.zeros(len(batch)), np.zeros(len(batch)), 0
    for row in range(len(batch)):
        while batch[waiting] != batch[row]:
            weight = offered[waiting]
            if weight > 0:
                start, stop, rank = starts[codes[waiting]], starts[codes[waiting] + 1], ranks[waiting]
                tree[start] += weight
                level[start + rank] += weight
                while start + rank < stop:
                    tree[start + rank] += weight
                    rank += rank & -rank
            waiting += 1
        if asking[row] > 0:
            start, rank = starts[codes[row]], ranks[row]
            lower = -level[start + rank] / 2
            while rank:
                lower += tree[start + rank]
                rank &= rank - 1
            below[row], total[row] = asking[row] * lower, asking[row] * tree[start]
    return below, total
