"""Replay the part of a recorded graph that some outputs need."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from repscope.models import devices
from repscope.models.fast import kernels
from repscope.models.fast.bytewise import find_trunk
from repscope.models.fast.folding import fold
from repscope.models.fast.softening import is_softened, softened
from repscope.models.graph.nodes import Node, PerInput, map_leaves
from repscope.models.graph.regions import Plan, Region, cone, crop, is_empty, size, whole
from repscope.models.graph.trace import agree

# The error allowed against the plain module, relative to the responses' size.
TOLERANCE = {"float32": 1e-4, "winograd": 1e-4, "bfloat16": 0.3, "int8": 0.15}
LAYOUTS = {4: torch.channels_last, 5: torch.channels_last_3d}


@dataclass
class _Read:
    """An argument that an earlier step computes."""

    node: Node
    held: Region
    wanted: Region


@dataclass
class _Step:
    node: Node
    function: Callable[..., Any]
    arguments: dict[str, Any]
    frees: list[Node]
    softened: Callable[..., Any] | None = None  # the same function, given a softness first


class Program:
    """Computes regions of some nodes from `region` of the input, for a batch of any size.

    With `in_bytes`, as much of its start as can be is run in eight bits, and the rest in `dtype`.
    If it may be `tiled`, the convolutions that gain from Winograd's method use it, and it has no
    gradient.
    """

    def __init__(
        self,
        input: Node,
        targets: list[tuple[Node, Region]],
        dtype: torch.dtype = torch.float32,
        in_bytes: bool = False,
        tiled: bool = False,
    ) -> None:
        folded = fold([input, *(node for node, _ in targets)])
        plans = cone({folded[node]: region for node, region in targets})
        self.dtype = dtype
        self._input, self.targets = folded[input], [folded[node] for node, _ in targets]
        self._outputs = [
            _Read(folded[node], plans[folded[node]].computed, region) for node, region in targets
        ]
        # Stimuli always bring every channel, so only their other axes are cropped.
        read = plans[self._input].computed
        self.region: Region = (None, None, *read[2:])
        plans[self._input].computed = self.region
        trunk = self._trunk = find_trunk(plans, self.targets)
        self.tileable = {n for n, plan in plans.items() if kernels.gains_from_tiles(n, plan)}
        self._tiled = self.tileable if tiled else set()
        kind = "winograd" if self._tiled else str(dtype).removeprefix("torch.")
        self.precision = "int8" if in_bytes else kind
        self._steps = self._compile(plans, trunk if in_bytes else [])
        if in_bytes:
            # Only now, as Numba takes a while to import.
            from repscope.models.fast.trunk import Trunk

            everything = {"x": _Read(self._input, (), ())}
            run = Trunk(trunk, plans)
            self._steps.insert(0, _Step(trunk[-1], partial(run, 0.0), everything, [], run))

        sizes = {node: size(node, plan.computed) for node, plan in plans.items()}
        self._weight_bytes = dtype.itemsize * sum(n for node, n in sizes.items() if not node.varies)
        # Sizes were recorded for two inputs.
        self._activations = [dtype.itemsize * n / 2 for node, n in sizes.items() if node.varies]
        self._multiplications = {
            node: count / 2 * math.prod(node.argument("weight").shape[1:])
            for node, count in sizes.items()
            if node.name in ("conv2d", "conv3d", "linear")
        }
        self.multiplications = sum(self._multiplications.values())
        self.values = sum(self._activations) / dtype.itemsize  # computed for each input

    def share_in_bytes(self) -> float:
        """The share of the multiplications that could be done in eight bits."""
        return sum(self._multiplications.get(n, 0) for n in self._trunk) / self.multiplications

    def agrees(self, own: Tensor, plain: Tensor) -> bool:
        """Whether its responses are as near the plain module's as its precision allows."""
        return agree(own, plain, TOLERANCE[self.precision])

    def batch_size(self, device: torch.device, backward: bool) -> int:
        """A backward pass keeps every activation, and a forward pass only a few at a time."""
        kept = sum(self._activations) if backward else 3 * max(self._activations)
        packed = (1 + backward) * self._weight_bytes
        if self.precision == "int8":
            return devices.batch_size(device, kept / 2, packed / 4)
        return devices.batch_size(device, kept, packed, max(self._activations))

    def __call__(self, batch: Tensor, softness: float = 0.0) -> list[Tensor]:
        """The targets' values. A `softness` smooths the gradient, as in `softened`."""
        values: dict[Node, Any] = {self._input: self._prepare(batch)}

        def resolve(argument: Any) -> Any:
            if isinstance(argument, _Read):
                return crop(values[argument.node], argument.held, argument.wanted)
            return argument.factor * len(batch) if isinstance(argument, PerInput) else argument

        with devices.true_float32():
            for step in self._steps:
                soft = softness and step.softened
                function = partial(soft, softness) if soft else step.function
                values[step.node] = function(**map_leaves(resolve, step.arguments))
                for node in step.frees:
                    del values[node]
        return [resolve(output) for output in self._outputs]

    def _prepare(self, tensor: Any) -> Any:
        if not (isinstance(tensor, Tensor) and tensor.dtype == torch.float32):
            return tensor
        return tensor.to(self.dtype, memory_format=LAYOUTS.get(tensor.ndim, torch.preserve_format))

    def _compile(self, plans: dict[Node, Plan], skipped: list[Node]) -> list[_Step]:
        uses = Counter(self.targets)
        uses.update(source for node in plans for source in node.sources)
        remaining = uses.copy()
        steps = []
        for node, plan in plans.items():
            if node.op is None or node in skipped:
                continue
            arguments = self._bind(node, plan, plans)
            reusable = [source for source in node.sources if uses[source] == 1]
            function, arguments = kernels.choose(
                node, plan, arguments, reusable, node in self._tiled
            )
            remaining.subtract(node.sources)
            frees = {s for s in node.sources if s.varies and s in plans and not remaining[s]}
            soft = partial(softened, node) if is_softened(node) else None
            steps.append(_Step(node, function, arguments, list(frees), soft))
        return steps

    def _bind(self, node: Node, plan: Plan, plans: dict[Node, Plan]) -> dict[str, Any]:
        """A node's arguments, with constants cropped and converted once and for all."""
        reads = iter(plan.reads)
        unread = object()

        def bind(argument: Any) -> Any:
            if not isinstance(argument, Node):
                return self.dtype if argument is torch.float32 else argument
            wanted = next(reads)
            if is_empty(wanted):
                return unread
            if argument.value is None:
                return _Read(argument, plans[argument].computed, wanted)
            return self._prepare(crop(argument.value.detach(), whole(argument), wanted))

        return {
            name: [v for v in value if v is not unread] if isinstance(value, list) else value
            for name, value in map_leaves(bind, node.arguments).items()
        }
