"""A unit's cone: the part of each earlier tensor that it depends on.

Each rule maps a region of an operation's result to the regions of its sources. An operation with
no rule needs its sources whole, so a cone is always correct and narrows wherever it can.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from repscope.models.graph.nodes import Node, ancestors

Span = tuple[int, int] | None  # start and stop along one axis; None is all of it
Region = tuple[Span, ...]

# Pointwise in effect, though PyTorch does not tag them so.
POINTWISE = {
    *("alias", "celu", "clone", "contiguous", "dropout", "elu", "feature_dropout", "hardswish"),
    *("hardtanh", "leaky_relu", "log_sigmoid", "mish", "relu6", "selu", "softplus", "threshold"),
    *("to", "type_as", "where"),
}
ALONG_DIM = {
    *("amax", "amin", "cat", "linalg_vector_norm", "log_softmax", "mean", "narrow", "slice"),
    *("read_out", "softmax", "std", "sum", "var"),
}
SLIDING = {
    "lp_pool",
    "pad",
    *(f"{name}{n}d" for name in ("avg_pool", "conv", "max_pool") for n in "23"),
}


def span(bounds: Span, size: int) -> Span:
    """Bounds clipped to an axis."""
    if bounds is None or (bounds[0] <= 0 and bounds[1] >= size):
        return None
    start = min(max(bounds[0], 0), size)
    return start, max(min(bounds[1], size), start)


def whole(node: Node) -> Region:
    return (None,) * len(node.shape)


def size(node: Node, region: Region) -> int:
    """How many of a node's values lie in a region."""
    return math.prod(b[1] - b[0] if b else n for b, n in zip(region, node.shape, strict=True))


def crop(tensor: torch.Tensor, held: Region, wanted: Region) -> torch.Tensor:
    """The `wanted` region, from a tensor that holds the region `held`."""
    margins: list[int] = []
    for have, want, size in zip(held, wanted, tensor.shape, strict=True) if held != wanted else ():
        start = have[0] if have else 0
        margins = [*((start - want[0], want[1] - start - size) if want else (0, 0)), *margins]
    # Negative padding keeps a channels-last layout in the backward pass, and slicing does not.
    return torch.constant_pad_nd(tensor, margins) if any(margins) else tensor


class Slide(NamedTuple):
    """A window that slides along one axis."""

    size: int  # dilation included
    stride: int
    padding: int

    def reach(self, bounds: tuple[int, int]) -> tuple[int, int]:
        """What these outputs read, padding included."""
        start, stop = bounds
        first = start * self.stride - self.padding
        return first, first + (stop - 1 - start) * self.stride + self.size


@dataclass
class Plan:
    """What one operation computes, and what it reads of each source."""

    computed: Region
    reads: list[Region]
    local: bool = True  # False if a rule was missing
    overhang: list[tuple[int, int]] | None = None  # a sliding window's reach past each edge
    depends: Region | None = None  # what matters in the first source, if that is less than is read


def cone(targets: dict[Node, Region], tight: bool = False) -> dict[Node, Plan]:
    """A plan for each operation that the targets' regions need, each after its sources.

    A `tight` cone holds only what the targets depend on. It gives fields, and cannot be run.
    """
    needed = dict(targets)
    plans = {}
    for node in reversed(ancestors(targets)):
        if node not in needed:
            continue
        plans[node] = plan = _plan(node, needed[node])
        reads = [plan.depends, *plan.reads[1:]] if tight and plan.depends else plan.reads
        for source, region in zip(node.sources, reads, strict=True):
            if not is_empty(region):
                needed[source] = tuple(map(_union, needed.get(source, region), region))
    return dict(reversed(plans.items()))


def keeps_positions(node: Node) -> bool:
    """Whether each position of a result comes from that position of its first source alone."""
    if node.name in ("layer_norm", "linear", "read_out", "rms_norm"):
        return _plan(node, whole(node)).local
    return is_pointwise(node) and [s.shape for s in node.sources if s.varies] == [node.shape]


def is_pointwise(node: Node) -> bool:
    return node.name in POINTWISE or torch.Tag.pointwise in getattr(node.op, "tags", ())


def is_empty(region: Region) -> bool:
    return any(bounds is not None and bounds[0] == bounds[1] for bounds in region)


def _union(a: Span, b: Span) -> Span:
    return None if a is None or b is None else (min(a[0], b[0]), max(a[1], b[1]))


def _plan(node: Node, region: Region) -> Plan:
    if node.op is None:
        return Plan(region if node.varies else whole(node), [])
    everything = [whole(source) for source in node.sources]
    if not node.varies:
        return Plan(whole(node), everything)
    return _local_plan(node, region) or Plan(whole(node), everything, local=False)


def _local_plan(node: Node, region: Region) -> Plan | None:
    name, rank, sources = node.name, len(node.shape), node.sources
    if is_pointwise(node):
        return Plan(region, [_broadcast(region, source) for source in sources])
    if name == "cat" and all(len(source.shape) == rank for source in sources):
        return _joined(node, region)
    if name == "stack":
        return _stacked(node, region)
    if name == "select":
        axis = node.argument("dim") % (rank + 1)
        read = (*region[:axis], None, *region[axis:])
        return Plan(region, [read], local=axis == sources[0].channel_axis)
    if name == "unsqueeze":
        axis = node.argument("dim") % rank
        return Plan(region, [(*region[:axis], *region[axis + 1 :])])
    if name in ("flatten", "unflatten"):
        return _regrouped(node, region)
    if len(sources[0].shape) != rank or any(source.varies for source in sources[1:]):
        return None
    # The rest read one varying tensor, and their weights whole.
    weights = [whole(source) for source in sources[1:]]
    if name in ("permute", "transpose"):
        order = _permutation(node)
        return Plan(region, [tuple(region[order.index(axis)] for axis in range(rank))])
    if slides_over_maps(node):
        return _sliding(node, region, weights)
    if name == "batch_norm" and not node.argument("training"):
        return Plan(region, [region, *[region[1:2]] * len(weights)])
    if name == "linear":
        mixed = [-1]
    elif name in ("layer_norm", "rms_norm"):
        mixed = list(range(-len(node.argument("normalized_shape")), 0))
    elif name in ALONG_DIM and node.argument("dim") not in (None, []):
        mixed = _listed(node.argument("dim"))
    else:
        return None
    mixed = [axis % rank for axis in mixed]
    computed = tuple(None if axis in mixed else bounds for axis, bounds in enumerate(region))
    # Mixing positions is where a field stops being a matter of kernel sizes.
    plan = Plan(computed, [computed, *weights], local=mixed == [sources[0].channels])
    if name == "narrow" and isinstance(start := node.argument("start"), int):
        (axis,) = mixed
        start %= sources[0].shape[axis]
        first, last = region[axis] or (0, node.shape[axis])
        plan.depends = (*region[:axis], (start + first, start + last), *region[axis + 1 :])
    return plan


def _regrouped(node: Node, region: Region) -> Plan | None:
    """A map's channels, split into groups or joined again."""
    source = node.sources[0]
    before, after = source.shape[1:-2], node.shape[1:-2]
    keeps = (source.shape[0], *source.shape[-2:]) == (node.shape[0], *node.shape[-2:])
    if not (before and after and keeps and source.channels == 1):
        return None
    # After a shuffle, each channel keeps the field of the branch that it came from.
    wanted = tuple(slice(*bounds or (None,)) for bounds in region[1:-2])
    places = np.unravel_index(np.arange(math.prod(after)).reshape(after)[wanted].ravel(), before)
    hull = [(int(place.min()), int(place.max()) + 1) for place in places]
    computed, read, depends = (
        (region[0], *channels, *region[-2:])
        for channels in ([None] * len(after), [None] * len(before), hull)
    )
    return Plan(computed, [read], depends=depends)


def _listed(value: Any) -> list[int]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _broadcast(region: Region, source: Node) -> Region:
    aligned = region[len(region) - len(source.shape) :]
    return tuple(None if n == 1 else b for b, n in zip(aligned, source.shape, strict=True))


def _permutation(node: Node) -> list[int]:
    rank = len(node.shape)
    if node.name == "permute":
        return [axis % rank for axis in node.argument("dims")]
    order, a, b = list(range(rank)), node.argument("dim0"), node.argument("dim1")
    order[a], order[b] = order[b], order[a]
    return order


def _joined(node: Node, region: Region) -> Plan:
    axis = node.argument("dim") % len(node.shape)
    bounds, offset, reads = region[axis], 0, []
    for source in node.sources:
        part = bounds and span((bounds[0] - offset, bounds[1] - offset), source.shape[axis])
        reads.append((*region[:axis], part, *region[axis + 1 :]))
        offset += source.shape[axis]
    return Plan(region, reads)


def _stacked(node: Node, region: Region) -> Plan:
    axis = node.argument("dim") % len(node.shape)
    wanted = range(*region[axis] or (0, node.shape[axis]))
    read = region[:axis] + region[axis + 1 :]
    unread = ((0, 0), *read[1:])
    return Plan(region, [read if index in wanted else unread for index in range(len(node.sources))])


def _sliding(node: Node, region: Region, weights: list[Region]) -> Plan | None:
    if node.name == "pad" and len(node.argument("pad")) > 2 * len(node.shape[2:]):
        return None
    read: list[Span] = []
    overhang = []
    for axis, slide in enumerate(slides(node), 2):
        size = node.sources[0].shape[axis]
        start, stop = slide.reach(region[axis] or (0, node.shape[axis]))
        read.append(span((start, stop), size))
        overhang.append((max(-start, 0), max(stop - size, 0)))
    if is_empty(tuple(read)):
        return None
    computed = (region[0], None if node.name.startswith("conv") else region[1], *region[2:])
    if any(map(any, overhang)) and padding_value(node) is None:
        # Where the padding is not a constant, all is computed, though little of it matters.
        if node.argument("mode") == "circular":
            return None
        if node.argument("mode") == "reflect":
            read = list(map(_mirrored, read, overhang, node.sources[0].shape[2:]))
        return Plan(whole(node), [whole(node.sources[0])], depends=(*computed[:2], *read))
    return Plan(computed, [(*computed[:2], *read), *weights], overhang=overhang)


def _mirrored(bounds: Span, overhang: tuple[int, int], size: int) -> Span:
    """Bounds that also hold the values reflected past each edge."""
    (start, stop), (before, after) = bounds or (0, size), overhang
    return min(start, size - 1 - after), max(stop, before + 1)


def slides_over_maps(node: Node) -> bool:
    """Whether it slides over all the axes after a batch's channels, which are two or three."""
    axes = int(node.name[-2]) if node.name[-2:] in ("2d", "3d") else len(node.shape) - 2
    return node.name in SLIDING and len(node.shape) - 2 == axes in (2, 3)


def slides(node: Node) -> list[Slide]:
    """The window of a convolution, a pooling or a padding, along each of those axes."""
    axes = len(node.shape) - 2

    def each(name: str, default: Any) -> list[int]:
        return (_listed(node.argument(name) or default) * axes)[:axes]

    if node.name == "pad":
        return [Slide(1, 1, before) for before in [*node.argument("pad")[::2], 0, 0][:axes][::-1]]
    is_convolution = node.name.startswith("conv")
    kernel = node.argument("weight").shape[2:] if is_convolution else each("kernel_size", 1)
    sizes = [d * (k - 1) + 1 for k, d in zip(kernel, each("dilation", 1), strict=True)]
    padding = node.argument("padding")
    if isinstance(padding, str):
        paddings = [(size - 1) // 2 if padding == "same" else 0 for size in sizes]
    else:
        paddings = each("padding", 0)
    return list(map(Slide, sizes, each("stride", kernel), paddings))


def padding_value(node: Node) -> float | None:
    """The constant that an operation sees past the edge, if it is one."""
    if node.name.startswith("max_pool"):
        return -torch.inf
    if node.name == "pad":
        return (node.argument("value") or 0.0) if node.argument("mode") == "constant" else None
    if node.name.startswith("avg_pool"):
        plain = node.argument("count_include_pad") and not node.argument("ceil_mode")
        return 0.0 if plain else None
    return 0.0
