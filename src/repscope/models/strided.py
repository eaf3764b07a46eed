"""One layer as a feature vector, read at every so many rows and columns."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from repscope.models.fast.program import Program, verified
from repscope.models.fields import window_of
from repscope.models.forward import Forward
from repscope.models.layers import Layer
from repscope.models.model import Model
from repscope.models.regions import whole


def feature_count(layer: Layer, stride: int) -> int:
    """How many values of the layer are read. Class and register tokens always are."""
    positions = math.prod(math.ceil(size / stride) for size in layer.grid)
    return layer.shape[0] * (positions + math.prod(layer.shape[1:]) - math.prod(layer.grid))


class Features:
    """Turns inputs into (input, feature), in bfloat16 if `reduced` and the hardware gains.

    A layer that ends in Lp pooling computes only the positions that are read.
    """

    def __init__(self, model: Model, layer: Layer, stride: int, reduced: bool = False) -> None:
        self._model, self._layer, self._stride = model, layer, stride
        self._forward = Forward(model, [layer.name], reduced)
        self.precision = self._forward.precision
        self.batch_size = self._forward.batch_size
        self._program: Program | None = None
        if layer.node.name == "lp_pool" and model.trace.faithful:
            self._adopt(getattr(torch, self.precision))

    @torch.no_grad()
    def __call__(self, inputs: Tensor) -> Tensor:
        if self._program is not None:
            return self._pooled(self._program, inputs)
        layer = self._layer
        responses = self._forward(inputs)[layer.name].movedim(1, -1)
        others = []
        if len(layer.shape) == 2:
            end = layer.first_patch + math.prod(layer.grid)
            others = [responses[:, : layer.first_patch], responses[:, end:]]
            responses = responses[:, layer.first_patch : end].unflatten(1, layer.grid)
        read = responses[(slice(None), *[slice(None, None, self._stride)] * len(layer.grid))]
        return torch.cat([part.reshape(len(inputs), -1) for part in (read, *others)], 1)

    def _pooled(self, program: Program, inputs: Tensor) -> Tensor:
        (maps,) = program(window_of(program.region, self._model).of(self._model.as_batch(inputs)))
        return maps.movedim(1, -1).flatten(1)

    @torch.no_grad()
    def _adopt(self, dtype: torch.dtype) -> None:
        """Pool at a longer stride, if that matches the whole layer."""
        node, stride = self._layer.node, self._stride
        thinned = replace(
            node,
            arguments=node.arguments | {"stride": stride * node.argument("stride")},
            shape=(*node.shape[:2], *(math.ceil(size / stride) for size in node.shape[2:])),
        )
        probes = self._model.mapping.probes(1)
        self._program = verified(
            lambda: Program(self._model.trace.input, [(thinned, whole(thinned))], dtype),
            lambda fast: fast.agrees(self._pooled(fast, probes), self(probes).float()),
        )
