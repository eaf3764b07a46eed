import itertools

import numba
import numpy as np
import pytest
import scipy.stats

import repscope as rs
from repscope.stats.permutation import holm, stars
from repscope.stats.subsets import all_sums, random_sums


def test_holm_steps_down_and_skips_missing_tests():
    corrected = holm([0.01, np.nan, 0.04, 0.03, 0.005, 0.9])
    np.testing.assert_allclose(corrected, [0.04, np.nan, 0.09, 0.09, 0.025, 0.9])
    np.testing.assert_allclose(holm([0.6, 0.7]), [1, 1])


def test_stars_need_p_below_each_level():
    pvalues = (0.05, 0.049, 0.009, 0.0009, np.nan)
    assert [stars(p) for p in pvalues] == ["", "*", "**", "***", ""]


@pytest.mark.parametrize("size", [1, 3, None])
def test_every_subset_is_summed_once(size):
    rows = 2.0 ** np.arange(7)[:, None]  # a sum spells out its subset
    sizes = range(8) if size is None else [size]
    expected = [sum(c) for k in sizes for c in itertools.combinations(rows[:, 0], k)]
    assert sorted(all_sums(rows, size)[:, 0]) == sorted(expected)


@pytest.mark.parametrize(("n", "size"), [(8, 4), (9, 2), (7, 3), (10, 1), (5, None)])
def test_random_subsets_are_equally_likely(n, size):
    rows = np.tile(2.0 ** np.arange(n)[:, None], 3)
    drawn = random_sums(rows, size, np.random.default_rng(0), 40_000)[:, 0]
    subsets, counts = np.unique(drawn, return_counts=True)
    assert list(subsets) == sorted(all_sums(rows, size)[:, 0])
    assert scipy.stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize(("n", "size"), [(64, 32), (65, 20), (200, 99), (1000, 1), (1000, 7)])
def test_long_subsets_follow_the_hypergeometric_law(n, size):
    last_third = np.arange(n) >= n - n // 3
    rows = np.stack([np.ones(n), last_third, np.arange(n) == n - 1], axis=1)
    sums = random_sums(rows, size, np.random.default_rng(1), 50_000)
    law = scipy.stats.hypergeom(n, n // 3, size)
    assert (sums[:, 0] == size).all()
    assert sums[:, 1].mean() == pytest.approx(law.mean(), abs=4 * law.std() / 50_000**0.5)
    assert sums[:, 1].var() == pytest.approx(law.var(), rel=0.03)
    assert scipy.stats.binomtest(int(sums[:, 2].sum()), 50_000, size / n).pvalue > 0.001


def test_the_seed_fixes_p_and_the_thread_count_does_not_matter(monkeypatch):
    a, b = np.random.default_rng(0).normal(size=(2, 100))

    def pvalue(threads, seed):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        return float(rs.compare(a, b, permutations=50_000, seed=seed).pvalue)

    rs.compare(a, b, permutations=10)  # Numba checks its settings when it compiles
    assert pvalue(1, seed=3) == pvalue(5, seed=3) != pvalue(5, seed=4)
