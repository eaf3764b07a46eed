"""How well each unit's responses to images predict those to changed copies."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from repscope.errors import Unmeasurable
from repscope.models.graph.lattice import Lattice, lattice
from repscope.models.graph.layers import Layer
from repscope.models.model import Model
from repscope.presentation.passes import Pass
from repscope.stats.jackknife import correlation
from repscope.stimuli.changes import Changes

SAMPLES = 3072  # of photographs times positions, for each unit and change
MIDDLE = 2 / 3  # of the input's sides: outside it, positions see padding and what came into view
NEAR = 0.1  # content must land this near a position, in positions, or as near as any does
ROUNDING = 1e-6
Pairs = tuple[tuple[int, ...], tuple[int, ...]]  # positions in the image, and in the copy


def tolerances(
    show: Pass, inputs: Tensor, amounts: Mapping[str, Sequence[float]], seed: int
) -> list[np.ndarray]:
    """Each layer's (3, unit, change, amount): the correlation, and its low and high ends."""
    model, layers = show.forward.model, show.layers
    changes = Changes(model.mapping.frame, model.mapping.limits, _pivot(model), seed)
    size, most = model.mapping.frame[1:], max(SAMPLES // len(inputs), 1)
    places = [lattice(layer, size) for layer in layers]
    pairs = {
        (name, amount): [
            _pairs(*own, size, changes, name, amount, most)
            for own in zip(layers, places, strict=True)
        ]
        for name in amounts
        for amount in amounts[name]
    }
    # Many changes read the same positions, which are kept once.
    wanted = [sorted({p for own in pairs.values() for p in own[k][0]}) for k in range(len(layers))]
    originals = _read(show, inputs.split(show.batch_size), wanted, "the original")
    levels = max(map(len, amounts.values()))
    found = [np.full((3, x.shape[0], len(amounts), levels), np.nan, np.float32) for x in layers]
    for (name, amount), own in pairs.items():
        starts = range(0, len(inputs), step := show.batch_size)
        batches = (changes(name, amount, inputs[first : first + step], first) for first in starts)
        copies = _read(show, batches, [there for _, there in own], f"{name} {amount:g}")
        for k, (here, _) in enumerate(own):
            before = originals[k][:, np.searchsorted(wanted[k], here)]
            cell = (list(amounts).index(name), list(amounts[name]).index(amount))
            found[k][:, :, *cell] = _correlation(before, copies[k])
    return found


def _pivot(model: Model) -> np.ndarray:
    """The point nearest the centre about which the coarsest stage's positions are symmetric.

    Padding moves those off centre. Any other pivot would add a shift to a mirroring.
    """
    size = model.mapping.frame[1:]
    centre = (np.array(size) - 1) / 2
    stages: list[Lattice | None] = []
    for name in reversed(model.stages()):
        with suppress(Unmeasurable):
            stages.append(lattice(model.layer(name), size))
    if (last := next((each for each in stages if each and min(each.grid) > 1), None)) is None:
        return centre
    return last.first + np.round(2 * (centre - last.first) / last.stride) * last.stride / 2


def _pairs(
    layer: Layer, places: Lattice | None, size: tuple[int, ...], changes: Changes,
    name: str, amount: float, most: int,
) -> Pairs:  # fmt: skip
    """Positions whose content lands on another. Reading between positions would blur the map."""
    count = int(np.prod(layer.grid))
    if places is None or count == 1:
        spaced = tuple(np.unique(np.linspace(0, count - 1, most, dtype=int)))
        return spaced, spaced
    here = places.centres
    exact = (changes.moved(name, amount, here) - places.first) / places.stride
    nearest = exact.round().clip(0, np.subtract(places.grid, 1)).astype(int)
    there = np.ravel_multi_index(tuple(nearest.T), places.grid)
    outside = (np.abs(here / np.subtract(size, 1).clip(1) - 0.5).max(1) - MIDDLE / 2).clip(0)
    misses = np.abs(exact - nearest).max(1).round(2)
    faults = np.maximum(misses, NEAR) + 100 * np.maximum(outside, outside[there])
    order = np.lexsort([np.random.default_rng(0).random(count), misses, faults])
    chosen = order[: min(np.count_nonzero(faults <= faults.min() + 1e-9), most)]
    return tuple(chosen), tuple(there[chosen])


def _read(
    show: Pass, batches: Iterator[Tensor] | Sequence[Tensor], positions: Sequence[Sequence[int]],
    name: str,
) -> list[Tensor]:  # fmt: skip
    """Each layer's responses (image, position, unit) at some positions."""
    parts: list[list[Tensor]] = [[] for _ in positions]
    indices = [torch.tensor(own) for own in positions]
    for batch in batches:
        responses = show.responses(batch, lambda _: name)
        for kept, layer, values, own in zip(parts, show.layers, responses, indices, strict=True):
            kept.append(layer.by_position(values).index_select(1, own.to(values.device)))
        show.count(len(batch))
    return list(map(torch.cat, parts))


def _correlation(before: Tensor, after: Tensor) -> np.ndarray:
    """(3, unit). Each position is centred alone, or a fixed pattern over them would count."""
    x, y = (each / each.abs().amax((0, 1)).float().clamp_min(1e-30) for each in (before, after))
    x, y = x.sub_(x.mean(0)), y.sub_(y.mean(0))
    xy, xx, yy = ((a * b).sum(1).cpu().numpy() for a, b in ((x, y), (x, x), (y, y)))
    # Leaving an image out also moves the means.
    found = correlation(xy, xx, yy, weight=len(x) / (len(x) - 1))
    still, lost = (each.mean(0) <= ROUNDING**2 * x.shape[1] for each in (xx, yy))
    found[:, lost], found[:, still] = 0, np.nan
    return found
