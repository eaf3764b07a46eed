"""A stimulus space seen through a mask."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from repscope.search.spaces import PixelSpace
from repscope.search.sphere import dot

SOLVER_STEPS, SOLVED = 500, 1e-12


@dataclass
class MaskedSpace(PixelSpace):
    """x = mask * filter(z), where z is an image that is zero wherever the mask is.

    The filter is the `inner` space's W, from pixels to pixels. So W is still linear and invertible,
    and no energy can hide behind the mask. `masks` is (row, y, x): one, or one for each point.
    """

    inner: PixelSpace
    masks: Tensor

    def __post_init__(self) -> None:
        self.shape = self.inner.shape

    def stimuli(self, points: Tensor) -> Tensor:
        images = self.inner.filtered(points.unflatten(-1, self.shape))
        return images * self._beside(images)

    def points(self, stimuli: Tensor) -> Tensor:
        """The z that shows each stimulus wherever the mask is open, by conjugate gradients."""
        masks = self._beside(stimuli)
        is_open = masks > 0
        residual = torch.where(is_open, stimuli / masks, 0).flatten(-3)
        points, heading, error = torch.zeros_like(residual), residual, dot(residual, residual)
        enough = SOLVED * error
        for _ in range(SOLVER_STEPS):
            if not (unsolved := error > enough).any():
                break
            shown = (self.inner.filtered(heading.unflatten(-1, self.shape)) * is_open).flatten(-3)
            stride = torch.where(unsolved, error / dot(heading, shown), 0)
            points, residual = points + stride * heading, residual - stride * shown
            before, error = error, dot(residual, residual)
            heading = residual + torch.where(unsolved, error / before, 0) * heading
        return points

    def pull_back(self, gradients: Tensor) -> Tensor:
        masks = self._beside(gradients)
        return (self.inner.filtered(gradients * masks) * (masks > 0)).flatten(-3)

    def record(self) -> dict[str, Any]:
        return self.inner.record()

    def _beside(self, images: Tensor) -> Tensor:
        """The masks, to broadcast against images (row, ..., channel, y, x)."""
        masks = self.masks.view(-1, *[1] * (images.ndim - 3), *self.shape[1:])
        return masks.to(images.device)
