"""Gradient ascent along the sphere, many rows at once.

Steps have a set length that falls to zero, whatever the gradient's size. The first are long enough
to leave a poor peak, and the last settle on a ridge, where a line search would stall.
"""

import math
from dataclasses import dataclass
from threading import Event
from typing import NamedTuple

import torch
from torch import Tensor

from repscope.search.effort import Effort
from repscope.search.problem import EXACT, ROUGH, Landscape, best, better_of
from repscope.search.runs import FAINT, Runs
from repscope.search.sphere import Ring, Sphere, length
from repscope.search.streams import in_streams

FAR = 0.2 * math.pi
# A start with less slope than this is on a plateau.
PLATEAU = 1e-3


class Kind(NamedTuple):
    """A kind of run. Its steps fall from `first`, in radians, to zero, by the power `decay`."""

    first: float
    decay: float = 2
    fine_below: float = 0  # rough gradients put a peak about this far from its place


RACE, SAMPLE = Kind(0.6, decay=1), Kind(1.5)
CLIMB, POLISH = Kind(1.0, fine_below=0.015), Kind(0.1, fine_below=math.inf)
KEEPING, LOSING = Kind(0.7, fine_below=0.1), Kind(0.7)  # the response, along a path


@dataclass(frozen=True)
class Ascent:
    landscape: Landscape
    effort: Effort

    @property
    def path_runs(self) -> int:
        return self.effort.path_runs

    def optimum(self, starts: Tensor, targets: Tensor) -> Tensor:
        count, size = starts.shape[1:]
        runners, steps = targets.repeat_interleave(count), self.effort.race_steps
        ends, values = self._improve(Sphere(), starts.flatten(0, 1), runners, 1, steps, RACE)
        winners, _ = best(ends.view(-1, count, size), values.view(-1, count))
        return self.climb(winners, targets)

    def climb(self, starts: Tensor, targets: Tensor) -> Tensor:
        return self._improve(Sphere(), starts, targets, 1, self.effort.steps, CLIMB)[0]

    def polish(self, points: Tensor, targets: Tensor) -> Tensor:
        return self._improve(Sphere(), points, targets, 1, self.effort.polish_steps, POLISH)[0]

    def on_ring(
        self, ring: Ring, directions: Tensor, targets: Tensor, sign: int, is_path: bool
    ) -> tuple[Tensor, Tensor]:
        if sign > 0:
            directions = self._off_plateau(ring, directions, targets)
        if not is_path:
            return self._improve(ring, directions, targets, sign, self.effort.sample_steps, SAMPLE)
        if sign < 0:
            return self._improve(ring, directions, targets, -1, self.effort.selective_steps, LOSING)
        # Far from the centre, keeping the response is like finding a new optimum.
        steps = math.ceil(min(max(ring.angle / FAR, 0.25), 1) * self.effort.invariant_steps)
        return self._improve(ring, directions, targets, 1, steps, KEEPING)

    def _off_plateau(self, ring: Ring, directions: Tensor, targets: Tensor) -> Tensor:
        """A unit that is linear only near its optimum shows the way up at a right angle to it."""
        held = self.landscape.held(ring, targets)
        directions = held.enter(directions)
        rows = torch.arange(len(targets), device=targets.device)
        for roughness, least in ((ROUGH, 2 * FAINT), (EXACT, PLATEAU)):
            points = ring[rows].point(directions[rows])
            gradient = self.landscape.slope(points, targets[rows], 1, roughness).gradient
            uphill = held[rows].tangent(directions[rows], gradient)
            rows = rows[(length(uphill) <= least * length(gradient))[:, 0]]
            if not len(rows):
                return directions
        wide, steps = Ring(ring.axis[rows], math.pi / 2), self.effort.race_steps
        ends, _ = self._improve(wide, directions[rows], targets[rows], 1, steps, Kind(1.0))
        return directions.index_put((rows,), ends)

    def _improve(
        self, sphere: Sphere, starts: Tensor, targets: Tensor, sign: int, steps: int, kind: Kind
    ) -> tuple[Tensor, Tensor]:
        """Each run's end, or its start if that was better, and the value there."""
        landscape, count = self.landscape, len(starts)
        sphere = landscape.held(sphere, targets)
        starts = sphere.enter(starts)
        strides = [kind.first * (1 - step / steps) ** kind.decay for step in range(steps)]

        def run(rows: slice, stop: Event) -> tuple[Tensor, Tensor]:
            runs = Runs(landscape, sphere[rows], starts[rows], targets[rows], sign)
            ends = runs.follow(strides, kind.fine_below, stop)
            return better_of(landscape, sphere[rows], ends, starts[rows], targets[rows], sign)

        # Even batches, and as many for each stream.
        batches = landscape.streams * math.ceil(count / landscape.batch_size)
        edges = sorted({count * part // batches for part in range(batches + 1)})
        parts = in_streams(run, list(map(slice, edges, edges[1:])), landscape.streams)
        ends, values = map(torch.cat, zip(*parts, strict=True))
        return ends, values
