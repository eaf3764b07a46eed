"""What an optimiser needs of a function, and what a search needs of an optimiser."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from repscope.search.sphere import Ring, Sphere

Result = TypeVar("Result")


class Slope(NamedTuple):
    values: Tensor
    gradient: Tensor
    woken: bool  # whether any row had no slope, and got a stand-in's gradient


class Accuracy(NamedTuple):
    """How far a function can be trusted."""

    slope: float = 1e-5  # a slope below this share of the gradient is lost in its error
    value: float = 0.0  # about how far off a value near zero is
    is_biased: bool = False  # whether its peaks are a little out of place


class Problem(Protocol):
    """Functions on the unit sphere, to be maximised. Row i belongs to function `targets[i]`."""

    @property
    def peaks_at_zero(self) -> bool:
        """Whether values are minus a distance, so that each says how far there is to climb."""

    @property
    def accuracy(self) -> Accuracy: ...

    @property
    def approximations(self) -> Sequence["Problem"]:
        """Cheaper functions that may guide a climb, from the least accurate."""

    def negated(self) -> "Problem": ...

    def allowed(self, sphere: Sphere, targets: Tensor) -> Sphere:
        """The part of a sphere or ring that each row may visit."""

    def sample(self, points: Tensor, targets: Tensor) -> Tensor:
        """One evaluation of each point."""

    def value(self, points: Tensor, targets: Tensor) -> Tensor:
        """The same, or for a noisy function the mean of many fresh ones."""

    def margin(self, points: Tensor, targets: Tensor) -> Tensor | float:
        """A difference between two values near these points that noise does not explain."""

    def slope(self, points: Tensor, targets: Tensor, wake: bool = True) -> Slope:
        """The values, and the way up at any length.

        A climb to zero gets the gradient of -log(-value), which is longer as the top nears.
        Without `wake`, nothing is read back from the device, and a flat row's gradient is zero.
        """

    def in_batches(self, work: Callable[[slice], Result], rows: int) -> list[Result]:
        """`work` on parts of so many rows, which must not depend on each other."""


class Optimiser(Protocol):
    def optimum(self, problem: Problem, starts: Tensor, targets: Tensor) -> Tensor:
        """The best point for each target, from starts (target, start, size)."""

    def climb(self, problem: Problem, starts: Tensor, targets: Tensor) -> Tensor:
        """Where one whole run from each start ends."""

    def polish(self, problem: Problem, points: Tensor, targets: Tensor) -> Tensor:
        """The top of the peak that each point is on."""

    def on_ring(
        self, problem: Problem, ring: Ring, starts: Tensor, targets: Tensor, kind: "RingSearch"
    ) -> "Found":
        """The directions of the highest values, and those values."""

    def evaluations(self, climbs: float, angles: int, samples: int) -> float:
        """About how many go into so many climbs, runs along both paths, and members of a set."""


class RingSearch(NamedTuple):
    is_path: bool  # or else a member of a set, which starts anywhere
    around_peak: bool  # whether the ring's axis is a peak of the function, or else a trough


class Found(NamedTuple):
    """Points (..., size) and their values."""

    points: Tensor
    values: Tensor

    @classmethod
    def nothing(cls, centres: Tensor, count: int) -> "Found":
        """NaN in place of `count` points for each centre."""
        rows, size = centres.shape
        return cls(*(centres.new_full(s, torch.nan) for s in ((rows, count, size), (rows, count))))

    def of(self, rows: Tensor) -> "Found":
        return Found(self.points[rows], self.values[rows])

    def put(self, rows: Tensor, other: "Found") -> None:
        self.points[rows], self.values[rows] = other


@dataclass(frozen=True)
class SeededNoise:
    """Random numbers that depend on the seed, a target's key and the purpose, and nothing else."""

    seed: int
    keys: Sequence[int]

    def normal(self, purpose: str, targets: Tensor, *shape: int) -> Tensor:
        """Gaussian noise (target, *shape)."""
        noise = torch.empty(len(targets), *shape)
        for target, rows in zip(targets.tolist(), noise.numpy(), strict=True):
            entropy = [self.seed, self.keys[target], zlib.crc32(purpose.encode())]
            np.random.default_rng(entropy).standard_normal(dtype=np.float32, out=rows)
        return noise.to(targets.device)


def values_of(problem: Problem, points: Tensor, targets: Tensor) -> Tensor:
    """The values of several points (target, k, size) for each target."""
    runners = targets.repeat_interleave(points.shape[1])
    return problem.value(points.flatten(0, 1), runners).view(points.shape[:2])


def best(candidates: Tensor, values: Tensor) -> Found:
    """The best of each row's candidates (row, candidate, size) and its value. NaN never wins."""
    winners = values.nan_to_num(-torch.inf).argmax(1)
    rows = torch.arange(len(values), device=values.device)
    return Found(candidates[rows, winners], values[rows, winners])


def better_of(
    problem: Problem, sphere: Sphere, ends: Tensor, starts: Tensor, targets: Tensor
) -> Found:
    """Each run's end, or its start if that was better, and the exact value there."""
    values = [problem.value(sphere.point(both), targets) for both in (ends, starts)]
    return best(torch.stack([ends, starts], 1), torch.stack(values, 1))
