"""Forward passes that call functions, stop gradients, draw noise or keep a state."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch
import xarray as xr
from neurons import BRIEF, seeded, small_cnn
from torch import nn
from torch.nn import functional as F
from torchvision.models import detection

import repscope as rs


class Then(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class LeNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2, self.fc = nn.Conv2d(1, 4, 5), nn.Conv2d(4, 4, 3), nn.Linear(4, 3)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.conv1(x), inplace=True), 2)
        return self.fc(F.dropout(F.max_pool2d(self.conv2(x).relu(), 2).mean((2, 3)), 0.5))


def test_functional_activations_and_poolings_are_layers():
    net, x = seeded(LeNet), torch.randn(2, 1, 28, 28)
    model = rs.Model(net, (1, 28, 28))
    assert model.stages() == ["F_relu#1", "F_max_pool2d#1", "F_relu#2", "F_max_pool2d#2"]
    found = model.responses(x, ["conv1", "F_relu#1", "F_max_pool2d#1"])
    before = net.conv1(x).detach()
    torch.testing.assert_close(
        list(found.values()), [before, before.relu(), F.max_pool2d(before.relu(), 2)]
    )
    assert rs.optimal(model, "F_max_pool2d#1", [0], effort=BRIEF).window.data[0, 2] == 6
    assert not [x for x in rs.Model(small_cnn(), (3, 8, 8)).layers().index if "F_" in x]


@pytest.mark.parametrize(
    ("name", "options", "layer"),
    [
        ("hiera_tiny_224", {"embed_dim": 8, "stages": (1, 1, 2, 1)}, "blocks.1"),
        (
            "nest_tiny",
            {},
            "levels.0.transformer_encoder.0",
        ),
    ],
)
def test_tokens_that_are_not_in_row_order_lie_where_they_look(name, options, layer):
    model = rs.Model(
        seeded(
            lambda: timm.create_model(name, img_size=(64, 64) if "hiera" in name else 64, **options)
        ),
        (3, 64, 64),
    )
    found, inputs = model.layer(layer), torch.randn(4, 3, 64, 64, requires_grad=True)
    maps, side = found.by_position(model.responses(inputs, layer)[layer]), found.grid[0]
    for row, column in ((side // 2, side // 2), (1, side - 2)):
        own = maps[:, row * side + column]
        (slope,) = torch.autograd.grad(own.square().sum(), inputs, retain_graph=True)
        power = F.avg_pool2d(slope.square().sum((0, 1))[None], 64 // side)
        assert divmod(int(power.argmax()), side) == (row, column)
        read = rs.activations(model, inputs.detach(), layer, position=(row, column))
        np.testing.assert_allclose(read, own.detach(), atol=1e-4)


def test_a_detectors_layers_end_before_its_detections():
    sizes = {"min_size": 64, "max_size": 64, "num_classes": 3, "weights_backbone": None}
    net = seeded(lambda: detection.fasterrcnn_mobilenet_v3_large_320_fpn(**sizes))
    model = rs.Model(net, (3, 64, 64), 0, 1)
    assert len(model.stages()) >= 3 and not any("roi" in x for x in model.layers().index)
    assert rs.factors(model, rs.stimuli.colors(2), model.stages()).sizes["layer"] >= 3
    with pytest.raises(rs.RepscopeError, match="Name a layer"):
        rs.optimal(model)


def stopped(context):
    def run(part, x):
        with context():
            return part(x)

    return run


STOPS = {
    "no_grad": stopped(torch.no_grad),
    "inference_mode": lambda part, x: stopped(torch.inference_mode)(part, x).clone(),
    "detach": lambda part, x: part(x).detach(),
    "data": lambda part, x: part(x.data),
}


@pytest.mark.parametrize("batch_size", [None, 2])
@pytest.mark.parametrize("stop", STOPS)
def test_a_frozen_branch_counts_in_the_optimum(stop, batch_size):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.frozen, self.adapter = nn.Conv2d(3, 2, 5), nn.Conv2d(3, 2, 5)

        def forward(self, x):
            return STOPS[stop](self.frozen, x) + 0.2 * self.adapter(x)

    net = seeded(Net)
    result = rs.optimal(
        rs.Model(net, (3, 9, 9), batch_size=batch_size), units=[0], energy=1.0, effort="quick"
    )
    best = (net.frozen.weight[0] + 0.2 * net.adapter.weight[0]).norm().item()
    assert (result.response - result.baseline).item() == pytest.approx(best, 1e-3)


def test_a_straight_through_step_keeps_its_slope():
    rounded = Then(lambda x: x + (x.mul(20).round() / 20 - x).detach())
    net = seeded(lambda: nn.Sequential(nn.Conv2d(3, 1, 5, bias=False), rounded))
    result = rs.optimal(rs.Model(net, (3, 5, 5)), energy=5.0, effort="quick")
    assert result.response.item() == pytest.approx(5 * net[0].weight.norm().item(), abs=0.06)


NOISES = {
    "added": lambda x: x + 0.1 * torch.randn_like(x),
    "far from zero": lambda x: x + 0.1 * torch.randn_like(x) + 300,
    "in one unit": lambda x: (
        1e3 * x * (torch.arange(4) > 0)[:, None, None] + x + torch.randn_like(x) / 50
    ),
    "from NumPy": lambda x: x + torch.tensor(np.random.normal(0, 0.1, x.shape)).float(),  # noqa: NPY002
}


@pytest.mark.parametrize("noise", NOISES)
def test_a_noisy_linear_unit_is_linear_on_average(noise):
    net = seeded(lambda: nn.Sequential(nn.Conv2d(3, 4, 3), Then(NOISES[noise])))
    model, before = rs.Model(net, (3, 8, 8)), torch.get_rng_state()
    assert model.is_averaged(model.layer()) and not model.is_averaged(model.layer("0"))
    result = rs.tuning(model, units=[0], energy=4.0, effort="quick")
    assert (
        result.status == "ok" and abs(result.selectivity) < 0.03 and abs(result.invariance) < 0.03
    )
    assert (result.response - result.baseline).item() == pytest.approx(
        4 * net[0].weight[0].norm().item(), 0.01
    )
    assert torch.equal(before, torch.get_rng_state())
    assert model.fingerprint == rs.Model(net, (3, 8, 8)).fingerprint


def test_the_optimum_of_poisson_like_noise_holds_for_fresh_draws():
    spiking = Then(lambda x: (x + torch.randn_like(x) * (x.relu() + 1e-4).sqrt()).relu())
    net = seeded(lambda: nn.Sequential(nn.Conv2d(1, 6, 3), spiking, nn.Conv2d(6, 1, 4)))

    def truth(repeats):
        result = rs.optimal(rs.Model(net, (1, 6, 6), repeats=repeats), energy=20.0, effort="quick")
        fresh = net(torch.tensor(result.optimal.data).expand(4000, -1, -1, -1)).mean().item()
        assert result.response.item() == pytest.approx(fresh, abs=0.3)
        return fresh - result.baseline.item()

    assert truth(32) > 0.9 * truth(500)


def test_a_layer_with_a_state_is_refused_and_costs_a_profile_only_itself(tmp_path):
    class Adapting(nn.Module):
        gain = 1.0

        def forward(self, x):
            self.gain *= 0.9999
            return x * self.gain

    steps = (nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 4, 3, 2), Adapting())
    model = rs.Model(seeded(lambda: nn.Sequential(*steps)), (3, 9, 9), 0.5, 0.25)
    with pytest.raises(rs.RepscopeError, match="keeps a state"):
        rs.optimal(model, "3")
    found = rs.profile(
        model, tmp_path, effort=BRIEF, unit_count=1, references=1, design=rs.stimuli.colors(2)
    )
    assert [result.layer.item() for result in found] == ["1"] and "keeps a state" in repr(found)


def test_a_noisy_black_box_is_the_same_model_each_time():
    def made(scale):
        rng, weights = np.random.default_rng(), np.full(4, scale)
        return rs.Model(lambda x: 1e3 + rng.poisson(np.exp(x @ weights)) / 9, 4, gradients=False)

    assert made(0.1).fingerprint == made(0.1).fingerprint != made(0.2).fingerprint


def test_threads_can_share_a_model():
    model = rs.Model(small_cnn(), (3, 16, 16), batch_size=4)
    batches = list(torch.randn(8, 200, 3, 16, 16))

    def respond(batch):
        return model.responses(batch, "4")["4"]

    with ThreadPoolExecutor(4) as pool:
        torch.testing.assert_close(list(pool.map(respond, batches)), list(map(respond, batches)))


def test_the_callers_settings_change_nothing_and_are_put_back():
    net = small_cnn()

    def results():
        model = rs.Model(net, (3, 16, 16), 0.5, 0.25)
        tuned, design = rs.tuning(model, "4", [0], effort=BRIEF), rs.stimuli.squares(2, size=16)
        shown = (noun(model, design, "4") for noun in (rs.factors, rs.decode))
        return [tuned, rs.evaluate(tuned, model), rs.survey(model, "4", design), *shown]

    expected, cudnn = results(), torch.backends.cudnn
    try:
        torch.set_default_dtype(torch.float64)
        torch.set_float32_matmul_precision("medium")
        cudnn.benchmark = True
        found = results()
        assert torch.get_default_dtype() == torch.float64 and cudnn.benchmark
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_float32_matmul_precision("highest")
        cudnn.benchmark = False
    for ours, theirs in zip(found, expected, strict=True):
        xr.testing.assert_identical(ours, theirs)


class Overwrites(nn.Module):
    """As in VOneNet, part of a map is rectified in place, after another part has been squared."""

    def __init__(self, in_place):
        super().__init__()
        torch.manual_seed(0)
        self.filters, self.simple = nn.Conv2d(1, 2, 5), nn.ReLU(in_place)

    def forward(self, x):
        maps = self.filters(x)
        energy = maps[:, 1:] ** 2
        return torch.cat([self.simple(maps[:, :1]), energy], 1)


def test_values_that_a_pass_writes_over_keep_their_gradient():
    models = (rs.Model(Overwrites(in_place), (1, 5, 5)) for in_place in (True, False))
    found, expected = (rs.optimal(model, energy=3, effort="quick") for model in models)
    np.testing.assert_allclose(found.response, expected.response, 1e-3)
