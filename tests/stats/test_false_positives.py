"""Under the null, 5% of tests must reject at the 5% level."""

import numpy as np
import pytest
import scipy.stats

from repscope.stats.correlation import deal_test, shuffle_test
from repscope.stats.permutation import Draws
from repscope.stats.two_sample import Sample, distance_test, mean_difference

RUNS = 1000
LOW, HIGH = np.array(scipy.stats.binom.interval(0.999, RUNS, 0.05)) / RUNS


def rate(experiment):
    rng = np.random.default_rng(0)
    return np.mean([experiment(rng, Draws(99, run)).pvalue <= 0.05 for run in range(RUNS)])


def independent(values):
    return Sample(values, np.arange(len(values)))


def nested(rng, offsets):
    blocks = np.repeat(np.arange(len(offsets)), rng.integers(4, 16, len(offsets)))
    return Sample(offsets[blocks] + rng.normal(size=len(blocks)), blocks)


def skewed_and_unequal(rng, draws):
    return distance_test(*(independent(rng.exponential(size=n)) for n in (12, 70)), draws)


def whole_networks(rng, draws):
    return distance_test(*(nested(rng, rng.normal(size=n)) for n in (7, 10)), draws)


def paired_networks(rng, draws):
    shared = 3 * rng.normal(size=12)
    a, b = (nested(rng, shared + rng.normal(size=12)) for _ in "ab")
    return distance_test(a, b, draws, paired=True)


def one_measure(rng, draws):
    return shuffle_test(rng.normal(size=20), rng.normal(size=20), [np.arange(20)], draws)


def refitted_combination(rng, draws):
    return shuffle_test(rng.normal(size=(7, 15)), rng.normal(size=15), [np.arange(15)], draws)


def depth_within_networks(rng, draws):
    # Networks differ in their measures and in their depths, but no layer differs from another.
    offsets = np.repeat(np.arange(5.0), 6)
    depths, measures = offsets + np.tile(np.arange(6), 5), offsets + rng.normal(size=(2, 30))
    return shuffle_test(measures, depths, np.arange(30).reshape(5, 6), draws)


def dealt_depth(rng, draws):
    layers = [rng.normal(size=(1, n)) for n in (3, 20, 5, 8, 4, 12, 6, 9, 3, 7, 5, 4)]
    return deal_test([layers], np.arange(12.0), draws, combined=False)


def dealt_combination(rng, draws):
    layers = [rng.normal(size=(2, 5)) + rng.normal(size=5) for _ in range(12)]
    return deal_test([layers], np.arange(12.0), draws, combined=True)


@pytest.mark.parametrize(
    "experiment",
    [
        skewed_and_unequal,
        whole_networks,
        paired_networks,
        one_measure,
        refitted_combination,
        depth_within_networks,
        dealt_depth,
        dealt_combination,
    ],
)
def test_the_null_is_rejected_one_time_in_twenty(experiment):
    assert LOW <= rate(experiment) <= HIGH


def test_permuting_nested_units_one_by_one_would_not_be_valid():
    def ignoring_networks(rng, draws):
        a, b = (nested(rng, rng.normal(size=n)) for n in (7, 10))
        return distance_test(independent(a.values), independent(b.values), draws)

    assert rate(ignoring_networks) > 0.3


def test_the_interval_misses_one_time_in_twenty_with_unequal_networks():
    rng = np.random.default_rng(0)
    found = [
        mean_difference(*(nested(rng, rng.normal(size=n)) for n in (7, 10))) for _ in range(RUNS)
    ]
    assert LOW <= np.mean([not d.difference_low < 0 < d.difference_high for d in found]) <= HIGH
