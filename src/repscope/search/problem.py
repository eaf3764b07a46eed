"""What an optimiser needs of a function, and what a search needs of an optimiser."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from repscope.search.found import Climbed, Found
from repscope.search.sphere import Sphere

LARGE = 50_000  # values in a stimulus: in a larger one, steps are dear and random draws alike
NEGLIGIBLE = 0.02  # of what a random direction loses: a larger gain on a ring is always real


class Slope(NamedTuple):
    values: Tensor
    gradient: Tensor  # divided by `scale`, so that a tiny or huge one's square fits a float
    scale: Tensor
    woken: bool  # whether any row had no slope, and got a stand-in's gradient


class Problem(Protocol):
    """Functions on the unit sphere, to be maximised. Row i belongs to function `targets[i]`."""

    @property
    def peaks_at_zero(self) -> bool:
        """Whether values are minus a distance, so that each says how far there is to climb."""

    @property
    def is_smooth(self) -> bool:
        """Whether it has no kinks, which long steps would have to cross to find a higher peak."""

    @property
    def guides(self) -> tuple[Problem, Problem]:
        """Cheaper functions to take slopes from: a rough one, and one whose peaks are in place."""

    def negated(self) -> Problem: ...

    def allowed(self, sphere: Sphere, targets: Tensor) -> Sphere:
        """The part of a sphere or ring that each row may visit."""

    def sample(self, points: Tensor, targets: Tensor) -> Tensor:
        """One evaluation of each point."""

    def value(self, points: Tensor, targets: Tensor) -> Tensor:
        """The same, or for a noisy function the mean of many fresh ones."""

    def margin(self, points: Tensor, targets: Tensor) -> Tensor | float:
        """A difference between two values near these points that noise does not explain."""

    def slope(
        self, points: Tensor, targets: Tensor, softness: float = 0.0, wake: bool = True
    ) -> Slope:
        """The values, and the gradient of a function smoothed by `softness`.

        Without `wake`, nothing is read back from the device, and a flat row's gradient is zero.
        """

    def in_batches[Result](self, work: Callable[[slice], Result], rows: int) -> list[Result]:
        """`work` on parts of so many rows, which must not depend on each other."""


class Task(Enum):
    """What a climb is for, which sets its share of the effort and how far it may stray."""

    OPTIMUM = auto()
    POLISH = auto()  # the top of the peak that it starts on
    RIDGE = auto()  # onwards from a point that has beaten an optimum
    INVERSION = auto()  # one of the many of a population
    HIGH_PATH = auto()  # at one angle from a peak, starting from the angle before
    LOW_PATH = auto()  # or from a trough
    HIGH_SAMPLE = auto()  # a member of a set, which starts anywhere on its ring
    LOW_SAMPLE = auto()


class Optimiser(Protocol):
    def climb(
        self, problem: Problem, sphere: Sphere, starts: Tensor, targets: Tensor, task: Task
    ) -> Climbed:
        """The best that each target reaches from its starts (target, start, size)."""

    def evaluations(self, task: Task) -> float:
        """About how many one climb takes."""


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


def entered(problem: Problem, whole: Sphere, directions: Tensor, targets: Tensor) -> Found:
    """Some directions (target, k, size), moved inside any limits, and the values there."""
    each = torch.arange(len(targets), device=targets.device).repeat_interleave(directions.shape[1])
    sphere = problem.allowed(whole[each], targets[each])
    inside = sphere.enter(directions.flatten(0, 1))
    values = problem.value(sphere.point(inside), targets[each])
    return Found(inside.view_as(directions), values.view(directions.shape[:2]))
