"""Eight bits, thinned read-outs and shrinking batches, each against the plain module."""

import numpy as np
import pytest
import torch
from neurons import BRIEF, gradient_of, seeded, small_cnn
from torch import nn
from torch.nn import functional as F

import repscope as rs
from repscope.models import devices
from repscope.models.evaluator import Evaluator
from repscope.models.fast import computations
from repscope.models.fast.program import Program
from repscope.models.forward import Forward

needs_bytes = pytest.mark.skipif(
    not devices.gains_from_bytes(torch.device("cpu")), reason="this processor has no VNNI"
)


class Block(nn.Module):
    def __init__(self, channels, stride):
        super().__init__()
        self.first = nn.Conv2d(channels, 16, 3, stride, 1)
        self.second = nn.Conv2d(16, 16, 3, 1, 1)
        is_same = (channels, stride) == (16, 1)
        self.skip = nn.Identity() if is_same else nn.Conv2d(channels, 16, 1, stride)

    def forward(self, x):
        return (self.second(self.first(x).relu()) + self.skip(x)).relu()


def random_trunk(seed):
    rng = np.random.default_rng(seed)
    size, stride = rng.choice([3, 4, 5, 7]).item(), rng.choice([1, 2, 3]).item()
    pool = [nn.MaxPool2d(3, 2, 1), nn.MaxPool2d(2), nn.MaxPool2d(3, 2, ceil_mode=True)][seed % 3]
    blocks = [Block(8, rng.choice([1, 2]).item()), Block(16, 1)]
    stem = [nn.Conv2d(3, 8, (size, 3), stride, rng.integers(2).item()), nn.ReLU()]
    return nn.Sequential(*stem, *([pool, *blocks] if seed % 2 else [*blocks, pool]))


def relative_error(found, expected):
    return ((found - expected).flatten(1).norm(dim=1) / expected.flatten(1).norm(dim=1)).median()


@needs_bytes
@pytest.mark.parametrize("seed", range(12))
def test_eight_bits_follow_the_module_at_any_place_and_scale(seed, monkeypatch):
    monkeypatch.setattr(computations, "WORTH_BYTES", 0)
    module = seeded(lambda: random_trunk(seed))
    model = rs.Model(module, (3, 47, 40))
    rows, columns = model.layer().grid
    place = [(0, 0), (rows // 2, columns // 2), (rows - 1, 0), (0, columns - 1)][seed % 4]
    evaluator = Evaluator(model, None, place)
    assert evaluator.precisions[-1] == "int8"
    frames = torch.randn(15, 3, 47, 40, generator=torch.Generator().manual_seed(seed))
    frames = (frames * torch.tensor([1, 30, 1000] * 5).view(15, 1, 1, 1)).requires_grad_()
    expected = module(frames)[:, :, *place]
    (slope,) = torch.autograd.grad(expected.sum(), frames)
    window = evaluator.field()
    stimuli = window.of(frames.detach())
    assert relative_error(evaluator.responses(stimuli, window, "int8"), expected) < 0.04
    gradient = gradient_of(evaluator, stimuli, window, precision="int8")
    assert relative_error(gradient, window.of(slope)) < 0.2  # a few kinks are crossed
    alone = gradient_of(evaluator, stimuli[:1], window, precision="int8")
    assert torch.equal(alone, gradient[:1])


@needs_bytes
def test_a_search_in_eight_bits_reaches_the_exact_search(monkeypatch):
    model = rs.Model(seeded(lambda: random_trunk(1)), (3, 32, 32))
    exact = rs.optimal(model, effort="quick")
    monkeypatch.setattr(computations, "WORTH_BYTES", 0)
    rough = rs.optimal(model, effort="quick")
    assert (rough.precision, exact.precision) == ("int8", "float32")
    assert (rough.response / exact.response).median() > 0.99


class Neurons(nn.Module):
    """Each of many neurons reads a core's maps at its own place."""

    def __init__(self, shared):
        super().__init__()
        self.core, self.shared = nn.Conv2d(1, 12, 9), shared
        self.places = nn.Parameter(1.6 * torch.rand(1, 900, 1, 2) - 0.8)
        self.weights = nn.Parameter(torch.randn(12, 900))

    def forward(self, x):
        grid = self.places.expand(len(x), -1, -1, -1)
        read = F.grid_sample(F.elu(self.core(x)), grid, align_corners=True)[..., 0]
        drive = (read * self.weights).sum(1)
        return drive.softmax(1) if self.shared else F.elu(drive) + 1


@pytest.mark.parametrize("shared", [False, True], ids=["separate", "softmax"])
def test_only_the_searched_neurons_are_computed_if_they_are_separate(shared):
    module = seeded(lambda: Neurons(shared))
    model = rs.Model(module, (1, 36, 64))
    whole = Evaluator(model)
    focused = whole.focused(torch.tensor([5, 700]))
    assert (focused is whole) == shared
    frames = torch.randn(2, 1, 36, 64, requires_grad=True)
    (slope,) = torch.autograd.grad(module(frames)[:, 700].sum(), frames)
    gradient = gradient_of(focused, frames, model.mapping.window, 700)
    assert relative_error(gradient, slope) < 1e-4
    found = focused.responses(frames, model.mapping.window)
    torch.testing.assert_close(found[:, [5, 700]], module(frames)[:, [5, 700]])


class Joined(nn.Module):
    """A network for each pair of neurons, or for each one, or only a head on one core."""

    def __init__(self, kind):
        super().__init__()
        self.kind, self.gains = kind, nn.Parameter(torch.rand(6) + 1)
        self.core = small_cnn()[:4] if kind == "shared" else nn.Identity()
        self.parts = nn.ModuleList(self.part(kind) for _ in range(6 if kind == "stack" else 3))

    def part(self, kind):
        body = [] if kind == "shared" else small_cnn()[:4]
        return nn.Sequential(*body, nn.Flatten(), nn.LazyLinear(1 if kind == "stack" else 2))

    def forward(self, x):
        x = self.core(x)
        outputs = [part(x) for part in self.parts]
        if self.kind == "stack":
            return torch.stack([each[:, 0] for each in outputs], 1) * self.gains
        return F.softplus(torch.cat(outputs, 1)) * self.gains


@pytest.mark.parametrize(
    ("kind", "branch"), [("cat", range(2, 4)), ("stack", range(3, 4)), ("shared", None)]
)
def test_only_a_neurons_own_network_is_computed(kind, branch, monkeypatch):
    module = seeded(lambda: Joined(kind))
    frames = torch.randn(2, 3, 16, 16, requires_grad=True)
    (slope,) = torch.autograd.grad(module(frames)[:, 3].sum(), frames)
    model = rs.Model(module, (3, 16, 16))
    together = rs.optimal(model, effort=BRIEF)
    monkeypatch.setattr("repscope.models.evaluator.WORTH_BRANCHING", 0)
    whole = Evaluator(model)
    focused = whole.focused(torch.tensor([3]))
    assert whole.branch(3) == branch
    assert focused.multiplications * 6 == whole.multiplications * len(branch or range(6))
    assert relative_error(gradient_of(focused, frames, model.mapping.window, 3), slope) < 1e-4
    np.testing.assert_allclose(rs.optimal(model, effort=BRIEF).response, together.response, 1e-2)


def short_of_memory(monkeypatch, rows):
    """Make every program fail on more than so many rows, once it has been checked."""
    run = Program.__call__

    def limited(self, batch, softness=0.0):
        if len(batch) > rows:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return run(self, batch, softness)

    monkeypatch.setattr(Program, "__call__", limited)


def test_running_out_of_memory_shrinks_the_batch(monkeypatch):
    model = rs.Model(small_cnn(), (3, 16, 16))
    roomy = rs.optimal(model, "4", effort=BRIEF)
    inputs = model.mapping.probes(11)
    short_of_memory(monkeypatch, 3)
    np.testing.assert_allclose(rs.optimal(model, "4", effort=BRIEF).response, roomy.response, 1e-2)
    forward = Forward(model, [model.layer("4")])
    torch.testing.assert_close(forward(inputs)[0], model.responses(inputs, "4")["4"])
    assert forward.batch_size <= 3
    short_of_memory(monkeypatch, 0)
    with pytest.raises(rs.RepscopeError, match="Even one input does not fit"):
        forward(inputs)


@pytest.mark.parametrize(
    ("limit", "bytes_", "bfloat16"),
    [("AVX2", False, False), ("avx512_core_vnni", True, False), ("AVX512_CORE_BF16", True, True)],
)
def test_instructions_that_onednn_may_not_use_are_not_counted_on(
    monkeypatch, limit, bytes_, bfloat16
):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_vnni": True})
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", limit)
    assert devices.gains_from_bytes(torch.device("cpu")) == bytes_
    assert devices.gains_from_bfloat16(torch.device("cpu")) == bfloat16
