"""Responses at one site of a model, as fast as they can be trusted."""

import copy
import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from repscope.errors import RepscopeError, Unmeasurable, first_line
from repscope.models import devices
from repscope.models.fast.activations import bypassed
from repscope.models.fast.batching import Batching
from repscope.models.fast.branches import branches
from repscope.models.fast.computations import Computation, fast_computations
from repscope.models.fast.softening import is_kinked
from repscope.models.fast.streams import end_if_stopped, in_streams
from repscope.models.fast.thinning import worth_thinning
from repscope.models.graph.fields import is_noisy, probed_windows, structural_window
from repscope.models.graph.layers import Layer, Position, site
from repscope.models.graph.nodes import ancestors
from repscope.models.leaky import Leaky
from repscope.models.model import Model, checked_model
from repscope.models.windows import Window

EXACT = "float32"
# With fewer multiplications a step, threads would only queue for the interpreter.
WORTH_A_STREAM = 1.5e8
# With fewer for each stimulus, one batch through every branch is quicker than one through each.
WORTH_BRANCHING = 3e7
# By a site's position and a unit. Probing is slow, and a study makes many evaluators of one site.
_FIELDS: WeakKeyDictionary[Layer, dict[Any, dict[int | None, Window]]] = WeakKeyDictionary()


class Evaluator:
    """Shows stimuli in a window of an otherwise blank input, and reads one site.

    A stimulus is given as its difference from the blank. Only the site's cone is computed, once
    that has matched the plain module on probe inputs.
    """

    @devices.measuring()
    def __init__(self, model: Model, layer: str | None = None, position: Position = None) -> None:
        self.model, self.site = model, site(checked_model(model).layer(layer), position)
        plain = Computation(model, self.site)
        self.is_noisy = is_noisy(model, plain)
        try:
            if model.trace.faithful and not (self.is_noisy or model.is_averaged(self.site.layer)):
                self._by_precision = fast_computations(plain) or {EXACT: plain}
            else:
                self._by_precision = {EXACT: plain}
                plain.slopes(model.mapping.probes(2), None)
        except RuntimeError as error:
            raise self.no_gradient(first_line(error)) from error
        self._program = self._by_precision[EXACT].program
        self._frame = self._by_precision[EXACT].frame
        self._blank = self._frame.of(model.mapping.blank).to(model.device)
        self._blank_is_zero = not self._blank.any()
        self._fields = _FIELDS.setdefault(self.site.layer, {}).setdefault(self.site.position, {})

    @devices.measuring()
    def focused(self, units: Tensor) -> Evaluator:
        """The same for these units of one branch. The others' responses may come back as zeros."""
        layer = self.site.layer
        only: Tensor | range | None = self.branch(int(units[0]))
        if self._program and layer.is_flat and worth_thinning(layer.node, layer.shape[0]):
            only = only or units
        thin = {} if only is None else fast_computations(self._by_precision[EXACT], only)
        if not thin or thin[EXACT].frame != self._frame:
            return self
        focused = copy.copy(self)
        focused._by_precision, focused._program = thin, thin[EXACT].program
        vars(focused).pop("batching", None)
        return focused

    def branch(self, unit: int) -> range | None:
        """The units of this one's own network, if the model joins several."""
        return next((units for units in self._branches if unit in units), None)

    @cached_property
    def _branches(self) -> list[range]:
        return branches(self.site) if (self.multiplications or 0) > WORTH_BRANCHING else []

    def __call__(
        self,
        stimuli: Tensor,
        window: Window,
        precision: str = EXACT,
        drive: bool = False,
        leaky: bool = False,
        softness: float = 0.0,
    ) -> Tensor:
        """The responses (stimulus, unit) to one batch, differentiably.

        Two stand-ins give a silent unit a slope: `drive` passes the gradient straight through
        the last `activations`, and `leaky` opens every rectifier. With a `softness`, the
        gradient is that of a smoother network.
        """
        end_if_stopped()
        if leaky and precision == "int8":  # whose rectifiers cannot be opened
            precision = self.precisions[-2]
        frames = window.within(self._frame, stimuli)
        frames = frames if self._blank_is_zero else frames + self._blank
        with Leaky() if leaky else nullcontext():
            return self._by_precision[precision](frames, drive, 0.0 if leaky else softness)

    @torch.no_grad()
    def responses(
        self, stimuli: Tensor, window: Window, precision: str = EXACT, repeats: int = 1
    ) -> Tensor:
        """The responses to any number of stimuli, or the means of a noisy model's `repeats`."""
        stimuli = stimuli.to(self.model.device)
        if repeats == 1:
            return self.batching.map(lambda part: self(part, window, precision), stimuli)
        copies = (stimulus.expand(repeats, *stimulus.shape) for stimulus in stimuli)
        return torch.stack([self.responses(each, window).mean(0) for each in copies])

    @property
    def method(self) -> str:
        """How responses are computed: from the `cone`, the whole `graph` or the plain `module`."""
        if self._program is None:
            return "module"
        return "graph" if self._frame == self.model.mapping.window else "cone"

    @property
    def multiplications(self) -> float | None:
        """For each stimulus, where they can be counted."""
        return self._program.multiplications if self._program else None

    @property
    def precisions(self) -> list[str]:
        """From the exact to the fastest. The others may only guide a search."""
        return list(self._by_precision)

    @cached_property
    def is_smooth(self) -> bool:
        """Whether, as in a transformer, nothing before the last activations has a kink."""
        nodes = ancestors([bypassed(self.site.layer.node, self.site).node])
        return self.model.trace.faithful and not any(map(is_kinked, nodes))

    @cached_property
    def activations(self) -> frozenset[str]:
        """Those that end a unit, as far as the graph shows them."""
        program = self._program
        return bypassed(program.targets[0], self.site).activations if program else frozenset()

    @cached_property
    def batching(self) -> Batching:
        device, program = self.model.device, self._by_precision[self.precisions[-1]].program
        if program:
            return Batching(program.batch_size(device, backward=True))
        copies = self.model.repeats if self.model.is_averaged(self.site.layer) else 1
        return Batching(devices.batch_size(device, copies * sum(self.model.trace.activation_bytes)))

    @property
    def batch_size(self) -> int:
        """How many stimuli keep every stream busy."""
        return self._streams(torch.get_num_threads() * self.batching.size) * self.batching.size

    def in_batches[Result](self, work: Callable[[slice], Result], rows: int) -> list[Result]:
        """`work` on even batches of so many rows, side by side where that gains."""
        streams = self._streams(rows)
        batches = streams * math.ceil(rows / self.batch_size)
        edges = sorted({rows * part // batches for part in range(batches + 1)})
        return in_streams(work, list(map(slice, edges, edges[1:])), streams)

    def _streams(self, rows: int) -> int:
        """How many threads should share so many stimuli. The plain module's hooks allow one."""
        if self._program is None or self.model.device.type != "cpu":
            return 1
        worth = int(rows * self._program.multiplications // WORTH_A_STREAM)
        return max(min(torch.get_num_threads(), worth, rows), 1)

    def field(self, unit: int | None = None) -> Window:
        """The receptive field of one unit, or of the whole site."""
        if unit not in self._fields:
            self._fields[unit] = self._find_field(unit)
        return self._fields[unit]

    def shared_field(self, units: Sequence[int] | None) -> Window:
        """The smallest window that holds the fields of some units, or of all."""
        return Window.around(map(self.field, units)) if units else self.field()

    def _find_field(self, unit: int | None) -> Window:
        if self.is_noisy:
            return self.model.mapping.window
        if known := self._program and structural_window(self.model, self.site, unit):
            return known
        if unit is None:
            return probed_windows(self.model, self.site)(None)
        # The channels of a map share a field. The neurons of a flat layer may look anywhere.
        return self._probe(unit) if self.site.layer.has_own_fields else self.field()

    @cached_property
    def _probe(self) -> Callable[[int | None], Window]:
        return probed_windows(self.model, self.site)

    def no_gradient(self, cause: str) -> RepscopeError:
        return Unmeasurable(
            f"Layer {self.site.layer.name!r} of {self.model.name} has no gradient ({cause}). "
            "Pass gradients=False to search it with CMA-ES."
        )
