"""Gradient ascent along the sphere, many rows at once.

Steps have a set length that falls to zero, whatever the gradient's size. The first are long enough
to leave a poor peak, and the last settle on a ridge, where a line search would stall.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from repscope.search.effort import Effort
from repscope.search.problem import Landscape, best, better_of
from repscope.search.sphere import Ring, Sphere, dot, length

MOMENTUM = 0.3
# The first step of each kind of run, in radians.
RACE_STEP, CLIMB_STEP, POLISH_STEP = 0.6, 1.0, 0.1
PATH_STEP, SAMPLE_STEP = 1.0, 1.5
FAR = 0.2 * math.pi
# A slope below this share of the gradient is rounding error, and ends a run.
FLAT = 1e-5
# And below this share, bfloat16's rounding hides it.
FAINT = 0.03
# A start with less slope than this is on a plateau.
PLATEAU = 1e-3


@dataclass(frozen=True)
class Ascent:
    landscape: Landscape
    effort: Effort

    def optimum(self, starts: Tensor, targets: Tensor) -> Tensor:
        count, size = starts.shape[1:]
        runners = targets.repeat_interleave(count)
        sphere, steps = self.landscape.held(Sphere(), runners), self.effort.race_steps
        starts = sphere.enter(starts.flatten(0, 1))
        ends = self._ascend(sphere, starts, runners, 1, steps, RACE_STEP, decay=1)
        # A sparse unit's natural start can be better than anywhere that long steps lead.
        ends, values = better_of(self.landscape, sphere, ends, starts, runners, 1)
        winners, _ = best(ends.view(-1, count, size), values.view(-1, count))
        return self.climb(winners, targets)

    def climb(self, starts: Tensor, targets: Tensor) -> Tensor:
        return self._improve(Sphere(), starts, targets, 1, self.effort.steps, CLIMB_STEP)[0]

    def polish(self, points: Tensor, targets: Tensor) -> Tensor:
        steps = self.effort.polish_steps
        return self._improve(Sphere(), points, targets, 1, steps, POLISH_STEP, exact=True)[0]

    def on_ring(
        self, ring: Ring, directions: Tensor, targets: Tensor, sign: int, is_path: bool
    ) -> tuple[Tensor, Tensor]:
        if sign > 0:
            directions = self._off_plateau(ring, directions, targets)
        if not is_path:
            steps = self.effort.sample_steps
            return self._improve(ring, directions, targets, sign, steps, SAMPLE_STEP)
        # Far from the centre, keeping the response is like finding a new optimum.
        reach = min(max(ring.angle / FAR, 0.25), 1)
        steps = (
            math.ceil(reach * self.effort.invariant_steps)
            if sign > 0
            else self.effort.selective_steps
        )
        return self._improve(ring, directions, targets, sign, steps, PATH_STEP)

    def _off_plateau(self, ring: Ring, directions: Tensor, targets: Tensor) -> Tensor:
        """A unit that is linear only near its optimum shows the way up at a right angle to it."""
        size, held = self.landscape.batch_size, self.landscape.held(ring, targets)
        directions = held.enter(directions)
        parts = zip(ring.point(directions).split(size), targets.split(size), strict=True)
        gradient = torch.cat([self.landscape.gradient(*part, 1, False) for part in parts])
        flat = (length(held.tangent(directions, gradient)) <= PLATEAU * length(gradient))[:, 0]
        if not flat.any():
            return directions
        wide, steps = Ring(ring.axis[flat], math.pi / 2), self.effort.race_steps
        ends, _ = self._improve(wide, directions[flat], targets[flat], 1, steps, PATH_STEP)
        return directions.index_put((flat,), ends)

    def _improve(
        self,
        sphere: Sphere,
        starts: Tensor,
        targets: Tensor,
        sign: int,
        steps: int,
        first_step: float,
        exact: bool = False,
    ) -> tuple[Tensor, Tensor]:
        sphere = self.landscape.held(sphere, targets)
        starts = sphere.enter(starts)
        ends = self._ascend(sphere, starts, targets, sign, steps, first_step, exact=exact)
        return better_of(self.landscape, sphere, ends, starts, targets, sign)

    def _ascend(
        self,
        sphere: Sphere,
        starts: Tensor,
        targets: Tensor,
        sign: int,
        steps: int,
        first_step: float,
        decay: float = 2,
        exact: bool = False,
    ) -> Tensor:
        schedule = [first_step * (1 - step / steps) ** decay for step in range(steps)]
        size = math.ceil(len(starts) / math.ceil(len(starts) / self.landscape.batch_size))
        batches = [slice(first, first + size) for first in range(0, len(starts), size)]
        return torch.cat(
            [self._run(sphere[b], starts[b], targets[b], sign, schedule, exact) for b in batches]
        )

    def _run(
        self,
        sphere: Sphere,
        direction: Tensor,
        targets: Tensor,
        sign: int,
        schedule: list[float],
        exact: bool,
    ) -> Tensor:
        ends = direction.clone()
        rows = torch.arange(len(direction), device=direction.device)
        velocity, previous = torch.zeros_like(direction), direction
        rough = torch.full_like(rows, self.landscape.has_rough and not exact, dtype=torch.bool)
        for index, step in enumerate(schedule):
            gradient = self._gradient(sphere.point(direction), targets, sign, rough)
            slope = sphere.tangent(direction, gradient)
            steepness, size = length(slope), length(gradient)
            rough &= (steepness > FAINT * size)[:, 0]
            flat = (steepness <= FLAT * size)[:, 0]
            velocity = sphere.tangent(
                direction, _deflected(slope.div_(steepness + 1e-30), velocity)
            )
            stride = torch.full_like(size, step)
            if sign > 0 and self.landscape.peaks_at_zero:
                # Polyak's step: no further than the slope says that the top is.
                to_top = 1 / (sphere.radius * steepness * length(velocity).square())
                stride = torch.minimum(stride, to_top)
            moved = sphere.step(direction, stride, velocity)
            if flat.any():
                # A climb that has stepped into silence goes back, to try a shorter step.
                lost = (size[:, 0] == 0) & (sign > 0 and index > 0)
                moved[lost], velocity[lost], direction = previous[lost], 0, direction.clone()
                direction[lost] = previous[lost]
                done = flat & ~lost
                ends[rows[done]] = direction[done]
                state = (rows, direction, moved, velocity, targets, rough)
                rows, direction, moved, velocity, targets, rough = (part[~done] for part in state)
                sphere = sphere[~done]
            previous, direction = direction, moved
            if not len(rows):
                break
        ends[rows] = sphere.direction(direction)
        return ends

    def _gradient(self, points: Tensor, targets: Tensor, sign: int, rough: Tensor) -> Tensor:
        count = int(rough.sum())
        if count in (0, len(rough)):
            return self.landscape.gradient(points, targets, sign, count > 0)
        gradient = torch.empty_like(points)
        for rows, is_rough in ((rough, True), (~rough, False)):
            gradient[rows] = self.landscape.gradient(points[rows], targets[rows], sign, is_rough)
        return gradient


def _deflected(slope: Tensor, velocity: Tensor) -> Tensor:
    """The next velocity. What the slope would undo of the last is dropped, to stop a zigzag."""
    undone = (-dot(slope, velocity) / length(velocity).square().clamp_min(1e-12)).clamp_min(0)
    return slope.addcmul_(velocity, MOMENTUM + undone)
