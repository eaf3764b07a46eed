"""Unit length, and top-1 retrieval when one factor changes."""

import io
import tracemalloc

import numpy as np
import pytest
import torch
from factors import brute, toys
from numpy.testing import assert_allclose, assert_array_equal

import repscope as rs
from repscope import report
from repscope.variance import retrieval


def measure(values, cells, names, grid=False, **options):
    """`factors` on a model whose response to each cell is its row of `values`."""
    table = torch.from_numpy(np.asarray(values, np.float32))

    def look_up(inputs):
        rows = (inputs[:, :, 0, 0] * 255).round().long() @ torch.tensor([1, 256, 0])
        return table[rows % len(table)]

    def draw(row):
        return np.array([[[row % 256, row // 256, 0]]], np.uint8)

    shape = cells.max(axis=0) + 1
    levels = dict(zip(names, map(range, shape), strict=True))
    if grid:
        design = rs.Design(levels, lambda **at: draw(np.ravel_multi_index([*at.values()], shape)))
    else:
        design = rs.Design.observed(levels, cells, draw)
    return rs.factors(rs.Model(look_up, (3, 1, 1)), design, identity=names[0], **options)


def found(result, term):
    own = result.isel(layer=0).sel(term=term)
    return own.retrieval.item(), own.retrieval_chance.item(), own.retrieval_trials.item()


@pytest.mark.parametrize("kind", ["grid", "gaps and repeats", "ties"])
def test_retrieval_equals_brute_force(kind, monkeypatch):
    monkeypatch.setattr(retrieval, "_BLOCK_VALUES", 40)
    rng = np.random.default_rng(0)
    cells = brute.grid(7, 4, 3) if kind == "grid" else rng.choice(brute.grid(7, 4, 3), 120)
    values = brute.simulate(cells, 5, rng)
    values = np.sign(values[:, :2]) if kind == "ties" else values + 1000
    result = measure(values, cells, ["product", "view", "light"])
    for term, factor, held in [("view", 1, [2]), ("light", 2, [1])]:
        assert_allclose(found(result, term), brute.retrieval(values, cells, 0, factor, held))
    assert result.retrieval.sel(term=["product", "residual"]).isnull().all()
    assert result.retrieval_method.item() == "exact"


def test_a_view_that_shifts_all_products_alike_has_a_large_share_and_harms_nothing():
    cells = brute.grid(6, 4, 2)
    product, view, light = cells.T
    # The second light makes each product look like the next.
    values = np.column_stack([np.eye(6)[(product + light) % 6], 100 * np.eye(4)[view]])
    result = measure(values, cells, ["product", "view", "light"])
    assert result.share.sel(term="view") > 0.999
    assert abs(result.share.sel(term="light")) < 1e-9
    assert_allclose(found(result, "view")[:2], [1, 1 / 6])
    assert_allclose(found(result, "light")[:2], [0, 1 / 6])

    assert rs.table(result).set_index("term").retrieval["view"] == 1
    table = report.factors.retrieval_table(result)
    assert table.to_numpy()[[0, -1]].tolist() == [
        ["output", "100.0%", "0.0%"],
        ["(chance)", "16.7%", "16.7%"],
    ]
    figure = report.factors.retrieval(result)
    figure.savefig(io.BytesIO())
    assert_allclose(
        [line.get_ydata()[0] for line in figure.axes[0].lines[:4]], [1, 0, 1 / 6, 1 / 6]
    )


def test_a_layer_that_is_blind_to_identity_scores_chance():
    cells = brute.grid(9, 5)
    values = np.random.default_rng(0).normal(size=(5, 301))[cells[:, 1]]
    assert_allclose(found(measure(values, cells, ["product", "view"]), "view")[:2], 1 / 9)


def test_a_group_of_identities_is_neither_changed_nor_held_fixed():
    objects = brute.grid(6, 4)
    cells = np.column_stack([objects, objects[:, 0] // 3])
    values = brute.simulate(cells, 4, np.random.default_rng(0))
    result = measure(values, cells, ["object", "view", "category"])
    assert_allclose(found(result, "view"), brute.retrieval(values, cells, 0, 1, []))
    assert_array_equal(found(result, "category"), [np.nan, np.nan, 0])
    assert set(report.factors.retrieval_table(result)["category"]) == {"never changes alone"}
    grouped = measure(values, cells[:, ::-1], ["category", "view", "object"])
    assert_allclose(found(grouped, "view"), brute.retrieval(values, cells, 2, 1, []))


def test_a_sampled_design_shows_galleries_of_its_own():
    cells, names = brute.grid(8, 5, 6), ["product", "view", "light"]
    values, calls = brute.simulate(cells, 6, np.random.default_rng(0)), []
    result = measure(values, cells, names, True, samples=2400, progress=lambda *n: calls.append(n))
    assert calls[-1] == (4800, 4800)
    for term, factor, held in [("view", 1, [2]), ("light", 2, [1])]:
        own = result.isel(layer=0).sel(term=term)
        accuracy, chance, _ = brute.retrieval(values, cells, 0, factor, held)
        assert own.retrieval_low <= accuracy <= own.retrieval_high < own.retrieval_low + 0.1
        assert own.retrieval_chance == pytest.approx(chance)


def test_a_large_set_asks_some_of_its_images_in_bounded_memory(monkeypatch):
    cells = brute.grid(1000, 4)
    values = brute.simulate(cells, 12, np.random.default_rng(0))
    exact = found(measure(values, cells, ["product", "view"]), "view")
    monkeypatch.setattr(retrieval, "MAX_PRODUCTS", 1)
    monkeypatch.setattr(retrieval, "_BLOCK_VALUES", 2**16)
    tracemalloc.start()
    result = measure(values, cells, ["product", "view"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.retrieval_method.item() == "subsample"
    assert_allclose(found(result, "view")[:2], exact[:2], atol=0.02)
    assert peak < 20e6  # all the distances would take 128 MB


def test_normalizing_equals_brute_force_on_unit_vectors():
    (module, model), design = toys.network(), toys.design()
    result = rs.factors(model, design, ["2", "output"], identity="style", normalize=True)
    for layer, depth in [("2", 3), ("output", 5)]:
        values, own = (
            toys.responses(module, design, depth).reshape(72, -1),
            result.sel(layer=[layer]),
        )
        values = values / np.linalg.norm(values, axis=1, keepdims=True)
        assert_allclose(own.share[0, :3], brute.shares(values, design.cells())[:3], atol=1e-5)
        assert_allclose(found(own, "shift"), brute.retrieval(values, design.cells(), 1, 0, [2]))


def test_normalizing_removes_a_gain_and_leaves_a_zero_response():
    cells = brute.grid(4, 3)
    values = np.eye(4, 3)[cells[:, 0]] * (1 + cells[:, 1:])
    result = measure(values, cells, ["product", "gain"], normalize=True)
    assert_allclose(result.share[0], [1, 0, 0], atol=1e-9)
