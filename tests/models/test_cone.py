"""The cone on randomly built networks, against the plain module's responses and gradients."""

import random

import pytest
import torch
from neurons import gradient_of, seeded
from torch import nn

import repscope as rs
from repscope.models.evaluator import Evaluator

WIDTH, SHAPE = 4, (4, 61, 58)
MODES = ("reflect", "replicate", "circular")


class Added(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Joined(nn.ModuleList):
    def forward(self, x):
        return torch.cat([branch(x) for branch in self], 1)


class Shuffled(nn.Sequential):
    """ShuffleNet's block: half of the channels pass by, and the halves are then interleaved."""

    def forward(self, x):
        kept, changed = x.chunk(2, 1)
        x = torch.cat([kept, super().forward(changed)], 1)
        n, _, height, width = x.shape
        return x.view(n, 2, -1, height, width).transpose(1, 2).reshape(n, -1, height, width)


def part(rng):
    def pair(*choices):
        return rng.choice(choices), rng.choice(choices)

    def same(inputs, outputs):
        size, dilation = rng.choice((1, 3, 5)), rng.choice((1, 2))
        return nn.Conv2d(inputs, outputs, size, 1, dilation * (size // 2), dilation)

    def convolution():
        shape = pair(1, 2, 3, 4), pair(1, 1, 2, 3), pair(0, 1, 2, 3), pair(1, 1, 2)
        return nn.Conv2d(WIDTH, WIDTH, *shape, rng.choice((1, 2, 4)), rng.random() < 0.5)

    size = rng.choice((2, 3))
    window = {"kernel_size": size, "stride": pair(1, 2), "padding": pair(0, 1)}
    window["ceil_mode"] = rng.random() < 0.5
    return rng.choice(
        [
            convolution,
            lambda: nn.Sequential(convolution(), nn.BatchNorm2d(WIDTH), nn.ReLU(inplace=True)),
            lambda: nn.MaxPool2d(**window, dilation=rng.choice((1, 1, 2))),
            lambda: nn.AvgPool2d(**window, count_include_pad=rng.random() < 0.5),
            lambda: nn.ConstantPad2d((*pair(0, 1, 2), *pair(-1, 0, 1)), rng.choice((0.0, 0.5))),
            lambda: nn.Conv2d(WIDTH, WIDTH, pair(2, 3), 2, 2, padding_mode=rng.choice(MODES)),
            lambda: Added(same(WIDTH, WIDTH), nn.SiLU()),
            lambda: Joined([same(WIDTH, 1), nn.Sequential(same(WIDTH, 3), nn.Tanh())]),
            lambda: Shuffled(same(WIDTH // 2, WIDTH // 2)),
        ]
    )()


@pytest.mark.parametrize("first_seed", range(0, 150, 50))
def test_the_cone_gives_the_modules_responses_and_gradients(first_seed):
    cones = 0
    for seed in range(first_seed, first_seed + 50):
        rng = random.Random(seed)
        module = seeded(lambda: nn.Sequential(*(part(rng) for _ in range(rng.randint(1, 3)))))  # noqa: B023
        model = rs.Model(module, SHAPE)
        # Edges are where padding goes wrong.
        row, column = (rng.choice((0, n - 1, rng.randrange(n))) for n in model.layer().grid)
        unit = rng.randrange(WIDTH)
        frames = torch.randn(3, *SHAPE, generator=torch.manual_seed(seed), requires_grad=True)
        expected = module(frames + 0)[:, unit, row, column]
        (slope,) = torch.autograd.grad(expected.sum(), frames)
        if not slope.any():
            continue
        evaluator = Evaluator(model, position=(row, column))
        assert evaluator.method != "module", (seed, module)
        cones += evaluator.method == "cone"
        window = evaluator.field(unit)
        stimuli = window.of(frames.detach())
        found = evaluator.responses(stimuli, window)[:, unit]
        assert torch.allclose(found, expected, atol=1e-4), (seed, module)
        gradient = gradient_of(evaluator, stimuli, window, unit)
        assert torch.allclose(gradient, window.of(slope), atol=1e-4), (seed, module)
        assert window.of(slope).count_nonzero() == slope.count_nonzero(), (seed, module)
    assert cones >= 25


def test_shuffled_channels_keep_the_fields_of_their_branches():
    module = nn.Sequential(*(Shuffled(nn.Conv2d(2, 2, size, padding=size // 2)) for size in (3, 5)))
    model = rs.Model(module, SHAPE)
    evaluator = Evaluator(model)
    assert evaluator.method == "cone"
    assert [evaluator.field(unit).size[1] for unit in range(4)] == [1, 7, 3, 7]
