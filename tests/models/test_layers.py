import copy

import numpy as np
import pytest
import timm
import torch
from neurons import BRIEF, seeded, small_cnn
from torch import nn

import repscope as rs


def noise(*shape):
    return torch.randn(*shape, generator=torch.manual_seed(1))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.relu = nn.Conv2d(3, 3, 3, padding=1), nn.ReLU(inplace=True)

    def forward(self, x):
        return self.relu(self.relu(self.conv(x)) - self.relu(x + 1))


def test_a_layer_is_read_before_the_next_overwrites_it():
    module, x = seeded(Block), noise(2, 3, 8, 8)
    found = rs.Model(module, (3, 8, 8)).responses(x, ["conv", "output"])
    assert torch.equal(found["conv"], module.conv(x)) and found["conv"].min() < 0


def test_each_call_of_a_module_has_its_own_name():
    module, x = seeded(Block), noise(2, 3, 8, 8)
    model = rs.Model(module, (3, 8, 8))
    assert list(model.layers().index) == ["conv", "relu#1", "relu#2", "relu#3", "output"]
    assert torch.equal(model.responses(x, "relu#2")["relu#2"], (x + 1).relu())
    with pytest.raises(rs.RepscopeError, match="relu#1"):
        model.responses(x, ["relu"])


def test_tuples_dicts_and_sequence_first_tokens():
    class Attends(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.attention = nn.Conv2d(1, 6, 2, 2), nn.MultiheadAttention(6, 2)

        def forward(self, x):
            tokens = self.embed(x).flatten(2).permute(2, 0, 1)
            mixed = self.attention(tokens, tokens, tokens)[0]
            return {"label": "cat", "tokens": mixed, "pooled": mixed.mean(0)}

    module, x = seeded(Attends), noise(4, 1, 4, 6)
    model = rs.Model(module, (1, 4, 6))
    found = model.responses(x, ["attention", "output.pooled"])
    assert torch.allclose(found["attention"], module(x)["tokens"].permute(1, 2, 0), atol=1e-6)
    assert found["output.pooled"].shape == (4, 6)
    assert model.layers().loc["attention", "grid"] == (2, 3)


def test_channels_are_found_where_every_axis_has_the_same_size():
    class Last(nn.Module):
        def forward(self, x):
            return x.permute(0, 2, 3, 1).contiguous()

    module, x = (
        seeded(lambda: nn.Sequential(nn.Conv2d(3, 8, 1), Last(), nn.Tanh())),
        noise(2, 3, 8, 8),
    )
    found = rs.Model(module, (3, 8, 8)).responses(x, ["0", "2"])
    assert torch.allclose(found["2"], found["0"].tanh())
    overruled = rs.Model(module, (3, 8, 8), channel_axes={"2": 1}).responses(x, "2")["2"]
    assert torch.equal(overruled, module(x))


def test_class_and_register_tokens_are_not_patches():
    module = seeded(
        lambda: timm.models.VisionTransformer(
            (24, 40), 8, embed_dim=16, depth=6, num_heads=2, reg_tokens=4
        )
    )
    model = rs.Model(module, (3, 24, 40))
    assert model.layers().loc["blocks.0"].tolist() == [(16, 20), (3, 5), (24, 40)]
    assert model.stages() == ["blocks.0", "blocks.1", "blocks.2", "blocks.4", "blocks.5"]
    # Before attention, a patch's token sees that patch alone.
    centre = rs.optimal(model, "blocks.0.norm1", [3], effort=BRIEF)
    assert centre.window.data.tolist() == [[8, 16, 8, 8]]
    for position, token in (("cls", 0), ((2, 1), 5 + 11)):
        result = rs.optimal(model, "norm", [3], position=position, effort=BRIEF)
        expected = module.forward_features(torch.tensor(result.optimal.data))[0, token, 3]
        assert result.response.item() == pytest.approx(expected.item(), rel=1e-4)


def test_the_callers_module_is_untouched_and_measured_in_eval_mode():
    module = nn.Sequential(small_cnn(), nn.Dropout(0.5)).double().train()
    module[0][0].weight.grad = torch.ones_like(module[0][0].weight)
    before = copy.deepcopy(module.state_dict())
    first, second = (rs.optimal(rs.Model(module, (3, 8, 8)), effort=BRIEF) for _ in range(2))
    assert first.identical(second)
    assert all(part.training and not part._forward_hooks for part in module.modules())
    assert all(p.requires_grad and p.dtype == torch.float64 for p in module.parameters())
    assert all(torch.equal(value, before[name]) for name, value in module.state_dict().items())
    assert (module[0][0].weight.grad == 1).all() and module[0][4].weight.grad is None


def test_modules_called_by_a_function_are_measured_in_eval_mode_too():
    module = nn.Sequential(small_cnn(), nn.Dropout(0.5)).train()
    wrapped = rs.optimal(rs.Model(lambda x: module(x), (3, 8, 8)), effort=BRIEF)
    direct = rs.optimal(rs.Model(module, (3, 8, 8)), effort=BRIEF)
    assert wrapped.response.data == pytest.approx(direct.response.data, rel=1e-4)
    assert all(part.training for part in module.modules())
    assert torch.equal(module[0][1].running_var, small_cnn()[1].running_var)


def test_layers_that_depend_on_the_batch_are_refused():
    last = nn.BatchNorm2d(2, track_running_stats=False)
    module = seeded(lambda: nn.Sequential(nn.Conv2d(3, 2, 3), last))
    model = rs.Model(module, (3, 6, 6))
    assert rs.optimal(model, "0", effort=BRIEF).sizes["unit"] == 2
    with pytest.raises(rs.RepscopeError, match="responds differently"):
        rs.optimal(model, "1")
    with pytest.raises(rs.RepscopeError, match="responds differently"):
        rs.factors(model, rs.stimuli.colors(2))


@pytest.mark.parametrize("branches", [False, True], ids=["graph", "module"])
def test_a_pass_that_squeezes_takes_one_input(branches):
    convolution = seeded(lambda: nn.Conv2d(1, 3, 3))

    def squeezes(x):
        assert not branches or x.isfinite().all()
        return convolution(x).mean((2, 3), keepdim=True).squeeze().softmax(1)

    model = rs.Model(squeezes, (1, 5, 5))
    result = rs.tuning(model, units=[1], effort=BRIEF)
    assert model.responses(result.optimal.data)["output"][0, 1] == pytest.approx(
        result.response.item()
    )


def test_a_maximum_does_not_shrink_the_field():
    pooled = seeded(
        lambda: nn.Sequential(nn.Conv2d(1, 2, 3), nn.AdaptiveMaxPool2d(3), nn.Flatten())
    )
    model = rs.Model(pooled, (1, 50, 50))
    assert model.layers().loc["1", "receptive_field"] == (18, 18)
    windows = rs.optimal(model, units=[0, 5], effort=BRIEF).window.data.tolist()
    assert windows == [[0, 0, 18, 18], [16, 32, 18, 18]]


@pytest.mark.parametrize("shape", [(1, 9, 9), (4, 9, 9), (3, 7, 12), (3, 299, 299)])
def test_any_image_shape(shape):
    module = seeded(lambda: nn.Conv2d(shape[0], 2, (3, 5)))
    result = rs.optimal(rs.Model(module, shape), energy=1)
    weights = module.weight.detach()
    expected = weights / weights.flatten(1).norm(dim=1).view(2, 1, 1, 1)
    assert result.optimal.data == pytest.approx(expected, abs=1e-3)
    assert result.window.data[0].tolist() == [(shape[1] - 2) // 2, (shape[2] - 4) // 2, 3, 5]


@pytest.mark.parametrize("shape", [(7,), (4, 5), (2, 3, 4, 5)])
def test_inputs_that_are_not_images(shape):
    weights = noise(*shape)
    result = rs.optimal(rs.Model(lambda x: (x * weights).flatten(1).sum(1), shape), energy=1)
    assert result.optimal.data.reshape(shape) == pytest.approx(weights / weights.norm(), abs=1e-3)


def test_side_inputs_and_bound_methods():
    class Gain(nn.Module):
        def scaled(self, x, pupil):
            assert len(pupil) == len(x) and not self.training
            return x.flatten(1) * pupil

    model = rs.Model(Gain().scaled, (1, 2, 2), inputs={"pupil": torch.tensor([[3.0]])})
    assert model.responses(np.ones((5, 1, 2, 2)))["output"].tolist() == [[3.0] * 4] * 5


@pytest.mark.parametrize(
    ("name", "stages", "fields"),
    [
        ("resnet18", ["act1", "layer1", "layer2", "layer3", "layer4"], [7, 43, 99, 211, 224]),
        ("convnext_atto", [f"stages.{n}" for n in range(4)], [52, 152, 224, 224]),
    ],
)
def test_stages_and_receptive_fields(name, stages, fields):
    model = rs.load(name, pretrained=False)
    assert model.stages() == stages
    assert model.layers().loc[stages, "receptive_field"].tolist() == [(n, n) for n in fields]


def test_the_fingerprint_follows_weights_and_code():
    def fingerprint(module):
        return rs.Model(module, (3, 8, 8)).fingerprint

    nudged, rewired = small_cnn(), small_cnn()
    nudged[0].weight.data[0, 0, 0, 0] += 1e-6
    rewired[5] = nn.GELU()
    assert fingerprint(small_cnn()) == fingerprint(small_cnn())
    assert len({fingerprint(module) for module in (small_cnn(), nudged, rewired)}) == 3


def test_pictures_are_normalised():
    white = np.full((1, 5, 9, 3), 255, np.uint8)
    normalised = rs.Model(nn.Identity(), (3, 4, 4), mean=(0.5, 0.6, 0.0), std=0.25)
    assert normalised.inputs_from(white)[0, :, 0, 0].tolist() == pytest.approx([2, 1.6, 4])
    grey = rs.Model(nn.Identity(), (1, 4, 4), value_range=(-1, 3))
    assert grey.inputs_from(white).numpy() == pytest.approx(3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_shape": (1, 8, 8)}, r"failed on a batch of inputs of shape \(1, 8, 8\)"),
        ({"input_shape": (3, 0, 8)}, "input_shape"),
        ({"mean": 0.5}, "both mean and std"),
        ({"mean": (0, 0), "std": 1}, "each of 3 channels"),
        ({"device": "abacus"}, "abacus"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(rs.RepscopeError, match=message):
        rs.Model(small_cnn(), **{"input_shape": (3, 8, 8)} | options)


class Queries(nn.Module):
    """As in DETR, sixteen learned queries attend to a map, which has sixteen places too."""

    def __init__(self, is_fused):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 4, 2, 2), nn.Conv2d(4, 8, 2, 2)
        self.keys, self.decoder, self.head = nn.Linear(8, 8), nn.LayerNorm(8), nn.Linear(8, 3)
        self.queries, self.is_fused = nn.Parameter(torch.randn(1, 16, 8)), is_fused

    def forward(self, x):
        keys = self.keys(self.second(self.first(x)).flatten(2).mT)
        queries = self.queries.expand(len(x), -1, -1)
        if self.is_fused:
            read = nn.functional.scaled_dot_product_attention(queries, keys, keys)
        else:
            read = (queries @ keys.mT).softmax(-1) @ keys
        return self.head(self.decoder(queries + read))


@pytest.mark.parametrize("is_fused", [True, False])
def test_learned_queries_have_no_grid_and_are_no_stage(is_fused):
    model = rs.Model(Queries(is_fused), (3, 16, 16))
    grids = [model.layer(name).grid for name in ("keys", "decoder", "output")]
    assert grids == [(4, 4), (16,), (16,)]
    assert model.stages() == ["first", "keys"]


class Pyramid(nn.Module):
    """A detector's one head, run over the maps of each size."""

    def __init__(self):
        super().__init__()
        self.levels = nn.ModuleList(nn.Conv2d(3, 3, 3, 2, 1) for _ in range(3))
        self.head = nn.Conv2d(3, 2, 3, padding=1)

    def forward(self, x):
        maps = [x := level(x) for level in self.levels]
        return torch.cat([self.head(each).flatten(1) for each in maps], 1)


def test_stages_stop_before_a_detectors_head():
    assert rs.Model(Pyramid(), (3, 32, 32)).stages() == ["levels.0", "levels.1", "levels.2"]
