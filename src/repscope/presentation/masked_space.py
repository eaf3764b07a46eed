"""A stimulus space behind a mask: the one place where a mask is applied."""

import torch
from torch import Tensor

from repscope.presentation.spaces import Space
from repscope.search.sphere import dot

SOLVER_STEPS, SOLVED = 500, 1e-12


class MaskedSpace(Space):
    """A point is an image that is zero wherever its mask is, and `inner` filters it.

    So W is still linear and invertible, and no energy can hide behind the mask. There is a mask
    for each row of a batch.
    """

    def __init__(self, inner: Space, masks: Tensor) -> None:
        super().__init__(inner.shape)
        self._inner, self._masks = inner, masks

    def __getitem__(self, targets: Tensor) -> "MaskedSpace":
        return MaskedSpace(self._inner, self._masks[targets])

    def masked(self, patterns: Tensor) -> Tensor:
        return patterns * self._beside(patterns)

    def patterns(self, points: Tensor) -> Tensor:
        return self._inner.filtered(self._open_part(super().patterns(points)))

    def points(self, patterns: Tensor) -> Tensor:
        """The z that gives each pattern wherever the mask is open, by conjugate gradients."""
        residual = super().points(self._open_part(patterns))
        points, heading, error = torch.zeros_like(residual), residual, dot(residual, residual)
        enough = SOLVED * error
        for _ in range(SOLVER_STEPS):
            if not (unsolved := error > enough).any():
                break
            shown = super().points(self._open_part(self.patterns(heading)))
            stride = torch.where(unsolved, error / dot(heading, shown), 0)
            points, residual = points + stride * heading, residual - stride * shown
            before, error = error, dot(residual, residual)
            heading = residual + torch.where(unsolved, error / before, 0) * heading
        return points

    def _open_part(self, patterns: Tensor) -> Tensor:
        return patterns.where(self._beside(patterns) > 0, 0)

    def _beside(self, patterns: Tensor) -> Tensor:
        """The masks, to broadcast against patterns (row, ..., channel, *axes)."""
        between = [1] * (patterns.ndim - len(self.shape))
        return self._masks.view(-1, *between, *self.shape[1:]).to(patterns.device)
