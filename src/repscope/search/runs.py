"""One run of gradient steps along a sphere, for each row of a batch.

Steps have a set length that falls to zero, whatever the gradient's size. The first are long enough
to leave a poor peak, and the last settle on a ridge, where a line search would stall. The softness
of the gradient falls with them.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from repscope.search.problem import Problem
from repscope.search.sphere import Sphere, dot, length

MOMENTUM, DECAY = 0.45, 1.5
ROUGH = 0.4  # below this softness, the rough guide's errors would lead a run astray
FLAT = 1e-5  # a slope below this share of the gradient is lost in rounding
LEAST = 1 / 16  # the most that a peak can shorten a step
NEAR = 0.01  # a climb to zero ends this near it
# Only a review reads from the device. On a CPU nothing is gained by waiting.
STEPS_A_REVIEW = {"cpu": 1, "accelerator": 8}


class Schedule(NamedTuple):
    steps: int
    stride: float  # of the first step, in radians
    softness: float
    last_softness: float = 0.0


def run(
    problem: Problem, whole: Sphere, starts: Tensor, targets: Tensor, schedule: Schedule,
    peaks: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """Where each row ends.

    With the values of nearby `peaks`, steps are shorter where the slope says that those are near.
    """
    steps, first, softest, hardest = schedule
    period, due = STEPS_A_REVIEW["cpu" if starts.is_cpu else "accelerator"], 0
    ends, rows = starts.clone(), torch.arange(len(starts), device=starts.device)
    sphere, here, velocity = whole, starts, torch.zeros_like(starts)
    reviewed, height = starts, torch.full_like(starts[:, :1], -torch.inf)
    for step in range(steps):
        left = 1 - step / steps
        share = left**DECAY * min(10 * left, 1)  # the last tenth falls faster, to settle
        softness = hardest + share * (softest - hardest)
        guide = problem.guides[softness < ROUGH]
        slope = guide.slope(sphere.point(here), targets, softness, wake=step == due)
        size, uphill = length(slope.gradient), sphere.tangent(here, slope.gradient)
        steepness, values = length(uphill), slope.values[:, None]
        velocity = sphere.tangent(here, _deflected(uphill.div_(steepness + 1e-30), velocity))
        arrived, stride = steepness <= FLAT * size, torch.full_like(size, first * share)
        # Polyak's step: no further than the slope says that the top is.
        rise = sphere.radius * steepness * slope.scale[:, None] * length(velocity).square() + 1e-37
        if problem.peaks_at_zero:
            arrived |= values > -NEAR
            stride = stride.minimum(-values / rise)
        elif peaks is not None:  # which may yet be passed
            stride = (share * (peaks[rows, None] - values) / rise).clamp(LEAST * stride, stride)
        moved = sphere.step(here, stride.masked_fill(arrived, 0), velocity)
        if step < due:
            here = moved
            continue
        due = step + (1 if slope.woken else period)
        if not arrived.any():
            reviewed, height, here = here, values, moved
            continue
        # A row that has fallen onto a flat goes back, to try a shorter step.
        fell = (size == 0) & (values <= height)
        reviewed, height = reviewed.where(fell, here), height.where(fell, values)
        here, velocity = reviewed.where(arrived, moved), velocity * ~fell
        ends[rows], stays = here, (fell | ~arrived)[:, 0]
        state = (rows, targets, here, velocity, reviewed, height)
        rows, targets, here, velocity, reviewed, height = (each[stays] for each in state)
        sphere = sphere[stays]
        if not len(rows):
            break
    ends[rows] = here
    return whole.direction(ends)


def _deflected(slope: Tensor, velocity: Tensor) -> Tensor:
    """The next velocity. What the slope would undo of the last is dropped, to stop a zigzag."""
    speed = length(velocity).clamp_min(1e-6)
    against = (-dot(slope, velocity) / speed).clamp_min(0)
    # But a run that has stepped straight over a peak must turn back.
    return slope.addcmul_(velocity, MOMENTUM + against * (1 - against**32) / speed)
