"""Searches at fixed angles from a centre: paths, sets of solutions, and the random walk."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from repscope.search.problem import Draws, Optimiser, best
from repscope.search.sphere import Ring

PAPER_ANGLES = tuple(math.pi * tenths / 10 for tenths in range(1, 6))
# Deep units of a trained network have lost their whole response by the paper's first angle.
ANGLES = (0.025 * math.pi, 0.05 * math.pi, *PAPER_ANGLES)
RUNS = 2
SET_SIZE, SET_ANGLE = 20, 0.1 * math.pi
WALKS = 8
INVARIANT, SELECTIVE = 1, -1


class Found(NamedTuple):
    """Points (centre, k, size) and their values (centre, k)."""

    points: Tensor
    values: Tensor


@dataclass(frozen=True)
class Around:
    """The searches around some centres, one for each target."""

    optimiser: Optimiser
    draws: Draws
    centres: Tensor
    targets: Tensor

    def path(self, sign: int, angles: Sequence[float]) -> Found:
        """The highest or lowest point at each angle, each search starting from the one before."""
        axes, targets, directions = self._fan(f"path {sign}", RUNS)
        points, values = [], []
        for index, angle in enumerate(angles):
            ring = Ring(axes, angle)
            directions, found = self.optimiser.on_ring(
                ring, directions, targets, sign, "next" if index else "first"
            )
            runs = ring.point(directions).unflatten(0, (-1, RUNS))
            point, signed = best(runs, sign * found.view(-1, RUNS))
            points.append(point)
            values.append(sign * signed)
        return Found(torch.stack(points, 1), torch.stack(values, 1))

    def solutions(self, sign: int) -> Found:
        """Independent searches at one small angle. Their spread shows how many answers it has."""
        axes, targets, directions = self._fan(f"set {sign}", SET_SIZE)
        ring = Ring(axes, SET_ANGLE)
        directions, values = self.optimiser.on_ring(ring, directions, targets, sign, "sample")
        return Found(ring.point(directions).unflatten(0, (-1, SET_SIZE)), values.view(-1, SET_SIZE))

    def random_walk(self, angles: Sequence[float]) -> Tensor:
        """Values (centre, angle, walk) in random directions."""
        axes, targets, directions = self._fan("walk", WALKS)
        value = self.optimiser.landscape.value
        values = [value(Ring(axes, angle).point(directions), targets) for angle in angles]
        return torch.stack([found.view(-1, WALKS) for found in values], 1)

    def _fan(self, purpose: str, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each centre and target `count` times, with a random direction at right angles."""
        axes = self.centres.repeat_interleave(count, 0)
        noise = self.draws.normal(purpose, self.targets, count, axes.shape[1]).flatten(0, 1)
        return axes, self.targets.repeat_interleave(count), Ring(axes, 0).direction(noise)
