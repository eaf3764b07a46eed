"""Where in the input each value of a tensor comes from, by moving coordinates through the graph.

Tokens need not be in row order, and an input's channels need not come first. Only the operations
that lay values out are run. Any other leaves each value where it was, or loses track of it.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from repscope.models.graph.nodes import Node, PerInput, item, map_leaves
from repscope.models.graph.trace import Trace

LAYOUTS = {
    *("_unsafe_view", "cat", "chunk", "concat", "expand", "flatten", "flip", "im2col", "movedim"),
    *("moveaxis", "narrow", "permute", "pixel_shuffle", "pixel_unshuffle", "repeat", "reshape"),
    *("roll", "select", "slice", "split", "split_with_sizes", "squeeze", "stack", "swapaxes", "t"),
    *("transpose", "unbind", "unflatten", "unfold", "unsqueeze", "view", "pad", "mT"),
}
REDUCTIONS = {"amax", "amin", "max", "mean", "min", "sum"}
# These mix the last axis of their first source, and keep its others.
ALONG_LAST = {
    "gru",
    "linear",
    "lstm",
    "matmul",
    "rnn_relu",
    "rnn_tanh",
    "scaled_dot_product_attention",
}
ATTENTIONS = {"bmm", "matmul", "scaled_dot_product_attention"}
_INTERPOLATIONS = {3: "linear", 4: "bilinear", 5: "trilinear"}


def coordinates(trace: Trace, axis: int) -> Iterator[tuple[Node, Tensor]]:
    """Each node that can be followed, with its values' places along one axis of the input.

    What comes from no place, as a class token does, is NaN.
    """
    shape = trace.input.shape
    ramp = torch.arange(shape[axis], dtype=torch.float32).view(-1, *[1] * (len(shape) - axis - 1))
    known: dict[Node, Any] = {trace.input: ramp.expand(shape)}
    uses = Counter(source for node in trace.nodes for source in node.sources)
    order = {node: index for index, node in enumerate(trace.nodes)}
    for node in trace.nodes:
        # The earliest first, which is the connection that skips any mixing of places.
        sources = sorted((x for x in node.sources if x in known), key=lambda x: order.get(x, -1))
        if sources and (moved := _moved(node, sources, known, shape[0])) is not None:
            known[node] = moved
            if isinstance(moved, Tensor) and moved.shape == node.shape:
                yield node, moved
        for source in node.sources:
            uses[source] -= 1
            if not uses[source]:
                known.pop(source, None)


def _moved(node: Node, sources: list[Node], known: dict[Node, Any], batch: int) -> Any:
    def stand_in(argument: Any) -> Any:
        if isinstance(argument, Node):
            return known.get(argument, torch.tensor(torch.nan).expand(argument.shape))
        return argument.factor * batch if isinstance(argument, PerInput) else argument

    name, first = node.name, known.get(node.sources[0])
    if name in ATTENTIONS and _is_learned(node.sources[0], first, len(node.shape)):
        return torch.tensor(torch.nan).expand(node.shape)
    if node.op is item and isinstance(first, Tensor):  # of an operation that has several results
        return _fitted(first, node.shape) if node.argument("index") == 0 else None
    if node.op is item or name in LAYOUTS:
        if any(source.varies and source not in known for source in node.sources):
            return None
        arguments = map_leaves(stand_in, node.arguments)
        if name in ("view", "_unsafe_view") and "size" in arguments:
            return arguments["self"].reshape(arguments["size"])
        return None if "dtype" in arguments else node.op(**arguments)
    if not isinstance(first, Tensor):
        first = None
    elif name in REDUCTIONS and node.argument("dim") not in (None, []):
        return first.nanmean(node.argument("dim"), node.argument("keepdim"))
    elif name in ALONG_LAST:
        mixes_places = name == "matmul" and node.sources[1].varies
        return None if mixes_places else _fitted(first.nanmean(-1, True), node.shape)
    elif name.startswith(("conv", "upsample")) or "pool" in name:
        return _resized(first, node.shape)
    return next((known[source] for source in sources if source.shape == node.shape), None)


def _is_learned(queries: Node, places: Any, rank: int) -> bool:
    """Whether queries come from no place, as DETR's do. A matrix of weights has fewer axes."""
    if queries.varies:
        return isinstance(places, Tensor) and bool(places.isnan().all())
    return len(queries.shape) == rank


def _fitted(places: Tensor, shape: Sequence[int]) -> Tensor | None:
    """Places for a result whose last axis may be new. With no shape, it has several results."""
    if not shape or places.shape == shape:
        return places
    return places[..., :1].expand(*shape) if places.shape[:-1] == tuple(shape[:-1]) else None


def _resized(places: Tensor, shape: Sequence[int]) -> Tensor | None:
    """After a sliding window. Only the order of the places is kept."""
    if len(shape) != places.ndim or len(shape) not in _INTERPOLATIONS:
        return None
    mode = _INTERPOLATIONS[len(shape)]
    return F.interpolate(places[:, :1], tuple(shape[2:]), mode=mode, align_corners=True).expand(
        *shape
    )


def as_grid(places: np.ndarray) -> np.ndarray | None:
    """From (axis, position) places, the position at each point of a grid, if they fill one."""
    placed = np.flatnonzero(np.isfinite(places).all(0))
    steps = [np.unique(each.round(2), return_inverse=True)[1] for each in places[:, placed]]
    if len(placed) < 2 or np.prod([each.max() + 1 for each in steps]) != len(placed):
        return None
    grid = np.full([each.max() + 1 for each in steps], -1)
    grid[*steps] = placed
    return grid if grid.min() >= 0 else None


def roles(trace: Trace) -> str:
    """What the first convolution takes each axis of the traced input for.

    That is c, t, y or x, b for one that it takes as more inputs, and ? where it is not clear.
    """
    axes = range(1, len(trace.input.shape))
    first = next((x for x in trace.nodes if x.name in ("conv2d", "conv3d") and x.varies), None)
    if first is None:
        return "?" * len(axes)
    names, letters = "bcyx" if first.name == "conv2d" else "bctyx", ""
    for axis in axes:
        places = next((x for node, x in coordinates(trace, axis) if node is first.sources[0]), None)
        along = [] if places is None or places.ndim != len(names) else places.shape
        moves = [k for k in range(len(along)) if places.diff(dim=k).nan_to_num().abs().sum() > 0.1]  # type: ignore[union-attr]
        letters += names[moves[0]] if len(moves) == 1 else "?"
    return letters
