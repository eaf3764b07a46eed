"""Simplify a graph whose weights are frozen."""

from collections import Counter
from dataclasses import replace

import torch

from repscope.models.graph.nodes import Node, PerInput, ancestors, leaves, map_leaves

aten = torch.ops.aten


def fold(targets: list[Node]) -> dict[Node, Node]:
    """A copy of the targets' graph with constants computed and channel scales in the weights.

    Returns the new node for each old one.
    """
    nodes = ancestors(targets)
    uses = Counter([*targets, *(source for node in nodes for source in node.sources)])
    folded: dict[Node, Node] = {}
    for old in nodes:
        arguments = map_leaves(lambda a: folded[a] if isinstance(a, Node) else a, old.arguments)
        node = replace(old, arguments=arguments)
        if node.op is not None and _is_constant(node):
            values = map_leaves(lambda a: a.value if isinstance(a, Node) else a, arguments)
            node = Node(shape=node.shape, value=node.op(**values))
        elif _does_nothing(node):
            node = node.sources[0]
            uses[old] += uses[old.sources[0]] - 1
        elif node.name in ("view", "_unsafe_view") and "size" in arguments:
            # Memory layouts change in the replay, and only `reshape` accepts any.
            shaped = {"self": arguments["self"], "shape": arguments["size"]}
            node = replace(node, op=aten.reshape.default, arguments=shaped)
        elif node.op is aten.squeeze.default:
            # Only the axes that were squeezed when it was recorded, and never a batch of one.
            axes = [axis for axis, size in enumerate(node.sources[0].shape) if size == 1]
            node = replace(node, op=aten.squeeze.dims, arguments=arguments | {"dim": axes})
        elif node.name == "batch_norm" and uses[old.sources[0]] == 1:
            node = _fold_batch_norm(node)
        elif node.name == "max_pool2d" and uses[old.sources[0]] == 1:
            node = _pool_before_relu(node)
        folded[old] = node
    return folded


def _is_constant(node: Node) -> bool:
    follows_batch = any(isinstance(leaf, PerInput) for leaf in leaves(node.arguments))
    return not follows_batch and all(source.value is not None for source in node.sources)


def _does_nothing(node: Node) -> bool:
    if node.name in ("dropout", "feature_dropout"):
        return not node.argument("train")
    return node.name in ("alias", "clone", "contiguous")


def _fold_batch_norm(norm: Node) -> Node:
    conv = norm.sources[0]
    weights = [*norm.sources[1:], *conv.sources[1:]]
    if (
        conv.name not in ("conv2d", "conv3d")
        or norm.argument("training")
        or any(w.value is None for w in weights)
    ):
        return norm

    def value(node: Node, name: str) -> torch.Tensor | None:
        return getattr(node.argument(name), "value", None)

    weight, bias = torch.nn.utils.fuse_conv_bn_weights(
        conv.argument("weight").value,
        value(conv, "bias"),
        norm.argument("running_mean").value,
        norm.argument("running_var").value,
        norm.argument("eps"),
        value(norm, "weight"),
        value(norm, "bias"),
    )
    fused = {
        name: Node(shape=tuple(tensor.shape), value=tensor.detach())
        for name, tensor in (("weight", weight), ("bias", bias))
    }
    return replace(conv, arguments=conv.arguments | fused)


def _pool_before_relu(pool: Node) -> Node:
    """The same values, with fewer of them to rectify."""
    relu = pool.sources[0]
    if relu.name != "relu":
        return pool
    pooled = replace(pool, arguments=pool.arguments | {"self": relu.sources[0]})
    return replace(relu, arguments={"self": pooled}, shape=pool.shape)
