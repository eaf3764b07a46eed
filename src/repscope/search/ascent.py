"""Gradient ascent in ever longer runs, each from the end of the last, until they stop gaining."""

import math
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import NamedTuple

import torch
from torch import Tensor

from repscope.search.effort import Effort
from repscope.search.found import Climbed, Found, best, better_of, leading
from repscope.search.problem import LARGE, NEGLIGIBLE, Problem, Task, entered
from repscope.search.runs import NEAR, Schedule, run
from repscope.search.sphere import Ring, Sphere

GROWTH = 4  # from one run's steps to the next's
# Invariance needs its rings climbed as high as their peak, and an inversion a close match. A small
# field can afford this many times the steps for that.
LONGER = 3
# On a smooth function, the first run finds the peak. Later ones take steps this many times shorter.
SHORTER = 4
# Where a ring is flat, the way up shows on rings at these angles.
FURTHER = {
    Task.HIGH_SAMPLE: (0.2 * math.pi, 0.3 * math.pi, math.pi / 2),
    Task.HIGH_PATH: (math.pi / 2,),
}
LEAST_FOR_A_SET = 10  # steps: fewer leave its members at random, and capacity at its highest


class Plan(NamedTuple):
    steps: float  # of the longest run: in PLANS, as a share of the effort's
    stride: float  # of a first step, in radians
    softness: float
    shortest: float = 8  # steps: a shorter run would only delay the next

    @property
    def lengths(self) -> list[int]:
        """The steps of each run."""
        earlier = math.floor(math.log(max(self.steps / self.shortest, 1), GROWTH) + 1e-9)
        return [math.ceil(self.steps / GROWTH**power) for power in range(earlier, -1, -1)]


PLANS = {
    Task.OPTIMUM: Plan(1, 0.45, 3),
    Task.POLISH: Plan(1 / 4, 0.02, 0.1),
    # In one run, longer than a path's. Shorter ones gain too little, and would end the climb.
    Task.RIDGE: Plan(1 / 2, 0.08, 0.3, shortest=math.inf),
    Task.INVERSION: Plan(1 / 8, 0.45, 3),
    Task.HIGH_PATH: Plan(1 / 6, 0.2, 1),
    Task.LOW_PATH: Plan(1 / 20, 0.8, 1),
    Task.HIGH_SAMPLE: Plan(1 / 24, 0.55, 1, shortest=7),
    Task.LOW_SAMPLE: Plan(1 / 40, 0.8, 1),
}


@dataclass(frozen=True)
class Ascent:
    effort: Effort

    def evaluations(self, task: Task) -> float:
        return sum(self._plan(task, Sphere(), 1).lengths)

    def climb(
        self, problem: Problem, sphere: Sphere, starts: Tensor, targets: Tensor, task: Task
    ) -> Climbed:
        around_peak = _is_around_peak(problem, task)
        is_longer = around_peak or task in (Task.HIGH_PATH, Task.INVERSION)
        plan = self._plan(task, sphere, LONGER if is_longer and starts.shape[2] <= LARGE else 1)
        tolerance, at_centre = self.effort.tolerance, _at_centre(problem, sphere, starts, targets)

        def part(rows: slice) -> Climbed:
            rivals = entered(problem, sphere[rows], starts[rows], targets[rows])
            rivals = rivals if task is Task.OPTIMUM else leading(rivals, 1)
            own = (sphere[rows], targets[rows], at_centre[rows])
            climb = _Climb(problem, *own, plan, tolerance, task)
            return climb.with_retries(rivals) if around_peak else climb(rivals)

        parts = problem.in_batches(part, len(starts))
        climbed = Climbed(*map(torch.cat, zip(*parts, strict=True)))
        # A smooth peak's height is found long before its place.
        if task is Task.OPTIMUM and (rows := ~climbed.capped).any():
            own = (climbed.points[rows, None], targets[rows], Task.POLISH)
            climbed.found.put(rows, self.climb(problem, sphere, *own).found)
        return climbed

    def _plan(self, task: Task, sphere: Sphere, times: float) -> Plan:
        share, stride, softness, shortest = PLANS[task]
        # Near its centre a path has less far to go, but a turn of its direction also moves it less.
        reach = math.sqrt(sphere.radius) if task is Task.HIGH_PATH else 1.0
        least = LEAST_FOR_A_SET if task is Task.HIGH_SAMPLE else 1
        steps = max(self.effort.steps * share * times * reach, least)
        return Plan(steps, stride / reach, softness * reach, shortest)


def _is_around_peak(problem: Problem, task: Task) -> bool:
    """Whether a climb is on a ring, up to a height that its centre sets and that it may pass."""
    return task in (Task.HIGH_PATH, Task.HIGH_SAMPLE) and not problem.peaks_at_zero


def _at_centre(problem: Problem, sphere: Sphere, starts: Tensor, targets: Tensor) -> Tensor:
    """The value of the blank, or of each ring's axis. Neighbouring rows of one target share it."""
    _, which, counts = targets.unique_consecutive(return_inverse=True, return_counts=True)
    firsts = counts.cumsum(0) - counts
    return problem.value(sphere[firsts].centre(starts[firsts, 0]), targets[firsts])[which]


@dataclass(frozen=True)
class _Climb:
    problem: Problem
    sphere: Sphere
    targets: Tensor
    at_centre: Tensor  # the values from which heights are measured
    plan: Plan
    tolerance: float
    task: Task

    def __call__(self, rivals: Found) -> Climbed:
        """From the `rivals` (target, start, size), of which the worse drop out after each run."""
        problem, climbed = self.problem, Climbed.at(best(*rivals))
        rows = torch.arange(len(self.targets), device=self.targets.device)
        culling = 2 if rivals.points.shape[2] <= LARGE else GROWTH
        for index in range(len(self.plan.lengths)):
            each = rows.repeat_interleave(rivals.values.shape[1])
            points, values = self._run(index, rivals.points.flatten(0, 1), each)
            values = values.view_as(rivals.values)
            ends, earlier = Found(points.view_as(rivals.points), values), best(*rivals)
            rivals = leading(better_of(ends, rivals), math.ceil(values.shape[1] / culling))
            leaders, change = best(*rivals), best(*ends).values - earlier.values
            if problem.peaks_at_zero:  # a distance, which is already a share of its range
                margin, done = torch.full_like(change, self.tolerance), leaders.values > -NEAR
                earlier.put(done, leaders.of(done))
            else:
                margin = self.tolerance * (leaders.values - self.at_centre[rows]).abs()
                done = torch.zeros_like(rows, dtype=torch.bool)
            capped = ~done & (change > margin)
            climbed.put(rows, Climbed(*leaders, *earlier, climbed.start_values[rows], capped))
            # A run that ends below its start, or a unit that is still silent, may need more steps.
            done |= (change.abs() < margin) & (index > 0)
            rows, rivals = rows[~done], rivals.of(~done)
            if not len(rows):
                break
        return climbed

    def _run(self, index: int, starts: Tensor, rows: Tensor) -> Found:
        """The ends of the plan's run of that number."""
        problem, plan, targets = self.problem, self.plan, self.targets[rows]
        sphere, stride, peaks = problem.allowed(self.sphere[rows], targets), plan.stride, None
        if problem.is_smooth:
            if self.task is Task.OPTIMUM and index:
                stride /= SHORTER
            # A path has far to go in its early runs. A set's members would drift together.
            is_early = self.task is Task.HIGH_PATH and index < len(plan.lengths) - 1
            if _is_around_peak(problem, self.task) and not is_early:
                peaks = self.at_centre[rows]
        schedule = Schedule(plan.lengths[index], stride, plan.softness)
        ends = run(problem, sphere, starts, targets, schedule, peaks)
        return Found(ends, problem.value(sphere.point(ends), targets))

    def with_retries(self, starts: Found) -> Climbed:
        """The same on a ring around a peak, where a climb that gains nothing tries again.

        A set's short runs can be too short for a narrow peak. And a unit that is linear only near
        its optimum shows the way up further out.
        """
        climbed = self(starts)
        at_start = climbed.start_values.clone()
        real = at_start + NEGLIGIBLE * (self.at_centre - at_start)
        is_sample = self.task is Task.HIGH_SAMPLE

        def improve(rows: Tensor, again: Climbed, least: Tensor) -> None:
            wins = again.values > least[rows]
            climbed.put(rows[wins], again.apply(itemgetter(wins)))

        if is_sample and len(rows := (climbed.values < real).nonzero()[:, 0]):
            plan = self.plan._replace(steps=GROWTH * self.plan.lengths[0], shortest=math.inf)
            improve(rows, replace(self._of(rows), plan=plan)(climbed.found.of((rows, None))), real)
        if len(rows := (climbed.values < real).nonzero()[:, 0]):
            own, origin = self._of(rows), starts.of(rows)
            ways = own._from_further_out(origin.points[:, 0])
            # Where gains are faint, a climb would follow the last error of the centre instead.
            if is_sample:
                faint = Climbed.at(best(*origin))._replace(**best(*ways)._asdict())
                improve(rows, faint, at_start)
            improve(rows, own(ways), real)
        return climbed._replace(start_values=at_start)

    def _of(self, rows: Tensor) -> _Climb:
        sphere, targets, at_centre = self.sphere[rows], self.targets[rows], self.at_centre[rows]
        return replace(self, sphere=sphere, targets=targets, at_centre=at_centre)

    def _from_further_out(self, starts: Tensor) -> Found:
        """The best of the directions that climbs on wider rings find, with its value on this."""
        # A second start, as one may be silent. With opposite ones, a whole set would take one side.
        second = starts.roll(1, 1) if self.task is Task.HIGH_SAMPLE else -starts
        ways, both = [], torch.stack([starts, self.sphere.direction(second)], 1)
        for angle in FURTHER[self.task]:
            wide = Ring(self.sphere.centre(starts), angle)
            rivals = entered(self.problem, wide, both, self.targets)
            ways.append(replace(self, sphere=wide)(rivals).points)
        return leading(entered(self.problem, self.sphere, torch.stack(ways, 1), self.targets), 1)
