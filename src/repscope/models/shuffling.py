"""The control that keeps a network's architecture and scale, and loses what it has learned."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from repscope.errors import RepscopeError
from repscope.models.inputs import InputMapping
from repscope.stimuli.image_sets import Images, as_design
from repscope.stimuli.inputs import Inputs
from repscope.stimuli.patches import photographs

IMAGES, BATCH = 64, 16


def permute_weights(module: nn.Module, seed: int) -> None:
    """The entries of each parameter, in a random order."""
    generator = torch.Generator().manual_seed(seed)
    for weights in module.parameters():
        order = torch.randperm(weights.numel(), generator=generator).to(weights.device)
        weights.copy_(weights.flatten()[order].view_as(weights))


def natural_inputs(mapping: InputMapping, images: Images | None = None) -> Tensor:
    """Crops of some images or of the bundled photographs, or noise for another kind of input."""
    if images is None and not mapping.takes_pictures:
        return mapping.probes(IMAGES)
    design = None if images is None else as_design(images, mapping)
    photos, size = photographs(design, mapping.frame[-2:], IMAGES), mapping.frame[1:]
    crops = np.concatenate(list(photos.cut(size, photos.places(size, IMAGES))))
    if isinstance(design, Inputs):
        return torch.from_numpy(crops).movedim(-1, 1)
    return mapping.from_pictures(crops)


def batch_norms(module: nn.Module) -> list[nn.Module]:
    """The parts that normalise by stored statistics, frozen ones too."""
    return [part for part in module.modules() if getattr(part, "running_var", None) is not None]


def measuring_statistics(norms: Iterable[nn.Module]) -> ExitStack:
    """Until it closes, each of these takes the mean and variance of all that it has been given."""
    hooks = ExitStack()
    for norm in norms:
        if isinstance(norm, torch.jit.ScriptModule):
            raise RepscopeError(
                "The batch norms of a TorchScript module cannot be measured again. Shuffle the "
                "module that it was made from."
            )
        hooks.enter_context(norm.register_forward_pre_hook(_Moments()))
    return hooks


def switched_off(module: nn.Module) -> int:
    """How many batch norms have no gain, as timm leaves the last of each new residual branch."""
    gains = (getattr(norm, "weight", None) for norm in batch_norms(module))
    return sum(gain is not None and not gain.any() for gain in gains)


class _Moments:
    def __init__(self) -> None:
        self._batches: list[tuple[Tensor, Tensor]] = []

    def __call__(self, norm: Any, arguments: tuple[Tensor, ...]) -> None:
        values = arguments[0]
        self._batches.append(torch.var_mean(values, [0, *range(2, values.ndim)], correction=0))
        variances, means = map(torch.stack, zip(*self._batches, strict=True))
        norm.running_mean.copy_(means.mean(0))
        norm.running_var.copy_(variances.mean(0) + means.var(0, correction=0))
