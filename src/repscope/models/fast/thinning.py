"""A graph for a few of a flat layer's units, where computing thousands would be most of the work.

An axis counts units if its length is their number. That is a guess, so the result must be checked.
"""

import math
from dataclasses import replace
from typing import Any

from torch import Tensor

from repscope.models.graph.nodes import Node, ancestors, map_leaves

MANY = 256


def worth_thinning(end: Node, count: int) -> bool:
    """Whether a third of the values computed on the way to `end` belong to single units."""
    sizes = {node: math.prod(node.shape) for node in ancestors([end]) if node.varies}
    own = sum(size for node, size in sizes.items() if count in node.shape)
    return count >= MANY and 3 * own > sum(sizes.values())


def thinned(end: Node, count: int, units: Tensor) -> Node:
    """`end` for only these of its `count` units."""
    thin: dict[Node, Node] = {}

    def narrowed(argument: Any) -> Any:
        if isinstance(argument, Node):
            return thin.get(argument, argument)
        return len(units) if isinstance(argument, int) and argument == count else argument

    for node in ancestors([end]):
        if node.shape.count(count) == 1 and (node.op is not None or node.value is not None):
            axis = node.shape.index(count)
            thin[node] = replace(
                node,
                arguments=map_leaves(narrowed, node.arguments),
                shape=tuple(map(narrowed, node.shape)),
                value=None if node.value is None else node.value.index_select(axis, units),
            )
    return thin[end]
