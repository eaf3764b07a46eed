"""`position="mean"` and `"cls"` read a layer as one vector."""

import numpy as np
import pytest
import timm
import xarray as xr
from neurons import seeded

import repscope as rs
from repscope.stimuli.pairs import Pairs

LAYER = "blocks.1"
IMAGES = np.random.default_rng(0).integers(256, size=(4, 3, 32, 32, 3), dtype=np.uint8)
DESIGN = rs.Design(
    {"style": range(4), "view": range(3)}, draw=lambda style, view: IMAGES[style, view]
)


@pytest.fixture(scope="module", params=["cls", "mean"])
def case(request):
    """A position, a transformer, and a model whose output is pooled by hand."""
    net = seeded(lambda: timm.create_model("test_vit", img_size=32))

    def pooled(x):
        tokens = net.blocks[:2](net._pos_embed(net.patch_embed(x)))
        return tokens[:, 0] if request.param == "cls" else tokens[:, 1:].mean(1)

    return request.param, *(rs.Model(each, (3, 32, 32), 0.5, 0.5) for each in (net, pooled))


@pytest.mark.parametrize("normalize", [False, True])
def test_factors_and_retrieval_are_those_of_the_pooled_vector(case, normalize):
    position, model, by_hand = case
    options = {"identity": "style", "normalize": normalize}
    found = rs.factors(model, DESIGN, LAYER, position=position, **options)
    expected = rs.factors(by_hand, DESIGN, **options)
    for name in ("share", "dimension", "retrieval", "features", "unit_share", "channel_share"):
        np.testing.assert_allclose(found[name].data, expected[name].data, atol=1e-3)
    assert not np.allclose(
        found.share, rs.factors(model, DESIGN, LAYER, **options).share, atol=1e-3
    )


def test_neighbors_are_those_of_the_pooled_vector(case):
    position, model, by_hand = case
    found = rs.neighbors(model, DESIGN, IMAGES[0] // 2, LAYER, position=position)
    expected = rs.neighbors(by_hand, DESIGN, IMAGES[0] // 2)
    xr.testing.assert_allclose(found.similarity.variable, expected.similarity.variable, atol=1e-4)
    with pytest.raises(rs.RepscopeError, match="cls"):
        rs.neighbors(model, DESIGN, IMAGES[0], LAYER, position=(0, 0))


def test_faces_are_matched_by_the_pooled_vector(case):
    position, model, by_hand = case
    members = np.array([[0, 1], [0, 3], [3, 4], [1, 5], [6, 7], [6, 9], [9, 10], [7, 11]])
    same, folds = np.arange(8) % 2 == 0, np.arange(8) // 4
    pairs = Pairs(IMAGES.reshape(12, 32, 32, 3), members, same, folds)
    found = rs.faces(model, pairs, LAYER, position=position)
    np.testing.assert_allclose(found.score, rs.faces(by_hand, pairs).score, atol=1e-3)
