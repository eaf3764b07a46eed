"""Estimates and their intervals, by simulation."""

import numpy as np
import pytest
from factors import brute
from numpy.testing import assert_allclose
from scipy import stats

from repscope.variance.sampling import balanced_sample, spread_sample


def population(shape, features, rng, noise=0.5):
    """A whole grid whose last factor does nothing, with skewed responses, and its true shares."""
    cells = brute.grid(*shape[:-1])
    values = np.maximum(brute.simulate(cells, features, rng, noise), 0)
    true = np.insert(brute.shares(values, cells), len(shape) - 1, 0)
    return values.reshape(*shape[:-1], features), true


def test_a_sample_is_balanced_and_its_factors_independent():
    cells = balanced_sample((7, 7, 10**6), 7003, np.random.default_rng(0))
    assert set(np.bincount(cells[:, 0])) == {1000, 1001}
    assert stats.chisquare(np.bincount(cells[:, 0] * 7 + cells[:, 1])).pvalue > 0.01


@pytest.mark.parametrize(
    ("shape", "features", "samples"),
    [((12, 8, 5, 6), 1, 400), ((12, 8, 5, 6), 40, 400), ((100, 8, 5, 2), 5, 250)],
)
def test_sampled_shares_are_unbiased_and_their_intervals_cover(shape, features, samples):
    rng = np.random.default_rng(1)
    cube, true = population(shape, features, rng)
    found = []
    for _ in range(200):
        cells = balanced_sample(shape, samples, rng)
        found.append(brute.streamed(cube[tuple(cells.T[:-1])], cells, samples, sampled=True))
    errors = np.delete([terms.share - true for terms in found], -2, axis=1)
    margins = np.delete([terms.sample_margin for terms in found], -2, axis=1)
    assert (np.abs(errors.mean(axis=0)) < 0.25 * errors.std(axis=0)).all()
    real = [0, 1, 2, 4]
    assert ((np.abs(errors) <= margins).mean(axis=0)[real] >= 0.91).all()
    assert (margins.mean(axis=0) < 2 * 1.96 * errors.std(axis=0)).all()
    # The interval of a share that is zero starts from no lower than zero.
    assert (errors[:, 3] <= margins[:, 3]).mean() >= 0.95


def test_a_spread_sample_is_unbiased_covers_and_beats_a_shuffled_one():
    rng, shape = np.random.default_rng(1), (12, 8, 5, 6)
    cube, true = population(shape, 3, rng)
    spread, shuffled = [], []
    for _ in range(150):
        cells, replicates = spread_sample(shape, 1001, rng)
        assert all(np.ptp(np.bincount(column)) <= 1 for column in cells.T)
        values = cube[tuple(cells.T[:-1])]
        spread.append(brute.streamed(values, cells, 1001, sampled=True, replicates=replicates))
        cells = balanced_sample(shape, 1001, rng)
        shuffled.append(brute.streamed(cube[tuple(cells.T[:-1])], cells, 1001, sampled=True).share)
    errors = np.delete([terms.share - true for terms in spread], -2, axis=1)
    margins = np.delete([terms.sample_margin for terms in spread], -2, axis=1)
    assert (np.abs(errors.mean(axis=0)) < 0.25 * errors.std(axis=0)).all()
    assert ((np.abs(errors) <= margins).mean(axis=0) >= 0.9).all()
    assert np.square(errors).sum() < 0.6 * np.square(shuffled - true).sum()
    units = np.mean([terms.channel_share[0] for terms in spread], axis=0)
    assert_allclose(units, true, atol=0.005)


def test_a_sample_estimates_the_interactions():
    rng = np.random.default_rng(2)
    cells = brute.grid(6, 5, 4, 30)
    values = brute.simulate(cells, 20, rng)
    true = brute.streamed(values, cells, 3600, finish={"pairwise": True}).interaction
    sample = balanced_sample((6, 5, 4, 30), 1500, rng)
    shown = values.reshape(6, 5, 4, 30, -1)[tuple(sample.T)]
    terms = brute.streamed(shown, sample, 1500, sampled=True, finish={"pairwise": True})
    assert_allclose(terms.interaction, true, atol=0.01)
    assert np.isnan(terms.total_effect).all()


def test_chance_adds_no_dimensions_to_a_sampled_factor():
    rng = np.random.default_rng(5)
    cells = balanced_sample((30, 10), 900, rng)
    ring = np.column_stack([np.cos(np.arange(30)), np.sin(np.arange(30))])
    values = rng.normal(size=(900, 1000))
    values[:, :2] += 10 * ring[cells[:, 0]]
    assert brute.dimension(brute.fitted(values, cells[:, 0])) > 10
    terms = brute.streamed(values, cells, 900, sampled=True)
    assert terms.factor_method == "sample"
    assert terms.dimension[0] == 2
    assert np.isnan(terms.dimension[1])


@pytest.mark.parametrize("gaps", [0, 9])
def test_the_style_margin_is_the_jackknife(gaps):
    rng = np.random.default_rng(3)
    cells = rng.permutation(brute.grid(9, 6))[gaps:]
    values = brute.simulate(cells, 8, rng)
    without = [brute.shares(values[cells[:, 0] != s], cells[cells[:, 0] != s]) for s in range(9)]
    expected = stats.t.ppf(0.975, 8) * np.sqrt(8 * np.var(without, axis=0))
    found = brute.streamed(values, cells, finish={"resample": 0}).level_margin
    assert_allclose(found, expected, atol=1e-6)


def test_style_intervals_cover_the_mean_over_sets_of_styles():
    rng = np.random.default_rng(4)
    cells, views = brute.grid(15, 6), rng.normal(size=(6, 10))
    found = []
    for _ in range(100):
        values = rng.normal(size=(15, 1, 10)) + views * rng.normal(1, 0.5, size=(15, 1, 10))
        values = values.reshape(-1, 10).astype("f4")
        found.append(brute.streamed(values, cells, 90, finish={"resample": 0}))
    shares = np.array([terms.share for terms in found])
    covered = np.abs(shares - shares.mean(axis=0)) <= [terms.level_margin for terms in found]
    assert (covered.mean(axis=0)[[0, 1, 3]] >= 0.9).all()
