"""Record a forward pass as it runs.

Nothing is traced symbolically, so any Python works. In inference mode the dispatcher reports
whole operations (`conv2d`, `linear`, `layer_norm`), not the pieces that autograd splits them into.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from repscope.models.devices import seeded
from repscope.models.graph.nodes import Node, item, leaves, map_leaves
from repscope.models.network import Network, Tap

# These take only a type and a device from the tensor that they are called on.
FACTORIES = ("new_empty", "new_full", "new_ones", "new_zeros")
SELECTIONS = ("nms", "roi_align", "roi_pool")


@contextmanager
def recording(network: Network, seed: int | None) -> Iterator[None]:
    # PyTorch's fused attention layers have no gradient, and hide their parts.
    fuses = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with (
            nullcontext() if seed is None else seeded(seed, network.device),
            torch.inference_mode(),
        ):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fuses)


class Recorder(TorchDispatchMode):
    def __init__(self, network: Network, seed: int | None, batch: Tensor) -> None:
        super().__init__()
        self.nodes: list[Node] = []
        self.taps: dict[Tap, Node] = {}
        self.returned: dict[Tap, Tensor] = {}
        self.after_selection: set[Tap] = set()  # whose sizes depend on what was detected
        self._has_selected = False
        self.faithful = not network.takes_numpy
        # Holding each tensor keeps its id and its storage from being reused.
        self._known: dict[int, tuple[Tensor, Node, int]] = {}
        self._writes: Counter[int] = Counter()
        self.input = Node(varies=True, channel_axis=1)
        self._informed = {_storage(batch)}  # the storages that hold anything of the input's values
        self._bind(batch, self.input)
        with recording(network, seed), self:
            network.run(batch, self._on_return)
        self._known.clear()
        # A constant that was made in inference mode could not take part in a backward pass.
        for source in (source for node in self.nodes for source in node.sources):
            if source.value is not None and source.value.is_inference():
                source.value = source.value.clone()

    def _on_return(self, tap: Tap, tensor: Tensor) -> None:
        self.taps[tap], self.returned[tap] = self._node(tensor), tensor
        if self._has_selected:
            self.after_selection.add(tap)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        schema = op._schema
        given = dict(zip((a.name for a in schema.arguments), args, strict=False)) | (kwargs or {})
        arguments = map_leaves(lambda a: self._node(a) if isinstance(a, Tensor) else a, given)
        result = op(*args, **(kwargs or {}))
        node = Node(op, arguments)
        node.varies = any(source.varies for source in node.sources)
        if schema.is_mutable:
            self._make_pure(node, result)
        self._has_selected |= node.name in SELECTIONS
        if isinstance(result, Tensor):
            self._add(node, result, leaves(given))
        elif isinstance(result, list | tuple):
            self.nodes.append(node)
            for index, part in enumerate(result):
                if isinstance(part, Tensor):
                    picked = Node(item, {"sequence": node, "index": index}, varies=node.varies)
                    self._add(picked, part, leaves(given))
        elif node.varies:
            self.faithful = False  # a value left the graph, perhaps to choose a branch
        return result

    def _make_pure(self, node: Node, written: Any) -> None:
        """Replace an in-place operation with the one that returns a new tensor."""
        name, overload = node.op.__name__.split(".")
        pure = getattr(getattr(torch.ops.aten, name.removesuffix("_"), None), overload, None)
        if pure is None or pure is node.op or not isinstance(written, Tensor):
            self.faithful = False
            return
        node.op = pure
        self._writes[_storage(written)] += 1

    def _add(self, node: Node, result: Tensor, operands: list[Any]) -> None:
        tensors = [(a, self._known[id(a)][1]) for a in operands if isinstance(a, Tensor)]
        node.channel_axis = _channel_axis(node, result, tensors)
        if node.name not in FACTORIES and any(_storage(t) in self._informed for t, _ in tensors):
            self._informed.add(_storage(result))
        self.nodes.append(node)
        self._bind(result, node)

    def _bind(self, tensor: Tensor, node: Node) -> None:
        node.shape = tuple(tensor.shape)
        self._known[id(tensor)] = (tensor, node, self._writes[_storage(tensor)])

    def _node(self, tensor: Tensor) -> Node:
        if id(tensor) not in self._known:
            self._bind(tensor, Node(value=tensor))
        _, node, writes = self._known[id(tensor)]
        if writes == self._writes[_storage(tensor)]:
            return node
        # It changed through another view, which the graph cannot show.
        if _storage(tensor) in self._informed:
            self.faithful = False
        else:  # a mask filled in slice by slice, as Swin's is, can be kept as a constant
            self._bind(tensor, node := Node())
            node.value = tensor.clone()
        return node


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else id(tensor)


def _channel_axis(node: Node, result: Tensor, operands: list[tuple[Tensor, Node]]) -> int | None:
    """Follow the axis that the last convolution or linear map wrote. Shapes can be ambiguous."""
    if not node.varies or result.ndim < 2:
        return None
    if node.name.startswith("conv"):
        return 1
    if node.name in ("linear", "matmul"):
        weights_first = node.name == "matmul" and not operands[0][1].varies
        return result.ndim - (2 if weights_first else 1)
    labelled = [(t, source.channel_axis) for t, source in operands if source.channel_axis]
    if not labelled:
        return None
    tensor, axis = labelled[0]
    reshapes = node.name in ("flatten", "reshape", "unflatten", "view")
    if reshapes and axis == tensor.ndim - 1 > 1:
        return result.ndim - 1  # attention heads, split or joined
    reorders = _storage(tensor) == _storage(result) and result.stride() != tensor.stride()
    if result.ndim == tensor.ndim and not (reshapes or reorders):
        return axis
    size, stride = tensor.shape[axis], tensor.stride(axis)
    same_size = [a for a in range(1, result.ndim) if result.shape[a] == size]
    return min(same_size, key=lambda a: result.stride(a) != stride, default=None)
