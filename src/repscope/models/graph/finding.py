"""A trace's layers: their names, which axis holds their units, and the grid of their positions."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from repscope.errors import unknown
from repscope.models.calls import is_functional
from repscope.models.graph.geometry import as_grid, coordinates
from repscope.models.graph.layers import Layer
from repscope.models.graph.nodes import Node, folded_source
from repscope.models.graph.trace import Trace
from repscope.models.network import OUTPUT, Tap


def find_layers(trace: Trace, channel_axes: Mapping[str, int]) -> dict[str, Layer]:
    """Every tap that holds one response for each input, in the order that they return."""
    calls = Counter(path for path, _ in trace.taps)
    # Up to the last layer, so that sorting a detector's boxes does not count as depth.
    steps = {node: index + 1 for index, node in enumerate(trace.nodes)}
    last = max(steps.get(trace.taps[tap], 1) for tap in trace.batch_axes)
    order = {node: step / last for node, step in steps.items()}
    inner = (tap for tap in trace.taps if tap[0].partition(".")[0] != OUTPUT)
    returned = {folded_source(trace.taps[tap]) for tap in inner if not is_functional(tap[0])}
    lengths, layers = _clip_lengths(trace), {}
    for tap, node in trace.taps.items():
        if tap not in trace.batch_axes or (
            is_functional(tap[0]) and folded_source(node) in returned
        ):
            continue
        name, batch = _name(tap, calls), trace.batch_axes[tap]
        rest = [axis for axis in range(len(node.shape)) if axis != batch]
        channel = (
            channel_axes[name] % len(node.shape) if name in channel_axes else node.channel_axis
        )
        if lengths and len(rest) == 2:
            # Where no operation shows it, the units' axis is the last, or the one less like time.
            rest.sort(key=lambda axis: (lengths.get(node.shape[axis], -1), -axis))
        rest.sort(key=lambda axis: axis != channel)
        shape = tuple(node.shape[axis] for axis in rest) or (1,)
        layers[name] = Layer(
            name, shape, shape[1:], 0, order.get(node, 1.0), tap, (batch, *rest), node
        )
    for name in channel_axes.keys() - layers.keys():
        raise unknown("layer", name, layers)
    return layers | _with_grids(trace, [x for x in layers.values() if _has_tokens(x)], lengths)


def _name(tap: Tap, calls: Counter[str]) -> str:
    path, call = tap
    if path == OUTPUT or path.startswith("."):
        return f"output{path}"
    # A submodule that is itself called "output" must not hide the model's.
    return f"{path}#{call}" if calls[path] > 1 or path == "output" else path


def _clip_lengths(trace: Trace) -> dict[int, int]:
    """The frames of the input and of each clip made from it, with the last step that has them."""
    clips = [x for x in (trace.input, *trace.nodes) if len(x.shape) == 5 and x.channel_axis == 1]
    return {x.shape[2]: step for step, x in enumerate(clips)} if trace.input in clips else {}


def _has_tokens(layer: Layer) -> bool:
    """Whether its positions need not be a map's."""
    return not layer.is_flat and (len(layer.shape) == 2 or layer.axes[1] == len(layer.axes) - 1)


def _with_grids(trace: Trace, layers: list[Layer], lengths: Collection[int]) -> dict[str, Layer]:
    by_node, places = defaultdict(list), defaultdict(list)
    for layer in layers:
        by_node[layer.node].append(layer)
    for axis in range(2, len(trace.input.shape)) if layers else ():
        for node, moved in coordinates(trace, axis):
            for layer in by_node.get(node, ()):
                places[layer.name].append(layer.arrange(moved)[0, 0].flatten().numpy())
    patches, found = _patch_spans(trace.nodes), {}
    maps = {node.shape[2:] for node in trace.nodes if node.name == "conv2d"}
    for layer in layers:
        is_followed = len(places[layer.name]) == len(trace.input.shape) - 2
        if is_followed and (grid := as_grid(np.array(places[layer.name]))) is not None:
            grid = grid.ravel() if grid.shape[1:] == (1, 1) else grid  # only time is left
            first = int(grid.min()) if len(layer.shape) == 2 else 0
            in_rows = np.array_equal(grid.ravel(), first + np.arange(grid.size))
            found[layer.name] = replace(
                layer, grid=grid.shape, first_patch=first, order=None if in_rows else grid
            )
        elif np.isnan(places[layer.name]).all() if is_followed else _is_constant(trace, layer):
            continue  # learned queries, which lie nowhere in the input
        elif len(layer.shape) == 2 and layer.shape[1] > max(lengths, default=0):
            first, count = patches.get(layer.shape[1], (0, layer.shape[1]))
            grid_shape = _likely_grid(count, trace.input.shape[-2:], maps)
            found[layer.name] = replace(layer, grid=grid_shape, first_patch=first)
    return found


def _is_constant(trace: Trace, layer: Layer) -> bool:
    return trace.faithful and not layer.node.varies


def _patch_spans(nodes: list[Node]) -> dict[int, tuple[int, int]]:
    """For each length of token sequence, where the patches start and how many there are."""
    spans: dict[int, tuple[int, int]] = {}
    for node in nodes:
        if node.name in ("cat", "concat", "concatenate") and node.varies and len(node.shape) == 3:
            axis = node.argument("dim") % 3
            sizes = [part.shape[axis] for part in node.sources if len(part.shape) == 3]
            largest = sizes.index(max(sizes))
            if axis != node.channel_axis and 2 * sizes[largest] > sum(sizes):
                start, count = spans.get(sizes[largest], (0, sizes[largest]))
                spans[sum(sizes)] = (sum(sizes[:largest]) + start, count)
    return spans


def _likely_grid(count: int, size: tuple[int, ...], maps: set[tuple[int, ...]]) -> tuple[int, int]:
    """For tokens that could not be followed: a convolution's shape, or else the image's."""
    grids = [(rows, count // rows) for rows in range(1, count + 1) if count % rows == 0]
    return min(grids, key=lambda g: (g not in maps, abs(math.log(g[0] / g[1] / size[0] * size[1]))))
