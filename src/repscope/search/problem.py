"""What an optimiser needs of a function, and what a search needs of an optimiser."""

import zlib
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from repscope.search.sphere import Ring, Sphere

# How rough a gradient may be: float32, bfloat16 or eight bits, where the hardware gains by them.
EXACT, FINE, ROUGH = range(3)


class Slope(NamedTuple):
    values: Tensor
    gradient: Tensor
    woken: bool  # whether any row was silent, and got a stand-in's gradient


class Landscape(Protocol):
    """A family of functions on the unit sphere. Row i belongs to function `targets[i]`."""

    @property
    def batch_size(self) -> int: ...

    def streams(self, rows: int) -> int:
        """How many threads should share so many points."""

    @property
    def peaks_at_zero(self) -> bool:
        """Whether values are minus a distance, so that each says how far there is to climb."""

    def rounding(self, roughness: Tensor) -> Tensor:
        """For such values, about how far each roughness moves one."""

    def held(self, sphere: Sphere, targets: Tensor) -> Sphere:
        """The part of a sphere or ring that each row may visit."""

    def sample(self, points: Tensor, targets: Tensor) -> Tensor:
        """One evaluation of each point."""

    def value(self, points: Tensor, targets: Tensor) -> Tensor:
        """The same, or for a noisy function the mean of many fresh ones."""

    def slope(
        self,
        points: Tensor,
        targets: Tensor,
        sign: int = 1,
        roughness: int = EXACT,
        wake: bool = True,
    ) -> Slope:
        """The values, and the way up `sign` times them, at any length.

        A climb to zero gets the gradient of -log(-value), which is longer as the top nears.
        Without `wake`, nothing is read back from the device, and a silent row's gradient is zero.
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
