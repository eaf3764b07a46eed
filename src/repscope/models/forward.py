"""The fast forward pass, for analyses that show many images."""

from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Self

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
from repscope.models.plain import returned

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

    `precision` says what it uses.
    """

    def __init__(self, model: Model, layers: Sequence[Layer]) -> None:
        self.model, self.layers = model, layers
        plain = partial(self._run, None)
        is_replayed = model.trace.faithful and not any(map(model.is_averaged, layers))
        self._probes = probed(plain, model.mapping, 1) if is_replayed else None
        self._use(self._checked(torch.float32))

    def reduced(self) -> Self:
        """The same in bfloat16, or else by Winograd's method, if that gains. Otherwise itself."""
        program = self._program
        if program and worth_reducing(self.model, program):
            program = self._checked(torch.bfloat16)
        elif program and program.tileable:
            program = self._checked(torch.float32, tiled=True)
        if program in (None, self._program):
            return self
        fast = copy(self)
        fast._use(program)
        return fast

    def _use(self, program: Program | None) -> None:
        device = self.model.device
        self._program, self.precision = program, program.precision if program else "float32"
        self._batching = Batching(
            program.batch_size(device, backward=False)
            if program
            else devices.batch_size(device, 3 * max(self.model.trace.activation_bytes))
        )

    @property
    def batch_size(self) -> int:
        return self._batching.size

    def __call__(self, inputs: Tensor) -> list[Tensor]:
        return self._batching.map(partial(self._run, self._program), inputs)

    @torch.no_grad()
    def _run(self, program: Program | None, inputs: Tensor) -> list[Tensor]:
        if program is None:
            found = returned(self.model, inputs, self.layers)
        else:
            window = window_of(program.region, self.model.mapping)
            found = program(window.of(self.model.as_batch(inputs)))
        return [layer.arrange(x) for layer, x in zip(self.layers, found, strict=True)]

    @torch.no_grad()
    def _checked(self, dtype: torch.dtype, tiled: bool = False) -> Program | None:
        if (probes := self._probes) is None:
            return None
        targets = [(layer.node, whole(layer.node)) for layer in self.layers]
        return verified(
            lambda: Program(self.model.trace.input, targets, dtype, tiled=tiled),
            lambda fast: all(map(fast.agrees, self._run(fast, probes.inputs), probes.results)),
        )
