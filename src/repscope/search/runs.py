"""Runs of gradient steps along a sphere, one for each row of a batch.

A step never reads a number back from the device. Now and then a review does, to end the runs that
have arrived, and to take back steps that have left all slope behind.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from repscope.search.problem import Accuracy, Problem, Slope
from repscope.search.sphere import Sphere, dot, length

MOMENTUM = 0.3
FLAT = Accuracy().slope
# A climb to zero ends this near it.
NEAR = 0.01
# On a CPU nothing is gained by waiting.
STEPS_A_REVIEW = {"cpu": 1, "accelerator": 8}


class Schedule(NamedTuple):
    """Steps whose length falls from `first` radians to zero, by the power `decay`."""

    steps: int
    first: Tensor | float  # one for all, or (row, 1)
    decay: float
    settling: int = 0  # the last steps, which no biased approximation may take

    def shares(self) -> Tensor:
        """Each step's length over the first's. The last tenth falls faster, to settle on a peak."""
        ahead = torch.linspace(1, 0, self.steps + 1)
        return ahead**self.decay * (10 * ahead).clamp_max(1)


class Runs:
    """Rows that follow one schedule, each on the cheapest approximation that shows it a slope."""

    def __init__(self, sphere: Sphere, starts: Tensor, targets: Tensor, schedule: Schedule) -> None:
        self._sphere, self._targets, self._schedule = sphere, targets, schedule
        self._firsts = schedule.first * torch.ones_like(starts[:, :1])
        self._shares = schedule.shares().to(starts.device)[:, None]
        self._directions, self._taken = starts.clone(), torch.zeros_like(targets)

    def follow(self, problem: Problem) -> Tensor:
        """The directions where the runs end."""
        for guide in (*problem.approximations, problem):
            last = self._schedule.steps - guide.accuracy.is_biased * self._schedule.settling
            if len(rows := (self._taken < last).nonzero()[:, 0]):
                self._advance(guide, rows, last)
        return self._sphere.direction(self._directions)

    def _advance(self, problem: Problem, rows: Tensor, last: int) -> None:
        """Step these rows until each has arrived, needs a better guide, or has taken `last`."""
        period, due = STEPS_A_REVIEW["cpu" if rows.is_cpu else "accelerator"], 0
        sphere, targets, firsts = self._sphere[rows], self._targets[rows], self._firsts[rows]
        here, taken = self._directions[rows], self._taken[rows]
        velocity, steps = torch.zeros_like(here), last - int(taken.min())
        reviewed, height = here, torch.full_like(here[:, 0], -torch.inf)
        for index in range(steps):
            is_review = index in (due, steps - 1)
            slope = problem.slope(sphere.point(here), targets, wake=is_review)
            size, stride = length(slope.gradient), firsts * self._shares[taken]
            moved, velocity, share = _step(problem, sphere, here, velocity, slope, size, stride)
            taken = (taken + 1).clamp_max_(last)
            if not is_review:
                here = moved
                continue
            due = index + (1 if slope.woken else period)
            arrived, unguided = self._verdicts(problem, slope.values, share)
            leaves = arrived | unguided | (taken == last)
            if not leaves.any():
                reviewed, height, here = here, slope.values, moved
                continue
            # A run that has fallen onto a flat goes back, to try a shorter step.
            fell = (size[:, 0] == 0) & (slope.values <= height)
            here = torch.where(fell[:, None], reviewed, here)
            height = torch.where(fell, height, slope.values)
            moved = torch.where(arrived[:, None], here, moved)
            leaves, velocity[fell] = leaves & ~fell | (taken == last), 0
            self._directions[rows[leaves]] = moved[leaves]
            self._taken[rows[leaves]] = taken.where(fell | ~arrived, self._schedule.steps)[leaves]
            if leaves.all():
                return
            state = (rows, targets, firsts, taken, velocity, here, height, moved)
            rows, targets, firsts, taken, velocity, reviewed, height, here = (
                each[~leaves] for each in state
            )
            sphere = sphere[~leaves]

    def _verdicts(self, problem: Problem, values: Tensor, share: Tensor) -> tuple[Tensor, Tensor]:
        """Which runs have arrived, and which this guide can lead no further."""
        accuracy = problem.accuracy
        arrived, unguided = share <= FLAT, share <= accuracy.slope
        if not problem.peaks_at_zero:
            return arrived, unguided
        at_limit = values > -max(accuracy.value, NEAR)
        if accuracy.is_biased and accuracy.value > NEAR and self._schedule.settling:
            return arrived, unguided | at_limit
        return arrived | at_limit, unguided


def _step(
    problem: Problem, sphere: Sphere, here: Tensor, velocity: Tensor, slope: Slope, size: Tensor,
    stride: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """Where a step leads, its velocity, and the share of the gradient that is along the sphere."""
    uphill = sphere.tangent(here, slope.gradient)
    steepness = length(uphill)
    share = steepness / size.clamp_min(1e-30)
    velocity = sphere.tangent(here, _deflected(uphill.div_(steepness + 1e-30), velocity))
    stride = stride * (share > FLAT)
    if problem.peaks_at_zero:
        # Polyak's step: no further than the slope says that the top is.
        stride = stride.minimum(1 / (sphere.radius * steepness * length(velocity).square()))
    return sphere.step(here, stride, velocity), velocity, share[:, 0]


def _deflected(slope: Tensor, velocity: Tensor) -> Tensor:
    """The next velocity. What the slope would undo of the last is dropped, to stop a zigzag."""
    undone = (-dot(slope, velocity) / length(velocity).square().clamp_min(1e-12)).clamp_min(0)
    return slope.addcmul_(velocity, MOMENTUM + undone)
