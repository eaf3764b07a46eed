"""Winograd's convolution, against the direct one in float64."""

import numpy as np
import pytest
import torch
from neurons import seeded
from torch import nn
from torch.nn import functional as F

import repscope as rs
from repscope.factorial import precision
from repscope.models import devices
from repscope.models.fast import kernels, winograd
from repscope.models.forward import Forward


@pytest.fixture(autouse=True)
def for_any_size(monkeypatch):
    monkeypatch.setattr(devices, "gains_from_bfloat16", lambda _: False)
    monkeypatch.setattr(precision, "_REDUCE_VALUES", 0)
    for name in ("TILED_CHANNELS", "TILED_MULTIPLICATIONS", "TILES_FILLED", "CHANNELS_A_THREAD"):
        monkeypatch.setattr(kernels, name, 0)


def model_of(**options):
    module = seeded(lambda: nn.Sequential(nn.Conv2d(3, 6, 3, **options), nn.Tanh()))
    return rs.Model(module, (3, 12, 14), 0.5, 0.25, device="cpu")


def test_responses_at_any_size_and_padding(monkeypatch):
    monkeypatch.setattr(winograd, "TILES", 5)
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    for _ in range(60):
        count, inputs, outputs = rng.integers(1, [4, 20, 20]).tolist()
        size, padding = rng.integers(3, 15, 2).tolist(), rng.integers(4, size=2).tolist()
        x, weight = torch.randn(count, inputs, *size), torch.randn(outputs, inputs, 3, 3)
        bias = torch.randn(outputs) if rng.integers(2) else None
        found = winograd.Winograd(weight, bias, padding)(x)
        exact = F.conv2d(x.double(), weight.double(), None, 1, padding)
        exact = exact if bias is None else exact + bias[:, None, None]
        assert found.shape == exact.shape and (found - exact).norm() < 1e-5 * exact.norm()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"padding": "same"}, "winograd"),
        ({"padding": (0, 3)}, "winograd"),
        ({"padding": 1, "padding_mode": "reflect"}, "winograd"),
        *[(x, "float32") for x in ({"stride": 2}, {"dilation": 2}, {"groups": 3})],
    ],
)
def test_only_a_convolution_that_it_can_compute_is_tiled(options, expected):
    model = model_of(**options)
    fast, inputs = Forward(model, [model.layer()]).reduced(), torch.randn(3, 3, 12, 14)
    assert fast.precision == expected
    torch.testing.assert_close(
        fast(inputs)[0], model.responses(inputs)["output"], atol=2e-5, rtol=0
    )


def test_a_position_that_never_varies_takes_nothing_from_its_tile():
    def draw(style, gain):
        image = np.full((12, 14, 3), 0.7)
        image[3:5, 3:5] = np.random.default_rng(style).random((2, 2, 3)) * gain
        return image

    model = model_of(padding=1)
    design = rs.Design({"style": range(32), "gain": np.linspace(0.3, 1, 8)}, draw)
    for position, varies in (((1, 1), False), ((3, 3), True)):
        fast, exact = (
            rs.factors(model, design, position=position, precision=x) for x in ("auto", "float32")
        )
        assert fast.precision == "winograd" and (fast.unit_share.notnull() == varies).all()
        for name in ("share", "unit_share", "channel_share"):
            np.testing.assert_allclose(fast[name], exact[name], atol=1e-5)
    assert rs.activations(model, design, precision="auto").precision == "winograd"
    corner = rs.activations(model, design, position=(1, 1), precision="auto")
    assert not np.ptp(corner.data, axis=0).any()


def test_rounding_errors_drive_no_unit_in_a_survey():
    suppressed = nn.Conv2d(3, 2, 3, bias=False)
    nn.init.uniform_(suppressed.weight, -1, -0.5)
    images = torch.zeros(256, 3, 12, 14)
    images[:, :, 5, 5] = torch.linspace(0.5, 1, 256)[:, None]
    model = rs.Model(suppressed, (3, 12, 14), blank=0, device="cpu")
    found = rs.survey(model, images=images, transformations=[])
    assert found.precision == "winograd"
    assert not found.driven.any() and found.top_response.isnull().all()
