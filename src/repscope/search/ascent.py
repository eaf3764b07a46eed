"""Gradient ascent along the sphere, many rows at once.

Steps have a set length that falls to zero, whatever the gradient's size. The first are long enough
to leave a poor peak, and the last settle on a ridge, where a line search would stall.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from repscope.search.effort import Effort
from repscope.search.problem import Found, Problem, RingSearch, best, better_of
from repscope.search.runs import Runs, Schedule
from repscope.search.sphere import Ring, Sphere, length, unit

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
    effort: Effort

    def optimum(self, problem: Problem, starts: Tensor, targets: Tensor) -> Tensor:
        count, size = starts.shape[1:]
        runners, race = targets.repeat_interleave(count), Schedule(self.effort.race_steps, 0.6, 1)
        ends, values = _improve(problem, Sphere(), starts.flatten(0, 1), runners, race)
        winners, _ = best(ends.view(-1, count, size), values.view(-1, count))
        return self.climb(problem, winners, targets)

    def climb(self, problem: Problem, starts: Tensor, targets: Tensor) -> Tensor:
        schedule = Schedule(self.effort.steps, 0.6, 1.4, settling=self.effort.steps // 10)
        return _improve(problem, Sphere(), starts, targets, schedule).points

    def polish(self, problem: Problem, points: Tensor, targets: Tensor) -> Tensor:
        """A deep unit's peak is a long ridge. Left unclimbed, every path would beat it."""
        steps = self.effort.polish_steps
        before, floors = problem.value(points, targets), problem.value(0 * points, targets)
        short = Schedule(steps, 0.1, 2, steps)
        points, values = _improve(problem, Sphere(), points, targets, short)
        if (rows := values - before > GAINING * (values - floors)).any():
            starts, own, steps = points[rows], targets[rows], LONGER * steps
            ridge = Schedule(steps, _stride(problem, starts, own), 1.6, steps // 6)
            points[rows] = _improve(problem, Sphere(), starts, own, ridge).points
        return points

    def on_ring(
        self, problem: Problem, ring: Ring, starts: Tensor, targets: Tensor, kind: RingSearch
    ) -> Found:
        effort = self.effort
        if kind.around_peak:
            starts = self._off_plateau(problem, ring, starts, targets)
        if not kind.is_path:
            schedule = Schedule(effort.sample_steps, 1.5, 2)
        elif not kind.around_peak:
            schedule = Schedule(effort.selective_steps, LONGEST, 1.4)
        else:
            # Far from the centre, keeping the response is like finding a new optimum.
            steps = math.ceil(min(max(ring.angle / FAR, 0.25), 1) * effort.invariant_steps)
            first = (_stride(problem, ring.axis, targets) / ring.radius**0.5).clamp_max(LONGEST)
            schedule = Schedule(steps, first, 1.6, effort.invariant_steps // 3)
        return _improve(problem, ring, starts, targets, schedule)

    def evaluations(self, climbs: float, angles: int, samples: int) -> float:
        effort = self.effort
        angle = effort.invariant_steps + effort.selective_steps
        return climbs * effort.steps + angles * angle + samples * effort.sample_steps

    def _off_plateau(self, problem: Problem, ring: Ring, starts: Tensor, targets: Tensor) -> Tensor:
        """A unit that is linear only near its optimum shows the way up at a right angle to it."""
        allowed = problem.allowed(ring, targets)
        starts, rows = allowed.enter(starts), torch.arange(len(targets), device=targets.device)
        for guide in (*problem.approximations[:1], problem):
            gradient = guide.slope(ring[rows].point(starts[rows]), targets[rows]).gradient
            least = max(2 * guide.accuracy.slope, PLATEAU) * length(gradient)
            rows = rows[(length(allowed[rows].tangent(starts[rows], gradient)) <= least)[:, 0]]
            if not len(rows):
                return starts
        wide, schedule = Ring(ring.axis[rows], math.pi / 2), Schedule(self.effort.race_steps, 1, 2)
        ends, _ = _improve(problem, wide, starts[rows], targets[rows], schedule)
        return starts.index_put((rows,), ends)


def _stride(problem: Problem, peaks: Tensor, targets: Tensor) -> Tensor:
    """The first step (row, 1) of a run that should stay near these peaks."""
    if problem.peaks_at_zero:  # where Polyak's rule shortens the steps
        return torch.full_like(peaks[:, :1], LONGEST)
    sphere, slope = problem.allowed(Sphere(), targets), problem.slope(peaks, targets)
    uphill = unit(sphere.tangent(peaks, slope.gradient))
    beyond = sphere.step(peaks, peaks.new_tensor(PROBE), uphill)
    lower, floors = (problem.value(points, targets) for points in (beyond, 0 * peaks))
    lost = ((slope.values - lower) / (slope.values - floors)).abs().nan_to_num(0)
    return (PROBE * RISKED / lost).clamp(PROBE, LONGEST)[:, None]


def _improve(
    problem: Problem, sphere: Sphere, starts: Tensor, targets: Tensor, schedule: Schedule
) -> Found:
    """Each run's end, or its start if that was better, and the value there."""
    sphere = problem.allowed(sphere, targets)
    starts, firsts = sphere.enter(starts), schedule.first * torch.ones_like(starts[:, :1])

    def run(rows: slice) -> Found:
        runs = Runs(
            sphere[rows], starts[rows], targets[rows], schedule._replace(first=firsts[rows])
        )
        return better_of(problem, sphere[rows], runs.follow(problem), starts[rows], targets[rows])

    return Found(*map(torch.cat, zip(*problem.in_batches(run, len(starts)), strict=True)))
