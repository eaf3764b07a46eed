"""Modules as people hand them over: wrapped, compiled, rounded, inflexible or broken."""

import pickle
import warnings
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from neurons import seeded, small_cnn
from torch import nn
from torch.jit._script import script
from torch.jit._trace import trace

import repscope as rs

SHAPE = (3, 8, 8)
EFFORT = rs.Effort(steps=12)
INPUTS = torch.randn(5, *SHAPE, generator=torch.Generator().manual_seed(2))
ANALYSES = {
    "optimal": lambda m: rs.optimal(m, units=[1], energy=5, effort=EFFORT).response,
    "tuning": lambda m: rs.tuning(m, units=[1], energy=5, angles=[1], effort=EFFORT).selectivity,
    "population": lambda m: rs.population(m, None, 1, angles=[1], effort=EFFORT).selectivity,
    "factors": lambda m: rs.factors(m, rs.stimuli.squares(2, size=8)).share,
}


def check(model, module, method="graph"):
    """The model's responses, and the response that it reports for an optimum, are the module's."""
    assert torch.allclose(model.responses(INPUTS)["output"], module(INPUTS), atol=1e-6)
    result = rs.optimal(model, units=[1], energy=5, effort=EFFORT)
    expected = module(torch.tensor(result.optimal.data))[0, 1].item()
    assert result.status.item() == "ok" and result.evaluator == method
    assert result.response.item() == pytest.approx(expected, rel=1e-4)


def quietly(function):
    def call(*arguments):
        with warnings.catch_warnings(action="ignore"):  # TorchScript is deprecated
            return function(*arguments)

    return call


def in_part(wrap):
    return lambda module: nn.Sequential(wrap(module[:4]), module[4:])


def compiled_in_place(module):
    module.compile()
    return module


WRAPPERS = {
    "parallel": nn.DataParallel,
    "parallel part": in_part(nn.DataParallel),
    "compiled": torch.compile,
    "compiled part": in_part(torch.compile),
    "compiled in place": compiled_in_place,
    "compiled function": lambda module: torch.compile(lambda x: module(x)),
    "scripted": script,
    "scripted part": in_part(script),
    "traced": lambda module: trace(module, INPUTS[:1]),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_wrapped_modules(name):
    model = rs.Model(quietly(WRAPPERS[name])(small_cnn()), SHAPE)
    check(model, small_cnn())
    if name != "compiled function":
        assert pickle.loads(pickle.dumps(model)).fingerprint == model.fingerprint
    assert not any("_orig_mod" in layer for layer in model.layers().index)


def test_a_torchscript_file(tmp_path):
    quietly(lambda: script(small_cnn().train()).save(tmp_path / "net.pt"))()
    model = rs.load(str(tmp_path / "net.pt"), input_shape=SHAPE)
    check(model, small_cnn())
    torch.save(small_cnn().state_dict(), tmp_path / "state.pt")
    with pytest.raises(rs.RepscopeError, match="name the architecture"):
        rs.load(str(tmp_path / "state.pt"), input_shape=SHAPE)


class Gain(nn.Module):
    def __init__(self, dtype):
        super().__init__()
        self.body, self.unregistered = small_cnn().to(dtype), torch.eye(8, dtype=dtype)

    def forward(self, x, mix):
        return self.body(x) @ self.unregistered @ mix


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_precisions_are_measured_in_float32(dtype):
    model = rs.Model(Gain(dtype), SHAPE, inputs={"mix": torch.eye(8, dtype=dtype)})
    check(model, small_cnn().to(dtype).float())


class Fixed(nn.Module):
    def __init__(self, finish):
        super().__init__()
        self.body, self.finish = small_cnn(), finish

    def forward(self, x):
        return self.finish(self.body(x))


@pytest.mark.parametrize(
    ("finish", "size"),
    [
        (lambda y: y.view(1, 8), 1),
        (lambda y: y.view(1, -1), 1),
        (lambda y: y[0], 1),
        (lambda y: y.view(2, 8), 2),
        (lambda y: y.view(8, 8).T, 8),
        (lambda y: y.view(4, -1) @ torch.eye(8), 4),
        (lambda y: y + torch.zeros(6, 8), 6),
    ],
)
def test_models_that_fix_their_batch_size(finish, size):
    model = rs.Model(Fixed(finish), SHAPE)
    assert model.network.batch_size == size
    check(model, small_cnn(), "module")
    maps = model.responses(INPUTS, "body.4")["body.4"]
    assert torch.allclose(maps, small_cnn()[:5](INPUTS), atol=1e-6)


def test_an_exported_program():
    exported = torch.export.export(small_cnn(), (INPUTS,)).module()
    check(rs.Model(exported, SHAPE), small_cnn(), "module")


def test_a_fixed_batch_that_mixes_its_inputs_is_refused():
    model = rs.Model(Fixed(lambda y: y.view(4, 8) - y.mean(0)), SHAPE, batch_size=4)
    with pytest.raises(rs.RepscopeError, match="rest of its batch"):
        model.responses(INPUTS)


@pytest.mark.parametrize("analysis", ANALYSES)
def test_every_analysis_ignores_the_callers_mode_and_a_fixed_batch(analysis):
    def run(mode=nullcontext, finish=lambda y: y):
        with mode():
            module = Gain(torch.float32)
            module.body = Fixed(finish)
            model = rs.Model(module, SHAPE, inputs={"mix": torch.eye(8)})
            return ANALYSES[analysis](model).data

    expected = run()
    assert np.isfinite(expected).all()
    assert np.array_equal(run(torch.no_grad), expected)
    assert np.array_equal(run(torch.inference_mode), expected)
    # The plain module's gradients are not softened, so its brief searches end a little elsewhere.
    assert run(finish=lambda y: y.view(4, 8)) == pytest.approx(expected, abs=0.05)


def test_a_readout_made_in_inference_mode():
    with torch.inference_mode():
        model = rs.Model(small_cnn(), SHAPE).with_readout("same", "output", torch.eye(8))
    assert rs.optimal(model, "same", [1], effort=EFFORT).status.item() == "ok"


@pytest.mark.parametrize("analysis", ANALYSES)
@pytest.mark.parametrize("spoil", [lambda y: y * torch.nan, lambda y: (-y - 1).log()])
def test_nan_is_named(analysis, spoil):
    with pytest.raises(rs.RepscopeError, match="NaN"):
        ANALYSES[analysis](rs.Model(Fixed(spoil), SHAPE))


def test_nan_in_a_later_layer_spoils_no_earlier_one():
    model = rs.Model(Fixed(lambda y: y * torch.nan), SHAPE)
    found = rs.optimal(model, "body", [1], energy=5, effort=EFFORT)
    expected = small_cnn()(torch.tensor(found.optimal.data))[0, 1].item()
    assert found.response.item() == pytest.approx(expected, rel=1e-4)


def test_pytorchs_own_transformer_is_replayed():
    block = seeded(lambda: nn.TransformerEncoderLayer(64, 2, 8, batch_first=True))
    module = nn.Sequential(nn.Flatten(2), block, nn.Flatten()).eval()
    check(rs.Model(module, SHAPE), module)


@pytest.mark.parametrize(
    ("rows", "filling", "method"),
    [
        (lambda y: 1, lambda y: 2, "graph"),
        (len, lambda y: 2, "module"),
        (len, lambda y: y[:, 3:5], "module"),
    ],
)
def test_a_mask_filled_in_by_slices_is_replayed_only_if_it_is_constant(rows, filling, method):
    def masked(y):
        mask = y.new_ones(rows(y), 8)
        mask[:, :2] = filling(y)
        return y * mask

    check(rs.Model(Fixed(masked), SHAPE), Fixed(masked), method)


def test_a_constant_made_in_the_forward_pass_is_replayed():
    module = Fixed(lambda y: y * torch.tensor([2.0] * 8))
    check(rs.Model(module, SHAPE), module)
