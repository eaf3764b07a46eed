"""Which part of a graph can run in eight bits."""

import numpy as np

from repscope.models.graph.nodes import Node
from repscope.models.graph.regions import Plan, slides

LARGEST_POOL = 256  # places in a window, as one is stored in a byte


def find_trunk(plans: dict[Node, Plan], outputs: list[Node]) -> list[Node]:
    """The longest start of a graph that can run in bytes, and whose last node alone is read on."""
    nodes = [node for node in plans if node.varies]
    last_use = {source: index for index, node in enumerate(nodes) for source in node.sources}
    last_use |= dict.fromkeys(outputs, len(nodes))
    length = reach = 0
    for index, node in enumerate(nodes):
        if not _is_supported(node, plans[node]):
            break
        if reach <= index:
            length = index + 1
        reach = max(reach, last_use[node])
    return nodes[:length]


def _is_supported(node: Node, plan: Plan) -> bool:
    if len(node.shape) != 4 or any(plan.computed[:2]):
        return False
    if node.name == "add":
        alike = [source.varies and source.shape == node.shape for source in node.sources]
        return alike == [True, True] and node.argument("alpha") == 1
    if node.name not in ("conv2d", "max_pool2d"):
        return node.op is None or node.name == "relu"
    down, across = slides(node) if plan.overhang else (None, None)
    if not (down and across) or np.any(np.not_equal(node.argument("dilation"), 1)):
        return False
    if node.name == "max_pool2d":
        return down.size * across.size <= LARGEST_POOL
    is_frozen = all(source.value is not None for source in node.sources[1:])
    return is_frozen and node.argument("groups") == 1 and down.stride == across.stride
