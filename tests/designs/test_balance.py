"""Grouped folds: whole groups, the number asked for, and events as even as the groups allow."""

import itertools

import numpy as np
import pytest
from sklearn.model_selection import StratifiedGroupKFold

from sitefold.designs.balance import deal_groups, deal_rows, group_weights


def deal(groups, y, n_folds, seed):
    return deal_groups(group_weights(groups, y), n_folds, np.random.default_rng(seed))[groups]


def rows_with(events, sizes):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    return groups, (np.concatenate([np.arange(size) for size in sizes]) < events[groups]).astype(np.intp)


@pytest.mark.parametrize(("n_groups", "n_folds"), [(12, 2), (9, 3), (8, 4), (7, 5)])
def test_events_are_as_even_as_the_best_of_all_splits(n_groups, n_folds):
    every_split = np.array(list(itertools.product(range(n_folds), repeat=n_groups - 1)))
    every_split = np.column_stack([every_split, np.zeros(len(every_split), int)])
    members = np.stack([every_split == fold for fold in range(n_folds)]).astype(float)
    for seed in range(60):
        rng = np.random.default_rng(seed)
        events = rng.integers(0, rng.choice([3, 8, 40]), n_groups)
        groups, y = rows_with(events, events + rng.integers(1, 30, n_groups))
        fold = deal(groups, y, n_folds, seed)
        assert set(fold) == set(range(n_folds))
        assert (np.bincount(fold, y) ** 2).sum() == ((members @ events) ** 2).sum(axis=0).min()


def test_groups_with_events_are_shared_evenly_among_many_without():
    groups, y = rows_with(np.array([3, 3, 2, 2, 2] + [0] * 1000), np.full(1005, 4))
    for seed in range(20):
        assert np.bincount(deal(groups, y, 2, seed), y).tolist() == [6, 6]


@pytest.mark.parametrize("prevalence", [0.02, 0.3, 0.8])
def test_at_least_as_even_as_scikit_learn(prevalence):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        n_groups = rng.choice([15, 60, 400])
        groups = np.repeat(np.arange(n_groups), rng.geometric(n_groups / 2000, n_groups))
        y = (rng.random(len(groups)) < prevalence).astype(np.intp)
        theirs = [y[test].sum() for _, test in StratifiedGroupKFold(5).split(y, y, groups)]
        assert np.var(np.bincount(deal(groups, y, 5, seed), y)) <= np.var(theirs) + 1e-9


def test_no_fold_is_empty_however_few_the_groups():
    for seed in range(200):
        rng = np.random.default_rng(seed)
        n_folds = rng.integers(2, 9)
        sizes = rng.geometric(rng.choice([0.05, 0.9]), n_folds + rng.integers(3))
        groups = np.repeat(np.arange(len(sizes)), sizes)
        strata = rng.integers(rng.choice([1, 2, 5]), size=len(groups))
        assert set(deal(groups, strata, n_folds, seed)) == set(range(n_folds))


def test_bands_of_a_continuous_outcome_are_shared_evenly():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(300), 3)
    strata = rng.integers(4, size=300)[groups]
    counts = np.bincount(deal(groups, strata, 5, 0) * 4 + strata).reshape(5, 4)
    assert np.ptp(counts.sum(axis=1)) == 0
    assert np.ptp(counts, axis=0).max() <= 6


def test_rows_are_even_in_every_stratum_and_in_size():
    for seed in range(50):
        rng = np.random.default_rng(seed)
        strata, n_folds = rng.integers(3, size=rng.integers(10, 200)), rng.integers(2, 10)
        counts = np.bincount(deal_rows(strata, n_folds, rng) * 3 + strata, minlength=3 * n_folds)
        assert np.ptp(counts.reshape(-1, 3), axis=0).max() <= 1
        assert np.ptp(counts.reshape(-1, 3).sum(axis=1)) <= 1
