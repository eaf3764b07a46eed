"""The fast forward pass, for analyses that show many images."""

from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor

from repscope.models import devices
from repscope.models.fast.batching import Batching
from repscope.models.fast.program import Program, verified
from repscope.models.fields import window_of
from repscope.models.model import Model
from repscope.models.regions import whole

# Below this many multiplications an input, rounding to bfloat16 saves no time.
WORTH_REDUCING = 1e6


def worth_reducing(model: Model, program: Program) -> bool:
    # bfloat16 cannot hold a sampling grid's positions, and PyTorch's CPU kernel for it returns
    # garbage from a channels-last input.
    if any(node.name.startswith("grid_sampl") for node in model.trace.nodes):
        return False
    return program.multiplications > WORTH_REDUCING and devices.gains_from_bfloat16(model.device)


class Forward:
    """Whole layers for a batch of inputs, from folded weights where they match the module.

    With `reduced`, it runs in bfloat16 if the hardware gains; `precision` says what it uses.
    """

    def __init__(self, model: Model, layers: Iterable[str], reduced: bool = False) -> None:
        self._model = model
        self._layers = [model.layer(name) for name in layers]
        self._program: Program | None = None
        if model.trace.faithful:
            probes = model.mapping.probes(1)
            plain = self._run(None, probes)
            self._program = self._checked(torch.float32, probes, plain)
            if reduced and self._program and worth_reducing(model, self._program):
                self._program = self._checked(torch.bfloat16, probes, plain) or self._program
        self.precision = self._program.precision if self._program else "float32"
        self._batching = Batching(
            self._program.batch_size(model.device, backward=False)
            if self._program
            else devices.batch_size(model.device, 3 * max(model.trace.activation_bytes))
        )

    @property
    def batch_size(self) -> int:
        return self._batching.size

    def __call__(self, inputs: Tensor) -> dict[str, Tensor]:
        return self._batching.map(partial(self._run, self._program), inputs)

    @torch.no_grad()
    def _run(self, program: Program | None, inputs: Tensor) -> dict[str, Tensor]:
        if program is None:
            return self._model.responses(inputs, [layer.name for layer in self._layers])
        batch = self._model.as_batch(inputs)
        if batch.ndim == 4:
            batch = window_of(program.region, self._model).of(batch)
        returned = zip(self._layers, program(batch), strict=True)
        return {layer.name: layer.arrange(tensor) for layer, tensor in returned}

    @torch.no_grad()
    def _checked(
        self, dtype: torch.dtype, probes: Tensor, plain: dict[str, Tensor]
    ) -> Program | None:
        targets = [(layer.node, whole(layer.node)) for layer in self._layers]
        return verified(
            lambda: Program(self._model.trace.input, targets, dtype),
            lambda fast: all(map(fast.agrees, self._run(fast, probes).values(), plain.values())),
        )
