"""A sphere or a ring on which a linear image of each point must stay inside a box."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from repscope.search.bounds import Part, no_room
from repscope.search.sphere import dot, length

ROUNDS, ROUNDS_A_STEP = 1000, 3
# Projections onto the box itself would only ever approach it, so they aim this share further in.
MARGIN = 0.001
LONGEST = 0.1  # radians, in one round


@dataclass(frozen=True)
class Limited(Part):
    """The part of `whole` where `image(points, targets)` lies between `low` and `high`.

    Those hold zero. Unlike `Bounded`, it has no exact projection. So a step may end a little
    outside, and only `direction` and `enter` give points that are surely inside.
    """

    image: Callable[[Tensor, Tensor], Tensor]
    targets: Tensor
    low: Tensor
    high: Tensor

    def __getitem__(self, rows: slice | Tensor) -> Limited:
        parts = ("whole", "targets", "low", "high")
        return replace(self, **{name: getattr(self, name)[rows] for name in parts})

    def tangent(self, direction: Tensor, vector: Tensor) -> Tensor:
        return self.whole.tangent(direction, vector)

    def step(self, direction: Tensor, stride: Tensor, velocity: Tensor) -> Tensor:
        return self._inwards(self.whole.step(direction, stride, velocity), ROUNDS_A_STEP)[0]

    def direction(self, vector: Tensor) -> Tensor:
        direction, outside = self._inwards(self.whole.direction(vector), ROUNDS)
        if outside:
            raise no_room(self.whole)
        return direction

    def _inwards(self, directions: Tensor, rounds: int) -> tuple[Tensor, int]:
        """The directions after Polyak's steps down their squared excess, and how many are left."""
        directions, velocity = directions.clone(), torch.zeros_like(directions)
        rows, own = torch.arange(len(directions), device=directions.device), self
        for _ in range(rounds):
            outside, excess, slope = own._excess(directions[rows])
            if not outside.all():
                rows, own, velocity = rows[outside], own[outside], velocity[outside]
                excess, slope = excess[outside], slope[outside]
            if not len(rows):
                break
            # Without what would undo the last step, or it would zigzag between the limits.
            undone = dot(slope, velocity).clamp_max(0) / dot(velocity, velocity).clamp_min(1e-30)
            velocity = own.tangent(directions[rows], slope - undone * velocity)
            speed = length(velocity).clamp_min(1e-30)
            stride = (excess / speed).clamp_max(LONGEST) / speed
            directions[rows] = own.whole.step(directions[rows], -stride, velocity)
        return directions, len(rows)

    def _excess(self, directions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Which rows are outside, their squared distance from the inner box, and half its slope."""
        with torch.enable_grad():
            directions = directions.detach().requires_grad_()
            values = self.image(self.point(directions), self.targets).flatten(1)
        plain, span = values.detach(), self.high - self.low
        beyond = plain - plain.clamp(self.low + MARGIN * span, self.high - MARGIN * span)
        rounding = 1e-6 * span
        outside = ((plain < self.low - rounding) | (plain > self.high + rounding)).any(1)
        slope = torch.autograd.grad(values, directions, beyond)[0]
        return outside, dot(beyond, beyond), self.tangent(directions.detach(), slope)
