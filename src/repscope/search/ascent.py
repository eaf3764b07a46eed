"""Gradient ascent along the sphere, many rows at once.

Steps have a set length that falls to zero, whatever the gradient's size. The first are long enough
to leave a poor peak, and the last settle on a ridge, where a line search would stall.
"""

import math
from dataclasses import dataclass
from threading import Event

import torch
from torch import Tensor

from repscope.search.effort import Effort
from repscope.search.problem import EXACT, FINE, ROUGH, Landscape, best, better_of
from repscope.search.runs import FAINT, Runs, Schedule
from repscope.search.sphere import Ring, Sphere, length, unit
from repscope.search.streams import in_streams

FAR = 0.2 * math.pi
# A start with less slope than this is on a plateau.
PLATEAU = 1e-3
# A peak is as narrow as the share of its height that a step of PROBE radians loses. Steps near it
# start at the length that would lose RISKED, or at LONGEST: longer ones never find the way back.
PROBE, RISKED, LONGEST = 0.1, 0.45, 0.7
# A peak whose polishing gained this share is climbed this many times longer.
GAINING, LONGER = 0.01, 8


@dataclass(frozen=True)
class Ascent:
    landscape: Landscape
    effort: Effort

    def optimum(self, starts: Tensor, targets: Tensor) -> Tensor:
        count, size = starts.shape[1:]
        runners, steps = targets.repeat_interleave(count), self.effort.race_steps
        race = Schedule(steps, 0.6, decay=1)
        ends, values = self._improve(Sphere(), starts.flatten(0, 1), runners, 1, race)
        winners, _ = best(ends.view(-1, count, size), values.view(-1, count))
        return self.climb(winners, targets)

    def climb(self, starts: Tensor, targets: Tensor) -> Tensor:
        schedule = Schedule(self.effort.steps, 0.6, 1.4, fine_steps=self.effort.steps // 10)
        return self._improve(Sphere(), starts, targets, 1, schedule)[0]

    def polish(self, points: Tensor, targets: Tensor) -> Tensor:
        """A deep unit's peak is a long ridge. Left unclimbed, every path would beat it."""
        steps, value = self.effort.polish_steps, self.landscape.value
        before, floors = value(points, targets), value(0 * points, targets)
        points, values = self._improve(Sphere(), points, targets, 1, Schedule(steps, 0.1, 2, steps))
        if (rows := values - before > GAINING * (values - floors)).any():
            starts, own, steps = points[rows], targets[rows], LONGER * steps
            ridge = Schedule(steps, self._stride(starts, own), 1.6, steps // 6)
            points[rows] = self._improve(Sphere(), starts, own, 1, ridge)[0]
        return points

    def on_ring(
        self, ring: Ring, directions: Tensor, targets: Tensor, sign: int, is_path: bool
    ) -> tuple[Tensor, Tensor]:
        effort = self.effort
        if sign > 0:
            directions = self._off_plateau(ring, directions, targets)
        if not is_path:
            schedule = Schedule(effort.sample_steps, 1.5, 2)
        elif sign < 0:
            schedule = Schedule(effort.selective_steps, LONGEST, 1.4)
        else:
            # Far from the centre, keeping the response is like finding a new optimum.
            steps = math.ceil(min(max(ring.angle / FAR, 0.25), 1) * effort.invariant_steps)
            first = (self._stride(ring.axis, targets) / ring.radius**0.5).clamp_max(LONGEST)
            schedule = Schedule(steps, first, 1.6, effort.invariant_steps // 3)
        return self._improve(ring, directions, targets, sign, schedule)

    def _stride(self, peaks: Tensor, targets: Tensor) -> Tensor:
        """The first step (row, 1) of a run that should stay near these peaks."""
        landscape, probe = self.landscape, peaks.new_tensor(PROBE)
        if landscape.peaks_at_zero:  # where Polyak's rule shortens the steps
            return torch.full_like(peaks[:, :1], LONGEST)
        sphere, slope = landscape.held(Sphere(), targets), landscape.slope(peaks, targets, 1, FINE)
        beyond = sphere.step(peaks, probe, unit(sphere.tangent(peaks, slope.gradient)))
        lower, floors = (landscape.value(points, targets) for points in (beyond, 0 * peaks))
        lost = ((slope.values - lower) / (slope.values - floors)).abs().nan_to_num(0)
        return (PROBE * RISKED / lost).clamp(PROBE, LONGEST)[:, None]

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
        ends, _ = self._improve(wide, directions[rows], targets[rows], 1, Schedule(steps, 1.0, 2))
        return directions.index_put((rows,), ends)

    def _improve(
        self, sphere: Sphere, starts: Tensor, targets: Tensor, sign: int, schedule: Schedule
    ) -> tuple[Tensor, Tensor]:
        """Each run's end, or its start if that was better, and the value there."""
        landscape, count = self.landscape, len(starts)
        sphere = landscape.held(sphere, targets)
        starts, firsts = sphere.enter(starts), schedule.first * torch.ones_like(starts[:, :1])

        def run(rows: slice, stop: Event) -> tuple[Tensor, Tensor]:
            runs = Runs(landscape, sphere[rows], starts[rows], targets[rows], sign)
            ends = runs.follow(schedule._replace(first=firsts[rows]), stop)
            return better_of(landscape, sphere[rows], ends, starts[rows], targets[rows], sign)

        # Even batches, and as many for each stream.
        streams = landscape.streams(count)
        batches = streams * math.ceil(count / landscape.batch_size)
        edges = sorted({count * part // batches for part in range(batches + 1)})
        parts = in_streams(run, list(map(slice, edges, edges[1:])), streams)
        ends, values = map(torch.cat, zip(*parts, strict=True))
        return ends, values
