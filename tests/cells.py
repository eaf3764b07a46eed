"""Simulated neurons of a flat output, each at its own place in a grey image."""

import numpy as np
import torch
from torch import nn

import repscope as rs

SHAPE = (1, 20, 30)
KINDS = ("simple", "complex", "normalised simple", "normalised complex")


class Bank(nn.Module):
    """Gabor cells that see a square and nothing else, scaled by a side input."""

    def __init__(self, count=8):
        super().__init__()
        rng = np.random.default_rng(0)
        self.windows, pairs, pools = [], [], []
        for _ in range(count):
            side = int(rng.choice([7, 9]))
            top, left = (int(rng.integers(size - side + 1)) for size in SHAPE[1:])
            y, x = np.mgrid[:side, :side] - side // 2
            angle = rng.uniform(0, np.pi)
            wave = np.exp(1.3j * (x * np.cos(angle) + y * np.sin(angle)) - (x**2 + y**2) / 12)
            pair, pool = np.zeros((2, *SHAPE[1:])), np.zeros(SHAPE[1:])
            square = np.s_[..., top : top + side, left : left + side]
            pair[square] = [part / np.linalg.norm(part) for part in (wave.real, wave.imag)]
            pool[square] = 1
            self.windows.append([top, left, side, side])
            pairs.append(pair)
            pools.append(pool)
        self.kinds = [KINDS[number % 4] for number in range(count)]
        self.register_buffer("pairs", torch.tensor(np.array(pairs)).float())
        self.register_buffer("pools", torch.tensor(np.array(pools)).float())
        self.register_buffer("is_complex", torch.tensor(["complex" in k for k in self.kinds]))
        self.register_buffer("divides", torch.tensor(["normalised" in k for k in self.kinds]))

    def forward(self, x, arousal=1.0):
        even, odd = torch.einsum("nyx,upyx->pnu", x[:, 0], self.pairs)
        drive = torch.where(self.is_complex, (even**2 + odd**2 + 1e-12).sqrt(), even.relu())
        contrast = torch.einsum("nyx,uyx->nu", x[:, 0] ** 2, self.pools)
        return arousal * drive / (1 + self.divides * contrast).sqrt()


def bank(count=8, **options):
    """The module, and its model."""
    module = Bank(count)
    return module, rs.Model(module, SHAPE, **{"value_range": (-1, 1)} | options)


def spot(row, column, sigma):
    """A Gaussian mask."""
    y, x = np.mgrid[: SHAPE[1], : SHAPE[2]]
    return np.exp(-((y - row) ** 2 + (x - column) ** 2) / (2 * sigma**2))
