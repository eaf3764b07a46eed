"""Layers: their names, where their units lie, and the positions that can be measured."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from repscope.errors import RepscopeError, unknown
from repscope.models.graph.nodes import Node
from repscope.models.graph.regions import Region, span
from repscope.models.graph.trace import Trace
from repscope.models.network import OUTPUT, Tap

Position = tuple[int, ...] | str | None
POOLINGS = ("cls", "mean")  # the positions that stand for a whole layer


@dataclass(frozen=True, eq=False)
class Layer:
    """What one call of one module returns."""

    name: str
    shape: tuple[int, ...]  # units first
    grid: tuple[int, ...]  # the positions, as rows and columns; empty for a flat layer
    first_patch: int  # the class and register tokens before the patches
    depth: float  # its place in the forward pass, from 0 to 1
    tap: Tap
    axes: tuple[int, ...]  # of the returned tensor: batch, channel, then the rest
    node: Node = field(repr=False)
    ids: tuple[int, ...] | tuple[str, ...] | None = field(default=None, repr=False)  # the user's
    names: tuple[str, ...] | None = field(default=None, repr=False)  # of classes, which may repeat
    source: "Layer | None" = field(default=None, repr=False)  # the layer that a read-out reads

    @property
    def is_flat(self) -> bool:
        """Whether each unit has one value, and so may look at a place of its own."""
        return math.prod(self.shape[1:]) == 1

    def arrange(self, returned: Tensor) -> Tensor:
        """A returned tensor, or a part of one, with inputs on axis 0 and units on axis 1."""
        if len(self.shape) == 1:
            return returned.movedim(self.axes[0], 0).reshape(-1, self.shape[0])
        return returned.permute(self.axes)

    def by_position(self, responses: Tensor) -> Tensor:
        """Arranged responses as (input, position, unit), without class and register tokens."""
        positions = responses.movedim(1, -1).reshape(len(responses), -1, self.shape[0])
        return positions[:, self.first_patch : self.first_patch + math.prod(self.grid)]

    def with_ids(self, ids: Any) -> "Layer":
        """The layer with the user's own name for each unit: all whole numbers, or all text."""
        given = ids.tolist() if hasattr(ids, "tolist") else ids
        if isinstance(given, str | set | Mapping) or not isinstance(given, Iterable):
            raise RepscopeError(f"unit_ids must list an id for each unit, in order, not {ids!r}.")
        # MATLAB files hold whole numbers as floats.
        numbers = (int, float, np.integer, np.floating)
        named: list[Any] = [int(i) if isinstance(i, numbers) and i % 1 == 0 else i for i in given]
        if len(named) != self.shape[0]:
            raise RepscopeError(
                f"Layer {self.name!r} has {self.shape[0]} units, and unit_ids has {len(named)}."
            )
        if all(isinstance(i, str) for i in named):
            named = list(map(str, named))
        elif not all(isinstance(i, int) for i in named):
            raise RepscopeError("unit_ids must be all whole numbers or all text.")
        commonest, count = Counter(named).most_common(1)[0]
        if count > 1:
            raise RepscopeError(f"unit_ids must differ, and {commonest!r} comes {count} times.")
        return replace(self, ids=tuple(named))


@dataclass(frozen=True)
class Site:
    """The part of a layer that an analysis reads, as one vector for each input."""

    layer: Layer
    position: tuple[int, ...] | str
    bounds: tuple[tuple[int, int], ...]  # along each axis after the units

    def region(self, channel: int | None = None) -> Region:
        """The part of the returned tensor that holds the site, or one channel of it."""
        units = None if channel is None else (channel, channel + 1)
        parts = dict(zip(self.layer.axes, (None, units, *self.bounds), strict=False))
        return tuple(span(parts[axis], size) for axis, size in enumerate(self.layer.node.shape))

    def columns(self, channels: Sequence[int] | None) -> Tensor | slice:
        """Where some channels, or all, are in the site's vector."""
        if channels is None:
            return slice(None)
        each = math.prod(self.layer.shape[1:]) if self.position == "all" else 1
        return (torch.tensor(channels)[:, None] * each + torch.arange(each)).flatten()

    def within(self, responses: Tensor) -> Tensor:
        """(input, unit) from the whole layer's responses, with the mean over several positions."""
        part = responses[:, :, *(slice(*bounds) for bounds in self.bounds)].float()
        return part.reshape(*part.shape[:2], -1).mean(2)

    @property
    def as_read(self) -> Layer:
        """The whole layer, or else the flat one that `within` gives."""
        flat = replace(self.layer, shape=self.layer.shape[:1], grid=(), first_patch=0)
        return self.layer if self.position == "all" else flat

    def vector(self, part: Tensor) -> Tensor:
        """Responses (input, unit), from that region of the returned tensor."""
        responses = self.layer.arrange(part).float()
        if self.position == "mean" and responses.ndim > 2:
            return responses.flatten(2).mean(2)
        return responses.flatten(1)


def site(layer: Layer, position: Position) -> Site:
    """Resolve a position: None for the centre, coordinates, "cls", "mean" or "all"."""
    is_tokens = len(layer.shape) == 2
    whole = tuple((0, size) for size in layer.shape[1:])
    if isinstance(position, str):
        if position == "all":
            return Site(layer, position, whole)
        if position == "mean":
            patches = (layer.first_patch, layer.first_patch + math.prod(layer.grid))
            return Site(layer, position, (patches,) if is_tokens else whole)
        if position != "cls":
            raise unknown("position", position, ["(row, column)", "cls", "mean"])
        if not layer.first_patch:
            raise RepscopeError(f"Layer {layer.name!r} has no class token.")
        return Site(layer, position, ((0, 1),))
    place = tuple(size // 2 for size in layer.grid) if position is None else position
    if not (
        isinstance(place, tuple | list)
        and len(place) == len(layer.grid)
        and all(isinstance(i, Integral) and 0 <= i < n for i, n in zip(place, layer.grid))  # noqa: B905
    ):
        has = f"a {' x '.join(map(str, layer.grid))} grid" if layer.grid else "no positions"
        raise RepscopeError(f"Position {position} is not in layer {layer.name!r}: it has {has}.")
    place = tuple(map(int, place))
    indices = (layer.first_patch + place[0] * layer.grid[1] + place[1],) if is_tokens else place
    return Site(layer, place, tuple((index, index + 1) for index in indices))


def find_layers(
    trace: Trace, image_size: tuple[int, int], channel_axes: Mapping[str, int]
) -> dict[str, Layer]:
    """Every tap that holds one response for each input, in the order that they return."""
    calls = Counter(path for path, _ in trace.taps)
    order = {node: (index + 1) / len(trace.nodes) for index, node in enumerate(trace.nodes)}
    patches = _patch_spans(trace.nodes)
    maps = {node.shape[2:] for node in trace.nodes if node.name == "conv2d"}
    layers = {}
    for tap, node in trace.taps.items():
        if tap not in trace.batch_axes:
            continue
        name = _name(tap, calls)
        batch = trace.batch_axes[tap]
        rest = [axis for axis in range(len(node.shape)) if axis != batch]
        channel = (
            channel_axes[name] % len(node.shape) if name in channel_axes else node.channel_axis
        )
        rest.sort(key=lambda axis: axis != channel)
        shape = tuple(node.shape[axis] for axis in rest) or (1,)
        first_patch, grid = 0, shape[1:]
        if len(shape) == 2:
            first_patch, count = patches.get(shape[1], (0, shape[1]))
            grid = _grid(count, image_size, maps)
        depth = order.get(node, 1.0)
        layers[name] = Layer(name, shape, grid, first_patch, depth, tap, (batch, *rest), node)
    for name in channel_axes.keys() - layers.keys():
        raise unknown("layer", name, layers)
    return layers


def _name(tap: Tap, calls: Counter[str]) -> str:
    path, call = tap
    if path == OUTPUT or path.startswith("."):
        return f"output{path}"
    # A submodule that is itself called "output" must not hide the model's.
    return f"{path}#{call}" if calls[path] > 1 or path == "output" else path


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


def _grid(count: int, image_size: tuple[int, int], maps: set[tuple[int, ...]]) -> tuple[int, int]:
    """Rows and columns for `count` patches: those of a convolution, or the image's shape."""
    aspect = image_size[0] / image_size[1]
    grids = [(rows, count // rows) for rows in range(1, count + 1) if count % rows == 0]
    return min(grids, key=lambda g: (g not in maps, abs(math.log(g[0] / g[1] / aspect))))
