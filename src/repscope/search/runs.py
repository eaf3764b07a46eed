"""Runs of gradient steps along a sphere, one for each row of a batch.

A step never reads a number back from the device. Now and then a review does, to end the runs that
have arrived, to rescue those that have fallen silent, and to give others finer gradients.
"""

from threading import Event
from typing import NamedTuple

import torch
from torch import Tensor

from repscope.search.problem import EXACT, FINE, ROUGH, Landscape, Slope
from repscope.search.sphere import Sphere, dot, length

MOMENTUM = 0.3
# A slope below this share of the gradient is rounding error, and ends a run.
FLAT = 1e-5
# And below this share, a rough gradient's own error hides it.
FAINT = 0.03
# A climb to zero ends this near it.
NEAR = 0.01
# On a CPU nothing is gained by waiting.
STEPS_A_REVIEW = {"cpu": 1, "accelerator": 8}


class Schedule(NamedTuple):
    """Steps whose length falls from `first` radians to zero, by the power `decay`."""

    steps: int
    first: Tensor | float  # one for all, or (row, 1)
    decay: float
    fine_steps: int = 0  # the last ones. Rough gradients put a peak a little out of place.


class Runs:
    """Rows that climb `sign` times their targets' values."""

    def __init__(
        self, landscape: Landscape, sphere: Sphere, starts: Tensor, targets: Tensor, sign: int
    ) -> None:
        self._landscape, self._sign = landscape, sign
        self._to_zero = sign > 0 and landscape.peaks_at_zero
        self._ends = starts.clone()
        # The rest is about the rows that are still running.
        self._sphere, self._targets = sphere, targets
        self._rows = torch.arange(len(starts), device=starts.device)
        self._direction = self._reviewed = starts
        self._velocity = torch.zeros_like(starts)
        self._roughness = torch.full_like(targets, ROUGH)
        self._groups: dict[int, Tensor] = {ROUGH: self._rows}

    def follow(self, schedule: Schedule, stop: Event) -> Tensor:
        """The directions where the runs end."""
        period = STEPS_A_REVIEW["cpu" if self._ends.is_cpu else "accelerator"]
        firsts, due = schedule.first * torch.ones_like(self._ends[:, :1]), 0
        for index in range(schedule.steps):
            left = schedule.steps - index
            ahead = left / schedule.steps
            # The last tenth falls faster, to settle on a smooth peak.
            stride = firsts[self._rows] * (ahead**schedule.decay * min(10 * ahead, 1))
            slope = self._slope(FINE if left <= schedule.fine_steps else ROUGH, wake=index == due)
            size = length(slope.gradient)
            moved, share = self._step(slope, size, stride)
            if index == due:
                due += 1 if slope.woken else period
                lost = (size[:, 0] == 0) & (self._sign > 0 and index > 0)
                self._review(moved, *self._verdicts(slope.values, share, schedule), lost)
            else:
                self._direction = moved
            if stop.is_set() or not len(self._rows):
                break
        self._ends[self._rows] = self._sphere.direction(self._direction)
        return self._ends

    def _slope(self, roughest: int, wake: bool) -> Slope:
        points = self._sphere.point(self._direction)

        def ask(rows: Tensor | slice, roughness: int) -> Slope:
            asked = (points[rows], self._targets[rows], self._sign, min(roughness, roughest), wake)
            return self._landscape.slope(*asked)

        if len(self._groups) == 1 or min(self._groups) >= roughest:
            return ask(slice(None), min(self._groups))
        values, gradient, woken = points.new_empty(len(points)), torch.empty_like(points), False
        for roughness, rows in self._groups.items():
            part = ask(rows, roughness)
            values[rows], gradient[rows], woken = part.values, part.gradient, woken or part.woken
        return Slope(values, gradient, woken)

    def _step(self, slope: Slope, size: Tensor, stride: Tensor) -> tuple[Tensor, Tensor]:
        """Where a step leads, and the share of the gradient that lies along the sphere."""
        sphere, direction = self._sphere, self._direction
        uphill = sphere.tangent(direction, slope.gradient)
        steepness = length(uphill)
        share = steepness / size.clamp_min(1e-30)
        uphill = uphill.div_(steepness + 1e-30)
        self._velocity = sphere.tangent(direction, _deflected(uphill, self._velocity))
        strides = stride * (share > FLAT)
        if self._to_zero:
            # Polyak's step: no further than the slope says that the top is.
            to_top = 1 / (sphere.radius * steepness * length(self._velocity).square())
            strides = torch.minimum(strides, to_top)
        return sphere.step(direction, strides, self._velocity), share[:, 0]

    def _verdicts(self, values: Tensor, share: Tensor, schedule: Schedule) -> tuple[Tensor, Tensor]:
        """Which runs have arrived, and which need finer gradients."""
        ended, hidden = share <= FLAT, share <= FAINT
        if self._to_zero:
            # A climb is as near its goal as rounding allows. One with fine steps takes them now.
            rounding = self._landscape.rounding(self._roughness)
            at_limit = values > -rounding.clamp_min(NEAR)
            goes_on = (self._roughness == ROUGH) & (rounding > NEAR) & (schedule.fine_steps > 0)
            ended, hidden = ended | at_limit & ~goes_on, hidden | at_limit
        return ended, hidden & (self._roughness > EXACT)

    def _review(self, moved: Tensor, ended: Tensor, refined: Tensor, lost: Tensor) -> None:
        if not (ended | refined).any():
            self._reviewed, self._direction = self._direction, moved
            return
        # A climb that has stepped into silence goes back, to try a shorter step.
        here = torch.where(lost[:, None], self._reviewed, self._direction)
        moved[lost], self._velocity[lost] = here[lost], 0
        ended &= ~lost
        self._ends[self._rows[ended]] = here[ended]
        stay = ~ended
        self._sphere, self._targets = self._sphere[stay], self._targets[stay]
        self._rows, self._velocity = self._rows[stay], self._velocity[stay]
        self._reviewed, self._direction = here[stay], moved[stay]
        self._roughness = (self._roughness - (refined & ~lost).long())[stay]
        levels = self._roughness.unique().tolist()
        self._groups = {level: (self._roughness == level).nonzero()[:, 0] for level in levels}


def _deflected(slope: Tensor, velocity: Tensor) -> Tensor:
    """The next velocity. What the slope would undo of the last is dropped, to stop a zigzag."""
    undone = (-dot(slope, velocity) / length(velocity).square().clamp_min(1e-12)).clamp_min(0)
    return slope.addcmul_(velocity, MOMENTUM + undone)
