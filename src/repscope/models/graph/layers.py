"""Layers: their names, where their units lie, and the positions that can be measured."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from repscope.errors import RepscopeError, unknown
from repscope.models.graph.nodes import Node
from repscope.models.graph.regions import Region, span
from repscope.models.network import Tap

Position = tuple[Any, ...] | slice | str | None
POOLINGS = ("cls", "mean")  # the positions that stand for a whole layer


@dataclass(frozen=True, eq=False)
class Layer:
    """What one call of one module returns."""

    name: str
    shape: tuple[int, ...]  # units first
    grid: tuple[int, ...]  # the positions: any frames, then rows and columns. Empty if it is flat
    first_patch: int  # the class and register tokens before the patches
    depth: float  # its place in the forward pass, from 0 to 1
    tap: Tap
    axes: tuple[int, ...]  # of the returned tensor: batch, channel, then the rest
    node: Node = field(repr=False)
    ids: tuple[int, ...] | tuple[str, ...] | None = field(default=None, repr=False)  # the user's
    names: tuple[str, ...] | None = field(default=None, repr=False)  # of classes, which may repeat
    source: Layer | None = field(default=None, repr=False)  # the layer that a read-out reads
    # The number of the position at each place of the grid, unless they follow it row by row.
    order: np.ndarray | None = field(default=None, repr=False)

    @property
    def is_flat(self) -> bool:
        """Whether each unit has one value, and so may look at a place of its own."""
        return math.prod(self.shape[1:]) == 1

    @property
    def has_own_fields(self) -> bool:
        """The same, though it may have a value for each frame."""
        return self.is_flat or len(self.grid) < 2

    def arrange(self, returned: Tensor) -> Tensor:
        """A returned tensor, or a part of one, with inputs on axis 0 and units on axis 1."""
        if len(self.shape) == 1:
            return returned.movedim(self.axes[0], 0).reshape(-1, self.shape[0])
        return returned.permute(self.axes)

    def by_position(self, responses: Tensor) -> Tensor:
        """Arranged responses as (input, position, unit), without class and register tokens."""
        positions = responses.movedim(1, -1).reshape(len(responses), -1, self.shape[0])
        if self.order is not None:
            return positions[:, self.order.ravel()]
        return positions[:, self.first_patch : self.first_patch + math.prod(self.grid)]

    def with_ids(self, ids: Any) -> Layer:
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
    position: tuple[Any, ...] | str  # along each axis of the grid, an index or (start, stop)
    bounds: tuple[tuple[int, int], ...]  # along each axis after the units

    def region(self, channels: range | None = None) -> Region:
        """The part of the returned tensor that holds the site, or some channels of it."""
        units = None if channels is None else (channels.start, channels.stop)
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
    def averages(self) -> bool:
        """Whether it is the mean over several positions."""
        return self.position == "mean" or any(isinstance(x, tuple) for x in self.position)

    @property
    def as_read(self) -> Layer:
        """The whole layer, or else the flat one that `within` gives."""
        flat = replace(self.layer, shape=self.layer.shape[:1], grid=(), first_patch=0)
        return self.layer if self.position == "all" else flat

    def vector(self, part: Tensor) -> Tensor:
        """Responses (input, unit), from that region of the returned tensor."""
        responses = self.layer.arrange(part).float()
        if self.averages and responses.ndim > 2:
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
    place = _place(layer, position)
    if layer.order is None and layer.grid == layer.shape[1:]:
        return Site(layer, place, tuple(x if isinstance(x, tuple) else (x, x + 1) for x in place))
    if any(isinstance(index, tuple) for index in place):
        raise RepscopeError(f"The tokens of layer {layer.name!r} are read one at a time, or all.")
    number = layer.first_patch + np.ravel_multi_index(place, layer.grid)
    indices = np.unravel_index(
        number if layer.order is None else layer.order[place], layer.shape[1:]
    )
    return Site(layer, place, tuple((int(index), int(index) + 1) for index in indices))


def _place(layer: Layer, position: Any) -> tuple[Any, ...]:
    """An index or a span for each axis of the grid. A layer with frames may be given only those."""
    given = list(position) if isinstance(position, tuple | list) else [position]
    if position is None or (len(given) == 1 and len(layer.grid) == 3):
        given = [*given, None, None][: len(layer.grid)]
    place: list[Any] = []
    for index, size in zip(given, layer.grid, strict=False):
        if isinstance(index, slice | range) and index.step in (None, 1):
            index = (index.start or 0, size if index.stop is None else index.stop)
        ends = np.ravel(size // 2 if index is None else index)
        if ends.dtype.kind in "iu" and len(ends) == 1 and 0 <= ends[0] < size:
            place.append(int(ends[0]))
        elif ends.dtype.kind in "iu" and len(ends) == 2 and 0 <= ends[0] < ends[1] <= size:
            place.append(tuple(ends.tolist()))
    if not len(given) == len(place) == len(layer.grid):
        has = f"a {' x '.join(map(str, layer.grid))} grid" if layer.grid else "no positions"
        raise RepscopeError(f"Position {position} is not in layer {layer.name!r}: it has {has}.")
    return tuple(place)
