"""A private copy of a module: unwrapped, float32, frozen and in eval mode."""

import copy
import io
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from repscope.errors import RepscopeError, first_line
from repscope.models.loading.weights import load_torchscript

PARALLEL = (nn.DataParallel, nn.parallel.DistributedDataParallel)
_REGISTERS = {*vars(nn.Module()), "_flat_weights"}  # the last is a recurrent layer's parameters

_handed_over: WeakSet[nn.Module] = WeakSet()


def hand_over(module: nn.Module) -> None:
    """Nothing else holds this module, so the next model made of it need not double its memory."""
    _handed_over.add(module)


def frozen_copy(module: nn.Module, device: torch.device) -> nn.Module:
    while isinstance(module, PARALLEL) or hasattr(module, "_orig_mod"):
        module = module.module if isinstance(module, PARALLEL) else module._orig_mod  # type: ignore[assignment]
    private = module if module in _handed_over else _copy(module)
    _handed_over.discard(module)
    _unwrap_parts(private)
    private.float().to(device)
    with suppress(NotImplementedError):  # an exported program has only one mode
        private.eval()
    for parameter in private.parameters():
        if not nn.parameter.is_lazy(parameter):
            parameter.requires_grad_(False)
    for part in private.modules():
        if isinstance(part, torch.jit.ScriptModule):
            vars(part)["__reduce_ex__"] = partial(_pickled, part)  # for a cluster's workers
        # Tensors that were never registered as buffers do not move with their module.
        for name in vars(part).keys() - _REGISTERS:
            if any(isinstance(leaf, Tensor) for leaf in tree_leaves(vars(part)[name])):
                vars(part)[name] = tree_map_only(Tensor, partial(moved, device), vars(part)[name])
    return private


def moved(device: torch.device, tensor: Tensor) -> Tensor:
    return tensor.to(device, torch.float32 if tensor.is_floating_point() else tensor.dtype)


def _copy(module: nn.Module) -> nn.Module:
    # deepcopy refuses computed tensors, such as the ones that weight norm leaves on a module.
    computed = {
        id(value): value.detach().clone()
        for part in module.modules()
        for value in vars(part).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    try:
        return copy.deepcopy(module, computed)
    except (TypeError, RuntimeError) as error:
        raise RepscopeError(
            f"The module cannot be copied ({first_line(error)}). Wrap it in a function, as in "
            "lambda x: module(x), to measure its output."
        ) from error


def _pickled(script: nn.Module, protocol: int) -> tuple[Any, ...]:
    """TorchScript cannot be pickled, but can be saved."""
    return load_torchscript, (io.BytesIO(script.save_to_buffer()),)  # type: ignore[operator]


def _unwrap_parts(module: nn.Module) -> None:
    """Run every part as plain Python on one device, where hooks can read it."""
    if isinstance(module, nn.DataParallel):
        module.device_ids = []
    for name, part in list(module.named_children()):
        if hasattr(part, "_orig_mod"):
            setattr(module, name, part._orig_mod)
        _unwrap_parts(getattr(module, name))
