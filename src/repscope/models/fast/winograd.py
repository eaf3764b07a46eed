"""A 3 x 3 convolution in a quarter of the multiplications, for processors without bfloat16.

Its rounding errors are about 2e-6 of the responses, and each depends on a whole tile's inputs.
It has no gradient: a search's batches are too small to repay reading four times the weights.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from repscope.models.fast.tiles import from_tiles, to_tiles

TILES = 128  # in one product: with more, those of a narrow layer leave the cache
# The paper's G, times 24: a filter's polynomial at 0, 1, -1, 2, -2 and infinity.
_G = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]


class Winograd:
    """The same as `conv2d` at a stride of 1."""

    def __init__(self, weight: Tensor, bias: Tensor | None, padding: Sequence[int]) -> None:
        self._bias, self._padding = bias, tuple(padding)
        g, taps = weight.new_tensor(_G) / 24, weight.permute(2, 3, 1, 0).reshape(9, -1)
        self._filters = (torch.kron(g, g) @ taps).view(36, -1, len(weight))

    def __call__(self, x: Tensor) -> Tensor:
        size = [n + 2 * margin - 2 for n, margin in zip(x.shape[2:], self._padding, strict=True)]
        inputs = x.permute(0, 2, 3, 1).contiguous()
        outputs = x.new_empty(len(x), *size, self._filters.shape[2])
        grid = down, across = tuple(math.ceil(length / 4) for length in size)
        rows = len(x) * down
        step = math.ceil(rows / max(rows * across // TILES, 1))
        for first in range(0, rows, step):
            tiles = x.new_empty(6, 6, min(step, rows - first) * across, x.shape[1])
            to_tiles(inputs.numpy(), tiles.numpy(), first, grid, self._padding)
            products = torch.bmm(tiles.flatten(0, 1), self._filters).unflatten(0, (6, 6))
            if self._bias is not None:
                products[1, 1] += self._bias  # the one product that every output adds once
            from_tiles(products.numpy(), outputs.numpy(), first, grid)
        return outputs.permute(0, 3, 1, 2)
