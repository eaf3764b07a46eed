"""A 3 x 3 convolution in a quarter of the multiplications, for processors without bfloat16.

Its rounding errors are about 2e-6 of the responses, and each depends on a whole tile's inputs.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from repscope.models.fast.tiles import from_tiles, to_tiles

TILES = 128  # in one product: with more, those of a narrow layer leave the cache
# One thread makes the tiles, which costs more than it saves where many share a narrow layer.
CHANNELS_A_THREAD = 16
# The paper's G: a filter's polynomial at 0, 1, -1, 2, -2 and infinity, scaled.
_G = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]])


class Winograd:
    """The same as `conv2d` at a stride of 1, and differentiable in its input."""

    def __init__(self, weight: Tensor, bias: Tensor | None, padding: Sequence[int]) -> None:
        self._weight, self._bias, self._padding = weight, bias, padding
        taps = weight.permute(2, 3, 1, 0).reshape(9, -1)
        self._filters = (torch.kron(_G, _G).to(taps) / 24**2 @ taps).view(36, -1, len(weight))

    def __call__(self, x: Tensor) -> Tensor:
        if min(self._weight.shape[:2]) < CHANNELS_A_THREAD * torch.get_num_threads():
            return F.conv2d(x, self._weight, self._bias, 1, self._padding)
        return _Differentiable.apply(x, self)

    def forward(self, x: Tensor) -> Tensor:
        return _convolved(x, self._filters, self._bias, self._padding, turned=False)

    def backward(self, gradient: Tensor) -> Tensor:
        padding = [2 - margin for margin in self._padding]
        return _convolved(gradient, self._filters.mT, None, padding, turned=True)


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, convolution: Winograd) -> Tensor:
        ctx.convolution = convolution
        return convolution.forward(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        return ctx.convolution.backward(gradient), None


def _convolved(
    x: Tensor, filters: Tensor, bias: Tensor | None, padding: Sequence[int], turned: bool
) -> Tensor:
    """With filters (36, channel in, channel out)."""
    size = [length + 2 * margin - 2 for length, margin in zip(x.shape[2:], padding, strict=True)]
    y = torch.empty(
        len(x), filters.shape[2], *size, dtype=x.dtype, memory_format=torch.channels_last
    )
    inputs, outputs = (each.detach().permute(0, 2, 3, 1).contiguous().numpy() for each in (x, y))
    grid = down, across = tuple(math.ceil(length / 4) for length in size)
    rows = len(x) * down
    step = math.ceil(rows / max(rows * across // TILES, 1))
    for first in range(0, rows, step):
        tiles = x.new_empty(6, 6, min(step, rows - first) * across, x.shape[1])
        to_tiles(inputs, tiles.numpy(), first, grid, tuple(padding), turned)
        products = torch.bmm(tiles.flatten(0, 1), filters).unflatten(0, (6, 6))
        if bias is not None:
            products[1, 1] += bias  # the one product that every output adds once
        from_tiles(products.numpy(), outputs, first, grid, turned)
    return y
