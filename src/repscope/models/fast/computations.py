"""The ways to compute one site: the plain module, and each program that has matched it."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from repscope.models import devices
from repscope.models.fast.activations import bypassed
from repscope.models.fast.checking import probed, verified
from repscope.models.fast.folding import fold
from repscope.models.fast.program import Program
from repscope.models.fast.thinning import thinned
from repscope.models.forward import worth_reducing
from repscope.models.graph.fields import plain_responses, window_of
from repscope.models.graph.layers import Site
from repscope.models.graph.regions import whole
from repscope.models.graph.trace import agree
from repscope.models.model import Model
from repscope.models.windows import Window

# Rounding moves rectifiers across their kinks, so gradients agree far less than responses. A rough
# one only has to point uphill: each search ends on finer ones.
GRADIENT_TOLERANCE = {"float32": 0.03, "bfloat16": 0.5, "int8": 0.85}
# With fewer multiplications for each value, as in a MobileNet, bfloat16 slows the backward pass.
DENSE = 30
# Bytes pay where they can do most of this many multiplications.
WORTH_BYTES, MOST = 3e6, 0.8


@dataclass(frozen=True)
class Computation:
    """Responses (input, unit) to inputs cut to `frame`. With `units`, the others' are zero."""

    model: Model
    site: Site
    program: Program | None = None
    units: Tensor | None = None

    @property
    def frame(self) -> Window:
        """The part of the input that it reads."""
        mapping = self.model.mapping
        return window_of(self.program.region, mapping) if self.program else mapping.window

    def __call__(self, frames: Tensor, drive: bool = False, softness: float = 0.0) -> Tensor:
        """With `drive`, the gradient passes straight through the last activations."""
        if self.program is None:
            return plain_responses(self.model, self.site, frames)
        after, before = self.program(frames, softness)
        outputs = after.detach() + (before - before.detach()) if drive else after
        if self.units is None:
            return self.site.vector(outputs)
        zeros = frames.new_zeros(len(frames), self.site.layer.shape[0])
        return zeros.index_copy(1, self.units, outputs.float().reshape(len(frames), -1))

    def slopes(self, inputs: Tensor, units: Tensor | None) -> list[Tensor]:
        """Some units' responses to whole inputs, and the gradient of a fixed mix of them if any."""
        with torch.enable_grad():
            inputs = inputs.detach().to(self.model.device).requires_grad_(self.model.gradients)
            responses = self(self.frame.of(inputs))
            responses = responses if units is None else responses[:, units]
            if not self.model.gradients:
                return [responses.detach()]
            mix = torch.randn(responses.shape, generator=torch.Generator().manual_seed(0))
            return [responses.detach(), backward(responses * mix.to(responses), inputs)]


def fast_computations(
    known: Computation, only: Tensor | range | None = None
) -> dict[str, Computation]:
    """Those that match a `known` one, by precision: float32, then the rougher ones that gain.

    They may compute `only` some units: a branch's, or any few for which the graph is thinned.
    """
    model, site = known.model, known.site
    units = torch.tensor(only, device=model.device) if isinstance(only, range) else only
    if (probes := probed(partial(known.slopes, units=units), model.mapping, 2)) is None:
        return {}

    def build(dtype: torch.dtype, in_bytes: bool) -> Program:
        # Folded first, which moves a rectifier past the pooling that follows it.
        folded = fold([model.trace.input, site.layer.node])
        end, region = folded[site.layer.node], site.region()
        if isinstance(only, range):
            region = site.region(only)
        elif only is not None:
            end = thinned(end, site.layer.shape[0], only)
            region = whole(end)
        targets = [(end, region), (bypassed(end, site).node, region)]
        return Program(folded[model.trace.input], targets, dtype, in_bytes)

    def matches(program: Program) -> bool:
        own = Computation(model, site, program, units).slopes(probes.inputs, units)
        limit = GRADIENT_TOLERANCE[program.precision]
        return program.agrees(own[0], probes.results[0]) and (
            not model.gradients or agree(own[1].nan_to_num(0), probes.results[1], limit)
        )

    exact = verified(partial(build, torch.float32, False), matches)
    if exact is None:
        return {}
    programs: list[Program | None] = [exact]
    if worth_reducing(model, exact) and exact.multiplications > DENSE * exact.values:
        programs.append(verified(partial(build, torch.bfloat16, False), matches))
    is_heavy = exact.multiplications > WORTH_BYTES and exact.share_in_bytes() > MOST
    if is_heavy and devices.gains_from_bytes(model.device):
        programs.append(verified(partial(build, torch.float32, True), matches))
    return {p.precision: Computation(model, site, p, units) for p in programs if p}


def backward(scores: Tensor, stimuli: Tensor) -> Tensor:
    if not scores.requires_grad:
        return torch.zeros_like(stimuli)
    return torch.autograd.grad(scores.sum(), stimuli, materialize_grads=True)[0]
