"""Whole grids and observed sets, against float64 brute force."""

import tracemalloc
from itertools import combinations

import numpy as np
import pytest
import torch
from factors import brute
from numpy.testing import assert_allclose, assert_array_equal

from repscope.variance.decomposition import Decomposition
from repscope.variance.layout import Layout


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("shape", [(9,), (6, 5), (3, 7, 4), (2, 3, 1, 4)])
@pytest.mark.parametrize("outer", [0, None])
def test_a_grid_equals_brute_force(shape, outer, rng):
    cells = brute.grid(*shape)
    values = brute.simulate(cells, 2100, rng)  # more than one block of the kernel
    terms = brute.streamed(values, cells, outer=outer, finish={"pairwise": True})
    assert_allclose(terms.share, brute.shares(values, cells), atol=1e-12)
    assert_allclose(terms.variance, values.astype(float).var(axis=0).sum())
    others = [np.delete(cells, k, 1) for k in range(len(shape))]
    assert_allclose(terms.total_effect, [brute.left(values, o) for o in others], atol=1e-6)
    pairs = [
        brute.left(values, cells[:, a], cells[:, b]) - brute.left(values, cells[:, [a, b]])
        for a, b in combinations(range(len(shape)), 2)
    ]
    assert_allclose(terms.interaction, pairs, atol=1e-6)


@pytest.mark.parametrize("features", [5, 400])
def test_dimensions_and_embeddings_equal_the_svd(features, rng):
    cells = brute.grid(14, 9)
    values = brute.simulate(cells, features, rng) / np.arange(1, features + 1, dtype="f4") ** 0.7
    terms = brute.streamed(values, cells)
    assert terms.factor_method == terms.image_method == "exact"
    assert terms.total_dimension == brute.dimension(values)
    assert terms.dimension[-1] == brute.dimension(values - brute.fitted(values, *cells.T))
    cube = values.reshape(14, 9, -1).astype(float)
    for k, (means, rows) in enumerate([(cube.mean(1), slice(14)), (cube.mean(0), slice(14, None))]):
        assert terms.dimension[k] == brute.dimension(means)
        u, s, _ = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)
        assert_allclose(np.abs(terms.embedding[rows]), np.abs(u * s)[:, :3], atol=1e-4)
        assert_allclose(terms.component_share[k], (s**2 / (s**2).sum())[:3], atol=1e-5)


def test_an_additive_layer_has_no_residual_dimension(rng):
    cells = brute.grid(21, 12)
    angle = cells[:, 1] * np.pi / 6
    values = np.column_stack([np.eye(21)[cells[:, 0]], np.cos(angle), np.sin(angle)])
    terms = brute.streamed(values.astype("f4"), cells)
    assert_array_equal(terms.dimension, [19, 2, np.nan, 0])  # 19 of 20 equal ones are just 95%
    assert_allclose(np.hypot(*terms.embedding[21:, :2].T), 1, atol=1e-5)
    assert not terms.embedding[21:, 2].any()


@pytest.mark.parametrize(("offset", "scale"), [(1e6, 1), (0, 1e-25), (0, 1e25)])
def test_neither_a_large_mean_nor_the_scale_matters(offset, scale, rng):
    cells = brute.grid(30, 8, 3)
    values = (brute.simulate(cells, 12, rng) * scale + offset).astype("f4")
    terms = brute.streamed(values, cells)
    centred = (values - values.astype(float).mean(axis=0)) / scale
    assert_allclose(terms.share, brute.shares(centred, cells), atol=1e-10)
    assert_allclose(terms.total_effect[0], brute.left(centred, cells[:, 1:]), atol=1e-6)
    assert terms.total_dimension == brute.dimension(centred)


def test_each_channel_has_its_own_shares(rng):
    cells = brute.grid(5, 4)
    values = brute.simulate(cells, 12, rng)
    values[:, 2::3] = 3
    values[-1, 2] = np.nextafter(np.float32(3), 4)  # a constant whose last bit differs in one batch
    found = brute.streamed(values, cells, channels=3).channel_share
    assert_allclose(found[:2], [brute.shares(values[:, c::3], cells) for c in (0, 1)], atol=1e-12)
    assert np.isnan(found[2]).all()


def test_a_constant_layer_has_no_shares():
    finish = {"pairwise": True, "resample": 0}
    terms = brute.streamed(np.ones((24, 3), "f4"), brute.grid(4, 3, 2), finish=finish)
    assert np.isnan([*terms.share, *terms.total_effect, *terms.interaction]).all()
    assert terms.total_dimension == 0


def test_bfloat16_bits_stand_for_their_values(rng):
    cells = brute.grid(5, 4)
    values = torch.from_numpy(brute.simulate(cells, 50, rng)).bfloat16()
    bits = brute.streamed(values.view(torch.uint16).numpy(), cells)
    plain = brute.streamed(values.float().numpy(), cells)
    assert_array_equal(bits.share, plain.share)
    assert bits.total_dimension == plain.total_dimension


@pytest.mark.parametrize("shape", [(8, 6), (5, 7, 3)])
@pytest.mark.parametrize("outer", [0, 1])
def test_gaps_and_repeats_equal_least_squares(shape, outer, rng):
    cells = rng.choice(brute.grid(*shape), 150)
    values = brute.simulate(cells, 6, rng) + np.float32(1000)
    terms = brute.streamed(values, cells, outer=outer, channels=3, finish={"pairwise": True})
    assert_allclose(terms.share, brute.shares(values, cells), atol=1e-9)
    assert_allclose(terms.channel_share[1], brute.shares(values[:, 1::3], cells), atol=1e-9)
    assert_allclose(terms.repeats, brute.left(values, cells), atol=1e-6)
    gain = brute.left(values, *cells.T) - brute.left(values, cells[:, :2], *cells.T[2:])
    assert_allclose(terms.interaction[0], gain, atol=1e-6)
    assert terms.dimension[-1] == brute.dimension(values - brute.fitted(values, *cells.T))
    if len(shape) == 2:
        expected = brute.left(values, cells[:, 1]) - brute.left(values, cells)
        assert_allclose(terms.total_effect[0], expected, atol=1e-6)
    else:  # a quarter of the cells are empty
        assert np.isnan(terms.total_effect).all()


@pytest.mark.parametrize("outer", [0, 1])
def test_a_factor_gets_no_credit_for_one_that_goes_with_it(outer, rng):
    first = rng.integers(6, size=300)
    cells = np.column_stack(
        [first, np.where(rng.random(300) < 0.8, first, rng.integers(6, size=300))]
    )
    effects = rng.normal(size=(6, 2)).astype("f4")
    terms = brute.streamed(effects[first], cells, outer=outer)
    assert_allclose(terms.share[[1, 3]], 0, atol=1e-12)
    assert terms.share[2] > 0.5
    assert terms.dimension[1] == 0
    apart = np.linalg.norm(terms.embedding[:6] - terms.embedding[0], axis=1)
    assert_allclose(apart, np.linalg.norm(effects - effects[0], axis=1), atol=1e-5)


@pytest.mark.parametrize("outer", [0, 1, 2])
def test_a_nested_factor_has_nothing_of_its_own(outer, rng):
    objects = brute.grid(6, 4)
    cells = np.column_stack([objects[:, 0] // 3, objects])
    values = brute.simulate(cells, 30, rng)
    terms = brute.streamed(values, cells, outer=outer)
    assert_allclose(terms.share, brute.shares(values, cells), atol=1e-10)
    assert_allclose(terms.share[-2], 1 - brute.left(values, cells[:, 0]), atol=1e-10)
    within = brute.fitted(values, cells[:, 1]) - brute.fitted(values, cells[:, 0])
    assert_array_equal(terms.dimension[:2], [0, brute.dimension(within)])


def test_a_level_without_images_is_left_out(rng):
    cells = brute.grid(4, 3) * 2
    values = brute.simulate(cells, 9, rng)
    terms = brute.streamed(values, cells)
    assert_allclose(terms.share, brute.shares(values, cells), atol=1e-12)
    assert_array_equal(np.flatnonzero(np.isnan(terms.embedding[:, 0])), [1, 3, 5, 8, 10])


def test_a_sketch_is_marked_and_close_and_leaves_the_shares_exact(rng):
    cells = brute.grid(12, 6, 4)
    latent = brute.simulate(cells, 30, rng) / np.arange(1, 31, dtype="f4") ** 0.5
    values = latent @ rng.normal(size=(30, 50_000)).astype("f4")
    exact = brute.streamed(values, cells, batch=32)
    sketched = brute.streamed(values, cells, batch=32, exact_size=2**20)
    assert (sketched.factor_method, sketched.image_method) == ("sketch", "subsample")
    assert (exact.interaction_method, sketched.interaction_method) == ("exact", "sketch")
    assert_array_equal(sketched.share, exact.share)
    assert_allclose(sketched.dimension, exact.dimension, atol=2)
    assert_allclose(sketched.total_effect, exact.total_effect, atol=0.003)


@pytest.mark.parametrize(("features", "gaps"), [(3000, 0), (3000, 40), (30_000, 0)])
def test_two_factors_count_their_dimensions_on_some_of_the_images(features, gaps, rng):
    cells = rng.permutation(brute.grid(30, 14))[gaps:]
    cells = cells[np.argsort(cells[:, 0], kind="stable")]
    latent = brute.simulate(cells, 40, rng) / np.arange(1, 41, dtype="f4") ** 0.6
    latent[:, :10] += 5 * rng.normal(size=(14, 10))[cells[:, 1]]
    basis = np.linalg.qr(rng.normal(size=(features, 40)))[0].T.astype("f4")
    terms = brute.streamed(latent @ basis, cells, 32, exact_size=2**20)
    assert terms.image_method == "subsample"
    assert_allclose(terms.total_dimension, brute.dimension(latent), atol=1)
    residuals = latent - brute.fitted(latent, *cells.T)
    assert brute.dimension(residuals) - 4 <= terms.dimension[-1] <= brute.dimension(residuals)


def test_memory_does_not_grow_with_the_images(rng):
    batch = rng.normal(size=(10, 20_000)).astype("f4")

    def peak(styles):
        tracemalloc.start()
        with Decomposition(Layout(brute.grid(styles, 10), (styles, 10)), 20_000, 1, 2**16) as split:
            for style in range(styles):
                split.add(batch * np.float32(style))
            split.finish()
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(10)  # compiles
    assert peak(800) < 12e6  # 640 MB of responses, in about 9
