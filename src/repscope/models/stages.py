"""The few layers that summarise a network across depth."""

import math
from collections import defaultdict

import numpy as np

from repscope.models.graph import Node, ancestors
from repscope.models.layers import Layer

BLOCKS = 5


def stages(layers: list[Layer]) -> list[Layer]:
    """The last layer at each resolution, or evenly spaced blocks if there is only one."""
    outputs = [layer for layer in layers if layer.name.partition(".")[0] == "output"]
    inner = [layer for layer in layers if layer not in outputs]
    # Attention maps have rows and columns too. A resolution is one that the trunk passes through.
    trunk = _trunk([layer.node for layer in outputs[:1]])
    grids = {layer.grid for layer in inner if layer.node in trunk or layer.node.name == "conv2d"}
    by_grid: dict[tuple[int, ...], list[Layer]] = defaultdict(list)
    for layer in inner:
        if layer.grid in grids and math.prod(layer.grid) > 1:
            by_grid[layer.grid].append(layer)
    if len(by_grid) > 1:
        return _ends_of_resolutions(by_grid, {layer.name: layer for layer in inner})
    blocks = _repeated_blocks(inner)
    distinct = {layer.node: layer for layer in inner or outputs[:1]}
    return _spaced(blocks if len(blocks) > 1 else list(distinct.values()))


def _trunk(outputs: list[Node]) -> set[Node]:
    """The nodes that no connection skips."""
    nodes = [node for node in ancestors(outputs) if node.varies]
    last_use = {source: index for index, node in enumerate(nodes) for source in node.sources}
    trunk, reach = set(), 0
    for index, node in enumerate(nodes):
        if reach <= index:
            trunk.add(node)
        reach = max(reach, last_use.get(node, index))
    return trunk


def _spaced(layers: list[Layer]) -> list[Layer]:
    picks = np.linspace(0, len(layers) - 1, min(BLOCKS, len(layers))).round().astype(int)
    return [layers[index] for index in picks]


def _repeated_blocks(layers: list[Layer]) -> list[Layer]:
    """The numbered siblings that span most of the depth, if they all have one shape."""
    parents = {layer.name.rpartition(".")[0] for layer in layers}
    families: dict[str, list[Layer]] = defaultdict(list)
    for layer in layers:
        parent, _, child = layer.name.rpartition(".")
        if child[-1].isdigit() and layer.name in parents:
            families[parent].append(layer)
    uniform = [f for f in families.values() if len({layer.shape for layer in f}) == 1]
    return max(uniform, key=lambda family: family[-1].depth - family[0].depth, default=[])


def _ends_of_resolutions(
    by_grid: dict[tuple[int, ...], list[Layer]], by_name: dict[str, Layer]
) -> list[Layer]:
    grids = list(by_grid)
    chosen: list[Layer] = []
    for grid, following in zip(grids, [*grids[1:], None], strict=True):

        def openings(layer: Layer, following: tuple[int, ...] | None = following) -> int:
            """How many modules around a layer already belong to the next resolution."""
            parts = layer.name.split(".")
            around = (by_name.get(".".join(parts[:n])) for n in range(1, len(parts)))
            return sum(module is not None and module.grid == following for module in around)

        end: Node = min(reversed(by_grid[grid]), key=openings).node
        # Nested modules return the same tensor. Name it in the style of the stage before.
        nesting = chosen[-1].name.count(".") if chosen else 0
        names = [layer for layer in by_grid[grid] if layer.node is end]
        chosen.append(min(names, key=lambda layer: abs(layer.name.count(".") - nesting)))
    return chosen
