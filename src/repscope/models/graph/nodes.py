"""A forward pass as a graph of PyTorch's own operations."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from torch import Tensor


@dataclass(frozen=True)
class PerInput:
    """A size among an operation's arguments that grows with the batch."""

    factor: int


@dataclass(eq=False)
class Node:
    """One operation and its result. With no operation, it is the input or a constant."""

    op: Any = None
    arguments: dict[str, Any] = field(default_factory=dict)
    shape: tuple[int, ...] = ()
    value: Tensor | None = None
    varies: bool = False  # with the input
    channel_axis: int | None = None

    @cached_property
    def name(self) -> str:
        """The operation without its overload, such as `conv2d`."""
        return "" if self.op is None else self.op.__name__.partition(".")[0]

    @property
    def channels(self) -> int | None:
        """The channel axis. A map whose channels were regrouped still has them on axis 1."""
        return self.channel_axis or (1 if len(self.shape) > 3 else None)

    @cached_property
    def sources(self) -> list[Node]:
        return [leaf for leaf in leaves(self.arguments) if isinstance(leaf, Node)]

    def argument(self, name: str) -> Any:
        """An argument's value, given or default."""
        if name in self.arguments:
            return self.arguments[name]
        return next((a.default_value for a in self.op._schema.arguments if a.name == name), None)


def leaves(arguments: dict[str, Any]) -> list[Any]:
    """Every argument, with lists opened."""
    return [
        leaf
        for value in arguments.values()
        for leaf in (value if isinstance(value, list | tuple) else [value])
    ]


def map_leaves(function: Callable[[Any], Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments, with `function` applied to each of their leaves in order."""
    return {
        name: list(map(function, value)) if isinstance(value, list | tuple) else function(value)
        for name, value in arguments.items()
    }


def ancestors(targets: Iterable[Node]) -> list[Node]:
    """The targets and all that they are computed from, each after its sources."""
    ordered: dict[Node, None] = {}
    stack = [(target, False) for target in reversed(list(targets))]
    while stack:
        node, sources_done = stack.pop()
        if sources_done:
            ordered[node] = None
        elif node not in ordered:
            stack.append((node, True))
            stack.extend((source, False) for source in reversed(node.sources))
    return list(ordered)


def folded_source(node: Node) -> Node:
    """A layer's node as the model made it, before any frames were parted from its batch."""
    return node.sources[0] if node.name == "unflatten" and node.argument("dim") == 0 else node


def item(sequence: list[Tensor], index: int) -> Tensor:
    """The operation that picks one result of an operation that has several."""
    return sequence[index]
