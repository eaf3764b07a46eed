"""Restate recorded operations so that they name axes, not sizes. Those can be cropped."""

import math

import torch

from repscope.models.graph.nodes import Node, item

aten = torch.ops.aten


def restate(nodes: list[Node], keeps_detached: bool) -> None:
    """Turn splits into `narrow`, and reshapes of channels into `flatten` or `unflatten`."""
    offsets: dict[Node, int] = {}
    for node in nodes:
        source = node.sources[0] if node.varies and node.sources else None
        if source and node.op is item and source.name in ("chunk", "split", "split_with_sizes"):
            axis = source.argument("dim") % len(node.shape)
            if axis and axis == source.sources[0].channels:
                start, length = offsets.get(source, 0), node.shape[axis]
                offsets[source] = start + length
                _become(node, aten.narrow.default, source, dim=axis, start=start, length=length)
        elif source and node.name == "detach" and keeps_detached:
            _become(node, aten.alias.default, node)
        elif source and node.name in ("reshape", "view"):
            _regroup(node, source.shape, node.shape)


def _regroup(node: Node, before: tuple[int, ...], after: tuple[int, ...]) -> None:
    """As in a channel shuffle: the batch, the rows and the columns of a map stay as they are."""
    ranks = sorted(map(len, (before, after)))
    if ranks[0] != 4 or ranks[1] == 4 or node.sources[0].channels != 1:
        return
    if before[-2:] == after[-2:] and math.prod(before[1:]) == math.prod(after[1:]):
        if len(before) == 4:
            _become(node, aten.unflatten.int, node, dim=1, sizes=list(after[1:-2]))
        else:
            _become(node, aten.flatten.using_ints, node, start_dim=1, end_dim=-3)


def _become(node: Node, op: object, reader: Node, **arguments: object) -> None:
    node.op, node.arguments = op, {"self": reader.sources[0], **arguments}
    del node.name, node.sources  # cached
