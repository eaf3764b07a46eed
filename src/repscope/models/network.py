"""The plain forward pass: a private copy of the user's module, and taps on its layers."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from repscope.models.calls import Functional, KeepGradients, is_functional
from repscope.models.devices import true_float32
from repscope.models.freezing import frozen_copy, moved
from repscope.models.overwriting import SavedValues

Tap = tuple[str, int]  # a module's path, and which of its calls
OUTPUT = ""  # the path of the model itself


class _Finished(BaseException):
    """Leaves a forward pass once every wanted layer is in, past any `except Exception`."""


class Network:
    """Runs a module or a function, and reports what each submodule returns."""

    def __init__(
        self,
        function: Callable[..., Any],
        device: torch.device,
        inputs: Mapping[str, Any],
        takes_numpy: bool,
    ) -> None:
        owner = module_of(function)
        self.module = None if owner is None else frozen_copy(owner, device)
        if self.module is None:
            self.function = getattr(function, "_torchdynamo_orig_callable", function)
        elif function is owner:
            self.function = self.module
        else:
            self.function = getattr(self.module, function.__name__)
        self.device = device
        self.takes_numpy = takes_numpy
        self.inputs = tree_map_only(
            Tensor, lambda x: moved(device, x.detach().clone()), dict(inputs)
        )
        self.batch_size: int | None = None  # the only one that it takes, if it has one
        self.layout: Callable[[Tensor], Tensor] = lambda frames: frames  # into the model's own
        # For taps that hold a batch's frames along one axis, the sizes that part them again.
        self.unfolded: dict[Tap, tuple[int, int]] = {}
        self.keeps_detached = False  # whether gradients pass `detach`
        self._copies_saved = False
        # One pass at a time: hooks, and any state that a pass keeps, are on the one module.
        self._turn = threading.RLock()

    def run(
        self,
        batch: Tensor,
        on_return: Callable[[Tap, Tensor], None],
        paths: Collection[str] | None = None,
    ) -> None:
        """One forward pass, calling `on_return` as each module in `paths` (or any) returns."""
        calls: Counter[str] = Counter()

        def returned(tap: Tap, tensor: Tensor) -> None:
            if tap in self.unfolded:
                tensor = tensor.unflatten(0, self.unfolded[tap])
            # Code written for one input often drops the batch's axis.
            dropped = self.batch_size == 1 and 1 not in tensor.shape
            on_return(tap, tensor[None] if dropped else tensor)

        def report(path: str, output: Any) -> None:
            calls[path] += 1
            for _, tensor in list(_tensors(output))[:1]:
                returned((path, calls[path]), tensor)

        # TorchScript's optimiser would change the operations from one pass to the next.
        with self._turn, ExitStack() as hooks, true_float32(), torch.jit.optimized_execution(False):
            if self.module is None:
                hooks.enter_context(_called_modules_in_eval_mode())
            else:
                _hook(self.module, paths, report, hooks)
            if batch.requires_grad and torch.is_grad_enabled():
                hooks.enter_context(KeepGradients(self.keeps_detached))
            # A forward pass may write to its input.
            batch = self.layout(batch.clone())
            # A tensor with one row is a side input that every stimulus shares.
            inputs = tree_map_only(Tensor, lambda side: _for_each(side, len(batch)), self.inputs)
            output = self.function(batch.numpy() if self.takes_numpy else batch, **inputs)
        for index, (key, tensor) in enumerate(_tensors(output)):
            returned((OUTPUT if index == 0 else f".{key}", 1), tensor)

    def read(self, batch: Tensor, taps: Collection[Tap]) -> dict[Tap, Tensor]:
        """What each tap returns. The pass ends at the last of them."""
        found: dict[Tap, Tensor] = {}

        def keep(tap: Tap, tensor: Tensor) -> None:
            if tap in taps:
                # A copy, as a later in-place operation may overwrite it.
                found[tap] = tensor.to(torch.float32, copy=True)
                if len(found) == len(taps):
                    raise _Finished

        saved = SavedValues(self._copies_saved)
        with suppress(_Finished), saved.watched():
            self.run(batch, keep, {path for path, _ in taps})
        if saved.were_overwritten():  # as by VOneNet's rectifier, on part of a map
            self._copies_saved = True
            return self.read(batch, taps)
        return found

    def read_in_groups(
        self, batch: Tensor, taps: Collection[Tap], axes: Mapping[Tap, int], size: int
    ) -> dict[Tap, Tensor]:
        """The same, from passes of exactly `size` inputs. Each tap has its batch along `axes`."""
        spare = batch[-1:].detach().expand(-len(batch) % size, *batch.shape[1:])
        groups = [self.read(group, taps) for group in torch.cat([batch, spare]).split(size)]
        joined = {tap: torch.cat([group[tap] for group in groups], axes[tap]) for tap in taps}
        return {tap: joined[tap].narrow(axes[tap], 0, len(batch)) for tap in taps}


def _hook(
    module: nn.Module,
    paths: Collection[str] | None,
    report: Callable[[str, Any], None],
    hooks: ExitStack,
) -> None:
    """Until `hooks` closes, report what the submodules and functions in `paths`, or all, return."""
    functional = Functional(report)
    if follows_calls := paths is None or any(map(is_functional, paths)):
        hooks.enter_context(functional)

    def before(path: str, *_: Any) -> None:
        functional.callers.append(path)

    def after(path: str, module: nn.Module, arguments: Any, output: Any) -> None:
        if follows_calls:
            functional.callers.pop()
        report(path, output)

    for path, part in module.named_modules():
        hookable = path != OUTPUT and not isinstance(part, torch.jit.ScriptModule)
        if hookable and follows_calls:
            hooks.enter_context(part.register_forward_pre_hook(partial(before, path)))
        if hookable and (follows_calls or path in (paths or ())):
            hooks.enter_context(part.register_forward_hook(partial(after, path)))


def module_of(function: Callable[..., Any]) -> nn.Module | None:
    """The module itself, the module of a bound method, or None for a bare function."""
    owner = getattr(function, "__self__", function)
    return owner if isinstance(owner, nn.Module) else None


@contextmanager
def _called_modules_in_eval_mode() -> Iterator[None]:
    """A bare function may call modules, which cannot be copied. Each gets its mode back after."""
    thread, training = threading.get_ident(), []

    def before(module: nn.Module, arguments: Any) -> None:
        if module.training and threading.get_ident() == thread:
            training.append(module)
            module.training = False

    try:
        with nn.modules.module.register_module_forward_pre_hook(before):
            yield
    finally:
        for module in training:
            module.training = True


def _for_each(side: Tensor, count: int) -> Tensor:
    return side.expand(count, *side.shape[1:]) if side.shape[:1] == (1,) else side


def _tensors(output: Any, key: str = "") -> Iterator[tuple[str, Tensor]]:
    """The real-valued tensors in a tensor, tuple or dict, each with its key."""
    if isinstance(output, np.ndarray):
        yield key, torch.from_numpy(output.astype(np.float32))
    elif isinstance(output, Tensor):
        if output.is_quantized:
            yield key, output.dequantize()
        elif output.is_floating_point():
            yield key, output
    elif isinstance(output, Mapping | list | tuple):
        for name, part in output.items() if isinstance(output, Mapping) else enumerate(output):
            yield from _tensors(part, f"{key}.{name}".lstrip("."))
