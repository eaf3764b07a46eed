"""What an optimiser needs of a function, and what a search needs of an optimiser."""

import zlib
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
import torch
from torch import Tensor

from repscope.search.sphere import Ring

# How a run on a ring begins: from a random direction, or from the angle before.
Start = Literal["sample", "first", "next"]


class Landscape(Protocol):
    """A family of functions on the unit sphere. Row i belongs to function `targets[i]`."""

    @property
    def batch_size(self) -> int: ...

    @property
    def has_rough(self) -> bool:
        """Whether rough gradients are less precise than exact ones."""

    def value(self, points: Tensor, targets: Tensor) -> Tensor: ...

    def gradient(self, points: Tensor, targets: Tensor, sign: int, rough: bool) -> Tensor:
        """The way up `sign` times the value. Only its direction matters."""


class Optimiser(Protocol):
    landscape: Landscape

    def optimum(self, starts: Tensor, targets: Tensor) -> Tensor:
        """The best point for each target, from starts (target, start, size)."""

    def polish(self, points: Tensor, targets: Tensor) -> Tensor:
        """The top of the peak that each point is on."""

    def on_ring(
        self, ring: Ring, directions: Tensor, targets: Tensor, sign: int, start: Start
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
