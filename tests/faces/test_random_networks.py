import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch.nn import functional as F

import repscope as rs
from repscope.models.evaluator import Evaluator
from repscope.models.loading.random_networks import FAMILIES, LocalNorm, LpPool


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("order", [1, 2, 3, 10])
@pytest.mark.parametrize(("size", "stride"), [(3, 1), (5, 2), (3, 4), (12, 1)])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_pooling_matches_double_precision_at_any_scale(order, size, stride, scale):
    x = (scale * (noise(2, 3, 12, 12).abs() + 0.01)).requires_grad_()
    exact = x.detach().double().requires_grad_()
    ours, theirs = LpPool(size, order, stride)(x), F.lp_pool2d(exact, order, size, stride)
    mix = noise(*ours.shape)
    ours.backward(mix), theirs.backward(mix.double())
    np.testing.assert_allclose(ours.detach(), theirs.detach(), rtol=1e-5)
    np.testing.assert_allclose(x.grad, exact.grad, atol=1e-4)


@pytest.mark.parametrize("order", [2, 10])
def test_silent_windows_give_zero_and_a_finite_gradient(order):
    x = noise(2, 2, 12, 12).relu()
    x[0], x[1, :, :6] = 0, 0
    pooled = LpPool(3, order)(x.requires_grad_())
    pooled.sum().backward()
    assert not pooled[0].any() and not pooled[1, :, :4].any()
    assert x.grad.isfinite().all()


@pytest.mark.parametrize("kind", ["subtractive", "divisive", "both"])
def test_local_normalisation_matches_its_definition(kind):
    x = noise(1, 4, 8, 8) + 1
    around = sliding_window_view(x[0].numpy(), (4, 3, 3))[0].reshape(6, 6, -1)
    mean = 0 if kind == "divisive" else around.mean(-1)
    length = np.linalg.norm(around - np.expand_dims(mean, -1), axis=-1).clip(6)
    expected = (x[0, :, 1:-1, 1:-1].numpy() - mean) / (1 if kind == "subtractive" else length)
    np.testing.assert_allclose(LocalNorm(3, kind, threshold=6)(x)[0], expected, atol=1e-5)


@pytest.mark.parametrize(("family", "field"), [("shallow", 11), ("deep", 21)])
def test_the_papers_networks_have_its_fields_and_filters(family, field):
    for seed in range(12):
        network = FAMILIES[family].draw(seed)
        assert network(noise(1, 1, field, field)).shape == (1, 32, 1, 1)
        for weights in network.parameters():
            np.testing.assert_allclose(weights.detach().flatten(1).mean(1), 0, atol=1e-7)
            np.testing.assert_allclose(weights.detach().flatten(1).norm(dim=1), 1, rtol=1e-5)


def test_a_name_always_gives_the_same_network():
    a, b, other = (rs.load(f"random:deep:{seed}") for seed in (7, 7, 8))
    assert a.fingerprint == b.fingerprint != other.fingerprint
    assert a.layers().loc["output", "receptive_field"] == (21, 21)


def test_the_wider_family_gets_the_cone():
    family = rs.Family([[4], [4], [4]], sizes=[3], strides=[1, 2], input_norm=["both"],
                       level_norm=["subtractive", "divisive"])  # fmt: skip
    model = rs.Model(family.draw(1), (1, 90, 90))
    evaluator = Evaluator(model)
    inputs, window = noise(3, 1, 90, 90), evaluator.field()
    plain = model.responses(inputs)["output"]
    middle = plain.shape[-1] // 2
    assert evaluator.method == "cone"
    found = evaluator.responses(window.of(inputs), window)
    np.testing.assert_allclose(found, plain[:, :, middle, middle], atol=1e-5)


def test_shallow_units_have_no_selectivity():
    result = rs.tuning(rs.load("random:shallow:3"), units=[0, 1, 2], keep="optimal")
    assert result.attrs["evaluator"] == "cone"
    np.testing.assert_allclose(result["selectivity"], 0, atol=0.01)


@pytest.mark.parametrize(
    ("name", "message"),
    [("random:wide:1", "shallow, deep"), ("random:deep", "seed"), ("random:deep:-1", "seed")],
)
def test_a_wrong_name_is_explained(name, message):
    with pytest.raises(rs.RepscopeError, match=message):
        rs.load(name)


def test_an_invariant_path_leaves_a_plateau():
    """Near its optimum, the larger of two pixels is linear. Far from it, the other takes over."""
    model = rs.Model(lambda x: x[:, :2].amax(1, keepdim=True), 400)
    angles = np.pi * np.array([0.3, 0.4])
    result = rs.tuning(model, angles=angles, effort="quick")
    np.testing.assert_allclose(result["invariance_curve"][0], np.sin(angles), atol=0.01)
