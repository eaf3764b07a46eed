"""Small linear maps as one matrix product, where calling their own kernels would take longer."""

from collections.abc import Callable

import torch
from torch import Tensor

MOST_ENTRIES, MOST_OUTPUTS = 2**17, 2**10  # of a matrix
MOST_MULTIPLICATIONS = 2**22  # for a batch: they take as long as a call of oneDNN


class SmallMap:
    """An affine `function` of each item of a batch. The items always have the same shape."""

    def __init__(self, function: Callable[[Tensor], Tensor], inputs: int, outputs: int) -> None:
        self._function, self._outputs, entries = function, outputs, inputs * outputs
        is_small = 0 < entries <= MOST_ENTRIES and outputs <= MOST_OUTPUTS
        self._most_items = MOST_MULTIPLICATIONS // entries if is_small else 0
        self._known: tuple[Tensor, Tensor] | None = None

    def __call__(self, batch: Tensor) -> Tensor:
        if not (batch.is_cpu and 0 < len(batch) <= self._most_items):
            return self._function(batch)
        offset, matrix = self._known = self._known or self._measured(batch[0])
        product = torch.addmm(offset.view(-1), batch.flatten(1), matrix)
        # Not as a view, which autograd would have to rebuild after an activation in place.
        return torch.ops.aten._unsafe_view.default(product, (len(batch), *offset.shape))

    @torch.enable_grad()
    def _measured(self, item: Tensor) -> tuple[Tensor, Tensor]:
        """The image of zero, and the matrix. That comes from the function's own backward pass,
        so that a check on a small batch also covers what large ones use."""
        zeros = item.new_zeros(self._outputs, *item.shape).requires_grad_()
        offsets = self._function(zeros)
        (rows,) = torch.autograd.grad(offsets.flatten(1).diagonal().sum(), zeros)
        return offsets[0].detach().contiguous().clone(), rows.flatten(1).T.contiguous()
