import itertools

import numpy as np
import pytest
import scipy.integrate
import scipy.stats

import repscope as rs


def distance(a, b, axis=-1):
    floor = 1e-6 * np.concatenate([a, b], axis).var(axis)
    var_a, var_b = (np.maximum(x.var(axis), floor) for x in (a, b))
    shift = (a.mean(axis) - b.mean(axis)) ** 2 / (4 * (var_a + var_b))
    return shift + np.log((var_a + var_b) / (2 * np.sqrt(var_a * var_b))) / 2


def scipy_pvalue(a, b, **options):
    return scipy.stats.permutation_test((a, b), distance, alternative="greater", **options).pvalue


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_distance_is_minus_the_log_overlap_of_the_fitted_gaussians(rng):
    a, b = rng.normal(0, 1, 30), rng.normal(1, 2, 50)
    p, q = (scipy.stats.norm(*scipy.stats.norm.fit(x)).pdf for x in (a, b))
    overlap, _ = scipy.integrate.quad(lambda x: np.sqrt(p(x) * q(x)), -30, 30)
    assert float(rs.compare(a, b, permutations=9).statistic) == pytest.approx(-np.log(overlap))


@pytest.mark.parametrize("sizes", [(6, 6), (3, 9), (9, 3)])
@pytest.mark.parametrize("tied", [False, True])
def test_small_sets_get_scipys_exact_p(rng, sizes, tied):
    a, b = rng.normal(0, 1, sizes[0]), rng.normal(1, 1, sizes[1])
    if tied:
        a, b = a.round(), b.round()
    test = rs.compare(a, b)
    assert test.exact
    assert float(test.pvalue) == pytest.approx(scipy_pvalue(a, b))


@pytest.mark.parametrize("sizes", [(80, 80), (20, 150), (150, 20)])
def test_large_sets_get_scipys_p_within_sampling_error(rng, sizes):
    a, b = rng.exponential(1, sizes[0]), rng.exponential(1.2, sizes[1])
    test = rs.compare(a, b, permutations=200_000)
    expected = scipy_pvalue(a, b, n_resamples=40_000, rng=0)
    assert not test.exact
    assert float(test.pvalue) == pytest.approx(expected, abs=4 * (expected / 40_000) ** 0.5)


@pytest.mark.parametrize(("pairs", "tolerance"), [(10, 1e-12), (70, 0.015)])
def test_pairs_get_scipys_p_and_interval(rng, pairs, tolerance):
    a = rng.normal(size=pairs)
    b = a + rng.normal(0.1, 0.5, pairs)
    test = rs.compare(a, b, paired=True, permutations=100_000)
    expected = scipy_pvalue(a, b, permutation_type="samples", n_resamples=20_000, rng=0)
    assert float(test.pvalue) == pytest.approx(expected, abs=tolerance)
    interval = scipy.stats.ttest_rel(b, a).confidence_interval()
    np.testing.assert_allclose([test.difference_low, test.difference_high], interval)


def test_the_difference_has_welchs_interval_and_cohens_d(rng):
    a, b = rng.normal(0, 1, 9), rng.normal(1, 3, 25)
    test = rs.compare(a, b, permutations=9)
    interval = scipy.stats.ttest_ind(b, a, equal_var=False).confidence_interval()
    np.testing.assert_allclose([test.difference_low, test.difference_high], interval)
    assert float(test.difference) == pytest.approx(b.mean() - a.mean())
    t = scipy.stats.ttest_ind(b, a).statistic
    assert float(test.standardised) == pytest.approx(t * np.sqrt(1 / 9 + 1 / 25))


def test_whole_networks_move_together_and_labels_are_local(rng):
    sizes = [3, 5, 2, 4, 6, 3, 2]
    networks = [rng.normal(rng.normal(), 1, n) for n in sizes]

    def split(chosen):
        sides = ([x for i, x in enumerate(networks) if (i in chosen) == s] for s in (True, False))
        return [np.concatenate(side) for side in sides]

    null = np.array([distance(*split(c)) for c in itertools.combinations(range(7), 3)])
    groups = np.repeat(range(3), sizes[:3]), np.repeat(range(4), sizes[3:])
    test = rs.compare(*split((0, 1, 2)), groups=groups)
    assert float(test.pvalue) == pytest.approx(np.mean(null >= null[0]))
    assert float(test.smallest_pvalue) == pytest.approx(1 / 35)
    assert test.permuted == "whole networks"


def test_equal_networks_have_welchs_interval_on_their_means(rng):
    a, b = rng.normal(size=(4, 5)), rng.normal(size=(6, 5))
    groups = np.repeat(range(4), 5), np.repeat(range(6), 5)
    test = rs.compare(a.ravel(), b.ravel(), groups=groups)
    interval = scipy.stats.ttest_ind(b.mean(1), a.mean(1), equal_var=False).confidence_interval()
    np.testing.assert_allclose([test.difference_low, test.difference_high], interval)


def test_paired_networks_are_matched_by_name_not_order(rng):
    a, b = rng.normal(size=(5, 3)), rng.normal(1, 1, (5, 3))
    swaps = np.array(list(itertools.product([False, True], repeat=5)))[..., None]
    null = distance(np.where(swaps, b, a).reshape(32, -1), np.where(swaps, a, b).reshape(32, -1))
    names = np.repeat(list("vwxyz"), 3)
    test = rs.compare(a.ravel(), b.ravel()[::-1], groups=(names, names[::-1]), paired=True)
    assert float(test.pvalue) == pytest.approx(np.mean(null >= null[0] - 1e-12))


def test_p_is_never_zero(rng):
    test = rs.compare(rng.normal(size=50), rng.normal(9, 1, 50), permutations=999)
    assert test.pvalue == test.smallest_pvalue == 1 / 1000


def test_constant_sets(rng):
    varied = rng.normal(1, 0.2, 6)
    one = rs.compare(np.zeros(6), varied)
    assert float(one.statistic) == pytest.approx(distance(np.zeros(6), varied))
    assert float(one.pvalue) == pytest.approx(2 / 924)
    same = rs.compare([0.1] * 3, [0.1] * 7)
    assert (same.statistic, same.pvalue, same.difference, same.standardised) == (0, 1, 0, 0)
    apart = rs.compare([0.3] * 4, [0.1] * 4)
    assert (apart.pvalue, apart.standardised) == (2 / 70, -np.inf)


def test_identical_sets_tie_with_every_arrangement(rng):
    a = rng.normal(size=40)
    assert rs.compare(a, a[::-1], permutations=999).pvalue == 1
    assert rs.compare(a, a, paired=True, permutations=999).pvalue == 1


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e8)])
def test_units_of_measurement_change_nothing(rng, scale, offset):
    a, b = rng.normal(size=(2, 7))
    assert rs.compare(a * scale + offset, b * scale + offset).pvalue == rs.compare(a, b).pvalue


def test_nan_is_left_out_and_counted_and_takes_its_partner_with_it(rng):
    a, b = rng.normal(size=(2, 8))
    a[0] = np.nan
    test = rs.compare(a, b)
    assert (test.n_a, test.missing_a, test.n_b) == (7, 1, 8)
    assert test.pvalue == rs.compare(a[1:], b).pvalue
    assert rs.compare(a, b, paired=True).pvalue == rs.compare(a[1:], b[1:], paired=True).pvalue


def test_too_few_networks_are_said_to_be_too_few(rng):
    a, b = rng.normal(size=20), rng.normal(50, 1, 20)
    two = np.repeat([0, 1], 10)
    test = rs.compare(a, b, groups=(two, two))
    assert test.pvalue == test.smallest_pvalue == 1 / 3
    assert "nothing can be significant" in test.summary
    lone = rs.compare(a, b, groups=([0] * 20, np.repeat(range(4), 5)))
    assert lone.pvalue == 1 / 5
    assert np.isnan(lone.difference_low)


@pytest.mark.parametrize(
    ("a", "options", "message"),
    [
        ([], {}, "a is empty"),
        ([1, np.nan], {}, "1 usable value"),
        ([1, np.inf], {}, "infinite"),
        ([[1, 2], [3, 4]], {}, "one dimension"),
        (["x", "y"], {}, "only numbers"),
        ([1, 2], {"paired": True}, "equally long"),
        ([1, 2], {"permutations": 0}, "permutations must"),
        ([1, 2], {"seed": -1}, "seed must"),
        ([1, 2], {"groups": [0, 0, 1]}, "must be a pair"),
        ([1, 2], {"groups": ([0], [0, 1, 2])}, "each of the 2 values of a"),
        ([1, 2], {"groups": ([0, 0], [0, 0, 0])}, "more than one on a side"),
        ([1, 2], {"groups": ([0, 1], [0, 1, 2]), "paired": True}, "only one has network 2"),
    ],
)
def test_mistakes_are_named(a, options, message):
    with pytest.raises(rs.RepscopeError, match=message):
        rs.compare(a, [1, 2, 4], **options)
