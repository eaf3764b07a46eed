"""Brings a point to the unit sphere without losing its value on the way."""

import torch
from torch import Tensor

from repscope.search.problem import Problem
from repscope.search.sphere import length, reject, unit

STEPS, FIRST_STEP, LONGEST_STEP = 60, 0.02, 0.3
KEPT = 0.7  # of its gain: a step that changes the length may lose the rest


def rescale(problem: Problem, points: Tensor, targets: Tensor, floors: Tensor) -> Tensor:
    """Unit points near some of any length, whose values are above their `floors`.

    A sparse unit that fires for a photograph can fall silent, and have no gradient, once that is
    scaled or moved a little. So it climbs and scales in turn, and a step that loses much is undone.
    """
    directions, radii = unit(points), length(points)

    def gain(directions: Tensor, radii: Tensor) -> Tensor:
        return (problem.value(radii * directions, targets) - floors)[:, None]

    gains = gain(directions, radii)
    turns = paces = torch.full_like(radii, FIRST_STEP)
    for _ in range(STEPS):
        gradient = problem.slope(radii * directions, targets).gradient
        moved = unit(directions + turns * unit(reject(gradient, directions)))
        holds = (found := gain(moved, radii)) > gains
        directions, gains = moved.where(holds, directions), found.where(holds, gains)
        turns = _next(turns, holds)

        scaled = radii * (-radii.log()).clamp(-paces, paces).exp()
        holds = (found := gain(directions, scaled)) > KEPT * gains
        radii, gains = scaled.where(holds, radii), found.where(holds, gains)
        paces = _next(paces, holds).clamp_min(FIRST_STEP)
    return directions


def _next(steps: Tensor, held: Tensor) -> Tensor:
    return torch.where(held, 1.5 * steps, steps / 2).clamp_max(LONGEST_STEP)
