"""What one would write without repscope: a network cut at a layer, and a loop that climbs it."""

import contextlib
import math
import time
from collections.abc import Callable

import timm
import torch
from torch import Tensor

RATES = {"Adam": (0.1, 0.3, 1, 3), "SGD": (0.03, 0.1, 0.3, 1)}
SHORTER, TUNING_STEPS, LONGER = (5, 15), 40, (150, 600)

Gradient = Callable[[Tensor], tuple[Tensor, Tensor]]  # of each row's own unit, with its response


class Reached(Exception):
    pass


class Cut(torch.nn.Module):
    """The central responses of a frozen layer. Nothing after it is run."""

    def __init__(self, name: str, layer: str) -> None:
        super().__init__()
        self.network = timm.create_model(name, pretrained=True).eval().requires_grad_(False)
        self.network.get_submodule(layer).register_forward_hook(self.stop)

    def stop(self, module: torch.nn.Module, inputs: tuple, maps: Tensor) -> None:
        if maps.ndim == 3:  # a class token, then the patches
            maps = maps[:, 1:].mT.unflatten(2, (math.isqrt(maps.shape[1]), -1))
        self.centre = maps[:, :, maps.shape[2] // 2, maps.shape[3] // 2]
        raise Reached

    def forward(self, images: Tensor) -> Tensor:
        with contextlib.suppress(Reached):
            self.network(images)
        return self.centre


def climb(gradient: Gradient, shape: tuple, energy: float, kind: str, rate: float, steps: int):
    """The responses after a batch has climbed from noise, at a rate that falls as a cosine."""

    def norm(images: Tensor) -> Tensor:
        return images.flatten(1).norm(dim=1).view(-1, 1, 1, 1).clamp_min(1e-30)

    images = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    images *= energy / norm(images)
    if kind == "Adam":
        optimiser = torch.optim.Adam([images], rate * energy / math.sqrt(images[0].numel()))
    else:
        optimiser = torch.optim.SGD([images], rate * energy, momentum=0.9)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        slope = gradient(images)[1]
        slope = slope - images * (slope * images).sum((1, 2, 3), keepdim=True) / energy**2
        images.grad = -slope / norm(slope) / (10 if kind == "SGD" else 1)
        optimiser.step()
        schedule.step()
        images *= energy / norm(images)
    return gradient(images)[0]


def tuned_responses(gradient: Gradient, shape: tuple, energy: float, share: Callable) -> dict:
    """The best optimiser's responses after each number of steps, until their `share` is 1."""
    tried = {
        (kind, rate): climb(gradient, shape, energy, kind, rate, TUNING_STEPS)
        for kind, rates in RATES.items()
        for rate in rates
    }
    chosen = max(tried, key=lambda key: share(tried[key]))
    reached = {steps: climb(gradient, shape, energy, *chosen, steps) for steps in SHORTER}
    last = reached[TUNING_STEPS] = tried[chosen]
    for steps in LONGER:
        if share(last) < 1:
            last = reached[steps] = climb(gradient, shape, energy, *chosen, steps)
    return reached


def seconds_a_step(cut: Cut, units: Tensor) -> float:
    """For each unit of a batch, in the plain module."""

    def gradient(images: Tensor) -> tuple[Tensor, Tensor]:
        images = images.detach().requires_grad_()
        responses = cut(images).gather(1, units[:, None])[:, 0]
        return responses.detach(), torch.autograd.grad(responses.sum(), images)[0]

    shape = (len(units), 3, 224, 224)
    climb(gradient, shape, 1.0, "SGD", 0.1, 1)
    start = time.perf_counter()
    climb(gradient, shape, 1.0, "SGD", 0.1, 7)
    return (time.perf_counter() - start) / 8 / len(units)
