"""The ways to compute one site: the plain module, and each program that has matched it."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from repscope.models import devices
from repscope.models.fast.folding import fold
from repscope.models.fast.program import Program, verified
from repscope.models.fast.thinning import thinned
from repscope.models.fields import plain_responses, window_of
from repscope.models.forward import worth_reducing
from repscope.models.graph import Node
from repscope.models.inputs import Window
from repscope.models.layers import Site
from repscope.models.model import Model
from repscope.models.regions import whole
from repscope.models.trace import agree

# Where one of these ends a unit, its largest input gives its largest response.
ACTIVATIONS = {
    *("elu", "gelu", "hardsigmoid", "hardswish", "hardtanh", "leaky_relu", "mish", "relu"),
    *("relu6", "sigmoid", "silu", "softplus", "tanh"),
}
# Rounding moves rectifiers across their kinks, so gradients agree far less than responses. A rough
# one only has to point uphill: each search ends on finer ones.
GRADIENT_TOLERANCE = {"float32": 0.03, "bfloat16": 0.5, "int8": 0.85}
# Bytes pay where they can do most of this many multiplications.
WORTH_BYTES, MOST = 3e6, 0.8


@dataclass(frozen=True)
class Reader:
    """Responses (input, unit) to inputs cut to `frame`. With `units`, the others' are zero."""

    model: Model
    site: Site
    program: Program | None = None
    units: Tensor | None = None

    @property
    def precision(self) -> str:
        return self.program.precision if self.program else "float32"

    @property
    def frame(self) -> Window:
        """The part of the input that it reads."""
        model = self.model
        return window_of(self.program.region, model) if self.program else model.mapping.window

    def __call__(self, frames: Tensor, drive: bool = False) -> Tensor:
        """With `drive`, the gradient passes straight through the last activation."""
        if self.program is None:
            return plain_responses(self.model, self.site, frames)
        is_image = len(self.model.input_shape) == 3
        after, before = self.program(frames if is_image else self.model.as_batch(frames))
        outputs = after.detach() + (before - before.detach()) if drive else after
        if self.units is None:
            return self.site.vector(outputs)
        zeros = frames.new_zeros(len(frames), self.site.layer.shape[0])
        return zeros.index_copy(1, self.units, outputs.float().reshape(len(frames), -1))

    def slopes(self, units: Tensor | None) -> tuple[Tensor, Tensor]:
        """Some units' responses to fixed probes, and the gradient of a fixed mix of them."""
        with torch.enable_grad():
            probes = self.model.mapping.probes(2).to(self.model.device)
            responses = self(self.frame.of(probes.requires_grad_(self.model.gradients)))
            responses = responses if units is None else responses[:, units]
            if not self.model.gradients:
                return responses.detach(), probes.new_zeros(1)
            mix = torch.randn(responses.shape, generator=torch.Generator().manual_seed(0))
            return responses.detach(), backward(responses * mix.to(responses), probes)


def fast_readers(
    model: Model, site: Site, known: tuple[Tensor, Tensor], units: Tensor | None = None
) -> list[Reader]:
    """The site in float32, in bfloat16 and in bytes. One that gains nothing is the one before.

    Each has matched the `known` slopes. With `units`, they compute no others.
    """

    def build(dtype: torch.dtype, in_bytes: bool) -> Program:
        # Folded first, which moves a rectifier past the pooling that follows it.
        folded = fold([model.trace.input, site.layer.node])
        end, region = folded[site.layer.node], site.region()
        if units is not None:
            end = thinned(end, site.layer.shape[0], units)
            region = whole(end)
        targets = [(end, region), (_drive(end, site), region)]
        return Program(folded[model.trace.input], targets, dtype, in_bytes)

    def matches(program: Program) -> bool:
        responses, gradient = Reader(model, site, program, units).slopes(units)
        limit = GRADIENT_TOLERANCE[program.precision]
        return program.agrees(responses, known[0]) and agree(
            gradient.nan_to_num(0), known[1], limit
        )

    exact = verified(partial(build, torch.float32, False), matches)
    if exact is None:
        return []
    fine = worth_reducing(model, exact) and verified(partial(build, torch.bfloat16, False), matches)
    is_heavy = exact.multiplications > WORTH_BYTES and exact.share_in_bytes() > MOST
    in_bytes = is_heavy and devices.gains_from_bytes(model.device)
    rough = in_bytes and verified(partial(build, torch.float32, True), matches)
    programs = (exact, fine or exact, rough or fine or exact)
    return [Reader(model, site, program, units) for program in programs]


def _drive(node: Node, site: Site) -> Node:
    """The value before the last activation."""
    # The mean of rectified values is not a function of the mean of their inputs.
    while site.position != "mean" and node.name in ACTIVATIONS:
        node = node.sources[0]
    return node


def backward(scores: Tensor, stimuli: Tensor) -> Tensor:
    if not scores.requires_grad:
        return torch.zeros_like(stimuli)
    return torch.autograd.grad(scores.sum(), stimuli, materialize_grads=True)[0]
