"""Searches at fixed angles from a centre: paths, sets of solutions, and the random walk."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.search.problem import (
    Found,
    Optimiser,
    Problem,
    RingSearch,
    SeededNoise,
    best,
    better_of,
)
from repscope.search.sphere import Ring

PAPER_ANGLES = tuple(math.pi * tenths / 10 for tenths in range(1, 6))
# Deep units of a trained network have lost their whole response by the paper's first angle.
ANGLES = (0.025 * math.pi, 0.05 * math.pi, *PAPER_ANGLES)
LARGE = 50_000  # values in a stimulus
HINTS = 6  # the known points nearest to a ring, of which the best may start its search
SET_SIZE, SET_ANGLE = 20, 0.1 * math.pi
NUDGE = 0.05  # the angle at which the slope at a centre is measured
NEGLIGIBLE = 0.02  # of what a random direction loses: a larger gain is always real
WALKS = 8
# Searches at the half angle found so far, and halvings of the way to it after each.
REFINEMENTS, HALVINGS = 2, 6
INVARIANT, SELECTIVE = 1, -1


def path_runs(size: int) -> int:
    """The independent runs along a path. In a large field, a second costs more than it gains."""
    return 1 if size > LARGE else 2


def checked_angles(angles: Sequence[float]) -> list[float]:
    values = np.asarray(angles, float)
    rising = values.ndim == 1 and len(values) and (np.diff(values, prepend=0) > 0).all()
    if not rising or values[-1] > math.pi / 2 + 1e-6:
        raise RepscopeError(f"angles must rise from above 0 to at most pi/2 radians, not {angles}.")
    return values.tolist()


@dataclass(frozen=True)
class Around:
    """The searches around some centres, one for each target."""

    optimiser: Optimiser
    problem: Problem
    noise: SeededNoise
    centres: Tensor
    targets: Tensor

    def of(self, rows: Tensor) -> "Around":
        return replace(self, centres=self.centres[rows], targets=self.targets[rows])

    def path(
        self,
        sign: int,
        angles: Sequence[float],
        ceiling: Tensor | None = None,
        hints: Found | None = None,
    ) -> Found:
        """The highest or lowest point at each angle, each search starting from the one before.

        A search starts from one of the `hints` instead, where that is better. A path that passes
        its `ceiling` ends there, and the rest of it is NaN.
        """
        runs, kind = path_runs(self.centres.shape[1]), RingSearch(True, sign == INVARIANT)
        signed = self.problem if kind.around_peak else self.problem.negated()
        directions = self._fan(f"path {sign}", runs)[2].unflatten(0, (-1, runs))
        path = Found.nothing(self.centres, len(angles))
        rows = torch.arange(len(self.centres), device=directions.device)
        hinted = hints and self._hinted(sign, angles, hints)
        for index, angle in enumerate(angles):
            centres, targets = self.centres[rows], self.targets[rows]
            if hinted:
                allowed, own = signed.allowed(Ring(centres, angle), targets), directions[:, -1]
                # With a little of its own, as a hint may be the centre itself.
                other = allowed.direction(hinted[index][rows] + 1e-4 * own)
                own[:] = better_of(signed, allowed, allowed.enter(own), other, targets).points
            ring = Ring(centres.repeat_interleave(runs, 0), angle)
            starts, runners = directions.flatten(0, 1), targets.repeat_interleave(runs)
            ends, values = self.optimiser.on_ring(signed, ring, starts, runners, kind)
            directions = ends.unflatten(0, (-1, runs))
            points = best(ring.point(ends).view_as(directions), values.view(-1, runs)).points
            # Afresh: under noise, the best run's own value is partly luck.
            values = self.problem.value(points, targets)
            path.points[rows, index], path.values[rows, index] = points, values
            if ceiling is not None and (passed := values > ceiling[rows]).any():
                if passed.all():
                    break
                rows, directions = rows[~passed], directions[~passed]
        return path

    def crossing(self, levels: Tensor, path: Found, angles: Sequence[float]) -> Tensor:
        """The least angle at which each value falls to its level, from a selective `path`.

        It is a right angle where nothing nearer gets there.
        """
        first = (path.values <= levels[:, None]).cumsum(1).eq(0).sum(1)
        start = path.points[torch.arange(len(first)), first.clamp_max(len(angles) - 1)]
        directions, signed = Ring(self.centres, 0).direction(start), self.problem.negated()
        found = self._fall(levels, directions, levels.new_tensor([*angles, math.pi / 2])[first])
        for _ in range(REFINEMENTS):
            ring, kind = Ring(self.centres, found[:, None]), RingSearch(True, False)
            directions = self.optimiser.on_ring(signed, ring, directions, self.targets, kind).points
            found = self._fall(levels, directions, found)
        return found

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

    def solutions(self, sign: int) -> Found:
        """Independent searches at one small angle. Their spread shows how many answers it has."""
        axes, targets, starts = self._fan(f"set {sign}", SET_SIZE)
        ring, kind = Ring(axes, SET_ANGLE), RingSearch(False, sign == INVARIANT)
        signed = self.problem if kind.around_peak else self.problem.negated()
        starts, value = signed.allowed(ring, targets).enter(starts), self.problem.value
        ends, found = self.optimiser.on_ring(signed, ring, starts, targets, kind)
        found = sign * found
        # Where all directions are as good, the centre's last error would still draw every run to
        # one of them. So a run stays at its start if the slope at the centre explains its gain.
        at_start = value(ring.point(starts), targets)
        drop = value(self.centres, self.targets).repeat_interleave(SET_SIZE) - at_start
        gains = (found - at_start).abs()
        gained = gains > NEGLIGIBLE * drop.abs()
        if (rows := ~gained).any():
            nudged = Ring(axes[rows], NUDGE)
            forth, back = (self._at(nudged, way * ends[rows], targets[rows]) for way in (1, -1))
            explained = ((forth - back) * math.sin(SET_ANGLE) / math.sin(NUDGE)).abs() / 2
            gained[rows] = gains[rows] > 1.5 * explained + 5e-7 * found[rows].abs()
        points = ring.point(torch.where(gained[:, None], ends, starts))
        values = torch.where(gained, found, at_start)
        return Found(points.unflatten(0, (-1, SET_SIZE)), values.view(-1, SET_SIZE))

    def random_walk(self, angles: Sequence[float]) -> Tensor:
        """Values (centre, angle, walk) in random directions."""
        axes, targets, directions = self._fan("walk", WALKS)
        values = [self._at(Ring(axes, angle), directions, targets) for angle in angles]
        return torch.stack([found.view(-1, WALKS) for found in values], 1)

    def _at(self, ring: Ring, directions: Tensor, targets: Tensor) -> Tensor:
        """The values in those directions, or the nearest that the limits allow."""
        allowed = self.problem.allowed(ring, targets)
        return self.problem.value(ring.point(allowed.enter(directions)), targets)

    def _fan(self, purpose: str, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each centre and target `count` times, with a random direction at right angles."""
        axes = self.centres.repeat_interleave(count, 0)
        noise = self.noise.normal(purpose, self.targets, count, axes.shape[1]).flatten(0, 1)
        return axes, self.targets.repeat_interleave(count), Ring(axes, 0).direction(noise)
