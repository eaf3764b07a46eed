"""Units whose answers are known in closed form, and small networks."""

import numpy as np
import torch
from torch import nn

import repscope as rs

SHAPE = (1, 6, 6)


def basis(size=36, seed=0):
    """Random orthonormal rows."""
    return np.linalg.qr(np.random.default_rng(seed).standard_normal((size, size)))[0].T


def known(function, gradients=True, shape=SHAPE):
    """A model of `function(c, xp)`, where c holds an input's coordinates in `basis`."""
    rows = basis(int(np.prod(shape))).astype(np.float32)
    if gradients:
        return rs.Model(lambda x: function(x.flatten(1) @ torch.tensor(rows).T, torch), shape)
    return rs.Model(lambda x: function(x.reshape(len(x), -1) @ rows.T, np), shape, gradients=False)


def without_gradient(x):
    return torch.from_numpy(x.detach().numpy())


def seeded(build):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        module = build()
        for part in module.modules():
            if isinstance(part, nn.BatchNorm2d) and part.track_running_stats:
                part.running_mean.normal_(0, 0.2)
                part.running_var.uniform_(0.5, 2)
                part.bias.data.normal_(0, 0.2)
        return module.eval()


def small_cnn():
    return seeded(
        lambda: nn.Sequential(
            *(nn.Conv2d(3, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(True), nn.MaxPool2d(2)),
            *(nn.Conv2d(6, 8, 3, padding=1), nn.ReLU(True), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        )
    )


def pasted(result, shape, variable="optimal", blank=0.0):
    """Each row's stimulus at its window in a blank input."""
    inputs = torch.zeros(len(result.window), *shape) + torch.as_tensor(blank)
    for frame, stimulus, window in zip(
        inputs, result[variable].data, result.window.data, strict=True
    ):
        top, left, height, width = window
        frame[:, top : top + height, left : left + width] = torch.tensor(
            stimulus[:, :height, :width]
        )
    return inputs


# For tests of plumbing, where the search need not converge.
BRIEF = rs.Effort(steps=24)


def gradient_of(evaluator, stimuli, window, units=slice(None), precision="float32"):
    """That of the sum of some units' responses."""
    stimuli = stimuli.detach().requires_grad_()
    return torch.autograd.grad(evaluator(stimuli, window, precision)[:, units].sum(), stimuli)[0]
