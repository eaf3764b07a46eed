"""The fast forward pass, for analyses that show many images."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from repscope.models import devices
from repscope.models.fast.batching import Batching
from repscope.models.fast.checking import probed, verified
from repscope.models.fast.program import Program
from repscope.models.graph.fields import window_of
from repscope.models.graph.layers import Layer
from repscope.models.graph.regions import whole
from repscope.models.model import Model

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

    def __init__(self, model: Model, layers: Sequence[Layer], reduced: bool = False) -> None:
        self.model, self.layers = model, layers
        plain = partial(self._run, None)
        self._probes = probed(plain, model.mapping, 1) if model.trace.faithful else None
        self._program = self._checked(torch.float32)
        if reduced and self._program and worth_reducing(model, self._program):
            self._program = self._checked(torch.bfloat16) or self._program
        self.precision = self._program.precision if self._program else "float32"
        self._batching = Batching(
            self._program.batch_size(model.device, backward=False)
            if self._program
            else devices.batch_size(model.device, 3 * max(model.trace.activation_bytes))
        )

    @property
    def batch_size(self) -> int:
        return self._batching.size

    def __call__(self, inputs: Tensor) -> list[Tensor]:
        return self._batching.map(partial(self._run, self._program), inputs)

    @torch.no_grad()
    def _run(self, program: Program | None, inputs: Tensor) -> list[Tensor]:
        if program is None:
            returned = self.model.returned(inputs, self.layers)
        else:
            batch = self.model.as_batch(inputs)
            window = window_of(program.region, self.model.mapping)
            returned = program(window.of(batch) if batch.ndim == 4 else batch)
        return [layer.arrange(x) for layer, x in zip(self.layers, returned, strict=True)]

    @torch.no_grad()
    def _checked(self, dtype: torch.dtype) -> Program | None:
        if (probes := self._probes) is None:
            return None
        targets = [(layer.node, whole(layer.node)) for layer in self.layers]
        return verified(
            lambda: Program(self.model.trace.input, targets, dtype),
            lambda fast: all(map(fast.agrees, self._run(fast, probes.inputs), probes.results)),
        )
