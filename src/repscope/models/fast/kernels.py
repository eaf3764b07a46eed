"""The function that computes one step of a program."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from repscope.models.graph.nodes import Node
from repscope.models.graph.regions import Plan, padding_value, size, slides
from repscope.small_maps import SmallMap

aten = torch.ops.aten
# Their backward passes do not read their results, which may therefore be overwritten.
OVERWRITABLE = ("conv2d", "conv3d", "add", "linear", "max_pool2d")
# The least of each at which Winograd's method is faster. The multiplications are for one input.
TILED_CHANNELS, TILED_MULTIPLICATIONS, TILES_FILLED = 48, 5e6, 0.65
# One thread makes the tiles, which costs more than it saves where many share a narrow layer.
CHANNELS_A_THREAD = 16


def choose(
    node: Node, plan: Plan, arguments: dict[str, Any], reusable: list[Node], tiled: bool
) -> tuple[Callable[..., Any], dict[str, Any]]:
    """A function and its arguments. `reusable` are the sources that nothing else reads.

    A `tiled` convolution is computed by Winograd's method.
    """
    if plan.overhang is not None:
        function, source = _sliding(node, plan.overhang, arguments, tiled)
        if node.name.startswith("conv") and _has_fixed_weights(node) and not tiled:
            both = size(node.sources[0], plan.reads[0]), size(node, plan.computed)
            function = SmallMap(function, *(count // 2 for count in both))  # of the trace's two
        return function, source
    first = node.sources[0] if node.sources else None
    if first in reusable and first and first.name in OVERWRITABLE and first.shape == node.shape:
        if node.op is aten.relu.default:
            return aten.relu_.default, arguments
        if node.op is aten.add.Tensor and first.varies:
            return aten.add_.Tensor, arguments
    return node.op, arguments


def _sliding(
    node: Node, overhang: list[tuple[int, int]], arguments: dict[str, Any], tiled: bool
) -> tuple[Callable[..., Tensor], dict[str, Any]]:
    """Slide over a cropped input, padding only where the crop meets the true edge."""
    own, margins = split_padding(node, overhang)
    padding = [margin for edges in reversed(margins) for margin in edges]
    strides = [window.stride for window in slides(node)]
    source, *rest = arguments
    others = {name: arguments[name] for name in rest}
    operation: Callable[[Tensor], Tensor]
    if node.name == "pad":
        operation = aten.alias.default
    elif tiled:
        # Only now, as Numba takes a while to import.
        from repscope.models.fast.winograd import Winograd

        operation = Winograd(others["weight"], others.get("bias"), own)
    elif node.name == "conv2d" and _is_stem(node, others):
        operation = _Stem(others["weight"], others.get("bias"), strides[0], own)
    elif node.name.startswith("conv"):
        operation = partial(getattr(F, node.name), **others | {"stride": strides, "padding": own})
    else:
        if node.name != "lp_pool":  # which never pads
            others |= {"stride": strides, "padding": own, "ceil_mode": False}
        operation = lambda x: node.op(x, **others)  # noqa: E731

    def slide(batch: Tensor) -> Tensor:
        if any(padding):
            batch = F.pad(batch, padding, value=padding_value(node))
        return operation(batch)

    return slide, {"batch": arguments[source]}


def split_padding(
    node: Node, overhang: list[tuple[int, int]]
) -> tuple[list[int], list[tuple[int, int]]]:
    """For each axis, the padding that an operation can add itself, and the margins that remain."""
    # Its own is symmetric. That serves if it adds no output at the far end.
    own = [
        before if node.name != "pad" and 0 <= before - after < window.stride else 0
        for (before, after), window in zip(overhang, slides(node), strict=True)
    ]
    return own, [(0, 0) if added else edges for added, edges in zip(own, overhang, strict=True)]


def transposed(weight: Tensor, stride: int, hop: int) -> tuple[Tensor, list[int]]:
    """Filters that turn a convolution's gradient into its input's, and the padding they need.

    Moved by `hop`, they give a square block of hop * stride pixels, as (row, column, channel).
    """
    block, reach = hop * stride, [math.ceil(size / stride) - 1 for size in weight.shape[2:]]
    # A pixel `a` of a block meets the output `t` places along through tap a - stride * t.
    margin = 2 * block
    rows, columns = (
        margin + torch.arange(block)[:, None] - stride * torch.arange(-back, hop) for back in reach
    )
    taps = F.pad(weight, (margin,) * 4)[:, :, rows[:, None, :, None], columns[None, :, None, :]]
    return taps.permute(2, 3, 1, 0, 4, 5).flatten(0, 2), reach


def gains_from_tiles(node: Node, plan: Plan) -> bool:
    """Whether this is a wide 3 x 3 convolution on a CPU, whose outputs mostly fill 4 x 4 tiles."""
    if node.name != "conv2d" or plan.overhang is None or not _has_fixed_weights(node):
        return False
    weight = node.argument("weight").value
    lengths = [len(range(*plan.computed[axis] or [node.shape[axis]])) for axis in (2, 3)]
    return (
        weight.is_cpu
        and weight.dtype == torch.float32
        and weight.shape[1:] == (node.sources[0].shape[1], 3, 3)
        and all((window.size, window.stride) == (3, 1) for window in slides(node))
        and min(weight.shape[:2])
        >= max(TILED_CHANNELS, CHANNELS_A_THREAD * torch.get_num_threads())
        and math.prod(lengths) * weight.numel() >= TILED_MULTIPLICATIONS
        and math.prod(length / math.ceil(length / 4) / 4 for length in lengths) >= TILES_FILLED
    )


def _has_fixed_weights(node: Node) -> bool:
    return all(source.value is not None for source in node.sources[1:])


def _is_stem(node: Node, arguments: dict[str, Any]) -> bool:
    """Whether a convolution has too few input channels to fill a CPU's vector lanes."""
    weight, (down, across) = arguments["weight"], slides(node)
    return (
        _has_fixed_weights(node)
        and weight.device.type == "cpu"
        and node.sources[0].shape[1] == weight.shape[1] <= 4
        and down.stride == across.stride
        and (down.size, across.size) == weight.shape[2:]
    )


class _Stem:
    """A first convolution, whose backward pass is otherwise the slowest step of a search.

    The input's gradient is computed as a forward convolution whose output channels are the pixels
    of a square block, and the blocks are then laid out side by side.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, stride: int, padding: list[int]):
        self.weight, self.bias, self.stride, self.padding = weight, bias, stride, padding
        self.hop = 2 if stride == 1 else 1
        self.block = self.hop * stride
        blocks, self.reach = transposed(weight, stride, self.hop)
        self.blocks = blocks.contiguous(memory_format=torch.channels_last)

    def __call__(self, x: Tensor) -> Tensor:
        return _StemFunction.apply(x, self)

    def input_gradient(self, gradient: Tensor, size: torch.Size) -> Tensor:
        # The last block may be only partly filled.
        if self.hop > 1:
            gradient = F.pad(gradient, (0, self.hop - 1, 0, self.hop - 1))
        blocks = F.conv2d(gradient, self.blocks, None, self.hop, self.reach)
        squares = blocks.unflatten(1, (self.block, self.block, -1)).permute(0, 3, 4, 1, 5, 2)
        pixels = squares.flatten(4).flatten(2, 3)
        (top, left), (height, width) = self.padding, pixels.shape[2:]
        return F.pad(pixels, (-left, left + size[3] - width, -top, top + size[2] - height))


class _StemFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, stem: _Stem) -> Tensor:
        ctx.stem, ctx.size = stem, x.shape
        return F.conv2d(x, stem.weight, stem.bias, stem.stride, stem.padding)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        return ctx.stem.input_gradient(gradient, ctx.size), None
