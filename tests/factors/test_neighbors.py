"""`rs.neighbors`, against a whole matrix of similarities."""

import importlib

import numpy as np
import pytest
import xarray as xr
from factors import toys
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import repscope as rs


@pytest.fixture(scope="module")
def toy():
    return toys.network()


@pytest.mark.parametrize("metric", ["dot", "cosine"])
def test_blocks_give_the_same_neighbours_as_brute_force(toy, metric, monkeypatch):
    module, model = toy
    monkeypatch.setattr(importlib.import_module(rs.neighbors.__module__), "_BLOCK_VALUES", 400)
    monkeypatch.setattr("repscope.models.devices.CPU_BATCH_BYTES", 1)
    design, photos = toys.design(), np.random.default_rng(9).random((11, 12, 12, 3), np.float32)
    result = rs.neighbors(model, design, photos, "2", k=4, metric=metric)
    album = rs.Design({"i": range(11)}, lambda i: photos[i])
    a, b = (toys.responses(module, d, 3).reshape(len(d), -1).astype(float) for d in (album, design))
    if metric == "cosine":
        a, b = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (a, b))
    nearest = np.argsort(-a @ b.T, axis=1)[:, :4]
    assert_allclose(result.similarity, np.take_along_axis(a @ b.T, nearest, 1), rtol=1e-5)
    for k, (factor, labels) in enumerate(design.labels.items()):
        assert_array_equal(result[factor], np.array(labels)[design.cells()[nearest, k]])


def test_a_photograph_of_a_view_finds_that_view(toy, tmp_path):
    for style, shift in [(4, 1), (2, 0)]:
        pixels = np.rint(255 * toys.draw(style, shift)).astype(np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"{style}-{shift}.png")
    design = rs.Design({"rank": range(6), "x/y": range(3)}, lambda **at: toys.draw(*at.values()))
    result = rs.neighbors(toy[1], design, tmp_path, "0", k=99, metric="cosine")
    assert result.sizes["rank"] == 18
    first = rs.table(result).query("rank == 1")[["photo", "rank_level", "x_y"]]
    assert first.to_numpy().tolist() == [["2-0.png", "2", "0"], ["4-1.png", "4", "1"]]
    assert_array_equal(result.thumbnail[:, 0], result.thumbnail[:, 1])
    rs.save(result, tmp_path / "neighbors.nc")
    xr.testing.assert_identical(rs.open(tmp_path / "neighbors.nc"), result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "l2"}, "no metric"),
        ({"k": 0}, "1 or more"),
        ({"photos": []}, "no images"),
        ({"photos": np.zeros((2, 3, 9, 9))}, r"\(y, x, 3\)"),
        ({"photos": "nowhere"}, "no file or folder"),
    ],
)
def test_mistakes_are_named(toy, options, message):
    with pytest.raises(rs.RepscopeError, match=message):
        rs.neighbors(toy[1], toys.design(), **{"photos": np.zeros((1, 4, 4, 3))} | options)


@pytest.mark.parametrize("folders", [["."], ["cat", "dog"]])
def test_among_photographs_each_finds_itself_by_name(toy, tmp_path, folders):
    for n, pixels in enumerate(np.random.default_rng(0).integers(256, size=(6, 12, 12, 3))):
        (folder := tmp_path / folders[n % len(folders)]).mkdir(exist_ok=True)
        Image.fromarray(np.uint8(pixels)).save(folder / f"{n}.png")
    result = rs.neighbors(toy[1], tmp_path, tmp_path, "2", metric="cosine")
    assert list(result["image"].sel(rank=1).data) == list(result["photo"].data)
    assert len(rs.report.figure(result).axes) and len(rs.table(result)) == 30
    assert rs.neighbors(toy[1], tmp_path, tmp_path, "2", samples=4).attrs["views"] == 4
