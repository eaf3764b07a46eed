"""Searches at fixed angles from a centre: paths, sets of solutions, and the random walk."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.search.found import Climbed, Found, best
from repscope.search.problem import LARGE, NEGLIGIBLE, Optimiser, Problem, SeededNoise, Task
from repscope.search.sphere import Ring

PAPER_ANGLES = tuple(math.pi * tenths / 10 for tenths in range(1, 6))
# Deep units of a trained network have lost their whole response by the paper's first angle.
ANGLES = (0.025 * math.pi, 0.05 * math.pi, *PAPER_ANGLES)
HINTS = 6  # the known points nearest to a ring, of which the best may start its search
SET_SIZE, SET_ANGLE = 20, 0.1 * math.pi
NUDGE = 0.05  # the angle at which the slope at a centre is measured
WALKS, WALKS_IF_LARGE = 8, 2
# Searches at the half angle found so far, and halvings of the way to it after each.
REFINEMENTS, HALVINGS = 2, 6
INVARIANT, SELECTIVE = 1, -1


def checked_angles(angles: Sequence[float]) -> list[float]:
    values = np.asarray(angles)
    is_list = values.ndim == 1 and len(values) and values.dtype.kind in "fiu"
    rising = is_list and (np.diff(values, prepend=0) > 0).all()
    if not rising or values[-1] > math.pi / 2 + 1e-6:
        raise RepscopeError(f"angles must rise from above 0 to at most pi/2 radians, not {angles}.")
    return values.astype(float).tolist()


@dataclass(frozen=True)
class Around:
    """The searches around some centres, one for each target."""

    optimiser: Optimiser
    problem: Problem
    noise: SeededNoise
    centres: Tensor
    targets: Tensor

    def of(self, rows: Tensor) -> Around:
        return replace(self, centres=self.centres[rows], targets=self.targets[rows])

    def path(
        self,
        sign: int,
        angles: Sequence[float],
        ceiling: Tensor | None = None,
        hints: Found | None = None,
    ) -> Climbed:
        """The highest or lowest point at each angle, each search starting from the one before.

        A search starts from one of the `hints` instead, where that is better. A path that passes
        its `ceiling` ends there, and the rest of it is NaN.
        """
        task = Task.HIGH_PATH if sign == INVARIANT else Task.LOW_PATH
        starts = self._fan(f"path {sign}", 1)[2][:, None]
        path = Climbed.at(Found.nothing(self.centres, len(angles)))
        rows = torch.arange(len(self.centres), device=starts.device)
        hinted = hints and self._hinted(sign, angles, hints)
        for index, angle in enumerate(angles):
            ring = Ring(self.centres[rows], angle)
            if hinted:
                # With a little of its own, as a hint may be the centre itself.
                other = ring.direction(hinted[index][rows] + 1e-4 * starts[:, 0])
                starts = torch.cat([starts, other[:, None]], 1)
            climbed = self._climb(sign, ring, starts, self.targets[rows], task)
            path.put((rows, index), _on(ring, climbed))
            starts = climbed.points[:, None]
            if ceiling is not None and (passed := climbed.values > ceiling[rows]).any():
                if passed.all():
                    break
                rows, starts = rows[~passed], starts[~passed]
        return path

    def crossing(self, levels: Tensor, path: Found, angles: Sequence[float]) -> Tensor:
        """The least angle at which each value falls to its level, beside that one search earlier.

        It starts from a selective `path`, and is a right angle where nothing nearer gets there.
        """
        first = (path.values <= levels[:, None]).cumsum(1).eq(0).sum(1)
        start = path.points[torch.arange(len(first)), first.clamp_max(len(angles) - 1)]
        directions = Ring(self.centres, 0).direction(start)
        found = [self._fall(levels, directions, levels.new_tensor([*angles, math.pi / 2])[first])]
        for _ in range(REFINEMENTS):
            ring, starts = Ring(self.centres, found[-1][:, None]), directions[:, None]
            directions = self._climb(SELECTIVE, ring, starts, self.targets, Task.LOW_PATH).points
            found.append(self._fall(levels, directions, found[-1]))
        return torch.stack(found[:-3:-1], 1)

    def _climb(self, sign: int, ring: Ring, starts: Tensor, targets: Tensor, task: Task) -> Climbed:
        signed = self.problem if sign == INVARIANT else self.problem.negated()
        return self.optimiser.climb(signed, ring, starts, targets, task).signed(sign)

    def _fall(self, levels: Tensor, directions: Tensor, limits: Tensor) -> Tensor:
        """The angle at which each direction's value falls to its level, or else its limit."""

        def at(angles: Tensor) -> Tensor:
            ring = Ring(self.centres, angles[:, None])
            return torch.stack([angles, self._at(ring, directions, self.targets) - levels])

        above, below = at(1e-3 * limits), at(limits)
        for _ in range(HALVINGS):
            middle = at((above[0] + below[0]) / 2)
            above, below = middle.where(middle[1] > 0, above), below.where(middle[1] > 0, middle)
        share = (above[1] / (above[1] - below[1])).clamp(0, 1)
        return above[0].lerp(below[0], share).where(below[1] < 0, limits)

    def _hinted(self, sign: int, angles: Sequence[float], hints: Found) -> list[Tensor]:
        """For each angle, the best of the hints that lie nearest to it."""
        away = (hints.points @ self.centres[..., None])[..., 0].clamp(-1, 1).acos()
        rows = torch.arange(len(away), device=away.device)[:, None]
        nearest = ((away - angle).abs().argsort(1)[:, :HINTS] for angle in angles)
        return [
            best(hints.points[rows, near], sign * hints.values[rows, near])[0] for near in nearest
        ]

    def solutions(self, sign: int) -> Climbed:
        """Independent searches at one small angle. Their spread shows how many answers it has."""
        axes, targets, starts = self._fan(f"set {sign}", SET_SIZE)
        ring, task = (
            Ring(axes, SET_ANGLE),
            Task.HIGH_SAMPLE if sign == INVARIANT else Task.LOW_SAMPLE,
        )
        climbed = self._climb(sign, ring, starts[:, None], targets, task)
        # Where all directions are as good, the centre's last error would still draw every run to
        # one of them. So a run stays at its start if the slope at the centre explains its gain.
        ends, found, at_start = climbed.points, climbed.values, climbed.start_values
        drop = self.problem.value(self.centres, self.targets).repeat_interleave(SET_SIZE) - at_start
        gains = (found - at_start).abs()
        idle = gains <= NEGLIGIBLE * drop.abs()
        if (rows := idle.clone()).any():
            nudged = Ring(axes[rows], NUDGE)
            forth, back = (self._at(nudged, way * ends[rows], targets[rows]) for way in (1, -1))
            explained = ((forth - back) * math.sin(SET_ANGLE) / math.sin(NUDGE)).abs() / 2
            idle[rows] = gains[rows] <= 1.5 * explained + 5e-7 * found[rows].abs()
        starts = self.problem.allowed(ring, targets).enter(starts)
        climbed.put(idle, Climbed.at(Found(starts, at_start).of(idle)))
        return _on(ring, climbed).apply(lambda each: each.unflatten(0, (-1, SET_SIZE)))

    def random_walk(self, angles: Sequence[float]) -> Tensor:
        """Values (centre, angle, walk) in random directions."""
        count = WALKS if self.centres.shape[1] <= LARGE else WALKS_IF_LARGE
        axes, targets, directions = self._fan("walk", count)
        values = [self._at(Ring(axes, angle), directions, targets) for angle in angles]
        return torch.stack([found.view(-1, count) for found in values], 1)

    def _at(self, ring: Ring, directions: Tensor, targets: Tensor) -> Tensor:
        """The values in those directions, or the nearest that the limits allow."""
        allowed = self.problem.allowed(ring, targets)
        return self.problem.value(ring.point(allowed.enter(directions)), targets)

    def _fan(self, purpose: str, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each centre and target `count` times, with a random direction at right angles."""
        axes = self.centres.repeat_interleave(count, 0)
        noise = self.noise.normal(purpose, self.targets, count, axes.shape[1]).flatten(0, 1)
        return axes, self.targets.repeat_interleave(count), Ring(axes, 0).direction(noise)


def _on(ring: Ring, climbed: Climbed) -> Climbed:
    """With the ring's points in place of their directions."""
    points, earlier = map(ring.point, (climbed.points, climbed.earlier_points))
    return climbed._replace(points=points, earlier_points=earlier)
