"""The function that computes one step of a program."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from repscope.models.graph import Node
from repscope.models.regions import Plan, padding_value, slides

aten = torch.ops.aten
# Their backward passes do not read their results, which may therefore be overwritten.
OVERWRITABLE = ("conv2d", "add", "linear")


def choose(
    node: Node, plan: Plan, arguments: dict[str, Any], reusable: list[Node]
) -> tuple[Callable[..., Any], dict[str, Any]]:
    """A function and its arguments. `reusable` are the sources that nothing else reads."""
    if plan.overhang is not None:
        return _sliding(node, plan.overhang, arguments)
    first = node.sources[0] if node.sources else None
    if first in reusable and first and first.name in OVERWRITABLE and first.shape == node.shape:
        if node.op is aten.relu.default:
            return aten.relu_.default, arguments
        if node.op is aten.add.Tensor and first.varies:
            return aten.add_.Tensor, arguments
    return node.op, arguments


def _sliding(
    node: Node, overhang: list[tuple[int, int]], arguments: dict[str, Any]
) -> tuple[Callable[..., Tensor], dict[str, Any]]:
    """Slide over a cropped input, padding only where the crop meets the true edge."""
    windows = slides(node)
    # The operation's own padding is symmetric. It serves if it adds no output at the far end.
    own = [
        before if node.name != "pad" and 0 <= before - after < window.stride else 0
        for (before, after), window in zip(overhang, windows, strict=True)
    ]
    (top, bottom), (left, right) = (
        (0, 0) if padding else edges for padding, edges in zip(own, overhang, strict=True)
    )
    strides = [window.stride for window in windows]
    source, *rest = arguments
    others = {name: arguments[name] for name in rest}
    operation: Callable[[Tensor], Tensor]
    if node.name == "pad":
        operation = aten.alias.default
    elif node.name == "conv2d":
        others |= {"stride": strides, "padding": own}
        operation = lambda x: F.conv2d(x, **others)  # noqa: E731
    else:
        others |= {"stride": strides, "padding": own, "ceil_mode": False}
        operation = lambda x: node.op(x, **others)  # noqa: E731

    def slide(x: Tensor) -> Tensor:
        if left or right or top or bottom:
            x = F.pad(x, (left, right, top, bottom), value=padding_value(node))
        return operation(x)

    return slide, {"x": arguments[source]}
