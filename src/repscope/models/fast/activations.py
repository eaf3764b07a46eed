"""A unit without its last activations, which would hide its slope by silence or saturation."""

from dataclasses import replace
from typing import NamedTuple

import torch

from repscope.models.graph.layers import Site
from repscope.models.graph.nodes import Node, map_leaves

# Activations that pass their input or cut it off; those that never fall; and all whose largest
# input gives their largest response.
RECTIFIERS = frozenset(
    {"clamp", "clamp_max", "clamp_min", "clip", "hardtanh", "maximum", "minimum", "relu", "relu6"}
)
MONOTONIC = RECTIFIERS | {
    *("atan", "celu", "elu", "erf", "exp", "hardsigmoid", "leaky_relu", "log", "log1p", "pow"),
    *("selu", "sigmoid", "softplus", "sqrt", "square", "tanh"),
}
ACTIVATIONS = MONOTONIC | {"gelu", "hardswish", "mish", "silu"}
NEVER_NEGATIVE = {"exp", "hardsigmoid", "relu", "relu6", "sigmoid", "softplus"}
# With one source that varies, these only move each value, or give it another scale and offset.
AFFINE = {
    *("add", "batch_norm", "div", "flatten", "mul", "narrow", "neg", "permute", "reshape", "rsub"),
    *("select", "slice", "squeeze", "sub", "to", "transpose", "unflatten", "unsqueeze"),
}


class Bypassed(NamedTuple):
    node: Node
    activations: frozenset[str]


def bypassed(end: Node, site: Site) -> Bypassed:
    """`end` without the activations that only affine operations follow, and their names."""
    # The mean of rectified values is not a function of the mean of their inputs.
    return Bypassed(end, frozenset()) if site.averages else _bypassed(end, ACTIVATIONS)


def _bypassed(node: Node, allowed: frozenset[str]) -> Bypassed:
    varying = [source for source in node.sources if source.varies]
    if len(varying) != 1:
        return Bypassed(node, frozenset())
    if node.name in allowed and not _is_falling_power(node):
        inner = _bypassed(varying[0], allowed)
        return inner._replace(activations=inner.activations | {node.name})
    if node.name in AFFINE and not _is_curved(node):
        # Upside down, only an activation that never falls still has its peak at one end.
        inner = _bypassed(varying[0], allowed if _keeps_order(node) else MONOTONIC)
        if inner.activations:
            arguments = map_leaves(lambda a: inner.node if a is varying[0] else a, node.arguments)
            return inner._replace(node=replace(node, arguments=arguments))
    return Bypassed(node, frozenset())


def _is_falling_power(node: Node) -> bool:
    """Whether this is a power that may fall as its base rises, as a square does below zero."""
    if node.name not in ("pow", "square"):
        return False
    exponent = 2 if node.name == "square" else node.argument("exponent")
    is_positive = isinstance(exponent, int | float) and exponent > 0
    return not (is_positive and node.sources[0].name in NEVER_NEGATIVE)


def _is_curved(node: Node) -> bool:
    divides_by_it = node.name == "div" and _varies(node.argument("other"))
    return bool(divides_by_it or node.argument("rounding_mode") or node.argument("training"))


def _keeps_order(node: Node) -> bool:
    """Whether a larger value surely stays larger."""
    if node.name in ("div", "mul"):
        (factor,) = (a for a in map(node.argument, ("self", "other")) if not _varies(a))
        value = factor.value if isinstance(factor, Node) else factor
        return value is not None and bool(torch.as_tensor(value).gt(0).all())
    subtracts_it = node.name == "sub" and _varies(node.argument("other"))
    return not subtracts_it and node.name not in ("batch_norm", "neg", "rsub")


def _varies(argument: object) -> bool:
    return isinstance(argument, Node) and argument.varies
