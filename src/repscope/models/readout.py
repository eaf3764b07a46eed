"""Read-outs: a matrix or a module that maps a layer's channels to features at each position."""

import os
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from repscope.errors import RepscopeError, first_line
from repscope.models.graph.layers import Layer
from repscope.models.graph.nodes import Node
from repscope.models.graph.trace import agree
from repscope.models.loading.weights import read_tensors
from repscope.models.network import OUTPUT, Network
from repscope.stimuli.tables import read_numbers

FeatureMap = ArrayLike | Tensor | Callable[[Tensor], Any]
PROBE_ROWS = 8
# The modules that a bare function calls are the user's own. A search's threads take turns with
# them, or one would hand back a module's training mode while another is still using it.
_TURNS = RLock()


class Readout:
    """One operation of the graph, so that a cone passes through it whatever the module does."""

    __name__ = "read_out"

    def __init__(self, features: FeatureMap, layer: Layer, device: torch.device) -> None:
        channels = layer.shape[0]
        function = features if callable(features) else _linear(features)
        if isinstance(function, nn.Linear) and function.in_features != channels:
            transposed = function.out_features == channels
            raise RepscopeError(
                f"A read-out of layer {layer.name!r} must have shape (features, {channels}), not "
                f"{tuple(function.weight.shape)}." + (" Transpose it." if transposed else "")
            )
        self.network = Network(function, device, {}, takes_numpy=False)
        rows = torch.randn(PROBE_ROWS, channels, generator=torch.Generator().manual_seed(0))
        try:
            self.probed, fewer = (self._features(part.to(device)) for part in (rows, rows[:2]))
        except Exception as error:
            raise RepscopeError(
                f"The read-out failed on the {channels} channels of layer {layer.name!r} "
                f"({first_line(error)}). It must map (n, {channels}) to (n, features)."
            ) from error
        if not agree(fewer, self.probed[:2], 1e-3):
            raise RepscopeError(
                "The read-out responds differently to the same input: it is random, or depends on "
                "the rest of its batch, as a top-k over the batch does."
            )

    def __call__(self, input: Tensor, dim: int) -> Tensor:
        last = (input[:, None] if input.ndim == 1 else input).movedim(dim, -1)
        features = self._features(last.flatten(0, -2).float())
        return features.unflatten(0, last.shape[:-1]).movedim(-1, dim)

    def _features(self, rows: Tensor) -> Tensor:
        with _TURNS if self.network.module is None else nullcontext():
            (features,) = self.network.read(rows, [(OUTPUT, 1)]).values()
        if features.shape[:1] != rows.shape[:1] or features.ndim > 2:
            raise ValueError(f"it gave shape {tuple(features.shape)} for {tuple(rows.shape)}")
        return features.reshape(len(rows), -1)


def read_out(name: str, source: Layer, features: FeatureMap, device: torch.device) -> Layer:
    """The layer that `features` makes of `source`, with the same layout and positions."""
    operation = Readout(features, source, device)
    features = operation.probed.shape[1]
    axes = source.axes if len(source.axes) > 1 else (0, 1)
    sizes = (*source.node.shape[: axes[1]], features, *source.node.shape[axes[1] + 1 :])
    arguments = {"input": source.node, "dim": axes[1]}
    node = Node(operation, arguments, sizes, varies=source.node.varies, channel_axis=axes[1])
    shape = (features, *source.shape[1:])
    return replace(source, name=name, shape=shape, axes=axes, node=node, ids=None, source=source)


def read_matrix(path: str | os.PathLike[str]) -> nn.Linear:
    """A read-out from a .npy, .pt, .safetensors or .csv file.

    The file holds a vector, a (features, channels) matrix, or a linear layer's state dict with its
    bias. A square matrix must come as the last, since its shape cannot show which way round it is.
    """
    file = Path(path).expanduser()
    if not file.is_file():
        raise RepscopeError(f"There is no matrix file {path}.")
    suffix = file.suffix.lower()
    try:
        if suffix == ".npy":
            content = np.load(file, allow_pickle=False)
        else:
            content = read_numbers(file) if suffix in (".csv", ".tsv") else read_tensors(file)
    except RepscopeError:
        raise
    except (OSError, ValueError, EOFError) as error:
        raise RepscopeError(f"{path} is not a matrix of numbers ({first_line(error)}).") from error
    if isinstance(content, Mapping):
        parts = {str(key).rpartition(".")[2]: value for key, value in content.items()}
        if len(parts) == len(content) and parts.keys() - {"bias"} == {"weight"}:
            return _linear(parts["weight"], parts.get("bias"))
        if len(content) != 1:
            raise RepscopeError(
                f"{path} must hold one matrix, or a weight and a bias, not "
                f"{', '.join(map(str, list(content)[:8]))}. For an autoencoder, pass its encoder "
                "to model.with_readout in a file of your own, as in net.py:build."
            )
        (content,) = content.values()
    linear = _linear(content)
    weight = linear.weight
    if linear.in_features == linear.out_features and not torch.equal(weight, weight.T):
        raise RepscopeError(
            f"The matrix in {path} is square, so its features could be its rows or its columns. "
            "Put them in rows, and save it with torch.save({'weight': matrix}, 'readout.pt')."
        )
    return _linear(weight[:, 0]) if linear.in_features == 1 else linear


def _linear(matrix: Any, bias: Any = None) -> nn.Linear:
    weight = _numbers(matrix)
    if weight.ndim not in (1, 2) or not weight.numel():
        raise RepscopeError(
            "A read-out is a vector, a (features, channels) matrix or a module, not an array of "
            f"shape {tuple(weight.shape)}."
        )
    weight = torch.atleast_2d(weight)
    linear = nn.Linear(weight.shape[1], len(weight), bias is not None, device="meta")
    linear.weight = nn.Parameter(weight, requires_grad=False)
    if bias is not None:
        linear.bias = nn.Parameter(_numbers(bias).flatten(), requires_grad=False)
    return linear


def _numbers(values: Any) -> Tensor:
    try:
        if not isinstance(values, Tensor):
            values = torch.from_numpy(np.asarray(values).astype(np.float32, casting="same_kind"))
    except (TypeError, ValueError) as error:
        raise RepscopeError(f"A read-out must hold real numbers ({first_line(error)}).") from error
    numbers: Tensor = values.detach().to_dense().to("cpu", torch.float32)
    if not numbers.isfinite().all():
        raise RepscopeError("A read-out must hold finite numbers, and has gaps, NaN or inf.")
    return numbers.contiguous()
