"""Weights files, read without running pickled code."""

import pickle
import warnings
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import nn

from repscope.errors import RepscopeError, first_line


def read_tensors(path: Path) -> Any:
    """What a PyTorch or safetensors file holds."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise RepscopeError(
            f"{path} is not a plain state dict, and repscope runs no pickled code. "
            "Save module.state_dict() instead."
        ) from error
    except Exception as error:
        raise RepscopeError(f"{path} is not a weights file ({first_line(error)}).") from error


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    if not path.is_file():
        raise RepscopeError(f"There is no weights file {path}.")
    state = read_tensors(path)
    # Training checkpoints keep the weights under one of these keys.
    for key in ("state_dict", "model_state_dict", "model"):
        if isinstance(state, dict) and isinstance(state.get(key), dict):
            state = state[key]
    if not isinstance(state, dict):
        raise RepscopeError(f"{path} holds a {type(state).__name__}, not a state dict.")
    return state


def load_torchscript(file: Path | BinaryIO) -> nn.Module:
    with warnings.catch_warnings(action="ignore"):  # PyTorch has deprecated the format
        return torch.jit.load(file, map_location="cpu")


def read_torchscript(path: Path) -> nn.Module:
    if not path.is_file():
        raise RepscopeError(f"There is no file {path}.")
    try:
        return load_torchscript(path)
    except (RuntimeError, ValueError) as error:
        raise RepscopeError(
            f"{path} is not a TorchScript file. If it holds weights, name the architecture and "
            "pass it as the weights file."
        ) from error


def load_state(module: Any, state: Any, path: Path) -> None:
    if not isinstance(module, nn.Module):
        raise RepscopeError("A weights file needs a torch.nn.Module to load into.")
    for wrapper in ("module.", "_orig_mod.", "model."):
        if state.keys() != module.state_dict().keys() and all(k.startswith(wrapper) for k in state):
            state = {key.removeprefix(wrapper): value for key, value in state.items()}
    # DataParallel may have wrapped one part, and the head may be for other classes, as for Places.
    if not any(".module." in key for key in module.state_dict()):
        state = {key.replace(".module.", "."): value for key, value in state.items()}
    for place, head in [(n, m) for n, m in module.named_modules() if isinstance(m, nn.Linear)][-1:]:
        weight = state.get(f"{place}.weight", head.weight)
        if weight.shape[1:] == head.weight.shape[1:] and len(weight) != head.out_features:
            module.set_submodule(
                place, nn.Linear(head.in_features, len(weight), head.bias is not None)
            )
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        cause = " ".join(str(error).split("\n\t")[1:2])[:200]
        raise RepscopeError(f"The weights in {path} do not fit the model: {cause}") from error
