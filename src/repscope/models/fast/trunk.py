"""A network's first convolutions, sums, rectifiers and poolings, run in eight bits.

A processor with VNNI multiplies bytes twice as fast as bfloat16, and four times as fast as float32.
The results only guide a search. PyTorch has no gradient for them, so the way back is written here.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from repscope.models.fast import bytes as b
from repscope.models.fast.kernels import split_padding, transposed
from repscope.models.graph.nodes import Node
from repscope.models.graph.regions import Plan, Region, slides


class _Sum(NamedTuple):
    """A map that has not been added up yet, as the next rounding can do that in the same pass."""

    terms: list[b.Term]
    bias: np.ndarray


class Trunk:
    """The last of `nodes` as a differentiable function of the first, which is the input."""

    def __init__(self, nodes: list[Node], plans: dict[Node, Plan]) -> None:
        self._nodes = nodes
        self._areas = {node: _area(node, plans[node].computed) for node in nodes}
        zeros = {node.shape[1]: np.zeros(node.shape[1], np.float32) for node in nodes}
        self._nothing = {node: zeros[node.shape[1]] for node in nodes}
        self._pools = {n: _windows(n, self._areas[n]) for n in nodes if n.name == "max_pool2d"}
        self._convolutions = {n: _Convolution(n, plans[n]) for n in nodes if n.name == "conv2d"}

    def __call__(self, softness: float, x: Tensor) -> Tensor:
        return _Differentiable.apply(x, self, softness)

    def forward(self, x: Tensor, softness: float) -> tuple[Tensor, dict[Node, np.ndarray]]:
        """The last node's maps, and the rectifiers' slopes and the poolings' choices."""
        first, last = self._nodes[0], self._nodes[-1]
        sums = {first: _Sum([_term(x, self._areas[first])], self._nothing[first])}
        choices = {}

        def in_bytes(node: Node) -> b.Term:
            sums[node] = _Sum([self._in_bytes(sums[node], node)], self._nothing[node])
            return sums[node].terms[0]

        for node in self._nodes[1:]:
            area, source = self._areas[node], node.sources[0]
            if node.name == "conv2d":
                convolution = self._convolutions[node]
                sums[node] = _Sum([convolution.forward(in_bytes(source))], convolution.bias)
            elif node.name == "add":
                one, other = sums[source], sums[node.sources[1]]
                sums[node] = _Sum(one.terms + other.terms, one.bias + other.bias)
            elif node.name == "relu":
                choices[node] = np.empty((len(x), *area[2:]), np.uint8)
                term = b.rounded(*sums[source], area, b.RECTIFIED, choices[node], softness)
                sums[node] = _Sum([term], self._nothing[node])
            else:
                # A positive scale and a bias for each channel do not move the maxima.
                term = sums[source].terms[0] if source.name == "conv2d" else in_bytes(source)
                term, choices[node] = b.pooled(term, area, *self._pools[node])
                sums[node] = _Sum([term], sums[source].bias)
        return _tensor(b.total(*sums[last], self._areas[last])), choices

    def backward(self, gradient: Tensor, choices: dict[Node, np.ndarray]) -> Tensor:
        first, last = self._nodes[0], self._nodes[-1]
        terms = defaultdict(list, {last: [_term(gradient, self._areas[last])]})
        for node in reversed(self._nodes[1:]):
            area, source = self._areas[node], node.sources[0]
            arrived = _Sum(terms.pop(node), self._nothing[node])
            if node.name == "relu":
                term = b.rounded(*arrived, area, b.GATED, choices[node])
            else:
                term = self._in_bytes(arrived, node)
            if node.name == "conv2d":
                term = self._convolutions[node].backward(term)
            elif node.name == "add":
                terms[node.sources[1]].append(term)
            elif node.name == "max_pool2d":
                term = b.unpooled(term, choices[node], self._areas[source], *self._pools[node])
            terms[source].append(term)
        return _tensor(b.total(terms[first], self._nothing[first], self._areas[first]))

    def _in_bytes(self, maps: _Sum, node: Node) -> b.Term:
        """One term in bytes that covers just the node's area."""
        (term, *others), area = maps.terms, self._areas[node]
        fits = (term.top, term.left, *term.values.shape[1:]) == area
        is_ready = (
            fits and term.values.itemsize == 1 and not others and maps.bias is self._nothing[node]
        )
        return term if is_ready else b.rounded(*maps, area)


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, trunk: Trunk, softness: float) -> Tensor:
        ctx.trunk = trunk
        maps, ctx.choices = trunk.forward(x, softness)
        return maps

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:  # type: ignore[override]
        return ctx.trunk.backward(gradient, ctx.choices), None, None


class _Convolution:
    """One convolution of a trunk, forwards and backwards."""

    def __init__(self, node: Node, plan: Plan) -> None:
        weight, bias = (getattr(node.argument(name), "value", None) for name in ("weight", "bias"))
        assert weight is not None and plan.overhang is not None
        self.bias = np.zeros(len(weight), np.float32) if bias is None else bias.float().numpy()
        self._area, self._read = _area(node, plan.computed), _area(node.sources[0], plan.reads[0])
        own, self._margins = split_padding(node, plan.overhang)
        _, (stride, _), corner = _windows(node, self._area)
        self._forward = _Filters(weight, stride, own)
        blocks, reach = transposed(weight, stride, 1)
        # The gradient on the padding is not needed. At stride 1, it need not be computed either.
        spared = [min(pair) if stride == 1 else 0 for pair in zip(own, reach, strict=True)]
        self._backward = _Filters(blocks, 1, np.subtract(reach, spared).tolist())
        self._gradient_place = (corner[0] + spared[0], corner[1] + spared[1], stride)

    def forward(self, term: b.Term) -> b.Term:
        top, left = self._read.top - term.top, self._read.left - term.left
        maps = term.values[:, top : top + self._read.rows, left : left + self._read.columns]
        if self._margins != [(0, 0), (0, 0)]:
            maps = np.pad(maps, [(0, 0), *self._margins, (0, 0)], constant_values=term.zero)
        return b.Term(self._forward(maps, term.zero), term.scale, 0, *self._area[:2])

    def backward(self, term: b.Term) -> b.Term:
        return b.Term(self._backward(term.values, term.zero), term.scale, 0, *self._gradient_place)


class _Filters:
    """Weights in bytes, with a scale for each filter."""

    def __init__(self, weight: Tensor, stride: int, padding: list[int]) -> None:
        self._scales = weight.float().abs().amax((1, 2, 3)).clamp_min(1e-30) / 127
        self._bytes = _rounded(weight / self._scales[:, None, None, None])
        self._zeros = torch.zeros_like(self._scales, dtype=torch.long)
        self._layout = ([stride] * 2, padding, [1, 1], 1)
        self._packed: dict[int, Tensor] = {}

    def __call__(self, maps: np.ndarray, zero: int) -> np.ndarray:
        onednn, x = torch.ops.onednn, _tensor(np.ascontiguousarray(maps))
        if zero not in self._packed:
            self._packed[zero] = onednn.qconv_prepack(
                self._bytes.contiguous(), self._scales, 1.0, zero, *self._layout, list(x.shape)
            )
        weights = (self._packed[zero], self._scales, self._zeros, None)
        unscaled: tuple[Any, ...] = (1.0, 0, torch.float32, "none", [], "")
        return _array(
            onednn.qconv2d_pointwise.default(x, 1.0, zero, *weights, *self._layout, *unscaled)
        )


def _rounded(weight: Tensor) -> Tensor:
    """Whole numbers that keep each kernel's sum, as errors of one sign add up over a smooth map."""
    taps = weight.flatten(2)
    nearest = taps.round()
    owed = (taps - nearest).sum(2, keepdim=True).round()
    ranks = ((nearest - taps) * owed.sign()).argsort(2).argsort(2)
    whole = nearest + owed.sign() * (ranks < owed.abs())
    return whole.clamp(-127, 127).view_as(weight).to(torch.int8)


def _area(node: Node, region: Region) -> b.Area:
    (top, bottom), (left, right) = (region[axis] or (0, node.shape[axis]) for axis in (2, 3))
    return b.Area(top, left, bottom - top, right - left, node.shape[1])


def _windows(node: Node, area: b.Area) -> tuple[list[int], list[int], list[int]]:
    """A sliding window's sizes and strides, and where it starts for the first of `area`."""
    both = slides(node)
    corner = [s.reach((start, start + 1))[0] for s, start in zip(both, area[:2], strict=True)]
    return [s.size for s in both], [s.stride for s in both], corner


def _array(maps: Tensor) -> np.ndarray:
    return np.ascontiguousarray(maps.numpy(force=True).transpose(0, 2, 3, 1))


def _tensor(maps: np.ndarray) -> Tensor:
    return torch.from_numpy(maps.transpose(0, 3, 1, 2))


def _term(maps: Tensor, area: b.Area) -> b.Term:
    return b.Term(_array(maps.float()), np.ones(len(maps), np.float32), 0, area.top, area.left)
