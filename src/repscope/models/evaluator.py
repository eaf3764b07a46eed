"""Responses and gradients at one site of a model, as fast as they can be trusted."""

import copy
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from repscope.errors import RepscopeError, first_line
from repscope.models import devices
from repscope.models.fast.batching import Batching
from repscope.models.fast.readers import Reader, backward, fast_readers
from repscope.models.fast.thinning import worth_thinning
from repscope.models.fields import is_noisy, probed_windows, structural_window
from repscope.models.inputs import Window
from repscope.models.layers import Site
from repscope.models.leaky import Leaky
from repscope.models.model import Model

# With fewer multiplications a step, threads would only queue for the interpreter.
WORTH_A_STREAM = 1.5e8

Score = Callable[[Tensor, Tensor], Tensor]


class Evaluator:
    """Shows stimuli in a window of an otherwise blank input, and reads one site.

    A stimulus is (channel, y, x), and is given as its difference from the blank. Only the site's
    cone is computed, once that has matched the plain module on probe inputs.
    """

    @devices.measuring()
    def __init__(self, model: Model, site: Site) -> None:
        self.model, self.site = model, site
        plain = Reader(model, site)
        self.is_noisy = is_noisy(model, plain)
        try:
            known = plain.slopes(None)
        except RuntimeError as error:
            raise self.no_gradient(first_line(error)) from error
        replays = model.trace.faithful and not self.is_noisy
        self._readers = (fast_readers(model, site, known) if replays else []) or [plain] * 3
        self._exact = self._readers[0]
        self._frame = self._exact.frame
        self._blank = self._frame.of(model.mapping.blank).to(model.device)
        self._windows: dict[int | None, Window] = {}
        self._blank_is_zero = not self._blank.any()

    @devices.measuring()
    def focused(self, units: list[int]) -> "Evaluator":
        """The same, but that its gradients and rough responses may serve only these units."""
        layer, chosen = self.site.layer, torch.tensor(units, device=self.model.device)
        if not (
            self._exact.program
            and self.site.layer.is_flat
            and worth_thinning(layer.node, layer.shape[0])
        ):
            return self
        thin = fast_readers(self.model, self.site, self._exact.slopes(chosen), chosen)
        if not thin or thin[0].frame != self._frame:
            return self
        focused = copy.copy(self)
        focused._readers = thin
        return focused

    @property
    def method(self) -> str:
        """How responses are computed: from the `cone`, the whole `graph` or the plain `module`."""
        if self._exact.program is None:
            return "module"
        return "graph" if self._frame == self.model.mapping.window else "cone"

    @property
    def precisions(self) -> list[str]:
        """That of each `roughness`."""
        return [reader.precision for reader in self._readers]

    @property
    def ends_in_rectifier(self) -> bool:
        program = self._exact.program
        return bool(program and program.targets[0].name in ("hardtanh", "relu", "relu6"))

    def streams(self, rows: int) -> int:
        """How many threads should share so many stimuli. The plain module's hooks allow one."""
        program = self._exact.program
        if program is None or self.model.device.type != "cpu":
            return 1
        worth = int(rows * program.multiplications // WORTH_A_STREAM)
        return max(min(torch.get_num_threads(), worth, rows), 1)

    @cached_property
    def batching(self) -> Batching:
        device, program = self.model.device, self._readers[-1].program
        if program:
            return Batching(program.batch_size(device, backward=True))
        return Batching(devices.batch_size(device, sum(self.model.trace.activation_bytes)))

    @property
    def batch_size(self) -> int:
        """How many stimuli keep every stream busy."""
        return self.streams(torch.get_num_threads() * self.batching.size) * self.batching.size

    def window(self, unit: int | None = None) -> Window:
        """The receptive field of one unit, or of the whole site."""
        if unit not in self._windows:
            self._windows[unit] = self._find_window(unit)
        return self._windows[unit]

    def _find_window(self, unit: int | None) -> Window:
        if self.is_noisy:
            return self.model.mapping.window
        known = self._exact.program and structural_window(self.model, self.site, unit)
        if known:
            return known
        # The channels of a map share a field. The neurons of a flat layer may look anywhere.
        return (
            self._probe(unit) if self.site.layer.is_flat and unit is not None else self._site_window
        )

    def shared_window(self, units: list[int] | None) -> Window:
        """The smallest window that holds the fields of some units, or of all."""
        chosen: list[int | None] = [*units] if units else [None]
        return Window.around(map(self.window, chosen))

    @cached_property
    def _probe(self) -> Callable[[int | None], Window]:
        return probed_windows(self.model, self.site)

    @cached_property
    def _site_window(self) -> Window:
        return probed_windows(self.model, self.site)(None)

    @torch.no_grad()
    def responses(self, stimuli: Tensor, window: Window, roughness: int = 0) -> Tensor:
        """Responses (stimulus, unit). A `roughness` of 1 or 2 is faster, to guide a search."""
        read = self._readers[roughness] if roughness else self._exact
        stimuli = stimuli.to(self.model.device)
        return self.batching.map(lambda part: read(self._paste(part, window)), stimuli)

    def gradient(
        self,
        stimuli: Tensor,
        window: Window,
        score: Score,
        roughness: int = 0,
        drive: bool = False,
        leaky: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """`score(responses, stimuli)`, a number for each stimulus, and its gradient.

        Two stand-ins give a silent unit a slope: `drive` passes the gradient straight through
        the last activation, and `leaky` opens every rectifier.
        """
        read = self._readers[roughness]
        if leaky and read.precision == "int8":  # whose rectifiers cannot be opened
            read = self._readers[roughness - 1]
        with torch.enable_grad():
            stimuli = stimuli.detach().requires_grad_()
            with Leaky() if leaky else nullcontext():
                responses = read(self._paste(stimuli, window), drive)
            scores = score(responses, stimuli)
            return scores.detach(), backward(scores, stimuli)

    def _paste(self, stimuli: Tensor, window: Window) -> Tensor:
        if window != self._frame:
            top, left = window.top - self._frame.top, window.left - self._frame.left
            bottom = self._frame.height - top - window.height
            stimuli = F.pad(stimuli, (left, self._frame.width - left - window.width, top, bottom))
        return stimuli if self._blank_is_zero else stimuli + self._blank

    def no_gradient(self, cause: str) -> RepscopeError:
        return RepscopeError(
            f"Layer {self.site.layer.name!r} of {self.model.name} has no gradient ({cause}). "
            "Pass gradients=False to search it with CMA-ES."
        )
