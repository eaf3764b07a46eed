"""Sets of points that repel each other, while each keeps its value above a floor."""

import torch
from torch import Tensor

from repscope.search.problem import Optimiser, Problem, Task
from repscope.search.sphere import Sphere, dot, length, reject, unit

FIRST_STEP, LAST_STEP, MOMENTUM = 0.3, 0.002, 0.5
# Points repel with the distance to minus this power, so the closest pairs count most.
POWER = 4
# A point this far below its floor stops moving sideways, until it has climbed back.
LOST = 0.2
HALVINGS = 10
PUSHES = [0.68**count for count in range(10)]  # radians


def spread(
    problem: Problem,
    safe: Tensor,
    starts: Tensor,
    targets: Tensor,
    floors: Tensor,
    scales: Tensor,
    steps: int,
) -> Tensor:
    """Points (set, k, size) as far apart as they get, none with a value below its set's floor.

    Each leaves from one of `starts`, and has a `safe` point above the floor to go back to. Its
    height over the floor is measured in `scales`, the whole range of its function.
    """
    count, safe = starts.shape[1], safe.flatten(0, 1)
    runners, floors, scales = (each.repeat_interleave(count) for each in (targets, floors, scales))
    sphere = problem.allowed(Sphere(), runners)

    def height(points: Tensor) -> Tensor:
        return ((problem.value(points, runners) - floors) / scales).nan_to_num(-1)[:, None]

    points = sphere.direction(starts.flatten(0, 1))
    sideways = torch.zeros_like(points)
    for step in range(steps):
        stride = FIRST_STEP * (1 - step / steps) ** 2 + LAST_STEP
        over = height(points)
        safe = torch.where(over >= 0, points, safe)
        up = unit(sphere.tangent(points, problem.slope(points, runners).gradient))
        push = sphere.tangent(points, _repulsion(points.unflatten(0, (-1, count))).flatten(0, 1))
        level = reject(push, up)
        sideways = reject(sphere.tangent(points, unit(level) + MOMENTUM * sideways), up)
        # The push may take a point down as far as its floor, and no further.
        climb = (dot(push, up) / length(level).clamp_min(1e-30)).maximum(-over / stride)
        velocity = (1 + over / LOST).clamp(0, 1) * (1 - MOMENTUM) * sideways
        points = sphere.step(
            points, torch.full_like(over, stride), velocity + climb.clamp(-1, 1) * up
        )
    # Those that end below the floor go back towards where they last stood above it.
    safe = torch.where(height(points) >= 0, points, safe)
    for _ in range(HALVINGS):
        middle = sphere.direction(safe + points)
        holds = height(middle) >= 0
        safe, points = torch.where(holds, middle, safe), torch.where(holds, points, middle)
    return safe.unflatten(0, (-1, count))


def diversity(points: Tensor) -> Tensor:
    """The mean angle from each point (set, k, size) to the nearest other one of its set."""
    apart = (points @ points.mT).clamp(-1, 1).acos()
    apart.diagonal(dim1=1, dim2=2).fill_(torch.pi)
    return apart.amin(2).mean(1)


def _repulsion(points: Tensor) -> Tensor:
    """The direction in which the others of its set push each point (set, k, size)."""
    squares = (2 - 2 * points @ points.mT).clamp_min(1e-6)
    squares.diagonal(dim1=1, dim2=2).fill_(torch.inf)
    weights = (squares / squares.amin(2, keepdim=True)) ** (-POWER / 2 - 1)
    return unit(weights.sum(2, keepdim=True) * points - weights @ points)


def push_apart(optimiser: Optimiser, problem: Problem, points: Tensor, targets: Tensor) -> Tensor:
    """Points (set, k, size) that have been climbed and pushed apart in turn, ever less far.

    Where the peak is a whole surface, as for a distance, each climb undoes only the part of a push
    that left it.
    """
    runners = targets.repeat_interleave(points.shape[1])
    for stride in PUSHES:
        starts = unit(points.flatten(0, 1))[:, None]
        climbed = optimiser.climb(problem, Sphere(), starts, runners, Task.INVERSION)
        points = climbed.points.view_as(points)
        points = points + stride * unit(reject(_repulsion(points), points))
    return points
