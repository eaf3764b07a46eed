"""Receptive fields: from the graph where its operations are local, else by probing."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache, partial
from itertools import starmap

import numpy as np
import torch
from torch import Tensor

from repscope.models import devices, plain
from repscope.models.graph.layers import Layer, Site, site
from repscope.models.graph.nodes import Node, ancestors
from repscope.models.graph.regions import Region, cone, crop, keeps_positions, whole
from repscope.models.graph.trace import differ
from repscope.models.inputs import InputMapping
from repscope.models.leaky import POOLINGS, Leaky, Spread
from repscope.models.plain import Traced
from repscope.models.windows import Window

PROBES = 8
# The share of the squared gradient that a window may leave out on each side. A Gaussian envelope
# never reaches zero, so neurons of a flat output need a cut; this one falls at 3.4 sigma.
FLAT_TAIL = 1e-6
MAP_TAIL = 1e-14
BAND_TAIL = 1e-10  # of a squared change in responses, and above float32's rounding

# How much each place along each axis of the input matters to one unit, or to them all.
Influence = Callable[[int | None], list[Tensor]]


def window_of(region: Region, mapping: InputMapping) -> Window:
    """The box in a region of the input."""
    spans = (span or (0, size) for span, size in zip(region[2:], mapping.frame[1:], strict=True))
    return Window.between(*zip(*spans, strict=True))


def structural_window(model: Traced, site: Site, channel: int | None = None) -> Window | None:
    """The field that kernel sizes and strides give, if they tell the whole story."""
    if not model.trace.faithful:
        return None
    channels = None if channel is None else range(channel, channel + 1)
    plans = cone({site.layer.node: site.region(channels)}, tight=True)
    if model.trace.input not in plans or not all(plan.local for plan in plans.values()):
        return None
    return window_of(plans[model.trace.input].computed, model.mapping)


def plain_responses(model: Traced, site: Site, frames: Tensor) -> Tensor:
    """The site's responses (input, unit) in the plain module."""
    layer = site.layer
    (returned,) = plain.returned(model, frames, [layer])
    if len(layer.shape) > 1:
        returned = crop(returned, whole(layer.node), site.region())
    return site.vector(returned)


def is_noisy(model: Traced, respond: Callable[[Tensor], Tensor]) -> bool:
    """Whether a black box responds differently to the same inputs."""
    if model.gradients:
        return False
    # Enough probes for a sparse spiking neuron to fire.
    probes = model.mapping.probes(32)
    return differ(respond(probes), respond(probes))


def probed_windows(
    model: Traced, site: Site, probes: int = PROBES
) -> Callable[[int | None], Window]:
    """A function that gives one unit's window, or with None the window of them all."""
    if "y" not in model.mapping.axes and not model.mapping.has_time:
        return lambda unit: model.mapping.window
    everything = model.mapping.window
    by_gradient = cache(partial(_gradients, model, site, probes))
    by_perturbation = cache(partial(_perturbations, model, site, probes))
    # A maximum passes its gradient to one place, so a few probes miss most of its field.
    selects = any(map(_selects, ancestors([site.layer.node])))

    def bounds(powers: list[Tensor], tail: float) -> Window:
        if not powers[0].any():
            return everything
        return Window(*zip(*(_support(power, tail) for power in powers), strict=True))

    def window(unit: int | None) -> Window:
        if model.gradients:
            found = bounds(by_gradient()(unit), MAP_TAIL if unit is None else FLAT_TAIL)
            if found == everything or not selects:
                return found
        if unit is None:
            return _bisected(model, site, probes)
        return bounds(by_perturbation()(unit), FLAT_TAIL)

    return window


def _selects(node: Node) -> bool:
    """Whether it takes a maximum, of a kind that `Spread` does not stand in for."""
    if node.name in POOLINGS:
        return any(step > 1 for step in np.ravel(node.argument("dilation")))
    return node.varies and ("max" in node.name.replace("softmax", "") or node.name == "topk")


def _gradients(model: Traced, site: Site, probes: int) -> Influence:
    with devices.measuring(), torch.enable_grad(), Leaky(), Spread():
        frames = model.mapping.probes(probes).requires_grad_()
        # The zero keeps a layer that ignores its input differentiable.
        responses = plain_responses(model, site, frames) + 0 * frames.flatten()[0]

    @devices.measuring()
    def influence(unit: int | None) -> list[Tensor]:
        mix = torch.randn(responses.shape, generator=torch.Generator().manual_seed(0))
        if unit is not None:
            mix = torch.zeros_like(mix).index_fill(1, torch.tensor(unit), 1)
        (gradient,) = torch.autograd.grad(responses, frames, mix.to(responses), retain_graph=True)
        power = gradient.double().nan_to_num(0, 0, 0).square().sum(1)
        power = (power / power.sum([*range(1, power.ndim)], keepdim=True)).nan_to_num(0).sum(0)
        return [power.movedim(axis, 0).flatten(1).sum(1) for axis in range(power.ndim)]

    return influence


def _perturbing(model: Traced, site: Site, probes: int) -> Callable[[int, slice], Tensor]:
    """Each unit's squared change, when some lines across an axis are flipped and amplified."""
    blank = model.mapping.blank
    frames = model.mapping.probes(2 * probes)
    frames = torch.cat([frames, 2 * blank - frames])
    strong = blank - 4 * (frames - blank)
    before = plain_responses(model, site, frames)

    def change(axis: int, lines: slice) -> Tensor:
        flipped, index = frames.clone(), (*[slice(None)] * axis, lines)
        flipped[index] = strong[index]
        return (plain_responses(model, site, flipped) - before).cpu().double().square().nansum(0)

    return change


@devices.measuring()
def _perturbations(model: Traced, site: Site, probes: int) -> Influence:
    """Change each frame, row and column in turn, which gives every unit's field at once."""
    change = _perturbing(model, site, probes)
    changes = [
        torch.stack([change(axis, slice(line, line + 1)) for line in range(size)])
        for axis, size in enumerate(model.mapping.frame[1:], 2)
    ]
    return lambda unit: [each[:, unit] for each in changes]


@devices.measuring()
def _bisected(model: Traced, site: Site, probes: int) -> Window:
    """The field of the whole site: what is left of the widest margins that change nothing."""
    change = _perturbing(model, site, probes)
    least = BAND_TAIL * change(2, slice(None)).sum()
    if not least:
        return model.mapping.window

    def extent(axis: int, size: int) -> tuple[int, int]:
        def matters(start: int, stop: int) -> bool:
            return bool(change(axis, slice(start, stop)).sum() > least)

        start = bisect_left(range(size - 1), True, key=lambda n: matters(0, n + 1))
        beyond = bisect_left(
            range(size - 1 - start), True, key=lambda n: matters(size - 1 - n, size)
        )
        return start, size - beyond - start

    return Window(*zip(*starmap(extent, enumerate(model.mapping.frame[1:], 2)), strict=True))


def _support(power: Tensor, tail: float) -> tuple[int, int]:
    """The start and length of the run that holds all but `tail` of the power at each end."""
    start, beyond = (
        int((ordered.cumsum(0) <= tail * power.sum()).sum()) for ordered in (power, power.flip(0))
    )
    return start, len(power) - beyond - start


def receptive_fields(model: Traced, layers: list[Layer]) -> list[tuple[int, ...]]:
    """The size of each layer's central field."""
    everything = model.mapping.window
    by_node = {layer.node: layer for layer in layers}
    windows: dict[Node, Window] = {}
    for node in model.trace.nodes:
        layer = by_node.get(node)
        # Fields only grow, which spares probing every layer of a transformer.
        if any(windows.get(source) == everything for source in node.sources):
            windows[node] = everything
        elif node.sources and node.sources[0] in windows and keeps_positions(node):
            windows[node] = windows[node.sources[0]]
        elif layer is not None:
            centre = site(layer, None)
            known = structural_window(model, centre)
            windows[node] = known or probed_windows(model, centre, probes=2)(None)
    return [windows.get(layer.node, everything).size for layer in layers]
