import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from neurons import BRIEF, gradient_of, pasted, seeded
from torch import nn

import repscope as rs
from repscope.models.evaluator import Evaluator
from repscope.models.forward import Forward


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Branches(nn.ModuleList):
    def forward(self, x):
        return torch.cat([branch(x) for branch in self], 1)


class Excite(nn.Module):
    def forward(self, x):
        return x * x.mean((2, 3), keepdim=True).sigmoid()


PARTS = [
    lambda: nn.Conv2d(4, 4, 3, padding=1),
    lambda: nn.Conv2d(4, 4, (3, 2), stride=2, padding=(1, 0)),
    lambda: nn.Conv2d(4, 4, 5, stride=(1, 2), padding=2, groups=4),
    lambda: nn.Conv2d(4, 4, 3, dilation=2, padding="same"),
    lambda: nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect"),
    lambda: nn.Conv2d(4, 4, 1, stride=3),
    lambda: nn.BatchNorm2d(4),
    lambda: nn.ReLU(),
    lambda: nn.Sequential(nn.Conv2d(4, 4, 2), nn.ReLU(inplace=True)),
    lambda: nn.GELU(),
    lambda: nn.MaxPool2d(3, 2, 1),
    lambda: nn.MaxPool2d(2, ceil_mode=True),
    lambda: nn.AvgPool2d(3, 1, 1),
    lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False),
    lambda: nn.ZeroPad2d((0, 1, 2, 0)),
    lambda: timm.layers.LayerNorm2d(4),
    lambda: Residual(nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU()),
    lambda: Branches([nn.Conv2d(4, 2, 1), nn.Conv2d(4, 2, 3, padding=1)]),
    lambda: nn.Upsample(scale_factor=2),
    Excite,
]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(PARTS), min_size=1, max_size=4), st.floats(0, 0.99), st.floats(0, 0.99)
)
def test_the_cone_equals_the_module_on_random_networks(parts, down, across):
    module = seeded(lambda: nn.Sequential(*(part() for part in parts)))
    model = rs.Model(module, (4, 55, 58))
    layer = model.layer()
    row, column = int(down * layer.grid[0]), int(across * layer.grid[1])
    evaluator = Evaluator(model, layer.name, (row, column))
    frames = torch.randn(3, 4, 55, 58, generator=torch.manual_seed(0), requires_grad=True)
    expected = module(frames + 0)[:, 1, row, column]
    (slope,) = torch.autograd.grad(expected.sum(), frames)
    if not slope.any():
        return
    assert evaluator.method != "module"
    window = evaluator.field(1)
    stimuli = window.of(frames.detach())
    assert torch.allclose(evaluator.responses(stimuli, window)[:, 1], expected, atol=1e-4)
    gradient = gradient_of(evaluator, stimuli, window, 1)
    assert torch.allclose(gradient, window.of(slope), atol=1e-3)


def test_each_branch_has_its_own_window():
    module = Branches([nn.Conv2d(3, 2, 1), nn.Conv2d(3, 2, 5, padding=2)])
    result = rs.optimal(rs.Model(module, (3, 11, 11)), units=[3, 0], effort=BRIEF)
    assert result.window.data.tolist() == [[3, 3, 5, 5], [5, 5, 1, 1]]


def branching(x):
    return x.flatten(1).tanh() if x.abs().max() < 50 else -x.flatten(1)


def writes_through_a_view(x):
    y = x * 2
    y[:, :, :2] *= -3
    return y.flatten(1)


class Surrogate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return (4 * x).round() / 4

    @staticmethod
    def backward(ctx, gradient):
        return gradient


@pytest.mark.parametrize(
    "function", [branching, writes_through_a_view, lambda x: Surrogate.apply(x).flatten(1)]
)
def test_the_plain_module_takes_over_where_a_replay_would_differ(function):
    result = rs.optimal(rs.Model(function, (1, 3, 3)), units=[1], energy=2)
    assert result.evaluator == "module" and result.status.item() == "ok"
    assert result.response.item() == pytest.approx(function(pasted(result, (1, 3, 3)))[0, 1].item())


@pytest.mark.parametrize(
    ("name", "options", "layer", "method"),
    [
        ("resnet10t", {}, "layer1", "cone"),
        ("convnext_atto", {}, "stages.0", "cone"),
        ("mobilenetv3_small_050", {}, "blocks.1", "graph"),
        ("test_vit", {"img_size": 64}, "blocks.2", "graph"),
        (
            "swin_tiny_patch4_window7_224",
            {
                "img_size": 64,
                "window_size": 4,
                "embed_dim": 24,
                "depths": (2, 2),
                "num_heads": (2, 2),
            },
            "layers.0",
            "graph",
        ),
    ],
)
def test_pasting_the_optimum_gives_the_response_in_the_untouched_module(
    name, options, layer, method
):
    module = seeded(lambda: timm.create_model(name, **options))
    model = rs.Model(module, (3, 64, 64), mean=0.5, std=0.25)
    result = rs.optimal(model, layer, [0, 5], energy=20, effort=BRIEF)
    assert result.evaluator == method

    seen = []
    module.get_submodule(layer).register_forward_hook(lambda m, i, out: seen.append(out.clone()))
    inputs = pasted(result, (3, 64, 64))
    module(inputs)
    if "vit" in name:
        maps = seen[0][:, 1:].unflatten(1, (4, 4)).permute(0, 3, 1, 2)
    else:
        maps = seen[0].permute(0, 3, 1, 2) if "swin" in name else seen[0]
    centre = maps[[0, 1], [0, 5], maps.shape[2] // 2, maps.shape[3] // 2].detach()
    assert centre == pytest.approx(result.response.data, rel=1e-4, abs=1e-6)

    fast = Forward(model, [model.layer(layer), model.layer()])(inputs)
    for own, plain in zip(fast, model.responses(inputs, [layer, "output"]).values(), strict=True):
        assert torch.allclose(own, plain, atol=1e-4 * plain.abs().max())
