"""Responses and gradients at one site of a model, as fast as they can be trusted."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from repscope.errors import RepscopeError, first_line
from repscope.models import devices
from repscope.models.fields import plain_responses, probed_windows, structural_window, window_of
from repscope.models.folding import fold
from repscope.models.forward import TOLERANCE, worth_reducing
from repscope.models.graph import Node
from repscope.models.inputs import Window
from repscope.models.layers import Site
from repscope.models.leaky import Leaky
from repscope.models.model import Model
from repscope.models.program import Program
from repscope.models.trace import agree

# Where one of these ends a unit, its largest input gives its largest response.
ACTIVATIONS = {
    *("elu", "gelu", "hardsigmoid", "hardswish", "hardtanh", "leaky_relu", "mish", "relu"),
    *("relu6", "sigmoid", "silu", "softplus", "tanh"),
}
# Rounding moves a few rectifiers across their kinks, so gradients agree less than responses.
GRADIENT_TOLERANCE = {torch.float32: 0.03, torch.bfloat16: 0.5}

Score = Callable[[Tensor, Tensor], Tensor]


class Evaluator:
    """Shows stimuli in a window of an otherwise blank input, and reads one site.

    A stimulus is (channel, y, x), and is given as its difference from the blank. Only the site's
    cone is computed, once that has matched the plain module on probe inputs.
    """

    @devices.measuring()
    def __init__(self, model: Model, site: Site) -> None:
        self.model, self.site = model, site
        self.is_noisy = not model.gradients and self._varies()
        self._plain = self._plain_slopes()
        self.ends_in_rectifier = False
        replays = model.trace.faithful and not self.is_noisy
        self._exact = self._checked(torch.float32) if replays else None
        self._rough = self._exact
        if self._exact and worth_reducing(model, self._exact):
            self._rough = self._checked(torch.bfloat16) or self._exact
        self._frame = window_of(self._exact.region, model) if self._exact else model.mapping.window
        self._blank = self._frame.of(model.mapping.blank).to(model.device)
        self._blank_is_zero = not self._blank.any()

    @property
    def method(self) -> str:
        """How responses are computed: from the `cone`, the whole `graph` or the plain `module`."""
        if self._exact is None:
            return "module"
        return "graph" if self._frame == self.model.mapping.window else "cone"

    @property
    def precision(self) -> str:
        """The precision of rough responses and gradients."""
        return str(self._rough.dtype if self._rough else torch.float32).removeprefix("torch.")

    @cached_property
    def batch_size(self) -> int:
        if self._rough:
            return self._rough.batch_size(self.model.device, backward=True)
        return devices.batch_size(self.model.device, sum(self.model.trace.activation_bytes))

    def window(self, unit: int | None = None) -> Window:
        """The receptive field of one unit, or of the whole site."""
        if self.is_noisy:
            return self.model.mapping.window
        known = self._exact and structural_window(self.model, self.site, unit)
        if known:
            return known
        # The channels of a map share a field. The neurons of a flat layer may look anywhere.
        is_flat = all(size == 1 for size in self.site.layer.shape[1:])
        return self._probe(unit) if is_flat and unit is not None else self._site_window

    def shared_window(self, units: list[int] | None) -> Window:
        """The smallest window that holds the fields of some units, or of all."""
        chosen: list[int | None] = [*units] if units else [None]
        tops, lefts, heights, widths = np.transpose([self.window(u) for u in chosen])
        top, left = tops.min(), lefts.min()
        edges = (top, left, (tops + heights).max() - top, (lefts + widths).max() - left)
        return Window(*map(int, edges))

    @cached_property
    def _probe(self) -> Callable[[int | None], Window]:
        return probed_windows(self.model, self.site)

    @cached_property
    def _site_window(self) -> Window:
        return probed_windows(self.model, self.site)(None)

    @torch.no_grad()
    def responses(self, stimuli: Tensor, window: Window, rough: bool = False) -> Tensor:
        """Responses (stimulus, unit): exact float32, or `rough` ones that only guide a search."""
        program = self._rough if rough else self._exact
        parts = stimuli.to(self.model.device).split(self.batch_size)
        return torch.cat([self._run(program, self._paste(part, window)) for part in parts])

    def gradient(
        self,
        stimuli: Tensor,
        window: Window,
        score: Score,
        rough: bool = True,
        drive: bool = False,
        leaky: bool = False,
    ) -> Tensor:
        """The gradient of `score(responses, stimuli)`, a number for each stimulus.

        Two stand-ins give a silent unit a slope: `drive` passes the gradient straight through
        the last activation, and `leaky` opens every rectifier.
        """
        program = self._rough if rough else self._exact
        with torch.enable_grad():
            stimuli = stimuli.detach().requires_grad_()
            with Leaky() if leaky else nullcontext():
                responses = self._run(program, self._paste(stimuli, window), drive)
            return _backward(score(responses, stimuli), stimuli)

    def _paste(self, stimuli: Tensor, window: Window) -> Tensor:
        if window != self._frame:
            top, left = window.top - self._frame.top, window.left - self._frame.left
            bottom = self._frame.height - top - window.height
            stimuli = F.pad(stimuli, (left, self._frame.width - left - window.width, top, bottom))
        return stimuli if self._blank_is_zero else stimuli + self._blank

    def _run(self, program: Program | None, frames: Tensor, drive: bool = False) -> Tensor:
        if program is None:
            return plain_responses(self.model, self.site, frames)
        is_image = len(self.model.input_shape) == 3
        outputs = program(frames if is_image else self.model.as_batch(frames))
        responses = self.site.vector(outputs[0])
        if not drive:
            return responses
        before = self.site.vector(outputs[1])
        return responses.detach() + (before - before.detach())

    def _before_activation(self, node: Node) -> Node:
        # The mean of rectified values is not a function of the mean of their inputs.
        while self.site.position != "mean" and node.name in ACTIVATIONS:
            node = node.sources[0]
        return node

    def _varies(self) -> bool:
        # Enough probes for a sparse spiking neuron to fire.
        probes = self.model.mapping.probes(32)
        return not agree(self._run(None, probes), self._run(None, probes), 1e-5)

    def _slopes(self, run: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """Responses to the probes, and the gradient of a fixed mix of them."""
        with torch.enable_grad():
            probes = self.model.mapping.probes(2).to(self.model.device)
            responses = run(probes.requires_grad_(self.model.gradients))
            if not self.model.gradients:
                return responses.detach(), probes.new_zeros(1)
            mix = torch.randn(responses.shape, generator=torch.Generator().manual_seed(0))
            return responses.detach(), _backward(responses * mix.to(responses), probes)

    def _plain_slopes(self) -> tuple[Tensor, Tensor]:
        try:
            return self._slopes(partial(self._run, None))
        except RuntimeError as error:
            raise self.no_gradient(first_line(error)) from error

    def no_gradient(self, cause: str) -> RepscopeError:
        return RepscopeError(
            f"Layer {self.site.layer.name!r} of {self.model.name} has no gradient ({cause}). "
            "Pass gradients=False to search it with CMA-ES."
        )

    def _checked(self, dtype: torch.dtype) -> Program | None:
        """The site's program, if its responses and gradients match the plain module's."""
        plain, plain_gradient = self._plain
        # Whatever stops a replay, the module itself still works.
        with suppress(Exception):
            # Folded first, which moves a rectifier past the pooling that follows it.
            folded = fold([self.model.trace.input, self.site.layer.node])
            end = folded[self.site.layer.node]
            self.ends_in_rectifier = end.name in ("hardtanh", "relu", "relu6")
            targets = [(node, self.site.region()) for node in (end, self._before_activation(end))]
            program = Program(folded[self.model.trace.input], targets, dtype)
            window = window_of(program.region, self.model)
            fast, gradient = self._slopes(lambda frames: self._run(program, window.of(frames)))
            if agree(fast, plain, TOLERANCE[dtype]) and agree(
                gradient.nan_to_num(0), plain_gradient, GRADIENT_TOLERANCE[dtype]
            ):
                return program
        return None


def _backward(scores: Tensor, stimuli: Tensor) -> Tensor:
    if not scores.requires_grad:
        return torch.zeros_like(stimuli)
    return torch.autograd.grad(scores.sum(), stimuli, materialize_grads=True)[0]
