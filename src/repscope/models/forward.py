"""The fast forward pass, for analyses that show many images."""

from collections.abc import Iterable
from contextlib import suppress

import torch
from torch import Tensor

from repscope.models import devices
from repscope.models.fields import window_of
from repscope.models.model import Model
from repscope.models.program import Program
from repscope.models.regions import whole
from repscope.models.trace import agree

# The error allowed against the plain module, relative to the responses' size.
TOLERANCE = {torch.float32: 1e-4, torch.bfloat16: 0.3}
# Below this many multiplications an input, rounding to bfloat16 saves no time.
WORTH_REDUCING = 1e6


def worth_reducing(model: Model, program: Program) -> bool:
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
            plain = self(probes)
            self._adopt(torch.float32, probes, plain)
            if reduced and self._program and worth_reducing(model, self._program):
                self._adopt(torch.bfloat16, probes, plain)
        dtype = self._program.dtype if self._program else torch.float32
        self.precision = str(dtype).removeprefix("torch.")
        self.batch_size = (
            self._program.batch_size(model.device, backward=False)
            if self._program
            else devices.batch_size(model.device, 3 * max(model.trace.activation_bytes))
        )

    @torch.no_grad()
    def __call__(self, inputs: Tensor) -> dict[str, Tensor]:
        if self._program is None:
            return self._model.responses(inputs, [layer.name for layer in self._layers])
        return self._run(self._program, inputs)

    def _run(self, program: Program, inputs: Tensor) -> dict[str, Tensor]:
        batch = self._model.as_batch(inputs)
        if batch.ndim == 4:
            batch = window_of(program.region, self._model).of(batch)
        returned = zip(self._layers, program(batch), strict=True)
        return {layer.name: layer.arrange(tensor) for layer, tensor in returned}

    @torch.no_grad()
    def _adopt(self, dtype: torch.dtype, probes: Tensor, plain: dict[str, Tensor]) -> None:
        # Whatever stops a replay, the module itself still works.
        with suppress(Exception):
            targets = [(layer.node, whole(layer.node)) for layer in self._layers]
            program = Program(self._model.trace.input, targets, dtype)
            fast = self._run(program, probes)
            if all(agree(fast[name], plain[name], TOLERANCE[dtype]) for name in plain):
                self._program = program
