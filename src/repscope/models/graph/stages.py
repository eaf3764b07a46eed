"""The few layers that summarise a network across depth."""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial

import numpy as np

from repscope.models.calls import is_functional
from repscope.models.graph.layers import Layer
from repscope.models.graph.nodes import Node, ancestors, folded_source

BLOCKS = 5
STEM_DEPTH = 0.1
MAPS = ("conv2d", "conv3d")


def stages(layers: list[Layer]) -> list[Layer]:
    """The last layer at each resolution, or evenly spaced blocks if there is only one."""
    layers = _without_queries(layers)
    # A clip's resolution is that of its frames.
    layers = [replace(x, node=folded_source(x.node), grid=x.grid[-2:]) for x in layers]
    outputs = [layer for layer in layers if layer.name.partition(".")[0] == "output"]
    inner = _before_heads([layer for layer in layers if layer not in outputs])
    # Attention maps have rows and columns too. A resolution is one that the trunk passes through.
    trunk = _trunk([layer.node for layer in outputs[:1]])
    grids = {layer.grid for layer in inner if layer.node in trunk or layer.node.name in MAPS}
    nodes, parents = {layer.node for layer in inner}, _parents(inner)
    maps = [
        layer
        for layer in sorted(inner, key=lambda layer: layer.depth)
        if layer.grid in grids
        and math.prod(layer.grid) > 1
        and (layer.name in parents or not _repeats(layer.node, nodes))
    ]
    families = _repeated_blocks(inner)
    blocks = max(families, key=lambda family: family[-1].depth - family[0].depth, default=[])
    if len({layer.grid for layer in maps}) > 1:
        ends = _ends_of_resolutions(maps, inner, families)
        # A transformer's stem may pass through several resolutions before the first block.
        if len(ends) > 1 and not (len(blocks) >= BLOCKS and ends[-2].depth < STEM_DEPTH):
            return ends
    distinct = {layer.node: layer for layer in inner or outputs[:1]}
    return _spaced(blocks or list(distinct.values()))


def _without_queries(layers: list[Layer]) -> list[Layer]:
    """Beside an image's maps, one row of positions holds queries. Their keys and values go too."""
    if max(len(layer.grid) for layer in layers) != 2:
        return layers
    queries, parents = {layer.name for layer in layers if len(layer.grid) == 1}, _parents(layers)
    dropped = queries | ({x.name for x in layers if x.name.rpartition(".")[0] in queries} - parents)
    return [x for x in layers if x.name not in dropped or x.name == "output"]


def _before_heads(layers: list[Layer]) -> list[Layer]:
    """Without a detector's heads, which run one convolution over maps of several sizes."""
    grids: dict[str, set[tuple[int, ...]]] = defaultdict(set)
    for layer in (x for x in layers if x.node.name in MAPS and not is_functional(x.tap[0])):
        grids[layer.tap[0]].add(layer.grid)
    heads = [x.depth for x in layers if x.node.name in MAPS and len(grids[x.tap[0]]) > 1]
    before = [layer for layer in layers if layer.depth < min(heads, default=math.inf)]
    return before if len({layer.grid for layer in before}) > 2 else layers


def _repeats(node: Node, others: set[Node]) -> bool:
    """Whether a layer only lays another out anew, as VGG's last pooling does at most sizes."""
    if node.name not in ("adaptive_avg_pool2d", "permute") or node.sources[0] not in others:
        return False
    return math.prod(node.shape) >= math.prod(node.sources[0].shape)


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


def _enclosing(layer: Layer) -> list[str]:
    parts = layer.name.split(".")
    return [".".join(parts[:n]) for n in range(1, len(parts))]


def _parents(layers: list[Layer]) -> set[str]:
    return {x.name.rpartition(".")[0] for x in layers if not is_functional(x.tap[0])}


def _repeated_blocks(layers: list[Layer]) -> list[list[Layer]]:
    """Each run of numbered siblings that all have one shape."""
    parents = _parents(layers)
    families: dict[str, list[Layer]] = defaultdict(list)
    for layer in layers:
        parent, _, child = layer.name.rpartition(".")
        if child[-1].isdigit() and layer.name in parents:
            families[parent].append(layer)
    return [f for f in families.values() if len(f) > 1 and len({x.shape for x in f}) == 1]


def _ends_of_resolutions(
    maps: list[Layer], layers: list[Layer], families: list[list[Layer]]
) -> list[Layer]:
    """The end of each resolution on the way down, and on the way up if there is a decoder."""
    by_name = {layer.name: layer for layer in layers}
    # A module that holds a list of blocks belongs to their resolution, even if it ends smaller.
    children = Counter(layer.name.rpartition(".")[0] for layer in layers)
    lists = [f[0] for f in families if len(f) == children[f[0].name.rpartition(".")[0]]]
    hosts = {(name, block.grid) for block in lists for name in _enclosing(block)}

    def openings(layer: Layer, following: Layer) -> int:
        """How many modules around a layer already belong to the next resolution."""
        around = (
            by_name.get(name) for name in _enclosing(layer) if (name, layer.grid) not in hosts
        )
        return sum(module is not None and module.grid == following.grid for module in around)

    smallest, *larger = sorted({layer.grid for layer in maps}, key=lambda g: (math.prod(g), g))
    ends = [next(layer for layer in reversed(maps) if layer.grid == smallest)]
    later = [layer for layer in maps if layer.depth > ends[0].depth]
    for grid in larger:
        before = set(ancestors([ends[0].node]))
        if found := [x for x in reversed(maps) if x.grid == grid and x.node in before]:
            ends.insert(0, min(found, key=partial(openings, following=ends[0])))
    decoded = {layer.grid for layer in later if layer.node.name.startswith("conv")}
    last = {layer.grid: layer for layer in later if layer.grid in decoded}
    chosen: list[Layer] = []
    for end in (*ends, *sorted(last.values(), key=lambda layer: layer.depth)):
        # Nested modules return the same tensor. Name it in the style of the stage before.
        nesting = chosen[-1].name.count(".") if chosen else 0
        names = [layer for layer in maps if layer.node is end.node]
        chosen.append(min(names, key=lambda layer: abs(layer.name.count(".") - nesting)))
    return chosen
