import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from sitefold.measures.inference.resampling import resample_clusters, rows_of_clusters
from sitefold.models.mixed.random_intercept import fit_random_intercept
from sitefold.models.sample import Sample
from sitefold.tools.metrics import bootstrap_auc


def test_a_cluster_drawn_twice_counts_as_two():
    site = np.repeat(np.arange(8), 20)
    y = (np.tile(np.arange(20), 8) < np.repeat([0, 1, 1, 2, 3, 5, 10, 15], 20)) * 1.0
    rows, fresh = rows_of_clusters(site, np.array([1, 4, 7, 7, 8, 8, 8, 8]) - 1)
    fit = fit_random_intercept(Sample(np.empty((160, 0)), y[rows], fresh))
    assert (fit.intercept, fit.response.sigma) == pytest.approx((-0.115, 1.579), abs=1e-3)
    assert set(site[rows]) == {0, 3, 6, 7}


def test_resamples_hold_whole_clusters_in_any_row_order():
    rng = np.random.default_rng(0)
    codes = rng.choice([0, 2, 3, 7, 9], 60)
    rows, fresh = resample_clusters(codes, rng)
    assert set(fresh) == set(range(5))
    for copy in range(5):
        members = rows[fresh == copy]
        assert members.tolist() == np.flatnonzero(codes == codes[members[0]]).tolist()


@pytest.mark.parametrize("decimals", [1, 12])
def test_bootstrap_aucs_equal_a_plain_loop(decimals):
    rng = np.random.default_rng(1)
    codes, risks = rng.integers(12, size=200), rng.random(200).round(decimals)
    y, draws = rng.random(200) < risks, np.random.default_rng(5)
    resamples = [rows_of_clusters(codes, draws.integers(12, size=12))[0] for _ in range(70)]
    expected = [roc_auc_score(y[rows], risks[rows]) for rows in resamples]
    assert bootstrap_auc(y, risks, codes, resamples=70, seed=5) == pytest.approx(expected)


def test_a_resample_with_one_class_is_undefined():
    aucs = bootstrap_auc([0, 0, 1, 1], [0.1, 0.2, 0.3, 0.4], ["a", "a", "b", "b"], resamples=200)
    assert 60 < np.isnan(aucs).sum() < 140
    assert set(aucs[~np.isnan(aucs)]) == {1}
