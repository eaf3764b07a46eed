"""Small linear maps as one matrix product, where calling their own kernels would take longer."""

from collections.abc import Callable

import torch
from torch import Tensor

MOST_ENTRIES = 2**17  # of a matrix
MOST_MULTIPLICATIONS = 2**22  # for a batch: they take as long as a call of oneDNN


class SmallMap:
    """An affine `function` of each item of a batch. The items always have the same shape."""

    def __init__(self, function: Callable[[Tensor], Tensor], size_in: int, size_out: int) -> None:
        self._function, entries = function, size_in * size_out
        self._most_items = MOST_MULTIPLICATIONS // entries if entries <= MOST_ENTRIES else 0
        self._known: tuple[Tensor, Tensor] | None = None

    def __call__(self, batch: Tensor) -> Tensor:
        if not (batch.is_cpu and 0 < len(batch) <= self._most_items):
            return self._function(batch)
        offset, matrix = self._known = self._known or self._measured(batch[:1])
        product = torch.addmm(offset.view(-1), batch.flatten(1), matrix)
        # Not as a view, which autograd would have to rebuild after an activation in place.
        return torch.ops.aten._unsafe_view.default(product, (len(batch), *offset.shape[1:]))

    def _measured(self, one: Tensor) -> tuple[Tensor, Tensor]:
        """The image of zero, and the matrix."""
        scale = 2.0**40  # so that subtracting the offset loses nothing
        offset = self._function(torch.zeros_like(one)).contiguous()
        basis = scale * torch.eye(one.numel(), dtype=one.dtype).view(-1, *one.shape[1:])
        return offset, ((self._function(basis) - offset) / scale).flatten(1)
