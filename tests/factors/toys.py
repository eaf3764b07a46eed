"""A small network and designs for it."""

import numpy as np
import torch
from torch import nn

import repscope as rs


def network():
    torch.manual_seed(0)
    module = nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.ReLU(inplace=True), nn.Conv2d(4, 6, 3, stride=2), nn.Flatten(),
        nn.Linear(6 * 4 * 4, 5),
    )  # fmt: skip
    return module, rs.Model(module, (3, 12, 12), name="toy")


def draw(style, shift, light=1.0):
    texture = np.random.default_rng(style).random((12, 12, 3), np.float32)
    return np.roll(texture, shift, axis=1) * np.float32(light)


def design(**options):
    levels = {"shift": [0, 1, 2], "style": range(6), "light": [0.3, 0.6, 0.8, 1.0]}
    return rs.Design(levels, draw, **options)


def observed(images=50):
    """Styles and shifts with gaps and repeats."""
    cells = np.random.default_rng(0).integers((6, 4), size=(images, 2))
    levels = {"style": range(6), "shift": range(4)}
    return rs.Design.observed(levels, cells, lambda row: draw(*cells[row], 0.5 + row / images / 2))


def responses(module, design, depth):
    """The module's first layers on every image, without repscope."""
    images = np.stack([design.row(row) for row in range(len(design))])
    with torch.no_grad():
        return module[:depth](torch.from_numpy(images).permute(0, 3, 1, 2)).numpy()
