"""The tests behind the summary, against SciPy and on data with nothing in them."""

import numpy as np
import pytest
import scipy.stats
from made_up import course

from repscope.inference import contrasts
from repscope.stats.association import association_test
from repscope.stats.permutation import Draws


@pytest.mark.parametrize(("sizes", "kind"), [((5, 5), "independent"), ((7, 7), "samples")])
def test_a_difference_of_means_is_scipys(sizes, kind):
    rng = np.random.default_rng(0)
    a, b = rng.normal(0, 1, sizes[0]), rng.normal(0.7, 1, sizes[1])
    strata = [*range(len(a)), *range(len(b))] if kind == "samples" else None
    ours = association_test([*a, *b], np.repeat([0, 1], sizes), Draws(1000), strata)
    theirs = scipy.stats.permutation_test(
        (a, b), lambda a, b: b.mean() - a.mean(), permutation_type=kind, vectorized=False
    )
    assert ours.exact and ours.pvalue == pytest.approx(theirs.pvalue)


def test_a_trend_is_scipys():
    values, places = np.array([1, 3, 2, 6, 4, 5]), np.array([0, 0, 1, 1, 2, 2])
    method = scipy.stats.PermutationMethod()
    theirs = scipy.stats.pearsonr(values, places, method=method)
    ours = association_test(values, places, Draws(20_000))
    assert ours.statistic == pytest.approx(theirs.statistic)
    assert ours.pvalue == pytest.approx(theirs.pvalue, abs=0.01)
    assert ours.smallest_pvalue == pytest.approx(2 / 90, abs=0.005)


@pytest.fixture
def few_draws(monkeypatch):
    monkeypatch.setattr(contrasts, "DRAWS", Draws(499))
    monkeypatch.setattr(contrasts, "TESTED", {"tuning": ("selectivity",)})


def test_nothing_is_seldom_found_in_nothing(few_draws):
    claims = np.zeros(2)
    for seed in range(60):
        a, b = (course([0.5] * 4, m, noise=0.2, seed=[seed, ord(m)]) for m in "ab")
        tables = contrasts.depth_tests(a + b), contrasts.model_tests(a + b)
        claims += [table["significant"].any() for table in tables]
    assert claims.max() <= 6  # 3 expected at most, and 7 or more has a chance of 3%


def test_a_plateau_is_seldom_taken_for_a_turn(few_draws):
    tables = (contrasts.depth_tests(course([0, 0.8, 0.8, 0.8, 0.8], seed=n)) for n in range(60))
    assert sum(table.set_index("test").loc["turn", "significant"] for table in tables) <= 6
