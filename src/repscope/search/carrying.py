"""Carries a point to the unit sphere without losing its value on the way."""

import torch
from torch import Tensor

from repscope.search.problem import Landscape
from repscope.search.sphere import length, reject, unit

FIRST_STEP, LONGEST_STEP = 0.02, 0.3
KEPT = 0.9  # of its gain: a step that changes the length may lose the rest


def carry(
    landscape: Landscape, points: Tensor, targets: Tensor, floors: Tensor, steps: int
) -> Tensor:
    """Unit points near some of any length, whose values are above their `floors`.

    A sparse unit that fires for a photograph can fall silent, and have no gradient, once that is
    scaled or moved a little. So each step climbs as it scales, and one that loses much is undone.
    """
    directions, radii = unit(points), length(points)
    gains = (landscape.value(points, targets) - floors)[:, None]
    strides = torch.full_like(radii, FIRST_STEP)
    for _ in range(steps):
        gradient = landscape.gradient(radii * directions, targets, 1, False)
        moved = unit(directions + strides * unit(reject(gradient, directions)))
        scaled = radii * (-radii.log()).clamp(-2 * strides, 2 * strides).exp()
        found = (landscape.value(scaled * moved, targets) - floors)[:, None]
        holds = found > gains * torch.where((radii - scaled).abs() > 1e-6, KEPT, 1.0)
        directions, radii, gains = (
            torch.where(holds, new, old)
            for new, old in ((moved, directions), (scaled, radii), (found, gains))
        )
        strides = torch.where(holds, 1.5 * strides, strides / 2).clamp_max(LONGEST_STEP)
    return directions
