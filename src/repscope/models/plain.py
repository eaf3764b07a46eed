"""What layers return in the plain module: the check of every faster path, and the fallback."""

from collections.abc import Collection, Sequence
from typing import Protocol

import torch
from torch import Tensor

from repscope.models import devices
from repscope.models.graph.layers import Layer
from repscope.models.graph.trace import Trace
from repscope.models.inputs import InputMapping
from repscope.models.network import Network, Tap


class Traced(Protocol):
    """The part of a model that runs it."""

    network: Network
    mapping: InputMapping
    trace: Trace
    gradients: bool
    repeats: int
    device: torch.device

    def as_batch(self, frames: Tensor) -> Tensor: ...


def returned(model: Traced, frames: Tensor, layers: Sequence[Layer]) -> list[Tensor]:
    """In the module's own layout. A layer with noise gives its mean."""
    batch, taps = model.as_batch(frames), {layer.tap for layer in layers}
    noisy = taps & model.trace.noisy
    found = read(model, batch, taps - noisy) if taps - noisy else {}
    draws = [_mean(model, one, noisy) for one in batch.split(1)] if noisy else []
    for tap in noisy:
        found[tap] = torch.cat([each[tap] for each in draws], model.trace.batch_axes[tap])

    def value(layer: Layer) -> Tensor:
        if layer.source:
            return layer.node.op(value(layer.source), layer.axes[1])
        return found[layer.tap]

    return list(map(value, layers))


def read(model: Traced, batch: Tensor, taps: Collection[Tap]) -> dict[Tap, Tensor]:
    # A pass that squeezes would drop a batch axis of length 1 with the others.
    doubled = len(batch) == 1 and any(node.name == "squeeze" for node in model.trace.nodes)
    if size := model.network.batch_size or (2 if doubled else None):
        return model.network.read_in_groups(batch, taps, model.trace.batch_axes, size)
    return model.network.read(batch, taps)


def _mean(model: Traced, one: Tensor, taps: Collection[Tap]) -> dict[Tap, Tensor]:
    """The mean responses to one input. Every input gets the same draws, so that two differ
    far less by chance, and a search can treat the mean as it would any other function."""
    with devices.seeded(0, model.device):
        found = read(model, one.expand(model.repeats, *one.shape[1:]), taps)
    return {tap: found[tap].mean(model.trace.batch_axes[tap], keepdim=True) for tap in taps}
