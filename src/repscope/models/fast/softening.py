"""Activations whose backward pass gives their mean slope over a width around each input.

A rectifier's own slope jumps at zero, so a deep network's gradient holds only for a tiny step. The
mean slope is that of a smoother network, and leads further. The responses are not changed.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from repscope.models.fast.activations import RECTIFIERS
from repscope.models.graph.nodes import Node

SOFTENED = {"hardsigmoid", "hardswish", "hardtanh", "leaky_relu", "relu", "relu6", "silu"}
KINKED = RECTIFIERS | {
    "abs",
    "amax",
    "amin",
    "leaky_relu",
    "max",
    "max_pool2d",
    "max_pool3d",
    "min",
    "prelu",
}


def is_softened(node: Node) -> bool:
    """Only in feature maps: a transformer's tokens gain nothing, and nor does a GELU."""
    return node.name in SOFTENED and len(node.shape) >= 4 and node.varies


def is_kinked(node: Node) -> bool:
    """Whether its slope jumps, or turns so sharply that it is softened."""
    return (node.name in KINKED and node.varies) or is_softened(node)


def softened(node: Node, softness: float, /, **arguments: Any) -> Tensor:
    """The node's activation. The width is `softness` times the mean size of each input's map."""
    maps = arguments.pop("self")
    return _Softened.apply(maps, softness, partial(node.op, **arguments), node.name == "relu")


class _Softened(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, maps: Tensor, softness: float, function: Callable[..., Tensor], is_relu: bool
    ) -> Tensor:
        size = maps.abs().mean(list(range(1, maps.ndim)), keepdim=True)
        width = (softness * size).clamp_min_(1e-30)
        if is_relu:  # the same, in fewer passes
            ctx.slopes = (maps / width).add_(0.5).clamp_(0, 1)
        else:
            # Over a narrower width, the difference would be mostly rounding.
            width = width.maximum(maps.abs().mul_(32 * torch.finfo(maps.dtype).eps))
            ends = (function(maps.add(width, alpha=half)) for half in (0.5, -0.5))
            ctx.slopes = next(ends).sub_(next(ends)).div_(width)
        return function(maps)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:  # type: ignore[override]
        return gradient * ctx.slopes, None, None, None
