"""What an optimiser needs of a function, and what a search needs of an optimiser."""

import zlib
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from repscope.search.sphere import Ring, Sphere


class Landscape(Protocol):
    """A family of functions on the unit sphere. Row i belongs to function `targets[i]`."""

    @property
    def batch_size(self) -> int: ...

    @property
    def has_rough(self) -> bool:
        """Whether rough gradients are less precise than exact ones."""

    @property
    def peaks_at_zero(self) -> bool:
        """Whether values are minus a distance, so that each says how far there is to climb."""

    def held(self, sphere: Sphere, targets: Tensor) -> Sphere:
        """The part of a sphere or ring that each row may visit."""

    def sample(self, points: Tensor, targets: Tensor) -> Tensor:
        """One evaluation of each point."""

    def value(self, points: Tensor, targets: Tensor) -> Tensor:
        """The same, or for a noisy function the mean of many fresh ones."""

    def gradient(self, points: Tensor, targets: Tensor, sign: int, rough: bool) -> Tensor:
        """The way up `sign` times the value, at any length.

        A climb to zero gets the gradient of -log(-value), which is longer as the top nears.
        """


class Optimiser(Protocol):
    @property
    def landscape(self) -> Landscape: ...

    def optimum(self, starts: Tensor, targets: Tensor) -> Tensor:
        """The best point for each target, from starts (target, start, size)."""

    def climb(self, starts: Tensor, targets: Tensor) -> Tensor:
        """Where one whole run from each start ends."""

    def polish(self, points: Tensor, targets: Tensor) -> Tensor:
        """The top of the peak that each point is on."""

    def on_ring(
        self, ring: Ring, directions: Tensor, targets: Tensor, sign: int, is_path: bool
    ) -> tuple[Tensor, Tensor]:
        """The directions of the highest (+1) or lowest (-1) values, and those values."""


@dataclass(frozen=True)
class Draws:
    """Random numbers that depend on the seed, the target and the purpose, and on nothing else."""

    seed: int

    def normal(self, purpose: str, targets: Tensor, *shape: int) -> Tensor:
        """Gaussian noise (target, *shape)."""
        noise = torch.empty(len(targets), *shape)
        for target, rows in zip(targets.tolist(), noise.numpy(), strict=True):
            rng = np.random.default_rng([self.seed, target, zlib.crc32(purpose.encode())])
            rng.standard_normal(dtype=np.float32, out=rows)
        return noise.to(targets.device)


def best(candidates: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """The best of each row's candidates (row, candidate, size) and its value. NaN never wins."""
    winners = values.nan_to_num(-torch.inf).argmax(1)
    rows = torch.arange(len(values), device=values.device)
    return candidates[rows, winners], values[rows, winners]


def better_of(
    landscape: Landscape, sphere: Sphere, ends: Tensor, starts: Tensor, targets: Tensor, sign: int
) -> tuple[Tensor, Tensor]:
    """Each run's end, or its start if that was better, and the exact value there."""
    values = [sign * landscape.value(sphere.point(both), targets) for both in (ends, starts)]
    directions, signed = best(torch.stack([ends, starts], 1), torch.stack(values, 1))
    return directions, sign * signed
