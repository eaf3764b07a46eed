"""One layer as a feature vector, read at every so many rows and columns."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from repscope.models.fast.checking import verified
from repscope.models.fast.program import Program
from repscope.models.forward import Forward
from repscope.models.graph.layers import Layer
from repscope.models.graph.regions import whole
from repscope.models.model import Model


def feature_count(layer: Layer, stride: int) -> int:
    """How many values of the layer are read. Class and register tokens always are."""
    positions = math.prod(math.ceil(size / stride) for size in layer.grid)
    return layer.shape[0] * (positions + math.prod(layer.shape[1:]) - math.prod(layer.grid))


class Strided(Forward):
    """A pass that gives (input, feature). After Lp pooling, only what is read is computed."""

    @torch.no_grad()
    def __init__(self, model: Model, layer: Layer, stride: int, reduced: bool = False) -> None:
        super().__init__(model, [layer])
        if reduced:
            self._use(self.reduced()._program)
        self._stride, node, probes = stride, layer.node, self._probes
        if node.name != "lp_pool" or not (probes and self._program):
            return
        sparse = replace(
            node,
            arguments=node.arguments | {"stride": stride * node.argument("stride")},
            shape=(*node.shape[:2], *(math.ceil(size / stride) for size in node.shape[2:])),
        )
        expected, dtype = probes.results[0][..., ::stride, ::stride], self._program.dtype
        tiled = self.precision == "winograd"
        if program := verified(
            lambda: Program(model.trace.input, [(sparse, whole(sparse))], dtype, tiled=tiled),
            lambda fast: fast.agrees(self._run(fast, probes.inputs)[0], expected),
        ):
            self._program, self._stride = program, 1

    def __call__(self, inputs: Tensor) -> list[Tensor]:
        (layer,), others = self.layers, []
        responses = super().__call__(inputs)[0].movedim(1, -1)
        if len(layer.shape) == 2:
            end = layer.first_patch + math.prod(layer.grid)
            others = [responses[:, : layer.first_patch], responses[:, end:]]
            responses = responses[:, layer.first_patch : end].unflatten(1, layer.grid)
        read = responses[(slice(None), *[slice(None, None, self._stride)] * len(layer.grid))]
        parts = [part.reshape(len(inputs), -1) for part in (read, *others)]
        return [torch.cat(parts, 1) if others else parts[0]]
