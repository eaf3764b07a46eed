"""Gradient ascent along the sphere, many rows at once.

Steps have a set length that falls to zero, whatever the gradient's size. The first are long enough
to leave a poor peak, and the last settle on a ridge, where a line search would stall.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from repscope.search.effort import Effort
from repscope.search.problem import Landscape, Start, best
from repscope.search.sphere import Ring, Sphere, length, unit

MOMENTUM = 0.6
# The first step of each kind of run, in radians.
RACE_STEP, CLIMB_STEP, POLISH_STEP = 0.6, 1.0, 0.1
RING_STEP: dict[Start, float] = {"sample": 1.0, "first": 1.0, "next": 0.5}
# A slope below this share of the gradient is rounding. Followed, it would lead every run of a
# linear unit the same way, though the unit prefers no direction.
FLAT = 1e-5
# And below this share, bfloat16's rounding hides it.
FAINT = 0.03


@dataclass(frozen=True)
class Ascent:
    landscape: Landscape
    effort: Effort

    def optimum(self, starts: Tensor, targets: Tensor) -> Tensor:
        count, size = starts.shape[1:]
        runners = targets.repeat_interleave(count)
        steps = self.effort.race_steps
        ends = self._ascend(Sphere(), starts.flatten(0, 1), runners, 1, steps, RACE_STEP, decay=1)
        values = self.landscape.value(ends, runners)
        winners, _ = best(ends.view(-1, count, size), values.view(-1, count))
        return self._improve(Sphere(), winners, targets, 1, self.effort.steps, CLIMB_STEP)[0]

    def polish(self, points: Tensor, targets: Tensor) -> Tensor:
        steps = self.effort.polish_steps
        points, values = self._improve(Sphere(), points, targets, 1, steps, POLISH_STEP, exact=True)
        # A peak lies along its own gradient. For a linear unit, this one jump is exact.
        parts = zip(*(t.split(self.landscape.batch_size) for t in (points, targets)), strict=True)
        jumps = unit(torch.cat([self.landscape.gradient(*part, 1, False) for part in parts]))
        as_good = self.landscape.value(jumps, targets) >= values - 1e-6 * values.abs()
        return torch.where(as_good[:, None] & (length(jumps) > 0.5), jumps, points)

    def on_ring(
        self, ring: Ring, directions: Tensor, targets: Tensor, sign: int, start: Start
    ) -> tuple[Tensor, Tensor]:
        steps = self.effort.sample_steps if start == "sample" else self.effort.angle_steps
        return self._improve(ring, directions, targets, sign, steps, RING_STEP[start])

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
        """Each run's end, or its start if that was better, and the exact value there."""
        ends = self._ascend(sphere, starts, targets, sign, steps, first_step, exact=exact)
        values = [sign * self.landscape.value(sphere.point(d), targets) for d in (ends, starts)]
        directions, signed = best(torch.stack([ends, starts], 1), torch.stack(values, 1))
        return directions, sign * signed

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
                direction, slope.div_(steepness.clamp_min(1e-30)).add_(velocity, alpha=MOMENTUM)
            )
            moved = unit(torch.add(direction, velocity, alpha=step))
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
