"""Deal whole groups into folds, with the events as even as the groups allow.

Even sharing is multiway number partitioning, which has no fast exact method. Groups are dealt
largest first to the lightest fold; then a handful of groups at a time is shared out again between
two folds in the best of all ways. If the events are then not provably as even as can be, the deal
starts afresh and the best is kept. Groups without events come last and even out the sizes.
"""

import numpy as np

from sitefold.arrays import Floats, Ints, count_codes
from sitefold.compiled import kernel

_HANDFUL = 9
_EXCHANGES_PER_FOLD = 12
_MOST_EXCHANGES = 1000
_MOST_DEALS = 40


def deal_rows(strata: Ints, n_folds: int, rng: np.random.Generator) -> Ints:
    """A fold for each row. Between folds, each stratum's count and the size differ by at most 1."""
    order = rng.permutation(len(strata))
    order = order[np.argsort(strata.astype(np.min_scalar_type(strata.max()))[order], kind="stable")]
    fold = np.empty_like(order)
    fold[order] = np.arange(len(order)) % n_folds
    return fold


def group_weights(groups: Ints, strata: Ints) -> Floats:
    """What each group adds to a fold. Column 0 is evened out first: events, or rows if there are none."""
    n_groups, n_strata = count_codes(groups), max(count_codes(strata), 2)
    counts = np.bincount(groups * n_strata + strata, minlength=n_groups * n_strata).reshape(n_groups, -1)
    sizes = counts.sum(axis=1)
    has_events = n_strata == 2 and counts[:, 1].any()
    columns = [counts[:, 1], counts[:, 0], sizes] if has_events else [sizes, counts]
    return np.column_stack(columns).astype(float)


def deal_groups(weights: Floats, n_folds: int, rng: np.random.Generator) -> Ints:
    """A fold for each group, given `group_weights`. No fold is empty if there are enough groups."""
    # The noise makes seeds differ. It stays below a factor of 2, so that single events come last.
    noisy = weights[:, 0] * rng.uniform(1, 1.9, len(weights))
    filler = np.flatnonzero(noisy == 0)
    filler = filler[np.argsort(-weights[filler, -1] * rng.uniform(1, 1.9, len(filler)))]
    leading = np.argsort(-noisy)[: len(weights) - len(filler)]

    fold, loads = _deal_leading(weights, leading, n_folds, rng)
    _deal(weights, filler, fold, loads)
    _exchange(weights, rng.permutation(len(weights)), _draw_exchanges(n_folds, rng), fold, loads)
    return fold


def _deal_leading(
    weights: Floats, order: Ints, n_folds: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    bound = _evenest_squares(weights[order, 0], n_folds)
    best_squares = np.inf
    for _ in range(_MOST_DEALS if len(order) < 50 * n_folds < 2500 else 1):
        fold, loads = np.zeros(len(weights), np.intp), np.zeros((n_folds, weights.shape[1]))
        _deal(weights, order, fold, loads)
        order = rng.permutation(order)
        if loads[:, 0] @ loads[:, 0] > bound:
            _exchange(weights, order, _draw_exchanges(n_folds, rng), fold, loads)
        if (squares := float(loads[:, 0] @ loads[:, 0])) < best_squares:
            best_squares, best = squares, (fold, loads)
        if squares <= bound:
            break
    return best


def _evenest_squares(amounts: Floats, n_folds: int) -> float:
    """A lower bound on the folds' sum of squares: oversized groups stand alone, the rest share evenly."""
    squares, rest = 0.0, amounts.sum()
    for amount in np.sort(amounts)[::-1]:
        if amount * n_folds <= rest:
            break
        squares, rest, n_folds = squares + amount**2, rest - amount, n_folds - 1
    share, over = divmod(rest, n_folds)
    return float(squares + over * (share + 1) ** 2 + (n_folds - over) * share**2)


def _draw_exchanges(n_folds: int, rng: np.random.Generator) -> Ints:
    return rng.integers(2**31, size=(min(_EXCHANGES_PER_FOLD * n_folds, _MOST_EXCHANGES), 3), dtype=np.intp)


@kernel
def _deal(weights: Floats, order: Ints, fold: Ints, loads: Floats) -> None:
    """Put each group where it adds least to the sum of squared loads, column 0 first."""
    n_folds, n_columns = loads.shape
    for group in order:
        best, best_first, best_rest = 0, np.inf, np.inf
        for candidate in range(n_folds):
            first, rest = loads[candidate, 0] * weights[group, 0], 0.0
            for column in range(1, n_columns):
                rest += loads[candidate, column] * weights[group, column]
            if first < best_first or (first == best_first and rest < best_rest):
                best, best_first, best_rest = candidate, first, rest
        fold[group] = best
        for column in range(n_columns):
            loads[best, column] += weights[group, column]


@kernel
def _exchange(weights: Floats, groups: Ints, draws: Ints, fold: Ints, loads: Floats) -> None:
    """For each draw, try every way to share a handful of groups between two folds; keep the evenest."""
    n_folds, n_columns = loads.shape
    handful, side, gaps = np.empty(_HANDFUL, np.intp), np.empty(_HANDFUL), np.empty(n_columns)
    for draw in range(len(draws)):
        one = draws[draw, 0] % n_folds
        other = (one + 1 + draws[draw, 1] % (n_folds - 1)) % n_folds
        size = 0
        for step in range(len(groups)):
            group = groups[(draws[draw, 2] + step) % len(groups)]
            if fold[group] == one or fold[group] == other:
                handful[size], side[size] = group, 2.0 if fold[group] == one else -2.0
                size += 1
                if size == _HANDFUL:
                    break

        for column in range(n_columns):
            gaps[column] = loads[one, column] - loads[other, column]
        best_moves, best_first, best_rest = 0, np.inf, np.inf
        for step in range(1 << size):
            # In Gray-code order, each way differs from the last by one group: the lowest bit of `step`.
            if step:
                moved = 0
                while not (step >> moved) & 1:
                    moved += 1
                for column in range(n_columns):
                    gaps[column] -= side[moved] * weights[handful[moved], column]
                side[moved] = -side[moved]
            first, rest = gaps[0] * gaps[0], 0.0
            for column in range(1, n_columns):
                rest += gaps[column] * gaps[column]
            if first < best_first or (first == best_first and rest < best_rest):
                best_moves, best_first, best_rest = step ^ (step >> 1), first, rest

        for moved in range(size):
            if (best_moves >> moved) & 1:
                group = handful[moved]
                source = fold[group]
                fold[group] = one + other - source
                for column in range(n_columns):
                    loads[source, column] -= weights[group, column]
                    loads[fold[group], column] += weights[group, column]
